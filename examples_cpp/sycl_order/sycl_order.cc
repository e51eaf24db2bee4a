// Checks on every Level Zero GPU that no copy overtakes a SYCL kernel, and no kernel a copy, and that a copy
// sees what a finished kernel has left in the GPU's cache. `cze report` runs it.
//
//   icpx -fsycl sycl_order.cc -lcelerity_ze && ./a.out [unordered]
//
// With `unordered` it leaves the bridge's steps out, and so shows whether this machine lets anything overtake at all.

#include <celerity_ze_sycl.hpp>

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <thread>

namespace {

constexpr int rounds = 6;
constexpr size_t side = 128;
constexpr size_t cells = side * side;

/// How the lane and the queue are ordered. Celerity polls: unlike a wait, that flushes no cache.
enum class means : uint8_t { marks, events, hand_over, polling, none };

void poll(const sycl::event& event) {
	while(!cze::detail::is_complete(event)) {
		std::this_thread::yield();
	}
}

struct route {
	const char* name;
	/// It holds the last cell, which the slow kernel writes last.
	cze_box box;
	bool to_host;
};

/// Returns the number of rounds in which the last kernel did not see what the first had written.
int run_rounds(const cze::backend& backend, sycl::queue& queue, const route& route, const means used) {
	const auto source = backend.alloc_device<int>(0, cells);
	const auto dest = route.to_host ? backend.alloc_host<int>(cells) : backend.alloc_device<int>(0, cells);
	const auto results = backend.alloc_host<int>(rounds);
	int* const x = source.get();
	int* const y = dest.get();
	int* const seen = results.get();
	const auto layout = cze::strided(cze::box_at({0, 0, 0}, {1, side, side}));
	const std::array boxes{route.box};
	const auto request = cze::request(x, layout, y, layout, boxes, sizeof(int));
	cze::sycl_lane lane(backend, queue);
	for(int round = 0; round < rounds; ++round) {
		const auto written = queue.single_task([=] {
			for(size_t cell = 0; cell < cells; ++cell) {
				static_cast<volatile int*>(x)[cell] = round + 1;
			}
		});
		const auto read = [=](sycl::handler& handler) { handler.single_task([=] { seen[round] = y[cells - 1]; }); };
		if(used == means::marks) {
			lane.copy(request);
		} else if(used == means::polling) {
			poll(written);
			lane.enqueue(request);
		} else if(used != means::hand_over || !lane.hand_over(request).has_value()) {
			if(used != means::none) { lane.wait_for(written); }
			lane.enqueue(request);
		}
		used == means::none ? queue.submit(read) : lane.submit(read);
	}
	queue.wait();
	int wrong = 0;
	for(int round = 0; round < rounds; ++round) {
		wrong += seen[round] == round + 1 ? 0 : 1;
	}
	return wrong;
}

cze_copy run_of(const void* const source, void* const dest, const std::array<cze_box, 1>& run) {
	return cze::request(source, cze::linearized(), dest, cze::linearized(), run, sizeof(int));
}

/// Orders that some release of the runtime or of the driver has broken. Each says whether it came out right.
class special_cases {
  public:
	special_cases(const cze::backend& backend, const sycl::queue& queue)
	    : m_device(backend.alloc_device<int>(0, long_cells)), m_host(backend.alloc_host<int>(long_cells + 1)),
	      m_lane(backend, queue) {}

	/// The download takes long enough for the kernel to start, if that does not wait.
	bool kernel_after_long_copy() {
		const auto read = [host = m_host.get()](sycl::handler& handler) {
			handler.single_task([=] { host[long_cells] = host[long_cells - 1]; });
		};
		m_lane.submit(read).wait();
		m_host[long_cells - 1] = 0;
		m_lane.queue().fill(m_device.get() + long_cells - 1, 1, 1).wait();
		m_lane.enqueue(run_of(m_device.get(), m_host.get(), {cze::box_at({0, 0, 0}, {1, 1, long_cells})}));
		m_lane.submit(read).wait();
		return m_host[long_cells] == 1;
	}

	/// Nothing more is asked of the queue, which may keep the command in a batch.
	bool copy_after_memset() {
		m_lane.wait_for(m_lane.submit([&](sycl::handler& handler) { handler.memset(m_device.get(), 2, short_bytes); }));
		return download() == 0x02020202;
	}

	/// A copy that waited within its call would never return.
	bool copy_after_host_accessor() {
		sycl::buffer<int> buffer(1);
		{
			const sycl::host_accessor on_host(buffer);
			m_lane.queue().submit([&, first = m_device.get()](sycl::handler& handler) {
				const sycl::accessor on_device(buffer, handler, sycl::read_only);
				handler.single_task([=] { *first = on_device[0]; });
			});
			m_lane.copy(run_of(m_device.get(), m_host.get(), short_run));
			on_host[0] = 3;
		}
		m_lane.queue().wait();
		return m_host[0] == 3;
	}

	/// The driver makes so small an upload on the CPU, past what the fill has left in the GPU's cache.
	bool upload_over_cache() {
		poll(m_lane.queue().memset(m_device.get(), 9, short_bytes));
		m_host[0] = 4;
		m_lane.enqueue(run_of(m_host.get(), m_device.get(), short_run)).wait(patience);
		m_lane.queue().wait();
		return download() == 4;
	}

	bool polled_download() {
		m_lane.queue().fill(m_device.get(), 5, 1).wait();
		const auto handed = m_lane.hand_over(run_of(m_device.get(), m_host.get(), short_run));
		if(handed.has_value()) poll(*handed);
		return (handed.has_value() ? m_host[0] : download()) == 5;
	}

  private:
	static constexpr size_t long_cells = size_t{8} << 20;
	static constexpr size_t short_bytes = 4096;
	static constexpr std::array<cze_box, 1> short_run{{{{0, 0, 0}, {1, 1, short_bytes / sizeof(int)}}}};
	static constexpr std::chrono::seconds patience{60};

	cze::memory<int> m_device;
	cze::memory<int> m_host;
	cze::sycl_lane m_lane;

	int download() {
		m_host[0] = 0;
		m_lane.enqueue(run_of(m_device.get(), m_host.get(), short_run)).wait(patience);
		return m_host[0];
	}
};

int check_special_cases(const cze::backend& backend, const sycl::queue& queue) {
	special_cases cases(backend, queue);
	int wrong = 0;
	for(const auto& [name, run] : {std::pair("kernel after long copy", &special_cases::kernel_after_long_copy),
	        std::pair("copy after memset", &special_cases::copy_after_memset),
	        std::pair("copy after accessor", &special_cases::copy_after_host_accessor),
	        std::pair("upload over cache", &special_cases::upload_over_cache),
	        std::pair("polled download", &special_cases::polled_download)}) {
		// The name comes first, in case it hangs.
		std::printf("  %-24s", name);
		std::fflush(stdout);
		const bool is_right = (cases.*run)();
		std::puts(is_right ? "right" : "WRONG");
		wrong += is_right ? 0 : 1;
	}
	return wrong;
}

int check_device(const sycl::device& device, const std::vector<means>& all_means) {
	std::printf("%s, driver %s, under %s\n", device.get_info<sycl::info::device::name>().c_str(),
	    device.get_info<sycl::info::device::driver_version>().c_str(),
	    device.get_platform().get_info<sycl::info::platform::name>().c_str());
	sycl::queue queue(device, sycl::property::queue::in_order{});
	const auto backend = cze::adopt({queue});
	int all_wrong = 0;
	for(const auto& route : {route{"one run to the host", cze::box_at({0, 0, 0}, {1, side, side}), true},
	        route{"wide rows to the host", cze::box_at({0, 0, 1}, {1, side, side - 1}), true},
	        route{"a column on the device", cze::box_at({0, 0, side - 1}, {1, side, 1}), false}}) {
		int wrong = 0;
		for(const auto used : all_means) {
			wrong += run_rounds(backend, queue, route, used);
		}
		std::printf("  %-24s%d of %zu rounds out of order\n", route.name, wrong, rounds * all_means.size());
		std::fflush(stdout);
		all_wrong += wrong;
	}
	return all_wrong + check_special_cases(backend, queue);
}

/// Returns the number of rounds in which another GPU did not see what a finished kernel had written.
int check_pair(const sycl::device& writer, const sycl::device& reader) {
	std::vector queues{
	    sycl::queue(writer, sycl::property::queue::in_order{}), sycl::queue(reader, sycl::property::queue::in_order{})};
	const auto backend = cze::adopt(queues);
	if(writer.get_platform() != reader.get_platform()) { return 0; }
	const auto source = backend.alloc_device<int>(0, cells);
	const auto dest = backend.alloc_host<int>(cells);
	const auto layout = cze::strided(cze::box_at({0, 0, 0}, {1, side, side}));
	const std::array shapes{cze::box_at({0, 0, 0}, {1, side, side}), cze::box_at({0, 0, side - 1}, {1, side, 1})};
	cze::sycl_lane lane(backend, queues[1]);
	int wrong = 0;
	for(int round = 0; round < rounds; ++round) {
		poll(queues[0].parallel_for(cells, [=, x = source.get()](const sycl::id<1> cell) { x[cell] = round + 1; }));
		const std::array boxes{shapes.at(round % shapes.size())};
		lane.enqueue(cze::request(source.get(), layout, dest.get(), layout, boxes, sizeof(int))).wait();
		wrong += dest[cells - 1] == round + 1 ? 0 : 1;
	}
	std::printf("  %-24s%d of %d rounds stale\n", "read by the next GPU", wrong, rounds);
	return wrong;
}

} // namespace

int main(const int argc, char** const argv) try {
	const bool unordered = argc > 1 && std::string_view(argv[1]) == "unordered";
	const auto all_means = unordered ? std::vector{means::none}
	                                 : std::vector{means::marks, means::events, means::hand_over, means::polling};
	std::vector<sycl::device> gpus;
	for(const auto& device : sycl::device::get_devices(sycl::info::device_type::gpu)) {
		if(device.get_backend() == sycl::backend::ext_oneapi_level_zero) { gpus.push_back(device); }
	}
	int wrong = 0;
	for(size_t index = 0; index < gpus.size(); ++index) {
		wrong += check_device(gpus[index], all_means);
		if(gpus.size() > 1) { wrong += check_pair(gpus[index], gpus[(index + 1) % gpus.size()]); }
	}
	if(gpus.empty()) {
		std::puts("FAILED: SYCL sees no Level Zero GPU.");
		return EXIT_FAILURE;
	}
	std::puts(wrong == 0 ? "PASSED" : "FAILED: the order broke.");
	return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
} catch(const std::exception& error) {
	std::printf("FAILED: %s\n", error.what());
	return EXIT_FAILURE;
}

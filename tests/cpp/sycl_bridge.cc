// Kernel, copy, kernel stay in order with no wait on the host (scenario 8 in docs/contributing/testing.md).
//
// With the argument `without-first-half` or `without-second-half` it leaves that half of the bridge out, and succeeds
// only if the order then breaks. That shows that the test can tell. The argument `failed-copy` is for the emulator.
#include "../c/check.h"
#include "example.hpp"

#include <celerity_ze_sycl.hpp>

#include <functional>
#include <string>
#include <string_view>

namespace {

constexpr int rounds = 40;
constexpr size_t side = 256;
constexpr size_t cells = side * side;
constexpr std::chrono::milliseconds time_to_overtake(100);

struct halves {
	bool kernel_then_copy = true;
	bool copy_then_kernel = true;
};

cze_copy one_int(const int* const source, int* const dest) {
	static const std::array one{cze::box_at({0, 0, 0}, {1, 1, 1})};
	return cze::request(source, cze::linearized(), dest, cze::linearized(), one, sizeof(int));
}

/// The message of the error that the action throws, or nothing.
std::string message_of(const std::function<void()>& action) {
	try {
		action();
	} catch(const cze::error& error) { return error.what(); }
	return {};
}

void write_slowly(sycl::queue& queue, int* const grid, const int value) {
	queue.single_task([=] {
		for(size_t cell = 0; cell < cells; ++cell) {
			static_cast<volatile int*>(grid)[cell] = value;
		}
	});
}

/// Returns the number of rounds in which the last kernel did not see the second value.
int run_rounds(const cze::backend& backend, sycl::queue queue, const halves used) {
	// As in Celerity, the memory belongs to another context than the queue.
	const sycl::context context(queue.get_device());
	int* const x = sycl::malloc_device<int>(cells, queue.get_device(), context);
	int* const y = sycl::malloc_device<int>(cells, queue.get_device(), context);
	int* const seen = sycl::malloc_host<int>(rounds, context);
	const auto layout = cze::strided(cze::box_at({0, 0, 0}, {1, side, side}));
	const std::vector most{cze::box_at({0, 0, 1}, {1, side, side - 1})};
	const auto x_to_y = cze::request(x, layout, y, layout, most, sizeof(int));
	const auto nothing = cze::request(x, layout, y, layout, std::vector<cze_box>(), sizeof(int));
	{
		cze::sycl_lane lane(backend, queue);
		// A bridge that waited on the host would never get past a stalled device.
		const bool whole = used.kernel_then_copy && used.copy_then_kernel;
		for(int round = 0; round < rounds; ++round) {
			// A batched v2 queue waits by itself once it has submitted about ten batches, so few rounds are held.
			if(whole && round == rounds - 2) {
				queue.wait();
				tell_stand_in("hold 1", "stall=1");
			}
			write_slowly(queue, x, -1);
			write_slowly(queue, x, round + 1);
			if(!whole || round % 2 == 1) {
				// Empty copies stand between the real one and the kernels, and must pass the order on.
				if(used.kernel_then_copy) lane.wait_for_queue();
				for(const auto& request : {nothing, x_to_y, nothing}) {
					lane.enqueue(request);
				}
				if(used.copy_then_kernel) lane.make_queue_wait();
			} else {
				lane.copy(x_to_y);
			}
			queue.single_task([=] { seen[round] = y[1] == y[cells - 1] ? y[1] : 0; });
		}
		release_devices();
		queue.wait();
	}
	int wrong = 0;
	for(int round = 0; round < rounds; ++round) {
		wrong += seen[round] == round + 1 ? 0 : 1;
	}
	for(int* const memory : {x, y, seen}) {
		sycl::free(memory, context);
	}
	return wrong;
}

/// A host task has no native event, so here a host task of the bridge's makes the copy.
void copy_after_host_task(const cze::backend& backend, sycl::queue queue) {
	const auto values = backend.alloc_host<int>(2);
	cze::sycl_lane lane(backend, queue);
	int* const first = values.get();
	queue.submit([=](sycl::handler& handler) {
		handler.host_task([=] {
			std::this_thread::sleep_for(std::chrono::milliseconds(50));
			*first = 7;
		});
	});
	lane.copy(one_int(first, first + 1)).wait();
	CHECK(values[1] == 7);
}

/// The second copy takes the copy engine, which is free to overtake the first.
void copy_after_hand_over(const cze::backend& backend, sycl::queue queue) {
	const auto result = backend.alloc_host<int>(1);
	const auto values = backend.alloc_device<int>(0, 2);
	cze::sycl_lane lane(backend, queue);
	int* const first = values.get();
	queue.fill(first, 0, 2).wait();
	tell_stand_in("hold 1 compute", "busy=1");
	queue.single_task([=] { *first = 7; });
	// Where the queue's commands flush no cache, nothing is handed over.
	if(!lane.hand_over(one_int(first, first + 1)).has_value()) {
		lane.wait_for_queue();
		lane.enqueue(one_int(first, first + 1));
	}
	const auto done = lane.enqueue(one_int(first + 1, result.get()));
	std::this_thread::sleep_for(time_to_overtake);
	release_devices();
	done.wait();
	CHECK(result[0] == 7);
}

/// Runtimes before 2025.1 drop a kernel's dependencies.
void kernel_after_a_held_copy(const cze::backend& backend, sycl::queue queue) {
	const auto source = backend.alloc_device<int>(0, cells);
	const auto dest = backend.alloc_host<int>(cells + 1);
	const auto read = [y = dest.get()](
	                      sycl::handler& handler) { handler.single_task([=] { y[cells] = y[cells - 1]; }); };
	const std::array all{cze::box_at({0, 0, 0}, {1, 1, cells})};
	cze::sycl_lane lane(backend, queue);
	dest[cells - 1] = 0;
	queue.fill(source.get(), 7, cells).wait();
	lane.submit(read).wait();
	tell_stand_in("hold 1 copy", "copies-busy=1");
	lane.enqueue(cze::request(source.get(), cze::linearized(), dest.get(), cze::linearized(), all, sizeof(int)));
	auto reader = lane.submit(read);
	std::this_thread::sleep_for(time_to_overtake);
	release_devices();
	reader.wait();
	CHECK(dest[cells] == 7);
}

/// These have a wait list as a host task has. A call that waited for them would never get past the held device.
void copy_after_commands_of_the_scheduler(const cze::backend& backend, sycl::queue queue) {
	const auto values = backend.alloc_device<int>(0, 1);
	const auto results = backend.alloc_host<int>(2);
	int* const value = values.get();
	const auto set = [=](sycl::handler& handler) { handler.memset(value, 0, sizeof(int)); };
	const auto add = [=](sycl::handler& handler) {
		handler.parallel_for(sycl::range<1>(8), sycl::reduction(value, sycl::plus<int>()),
		    [](sycl::id<1> /* index */, auto& sum) { sum += 1; });
	};
	cze::sycl_lane lane(backend, queue);
	for(const bool is_held : {false, true}) {
		if(is_held) tell_stand_in("hold 1", "stall=1");
		results[0] = results[1] = -1;
		lane.wait_for(lane.submit(set));
		lane.enqueue(one_int(value, results.get()));
		lane.wait_for(lane.submit(add));
		const auto done = lane.enqueue(one_int(value, results.get() + 1));
		release_devices();
		// Nothing more is asked of the queue, which may not have submitted its batch by itself.
		done.wait();
		CHECK(results[0] == 0 && results[1] == 8);
		// DPC++ would otherwise free the reduction's buffers within a later submission, and block there.
		queue.wait();
		queue.submit(set).wait();
	}
}

/// The library's own call for pageable memory would wait for the first copy, and so never get past the held device.
void pageable_copy_after_a_held_one(const cze::backend& backend, sycl::queue queue) {
	const auto values = backend.alloc_device<int>(0, 3);
	int* const first = values.get();
	int pageable = 0;
	cze::sycl_lane lane(backend, queue);
	queue.fill(first, 7, 1).wait();
	lane.copy(one_int(first, first + 2)).wait();
	tell_stand_in("hold 1", "stall=1");
	lane.copy(one_int(first, first + 1));
	const auto done = lane.enqueue(one_int(first + 1, &pageable));
	(void)lane.hand_over(one_int(first, first + 2));
	release_devices();
	done.wait();
	queue.wait();
	CHECK(pageable == 7);
}

/// DPC++ holds the kernel back for as long as this very thread keeps the accessor.
void copy_after_a_host_accessor(const cze::backend& backend, sycl::queue queue) {
	const auto values = backend.alloc_host<int>(2);
	sycl::buffer<int> buffer(1);
	cze::sycl_lane lane(backend, queue);
	cze::event done;
	{
		const sycl::host_accessor on_host(buffer);
		queue.submit([&, first = values.get()](sycl::handler& handler) {
			const sycl::accessor on_device(buffer, handler, sycl::read_only);
			handler.single_task([=] { *first = on_device[0]; });
		});
		done = lane.copy(one_int(values.get(), values.get() + 1));
		on_host[0] = 7;
	}
	done.wait();
	CHECK(values[1] == 7);
}

/// Whether a kernel runs before the copy that precedes it, if that is held up by another device.
bool overtakes_a_late_copy(const std::vector<sycl::device>& gpus, const halves used) {
	const std::vector queues{example::in_order_queue(gpus[0]), example::in_order_queue(gpus[1])};
	const auto backend = cze::adopt(queues);
	const auto source = backend.alloc_device<int>(1, 1);
	const auto gate_memory = backend.alloc_device<int>(0, 2);
	const auto results = backend.alloc_host<int>(2);
	int* const copied = results.get();
	*copied = 0;
	cze::lane gate_lane(backend, 0);
	cze::sycl_lane lane(backend, queues[1]);
	lane.queue().fill(source.get(), 7, 1).wait();

	tell_stand_in("hold 0", "stall=0");
	const auto gate = gate_lane.copy(one_int(gate_memory.get(), gate_memory.get() + 1));
	const cze_event* const gate_handle = gate.get();
	auto request = one_int(source.get(), copied);
	request.wait_events = &gate_handle;
	request.wait_event_count = 1;
	const auto done = lane.enqueue(request);
	if(used.copy_then_kernel) lane.make_queue_wait();
	auto reader = lane.queue().single_task([=] { copied[1] = copied[0]; });
	if(!used.copy_then_kernel) reader.wait();
	std::this_thread::sleep_for(time_to_overtake);
	release_devices();
	reader.wait();
	done.wait();
	return copied[1] != 7;
}

/// The emulator would report the lane's state as leaked.
void close_after_refusal(const cze::backend& backend, sycl::queue queue) {
	queue.single_task([] {}).wait();
	tell_stand_in("hold 1", "stall=1");
	std::thread releaser([] {
		std::this_thread::sleep_for(std::chrono::milliseconds(100));
		release_devices();
	});
	bool refused = false;
	try {
		cze::sycl_lane lane(backend, queue);
		queue.single_task([] {});
		lane.copy(cze::request(nullptr, cze::linearized(), nullptr, cze::linearized(), std::vector<cze_box>(), 0));
	} catch(const cze::error& error) { refused = error.status() == CZE_ERROR_INVALID_REQUEST; }
	releaser.join();
	queue.wait();
	CHECK(refused);
}

/// Scenario 29 in docs/contributing/testing.md.
void copy_while_recording(const cze::backend& backend, sycl::queue queue) {
	const auto values = backend.alloc_host<int>(2);
	values[0] = 7;
	values[1] = 0;
	const auto request = one_int(values.get(), values.get() + 1);
	cze::sycl_lane lane(backend, queue);
	sycl::ext::oneapi::experimental::command_graph graph(queue.get_context(), queue.get_device());
	graph.begin_recording(queue);
	const std::array<std::function<void()>, 3> ways{
	    [&] { lane.copy(request); }, [&] { lane.enqueue(request); }, [&] { lane.hand_over(request); }};
	for(const auto& way : ways) {
		CHECK(message_of(way).find("recording a graph") != std::string::npos);
	}
	graph.end_recording();
	CHECK(graph.get_nodes().empty() && values[1] == 0);
	lane.copy(request).wait();
	CHECK(values[1] == 7);
}

/// It needs the emulator, to make the queries of one copy fail.
void live_on_after_a_failed_copy(const cze::backend& backend, sycl::queue queue) {
	const auto values = backend.alloc_host<int>(3);
	int* const first = values.get();
	cze::sycl_lane lane(backend, queue);
	inject("stall=1");
	lane.wait_for(queue.single_task([=] { *first = 7; }));
	const auto failed = lane.enqueue(one_int(first, first + 1));
	inject("fail-from=zeEventQueryStatus:1");
	CHECK(!message_of([&] { failed.wait(); }).empty() && cze_commands_may_run());
	inject("clear");
	lane.submit([=](sycl::handler& handler) { handler.single_task([=] { ++first[1]; }); });
	lane.copy(one_int(first + 1, first + 2)).wait();
	CHECK(values[2] == 8);
	CHECK(!message_of([&] { failed.wait(); }).empty() && !cze_commands_may_run());
}

bool is_refused(const cze::backend& backend, const sycl::queue& queue, const std::string_view why) {
	return message_of([&] { const cze::sycl_lane lane(backend, queue); }).find(why) != std::string::npos;
}

} // namespace

int main(const int argc, char** const argv) try {
	const std::string_view variant = argc > 1 ? argv[1] : "";
	const auto gpus = example::best_devices(2);
	const auto queue = example::in_order_queue(gpus.at(1));
	const auto backend = cze::adopt({queue});
	if(variant == "failed-copy") {
		live_on_after_a_failed_copy(backend, queue);
		return EXIT_SUCCESS;
	}
	CHECK(is_refused(backend, sycl::queue(gpus[1]), "in_order"));
	CHECK(is_refused(backend, example::in_order_queue(gpus[0]), "not one of the backend's"));

	using test = std::pair<const char*, void (*)(const cze::backend&, sycl::queue)>;
	for(const auto& [name, run] :
	    {test("copy after host task", copy_after_host_task), test("copy after hand over", copy_after_hand_over),
	        test("close after refusal", close_after_refusal), test("copy while recording", copy_while_recording),
	        test("kernel after a held copy", kernel_after_a_held_copy),
	        test("copy after commands of the scheduler", copy_after_commands_of_the_scheduler),
	        test("pageable copy after a held one", pageable_copy_after_a_held_one),
	        test("copy after a host accessor", copy_after_a_host_accessor)}) {
		// A case that fails may hang.
		fprintf(stderr, "%s\n", name);
		run(backend, example::in_order_queue(gpus[1]));
	}

	const halves used{variant != "without-first-half", variant != "without-second-half"};
	int wrong = run_rounds(backend, queue, used);
	wrong += run_rounds(backend, sycl::queue(sycl::context(gpus[1]), gpus[1], sycl::property::queue::in_order{}), used);
	wrong += overtakes_a_late_copy(gpus, used) ? 1 : 0;
	// With a half missing, the order breaks only by chance.
	for(int attempt = 0; attempt < 50 && wrong == 0 && !variant.empty(); ++attempt) {
		wrong += run_rounds(backend, queue, used);
	}
	printf("%d rounds were out of order\n", wrong);
	CHECK(variant.empty() ? wrong == 0 : wrong > 0);
} catch(const std::exception& error) { check_that(false, error.what(), __FILE__, __LINE__); }

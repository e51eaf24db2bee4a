// Loses most of its time in the way that its argument names, for `cze timeline` to find: copies, allocations or tasks.
#include <celerity.h>

#include <algorithm>
#include <chrono>
#include <string_view>
#include <thread>
#include <vector>

namespace {

constexpr size_t steps = 200;

using cells = celerity::buffer<int, 1>;

/// Two work-items declare that they write a half each, and read all that they are given.
void touch(celerity::queue& queue, cells& read, cells& written) {
	const auto half = [size = written.get_range()[0] / 2](const celerity::chunk<1> chunk) {
		return celerity::subrange<1>(chunk.offset[0] * size, chunk.range[0] * size);
	};
	queue.submit([&](celerity::handler& cgh) {
		const celerity::accessor in(read, cgh, celerity::access::all(), celerity::read_only);
		const celerity::accessor out(written, cgh, half, celerity::write_only, celerity::no_init);
		cgh.parallel_for(celerity::range<1>(2),
		    [=, size = written.get_range()[0] / 2](const celerity::item<1> item) { out[item[0] * size] = in[0] + 1; });
	});
}

/// A host task that writes a buffer makes it pinned memory.
void use_fresh_buffers(celerity::queue& queue) {
	using writer = celerity::accessor<int, 1, celerity::access_mode::discard_write, celerity::target::host_task>;
	std::vector<cells> buffers;
	std::generate_n(std::back_inserter(buffers), 64, [] { return cells(celerity::range<1>(1 << 20)); });
	queue.submit([&](celerity::handler& cgh) {
		std::vector<writer> writers;
		for(auto& buffer : buffers) {
			writers.emplace_back(
			    buffer, cgh, celerity::access::all(), celerity::write_only_host_task, celerity::no_init);
		}
		cgh.host_task(celerity::once, [=] { std::ranges::for_each(writers, [](const writer& out) { out[0] = 0; }); });
	});
}

} // namespace

int main(const int argc, char** const argv) {
	const std::string_view loss = argc == 2 ? argv[1] : "";
	const std::vector<int> zeros(loss == "copies" ? 4 << 20 : 2);
	celerity::queue queue;
	cells first(zeros.data(), zeros.size()), second(zeros.data(), zeros.size());
	for(size_t step = 0; step < steps; ++step) {
		if(loss == "allocations") {
			use_fresh_buffers(queue);
		} else if(loss == "tasks") {
			queue.submit([&](celerity::handler& cgh) {
				const celerity::accessor both(first, cgh, celerity::access::all(), celerity::read_write_host_task);
				cgh.host_task(celerity::once, [=] {
					both[0] = 0;
					std::this_thread::sleep_for(std::chrono::milliseconds(20));
				});
			});
		}
		touch(queue, first, second);
		// Each device then reads what the other has written.
		if(loss == "copies") { std::swap(first, second); }
	}
	queue.wait();
}

// On two simulated cards that are no peers, a stencil's step takes no more GPU commands through the streams than
// through SYCL's own memcpy, as stock Celerity sends it.
#include "example.hpp"
#include "executor.hpp"

#include <array>

namespace {

constexpr uint64_t steps = 50;

/// Launches and blits, and all semaphores.
using counts = std::array<uint64_t, 2>;

/// A grid has a row of its own, and then a halo.
auto update(uint32_t* const grid, const size_t side, const bool is_first) {
	return [=](sycl::handler& handler) {
		handler.parallel_for(side, [=](const sycl::id<1> x) { grid[x] = is_first ? 1 : grid[side + x] + 1; });
	};
}

/// The first step builds the kernel and opens the lists, and is not counted.
template <typename Step>
counts count_steps(const char* const name, const Step& step) {
	const auto so_far = [] { return counts{ask_card("launches") + ask_card("blits"), ask_card("waits")}; };
	step(true);
	const auto before = so_far();
	for(uint64_t index = 0; index < steps; ++index) {
		step(false);
	}
	const counts used{so_far()[0] - before[0], so_far()[1] - before[1]};
	printf("%s: %lu launches and blits, %lu semaphores\n", name, used[0], used[1]);
	return used;
}

/// Celerity polls, and SYCL's wait would add commands of its own.
void poll(const std::array<sycl::event, 2>& events) {
	while(!std::all_of(events.begin(), events.end(), cze::detail::is_complete)) {
		std::this_thread::yield();
	}
}

counts on_stock(const std::vector<sycl::device>& gpus, const std::array<uint32_t*, 2> grids, uint32_t* const halos,
    const size_t side) {
	std::array queues{example::in_order_queue(gpus[0]), example::in_order_queue(gpus[1])};
	const auto bytes = side * sizeof(uint32_t);
	return count_steps("stock", [&](const bool is_first) {
		const auto step_and_download = [&](const size_t device) {
			queues.at(device).submit(update(grids.at(device), side, is_first));
			return queues.at(device).memcpy(halos + device * side, grids.at(device), bytes);
		};
		const auto upload = [&](const size_t device) {
			return queues.at(device).memcpy(grids.at(device) + side, halos + (1 - device) * side, bytes);
		};
		// On a GPU the kernel still runs when its copy is issued.
		tell_card("hold compute");
		const std::array downloads{step_and_download(0), step_and_download(1)};
		tell_card("release");
		poll(downloads);
		poll({upload(0), upload(1)});
	});
}

counts through_streams(executor& executor, const std::array<uint32_t*, 2> grids, const size_t side) {
	const std::array row{cze::box_at({0, 0, 0}, {1, 1, side})};
	const auto row_to = [&](const uint32_t* source, uint32_t* dest) {
		return cze::request(source, cze::linearized(), dest, cze::linearized(), row, sizeof(uint32_t));
	};
	const auto used = count_steps("streams", [&](const bool is_first) {
		for(const uint32_t device : {0, 1}) {
			executor.launch({device, 0}, update(grids.at(device), side, is_first));
		}
		// A halo may be written only once the kernel that reads it has ended.
		executor.finish();
		for(const uint32_t device : {0, 1}) {
			executor.copy({device, 0}, row_to(grids.at(1 - device), grids.at(device) + side));
		}
		executor.finish();
	});
	std::vector<uint32_t> halo(side);
	executor.copy({0, 0}, row_to(grids[0] + side, halo.data()));
	executor.finish();
	CHECK(halo == std::vector<uint32_t>(side, steps + 1));
	return used;
}

} // namespace

int main() try {
	const auto gpus = example::best_devices(2);
	executor executor(gpus, false);
	CHECK(!executor.backend().are_peers(0, 1));
	for(const size_t side : {64, 8192}) {
		const std::array grids{executor.allocate(0, 2 * side), executor.allocate(1, 2 * side)};
		const auto stock = on_stock(gpus, grids, executor.allocate(cze::detail::pinned_memory, 2 * side), side);
		const auto ours = through_streams(executor, grids, side);
		CHECK(stock[0] >= 2 * steps && ours[0] <= stock[0] && ours[0] + ours[1] <= stock[0] + stock[1]);
	}
} catch(const std::exception& error) { check_that(false, error.what(), __FILE__, __LINE__); }

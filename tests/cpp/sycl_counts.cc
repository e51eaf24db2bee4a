// On two simulated cards that are no peers, a wave simulation's halo exchange takes no more GPU commands through the
// bridge than through SYCL's own memcpy. The steps are those of Celerity's adapter.
#include "../c/check.h"
#include "example.hpp"

#include <celerity_ze_sycl.hpp>

#include <array>

namespace {

constexpr int steps = 50;
constexpr size_t side = 64;

struct counts {
	uint64_t launches;
	uint64_t all;
};

counts count_commands() {
	const auto launches = ask_card("launches");
	return {launches, launches + ask_card("blits") + ask_card("waits")};
}

class part {
  public:
	part(const cze::backend& backend, const uint32_t device, const sycl::queue& queue, const bool bridged)
	    : m_grid(backend.alloc_device<int>(device, 2 * side)), m_halo(backend.alloc_host<int>(side)),
	      m_lane(backend, queue), m_bridged(bridged) {}

	/// Computes the first row from the second, and sends it to the host.
	void step_and_download(const bool first) {
		int* const grid = m_grid.get();
		const auto update = [=](sycl::handler& handler) {
			handler.parallel_for(side, [=](const sycl::id<1> x) { grid[x] = first ? 1 : grid[side + x] + 1; });
		};
		const auto kernel = m_bridged ? m_lane.submit(update) : m_lane.queue().submit(update);
		copy(grid, m_halo.get(), kernel);
	}

	void upload(const part& neighbour) { copy(neighbour.m_halo.get(), m_grid.get() + side, {}); }

	/// Celerity polls, and SYCL's wait would add commands of its own.
	void finish() {
		while(!cze::detail::is_complete(m_theirs) || (m_ours && !m_ours.is_complete())) {
			std::this_thread::yield();
		}
	}

	[[nodiscard]] int halo() const { return m_halo[side - 1]; }

  private:
	cze::memory<int> m_grid;
	cze::memory<int> m_halo;
	cze::sycl_lane m_lane;
	bool m_bridged;
	sycl::event m_theirs;
	cze::event m_ours;

	void copy(const int* const source, int* const dest, const sycl::event& kernel) {
		const std::array row{cze::box_at({0, 0, 0}, {1, 1, side})};
		const auto request = cze::request(source, cze::linearized(), dest, cze::linearized(), row, sizeof(int));
		if(!m_bridged) {
			m_theirs = m_lane.queue().memcpy(dest, source, side * sizeof(int));
		} else if(cze::detail::is_complete(kernel)) {
			m_ours = m_lane.enqueue(request);
		} else if(const auto handed = m_lane.hand_over(request)) {
			m_theirs = *handed;
		} else {
			m_lane.wait_for(kernel);
			m_ours = m_lane.enqueue(request);
		}
	}
};

counts simulate(const cze::backend& backend, const std::vector<sycl::queue>& queues, const bool bridged) {
	std::array<part, 2> parts{part(backend, 0, queues[0], bridged), part(backend, 1, queues[1], bridged)};
	counts before{};
	for(int step = 0; step <= steps; ++step) {
		// The first step builds the kernel and opens the lists.
		if(step == 1) { before = count_commands(); }
		// On a GPU the kernel still runs when its copy is submitted.
		tell_card("hold compute");
		for(auto& one : parts) {
			one.step_and_download(step == 0);
		}
		tell_card("release");
		std::for_each(parts.begin(), parts.end(), std::mem_fn(&part::finish));
		parts[0].upload(parts[1]);
		parts[1].upload(parts[0]);
		std::for_each(parts.begin(), parts.end(), std::mem_fn(&part::finish));
	}
	CHECK(parts[0].halo() == steps + 1 && parts[1].halo() == steps + 1);
	const auto after = count_commands();
	const counts used{after.launches - before.launches, after.all - before.all};
	printf("%s: %lu launches, %lu commands\n", bridged ? "bridge" : "SYCL", used.launches, used.all);
	return used;
}

} // namespace

int main() try {
	const auto gpus = example::best_devices(2);
	const std::vector queues{example::in_order_queue(gpus.at(0)), example::in_order_queue(gpus.at(1))};
	const auto backend = cze::adopt(queues);
	CHECK(!backend.are_peers(0, 1));
	const auto stock = simulate(backend, queues, false);
	const auto ours = simulate(backend, queues, true);
	CHECK(stock.launches >= uint64_t{2} * steps);
	CHECK(100 * ours.launches <= 105 * stock.launches && 100 * ours.all <= 105 * stock.all);
} catch(const std::exception& error) { check_that(false, error.what(), __FILE__, __LINE__); }

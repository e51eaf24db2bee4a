// A stencil that the CPU repeats step by step to check it.

#include "programs.hpp"

#include <algorithm>
#include <vector>

namespace programs {
namespace {

uint32_t seed(const size_t cell) { return static_cast<uint32_t>(cell * 104729 + cell / 7); }

/// Integers, so that the CPU's result must match exactly.
template <int Dims, typename Read>
uint32_t stencil(const celerity::id<Dims> at, const size_t side, const Read& read) {
	uint32_t value = read(at);
	for(int d = 0; d < Dims; ++d) {
		auto [before, after] = std::pair(at, at);
		if(before[d]-- > 0) { value ^= (3 + 4 * d) * read(before); }
		if(++after[d] < side) { value += (5 + 4 * d) * read(after); }
	}
	return value;
}

template <int Dims>
std::vector<uint32_t> solve_on_cpu(const celerity::range<Dims> grid, const size_t steps) {
	const size_t side = grid[0];
	std::vector<uint32_t> now(grid.size());
	std::vector<uint32_t> next(grid.size());
	for(size_t cell = 0; cell < now.size(); ++cell) {
		now[cell] = seed(cell);
	}
	const auto read = [&](const celerity::id<Dims> at) {
		size_t cell = 0;
		for(int d = 0; d < Dims; ++d) {
			cell = cell * side + at[d];
		}
		return now[cell];
	};
	for(size_t step = 0; step < steps; ++step, now.swap(next)) {
		celerity::id<Dims> at;
		for(auto& value : next) {
			value = stencil(at, side, read);
			for(int d = Dims - 1; d >= 0 && ++at[d] == side; --d) {
				at[d] = 0;
			}
		}
	}
	return now;
}

template <int Dims>
outcome run(const options& options) {
	const auto grid = cube<Dims>(options.size);
	const auto reach = cube<Dims>(1);
	const size_t steps = options.steps;
	const size_t side = grid[0];
	celerity::queue queue;
	celerity::buffer<uint32_t, Dims> now(grid);
	celerity::buffer<uint32_t, Dims> next(grid);
	queue.submit([&](celerity::handler& cgh) {
		const celerity::accessor out(now, cgh, celerity::access::one_to_one(), celerity::write_only, celerity::no_init);
		split(cgh, options);
		cgh.parallel_for(grid, [=](const celerity::item<Dims> at) { out[at] = seed(at.get_linear_id()); });
	});
	const auto step_us = time_steps(queue, steps, [&](size_t /* step */) {
		queue.submit([&](celerity::handler& cgh) {
			const auto cross = celerity::access::neighborhood(reach, celerity::neighborhood_shape::along_axes);
			const celerity::accessor in(now, cgh, cross, celerity::read_only);
			const celerity::accessor out(
			    next, cgh, celerity::access::one_to_one(), celerity::write_only, celerity::no_init);
			split(cgh, options);
			cgh.parallel_for(grid, [=](const celerity::item<Dims> at) {
				out[at] = stencil(at.get_id(), side, [&](const celerity::id<Dims> other) { return in[other]; });
			});
		});
		std::swap(now, next);
	});
	const auto result = queue.fence(now).get();
	const auto expected = solve_on_cpu(grid, steps);
	return {step_us, digest(result), std::equal(expected.begin(), expected.end(), result.get_data())};
}

} // namespace

outcome stencil_2d(const options& options) { return run<2>(options); }
outcome stencil_3d(const options& options) { return run<3>(options); }

} // namespace programs

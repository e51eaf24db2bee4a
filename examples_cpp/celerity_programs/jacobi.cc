// Jacobi sweeps with a 5-point or 7-point stencil, and a residual. Devices exchange halos in each step.
//
// The arithmetic is modulo 2^32, and the grid starts as an eigenvector of the sweep. So each step multiplies every cell
// by the same number, and the result can be checked exactly without repeating the steps. One stale halo cell spoils it.

#include "programs.hpp"

#include <vector>

namespace programs {
namespace {

/// By dimension, what a cell is multiplied by to give the next one.
constexpr uint32_t ratio(const int dimension) { return 2654435761U + 1040U * dimension; }

/// Every odd number's order divides 2^30.
constexpr uint32_t inverse(const uint32_t odd) { return power(odd, (1U << 30U) - 1); }

template <int Dims>
constexpr uint32_t eigenvalue() {
	uint32_t sum = 1;
	for(int d = 0; d < Dims; ++d) {
		sum += ratio(d) + inverse(ratio(d));
	}
	return sum;
}

template <int Dims>
std::vector<uint32_t> eigenvector(const size_t side) {
	std::vector<uint32_t> cells{1};
	for(int d = Dims - 1; d >= 0; --d) {
		const size_t stride = cells.size();
		cells.resize(stride * side);
		for(size_t cell = stride; cell < cells.size(); ++cell) {
			cells[cell] = cells[cell - stride] * ratio(d);
		}
	}
	return cells;
}

template <int Dims>
using grid = celerity::buffer<uint32_t, Dims>;

template <int Dims>
void sweep(celerity::queue& queue, grid<Dims>& now, grid<Dims>& next, const options& options) {
	queue.submit([&](celerity::handler& cgh) {
		const auto cross = celerity::access::neighborhood(cube<Dims>(1), celerity::neighborhood_shape::along_axes);
		const celerity::accessor in(now, cgh, cross, celerity::read_only);
		const celerity::accessor out(
		    next, cgh, celerity::access::one_to_one(), celerity::write_only, celerity::no_init);
		split(cgh, options);
		celerity::debug::set_task_name(cgh, "sweep");
		cgh.parallel_for(now.get_range(), [=, last = options.size - 1](const celerity::item<Dims> at) {
			constexpr uint32_t boundary_factor = eigenvalue<Dims>();
			bool is_boundary = false;
			for(int d = 0; d < Dims; ++d) {
				is_boundary |= at[d] == 0 || at[d] == last;
			}
			uint32_t sum = in[at];
			if(is_boundary) {
				out[at] = sum * boundary_factor;
				return;
			}
			for(int d = 0; d < Dims; ++d) {
				auto [before, after] = std::pair(at.get_id(), at.get_id());
				--before[d];
				++after[d];
				sum += in[before] + in[after];
			}
			out[at] = sum;
		});
	});
}

/// The sum of all cells' changes.
template <int Dims>
uint32_t residual(celerity::queue& queue, grid<Dims>& before, grid<Dims>& after, const options& options) {
	celerity::buffer<uint32_t, 0> result;
	queue.submit([&](celerity::handler& cgh) {
		const celerity::accessor old(before, cgh, celerity::access::one_to_one(), celerity::read_only);
		const celerity::accessor now(after, cgh, celerity::access::one_to_one(), celerity::read_only);
		const auto total = celerity::reduction(
		    result, cgh, sycl::plus<uint32_t>(), celerity::property::reduction::initialize_to_identity());
		// Celerity cannot oversubscribe a reduction.
		split(cgh, {.split_2d = options.split_2d});
		celerity::debug::set_task_name(cgh, "residual");
		cgh.parallel_for(
		    after.get_range(), total, [=](const celerity::item<Dims> at, auto& sum) { sum += now[at] - old[at]; });
	});
	return *queue.fence(result).get();
}

template <int Dims>
outcome run(const options& options) {
	const auto start = eigenvector<Dims>(options.size);
	uint32_t start_sum = 0;
	for(const uint32_t cell : start) {
		start_sum += cell;
	}
	celerity::queue queue;
	grid<Dims> now(start.data(), cube<Dims>(options.size));
	grid<Dims> next(now.get_range());
	bool is_right = true;
	const auto step_us = time_steps(queue, options.steps, [&](const size_t step) {
		sweep(queue, now, next, options);
		if(syncs_after(step, options)) {
			const uint32_t expected = start_sum * power(eigenvalue<Dims>(), step) * (eigenvalue<Dims>() - 1);
			is_right &= residual(queue, now, next, options) == expected;
		}
		std::swap(now, next);
	});
	const auto result = queue.fence(now).get();
	const uint32_t factor = power(eigenvalue<Dims>(), options.steps);
	for(size_t cell = 0; cell < start.size(); ++cell) {
		is_right &= result.get_data()[cell] == start[cell] * factor;
	}
	return {step_us, digest(result), is_right};
}

} // namespace

outcome jacobi_2d(const options& options) { return run<2>(options); }
outcome jacobi_3d(const options& options) { return run<3>(options); }

} // namespace programs

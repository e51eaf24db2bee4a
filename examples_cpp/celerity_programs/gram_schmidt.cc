// Modified Gram-Schmidt on the columns of a matrix whose rows are split among the devices. A step takes one column,
// which every device must see whole, and removes it from all later ones.
//
// The host checks that the columns so far are orthonormal, and orthogonal to the rest.

#include "programs.hpp"

#include <cmath>
#include <stdexcept>

namespace programs {
namespace {

using matrix = celerity::buffer<float, 2>;

/// Writes column `k` of `q`: that of `a`, at length 1.
void normalize(celerity::queue& queue, matrix& a, matrix& q, const size_t k) {
	const size_t side = a.get_range()[0];
	queue.submit([&](celerity::handler& cgh) {
		const auto own_rows = [k](const celerity::chunk<1> chunk) {
			return celerity::subrange<2>({chunk.offset[0], k}, {chunk.range[0], 1});
		};
		const celerity::accessor column(a, cgh, celerity::access::fixed<2>({{0, k}, {side, 1}}), celerity::read_only);
		const celerity::accessor out(q, cgh, own_rows, celerity::write_only, celerity::no_init);
		celerity::debug::set_task_name(cgh, "normalize");
		cgh.parallel_for(celerity::range<1>(side), [=](const celerity::item<1> at) {
			float squares = 0;
			for(size_t y = 0; y < side; ++y) {
				squares += column[{y, k}] * column[{y, k}];
			}
			out[{at[0], k}] = column[{at[0], k}] / sycl::sqrt(squares);
		});
	});
}

/// Removes column `k` of `q` from the later columns of `a`. Each device takes some of those.
void project_out(celerity::queue& queue, matrix& a, matrix& q, const size_t k) {
	const size_t side = a.get_range()[0];
	queue.submit([&](celerity::handler& cgh) {
		const auto own_columns = [side](const celerity::chunk<1> chunk) {
			return celerity::subrange<2>({0, chunk.offset[0]}, {side, chunk.range[0]});
		};
		const celerity::accessor unit(q, cgh, celerity::access::fixed<2>({{0, k}, {side, 1}}), celerity::read_only);
		const celerity::accessor columns(a, cgh, own_columns, celerity::read_write);
		celerity::debug::set_task_name(cgh, "project out");
		cgh.parallel_for(celerity::range<1>(side - k - 1), celerity::id<1>(k + 1), [=](const celerity::item<1> at) {
			float along = 0;
			for(size_t y = 0; y < side; ++y) {
				along += unit[{y, k}] * columns[{y, at[0]}];
			}
			for(size_t y = 0; y < side; ++y) {
				columns[{y, at[0]}] -= along * unit[{y, k}];
			}
		});
	});
}

} // namespace

outcome gram_schmidt(const options& options) {
	const size_t side = options.size;
	if(options.steps >= side) { throw std::runtime_error("gramschmidt takes fewer steps than the matrix has columns"); }
	// The diagonal outweighs the rest, so rounding errors stay small.
	std::vector<float> start;
	for(const uint32_t cell : noise(side * side)) {
		const bool is_diagonal = start.size() % (side + 1) == 0;
		start.push_back(is_diagonal ? 2 * std::sqrt(static_cast<float>(side))
		                            : static_cast<float>(cell * cell >> 16U) / 65536 - 0.5F);
	}
	celerity::queue queue;
	matrix a(start.data(), cube<2>(side));
	matrix q(a.get_range());
	const auto step_us = time_steps(queue, options.steps, [&](const size_t step) {
		normalize(queue, a, q, step);
		project_out(queue, a, q, step);
		if(syncs_after(step, options)) { queue.wait(); }
	});
	const auto units = queue.fence(q, celerity::subrange<2>({0, 0}, {side, options.steps})).get();
	const auto rest = queue.fence(a).get();

	bool is_right = true;
	for(size_t k = 0; k < options.steps; ++k) {
		std::vector<double> products(side);
		for(size_t y = 0; y < side; ++y) {
			for(size_t x = k; x < side; ++x) {
				products[x] += units[{y, k}] * (x < options.steps ? units[{y, x}] : rest[{y, x}]);
			}
		}
		for(size_t x = k; x < side; ++x) {
			is_right &= std::abs(products[x] - (x == k ? 1 : 0)) < 1e-3;
		}
	}
	return {step_us, digest(units), is_right};
}

} // namespace programs

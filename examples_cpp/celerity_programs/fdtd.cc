// The finite-difference time-domain method in 2D: three short kernels a step, with two halos that each go one way.
//
// The arithmetic is modulo 2^32, so the host can repeat it exactly. It does so for a strip of columns, which crosses
// every device's rows and is wide enough that its edge cannot reach its first columns.

#include "programs.hpp"

#include <algorithm>
#include <array>

namespace programs {
namespace {

using field = celerity::buffer<uint32_t, 2>;

/// The columns that are checked.
constexpr size_t checked_columns = 8;

/// Adds `rule(y, x, first, second)` to each cell of `to`. `rows` says which neighbouring row it reads of each field.
template <typename Rule>
void update(celerity::queue& queue, field& to, field& first, field& second, const std::array<int, 2> rows,
    const options& options, const Rule rule) {
	queue.submit([&](celerity::handler& cgh) {
		const auto reach = [side = options.size](const int row_step) {
			return [=](const celerity::chunk<2> chunk) {
				const size_t top = chunk.offset[0] - (row_step < 0 && chunk.offset[0] > 0 ? 1 : 0);
				const size_t bottom = std::min(side, chunk.offset[0] + chunk.range[0] + (row_step > 0 ? 1 : 0));
				return celerity::subrange<2>({top, 0}, {bottom - top, side});
			};
		};
		const celerity::accessor a(first, cgh, reach(rows[0]), celerity::read_only);
		const celerity::accessor b(second, cgh, reach(rows[1]), celerity::read_only);
		const celerity::accessor own(to, cgh, celerity::access::one_to_one(), celerity::read_write);
		split(cgh, {.oversubscription = options.oversubscription});
		cgh.parallel_for(to.get_range(), [=](const celerity::item<2> at) {
			own[at] += rule(
			    at[0], at[1], [&](const size_t y, const size_t x) { return a[{y, x}]; },
			    [&](const size_t y, const size_t x) { return b[{y, x}]; });
		});
	});
}

} // namespace

outcome fdtd(const options& options) {
	const size_t side = options.size;
	const auto ey_rule = [](const size_t y, const size_t x, const auto& hz, const auto& /* none */) {
		return y == 0 ? 1U : 3 * (hz(y, x) - hz(y - 1, x));
	};
	const auto ex_rule = [](const size_t y, const size_t x, const auto& hz, const auto& /* none */) {
		return x == 0 ? 0U : 5 * (hz(y, x) - hz(y, x - 1));
	};
	const auto hz_rule = [](const size_t rows, const size_t columns) {
		return [=](const size_t y, const size_t x, const auto& ex, const auto& ey) {
			return y + 1 == rows || x + 1 == columns ? 0U : 7 * (ex(y, x + 1) - ex(y, x) + ey(y + 1, x) - ey(y, x));
		};
	};

	std::array model{noise(side * side, 1), noise(side * side, 2), noise(side * side, 3)};
	celerity::queue queue;
	field ex(model[0].data(), cube<2>(side));
	field ey(model[1].data(), cube<2>(side));
	field hz(model[2].data(), cube<2>(side));
	const auto step_us = time_steps(queue, options.steps, [&](const size_t step) {
		update(queue, ey, hz, hz, {-1, 0}, options, ey_rule);
		update(queue, ex, hz, hz, {0, 0}, options, ex_rule);
		update(queue, hz, ex, ey, {0, 1}, options, hz_rule(side, side));
		if(syncs_after(step, options)) { queue.wait(); }
	});
	const auto result = queue.fence(hz).get();

	for(size_t step = 0; step < options.steps; ++step) {
		const size_t columns = std::min(side, checked_columns + options.steps - step + 1);
		const auto repeat = [&](const size_t to, const size_t first, const size_t second, const auto& rule) {
			const auto read = [&](const size_t index) {
				return [&, index](const size_t y, const size_t x) { return model[index][y * side + x]; };
			};
			for(size_t y = 0; y < side; ++y) {
				for(size_t x = 0; x < columns; ++x) {
					model[to][y * side + x] += rule(y, x, read(first), read(second));
				}
			}
		};
		repeat(1, 2, 2, ey_rule);
		repeat(0, 2, 2, ex_rule);
		repeat(2, 0, 1, hz_rule(side, columns));
	}
	bool is_right = true;
	for(size_t y = 0; y < side; ++y) {
		is_right &= std::equal(
		    &model[2][y * side], &model[2][y * side] + std::min(side, checked_columns), &result.get_data()[y * side]);
	}
	return {step_us, digest(result), is_right};
}

} // namespace programs

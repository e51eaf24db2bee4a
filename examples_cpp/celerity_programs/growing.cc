// A buffer that grows by a row in each step, and every device reads all earlier rows. If the host waits between steps,
// Celerity cannot look ahead, and must resize its allocations.

#include "programs.hpp"

#include <vector>

namespace programs {
namespace {

/// Takes in two cells of an earlier row that other devices have written.
template <typename Read>
uint32_t fold(const uint32_t sum, const size_t x, const size_t width, const Read& read) {
	return sum * 31 + read(width - 1 - x) + read((x + width / 4) % width);
}

uint32_t seed(const size_t x) { return static_cast<uint32_t>(x * 2654435761U); }

} // namespace

outcome growing(const options& options) {
	const size_t width = options.size;
	celerity::queue queue;
	celerity::buffer<uint32_t, 2> rows(celerity::range<2>(options.steps, width));
	const auto step_us = time_steps(queue, options.steps, [&](const size_t step) {
		queue.submit([&](celerity::handler& cgh) {
			const auto new_row = [=](const celerity::chunk<1> chunk) {
				return celerity::subrange<2>({step, chunk.offset[0]}, {1, chunk.range[0]});
			};
			const celerity::accessor past(
			    rows, cgh, celerity::access::fixed<2>({{0, 0}, {step, width}}), celerity::read_only);
			const celerity::accessor out(rows, cgh, new_row, celerity::write_only, celerity::no_init);
			split(cgh, {.oversubscription = options.oversubscription});
			celerity::debug::set_task_name(cgh, "grow");
			cgh.parallel_for(celerity::range<1>(width), [=](const celerity::item<1> at) {
				uint32_t sum = seed(at[0]);
				for(size_t y = 0; y < step; ++y) {
					sum = fold(sum, at[0], width, [&](const size_t x) { return past[{y, x}]; });
				}
				out[{step, at[0]}] = sum;
			});
		});
		if(syncs_after(step, options)) { queue.wait(); }
	});
	// Each row is the one before it, folded once more.
	const auto result = queue.fence(rows).get();
	bool is_right = true;
	for(size_t y = 0; y < options.steps; ++y) {
		const auto above = [&](const size_t x) { return result[{y - 1, x}]; };
		for(size_t x = 0; x < width; ++x) {
			is_right &= result[{y, x}] == (y == 0 ? seed(x) : fold(above(x), x, width, above));
		}
	}
	return {step_us, digest(result), is_right};
}

} // namespace programs

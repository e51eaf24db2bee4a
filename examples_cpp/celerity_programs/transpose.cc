// Transposes a matrix in each step, so every device needs a strided part of every other's.

#include "programs.hpp"

namespace programs {

outcome transpose(const options& options) {
	const size_t side = options.size;
	const auto start = noise(side * side);
	celerity::queue queue;
	celerity::buffer<uint32_t, 2> now(start.data(), cube<2>(side));
	celerity::buffer<uint32_t, 2> next(now.get_range());
	const auto step_us = time_steps(queue, options.steps, [&](const size_t step) {
		queue.submit([&](celerity::handler& cgh) {
			const auto flipped = [](const celerity::chunk<2> chunk) {
				return celerity::subrange<2>({chunk.offset[1], chunk.offset[0]}, {chunk.range[1], chunk.range[0]});
			};
			const celerity::accessor in(now, cgh, flipped, celerity::read_only);
			const celerity::accessor out(
			    next, cgh, celerity::access::one_to_one(), celerity::write_only, celerity::no_init);
			split(cgh, options);
			celerity::debug::set_task_name(cgh, "transpose");
			// The factor makes a stale cell show.
			cgh.parallel_for(now.get_range(), [=](const celerity::item<2> at) { out[at] = 3 * in[{at[1], at[0]}]; });
		});
		std::swap(now, next);
		if(syncs_after(step, options)) { queue.wait(); }
	});
	const auto result = queue.fence(now).get();
	const uint32_t factor = power(3, options.steps);
	bool is_right = true;
	for(size_t y = 0; y < side; ++y) {
		for(size_t x = 0; x < side; ++x) {
			is_right &= result[{y, x}] == factor * start[options.steps % 2 == 1 ? x * side + y : y * side + x];
		}
	}
	return {step_us, digest(result), is_right};
}

} // namespace programs

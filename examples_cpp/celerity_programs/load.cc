// Gives the devices an array of the program's own, and runs one kernel on it. A step is all of that, for a new buffer.

#include "programs.hpp"

namespace programs {

outcome load(const options& options) {
	constexpr size_t cells_per_sum = 256;
	const auto data = noise((options.size << 20U) / sizeof(uint32_t));
	const celerity::range<1> sum_count(data.size() / cells_per_sum);
	celerity::queue queue;
	celerity::buffer<uint32_t, 1> sums(sum_count);
	const auto add_up = [&](const size_t cells_each) {
		celerity::buffer<uint32_t, 1> cells(data.data(), sum_count * cells_each);
		queue.submit([&](celerity::handler& cgh) {
			const auto own_cells = [=](const celerity::chunk<1> chunk) {
				return celerity::subrange<1>(chunk.offset * cells_each, chunk.range * cells_each);
			};
			const celerity::accessor in(cells, cgh, own_cells, celerity::read_only);
			const celerity::accessor out(
			    sums, cgh, celerity::access::one_to_one(), celerity::write_only, celerity::no_init);
			celerity::debug::set_task_name(cgh, "add up");
			cgh.parallel_for(sum_count, [=](const celerity::item<1> at) {
				uint32_t sum = 0;
				for(size_t cell = 0; cell < cells_each; ++cell) {
					sum = sum * 31 + in[at[0] * cells_each + cell];
				}
				out[at] = sum;
			});
		});
		queue.wait();
	};
	// The kernel is built on a small part, so that even a single step is timed without that.
	add_up(1);
	const auto step_us = time_steps(queue, options.steps, [&](size_t /* step */) { add_up(cells_per_sum); });
	const auto result = queue.fence(sums).get();
	bool is_right = true;
	for(size_t index = 0; index < sum_count[0]; ++index) {
		uint32_t sum = 0;
		for(size_t cell = 0; cell < cells_per_sum; ++cell) {
			sum = sum * 31 + data[index * cells_per_sum + cell];
		}
		is_right &= result[index] == sum;
	}
	return {step_us, digest(result), is_right};
}

} // namespace programs

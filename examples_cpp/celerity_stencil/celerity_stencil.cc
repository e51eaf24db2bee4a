// A five-point stencil in Celerity, split in 2D so that devices exchange columns. Nothing here names the backend.
//
//   celerity_stencil [side] [steps]

#include "example.hpp"

#include <celerity.h>

#include <cstdint>
#include <cstdlib>

namespace {

uint32_t seed(const size_t y, const size_t x) { return static_cast<uint32_t>(y * 7919 + x * 104729); }

/// Integers, so that the CPU's result must match exactly.
template <typename Read>
uint32_t stencil(const size_t y, const size_t x, const size_t side, const Read& read) {
	if(y == 0 || x == 0 || y + 1 == side || x + 1 == side) { return read(y, x); }
	return (read(y, x) ^ 3 * read(y - 1, x) ^ 5 * read(y + 1, x)) + 7 * read(y, x - 1) + 11 * read(y, x + 1);
}

std::vector<uint32_t> solve_on_cpu(const size_t side, const size_t steps) {
	std::vector<uint32_t> now(side * side);
	std::vector<uint32_t> next(side * side);
	for(size_t cell = 0; cell < now.size(); ++cell) {
		now[cell] = seed(cell / side, cell % side);
	}
	for(size_t step = 0; step < steps; ++step, now.swap(next)) {
		for(size_t cell = 0; cell < now.size(); ++cell) {
			next[cell] = stencil(
			    cell / side, cell % side, side, [&](const size_t y, const size_t x) { return now[y * side + x]; });
		}
	}
	return now;
}

} // namespace

int main(int argc, char** argv) try {
	const size_t side = example::number(argc, argv, 1, 4096, 8);
	const size_t steps = example::number(argc, argv, 2, 10, 1);
	celerity::runtime::init(&argc, &argv, example::best_devices(4));

	celerity::queue queue;
	const celerity::range<2> grid(side, side);
	celerity::buffer<uint32_t, 2> now(grid);
	celerity::buffer<uint32_t, 2> next(grid);
	queue.submit([&](celerity::handler& cgh) {
		const celerity::accessor out(now, cgh, celerity::access::one_to_one(), celerity::write_only, celerity::no_init);
		celerity::experimental::hint(cgh, celerity::experimental::hints::split_2d());
		cgh.parallel_for(grid, [=](const celerity::item<2> at) { out[at] = seed(at[0], at[1]); });
	});
	for(size_t step = 0; step < steps; ++step, std::swap(now, next)) {
		queue.submit([&](celerity::handler& cgh) {
			const auto cross = celerity::access::neighborhood({1, 1}, celerity::neighborhood_shape::along_axes);
			const celerity::accessor in(now, cgh, cross, celerity::read_only);
			const celerity::accessor out(
			    next, cgh, celerity::access::one_to_one(), celerity::write_only, celerity::no_init);
			celerity::experimental::hint(cgh, celerity::experimental::hints::split_2d());
			cgh.parallel_for(grid, [=](const celerity::item<2> at) {
				out[at] = stencil(at[0], at[1], side, [&](const size_t y, const size_t x) { return in[{y, x}]; });
			});
		});
	}

	const auto result = queue.fence(now).get();
	const auto expected = solve_on_cpu(side, steps);
	const bool right = std::equal(expected.begin(), expected.end(), result.get_data());
	std::printf(
	    "%zu steps of %zu x %zu: the result %s the CPU's.\n", steps, side, side, right ? "matches" : "DOES NOT MATCH");
	return right ? EXIT_SUCCESS : EXIT_FAILURE;
} catch(const std::exception& error) {
	std::fprintf(stderr, "celerity_stencil: %s\n", error.what());
	return EXIT_FAILURE;
}

// A stencil in Celerity, split in 2D so that devices exchange columns or faces. Nothing here names the backend.
//
//   celerity_stencil [side] [steps] [dimensions: 2 or 3] [most devices]

#include "example.hpp"

#include <celerity.h>

#include <cstdint>
#include <cstdlib>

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
bool is_right(const celerity::range<Dims> grid, const celerity::range<Dims> reach, const size_t steps) {
	const size_t side = grid[0];
	celerity::queue queue;
	celerity::buffer<uint32_t, Dims> now(grid);
	celerity::buffer<uint32_t, Dims> next(grid);
	queue.submit([&](celerity::handler& cgh) {
		const celerity::accessor out(now, cgh, celerity::access::one_to_one(), celerity::write_only, celerity::no_init);
		celerity::experimental::hint(cgh, celerity::experimental::hints::split_2d());
		cgh.parallel_for(grid, [=](const celerity::item<Dims> at) { out[at] = seed(at.get_linear_id()); });
	});
	for(size_t step = 0; step < steps; ++step, std::swap(now, next)) {
		queue.submit([&](celerity::handler& cgh) {
			const auto cross = celerity::access::neighborhood(reach, celerity::neighborhood_shape::along_axes);
			const celerity::accessor in(now, cgh, cross, celerity::read_only);
			const celerity::accessor out(
			    next, cgh, celerity::access::one_to_one(), celerity::write_only, celerity::no_init);
			celerity::experimental::hint(cgh, celerity::experimental::hints::split_2d());
			cgh.parallel_for(grid, [=](const celerity::item<Dims> at) {
				out[at] = stencil(at.get_id(), side, [&](const celerity::id<Dims> other) { return in[other]; });
			});
		});
	}
	const auto result = queue.fence(now).get();
	const auto expected = solve_on_cpu(grid, steps);
	return std::equal(expected.begin(), expected.end(), result.get_data());
}

} // namespace

int main(int argc, char** argv) try {
	const size_t side = example::number(argc, argv, 1, 4096, 8);
	const size_t steps = example::number(argc, argv, 2, 10, 1);
	const size_t dimensions = example::number(argc, argv, 3, 2, 2);
	if(dimensions > 3) { throw std::runtime_error("the grid has 2 or 3 dimensions"); }
	celerity::runtime::init(&argc, &argv, example::best_devices(example::number(argc, argv, 4, 4, 1)));

	const bool right =
	    dimensions == 2 ? is_right<2>({side, side}, {1, 1}, steps) : is_right<3>({side, side, side}, {1, 1, 1}, steps);
	std::printf("%zu steps at %zu cells a side, in %zuD: the result %s the CPU's.\n", steps, side, dimensions,
	    right ? "matches" : "DOES NOT MATCH");
	return right ? EXIT_SUCCESS : EXIT_FAILURE;
} catch(const std::exception& error) {
	std::fprintf(stderr, "celerity_stencil: %s\n", error.what());
	return EXIT_FAILURE;
}

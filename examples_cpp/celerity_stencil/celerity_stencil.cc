// The stencil of celerity_programs, split in 2D so that devices exchange columns or faces.
//
//   celerity_stencil [side] [steps] [dimensions: 2 or 3] [most devices]

#include "../celerity_programs/programs.hpp"
#include "example.hpp"

#include <cstdlib>

int main(int argc, char** argv) try {
	const size_t side = example::number(argc, argv, 1, 4096, 8);
	const size_t steps = example::number(argc, argv, 2, 10, 1);
	const size_t dimensions = example::number(argc, argv, 3, 2, 2);
	if(dimensions > 3) { throw std::runtime_error("the grid has 2 or 3 dimensions"); }
	celerity::runtime::init(&argc, &argv, example::best_devices(example::number(argc, argv, 4, 4, 1)));

	const programs::options options{.size = side, .steps = steps, .split_2d = true};
	const bool right = (dimensions == 2 ? programs::stencil_2d(options) : programs::stencil_3d(options)).is_right;
	std::printf("%zu steps at %zu cells a side, in %zuD: the result %s the CPU's.\n", steps, side, dimensions,
	    right ? "matches" : "DOES NOT MATCH");
	return right ? EXIT_SUCCESS : EXIT_FAILURE;
} catch(const std::exception& error) {
	std::fprintf(stderr, "celerity_stencil: %s\n", error.what());
	return EXIT_FAILURE;
}

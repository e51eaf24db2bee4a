// Small Celerity programs of common kinds. Each checks its result, and prints the time of a step as `cze compare` reads
// it.

#include "example.hpp"
#include "programs.hpp"

#include <cstdio>
#include <cstdlib>
#include <map>
#include <stdexcept>

namespace {

constexpr const char* usage = R"(usage: celerity_programs PROGRAM SIZE STEPS [1d|2d] [CHUNKS] [SYNC]
       celerity_programs suite

  PROGRAM  jacobi2d, jacobi3d, ghosts, fdtd, nbody, gramschmidt, growing, transpose, load, stencil2d or stencil3d
  SIZE     cells to a side, bodies, or the MiB to load
  1d|2d    how a grid is split among the devices
  CHUNKS   chunks to a device; with more than 1, copies can overlap kernels
  SYNC     the host waits after every so many steps, and Jacobi reads its residual
  suite    lists the arguments that `cze compare --suite` runs)";

constexpr const char* suite = R"(jacobi2d 1024 2000 1d
jacobi2d 1024 1000 1d 1 10
jacobi2d 8192 200 1d
jacobi2d 8192 200 1d 2
jacobi2d 4096 64 2d
jacobi3d 128 1000 1d
jacobi3d 256 60 2d
ghosts 64 100
fdtd 2048 400
gramschmidt 512 100
load 1024 1
nbody 1024 1000
nbody 8192 200
growing 65536 200
growing 1048576 60 1d 1 1
transpose 4096 84)";

programs::options read_options(const int argc, char** const argv) {
	const std::string_view split = argc > 4 ? argv[4] : "1d";
	if(split != "1d" && split != "2d") { throw std::runtime_error("argument 4 must be 1d or 2d"); }
	return {.size = example::number(argc, argv, 2, 0, 4),
	    .steps = example::number(argc, argv, 3, 0, 1),
	    .split_2d = split == "2d",
	    .oversubscription = example::number(argc, argv, 5, 1, 1),
	    .sync_interval = example::number(argc, argv, 6, 0, 0)};
}

} // namespace

int main(int argc, char** argv) try {
	const std::map<std::string_view, programs::outcome (*)(const programs::options&)> by_name{
	    {"jacobi2d", programs::jacobi_2d}, {"jacobi3d", programs::jacobi_3d}, {"nbody", programs::nbody},
	    {"growing", programs::growing}, {"transpose", programs::transpose}, {"stencil2d", programs::stencil_2d},
	    {"stencil3d", programs::stencil_3d}, {"fdtd", programs::fdtd}, {"ghosts", programs::ghosts},
	    {"gramschmidt", programs::gram_schmidt}, {"load", programs::load}};
	if(argc == 2 && std::string_view(argv[1]) == "suite") {
		std::puts(suite);
		return EXIT_SUCCESS;
	}
	if(argc < 4 || argc > 7 || !by_name.contains(argv[1])) {
		std::fprintf(stderr, "%s\n", usage);
		return 2;
	}
	const auto outcome = by_name.at(argv[1])(read_options(argc, argv));
	std::printf("step_us: %.2f\nresult: %zx\nThe result is %s.\n", outcome.step_us, outcome.digest,
	    outcome.is_right ? "right" : "WRONG");
	return outcome.is_right ? EXIT_SUCCESS : EXIT_FAILURE;
} catch(const std::exception& error) {
	std::fprintf(stderr, "celerity_programs: %s\n", error.what());
	return EXIT_FAILURE;
}

// What the programs share. Nothing in them names the backend.
#pragma once

#include <celerity.h>

#include <chrono>
#include <cstdint>
#include <string_view>
#include <vector>

namespace programs {

struct options {
	/// Cells to a side, or bodies.
	size_t size = 0;
	size_t steps = 0;
	bool split_2d = false;
	/// Into how many chunks each device's share is cut.
	size_t oversubscription = 1;
	/// After how many steps the host waits for the devices, or 0 for never. Jacobi reads its residual then.
	size_t sync_interval = 0;
};

struct outcome {
	double step_us;
	/// A hash of the result.
	size_t digest;
	bool is_right;
};

outcome fdtd(const options& options);
outcome ghosts(const options& options);
outcome gram_schmidt(const options& options);
outcome load(const options& options);
outcome growing(const options& options);
outcome jacobi_2d(const options& options);
outcome jacobi_3d(const options& options);
outcome nbody(const options& options);
outcome stencil_2d(const options& options);
outcome stencil_3d(const options& options);
outcome transpose(const options& options);

template <int Dims>
celerity::range<Dims> cube(const size_t side) {
	celerity::range<Dims> range;
	for(int d = 0; d < Dims; ++d) {
		range[d] = side;
	}
	return range;
}

inline void split(celerity::handler& cgh, const options& options) {
	namespace hints = celerity::experimental::hints;
	if(options.split_2d) { celerity::experimental::hint(cgh, hints::split_2d()); }
	if(options.oversubscription > 1) {
		celerity::experimental::hint(cgh, hints::oversubscribe(options.oversubscription));
	}
}

inline bool syncs_after(const size_t step, const options& options) {
	return options.sync_interval != 0 && (step + 1) % options.sync_interval == 0;
}

/// Submits each step, and gives the mean time of one in microseconds. The first quarter is not timed, since kernels are
/// built and buffers allocated in it.
template <typename Step>
double time_steps(celerity::queue& queue, const size_t steps, const Step& submit) {
	const size_t warm_up = steps / 4;
	auto start = std::chrono::steady_clock::now();
	for(size_t step = 0; step < steps; ++step) {
		if(step == warm_up) {
			queue.wait();
			start = std::chrono::steady_clock::now();
		}
		submit(step);
	}
	queue.wait();
	const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
	return time.count() / static_cast<double>(steps - warm_up);
}

template <typename T, int Dims>
size_t digest(const celerity::buffer_snapshot<T, Dims>& result) {
	const auto* const bytes = reinterpret_cast<const char*>(result.get_data());
	return std::hash<std::string_view>()({bytes, result.get_range().size() * sizeof(T)});
}

/// Numbers that all differ from their neighbours.
inline std::vector<uint32_t> noise(const size_t count, const uint32_t seed = 0) {
	std::vector<uint32_t> cells(count);
	for(size_t cell = 0; cell < count; ++cell) {
		cells[cell] = static_cast<uint32_t>((cell + seed) * 2654435761U) | 1U;
	}
	return cells;
}

/// Modulo 2^32.
constexpr uint32_t power(uint32_t base, size_t exponent) {
	uint32_t result = 1;
	for(; exponent != 0; exponent /= 2, base *= base) {
		if(exponent % 2 == 1) { result *= base; }
	}
	return result;
}

} // namespace programs

// What the examples share: choosing devices, and reading numbers from the command line.
#pragma once

#include <sycl/sycl.hpp>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <string>
#include <vector>

namespace example {

/// The best Level Zero GPU and up to `most - 1` others like it. More compute units win.
inline std::vector<sycl::device> best_devices(const size_t most) {
	const auto rank = [](const sycl::device& device) {
		return device.get_info<sycl::info::device::max_compute_units>();
	};
	auto gpus = sycl::device::get_devices(sycl::info::device_type::gpu);
	std::stable_sort(gpus.begin(), gpus.end(), [&](const auto& a, const auto& b) { return rank(a) > rank(b); });
	std::vector<sycl::device> best;
	for(const auto& gpu : gpus) {
		const bool alike = best.empty() || (rank(gpu) == rank(best[0]) && gpu.get_platform() == best[0].get_platform());
		if(gpu.get_backend() == sycl::backend::ext_oneapi_level_zero && alike && best.size() < most) {
			best.push_back(gpu);
		}
	}
	if(best.empty()) { throw std::runtime_error("SYCL sees no Level Zero GPU; `cze doctor` may say why"); }
	for(size_t index = 0; index < best.size(); ++index) {
		std::printf("Device %zu: %s\n", index, best[index].get_info<sycl::info::device::name>().c_str());
	}
	return best;
}

inline sycl::queue in_order_queue(const sycl::device& device) {
	return sycl::queue(device, sycl::property::queue::in_order{});
}

/// The argument at `index`, or `fallback` if there are fewer.
inline size_t number(const int argc, char** const argv, const int index, const size_t fallback, const size_t least) {
	if(index >= argc) { return fallback; }
	const char* const end = argv[index] + std::strlen(argv[index]);
	size_t value = 0;
	if(std::from_chars(argv[index], end, value).ptr != end || value < least) {
		throw std::runtime_error(
		    "argument " + std::to_string(index) + " must be a whole number, at least " + std::to_string(least));
	}
	return value;
}

} // namespace example

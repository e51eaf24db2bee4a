// The 2D wave equation on a grid split 2 x 2, so that half of the halos are columns.
//
//   wave [side] [steps] [picture.png]
//
// Each part has two queues. One updates the interior, which needs no halo. Meanwhile the other fetches the halos and
// then updates the part's rim. The host only submits, and waits once, at the end.

#include "example.hpp"

#include <celerity_ze_sycl.hpp>
#include <png.h>

#include <array>
#include <cmath>
#include <cstdlib>
#include <deque>

namespace {

using field = std::vector<float>;

/// One leapfrog step at one cell. `older` holds the step before `now`, and gets the step after it.
inline void advance(const float* const now, float* const older, const size_t cell, const size_t pitch) {
	constexpr float courant_squared = 0.25F;
	const float curvature = now[cell - 1] + now[cell + 1] + now[cell - pitch] + now[cell + pitch] - 4 * now[cell];
	older[cell] = 2 * now[cell] - older[cell] + courant_squared * curvature;
}

/// Two drops in still water. The grid has a border of one cell that stays at zero.
field initial_field(const size_t side) {
	const size_t pitch = side + 2;
	field values(pitch * pitch);
	for(size_t y = 1; y <= side; ++y) {
		for(size_t x = 1; x <= side; ++x) {
			for(const auto& [drop_y, drop_x] : {std::pair(0.35, 0.3), std::pair(0.6, 0.72)}) {
				const auto scale = static_cast<double>(side);
				const double distance =
				    std::hypot(static_cast<double>(y) / scale - drop_y, static_cast<double>(x) / scale - drop_x);
				values[y * pitch + x] +=
				    static_cast<float>(std::exp(-distance * distance * 400) * std::cos(distance * 120));
			}
		}
	}
	return values;
}

field solve_on_cpu(const size_t side, const size_t steps) {
	std::array fields{initial_field(side), initial_field(side)};
	for(size_t step = 0; step < steps; ++step) {
		for(size_t y = 1; y <= side; ++y) {
			for(size_t x = 1; x <= side; ++x) {
				advance(fields[step % 2].data(), fields[(step + 1) % 2].data(), y * (side + 2) + x, side + 2);
			}
		}
	}
	return fields[steps % 2];
}

/// A quarter of the grid. Parts are numbered row by row, so `index ^ 1` lies beside it and `index ^ 2` above or below.
struct part {
	size_t size;
	cze_box owned;
	cze_box allocation;
	std::array<cze_box, 2> halos;
	std::array<cze::memory<float>, 2> fields;
	sycl::queue interior_queue;
	cze::sycl_lane rim_lane;
	sycl::event interior_done;
	sycl::event rim_done;
	/// Tells the neighbours that the rim is done. DPC++ can leave its own events between devices in an unsent batch.
	cze::event rim_published;

	part(const cze::backend& backend, const uint32_t device, const sycl::device& gpu, const size_t index,
	    const size_t size)
	    : size(size), owned(cze::box_at({0, 1 + index / 2 * size, 1 + index % 2 * size}, {1, size, size})),
	      allocation(cze::box_at({0, owned.min[1] - 1, owned.min[2] - 1}, {1, size + 2, size + 2})),
	      halos{cze::box_at({0, owned.min[1], size + 1 - index % 2}, {1, size, 1}),
	          cze::box_at({0, size + 1 - index / 2, owned.min[2]}, {1, 1, size})},
	      fields{backend.alloc_device<float>(device, (size + 2) * (size + 2)),
	          backend.alloc_device<float>(device, (size + 2) * (size + 2))},
	      interior_queue(example::in_order_queue(gpu)), rim_lane(backend, example::in_order_queue(gpu)) {}

	/// `rims` are the events of the previous step.
	void submit_step(
	    const size_t step, const std::array<const part*, 2>& neighbours, const std::array<cze::event, 2>& rims) {
		float* const now = fields[step % 2].get();
		float* const next = fields[(step + 1) % 2].get();
		const size_t n = size;

		rim_lane.queue().ext_oneapi_submit_barrier({interior_done});
		interior_done = interior_queue.parallel_for(sycl::range(n - 2, n - 2), rim_done,
		    [=](const sycl::id<2> at) { advance(now, next, (at[0] + 2) * (n + 2) + at[1] + 2, n + 2); });

		rim_lane.wait_for_queue();
		for(size_t side = 0; side < 2; ++side) {
			const part& from = *neighbours[side];
			const std::array boxes{halos[side]};
			auto request = cze::request(from.fields[step % 2].get(), cze::strided(from.allocation), now,
			    cze::strided(allocation), boxes, sizeof(float));
			const cze_event* const after = rims[side].get();
			request.wait_events = &after;
			request.wait_event_count = 1;
			rim_lane.enqueue(request);
		}
		rim_lane.make_queue_wait();
		// The rim is four strips of n - 1 cells, each starting at a corner.
		rim_done = rim_lane.queue().parallel_for(sycl::range(4, n - 1), [=](const sycl::id<2> at) {
			const size_t along = at[1];
			const std::array<size_t, 4> ys{1, 1 + along, n, n - along};
			const std::array<size_t, 4> xs{1 + along, n, n - along, 1};
			advance(now, next, ys[at[0]] * (n + 2) + xs[at[0]], n + 2);
		});
		rim_published = rim_lane.copy(cze::request(nullptr, {}, nullptr, {}, std::array<cze_box, 0>(), 1));
	}
};

field solve_on_gpus(const size_t side, const size_t steps) {
	auto gpus = example::best_devices(4);
	const std::vector<sycl::queue> queues(gpus.begin(), gpus.end());
	const auto backend = cze::adopt(queues);
	for(uint32_t pair = 0; pair < gpus.size() * gpus.size(); ++pair) {
		if(!backend.are_peers(pair / gpus.size(), pair % gpus.size())) {
			std::printf("The devices are not all peers, so device 0 holds all four parts.\n");
			gpus.resize(1);
		}
	}

	const auto initial = initial_field(side);
	const auto host = backend.alloc_host<float>(initial.size());
	std::copy(initial.begin(), initial.end(), host.get());
	const auto whole = cze::strided(cze::box_at({0, 0, 0}, {1, side + 2, side + 2}));
	std::deque<part> parts;
	for(size_t index = 0; index < 4; ++index) {
		const auto device = static_cast<uint32_t>(index % gpus.size());
		auto& added = parts.emplace_back(backend, device, gpus[device], index, side / 2);
		for(const auto& memory : added.fields) {
			const std::array boxes{added.allocation};
			added.rim_published = added.rim_lane.copy(
			    cze::request(host.get(), whole, memory.get(), cze::strided(added.allocation), boxes, sizeof(float)));
			added.rim_published.wait();
		}
	}

	for(size_t step = 0; step < steps; ++step) {
		const std::array rims{
		    parts[0].rim_published, parts[1].rim_published, parts[2].rim_published, parts[3].rim_published};
		for(size_t index = 0; index < 4; ++index) {
			parts[index].submit_step(step, {&parts[index ^ 1], &parts[index ^ 2]}, {rims[index ^ 1], rims[index ^ 2]});
		}
	}

	for(auto& each : parts) {
		each.rim_lane.queue().ext_oneapi_submit_barrier({each.interior_done});
		const float* const result = each.fields[steps % 2].get();
		each.rim_lane
		    .copy(cze::request(
		        result, cze::strided(each.allocation), host.get(), whole, std::array{each.owned}, sizeof(float)))
		    .wait();
	}
	for(auto& each : parts) {
		each.interior_queue.wait_and_throw();
		each.rim_lane.queue().wait_and_throw();
	}
	const auto counters = backend.counters();
	std::printf("Copies took %lu driver calls; row by row they would take %lu.\n", counters.commands, counters.runs);
	return {host.get(), host.get() + initial.size()};
}

/// Troughs are blue and crests red.
void write_picture(const std::string& path, const field& values, const size_t side) {
	const auto [lowest, highest] = std::minmax_element(values.begin(), values.end());
	const float amplitude = 0.7F * std::max(-*lowest, *highest);
	std::vector<uint8_t> pixels;
	for(const float value : values) {
		pixels.push_back(static_cast<uint8_t>(127.5F + 127.5F * std::clamp(value / amplitude, -1.F, 1.F)));
	}
	std::vector<uint8_t> palette;
	for(int index = 0; index < 256; ++index) {
		const int strength = std::abs(2 * index - 255);
		for(const int full : index < 128 ? std::array{20, 80, 170} : std::array{190, 40, 40}) {
			palette.push_back(static_cast<uint8_t>(250 + (full - 250) * strength / 255));
		}
	}
	png_image image{};
	image.version = PNG_IMAGE_VERSION;
	image.width = image.height = static_cast<png_uint_32>(side + 2);
	image.format = PNG_FORMAT_RGB_COLORMAP;
	image.colormap_entries = 256;
	if(png_image_write_to_file(&image, path.c_str(), 0, pixels.data(), 0, palette.data()) == 0) {
		throw std::runtime_error(path + " cannot be written: " + image.message);
	}
}

} // namespace

int main(const int argc, char** const argv) try {
	const size_t side = example::number(argc, argv, 1, 320, 8) / 2 * 2;
	const size_t steps = example::number(argc, argv, 2, 200, 1);
	const std::string picture = argc > 3 ? argv[3] : "wave.png";
	if(side > 16384) { throw std::runtime_error("the side must be at most 16384"); }

	const auto result = solve_on_gpus(side, steps);
	const auto expected = solve_on_cpu(side, steps);
	size_t wrong = 0;
	for(size_t cell = 0; cell < result.size(); ++cell) {
		wrong += std::abs(result[cell] - expected[cell]) <= 1e-4F ? 0 : 1;
	}
	write_picture(picture, result, side);
	std::printf("%zu steps of %zu x %zu: %zu cells differ from the CPU's. The field is in %s.\n", steps, side, side,
	    wrong, picture.c_str());
	return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
} catch(const std::exception& error) {
	std::fprintf(stderr, "wave: %s\n", error.what());
	return EXIT_FAILURE;
}

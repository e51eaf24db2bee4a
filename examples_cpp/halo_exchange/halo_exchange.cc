// Splits a grid over two devices along its fastest dimension, so that the halos are columns, and exchanges them.

#include <celerity_ze.hpp>

#include <array>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>

namespace {

constexpr uint64_t halo_width = 2;
constexpr uint32_t not_yet_received = 0xdeadbeef;

size_t cell_count(const cze_box& box) {
	return (box.max[0] - box.min[0]) * (box.max[1] - box.min[1]) * (box.max[2] - box.min[2]);
}

/// Calls `visit` with each cell's index in the box, its column, and the value that the grid has there.
template <typename Visit>
void for_each_cell(const cze::index3& grid, const cze_box& box, const Visit& visit) {
	size_t index = 0;
	for(uint64_t z = box.min[0]; z < box.max[0]; ++z) {
		for(uint64_t y = box.min[1]; y < box.max[1]; ++y) {
			for(uint64_t x = box.min[2]; x < box.max[2]; ++x) {
				visit(index++, x, static_cast<uint32_t>((z * grid[1] + y) * grid[2] + x));
			}
		}
	}
}

/// One device's half of the grid, with room for its neighbour's border.
struct half {
	cze_box allocation;
	cze_box halo;
	cze::memory<uint32_t> on_host;
	cze::memory<uint32_t> on_device;
	cze::memory<uint32_t> staging;
	cze::lane lane;

	half(const cze::backend& backend, const uint32_t device, const cze::index3& grid, const bool is_left)
	    : allocation(cze::box_at(
	          {0, 0, is_left ? 0 : grid[2] / 2 - halo_width}, {grid[0], grid[1], grid[2] / 2 + halo_width})),
	      halo(cze::box_at({0, 0, is_left ? grid[2] / 2 : allocation.min[2]}, {grid[0], grid[1], halo_width})),
	      on_host(backend.alloc_host<uint32_t>(cell_count(allocation))),
	      on_device(backend.alloc_device<uint32_t>(device, cell_count(allocation))),
	      staging(backend.alloc_host<uint32_t>(cell_count(halo))), lane(backend, device) {
		for_each_cell(grid, allocation, [&](const size_t index, const uint64_t x, const uint32_t value) {
			on_host[index] = x >= halo.min[2] && x < halo.max[2] ? not_yet_received : value;
		});
		copy_whole(on_host.get(), on_device.get());
	}

	void copy_whole(const uint32_t* const source, uint32_t* const dest) {
		const auto layout = cze::strided(allocation);
		lane.copy(cze::request(source, layout, dest, layout, std::array{allocation}, sizeof(uint32_t))).wait();
	}

	/// Devices that are not peers pass the halo through pinned memory.
	cze::event receive_halo(half& from, const bool are_peers) {
		const std::array boxes{halo};
		const auto theirs = cze::strided(from.allocation);
		const auto ours = cze::strided(allocation);
		if(are_peers) {
			return lane.copy(
			    cze::request(from.on_device.get(), theirs, on_device.get(), ours, boxes, sizeof(uint32_t)));
		}
		const auto packed = cze::linearized();
		from.lane.copy(cze::request(from.on_device.get(), theirs, staging.get(), packed, boxes, sizeof(uint32_t)))
		    .wait();
		return lane.copy(cze::request(staging.get(), packed, on_device.get(), ours, boxes, sizeof(uint32_t)));
	}

	size_t count_wrong_cells(const cze::index3& grid) {
		copy_whole(on_device.get(), on_host.get());
		size_t wrong = 0;
		for_each_cell(grid, allocation, [&](const size_t index, uint64_t /* x */, const uint32_t value) {
			wrong += on_host[index] != value ? 1 : 0;
		});
		return wrong;
	}
};

bool exchange(
    const cze::backend& backend, const uint32_t second_device, const char* const name, const cze::index3& grid) {
	half left(backend, 0, grid, true);
	half right(backend, second_device, grid, false);
	const bool are_peers = backend.are_peers(0, second_device);

	const auto before = backend.counters();
	for(const auto& received : {left.receive_halo(right, are_peers), right.receive_halo(left, are_peers)}) {
		received.wait();
	}
	const uint64_t calls = backend.counters().commands - before.commands;
	const uint64_t rows = backend.counters().runs - before.runs;

	const size_t wrong = left.count_wrong_cells(grid) + right.count_wrong_cells(grid);
	std::printf("%s halos of %" PRIu64 " x %" PRIu64 " x %" PRIu64 ": %s; %" PRIu64 " driver calls in place of %" PRIu64
	            " row by row, %" PRIu64 " saved\n",
	    name, grid[0], grid[1], grid[2], wrong == 0 ? "every byte is right" : "WRONG BYTES", calls, rows, rows - calls);
	return wrong == 0;
}

void print_devices(const cze::backend& backend) {
	const uint32_t count = backend.device_count();
	for(uint32_t device = 0; device < count; ++device) {
		const auto info = backend.device_info(device);
		std::printf("Device %u: %s, %" PRIu64 " GiB\n", device, info.name, info.memory_bytes >> 30);
	}
	std::printf("Peers:\n");
	for(uint32_t a = 0; a < count; ++a) {
		std::printf("  device %u:", a);
		for(uint32_t b = 0; b < count; ++b) {
			std::printf(" %-3s", backend.are_peers(a, b) ? "yes" : "no");
		}
		std::printf("\n");
	}
}

} // namespace

int main() try {
	const cze::backend backend;
	print_devices(backend);
	const uint32_t second_device = backend.device_count() > 1 ? 1 : 0;
	if(second_device == 0) { std::printf("There is one device, so it holds both halves.\n"); }
	if(!backend.are_peers(0, second_device)) {
		std::printf("The halos go through the host: %s.\n", backend.why_not_peers(0, second_device).c_str());
	}
	const bool right_in_2d = exchange(backend, second_device, "2D", {1, 2048, 2048});
	const bool right_in_3d = exchange(backend, second_device, "3D", {128, 128, 128});
	return right_in_2d && right_in_3d ? EXIT_SUCCESS : EXIT_FAILURE;
} catch(const std::exception& error) {
	std::fprintf(stderr, "halo_exchange: %s\n", error.what());
	return EXIT_FAILURE;
}

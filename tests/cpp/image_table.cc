// Lets the runtime of oneAPI 2026 run what the 2025.3 compiler has built. The compiler registers its device images in a
// table whose entries have two pointers to a manifest, and that runtime's entries have none.
#include <array>
#include <cstdint>

namespace {

struct image_head {
	uint16_t version;
	uint8_t kind;
	uint8_t format;
	std::array<void*, 3> target_and_options;
};

using image_body = std::array<void*, 6>;

struct compilers_image {
	image_head head;
	std::array<void*, 2> manifest;
	image_body body;
};

struct runtimes_image {
	image_head head;
	image_body body;
};

struct table {
	uint16_t version;
	uint16_t count;
	void* images;
	std::array<void*, 2> host_entries;
};

constexpr uint16_t runtimes_version = 3;

} // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, clang-analyzer-cplusplus.NewDeleteLeaks): the linker's `--wrap` gives the
// names, and the runtime keeps the table.
extern "C" void __real___sycl_register_lib(table* images);

extern "C" void __wrap___sycl_register_lib(const table* const given) {
	auto* const images = new runtimes_image[given->count];
	for(uint16_t index = 0; index < given->count; ++index) {
		const auto& image = static_cast<const compilers_image*>(given->images)[index];
		images[index] = {image.head, image.body};
		images[index].head.version = runtimes_version;
	}
	__real___sycl_register_lib(new table{given->version, given->count, images, given->host_entries});
}

extern "C" void __wrap___sycl_unregister_lib(const table* /* given */) {}
// NOLINTEND(bugprone-reserved-identifier, clang-analyzer-cplusplus.NewDeleteLeaks)

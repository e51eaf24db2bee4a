// The small blocks that the Celerity adapter keeps.
#include "../c/check.h"

#include <celerity_ze_detail/allocations.hpp>

#include <memory>
#include <set>

namespace {

using namespace cze::detail;

struct finished {
	void* result;

	[[nodiscard]] static bool is_complete() { return true; }
	[[nodiscard]] void* get_result() const { return result; }
};

/// A memory with room for so many blocks.
struct heap {
	explicit heap(const size_t room) : room(room) {}

	size_t room;
	size_t calls = 0;
	std::set<void*> live;
	memory_map map;
	std::unique_ptr<block_cache<finished>> cache = std::make_unique<block_cache<finished>>(
	    map,
	    [this](const block& wanted) {
		    ++calls;
		    return finished{live.size() < room ? *live.insert(malloc(wanted.size)).first : nullptr};
	    },
	    [this](memory_place /* place */, void* const start) {
		    CHECK(live.erase(start) == 1);
		    free(start);
		    return finished{};
	    });

	// NOLINTNEXTLINE(readability-make-member-function-const): the cache calls back, and changes this heap.
	void* take(const block& wanted) {
		auto started = cache->allocate(wanted);
		while(!started.is_complete()) {}
		return started.get_result();
	}

	void cycle(const block& wanted) { cache->free(wanted.place, take(wanted)); }
};

void a_reduction_allocates_only_in_its_first_step() {
	heap memory(9);
	for(int step = 0; step < 10; ++step) {
		for(const auto& wanted : {block{0, 8, 8}, block{1, 8, 8}, block{pinned_memory, 8, 8}, block{0, 8, 4}}) {
			memory.cycle(wanted);
		}
	}
	CHECK(memory.calls == 4);
	memory.cache.reset();
	CHECK(memory.live.empty());
}

void what_is_kept_is_bounded() {
	heap memory(SIZE_MAX);
	memory.cycle({0, block_cache<finished>::largest_block + 1, 8});
	CHECK(memory.live.empty());
	for(size_t size = 1; size < 1000; ++size) {
		memory.cycle({0, size, 1});
	}
	CHECK(memory.live.size() == block_cache<finished>::most_blocks);
}

void blocks_are_given_back_before_an_allocation_fails() {
	heap memory(1);
	memory.cycle({0, 8, 8});
	auto* const large = static_cast<char*>(memory.take({1, 1 << 20, 8}));
	CHECK(large != nullptr && memory.take({0, 8, 8}) == nullptr);
	CHECK(memory.map.place_of(large + (1 << 20) - 1) == 1 && memory.map.place_of(large + (1 << 20)) == pageable_memory);
	memory.cache->free(1, large);
}

} // namespace

int main() {
	a_reduction_allocates_only_in_its_first_step();
	what_is_kept_is_bounded();
	blocks_are_given_back_before_an_allocation_fails();
}

// Not public API. What Celerity has allocated and where, and the small blocks that it has freed. Only the executor uses
// it.
#ifndef CELERITY_ZE_DETAIL_ALLOCATIONS_HPP
#define CELERITY_ZE_DETAIL_ALLOCATIONS_HPP

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <utility>

namespace cze::detail {

/// A device's index, or one of these.
using memory_place = uint32_t;
inline constexpr memory_place pinned_memory = UINT32_MAX;
inline constexpr memory_place pageable_memory = UINT32_MAX - 1;

struct block {
	memory_place place;
	size_t size;
	size_t alignment;

	bool operator==(const block& other) const {
		return place == other.place && size == other.size && alignment == other.alignment;
	}
};

class memory_map {
  public:
	void add(const void* const start, const block& allocated) { m_blocks.insert_or_assign(address(start), allocated); }

	std::optional<block> remove(const void* const start) {
		auto found = m_blocks.extract(address(start));
		return found ? std::optional(found.mapped()) : std::nullopt;
	}

	/// What it does not know counts as pageable, which any memory can be copied as.
	[[nodiscard]] memory_place place_of(const void* const pointer) const {
		const auto found = m_blocks.lower_bound(address(pointer));
		const bool is_inside = found != m_blocks.end() && address(pointer) - found->first < found->second.size;
		return is_inside ? found->second.place : pageable_memory;
	}

  private:
	std::map<uintptr_t, block, std::greater<>> m_blocks;

	static uintptr_t address(const void* const pointer) { return reinterpret_cast<uintptr_t>(pointer); }
};

/// Keeps small freed blocks for the next allocation. A reduction takes a few bytes on each device in each step, and
/// each allocation is a round trip to another thread.
///
/// An `Event` has `is_complete()` and `get_result()`. Allocations and frees must be carried out in order.
template <typename Event>
class block_cache {
  public:
	/// Larger blocks gained nothing, and would take memory that stock Celerity gives back.
	static constexpr size_t largest_block = 64 << 10;
	static constexpr size_t most_blocks = 256;

	/// One allocation, from its start to its result.
	class allocation {
	  public:
		bool is_complete() {
			if(!m_pending.has_value()) return true;
			if(!m_pending->is_complete()) return false;
			m_result = m_pending->get_result();
			m_pending.reset();
			if(m_result != nullptr) {
				m_cache->m_map.add(m_result, m_wanted);
			} else if(!std::exchange(m_has_retried, true)) {
				m_cache->give_back();
				m_pending.emplace(m_cache->m_allocate(m_wanted));
			}
			return !m_pending.has_value();
		}

		/// Null if there is no memory.
		[[nodiscard]] void* get_result() const { return m_result; }

	  private:
		friend class block_cache;

		allocation(block_cache& cache, const block& wanted) : m_cache(&cache), m_wanted(wanted) {}

		block_cache* m_cache;
		block m_wanted;
		std::optional<Event> m_pending;
		void* m_result = nullptr;
		bool m_has_retried = false;
	};

	block_cache(
	    memory_map& map, std::function<Event(const block&)> allocate, std::function<Event(memory_place, void*)> free)
	    : m_map(map), m_allocate(std::move(allocate)), m_free(std::move(free)) {}

	block_cache(const block_cache&) = delete;
	block_cache& operator=(const block_cache&) = delete;
	~block_cache() { give_back(); }

	allocation allocate(const block& wanted) {
		allocation started(*this, wanted);
		const auto spare =
		    std::find_if(m_spare.begin(), m_spare.end(), [&](const auto& one) { return one.first == wanted; });
		if(spare == m_spare.end()) {
			started.m_pending.emplace(m_allocate(wanted));
		} else {
			m_map.add(started.m_result = spare->second, wanted);
			m_spare.erase(spare);
		}
		return started;
	}

	/// It gives nothing if it has kept the block.
	std::optional<Event> free(const memory_place place, void* const start) {
		const auto freed = m_map.remove(start);
		if(!freed.has_value() || freed->size > largest_block) { return m_free(place, start); }
		if(m_spare.size() == most_blocks) { free_oldest(); }
		m_spare.emplace_front(*freed, start);
		return std::nullopt;
	}

  private:
	memory_map& m_map;
	std::function<Event(const block&)> m_allocate;
	std::function<Event(memory_place, void*)> m_free;
	/// The newest comes first.
	std::deque<std::pair<block, void*>> m_spare;

	void free_oldest() {
		(void)m_free(m_spare.back().first.place, m_spare.back().second);
		m_spare.pop_back();
	}

	void give_back() {
		while(!m_spare.empty()) {
			free_oldest();
		}
	}
};

} // namespace cze::detail

#endif

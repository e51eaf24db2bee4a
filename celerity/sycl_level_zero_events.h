// The events that the backend gives Celerity's executor, which polls each of them in a busy loop.
#pragma once

#include "async_event.h"
#include "backend/sycl_backend.h"
#include "utils.h"

#include <celerity_ze_sycl.hpp>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

namespace celerity::detail::level_zero_backend_detail {

/// Celerity treats a backend's errors as fatal.
template <typename Error = std::exception, typename Action>
auto or_panic(const Action& action) {
	try {
		return action();
	} catch(const Error& error) { utils::panic("Level Zero backend: {}", error.what()); }
}

/// A copy of ours, with the interface of Celerity's `sycl_event`.
class copy_event {
  public:
	copy_event(cze::event event, const bool profiling) : m_event(std::move(event)), m_profiling(profiling) {}

	bool is_complete() {
		return or_panic([this] { return m_event.is_complete(); });
	}

	std::optional<std::chrono::nanoseconds> get_native_execution_time() {
		if(!m_profiling) { return std::nullopt; }
		return or_panic([this] { return m_event.device_time(); });
	}

  private:
	cze::event m_event;
	bool m_profiling;
};

/// A kernel or a run on the SYCL queue. Only the executor keeps it alive, so that the cost of releasing it falls there,
/// as on stock Celerity, and not on a submission thread.
class queue_event {
  public:
	queue_event(std::shared_ptr<sycl::event> event, const bool profiling)
	    : m_event(std::move(event)), m_profiling(profiling) {}

	bool is_complete() { return cze::detail::is_complete(*m_event); }

	std::optional<std::chrono::nanoseconds> get_native_execution_time() {
		if(!m_profiling) { return std::nullopt; }
		return sycl_backend_detail::sycl_event(*m_event, true).get_native_execution_time();
	}

  private:
	std::shared_ptr<sycl::event> m_event;
	bool m_profiling;
};

/// What the executor has seen of one lane. A lane's kernels and copies are numbered from 1, and end in that order.
class lane_progress {
  public:
	/// Any thread may ask.
	[[nodiscard]] bool has_ended(const uint64_t number) const {
		return m_ended.load(std::memory_order_relaxed) >= number;
	}

	/// Whether earlier work has been found pending since the caller last asked. `last_look` is the caller's own.
	bool holds_up(const uint64_t number, uint64_t& last_look) const {
		return std::exchange(last_look, m_looks) != m_looks && m_first_pending < number;
	}

	void note_pending(const uint64_t number) {
		if(number > m_first_pending) return;
		m_first_pending = number;
		++m_looks;
	}

	void note_ended(const uint64_t number) {
		if(number >= m_first_pending) { m_first_pending = UINT64_MAX; }
		if(!has_ended(number)) { m_ended.store(number, std::memory_order_relaxed); }
	}

  private:
	static constexpr size_t cache_line = 64;

	std::atomic<uint64_t> m_ended = 0;
	/// These change with every poll, so they keep out of the line that the submission thread reads.
	alignas(cache_line) uint64_t m_first_pending = UINT64_MAX;
	uint64_t m_looks = 0;
};

/// Where a kernel or a copy stands in its lane.
struct lane_place {
	/// It is the backend's, and is used only by polls.
	lane_progress* progress;
	uint64_t number;
	/// DPC++ submits an open batch when one of its events is first polled.
	bool needs_first_poll;
	/// Null unless there is a trace or statistics.
	cze_watch* watch;
};

/// Asks the driver only about a lane's first pending work. A query takes locks that the submission threads need, and
/// Intel's driver gives up the processor in it.
template <typename Event>
class lane_event final : public async_event_impl {
  public:
	template <typename Native>
	lane_event(Native native, const bool profiling, lane_place place)
	    : m_event(std::move(native), profiling), m_place(std::move(place)) {}

	bool is_complete() override {
		if(m_is_complete) { return true; }
		auto& progress = *m_place.progress;
		const bool is_held_up = progress.holds_up(m_place.number, m_last_look);
		if(!std::exchange(m_place.needs_first_poll, false) && is_held_up) { return false; }
		if(!m_event.is_complete()) {
			progress.note_pending(m_place.number);
			return false;
		}
		progress.note_ended(m_place.number);
		if(m_place.watch != nullptr) {
			const auto time = m_event.get_native_execution_time();
			cze_watch_end(m_place.watch, time.has_value() ? static_cast<uint64_t>(time->count()) : CZE_NO_DEVICE_TIME);
		}
		return m_is_complete = true;
	}

	std::optional<std::chrono::nanoseconds> get_native_execution_time() override {
		return m_event.get_native_execution_time();
	}

  private:
	Event m_event;
	lane_place m_place;
	uint64_t m_last_look = 0;
	bool m_is_complete = false;
};

} // namespace celerity::detail::level_zero_backend_detail

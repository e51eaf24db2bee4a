// Not public API. What one device's submission thread does with the kernels and copies that the executor gives it.
#ifndef CELERITY_ZE_DETAIL_SUBMITTER_HPP
#define CELERITY_ZE_DETAIL_SUBMITTER_HPP

#include "lane_order.hpp"

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <system_error>
#include <utility>

#include <sched.h>

namespace cze::detail {

/// A kernel or a copy. One thread submits it, and from then on it is the poller's.
class submission {
  public:
	/// `submit` gives the work, if there is any, and may fill in the watch.
	template <typename Submit>
	void carry_out(const bool is_profiled, const Submit& submit) noexcept {
		try {
			m_work = submit(m_watch);
			if(is_profiled && m_work != nullptr) { m_profiled = m_work->pending_event(); }
		} catch(...) { m_failure = std::current_exception(); }
		m_is_submitted.store(true, std::memory_order_release);
	}

	/// Whether it is complete. It throws if the submission or the copy has failed.
	bool poll() {
		if(m_has_ended) return true;
		if(!m_is_submitted.load(std::memory_order_acquire)) return false;
		if(m_failure) std::rethrow_exception(m_failure);
		if(m_work != nullptr && !m_work->poll()) return false;
		if(m_watch != nullptr) {
			const auto time = device_time();
			cze_watch_end(
			    std::exchange(m_watch, nullptr), time ? static_cast<uint64_t>(time->count()) : CZE_NO_DEVICE_TIME);
		}
		return m_has_ended = true;
	}

	/// For the poller: whether a poll has found it complete.
	[[nodiscard]] bool has_ended() const { return m_has_ended; }

	/// Nothing unless it is profiled. Watching a program must not end it, so a query that fails gives nothing too.
	[[nodiscard]] std::optional<std::chrono::nanoseconds> device_time() const try {
		if(const auto* const copy = std::get_if<event>(&m_profiled)) { return copy->device_time(); }
		const auto* const command = std::get_if<sycl::event>(&m_profiled);
		if(command == nullptr) { return std::nullopt; }
		const auto start = command->get_profiling_info<sycl::info::event_profiling::command_start>();
		return std::chrono::nanoseconds(
		    command->get_profiling_info<sycl::info::event_profiling::command_end>() - start);
	} catch(const std::exception&) { return std::nullopt; }

  private:
	std::atomic<bool> m_is_submitted = false;
	std::shared_ptr<work> m_work;
	std::exception_ptr m_failure;
	work::any_event m_profiled;
	cze_watch* m_watch = nullptr;
	bool m_has_ended = false;
};

/// When the program asked for a kernel or a copy, if that is traced.
class issue_time {
  public:
	issue_time() = default;
	explicit issue_time(const bool is_timed) : m_time(is_timed ? std::optional(clock::now()) : std::nullopt) {}

	[[nodiscard]] bool is_timed() const { return m_time.has_value(); }
	[[nodiscard]] uint64_t waited_ns() const {
		return m_time ? static_cast<uint64_t>(std::chrono::nanoseconds(clock::now() - *m_time).count()) : 0;
	}

  private:
	using clock = std::chrono::steady_clock;
	std::optional<clock::time_point> m_time;
};

/// The cores that the process was started on. Celerity then pins its threads, and a new thread inherits that.
inline const cpu_set_t process_cores = []() noexcept {
	cpu_set_t cores{};
	sched_getaffinity(0, sizeof(cores), &cores);
	return cores;
}();

/// One device's lanes. On each, a kernel or a copy follows the one before it.
class submitter {
  public:
	submitter(backend copier, const uint32_t device, const bool is_profiled)
	    : m_backend(std::move(copier)), m_device(device), m_is_profiled(is_profiled) {}

	/// For the executor: whether another device's copy must flush what this one's kernels have written.
	[[nodiscard]] bool leaves_writes_cached() const { return m_leaves_writes_cached.load(std::memory_order_relaxed); }

	void introduce(const size_t lane, const sycl::queue& queue) { m_queues.try_emplace(lane, queue); }

	/// `items` and `name` are for the trace.
	template <typename CommandGroup>
	void launch(submission& kernel, const size_t lane, const CommandGroup& group, const issue_time issued,
	    const uint64_t items, const char* const name) {
		kernel.carry_out(m_is_profiled, [&](cze_watch*& watch) {
			auto& order = order_of(lane);
			auto launched = order.submit(group);
			order.follow(launched);
			// A needless store would take the cache line from the executor.
			if(const bool leaves = m_kind->copy_flags() != 0; leaves != leaves_writes_cached()) {
				m_leaves_writes_cached.store(leaves, std::memory_order_relaxed);
			}
			if(issued.is_timed()) {
				watch = ask<cze_watch*>(cze_lane_watch_named_kernel, order.get(), items, name, issued.waited_ns());
			}
			return launched;
		});
	}

	void copy(submission& copy, const size_t lane, cze_copy request, const issue_time issued, const bool is_direct) {
		copy.carry_out(m_is_profiled, [&](cze_watch*& watch) {
			auto& order = order_of(lane);
			request.waited_ns = issued.waited_ns();
			// A single run goes as on stock Celerity, except to an idle batched queue, which takes far longer to submit
			// than we do.
			const bool may_hand_over = is_direct && (order.follows_queue() || !m_kind->is_legacy_batched);
			auto handed = may_hand_over ? order.hand_over(request) : nullptr;
			if(handed != nullptr && issued.is_timed()) { watch = ask<cze_watch*>(cze_lane_watch_run, order.get()); }
			return handed != nullptr ? handed : order.copy(request);
		});
	}

	/// Makes a copy that waits for nothing, on a lane of the library's that no queue goes with. A long one gets a
	/// thread of its own, since its call blocks. The side lane's last copy has ended.
	void copy_aside(const std::shared_ptr<submission>& copy, const size_t index, cze_copy request,
	    const issue_time issued, const bool is_long) {
		auto& side = m_side_lanes[index];
		request.flags |= m_kind != nullptr ? m_kind->copy_flags() : CZE_COPY_UNFLUSHED;
		const auto submit = [this, &side, copy, issued](cze_copy request) {
			copy->carry_out(m_is_profiled, [&](cze_watch*& /* watch */) {
				if(!side.own.has_value()) { side.own.emplace(m_backend, m_device); }
				request.waited_ns = issued.waited_ns();
				return std::make_shared<work>(side.own->copy(request));
			});
		};
		if(!is_long) {
			submit(request);
			return;
		}
		try {
			side.thread = std::async(std::launch::async, [submit, owned = owned_request(request)] {
				sched_setaffinity(0, sizeof(process_cores), &process_cores);
				submit(owned.get());
			});
		} catch(const std::system_error&) {
			// With no thread to be had, it only holds up the device's other lanes.
			submit(request);
		}
	}

  private:
	struct side_lane {
		std::optional<lane> own;
		/// It is joined before the lane goes.
		std::future<void> thread;
	};

	backend m_backend;
	uint32_t m_device;
	bool m_is_profiled;
	std::atomic<bool> m_leaves_writes_cached = false;
	std::shared_ptr<queue_kind> m_kind;
	std::map<size_t, sycl::queue> m_queues;
	std::map<size_t, lane_order> m_lanes;
	std::map<size_t, side_lane> m_side_lanes;

	lane_order& order_of(const size_t lane) {
		if(const auto known = m_lanes.find(lane); known != m_lanes.end()) { return known->second; }
		const auto& queue = m_queues.at(lane);
		if(m_kind == nullptr) { m_kind = std::make_shared<queue_kind>(queue); }
		return m_lanes.try_emplace(lane, m_backend, m_device, queue, m_kind).first->second;
	}
};

} // namespace cze::detail

#endif

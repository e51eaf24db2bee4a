// A lane that runs in order with a DPC++ in-order queue on the Level Zero backend. docs/guarantees.md says when a call
// can block.
#ifndef CELERITY_ZE_SYCL_HPP
#define CELERITY_ZE_SYCL_HPP

#include "celerity_ze.hpp"
#include "celerity_ze_detail/lane_order.hpp"

#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include <sycl/sycl.hpp>

namespace cze {

namespace detail {

inline cze_native_device native_device_of(const sycl::queue& queue) {
	if(queue.get_backend() != level_zero) {
		throw error(CZE_ERROR_INVALID_ARGUMENT,
		    "the SYCL queue is not on the Level Zero backend; try ONEAPI_DEVICE_SELECTOR=level_zero:gpu");
	}
	return {sycl::get_native<level_zero>(queue.get_device()), sycl::get_native<level_zero>(queue.get_context())};
}

inline backend adopt_queues(const std::vector<sycl::queue>& queues, const bool profiling, const uint64_t flags) {
	if(queues.empty()) { throw error(CZE_ERROR_INVALID_ARGUMENT, "there are no SYCL queues to adopt"); }
	std::vector<cze_native_device> devices;
	devices.reserve(queues.size());
	for(const auto& queue : queues) {
		devices.push_back(native_device_of(queue));
	}
	auto config = sized<cze_config>();
	config.devices = devices.data();
	config.device_count = devices.size();
	config.profiling = profiling ? 1 : 0;
	config.flags = flags;
	return backend(config);
}

} // namespace detail

/// A backend whose device `i` is that of `queues[i]`. The queues' contexts must outlive it.
inline backend adopt(const std::vector<sycl::queue>& queues, const bool profiling = false) {
	return detail::adopt_queues(queues, profiling, 0);
}

/// A lane that runs in order with a queue's kernels. One thread at a time may use it, submit to the queue, and ask
/// whether the queue's events are complete.
///
/// copy() is all that most programs need, and costs a mark on the queue before and after. A caller who knows where
/// kernels and copies alternate can order them with no command at all: by wait_for() and enqueue() for a copy, and by
/// submit() for a kernel.
///
/// A copy that must wait for a host task or a host accessor is made by a host task of its own, and no call waits for
/// that. So is one that goes through pinned buffers and has anything to wait for. A copy cannot join a SYCL graph, so
/// it is refused while the queue records one.
class sycl_lane {
  public:
	sycl_lane(const backend& backend, const sycl::queue& queue) : m_order(open(backend, queue)) {}

	sycl_lane(const sycl_lane&) = delete;
	sycl_lane(sycl_lane&&) = default;
	sycl_lane& operator=(const sycl_lane&) = delete;
	sycl_lane& operator=(sycl_lane&&) = delete;

	/// Waits for the copies as a lane does, and a second more for the queue to pass them. What is awaited then is
	/// leaked. It polls, since a SYCL wait on a lost device never returns.
	~sycl_lane() {
		m_order.close();
		const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
		for(release_finished(); !m_pending.empty() && std::chrono::steady_clock::now() < deadline; release_finished()) {
			// A sleep could be cancelled, which a destructor must not be.
			std::this_thread::yield();
		}
	}

	[[nodiscard]] sycl::queue& queue() noexcept { return m_order.queue(); }
	[[nodiscard]] cze_lane* get() const noexcept { return m_order.get(); }

	/// Runs the copy after all that the queue holds now, and before all that it gets later.
	event copy(const cze_copy& request) {
		wait_for_queue();
		auto done = enqueue(request);
		make_queue_wait();
		return done;
	}

	/// Kernel, then copy: the next copy, and so every later one, waits for all that the queue holds now.
	void wait_for_queue() {
		prepare_for_copy();
		if(!queue().ext_oneapi_empty()) { m_pending.push_back(m_order.wait_for_queue()); }
	}

	/// The same with no mark, given the event of the queue's last command.
	void wait_for(sycl::event last) {
		if(!detail::is_complete(last)) { m_order.also_follow(std::make_shared<detail::work>(std::move(last))); }
	}

	/// Where the queue would copy the request at no greater cost, this leaves it to the queue and gives its event,
	/// which later copies follow. That saves the events that order a copy of ours. Otherwise it does nothing.
	std::optional<sycl::event> hand_over(const cze_copy& request) {
		prepare_for_copy();
		auto handed = m_order.hand_over(request);
		return handed != nullptr ? std::optional(track<sycl::event>(std::move(handed))) : std::nullopt;
	}

	/// The first half of hand_over(). Unless the run has no bytes, copy it on the queue, and name its event to
	/// wait_for() before the next enqueue().
	cze_run offer(const cze_copy& request) { return m_order.offer(request); }

	/// Submits a copy that is ordered against the queue only as far as the other two steps say.
	event enqueue(const cze_copy& request) {
		prepare_for_copy();
		return track<event>(m_order.copy_without_waiting(request));
	}

	/// Copy, then kernel: all that the queue gets from now on waits for the copies so far.
	void make_queue_wait() {
		prepare_for_command();
		if(auto mark = m_order.make_queue_wait()) { m_pending.push_back(std::move(mark)); }
	}

	/// The same with no mark, except before oneAPI 2025.1: submits a command group that runs after the copies so far.
	template <typename CommandGroup>
	sycl::event submit(const CommandGroup& group) {
		prepare_for_command();
		if(is_recording()) { return queue().submit(group); }
		return track<sycl::event>(m_order.submit(group));
	}

  private:
	detail::lane_order m_order;
	/// The thread that submits is this lane's poller too.
	std::deque<std::shared_ptr<detail::work>> m_pending;

	static detail::lane_order open(const backend& backend, const sycl::queue& queue) {
		const auto native = detail::native_device_of(queue);
		if(!queue.is_in_order()) {
			throw error(CZE_ERROR_INVALID_ARGUMENT, "the SYCL queue must have sycl::property::queue::in_order");
		}
		auto kind = std::make_shared<detail::queue_kind>(queue);
		// The program's other queues may be immediate ones, whose events can be of another kind.
		if(kind->is_legacy_batched) { kind->flushes = false; }
		for(uint32_t device = 0; device < backend.device_count(); ++device) {
			if(backend.native_device(device).device == native.device) { return {backend, device, queue, kind}; }
		}
		throw error(CZE_ERROR_INVALID_ARGUMENT, "the SYCL queue's device is not one of the backend's");
	}

	template <typename Event>
	Event track(std::shared_ptr<detail::work> work) {
		return std::get<Event>(m_pending.emplace_back(std::move(work))->pending_event());
	}

	void release_finished() noexcept {
		for(; !m_pending.empty(); m_pending.pop_front()) {
			try {
				if(!m_pending.front()->poll()) return;
			} catch(const std::exception&) {
				// It is for the holder of a copy's event to learn that it has failed.
				if(!m_pending.front()->has_ended()) return;
			}
		}
	}

	bool is_recording() {
		return queue().ext_oneapi_get_state() == sycl::ext::oneapi::experimental::queue_state::recording;
	}

	void prepare_for_copy() {
		if(is_recording()) {
			throw error(CZE_ERROR_INVALID_ARGUMENT,
			    "the SYCL queue is recording a graph, which a copy cannot join; copy after end_recording, or record "
			    "the queue's own memcpy");
		}
		release_finished();
	}

	/// A graph cannot wait for a copy either.
	void prepare_for_command() {
		release_finished();
		if(m_order.follows_copy()) { prepare_for_copy(); }
	}
};

} // namespace cze

#endif

// Orders a lane against a DPC++ in-order queue on the Level Zero backend. docs/guarantees.md says when a call can
// block.
//
// Appending to the queue's own native handle would not do: DPC++ may hold earlier kernels back in an open batch, which
// the copy then overtakes. So the lane has its own list, and the two exchange events.
#ifndef CELERITY_ZE_SYCL_HPP
#define CELERITY_ZE_SYCL_HPP

#include "celerity_ze.hpp"

#include <array>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <sycl/sycl.hpp>

#include <sycl/ext/oneapi/backend/level_zero.hpp>

namespace cze {

namespace detail {

inline constexpr auto level_zero = sycl::backend::ext_oneapi_level_zero;

inline cze_native_device native_device_of(const sycl::queue& queue) {
	if(queue.get_backend() != level_zero) {
		throw error(CZE_ERROR_INVALID_ARGUMENT,
		    "the SYCL queue is not on the Level Zero backend; try ONEAPI_DEVICE_SELECTOR=level_zero:gpu");
	}
	return {sycl::get_native<level_zero>(queue.get_device()), sycl::get_native<level_zero>(queue.get_context())};
}

inline bool is_complete(const sycl::event& event) {
	return event.get_info<sycl::info::event::command_execution_status>() == sycl::info::event_command_status::complete;
}

/// Whether the copy's commands have ended, well or not. It is for the holder of the event to learn which.
inline bool has_ended(const event& copy) {
	bool complete = false;
	return cze_event_query(copy.get(), &complete) == CZE_OK ? complete : !cze_commands_may_run();
}

inline bool uses_v2_adapter(const sycl::queue& queue) {
	return queue.get_device().get_platform().get_info<sycl::info::platform::name>().find("V2") != std::string::npos;
}

/// The v2 adapter always signals counter-based events, and the legacy one does when it is told to use the driver's
/// in-order lists.
inline bool has_counter_based_events(const sycl::queue& queue) {
	const char* const driver_lists = std::getenv("UR_L0_USE_DRIVER_INORDER_LISTS");
	return uses_v2_adapter(queue) || (driver_lists != nullptr && std::strtol(driver_lists, nullptr, 10) != 0);
}

} // namespace detail

/// A backend whose device `i` is that of `queues[i]`. The queues' contexts must outlive it.
inline backend adopt(const std::vector<sycl::queue>& queues, const bool profiling = false) {
	if(queues.empty()) { throw error(CZE_ERROR_INVALID_ARGUMENT, "there are no SYCL queues to adopt"); }
	std::vector<cze_native_device> devices;
	devices.reserve(queues.size());
	for(const auto& queue : queues) {
		devices.push_back(detail::native_device_of(queue));
	}
	auto config = detail::sized<cze_config>();
	config.devices = devices.data();
	config.device_count = devices.size();
	config.profiling = profiling ? 1 : 0;
	return backend(config);
}

/// A lane that runs in order with a queue's kernels. One thread at a time may use it and submit to the queue.
///
/// copy() is all that most programs need, and costs a mark on the queue before and after. A caller who knows where
/// kernels and copies alternate can order them with no command at all: by wait_for() and enqueue() for a copy, and by
/// submit() for a kernel.
///
/// A copy cannot join a SYCL graph, so it is refused while the queue records one.
class sycl_lane {
  public:
	sycl_lane(const backend& backend, sycl::queue queue)
	    : m_queue(std::move(queue)), m_backend(backend), m_device(find_device(backend, m_queue)),
	      m_lane(std::make_unique<lane>(backend, m_device, detail::native_device_of(m_queue).context)),
	      m_held(std::make_unique<held>()), m_flags(detail::has_counter_based_events(m_queue) ? CZE_COPY_UNFLUSHED : 0),
	      m_offer_flags(
	          m_flags == 0 || detail::uses_v2_adapter(m_queue) ? m_flags | CZE_COPY_QUEUE_ON_COMPUTE : m_flags) {}

	sycl_lane(const sycl_lane&) = delete;
	sycl_lane(sycl_lane&&) = default;
	sycl_lane& operator=(const sycl_lane&) = delete;
	sycl_lane& operator=(sycl_lane&&) = delete;

	/// Waits for the copies as a lane does, and a second more for the queue to pass them. What is awaited then is
	/// leaked.
	~sycl_lane() {
		m_lane.reset();
		if(m_held != nullptr && !drain()) { [[maybe_unused]] const auto* const leaked = m_held.release(); }
	}

	[[nodiscard]] sycl::queue& queue() noexcept { return m_queue; }
	[[nodiscard]] cze_lane* get() const noexcept { return m_lane->get(); }

	/// Runs the copy after all that the queue holds now, and before all that it gets later.
	event copy(const cze_copy& request) {
		wait_for_queue();
		auto done = enqueue(request);
		make_queue_wait();
		return done;
	}

	/// Kernel, then copy: the next copy, and so every later one, waits for all that the queue holds now.
	void wait_for_queue() {
		refuse_while_recording();
		if(!m_queue.ext_oneapi_empty()) { wait_for(mark()); }
	}

	/// The same with no mark, given the event of the queue's last command, which must not be a host task.
	void wait_for(sycl::event last) { m_awaited[0] = std::move(last); }

	/// Where the queue would copy the request at no greater cost, this leaves it to the queue and gives its event,
	/// which later copies follow. That saves the events that order a copy of ours. Otherwise it does nothing.
	std::optional<sycl::event> hand_over(cze_copy request) {
		refuse_while_recording();
		const auto run = offer(request);
		if(run.bytes == 0) { return std::nullopt; }
		return m_awaited[1] = m_queue.memcpy(run.dest, run.source, run.bytes);
	}

	/// The first half of hand_over(). Unless the run has no bytes, copy it on the queue, and name its event to
	/// wait_for() before the next enqueue().
	cze_run offer(cze_copy request) {
		request.flags |= m_offer_flags;
		return detail::ask<cze_run>(cze_lane_offer, m_lane->get(), &request);
	}

	/// Submits a copy that is ordered against the queue only as far as the other two steps say.
	event enqueue(cze_copy request) {
		refuse_while_recording();
		request.flags |= m_flags;
		release_finished();
		m_native_waits.clear();
		if(m_awaited[0] == m_awaited[1]) { m_awaited[1].reset(); }
		for(auto& awaited : m_awaited) {
			// Behind a host task, a command stays in DPC++'s scheduler and has no native event to wait for.
			if(awaited.has_value() && !awaited->get_wait_list().empty()) { awaited->wait(); }
			if(awaited.has_value() && detail::is_complete(*awaited)) { awaited.reset(); }
			// Asking for the handle also submits the batch that holds the event.
			if(awaited.has_value()) { m_native_waits.push_back(sycl::get_native<detail::level_zero>(*awaited)); }
		}
		if(!m_native_waits.empty()) {
			m_native_waits.insert(m_native_waits.end(), request.native_wait_events,
			    request.native_wait_events + request.native_wait_event_count);
			request.native_wait_events = m_native_waits.data();
			request.native_wait_event_count = m_native_waits.size();
		}
		cze_event* handle = nullptr;
		const auto status = cze_lane_copy(m_lane->get(), &request, &handle);
		event done(handle);
		// A copy that failed waits for nothing, unless its commands may still run.
		const bool may_wait = status == CZE_OK || cze_commands_may_run();
		for(const auto& awaited : m_awaited) {
			if(awaited.has_value() && may_wait) { m_held->kernels.push_back({*awaited, {}}); }
		}
		check(status);
		for(auto kernel = m_held->kernels.rbegin(); kernel != m_held->kernels.rend() && !kernel->waiter; ++kernel) {
			kernel->waiter = done;
		}
		m_awaited = {};
		m_last_copy = done;
		return done;
	}

	/// Copy, then kernel: all that the queue gets from now on waits for the copies so far.
	void make_queue_wait() {
		if(const auto copies = wrap_copies()) { m_held->copies.back().waiter = mark(*copies); }
		m_last_copy = {};
	}

	/// The same with no mark: submits a command group that runs after the copies so far.
	template <typename CommandGroup>
	sycl::event submit(const CommandGroup& group) {
		const auto copies = wrap_copies();
		const auto event = m_queue.submit([&](sycl::handler& handler) {
			if(copies.has_value()) { handler.depends_on(*copies); }
			group(handler);
		});
		if(copies.has_value()) { m_held->copies.back().waiter = event; }
		m_last_copy = {};
		return event;
	}

  private:
	/// DPC++ recycles a native event once its SYCL event is gone, so that stays until the copy that waits is done.
	struct awaited_kernel {
		sycl::event kernel;
		event waiter;
	};

	/// Likewise the other way round. The members are destroyed from the last to the first.
	struct awaited_copy {
		event copy;
		sycl::event wrapper;
		/// What waits for it, if anything came to.
		std::optional<sycl::event> waiter;
	};

	struct held {
		/// What marks write. It is ours and not SYCL's, which would make it resident on every GPU of the queue's
		/// context; that fails where a board claims peer access and then refuses it.
		memory<char> scratch;
		std::optional<sycl::event> last_mark;
		std::deque<awaited_kernel> kernels;
		std::deque<awaited_copy> copies;
	};

	sycl::queue m_queue;
	backend m_backend;
	uint32_t m_device;
	std::unique_ptr<lane> m_lane;
	std::unique_ptr<held> m_held;
	/// What the next copy waits for: the event that the caller named, and the last copy that was handed over.
	std::array<std::optional<sycl::event>, 2> m_awaited;
	std::vector<void*> m_native_waits;
	/// It is forgotten only once the queue waits for it, so that a submission which throws loses no order.
	event m_last_copy;
	/// What every copy gets.
	uint64_t m_flags;
	/// Where the cache matters, v2 copies on the compute engine. The legacy adapter does so only between devices.
	uint64_t m_offer_flags;

	void refuse_while_recording() const {
		if(m_queue.ext_oneapi_get_state() == sycl::ext::oneapi::experimental::queue_state::recording) {
			throw error(CZE_ERROR_INVALID_ARGUMENT,
			    "the SYCL queue is recording a graph, which a copy cannot join; copy after end_recording, or record "
			    "the queue's own memcpy");
		}
	}

	static uint32_t find_device(const backend& backend, const sycl::queue& queue) {
		const auto native = detail::native_device_of(queue);
		if(!queue.is_in_order()) {
			throw error(CZE_ERROR_INVALID_ARGUMENT, "the SYCL queue must have sycl::property::queue::in_order");
		}
		for(uint32_t device = 0; device < backend.device_count(); ++device) {
			if(backend.native_device(device).device == native.device) { return device; }
		}
		throw error(CZE_ERROR_INVALID_ARGUMENT, "the SYCL queue's device is not one of the backend's");
	}

	/// Marks a place in the queue with the least command that has an event. The two obvious ways fail on the legacy
	/// adapter of DPC++ 2025.3: ext_oneapi_get_last_event waits on the host, and a barrier's event that is held past
	/// its completion is released once too often, which ends in a hang.
	template <typename... Events>
	sycl::event mark(const Events&... after) {
		if(!m_held->scratch) { m_held->scratch = m_backend.alloc_device<char>(m_device, 1); }
		return m_held->last_mark.emplace(m_queue.memset(m_held->scratch.get(), 0, 1, after...));
	}

	/// The last copy as a SYCL event, unless it is done or the queue waits for it already.
	std::optional<sycl::event> wrap_copies() {
		release_finished();
		std::optional<sycl::event> wrapper;
		if(m_last_copy && !detail::has_ended(m_last_copy)) {
			refuse_while_recording();
			// The queue would wait for ever for a copy that a lost device has cut short.
			bool complete = false;
			const auto status = cze_event_query(m_last_copy.get(), &complete);
			if(status == CZE_ERROR_DEVICE_LOST && cze_commands_may_run()) { check(status); }
			wrapper = sycl::make_event<detail::level_zero>(
			    {static_cast<ze_event_handle_t>(m_last_copy.native()), sycl::ext::oneapi::level_zero::ownership::keep},
			    m_queue.get_context());
			m_held->copies.push_back({m_last_copy, *wrapper, {}});
		}
		return wrapper;
	}

	void release_finished() {
		auto& kernels = m_held->kernels;
		auto& copies = m_held->copies;
		while(!kernels.empty() && kernels.front().waiter && detail::has_ended(kernels.front().waiter)) {
			kernels.pop_front();
		}
		while(!copies.empty()) {
			const auto& waiter = copies.front().waiter;
			if(waiter && !detail::is_complete(*waiter)) break;
			copies.pop_front();
		}
	}

	/// Polls, since a SYCL wait on a lost device never returns.
	bool drain() noexcept {
		const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
		try {
			for(;; std::this_thread::sleep_for(std::chrono::microseconds(100))) {
				release_finished();
				auto& kernels = m_held->kernels;
				const bool failed_copy_may_wait = !kernels.empty() && !kernels.front().waiter;
				const bool marking = m_held->last_mark.has_value() && !detail::is_complete(*m_held->last_mark);
				if(kernels.empty() && m_held->copies.empty() && !marking) { return true; }
				if(failed_copy_may_wait || std::chrono::steady_clock::now() > deadline) { return false; }
			}
		} catch(const std::exception&) { return false; }
	}
};

} // namespace cze

#endif

// Orders a lane against a DPC++ in-order queue on the Level Zero backend, with no wait on the host.
//
// Appending to the queue's own native handle would not do: DPC++ may hold earlier kernels back in an open batch, which
// the copy then overtakes. So the lane has its own list, and the two exchange events.
#ifndef CELERITY_ZE_SYCL_HPP
#define CELERITY_ZE_SYCL_HPP

#include "celerity_ze.hpp"

#include <chrono>
#include <deque>
#include <optional>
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
/// copy() is all that most programs need. A caller who knows where kernels and copies alternate can use its three steps
/// instead, and pay for the first and the last only there.
class sycl_lane {
  public:
	sycl_lane(const backend& backend, sycl::queue queue)
	    : m_queue(std::move(queue)), m_lane(std::make_unique<lane>(open(backend, m_queue))),
	      m_held(std::make_unique<held>(m_queue)) {}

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

	/// Runs the copy after all that the queue holds now, and before all that it gets later.
	event copy(const cze_copy& request) {
		wait_for_queue();
		auto done = enqueue(request);
		make_queue_wait();
		return done;
	}

	/// Kernel, then copy: the next copy, and so every later one, waits for all that the queue holds now.
	void wait_for_queue() {
		m_awaited = mark();
		// Behind a host task, the mark stays in DPC++'s scheduler and has no native event to wait for.
		if(!m_awaited->get_wait_list().empty()) {
			m_awaited->wait();
			m_awaited.reset();
		}
	}

	/// Submits a copy that is ordered against the queue only as far as the other two steps say.
	event enqueue(cze_copy request) {
		release_finished();
		if(m_awaited.has_value()) {
			m_native_waits.assign(
			    request.native_wait_events, request.native_wait_events + request.native_wait_event_count);
			// Asking for the handle also submits the batch that holds the event.
			m_native_waits.push_back(sycl::get_native<detail::level_zero>(*m_awaited));
			request.native_wait_events = m_native_waits.data();
			request.native_wait_event_count = m_native_waits.size();
		}
		cze_event* handle = nullptr;
		const auto status = cze_lane_copy(m_lane->get(), &request, &handle);
		event done(handle);
		// A copy that was refused waits for nothing, but one that failed half-way may.
		const bool refused = status == CZE_ERROR_INVALID_ARGUMENT || status == CZE_ERROR_INVALID_REQUEST ||
		                     status == CZE_ERROR_NO_PEER_ACCESS || status == CZE_ERROR_LIMIT;
		if(m_awaited.has_value() && !refused) { m_held->kernels.push_back({*m_awaited, {}}); }
		check(status);
		for(auto kernel = m_held->kernels.rbegin(); kernel != m_held->kernels.rend() && !kernel->waiter; ++kernel) {
			kernel->waiter = done;
		}
		m_awaited.reset();
		m_last_copy = done;
		return done;
	}

	/// Copy, then kernel: all that the queue gets from now on waits for the copies so far.
	void make_queue_wait() {
		release_finished();
		if(m_last_copy && !m_last_copy.is_complete()) {
			const auto wrapper = sycl::make_event<detail::level_zero>(
			    {static_cast<ze_event_handle_t>(m_last_copy.native()), sycl::ext::oneapi::level_zero::ownership::keep},
			    m_queue.get_context());
			m_held->copies.push_back({m_last_copy, wrapper, mark(wrapper)});
		}
		m_last_copy = {};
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
		sycl::event waiter;
	};

	struct free_in {
		sycl::context context;
		void operator()(char* const memory) const { sycl::free(memory, context); }
	};

	struct held {
		explicit held(const sycl::queue& queue) : scratch(sycl::malloc_device<char>(1, queue), {queue.get_context()}) {
			if(scratch == nullptr) {
				throw error(CZE_ERROR_OUT_OF_MEMORY, "SYCL cannot allocate one byte on the device");
			}
		}

		std::unique_ptr<char, free_in> scratch;
		std::deque<awaited_kernel> kernels;
		std::deque<awaited_copy> copies;
	};

	sycl::queue m_queue;
	std::unique_ptr<lane> m_lane;
	std::unique_ptr<held> m_held;
	std::optional<sycl::event> m_awaited;
	std::vector<void*> m_native_waits;
	event m_last_copy;

	static lane open(const backend& backend, const sycl::queue& queue) {
		const auto native = detail::native_device_of(queue);
		if(!queue.is_in_order()) {
			throw error(CZE_ERROR_INVALID_ARGUMENT, "the SYCL queue must have sycl::property::queue::in_order");
		}
		for(uint32_t device = 0; device < backend.device_count(); ++device) {
			if(backend.native_device(device).device == native.device) { return {backend, device, native.context}; }
		}
		throw error(CZE_ERROR_INVALID_ARGUMENT, "the SYCL queue's device is not one of the backend's");
	}

	/// Marks a place in the queue with the least command that has an event. The two obvious ways fail on the legacy
	/// adapter of DPC++ 2025.3: ext_oneapi_get_last_event waits on the host, and a barrier's event that is held past
	/// its completion is released once too often, which ends in a hang.
	template <typename... Events>
	sycl::event mark(const Events&... after) {
		return m_queue.memset(m_held->scratch.get(), 0, 1, after...);
	}

	void release_finished() {
		auto& kernels = m_held->kernels;
		auto& copies = m_held->copies;
		while(!kernels.empty() && kernels.front().waiter && kernels.front().waiter.is_complete()) {
			kernels.pop_front();
		}
		while(!copies.empty() && detail::is_complete(copies.front().waiter)) {
			copies.pop_front();
		}
	}

	/// Polls, since a SYCL wait on a lost device never returns.
	bool drain() noexcept {
		const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
		try {
			for(release_finished(); !m_held->kernels.empty() || !m_held->copies.empty(); release_finished()) {
				const bool hopeless = m_held->copies.empty() && !m_held->kernels.front().waiter;
				if(hopeless || std::chrono::steady_clock::now() > deadline) { return false; }
				std::this_thread::sleep_for(std::chrono::microseconds(100));
			}
			// A mark that no copy has waited for may still be writing its byte.
			return !m_awaited.has_value() || detail::is_complete(*m_awaited);
		} catch(const std::exception&) { return false; }
	}
};

} // namespace cze

#endif

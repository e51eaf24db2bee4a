// Not public API. Orders a lane's copies against a DPC++ in-order queue, and knows how far both have come.
//
// Appending to the queue's own native handle would not do: DPC++ may hold earlier kernels back in an open batch, which
// a copy then overtakes. So the lane has its own lists, and the two exchange events.
//
// Two threads may take part. The submitter calls `lane_order`. The poller calls `work::poll`, and only it asks whether
// a SYCL event is complete, since Intel's driver tidies up after such a query without a lock.
#ifndef CELERITY_ZE_DETAIL_LANE_ORDER_HPP
#define CELERITY_ZE_DETAIL_LANE_ORDER_HPP

#include "../celerity_ze.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <exception>
#include <future>
#include <iterator>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <dlfcn.h>

#include <sycl/sycl.hpp>

#include <sycl/ext/oneapi/backend/level_zero.hpp>

namespace cze::detail {

inline constexpr auto level_zero = sycl::backend::ext_oneapi_level_zero;

inline bool is_complete(const sycl::event& event) {
	return event.get_info<sycl::info::event::command_execution_status>() == sycl::info::event_command_status::complete;
}

/// A host task has none, and nor has a command that DPC++ holds back behind a host task or a host accessor. Asking for
/// the handle of such a command crashes, and this count is the one thing that tells it from the others.
inline bool has_native_event(const sycl::event& event) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
	return event.get_info<sycl::info::event::reference_count>() != 0;
#pragma GCC diagnostic pop
}

/// Runtimes before 2025.1 drop a kernel's `depends_on` on an in-order queue (intel/llvm pull request 15412). The
/// headers' version says nothing of the runtime that is loaded, so this looks for a function that came after the fix.
inline bool kernels_keep_dependencies() {
	static const bool keep =
	    dlsym(RTLD_DEFAULT, "_ZN4sycl3_V128verifyUSMAllocatorPropertiesERKNS0_13property_listE") != nullptr;
	return keep;
}

/// How DPC++ drives a queue. Queues of one device with the same properties may share it, if one thread submits to all.
struct queue_kind {
	explicit queue_kind(const sycl::queue& queue)
	    : is_v2(
	          queue.get_device().get_platform().get_info<sycl::info::platform::name>().find("V2") != std::string::npos),
	      is_legacy_batched(
	          !is_v2 && std::holds_alternative<ze_command_queue_handle_t>(sycl::get_native<level_zero>(queue))) {}

	/// The v2 adapter may batch too, and does not tell.
	bool is_v2;
	bool is_legacy_batched;
	/// Whether its commands flush the GPU's cache as they end. The driver is asked about the first one.
	std::optional<bool> flushes;

	[[nodiscard]] uint64_t copy_flags() const { return flushes.value_or(false) ? 0 : CZE_COPY_UNFLUSHED; }
};

/// What a command needs until it has ended: a native event is recycled as soon as its owner lets go of it. Whatever
/// has not been released is leaked, since a command that waits for a recycled event may hang its engine.
class held {
  public:
	using item = std::variant<sycl::event, event, std::shared_ptr<char[]>>;

	held() = default;
	held(const held&) = delete;
	held(held&&) = default;
	held& operator=(const held&) = delete;
	held& operator=(held&&) = delete;

	~held() {
		// NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks)
		if(!m_items.empty()) { (void)new(std::nothrow) std::vector<item>(std::move(m_items)); }
	}

	void add(item one) { m_items.push_back(std::move(one)); }

	void take_over(held& other) {
		std::move(other.m_items.begin(), other.m_items.end(), std::back_inserter(m_items));
		other.m_items.clear();
	}

	/// The last goes first, as a wrapper must go before the event in it.
	void release() {
		while(!m_items.empty()) {
			m_items.pop_back();
		}
	}

  private:
	std::vector<item> m_items;
};

/// A command of the queue, or a copy of ours.
class work {
  public:
	using any_event = std::variant<std::monostate, sycl::event, event>;

	explicit work(any_event own, held needed = {}) : m_event(std::move(own)), m_needed(std::move(needed)) {}

	/// For the poller: whether it is complete. A copy that has failed throws, now and ever after.
	bool poll() {
		if(!has_ended()) {
			try {
				const auto* const command = std::get_if<sycl::event>(&m_event);
				if(!(command != nullptr ? is_complete(*command) : std::get<event>(m_event).is_complete())) return false;
			} catch(const error&) {
				if(cze_commands_may_run()) throw;
				m_failure = std::current_exception();
			}
			end();
		}
		if(m_failure) std::rethrow_exception(m_failure);
		return true;
	}

	/// Whether the poller has seen its commands end, well or not.
	[[nodiscard]] bool has_ended() const { return m_has_ended.load(std::memory_order_acquire); }

	/// Its event, or `std::monostate` if it has ended.
	[[nodiscard]] any_event pending_event() const {
		const std::lock_guard lock(m_mutex);
		return m_event;
	}

  private:
	/// Keeps the poller from releasing the event while the submitter takes a copy of it.
	mutable std::mutex m_mutex;
	any_event m_event;
	held m_needed;
	std::exception_ptr m_failure;
	std::atomic<bool> m_has_ended = false;

	/// The cost of releasing events falls on the poller, as on stock Celerity.
	void end() {
		m_has_ended.store(true, std::memory_order_release);
		any_event finished;
		{
			const std::lock_guard lock(m_mutex);
			finished.swap(m_event);
		}
		m_needed.release();
	}
};

inline uint64_t size_in_bytes(const cze_copy& request) {
	return std::accumulate(
	    request.boxes, request.boxes + request.box_count, uint64_t{0}, [&](const uint64_t sum, const cze_box& box) {
		    return sum + (box.max[0] - box.min[0]) * (box.max[1] - box.min[1]) * (box.max[2] - box.min[2]) *
		                     request.element_size;
	    });
}

/// A request that may outlive the arrays of its caller.
class owned_request {
  public:
	explicit owned_request(const cze_copy& request)
	    : m_request(request), m_boxes(request.boxes, request.boxes + request.box_count),
	      m_natives(request.native_wait_events, request.native_wait_events + request.native_wait_event_count) {
		for(size_t index = 0; index < request.wait_event_count; ++index) {
			const auto& own = m_events.emplace_back(ask<cze_event*>(cze_event_retain, request.wait_events[index]));
			m_handles.push_back(own.get());
		}
	}

	[[nodiscard]] cze_copy get() const {
		auto request = m_request;
		request.boxes = m_boxes.data();
		request.wait_events = m_handles.data();
		request.native_wait_events = m_natives.data();
		return request;
	}

	[[nodiscard]] bool reads_the_same(const owned_request& other) const {
		const auto is_same = [](const cze_box& a, const cze_box& b) {
			return std::memcmp(&a, &b, sizeof(cze_box)) == 0;
		};
		const auto& ours = m_request.source_layout;
		const auto& theirs = other.m_request.source_layout;
		return m_request.source == other.m_request.source && m_request.element_size == other.m_request.element_size &&
		       ours.kind == theirs.kind && ours.offset_bytes == theirs.offset_bytes &&
		       is_same(ours.allocation, theirs.allocation) &&
		       std::equal(m_boxes.begin(), m_boxes.end(), other.m_boxes.begin(), other.m_boxes.end(), is_same);
	}

  private:
	cze_copy m_request;
	std::vector<cze_box> m_boxes;
	std::vector<void*> m_natives;
	std::vector<event> m_events;
	std::vector<const cze_event*> m_handles;
};

/// The one owner of a lane's order. It remembers the last work of each kind, and makes new work of the other kind wait
/// for that. Each method that submits gives the new work, which the caller must poll to its end.
class lane_order {
  public:
	lane_order(backend backend, const uint32_t device, sycl::queue queue, std::shared_ptr<queue_kind> kind)
	    : m_backend(std::move(backend)), m_device(device), m_queue(std::move(queue)), m_kind(std::move(kind)),
	      m_lane(std::make_shared<lane>(m_backend, device, sycl::get_native<level_zero>(m_queue.get_context()))) {}

	[[nodiscard]] sycl::queue& queue() noexcept { return m_queue; }
	[[nodiscard]] cze_lane* get() const noexcept { return m_lane->get(); }

	/// Waits for the copies, as a lane does. Nothing may be submitted afterwards.
	void close() noexcept { m_lane.reset(); }

	/// The next copy, and so every later one, waits for this command, which is the queue's last.
	void follow(std::shared_ptr<work> command) { m_ahead = {std::move(command), nullptr}; }

	/// The same for a command that may be older than the one that is followed already.
	void also_follow(std::shared_ptr<work> command) { m_ahead[1] = std::move(command); }

	[[nodiscard]] bool follows_queue() const { return is_pending(m_ahead[0]) || is_pending(m_ahead[1]); }
	[[nodiscard]] bool follows_copy() const { return is_pending(m_last_copy); }

	/// Submits a command group that runs after the copies so far.
	template <typename CommandGroup>
	std::shared_ptr<work> submit(const CommandGroup& group) {
		auto copies = wrap_last_copy();
		if(copies.has_value() && !kernels_keep_dependencies()) {
			mark(m_needed_by_queue, *copies);
			copies.reset();
		}
		return take_note(m_queue.submit([&](sycl::handler& handler) {
			if(copies.has_value()) { handler.depends_on(*copies); }
			group(handler);
		}));
	}

	/// Makes all that the queue gets from now on wait for the copies so far. It gives nothing if they have ended.
	std::shared_ptr<work> make_queue_wait() {
		const auto copies = wrap_last_copy();
		return copies.has_value() ? take_note(mark(m_needed_by_queue, *copies)) : nullptr;
	}

	/// Makes the next copy wait for all that the queue holds now.
	std::shared_ptr<work> wait_for_queue() {
		held needed;
		auto end_of_queue = mark(needed);
		follow(std::make_shared<work>(std::move(end_of_queue), std::move(needed)));
		return m_ahead[0];
	}

	cze_run offer(cze_copy request) {
		request.flags |= m_kind->copy_flags() | CZE_COPY_QUEUE_ON_COMPUTE;
		return ask<cze_run>(cze_lane_offer, get(), &request);
	}

	/// Leaves the request to the queue, if that would copy it at no greater cost. Otherwise it gives nothing.
	std::shared_ptr<work> hand_over(const cze_copy& request) {
		const auto run = offer(request);
		if(run.bytes == 0) { return nullptr; }
		// The library hands a run over only if the lane's copies have ended.
		follow(take_note(m_queue.memcpy(run.dest, run.source, run.bytes)));
		return m_ahead[0];
	}

	/// Like copy(), except that the call never waits for the lane's earlier work, whatever the memory.
	std::shared_ptr<work> copy_without_waiting(cze_copy request) {
		const bool has_waits = follows_queue() || is_pending(m_newest_copy) ||
		                       request.wait_event_count + request.native_wait_event_count > 0;
		if(!has_waits || !ask<bool>(cze_lane_check, get(), &request)) { return copy(request); }
		request.flags |= m_kind->copy_flags();
		return postpone(request);
	}

	/// Submits a copy of ours, after the commands that the lane follows.
	std::shared_ptr<work> copy(cze_copy request) {
		request.flags |= m_kind->copy_flags();
		held needed;
		if(!gather_native_waits(needed)) {
			m_needed_by_queue.take_over(needed);
			return postpone(request);
		}
		if(!m_native_waits.empty()) {
			m_native_waits.insert(m_native_waits.end(), request.native_wait_events,
			    request.native_wait_events + request.native_wait_event_count);
			request.native_wait_events = m_native_waits.data();
			request.native_wait_event_count = m_native_waits.size();
		}
		cze_event* done = nullptr;
		if(const auto status = cze_lane_copy(get(), &request, &done); status != CZE_OK) {
			cze_commands_may_run() ? m_needed_by_copies.take_over(needed) : needed.release();
			check(status);
		}
		needed.take_over(m_needed_by_copies);
		m_ahead = {};
		return m_newest_copy = m_last_copy = std::make_shared<work>(event(done), std::move(needed));
	}

  private:
	backend m_backend;
	uint32_t m_device;
	sycl::queue m_queue;
	std::shared_ptr<queue_kind> m_kind;
	std::shared_ptr<lane> m_lane;
	/// The queue's commands that the next copy waits for.
	std::array<std::shared_ptr<work>, 2> m_ahead;
	/// It is forgotten only once the queue waits for it, so that a submission which throws loses no order.
	std::shared_ptr<work> m_last_copy;
	/// The same, whether the queue waits for it or not.
	std::shared_ptr<work> m_newest_copy;
	/// What the next work of either kind takes over, from marks and from submissions that failed half-way.
	held m_needed_by_queue;
	held m_needed_by_copies;
	/// What marks write. It is ours and not SYCL's, which would make it resident on every GPU of the queue's context.
	/// That fails where a board claims peer access and then refuses it.
	std::shared_ptr<char[]> m_scratch;
	std::vector<void*> m_native_waits;

	static bool is_pending(const std::shared_ptr<work>& work) { return work != nullptr && !work->has_ended(); }

	/// For each command that the queue has just been given.
	void after_submission(const sycl::event& command) {
		// The legacy adapter submits an open batch when one of its events is polled or unwrapped, and v2 does not.
		if(m_kind->is_v2) { m_queue.ext_oneapi_prod(); }
		if(!m_kind->flushes.has_value() && has_native_event(command)) {
			m_kind->flushes =
			    ask<bool>(cze_backend_event_flushes, m_backend.get(), sycl::get_native<level_zero>(command));
		}
	}

	/// For a command that follows the copies so far.
	std::shared_ptr<work> take_note(sycl::event command) {
		after_submission(command);
		m_last_copy = nullptr;
		return std::make_shared<work>(std::move(command), std::move(m_needed_by_queue));
	}

	/// Marks a place in the queue with the least command that has an event. Unlike a kernel, it keeps its dependencies
	/// on every runtime. The two obvious ways fail on the legacy adapter: ext_oneapi_get_last_event waits on the host,
	/// and a barrier's event that is held past its completion is released once too often, which ends in a hang.
	template <typename... Events>
	sycl::event mark(held& needed, const Events&... after) {
		if(!m_scratch) { m_scratch = m_backend.alloc_device<char>(m_device, 1); }
		auto command = m_queue.memset(m_scratch.get(), 0, 1, after...);
		needed.add(m_scratch);
		after_submission(command);
		return command;
	}

	/// The last copy as a SYCL event, unless it has ended or the queue waits for it already.
	std::optional<sycl::event> wrap_last_copy() {
		auto pending = is_pending(m_last_copy) ? m_last_copy->pending_event() : work::any_event();
		auto* const copy = std::get_if<event>(&pending);
		if(copy == nullptr) { return std::nullopt; }
		// Any thread may ask about an event of ours, and that costs less than a wait on the GPU.
		bool complete = false;
		const auto status = cze_event_query(copy->get(), &complete);
		if(status == CZE_OK ? complete : !cze_commands_may_run()) { return std::nullopt; }
		// The queue would wait for ever for a copy that a lost device has cut short.
		if(status == CZE_ERROR_DEVICE_LOST) { check(status); }
		auto wrapper = sycl::make_event<level_zero>(
		    {static_cast<ze_event_handle_t>(copy->native()), sycl::ext::oneapi::level_zero::ownership::keep},
		    m_queue.get_context());
		m_needed_by_queue.add(std::move(*copy));
		m_needed_by_queue.add(wrapper);
		return wrapper;
	}

	/// Lists the native events of the commands that the lane follows. It fails if DPC++ still holds one of them back.
	bool gather_native_waits(held& needed) {
		m_native_waits.clear();
		for(const auto& ahead : m_ahead) {
			auto pending = is_pending(ahead) ? ahead->pending_event() : work::any_event();
			auto* const command = std::get_if<sycl::event>(&pending);
			if(command == nullptr) continue;
			// A host task that has ended has no native event either, but a mark behind it has.
			if(!has_native_event(*command)) { *command = mark(needed); }
			if(!has_native_event(*command)) { return false; }
			m_queue.ext_oneapi_prod();
			m_native_waits.push_back(sycl::get_native<level_zero>(*command));
			needed.add(std::move(*command));
		}
		return true;
	}

	/// Has a host task make the copy, at this place in the queue. Submitting it now, behind an event of our own, would
	/// block an engine that the commands before it have yet to be given to.
	std::shared_ptr<work> postpone(const cze_copy& request) {
		(void)ask<bool>(cze_lane_check, get(), &request);
		const auto submitted = std::make_shared<std::promise<std::shared_ptr<cze_event>>>();
		auto later = submitted->get_future().share();
		const auto make_copy = [lane = m_lane, owned = std::make_shared<owned_request>(request), submitted] {
			try {
				const auto request = owned->get();
				const std::shared_ptr<cze_event> copy(
				    ask<cze_event*>(cze_lane_copy, lane->get(), &request), cze_event_release);
				submitted->set_value(copy);
				// It is for the holder of the event to learn how it has ended.
				(void)cze_event_wait(copy.get(), UINT64_MAX);
			} catch(const error&) { submitted->set_exception(std::current_exception()); }
		};
		auto task = m_queue.submit([&](sycl::handler& handler) { handler.host_task(make_copy); });
		event done(std::move(later), [task]() mutable { task.wait(); });
		follow(std::make_shared<work>(std::move(task)));
		m_last_copy = nullptr;
		return std::make_shared<work>(std::move(done), std::move(m_needed_by_queue));
	}
};

} // namespace cze::detail

#endif

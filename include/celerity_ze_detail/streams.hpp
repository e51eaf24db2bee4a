// Not public API. All that Celerity's backend does, in terms of SYCL alone: an executor thread issues kernels and copies
// on the lanes of several devices and polls them, and each device has a submission thread.
#ifndef CELERITY_ZE_DETAIL_STREAMS_HPP
#define CELERITY_ZE_DETAIL_STREAMS_HPP

#include "../celerity_ze_sycl.hpp"
#include "lane_order.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <utility>
#include <vector>

namespace cze::detail {

/// Says whether polling for the next job is worth while. It is not if jobs come too seldom, or if the executor needs
/// this very core to push them.
class back_off {
  public:
	[[nodiscard]] bool should_poll() const { return m_misses < tolerated_misses || m_misses % retry_interval == 0; }

	/// To be called each time that the jobs have run out, with or without a poll.
	void note(const bool found_job) { m_misses = found_job ? 0 : m_misses + 1; }

  private:
	static constexpr uint64_t tolerated_misses = 4;
	/// It is prime, so that the retries do not all fall on a step's last job, which a long pause follows.
	static constexpr uint64_t retry_interval = 17;

	uint64_t m_misses = 0;
};

/// Jobs that one thread pushes, and another runs in order.
///
/// Celerity's own thread queue takes several allocations for each job, and its thread sleeps as soon as it has none. In
/// a short step, waking that thread takes longer than the submission. So one call of serve() runs a whole burst of
/// jobs.
class job_queue {
  public:
	using job = std::function<void()>;

	/// It spans the wait for a halo. With 20 us, short steps were slower than on stock, and 100 us gained little more.
	static constexpr std::chrono::microseconds default_linger{50};
	/// Celerity checks for SYCL's asynchronous errors on the same thread, so serve() must return now and then.
	static constexpr uint64_t longest_burst = 256;

	/// After its last job, serve() polls for this long for the next.
	explicit job_queue(const std::chrono::microseconds linger = default_linger) : m_linger(linger) {}

	/// Returns whether the caller must now have serve() called once. This job is then the first that the call runs.
	[[nodiscard]] bool push(job work, const bool needs_own_call) {
		std::unique_lock lock(m_mutex);
		const bool starts_call = !std::exchange(m_is_served, true) || needs_own_call || m_burst == longest_burst;
		m_burst = starts_call ? 1 : m_burst + 1;
		m_entries.push_back({std::move(work), starts_call});
		lock.unlock();
		// The server would go to sleep on the mutex if it heard of the job any sooner.
		m_pushes.fetch_add(1, std::memory_order_relaxed);
		return starts_call;
	}

	/// Runs jobs until none comes, or until the next belongs to a later call.
	void serve() {
		std::unique_lock lock(m_mutex);
		do {
			auto work = std::move(m_entries.front().work);
			m_entries.pop_front();
			lock.unlock();
			std::exchange(work, nullptr)();
			lock.lock();
			if(m_entries.empty()) { linger(lock); }
		} while(!m_entries.empty() && !m_entries.front().starts_call);
		m_is_served = !m_entries.empty();
	}

  private:
	struct entry {
		job work;
		bool starts_call;
	};

	std::chrono::microseconds m_linger;
	std::mutex m_mutex;
	std::deque<entry> m_entries;
	/// Whether a call that is running or due will come to the end of the entries.
	bool m_is_served = false;
	/// The number of jobs that the latest call has been given.
	uint64_t m_burst = 0;
	back_off m_back_off;
	std::atomic<uint64_t> m_pushes = 0;

	/// It does not yield: a busy executor would keep the core for a whole time slice, and no wake-up would end that.
	void linger(std::unique_lock<std::mutex>& lock) {
		if(m_back_off.should_poll()) {
			const auto pushes = m_pushes.load(std::memory_order_relaxed);
			lock.unlock();
			const auto deadline = std::chrono::steady_clock::now() + m_linger;
			while(m_pushes.load(std::memory_order_relaxed) == pushes && std::chrono::steady_clock::now() < deadline) {}
			lock.lock();
		}
		m_back_off.note(!m_entries.empty());
	}
};

/// The executor's handle to a kernel or a copy, from before its submission.
class ticket {
  public:
	/// Whether it is complete. It throws if the submission or the copy has failed.
	bool poll() {
		if(!m_is_submitted.load(std::memory_order_acquire)) return false;
		if(m_failure) std::rethrow_exception(m_failure);
		if(!m_work->poll()) return false;
		if(m_watch != nullptr) {
			const auto time = device_time();
			cze_watch_end(
			    std::exchange(m_watch, nullptr), time ? static_cast<uint64_t>(time->count()) : CZE_NO_DEVICE_TIME);
		}
		return true;
	}

	/// Nothing unless it is profiled. Watching a program must not end it, so a query that fails gives nothing too.
	[[nodiscard]] std::optional<std::chrono::nanoseconds> device_time() const try {
		if(const auto* const copy = std::get_if<event>(&m_profiled)) { return copy->device_time(); }
		const auto* const command = std::get_if<sycl::event>(&m_profiled);
		if(command == nullptr) { return std::nullopt; }
		const auto start = command->get_profiling_info<sycl::info::event_profiling::command_start>();
		return std::chrono::nanoseconds(command->get_profiling_info<sycl::info::event_profiling::command_end>() - start);
	} catch(const std::exception&) { return std::nullopt; }

  private:
	friend class stream;
	friend class streams;

	std::atomic<bool> m_is_submitted = false;
	std::shared_ptr<work> m_work;
	std::exception_ptr m_failure;
	work::any_event m_profiled;
	cze_watch* m_watch = nullptr;
};

/// What a device's lanes have in common. Only its submission thread uses it.
struct device_state {
	backend copier;
	uint32_t index;
	bool is_profiled;
	/// Whether there is a trace or statistics.
	bool is_timed;
	std::shared_ptr<queue_kind> kind;
	/// By lane, its last kernel, until that is seen to have ended.
	std::map<size_t, std::shared_ptr<work>> last_kernels;
};

/// A lane on which each kernel and copy follows the one before it. Only its device's submission thread uses it.
class stream {
  public:
	stream(device_state& device, const size_t lane, const sycl::queue& queue)
	    : m_device(device), m_lane(lane), m_order(device.copier, device.index, queue, device.kind) {}

	/// `items` is the kernel's size, for the trace.
	template <typename CommandGroup>
	void launch(ticket& issued, const uint64_t items, const CommandGroup& group) {
		const auto kernel = m_order.submit(group);
		m_order.follow(kernel);
		m_device.last_kernels[m_lane] = kernel;
		fill_in(issued, kernel);
		if(m_device.is_timed) { issued.m_watch = ask<cze_watch*>(cze_lane_watch_kernel, m_order.get(), items); }
	}

	void copy(ticket& issued, cze_copy request) {
		if(another_lane_has_a_kernel()) { request.flags |= CZE_COPY_COMPUTE_BUSY; }
		// A single run goes as on stock Celerity, except to an idle batched queue, which takes far longer to submit
		// than we do.
		const bool may_hand_over = m_order.follows_queue() || !m_device.kind->is_legacy_batched;
		if(auto handed = may_hand_over ? m_order.hand_over(request) : nullptr) {
			fill_in(issued, std::move(handed));
			if(m_device.is_timed) { issued.m_watch = ask<cze_watch*>(cze_lane_watch_run, m_order.get()); }
		} else {
			fill_in(issued, m_order.copy(request));
		}
	}

  private:
	device_state& m_device;
	size_t m_lane;
	lane_order m_order;

	void fill_in(ticket& issued, std::shared_ptr<work> submitted) const {
		if(m_device.is_profiled) { issued.m_profiled = submitted->pending_event(); }
		issued.m_work = std::move(submitted);
	}

	/// A copy must follow its own lane's kernels anyway.
	[[nodiscard]] bool another_lane_has_a_kernel() const {
		return std::any_of(m_device.last_kernels.begin(), m_device.last_kernels.end(),
		    [this](const auto& last) { return last.first != m_lane && !last.second->has_ended(); });
	}
};

/// Sends the library's log to a callback while any such object exists, and no longer: the logger may go at exit.
class log_route {
  public:
	log_route(const cze_log_callback callback, const uint32_t max_level) {
		const std::lock_guard lock(s_mutex);
		check(cze_set_log_callback(callback, nullptr, max_level));
		++s_routes;
	}

	log_route(const log_route&) = delete;
	log_route& operator=(const log_route&) = delete;

	~log_route() {
		const std::lock_guard lock(s_mutex);
		if(--s_routes == 0) { cze_set_log_callback(nullptr, nullptr, 0); }
	}

  private:
	inline static std::mutex s_mutex;
	inline static size_t s_routes = 0;
};

/// Whether the library can start, as far as listing the GPUs shows. Only the first call tries, and reports a failure.
inline bool can_start(void (*const report)(const error&)) {
	static const bool starts = [report] {
		const auto status = cze_backend_try_start();
		if(status != CZE_OK) { report(error(status, cze_last_error())); }
		return status == CZE_OK;
	}();
	return starts;
}

/// The lanes of all devices. It must outlive the submission threads.
class streams {
  public:
	struct options {
		bool profiling = false;
		/// Otherwise the executor submits by itself.
		bool has_submission_threads = true;
		cze_log_callback log = nullptr;
		uint32_t log_level = CZE_LOG_WARN;
	};

	/// The lanes' queues must be in their platform's default context, as Celerity's are.
	streams(const std::vector<sycl::device>& devices, const options& options)
	    : m_log(options.log, options.log_level), m_context_holders(devices.begin(), devices.end()),
	      m_backend(adopt(m_context_holders, options.profiling)) {
		const auto is_timed = ask<bool>(cze_backend_is_timed, m_backend.get());
		const auto linger = options.has_submission_threads ? job_queue::default_linger : std::chrono::microseconds(0);
		for(uint32_t index = 0; index < devices.size(); ++index) {
			m_submitters.emplace_back(device_state{m_backend, index, options.profiling, is_timed, {}, {}}, linger);
		}
	}

	[[nodiscard]] const backend& copier() const { return m_backend; }

	/// The pairs of devices that can copy to each other, each in both orders. A pair is asked about only once, since
	/// the answer changes if a probe that ran out of time is tried again.
	[[nodiscard]] std::vector<std::pair<uint32_t, uint32_t>> peers() const {
		std::vector<std::pair<uint32_t, uint32_t>> pairs;
		for(uint32_t a = 0; a < m_submitters.size(); ++a) {
			for(uint32_t b = 0; b < a; ++b) {
				if(m_backend.are_peers(a, b)) { pairs.insert(pairs.end(), {{a, b}, {b, a}}); }
			}
		}
		return pairs;
	}

	/// Has the device's submission thread call `job(stream&, ticket&)`, which launches one kernel or makes one copy.
	///
	/// `wake(use)` must have that thread call `use` with the lane's queue. It is called only if the thread is not at
	/// work already, or does not know the lane yet.
	template <typename Job, typename Wake>
	std::shared_ptr<ticket> issue(const size_t device, const size_t lane, Job job, const Wake& wake) {
		auto& own = m_submitters.at(device);
		const auto issued = std::make_shared<ticket>();
		auto run = [&own, lane, issued, job = std::move(job)]() mutable {
			try {
				job(own.stream_of(lane), *issued);
			} catch(...) { issued->m_failure = std::current_exception(); }
			issued->m_is_submitted.store(true, std::memory_order_release);
		};
		if(own.jobs.push(std::move(run), own.issued_lanes.insert(lane).second)) {
			wake([&own, lane](sycl::queue& queue) {
				own.queues.try_emplace(lane, queue);
				own.jobs.serve();
			});
		}
		return issued;
	}

  private:
	struct submitter {
		submitter(device_state state, const std::chrono::microseconds linger) : jobs(linger), device(std::move(state)) {}

		/// The lanes that have had a job. Only the executor uses it.
		std::set<size_t> issued_lanes;
		job_queue jobs;
		/// Only the submission thread uses the rest.
		device_state device;
		std::map<size_t, sycl::queue> queues;
		std::map<size_t, stream> lanes;

		stream& stream_of(const size_t lane) {
			if(const auto known = lanes.find(lane); known != lanes.end()) { return known->second; }
			const auto& queue = queues.at(lane);
			if(device.kind == nullptr) { device.kind = std::make_shared<queue_kind>(queue); }
			return lanes.try_emplace(lane, device, lane, queue).first->second;
		}
	};

	log_route m_log;
	std::vector<sycl::queue> m_context_holders;
	backend m_backend;
	std::deque<submitter> m_submitters;
};

} // namespace cze::detail

#endif

// Not public API. Passes jobs from Celerity's executor to a device's submission thread.
#ifndef CELERITY_ZE_DETAIL_JOB_QUEUE_HPP
#define CELERITY_ZE_DETAIL_JOB_QUEUE_HPP

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <utility>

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

	/// It spans a whole step if that is short enough for a wake-up to show. Where the application, the scheduler and
	/// the executor would then lack a core, it spans only the wait for a halo.
	static std::chrono::microseconds linger_for(const size_t devices, const size_t cores) {
		return std::chrono::microseconds(cores >= devices + 3 ? 1000 : 50);
	}

	/// Celerity checks for SYCL's asynchronous errors on the same thread, so serve() must return now and then.
	static constexpr uint64_t longest_burst = 256;

	/// After its last job, serve() polls for this long for the next.
	explicit job_queue(const std::chrono::microseconds linger) : m_linger(linger) {}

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

} // namespace cze::detail

#endif

// Passes a device's kernels and copies from Celerity's executor to its submission thread, with few wake-ups.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <utility>

namespace celerity::detail::level_zero_backend_detail {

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

	/// After its last job, serve() polls for this long for the next.
	explicit job_queue(const std::chrono::microseconds linger = default_linger) : m_linger(linger) {}

	/// Returns whether the caller must now have serve() called once. This job is then the first that the call runs.
	[[nodiscard]] bool push(job work, const bool needs_own_call) {
		std::unique_lock lock(m_mutex);
		const bool starts_call = !std::exchange(m_is_served, true) || needs_own_call;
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

	/// After so many waits in vain, only one in `retry_interval` is made. Jobs then come too seldom, or the executor
	/// needs this very core to push them.
	static constexpr uint64_t tolerated_misses = 4;
	static constexpr uint64_t retry_interval = 16;

	std::chrono::microseconds m_linger;
	std::mutex m_mutex;
	std::deque<entry> m_entries;
	/// Whether a call that is running or due will come to the end of the entries.
	bool m_is_served = false;
	/// How often in a row the entries have stayed empty.
	uint64_t m_misses = 0;
	std::atomic<uint64_t> m_pushes = 0;

	/// It does not yield: a busy executor would keep the core for a whole time slice, and no wake-up would end that.
	void linger(std::unique_lock<std::mutex>& lock) {
		if(m_misses < tolerated_misses || m_misses % retry_interval == 0) {
			const auto pushes = m_pushes.load(std::memory_order_relaxed);
			lock.unlock();
			const auto deadline = std::chrono::steady_clock::now() + m_linger;
			while(m_pushes.load(std::memory_order_relaxed) == pushes && std::chrono::steady_clock::now() < deadline) {}
			lock.lock();
		}
		m_misses = m_entries.empty() ? m_misses + 1 : 0;
	}
};

} // namespace celerity::detail::level_zero_backend_detail

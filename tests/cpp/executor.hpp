// Drives the streams as Celerity's executor does. Each device has a submission thread that makes its lanes' queues, and
// the calling thread issues the work and polls the first unfinished piece of each lane.
#pragma once

#include "../c/check.h"

#include <celerity_ze_detail/streams.hpp>

#include <condition_variable>
#include <thread>

class submission_thread {
  public:
	submission_thread(const sycl::device& device, const bool profiling)
	    : m_thread([this, device, profiling] { run(device, profiling); }) {}
	submission_thread(const submission_thread&) = delete;
	submission_thread& operator=(const submission_thread&) = delete;

	~submission_thread() {
		push(0, nullptr);
		m_thread.join();
	}

	void push(const size_t lane, std::function<void(sycl::queue&)> use) {
		const std::lock_guard lock(m_mutex);
		m_calls.emplace_back(lane, std::move(use));
		m_has_call.notify_one();
	}

  private:
	std::mutex m_mutex;
	std::condition_variable m_has_call;
	std::deque<std::pair<size_t, std::function<void(sycl::queue&)>>> m_calls;
	std::thread m_thread;

	void run(const sycl::device& device, const bool profiling) {
		namespace queue = sycl::property::queue;
		const auto properties = profiling ? sycl::property_list{queue::in_order(), queue::enable_profiling()}
		                                  : sycl::property_list{queue::in_order()};
		std::map<size_t, sycl::queue> queues;
		for(;;) {
			std::unique_lock lock(m_mutex);
			m_has_call.wait(lock, [this] { return !m_calls.empty(); });
			const auto [lane, use] = std::move(m_calls.front());
			m_calls.pop_front();
			lock.unlock();
			if(!use) return;
			use(queues.try_emplace(lane, device, properties).first->second);
		}
	}
};

class executor {
  public:
	/// A device, and a lane's index there.
	using lane_id = std::pair<uint32_t, size_t>;

	struct issued {
		lane_id lane;
		std::shared_ptr<cze::detail::ticket> ticket;
		bool is_complete = false;
	};

	executor(const std::vector<sycl::device>& devices, const bool profiling)
	    : m_devices(devices), m_context(devices),
	      m_streams(std::make_unique<cze::detail::streams>(devices, cze::detail::streams::options{profiling})) {
		for(const auto& device : devices) {
			m_threads.emplace_back(device, profiling);
		}
		m_streams->wake_by([this](const uint32_t device, const size_t lane, auto use) {
			m_threads[device].push(lane, std::move(use));
		});
	}

	executor(const executor&) = delete;
	executor& operator=(const executor&) = delete;

	~executor() {
		m_threads.clear();
		m_streams.reset();
		for(void* const start : m_allocations) {
			sycl::free(start, m_context);
		}
	}

	[[nodiscard]] const cze::backend& backend() const { return m_streams->copier(); }

	/// As in Celerity, the memory belongs to another context than the queues.
	uint32_t* allocate(const cze::detail::memory_place place, const size_t cells) {
		auto* const start = place == cze::detail::pinned_memory
		                        ? sycl::malloc_host<uint32_t>(cells, m_context)
		                        : sycl::malloc_device<uint32_t>(cells, m_devices[place], m_context);
		CHECK(start != nullptr);
		m_streams->memory().add(
		    m_allocations.emplace_back(start), {place, cells * sizeof(uint32_t), alignof(uint32_t)});
		return start;
	}

	template <typename CommandGroup>
	std::shared_ptr<issued> launch(const lane_id lane, const CommandGroup& group) {
		return add(lane, m_streams->launch(lane.first, lane.second, group, 1, typeid(group)));
	}

	std::shared_ptr<issued> copy(const lane_id lane, const cze_copy& request) {
		return add(lane, m_streams->copy(lane.first, lane.second, request));
	}

	/// Whether all is complete.
	bool poll() {
		bool is_idle = true;
		for(auto& [lane, pending] : m_pending) {
			for(; !pending.empty() && pending.front()->ticket->poll(); pending.pop_front()) {
				(void)pending.front()->ticket->device_time();
				pending.front()->is_complete = true;
				pending.front()->ticket = nullptr;
			}
			is_idle = is_idle && pending.empty();
		}
		backend().check_errors();
		std::this_thread::yield();
		return is_idle;
	}

	void finish() {
		while(!poll()) {}
	}

  private:
	std::vector<sycl::device> m_devices;
	sycl::context m_context;
	std::unique_ptr<cze::detail::streams> m_streams;
	std::deque<submission_thread> m_threads;
	std::vector<void*> m_allocations;
	std::map<lane_id, std::deque<std::shared_ptr<issued>>> m_pending;

	std::shared_ptr<issued> add(const lane_id lane, std::shared_ptr<cze::detail::ticket> ticket) {
		return m_pending[lane].emplace_back(std::make_shared<issued>(issued{lane, std::move(ticket)}));
	}
};

// Not public API. Celerity's backend as its executor sees it, in terms of SYCL alone. That thread issues kernels and
// copies on the lanes of several devices and polls them. Each device has a submission thread, which `submitter.hpp` is
// for.
#ifndef CELERITY_ZE_DETAIL_STREAMS_HPP
#define CELERITY_ZE_DETAIL_STREAMS_HPP

#include "../celerity_ze_sycl.hpp"
#include "allocations.hpp"
#include "job_queue.hpp"
#include "kernel_name.hpp"
#include "submitter.hpp"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <typeindex>
#include <utility>
#include <vector>

namespace cze::detail {

/// The executor's handle to a kernel or a copy. It must be polled to its end, since it may start only then.
class ticket {
  public:
	/// Whether it is complete. It throws if the submission or the copy has failed.
	// NOLINTNEXTLINE(misc-no-recursion): a lane is polled from its front, where the work before has ended.
	bool poll() {
		if(is_held()) {
			if(!m_before->poll()) return false;
			m_before = nullptr;
			std::exchange(m_start, nullptr)();
		}
		return m_submission->poll();
	}

	[[nodiscard]] std::optional<std::chrono::nanoseconds> device_time() const { return m_submission->device_time(); }

  private:
	friend class streams;

	std::shared_ptr<submission> m_submission = std::make_shared<submission>();
	/// While it is held on the host: what it waits for, and what starts it.
	std::shared_ptr<ticket> m_before;
	std::function<void()> m_start;
	/// Whether it runs on a side lane, so that its own lane's next work cannot wait for it on the GPU.
	bool m_is_aside = false;

	[[nodiscard]] bool is_held() const { return m_before != nullptr; }
	[[nodiscard]] bool is_due() const { return !is_held() || m_before->m_submission->has_ended(); }
};

inline void end_host_watch(cze_watch* const watch) { cze_watch_end(watch, CZE_NO_DEVICE_TIME); }
/// The work counts as ended when this is reset.
using host_watch = std::unique_ptr<cze_watch, deleter<end_host_watch>>;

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
///
/// Any two memories can be copied between. If the bytes must go through pinned buffers, the library's call would block
/// until the lane's earlier work has ended. So such a copy is held here until then, with all that follows it.
class streams {
  public:
	struct options {
		bool profiling = false;
		/// Otherwise the executor submits by itself.
		bool has_submission_threads = true;
		cze_log_callback log = nullptr;
		uint32_t log_level = CZE_LOG_WARN;
	};

	/// `waker(device, lane, use)` must have that device's submission thread call `use` with the lane's queue. It is
	/// called only if the thread is not at work already, or does not know the lane yet.
	using waker = std::function<void(uint32_t, size_t, std::function<void(sycl::queue&)>)>;

	/// It throws unless the devices have one driver, and each a safe way to copy. The lanes' queues must be in their
	/// platform's default context, as Celerity's are.
	streams(const std::vector<sycl::device>& devices, const options& options)
	    : m_log(options.log, options.log_level), m_context_holders(devices.begin(), devices.end()),
	      m_backend(adopt_queues(m_context_holders, options.profiling, CZE_CONFIG_ISOLATE_LINK_PROBES)),
	      m_is_timed(ask<bool>(cze_backend_is_timed, m_backend.get())) {
		const auto linger = options.has_submission_threads
		                        ? job_queue::linger_for(devices.size(), CPU_COUNT(&process_cores))
		                        : std::chrono::microseconds(0);
		for(uint32_t index = 0; index < devices.size(); ++index) {
			if(devices[index].get_platform() != devices[0].get_platform()) {
				throw error(CZE_ERROR_NO_PEER_ACCESS,
				    "the GPUs belong to different drivers; choose those of one with ONEAPI_DEVICE_SELECTOR");
			}
			check(cze_backend_check_device(m_backend.get(), index));
			m_devices.emplace_back(m_backend, index, options.profiling, linger);
			// Each pair is asked about once, since the answer changes if a probe that ran out of time is tried again.
			for(uint32_t other = 0; other < index; ++other) {
				if(m_backend.are_peers(other, index)) { m_peers.emplace(other, index); }
			}
		}
	}

	void wake_by(waker wake) { m_wake = std::move(wake); }

	[[nodiscard]] const backend& copier() const { return m_backend; }
	/// It must be told of all device and pinned memory, or that is copied as if it were pageable.
	[[nodiscard]] memory_map& memory() { return m_memory; }

	/// Null if there is no trace, or if it fails: watching a program must not end it.
	[[nodiscard]] cze_watch* watch_host(const uint32_t work, const memory_place place, const uint64_t bytes) const {
		cze_watch* watch = nullptr;
		if(m_is_timed) { (void)cze_backend_watch_host(m_backend.get(), work, place, bytes, &watch); }
		return watch;
	}

	/// `items` and the type of the `launcher` are for the trace.
	template <typename CommandGroup>
	std::shared_ptr<ticket> launch(const uint32_t device, const size_t lane, CommandGroup group, const uint64_t items,
	    const std::type_info& launcher) {
		auto kernel = std::make_shared<ticket>();
		auto job = [own = kernel->m_submission, lane, group = std::move(group), issued = issue_time(m_is_timed), items,
		               name = name_of(launcher)](submitter& submitter) mutable {
			submitter.launch(*own, lane, [&](sycl::handler& handler) { group(handler); }, issued, items, name);
		};
		issue(device, lane, kernel, false,
		    [this, device, lane, job = std::move(job)]() mutable { push(device, lane, std::move(job)); });
		return m_devices[device].lanes[lane].last_kernel = kernel;
	}

	std::shared_ptr<ticket> copy(const uint32_t device, const size_t lane, const cze_copy& request) {
		const auto copy = std::make_shared<ticket>();
		const auto owned = std::make_shared<owned_request>(request);
		auto job = copy_job{
		    copy->m_submission, device, lane, route_of(device, request), owned, owned->get(), issue_time(m_is_timed)};
		const auto& before = m_devices.at(device).lanes[lane].last;
		if(job.route.downloader.has_value()) { job.request.share_id = share_id(copy, owned, !is_pending(before)); }
		copy->m_is_aside = job.route.is_aside;
		issue(device, lane, copy, !job.route.is_direct, [this, job] { start_copy(job); });
		return copy;
	}

  private:
	/// Above these sizes, the library's call keeps its thread for longer than it takes to start another.
	static constexpr uint64_t long_upload_bytes = 512 << 10;
	static constexpr uint64_t long_crossing_bytes = 8 << 20;

	struct copy_route {
		/// The device whose lane makes the copy. Between GPUs that are no peers, that is the destination.
		uint32_t executor;
		/// The source's, for such a copy.
		std::optional<uint32_t> downloader;
		bool is_direct;
		bool is_long;
		/// Whether it takes a side lane.
		bool is_aside;
	};

	struct copy_job {
		std::shared_ptr<submission> own;
		/// Where the executor has issued it.
		uint32_t device;
		size_t lane;
		copy_route route;
		/// The request points into it.
		std::shared_ptr<owned_request> owned;
		cze_copy request;
		issue_time issued;
	};

	struct lane_front {
		std::shared_ptr<ticket> last;
		std::shared_ptr<ticket> last_kernel;
		bool is_introduced = false;
	};

	struct device_front {
		device_front(
		    const backend& copier, const uint32_t index, const bool profiling, const std::chrono::microseconds linger)
		    : jobs(linger), behind_jobs(copier, index, profiling) {}

		std::map<size_t, lane_front> lanes;
		/// The last copy of each.
		std::vector<std::shared_ptr<submission>> side_lanes;
		job_queue jobs;
		/// Only the submission thread uses it.
		submitter behind_jobs;
	};

	/// A copy through the host.
	struct crossing {
		std::shared_ptr<ticket> copy;
		std::shared_ptr<owned_request> request;
		uint64_t share_id;
	};

	log_route m_log;
	std::vector<sycl::queue> m_context_holders;
	backend m_backend;
	bool m_is_timed;
	waker m_wake;
	std::map<std::type_index, std::string> m_kernel_names;
	std::deque<device_front> m_devices;
	/// The lower index comes first.
	std::set<std::pair<uint32_t, uint32_t>> m_peers;
	memory_map m_memory;
	std::vector<crossing> m_crossings;
	uint64_t m_last_share_id = 0;

	static bool is_pending(const std::shared_ptr<ticket>& issued) {
		return issued != nullptr && !issued->m_submission->has_ended();
	}

	const char* name_of(const std::type_info& launcher) {
		if(!m_is_timed) return "";
		const auto [entry, is_new] = m_kernel_names.try_emplace(launcher);
		if(is_new) { entry->second = kernel_name(launcher); }
		return entry->second.c_str();
	}

	/// The library gives a link up if the driver refuses it. It probes nothing for a pair that has passed.
	[[nodiscard]] bool are_peers(const uint32_t a, const uint32_t b) const {
		return m_peers.count(std::minmax(a, b)) != 0 && m_backend.are_peers(a, b);
	}

	[[nodiscard]] bool leaves_writes_cached(const memory_place place) const {
		return place < m_devices.size() && m_devices[place].behind_jobs.leaves_writes_cached();
	}

	[[nodiscard]] copy_route route_of(const uint32_t device, const cze_copy& request) const {
		const auto source = m_memory.place_of(request.source);
		const auto dest = m_memory.place_of(request.dest);
		const bool is_between_devices = source < m_devices.size() && dest < m_devices.size() && source != dest;
		if(is_between_devices && !are_peers(source, dest)) {
			const bool is_long = size_in_bytes(request) > long_crossing_bytes;
			return {dest, source, false, is_long, is_long || dest != device || leaves_writes_cached(source)};
		}
		// The call for a download to pageable memory blocks to its end.
		const bool is_long =
		    dest == pageable_memory || (source == pageable_memory && size_in_bytes(request) > long_upload_bytes);
		return {device, std::nullopt, source != pageable_memory && dest != pageable_memory, is_long, is_long};
	}

	/// Calls `start` now or, if the work must wait on the host, when a poll has seen the work before it end.
	template <typename Start>
	void issue(const uint32_t device, const size_t lane, const std::shared_ptr<ticket>& work,
	    const bool needs_idle_lane, Start start) {
		auto& front = m_devices.at(device).lanes[lane];
		// Celerity makes a device's queues in the order of their lanes, so one whose work is held or goes aside is made
		// now.
		if(needs_idle_lane && !front.is_introduced) {
			push(device, lane, [](submitter& /* submitter */) {});
		}
		auto before = std::exchange(front.last, work);
		if(is_pending(before) && (needs_idle_lane || before->m_is_aside || before->is_held())) {
			work->m_before = std::move(before);
			work->m_start = std::move(start);
		} else {
			start();
		}
	}

	void start_copy(copy_job job) {
		const auto& route = job.route;
		// A copy must follow its own lane's kernels anyway.
		if(has_kernel(route.executor, route.executor == job.device ? std::optional(job.lane) : std::nullopt)) {
			job.request.flags |= CZE_COPY_COMPUTE_BUSY;
		}
		if(leaves_writes_cached(m_memory.place_of(job.request.source)) ||
		    leaves_writes_cached(m_memory.place_of(job.request.dest))) {
			job.request.flags |= CZE_COPY_UNFLUSHED;
		}
		if(route.downloader.has_value() && has_kernel(*route.downloader, std::nullopt)) {
			job.request.flags |= CZE_COPY_OTHER_COMPUTE_BUSY;
			// The flush runs behind that kernel, and the library's call waits for it.
			job.route.is_long = route.is_long || (route.is_aside && leaves_writes_cached(*route.downloader));
		}
		if(!route.is_aside) {
			push(route.executor, job.lane, [job](submitter& submitter) {
				submitter.copy(*job.own, job.lane, job.request, job.issued, job.route.is_direct);
			});
			return;
		}
		// Every device has a lane 0, by which its thread can be woken.
		push(route.executor, 0, [job, side = take_side_lane(route.executor, job.own)](submitter& submitter) {
			submitter.copy_aside(job.own, side, job.request, job.issued, job.route.is_long);
		});
	}

	/// The first that is free, since each new one costs lists and events.
	size_t take_side_lane(const uint32_t device, const std::shared_ptr<submission>& copy) {
		auto& last_copies = m_devices[device].side_lanes;
		const auto has_ended = [](const auto& last) { return last->has_ended(); };
		const size_t index = std::find_if(last_copies.begin(), last_copies.end(), has_ended) - last_copies.begin();
		last_copies.resize(std::max(last_copies.size(), index + 1));
		last_copies[index] = copy;
		return index;
	}

	/// Whether the device has been given a kernel that has not ended, on any lane but this.
	[[nodiscard]] bool has_kernel(const uint32_t device, const std::optional<size_t> except) const {
		const auto& lanes = m_devices[device].lanes;
		return std::any_of(lanes.begin(), lanes.end(), [&](const auto& lane) {
			return lane.first != except && is_pending(lane.second.last_kernel) && !lane.second.last_kernel->is_held();
		});
	}

	/// Nothing writes a source while a copy of it is pending, so a copy of the same boxes can share that one's
	/// download. Until a copy is due, its source may yet be written.
	uint64_t share_id(
	    const std::shared_ptr<ticket>& copy, const std::shared_ptr<owned_request>& request, const bool is_due) {
		const auto has_ended = [](const crossing& other) { return !is_pending(other.copy); };
		m_crossings.erase(std::remove_if(m_crossings.begin(), m_crossings.end(), has_ended), m_crossings.end());
		const auto twin = std::find_if(m_crossings.begin(), m_crossings.end(), [&](const crossing& other) {
			return is_due && other.copy->is_due() && other.request->reads_the_same(*request);
		});
		const auto id = twin != m_crossings.end() ? twin->share_id : ++m_last_share_id;
		m_crossings.push_back({copy, request, id});
		return id;
	}

	/// Has the device's submission thread call `job(submitter&)`.
	template <typename Job>
	void push(const uint32_t device, const size_t lane, Job job) {
		auto& own = m_devices[device];
		const bool is_new_lane = !std::exchange(own.lanes[lane].is_introduced, true);
		if(own.jobs.push([&own, job = std::move(job)]() mutable { job(own.behind_jobs); }, is_new_lane)) {
			m_wake(device, lane, [&own, lane](sycl::queue& queue) {
				own.behind_jobs.introduce(lane, queue);
				own.jobs.serve();
			});
		}
	}
};

} // namespace cze::detail

#endif

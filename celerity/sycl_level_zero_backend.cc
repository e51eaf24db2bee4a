// Celerity's Level Zero backend. It leaves the copying to celerity-ze and its SYCL bridge.

#include "sycl_level_zero_backend.h"
#include "sycl_level_zero_events.h"
#include "sycl_level_zero_jobs.h"

#include "closure_hydrator.h"
#include "log.h"
#include "system_info.h"
#include "tracy.h"
#include "utils.h"

#include <celerity_ze_sycl.hpp>

#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <utility>
#include <variant>

namespace celerity::detail::level_zero_backend_detail {
namespace {

cze_box convert(const box<3>& box) {
	const auto &min = box.get_min(), &max = box.get_max();
	return {{min[0], min[1], min[2]}, {max[0], max[1], max[2]}};
}

cze_layout convert(const region_layout& layout) {
	if(const auto* const strided = std::get_if<strided_layout>(&layout)) {
		return cze::strided(convert(strided->allocation));
	}
	return cze::linearized(std::get<linearized_layout>(layout).offset_bytes);
}

/// Celerity is terser than we are: it reports devices at debug level, and instructions at trace level.
log_level convert_level(const uint32_t level) {
	switch(level) {
	case CZE_LOG_ERROR: return log_level::err;
	case CZE_LOG_WARN: return log_level::warn;
	case CZE_LOG_INFO: return log_level::debug;
	default: return log_level::trace;
	}
}

/// Sends our log to Celerity's while any backend exists, and no longer: spdlog is destroyed at exit.
class log_route {
  public:
	log_route() {
		uint32_t level = CZE_LOG_TRACE;
		while(level > CZE_LOG_WARN && !spdlog::should_log(convert_level(level))) {
			--level;
		}
		const std::lock_guard lock(s_mutex);
		cze::check(cze_set_log_callback(forward, nullptr, level));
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

	static void forward(void* /* user_data */, const uint32_t level, const char* const message) noexcept {
		CELERITY_LOG(convert_level(level), "[celerity-ze] {}", message);
	}
};

/// In its batched mode, DPC++ has a command queue and no immediate list. Asking creates the queue's list on the compute
/// engine, which a lane that only copies would never need, so only a device's first lane is asked.
bool is_batched(const sycl::queue& queue) {
	return std::holds_alternative<ze_command_queue_handle_t>(sycl::get_native<cze::detail::level_zero>(queue));
}

/// What the submission threads use. Only a device's own submission thread may copy or launch on its lanes.
class copier {
  public:
	/// Celerity's queues are all in their platform's default context, as these are.
	copier(const std::vector<sycl::device>& devices, const bool profiling)
	    : m_context_holders(devices.begin(), devices.end()), m_backend(cze::adopt(m_context_holders, profiling)),
	      m_devices(devices.size()), m_profiling(profiling),
	      m_is_timed(cze::detail::ask<bool>(cze_backend_is_timed, m_backend.get())) {}

	[[nodiscard]] const cze::backend& backend() const { return m_backend; }

	const std::vector<cze_box>& boxes(const device_id device, const region<3>& region) {
		auto& boxes = m_devices[device].boxes;
		boxes.clear();
		for(const auto& box : region.get_boxes()) {
			boxes.push_back(convert(box));
		}
		return boxes;
	}

	async_event copy(const device_id device, const size_t index, sycl::queue& queue, cze_copy request) {
		auto& own = lane(device, index, queue);
		auto& bridge = open_bridge(own, queue);
		if(another_lane_has_a_kernel(device, own)) { request.flags |= CZE_COPY_COMPUTE_BUSY; }
		const bool follows_queue = !own.progress.has_ended(own.ahead_number);
		// A single run goes as on stock Celerity, except to an idle batched queue, which takes far longer to submit
		// than we do.
		if(follows_queue || !own.is_batched) {
			if(const auto run = bridge.offer(request); run.bytes != 0) {
				auto handed = queue.memcpy(run.dest, run.source, run.bytes);
				auto* const watch =
				    m_is_timed ? cze::detail::ask<cze_watch*>(cze_lane_watch_run, bridge.get()) : nullptr;
				return follow(own, std::move(handed), watch);
			}
		}
		if(follows_queue) { wait_for_ahead(own); }
		return make_async_event<lane_event<copy_event>>(
		    bridge.enqueue(request), m_profiling, lane_place{&own.progress, ++own.submitted, false, nullptr});
	}

	template <typename CommandGroup>
	async_event launch(
	    const device_id device, const size_t index, sycl::queue& queue, const size_t items, const CommandGroup& group) {
		auto& own = lane(device, index, queue);
		auto kernel = own.bridge.has_value() ? own.bridge->submit(group) : queue.submit(group);
		own.last_kernel = own.submitted + 1;
		auto* const watch =
		    m_is_timed ? cze::detail::ask<cze_watch*>(cze_lane_watch_kernel, open_bridge(own, queue).get(), items)
		               : nullptr;
		return follow(own, std::move(kernel), watch);
	}

  private:
	struct lane_state {
		bool is_batched = false;
		/// Opened at the lane's first copy.
		std::optional<cze::sycl_lane> bridge;
		lane_progress progress;
		/// The numbers of the last kernel or copy, and of the last kernel. That is 0 once it is known to have ended.
		uint64_t submitted = 0;
		uint64_t last_kernel = 0;
		/// The queue's last command. Its number is 0 once our copies follow it.
		std::weak_ptr<sycl::event> ahead;
		uint64_t ahead_number = 0;
	};

	struct device_state {
		std::deque<lane_state> lanes;
		std::vector<cze_box> boxes;
		std::optional<bool> is_batched;
	};

	log_route m_log;
	std::vector<sycl::queue> m_context_holders;
	cze::backend m_backend;
	std::deque<device_state> m_devices;
	bool m_profiling;
	bool m_is_timed;

	lane_state& lane(const device_id device, const size_t index, const sycl::queue& queue) {
		auto& state = m_devices[device];
		if(!state.is_batched.has_value()) { state.is_batched = is_batched(queue); }
		while(index >= state.lanes.size()) {
			state.lanes.emplace_back().is_batched = *state.is_batched;
		}
		return state.lanes[index];
	}

	/// A copy must follow its own lane's kernels anyway.
	bool another_lane_has_a_kernel(const device_id device, const lane_state& own) {
		for(auto& other : m_devices[device].lanes) {
			if(&other == &own || other.last_kernel == 0) continue;
			if(!other.progress.has_ended(other.last_kernel)) return true;
			// Each look at a lane's progress takes a cache line from the executor.
			other.last_kernel = 0;
		}
		return false;
	}

	cze::sycl_lane& open_bridge(lane_state& own, const sycl::queue& queue) {
		return own.bridge.has_value() ? *own.bridge : own.bridge.emplace(m_backend, queue);
	}

	/// Takes note of a command that the lane's queue has just been given.
	async_event follow(lane_state& own, sycl::event command, cze_watch* const watch) const {
		auto shared = std::make_shared<sycl::event>(std::move(command));
		own.ahead = shared;
		own.ahead_number = ++own.submitted;
		return make_async_event<lane_event<queue_event>>(
		    std::move(shared), m_profiling, lane_place{&own.progress, own.submitted, own.is_batched, watch});
	}

	/// Makes our next copy wait for the queue's last command.
	static void wait_for_ahead(lane_state& own) {
		if(const auto ahead = own.ahead.lock()) {
			own.bridge->wait_for(*ahead);
		} else if(!own.progress.has_ended(own.ahead_number)) {
			// Its event was dropped before anybody saw it end.
			own.bridge->wait_for_queue();
		}
		own.ahead_number = 0;
	}
};

/// The way to one device's submission thread.
struct submitter {
	job_queue jobs;
	/// The lanes that have had a job. Only the executor uses it.
	std::set<size_t> used_lanes;
	/// By lane. Only the submission thread uses it.
	std::map<size_t, sycl::queue> queues;
};

/// As the backend's first base class, it outlives the submission threads, which the second one joins.
struct thread_state {
	std::unique_ptr<copier> m_copier;
	/// By device. It is empty if Celerity has no submission threads.
	std::deque<submitter> m_submitters;
};

uint32_t choice() {
	return or_panic([] { return cze::detail::ask<uint32_t>(cze_backend_choice); });
}

/// Ends the program under CZE_BACKEND=require.
void report_failed_start(const cze::error& error) {
	if(choice() == CZE_CHOICE_REQUIRE) {
		utils::panic("Level Zero backend: it cannot start, and CZE_BACKEND=require: {}", error.what());
	}
	CELERITY_WARN("The Level Zero backend cannot start, so the generic backend is used: {}", error.what());
}

} // namespace
} // namespace celerity::detail::level_zero_backend_detail

namespace celerity::detail {
namespace {

using level_zero_backend_detail::choice;
using level_zero_backend_detail::convert;
using level_zero_backend_detail::copier;
using level_zero_backend_detail::or_panic;
using level_zero_backend_detail::report_failed_start;
using level_zero_backend_detail::thread_state;

class sycl_level_zero_backend final : private thread_state, public sycl_backend {
  public:
	sycl_level_zero_backend(
	    const std::vector<sycl::device>& devices, const configuration& config, std::unique_ptr<copier> ours)
	    : thread_state{std::move(ours), {}}, sycl_backend(devices, config) {
		if(config.per_device_submission_threads) { m_submitters.resize(devices.size()); }
		auto& system = get_system_info();
		for(uint32_t a = 0; a < devices.size(); ++a) {
			for(uint32_t b = 0; b < devices.size(); ++b) {
				if(!m_copier->backend().are_peers(a, b)) { continue; }
				system.memories[system.devices[a].native_memory].copy_peers.set(system.devices[b].native_memory);
			}
		}
	}

	async_event enqueue_device_copy(const device_id device, const size_t lane, const void* const source,
	    void* const dest, const region_layout& source_layout, const region_layout& dest_layout,
	    const region<3>& copy_region, const size_t elem_size) override {
		return submit(device, lane, [=, copier = m_copier.get()](sycl::queue& queue) {
			CELERITY_DETAIL_TRACY_ZONE_SCOPED_V("level_zero::copy", generic_green, "cze_lane_copy");
			return or_panic([&] {
				const auto& boxes = copier->boxes(device, copy_region);
				return copier->copy(device, lane, queue,
				    cze::request(source, convert(source_layout), dest, convert(dest_layout), boxes, elem_size));
			});
		});
	}

	/// The base class would keep the kernel's event to itself, and a copy would need a mark to wait for.
	async_event enqueue_device_kernel(const device_id device, const size_t lane, const device_kernel_launcher& launcher,
	    std::vector<closure_hydrator::accessor_info> accessors, const box<3>& execution_range,
	    const std::vector<void*>& reductions) override {
		return submit(
		    device, lane, [=, accessors = std::move(accessors), copier = m_copier.get()](sycl::queue& queue) mutable {
			    CELERITY_DETAIL_TRACY_ZONE_SCOPED("level_zero::launch", sycl_submit);
			    const auto group = [&](sycl::handler& handler) {
				    auto& hydrator = closure_hydrator::get_instance();
				    hydrator.arm(target::device, std::move(accessors));
				    hydrator.hydrate<target::device>(handler, launcher)(handler, execution_range, reductions);
			    };
			    return or_panic<cze::error>(
			        [&] { return copier->launch(device, lane, queue, execution_range.get_area(), group); });
		    });
	}

	void check_async_errors() override {
		// Ours first: it names a lost device, where SYCL would at best report the symptom.
		or_panic([this] { m_copier->backend().check_errors(); });
		sycl_backend::check_async_errors();
	}

  private:
	/// Does what enqueue_device_work() does, and wakes the device's thread only if that is not at work already.
	template <typename Work>
	async_event submit(const device_id device, const size_t lane, Work work) {
		if(m_submitters.empty()) { return enqueue_device_work(device, lane, std::move(work)); }
		using sycl_backend_detail::delayed_async_event;
		auto& submitter = m_submitters[device];
		const auto state = std::make_shared<delayed_async_event::state>();
		auto job = [&submitter, lane, state, work = std::move(work)]() mutable {
			state->set_value(work(submitter.queues.at(lane)));
		};
		// Only a call through the base class gives us a lane's queue.
		const bool is_new_lane = submitter.used_lanes.insert(lane).second;
		if(submitter.jobs.push(std::move(job), is_new_lane)) {
			(void)enqueue_device_work(device, lane, [&submitter, lane](sycl::queue& queue) {
				submitter.queues.try_emplace(lane, queue);
				submitter.jobs.serve();
				return async_event();
			});
		}
		return make_async_event<delayed_async_event>(state);
	}
};

} // namespace

bool level_zero_backend_accepts(const sycl::device& device) {
	if(choice() == CZE_CHOICE_OFF) { return false; }
	if(device.get_backend() != sycl::backend::ext_oneapi_level_zero) {
		if(choice() == CZE_CHOICE_REQUIRE) {
			utils::panic("Level Zero backend: CZE_BACKEND=require, but {} is not a Level Zero device; try "
			             "ONEAPI_DEVICE_SELECTOR=level_zero:gpu",
			    device.get_info<sycl::info::device::name>());
		}
		return false;
	}
	// Listing the GPUs touches none of them, and meets nearly all that can keep the library from starting.
	static const bool starts = [] {
		try {
			cze::check(cze_backend_try_start());
			return true;
		} catch(const cze::error& error) {
			report_failed_start(error);
			return false;
		}
	}();
	return starts;
}

std::unique_ptr<backend> make_sycl_level_zero_backend(
    const std::vector<sycl::device>& devices, const sycl_backend::configuration& config) {
	std::unique_ptr<copier> ours;
	try {
		CELERITY_DETAIL_TRACY_ZONE_SCOPED("level_zero::init", sycl_init);
		if(choice() != CZE_CHOICE_OFF) { ours = std::make_unique<copier>(devices, config.profiling); }
	} catch(const cze::error& error) { report_failed_start(error); }
	CELERITY_DEBUG("Copies go through {}.", ours ? "celerity-ze" : "the generic backend");
	if(!ours) { return std::make_unique<sycl_generic_backend>(devices, config); }
	return std::make_unique<sycl_level_zero_backend>(devices, config, std::move(ours));
}

} // namespace celerity::detail

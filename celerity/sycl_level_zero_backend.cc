// Celerity's Level Zero backend. It converts types, and leaves the work to celerity-ze and its SYCL bridge.

#include "sycl_level_zero_backend.h"

#include "closure_hydrator.h"
#include "log.h"
#include "system_info.h"
#include "tracy.h"
#include "utils.h"

#include <celerity_ze_sycl.hpp>

#include <atomic>
#include <deque>
#include <mutex>
#include <optional>
#include <utility>
#include <variant>

namespace celerity::detail::level_zero_backend_detail {
namespace {

/// Celerity treats a backend's errors as fatal.
template <typename Error = std::exception, typename Action>
auto or_panic(const Action& action) {
	try {
		return action();
	} catch(const Error& error) { utils::panic("Level Zero backend: {}", error.what()); }
}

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

class copy_event final : public async_event_impl {
  public:
	copy_event(cze::event event, const bool profiling) : m_event(std::move(event)), m_profiling(profiling) {}

	bool is_complete() override {
		return or_panic([this] { return m_event.is_complete(); });
	}

	std::optional<std::chrono::nanoseconds> get_native_execution_time() override {
		if(!m_profiling) { return std::nullopt; }
		return or_panic([this] { return m_event.device_time(); });
	}

  private:
	cze::event m_event;
	bool m_profiling;
};

/// How many kernels a lane's SYCL queue has been given that the executor has not seen finish.
using kernel_count = std::shared_ptr<std::atomic<size_t>>;

class kernel_event final : public async_event_impl {
  public:
	kernel_event(sycl::event event, const bool profiling, kernel_count count)
	    : m_event(std::move(event), profiling), m_count(std::move(count)) {
		++*m_count;
	}

	bool is_complete() override {
		if(m_count != nullptr && m_event.is_complete()) { --*std::exchange(m_count, nullptr); }
		return m_count == nullptr;
	}

	std::optional<std::chrono::nanoseconds> get_native_execution_time() override {
		return m_event.get_native_execution_time();
	}

  private:
	sycl_backend_detail::sycl_event m_event;
	kernel_count m_count;
};

/// What the submission threads use. Their jobs share it, since the base class joins them only after we are gone.
///
/// Only a device's own submission thread may copy or launch on its lanes.
class copier {
  public:
	/// Celerity's queues are all in their platform's default context, as these are.
	copier(const std::vector<sycl::device>& devices, const bool profiling)
	    : m_context_holders(devices.begin(), devices.end()), m_backend(cze::adopt(m_context_holders, profiling)),
	      m_devices(devices.size()), m_profiling(profiling) {}

	[[nodiscard]] const cze::backend& backend() const { return m_backend; }

	const std::vector<cze_box>& boxes(const device_id device, const region<3>& region) {
		auto& boxes = m_devices[device].boxes;
		boxes.clear();
		for(const auto& box : region.get_boxes()) {
			boxes.push_back(convert(box));
		}
		return boxes;
	}

	async_event copy(const device_id device, const size_t index, const sycl::queue& queue, cze_copy request) {
		auto& own = lane(device, index);
		if(!own.bridge.has_value()) { own.bridge.emplace(m_backend, queue); }
		// The copy must follow its own lane's kernels anyway.
		for(const auto& other : m_devices[device].lanes) {
			if(&other != &own && *other.kernels > 0) { request.flags |= CZE_COPY_COMPUTE_BUSY; }
		}
		if(own.ahead.has_value() && !cze::detail::is_complete(*own.ahead)) {
			if(const auto handed = own.bridge->hand_over(request)) {
				own.ahead = handed;
				return make_async_event<sycl_backend_detail::sycl_event>(*handed, m_profiling);
			}
			own.bridge->wait_for(*own.ahead);
		}
		own.ahead.reset();
		return make_async_event<copy_event>(own.bridge->enqueue(request), m_profiling);
	}

	template <typename CommandGroup>
	async_event launch(const device_id device, const size_t index, sycl::queue& queue, const CommandGroup& group) {
		auto& own = lane(device, index);
		own.ahead = own.bridge.has_value() ? own.bridge->submit(group) : queue.submit(group);
		return make_async_event<kernel_event>(*own.ahead, m_profiling, own.kernels);
	}

  private:
	struct lane_state {
		std::optional<cze::sycl_lane> bridge;
		kernel_count kernels = std::make_shared<std::atomic<size_t>>(0);
		/// The queue's last command, unless our copies follow it already.
		std::optional<sycl::event> ahead;
	};

	struct device_state {
		std::deque<lane_state> lanes;
		std::vector<cze_box> boxes;
	};

	log_route m_log;
	std::vector<sycl::queue> m_context_holders;
	cze::backend m_backend;
	std::deque<device_state> m_devices;
	bool m_profiling;

	lane_state& lane(const device_id device, const size_t index) {
		auto& lanes = m_devices[device].lanes;
		if(index >= lanes.size()) { lanes.resize(index + 1); }
		return lanes[index];
	}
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

class sycl_level_zero_backend final : public sycl_backend {
  public:
	sycl_level_zero_backend(
	    const std::vector<sycl::device>& devices, const configuration& config, std::shared_ptr<copier> copier)
	    : sycl_backend(devices, config), m_copier(std::move(copier)) {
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
		return enqueue_device_work(device, lane, [=, copier = m_copier](sycl::queue& queue) {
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
		const auto group = [=, accessors = std::move(accessors)](sycl::handler& handler) {
			closure_hydrator::get_instance().arm(target::device, accessors);
			closure_hydrator::get_instance().hydrate<target::device>(handler, launcher)(
			    handler, execution_range, reductions);
		};
		return enqueue_device_work(device, lane, [=, copier = m_copier](sycl::queue& queue) {
			CELERITY_DETAIL_TRACY_ZONE_SCOPED("level_zero::launch", sycl_submit);
			return or_panic<cze::error>([&] { return copier->launch(device, lane, queue, group); });
		});
	}

	void check_async_errors() override {
		// Ours first: it names a lost device, where SYCL would at best report the symptom.
		or_panic([this] { m_copier->backend().check_errors(); });
		sycl_backend::check_async_errors();
	}

  private:
	std::shared_ptr<copier> m_copier;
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
	std::shared_ptr<copier> ours;
	try {
		CELERITY_DETAIL_TRACY_ZONE_SCOPED("level_zero::init", sycl_init);
		if(choice() != CZE_CHOICE_OFF) { ours = std::make_shared<copier>(devices, config.profiling); }
	} catch(const cze::error& error) { report_failed_start(error); }
	CELERITY_DEBUG("Copies go through {}.", ours ? "celerity-ze" : "the generic backend");
	if(!ours) { return std::make_unique<sycl_generic_backend>(devices, config); }
	return std::make_unique<sycl_level_zero_backend>(devices, config, std::move(ours));
}

} // namespace celerity::detail

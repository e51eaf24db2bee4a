// Celerity's Level Zero backend. It converts types, and leaves the work to celerity-ze and its SYCL bridge.

#include "sycl_level_zero_backend.h"

#include "log.h"
#include "system_info.h"
#include "tracy.h"
#include "utils.h"

#include <celerity_ze_sycl.hpp>

#include <deque>
#include <mutex>
#include <optional>
#include <utility>
#include <variant>

namespace celerity::detail::level_zero_backend_detail {
namespace {

/// Celerity treats a backend's errors as fatal.
template <typename Action>
auto or_panic(const Action& action) {
	try {
		return action();
	} catch(const std::exception& error) { utils::panic("Level Zero backend: {}", error.what()); }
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

/// What the submission threads use. Their jobs share it, since the base class joins them only after we are gone.
class copy_engine {
  public:
	/// Celerity's queues are all in their platform's default context, as these are.
	copy_engine(const std::vector<sycl::device>& devices, const bool profiling)
	    : m_context_holders(devices.begin(), devices.end()), m_backend(cze::adopt(m_context_holders, profiling)),
	      m_devices(devices.size()) {}

	[[nodiscard]] const cze::backend& backend() const { return m_backend; }

	/// Only the device's own submission thread may call this and the next.
	cze::sycl_lane& lane(const device_id device, const size_t index, const sycl::queue& queue) {
		auto& lanes = m_devices[device].lanes;
		if(index >= lanes.size()) { lanes.resize(index + 1); }
		if(!lanes[index].has_value()) { lanes[index].emplace(m_backend, queue); }
		return *lanes[index];
	}

	const std::vector<cze_box>& boxes(const device_id device, const region<3>& region) {
		auto& boxes = m_devices[device].boxes;
		boxes.clear();
		for(const auto& box : region.get_boxes()) {
			boxes.push_back(convert(box));
		}
		return boxes;
	}

  private:
	struct device_state {
		std::deque<std::optional<cze::sycl_lane>> lanes;
		std::vector<cze_box> boxes;
	};

	log_route m_log;
	std::vector<sycl::queue> m_context_holders;
	cze::backend m_backend;
	std::deque<device_state> m_devices;
};

} // namespace
} // namespace celerity::detail::level_zero_backend_detail

namespace celerity::detail {
namespace {

using level_zero_backend_detail::convert;
using level_zero_backend_detail::copy_engine;
using level_zero_backend_detail::copy_event;
using level_zero_backend_detail::or_panic;

class sycl_level_zero_backend final : public sycl_backend {
  public:
	sycl_level_zero_backend(
	    const std::vector<sycl::device>& devices, const configuration& config, std::shared_ptr<copy_engine> engine)
	    : sycl_backend(devices, config), m_engine(std::move(engine)), m_last_work(devices.size()) {
		auto& system = get_system_info();
		for(uint32_t a = 0; a < devices.size(); ++a) {
			for(uint32_t b = 0; b < devices.size(); ++b) {
				if(!m_engine->backend().are_peers(a, b)) { continue; }
				system.memories[system.devices[a].native_memory].copy_peers.set(system.devices[b].native_memory);
			}
		}
	}

	async_event enqueue_device_copy(const device_id device, const size_t lane, const void* const source,
	    void* const dest, const region_layout& source_layout, const region_layout& dest_layout,
	    const region<3>& copy_region, const size_t elem_size) override {
		const bool after_kernel = record(device, lane, work::copy) == work::kernel;
		const bool profiling = is_profiling_enabled();
		return enqueue_device_work(device, lane, [=, engine = m_engine](sycl::queue& queue) {
			CELERITY_DETAIL_TRACY_ZONE_SCOPED_V("level_zero::copy", generic_green, "cze_lane_copy");
			return or_panic([&] {
				auto& bridge = engine->lane(device, lane, queue);
				if(after_kernel) { bridge.wait_for_queue(); }
				const auto& boxes = engine->boxes(device, copy_region);
				const auto request =
				    cze::request(source, convert(source_layout), dest, convert(dest_layout), boxes, elem_size);
				return make_async_event<copy_event>(bridge.enqueue(request), profiling);
			});
		});
	}

	async_event enqueue_device_kernel(const device_id device, const size_t lane, const device_kernel_launcher& launcher,
	    std::vector<closure_hydrator::accessor_info> accessors, const box<3>& execution_range,
	    const std::vector<void*>& reductions) override {
		if(record(device, lane, work::kernel) == work::copy) {
			// The device's submissions run in order, so nobody needs to wait for this one.
			(void)enqueue_device_work(device, lane, [=, engine = m_engine](sycl::queue& queue) {
				CELERITY_DETAIL_TRACY_ZONE_SCOPED_V("level_zero::order", generic_green, "make_queue_wait");
				or_panic([&] { engine->lane(device, lane, queue).make_queue_wait(); });
				return make_complete_event();
			});
		}
		return sycl_backend::enqueue_device_kernel(
		    device, lane, launcher, std::move(accessors), execution_range, reductions);
	}

	void check_async_errors() override {
		// Ours first: it names a lost device, where SYCL would at best report the symptom.
		or_panic([this] { m_engine->backend().check_errors(); });
		sycl_backend::check_async_errors();
	}

  private:
	enum class work { none, kernel, copy };

	std::shared_ptr<copy_engine> m_engine;
	/// By device and lane. Only where kernels and copies alternate must the two sides exchange events.
	std::vector<std::vector<work>> m_last_work;

	/// Returns the kind of the lane's previous work.
	work record(const device_id device, const size_t lane, const work kind) {
		auto& lanes = m_last_work[device];
		if(lane >= lanes.size()) { lanes.resize(lane + 1, work::none); }
		return std::exchange(lanes[lane], kind);
	}
};

} // namespace

std::unique_ptr<backend> make_sycl_level_zero_backend(
    const std::vector<sycl::device>& devices, const sycl_backend::configuration& config) {
	std::shared_ptr<copy_engine> engine;
	try {
		CELERITY_DETAIL_TRACY_ZONE_SCOPED("level_zero::init", sycl_init);
		engine = std::make_shared<copy_engine>(devices, config.profiling);
	} catch(const cze::error& error) {
		CELERITY_WARN("The Level Zero backend cannot start, so the generic backend is used: {}", error.what());
		return std::make_unique<sycl_generic_backend>(devices, config);
	}
	return std::make_unique<sycl_level_zero_backend>(devices, config, std::move(engine));
}

} // namespace celerity::detail

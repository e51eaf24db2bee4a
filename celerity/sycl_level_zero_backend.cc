// Celerity's Level Zero backend. It converts Celerity's types, and leaves all else to celerity-ze's streams.

#include "sycl_level_zero_backend.h"

#include "closure_hydrator.h"
#include "log.h"
#include "system_info.h"
#include "tracy.h"
#include "utils.h"

#include <celerity_ze_detail/streams.hpp>

namespace celerity::detail {
namespace {

using cze::detail::stream;
using cze::detail::streams;
using cze::detail::ticket;

/// Celerity treats a backend's errors as fatal.
template <typename Action>
auto or_panic(const Action& action) try {
	return action();
} catch(const std::exception& error) { utils::panic("Level Zero backend: {}", error.what()); }

uint32_t choice() {
	return or_panic([] { return cze::detail::ask<uint32_t>(cze_backend_choice); });
}

void report_failed_start(const cze::error& error) {
	if(choice() == CZE_CHOICE_REQUIRE) {
		utils::panic("Level Zero backend: it cannot start, and CZE_BACKEND=require: {}", error.what());
	}
	CELERITY_WARN("The Level Zero backend cannot start, so the generic backend is used: {}", error.what());
}

cze_box convert(const box<3>& box) {
	const auto &min = box.get_min(), &max = box.get_max();
	return {{min[0], min[1], min[2]}, {max[0], max[1], max[2]}};
}

cze_layout convert(const region_layout& layout) {
	const auto* const strided = std::get_if<strided_layout>(&layout);
	return strided != nullptr ? cze::strided(convert(strided->allocation))
	                          : cze::linearized(std::get<linearized_layout>(layout).offset_bytes);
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

streams::options convert(const sycl_backend::configuration& config) {
	uint32_t max_level = CZE_LOG_TRACE;
	while(max_level > CZE_LOG_WARN && !spdlog::should_log(convert_level(max_level))) {
		--max_level;
	}
	const auto log = [](void* /* user_data */, const uint32_t level, const char* const message) noexcept {
		CELERITY_LOG(convert_level(level), "[celerity-ze] {}", message);
	};
	return {config.profiling, config.per_device_submission_threads, log, max_level};
}

struct ticket_event final : async_event_impl {
	explicit ticket_event(std::shared_ptr<ticket> issued) : issued(std::move(issued)) {}
	bool is_complete() override { return or_panic([this] { return issued->poll(); }); }
	std::optional<std::chrono::nanoseconds> get_native_execution_time() override { return issued->device_time(); }

	std::shared_ptr<ticket> issued;
};

/// As the backend's first base class, it outlives the submission threads, which the second one joins.
struct streams_owner {
	std::unique_ptr<streams> m_streams;
};

class sycl_level_zero_backend final : private streams_owner, public sycl_backend {
  public:
	sycl_level_zero_backend(
	    const std::vector<sycl::device>& devices, const configuration& config, std::unique_ptr<streams> ours)
	    : streams_owner{std::move(ours)}, sycl_backend(devices, config) {
		auto& system = get_system_info();
		for(const auto& [a, b] : m_streams->peers()) {
			system.memories[system.devices[a].native_memory].copy_peers.set(system.devices[b].native_memory);
		}
	}

	async_event enqueue_device_copy(const device_id device, const size_t lane, const void* const source,
	    void* const dest, const region_layout& source_layout, const region_layout& dest_layout,
	    const region<3>& copy_region, const size_t elem_size) override {
		return issue(device, lane, [=](stream& stream, ticket& issued) {
			CELERITY_DETAIL_TRACY_ZONE_SCOPED_V("level_zero::copy", generic_green, "cze_lane_copy");
			gch::small_vector<cze_box> boxes;
			for(const auto& box : copy_region.get_boxes()) {
				boxes.push_back(convert(box));
			}
			stream.copy(issued, cze::request(source, convert(source_layout), dest, convert(dest_layout), boxes, elem_size));
		});
	}

	/// The base class would keep the kernel's event to itself, and a copy would need a mark to wait for.
	async_event enqueue_device_kernel(const device_id device, const size_t lane, const device_kernel_launcher& launcher,
	    std::vector<closure_hydrator::accessor_info> accessors, const box<3>& execution_range,
	    const std::vector<void*>& reductions) override {
		return issue(device, lane, [=, accessors = std::move(accessors)](stream& stream, ticket& issued) mutable {
			CELERITY_DETAIL_TRACY_ZONE_SCOPED("level_zero::launch", sycl_submit);
			stream.launch(issued, execution_range.get_area(), [&](sycl::handler& handler) {
				auto& hydrator = closure_hydrator::get_instance();
				hydrator.arm(target::device, std::move(accessors));
				hydrator.hydrate<target::device>(handler, launcher)(handler, execution_range, reductions);
			});
		});
	}

	void check_async_errors() override {
		// Ours first: it names a lost device, where SYCL would at best report the symptom.
		or_panic([this] { m_streams->copier().check_errors(); });
		sycl_backend::check_async_errors();
	}

  private:
	template <typename Job>
	async_event issue(const device_id device, const size_t lane, Job job) {
		return make_async_event<ticket_event>(m_streams->issue(device, lane, std::move(job), [&](const auto& use) {
			(void)enqueue_device_work(device, lane, [use](sycl::queue& queue) { return use(queue), async_event(); });
		}));
	}
};

} // namespace

bool level_zero_backend_accepts(const sycl::device& device) {
	const bool is_level_zero = device.get_backend() == sycl::backend::ext_oneapi_level_zero;
	if(!is_level_zero && choice() == CZE_CHOICE_REQUIRE) {
		utils::panic("Level Zero backend: CZE_BACKEND=require, but {} is not a Level Zero device; try "
		             "ONEAPI_DEVICE_SELECTOR=level_zero:gpu",
		    device.get_info<sycl::info::device::name>());
	}
	return choice() != CZE_CHOICE_OFF && is_level_zero && cze::detail::can_start(report_failed_start);
}

std::unique_ptr<backend> make_sycl_level_zero_backend(
    const std::vector<sycl::device>& devices, const sycl_backend::configuration& config) {
	std::unique_ptr<streams> ours;
	try {
		CELERITY_DETAIL_TRACY_ZONE_SCOPED("level_zero::init", sycl_init);
		if(choice() != CZE_CHOICE_OFF) { ours = std::make_unique<streams>(devices, convert(config)); }
	} catch(const cze::error& error) { report_failed_start(error); }
	CELERITY_DEBUG("Copies go through {}.", ours ? "celerity-ze" : "the generic backend");
	if(!ours) { return std::make_unique<sycl_generic_backend>(devices, config); }
	return std::make_unique<sycl_level_zero_backend>(devices, config, std::move(ours));
}

} // namespace celerity::detail

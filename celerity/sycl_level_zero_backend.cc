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

using cze::detail::pinned_memory;
using cze::detail::streams;
using cze::detail::ticket;
using block_cache = cze::detail::block_cache<async_event>;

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
	bool is_complete() override {
		return or_panic([this] { return issued->poll(); });
	}
	std::optional<std::chrono::nanoseconds> get_native_execution_time() override { return issued->device_time(); }

	std::shared_ptr<ticket> issued;
};

struct allocation_event final : async_event_impl {
	explicit allocation_event(block_cache::allocation inner) : inner(std::move(inner)) {}
	bool is_complete() override { return inner.is_complete(); }
	void* get_result() override { return inner.get_result(); }

	block_cache::allocation inner;
};

struct watched_event final : async_event_impl {
	watched_event(async_event inner, cze_watch* const watch) : inner(std::move(inner)), watch(watch) {}
	bool is_complete() override { return inner.is_complete() && (watch.reset(), true); }
	void* get_result() override { return inner.get_result(); }
	std::optional<std::chrono::nanoseconds> get_native_execution_time() override {
		return inner.get_native_execution_time();
	}

	async_event inner;
	cze::detail::host_watch watch;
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
		auto& memories = get_system_info().memories;
		for(auto& memory : memories) {
			for(memory_id other = 0; other < memories.size(); ++other) {
				memory.copy_peers.set(other);
			}
		}
		m_streams->wake_by([this](const device_id device, const size_t lane, auto use) {
			(void)enqueue_device_work(device, lane, [use](sycl::queue& queue) { return use(queue), async_event(); });
		});
	}

	async_event enqueue_device_copy(const device_id device, const size_t lane, const void* const source,
	    void* const dest, const region_layout& source_layout, const region_layout& dest_layout,
	    const region<3>& copy_region, const size_t elem_size) override {
		CELERITY_DETAIL_TRACY_ZONE_SCOPED("level_zero::copy", generic_green);
		gch::small_vector<cze_box> boxes;
		for(const auto& box : copy_region.get_boxes()) {
			boxes.push_back(convert(box));
		}
		const auto request = cze::request(source, convert(source_layout), dest, convert(dest_layout), boxes, elem_size);
		return make_async_event<ticket_event>(m_streams->copy(device, lane, request));
	}

	/// The base class would keep the kernel's event to itself, and a copy would need a mark to wait for.
	async_event enqueue_device_kernel(const device_id device, const size_t lane, const device_kernel_launcher& launcher,
	    std::vector<closure_hydrator::accessor_info> accessors, const box<3>& execution_range,
	    const std::vector<void*>& reductions) override {
		auto group = [=, accessors = std::move(accessors)](sycl::handler& handler) mutable {
			CELERITY_DETAIL_TRACY_ZONE_SCOPED("level_zero::launch", sycl_submit);
			auto& hydrator = closure_hydrator::get_instance();
			hydrator.arm(target::device, std::move(accessors));
			hydrator.hydrate<target::device>(handler, launcher)(handler, execution_range, reductions);
		};
		return make_async_event<ticket_event>(
		    m_streams->launch(device, lane, std::move(group), execution_range.get_area(), launcher.target_type()));
	}

	async_event enqueue_host_alloc(const size_t size, const size_t alignment) override {
		return allocate({pinned_memory, size, alignment});
	}
	async_event enqueue_device_alloc(const device_id device, const size_t size, const size_t alignment) override {
		return allocate({static_cast<uint32_t>(device), size, alignment});
	}
	async_event enqueue_host_free(void* const start) override { return free(pinned_memory, start); }
	async_event enqueue_device_free(const device_id device, void* const start) override { return free(device, start); }

	async_event enqueue_host_task(const size_t lane, const host_task_launcher& launcher,
	    std::vector<closure_hydrator::accessor_info> accessors, const range<3>& global_range,
	    const box<3>& execution_range, const communicator* const collective) override {
		return watch(CZE_HOST_TASK, pinned_memory, 0,
		    sycl_backend::enqueue_host_task(
		        lane, launcher, std::move(accessors), global_range, execution_range, collective));
	}

	async_event enqueue_host_copy(const size_t lane, const void* const source, void* const dest,
	    const region_layout& source_layout, const region_layout& dest_layout, const region<3>& copy_region,
	    const size_t elem_size) override {
		return watch(CZE_HOST_COPY, pinned_memory, copy_region.get_area() * elem_size,
		    sycl_backend::enqueue_host_copy(lane, source, dest, source_layout, dest_layout, copy_region, elem_size));
	}

	void check_async_errors() override {
		// Ours first: it names a lost device, where SYCL would at best report the symptom.
		or_panic([this] { m_streams->copier().check_errors(); });
		sycl_backend::check_async_errors();
	}

  private:
	block_cache m_blocks{m_streams->memory(),
	    [this](const cze::detail::block& wanted) {
		    const auto [place, size, alignment] = wanted;
		    return watch(CZE_HOST_ALLOCATION, place, size,
		        place == pinned_memory ? sycl_backend::enqueue_host_alloc(size, alignment)
		                               : sycl_backend::enqueue_device_alloc(place, size, alignment));
	    },
	    [this](const uint32_t place, void* const start) {
		    return watch(CZE_HOST_FREE, place, 0,
		        place == pinned_memory ? sycl_backend::enqueue_host_free(start)
		                               : sycl_backend::enqueue_device_free(place, start));
	    }};

	async_event allocate(const cze::detail::block& wanted) {
		return make_async_event<allocation_event>(m_blocks.allocate(wanted));
	}
	async_event free(const uint32_t place, void* const start) {
		return m_blocks.free(place, start).value_or(make_complete_event());
	}

	async_event watch(const uint32_t work, const uint32_t place, const uint64_t bytes, async_event event) {
		auto* const watch = m_streams->watch_host(work, place, bytes);
		return watch != nullptr ? make_async_event<watched_event>(std::move(event), watch) : std::move(event);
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

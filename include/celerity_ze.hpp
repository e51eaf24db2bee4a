// Owning C++17 wrappers over celerity_ze.h, whose comments hold the details. Errors become cze::error.
#ifndef CELERITY_ZE_HPP
#define CELERITY_ZE_HPP

#include "celerity_ze.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace cze {

/// A failed call, with the library's message.
class error : public std::runtime_error {
  public:
	error(const cze_status status, const std::string& message) : std::runtime_error(message), m_status(status) {}

	[[nodiscard]] cze_status status() const noexcept { return m_status; }

  private:
	cze_status m_status;
};

inline void check(const cze_status status) {
	if(status != CZE_OK) { throw error(status, cze_last_error()); }
}

namespace detail {

/// Calls a function whose last parameter is its output.
template <typename Result, typename Function, typename... Arguments>
Result ask(const Function function, const Arguments... arguments) {
	Result result{};
	check(function(arguments..., &result));
	return result;
}

template <typename Struct>
Struct sized() {
	Struct value{};
	value.struct_size = sizeof(Struct);
	return value;
}

template <typename Function, typename... Arguments>
std::string ask_text(const Function function, const Arguments... arguments) {
	for(std::string text(1024, '\0');; text.resize(2 * text.size())) {
		check(function(arguments..., text.data(), text.size()));
		if(const auto length = text.find('\0'); length + 1 < text.size()) { return text.substr(0, length); }
	}
}

template <auto Destroy>
struct deleter {
	template <typename Handle>
	void operator()(Handle* const handle) const noexcept {
		Destroy(handle);
	}
};

} // namespace detail

/// Coordinates or extents, slowest dimension first.
using index3 = std::array<uint64_t, 3>;

inline cze_box box_at(const index3& min, const index3& extents) {
	return {{min[0], min[1], min[2]}, {min[0] + extents[0], min[1] + extents[1], min[2] + extents[2]}};
}

/// The memory holds `allocation`, row-major.
inline cze_layout strided(const cze_box& allocation) { return {CZE_LAYOUT_STRIDED, allocation, 0}; }

/// The boxes lie densely, in the order given.
inline cze_layout linearized(const uint64_t offset_bytes = 0) { return {CZE_LAYOUT_LINEARIZED, {}, offset_bytes}; }

/// A request that points to `boxes`, a contiguous container which must live until the request is submitted.
template <typename Boxes>
cze_copy request(const void* const source, const cze_layout& source_layout, void* const dest,
    const cze_layout& dest_layout, const Boxes& boxes, const size_t element_size) {
	auto copy = detail::sized<cze_copy>();
	copy.source = source;
	copy.source_layout = source_layout;
	copy.dest = dest;
	copy.dest_layout = dest_layout;
	copy.boxes = std::data(boxes);
	copy.box_count = std::size(boxes);
	copy.element_size = element_size;
	return copy;
}

/// Tells when a copy is done. Copies of it share the event.
class event {
  public:
	event() = default;
	explicit event(cze_event* const owned) noexcept : m_handle(owned) {}
	/// For a copy that the SYCL bridge has postponed, and that another thread will submit once `await_turn` could
	/// return.
	event(std::shared_future<std::shared_ptr<cze_event>> later, std::function<void()> await_turn) noexcept
	    : m_postponed(std::move(later)), m_await_turn(std::move(await_turn)) {}
	event(const event& other)
	    : m_handle(other.m_handle ? detail::ask<cze_event*>(cze_event_retain, other.m_handle.get()) : nullptr),
	      m_postponed(other.m_postponed), m_await_turn(other.m_await_turn) {}
	event(event&&) noexcept = default;
	event& operator=(const event& other) { return *this = event(other); }
	event& operator=(event&&) noexcept = default;
	~event() = default;

	explicit operator bool() const noexcept { return m_handle != nullptr || m_postponed.valid(); }

	/// A postponed copy has no handle until it is submitted, so this and native() wait for that.
	[[nodiscard]] const cze_event* get() const {
		return m_postponed.valid() ? m_postponed.get().get() : m_handle.get();
	}

	[[nodiscard]] bool is_complete() const { return is_submitted() && detail::ask<bool>(cze_event_query, get()); }

	/// DPC++ starts a command that was held back behind a host accessor only when someone waits for it or for its
	/// queue. So it is with a postponed copy: this wait starts it, and a poll or a wait with a timeout does not.
	void wait() const {
		if(!is_submitted()) { m_await_turn(); }
		check(cze_event_wait(get(), UINT64_MAX));
	}

	/// Throws CZE_ERROR_TIMEOUT, naming the copy, if it takes longer.
	void wait(const std::chrono::nanoseconds timeout) const {
		const auto start = std::chrono::steady_clock::now();
		// A far deadline would overflow the clock.
		if(!is_submitted(std::min<std::chrono::nanoseconds>(timeout, std::chrono::hours(24 * 365)))) {
			throw error(CZE_ERROR_TIMEOUT, "gave up on a copy that still waits for its turn in the SYCL queue; after a "
			                               "host accessor, wait for the queue");
		}
		const auto left =
		    timeout - std::min<std::chrono::nanoseconds>(timeout, std::chrono::steady_clock::now() - start);
		check(cze_event_wait(get(), static_cast<uint64_t>(left.count())));
	}

	/// Nothing unless the backend profiles and the copy is complete.
	[[nodiscard]] std::optional<std::chrono::nanoseconds> device_time() const {
		uint64_t nanoseconds = 0;
		const auto status = is_submitted() ? cze_event_device_time(get(), &nanoseconds) : CZE_ERROR_UNAVAILABLE;
		if(status == CZE_ERROR_UNAVAILABLE) { return std::nullopt; }
		check(status);
		return std::chrono::nanoseconds(nanoseconds);
	}

	/// The ze_event_handle_t.
	[[nodiscard]] void* native() const { return detail::ask<void*>(cze_event_native, get()); }

  private:
	std::unique_ptr<cze_event, detail::deleter<cze_event_release>> m_handle;
	std::shared_future<std::shared_ptr<cze_event>> m_postponed;
	std::function<void()> m_await_turn;

	[[nodiscard]] bool is_submitted(const std::chrono::nanoseconds patience = {}) const {
		return !m_postponed.valid() || m_postponed.wait_for(patience) == std::future_status::ready;
	}
};

/// Frees memory, and keeps its backend alive until then.
class memory_deleter {
  public:
	memory_deleter() = default;
	explicit memory_deleter(std::shared_ptr<const cze_backend> backend) : m_backend(std::move(backend)) {}

	void operator()(void* const memory) const noexcept { cze_free(m_backend.get(), memory); }

  private:
	std::shared_ptr<const cze_backend> m_backend;
};

/// An array in device or pinned memory. It must outlive the copies that use it.
template <typename T>
using memory = std::unique_ptr<T[], memory_deleter>;

/// A set of GPUs. Copies of it share the backend.
class backend {
  public:
	/// Takes every GPU, with the defaults.
	backend() : backend(detail::sized<cze_config>()) {}
	explicit backend(const cze_config& config)
	    : m_handle(detail::ask<cze_backend*>(cze_backend_create, &config), cze_backend_destroy) {}

	[[nodiscard]] const cze_backend* get() const noexcept { return m_handle.get(); }

	[[nodiscard]] uint32_t device_count() const { return detail::ask<uint32_t>(cze_backend_device_count, get()); }

	[[nodiscard]] cze_device_info device_info(const uint32_t device) const {
		auto info = detail::sized<cze_device_info>();
		check(cze_backend_device_info(get(), device, &info));
		return info;
	}

	[[nodiscard]] cze_native_device native_device(const uint32_t device) const {
		return detail::ask<cze_native_device>(cze_backend_native_device, get(), device);
	}

	[[nodiscard]] bool are_peers(const uint32_t a, const uint32_t b) const {
		return detail::ask<bool>(cze_backend_are_peers, get(), a, b);
	}

	[[nodiscard]] std::string why_not_peers(const uint32_t a, const uint32_t b) const {
		return detail::ask_text(cze_backend_why_not_peers, get(), a, b);
	}

	[[nodiscard]] std::string describe_pending() const { return detail::ask_text(cze_backend_describe_pending, get()); }

	[[nodiscard]] cze_counters counters() const {
		auto counters = detail::sized<cze_counters>();
		check(cze_backend_counters(get(), &counters));
		return counters;
	}

	void check_errors() const { check(cze_backend_check_errors(get())); }

	/// Uninitialised device memory for `count` elements.
	template <typename T>
	[[nodiscard]] memory<T> alloc_device(const uint32_t device, const size_t count) const {
		return own<T>(detail::ask<void*>(cze_alloc_device, get(), device, bytes<T>(count), alignof(T)));
	}

	/// Uninitialised pinned memory for `count` elements.
	template <typename T>
	[[nodiscard]] memory<T> alloc_host(const size_t count) const {
		return own<T>(detail::ask<void*>(cze_alloc_host, get(), bytes<T>(count), alignof(T)));
	}

  private:
	std::shared_ptr<cze_backend> m_handle;

	template <typename T>
	static size_t bytes(const size_t count) {
		if(count > SIZE_MAX / sizeof(T)) { throw error(CZE_ERROR_INVALID_ARGUMENT, "the allocation's size overflows"); }
		return count * sizeof(T);
	}

	template <typename T>
	memory<T> own(void* const pointer) const {
		return memory<T>(static_cast<T*>(pointer), memory_deleter(m_handle));
	}
};

/// Copies on one lane run in order; different lanes overlap.
class lane {
  public:
	/// `context` is a ze_context_handle_t for the lane's list and events; null means the device's own.
	lane(const backend& backend, const uint32_t device, void* const context = nullptr)
	    : m_handle(detail::ask<cze_lane*>(cze_lane_create_in_context, backend.get(), device, context)) {}

	[[nodiscard]] cze_lane* get() const noexcept { return m_handle.get(); }

	// NOLINTNEXTLINE(readability-make-member-function-const): it changes the lane behind the handle
	event copy(const cze_copy& request) { return event(detail::ask<cze_event*>(cze_lane_copy, get(), &request)); }

	/// Like copy(request), and waits for `after` in place of the request's own wait_events.
	event copy(cze_copy request, const event& after) {
		const cze_event* const handle = after.get();
		request.wait_events = &handle;
		request.wait_event_count = 1;
		return copy(request);
	}

  private:
	std::unique_ptr<cze_lane, detail::deleter<cze_lane_destroy>> m_handle;
};

} // namespace cze

#endif

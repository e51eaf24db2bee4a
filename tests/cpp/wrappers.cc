// The C++ wrappers: ownership, sharing and errors. ctest runs it under AddressSanitizer.
#include "../c/check.h"

#include <celerity_ze.hpp>

#include <numeric>

namespace {

template <typename Action>
bool throws(const cze_status status, const char* const part, const Action& action) {
	try {
		action();
	} catch(const cze::error& error) { return error.status() == status && strstr(error.what(), part) != nullptr; }
	return false;
}

void memory_and_events_outlive_their_backend() {
	constexpr size_t cells = 24;
	std::optional<cze::backend> backend(std::in_place);
	const auto source = backend->alloc_host<int>(cells);
	const auto dest = backend->alloc_host<int>(cells);
	const auto grid = backend->alloc_device<int>(1, cells);
	std::iota(source.get(), source.get() + cells, 0);
	std::array lanes{cze::lane(*backend, 0), cze::lane(*backend, 1)};
	const auto layout = cze::strided(cze::box_at({0, 0, 0}, {2, 3, 4}));
	const std::vector column{cze::box_at({0, 0, 3}, {2, 3, 1})};

	inject("stall=0");
	auto upload = lanes[0].copy(cze::request(source.get(), layout, grid.get(), layout, column, sizeof(int)));
	const auto download =
	    lanes[1].copy(cze::request(grid.get(), layout, dest.get(), cze::linearized(4), column, sizeof(int)), upload);
	CHECK(backend->describe_pending().find("device-to-host") != std::string::npos);
	backend.reset();
	cze::event shared;
	shared = upload;
	CHECK(shared.native() == upload.native());
	upload = {};
	CHECK(!upload && !shared.is_complete());
	CHECK(throws(CZE_ERROR_TIMEOUT, "pending for", [&] { download.wait(std::chrono::milliseconds(20)); }));
	inject("clear");
	download.wait();
	CHECK(shared.is_complete() && !shared.device_time().has_value());
	for(int row = 0; row < 6; ++row) {
		CHECK(dest[1 + row] == 4 * row + 3);
	}
}

void errors_become_exceptions() {
	const cze::backend backend;
	CHECK(throws(CZE_ERROR_INVALID_ARGUMENT, "no device 9", [&] { cze::lane(backend, 9); }));
	CHECK(throws(CZE_ERROR_INVALID_ARGUMENT, "overflows", [&] { (void)backend.alloc_host<int>(SIZE_MAX / 2); }));
	CHECK(throws(CZE_ERROR_OUT_OF_MEMORY, "zeMemAllocDevice", [&] { (void)backend.alloc_device<int>(0, 1ULL << 40); }));
	CHECK(throws(CZE_ERROR_INVALID_ARGUMENT, "null", [] { cze::event().wait(); }));
	inject("lose=1");
	CHECK(throws(CZE_ERROR_DEVICE_LOST, "device 1", [&] {
		for(;;) {
			backend.check_errors();
		}
	}));
}

void long_texts_are_not_cut() {
	const cze::backend backend;
	std::vector<cze::lane> lanes;
	OK(cze_backend_check_device(backend.get(), 0));
	inject("stall=0");
	while(lanes.size() < 30) {
		lanes.emplace_back(backend, 0)
		    .copy(cze::request(nullptr, cze::linearized(), nullptr, cze::linearized(), std::vector<cze_box>(), 1));
	}
	const auto text = backend.describe_pending();
	CHECK(std::count(text.begin(), text.end(), '\n') == 30);
	inject("clear");
}

} // namespace

int main() try {
	memory_and_events_outlive_their_backend();
	long_texts_are_not_cut();
	errors_become_exceptions();
	CHECK(count("objects") == 0);
} catch(const std::exception& error) { check_that(false, error.what(), __FILE__, __LINE__); }

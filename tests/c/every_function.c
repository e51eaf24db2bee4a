// Calls every function of the C ABI from C99, and checks what comes back. ctest runs it under Valgrind.
#include "check.h"

enum { ROWS = 4, COLUMNS = 6, CELLS = ROWS * COLUMNS };

static void count_message(void* const messages, const uint32_t level, const char* const text) {
	*(size_t*)messages += level == CZE_LOG_DEBUG && strstr(text, "strategy") != NULL;
}

static void ask_about(const cze_backend* const backend) {
	cze_device_info info = {.struct_size = sizeof(cze_device_info)};
	uint32_t devices = 0;
	bool peers = false;
	char text[64];
	CHECK(cze_backend_device_count(backend, &devices) == CZE_OK && devices == 2);
	CHECK(cze_backend_device_info(backend, 1, &info) == CZE_OK && strstr(info.name, "emulated") != NULL);
	CHECK(cze_backend_are_peers(backend, 0, 1, &peers) == CZE_OK && peers);
	CHECK(cze_backend_why_not_peers(backend, 0, 1, text, sizeof(text)) == CZE_OK && text[0] == '\0');
	CHECK(cze_backend_device_info(backend, 2, &info) == CZE_ERROR_INVALID_ARGUMENT);
	CHECK(cze_backend_check_device(backend, 1) == CZE_OK && cze_backend_check_device(backend, 2) != CZE_OK);
	CHECK(strcmp(cze_version(), EXPECTED_VERSION) == 0);
}

/// Uploads a 4 x 4 box into a 4 x 6 allocation on device 0, which device 1 then downloads whole.
static void copy_through(const cze_backend* const backend, cze_lane* const* const lanes) {
	const cze_box box = {{0, 0, 1}, {1, ROWS, 5}};
	const cze_box whole = {{0, 0, 0}, {1, ROWS, COLUMNS}};
	cze_copy copy = {.struct_size = sizeof(cze_copy), .boxes = &box, .box_count = 1, .element_size = sizeof(int)};
	int ordinary[ROWS * 4];
	void *grid = NULL, *pinned = NULL, *native = NULL;
	cze_event *uploaded = NULL, *kept = NULL, *downloaded = NULL;
	uint64_t nanoseconds = 0;
	bool complete = true, answer = false;
	char text[1024];
	for(int index = 0; index < ROWS * 4; ++index) {
		ordinary[index] = index + 1;
	}
	OK(cze_alloc_device(backend, 0, CELLS * sizeof(int), 0, &grid));
	OK(cze_alloc_host(backend, CELLS * sizeof(int), 0, &pinned));

	// The emulator numbers the devices as they were before adoption reversed them.
	inject("stall=1");
	copy.source = ordinary;
	copy.source_layout.kind = CZE_LAYOUT_LINEARIZED;
	copy.dest = grid;
	copy.dest_layout.allocation = whole;
	CHECK(cze_lane_check(lanes[0], &copy, &answer) == CZE_OK && answer);
	OK(cze_lane_copy(lanes[0], &copy, &uploaded));
	OK(cze_event_retain(uploaded, &kept));
	cze_event_release(uploaded);
	OK(cze_event_native(kept, &native));
	CHECK(cze_backend_event_flushes(backend, native, &answer) == CZE_OK && answer);
	copy.source = grid;
	copy.source_layout = copy.dest_layout;
	copy.dest = pinned;
	copy.boxes = &whole;
	copy.native_wait_events = &native;
	copy.native_wait_event_count = 1;
	OK(cze_lane_copy(lanes[1], &copy, &downloaded));

	CHECK(cze_event_wait(downloaded, 20000000) == CZE_ERROR_TIMEOUT);
	CHECK(cze_event_query(downloaded, &complete) == CZE_OK && !complete);
	CHECK(
	    cze_backend_describe_pending(backend, text, sizeof(text)) == CZE_OK && strstr(text, "host-to-device") != NULL);
	inject("clear");
	OK(cze_event_wait(downloaded, UINT64_MAX));
	CHECK(cze_event_device_time(downloaded, &nanoseconds) == CZE_OK && nanoseconds > 0);
	for(int cell = 0; cell < CELLS; ++cell) {
		const int column = cell % COLUMNS;
		CHECK(column == 0 || column == 5 || ((int*)pinned)[cell] == cell / COLUMNS * 4 + column);
	}
	cze_event_release(kept);
	cze_event_release(downloaded);
	OK(cze_free(backend, grid));
	OK(cze_free(backend, pinned));
}

/// With no trace and no statistics, there is nothing to watch.
static void watch_nothing(const cze_backend* const backend, cze_lane* const lane) {
	bool is_timed = true;
	cze_watch *kernel = NULL, *run = NULL;
	CHECK(cze_backend_is_timed(backend, &is_timed) == CZE_OK && !is_timed);
	CHECK(cze_lane_watch_kernel(lane, 1, &kernel) == CZE_OK && kernel == NULL);
	CHECK(cze_lane_watch_named_kernel(lane, 1, "name", 0, &kernel) == CZE_OK && kernel == NULL);
	CHECK(cze_backend_watch_host(backend, CZE_HOST_TASK, 0, 0, &kernel) == CZE_OK && kernel == NULL);
	CHECK(cze_lane_watch_run(lane, &run) == CZE_OK && run == NULL);
	cze_watch_end(run, CZE_NO_DEVICE_TIME);
}

int main(void) {
	cze_backend *owner = NULL, *backend = NULL;
	cze_native_device natives[2];
	cze_lane* lanes[2] = {NULL, NULL};
	const cze_config config = {
	    .struct_size = sizeof(cze_config), .devices = natives, .device_count = 2, .profiling = 1};
	cze_counters counters = {.struct_size = sizeof(cze_counters)};
	size_t messages = 0;

	OK(cze_backend_create(NULL, &owner));
	OK(cze_backend_native_device(owner, 1, &natives[0]));
	OK(cze_backend_native_device(owner, 0, &natives[1]));
	OK(cze_backend_create(&config, &backend));
	ask_about(backend);
	OK(cze_lane_create(backend, 0, &lanes[0]));
	OK(cze_lane_create_in_context(backend, 1, natives[1].context, &lanes[1]));
	watch_nothing(backend, lanes[0]);
	OK(cze_set_log_callback(count_message, &messages, CZE_LOG_DEBUG));
	copy_through(backend, lanes);
	OK(cze_set_log_callback(NULL, NULL, 0));

	OK(cze_backend_check_errors(backend));
	OK(cze_backend_counters(backend, &counters));
	CHECK(messages == 2 && counters.commands == 2 && !cze_commands_may_run());
	CHECK(counters.staged == 1 && counters.through_host == 0);
	CHECK(counters.bytes[CZE_DIRECTION_DEVICE_TO_HOST][CZE_STRATEGY_PLAIN] == CELLS * sizeof(int));
	cze_lane_destroy(lanes[0]);
	cze_lane_destroy(lanes[1]);
	cze_backend_destroy(backend);
	cze_backend_destroy(owner);
	return EXIT_SUCCESS;
}

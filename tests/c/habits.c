// What a host program may do round the library: cancel a thread, fork, take a signal, or exit. The argument names the
// case.
#define _POSIX_C_SOURCE 200809L

#include "check.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static cze_backend* backend;
static cze_lane* lane;
static cze_event* event;
static const cze_box box = {{0, 0, 0}, {1, 1, 64}};
static cze_copy copy = {.struct_size = sizeof(cze_copy), .boxes = &box, .box_count = 1, .element_size = 1};

static void start(void) {
	void* source = NULL;
	OK(cze_backend_create(NULL, &backend));
	OK(cze_alloc_host(backend, 64, 0, &source));
	OK(cze_alloc_device(backend, 0, 64, 0, &copy.dest));
	OK(cze_lane_create(backend, 0, &lane));
	copy.source = memset(source, 1, 64);
	copy.source_layout.kind = copy.dest_layout.kind = CZE_LAYOUT_LINEARIZED;
}

static void destroy(void) {
	cze_event_release(event);
	cze_lane_destroy(lane);
	cze_backend_destroy(backend);
}

static void wait_for_calls(const char* const name, const uint64_t more) {
	for(const uint64_t before = count(name); count(name) < before + more;) {
		sched_yield();
	}
}

static void* wait_and_be_cancelled(void* const status) {
	*(cze_status*)status = cze_event_wait(event, UINT64_MAX);
	pthread_testcancel();
	return NULL;
}

/// The request takes effect once the call has returned.
static void cancel_a_waiter(void) {
	pthread_t waiter;
	cze_status status = CZE_ERROR_INTERNAL;
	void* result = NULL;
	start();
	inject("stall=0");
	OK(cze_lane_copy(lane, &copy, &event));
	CHECK(pthread_create(&waiter, NULL, wait_and_be_cancelled, &status) == 0);
	wait_for_calls("zeEventQueryStatus", 10);
	CHECK(pthread_cancel(waiter) == 0);
	// By then it has slept, which is where a thread is cancelled.
	wait_for_calls("zeEventQueryStatus", 1000);
	inject("clear");
	CHECK(pthread_join(waiter, &result) == 0 && result == PTHREAD_CANCELED && status == CZE_OK);
	destroy();
}

static bool in_a_child(const cze_status expected) {
	int status = 0;
	const pid_t child = fork();
	if(child == 0) { _Exit(cze_backend_create(NULL, &backend) == expected ? EXIT_SUCCESS : EXIT_FAILURE); }
	return waitpid(child, &status, 0) == child && status == 0;
}

static void fork_after_another_has_started_the_driver(void) {
	uint32_t (*start_driver)(uint32_t) = NULL;
	CHECK(in_a_child(CZE_OK));
	void* const symbol = dlsym(dlopen(getenv("CZE_LOADER"), RTLD_NOW), "zeInit");
	memcpy((void*)&start_driver, (const void*)&symbol, sizeof(symbol));
	CHECK(start_driver(0) == 0);
	CHECK(in_a_child(CZE_ERROR_FORKED));
}

static volatile sig_atomic_t status_in_handler = -1;

// NOLINTNEXTLINE(bugprone-signal-handler): programs do this.
static void copy_in_a_handler(const int number) {
	status_in_handler = number == SIGUSR1 ? (int)cze_lane_copy(lane, &copy, NULL) : 0;
}

// NOLINTNEXTLINE(bugprone-signal-handler): likewise.
static void leave(const int number) { exit(number == SIGTERM ? EXIT_SUCCESS : EXIT_FAILURE); }

/// The library logs a copy while it holds the lane.
static void interrupt(void* const number, const uint32_t level, const char* const text) {
	if(level == CZE_LOG_DEBUG && strstr(text, "strategy") != NULL) { raise(*(int*)number); }
}

static void copy_with_a_signal(int number, void (*const handler)(int)) {
	start();
	signal(number, handler);
	OK(cze_set_log_callback(interrupt, &number, CZE_LOG_DEBUG));
	OK(cze_lane_copy(lane, &copy, &event));
	OK(cze_set_log_callback(NULL, NULL, 0));
}

int main(const int argc, char** const argv) {
	const char* const name = argc == 2 ? argv[1] : "";
	if(strcmp(name, "cancel") == 0) {
		cancel_a_waiter();
	} else if(strcmp(name, "fork") == 0) {
		fork_after_another_has_started_the_driver();
	} else if(strcmp(name, "signal") == 0) {
		copy_with_a_signal(SIGUSR1, copy_in_a_handler);
		CHECK(status_in_handler == CZE_ERROR_UNAVAILABLE);
		OK(cze_event_wait(event, UINT64_MAX));
		destroy();
	} else if(strcmp(name, "exit") == 0) {
		atexit(destroy);
		copy_with_a_signal(SIGTERM, leave);
		CHECK(!"the handler has returned");
	} else {
		CHECK(!"the argument names no case");
	}
	return EXIT_SUCCESS;
}

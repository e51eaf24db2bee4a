// Destroys handles in every order, at every point of a process's exit, and around a fork. The argument names the case.
#define _POSIX_C_SOURCE 200809L

#include "check.h"

#include <pthread.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIDE = 16, COLUMNS = 6, BYTES = SIDE * SIDE };

static cze_backend* backend;
static cze_lane* lane;
static cze_event* event;
static void* on_device;
static void* on_host;
static bool destroy_when_unloaded;

static cze_status submit(void) {
	cze_box boxes[COLUMNS];
	cze_copy copy = {.struct_size = sizeof(cze_copy),
	    .source = on_host,
	    .dest = on_device,
	    .boxes = boxes,
	    .box_count = COLUMNS,
	    .element_size = 1};
	for(uint64_t column = 0; column < COLUMNS; ++column) {
		boxes[column] = (cze_box){{0, 0, 2 * column}, {1, SIDE, 2 * column + 1}};
	}
	copy.source_layout.allocation = (cze_box){{0, 0, 0}, {1, SIDE, SIDE}};
	copy.dest_layout.kind = CZE_LAYOUT_LINEARIZED;
	cze_event_release(event);
	event = NULL;
	return cze_lane_copy(lane, &copy, &event);
}

/// Leaves copies pending, and the memory for the backend to free.
static void start(void) {
	const cze_config config = {.struct_size = sizeof(cze_config), .profiling = 1, .event_pool_size = 4};
	OK(cze_backend_create(&config, &backend));
	OK(cze_alloc_device(backend, 0, BYTES, 0, &on_device));
	OK(cze_alloc_host(backend, BYTES, 0, &on_host));
	memset(on_host, 1, BYTES);
	OK(cze_lane_create(backend, 0, &lane));
	for(int copy = 0; copy < 20; ++copy) {
		OK(submit());
	}
}

/// `order` spells backend, lane and event by their initials.
static void destroy_in(const char* order) {
	for(; *order != '\0'; ++order) {
		if(*order == 'b') cze_backend_destroy(backend);
		if(*order == 'l') cze_lane_destroy(lane);
		if(*order == 'e') cze_event_release(event);
	}
	event = NULL;
}

static void destroy(void) { destroy_in("ble"); }

static void work_then_destroy(void) {
	OK(submit());
	OK(cze_event_wait(event, UINT64_MAX));
	CHECK(cze_event_wait(NULL, 0) == CZE_ERROR_INVALID_ARGUMENT && strstr(cze_last_error(), "null") != NULL);
	destroy();
}

__attribute__((destructor)) static void when_unloaded(void) {
	if(destroy_when_unloaded) destroy();
}

static void in_every_order(void) {
	const char* const orders[] = {"ble", "bel", "lbe", "leb", "ebl", "elb"};
	for(size_t index = 0; index < sizeof(orders) / sizeof(*orders); ++index) {
		const char first_two[] = {orders[index][0], orders[index][1], '\0'};
		const char last = orders[index][2];
		uint64_t nanoseconds = 0;
		start();
		cze_event* const survivor = last == 'e' ? event : NULL;
		destroy_in(first_two);
		event = survivor;
		// What is left still works.
		if(last == 'b') OK(cze_backend_check_errors(backend));
		if(last == 'l') OK(submit());
		if(last == 'e') CHECK(cze_event_device_time(event, &nanoseconds) == CZE_OK && nanoseconds > 0);
		destroy_in(last == 'l' ? "le" : &orders[index][2]);
		CHECK(count("objects") == 0);
	}
}

static void in_forked_child(void) {
	cze_backend* another = NULL;
	cze_lane* another_lane = NULL;
	bool complete = false;
	void* memory = NULL;
	CHECK(cze_backend_create(NULL, &another) == CZE_ERROR_FORKED && strstr(cze_last_error(), "fork") != NULL);
	CHECK(cze_event_query(event, &complete) == CZE_ERROR_FORKED);
	CHECK(cze_event_wait(event, UINT64_MAX) == CZE_ERROR_FORKED);
	CHECK(cze_backend_check_errors(backend) == CZE_ERROR_FORKED);
	CHECK(cze_lane_create(backend, 0, &another_lane) == CZE_ERROR_FORKED);
	CHECK(cze_alloc_host(backend, 8, 0, &memory) == CZE_ERROR_FORKED);
	CHECK(cze_free(backend, on_host) == CZE_ERROR_FORKED);
	CHECK(submit() == CZE_ERROR_FORKED);
	destroy();
	// The emulator reports any call from a child.
	CHECK(count("reports") == 0);
}

static void around_a_fork(void) {
	int status = 0;
	start();
	inject("stall=0");
	OK(submit());
	const pid_t child = fork();
	if(child == 0) {
		in_forked_child();
		_Exit(EXIT_SUCCESS);
	}
	CHECK(waitpid(child, &status, 0) == child && status == 0);
	inject("clear");
	work_then_destroy();
}

static pthread_t opener;

static void* open_lane(void* const unused) {
	OK(cze_lane_create(backend, 0, &lane));
	return unused;
}

static void check_that_start_up_has_ended(void) {
	const uint64_t so_far = count("ze*");
	CHECK(pthread_join(opener, NULL) == 0);
	CHECK(count("ze*") == so_far);
}

/// The first lane builds the kernel, and the compiler must not be torn down under it.
static void exit_during_a_build(void) {
	OK(cze_backend_create(NULL, &backend));
	CHECK(pthread_create(&opener, NULL, open_lane, NULL) == 0);
	while(count("zeModuleCreate") == 0) {
		sched_yield();
	}
	atexit(check_that_start_up_has_ended);
}

int main(const int argc, char** const argv) {
	const char* const name = argc == 2 ? argv[1] : "";
	if(strcmp(name, "every_order") == 0) {
		in_every_order();
	} else if(strcmp(name, "fork") == 0) {
		around_a_fork();
	} else if(strcmp(name, "atexit_before_teardown") == 0) {
		start();
		atexit(work_then_destroy);
	} else if(strcmp(name, "atexit_registered_first") == 0) {
		// Handlers run in reverse, so this one comes after all that the loader and the driver register.
		atexit(destroy);
		start();
	} else if(strcmp(name, "library_destructor") == 0) {
		destroy_when_unloaded = true;
		start();
	} else if(strcmp(name, "after_teardown") == 0) {
		start();
		inject("teardown");
		CHECK(submit() != CZE_OK);
		atexit(destroy);
	} else if(strcmp(name, "stuck") == 0) {
		start();
		inject("stall=0");
		OK(submit());
		atexit(destroy);
	} else if(strcmp(name, "exit_during_a_build") == 0) {
		exit_during_a_build();
	} else if(strcmp(name, "never_destroyed") == 0) {
		start();
	} else {
		CHECK(!"the argument names no case");
	}
	return EXIT_SUCCESS;
}

// Repeats one request, for scripts/host-instructions.sh to count what it costs the host.
//
// usage: repeated_copy within|upload|column|boxes TIMES
#define _POSIX_C_SOURCE 200809L
#include <celerity_ze.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { SIDE = 1024, MANY_BOXES = 4000 };

static void check(const cze_status status) {
	if(status != CZE_OK) {
		fprintf(stderr, "repeated_copy: %s\n", cze_last_error());
		exit(EXIT_FAILURE);
	}
}

/// The part that is counted. The pause lets the copy end, so that one query mostly does.
__attribute__((noinline)) void counted_copy(cze_lane* const lane, const cze_copy* const copy, const long pause_ns) {
	cze_event* event = NULL;
	check(cze_lane_copy(lane, copy, &event));
	for(bool is_complete = false; !is_complete; check(cze_event_query(event, &is_complete))) {
		nanosleep(&(struct timespec){.tv_nsec = pause_ns}, NULL);
	}
	cze_event_release(event);
}

int main(const int argc, char** const argv) {
	if(argc != 3) { return 2; }
	cze_backend* backend = NULL;
	cze_lane* lane = NULL;
	void *source = NULL, *dest = NULL;
	const size_t bytes = sizeof(float) * SIDE * SIDE;
	check(cze_backend_create(NULL, &backend));
	check(cze_lane_create(backend, 0, &lane));
	check(cze_alloc_device(backend, 0, bytes, 0, &dest));
	check(strcmp(argv[1], "upload") == 0 ? cze_alloc_host(backend, bytes, 0, &source)
	                                     : cze_alloc_device(backend, 0, bytes, 0, &source));

	static cze_box boxes[MANY_BOXES] = {{.max = {1, 1, 16}}};
	const size_t count = strcmp(argv[1], "boxes") == 0 ? MANY_BOXES : 1;
	if(strcmp(argv[1], "column") == 0) { boxes[0] = (cze_box){.max = {1, 16, 1}}; }
	for(uint64_t box = 0; count > 1 && box < count; ++box) {
		const uint64_t row = box / 64 * 15, column = box % 64 * 15;
		boxes[box] = (cze_box){{0, row, column}, {1, row + 8, column + 8}};
	}
	const cze_copy copy = {.struct_size = sizeof(cze_copy),
	    .source = source,
	    .source_layout = {.kind = CZE_LAYOUT_STRIDED, .allocation = {.max = {1, SIDE, SIDE}}},
	    .dest = dest,
	    .dest_layout = {.kind = CZE_LAYOUT_LINEARIZED},
	    .boxes = boxes,
	    .box_count = count,
	    .element_size = sizeof(float)};
	for(long left = strtol(argv[2], NULL, 10); left > 0; --left) {
		counted_copy(lane, &copy, count > 1 ? 200000000 : 2000000);
	}
	cze_lane_destroy(lane);
	cze_backend_destroy(backend);
	return EXIT_SUCCESS;
}

// The released ABI, on 64-bit Linux. A change that stops this file from compiling or linking breaks users' programs.
// Lines are added here, and never changed or removed.
#include <celerity_ze.h>

#define CONSTANT(name, value) _Static_assert((name) == (value), #name)
#define FIXED(type, size) _Static_assert(sizeof(type) == (size), #type)
#define GROWING(type, size) _Static_assert(sizeof(type) >= (size), #type)
#define FIELD(type, name, offset, size)                                                                                \
	_Static_assert(offsetof(type, name) == (offset) && sizeof(((type*)0)->name) == (size), #name)
#define FUNCTION(name, result, ...) result (*pinned_##name)(__VA_ARGS__) = name

CONSTANT(CZE_LAYOUT_STRIDED, 0);
CONSTANT(CZE_LAYOUT_LINEARIZED, 1);
CONSTANT(CZE_LOG_ERROR, 1);
CONSTANT(CZE_LOG_WARN, 2);
CONSTANT(CZE_LOG_INFO, 3);
CONSTANT(CZE_LOG_DEBUG, 4);
CONSTANT(CZE_LOG_TRACE, 5);
CONSTANT(CZE_DIRECTION_HOST_TO_DEVICE, 0);
CONSTANT(CZE_DIRECTION_DEVICE_TO_HOST, 1);
CONSTANT(CZE_DIRECTION_WITHIN_DEVICE, 2);
CONSTANT(CZE_DIRECTION_BETWEEN_DEVICES, 3);
CONSTANT(CZE_DIRECTION_HOST_TO_HOST, 4);
CONSTANT(CZE_STRATEGY_PLAIN, 0);
CONSTANT(CZE_STRATEGY_REGION, 1);
CONSTANT(CZE_STRATEGY_KERNEL, 2);
CONSTANT(CZE_STRATEGY_ROWS, 3);
CONSTANT(CZE_FALLBACK_ORDINARY_MEMORY, 0);
CONSTANT(CZE_FALLBACK_NO_KERNEL, 1);
CONSTANT(CZE_FALLBACK_NO_TABLE_MEMORY, 2);
CONSTANT(CZE_FALLBACK_DRIVER_LIMIT, 3);
CONSTANT(CZE_ENGINE_COMPUTE, 0);
CONSTANT(CZE_ENGINE_COPY, 1);
CONSTANT(CZE_COPY_COMPUTE_BUSY, 1);
CONSTANT(CZE_COPY_UNFLUSHED, 2);
CONSTANT(CZE_COPY_QUEUE_ON_COMPUTE, 4);
CONSTANT(CZE_COPY_OTHER_COMPUTE_BUSY, 8);
CONSTANT(CZE_CONFIG_ISOLATE_LINK_PROBES, 1);
CONSTANT(CZE_HOST_ALLOCATION, 0);
CONSTANT(CZE_HOST_FREE, 1);
CONSTANT(CZE_HOST_COPY, 2);
CONSTANT(CZE_HOST_TASK, 3);
CONSTANT(CZE_NO_DEVICE_TIME, 0);
CONSTANT(CZE_CHOICE_AUTO, 0);
CONSTANT(CZE_CHOICE_OFF, 1);
CONSTANT(CZE_CHOICE_REQUIRE, 2);
CONSTANT(CZE_OK, 0);
CONSTANT(CZE_ERROR_INVALID_ARGUMENT, 1);
CONSTANT(CZE_ERROR_INVALID_REQUEST, 2);
CONSTANT(CZE_ERROR_INVALID_SETTING, 3);
CONSTANT(CZE_ERROR_NO_LOADER, 4);
CONSTANT(CZE_ERROR_NO_DRIVER, 5);
CONSTANT(CZE_ERROR_NO_DEVICE, 6);
CONSTANT(CZE_ERROR_NO_PERMISSION, 7);
CONSTANT(CZE_ERROR_OUT_OF_MEMORY, 8);
CONSTANT(CZE_ERROR_NO_PEER_ACCESS, 9);
CONSTANT(CZE_ERROR_DEVICE_LOST, 10);
CONSTANT(CZE_ERROR_DRIVER, 11);
CONSTANT(CZE_ERROR_TIMEOUT, 12);
CONSTANT(CZE_ERROR_LIMIT, 13);
CONSTANT(CZE_ERROR_UNAVAILABLE, 14);
CONSTANT(CZE_ERROR_FORKED, 15);
CONSTANT(CZE_ERROR_TORN_DOWN, 16);
CONSTANT(CZE_ERROR_INTERNAL, 17);

FIXED(cze_status, 4);

FIXED(cze_native_device, 16);
FIELD(cze_native_device, device, 0, 8);
FIELD(cze_native_device, context, 8, 8);

GROWING(cze_config, 32);
FIELD(cze_config, struct_size, 0, 8);
FIELD(cze_config, devices, 8, 8);
FIELD(cze_config, device_count, 16, 8);
FIELD(cze_config, profiling, 24, 4);
FIELD(cze_config, event_pool_size, 28, 4);
FIELD(cze_config, flags, 32, 8);

FIXED(cze_box, 48);
FIELD(cze_box, min, 0, 24);
FIELD(cze_box, max, 24, 24);

FIXED(cze_layout, 64);
FIELD(cze_layout, kind, 0, 4);
FIELD(cze_layout, allocation, 8, 48);
FIELD(cze_layout, offset_bytes, 56, 8);

GROWING(cze_copy, 208);
FIELD(cze_copy, struct_size, 0, 8);
FIELD(cze_copy, source, 8, 8);
FIELD(cze_copy, source_layout, 16, 64);
FIELD(cze_copy, dest, 80, 8);
FIELD(cze_copy, dest_layout, 88, 64);
FIELD(cze_copy, boxes, 152, 8);
FIELD(cze_copy, box_count, 160, 8);
FIELD(cze_copy, element_size, 168, 8);
FIELD(cze_copy, wait_events, 176, 8);
FIELD(cze_copy, wait_event_count, 184, 8);
FIELD(cze_copy, native_wait_events, 192, 8);
FIELD(cze_copy, native_wait_event_count, 200, 8);
FIELD(cze_copy, flags, 208, 8);
FIELD(cze_copy, share_id, 216, 8);
FIELD(cze_copy, waited_ns, 224, 8);

FIXED(cze_run, 24);
FIELD(cze_run, source, 0, 8);
FIELD(cze_run, dest, 8, 8);
FIELD(cze_run, bytes, 16, 8);

GROWING(cze_device_info, 336);
FIELD(cze_device_info, struct_size, 0, 8);
FIELD(cze_device_info, name, 8, 256);
FIELD(cze_device_info, uuid, 264, 16);
FIELD(cze_device_info, memory_bytes, 280, 8);
FIELD(cze_device_info, max_allocation_bytes, 288, 8);
FIELD(cze_device_info, vendor_id, 296, 4);
FIELD(cze_device_info, device_id, 300, 4);
FIELD(cze_device_info, driver, 304, 4);
FIELD(cze_device_info, driver_version, 308, 4);
FIELD(cze_device_info, api_version, 312, 4);
FIELD(cze_device_info, tiles, 316, 4);
FIELD(cze_device_info, compute_engines, 320, 4);
FIELD(cze_device_info, copy_engines, 324, 4);
FIELD(cze_device_info, max_group_size, 328, 4);
FIELD(cze_device_info, integrated, 332, 1);
FIELD(cze_device_info, in_order_lists, 333, 1);
FIELD(cze_device_info, copy_kernel, 334, 1);

GROWING(cze_counters, 384);
FIELD(cze_counters, struct_size, 0, 8);
FIELD(cze_counters, requests, 8, 160);
FIELD(cze_counters, bytes, 168, 160);
FIELD(cze_counters, fallbacks, 328, 32);
FIELD(cze_counters, commands, 360, 8);
FIELD(cze_counters, runs, 368, 8);
FIELD(cze_counters, peak_events, 376, 8);
FIELD(cze_counters, engines, 384, 16);
FIELD(cze_counters, relayed, 400, 8);
FIELD(cze_counters, staged, 408, 8);
FIELD(cze_counters, handed_back, 416, 8);
FIELD(cze_counters, sizes, 424, 64);
FIELD(cze_counters, submit_ns, 488, 8);
FIELD(cze_counters, pending_ns, 496, 8);
FIELD(cze_counters, device_ns, 504, 8);
FIELD(cze_counters, through_host, 512, 8);

FUNCTION(cze_backend_create, cze_status, const cze_config*, cze_backend**);
FUNCTION(cze_backend_destroy, void, cze_backend*);
FUNCTION(cze_backend_device_count, cze_status, const cze_backend*, uint32_t*);
FUNCTION(cze_backend_native_device, cze_status, const cze_backend*, uint32_t, cze_native_device*);
FUNCTION(cze_backend_are_peers, cze_status, const cze_backend*, uint32_t, uint32_t, bool*);
FUNCTION(cze_backend_check_errors, cze_status, const cze_backend*);
FUNCTION(cze_alloc_device, cze_status, const cze_backend*, uint32_t, size_t, size_t, void**);
FUNCTION(cze_alloc_host, cze_status, const cze_backend*, size_t, size_t, void**);
FUNCTION(cze_free, cze_status, const cze_backend*, void*);
FUNCTION(cze_event_query, cze_status, const cze_event*, bool*);
FUNCTION(cze_event_wait, cze_status, const cze_event*, uint64_t);
FUNCTION(cze_event_device_time, cze_status, const cze_event*, uint64_t*);
FUNCTION(cze_event_native, cze_status, const cze_event*, void**);
FUNCTION(cze_event_retain, cze_status, const cze_event*, cze_event**);
FUNCTION(cze_event_release, void, cze_event*);
FUNCTION(cze_lane_create, cze_status, const cze_backend*, uint32_t, cze_lane**);
FUNCTION(cze_lane_create_in_context, cze_status, const cze_backend*, uint32_t, void*, cze_lane**);
FUNCTION(cze_lane_copy, cze_status, cze_lane*, const cze_copy*, cze_event**);
FUNCTION(cze_lane_destroy, void, cze_lane*);
FUNCTION(cze_set_log_callback, cze_status, void (*)(void*, uint32_t, const char*), void*, uint32_t);
FUNCTION(cze_backend_device_info, cze_status, const cze_backend*, uint32_t, cze_device_info*);
FUNCTION(cze_backend_counters, cze_status, const cze_backend*, cze_counters*);
FUNCTION(cze_backend_why_not_peers, cze_status, const cze_backend*, uint32_t, uint32_t, char*, size_t);
FUNCTION(cze_backend_describe_pending, cze_status, const cze_backend*, char*, size_t);
FUNCTION(cze_last_error, const char*, void);
FUNCTION(cze_version, const char*, void);
FUNCTION(cze_lane_offer, cze_status, cze_lane*, const cze_copy*, cze_run*);
FUNCTION(cze_backend_try_start, cze_status, void);
FUNCTION(cze_backend_choice, cze_status, uint32_t*);
FUNCTION(cze_commands_may_run, bool, void);
FUNCTION(cze_backend_is_timed, cze_status, const cze_backend*, bool*);
FUNCTION(cze_lane_watch_kernel, cze_status, cze_lane*, uint64_t, cze_watch**);
FUNCTION(cze_lane_watch_run, cze_status, cze_lane*, cze_watch**);
FUNCTION(cze_watch_end, void, cze_watch*, uint64_t);
FUNCTION(cze_backend_event_flushes, cze_status, const cze_backend*, void*, bool*);
FUNCTION(cze_lane_check, cze_status, cze_lane*, const cze_copy*, bool*);
FUNCTION(cze_backend_check_device, cze_status, const cze_backend*, uint32_t);
FUNCTION(cze_lane_watch_named_kernel, cze_status, cze_lane*, uint64_t, const char*, uint64_t, cze_watch**);
FUNCTION(cze_backend_watch_host, cze_status, const cze_backend*, uint32_t, uint32_t, uint64_t, cze_watch**);

int main(void) { return 0; }

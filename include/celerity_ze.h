// celerity-ze: asynchronous 1D, 2D and 3D copies on Level Zero GPUs.
// Made by cbindgen from src/ffi. To change it, edit the Rust and run `./dev header`.
//
// Errors   A function that can fail returns a cze_status, and cze_last_error() has the message. A failed call leaves
//          its outputs as they were. No function throws or writes to standard output. Memory whose size
//          depends on a request fails with CZE_ERROR_OUT_OF_MEMORY; only a heap with no room for a few kilobytes aborts.
// Pointers A NULL handle or output is an error; destroying NULL does nothing. Any other pointer must be valid.
// Structs  Zero a struct that has a struct_size, then set that to its sizeof. Zeroed fields mean "default".
// Handles  They may be destroyed in any order, with copies pending, and from atexit.
// Threads  Backends, lanes and events may all be shared: any thread may call any function at any time, except on a
//          handle that is being destroyed. Submitters to one lane take turns. cze_event_query, cze_event_release and
//          cze_backend_check_errors never wait for a submitter. No call is a cancellation point. A call from within
//          another, as from a signal handler or the log callback, fails with CZE_ERROR_UNAVAILABLE or does nothing.
// Fork     In a child that was forked after the driver had started, every call fails with CZE_ERROR_FORKED or does nothing.

#ifndef CELERITY_ZE_H
#define CELERITY_ZE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// For `cze_config.flags`: a link between two GPUs is probed by the program `cze`, since a bad link can reset a GPU, and
// its verdict is kept in the user's cache folder. If `cze` hangs, dies or cannot be started, the two are not peers.
#define CZE_CONFIG_ISOLATE_LINK_PROBES 1

// The values of `CZE_BACKEND`: use this backend if it starts.
#define CZE_CHOICE_AUTO 0

// Do not start it.
#define CZE_CHOICE_OFF 1

// End the program if it does not start.
#define CZE_CHOICE_REQUIRE 2

// The memory holds the box `allocation`, row-major. Each copied box sits at its coordinates.
#define CZE_LAYOUT_STRIDED 0

// The boxes lie densely, in the order given, from `offset_bytes` on.
#define CZE_LAYOUT_LINEARIZED 1

// For `cze_copy.flags`: the device has a kernel to run that this copy need not follow, so the copy engine would start it
// sooner. It changes the speed, and never the result.
#define CZE_COPY_COMPUTE_BUSY 1

// For `cze_copy.flags`: kernels that wrote either side signal counter-based events, or may do so. On an Arc
// A-series GPU their writes may then still be in its cache, even after they have ended, so the copy flushes that first,
// and is never handed over. `cze_backend_event_flushes` tells, and `cze::sycl_lane` sets it by itself. A peer's
// flush waits for no event, so submit that peer's kernels before the copy.
#define CZE_COPY_UNFLUSHED 2

// For `cze_copy.flags`, in `cze_lane_offer`: the caller's queue copies between devices on its compute engine. It may
// then be handed short runs to and from peers too. `cze::sycl_lane` sets it by itself.
#define CZE_COPY_QUEUE_ON_COMPUTE 4

// For `cze_copy.flags`: like `CZE_COPY_COMPUTE_BUSY`, for the other device of a copy through the host.
#define CZE_COPY_OTHER_COMPUTE_BUSY 8

// A log level: something failed.
#define CZE_LOG_ERROR 1

// Something is slower than it should be, or may be stuck.
#define CZE_LOG_WARN 2

// Devices and peers, at start-up.
#define CZE_LOG_INFO 3

// Every request, with its shape and strategy.
#define CZE_LOG_DEBUG 4

// Everything.
#define CZE_LOG_TRACE 5

// The first index of `cze_counters.requests` and `.bytes`.
#define CZE_DIRECTION_HOST_TO_DEVICE 0

// Likewise.
#define CZE_DIRECTION_DEVICE_TO_HOST 1

// Likewise.
#define CZE_DIRECTION_WITHIN_DEVICE 2

// Likewise.
#define CZE_DIRECTION_BETWEEN_DEVICES 3

// Likewise. It also counts requests with nothing to copy.
#define CZE_DIRECTION_HOST_TO_HOST 4

// The second index of `cze_counters.requests` and `.bytes`: one 1D copy per box, every box being contiguous.
#define CZE_STRATEGY_PLAIN 0

// One 1D, 2D or 3D copy per box.
#define CZE_STRATEGY_REGION 1

// One kernel launch for the whole request.
#define CZE_STRATEGY_KERNEL 2

// One 1D copy per contiguous run.
#define CZE_STRATEGY_ROWS 3

// The index of `cze_counters.fallbacks`: always 0, since all pageable memory is staged.
#define CZE_FALLBACK_ORDINARY_MEMORY 0

// The kernel failed to build or failed its check, so the request went by native calls.
#define CZE_FALLBACK_NO_KERNEL 1

// There was no pinned memory for the box table, so the request went by native calls.
#define CZE_FALLBACK_NO_TABLE_MEMORY 2

// A box was too large for one region copy, so it was split.
#define CZE_FALLBACK_DRIVER_LIMIT 3

// The index of `cze_counters.engines`.
#define CZE_ENGINE_COMPUTE 0

// Likewise.
#define CZE_ENGINE_COPY 1

// For `cze_watch_end`, if the time on the device is not known.
#define CZE_NO_DEVICE_TIME 0

// For `cze_backend_watch_host`: memory is allocated.
#define CZE_HOST_ALLOCATION 0

// It is freed.
#define CZE_HOST_FREE 1

// The CPU copies between two places in host memory.
#define CZE_HOST_COPY 2

// The CPU runs a task of the program's.
#define CZE_HOST_TASK 3

// A set of GPUs.
typedef struct cze_backend cze_backend;

// Tells when a request is done.
typedef struct cze_event cze_event;

// Copies on one lane run in order. Those of different lanes overlap if they run on different engines.
typedef struct cze_lane cze_lane;

// A kernel, a run or host work of the caller's own, whose end the caller will report.
typedef struct cze_watch cze_watch;

// `CZE_OK`, or one of the `CZE_ERROR_*` codes. The numbers never change; later versions may add more.
typedef int32_t cze_status;

// A device and a context, as Level Zero knows them.
typedef struct cze_native_device {
  // A `ze_device_handle_t`: a root device or a tile.
  void *device;
  // A `ze_context_handle_t` of the device's driver. When adopting, NULL asks the backend to create one.
  void *context;
} cze_native_device;

// How to create a backend.
typedef struct cze_config {
  // `sizeof(cze_config)`.
  size_t struct_size;
  // Devices to adopt, which become devices 0, 1, and so on. The backend never destroys their contexts, which must
  // outlive it and all its lanes and events.
  const struct cze_native_device *devices;
  // 0 takes every GPU of every driver.
  size_t device_count;
  // Not 0: measure each request's time on the device.
  uint32_t profiling;
  // How many events a lane creates whenever it has none free: 1 to 64, or 0 for 64.
  uint32_t event_pool_size;
  // 0, or `CZE_CONFIG_ISOLATE_LINK_PROBES`. Unknown bits are refused.
  uint64_t flags;
} cze_config;

// A half-open box, in elements. Dimension 2 is the fastest.
typedef struct cze_box {
  // The first element.
  uint64_t min[3];
  // One past the last element.
  uint64_t max[3];
} cze_box;

// How one side of a copy holds the boxes.
typedef struct cze_layout {
  // `CZE_LAYOUT_STRIDED` or `CZE_LAYOUT_LINEARIZED`.
  uint32_t kind;
  // Read only if strided.
  struct cze_box allocation;
  // Read only if linearized.
  uint64_t offset_bytes;
} cze_layout;

// One copy request. No byte may be written twice, or both read and written.
typedef struct cze_copy {
  // `sizeof(cze_copy)`.
  size_t struct_size;
  // Device, pinned or pageable memory.
  const void *source;
  // How the source holds the boxes.
  struct cze_layout source_layout;
  // Likewise.
  void *dest;
  // How the destination holds the boxes.
  struct cze_layout dest_layout;
  // What to copy. Empty boxes are skipped. A request with nothing to copy still keeps its place in the lane.
  const struct cze_box *boxes;
  // At most 1048576.
  size_t box_count;
  // Bytes per element; not 0.
  size_t element_size;
  // Copies on other lanes, of this device or of a peer, that must finish first. They may be released as soon as the
  // call returns.
  const struct cze_event *const *wait_events;
  // Together with `native_wait_event_count`, at most 4096.
  size_t wait_event_count;
  // `ze_event_handle_t`s that must be signalled first. Do not reset or destroy them until this copy is done.
  void *const *native_wait_events;
  // Their number.
  size_t native_wait_event_count;
  // 0, or any of the `CZE_COPY_*` bits. Unknown bits are refused.
  uint64_t flags;
  // 0, or a number that only copies have which read the same boxes of the same source, with no write to those between
  // the first copy and the last. If they go through the host, they can then share one download.
  uint64_t share_id;
  // For the trace: how long ago the program asked for this copy, if the caller has kept it waiting.
  uint64_t waited_ns;
} cze_copy;

// One contiguous run.
typedef struct cze_run {
  // Its first byte in the source.
  const void *source;
  // Its first byte in the destination.
  void *dest;
  // Its length.
  size_t bytes;
} cze_run;

// Receives one message, which is valid during the call. It may run on any thread that calls the library, on several
// at once, and must neither throw nor call the library.
typedef void (*cze_log_callback)(void *user_data, uint32_t level, const char *message);

// What a device is and what it can do.
typedef struct cze_device_info {
  // Set it to `sizeof(cze_device_info)` before the call.
  size_t struct_size;
  // The driver's name for it, NUL-terminated.
  char name[256];
  // The same in every process on the node.
  uint8_t uuid[16];
  // Its memory.
  uint64_t memory_bytes;
  // The largest allocation that the driver makes unless asked for more, as `cze_alloc_device` does.
  uint64_t max_allocation_bytes;
  // The PCI vendor.
  uint32_t vendor_id;
  // The PCI device.
  uint32_t device_id;
  // Devices with the same number share a driver.
  uint32_t driver;
  // Major, minor and build, packed in 8, 8 and 16 bits.
  uint32_t driver_version;
  // Major and minor, packed in 16 bits each.
  uint32_t api_version;
  // The tiles that it is made of; 1 if it has no sub-devices.
  uint32_t tiles;
  // Engines that run kernels.
  uint32_t compute_engines;
  // Engines that only copy.
  uint32_t copy_engines;
  // The largest work-group.
  uint32_t max_group_size;
  // Whether it shares the host's memory.
  bool integrated;
  // Whether lanes get in-order lists. Otherwise barriers order them.
  bool in_order_lists;
  // Whether the copy kernel is in use. Before the device's first lane or allocation, whether it will be tried.
  bool copy_kernel;
} cze_device_info;

// What a backend has done so far. Only accepted requests count, and the start-up checks do not.
typedef struct cze_counters {
  // Set it to `sizeof(cze_counters)` before the call.
  size_t struct_size;
  // Requests, by `CZE_DIRECTION_*` and `CZE_STRATEGY_*`.
  uint64_t requests[5][4];
  // Bytes, likewise.
  uint64_t bytes[5][4];
  // Requests, by `CZE_FALLBACK_*`.
  uint64_t fallbacks[4];
  // Copy and kernel commands sent to the driver.
  uint64_t commands;
  // Contiguous runs: the commands that copying row by row would have sent.
  uint64_t runs;
  // The most events that the lanes' pools have held at once.
  uint64_t peak_events;
  // Requests, by `CZE_ENGINE_*`. Those that `cze_lane_offer` handed over count for neither.
  uint64_t engines[2];
  // Requests that two peers packed and unpacked.
  uint64_t relayed;
  // Requests that the CPU packed or unpacked.
  uint64_t staged;
  // Requests that `cze_lane_offer` handed over.
  uint64_t handed_back;
  // Requests by size: under 16 bytes, under 256, and so on by sixteen; the last has the rest.
  uint64_t sizes[8];
  // The time spent in submitting. Like the next, it is measured only under `CZE_STATS` or `CZE_TRACE`.
  uint64_t submit_ns;
  // The time from each submission until the request was seen to end, summed.
  uint64_t pending_ns;
  // The requests' device times, summed, if the backend profiles.
  uint64_t device_ns;
  // Requests between GPUs that went through pinned memory.
  uint64_t through_host;
} cze_counters;

// Success.
#define CZE_OK 0

// A null handle or output, a device index out of range, or the like.
#define CZE_ERROR_INVALID_ARGUMENT 1

// A copy request was refused. Nothing was written.
#define CZE_ERROR_INVALID_REQUEST 2

// A `CZE_*` variable has a value that it cannot take.
#define CZE_ERROR_INVALID_SETTING 3

// The Level Zero loader could not be opened.
#define CZE_ERROR_NO_LOADER 4

// The loader found no GPU driver that starts.
#define CZE_ERROR_NO_DRIVER 5

// No GPU is visible to this process.
#define CZE_ERROR_NO_DEVICE 6

// The user may not open the GPU's render node.
#define CZE_ERROR_NO_PERMISSION 7

// Host or device memory ran out.
#define CZE_ERROR_OUT_OF_MEMORY 8

// The copy names the memory of a device that is not a peer.
#define CZE_ERROR_NO_PEER_ACCESS 9

// The device hung or was reset. This lasts.
#define CZE_ERROR_DEVICE_LOST 10

// Any other failure of a driver call.
#define CZE_ERROR_DRIVER 11

// A wait expired. The copy goes on.
#define CZE_ERROR_TIMEOUT 12

// A limit on boxes, waits, lanes or events was reached.
#define CZE_ERROR_LIMIT 13

// The answer does not exist, or not yet.
#define CZE_ERROR_UNAVAILABLE 14

// The process is a forked child, which has no driver.
#define CZE_ERROR_FORKED 15

// The process is exiting, and Level Zero has shut down.
#define CZE_ERROR_TORN_DOWN 16

// A bug in this library.
#define CZE_ERROR_INTERNAL 17

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Reads `CZE_BACKEND`, for a program that has another backend too. It starts nothing. If the value is `off`, it warns
// once of `CZE_STATS` and `CZE_TRACE`, which then have no effect.
cze_status cze_backend_choice(uint32_t *out);

// Fails as `cze_backend_create` would for a bad setting or a missing loader, driver or GPU. It touches no device.
cze_status cze_backend_try_start(void);

// Opens the Level Zero loader and reads the `CZE_*` variables. A NULL `config` takes every GPU, with the defaults.
// Adopted devices have their copy kernel and peer links checked now, and others when they are first used.
cze_status cze_backend_create(const struct cze_config *config, struct cze_backend **out);

// Gives up the handle. Lanes and events stay usable. Memory that was not freed is freed with the last lane.
void cze_backend_destroy(struct cze_backend *backend);

// The number of devices, which is at least 1.
cze_status cze_backend_device_count(const struct cze_backend *backend, uint32_t *out);

// A device's Level Zero handles, which stay the backend's.
cze_status cze_backend_native_device(const struct cze_backend *backend, uint32_t device, struct cze_native_device *out);

// Whether either device may copy to and from the other's memory. A device is its own peer.
cze_status cze_backend_are_peers(const struct cze_backend *backend, uint32_t a, uint32_t b, bool *out);

// Fails unless the device has, in every direction, a way to copy that has passed its probe.
cze_status cze_backend_check_device(const struct cze_backend *backend, uint32_t device);

// Whether kernels that signal events like this `ze_event_handle_t` are known to flush the GPU's cache as they end. If not,
// copies of what they write need `CZE_COPY_UNFLUSHED`. It does not query the event.
cze_status cze_backend_event_flushes(const struct cze_backend *backend,
                                     void *native_event,
                                     bool *out);

// Reports a lost device, now and ever after. It never waits, and is cheap enough for a busy loop.
cze_status cze_backend_check_errors(const struct cze_backend *backend);

// Allocates device memory. `alignment` is a power of two, or 0 for the driver's.
cze_status cze_alloc_device(const struct cze_backend *backend,
                            uint32_t device,
                            size_t size,
                            size_t alignment,
                            void **out);

// Allocates pinned host memory. `alignment` is a power of two, or 0 for the driver's.
cze_status cze_alloc_host(const struct cze_backend *backend, size_t size, size_t alignment, void **out);

// Frees what this backend allocated, which no pending copy may use. NULL is ignored, and any other pointer refused.
cze_status cze_free(const struct cze_backend *backend, void *memory);

// Whether the copy is done and its bytes are visible. It never waits. True and an error are both final. A copy on a lost
// device gives `CZE_ERROR_DEVICE_LOST`, and so does one that waits for such a copy. Nobody can tell whether an engine of
// a lost device still runs, so keep such a copy's memory until the backend is destroyed.
cze_status cze_event_query(const struct cze_event *event,
                           bool *complete);

// Waits until the copy is done. `UINT64_MAX` sets no limit. The message of `CZE_ERROR_TIMEOUT` names the copy.
cze_status cze_event_wait(const struct cze_event *event, uint64_t timeout_ns);

// The time on the device from the start of the request's first command to the end of its last. For a request that two
// peers share, it is the sum of their times.
// `CZE_ERROR_UNAVAILABLE` if the backend does not profile, or the copy is not complete.
cze_status cze_event_device_time(const struct cze_event *event, uint64_t *nanoseconds);

// The `ze_event_handle_t`. Keep `event` for as long as any command of yours waits for it.
// Ask about it only through `event`: Intel's driver can crash if two threads query one handle at once.
cze_status cze_event_native(const struct cze_event *event, void **out);

// A second handle to the same event, to be released by itself.
cze_status cze_event_retain(const struct cze_event *event, struct cze_event **out);

// Gives up the handle. This is legal while the copy is pending, and never waits.
void cze_event_release(struct cze_event *event);

// Opens a lane on a device. A device's first lane or allocation checks its kernel, and its links to the others in use.
cze_status cze_lane_create(const struct cze_backend *backend, uint32_t device, struct cze_lane **out);

// Opens a lane in the caller's `ze_context_handle_t`, so that it can exchange events with that context's queues. The
// context must outlive the backend, the lane and its events. NULL means the device's own.
cze_status cze_lane_create_in_context(const struct cze_backend *backend,
                                      uint32_t device,
                                      void *context,
                                      struct cze_lane **out);

// Submits a copy, and returns without waiting for it. It keeps no pointer into the request, but the memory to be copied
// must stay valid until the copy is done. `out` may be NULL if no event is wanted.
//
// With pageable memory, or with that of a GPU which is no peer, the copy goes through pinned buffers. The call then first
// waits for all that the copy follows, and returns when the last piece is under way; docs/guarantees.md has more.
//
// A refused request writes nothing. If the driver fails half-way, part of the destination may be written. The call then
// waits up to `CZE_TIMEOUT_MS` for the accepted commands to end, and `cze_commands_may_run` tells if they did not.
cze_status cze_lane_copy(struct cze_lane *lane,
                         const struct cze_copy *copy,
                         struct cze_event **out);

// Refuses a request as `cze_lane_copy` would, and copies nothing. It tells whether that call would wait for all that the
// copy follows.
cze_status cze_lane_check(struct cze_lane *lane,
                          const struct cze_copy *copy,
                          bool *waits);

// For a caller with an in-order queue of its own, such as SYCL's. If that queue would copy the request at no greater cost,
// and so save an exchange of events, this counts the request and gives its run: copy that yourself.
// Otherwise `out->bytes` is 0, nothing has happened, and the request is for `cze_lane_copy`.
cze_status cze_lane_offer(struct cze_lane *lane,
                          const struct cze_copy *copy,
                          struct cze_run *out);

// Waits for the lane's copies for as long as each takes less than `CZE_TIMEOUT_MS`, then gives up the handle. Its
// events stay usable. If a copy takes longer, this logs a warning and returns with it pending: to free memory
// safely, wait for the last event instead.
void cze_lane_destroy(struct cze_lane *lane);

// Sends the process's messages up to `max_level` to `callback`. NULL sends them to standard error again, under
// `CZE_LOG`. When this returns, the previous callback is no longer running.
cze_status cze_set_log_callback(cze_log_callback callback, void *user_data, uint32_t max_level);

// Fills in a device's facts.
cze_status cze_backend_device_info(const struct cze_backend *backend, uint32_t device, struct cze_device_info *out);

// Fills in the counters.
cze_status cze_backend_counters(const struct cze_backend *backend, struct cze_counters *out);

// Writes why two devices are not peers, or "" if they are. The text is cut to fit `size` bytes with its NUL.
cze_status cze_backend_why_not_peers(const struct cze_backend *backend,
                                     uint32_t a,
                                     uint32_t b,
                                     char *text,
                                     size_t size);

// Writes one line for the oldest unfinished request of each lane, oldest first: device, direction, shape and age.
// "" if nothing is pending. The text is cut to fit `size` bytes with its NUL.
cze_status cze_backend_describe_pending(const struct cze_backend *backend, char *text, size_t size);

// The message of this thread's last failed call, or "" if none has failed. The next failure overwrites it.
const char *cze_last_error(void);

// Whether this thread's last failed call was about a copy that failed, and whose commands may still run. If so, keep that
// copy's memory and native wait events. A query of its event says so again, until the commands are seen to have ended.
bool cze_commands_may_run(void);

// The library's version, as "major.minor.patch".
const char *cze_version(void);

// Whether `CZE_TRACE` or `CZE_STATS` is on. If neither is, there is no need to watch anything.
cze_status cze_backend_is_timed(const struct cze_backend *backend, bool *out);

// Puts a kernel of `items` work-items into the trace, in the lane's row. Call it when the kernel has been submitted to
// the queue that goes with the lane. It gives NULL if there is no trace.
cze_status cze_lane_watch_kernel(struct cze_lane *lane, uint64_t items, struct cze_watch **out);

// The same with the kernel's name, and with how long ago the program asked for it.
cze_status cze_lane_watch_named_kernel(struct cze_lane *lane,
                                       uint64_t items,
                                       const char *name,
                                       uint64_t waited_ns,
                                       struct cze_watch **out);

// Puts work on the host into the trace. Call it when the program asks for that work. `device` is the one whose memory it
// concerns, or any number past the last. It gives NULL if there is no trace.
cze_status cze_backend_watch_host(const struct cze_backend *backend,
                                  uint32_t work,
                                  uint32_t device,
                                  uint64_t bytes,
                                  struct cze_watch **out);

// Gives the watch for the run that `cze_lane_offer` gave last, so that its end is counted and traced. It gives NULL if
// the backend is not timed, or if that watch has been taken.
cze_status cze_lane_watch_run(struct cze_lane *lane, struct cze_watch **out);

// Reports that the work has just been seen to end, and gives up the handle. Any thread may call it, also after the lane
// is gone. NULL is ignored.
void cze_watch_end(struct cze_watch *watch, uint64_t device_ns);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* CELERITY_ZE_H */

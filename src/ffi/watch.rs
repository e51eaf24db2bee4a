//! The caller's own kernels and copies, in traces and statistics.

use super::boundary::{answer, guard};
use super::{cze_backend, cze_lane, cze_status};
use crate::queue::Watch;

/// A kernel or a run on the caller's own queue, whose end the caller will report.
pub struct cze_watch(Watch);

/// For `cze_watch_end`, if the time on the device is not known.
pub const CZE_NO_DEVICE_TIME: u64 = 0;

fn into_handle(watch: Option<Watch>) -> *mut cze_watch {
    watch.map_or(std::ptr::null_mut(), |watch| Box::into_raw(Box::new(cze_watch(watch))))
}

/// Whether `CZE_TRACE` or `CZE_STATS` is on. If neither is, there is no need to watch anything.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_backend_is_timed(backend: *const cze_backend, out: *mut bool) -> cze_status {
    // SAFETY: the ABI's contract.
    unsafe { answer(backend, "backend", out, |backend| Ok(backend.0.is_timed())) }
}

/// Puts a kernel of `items` work-items into the trace, in the lane's row. Call it when the kernel has been submitted to
/// the queue that goes with the lane. It gives NULL if there is no trace.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_lane_watch_kernel(
    lane: *mut cze_lane,
    items: u64,
    out: *mut *mut cze_watch,
) -> cze_status {
    // SAFETY: the ABI's contract.
    unsafe { answer(lane, "lane", out, |lane| Ok(into_handle(lane.0.watch_kernel(items)))) }
}

/// Gives the watch for the run that `cze_lane_offer` gave last, so that its end is counted and traced. It gives NULL if
/// the backend is not timed, or if that watch has been taken.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_lane_watch_run(lane: *mut cze_lane, out: *mut *mut cze_watch) -> cze_status {
    // SAFETY: the ABI's contract.
    unsafe { answer(lane, "lane", out, |lane| Ok(into_handle(lane.0.watch_run()))) }
}

/// Reports that the work has just been seen to end, and gives up the handle. Any thread may call it, also after the lane
/// is gone. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_watch_end(watch: *mut cze_watch, device_ns: u64) {
    guard(|| {
        if !watch.is_null() {
            // SAFETY: the ABI's contract: the handle came from `into_handle`, and this is its last use.
            unsafe { Box::from_raw(watch) }.0.end((device_ns != CZE_NO_DEVICE_TIME).then_some(device_ns));
        }
        Ok(())
    });
}

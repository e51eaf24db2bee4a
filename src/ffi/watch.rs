//! The caller's own kernels and copies, in traces and statistics.

use super::boundary::{answer, borrow, guard, invalid};
use super::{cze_backend, cze_lane, cze_status};
use crate::plan::trace::HostWork;
use crate::queue::Watch;
use std::ffi::{CStr, c_char};

/// A kernel, a run or host work of the caller's own, whose end the caller will report.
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
    unsafe { cze_lane_watch_named_kernel(lane, items, c"".as_ptr(), 0, out) }
}

/// The same with the kernel's name, and with how long ago the program asked for it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_lane_watch_named_kernel(
    lane: *mut cze_lane,
    items: u64,
    name: *const c_char,
    waited_ns: u64,
    out: *mut *mut cze_watch,
) -> cze_status {
    // SAFETY: the ABI's contract.
    unsafe {
        answer(lane, "lane", out, |lane| {
            let name = borrow(name, "name").map(|_| CStr::from_ptr(name))?.to_string_lossy();
            Ok(into_handle(lane.0.watch_kernel(items, &name, waited_ns)))
        })
    }
}

/// For `cze_backend_watch_host`: memory is allocated.
pub const CZE_HOST_ALLOCATION: u32 = 0;
/// It is freed.
pub const CZE_HOST_FREE: u32 = 1;
/// The CPU copies between two places in host memory.
pub const CZE_HOST_COPY: u32 = 2;
/// The CPU runs a task of the program's.
pub const CZE_HOST_TASK: u32 = 3;

/// Puts work on the host into the trace. Call it when the program asks for that work. `device` is the one whose memory it
/// concerns, or any number past the last. It gives NULL if there is no trace.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_backend_watch_host(
    backend: *const cze_backend,
    work: u32,
    device: u32,
    bytes: u64,
    out: *mut *mut cze_watch,
) -> cze_status {
    let watch = |backend: &cze_backend| {
        let known = [HostWork::Allocation, HostWork::Free, HostWork::Copy, HostWork::Task].get(work as usize);
        let work = *known.ok_or_else(|| invalid(format!("{work} is no kind of work; use one of CZE_HOST_*")))?;
        let device = Some(device as usize).filter(|&device| device < backend.0.device_count());
        Ok(into_handle(backend.0.watch_host(work, device, bytes)))
    };
    // SAFETY: the ABI's contract.
    unsafe { answer(backend, "backend", out, watch) }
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

//! Events.

use super::boundary::{guard, invalid, output};
use super::cze_status;
use crate::{Error, ErrorKind, Event, Result};
use std::ffi::c_void;
use std::time::Duration;

/// Tells when a request is done.
pub struct cze_event {
    _opaque: [u8; 0],
}

/// # Safety
/// Each handle is null or live.
pub(super) unsafe fn borrow_all(handles: &[*const cze_event]) -> Result<&[Event]> {
    if handles.iter().any(|handle| handle.is_null()) {
        return Err(invalid("an event is null".into()));
    }
    // SAFETY: each handle holds the bits of a live `Event`, and a shared slice drops none.
    Ok(unsafe { std::slice::from_raw_parts(handles.as_ptr().cast(), handles.len()) })
}

/// A handle is the event itself, so that handing one out needs no allocation.
pub(super) fn into_handle(event: Event) -> *mut cze_event {
    // SAFETY: an `Event` is one `Arc` of a sized type, so one pointer; `transmute` checks the size.
    unsafe { std::mem::transmute(event) }
}

/// # Safety
/// `event` is null or live, and `out` is null or writable.
unsafe fn ask<T>(event: *const cze_event, out: *mut T, question: impl FnOnce(&Event) -> Result<T>) -> cze_status {
    guard(|| {
        // SAFETY: the caller's promise.
        unsafe { output(out)?.write(question(&borrow_all(&[event])?[0])?) };
        Ok(())
    })
}

/// Whether the copy is done and its bytes are visible. It never waits. True and an error are both final. A copy on a lost
/// device gives `CZE_ERROR_DEVICE_LOST`, and so does one that waits for such a copy. Nobody can tell whether an engine of
/// a lost device still runs, so keep such a copy's memory until the backend is destroyed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_event_query(event: *const cze_event, complete: *mut bool) -> cze_status {
    // SAFETY: the ABI's contract.
    unsafe { ask(event, complete, Event::is_complete) }
}

/// Waits until the copy is done. `UINT64_MAX` sets no limit. The message of `CZE_ERROR_TIMEOUT` names the copy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_event_wait(event: *const cze_event, timeout_ns: u64) -> cze_status {
    // SAFETY: the ABI's contract.
    unsafe { ask(event, &mut (), |event| event.wait(Duration::from_nanos(timeout_ns))) }
}

/// The time on the device from the start of the request's first command to the end of its last. For a request that two
/// peers share, it is the sum of their times.
/// `CZE_ERROR_UNAVAILABLE` if the backend does not profile, or the copy is not complete.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_event_device_time(event: *const cze_event, nanoseconds: *mut u64) -> cze_status {
    let off = || Error::new(ErrorKind::Unavailable, "there is no device time, since cze_config.profiling is off");
    // SAFETY: the ABI's contract.
    unsafe { ask(event, nanoseconds, |event| Ok(event.device_time()?.ok_or_else(off)?.as_nanos() as u64)) }
}

/// The `ze_event_handle_t`. Keep `event` for as long as any command of yours waits for it.
/// Ask about it only through `event`: Intel's driver can crash if two threads query one handle at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_event_native(event: *const cze_event, out: *mut *mut c_void) -> cze_status {
    // SAFETY: the ABI's contract.
    unsafe { ask(event, out, |event| Ok(event.native().0 as *mut c_void)) }
}

/// A second handle to the same event, to be released by itself.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_event_retain(event: *const cze_event, out: *mut *mut cze_event) -> cze_status {
    // SAFETY: the ABI's contract.
    unsafe { ask(event, out, |event| Ok(into_handle(event.clone()))) }
}

/// Gives up the handle. This is legal while the copy is pending, and never waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_event_release(event: *mut cze_event) {
    guard(|| {
        if !event.is_null() {
            // SAFETY: the ABI's contract: the handle came from `into_handle`, and this is its last use.
            drop(unsafe { std::mem::transmute::<*mut cze_event, Event>(event) });
        }
        Ok(())
    });
}

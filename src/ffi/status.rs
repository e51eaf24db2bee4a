//! Status codes, the last error and the version.

use crate::{Error, ErrorKind};
use std::cell::Cell;
use std::ffi::c_char;

/// `CZE_OK`, or one of the `CZE_ERROR_*` codes. The numbers never change; later versions may add more.
pub type cze_status = i32;

/// Success.
pub const CZE_OK: cze_status = 0;
/// A null handle or output, a device index out of range, or the like.
pub const CZE_ERROR_INVALID_ARGUMENT: cze_status = 1;
/// A copy request was refused. Nothing was written.
pub const CZE_ERROR_INVALID_REQUEST: cze_status = 2;
/// A `CZE_*` variable has a value that it cannot take.
pub const CZE_ERROR_INVALID_SETTING: cze_status = 3;
/// The Level Zero loader could not be opened.
pub const CZE_ERROR_NO_LOADER: cze_status = 4;
/// The loader found no GPU driver that starts.
pub const CZE_ERROR_NO_DRIVER: cze_status = 5;
/// No GPU is visible to this process.
pub const CZE_ERROR_NO_DEVICE: cze_status = 6;
/// The user may not open the GPU's render node.
pub const CZE_ERROR_NO_PERMISSION: cze_status = 7;
/// Host or device memory ran out.
pub const CZE_ERROR_OUT_OF_MEMORY: cze_status = 8;
/// The copy names the memory of a device that is not a peer.
pub const CZE_ERROR_NO_PEER_ACCESS: cze_status = 9;
/// The device hung or was reset. This lasts.
pub const CZE_ERROR_DEVICE_LOST: cze_status = 10;
/// Any other failure of a driver call.
pub const CZE_ERROR_DRIVER: cze_status = 11;
/// A wait expired. The copy goes on.
pub const CZE_ERROR_TIMEOUT: cze_status = 12;
/// A limit on boxes, waits, lanes or events was reached.
pub const CZE_ERROR_LIMIT: cze_status = 13;
/// The answer does not exist, or not yet.
pub const CZE_ERROR_UNAVAILABLE: cze_status = 14;
/// The process is a forked child, which has no driver.
pub const CZE_ERROR_FORKED: cze_status = 15;
/// The process is exiting, and Level Zero has shut down.
pub const CZE_ERROR_TORN_DOWN: cze_status = 16;
/// A bug in this library.
pub const CZE_ERROR_INTERNAL: cze_status = 17;

const MESSAGE_CAPACITY: usize = 2048;

thread_local! {
    // An array has no destructor, so it is still there when `atexit` handlers run.
    static LAST_ERROR: Cell<[u8; MESSAGE_CAPACITY]> = const { Cell::new([0; MESSAGE_CAPACITY]) };
    static COMMANDS_MAY_RUN: Cell<bool> = const { Cell::new(false) };
}

/// Keeps the message for `cze_last_error`, and returns the code.
pub(super) fn report(error: &Error) -> cze_status {
    let mut message = [0; MESSAGE_CAPACITY];
    write_text(&error.to_string(), &mut message);
    LAST_ERROR.set(message);
    COMMANDS_MAY_RUN.set(error.commands_may_run());
    match error.kind() {
        ErrorKind::InvalidArgument => CZE_ERROR_INVALID_ARGUMENT,
        ErrorKind::InvalidRequest => CZE_ERROR_INVALID_REQUEST,
        ErrorKind::InvalidSetting => CZE_ERROR_INVALID_SETTING,
        ErrorKind::NoLoader => CZE_ERROR_NO_LOADER,
        ErrorKind::NoDriver => CZE_ERROR_NO_DRIVER,
        ErrorKind::NoDevice => CZE_ERROR_NO_DEVICE,
        ErrorKind::NoPermission => CZE_ERROR_NO_PERMISSION,
        ErrorKind::OutOfMemory => CZE_ERROR_OUT_OF_MEMORY,
        ErrorKind::NoPeerAccess => CZE_ERROR_NO_PEER_ACCESS,
        ErrorKind::DeviceLost => CZE_ERROR_DEVICE_LOST,
        ErrorKind::Driver => CZE_ERROR_DRIVER,
        ErrorKind::Timeout => CZE_ERROR_TIMEOUT,
        ErrorKind::Limit => CZE_ERROR_LIMIT,
        ErrorKind::Unavailable => CZE_ERROR_UNAVAILABLE,
        ErrorKind::Forked => CZE_ERROR_FORKED,
        ErrorKind::TornDown => CZE_ERROR_TORN_DOWN,
        ErrorKind::Internal => CZE_ERROR_INTERNAL,
    }
}

/// Writes as many whole characters as fit, and a NUL.
pub(super) fn write_text(text: &str, buffer: &mut [u8]) {
    if let Some(room) = buffer.len().checked_sub(1) {
        let length = (0..=text.len().min(room)).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
        buffer[..length].copy_from_slice(&text.as_bytes()[..length]);
        buffer[length] = 0;
    }
}

/// The message of this thread's last failed call, or "" if none has failed. The next failure overwrites it.
#[unsafe(no_mangle)]
pub extern "C" fn cze_last_error() -> *const c_char {
    LAST_ERROR.with(|message| message.as_ptr().cast_const().cast())
}

/// Whether this thread's last failed call was about a copy that failed, and whose commands may still run. If so, keep that
/// copy's memory and native wait events. A query of its event says so again, until the commands are seen to have ended.
#[unsafe(no_mangle)]
pub extern "C" fn cze_commands_may_run() -> bool {
    COMMANDS_MAY_RUN.get()
}

/// The library's version, as "major.minor.patch".
#[unsafe(no_mangle)]
pub extern "C" fn cze_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

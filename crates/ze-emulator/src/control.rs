//! Two functions with which a test steers the emulator and looks inside it. Find them with `dlsym`.
#![allow(non_snake_case)]

use crate::entry::GATE;
use crate::{faults, lock, pointers, report, state};
use std::ffi::c_char;

/// Applies faults written as in `ZE_EMULATOR_FAULTS`. Returns whether all were understood.
///
/// # Safety
/// `list` is NUL-terminated.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zeEmulatorInject(list: *const c_char) -> bool {
    // SAFETY: the caller's promise.
    faults::apply(&unsafe { pointers::string(list) }).inspect_err(|error| report::say(format_args!("{error}"))).is_ok()
}

/// A figure by name: `reports`, `objects`, `queued`, or the sum of the counts whose names match a pattern with at
/// most one `*`, such as `zeCommandListAppend*`.
///
/// # Safety
/// `name` is NUL-terminated.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zeEmulatorCount(name: *const c_char) -> u64 {
    // SAFETY: the caller's promise.
    match unsafe { pointers::string(name) }.as_str() {
        "reports" => report::reports(),
        "objects" => state::get().live_objects().iter().map(|(_, count)| *count as u64).sum(),
        "queued" => state::get().streams.values().map(|stream| stream.len() as u64).sum(),
        pattern => {
            let matches = |name: &str| {
                pattern
                    .split_once('*')
                    .map_or(name == pattern, |(head, tail)| name.starts_with(head) && name.ends_with(tail))
            };
            lock(&GATE).counts.iter().filter(|(name, _)| matches(name)).map(|(_, count)| count).sum()
        }
    }
}

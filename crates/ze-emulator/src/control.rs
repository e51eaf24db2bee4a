//! Two functions with which a test steers the emulator and looks inside it. Find them with `dlsym`.
#![allow(non_snake_case)]

use crate::api::HOST_IMPORT_FUNCTIONS;
use crate::entry::{GATE, matches};
use crate::tables::TABLES;
use crate::{inject, lock, pointers, report, state};
use std::ffi::c_char;

const OTHER_COUNTS: [&str; 6] = [
    "blocked",
    "compilations",
    "injected",
    "peer-commands",
    "launches-on-ordinary-memory",
    "copies-of-ordinary-memory",
];

/// Applies faults written as in `ZE_EMULATOR_FAULTS`. Returns whether all were understood.
///
/// # Safety
/// `list` is NUL-terminated.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zeEmulatorInject(list: *const c_char) -> bool {
    // SAFETY: the caller's promise.
    inject::apply(&unsafe { pointers::string(list) }).inspect_err(|error| report::say(format_args!("{error}"))).is_ok()
}

/// A figure by name: `reports`, `objects`, `lists`, `queued`, `host-bytes`, or the sum of the counts whose names match a
/// pattern such as `zeCommandListAppend*`. A name that fits nothing is reported as misuse, and gives `u64::MAX`.
///
/// # Safety
/// `name` is NUL-terminated.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zeEmulatorCount(name: *const c_char) -> u64 {
    // SAFETY: the caller's promise.
    match unsafe { pointers::string(name) }.as_str() {
        "reports" => report::reports(),
        "objects" => state::get().live_objects().iter().map(|(_, count)| *count as u64).sum(),
        "lists" => {
            state::get().live_objects().iter().filter(|(kind, _)| *kind == "List").map(|(_, count)| *count as u64).sum()
        }
        "queued" => state::get().streams.values().map(|stream| stream.len() as u64).sum(),
        "host-bytes" => {
            let state = state::get();
            let pinned = state.allocations.values().filter(|allocation| allocation.device.is_none());
            pinned.map(|allocation| allocation.mapping.bytes.len() as u64).sum()
        }
        pattern if !can_be_counted(pattern) => {
            report::complain(format_args!("zeEmulatorCount: {pattern:?} names no function and no figure"));
            u64::MAX
        }
        pattern => lock(&GATE).counts.iter().filter(|(name, _)| matches(pattern, name)).map(|(_, count)| count).sum(),
    }
}

fn can_be_counted(pattern: &str) -> bool {
    let functions = TABLES.iter().flat_map(|(_, entries)| entries.iter().map(|(_, function, _)| *function));
    functions.chain(HOST_IMPORT_FUNCTIONS.map(|(name, _)| name)).chain(OTHER_COUNTS).any(|name| matches(pattern, name))
}

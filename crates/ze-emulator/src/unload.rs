//! The leak check at exit.

use crate::report::{self, is_forked_child, reports, say};
use crate::{entry, lock, state, variable};

/// What a program exits with under `ZE_EMULATOR_STRICT` if there was a report.
const STRICT_EXIT_STATUS: i32 = 86;

/// Runs after every `atexit` handler, so that those may still release things.
extern "C" fn at_unload() {
    if is_forked_child() {
        return;
    }
    let (counts, torn_down) = {
        let gate = lock(&entry::GATE);
        (gate.counts.clone(), gate.torn_down)
    };
    if counts.is_empty() {
        return;
    }
    let is_on = |name| variable(name).is_some_and(|value| crate::machine::switch(&value) == Some(true));
    if is_on("ZE_EMULATOR_COUNTS") {
        counts.iter().for_each(|(name, count)| say(format_args!("count: {name} {count}")));
    }
    if !torn_down {
        for (kind, count) in state::get().live_objects().into_iter().filter(|(_, count)| *count > 0) {
            report::leak(count, kind);
        }
    }
    if reports() > 0 && is_on("ZE_EMULATOR_STRICT") {
        // SAFETY: flushing every stream and leaving have no preconditions.
        unsafe {
            libc::fflush(std::ptr::null_mut());
            libc::_exit(STRICT_EXIT_STATUS);
        }
    }
}

// SAFETY: .fini_array holds pointers to functions of this type, which the dynamic linker calls once.
#[unsafe(link_section = ".fini_array")]
#[used]
static AT_UNLOAD: extern "C" fn() = at_unload;

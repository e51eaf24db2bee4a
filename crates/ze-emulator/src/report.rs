//! Reports of misuse and of leaks.

use std::fmt::Arguments;
use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

static REPORTS: AtomicU64 = AtomicU64::new(0);
static FORKED: AtomicBool = AtomicBool::new(false);

pub fn say(message: Arguments) {
    let _ = std::io::stderr().write_all(format!("ze-emulator: {message}\n").as_bytes());
}

pub fn complain(message: Arguments) {
    REPORTS.fetch_add(1, Relaxed);
    say(format_args!("MISUSE: {message}"));
}

pub fn leak(count: usize, kind: &str) {
    REPORTS.fetch_add(1, Relaxed);
    say(format_args!("LEAK: {count} x {kind}"));
}

pub fn reports() -> u64 {
    REPORTS.load(Relaxed)
}

pub fn watch_for_fork() {
    extern "C" fn in_child() {
        FORKED.store(true, Relaxed);
    }
    // SAFETY: the handler only stores to an atomic, which is async-signal-safe.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

pub fn is_forked_child() -> bool {
    FORKED.load(Relaxed)
}

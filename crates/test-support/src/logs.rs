//! Keeps the library's messages for the test to look at.

use std::sync::Mutex;

static MESSAGES: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Capture;

impl log::Log for Capture {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        MESSAGES.lock().unwrap().push(format!("{}: {}", record.level(), record.args()));
    }

    fn flush(&self) {}
}

pub(crate) fn capture() {
    // A test of the C ABI's logger must find the place free.
    if std::env::var_os("TEST_OWN_LOGGER").is_none() {
        log::set_logger(&Capture).unwrap();
        log::set_max_level(log::LevelFilter::Info);
    }
}

/// Every message so far, one to a line, each after its level.
pub fn all() -> String {
    MESSAGES.lock().unwrap().join("\n")
}

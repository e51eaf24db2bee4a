//! Sends the library's log to standard error, or to the caller.

use super::boundary::{guard, invalid};
use super::cze_status;
use log::{LevelFilter, Log, Metadata, Record};
use once_cell::sync::Lazy;
use std::ffi::{CString, c_char, c_void};
use std::sync::{PoisonError, RwLock};

/// A log level: something failed.
pub const CZE_LOG_ERROR: u32 = 1;
/// Something is slower than it should be, or may be stuck.
pub const CZE_LOG_WARN: u32 = 2;
/// Devices and peers, at start-up.
pub const CZE_LOG_INFO: u32 = 3;
/// Every request, with its shape and strategy.
pub const CZE_LOG_DEBUG: u32 = 4;
/// Everything.
pub const CZE_LOG_TRACE: u32 = 5;

/// Receives one message, which is valid during the call. It may run on any thread that calls the library, on several
/// at once, and must neither throw nor call the library.
pub type cze_log_callback = Option<unsafe extern "C" fn(user_data: *mut c_void, level: u32, message: *const c_char)>;

struct Route {
    callback: cze_log_callback,
    user_data: usize,
    stderr_level: LevelFilter,
}

struct Logger {
    route: RwLock<Route>,
    stderr: env_logger::Logger,
}

/// `None` in a Rust program that has a logger of its own, which then gets our messages.
static LOGGER: Lazy<Option<&Logger>> = Lazy::new(|| {
    static OURS: Lazy<Logger> = Lazy::new(|| Logger {
        route: RwLock::new(Route { callback: None, user_data: 0, stderr_level: LevelFilter::Warn }),
        stderr: env_logger::Builder::new().filter_level(LevelFilter::Trace).build(),
    });
    log::set_logger(&*OURS).ok().map(|()| &*OURS)
});

impl Log for Logger {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn log(&self, record: &Record) {
        // Held during the call, so that replacing the callback waits for it.
        let route = self.route.read().unwrap_or_else(PoisonError::into_inner);
        let Some(callback) = route.callback else { return self.stderr.log(record) };
        let message = CString::new(record.args().to_string().replace('\0', " ")).unwrap_or_default();
        // SAFETY: whoever set the callback vouches for it and its data until it is replaced.
        unsafe { callback(route.user_data as *mut c_void, record.level() as u32, message.as_ptr()) };
    }

    fn flush(&self) {}
}

pub(super) fn log_to_stderr_by_default(level: LevelFilter) {
    if let Some(logger) = *LOGGER {
        let mut route = logger.route.write().unwrap_or_else(PoisonError::into_inner);
        route.stderr_level = level;
        if route.callback.is_none() {
            log::set_max_level(level);
        }
    }
}

/// Sends the process's messages up to `max_level` to `callback`. NULL sends them to standard error again, under
/// `CZE_LOG`. When this returns, the previous callback is no longer running.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_set_log_callback(
    callback: cze_log_callback,
    user_data: *mut c_void,
    max_level: u32,
) -> cze_status {
    guard(|| {
        let level = LevelFilter::iter().nth(max_level as usize);
        let level =
            level.ok_or_else(|| invalid(format!("{max_level} is not a log level; use 0 or one of CZE_LOG_*")))?;
        let logger =
            LOGGER.ok_or_else(|| invalid("this Rust program has its own logger, which gets the messages".into()))?;
        let mut route = logger.route.write().unwrap_or_else(PoisonError::into_inner);
        (route.callback, route.user_data) = (callback, user_data as usize);
        log::set_max_level(if callback.is_some() { level } else { route.stderr_level });
        Ok(())
    })
}

//! A clock that is cheap enough for every submission and every turn of a busy loop.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// Monotonic time, good to a few milliseconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timestamp(u64);

impl Timestamp {
    pub fn now() -> Self {
        Self::read(libc::CLOCK_MONOTONIC_COARSE)
    }

    /// On the same scale, at several times the cost.
    pub fn precise() -> Self {
        Self::read(libc::CLOCK_MONOTONIC)
    }

    pub fn nanoseconds_since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    fn read(clock: libc::clockid_t) -> Self {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the output is a local.
        unsafe { libc::clock_gettime(clock, &mut time) };
        Self(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
    }

    pub fn elapsed(self) -> Duration {
        Duration::from_nanos(Self::now().nanoseconds_since(self))
    }
}

/// Lets one thread through per interval, and makes none wait.
#[derive(Debug)]
pub(crate) struct Throttle {
    interval: u64,
    next: AtomicU64,
}

impl Throttle {
    pub const fn new(interval: Duration) -> Self {
        Self { interval: interval.as_nanos() as u64, next: AtomicU64::new(0) }
    }

    pub fn claim(&self, now: Timestamp) -> bool {
        let next = self.next.load(Relaxed);
        now.0 >= next && self.next.compare_exchange(next, now.0 + self.interval, Relaxed, Relaxed).is_ok()
    }
}

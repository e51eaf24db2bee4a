//! A clock that is cheap enough for every submission and every turn of a busy loop, and the one way to wait.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// A wait polls without a pause for this long, so that short ones end promptly.
const SPIN: Duration = Duration::from_millis(2);
/// After that it sleeps for this share of the time that it has taken so far, up to the longest nap.
const NAP_DIVISOR: u32 = 64;
const LONGEST_NAP: Duration = Duration::from_millis(1);

/// Polls until the answer is yes or the time is up. Intel's driver would spin for the whole of a wait, and would wait
/// on a lost device for ever.
pub(crate) fn wait_until<E>(timeout: Duration, mut poll: impl FnMut() -> Result<bool, E>) -> Result<bool, E> {
    let start = Instant::now();
    loop {
        let waited = start.elapsed();
        if poll()? {
            return Ok(true);
        }
        if waited >= timeout {
            return Ok(false);
        }
        if waited > SPIN {
            std::thread::sleep((waited / NAP_DIVISOR).min(LONGEST_NAP));
        }
    }
}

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

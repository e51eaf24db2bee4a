//! What every layer uses: errors, settings, the clock, counters, and the words for a request.

pub mod clock;
pub mod counters;
pub mod error;
pub mod journal;
pub mod pool;
pub mod process;
pub mod settings;
pub mod sides;
pub mod words;

use std::sync::{Mutex, MutexGuard, PoisonError, atomic};

/// A panic has been reported once, at the boundary. Cleaning up after it must not panic again.
#[inline(always)]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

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

use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError, atomic};
use std::time::Duration;

/// A panic has been reported once, at the boundary. Cleaning up after it must not panic again.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Like [`lock`], unless somebody holds it.
pub fn try_lock<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    match mutex.try_lock() {
        Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        outcome => outcome.ok(),
    }
}

/// Like [`lock`], for a short lock that may never be released: in a forked child its holder does not exist, and an exit
/// from a signal handler runs on top of its holder.
pub fn lock_or_give_up<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    poll_lock(mutex, Duration::from_secs(1))
}

/// Like [`try_lock`], again and again for this long.
pub fn poll_lock<T>(mutex: &Mutex<T>, patience: Duration) -> Option<MutexGuard<'_, T>> {
    let mut guard = None;
    let _ = clock::wait_until(patience, || {
        guard = try_lock(mutex);
        Ok::<_, ()>(guard.is_some())
    });
    guard
}

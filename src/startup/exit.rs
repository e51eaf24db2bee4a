//! Keeps an exit from tearing the driver's compiler down under another thread's start-up.
//!
//! A compiler registers exit handlers as it runs, and those come before any of ours. Only the destructors of the
//! exiting thread's locals come sooner.

use crate::base::process::is_forked_child;
use crate::base::{lock, lock_or_give_up};
use std::cell::Cell;
use std::sync::{Condvar, Mutex};
use std::time::Duration;

static UNDER_WAY: Mutex<usize> = Mutex::new(0);
static NONE_LEFT: Condvar = Condvar::new();

/// Lives as long as a build or a probe may be running.
pub(crate) struct StartingUp(());

impl StartingUp {
    pub fn now() -> Self {
        *lock(&UNDER_WAY) += 1;
        Self(())
    }
}

impl Drop for StartingUp {
    fn drop(&mut self) {
        let mut under_way = lock(&UNDER_WAY);
        *under_way -= 1;
        if *under_way == 0 {
            NONE_LEFT.notify_all();
        }
    }
}

struct Patience(Cell<Duration>);

impl Drop for Patience {
    fn drop(&mut self) {
        if !is_forked_child()
            && let Some(under_way) = lock_or_give_up(&UNDER_WAY)
        {
            drop(NONE_LEFT.wait_timeout_while(under_way, self.0.get(), |under_way| *under_way > 0));
        }
    }
}

/// From now on, this thread's end waits up to that long for the start-ups that are under way.
pub(crate) fn await_start_ups_at_exit(timeout: Duration) {
    thread_local!(static AT_END: Patience = const { Patience(Cell::new(Duration::ZERO)) });
    // A call from an exit handler finds it gone.
    let _ = AT_END.try_with(|patience| patience.0.set(timeout));
}

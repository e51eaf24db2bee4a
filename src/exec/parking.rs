//! Closes lanes in bounded time, without ever destroying a list under running commands.

use super::Runner;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::{lock, process};
use crate::queue::Timeline;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// How many parked lanes are looked at when another opens or closes. All of them would make that quadratic.
const SWEPT_IN_PASSING: usize = 2;

/// Holds the lanes that were closed while their device was stuck.
#[derive(Debug)]
pub(crate) struct Parking {
    runners: Mutex<VecDeque<Runner>>,
    /// For each device, when a lane last used up its time in closing.
    timeouts: Mutex<HashMap<usize, Instant>>,
    timeout: Duration,
}

impl Runner {
    /// Waits for as long as each request takes less than `patience`. `Ok` means that the lane may be destroyed.
    fn drain(&mut self, patience: Duration) -> Result<()> {
        let mut last_error = self.pay_debt().err();
        while let Some(next) =
            self.timeline.next_event().filter(|_| !self.has_debt() || self.timeline.can_move().is_err())
        {
            match next.wait_for(patience) {
                Err(error) if matches!(error.kind(), ErrorKind::Timeout | ErrorKind::TornDown) => return Err(error),
                outcome => last_error = outcome.err().or(last_error),
            }
        }
        self.timeline.await_remains(patience);
        let unknown =
            || Error::new(ErrorKind::Unavailable, "the commands of a failed copy are not known to have ended");
        if self.timeline.is_over() {
            Ok(())
        } else {
            Err(last_error.or(self.timeline.can_move().err()).unwrap_or_else(unknown))
        }
    }
}

impl Parking {
    pub fn new(timeout: Duration) -> Self {
        Self { runners: Mutex::default(), timeouts: Mutex::default(), timeout }
    }

    /// Destroys the lane once it is idle, or parks it if it stops making progress.
    pub fn close(&self, mut runner: Runner) {
        if process::is_forked_child() {
            return std::mem::forget(runner);
        }
        self.sweep_in_passing();
        // A device that has just cost one timeout must not cost another for each of its lanes.
        let device = runner.timeline.device.index;
        let stuck = lock(&self.timeouts).get(&device).is_some_and(|when| when.elapsed() < self.timeout);
        if let Err(error) = runner.drain(if stuck { Duration::ZERO } else { self.timeout }) {
            if !stuck && error.kind() == ErrorKind::Timeout {
                lock(&self.timeouts).insert(device, Instant::now());
            }
            if error.kind() != ErrorKind::TornDown {
                log::warn!(
                    "a lane was closed with copies pending, and keeps its driver objects until they end: {error}"
                );
            }
            lock(&self.runners).push_back(runner);
        }
    }

    /// Like [`Self::close`], for a lane that has had its time already.
    pub fn close_now(&self, mut runner: Runner) {
        if runner.drain(Duration::ZERO).is_err() {
            lock(&self.runners).push_back(runner);
        }
    }

    pub fn sweep_in_passing(&self) {
        self.sweep(SWEPT_IN_PASSING);
    }

    /// Destroys those of the next `most` parked lanes that have become idle. It never waits, so it appends nothing.
    pub fn sweep(&self, most: usize) {
        let Ok(mut runners) = self.runners.try_lock() else { return };
        for _ in 0..most.min(runners.len()) {
            let stuck = runners.pop_front().filter(|runner| !runner.timeline.is_over());
            runners.extend(stuck);
        }
    }

    pub fn len(&self) -> usize {
        lock(&self.runners).len()
    }

    /// None, if another thread is at them.
    pub fn timelines(&self) -> Vec<Arc<Timeline>> {
        self.runners
            .try_lock()
            .map(|runners| runners.iter().map(|runner| runner.timeline.clone()).collect())
            .unwrap_or_default()
    }

    /// Gives the parked lanes one more timeout between them, and leaks what is still stuck then. Returns whether there
    /// was nothing to leak.
    pub fn clear(&mut self) -> bool {
        let (mut runners, start) = (std::mem::take(&mut *lock(&self.runners)), Instant::now());
        runners.retain_mut(|runner| runner.drain(self.timeout.saturating_sub(start.elapsed())).is_err());
        let idle = runners.is_empty();
        runners.into_iter().for_each(std::mem::forget);
        idle
    }
}

impl Drop for Parking {
    fn drop(&mut self) {
        if process::is_forked_child() {
            std::mem::forget(std::mem::take(&mut self.runners));
        }
        self.clear();
    }
}

//! Polling and waiting, and naming what is still pending.

use super::{Entry, Event, State, Timeline};
use crate::base::clock::wait_until;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::words::Summary;
use crate::base::{lock, try_lock};
use std::fmt;
use std::time::Duration;

/// A request that has not finished.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PendingRequest {
    /// The index of the device that runs it.
    pub device: usize,
    /// That device's name.
    pub device_name: String,
    /// What it does.
    pub summary: Summary,
    /// The time since it was submitted.
    pub age: Duration,
}

impl fmt::Display for PendingRequest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { device, device_name, summary, age } = self;
        write!(f, "a {summary}, pending for {:.3} s on device {device} ({device_name})", age.as_secs_f64())
    }
}

impl Event {
    /// Brings its state up to date.
    pub(crate) fn refresh(&self) -> Result<State> {
        // Once a step of a lost device has failed, there is nothing more to learn of it.
        if self.state() == State::Pending || (self.state().may_change() && self.timeline().device.alive().is_ok()) {
            self.timeline().advance()?;
        }
        Ok(self.state())
    }

    /// Whether it is done, or why it failed.
    pub(crate) fn poll(&self) -> Result<bool> {
        self.refresh()?;
        self.0.status.outcome()
    }

    /// The error for an expired wait names the request.
    pub(crate) fn wait_for(&self, timeout: Duration) -> Result<()> {
        if wait_until(timeout, || self.poll())? {
            return Ok(());
        }
        let timeline = self.timeline();
        let ledger = lock(&timeline.ledger);
        match self.number().checked_sub(timeline.ended()).and_then(|index| ledger.entries.get(index as usize)) {
            Some(entry) => {
                Err(Error::new(ErrorKind::Timeout, format!("gave up after {timeout:?} on {}", timeline.report(entry))))
            }
            None => self.0.status.outcome().map(drop),
        }
    }

    /// Waits until its commands have ended, well or not. It gives up early if nobody could tell.
    pub(crate) fn see_commands_end(&self, timeout: Duration) -> bool {
        let timeline = self.timeline();
        let _ = wait_until(timeout, || {
            if !self.refresh()?.commands_may_run() {
                return Ok(true);
            }
            // An error ends the wait: no answer will come.
            timeline.last()?;
            let _ledger = lock(&timeline.ledger);
            timeline.is_signalled(self).map(|_| false)
        });
        !self.state().commands_may_run()
    }
}

impl Timeline {
    pub fn oldest_event(&self) -> Option<Event> {
        lock(&self.ledger).entries.front().map(|entry| entry.event.clone())
    }

    /// The oldest request that is not known to have ended. It never waits, so it may miss one that is being polled.
    pub fn oldest(&self) -> Option<PendingRequest> {
        let _ = self.advance();
        try_lock(&self.ledger)?.entries.front().map(|entry| self.report(entry))
    }

    fn report(&self, entry: &Entry) -> PendingRequest {
        let (device, device_name) = (self.device.index, self.device.gpu.info.name.clone());
        PendingRequest { device, device_name, summary: entry.summary, age: entry.since.elapsed() }
    }
}

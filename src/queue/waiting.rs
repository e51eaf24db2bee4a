//! Polling and waiting, and finding out why a request might stay pending.

use super::{Device, Entry, Event, State, Timeline};
use crate::base::clock::{Timestamp, wait_until};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::lock;
use crate::base::words::Summary;
use std::fmt;
use std::sync::Arc;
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
    #[inline(always)]
    pub(crate) fn refresh(&self) -> Result<State> {
        let timeline = &self.signal().timeline;
        if self.state().may_change() {
            timeline.advance()?;
            if self.state().may_change() {
                timeline.watch()?;
            }
        }
        Ok(self.state())
    }

    /// Whether it is done, or why it failed.
    #[inline(always)]
    pub(crate) fn poll(&self) -> Result<bool> {
        self.refresh()?;
        self.outcome()
    }

    /// The error for an expired wait names the request.
    pub(crate) fn wait_for(&self, timeout: Duration) -> Result<()> {
        if wait_until(timeout, || self.poll())? {
            return Ok(());
        }
        let timeline = &self.signal().timeline;
        let ledger = lock(&timeline.ledger);
        match self.number().checked_sub(timeline.ended()).and_then(|index| ledger.entry(index as usize)) {
            Some(entry) => {
                Err(Error::new(ErrorKind::Timeout, format!("gave up after {timeout:?} on {}", timeline.report(entry))))
            }
            None => self.outcome().map(drop),
        }
    }

    /// Waits until its commands have ended, well or not. It gives up early if nobody could tell.
    pub(crate) fn see_commands_end(&self, timeout: Duration) -> bool {
        let timeline = &self.signal().timeline;
        let _ = wait_until(timeout, || {
            if !self.refresh()?.commands_may_run() {
                return Ok(true);
            }
            let _ledger = lock(&timeline.ledger);
            // An error ends the wait: no answer will come.
            timeline.can_move().and_then(|()| timeline.is_signalled(self)).map(|_| false)
        });
        !self.state().commands_may_run()
    }
}

impl Timeline {
    /// Looks for lost devices now and then. If there is one, every timeline that this one waits for, however
    /// indirectly, advances before its waiters do: their own devices would never tell.
    #[inline(never)]
    fn watch(self: &Arc<Self>) -> Result<()> {
        let now = Timestamp::now();
        if !self.watch_due.claim(now) {
            return Ok(());
        }
        Device::for_each_in_use(|device| drop(device.check(now)));
        if !Device::any_is_lost() {
            return Ok(());
        }
        let mut path = vec![(self.clone(), false)];
        while let Some((timeline, was_expanded)) = path.pop() {
            let mut ledger = lock(&timeline.ledger);
            timeline.advance_in(&mut ledger)?;
            if !was_expanded {
                path.push((timeline.clone(), true));
                // Each timeline is visited once in an interval, whichever thread comes first.
                let awaited = ledger.awaited().map(|event| &event.signal().timeline);
                path.extend(awaited.filter(|other| other.watch_due.claim(now)).map(|other| (other.clone(), false)));
            }
        }
        Ok(())
    }

    pub fn oldest_event(&self) -> Option<Event> {
        lock(&self.ledger).entry(0).map(|entry| entry.event.clone())
    }

    /// The oldest request that is not known to have ended.
    pub fn oldest(&self) -> Option<PendingRequest> {
        let mut ledger = lock(&self.ledger);
        let _ = self.advance_in(&mut ledger);
        ledger.entry(0).map(|entry| self.report(entry))
    }

    fn report(&self, entry: &Entry) -> PendingRequest {
        let (device, device_name) = (self.device.index, self.device.gpu.info.name.clone());
        PendingRequest { device, device_name, summary: entry.summary, age: entry.since.elapsed() }
    }
}

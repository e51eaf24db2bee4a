//! Polling and waiting, and finding out why a request might stay pending.

use super::device::STATUS_INTERVAL;
use super::event::State;
use super::{Device, Event, Held, Record, Timeline};
use crate::base::clock::Timestamp;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::lock;
use crate::base::words::Summary;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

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
    /// Whether the request is done, or why it failed.
    pub(crate) fn poll(&self) -> Result<bool> {
        let timeline = &self.signal().timeline;
        if self.state() == State::Pending {
            timeline.advance()?;
        }
        if self.state() == State::Pending {
            timeline.watch()?;
        }
        self.outcome()
    }

    /// Like [`Self::poll`], after up to `timeout`.
    pub(crate) fn poll_for(&self, timeout: Duration) -> Result<bool> {
        let (timeline, start) = (&self.signal().timeline, Instant::now());
        while self.state() == State::Pending {
            let left = timeout.saturating_sub(start.elapsed());
            if left.is_zero() {
                return self.poll();
            }
            // The driver would wait on a lost device for ever, so come up for air.
            timeline.sleep(self, left.min(STATUS_INTERVAL))?;
            if self.state() == State::Pending {
                timeline.watch()?;
            }
        }
        self.outcome()
    }

    /// The error for an expired wait names the request.
    pub(crate) fn wait_for(&self, timeout: Duration) -> Result<()> {
        if self.poll_for(timeout)? {
            return Ok(());
        }
        let timeline = &self.signal().timeline;
        let ledger = lock(&timeline.ledger);
        let index = self.signal().number.load(Relaxed).checked_sub(timeline.ended());
        match index.and_then(|index| ledger.records.get(index as usize)) {
            Some(record) => {
                Err(Error::new(ErrorKind::Timeout, format!("gave up after {timeout:?} on {}", timeline.report(record))))
            }
            None => self.outcome().map(drop),
        }
    }
}

impl Timeline {
    /// Returns when the lane's next request may have ended, or after `slice`. One thread waits in the driver, and any
    /// others for it.
    fn sleep(&self, wanted: &Event, slice: Duration) -> Result<()> {
        let mut ledger = lock(&self.ledger);
        if self.can_move().is_err() {
            self.advance_in(&mut ledger, None)?;
        }
        let Some(next) = ledger.next().filter(|_| wanted.state() == State::Pending).map(|record| record.event.clone())
        else {
            return Ok(());
        };
        // A lane that cannot move and has a request left waits for a peer to stop, which its own event will not tell.
        if ledger.has_sleeper || self.can_move().is_err() {
            ledger.followers += 1;
            ledger = self.sleeper_returned.wait_timeout(ledger, slice).unwrap_or_else(PoisonError::into_inner).0;
            ledger.followers -= 1;
            return Ok(());
        }
        ledger.has_sleeper = true;
        drop(ledger);
        let answer = self.ask(|| next.signal().native.wait(slice.as_nanos() as u64));
        let mut ledger = lock(&self.ledger);
        ledger.has_sleeper = false;
        if ledger.followers > 0 {
            self.sleeper_returned.notify_all();
        }
        self.advance_in(&mut ledger, Some(answer))
    }

    /// Looks for lost devices now and then. If there is one, every lane that this one waits for, however indirectly,
    /// advances before its waiters do: their own devices would never tell.
    fn watch(self: &Arc<Self>) -> Result<()> {
        let now = Timestamp::now();
        if !self.watch_due.claim(now) {
            return Ok(());
        }
        Device::check_all(now);
        if !Device::any_is_lost() {
            return Ok(());
        }
        let mut path = vec![(self.clone(), false)];
        while let Some((lane, was_expanded)) = path.pop() {
            let mut ledger = lock(&lane.ledger);
            lane.advance_in(&mut ledger, None)?;
            let Some(record) = ledger.next().filter(|_| !was_expanded) else { continue };
            path.push((lane.clone(), true));
            // Each lane is visited once in an interval, whichever thread comes first.
            path.extend(ledger.held_for(record).filter_map(|held| match held {
                Held::Awaited(event)
                    if event.state() == State::Pending && event.signal().timeline.watch_due.claim(now) =>
                {
                    Some((event.signal().timeline.clone(), false))
                }
                _ => None,
            }));
        }
        Ok(())
    }

    /// The oldest request that has no outcome yet.
    pub fn next_event(&self) -> Option<Event> {
        lock(&self.ledger).next().map(|record| record.event.clone())
    }

    /// The oldest request that is not known to have ended.
    pub fn oldest(&self) -> Option<PendingRequest> {
        let mut ledger = lock(&self.ledger);
        let _ = self.advance_in(&mut ledger, None);
        ledger.records.front().map(|record| self.report(record))
    }

    fn report(&self, record: &Record) -> PendingRequest {
        let (device, device_name) = (self.device.index, self.device.gpu.info.name.clone());
        PendingRequest { device, device_name, summary: record.summary, age: record.since.elapsed() }
    }
}

//! Gathers the evidence on a timeline's steps, and passes on the news that `state.rs` makes of it.

use super::state::{Evidence, News};
use super::timeline::Ledger;
use super::{Entry, Event, Held, Marker, State, Timeline};
use crate::base::clock::Timestamp;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::try_lock;
use crate::base::words::Direction;
use std::sync::atomic::Ordering;

/// A query that fails says nothing of the step. After so many in a row, the driver is taken to give no answer.
const TRIES: usize = 3;

impl Timeline {
    /// Asks the driver about the steps in turn, until one is still running. It fails only once the driver has shut down.
    /// It never waits: if another thread is at the timeline, there is no news this time.
    ///
    /// A step is judged only after those that it waits for, so this goes down such chains, which are too long for recursion.
    pub fn advance(&self) -> Result<()> {
        let (mut current, mut waiters, mut is_held_up) = (None::<Event>, Vec::new(), false);
        loop {
            let (timeline, last) = current.as_ref().map_or((self, u64::MAX), |step| (step.timeline(), step.number()));
            match (timeline.judge_steps(last, is_held_up)?, current.take()) {
                (Some(awaited), waiter) => {
                    waiters.extend(waiter);
                    current = Some(awaited);
                }
                (None, Some(step)) => {
                    (is_held_up, current) = (is_held_up || step.state() == State::Pending, waiters.pop())
                }
                (None, None) => return Ok(()),
            }
        }
    }

    /// Judges the steps up to this number, or stops at one and gives what must be judged before it.
    fn judge_steps(&self, last: u64, is_held_up: bool) -> Result<Option<Event>> {
        let Some(mut ledger) = try_lock(&self.ledger) else { return Ok(None) };
        let (mut index, mut stranded, now) = (0, None, Timestamp::now());
        while let Some(entry) = ledger.entries.get(index).filter(|entry| entry.event.number() <= last || index > 0) {
            // The query comes first, since it may be what finds the device lost.
            let signal = match self.is_signalled(&entry.event) {
                Err(error) if error.kind() == ErrorKind::TornDown => return Err(error),
                signal => signal,
            };
            let has_signal = matches!(signal, Ok(true));
            let mut awaited = entry.held.iter().filter_map(Held::dependency).filter(|event| !self.has(event));
            let unjudged = awaited.clone().find(|event| has_signal && event.state() == State::Pending);
            if !has_signal || unjudged.is_some() {
                let _ = self.device.check(now);
            }
            let halt = self.device.alive().err().or(stranded.clone());
            // Its own device would never tell that a running step waits for a lost one, so look there now and then.
            let is_due = |event: &&Event| event.state().may_change() && event.timeline().visit_due.claim(now);
            match (&halt, unjudged) {
                (None, Some(event)) => return Ok(Some(event.clone()).filter(|_| !is_held_up)),
                (None, None) if !has_signal => {
                    if let Some(event) = awaited.clone().find(is_due) {
                        return Ok(Some(event.clone()));
                    }
                }
                _ => {}
            }
            let awaits_stranded =
                awaited.find(|event| event.state() == State::Stranded).map(|event| self.passed_on(event));
            match (Evidence { signal, halt, awaits_stranded }).news(|| self.doubt(entry, now)) {
                None => break,
                Some((news @ (News::NoAnswer | News::DeadEnd), Some(cause))) => {
                    if news == News::DeadEnd && entry.event.state() != State::Stranded && self.device.alive().is_ok() {
                        self.device.note_blocked(entry.list.engine);
                    }
                    entry.event.0.status.hear(news, Err(cause.clone()));
                    stranded = stranded.or((entry.event.state() == State::Stranded).then_some(cause));
                    index += 1;
                }
                Some((news, doubt)) => self.conclude(&mut ledger, std::mem::take(&mut index), news, doubt),
            }
        }
        Ok(None)
    }

    /// The caller holds the lock.
    pub(super) fn is_signalled(&self, event: &Event) -> Result<bool> {
        if event.0.is_signalled.load(Ordering::Relaxed) {
            return Ok(true);
        }
        let query = || event.0.native.query();
        let answer = (1..TRIES).map(|_| query()).find(|answer| answer.is_ok()).unwrap_or_else(query);
        let is_signalled = answer.map_err(|failure| self.device.blame(failure))?;
        event.0.is_signalled.store(is_signalled, Ordering::Relaxed);
        Ok(is_signalled)
    }

    /// A message names the first cause and the last lane, however long the chain between them.
    fn passed_on(&self, failed: &Event) -> Error {
        failed
            .0
            .status
            .error()
            .first_cause()
            .during(format_args!("a lane of {} waits for a copy that failed", self.device))
    }

    /// Why a step whose event is signalled cannot be trusted.
    fn doubt(&self, entry: &Entry, now: Timestamp) -> Option<Error> {
        let reaches_host = entry.is_last_step && entry.summary.direction == Direction::DeviceToHost;
        let of_held = |held: &Held| match held {
            Held::Step(event) => event.0.status.outcome().err().map(Error::first_cause),
            Held::Awaited(event) => event.0.status.outcome().is_err().then(|| self.passed_on(event)),
            Held::Peer(peer) => peer.check_before_success(now, reaches_host).err(),
            _ => None,
        };
        self.device.check_before_success(now, reaches_host).err().or_else(|| entry.held.iter().find_map(of_held))
    }

    /// Ends a step, and with it those before it, which gave no answer.
    fn conclude(&self, ledger: &mut Ledger, index: usize, news: News, doubt: Option<Error>) {
        let entry = &ledger.entries[index];
        let device_ns = entry.held.iter().map(|held| self.device_ns(held)).sum::<Result<u64>>();
        if entry.is_last_step {
            self.observer.note_end(self.id, entry.event.number(), entry.since, device_ns.clone().ok());
        }
        let detail = doubt.map_or(device_ns, Err);
        self.ended.store(self.ended() + index as u64 + 1, Ordering::Release);
        for Entry { event, mut held, .. } in ledger.entries.drain(..=index) {
            held.clear();
            ledger.spare.push(held);
            event.0.status.hear(news, detail.clone());
        }
    }

    /// A share of a step's device time. Intel's driver tidies a list up at each event's first successful query, so every
    /// marker is asked now, while its list exists.
    fn device_ns(&self, held: &Held) -> Result<u64> {
        let ticks = |timer: &Marker| timer.query().and_then(|_| timer.ticks()).map_err(|why| self.device.blame(why));
        match held {
            Held::Timers(first, last) => {
                let (start, end) = (ticks(first)?, last.as_ref().map(ticks).transpose()?);
                Ok(self.device.gpu.time_between(start.kernelStart, end.unwrap_or(start).kernelEnd).as_nanos() as u64)
            }
            Held::Step(event) if event.state() == State::Done => event.0.status.device_ns(),
            Held::Gate(gate) => {
                let _ = gate.query();
                Ok(0)
            }
            _ => Ok(0),
        }
    }

    /// Whether the lists may be destroyed: no step is pending, and destroying them will not wait for ever.
    pub fn is_over(&self) -> bool {
        let Some(ledger) = self.advance().ok().and_then(|()| try_lock(&self.ledger)) else { return false };
        let Some(last) = ledger.entries.back() else { return true };
        // A device counts as lost if any of its engines hung. Destroying a list waits for its own engine, which either
        // is that one or ends by itself, unless it waits for another list.
        let is_outside = |held: &Held| match held.dependency() {
            Some(event) => !self.has(event) && event.state().commands_may_run(),
            None => matches!(held, Held::NativeWait),
        };
        let may_hang = |entry: &Entry| match entry.event.state() {
            State::Stranded => entry.list != last.list || entry.held.iter().any(is_outside),
            state => state == State::Pending,
        };
        self.device.alive().is_err() && !ledger.entries.iter().any(may_hang)
    }
}

//! A lane's requests, in order. This is the one place where an event gets its end, and it gives them out in that order.

use super::device::STATUS_INTERVAL;
use super::event::State;
use super::record::is_signalled;
use super::{Device, Event, Held, ListId, Record};
use crate::base::clock::{Throttle, Timestamp};
use crate::base::counters::Tally;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::journal::Journal;
use crate::base::lock;
use crate::plan::trace::Line;
use crate::ze;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::time::Duration;

/// A query that fails says nothing of the request. One that fails so often in a row ends it, since nothing ever will.
const TRIES: usize = 3;

/// Who takes note of requests.
#[derive(Clone, Debug, Default)]
pub(crate) struct Observer {
    pub tally: Arc<Tally>,
    pub journal: Option<&'static Journal>,
    /// Whether host times are measured.
    pub timed: bool,
    /// Whether device times are.
    pub profiling: bool,
}

#[derive(Debug, Default)]
pub(super) struct Ledger {
    /// Those whose commands are not known to have ended.
    pub records: VecDeque<Record>,
    /// How many of the first have failed all the same.
    pub given_up: usize,
    held: VecDeque<Held>,
    /// How much was held for earlier requests.
    released: u64,
    /// Whether a thread waits in the driver for the next event. Intel's tidies up after an event's first successful
    /// query without a lock, so no other asks meanwhile.
    pub has_sleeper: bool,
    /// The threads that wait for that one.
    pub followers: usize,
}

impl Ledger {
    pub fn next(&self) -> Option<&Record> {
        self.records.get(self.given_up)
    }

    pub fn held_for(&self, record: &Record) -> impl Iterator<Item = &Held> + Clone {
        let Range { start, end } = record.held;
        self.held.range((start - self.released) as usize..(end - self.released) as usize)
    }
}

/// Requests are numbered from 0, and end in that order. The lock is never held during an append or a wait.
#[derive(Debug)]
pub(crate) struct Timeline {
    /// No other timeline of the process has it.
    pub id: u64,
    pub device: Arc<Device>,
    pub context: level_zero_sys::ze_context_handle_t,
    pub observer: Observer,
    pub(super) ledger: Mutex<Ledger>,
    pub(super) sleeper_returned: Condvar,
    pub(super) watch_due: Throttle,
    ended: AtomicU64,
    /// Set when a request waits for a lost device, which blocks the lane for good.
    halted: OnceLock<Error>,
}

impl Timeline {
    pub fn new(device: &Arc<Device>, context: &ze::Context, observer: &Observer) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (ledger, sleeper_returned, ended, halted) = Default::default();
        let (id, watch_due) = (NEXT_ID.fetch_add(1, Ordering::Relaxed), Throttle::new(STATUS_INTERVAL));
        let (device, context, observer) = (device.clone(), context.raw(), observer.clone());
        Arc::new(Self { id, device, context, observer, ledger, sleeper_returned, watch_due, ended, halted })
    }

    /// The number of requests whose commands are known to have ended.
    pub fn ended(&self) -> u64 {
        self.ended.load(Ordering::Acquire)
    }

    /// Fails if the lane is known never to move again.
    #[inline]
    pub fn can_move(&self) -> Result<()> {
        self.halted.get().map_or_else(|| self.device.alive(), |error| Err(error.clone()))
    }

    /// Makes room for one more request that holds so much, so that `push` cannot fail. Gives the last request that has
    /// not ended, and its list.
    pub fn prepare(&self, held: usize) -> Result<Option<(Event, ListId)>> {
        let mut ledger = lock(&self.ledger);
        ledger.records.try_reserve(1).and(ledger.held.try_reserve(held))?;
        Ok(ledger.records.back().map(|last| (last.event.clone(), last.list)))
    }

    /// Sets the record's `held`.
    #[inline]
    pub fn push(&self, record: Record, held: &mut Vec<Held>) {
        let mut ledger = lock(&self.ledger);
        record.event.signal().number.store(self.ended() + ledger.records.len() as u64, Ordering::Relaxed);
        let start = ledger.released + ledger.held.len() as u64;
        ledger.records.push_back(Record { held: start..start + held.len() as u64, ..record });
        if !held.is_empty() {
            ledger.held.extend(held.drain(..));
        }
    }

    /// Notes that the native events which the last request waits for are signalled.
    pub fn vouch_for_native_waits(&self) {
        lock(&self.ledger).records.back_mut().into_iter().for_each(|last| last.waits_outside = false);
    }

    /// Ends the requests that have come to an end. It fails only once the driver has shut down.
    pub fn advance(&self) -> Result<()> {
        self.advance_in(&mut lock(&self.ledger), None)
    }

    /// Asks whether a native event is signalled.
    pub(super) fn ask(&self, question: impl Fn() -> ze::Result<bool>) -> Result<bool> {
        let answer = (1..TRIES).map(|_| question()).find(ze::Result::is_ok).unwrap_or_else(question);
        answer.map_err(|failure| self.device.blame(failure))
    }

    /// `known` is the answer for the next request, if it has just been asked.
    pub(super) fn advance_in(&self, ledger: &mut Ledger, mut known: Option<Result<bool>>) -> Result<()> {
        while let Some(record) = ledger.next().filter(|_| !ledger.has_sleeper) {
            let native = &record.event.signal().native;
            let error = match self.can_move().and_then(|()| known.take().unwrap_or_else(|| self.ask(|| native.query())))
            {
                Ok(true) => {
                    self.conclude(ledger, record);
                    self.release(ledger, ledger.given_up + 1);
                    continue;
                }
                Ok(false) => match Device::any_is_lost().then(|| ledger.held_for(record).find_map(Held::obstacle)) {
                    Some(Some(error)) => self.halt(error),
                    _ => break,
                },
                Err(error) if error.kind() == ErrorKind::TornDown => return Err(error),
                Err(error) => error,
            };
            if !ledger.held_for(record).all(|held| !matches!(held, Held::Help(help) if !help.call_off())) {
                break;
            }
            if self.halted.get().is_some() {
                self.device.note_blocked(record.summary.engine);
            }
            for held in ledger.held_for(record).filter(|_| self.can_move().is_err()) {
                if let Held::Help(help) = held {
                    help.release_peer(self.device.alive().is_err());
                }
            }
            let is_stuck = self.can_move().is_err() && !matches!(native.query(), Ok(true));
            record.event.fail(if is_stuck { State::Stuck } else { State::Failed }, error.with_running_commands());
            ledger.given_up += 1;
        }
        Ok(())
    }

    fn halt(&self, cause: Error) -> Error {
        self.halted.get_or_init(|| self.passed_on(cause)).clone()
    }

    /// A message names the first cause and the last lane, however long the chain between them.
    fn passed_on(&self, cause: Error) -> Error {
        cause.first_cause().during(format_args!("a lane of {} waits for a copy that failed", self.device))
    }

    /// Gives a request whose commands have ended its outcome.
    fn conclude(&self, ledger: &Ledger, record: &Record) {
        let held = ledger.held_for(record);
        let device_ns = held.clone().map(Held::conclude).sum::<Result<u64>>();
        let Observer { tally, journal, timed, profiling } = &self.observer;
        if *timed || *profiling {
            let (now, device_ns) = (Timestamp::precise(), device_ns.clone().ok().filter(|_| *profiling));
            tally.pending_ns.fetch_add(if *timed { now.nanoseconds_since(record.since) } else { 0 }, Ordering::Relaxed);
            tally.device_ns.fetch_add(device_ns.unwrap_or(0), Ordering::Relaxed);
            if let Some(journal) = journal {
                let number = record.event.signal().number.load(Ordering::Relaxed);
                journal.write(&Line::End {
                    lane: self.id,
                    number,
                    at_ns: now.nanoseconds_since(journal.began),
                    device_ns,
                });
            }
        }
        // The lane's earlier request only gives the order.
        let is_ours = |held: &&Held| matches!(held, Held::Awaited(event) if event.signal().timeline.id == self.id);
        match held.filter(|held| !is_ours(held)).find_map(Held::doubt) {
            Some(cause) => record.event.fail(State::Failed, self.passed_on(cause)),
            None => record.event.succeed(device_ns),
        }
    }

    fn release(&self, ledger: &mut Ledger, count: usize) {
        let end = ledger.records.drain(..count).next_back().map_or(ledger.released, |last| last.held.end);
        if end > ledger.released {
            ledger.held.drain(..(end - ledger.released) as usize);
        }
        (ledger.released, ledger.given_up) = (end, ledger.given_up.saturating_sub(count));
        self.ended.store(self.ended() + count as u64, Ordering::Release);
    }

    /// Gives the commands of requests that were given up the time to end all the same.
    pub fn await_remains(&self, patience: Duration) {
        let last = lock(&self.ledger).records.back().map(|last| last.event.clone());
        if let Some(last) = last.filter(|last| last.state() == State::Failed && self.can_move().is_ok()) {
            let _ = last.signal().native.wait(patience.as_nanos() as u64);
        }
    }

    /// Whether the lane's lists may be destroyed: every request has its outcome, and destroying will not wait for ever.
    pub fn is_over(&self) -> bool {
        let mut ledger = lock(&self.ledger);
        if self.advance_in(&mut ledger, None).is_err() || ledger.next().is_some() {
            return false;
        }
        let Some(last) = ledger.records.back() else { return true };
        if self.device.alive().is_ok() {
            // Requests that were given up may have ended since.
            return matches!(last.event.signal().native.query(), Ok(true));
        }
        // A device counts as lost if any of its engines hung. Destroying a list waits for its own engine, which either
        // is that one or ends by itself, unless it waits for another list.
        let needs_another = |held: &Held| match held {
            Held::Awaited(event) => {
                event.signal().timeline.id != self.id && matches!(event.state(), State::Pending | State::Stuck)
            }
            Held::Help(help) => !is_signalled(&help.ended),
            _ => false,
        };
        let mut unfinished = ledger.records.iter().filter(|record| record.event.state() == State::Stuck);
        !unfinished.any(|record| {
            record.list != last.list || record.waits_outside || ledger.held_for(record).any(needs_another)
        })
    }

    /// Lets go of everything, once the lists are gone.
    pub fn clear(&self) {
        let mut ledger = lock(&self.ledger);
        let count = ledger.given_up;
        self.release(&mut ledger, count);
    }
}

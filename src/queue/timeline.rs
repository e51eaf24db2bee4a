//! Steps on one device, in order. This is the one place where a step's state changes, and steps end in that order.

use super::device::STATUS_INTERVAL;
use super::state::News;
use super::{Device, Entry, Event, Held, ListId, State};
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
use std::sync::{Arc, Mutex, OnceLock};

/// A query that fails says nothing of the step. After so many in a row, the driver is taken to give no answer.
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

/// The steps whose commands may still run, and what they hold.
#[derive(Debug, Default)]
pub(super) struct Ledger {
    /// Each has the places of what it holds, counted from the timeline's start.
    entries: VecDeque<(Entry, Range<u64>)>,
    held: VecDeque<Held>,
    /// How much was held for the steps that have ended.
    released: u64,
    /// The index of the first entry that is still asked about. Those before it gave no answer, or are stranded.
    cursor: usize,
}

impl Ledger {
    pub fn entry(&self, index: usize) -> Option<&Entry> {
        self.entries.get(index).map(|(entry, _)| entry)
    }

    fn held_for(&self, index: usize) -> impl Iterator<Item = &Held> + Clone {
        let Range { start, end } =
            self.entries.get(index).map_or(self.released..self.released, |entry| entry.1.clone());
        self.held.range((start - self.released) as usize..(end - self.released) as usize)
    }

    /// The events of other timelines that hold up the next step.
    pub fn awaited(&self) -> impl Iterator<Item = &Event> {
        self.held_for(self.cursor).filter_map(Held::dependency).filter(|event| event.state().may_change())
    }

    /// Lets go of what the first `count` entries hold.
    fn release(&mut self, count: usize) {
        let end = count.checked_sub(1).map_or(self.released, |last| self.entries[last].1.end);
        if end > self.released {
            self.held.drain(..(end - self.released) as usize);
            self.released = end;
        }
        self.cursor = self.cursor.saturating_sub(count);
    }
}

/// Steps are numbered from 0. The lock is never held during an append or a wait. It also keeps two threads from
/// querying one event, after which Intel's driver tidies up without a lock of its own.
#[derive(Debug)]
pub(crate) struct Timeline {
    /// No other timeline of the process has it.
    pub id: u64,
    pub device: Arc<Device>,
    pub context: level_zero_sys::ze_context_handle_t,
    pub observer: Observer,
    pub(super) ledger: Mutex<Ledger>,
    pub(super) watch_due: Throttle,
    ended: AtomicU64,
    /// Why it never moves again, if one of its steps waits for a stranded one.
    dead_end: OnceLock<Error>,
}

impl Timeline {
    pub fn new(device: &Arc<Device>, context: &ze::Context, observer: &Observer) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            device: device.clone(),
            context: context.raw(),
            observer: observer.clone(),
            ledger: Mutex::default(),
            watch_due: Throttle::new(STATUS_INTERVAL),
            ended: AtomicU64::new(0),
            dead_end: OnceLock::new(),
        })
    }

    pub fn has(&self, event: &Event) -> bool {
        event.signal().timeline.id == self.id
    }

    /// The number of steps whose commands are known to have ended.
    pub fn ended(&self) -> u64 {
        self.ended.load(Ordering::Acquire)
    }

    /// Fails if the timeline is known never to move again.
    #[inline(always)]
    pub fn can_move(&self) -> Result<()> {
        self.dead_end.get().map_or_else(|| self.device.alive(), |error| Err(error.again()))
    }

    /// Makes room for one more step that holds so much, so that `push` cannot fail. Gives the last step that has not
    /// ended, and its list.
    pub fn prepare(&self, held: usize) -> Result<Option<(Event, ListId)>> {
        let mut ledger = lock(&self.ledger);
        ledger.entries.try_reserve(1).and(ledger.held.try_reserve(held))?;
        Ok(ledger.entries.back().map(|(last, _)| (last.event.clone(), last.list)))
    }

    /// Adds a step of which the driver has taken all commands or, with `refusal`, only some.
    #[inline(always)]
    pub fn push(&self, entry: Entry, held: &mut Vec<Held>, refusal: Option<&Error>) {
        let mut ledger = lock(&self.ledger);
        entry.event.set_number(self.ended() + ledger.entries.len() as u64);
        if let Some(refusal) = refusal {
            entry.event.hear(News::Refused, Err(refusal.again()));
        }
        let start = ledger.released + ledger.held.len() as u64;
        ledger.entries.push_back((entry, start..start + held.len() as u64));
        if !held.is_empty() {
            ledger.held.extend(held.drain(..));
        }
    }

    /// Asks the driver about the steps in turn, until one is still running. It fails only once the driver has shut down.
    pub fn advance(&self) -> Result<()> {
        let mut ledger = lock(&self.ledger);
        self.advance_in(&mut ledger)
    }

    #[inline(always)]
    pub(super) fn advance_in(&self, ledger: &mut Ledger) -> Result<()> {
        while let Some(last) = ledger.entries.len().checked_sub(1) {
            // If all have been passed over, the last one's signal would still show that all have ended.
            let index = ledger.cursor.min(last);
            // The query comes first, since it may be what finds the device lost.
            let is_signalled = self.is_signalled(&ledger.entries[index].0.event);
            match is_signalled {
                Ok(true) if index == 0 && self.conclude_plainly(ledger) => continue,
                Ok(false) if !Device::any_is_lost() && self.dead_end.get().is_none() => break,
                _ if self.weigh_answer(ledger, index, is_signalled)? => continue,
                _ => break,
            }
        }
        Ok(())
    }

    /// Ends the first step, whose event is signalled, if it holds nothing and nothing is amiss. Most steps end here.
    #[inline(always)]
    fn conclude_plainly(&self, ledger: &mut Ledger) -> bool {
        let holds_nothing = ledger.entries[0].1.is_empty();
        if !holds_nothing || self.observer.timed || self.observer.profiling || self.dead_end.get().is_some() {
            return false;
        }
        if self.device.check_before_success(Timestamp::now()).is_err() {
            return false;
        }
        if let Some((entry, _)) = ledger.entries.pop_front() {
            entry.event.hear(News::Ended, Ok(0));
        }
        ledger.cursor = ledger.cursor.saturating_sub(1);
        self.ended.store(self.ended() + 1, Ordering::Release);
        true
    }

    /// Gives a step the news that follows from the driver's answer, and tells whether to ask about the next.
    #[inline(never)]
    fn weigh_answer(&self, ledger: &mut Ledger, index: usize, is_signalled: Result<bool>) -> Result<bool> {
        if Device::any_is_lost()
            && let Some(cause) = ledger.held_for(index).find_map(Held::obstacle)
            && !matches!(is_signalled, Ok(true))
        {
            self.dead_end.get_or_init(|| self.passed_on(cause));
        }
        let (news, error) = match (is_signalled, self.can_move()) {
            (Err(error), _) if error.kind() == ErrorKind::TornDown => return Err(error),
            (Ok(true), Ok(())) if self.conclude(ledger, index) => return Ok(true),
            (Ok(_), Ok(())) => return Ok(false),
            (Err(error), Ok(())) | (Ok(true), Err(error)) => (News::NoAnswer, error),
            (_, Err(error)) => (News::DeadEnd, error),
        };
        let Entry { event, list, .. } = &ledger.entries[index].0;
        if news == News::DeadEnd && event.state() != State::Stranded && self.device.alive().is_ok() {
            // It holds its engine for good, and the release of an import would wait for that engine.
            self.device.note_blocked(list.engine);
            std::mem::forget(ze::Postponement::begin());
        }
        event.hear(news, Err(error));
        ledger.cursor = index + 1;
        Ok(index + 1 < ledger.entries.len())
    }

    /// The caller holds the lock.
    #[inline(always)]
    pub(super) fn is_signalled(&self, event: &Event) -> Result<bool> {
        event.signal().native.query().or_else(|_| self.ask_again(event))
    }

    #[cold]
    fn ask_again(&self, event: &Event) -> Result<bool> {
        let query = || event.signal().native.query();
        let answer = (2..TRIES).map(|_| query()).find(ze::Result::is_ok).unwrap_or_else(query);
        answer.map_err(|failure| self.device.blame(failure))
    }

    /// A message names the first cause and the last lane, however long the chain between them.
    fn passed_on(&self, cause: Error) -> Error {
        cause.first_cause().during(format_args!("a lane of {} waits for a copy that failed", self.device))
    }

    /// Ends the step whose event is signalled, and with it those before it that gave no answer. It declines
    /// while a device is lost and something that the step waited for has no verdict. `watch` then sees to that.
    fn conclude(&self, ledger: &mut Ledger, index: usize) -> bool {
        let (held, now) = (ledger.held_for(index), Timestamp::now());
        for earlier in held.clone() {
            // A step on a peer has its own timeline, which no caller polls. That one never waits for this one.
            if let Held::Step(step) = earlier
                && !self.has(step)
            {
                let _ = step.signal().timeline.advance();
            }
        }
        if held.clone().filter_map(Held::dependency).any(|event| event.state() == State::Pending) {
            Device::for_each_in_use(|device| drop(device.check_before_success(now)));
            if Device::any_is_lost() {
                return false;
            }
        }
        let device_ns = held.clone().map(|held| held.device_ns(&self.device)).sum::<Result<u64>>();
        let doubt = self.device.check_before_success(now).err().or_else(|| {
            held.into_iter().find_map(|held| match (held, held.doubt(now)?) {
                (Held::Awaited(_), cause) => Some(self.passed_on(cause)),
                (_, cause) => Some(cause.first_cause()),
            })
        });
        self.take_note(&ledger.entries[index].0, &device_ns);
        // The caller may free its memory as soon as it sees the end, so imports of that go first.
        ledger.release(index + 1);
        let (news, result) = doubt.map_or((News::Ended, device_ns), |cause| (News::EndedInDoubt, Err(cause)));
        for (entry, _) in ledger.entries.drain(..=index) {
            entry.event.hear(news, result.clone());
        }
        self.ended.store(self.ended() + index as u64 + 1, Ordering::Release);
        true
    }

    fn take_note(&self, entry: &Entry, device_ns: &Result<u64>) {
        let Observer { tally, journal, timed, profiling } = &self.observer;
        if !entry.is_last_step || !(*timed || *profiling) {
            return;
        }
        let (now, device_ns) = (Timestamp::precise(), if *profiling { device_ns.clone().ok() } else { None });
        tally.add_end(if *timed { now.nanoseconds_since(entry.since) } else { 0 }, device_ns.unwrap_or(0));
        if let Some(journal) = journal {
            let at_ns = now.nanoseconds_since(journal.began);
            journal.add(&Line::End { lane: self.id, number: entry.event.number(), at_ns, device_ns });
        }
    }

    /// Whether the lists may be destroyed: no step is pending, and destroying them will not wait for ever.
    pub fn is_over(&self) -> bool {
        let (mut ledger, is_lost) = (lock(&self.ledger), self.device.alive().is_err());
        if self.advance_in(&mut ledger).is_err() {
            return false;
        }
        let Some((last, _)) = ledger.entries.back() else { return true };
        // A device counts as lost if any of its engines hung. Destroying a list waits for its own engine, which either
        // is that one or ends by itself, unless it waits for another list.
        let is_outside = |held: &Held| match held.dependency() {
            Some(event) => !self.has(event) && event.state().commands_may_run(),
            None => matches!(held, Held::NativeWait(_)),
        };
        let waits_for_another_list = |(index, (entry, _)): (usize, &(Entry, _))| {
            entry.event.state() == State::Stranded
                && (entry.list != last.list || ledger.held_for(index).any(is_outside))
        };
        let is_lost = is_lost || last.event.state() == State::Stranded && self.device.alive().is_err();
        is_lost && !ledger.entries.iter().enumerate().any(waits_for_another_list)
    }

    /// Lets go of everything, once the lists are gone.
    pub fn clear(&self) {
        *lock(&self.ledger) = Ledger::default();
    }
}

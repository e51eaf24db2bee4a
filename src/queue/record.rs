//! What a timeline keeps of a request until its commands have ended.

use super::event::State;
use super::{Device, Event, ListId, Mark};
use crate::base::clock::Timestamp;
use crate::base::error::{Error, Result};
use crate::base::lock;
use crate::base::words::{Engine, Summary};
use crate::plan::Entry;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

#[derive(Debug)]
pub(crate) struct Record {
    pub event: Event,
    pub summary: Summary,
    pub since: Timestamp,
    /// The list that signals the event.
    pub list: ListId,
    /// Whether it waits for a caller's native event, of which we know nothing.
    pub waits_outside: bool,
    /// Its places in the timeline's sequence of all that is held.
    pub held: Range<u64>,
}

/// An event that must not be reset before a request has ended.
#[derive(Debug)]
pub(crate) enum Held {
    /// The request waits for it.
    Awaited(Event),
    Mark(Mark),
    /// Those of one step's first and last command, and the device whose clock they read.
    Timers(Arc<Device>, Mark, Option<Mark>),
    Help(Help),
}

/// The step of a relay that a peer runs. The peer outlives a loss of the lane's device, so the step can be called off.
#[derive(Debug)]
pub(crate) struct Help {
    pub peer: Arc<Device>,
    /// The end of the step before it, if there is one.
    pub before: Option<Mark>,
    /// Signalled before the kernel reads its table.
    pub started: Mark,
    pub ended: Mark,
    /// Whether the driver has accepted the kernel.
    pub launched: bool,
    /// The address and the number of the table's entries.
    pub table: (usize, usize),
    /// The caller's memory that the kernel names.
    pub address: usize,
}

pub(super) fn is_signalled(mark: &Mark) -> bool {
    matches!(mark.query(), Ok(true))
}

impl Help {
    /// Empties the kernel's table, and says whether the step is now sure to touch no more memory.
    pub(super) fn call_off(&self) -> bool {
        if !self.launched || self.peer.alive().is_err() || is_signalled(&self.ended) {
            return true;
        }
        for index in 0..self.table.1 {
            // SAFETY: the lane keeps the table until its step has ended. A work-group that sees no slices does nothing.
            unsafe { (&raw mut (*(self.table.0 as *mut Entry).add(index)).extent[2]).write_volatile(0) };
        }
        fence(Ordering::SeqCst);
        let in_time = !is_signalled(&self.started);
        let mut named = lock(&self.peer.still_named);
        if in_time && named.last() != Some(&self.address) {
            named.push(self.address);
        }
        in_time
    }

    /// After [`Self::call_off`]. The peer's compute engine waits for a step that will never come, with the program's
    /// kernels behind it. If the lane's device is lost, nothing of it can follow, so the host signals in its place.
    pub(super) fn release_peer(&self, lane_is_lost: bool) {
        let Some(before) = self.before.as_ref().filter(|before| !is_signalled(before)) else { return };
        if !(lane_is_lost && matches!(before.signal(), Ok(true))) {
            self.peer.note_blocked(Engine::Compute);
        }
    }
}

impl Held {
    /// Why the request can never go on, if this is the reason.
    pub(super) fn obstacle(&self) -> Option<Error> {
        match self {
            Self::Awaited(event) if event.state() == State::Stuck => event.outcome().err(),
            Self::Help(help) if help.before.as_ref().is_none_or(is_signalled) => {
                help.peer.alive().err().filter(|_| !is_signalled(&help.ended))
            }
            _ => None,
        }
    }

    /// Why a request that has ended cannot be trusted. A reset may signal the events of commands that never ran.
    pub(super) fn doubt(&self) -> Option<Error> {
        match self {
            Self::Awaited(event) => event
                .outcome()
                .and_then(|done| if done { Ok(()) } else { event.signal().timeline.device.alive() })
                .err(),
            Self::Help(help) => help.peer.alive().err(),
            _ => None,
        }
    }

    /// The time that it measured. Intel's driver tidies a list up at each event's first successful query, so every mark
    /// is asked now, while its list exists.
    pub(super) fn conclude(&self) -> Result<u64> {
        match self {
            Self::Awaited(_) => {}
            Self::Mark(mark) => _ = mark.query(),
            Self::Help(help) => {
                [&help.started, &help.ended].into_iter().chain(&help.before).for_each(|mark| _ = mark.query())
            }
            Self::Timers(device, first, last) => {
                let ticks =
                    |timer: &Mark| timer.query().and_then(|_| timer.ticks()).map_err(|failure| device.blame(failure));
                let (start, end) = (ticks(first)?, last.as_ref().map(ticks).transpose()?);
                return Ok(device.gpu.time_between(start.kernelStart, end.unwrap_or(start).kernelEnd).as_nanos() as u64);
            }
        }
        Ok(0)
    }
}

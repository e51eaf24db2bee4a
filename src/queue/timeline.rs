//! Steps on one device, in order, with their events and what they hold. `progress.rs` ends them.

use super::device::STATUS_INTERVAL;
use super::state::{News, Status};
use super::{Device, Observer, State};
use crate::base::clock::{Throttle, Timestamp};
use crate::base::error::{Error, Result};
use crate::base::lock;
use crate::base::pool::Lease;
use crate::base::words::{Engine, Summary};
use crate::ze;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

/// A native event within a step, which only the library sees.
pub(crate) type Marker = Lease<ze::Event>;

#[derive(Debug)]
pub(crate) struct Signal {
    pub native: ze::Event,
    pub timeline: Arc<Timeline>,
    /// Its step's place on the timeline.
    pub(super) number: AtomicU64,
    /// Whether the driver has said so. A step may be looked at again before it is judged.
    pub(super) is_signalled: AtomicBool,
    pub status: Status,
}

/// Tells when a request is done. It may be dropped at any time, and used from any thread.
///
/// The native event is recycled once the request is done, every clone is dropped and no later request waits for it.
#[derive(Clone)]
#[repr(transparent)]
pub struct Event(pub(crate) Lease<Signal>);

/// The derived form would follow the chain of events to its end.
impl std::fmt::Debug for Event {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Event").field("native", &self.0.native.raw()).field("state", &self.state()).finish()
    }
}

impl Event {
    pub(crate) fn timeline(&self) -> &Timeline {
        &self.0.timeline
    }

    pub(crate) fn number(&self) -> u64 {
        self.0.number.load(Ordering::Relaxed)
    }

    pub(crate) fn state(&self) -> State {
        self.0.status.state()
    }

    /// The native event. Keep this `Event` for as long as any command of yours waits for it.
    /// Ask about it only through this `Event`: Intel's driver can crash if two threads query one handle at once.
    pub fn native(&self) -> level_zero_sys::ze_event_handle_t {
        self.0.native.raw()
    }
}

/// No two lists of a timeline ever have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ListId {
    pub engine: Engine,
    pub(super) slot: u8,
    /// How many lists had been retired before it was opened.
    pub(super) generation: u32,
}

/// Something that must outlive a step's commands.
#[derive(Debug)]
#[allow(dead_code, reason = "some are only kept")]
pub(crate) enum Held {
    /// The step before it on the timeline, which only gives the order.
    Previous(Event),
    /// An earlier step of the same request. This one fails with it, and takes over its device time.
    Step(Event),
    /// A request that the caller named. This one fails with it.
    Awaited(Event),
    /// Another device whose memory the request touches, or that its bytes may have come from. It fails if that is lost.
    Peer(Arc<Device>),
    /// It waits for a caller's native event, of which we know nothing.
    NativeWait,
    Gate(Marker),
    /// Those of its first command, and of its last if that is another.
    Timers(Marker, Option<Marker>),
    Memory(Lease<ze::Allocation>),
}

impl Held {
    /// The event, if the step needs that to have ended well.
    pub fn dependency(&self) -> Option<&Event> {
        match self {
            Self::Step(event) | Self::Awaited(event) => Some(event),
            _ => None,
        }
    }
}

/// A step whose commands may still run.
#[derive(Debug)]
pub(crate) struct Entry {
    pub event: Event,
    pub list: ListId,
    pub held: Vec<Held>,
    /// Those of its request.
    pub summary: Summary,
    pub since: Timestamp,
    pub is_last_step: bool,
}

#[derive(Debug, Default)]
pub(super) struct Ledger {
    pub entries: VecDeque<Entry>,
    /// The emptied vectors of steps that have ended, so that new ones need no allocation.
    pub spare: Vec<Vec<Held>>,
}

/// Steps are numbered from 0, and end in that order.
#[derive(Debug)]
pub(crate) struct Timeline {
    /// No other timeline of the process has it.
    pub id: u64,
    pub device: Arc<Device>,
    pub context: Arc<ze::Context>,
    /// Whether its lists run their commands in order.
    pub in_order: bool,
    pub observer: Observer,
    /// It also keeps two threads from querying one event, after which Intel's driver tidies up without a lock.
    pub(super) ledger: Mutex<Ledger>,
    pub(super) visit_due: Throttle,
    pub(super) ended: AtomicU64,
}

impl Timeline {
    pub fn new(device: &Arc<Device>, context: &Arc<ze::Context>, in_order: bool, observer: &Observer) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (id, visit_due) = (NEXT_ID.fetch_add(1, Ordering::Relaxed), Throttle::new(STATUS_INTERVAL));
        let (device, context, observer) = (device.clone(), context.clone(), observer.clone());
        Arc::new(Self { id, device, context, in_order, observer, ledger: Mutex::default(), visit_due, ended: 0.into() })
    }

    pub fn has(&self, event: &Event) -> bool {
        event.timeline().id == self.id
    }

    /// The number of steps whose commands are known to have ended.
    pub fn ended(&self) -> u64 {
        self.ended.load(Ordering::Acquire)
    }

    /// The last step that has not ended, and its list. It fails if the timeline is known never to move again.
    pub fn last(&self) -> Result<Option<(Event, ListId)>> {
        self.device.alive()?;
        match lock(&self.ledger).entries.back() {
            Some(last) if last.event.state() == State::Stranded => Err(last.event.0.status.error()),
            last => Ok(last.map(|last| (last.event.clone(), last.list))),
        }
    }

    /// Makes room for so many more steps, so that `push` cannot fail, and gives room for what one of them holds.
    pub fn make_room(&self, steps: usize, held: usize) -> Result<Vec<Held>> {
        let Ledger { entries, spare } = &mut *lock(&self.ledger);
        let mut room = spare.pop().unwrap_or_default();
        entries.try_reserve(steps).and(spare.try_reserve(entries.len() + steps)).and(room.try_reserve(held))?;
        Ok(room)
    }

    /// Adds a step of which the driver has taken all commands or, with `refusal`, only some.
    pub fn push(&self, entry: Entry, refusal: Option<&Error>) {
        let mut ledger = lock(&self.ledger);
        entry.event.0.number.store(self.ended() + ledger.entries.len() as u64, Ordering::Relaxed);
        if let Some(refusal) = refusal {
            entry.event.0.status.hear(News::Refused, Err(refusal.clone()));
        }
        ledger.entries.push_back(entry);
    }

    /// Lets go of everything, once the lists are gone.
    pub fn clear(&self) {
        *lock(&self.ledger) = Ledger::default();
    }
}

//! What a timeline keeps of a step until its commands have ended.

use super::{Device, Event, ListId, State};
use crate::base::clock::Timestamp;
use crate::base::error::{Error, Result};
use crate::base::pool::Lease;
use crate::base::words::Summary;
use crate::ze;
use std::sync::Arc;

/// A native event within a step, which only the library sees.
pub(crate) type Marker = Lease<ze::Event>;

#[derive(Debug)]
pub(crate) struct Entry {
    pub event: Event,
    /// Those of its request.
    pub summary: Summary,
    pub since: Timestamp,
    pub is_last_step: bool,
    pub list: ListId,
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
    /// A device whose memory it touches. It fails if that is lost.
    Peer(Arc<Device>),
    /// It waits for a caller's native event, of which we know nothing.
    NativeWait(ze::Postponement),
    /// It waits for an event of another device, which may yet be lost.
    PeerWait(ze::Postponement),
    Gate(Marker),
    /// Those of its first command, and of its last if that is another.
    Timers(Marker, Option<Marker>),
    Memory(Arc<ze::Allocation>),
    Import(ze::HostImport),
}

impl Held {
    /// The event, if the step needs that to have ended well.
    pub fn dependency(&self) -> Option<&Event> {
        match self {
            Self::Step(event) | Self::Awaited(event) => Some(event),
            _ => None,
        }
    }

    /// Why the step can never start, if this is the reason.
    pub(super) fn obstacle(&self) -> Option<Error> {
        self.dependency().filter(|event| event.state() == State::Stranded)?.outcome().err()
    }

    /// Why a step whose event is signalled cannot be trusted, if this is the reason.
    pub(super) fn doubt(&self, now: Timestamp) -> Option<Error> {
        match self {
            Self::Step(event) | Self::Awaited(event) => event.outcome().err(),
            Self::Peer(peer) => peer.check_before_success(now).err(),
            _ => None,
        }
    }

    /// Its share of the device time, once the step has ended. Intel's driver tidies a list up at each event's first
    /// successful query, so every marker is asked now, while its list exists.
    pub(super) fn device_ns(&self, device: &Device) -> Result<u64> {
        let ticks = |timer: &Marker| timer.query().and_then(|_| timer.ticks()).map_err(|failure| device.blame(failure));
        let time = match self {
            Self::Timers(first, last) => {
                let (start, end) = (ticks(first)?, last.as_ref().map(ticks).transpose()?);
                device.gpu.time_between(start.kernelStart, end.unwrap_or(start).kernelEnd)
            }
            Self::Step(event) if event.state() == State::Done => event.measured_time()?,
            Self::Gate(gate) => {
                let _ = gate.query();
                return Ok(0);
            }
            _ => return Ok(0),
        };
        Ok(time.as_nanos() as u64)
    }
}

//! A checked request, with all that is known of it before the decision.

use crate::base::clock::Timestamp;
use crate::base::pool::Lease;
use crate::base::sides::Sides;
use crate::base::words::{Direction, Engine, Summary};
use crate::plan::trace::Place;
use crate::plan::{Decision, Plan, RegionLimits};
use crate::queue::{Device, Event};
use crate::ze;
use level_zero_sys::ze_event_handle_t;
use std::ffi::c_void;
use std::ops::Range;

/// Intel's driver may make a 1D copy of up to this size between pinned and device memory on the CPU.
const CPU_COPY_BYTES: u64 = 64 << 10;

/// Where one side of a copy lives.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Location {
    /// The pointer from which the plan's offsets count.
    pub base: *const c_void,
    pub place: Place,
    /// The driver's id for the allocation, if that is on a device.
    pub id: u64,
    /// How far into the allocation the base pointer is.
    pub depth: u64,
    pub allocation_bytes: u64,
}

impl Location {
    /// For a pointer near the start of a small allocation.
    pub fn at(base: *const c_void, place: Place) -> Self {
        Self { base, place, id: 0, depth: 0, allocation_bytes: 0 }
    }

    /// The same place, in an allocation with these addresses.
    pub fn within(self, allocation: &Range<u64>) -> Self {
        let depth = (self.base as u64).saturating_sub(allocation.start);
        Self { depth, allocation_bytes: allocation.end - allocation.start, ..self }
    }

    pub fn is_pageable(&self) -> bool {
        self.place == Place::Ordinary
    }

    pub fn is_on_host(&self) -> bool {
        self.device().is_none()
    }

    pub fn device(&self) -> Option<usize> {
        if let Place::Device(owner) = self.place { Some(owner) } else { None }
    }

    /// The device that holds it, unless that is this one.
    pub fn peer_of(&self, device: &Device) -> Option<usize> {
        self.device().filter(|&owner| owner != device.index)
    }
}

/// Where both sides live.
pub(crate) type Ends = Sides<Location>;

impl Ends {
    pub fn direction(&self) -> Direction {
        match (self.source.place, self.dest.place) {
            (Place::Device(a), Place::Device(b)) if a == b => Direction::WithinDevice,
            (Place::Device(_), Place::Device(_)) => Direction::BetweenDevices,
            (Place::Device(_), _) => Direction::DeviceToHost,
            (_, Place::Device(_)) => Direction::HostToDevice,
            _ => Direction::HostToHost,
        }
    }

    /// Whether the driver may make any of the plan's native copies on the CPU.
    pub fn may_be_copied_on_cpu(&self, plan: &Plan) -> bool {
        self.any(Location::is_on_host) && (plan.shape().runs > 1 || plan.shape().bytes <= CPU_COPY_BYTES)
    }

    pub fn region_limits(&self, device: &Device, engine: Engine) -> RegionLimits {
        device.gpu.family.region_limits(engine, [self.source.depth, self.dest.depth])
    }

    pub fn allows_compute_copies(&self, device: &Device) -> bool {
        device.gpu.compute_copies_reach(self.source.allocation_bytes.max(self.dest.allocation_bytes))
    }
}

/// What a request must follow, beside its lane's earlier ones.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Waits<'a> {
    pub events: &'a [Event],
    pub natives: &'a [ze_event_handle_t],
    /// Whether the device is given even those events that are known to have ended, as a probe wants.
    pub even_if_ended: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Transfer<'a> {
    pub plan: &'a Plan<'a>,
    pub ends: Ends,
    pub waits: Waits<'a>,
    /// Whether a side is on a GPU that the lane's device cannot reach.
    pub lacks_link: bool,
    /// Whether the caller knows of a kernel that the compute engine would run first: on the lane's device, and on another.
    pub compute_busy: bool,
    pub other_compute_busy: bool,
    /// Requests that have the same one, unless it is 0, read the same bytes.
    pub share_id: u64,
    /// Whether kernels may have left writes in the caches of the devices that it touches.
    pub needs_flush: bool,
    /// Memory that must outlive a direct copy, for a probe that may not wait for its end.
    pub keeps: &'a [Lease<ze::Allocation>],
    pub since: Timestamp,
}

/// All that is decided about a request.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Choice {
    /// What counters and traces say of it. For a direct copy or a relay, it is all there is.
    pub whole: Decision,
    /// For a copy in pieces, how the device of each side copies between that side and the buffer.
    pub legs: Sides<Option<Decision>>,
}

impl From<Decision> for Choice {
    fn from(whole: Decision) -> Self {
        Self { whole, legs: Sides::default() }
    }
}

impl<'a> Transfer<'a> {
    /// A direct copy that waits for nothing, and of whose surroundings nothing is known.
    pub fn new(plan: &'a Plan<'a>, ends: Ends, since: Timestamp) -> Self {
        let (waits, lacks_link, compute_busy, other_compute_busy, share_id, needs_flush, keeps) = Default::default();
        Self { plan, ends, waits, lacks_link, compute_busy, other_compute_busy, share_id, needs_flush, keeps, since }
    }

    /// Whether it must go through pinned buffers.
    pub fn is_buffered(&self) -> bool {
        self.lacks_link || self.ends.any(Location::is_pageable)
    }

    pub fn summary(&self, decision: &Decision) -> Summary {
        let Decision { way, engine, strategy, .. } = *decision;
        Summary { direction: self.ends.direction(), shape: self.plan.shape(), strategy, engine, way }
    }
}

//! Finds out where a request's memory lives.

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::words::{Direction, Engine};
use crate::plan::trace::Place;
use crate::plan::{Commands, Link, Plan, Situation, try_find_overlap};
use crate::queue::Device;
use crate::ze::{self, Residence};
use level_zero_sys::ze_device_handle_t;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;

/// Region commands are counted for this many blocks, and the rest are taken to be like them.
const SAMPLED_BLOCKS: usize = 16;

/// Each pair holds the source's value, then the destination's.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Route {
    pub places: [Place; 2],
    /// The driver's ids for allocations on a device.
    pub allocations: [u64; 2],
    /// How far into its allocation each base pointer is, if the request has rows.
    pub depths: [u64; 2],
}

impl Route {
    /// For pointers at the start of their allocations.
    pub fn between(places: [Place; 2]) -> Self {
        Self { places, allocations: [0; 2], depths: [0; 2] }
    }

    /// With a staging buffer in place of ordinary memory.
    pub fn staged(&self) -> Self {
        Self { places: self.places.map(|place| if place == Place::Ordinary { Place::Pinned } else { place }), ..*self }
    }

    pub fn direction(&self) -> Direction {
        match self.places {
            [Place::Device(a), Place::Device(b)] if a == b => Direction::WithinDevice,
            [Place::Device(_), Place::Device(_)] => Direction::BetweenDevices,
            [Place::Device(_), _] => Direction::DeviceToHost,
            [_, Place::Device(_)] => Direction::HostToDevice,
            _ => Direction::HostToHost,
        }
    }

    pub fn touches_host(&self) -> bool {
        !matches!(self.places, [Place::Device(_), Place::Device(_)])
    }

    /// For each side, the device that holds it, if that is not this one.
    pub fn peers(&self, device: &Device) -> [Option<usize>; 2] {
        self.places.map(|place| match place {
            Place::Device(owner) if owner != device.index => Some(owner),
            _ => None,
        })
    }

    /// What the policy needs to know of the request's geometry and places.
    #[inline(always)]
    pub fn situation(&self, plan: &Plan, device: &Device) -> Situation {
        let shape = plan.shape();
        let is_far = self.places.map(|place| place != Place::Device(device.index));
        let has_gaps = |span: Range<u64>| span.end - span.start > shape.bytes;
        let strided = (is_far[0] && has_gaps(plan.source_span())) || (is_far[1] && has_gaps(plan.dest_span()));
        let [packed_link, strided_link] = match is_far {
            [false, false] => [Link::Within; 2],
            _ if self.peers(device) != [None; 2] => [Link::PackedPeer, Link::StridedPeer],
            [true, false] => [Link::FromPackedHost, Link::FromStridedHost],
            _ => [Link::ToPackedHost, Link::ToStridedHost],
        };
        let mut situation = Situation::new(shape, if strided { strided_link } else { packed_link });
        situation.ordinary = self.places.contains(&Place::Ordinary);
        situation.engines = device.usable_engines();
        if shape.runs > shape.blocks {
            situation.region_commands = Engine::ALL.map(|engine| {
                let limits = device.gpu.family.region_limits(engine, self.depths);
                let sample: u64 =
                    plan.blocks().take(SAMPLED_BLOCKS).map(|block| Commands::new(block, &limits).total()).sum();
                sample.saturating_mul(shape.blocks) / shape.blocks.min(SAMPLED_BLOCKS as u64)
            });
        }
        situation
    }
}

/// A lane's view of its backend's devices.
pub(crate) struct Locator<'a> {
    pub devices: &'a [Arc<Device>],
    pub device: &'a Device,
    pub context: &'a ze::Context,
    /// Whether to refuse a copy that overruns its allocation.
    pub check_bounds: bool,
    /// Whether to refuse one that overlaps itself.
    pub check_overlap: bool,
}

fn refuse<T>(message: String) -> Result<T> {
    Err(Error::new(ErrorKind::InvalidRequest, message))
}

impl Locator<'_> {
    #[inline(always)]
    pub fn locate(&self, plan: &Plan, source: *const c_void, dest: *const c_void) -> Result<Route> {
        if plan.shape().bytes == 0 {
            return Ok(Route::between([Place::Pinned; 2]));
        }
        let (from, to) =
            (self.place("source", source, plan.source_span())?, self.place("destination", dest, plan.dest_span())?);
        if self.check_overlap
            && let Some(address) = try_find_overlap(plan, [source as u64, dest as u64])?
        {
            return refuse(format!(
                "the copy overlaps itself: it writes address {address:#x} twice, or reads and writes it"
            ));
        }
        let depth = |place, base: *const c_void, span: Range<u64>| {
            if place == Place::Ordinary {
                return Ok(0);
            }
            let allocation = self.context.allocation_around(base.wrapping_byte_add(span.start as usize));
            allocation
                .map(|allocation| (base as u64).saturating_sub(allocation.start))
                .map_err(|failure| self.device.blame(failure))
        };
        let is_foreign =
            |place| matches!(place, Place::Device(owner) if self.devices[owner].gpu.driver != self.device.gpu.driver);
        let depths = if plan.shape().runs == 1 || is_foreign(from.0) || is_foreign(to.0) {
            [0; 2]
        } else {
            [depth(from.0, source, plan.source_span())?, depth(to.0, dest, plan.dest_span())?]
        };
        Ok(Route { places: [from.0, to.0], allocations: [from.1, to.1], depths })
    }

    pub fn owner_of(&self, handle: ze_device_handle_t) -> Option<&Device> {
        let mut candidates = [self.device].into_iter().chain(self.devices.iter().map(|device| &**device));
        candidates.find(|device| device.gpu.own_handles.iter().any(|member| member.raw() == handle))
    }

    /// With the allocation's id.
    fn place(&self, side: &str, base: *const c_void, span: Range<u64>) -> Result<(Place, u64)> {
        if base.is_null() {
            return refuse(format!("the {side} pointer is null"));
        }
        let Some(end) = (base as u64).checked_add(span.end) else {
            return refuse(format!("the {side} pointer plus the size of the copy overflows the address space"));
        };
        let first_byte = base.wrapping_byte_add(span.start as usize);
        let mut residence = self.context.residence(first_byte).map_err(|failure| self.device.blame(failure))?;
        if self.check_bounds {
            self.check_end(side, base, (residence != Residence::Unknown).then_some(first_byte), end)?;
        }
        if residence == Residence::Unknown {
            residence = self.residence_beyond_driver(first_byte)?;
        }
        let no_access = |message| Err(Error::new(ErrorKind::NoPeerAccess, message));
        let (handle, id) = match residence {
            Residence::Unknown => return Ok((Place::Ordinary, 0)),
            Residence::Host => return Ok((Place::Pinned, 0)),
            Residence::Device(handle, id) => (handle, id),
            Residence::Shared(handle) => (handle, 0),
        };
        match self.owner_of(handle) {
            None => no_access(format!(
                "{} has no peer access to the {side}, which is on a device outside this backend",
                self.device
            )),
            // Intel's driver does not migrate it for a peer, which then reads stale bytes or is refused.
            Some(owner) if owner.index != self.device.index && matches!(residence, Residence::Shared(_)) => {
                no_access(format!("the {side} on {owner} is shared memory, which only that device's lanes can copy"))
            }
            Some(owner) => Ok((Place::Device(owner.index), id)),
        }
    }

    fn check_end(
        &self,
        side: &str,
        base: *const c_void,
        known_first_byte: Option<*const c_void>,
        end: u64,
    ) -> Result<()> {
        let blame = |failure| self.device.blame(failure);
        // A copy that starts beyond its allocation is no longer seen as driver memory, but its base pointer is.
        let anchor = if self.context.residence(base).map_err(blame)? != Residence::Unknown {
            Some(base)
        } else {
            known_first_byte
        };
        let allocation = anchor.map(|anchor| self.context.allocation_around(anchor)).transpose().map_err(blame)?;
        allocation.filter(|allocation| end > allocation.end).map_or(Ok(()), |allocation| {
            let (excess, size) = (end - allocation.end, allocation.end - allocation.start);
            refuse(format!("the copy overruns the {side}'s allocation of {size} bytes by {excess} bytes"))
        })
    }

    /// Another driver's device memory looks like host memory to ours, which would fault on it.
    fn residence_beyond_driver(&self, pointer: *const c_void) -> Result<Residence> {
        for other in self.devices.iter().filter(|other| other.gpu.driver != self.device.gpu.driver) {
            if let found @ Residence::Device(..) =
                other.context.residence(pointer).map_err(|failure| other.blame(failure))?
            {
                return Ok(found);
            }
        }
        Ok(Residence::Unknown)
    }
}

//! Finds out where a request's memory lives. A side is judged by all of its span, and not by its first byte alone.

use super::transfer::{Ends, Location};
use crate::base::error::{Result, invalid_request, no_peer_access};
use crate::base::process::is_in_one_anonymous_mapping;
use crate::base::sides::Sides;
use crate::plan::trace::Place;
use crate::plan::{Plan, find_overlap};
use crate::queue::Device;
use crate::ze::{self, Residence};
use level_zero_sys::ze_device_handle_t;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;

const PAGE_BYTES: u64 = 4096;

/// A lane's view of its backend's devices.
pub(crate) struct Locator<'a> {
    pub devices: &'a [Arc<Device>],
    pub device: &'a Device,
    pub context: &'a ze::Context,
    /// Whether to make the checks that are slow: of a side against the allocation of its base pointer, even where it could
    /// be copied, and of a great many boxes against each other.
    pub is_thorough: bool,
}

impl Locator<'_> {
    pub fn locate(&self, plan: &Plan, source: *const c_void, dest: *const c_void) -> Result<Ends> {
        if plan.shape().bytes == 0 {
            return Ok(Sides { source, dest }.map(|base| Location::at(base, Place::Pinned)));
        }
        let ends = Ends {
            source: self.locate_side("source", source, plan.source_span())?,
            dest: self.locate_side("destination", dest, plan.dest_span())?,
        };
        if let Some(address) = find_overlap(plan, [source as u64, dest as u64], self.is_thorough)? {
            return invalid_request(format!(
                "the copy overlaps itself: it writes address {address:#x} twice, or reads and writes it"
            ));
        }
        Ok(ends)
    }

    pub fn owner_of(&self, handle: ze_device_handle_t) -> Option<&Device> {
        let mut candidates = [self.device].into_iter().chain(self.devices.iter().map(|device| &**device));
        candidates.find(|device| device.gpu.own_handles.iter().any(|member| member.raw() == handle))
    }

    fn locate_side(&self, side: &str, base: *const c_void, span: Range<u64>) -> Result<Location> {
        if base.is_null() {
            return invalid_request(format!("the {side} pointer is null"));
        }
        let Some(end) = (base as u64).checked_add(span.end) else {
            return invalid_request(format!(
                "the {side} pointer plus the size of the copy overflows the address space"
            ));
        };
        let start = base as u64 + span.start;
        let residence = self.residence(start)?;
        // A copy that starts beyond its allocation is no longer seen as driver memory, but its base pointer is.
        let is_past_its_allocation = residence == Residence::Unknown
            && !matches!(self.residence(base as u64)?, Residence::Unknown | Residence::Registered);
        if self.is_thorough || is_past_its_allocation {
            for anchor in [base as u64, start] {
                if self.residence(anchor)? != Residence::Unknown {
                    self.blocks_around(side, anchor..end)?;
                }
            }
        }
        let pageable = Location::at(base, Place::Ordinary);
        let (handle, id) = match residence {
            Residence::Unknown => return Ok(self.on_other_driver(side, base, start)?.unwrap_or(pageable)),
            Residence::Host | Residence::Registered => {
                let allocation = self.allocation_around(start)?;
                // Memory that is registered in pieces, or in part, is to the driver as good as unknown. Some drivers call
                // it pinned, but it is whole pages of the program's own mapping.
                let is_pages = || (allocation.start | allocation.end).is_multiple_of(PAGE_BYTES);
                let is_registered =
                    || residence == Residence::Registered || (is_pages() && is_in_one_anonymous_mapping(start..end));
                if end > allocation.end && is_registered() {
                    return Ok(pageable);
                }
                let addresses = if end > allocation.end { self.blocks_around(side, start..end)?.0 } else { allocation };
                return Ok(Location::at(base, Place::Pinned).within(&addresses));
            }
            Residence::Device(handle, id) => (handle, id),
            Residence::Shared(handle)
                if self.owner_of(handle).is_some_and(|owner| owner.index == self.device.index) =>
            {
                (handle, 0)
            }
            // Intel's driver does not migrate it for another GPU, which then reads stale bytes. It does for the CPU.
            Residence::Shared(_) => return self.blocks_around(side, start..end).map(|_| pageable),
        };
        let (owner, (addresses, is_one_block)) = (self.owner(side, handle)?, self.blocks_around(side, start..end)?);
        // The driver maps only the first block for a peer, which faults on the next.
        if owner.index != self.device.index && !is_one_block {
            return no_peer_access(format!(
                "the {side} spans several physical blocks, which a peer cannot reach; use a lane of {owner}, or copy block by block"
            ));
        }
        Ok(Location { id, ..Location::at(base, Place::Device(owner.index)).within(&addresses) })
    }

    fn owner(&self, side: &str, handle: ze_device_handle_t) -> Result<&Device> {
        let outside =
            || format!("{} has no peer access to the {side}, which is on a device outside this backend", self.device);
        self.owner_of(handle).map_or_else(|| no_peer_access(outside()), Ok)
    }

    /// The addresses of the driver memory round a range that starts in some, and whether that is one block. Only the
    /// blocks behind one range of virtual memory count together.
    fn blocks_around(&self, side: &str, range: Range<u64>) -> Result<(Range<u64>, bool)> {
        let first = self.allocation_around(range.start)?;
        if range.end <= first.end {
            return Ok((first, true));
        }
        if self.context.is_reserved(range.clone()) && self.residence(range.end - 1)? != Residence::Unknown {
            return Ok((first.start..self.allocation_around(range.end - 1)?.end, false));
        }
        let (excess, size) = (range.end - first.end, first.end - first.start);
        invalid_request(format!("the copy overruns the {side}'s allocation of {size} bytes by {excess} bytes"))
    }

    /// Another driver's device memory looks like host memory to ours, which would fault on it.
    fn on_other_driver(&self, side: &str, base: *const c_void, address: u64) -> Result<Option<Location>> {
        for other in self.devices.iter().filter(|other| other.gpu.driver != self.device.gpu.driver) {
            let residence = other.context.residence(address as _).map_err(|failure| other.blame(failure))?;
            if let Residence::Device(handle, _) = residence {
                return Ok(Some(Location::at(base, Place::Device(self.owner(side, handle)?.index))));
            }
        }
        Ok(None)
    }

    fn residence(&self, address: u64) -> Result<Residence> {
        self.context.residence(address as _).map_err(|failure| self.device.blame(failure))
    }

    fn allocation_around(&self, address: u64) -> Result<Range<u64>> {
        self.context.allocation_around(address as _).map_err(|failure| self.device.blame(failure))
    }
}

//! What a lane has worked out for its latest requests of one box. Programs send the same halos in every step.
//!
//! An entry spares the checking, locating and deciding. The driver is still asked about both sides each time, since the
//! memory may have been freed, and its addresses given to another allocation.

use super::{Flags, RawCopy};
use crate::base::sides::Sides;
use crate::base::words::Way;
use crate::exec::{Location, Route, Transfer};
use crate::plan::{Box3, Decision, Layout, Survey};
use crate::queue::Device;
use crate::ze::{self, Residence};
use std::ffi::c_void;
use std::ops::Range;

/// Enough for a few halos of two buffers that take turns.
const ENTRIES: usize = 16;

/// What the driver said of one side's first byte.
#[derive(Debug)]
struct Whereabouts {
    address: *const c_void,
    residence: Residence,
    allocation: Range<u64>,
}

impl Whereabouts {
    /// What the driver must have said, for a side that starts at this offset and was found pinned or on this device.
    fn of(location: &Location, offset: u64, device: &Device) -> Self {
        let residence =
            if location.is_on_host() { Residence::Host } else { Residence::Device(device.gpu.raw.raw(), location.id) };
        let start = location.base as u64 - location.depth;
        Self {
            address: location.base.wrapping_byte_add(offset as usize),
            residence,
            allocation: start..start + location.allocation_bytes,
        }
    }

    #[inline(always)]
    fn still_hold(&self, context: &ze::Context) -> bool {
        let is_same_kind = match (context.residence(self.address), self.residence) {
            (Ok(Residence::Device(owner, id)), Residence::Device(old_owner, old_id)) => {
                owner == old_owner && id == old_id
            }
            (Ok(Residence::Host), Residence::Host) => true,
            _ => false,
        };
        is_same_kind && context.allocation_around(self.address).is_ok_and(|now| now == self.allocation)
    }
}

#[derive(Debug)]
pub(super) struct Known {
    layouts: Sides<Layout>,
    area: Box3,
    element_size: u64,
    flags: Flags,
    whereabouts: Sides<Whereabouts>,
    pub survey: Survey,
    pub route: Route,
    /// For a lane that has no work on the compute engine to follow, and no blocked engine.
    pub decision: Decision,
}

impl Known {
    #[inline(always)]
    fn is_for(&self, copy: &RawCopy, area: &Box3, flags: Flags, is_offer: bool) -> bool {
        self.route.source.base == copy.source
            && self.route.dest.base == copy.dest
            && self.area == *area
            && self.layouts.source == copy.request.source_layout
            && self.layouts.dest == copy.request.dest_layout
            && self.element_size == copy.request.element_size
            && self.flags == flags
            && (self.decision.way == Way::Handed) == is_offer
    }
}

// SAFETY: its pointers are only compared, and passed to the driver.
unsafe impl Send for Known {}

#[derive(Debug, Default)]
pub(super) struct Recent {
    known: Vec<Known>,
    /// The entry that is replaced next.
    oldest: usize,
}

impl Recent {
    /// The entry for this very request, unless its memory has changed. Offers and copies have entries of their own.
    #[inline(always)]
    pub fn find(&mut self, copy: &RawCopy, flags: Flags, is_offer: bool, context: &ze::Context) -> Option<&Known> {
        let [area] = copy.request.boxes else { return None };
        let mut index = 0;
        while !self.known.get(index)?.is_for(copy, area, flags, is_offer) {
            index += 1;
        }
        let Sides { source, dest } = &self.known[index].whereabouts;
        if source.still_hold(context) && dest.still_hold(context) {
            return Some(&self.known[index]);
        }
        self.known.swap_remove(index);
        None
    }

    /// Keeps a request that [`Self::find`] did not know. Both its sides are pinned or on the lane's device.
    pub fn add(&mut self, transfer: &Transfer, flags: Flags, decision: &Decision, device: &Device) {
        let (Transfer { plan, route, .. }, request) = (transfer, transfer.plan.request());
        let &[area] = request.boxes else { return };
        let known = Known {
            layouts: Sides { source: request.source_layout, dest: request.dest_layout },
            area,
            element_size: request.element_size,
            flags,
            whereabouts: Sides {
                source: Whereabouts::of(&route.source, plan.source_span().start, device),
                dest: Whereabouts::of(&route.dest, plan.dest_span().start, device),
            },
            survey: plan.survey(),
            route: *route,
            decision: *decision,
        };
        if self.known.len() == ENTRIES {
            self.known[self.oldest] = known;
            self.oldest = (self.oldest + 1) % ENTRIES;
        } else if self.known.try_reserve(1).is_ok() {
            self.known.push(known);
        }
    }
}

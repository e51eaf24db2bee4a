//! Says which steps a copy takes. It calls no driver.
//!
//! In order: flushes, if kernels may have left writes in a cache; one byte, if a kernel is first to touch a peer's
//! allocation; and the copy itself. Most legs have only the last.

use super::channel::{Step, Work};
use super::transfer::{Location, Route, Transfer};
use crate::base::error::Result;
use crate::base::sides::Sides;
use crate::base::words::{Engine, Strategy};
use crate::kernel::Table;
use crate::plan::{Block, Decision, Plan, RegionLimits};
use crate::queue::Device;
use crate::ze;
use std::sync::Arc;

/// A copy between two places that the driver knows, by one device. A direct request is one leg. A relay is two, and a
/// staged request has one for each piece.
#[derive(Clone, Copy)]
pub(super) struct Leg<'a> {
    pub device: &'a Device,
    pub plan: &'a Plan<'a>,
    pub route: Route,
    pub engine: Engine,
    pub strategy: Strategy,
    pub table: Table,
    /// Whether kernels may have left writes in the caches of the devices that it touches.
    pub needs_flush: bool,
    /// The library's own memory that it touches. Each of its steps keeps that alive.
    pub keeps: &'a [Arc<ze::Allocation>],
}

impl<'a> Leg<'a> {
    /// All of a request, as it was decided.
    #[inline(always)]
    pub fn whole(device: &'a Device, transfer: &Transfer<'a>, decision: &Decision, table: Table) -> Self {
        let (&Transfer { plan, route, needs_flush, keeps, .. }, &Decision { engine, strategy, .. }) =
            (transfer, decision);
        Self { device, plan, route, engine, strategy, table, needs_flush, keeps }
    }

    /// The step that does the copy itself.
    #[inline(always)]
    fn main_step(&self, imports_from_peer: bool) -> Step<'a> {
        let &Self { device, plan, ref route, engine, table, .. } = self;
        let work = match self.strategy {
            Strategy::Kernel => Work::Launch(plan, table),
            _ if plan.shape().runs == 1 => Work::Run(plan),
            Strategy::Region => Work::Native(plan, route.region_limits(device, engine)),
            Strategy::Plain | Strategy::Rows => Work::Native(plan, RegionLimits::NONE),
        };
        let may_be_on_cpu = self.strategy != Strategy::Kernel && route.any(Location::is_on_host);
        Step {
            device: device.index,
            engine,
            work,
            bases: route.map(|side| side.base),
            may_be_on_cpu,
            imports_from_peer,
        }
    }

    /// Its one step, if it is sure to have no other.
    #[inline(always)]
    pub fn only_step(&self) -> Option<Step<'a>> {
        let touches_peer = self.route.any(|side| side.peer_of(self.device).is_some());
        if self.plan.shape().bytes == 0 || self.needs_flush || touches_peer {
            return None;
        }
        Some(self.main_step(false))
    }
}

/// Calls `visit` with each of the leg's steps in order, and says of each whether it is the last.
pub(super) fn each_step(
    leg: &Leg,
    imports_from_peer: bool,
    mut visit: impl FnMut(&Step, bool) -> Result<()>,
) -> Result<()> {
    let &Leg { device, plan, route, engine, strategy, .. } = leg;
    let (bases, is_native) = (route.map(|side| side.base), strategy != Strategy::Kernel);
    let barrier = Step {
        device: device.index,
        engine,
        work: Work::Barrier,
        bases,
        may_be_on_cpu: false,
        imports_from_peer: false,
    };
    if plan.shape().bytes == 0 {
        return visit(&barrier, true);
    }
    if leg.needs_flush {
        let flush = Step { engine: Engine::Compute, ..barrier };
        let Sides { source, dest } = route.map(|side| side.peer_of(device));
        for peer in [source, dest.filter(|&dest| Some(dest) != source)].into_iter().flatten() {
            visit(&Step { device: peer, ..flush }, false)?;
        }
        // The CPU bypasses the cache as a blit does: it would read stale bytes, or write under dirty lines.
        if engine == Engine::Copy || (is_native && route.may_be_copied_on_cpu(plan)) {
            visit(&flush, false)?;
        }
    }
    let copy = leg.main_step(imports_from_peer);
    // If the driver cannot import a kernel's argument it says nothing, and the kernel faults. A native copy does report
    // it, so one byte goes that way first.
    if imports_from_peer
        && !is_native
        && let Some(Block { source, dest, .. }) = plan.blocks().next()
    {
        let engine = if route.allows_compute_copies(device) { Engine::Compute } else { Engine::Copy };
        let (first_byte, may_be_on_cpu) =
            ([Block::contiguous(source.offset, dest.offset, 1)], route.any(Location::is_on_host));
        visit(&Step { engine, work: Work::Run(&Plan::of_blocks(&first_byte)), may_be_on_cpu, ..copy }, false)?;
    }
    visit(&copy, true)
}

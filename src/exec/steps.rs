//! Says which steps a copy takes. It calls no driver.
//!
//! In order: flushes, if kernels may have left writes in a cache; one byte, if a kernel is first to touch a peer's
//! allocation; and the copy itself. Most legs have only the last.

use super::channel::{Step, Work};
use super::transfer::{Ends, Location, Transfer};
use crate::base::pool::Lease;
use crate::base::sides::Sides;
use crate::base::words::{Engine, Strategy};
use crate::plan::{Command, Decision, Plan, RegionLimits};
use crate::queue::Device;
use crate::ze;

/// A copy between two places that the driver knows, by one device. A direct request is one leg. Any other has one leg
/// into a buffer and one out of it, unless the CPU takes that part.
#[derive(Clone, Copy)]
pub(super) struct Leg<'a> {
    pub device: &'a Device,
    /// Whether it runs on one of the lane's helper channels, and not on its own.
    pub on_helper: bool,
    pub plan: &'a Plan<'a>,
    pub ends: Ends,
    pub decision: Decision,
    /// Whether kernels may have left writes in the caches of the devices that it touches.
    pub needs_flush: bool,
    /// The library's own memory that it touches. Each of its steps keeps that alive.
    pub keeps: &'a [Lease<ze::Allocation>],
}

impl<'a> Leg<'a> {
    /// All of a request, on the lane's own channel.
    pub fn whole(device: &'a Device, transfer: &Transfer<'a>, decision: Decision) -> Self {
        let &Transfer { plan, ends, needs_flush, keeps, .. } = transfer;
        Self { device, on_helper: false, plan, ends, decision, needs_flush, keeps }
    }

    pub fn steps(&self, imports_from_peer: bool) -> impl Iterator<Item = Step<'a>> + use<'a> {
        let &Self { device, plan, ends, decision: Decision { engine, strategy, .. }, .. } = self;
        let (is_native, is_empty) = (strategy != Strategy::Kernel, plan.shape().bytes == 0);
        let (helper, bases) = (self.on_helper.then_some(device.index), ends.map(|side| side.base));
        let barrier =
            Step { helper, engine, work: Work::Barrier, bases, may_be_on_cpu: false, imports_from_peer: false };

        let flush = (self.needs_flush && !is_empty).then_some(Step { engine: Engine::Compute, ..barrier });
        let flush_on = |peer: Option<usize>| Some(Step { helper: Some(peer?), ..flush? });
        let Sides { source, dest } = ends.map(|side| side.peer_of(device));
        // The CPU bypasses the cache as a blit does: it would read stale bytes, or write under dirty lines.
        let bypasses_cache = engine == Engine::Copy || (is_native && ends.may_be_copied_on_cpu(plan));

        let work = match strategy {
            _ if is_empty => Work::Barrier,
            Strategy::Kernel => Work::Launch(plan),
            Strategy::Region => Work::Native(plan, ends.region_limits(device, engine)),
            Strategy::Plain | Strategy::Rows => Work::Native(plan, RegionLimits::NONE),
        };
        let touches_host = !is_empty && ends.any(Location::is_on_host);
        let copy = Step { work, may_be_on_cpu: is_native && touches_host, imports_from_peer, ..barrier };

        // If the driver cannot import a kernel's argument it says nothing, and the kernel faults. A native copy does
        // report it, so one byte goes that way first.
        let first_byte = (imports_from_peer && !is_native).then(|| plan.blocks().next()).flatten().map(|block| {
            let work = Work::One(Command::Plain { source: block.source.offset, dest: block.dest.offset, bytes: 1 });
            let is_safe = ends.allows_compute_copies(device)
                && !device.failed(ends.direction()).has(Engine::Compute, Strategy::Plain);
            let engine =
                if is_safe || device.gpu.queues(Engine::Copy).is_empty() { Engine::Compute } else { Engine::Copy };
            Step { engine, work, may_be_on_cpu: touches_host, ..copy }
        });
        let other_peer = dest.filter(|_| dest != source);
        [flush_on(source), flush_on(other_peer), flush.filter(|_| bypasses_cache), first_byte, Some(copy)]
            .into_iter()
            .flatten()
    }
}

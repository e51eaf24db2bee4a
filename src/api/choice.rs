//! Decides how a lane carries out a request. It goes by what is known already: it calls no driver, and changes nothing.

use super::Flags;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::settings::Settings;
use crate::base::sides::Sides;
use crate::base::words::{Direction, Engine, Fallback, Strategy, Way};
use crate::exec::{Choice, Ends, Location, Runner, Transfer};
use crate::plan::trace::Place;
use crate::plan::{Commands, Decision, Link, Plan, Reason, Situation, decide, is_better_handed_over};
use crate::queue::{Device, Event, State};
use std::ops::Range;
use std::sync::Arc;

/// Region commands are counted for this many blocks, and the rest are taken to be like them.
const SAMPLED_BLOCKS: usize = 16;

/// What a request must do without, since there was no memory for it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lacking {
    Nothing,
    Relay,
    Kernel,
}

/// What a lane's decisions go by, beside the request.
#[derive(Debug)]
pub(super) struct Chooser {
    forced_strategy: Option<Strategy>,
    forced_engine: Option<Engine>,
    /// How many steps must have ended before none is left that chose the compute engine for its own sake.
    compute_until: u64,
    /// Whether the last of those was known to wait behind a kernel.
    behind_kernel: bool,
}

impl Chooser {
    pub fn new(settings: &Settings) -> Self {
        Self {
            forced_strategy: settings.strategy,
            forced_engine: settings.forced_engine(),
            compute_until: 0,
            behind_kernel: false,
        }
    }

    pub fn choose(
        &self,
        runner: &Runner,
        devices: &[Arc<Device>],
        transfer: &Transfer,
        lacking: Lacking,
    ) -> Result<Choice> {
        let (&Transfer { plan, ends, .. }, own) = (transfer, &*runner.own().timeline.device);
        let decide_for = |device: &Device, plan: &Plan, ends: Ends, may_relay| {
            let mut situation = Situation { may_relay, ..self.situation(runner, device, transfer, plan, &ends) };
            situation.methods =
                situation.methods.filter(|_, way| way != Strategy::Kernel || lacking != Lacking::Kernel);
            let decision = decide(&device.costs, &situation).ok_or_else(|| no_method(device, &ends))?;
            let fallback = (lacking == Lacking::Kernel).then_some(Fallback::NoTableMemory).or(decision.fallback);
            Ok::<_, Error>(Decision { fallback, ..decision })
        };
        if !transfer.is_buffered() {
            let may_relay = lacking == Lacking::Nothing && may_relay(runner, devices, transfer);
            return decide_for(own, plan, ends, may_relay).map(Choice::from);
        }
        let buffer = Location::at(std::ptr::null(), Place::Pinned);
        let leg = |side: Location, half: Plan, ends| {
            side.device().map(|owner| decide_for(&devices[owner], &half, ends, false))
        };
        let legs = Sides {
            source: leg(ends.source, plan.packing(), Ends { dest: buffer, ..ends }).transpose()?,
            dest: leg(ends.dest, plan.unpacking(), Ends { source: buffer, ..ends }).transpose()?,
        };
        // If the lane's device copies nothing, it only passes the order on.
        let on_own = [(ends.dest, legs.dest), (ends.source, legs.source)]
            .into_iter()
            .find(|(side, _)| side.device() == Some(own.index));
        let whole = match on_own.and_then(|(_, decision)| decision) {
            Some(decision) => decision,
            None => decide_for(own, &Plan::of_blocks(&[]), Ends { source: buffer, dest: buffer }, false)?,
        };
        let way = if ends.any(Location::is_on_host) { Way::Staged } else { Way::ThroughHost };
        Ok(Choice { whole: Decision { way, ..whole }, legs })
    }

    /// The decision to leave one run to the caller's own queue, if that would copy it at no greater cost.
    pub fn hand_over(&self, runner: &Runner, transfer: &Transfer, flags: Flags) -> Option<Decision> {
        let (Transfer { plan, ends, .. }, timeline) = (transfer, &runner.own().timeline);
        let situation = self.situation(runner, &timeline.device, transfer, plan, ends);
        // The queue would not flush, would not ask whether the GPU was reset, and may take a method that has failed. And
        // its timers can fail, after seconds, for a copy that the driver makes on the CPU.
        let may_go_wrong = transfer.needs_flush
            || ends.direction() == Direction::DeviceToHost
            || timeline.device.failed(ends.direction()).iter().any(|(_, strategy)| strategy == Strategy::Plain)
            || transfer.is_buffered()
            || !ends.allows_compute_copies(&timeline.device)
            || (timeline.observer.profiling && ends.may_be_copied_on_cpu(plan));
        // The first use of a peer's allocation must be ours, since only we keep two imports apart.
        let reaches =
            !situation.link.is_peer() || (flags.contains(Flags::QUEUE_ON_COMPUTE) && runner.has_imported(ends));
        let is_better = !may_go_wrong
            && reaches
            && runner.own().is_idle()
            && is_better_handed_over(&timeline.device.costs, &situation);
        let engine = is_better.then(|| decide(&timeline.device.costs, &situation))??.engine;
        Some(Decision { way: Way::Handed, reason: Reason::SavesExchange, ..Decision::forced(engine, Strategy::Plain) })
    }

    /// Takes note of a request that the driver has taken.
    pub fn remember(&mut self, transfer: &Transfer, decision: &Decision, event: &Event) {
        let only_follows = matches!(decision.reason, Reason::FollowsCompute | Reason::Empty);
        if decision.engine == Engine::Compute && (transfer.compute_busy || !only_follows) {
            (self.compute_until, self.behind_kernel) = (event.number() + 1, transfer.compute_busy);
        }
    }

    /// For a copy by the lane's device, or for a leg that another device takes.
    fn situation(&self, runner: &Runner, device: &Device, transfer: &Transfer, plan: &Plan, ends: &Ends) -> Situation {
        let (shape, link, own) = (plan.shape(), link_of(ends, plan, device), runner.own());
        let is_own = device.index == own.timeline.device.index;
        let has_kernel = !is_own || own.module().is_some();
        let methods = device.methods(ends.direction()).filter(|engine, strategy| match strategy {
            Strategy::Kernel => has_kernel,
            _ => engine == Engine::Copy || ends.allows_compute_copies(device),
        });
        let region_commands = Engine::ALL.map(|engine| {
            let sampled = plan.blocks().take(if shape.runs > shape.blocks { SAMPLED_BLOCKS } else { 0 });
            let commands = sampled.map(|block| Commands::new(block, &ends.region_limits(device, engine)).total());
            commands.sum::<u64>().saturating_mul(shape.blocks) / shape.blocks.clamp(1, SAMPLED_BLOCKS as u64)
        });
        // A kernel that came after the lane's own work there would hold up only what is appended now.
        let may_follow =
            !transfer.is_buffered() && link != Link::Within && (!transfer.compute_busy || self.behind_kernel);
        Situation {
            shape,
            link,
            region_commands,
            methods: methods.prefer(|engine, _| !device.is_blocked(engine)),
            compute_busy: if is_own { transfer.compute_busy } else { transfer.other_compute_busy },
            // A flush runs on the compute engine, and the copy engine would wait for it.
            follows_compute: (may_follow && own.timeline.ended() < self.compute_until) || transfer.needs_flush,
            may_relay: false,
            forced_strategy: self.forced_strategy,
            forced_engine: self.forced_engine,
        }
    }
}

/// Whether the source is on a peer that could pack it at once, since its engine must not wait on behalf of another
/// device. A native event counts as pending: another thread may be asking about it.
fn may_relay(runner: &Runner, devices: &[Arc<Device>], Transfer { ends, waits, .. }: &Transfer) -> bool {
    let own = &runner.own().timeline;
    let Some(peer) = ends.source.peer_of(&own.device).map(|peer| &devices[peer]) else { return false };
    let is_due = runner.own().is_idle()
        && waits.natives.is_empty()
        && waits.events.iter().all(|event| event.state() == State::Done);
    // Its buffer and its event are in its own context.
    let can_pack =
        peer.module.get().is_some() && !peer.is_blocked(Engine::Compute) && peer.context.raw() == own.context.raw();
    is_due && can_pack && ends.dest.device() == Some(own.device.index)
}

fn link_of(ends: &Ends, plan: &Plan, device: &Device) -> Link {
    let is_far = ends.map(|side| side.place != Place::Device(device.index));
    let has_gaps = |span: Range<u64>| span.end - span.start > plan.shape().bytes;
    let is_strided = (is_far.source && has_gaps(plan.source_span())) || (is_far.dest && has_gaps(plan.dest_span()));
    let [packed, strided] = match is_far {
        Sides { source: false, dest: false } => [Link::Within; 2],
        _ if ends.any(|side| side.peer_of(device).is_some()) => [Link::PackedPeer, Link::StridedPeer],
        Sides { source: true, dest: false } => [Link::FromPackedHost, Link::FromStridedHost],
        _ => [Link::ToPackedHost, Link::ToStridedHost],
    };
    if is_strided { strided } else { packed }
}

fn no_method(device: &Device, ends: &Ends) -> Error {
    if device.methods(ends.direction()).is_empty() {
        let message =
            format!("{device} has failed the probe of every {} copy; run `cze doctor`", ends.direction().name());
        return Error::new(ErrorKind::Driver, message);
    }
    let (driver, step) = match device.gpu.info.knows_driver_build() {
        true => ("this driver loses", "update it to release 24.22 or later"),
        false => ("this driver tells no build, so it may lose", "use smaller allocations"),
    };
    let cause = "bytes in allocations of 4 GiB or more, and no copy engine or kernel can stand in";
    Error::new(ErrorKind::Limit, format!("{device}: {driver} {cause}; {step}"))
}

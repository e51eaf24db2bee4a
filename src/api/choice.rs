//! Decides how a lane carries out a request, and reserves what that needs. If something cannot be had, it decides again
//! without it. Nothing is appended before that is settled.

use super::Flags;
use crate::base::clock::wait_until;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::settings::Settings;
use crate::base::sides::Sides;
use crate::base::words::{Direction, Engine, Fallback, Strategy, Way};
use crate::exec::{Imports, Location, Reserved, Route, Runner, Transfer, an_engine_may_be_stuck, turn_never_came};
use crate::kernel::Table;
use crate::plan::trace::Place;
use crate::plan::{Commands, Decision, Link, Plan, Reason, Situation, decide, hands_back, hands_back_peer_run};
use crate::queue::{Device, Event};
use crate::ze;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

/// Staging waits for the device for up to this many times what mapping each row would take.
const STAGING_PATIENCE: f64 = 10.0;
const LEAST_PATIENCE: Duration = Duration::from_millis(10);

/// Region commands are counted for this many blocks, and the rest are taken to be like them.
const SAMPLED_BLOCKS: usize = 16;

/// Up to this size even one run is staged, since an import takes several system calls for each device.
const ALWAYS_STAGED_BYTES: u64 = 1 << 20;

/// What a lane's decisions go by, beside the request.
#[derive(Debug)]
pub(super) struct Chooser {
    forced_strategy: Option<Strategy>,
    forced_engine: Option<Engine>,
    /// How many steps must have ended before none is left that chose the compute engine for its own sake.
    compute_until: u64,
    /// Whether the last of those was known to wait behind a kernel.
    behind_kernel: bool,
    /// A lane mostly sends what it sent before.
    last_choice: Option<(Situation, Decision)>,
}

impl Chooser {
    pub fn new(settings: &Settings) -> Self {
        let (forced_strategy, forced_engine) = (settings.strategy, settings.forced_engine());
        Self { forced_strategy, forced_engine, compute_until: 0, behind_kernel: false, last_choice: None }
    }

    /// The decision to leave one run to the caller's own queue, if that would copy it at no greater cost.
    pub fn hand_over(&mut self, runner: &Runner, transfer: &Transfer, flags: Flags) -> Option<Decision> {
        let situation =
            Situation { follows_compute: false, ..self.situation(runner, transfer, transfer.plan, &transfer.route) };
        // The queue would not flush. And its timers can fail, after seconds, for a copy that the driver makes on the CPU.
        let may_go_wrong = transfer.needs_flush
            || (runner.own().timeline.observer.profiling && transfer.route.may_be_copied_on_cpu(transfer.plan));
        let is_better_there = if may_go_wrong {
            false
        } else if situation.link.is_peer() {
            // The first use of a peer's allocation must be ours, since only we keep two imports apart.
            let is_safe = flags.contains(Flags::QUEUE_ON_COMPUTE) && runner.has_imported(&transfer.route);
            is_safe && hands_back_peer_run(&runner.device().costs, &situation)
        } else {
            hands_back(&situation, true)
        };
        let (way, strategy, reason) = (Way::Handed, Strategy::Plain, Reason::SavesExchange);
        is_better_there.then(|| Decision { way, strategy, reason, fallback: None, ..self.decide(runner, &situation) })
    }

    /// Whether nothing of the lane's or the device's present state would sway a decision.
    #[inline(always)]
    pub fn decides_by_request_alone(&self, runner: &Runner) -> bool {
        runner.own().timeline.ended() >= self.compute_until && !runner.device().has_blocked_engine()
    }

    /// `peer_module` is that of the peer that holds the source, if it could pack for a relay.
    ///
    /// # Safety
    /// As for [`Runner::run`].
    #[inline(always)]
    pub unsafe fn choose(
        &mut self,
        runner: &mut Runner,
        transfer: &Transfer,
        peer_module: Option<&Arc<ze::Module>>,
    ) -> Result<(Decision, Reserved)> {
        if transfer.route.any(Location::is_pageable) {
            // SAFETY: the caller's promise.
            return unsafe { self.choose_for_pageable(runner, transfer) };
        }
        let situation = self.situation(runner, transfer, transfer.plan, &transfer.route);
        let with_relay = Situation { relay: true, ..situation };
        // Asking what the request still waits for costs driver calls, so that is done only where it matters.
        if let Some(module) = peer_module
            && self.decide(runner, &with_relay).way == Way::Relayed
        {
            // Another thread may be polling a native event, and the driver cannot take two queries of one at once.
            // SAFETY: there is no native event.
            let waits = !transfer.waits.natives.is_empty() || !unsafe { runner.turn_has_come(transfer) }?;
            let decision = self.decide(runner, &Situation { waits, ..with_relay });
            if decision.way == Way::Relayed
                && let Some(relay) = runner.reserve_relay(transfer, module)?
            {
                return Ok((decision, relay));
            }
        }
        let decision = self.decide(runner, &situation);
        if decision.strategy == Strategy::Kernel {
            if let Some(table) = runner.reserve_table(transfer.plan)? {
                return Ok((decision, Reserved::Direct(table)));
            }
            let native = self.decide(runner, &Situation { kernel: false, ..situation });
            return Ok((
                Decision { fallback: Some(Fallback::NoTableMemory), ..native },
                Reserved::Direct(Table::default()),
            ));
        }
        Ok((decision, Reserved::Direct(Table::default())))
    }

    /// The one rule for pageable memory: the driver never gets a pointer that it does not know. The request is staged
    /// if it is small or has many runs, and its turn comes soon. Otherwise its memory is imported for as long as it runs. If
    /// the driver will not import it, it is staged after all, and waits up to a timeout for its turn.
    ///
    /// # Safety
    /// As for [`Runner::run`].
    #[inline(never)]
    unsafe fn choose_for_pageable(&mut self, runner: &mut Runner, transfer: &Transfer) -> Result<(Decision, Reserved)> {
        let (Transfer { plan, route, .. }, device) = (transfer, runner.device().clone());
        let as_pinned =
            route.map(|side| if side.is_pageable() { Location::at(side.base, Place::Pinned) } else { side });
        let half = if route.source.is_pageable() { plan.unpacking() } else { plan.packing() };
        let device_side = self.situation(runner, transfer, &half, &as_pinned);
        let preferred = decide(&device.costs, &self.situation(runner, transfer, plan, route), Some(&device_side));
        let staged = Decision { way: Way::Staged, ..self.decide(runner, &device_side) };
        let is_small = plan.shape().bytes <= ALWAYS_STAGED_BYTES && self.forced_strategy.is_none();

        let timeout = runner.timeout();
        let rows_us = plan.shape().runs as f64 * device.costs.ordinary_run_us;
        let patience = Duration::try_from_secs_f64(STAGING_PATIENCE * rows_us * 1e-6)
            .map_or(timeout, |time| time.max(LEAST_PATIENCE).min(timeout));
        // The program may signal a native event only after this call has returned.
        let patience_for_turn = if transfer.waits.natives.is_empty() { patience } else { Duration::ZERO };
        // Such a copy would be the CPU's alone, with no step that could flush.
        let cpu_sees_source = !(transfer.needs_flush && route.direction() == Direction::HostToHost);
        // SAFETY: the caller's promise.
        let await_turn = |runner: &Runner, patience| wait_until(patience, || unsafe { runner.turn_has_come(transfer) });
        if (is_small || preferred.way == Way::Staged)
            && cpu_sees_source
            && runner.reserve_staging()?
            && await_turn(runner, patience_for_turn)?
        {
            return Ok((staged, Reserved::Staged { patience }));
        }
        // SAFETY: the caller's promise.
        if let Some(imports) = unsafe { Imports::of(transfer, &device, runner.devices()) } {
            let situation = Situation { kernel: false, ..self.situation(runner, transfer, plan, &imports.route) };
            let fallback =
                if preferred.way == Way::Staged { Some(Fallback::OrdinaryMemory) } else { preferred.fallback };
            return Ok((
                Decision { fallback, ..self.decide(runner, &situation) },
                Reserved::Imported(Box::new(imports)),
            ));
        }
        if !cpu_sees_source {
            let message = "the driver cannot import the pageable memory, and the CPU would miss what kernels have left \
                           in the GPU's cache; use pinned memory";
            return Err(Error::new(ErrorKind::Limit, message).during(&device));
        }
        if !runner.reserve_staging()? {
            let message = "the driver cannot import the pageable memory, and has no pinned memory to stage it in";
            return Err(Error::new(ErrorKind::OutOfMemory, message).during(&device));
        }
        // Behind a stuck engine the turn never comes, and every such call would block for a whole timeout.
        let timeout = if an_engine_may_be_stuck(runner.devices()) { patience } else { timeout };
        if !await_turn(runner, timeout)? {
            return Err(turn_never_came(timeout).during(&device));
        }
        Ok((staged, Reserved::Staged { patience: timeout }))
    }

    /// Takes note of a request that the driver has taken.
    #[inline(always)]
    pub fn remember(&mut self, transfer: &Transfer, decision: &Decision, event: &Event) {
        let only_follows = matches!(decision.reason, Reason::FollowsCompute | Reason::Empty);
        if decision.engine == Engine::Compute && (transfer.compute_busy || !only_follows) {
            (self.compute_until, self.behind_kernel) = (event.number() + 1, transfer.compute_busy);
        }
    }

    #[inline(always)]
    fn situation(&self, runner: &Runner, transfer: &Transfer, plan: &Plan, route: &Route) -> Situation {
        let situation = geometry_and_places(route, plan, runner.device());
        // A kernel that came after the lane's own work there would hold up only what is appended now.
        let may_follow = situation.link != Link::Within && (!transfer.compute_busy || self.behind_kernel);
        let has_compute_work = may_follow && !runner.own().has_ended(self.compute_until);
        Situation {
            compute_busy: transfer.compute_busy,
            // A flush runs on the compute engine, and the copy engine would wait for it.
            follows_compute: has_compute_work || transfer.needs_flush,
            kernel: runner.own().has_kernel(),
            relay: false,
            forced_strategy: self.forced_strategy,
            forced_engine: self.forced_engine,
            ..situation
        }
    }

    fn decide(&mut self, runner: &Runner, situation: &Situation) -> Decision {
        match &self.last_choice {
            Some((last, decision)) if last == situation => *decision,
            _ => self.last_choice.insert((*situation, decide(&runner.device().costs, situation, None))).1,
        }
    }
}

/// What the policy needs to know of the geometry, the places and the device.
#[inline(always)]
fn geometry_and_places(route: &Route, plan: &Plan, device: &Device) -> Situation {
    let shape = plan.shape();
    let is_far = route.map(|side| side.place != Place::Device(device.index));
    let has_gaps = |span: Range<u64>| span.end - span.start > shape.bytes;
    let is_strided = (is_far.source && has_gaps(plan.source_span())) || (is_far.dest && has_gaps(plan.dest_span()));
    let [packed_link, strided_link] = match is_far {
        Sides { source: false, dest: false } => [Link::Within; 2],
        _ if route.any(|side| side.peer_of(device).is_some()) => [Link::PackedPeer, Link::StridedPeer],
        Sides { source: true, dest: false } => [Link::FromPackedHost, Link::FromStridedHost],
        _ => [Link::ToPackedHost, Link::ToStridedHost],
    };
    let mut situation = Situation::new(shape, if is_strided { strided_link } else { packed_link });
    situation.ordinary = route.any(Location::is_pageable);
    situation.engines = device.usable_engines();
    situation.compute_copies = route.allows_compute_copies(device);
    if shape.runs > shape.blocks {
        situation.region_commands = Engine::ALL.map(|engine| {
            let limits = route.region_limits(device, engine);
            let sampled = plan.blocks().take(SAMPLED_BLOCKS).map(|block| Commands::new(block, &limits).total());
            sampled.sum::<u64>().saturating_mul(shape.blocks) / shape.blocks.min(SAMPLED_BLOCKS as u64)
        });
    }
    situation
}

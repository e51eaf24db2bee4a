//! The line that every request follows: admit, decide and reserve, append, and take note.

use super::{Flags, Lane, MAX_WAITS, RawCopy, Run};
use crate::base::clock::Timestamp;
use crate::base::error::{Error, ErrorKind, Result, no_peer_access, refuse_in_forked_child};
use crate::base::lock;
use crate::base::words::{Engine, Fallback, Strategy, Way};
use crate::exec::{Location, Locator, Route, Transfer, Waits};
use crate::plan::trace::{Accepted, Line, Place};
use crate::plan::{Decision, Family, Plan};
use crate::queue::{Event, Observer, Timeline};
use crate::ze;
use std::sync::Arc;

/// What became of a request.
struct Outcome<'a> {
    decision: &'a Decision,
    /// Its place on the lane's timeline, unless it was handed over.
    number: Option<u64>,
    commands: u64,
}

impl Lane {
    /// For a caller whose own in-order queue has work that the copy must follow. If that queue would copy it at no
    /// greater cost, and so save an exchange of events, this counts the request and returns its run for the caller to
    /// copy. Otherwise nothing has happened.
    pub fn offer(&self, copy: &RawCopy, flags: Flags) -> Result<Option<Run>> {
        let plan = &copy.request.check()?;
        if plan.shape().runs != 1 || !copy.after.is_empty() || !copy.after_native.is_empty() {
            return Ok(None);
        }
        let transfer = self.admit(copy, plan, flags, false)?;
        let mut submitter = lock(&self.submitter);
        let (chooser, runner) = submitter.as_mut().expect("only `drop` takes it");
        runner.own().timeline.can_move()?;
        let Some(decision) = &chooser.hand_over(runner, &transfer) else { return Ok(None) };
        take_note(&runner.own().timeline, &transfer, flags, Outcome { decision, number: None, commands: 0 });
        Ok(Some(Run {
            source: copy.source.wrapping_byte_add(plan.source_span().start as usize),
            dest: copy.dest.wrapping_byte_add(plan.dest_span().start as usize),
            bytes: plan.shape().bytes as usize,
        }))
    }

    /// # Safety
    /// As for [`Self::copy_raw`]; `plan` is the request's.
    pub(super) unsafe fn submit(
        &self,
        copy: &RawCopy,
        plan: &Plan,
        flags: Flags,
        check_overlap: bool,
    ) -> Result<Event> {
        let transfer = self.admit(copy, plan, flags, check_overlap)?;
        let mut submitter = lock(&self.submitter);
        let (chooser, runner) = submitter.as_mut().expect("only `drop` takes it");
        let event = runner.reserve_event()?;
        // SAFETY: the caller's promise.
        let (mut decision, reserved) = unsafe { chooser.choose(runner, &transfer, self.module_for_relay(&transfer)) }?;
        self.refuse_lossy_copy(&transfer.route, &decision)?;
        // SAFETY: the caller's promise.
        let appended = unsafe { runner.run(&transfer, &decision, reserved, event) };
        let (event, commands) = appended.map_err(|error| self.with_advice(error, &transfer.route))?;

        chooser.remember(&transfer, &decision, &event);
        if (decision.way, decision.strategy) == (Way::Direct, Strategy::Region) && commands > plan.shape().blocks {
            decision.fallback.get_or_insert(Fallback::DriverLimit);
        }
        let outcome = Outcome { decision: &decision, number: Some(event.number()), commands };
        take_note(&runner.own().timeline, &transfer, flags, outcome);
        Ok(event)
    }

    /// The policy takes such a copy only if it has no other.
    fn refuse_lossy_copy(&self, route: &Route, decision: &Decision) -> Result<()> {
        let is_native_on_compute = decision.engine == Engine::Compute && decision.strategy != Strategy::Kernel;
        if is_native_on_compute && !route.allows_compute_copies(&self.device) {
            let cause =
                "this driver loses bytes in allocations of 4 GiB or more, and no copy engine or kernel can stand in";
            return Err(Error::new(
                ErrorKind::Limit,
                format!("{}: {cause}; update it to release 24.22 or later", self.device),
            ));
        }
        Ok(())
    }

    /// Locates the memory, and refuses what the lane must not touch or wait for.
    #[inline(always)]
    fn admit<'a>(&self, copy: &RawCopy<'a>, plan: &'a Plan, flags: Flags, check_overlap: bool) -> Result<Transfer<'a>> {
        refuse_in_forked_child()?;
        let fleet = &self.backend.0.fleet;
        let since = if fleet.options.observer.timed { Timestamp::precise() } else { Timestamp::now() };
        if self.device.has_blocked_engine() {
            fleet.parking.sweep_in_passing();
        }
        let locator = Locator {
            devices: &fleet.devices,
            device: &self.device,
            context: &self.context,
            check_bounds: fleet.settings.check,
            check_overlap: fleet.settings.check || check_overlap,
        };
        if !copy.after.is_empty() || !copy.after_native.is_empty() {
            self.admit_waits(copy, &locator)?;
        }
        let route = locator.locate(plan, copy.source, copy.dest)?;
        for (side, location) in [("source", route.source), ("destination", route.dest)] {
            let Some(peer) = location.peer_of(&self.device).map(|peer| &fleet.devices[peer]) else { continue };
            if let Some(obstacle) = fleet.obstacle(self.device.index, peer.index) {
                let step = "copy through host memory instead";
                return no_peer_access(format!(
                    "{} has no peer access to the {side} on {peer}: {obstacle}; {step}",
                    self.device
                ));
            }
            peer.alive()?;
        }
        let waits = Waits { events: copy.after, natives: copy.after_native, even_if_ended: false };
        let compute_busy = flags.contains(Flags::COMPUTE_BUSY);
        let needs_flush = flags.contains(Flags::UNFLUSHED) && self.may_meet_cached_writes(&route);
        Ok(Transfer { plan, route, waits, compute_busy, needs_flush, keeps: &[], since })
    }

    fn may_meet_cached_writes(&self, route: &Route) -> bool {
        let is_on_such_a_peer = |side: &Location| {
            side.peer_of(&self.device)
                .is_some_and(|peer| self.backend.0.fleet.devices[peer].gpu.may_leave_writes_cached())
        };
        self.device.gpu.may_leave_writes_cached() || route.any(is_on_such_a_peer)
    }

    fn admit_waits(&self, copy: &RawCopy, locator: &Locator) -> Result<()> {
        if copy.after.len() + copy.after_native.len() > MAX_WAITS {
            return Err(Error::new(ErrorKind::Limit, format!("a request may wait for at most {MAX_WAITS} events")));
        }
        if let Some(index) = copy.after_native.iter().position(|native| *native == Default::default()) {
            return Err(Error::new(ErrorKind::InvalidRequest, format!("native wait event {index} is null")));
        }
        for event in copy.after {
            if event.outcome().map_err(|error| error.first_cause().during("the copy would wait for one that failed"))? {
                continue;
            }
            let Timeline { device: other, context, .. } = &*event.signal().timeline;
            other.alive()?;
            let obstacle = match locator.owner_of(other.gpu.raw.raw()) {
                // The specification confines an event to its context. Intel's driver shares it among all of its own.
                _ if *context != self.context.raw() && self.device.gpu.family == Family::Other => {
                    Some("the event is of another context")
                }
                // It may keep an event's state in its device's memory, and aborts if the waiter cannot map that.
                Some(owner) => self.backend.0.fleet.obstacle(self.device.index, owner.index),
                None => Some("it is outside this backend"),
            };
            if let Some(obstacle) = obstacle {
                return no_peer_access(format!(
                    "{} cannot wait for an event of {other}: {obstacle}; wait on the host",
                    self.device
                ));
            }
        }
        Ok(())
    }

    /// The module of the peer that holds the source, if that could pack it for this lane.
    fn module_for_relay(&self, transfer: &Transfer) -> Option<&Arc<ze::Module>> {
        let fleet = &self.backend.0.fleet;
        let peer = &fleet.devices[transfer.route.source.peer_of(&self.device)?];
        let is_pull = transfer.route.dest.place == Place::Device(self.device.index);
        // Its buffer and its event are in its own context.
        let can_pack = !peer.is_blocked(Engine::Compute) && peer.context.raw() == self.context.raw();
        if is_pull && can_pack { fleet.known_module(peer.index) } else { None }
    }

    /// The driver maps a peer's memory at the first copy, and calls any failure to do so a lack of memory.
    fn with_advice(&self, error: Error, route: &Route) -> Error {
        match route.source.peer_of(&self.device).or(route.dest.peer_of(&self.device)) {
            Some(peer) if error.kind() != ErrorKind::Limit => {
                let peer = &self.backend.0.fleet.devices[peer];
                error.during(format_args!("with peer access to {peer} (CZE_PEERS=off avoids it)"))
            }
            _ => error,
        }
    }
}

#[inline(always)]
fn take_note(lane: &Timeline, transfer: &Transfer, flags: Flags, outcome: Outcome) {
    lane.observer.tally.add_request(&transfer.summary(outcome.decision), outcome.commands, outcome.decision.fallback);
    if lane.observer.timed || log::max_level() >= log::Level::Debug {
        log_and_trace(lane, transfer, flags, outcome);
    }
}

#[inline(never)]
fn log_and_trace(lane: &Timeline, transfer: &Transfer, flags: Flags, Outcome { decision, number, commands }: Outcome) {
    let Observer { tally, journal, timed, .. } = &lane.observer;
    let &Decision { way, engine, strategy, reason, .. } = decision;
    let how = match way {
        Way::Direct => "",
        Way::Relayed => ", packed on its way with the help of the peer",
        Way::Staged => ", staged",
        Way::Handed => ", handed back",
    };
    let (device, summary) = (&lane.device, transfer.summary(decision));
    log::debug!("{device}: {summary}, {commands} command(s){how}, {} engine, since {}", engine.name(), reason.text());
    if !timed {
        return;
    }
    let submit_ns = Timestamp::precise().nanoseconds_since(transfer.since);
    tally.add_submit_time(submit_ns);
    let Some(journal) = journal else { return };
    let request = transfer.plan.request();
    journal.add(&Line::Request(Accepted {
        lane: lane.id,
        number,
        device: device.index,
        at_ns: transfer.since.nanoseconds_since(journal.began),
        submit_ns,
        places: transfer.route.map(|side| side.place).both(),
        layouts: [request.source_layout, request.dest_layout],
        misalignment: transfer.route.map(|side| side.base as u8 % 16).both(),
        element_size: request.element_size,
        boxes: request.boxes.into(),
        flags: flags.0,
        way,
        engine,
        strategy,
        reason,
        commands,
    }));
    journal.flush_if_due();
}

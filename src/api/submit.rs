//! The line that every request follows: check, locate, decide, reserve, append, and take note.
//!
//! A request that repeats a recent one joins the line after the decision.

use super::choice::Chooser;
use super::lane::Submitter;
use super::{Flags, Lane, MAX_WAITS, RawCopy, Run, Watch};
use crate::base::clock::Timestamp;
use crate::base::error::{Error, ErrorKind, Result, no_peer_access, refuse_in_forked_child};
use crate::base::lock;
use crate::base::words::{Engine, Fallback, Strategy, Way};
use crate::exec::{Location, Locator, Reserved, Route, Runner, Transfer, Waits};
use crate::kernel::Table;
use crate::plan::trace::{Accepted, Line, Place};
use crate::plan::{Decision, Family, Plan};
use crate::queue::{Event, Observer, Timeline};
use crate::ze;
use level_zero_sys::ze_event_handle_t;
use std::sync::Arc;

/// What became of a request.
struct Outcome<'a> {
    decision: &'a Decision,
    name: Name,
    commands: u64,
}

/// What the line for a request's end will call it.
#[derive(Clone, Copy)]
enum Name {
    /// Its place on the lane's timeline.
    Number(u64),
    /// It was handed over, and has this watch if the backend is timed.
    Watch(Option<u64>),
}

impl Lane {
    /// For a caller with an in-order queue of its own. If that queue would copy the request at no greater cost, and so
    /// save an exchange of events, this counts the request and returns its run for the caller to copy. Otherwise nothing
    /// has happened.
    pub fn offer(&self, copy: &RawCopy, flags: Flags) -> Result<Option<Run>> {
        let since = self.begin()?;
        let has_waits = !copy.after.is_empty() || !copy.after_native.is_empty();
        if !has_waits {
            let mut submitter = lock(&self.submitter);
            let Submitter { recent, runner, last_handed, .. } = submitter.as_mut().expect("only `drop` takes it");
            if let Some(known) = recent.find(copy, flags, true, &self.context) {
                let plan = &Plan::surveyed(copy.request, known.survey.clone());
                return hand_over(
                    runner,
                    &self.transfer(copy, plan, known.route, flags, since),
                    flags,
                    &known.decision,
                    last_handed,
                );
            }
        }
        let plan = &copy.request.check()?;
        if plan.shape().runs != 1 || has_waits {
            return Ok(None);
        }
        let transfer = self.transfer(copy, plan, self.locate(copy, plan, false)?, flags, since);
        let mut submitter = lock(&self.submitter);
        let Submitter { recent, chooser, runner, last_handed } = submitter.as_mut().expect("only `drop` takes it");
        let Some(decision) = &chooser.hand_over(runner, &transfer, flags) else { return Ok(None) };
        if self.may_keep(&transfer) {
            recent.add(&transfer, flags, decision, &self.device);
        }
        hand_over(runner, &transfer, flags, decision, last_handed)
    }

    /// Refuses what [`Self::copy_raw`] would refuse, and does nothing else.
    pub(crate) fn check(&self, copy: &RawCopy) -> Result<()> {
        self.admit_waits(copy.after, copy.after_native)?;
        self.locate(copy, &copy.request.check()?, false).map(drop)
    }

    /// # Safety
    /// As for [`Self::copy_raw`].
    #[inline(always)]
    pub(super) unsafe fn submit(&self, copy: &RawCopy, flags: Flags, check_overlap: bool) -> Result<Event> {
        let since = self.begin()?;
        if !copy.after.is_empty() || !copy.after_native.is_empty() {
            self.admit_waits(copy.after, copy.after_native)?;
        }
        if !check_overlap {
            let mut submitter = lock(&self.submitter);
            let Submitter { recent, chooser, runner, .. } = submitter.as_mut().expect("only `drop` takes it");
            if chooser.decides_by_request_alone(runner)
                && let Some(known) = recent.find(copy, flags, false, &self.context)
            {
                let plan = &Plan::surveyed(copy.request, known.survey.clone());
                let transfer = self.transfer(copy, plan, known.route, flags, since);
                let (event, no_table) = (runner.reserve_event()?, Reserved::Direct(Table::default()));
                // SAFETY: the caller's promise.
                return unsafe { self.append(chooser, runner, &transfer, flags, (&known.decision, no_table), event) };
            }
        }
        // SAFETY: the caller's promise.
        unsafe { self.submit_afresh(copy, flags, since, check_overlap) }
    }

    /// # Safety
    /// As for [`Self::copy_raw`].
    #[inline(never)]
    unsafe fn submit_afresh(
        &self,
        copy: &RawCopy,
        flags: Flags,
        since: Timestamp,
        check_overlap: bool,
    ) -> Result<Event> {
        let plan = &copy.request.check()?;
        let transfer = self.transfer(copy, plan, self.locate(copy, plan, check_overlap)?, flags, since);
        let mut submitter = lock(&self.submitter);
        let Submitter { recent, chooser, runner, .. } = submitter.as_mut().expect("only `drop` takes it");
        let may_keep = !check_overlap && self.may_keep(&transfer) && chooser.decides_by_request_alone(runner);
        let event = runner.reserve_event()?;
        // SAFETY: the caller's promise.
        let (decision, reserved) = unsafe { chooser.choose(runner, &transfer, self.module_for_relay(&transfer)) }?;
        self.refuse_lossy_copy(&transfer.route, &decision)?;
        if may_keep && !self.device.has_blocked_engine() {
            recent.add(&transfer, flags, &decision, &self.device);
        }
        // SAFETY: the caller's promise.
        unsafe { self.append(chooser, runner, &transfer, flags, (&decision, reserved), event) }
    }

    /// # Safety
    /// As for [`Runner::run`].
    #[inline(always)]
    unsafe fn append(
        &self,
        chooser: &mut Chooser,
        runner: &mut Runner,
        transfer: &Transfer,
        flags: Flags,
        (decision, reserved): (&Decision, Reserved),
        event: Event,
    ) -> Result<Event> {
        // SAFETY: the caller's promise.
        let appended = unsafe { runner.run(transfer, decision, reserved, event) };
        let (event, commands) = appended.map_err(|error| self.with_advice(error, &transfer.route))?;
        chooser.remember(transfer, decision, &event);
        take_note(
            &runner.own().timeline,
            transfer,
            flags,
            Outcome { decision, name: Name::Number(event.number()), commands },
        );
        Ok(event)
    }

    /// Whether the request would come to the same decision for as long as its memory stays where it is.
    fn may_keep(&self, transfer: &Transfer) -> bool {
        let is_elsewhere = |side: &Location| side.is_pageable() || side.peer_of(&self.device).is_some();
        transfer.plan.shape().blocks == 1 && !transfer.route.any(is_elsewhere) && !self.backend.0.fleet.settings.check
    }

    /// The policy takes such a copy only if it has no other.
    fn refuse_lossy_copy(&self, route: &Route, decision: &Decision) -> Result<()> {
        let is_native_on_compute = decision.engine == Engine::Compute && decision.strategy != Strategy::Kernel;
        if is_native_on_compute && !route.allows_compute_copies(&self.device) {
            let (driver, step) = match self.device.gpu.info.knows_driver_build() {
                true => ("this driver loses", "update it to release 24.22 or later"),
                false => ("this driver tells no build, so it may lose", "use smaller allocations"),
            };
            let cause = "bytes in allocations of 4 GiB or more, and no copy engine or kernel can stand in";
            return Err(Error::new(ErrorKind::Limit, format!("{}: {driver} {cause}; {step}", self.device)));
        }
        Ok(())
    }

    /// Gives the time at which the request came.
    #[inline(always)]
    fn begin(&self) -> Result<Timestamp> {
        refuse_in_forked_child()?;
        let fleet = &self.backend.0.fleet;
        let since = if fleet.options.observer.timed { Timestamp::precise() } else { Timestamp::now() };
        if self.device.has_blocked_engine() {
            fleet.parking.sweep_in_passing();
        }
        Ok(since)
    }

    fn locator(&self, check_overlap: bool) -> Locator<'_> {
        let fleet = &self.backend.0.fleet;
        Locator {
            devices: &fleet.devices,
            device: &self.device,
            context: &self.context,
            check_bounds: fleet.settings.check,
            check_overlap: fleet.settings.check || check_overlap,
        }
    }

    /// Locates the memory, and refuses what the lane must not touch.
    fn locate(&self, copy: &RawCopy, plan: &Plan, check_overlap: bool) -> Result<Route> {
        let fleet = &self.backend.0.fleet;
        let route = self.locator(check_overlap).locate(plan, copy.source, copy.dest)?;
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
        Ok(route)
    }

    #[inline(always)]
    fn transfer<'a>(
        &self,
        copy: &RawCopy<'a>,
        plan: &'a Plan,
        route: Route,
        flags: Flags,
        since: Timestamp,
    ) -> Transfer<'a> {
        let waits = Waits { events: copy.after, natives: copy.after_native, even_if_ended: false };
        let compute_busy = flags.contains(Flags::COMPUTE_BUSY);
        let needs_flush = flags.contains(Flags::UNFLUSHED) && self.may_meet_cached_writes(&route);
        Transfer { plan, route, waits, compute_busy, needs_flush, keeps: &[], since }
    }

    fn may_meet_cached_writes(&self, route: &Route) -> bool {
        let is_on_such_a_peer = |side: &Location| {
            side.peer_of(&self.device)
                .is_some_and(|peer| self.backend.0.fleet.devices[peer].gpu.may_leave_writes_cached())
        };
        self.device.gpu.may_leave_writes_cached() || route.any(is_on_such_a_peer)
    }

    #[inline(never)]
    fn admit_waits(&self, events: &[Event], natives: &[ze_event_handle_t]) -> Result<()> {
        if events.len() + natives.len() > MAX_WAITS {
            return Err(Error::new(ErrorKind::Limit, format!("a request may wait for at most {MAX_WAITS} events")));
        }
        if let Some(index) = natives.iter().position(|native| *native == Default::default()) {
            return Err(Error::new(ErrorKind::InvalidRequest, format!("native wait event {index} is null")));
        }
        for event in events {
            if event.outcome().map_err(|error| error.first_cause().during("the copy would wait for one that failed"))? {
                continue;
            }
            let Timeline { device: other, context, .. } = &*event.signal().timeline;
            other.alive()?;
            let obstacle = match self.locator(false).owner_of(other.gpu.raw.raw()) {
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
    #[cold]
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

/// Counts the request and gives its run, unless the lane has work that the caller's queue could overtake.
#[inline(always)]
fn hand_over(
    runner: &Runner,
    transfer: &Transfer,
    flags: Flags,
    decision: &Decision,
    last_handed: &mut Option<Watch>,
) -> Result<Option<Run>> {
    runner.own().timeline.can_move()?;
    if !runner.own().is_idle() {
        return Ok(None);
    }
    let lane = &runner.own().timeline;
    let watch = lane.observer.timed.then(|| last_handed.insert(Watch::new(&lane.observer, Some(transfer.since))).id);
    take_note(lane, transfer, flags, Outcome { decision, name: Name::Watch(watch), commands: 0 });
    let Transfer { plan, route, .. } = transfer;
    Ok(Some(Run {
        source: route.source.base.wrapping_byte_add(plan.source_span().start as usize),
        dest: route.dest.base.wrapping_byte_add(plan.dest_span().start as usize).cast_mut(),
        bytes: plan.shape().bytes as usize,
    }))
}

#[inline(always)]
fn take_note(lane: &Timeline, transfer: &Transfer, flags: Flags, outcome: Outcome) {
    let Outcome { decision, commands, .. } = outcome;
    let is_direct_region = (decision.way, decision.strategy) == (Way::Direct, Strategy::Region);
    let split = (is_direct_region && commands > transfer.plan.shape().blocks).then_some(Fallback::DriverLimit);
    lane.observer.tally.add_request(&transfer.summary(decision), commands, decision.fallback.or(split));
    if lane.observer.timed || log::max_level() >= log::Level::Debug {
        log_and_trace(lane, transfer, flags, outcome);
    }
}

#[inline(never)]
fn log_and_trace(lane: &Timeline, transfer: &Transfer, flags: Flags, Outcome { decision, name, commands }: Outcome) {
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
    let (number, watch) = match name {
        Name::Number(number) => (Some(number), None),
        Name::Watch(watch) => (None, watch),
    };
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
        watch,
    }));
    journal.flush_if_due();
}

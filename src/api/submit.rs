//! A copy's path: locate, admit, decide, run, and take note.

use super::{Flags, Lane, MAX_WAITS, RawCopy, Run};
use crate::base::clock::Timestamp;
use crate::base::error::{Error, ErrorKind, Result, refuse_in_forked_child};
use crate::base::lock;
use crate::base::words::{Engine, Fallback, Strategy, Summary, Way};
use crate::exec::{Job, Locator, Ran, Route, Runner};
use crate::plan::trace::{Accepted, Line, Place};
use crate::plan::{Costs, Decision, Family, Link, Plan, Reason, Situation, decide, hands_back};
use crate::queue::{Device, Event, Observer, Timeline};
use crate::ze;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// What only the thread that submits may touch.
#[derive(Debug)]
pub(super) struct Submitter {
    pub runner: Runner,
    /// How many requests must have ended before none is left that chose the compute engine for its own sake.
    compute_until: u64,
    /// Whether the last of those was known to wait behind a kernel.
    behind_kernel: bool,
    /// A lane mostly sends what it sent before.
    last_choice: Option<(Situation, Decision)>,
}

impl Submitter {
    pub fn new(runner: Runner) -> Self {
        Self { runner, compute_until: 0, behind_kernel: false, last_choice: None }
    }

    fn decide(&mut self, costs: &Costs, situation: &Situation, staged: Option<&Situation>) -> Decision {
        match &self.last_choice {
            _ if staged.is_some() => decide(costs, situation, staged),
            Some((last, decision)) if last == situation => *decision,
            _ => self.last_choice.insert((*situation, decide(costs, situation, None))).1,
        }
    }
}

/// A request, as far as it is known before the lane's turn.
struct Located<'a> {
    copy: &'a RawCopy<'a>,
    flags: Flags,
    route: Route,
    since: Timestamp,
}

fn no_access<T>(message: String) -> Result<T> {
    Err(Error::new(ErrorKind::NoPeerAccess, message))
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
        let request = self.locate(copy, plan, flags, false)?;
        let submitter = lock(&self.submitter);
        let submitter = submitter.as_ref().expect("only `drop` takes it");
        submitter.runner.timeline.can_move()?;
        let situation = self.situation(plan, &request.route, flags, submitter);
        if !hands_back(&situation, submitter.runner.is_idle()) {
            return Ok(None);
        }
        let decision = Decision {
            way: Way::Handed,
            reason: Reason::SavesExchange,
            ..decide(&self.device.costs, &situation, None)
        };
        let summary = Summary {
            direction: request.route.direction(),
            shape: plan.shape(),
            strategy: Strategy::Plain,
            engine: decision.engine,
            way: Way::Handed,
        };
        self.take_note(&request, &submitter.runner.timeline, &decision, &summary, None, 0);
        let (source, dest) = (plan.source_span().start as usize, plan.dest_span().start as usize);
        Ok(Some(Run {
            source: copy.source.wrapping_byte_add(source),
            dest: copy.dest.wrapping_byte_add(dest),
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
        let request = self.locate(copy, plan, flags, check_overlap)?;
        let Located { route, since, .. } = request;
        let mut submitter = lock(&self.submitter);
        let submitter = submitter.as_mut().expect("only `drop` takes it");
        let mut situation = self.situation(plan, &route, flags, submitter);
        let helper = (situation.link == Link::StridedPeer && situation.kernel).then(|| self.helper(&route)).flatten();
        situation.relay = helper.is_some();
        let mut staged = (situation.ordinary && plan.shape().runs > 1)
            .then(|| self.situation(&plan.half(route.places[1] == Place::Ordinary), &route.staged(), flags, submitter));
        let job = Job {
            device: &self.device,
            plan,
            bases: [copy.source, copy.dest],
            route,
            after: copy.after,
            after_native: copy.after_native,
            helper,
            since,
        };
        let mut lacked = None;
        loop {
            let decision = submitter.decide(&self.device.costs, &situation, staged.as_ref());
            // SAFETY: the caller's promise.
            let ran = unsafe { submitter.runner.run(&job, &decision) };
            match (ran.map_err(|error| self.with_advice(error, &route))?, decision.way) {
                (Some(Ran { event, number, summary, commands }), _) => {
                    let only_follows = matches!(decision.reason, Reason::FollowsCompute | Reason::Empty);
                    if summary.engine == Engine::Compute && (situation.compute_busy || !only_follows) {
                        (submitter.compute_until, submitter.behind_kernel) = (number + 1, situation.compute_busy);
                    }
                    let was_split = (summary.way, summary.strategy) == (Way::Direct, Strategy::Region)
                        && commands > summary.shape.blocks;
                    let met = (summary.way != decision.way)
                        .then_some(Fallback::OrdinaryMemory)
                        .or(was_split.then_some(Fallback::DriverLimit));
                    let fallback = met.or(lacked).or(decision.fallback);
                    self.take_note(
                        &request,
                        &submitter.runner.timeline,
                        &Decision { fallback, ..decision },
                        &summary,
                        Some(number),
                        commands,
                    );
                    return Ok(event);
                }
                // There was no memory for what the decision needs, so it is made again without that.
                (None, Way::Relayed) => situation.relay = false,
                (None, Way::Staged) => staged = None,
                (None, _) => (situation.kernel, lacked) = (false, Some(Fallback::NoTableMemory)),
            }
        }
    }

    #[inline(always)]
    fn locate<'a>(&self, copy: &'a RawCopy, plan: &Plan, flags: Flags, check_overlap: bool) -> Result<Located<'a>> {
        refuse_in_forked_child()?;
        let fleet = &self.backend.0.fleet;
        let since = if fleet.options.observer.timed { Timestamp::precise() } else { Timestamp::now() };
        let check = fleet.settings.check;
        let locator = Locator {
            devices: &fleet.devices,
            device: &self.device,
            context: &self.context,
            check_bounds: check,
            check_overlap: check || check_overlap,
        };
        if !copy.after.is_empty() || !copy.after_native.is_empty() {
            self.admit_waits(copy, &locator)?;
        }
        let route = locator.locate(plan, copy.source, copy.dest)?;
        for (side, peer) in ["source", "destination"].into_iter().zip(route.peers(&self.device)) {
            let Some(peer) = peer.map(|peer| &fleet.devices[peer]) else { continue };
            if let Some(obstacle) = fleet.obstacle(self.device.index, peer.index) {
                let step = "copy through host memory instead";
                return no_access(format!(
                    "{} has no peer access to the {side} on {peer}: {obstacle}; {step}",
                    self.device
                ));
            }
            peer.alive()?;
        }
        Ok(Located { copy, flags, route, since })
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
                return no_access(format!(
                    "{} cannot wait for an event of {other}: {obstacle}; wait on the host",
                    self.device
                ));
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn situation(&self, plan: &Plan, route: &Route, flags: Flags, submitter: &Submitter) -> Situation {
        let settings = &self.backend.0.fleet.settings;
        let situation = route.situation(plan, &self.device);
        // A kernel that came after the lane's own work there would hold up only what is appended now.
        let compute_busy = flags == Flags::COMPUTE_BUSY;
        let may_follow = situation.link != Link::Within && (!compute_busy || submitter.behind_kernel);
        Situation {
            compute_busy,
            follows_compute: may_follow && !submitter.runner.has_ended(submitter.compute_until),
            kernel: submitter.runner.has_kernel(),
            forced_strategy: settings.strategy,
            forced_engine: settings.forced_engine(),
            ..situation
        }
    }

    /// The peer that holds one side while the lane's device holds the other, if it could run half of a relay.
    fn helper(&self, route: &Route) -> Option<(&Arc<Device>, &Arc<ze::Module>)> {
        let fleet = &self.backend.0.fleet;
        let ([Some(peer), None] | [None, Some(peer)]) = route.peers(&self.device) else { return None };
        let peer = &fleet.devices[peer];
        // Its module belongs to its own context.
        (!route.touches_host() && !peer.is_blocked(Engine::Compute) && peer.context.raw() == self.context.raw())
            .then_some((peer, fleet.module(peer.index).ok()?))
    }

    /// The driver maps a peer's memory at the first copy, and calls any failure to do so a lack of memory.
    fn with_advice(&self, error: Error, route: &Route) -> Error {
        match route.peers(&self.device).into_iter().flatten().next() {
            Some(peer) if error.kind() != ErrorKind::Limit => error.during(format_args!(
                "with peer access to {} (CZE_PEERS=off avoids it)",
                self.backend.0.fleet.devices[peer]
            )),
            _ => error,
        }
    }

    #[inline(always)]
    fn take_note(
        &self,
        request: &Located,
        lane: &Timeline,
        decision: &Decision,
        summary: &Summary,
        number: Option<u64>,
        commands: u64,
    ) {
        let Observer { tally, timed, .. } = &lane.observer;
        tally.add_request(summary, commands, decision.fallback);
        if *timed || log::max_level() >= log::Level::Debug {
            self.tell(request, lane, decision, summary, number, commands);
        }
    }

    #[inline(never)]
    fn tell(
        &self,
        request: &Located,
        lane: &Timeline,
        decision: &Decision,
        summary: &Summary,
        number: Option<u64>,
        commands: u64,
    ) {
        let Observer { tally, journal, timed, .. } = &lane.observer;
        let &Summary { way, engine, strategy, .. } = summary;
        let how = ["", ", packed on its way with the help of the peer", ", staged", ", handed back"][way as usize];
        log::debug!(
            "{}: {summary}, {commands} command(s){how}, {} engine, since {}",
            self.device,
            engine.name(),
            decision.reason.text()
        );
        if !timed {
            return;
        }
        let submit_ns = Timestamp::precise().nanoseconds_since(request.since);
        tally.submit_ns.fetch_add(submit_ns, Relaxed);
        let RawCopy { source, dest, request: geometry, .. } = *request.copy;
        if let Some(journal) = journal {
            journal.write(&Line::Request(Accepted {
                lane: lane.id,
                number,
                device: self.device.index,
                at_ns: request.since.nanoseconds_since(journal.began),
                submit_ns,
                places: request.route.places,
                layouts: [geometry.source_layout, geometry.dest_layout],
                misalignment: [source as u8 % 16, dest as u8 % 16],
                element_size: geometry.element_size,
                boxes: geometry.boxes.into(),
                flags: request.flags.0,
                way,
                engine,
                strategy,
                reason: decision.reason,
                commands,
            }));
        }
    }
}

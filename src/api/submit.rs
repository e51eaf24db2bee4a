//! The path that every request follows: check, locate, decide, reserve, append, and record.

use super::choice::Lacking;
use super::lane::Submitter;
use super::record::{Name, record};
use super::{Flags, Lane, MAX_WAITS, RawCopy, Run};
use crate::base::clock::Timestamp;
use crate::base::error::{Error, ErrorKind, Result, no_peer_access, refuse_in_forked_child};
use crate::base::words::Direction;
use crate::base::{lock, try_lock};
use crate::exec::{Ends, Location, Locator, Transfer, Waits};
use crate::plan::{Family, Plan};
use crate::queue::{Event, Timeline, Watch};

impl Lane {
    /// Submits a copy between raw pointers. It keeps no reference into `copy`. With pageable memory, or with that of a
    /// GPU which is no peer, it first waits for all that the copy follows, and returns when the last piece is under way.
    ///
    /// # Safety
    /// The bytes of the boxes are valid at both pointers. Until the copy is done they stay so, nothing else writes
    /// them or reads the destination's, and the native events are neither reset nor destroyed.
    pub unsafe fn copy_raw(&self, copy: &RawCopy) -> Result<Event> {
        // SAFETY: the caller's promise.
        unsafe { self.submit(copy, Flags::NONE, false) }
    }

    /// Like [`Self::copy_raw`], with flags.
    ///
    /// # Safety
    /// As for [`Self::copy_raw`].
    pub unsafe fn copy_raw_with(&self, copy: &RawCopy, flags: Flags) -> Result<Event> {
        // SAFETY: the caller's promise.
        unsafe { self.submit(copy, flags, false) }
    }

    /// # Safety
    /// As for [`Self::copy_raw`].
    pub(super) unsafe fn submit(&self, copy: &RawCopy, flags: Flags, is_thorough: bool) -> Result<Event> {
        let (since, plan) = (self.begin()?, &copy.request.check()?);
        let transfer = self.locate(copy, plan, flags, since, is_thorough)?;
        self.admit_waits(copy, transfer.is_buffered())?;
        let mut submitter = lock(&self.submitter);
        let submitter = submitter.as_mut().expect("only `drop` takes it");
        // SAFETY: the caller's promise.
        match unsafe { self.carry_out(submitter, &transfer, flags) } {
            Err(error) if submitter.runner.has_failed_to_import() && self.gives_up_link(&transfer, &error) => {
                // SAFETY: likewise, and the first try has ended.
                unsafe { self.carry_out(submitter, &Transfer { lacks_link: true, ..transfer }, flags) }
            }
            outcome => outcome,
        }
    }

    /// # Safety
    /// As for [`Self::copy_raw`].
    unsafe fn carry_out(
        &self,
        Submitter { chooser, runner, .. }: &mut Submitter,
        transfer: &Transfer,
        flags: Flags,
    ) -> Result<Event> {
        runner.own().catch_up()?;
        for lacking in [Lacking::Nothing, Lacking::Relay, Lacking::Kernel] {
            let choice = chooser.choose(runner, &self.backend.0.fleet.devices, transfer, lacking)?;
            // SAFETY: the caller's promise.
            if let Some((event, commands)) = unsafe { runner.run(transfer, &choice) }? {
                chooser.remember(transfer, &choice.whole, &event);
                record(&runner.own().timeline, transfer, flags, &choice.whole, Name::Number(event.number()), commands);
                return Ok(event);
            }
        }
        unreachable!("native copies need neither a table nor a relay's buffer")
    }

    /// The driver maps a peer's allocation at the first copy, and calls any failure to do so a lack of memory.
    fn gives_up_link(&self, transfer: &Transfer, error: &Error) -> bool {
        let is_refusal = !transfer.is_buffered() && error.kind() == ErrorKind::OutOfMemory && !error.commands_may_run();
        let peers =
            transfer.ends.both().into_iter().filter_map(|side| side.peer_of(&self.device)).filter(|_| is_refusal);
        peers.inspect(|&peer| self.backend.0.fleet.give_up_link(self.device.index, peer, error.clone())).count() > 0
    }

    /// For a caller with an in-order queue of its own. If that queue would copy the request at no greater cost, and so
    /// save an exchange of events, this counts the request and returns its run for the caller to copy. Otherwise nothing
    /// has happened.
    pub fn offer(&self, copy: &RawCopy, flags: Flags) -> Result<Option<Run>> {
        let (since, plan) = (self.begin()?, &copy.request.check()?);
        if plan.shape().runs != 1 || !copy.after.is_empty() || !copy.after_native.is_empty() {
            return Ok(None);
        }
        let transfer = &self.locate(copy, plan, flags, since, false)?;
        // Another thread may be waiting for a copy's turn, and the run would have to follow that.
        let Some(mut submitter) = try_lock(&self.submitter) else { return Ok(None) };
        let Submitter { chooser, runner, last_handed } = submitter.as_mut().expect("only `drop` takes it");
        runner.own().catch_up().and_then(|()| self.device.alive())?;
        let Some(decision) = chooser.hand_over(runner, transfer, flags) else { return Ok(None) };
        let lane = &runner.own().timeline;
        let watch = lane.observer.timed.then(|| last_handed.insert(Watch::new(&lane.observer, Some(since))).id);
        record(lane, transfer, flags, &decision, Name::Watch(watch), 0);
        Ok(Some(Run {
            source: copy.source.wrapping_byte_add(plan.source_span().start as usize),
            dest: copy.dest.wrapping_byte_add(plan.dest_span().start as usize),
            bytes: plan.shape().bytes as usize,
        }))
    }

    /// Refuses what [`Self::copy_raw`] would refuse, and tells whether that call would wait for the copy's turn.
    pub(crate) fn check(&self, copy: &RawCopy) -> Result<bool> {
        let is_buffered =
            self.locate(copy, &copy.request.check()?, Flags::NONE, Timestamp::now(), false)?.is_buffered();
        self.admit_waits(copy, is_buffered).map(|()| is_buffered)
    }

    /// Gives the time at which the request came.
    fn begin(&self) -> Result<Timestamp> {
        refuse_in_forked_child()?;
        let fleet = &self.backend.0.fleet;
        if self.device.has_blocked_engine() {
            fleet.parking.sweep_in_passing();
        }
        Ok(if fleet.options.observer.timed { Timestamp::precise() } else { Timestamp::now() })
    }

    fn locator(&self, is_thorough: bool) -> Locator<'_> {
        let fleet = &self.backend.0.fleet;
        Locator {
            devices: &fleet.devices,
            device: &self.device,
            context: &self.context,
            is_thorough: fleet.settings.check || is_thorough,
        }
    }

    /// Locates the memory, and refuses what the lane must not touch.
    fn locate<'a>(
        &self,
        copy: &RawCopy<'a>,
        plan: &'a Plan,
        flags: Flags,
        since: Timestamp,
        is_thorough: bool,
    ) -> Result<Transfer<'a>> {
        let (fleet, ends) = (&self.backend.0.fleet, self.locator(is_thorough).locate(plan, copy.source, copy.dest)?);
        let mut lacks_link = false;
        for (side, location) in [("source", ends.source), ("destination", ends.dest)] {
            let Some(other) = location.peer_of(&self.device).map(|other| &fleet.devices[other]) else { continue };
            // Pinned memory and events are one driver's.
            if other.gpu.driver != self.device.gpu.driver {
                let step = "they belong to different drivers; copy through host memory, on a lane of each";
                return no_peer_access(format!("{} has no peer access to the {side} on {other}: {step}", self.device));
            }
            other.alive()?;
            lacks_link |= fleet.known_obstacle(self.device.index, other.index).is_some();
        }
        if let Some(source) = ends.source.device().filter(|_| ends.direction() == Direction::BetweenDevices) {
            fleet.devices[source].note_as_source_for_others();
        }
        Ok(Transfer {
            waits: Waits { events: copy.after, natives: copy.after_native, even_if_ended: false },
            lacks_link,
            compute_busy: flags.contains(Flags::COMPUTE_BUSY),
            other_compute_busy: flags.contains(Flags::OTHER_COMPUTE_BUSY),
            share_id: flags.share_id,
            needs_flush: flags.contains(Flags::UNFLUSHED) && self.may_meet_cached_writes(&ends),
            ..Transfer::new(plan, ends, since)
        })
    }

    fn may_meet_cached_writes(&self, ends: &Ends) -> bool {
        let is_on_such_a_peer = |side: &Location| {
            side.peer_of(&self.device)
                .is_some_and(|peer| self.backend.0.fleet.devices[peer].gpu.may_leave_writes_cached())
        };
        self.device.gpu.may_leave_writes_cached() || ends.any(is_on_such_a_peer)
    }

    /// The host can wait for any of our events, and a GPU only for some.
    fn admit_waits(
        &self,
        &RawCopy { after: events, after_native: natives, .. }: &RawCopy,
        host_waits: bool,
    ) -> Result<()> {
        if events.len() + natives.len() > MAX_WAITS {
            return Err(Error::new(ErrorKind::Limit, format!("a request may wait for at most {MAX_WAITS} events")));
        }
        if let Some(index) = natives.iter().position(|native| *native == Default::default()) {
            return Err(Error::new(ErrorKind::InvalidRequest, format!("native wait event {index} is null")));
        }
        for event in events {
            if event.poll().map_err(|error| error.first_cause().during("the copy would wait for one that failed"))?
                || host_waits
            {
                continue;
            }
            let Timeline { device: other, context, .. } = event.timeline();
            other.alive()?;
            let obstacle = match self.locator(false).owner_of(other.gpu.raw.raw()) {
                // The specification confines an event to its context. Intel's driver shares it among all of its own.
                _ if context.raw() != self.context.raw() && self.device.gpu.family == Family::Other => {
                    Some("the event is of another context")
                }
                // It may keep an event's state in its device's memory, and aborts if the waiter cannot map that.
                Some(owner) => self.backend.0.fleet.known_obstacle(self.device.index, owner.index),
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
}

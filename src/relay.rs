//! Sends narrow rows between peers packed, since a link moves a few bytes in the time of a whole line.
//!
//! Each device touches only its own strided memory, and they meet in a buffer on the lane's device:
//!
//! | Step | From a peer | To a peer |
//! |---|---|---|
//! | 1, on the lane | The request's waits | Those, and packing |
//! | 2, on the peer | Packing | Unpacking |
//! | 3, on the lane | Unpacking, and the event | The event |
//!
//! So a relay starts and ends in the lane's order, and one buffer serves all of a lane's relays.

use crate::backend::Shared;
use crate::device::Device;
use crate::event::Summary;
use crate::plan::{Layout, Request, Strategy, worth_relaying};
use crate::route::Router;
use crate::stream::{Job, Parking, Stream};
use crate::{Direction, Error, ErrorKind, Event, Result, ze};
use std::ffi::c_void;
use std::sync::Arc;
use std::time::Duration;

/// What one lane keeps for relaying. It is empty until a request needs it.
#[derive(Debug, Default)]
pub(crate) struct Relay {
    /// A stream on each peer that has taken part.
    helpers: Vec<Stream>,
    /// The buffer and its size.
    staging: Option<(Arc<ze::Allocation>, usize)>,
    /// A helper whose commands may still run, with no step on the lane waiting for them.
    unsettled: Option<usize>,
}

/// One half of a relay.
type Leg<'a> = (Request<'a>, *const c_void, *mut c_void);

impl Relay {
    /// Fails while a later request could overtake the remains of a failed relay.
    pub fn settled(&mut self) -> Result<()> {
        if let Some(helper) = self.unsettled {
            let drained = self.helpers[helper].drain(Duration::ZERO);
            let refusal = "the lane takes no copy until a failed one has ended on a peer";
            drained.map_err(|error| match error.kind() {
                // A timeout would tell the caller that its copy goes on.
                ErrorKind::Timeout => Error::new(ErrorKind::Unavailable, format!("{refusal}; try again later")),
                _ => error.during(refusal),
            })?;
            self.unsettled = None;
        }
        Ok(())
    }

    /// Submits the job in three steps. Returns `None`, having submitted nothing, if it should go directly.
    ///
    /// # Safety
    /// As for [`Stream::submit`].
    pub unsafe fn submit(&mut self, shared: &Shared, lane: &mut Stream, job: &Job) -> Result<Option<Event>> {
        let whole = job.plan.request();
        let pack = Request { dest_layout: Layout::Linearized(0), ..whole };
        let unpack = Request { source_layout: Layout::Linearized(0), ..whole };
        let (peer, pulls) = match job.route.peers {
            [Some(peer), None] => (peer.device, true),
            [None, Some(peer)] => (peer.device, false),
            _ => return Ok(None),
        };
        let eligible = job.route.direction == Direction::BetweenDevices && job.forced.is_none() && lane.has_kernel();
        // The peer's side alone has no more runs than the request, so most requests need no second look.
        if !eligible || !worth_relaying(job.plan.shape()) {
            return Ok(None);
        }
        // Events work only within their context, and the limit on them must not strike after a step has written.
        if lane.events.context().raw() != shared.devices[peer].context.raw() || !lane.events.can_grow_by(2) {
            return Ok(None);
        }
        if !worth_relaying(if pulls { pack } else { unpack }.check()?.shape()) {
            return Ok(None);
        }
        let (helper, staging) = match self.equip(shared, lane, peer, job.plan.shape().bytes as usize) {
            Ok(Some(equipment)) => equipment,
            Err(error) if error.kind() != ErrorKind::OutOfMemory => return Err(error),
            _ => return Ok(None),
        };

        // No caller polls the steps, and each stream holds the other's events until it has seen its own end.
        lane.pending.retire().and_then(|_| self.helpers[helper].pending.retire())?;

        let summary = Summary { direction: job.route.direction, shape: job.plan.shape(), strategy: Strategy::Kernel };
        let (pack, unpack) = ((pack, job.source, staging), (unpack, staging.cast_const(), job.dest));
        let nothing = (Request { boxes: &[], ..whole }, job.source, job.dest);
        let [first, second, third] = if pulls { [nothing, pack, unpack] } else { [pack, unpack, nothing] };
        let step = |stream: &mut Stream, (request, source, dest): Leg, after: &[Event], after_native: &[_]| {
            let (plan, device) = (request.check()?, &stream.pending.device);
            let route = Router::new(shared, device, &device.context).route(&plan, source, dest)?;
            let job = Job { plan: &plan, source, dest, route, after, after_native, part_of: Some(summary), ..*job };
            // SAFETY: the caller vouches for its side, and both streams keep the buffer, which holds the packed boxes.
            unsafe { stream.submit(&job) }
        };

        let started = step(lane, first, job.after, job.after_native)?;
        let rest = step(&mut self.helpers[helper], second, std::slice::from_ref(&started), &[]).and_then(|passed| {
            let done = step(lane, third, std::slice::from_ref(&passed), &[])?;
            done.add_time_of([&started, &passed]);
            Ok(done)
        });
        let done = rest.map_err(|error| self.abandon(helper, &started, shared.options.timeout, error))?;
        shared.options.tally.add_request(&summary, 0, None);
        log::debug!("{}: {summary}, packed on its way with the help of device {peer}", lane.pending.device);
        Ok(Some(done))
    }

    /// The caller gets no event for a failed request, so see its steps end here, if they do so in time.
    fn abandon(&mut self, helper: usize, started: &Event, timeout: Duration, error: Error) -> Error {
        if started.wait(timeout).and_then(|()| self.helpers[helper].drain(timeout)).is_ok() {
            return error;
        }
        self.unsettled = Some(helper);
        error.with_running_commands()
    }

    /// The helper on `peer` and a buffer of at least `bytes`, or `None` if the peer has no kernel.
    fn equip(
        &mut self,
        shared: &Shared,
        lane: &mut Stream,
        peer: usize,
        bytes: usize,
    ) -> Result<Option<(usize, *mut c_void)>> {
        let Ok(module) = shared.modules[peer].own() else { return Ok(None) };
        let staging = self.staging(&lane.pending.device, bytes)?;
        let known = self.helpers.iter().position(|helper| helper.pending.device.index == peer);
        if known.is_none() {
            let device = &shared.devices[peer];
            self.helpers.push(Stream::open(device, &device.context, Some(module), &shared.options)?);
        }
        let helper = known.unwrap_or(self.helpers.len() - 1);
        lane.keep(&staging);
        self.helpers[helper].keep(&staging);
        Ok(Some((helper, staging.pointer())))
    }

    /// Outgrown buffers stay with the streams. Sizes double, so together they are smaller than the last.
    fn staging(&mut self, device: &Device, bytes: usize) -> Result<Arc<ze::Allocation>> {
        if let Some((staging, _)) = self.staging.as_ref().filter(|(_, size)| *size >= bytes) {
            return Ok(staging.clone());
        }
        let size = bytes.next_power_of_two();
        let staging = ze::Allocation::device(&device.context, device.gpu.raw, size, 0);
        Ok(self.staging.insert((Arc::new(staging.map_err(|failure| device.blame(failure))?), size)).0.clone())
    }

    /// Follows the closing of the lane's own stream, which has waited for every helper but an unsettled one.
    pub fn close(self, parking: &Parking) {
        if ze::process::is_forked_child() {
            return std::mem::forget(self);
        }
        for (index, helper) in self.helpers.into_iter().enumerate() {
            if self.unsettled == Some(index) { parking.close(helper) } else { parking.close_now(helper) }
        }
    }
}

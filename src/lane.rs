//! A sequence of copies that run in order on one device.

use crate::device::Device;
use crate::error::refuse_in_forked_child;
use crate::plan::{Plan, Request};
use crate::relay::Relay;
use crate::route::Router;
use crate::stream::{Job, Stream};
use crate::{Backend, Buffer, Error, ErrorKind, Event, Result, lock, ze};
use level_zero_sys::{ze_context_handle_t, ze_event_handle_t};
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex};

/// The most lanes that one backend may have open.
pub const MAX_LANES: usize = 4096;

/// The most events that one request may wait for.
pub const MAX_WAITS: usize = 4096;

/// Copies on one lane run in order; different lanes overlap. Threads may share a lane, and then take turns.
///
/// Dropping it waits for its copies for as long as they make progress.
#[derive(Debug)]
pub struct Lane {
    backend: Backend,
    device: Arc<Device>,
    context: Arc<ze::Context>,
    /// Taken only by `drop`.
    streams: Mutex<Option<(Stream, Relay)>>,
}

/// A copy between raw pointers.
#[derive(Clone, Copy, Debug)]
pub struct RawCopy<'a> {
    /// The source's base pointer.
    pub source: *const c_void,
    /// The destination's base pointer.
    pub dest: *mut c_void,
    /// What to copy.
    pub request: Request<'a>,
    /// Copies on other lanes, of this device or of a peer, that must finish first.
    pub after: &'a [Event],
    /// Native events that must be signalled first.
    pub after_native: &'a [ze_event_handle_t],
}

impl Backend {
    /// Opens a lane on a device.
    pub fn lane(&self, device: usize) -> Result<Lane> {
        let device = self.device(device)?;
        self.open_lane(device, device.context.clone())
    }

    /// Opens a lane whose list and events live in the caller's context, so that they can be exchanged with its queues.
    ///
    /// # Safety
    /// The context belongs to the device's driver, and outlives the backend, the lane and its events.
    pub unsafe fn lane_in_context(&self, device: usize, context: ze_context_handle_t) -> Result<Lane> {
        let device = self.device(device)?;
        if context == Default::default() || context == device.context.raw() {
            return self.open_lane(device, device.context.clone());
        }
        // SAFETY: the caller's promise.
        self.open_lane(device, unsafe { ze::Context::adopt(context) })
    }

    fn open_lane(&self, device: &Arc<Device>, context: Arc<ze::Context>) -> Result<Lane> {
        self.0.parking.sweep();
        let module = self.0.modules[device.index].for_context(device, &context);
        let stream = Stream::open(device, &context, module.as_ref(), &self.0.options)?;
        let mut lanes = lock(&self.0.lanes);
        lanes.retain(|lane| lane.strong_count() > 0);
        if lanes.len() >= MAX_LANES {
            let message = format!("the backend has {MAX_LANES} lanes, which is the limit; destroy or reuse some");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        lanes.push(Arc::downgrade(&stream.pending));
        Ok(Lane {
            backend: self.clone(),
            device: device.clone(),
            context,
            streams: Mutex::new(Some((stream, Relay::default()))),
        })
    }
}

impl Lane {
    /// Submits a copy between two buffers, to run after the lane's earlier copies and the events in `after`.
    pub fn copy(&self, source: &Buffer, dest: &Buffer, request: &Request, after: &[Event]) -> Result<Event> {
        let plan = request.check()?;
        for (side, buffer, span) in [("source", source, plan.source_span()), ("destination", dest, plan.dest_span())] {
            if span.end > buffer.size() as u64 {
                let message = format!("the copy reaches byte {} of the {side}, which has {}", span.end, buffer.size());
                return Err(Error::new(ErrorKind::InvalidRequest, message));
            }
            if !buffer.belongs_to(&self.backend) {
                return Err(Error::new(ErrorKind::InvalidRequest, format!("the {side} belongs to another backend")));
            }
        }
        let copy =
            RawCopy { source: source.pointer(), dest: dest.pointer(), request: *request, after, after_native: &[] };
        // SAFETY: the spans lie within the buffers, which keep their memory and deny access until the copy is done.
        let outcome = catch_unwind(AssertUnwindSafe(|| unsafe { self.submit(&copy, &plan) }));
        for buffer in [source, dest] {
            match &outcome {
                Ok(Ok(event)) => buffer.note_use(event),
                Ok(Err(error)) if !error.commands_may_run() => {}
                // The program's logger can panic after the append.
                _ => buffer.note_untracked_use(),
            }
        }
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// Submits a copy between raw pointers. It keeps no reference into `copy`, and does not wait.
    ///
    /// # Safety
    /// The bytes of the boxes are valid at both pointers. Until the copy is done they stay so, nothing else writes
    /// them or reads the destination's, and the native events are neither reset nor destroyed.
    pub unsafe fn copy_raw(&self, copy: &RawCopy) -> Result<Event> {
        // SAFETY: the caller's promise.
        unsafe { self.submit(copy, &copy.request.check()?) }
    }

    /// # Safety
    /// As for [`Self::copy_raw`]; `plan` is the request's.
    unsafe fn submit(&self, copy: &RawCopy, plan: &Plan) -> Result<Event> {
        refuse_in_forked_child()?;
        let shared = &self.backend.0;
        let router = Router::new(shared, &self.device, &self.context);
        Self::check_waits(copy, &router)?;
        let route = router.route(plan, copy.source, copy.dest)?;
        let job = Job {
            plan,
            source: copy.source,
            dest: copy.dest,
            route,
            forced: shared.settings.strategy,
            after: copy.after,
            after_native: copy.after_native,
            part_of: None,
        };
        let mut streams = lock(&self.streams);
        let (stream, relay) = streams.as_mut().expect("only `drop` takes the streams");
        relay.settled()?;
        // SAFETY: the caller's promise.
        let submitted =
            unsafe { relay.submit(shared, stream, &job).transpose().unwrap_or_else(|| stream.submit(&job)) };
        submitted.map_err(|error| match route.peers.into_iter().flatten().next() {
            // The driver maps a peer's memory at the first copy, and calls any failure to do so a lack of memory.
            Some(peer) if error.kind() != ErrorKind::Limit => {
                let peer = &shared.devices[peer.device];
                error.during(format_args!("with peer access to {peer} (CZE_PEERS=off avoids it)"))
            }
            _ => error,
        })
    }

    fn check_waits(copy: &RawCopy, router: &Router) -> Result<()> {
        let refuse = |kind, message: String| Err(Error::new(kind, message));
        if copy.after.len() + copy.after_native.len() > MAX_WAITS {
            return refuse(ErrorKind::Limit, format!("a request may wait for at most {MAX_WAITS} events"));
        }
        if let Some(index) = copy.after_native.iter().position(|native| *native == Default::default()) {
            return refuse(ErrorKind::InvalidRequest, format!("native wait event {index} is null"));
        }
        copy.after.iter().filter(|event| !event.is_known_complete()).try_for_each(|event| router.check_wait(event))
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        let streams = self.streams.get_mut().unwrap_or_else(std::sync::PoisonError::into_inner).take();
        if let Some((stream, relay)) = streams {
            self.backend.0.parking.close(stream);
            relay.close(&self.backend.0.parking);
        }
    }
}

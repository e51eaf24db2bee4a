//! A sequence of copies that run in order on one device.

use super::backend::Shared;
use super::choice::Chooser;
use super::recent::Recent;
use super::{Backend, Buffer, Watch};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::lock;
use crate::exec::{Channel, Runner};
use crate::plan::Request;
use crate::queue::{Device, Event};
use crate::startup::StartingUp;
use crate::ze;
use level_zero_sys::{ze_context_handle_t, ze_event_handle_t};
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, PoisonError};

/// The most lanes that one backend may have open.
pub const MAX_LANES: usize = 4096;

/// The most events that one request may wait for.
pub const MAX_WAITS: usize = 4096;

/// Copies on one lane run in order. Those of different lanes overlap if they run on different engines. Threads may share
/// a lane, and then take turns.
///
/// Dropping it waits for its copies for as long as they make progress.
#[derive(Debug)]
pub struct Lane {
    pub(super) backend: Backend,
    pub(super) device: Arc<Device>,
    pub(super) context: Arc<ze::Context>,
    /// Taken only by `drop`.
    pub(super) submitter: Mutex<Option<Submitter>>,
}

/// What the thread that submits has to itself.
#[derive(Debug)]
pub(super) struct Submitter {
    pub recent: Recent,
    pub chooser: Chooser,
    pub runner: Runner,
    /// For the run that was handed over last, if the backend is timed.
    pub last_handed: Option<Watch>,
}

/// What the caller knows of a copy's surroundings. Join several with `|`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags(pub(crate) u64);

impl Flags {
    /// Nothing is known.
    pub const NONE: Self = Self(0);
    /// The device has a kernel to run that this copy need not follow, so the copy engine would start it sooner. It changes
    /// the speed, and never the result.
    pub const COMPUTE_BUSY: Self = Self(1);
    /// Kernels that wrote either side signal counter-based events, or may do so. On an Arc A-series GPU
    /// their writes may then still be in its cache, even after they have ended, so the copy flushes that first.
    /// Kernels on a peer must have ended by then, since a peer's flush waits for nothing.
    pub const UNFLUSHED: Self = Self(2);
    /// For [`Lane::offer`]: the caller's queue copies between devices on its compute engine. It may then be handed
    /// short runs to and from peers too.
    pub const QUEUE_ON_COMPUTE: Self = Self(4);

    pub(crate) const fn contains(self, flags: Self) -> bool {
        self.0 & flags.0 == flags.0
    }
}

impl std::ops::BitOr for Flags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// One contiguous run, for the caller to copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// Its first byte in the source.
    pub source: *const c_void,
    /// Its first byte in the destination.
    pub dest: *mut c_void,
    /// Its length.
    pub bytes: usize,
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
        let _starting = StartingUp::now();
        let fleet = &self.0.fleet;
        fleet.parking.sweep_in_passing();
        device.alive()?;
        fleet.probe_for_use(device.index);
        let channel = Channel::open(device, &context, fleet.module_in(device, &context), &fleet.options)?;
        let runner = Runner::new(channel, context.clone(), &fleet.devices, &fleet.options);
        let mut lanes = lock(&self.0.lanes);
        if lanes.len() + fleet.parking.len() >= MAX_LANES {
            let message = format!("the backend has {MAX_LANES} lanes, which is the limit; destroy or reuse some");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        lanes.insert(runner.own().timeline.id, runner.own().timeline.clone());
        Ok(Lane {
            backend: self.clone(),
            device: device.clone(),
            context,
            submitter: Mutex::new(Some(Submitter {
                recent: Recent::default(),
                chooser: Chooser::new(&fleet.settings),
                runner,
                last_handed: None,
            })),
        })
    }
}

impl Lane {
    /// Submits a copy between two buffers, to run after the lane's earlier copies and the events in `after`. One that
    /// writes a byte twice, or both reads and writes it, is refused.
    pub fn copy(&self, source: &Buffer, dest: &Buffer, request: &Request, after: &[Event]) -> Result<Event> {
        self.copy_with(source, dest, request, after, Flags::NONE)
    }

    /// Like [`Self::copy`], with flags.
    pub fn copy_with(
        &self,
        source: &Buffer,
        dest: &Buffer,
        request: &Request,
        after: &[Event],
        flags: Flags,
    ) -> Result<Event> {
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
        // To another driver than the first device's, a host buffer is pageable memory.
        let Shared { fleet, packing, .. } = &*self.backend.0;
        let _turn = (self.device.gpu.driver != fleet.devices[0].gpu.driver).then(|| lock(packing));
        // SAFETY: the spans lie within the buffers, which keep their memory and deny access until the copy is done.
        let outcome = catch_unwind(AssertUnwindSafe(|| unsafe { self.submit(&copy, flags, true) }));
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

    /// Submits a copy between raw pointers. It keeps no reference into `copy`, and waits only to stage pageable memory.
    ///
    /// # Safety
    /// The bytes of the boxes are valid at both pointers. Until the copy is done they stay so, nothing else writes
    /// them or reads the destination's, and the native events are neither reset nor destroyed.
    pub unsafe fn copy_raw(&self, copy: &RawCopy) -> Result<Event> {
        // SAFETY: the caller's promise.
        unsafe { self.copy_raw_with(copy, Flags::NONE) }
    }

    /// Like [`Self::copy_raw`], with flags.
    ///
    /// # Safety
    /// As for [`Self::copy_raw`].
    #[inline(always)]
    pub unsafe fn copy_raw_with(&self, copy: &RawCopy, flags: Flags) -> Result<Event> {
        // SAFETY: the caller's promise.
        unsafe { self.submit(copy, flags, false) }
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        let Some(Submitter { runner, .. }) = self.submitter.get_mut().unwrap_or_else(PoisonError::into_inner).take()
        else {
            return;
        };
        let id = runner.own().timeline.id;
        runner.into_channels().for_each(|channel| self.backend.0.fleet.parking.close(channel));
        if !crate::base::process::is_forked_child() {
            lock(&self.backend.0.lanes).remove(&id);
        }
    }
}

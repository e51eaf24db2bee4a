//! A sequence of copies that run in order on one device.

use super::Backend;
use super::choice::Chooser;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::lock;
use crate::exec::{Channel, Runner};
use crate::queue::{Device, Watch};
use crate::startup::StartingUp;
use crate::ze;
use level_zero_sys::ze_context_handle_t;
use std::sync::{Arc, Mutex, PoisonError};

/// The most lanes that one backend may have open.
pub const MAX_LANES: usize = 4096;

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
    pub chooser: Chooser,
    pub runner: Runner,
    /// For the run that was handed over last, if the backend is timed.
    pub last_handed: Option<Watch>,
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
        let mut channel = Channel::new(device, &context, true, &fleet.options);
        channel.module = fleet.module_in(device, &context);
        let runner = Runner::new(channel, &fleet.devices, &fleet.depots, &fleet.options);
        let mut lanes = lock(&self.0.lanes);
        if lanes.len() + fleet.parking.len() >= MAX_LANES {
            let message = format!("the backend has {MAX_LANES} lanes, which is the limit; destroy or reuse some");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        lanes.insert(runner.own().timeline.id, runner.own().timeline.clone());
        let submitter = Submitter { chooser: Chooser::new(&fleet.settings), runner, last_handed: None };
        Ok(Lane { backend: self.clone(), device: device.clone(), context, submitter: Mutex::new(Some(submitter)) })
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

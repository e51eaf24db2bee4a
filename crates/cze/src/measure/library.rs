//! The library as a method: as its users call it, or with other settings and costs.

use super::{Job, Load, Method, Subject, Trial, poll};
use anyhow::{Result, bail};
use celerity_ze::ffi::*;
use celerity_ze::plan::Costs;
use celerity_ze::{Backend, Box3, Config, Engine, Flags, Lane, Layout, NativeDevice, PeerPolicy, RawCopy, Strategy};
use std::ffi::CStr;
use std::mem::replace;
use std::ptr::{null, null_mut};
use std::time::Instant;

impl Subject {
    /// The device, and then its peer.
    fn natives(&self) -> Result<Vec<NativeDevice>> {
        [self.device].into_iter().chain(self.peer).map(|device| Ok(self.backend.native_device(device)?)).collect()
    }
}

fn check(status: cze_status) -> Result<()> {
    // SAFETY: the message is NUL-terminated, and is copied before the next call.
    let message = || unsafe { CStr::from_ptr(cze_last_error()) }.to_string_lossy().into_owned();
    if status == CZE_OK { Ok(()) } else { bail!(message()) }
}

/// Through the C ABI, with the environment's settings.
pub struct ThroughC {
    backend: *mut cze_backend,
    lane: *mut cze_lane,
    _owner: Backend,
}

impl ThroughC {
    pub fn new(subject: &Subject) -> Result<Self> {
        let convert =
            |native: NativeDevice| cze_native_device { device: native.device.0 as _, context: native.context.0 as _ };
        let devices: Vec<_> = subject.natives()?.into_iter().map(convert).collect();
        let config = cze_config {
            flags: 0,
            struct_size: size_of::<cze_config>(),
            devices: devices.as_ptr(),
            device_count: devices.len(),
            profiling: 0,
            event_pool_size: 0,
        };
        let mut library = Self { backend: null_mut(), lane: null_mut(), _owner: subject.backend.clone() };
        // SAFETY: the arguments are locals, and `_owner` keeps the contexts.
        unsafe {
            check(cze_backend_create(&config, &mut library.backend))?;
            check(cze_lane_create(library.backend, 0, &mut library.lane))?;
        }
        Ok(library)
    }

    fn commands(&self) -> Result<u64> {
        let mut counters = cze_counters { struct_size: size_of::<cze_counters>(), ..Default::default() };
        // SAFETY: the backend is live, and the output is a local.
        check(unsafe { cze_backend_counters(self.backend, &mut counters) }).map(|()| counters.commands)
    }
}

impl Method for ThroughC {
    fn name(&self) -> &'static str {
        "cze"
    }

    fn prepare<'a>(&'a self, job: &'a Job) -> Result<Option<Trial<'a>>> {
        let (request, convert) = (job.plan.request(), |area: &Box3| cze_box { min: area.min, max: area.max });
        let boxes: Vec<_> = request.boxes.iter().map(convert).collect();
        let layout = move |layout| match layout {
            Layout::Strided(area) => {
                cze_layout { kind: CZE_LAYOUT_STRIDED, allocation: convert(&area), offset_bytes: 0 }
            }
            Layout::Linearized(offset_bytes) => {
                cze_layout { kind: CZE_LAYOUT_LINEARIZED, offset_bytes, ..Default::default() }
            }
        };
        let mut commands = self.commands()?;
        Ok(Some(Box::new(move || {
            let copy = cze_copy {
                struct_size: size_of::<cze_copy>(),
                source: job.source,
                source_layout: layout(request.source_layout),
                dest: job.dest,
                dest_layout: layout(request.dest_layout),
                boxes: boxes.as_ptr(),
                box_count: boxes.len(),
                element_size: request.element_size as usize,
                wait_events: null(),
                wait_event_count: 0,
                native_wait_events: null(),
                native_wait_event_count: 0,
                share_id: 0,
                waited_ns: 0,
                flags: if job.load == Load::Busy { CZE_COPY_COMPUTE_BUSY } else { 0 },
            };
            let (mut event, mut complete) = (null_mut(), false);
            let start = Instant::now();
            // SAFETY: the lane and the event are live, and the job vouches for its memory.
            let time = unsafe {
                check(cze_lane_copy(self.lane, &copy, &mut event))?;
                poll(|| check(cze_event_query(event, &mut complete)).map(|()| complete))?;
                let time = start.elapsed();
                cze_event_release(event);
                time
            };
            let before = replace(&mut commands, self.commands()?);
            Ok((time, commands - before))
        })))
    }
}

impl Drop for ThroughC {
    fn drop(&mut self) {
        // SAFETY: each handle is null or ours, and this is its last use.
        unsafe {
            cze_lane_destroy(self.lane);
            cze_backend_destroy(self.backend);
        }
    }
}

/// A backend of its own, on the subject's memory.
pub struct Configured {
    name: &'static str,
    strategy: Option<Strategy>,
    backend: Backend,
    lane: Lane,
    _owner: Backend,
}

impl Configured {
    /// Each strategy on each engine that can run it.
    pub const FORCED: [(&str, Strategy, Engine); 5] = [
        ("region-compute", Strategy::Region, Engine::Compute),
        ("region-copy", Strategy::Region, Engine::Copy),
        ("kernel", Strategy::Kernel, Engine::Compute),
        ("rows-compute", Strategy::Rows, Engine::Compute),
        ("rows-copy", Strategy::Rows, Engine::Copy),
    ];

    pub fn forced(subject: &Subject, (name, strategy, engine): (&'static str, Strategy, Engine)) -> Result<Self> {
        Self::new(subject, name, Some((strategy, engine)), None)
    }

    pub fn with_costs(subject: &Subject, name: &'static str, costs: Costs) -> Result<Self> {
        Self::new(subject, name, None, Some(costs))
    }

    fn new(
        subject: &Subject,
        name: &'static str,
        forced: Option<(Strategy, Engine)>,
        costs: Option<Costs>,
    ) -> Result<Self> {
        let (mut settings, strategy) = (subject.settings.clone(), forced.map(|(strategy, _)| strategy));
        // The subject has checked the pair, and has read the cost tables.
        (settings.strategy, settings.peers, settings.tuning) = (strategy, PeerPolicy::Force, celerity_ze::Tuning::Off);
        settings.set_engine(forced.map(|(_, engine)| engine));
        let mut config = Config::default();
        (config.settings, config.costs) = (Some(settings), costs);
        // SAFETY: `_owner` keeps the contexts, and is dropped last.
        let backend = unsafe { Backend::adopt(&config, &subject.natives()?) }?;
        Ok(Self { name, strategy, lane: backend.lane(0)?, backend, _owner: subject.backend.clone() })
    }
}

impl Method for Configured {
    fn name(&self) -> &'static str {
        self.name
    }

    fn prepare<'a>(&'a self, job: &'a Job) -> Result<Option<Trial<'a>>> {
        // A strategy that cannot apply would be timed as another.
        let lacks_kernel = self.strategy == Some(Strategy::Kernel) && self.backend.why_no_kernel(0)?.is_some();
        let needs_driver_memory = matches!(self.strategy, Some(Strategy::Kernel | Strategy::Region));
        if lacks_kernel || (needs_driver_memory && job.places.contains(&copy_check::Place::Ordinary)) {
            return Ok(None);
        }
        let copy =
            RawCopy { source: job.source, dest: job.dest, request: job.plan.request(), after: &[], after_native: &[] };
        let flags = if job.load == Load::Busy { Flags::COMPUTE_BUSY } else { Flags::NONE };
        let mut commands = self.backend.counters().commands;
        Ok(Some(Box::new(move || {
            let start = Instant::now();
            // SAFETY: the job vouches for its memory.
            let event = unsafe { self.lane.copy_raw_with(&copy, flags) }?;
            poll(|| Ok(event.is_complete()?))?;
            let (time, before) = (start.elapsed(), replace(&mut commands, self.backend.counters().commands));
            Ok((time, commands - before))
        })))
    }
}

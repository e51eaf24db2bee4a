//! Four ways to carry out one request, each from submission to completion.
//!
//! The three baselines call the driver directly, with commands that were worked out before the clock started.

use anyhow::{Result, bail, ensure};
use celerity_ze::ffi::*;
use celerity_ze::plan::{Command, Commands, RegionLimits};
use celerity_ze::{Backend, Layout, NativeDevice};
use copy_check::Case;
use level_zero_sys::*;
use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

const HANG: Duration = Duration::from_secs(120);
const NO_EVENT: ze_event_handle_t = ze_event_handle_t(0);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// One 1D copy per contiguous run, as Celerity's generic backend does.
    Rows,
    /// Per box a new pool, event and list, 3D by rows, and a wait, as an earlier Level Zero backend did.
    Blocking,
    /// One 1D, 2D or 3D copy per box and no wait, as Celerity's CUDA backend does.
    Boxes,
    /// This library, through its C ABI.
    Cze,
}

impl Method {
    pub const ALL: [Self; 4] = [Self::Rows, Self::Blocking, Self::Boxes, Self::Cze];

    pub fn name(self) -> &'static str {
        ["rows", "blocking", "boxes", "cze"][self as usize]
    }
}

/// Calls the driver. The arguments are locals, handles that `Copier` and `Channel` keep alive, or a job's memory.
macro_rules! ze {
    ($api:expr, $name:ident($($argument:expr),*)) => {
        // SAFETY: see above.
        match unsafe { ($api.$name)($($argument),*) } {
            ZE_RESULT_SUCCESS => Ok(true),
            ZE_RESULT_NOT_READY => Ok(false),
            result => Err(anyhow::anyhow!("{} returned {}", stringify!($name), result_name(result).unwrap_or("an unknown result"))),
        }
    };
}

fn check(status: cze_status) -> Result<()> {
    // SAFETY: the message is NUL-terminated, and is copied before the next call.
    let message = || unsafe { CStr::from_ptr(cze_last_error()) }.to_string_lossy().into_owned();
    if status == CZE_OK { Ok(()) } else { bail!(message()) }
}

fn poll(mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !is_done()? {
        ensure!(start.elapsed() < HANG, "a copy did not finish in {HANG:?}");
    }
    Ok(())
}

/// One request, in the form that each method takes.
pub struct Job {
    request: cze_copy,
    _boxes: Vec<cze_box>,
    rows: Vec<Command>,
    blocking: Vec<Vec<Command>>,
    boxes: Vec<Command>,
}

impl Job {
    /// # Safety
    /// Both pointers lead to driver memory of the case's size, which outlives the job's runs.
    pub unsafe fn new(case: &Case, source: *const c_void, dest: *mut c_void) -> Result<Self> {
        let plan = case.request().check()?;
        let commands = |limits| plan.blocks().flat_map(|block| Commands::new(block, limits)).collect();
        let blocking = plan.blocks().map(|block| {
            Commands::new(block, if block.slices > 1 { &RegionLimits::NONE } else { &RegionLimits::COMPUTE }).collect()
        });
        let boxes: Vec<_> = case.boxes.iter().map(|area| cze_box { min: area.min, max: area.max }).collect();
        let layout = |layout| match layout {
            Layout::Strided(area) => cze_layout {
                kind: CZE_LAYOUT_STRIDED,
                allocation: cze_box { min: area.min, max: area.max },
                offset_bytes: 0,
            },
            Layout::Linearized(offset_bytes) => {
                cze_layout { kind: CZE_LAYOUT_LINEARIZED, offset_bytes, ..Default::default() }
            }
        };
        let request = cze_copy {
            struct_size: size_of::<cze_copy>(),
            source,
            source_layout: layout(case.source_layout),
            dest,
            dest_layout: layout(case.dest_layout),
            boxes: boxes.as_ptr(),
            box_count: boxes.len(),
            element_size: case.element_size as usize,
            wait_events: null(),
            wait_event_count: 0,
            native_wait_events: null(),
            native_wait_event_count: 0,
            flags: 0,
        };
        Ok(Self {
            request,
            _boxes: boxes,
            rows: commands(&RegionLimits::NONE),
            blocking: blocking.collect(),
            boxes: commands(&RegionLimits::COMPUTE),
        })
    }
}

/// What the baselines need to know of the device.
#[derive(Clone, Copy)]
struct Target<'a> {
    api: &'a Api,
    native: NativeDevice,
    ordinal: u32,
    in_order: bool,
}

/// An immediate list on the compute engine, with one event.
struct Channel<'a> {
    target: Target<'a>,
    pool: ze_event_pool_handle_t,
    event: ze_event_handle_t,
    list: ze_command_list_handle_t,
}

impl<'a> Channel<'a> {
    fn open(target: Target<'a>) -> Result<Self> {
        let Target { api, native, ordinal, in_order } = target;
        let (mut pool, mut event, mut list) = Default::default();
        let (stype, flags) = (ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, ZE_EVENT_POOL_FLAG_HOST_VISIBLE);
        let desc = ze_event_pool_desc_t { stype, flags, count: 1, ..Default::default() };
        ze!(api, zeEventPoolCreate(native.context, &desc, 0, null(), &mut pool))?;
        let desc = ze_event_desc_t {
            stype: ZE_STRUCTURE_TYPE_EVENT_DESC,
            signal: ZE_EVENT_SCOPE_FLAG_HOST,
            ..Default::default()
        };
        ze!(api, zeEventCreate(pool, &desc, &mut event))?;
        let (stype, mode) = (ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS);
        let flags = if in_order { ZE_COMMAND_QUEUE_FLAG_IN_ORDER } else { 0 };
        let desc = ze_command_queue_desc_t { stype, ordinal, flags, mode, ..Default::default() };
        ze!(api, zeCommandListCreateImmediate(native.context, native.device, &desc, &mut list))?;
        Ok(Self { target, pool, event, list })
    }

    fn run(&self, job: &Job, commands: &[Command]) -> Result<()> {
        let (Target { api, in_order, .. }, list) = (self.target, self.list);
        let last_signals = in_order || commands.len() == 1;
        for (index, command) in commands.iter().enumerate() {
            let signal = if last_signals && index + 1 == commands.len() { self.event } else { NO_EVENT };
            let (Command::Plain { source, dest, .. } | Command::Region { source, dest, .. }) = *command;
            let (from, to) = (
                job.request.source.wrapping_byte_add(source as usize),
                job.request.dest.wrapping_byte_add(dest as usize),
            );
            match command {
                Command::Plain { bytes, .. } => {
                    ze!(api, zeCommandListAppendMemoryCopy(list, to, from, *bytes as usize, signal, 0, null()))
                }
                Command::Region { extent, source_pitches: [a, b], dest_pitches: [c, d], .. } => {
                    ze!(
                        api,
                        zeCommandListAppendMemoryCopyRegion(
                            list,
                            to,
                            extent,
                            *c,
                            *d,
                            from,
                            extent,
                            *a,
                            *b,
                            signal,
                            0,
                            null()
                        )
                    )
                }
            }?;
        }
        if !last_signals {
            ze!(api, zeCommandListAppendBarrier(list, self.event, 0, null()))?;
        }
        poll(|| ze!(api, zeEventQueryStatus(self.event)))
    }
}

impl Drop for Channel<'_> {
    fn drop(&mut self) {
        let api = self.target.api;
        // Each of these is tried, whatever the others return.
        drop([
            ze!(api, zeCommandListDestroy(self.list)),
            ze!(api, zeEventDestroy(self.event)),
            ze!(api, zeEventPoolDestroy(self.pool)),
        ]);
    }
}

/// Runs any of the methods on one device.
pub struct Copier<'a> {
    channel: Channel<'a>,
    backend: *mut cze_backend,
    lane: *mut cze_lane,
}

impl<'a> Copier<'a> {
    /// The C ABI adopts the devices of `owner`, which has the memory.
    pub fn new(api: &'a Api, owner: &'a Backend, device: usize) -> Result<Self> {
        let native = owner.native_device(device)?;
        let blank = ze_command_queue_group_properties_t {
            stype: ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES,
            ..Default::default()
        };
        let mut groups = [blank; 16];
        ze!(api, zeDeviceGetCommandQueueGroupProperties(native.device, &mut 16, groups.as_mut_ptr()))?;
        let ordinal = groups
            .iter()
            .position(|group| group.flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE != 0)
            .unwrap_or(0) as u32;
        let channel =
            Channel::open(Target { api, native, ordinal, in_order: owner.device_info(device)?.in_order_lists })?;

        let natives = (0..).map_while(|device| owner.native_device(device).ok());
        let devices: Vec<_> = natives
            .map(|native| cze_native_device { device: native.device.0 as _, context: native.context.0 as _ })
            .collect();
        let struct_size = size_of::<cze_config>();
        let config = cze_config {
            struct_size,
            devices: devices.as_ptr(),
            device_count: devices.len(),
            profiling: 0,
            event_pool_size: 0,
        };
        let mut copier = Self { channel, backend: null_mut(), lane: null_mut() };
        // SAFETY: the arguments are locals, and `owner` keeps the contexts for as long as the copier lives.
        unsafe {
            check(cze_backend_create(&config, &mut copier.backend))?;
            check(cze_lane_create(copier.backend, device as u32, &mut copier.lane))?;
        }
        Ok(copier)
    }

    /// The time from submission to completion, and the copy and kernel commands that it took.
    pub fn run(&self, method: Method, job: &Job) -> Result<(Duration, u64)> {
        ze!(self.channel.target.api, zeEventHostReset(self.channel.event))?;
        let (before, start) = (self.library_commands()?, Instant::now());
        match method {
            Method::Rows => self.channel.run(job, &job.rows),
            Method::Blocking => {
                job.blocking.iter().try_for_each(|commands| Channel::open(self.channel.target)?.run(job, commands))
            }
            Method::Boxes => self.channel.run(job, &job.boxes),
            Method::Cze => self.run_library(job),
        }?;
        let time = start.elapsed();
        let commands = match method {
            Method::Rows => job.rows.len() as u64,
            Method::Blocking => job.blocking.iter().map(|commands| commands.len() as u64).sum(),
            Method::Boxes => job.boxes.len() as u64,
            Method::Cze => self.library_commands()? - before,
        };
        Ok((time, commands))
    }

    fn run_library(&self, job: &Job) -> Result<()> {
        let (mut event, mut complete) = (null_mut(), false);
        // SAFETY: the lane and the event are live, and the job vouches for its memory.
        unsafe {
            check(cze_lane_copy(self.lane, &job.request, &mut event))?;
            let outcome = poll(|| check(cze_event_query(event, &mut complete)).map(|()| complete));
            cze_event_release(event);
            outcome
        }
    }

    fn library_commands(&self) -> Result<u64> {
        let mut counters = cze_counters { struct_size: size_of::<cze_counters>(), ..Default::default() };
        // SAFETY: the backend is live, and the output is a local.
        check(unsafe { cze_backend_counters(self.backend, &mut counters) }).map(|()| counters.commands)
    }
}

impl Drop for Copier<'_> {
    fn drop(&mut self) {
        // SAFETY: each handle is null or ours, and this is its last use.
        unsafe {
            cze_lane_destroy(self.lane);
            cze_backend_destroy(self.backend);
        }
    }
}

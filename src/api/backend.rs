//! A set of devices, and all that their lanes share.

use crate::base::clock::{Throttle, Timestamp};
use crate::base::counters::Counters;
use crate::base::error::{Error, ErrorKind, Result, refuse_in_forked_child};
use crate::base::journal::Journal;
use crate::base::settings::Settings;
use crate::base::words::{Engine, Strategy};
use crate::base::{process, try_lock};
use crate::exec::Options;
use crate::plan::{Costs, trace};
use crate::queue::{Device, DeviceInfo, Gpu, MAX_GROWTH, Observer, PendingRequest, Timeline};
use crate::startup::machine::Card;
use crate::startup::{self, Finding, Fleet, LinkProbes, tuning};
use crate::ze;
use level_zero_sys::{ze_context_handle_t, ze_device_handle_t, ze_event_handle_t};
use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

/// [`Backend::check_errors`] warns of a request that has been pending for this many timeouts, and again as often.
const TIMEOUTS_PER_STALL_WARNING: u32 = 10;

/// How to create a backend.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Config {
    /// Measure each request's time on the device.
    pub profiling: bool,
    /// How many events a lane creates whenever it has none free: 1 to 64, or 0 for 64.
    pub event_pool_size: u32,
    /// `None` reads them from the environment.
    pub settings: Option<Settings>,
    /// A cost table for every device, in place of the tuned and the built-in ones.
    pub costs: Option<Costs>,
    /// Where links between GPUs are probed.
    pub link_probes: LinkProbes,
}

/// A device and a context, as Level Zero knows them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NativeDevice {
    /// A root device or a tile.
    pub device: ze_device_handle_t,
    /// A context of the device's driver. When adopting, null asks the backend to create one.
    pub context: ze_context_handle_t,
}

/// A set of GPUs. Clones share it, and it lasts until the last clone, lane and buffer is dropped.
#[derive(Clone, Debug)]
pub struct Backend(pub(crate) Arc<Shared>);

#[derive(Debug)]
pub(crate) struct Shared {
    /// What `alloc_device` and `alloc_host` gave out, by address.
    pub allocations: Mutex<HashMap<usize, ze::Allocation>>,
    /// Those that are open, by id.
    pub lanes: Mutex<HashMap<u64, Arc<Timeline>>>,
    pub fleet: Fleet,
    /// Held while the CPU may copy between buffers, which safe code can share among threads.
    pub packing: Mutex<()>,
    /// By device, which cost table it has.
    cost_sources: Vec<String>,
    stall_check_due: Throttle,
}

impl Backend {
    /// Takes every GPU of every driver. Each is checked when it gets its first lane or allocation.
    pub fn new(config: &Config) -> Result<Self> {
        Self::start(config, |settings, findings| {
            Ok(startup::all_gpus(settings, findings)?.into_iter().map(|gpu| (gpu, None)).collect())
        })
    }

    /// Takes the caller's devices, in the caller's order. It checks them at once, and never destroys what it adopts.
    ///
    /// # Safety
    /// Each context is null or belongs to its device's driver, and outlives the backend and all its lanes and events.
    pub unsafe fn adopt(config: &Config, devices: &[NativeDevice]) -> Result<Self> {
        let backend = Self::start(config, |settings, _| {
            let handles: Vec<_> = devices.iter().map(|native| native.device).collect();
            let contexts = devices.iter().map(|native| {
                // SAFETY: the caller's promise.
                (native.context != Default::default()).then(|| unsafe { ze::Context::adopt(native.context) })
            });
            Ok(startup::gpus_by_handle(settings, &handles)?.into_iter().zip(contexts).collect())
        })?;
        (0..devices.len()).for_each(|device| backend.0.fleet.probe_for_use(device));
        Ok(backend)
    }

    fn start(
        config: &Config,
        find: impl FnOnce(&Settings, &mut Vec<Finding>) -> Result<Vec<(Gpu, Option<Arc<ze::Context>>)>>,
    ) -> Result<Self> {
        refuse_in_forked_child()?;
        let mut settings = config.settings.clone().map_or_else(Settings::from_env, Ok)?;
        // Multiples of it must not overflow.
        settings.timeout = settings.timeout.min(std::time::Duration::from_millis(u32::MAX.into()));
        let mut options = options(config, &settings)?;
        let mut findings = Vec::new();
        let mut gpus = find(&settings, &mut findings)?;
        for (Gpu { info, .. }, _) in &mut gpus {
            let card = info.pci_address.as_ref().map(|address| Card::at(&settings.sysroot, address));
            info.pcie_width = card.and_then(|card| card.links()).map(|[now, _]| now.width);
            info.label.clone_from(&settings.label);
        }
        let (costs, cost_sources): (Vec<_>, _) = match &config.costs {
            Some(costs) => gpus.iter().map(|_| (costs.clone(), "the program's own".into())).unzip(),
            None => {
                tuning::load(&settings.tuning, gpus.iter().map(|(gpu, _)| &gpu.info), &mut findings).into_iter().unzip()
            }
        };
        let devices = with_contexts(gpus, costs)?;

        options.observer.journal = settings.trace.as_ref().and_then(|start| open_trace(start, &devices));
        if settings.stats {
            options.observer.tally.print_at_exit();
        }
        let stall_check_due = Throttle::new(settings.timeout * TIMEOUTS_PER_STALL_WARNING);
        let (allocations, lanes, packing) = Default::default();
        let fleet = Fleet::new(devices, settings, options, config.link_probes, findings);
        Ok(Self(Arc::new(Shared { allocations, lanes, fleet, packing, cost_sources, stall_check_due })))
    }

    /// The number of devices. They are numbered from 0.
    pub fn device_count(&self) -> usize {
        self.0.fleet.devices.len()
    }

    /// A device's facts.
    pub fn device_info(&self, device: usize) -> Result<&DeviceInfo> {
        Ok(&self.device(device)?.gpu.info)
    }

    /// A device's handles, which stay the backend's.
    pub fn native_device(&self, device: usize) -> Result<NativeDevice> {
        self.device(device).map(|device| NativeDevice { device: device.gpu.raw.raw(), context: device.context.raw() })
    }

    /// Whether either device may copy to and from the other's memory. A device is its own peer.
    pub fn are_peers(&self, a: usize, b: usize) -> Result<bool> {
        Ok(self.why_not_peers(a, b)?.is_none())
    }

    /// Why two devices are not peers, or `None` if they are.
    pub fn why_not_peers(&self, a: usize, b: usize) -> Result<Option<&str>> {
        Ok(self.0.fleet.obstacle(self.device(a)?.index, self.device(b)?.index))
    }

    /// Why a device does not use the copy kernel, or `None` if it does.
    pub fn why_no_kernel(&self, device: usize) -> Result<Option<&str>> {
        Ok(self.0.fleet.module(self.device(device)?.index).err().map(Error::message))
    }

    /// Whether a device uses the copy kernel or, before its first use, is expected to. It builds and probes nothing.
    pub(crate) fn expects_kernel(&self, device: usize) -> Result<bool> {
        Ok(self.0.fleet.expects_module(self.device(device)?))
    }

    /// Fails unless the device has a method that has passed its probe, in every direction.
    pub fn check_device(&self, device: usize) -> Result<()> {
        self.0.fleet.health(self.device(device)?.index).cloned().map_err(Error::clone)
    }

    /// For `cze`: probes the link between the devices with these UUIDs, and gives `tell` the lines for the process that asked.
    pub fn serve_link_probe(&self, uuids: [&str; 2], tell: impl FnMut(&str)) {
        self.0.fleet.serve_link_probe(uuids, tell);
    }

    /// Whether a kernel that signals this event is known to leave nothing in a cache that copies could miss.
    ///
    /// # Safety
    /// The event is live.
    pub(crate) unsafe fn event_flushes(&self, event: ze_event_handle_t) -> bool {
        let may_be_cached = self.0.fleet.devices.iter().any(|device| device.gpu.may_leave_writes_cached());
        // SAFETY: the caller's promise.
        !may_be_cached || unsafe { ze::Event::is_known_to_be_ordinary(event) }
    }

    /// What start-up and the checks so far have met.
    pub fn findings(&self) -> Vec<Finding> {
        self.0.fleet.findings()
    }

    /// A device's cost table, and where it came from.
    pub fn costs(&self, device: usize) -> Result<(&Costs, &str)> {
        self.device(device).map(|device| (&device.costs, &*self.0.cost_sources[device.index]))
    }

    /// Reports a lost device, now and ever after. It never waits, and is cheap enough for a busy loop.
    pub fn check_errors(&self) -> Result<()> {
        refuse_in_forked_child()?;
        let now = Timestamp::now();
        if self.0.stall_check_due.claim(now) {
            let long = self.0.fleet.settings.timeout * TIMEOUTS_PER_STALL_WARNING;
            for request in self.oldest_requests().filter(|request| request.age >= long) {
                log::warn!("a lane may be stuck: its oldest request is {request}");
            }
        }
        self.0.fleet.devices.iter().try_for_each(|device| device.check(now))
    }

    /// The oldest unfinished request of each lane that has one, oldest first: the ones to blame for a stall.
    pub fn pending_requests(&self) -> Result<Vec<PendingRequest>> {
        refuse_in_forked_child()?;
        let mut requests: Vec<_> = self.oldest_requests().collect();
        requests.sort_by_key(|request| std::cmp::Reverse(request.age));
        Ok(requests)
    }

    fn oldest_requests(&self) -> impl Iterator<Item = PendingRequest> {
        let open: Vec<_> = try_lock(&self.0.lanes).map(|lanes| lanes.values().cloned().collect()).unwrap_or_default();
        open.into_iter().chain(self.0.fleet.parking.timelines()).filter_map(|lane| lane.oldest())
    }

    /// What the backend has done so far.
    pub fn counters(&self) -> Counters {
        self.0.fleet.options.observer.tally.snapshot()
    }

    pub(crate) fn device(&self, index: usize) -> Result<&Arc<Device>> {
        refuse_in_forked_child()?;
        self.0.fleet.devices.get(index).ok_or_else(|| {
            let message =
                format!("there is no device {index}: the backend has {}, numbered from 0", self.device_count());
            Error::new(ErrorKind::InvalidArgument, message)
        })
    }
}

fn open_trace(start: &Path, devices: &[Arc<Device>]) -> Option<&'static Journal> {
    let journal = Journal::open(start, |journal| {
        journal.add(trace::Header { format: trace::FORMAT.into(), version: trace::VERSION });
        let unix_ns = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        journal.add(trace::Line::Start { rank: process::mpi_rank(), unix_ns });
    })?;
    for device in devices {
        journal.add(trace::Line::Device { device: device.index, name: device.gpu.info.labelled_name().into() });
    }
    Some(journal)
}

fn options(config: &Config, settings: &Settings) -> Result<Options> {
    let event_growth = match config.event_pool_size as usize {
        0 => MAX_GROWTH,
        size @ ..=MAX_GROWTH => size,
        size => {
            let message = format!("event_pool_size is {size}, but pools grow by at most {MAX_GROWTH} events at a time");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
    };
    if settings.strategy == Some(Strategy::Kernel) && settings.engine == Engine::Copy {
        log::warn!("CZE_ENGINE=copy is ignored, since CZE_STRATEGY=kernel needs a compute engine");
    }
    let observer = Observer {
        timed: settings.stats || settings.trace.is_some(),
        profiling: config.profiling,
        ..Observer::default()
    };
    Ok(Options { event_growth, timeout: settings.timeout, observer, roster: Default::default() })
}

/// Devices that bring no context share one with the earlier devices of their driver.
fn with_contexts(gpus: Vec<(Gpu, Option<Arc<ze::Context>>)>, costs: Vec<Costs>) -> Result<Vec<Arc<Device>>> {
    if gpus.is_empty() {
        return Err(Error::new(ErrorKind::InvalidArgument, "the list of native devices is empty"));
    }
    let mut devices: Vec<Arc<Device>> = Vec::new();
    for (index, ((gpu, adopted), costs)) in gpus.into_iter().zip(costs).enumerate() {
        let shared =
            devices.iter().find(|earlier| earlier.gpu.driver == gpu.driver).map(|earlier| earlier.context.clone());
        let context = adopted.or(shared).map_or_else(|| gpu.driver.create_context(), Ok)?;
        devices.push(Device::new(index, gpu, context, costs));
    }
    Ok(devices)
}

impl Drop for Shared {
    fn drop(&mut self) {
        // A stuck copy may yet wake up and write.
        if process::is_forked_child() || !self.fleet.parking.clear() {
            std::mem::forget(std::mem::take(&mut self.allocations));
        }
        self.fleet.options.observer.journal.inspect(|journal| journal.flush());
    }
}

/// The Level Zero loader's version, once a backend has been created or tried, if the loader tells.
pub fn loader_version() -> Option<String> {
    ze::loader::version()
}

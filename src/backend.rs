//! A set of devices, and all that their lanes share.

use crate::clock::{Throttle, Timestamp};
use crate::device::{Device, Gpu};
use crate::error::refuse_in_forked_child;
use crate::event::{MAX_GROWTH, Pending};
use crate::modules::DeviceModule;
use crate::peers::Peers;
use crate::stream::{Parking, StreamOptions};
use crate::trial::Rig;
use crate::{Counters, DeviceInfo, Engine, Error, ErrorKind, PendingRequest, Result, Settings, Strategy};
use crate::{discovery, lock, ze};
use level_zero_sys::{ze_context_handle_t, ze_device_handle_t};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

/// [`Backend::check_errors`] warns of a request that has been pending for this many timeouts, and again as often.
const TIMEOUTS_PER_STALL_WARNING: u32 = 10;

/// How to create a backend.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Config {
    /// Measure each request's time on the device.
    pub profiling: bool,
    /// The events that a lane starts with, and adds when it runs out: 1 to 64, or 0 for 64.
    pub event_pool_size: u32,
    /// `None` reads them from the environment.
    pub settings: Option<Settings>,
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
    pub settings: Settings,
    pub options: StreamOptions,
    pub parking: Parking,
    /// What `alloc_device` and `alloc_host` gave out, by address.
    pub allocations: Mutex<HashMap<usize, ze::Allocation>>,
    pub lanes: Mutex<Vec<Weak<Pending>>>,
    pub modules: Vec<DeviceModule>,
    pub peers: Peers,
    pub devices: Vec<Arc<Device>>,
    housekeeping_due: Throttle,
}

impl Backend {
    /// Takes every GPU of every driver.
    pub fn new(config: &Config) -> Result<Self> {
        Self::start(config, |settings| Ok(discovery::all_gpus(settings)?.into_iter().map(|gpu| (gpu, None)).collect()))
    }

    /// Takes the caller's devices, in the caller's order. It never destroys what it adopts.
    ///
    /// # Safety
    /// Each context is null or belongs to its device's driver, and outlives the backend and all its lanes and events.
    pub unsafe fn adopt(config: &Config, devices: &[NativeDevice]) -> Result<Self> {
        Self::start(config, |settings| {
            let handles: Vec<_> = devices.iter().map(|native| native.device).collect();
            let contexts = devices.iter().map(|native| {
                // SAFETY: the caller's promise.
                (native.context != Default::default()).then(|| unsafe { ze::Context::adopt(native.context) })
            });
            Ok(discovery::gpus_by_handle(settings, &handles)?.into_iter().zip(contexts).collect())
        })
    }

    fn start(
        config: &Config,
        find: impl FnOnce(&Settings) -> Result<Vec<(Gpu, Option<Arc<ze::Context>>)>>,
    ) -> Result<Self> {
        refuse_in_forked_child()?;
        let mut settings = config.settings.clone().map_or_else(Settings::from_env, Ok)?;
        // Multiples of it must not overflow.
        settings.timeout = settings.timeout.min(std::time::Duration::from_millis(u32::MAX.into()));
        let options = stream_options(config, &settings)?;
        let devices = with_contexts(find(&settings)?)?;
        let parking = Parking::new(settings.timeout);

        let mut rig = Rig::new(&devices, &options, &parking);
        let modules: Vec<_> = devices
            .iter()
            .map(|device| DeviceModule::build(device, settings.strategy, options.engine, &mut rig))
            .collect();
        let trusted: Vec<_> = modules.iter().map(|module| module.own().ok()).collect();
        let peers = Peers::find(&devices, &trusted, settings.peers, settings.timeout, &mut rig);
        drop(rig);

        for (device, module) in devices.iter().zip(&trusted) {
            let order = if device.gpu.info.in_order_lists { "in-order lists" } else { "lists ordered by barriers" };
            log::info!("{device}: {order}, copy kernel {}", if module.is_some() { "on" } else { "off" });
        }
        if settings.stats {
            options.tally.print_at_exit();
        }
        let housekeeping_due = Throttle::new(settings.timeout * TIMEOUTS_PER_STALL_WARNING);
        let (allocations, lanes) = Default::default();
        Ok(Self(Arc::new(Shared {
            settings,
            options,
            parking,
            allocations,
            lanes,
            modules,
            peers,
            devices,
            housekeeping_due,
        })))
    }

    /// The number of devices. They are numbered from 0.
    pub fn device_count(&self) -> usize {
        self.0.devices.len()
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
        Ok(self.0.peers.obstacle(self.device(a)?.index, self.device(b)?.index))
    }

    /// Why a device does not use the copy kernel, or `None` if it does.
    pub fn why_no_kernel(&self, device: usize) -> Result<Option<&str>> {
        Ok(self.0.modules[self.device(device)?.index].own().err())
    }

    /// Reports a lost device, now and ever after. It never waits, and is cheap enough for a busy loop.
    pub fn check_errors(&self) -> Result<()> {
        refuse_in_forked_child()?;
        let now = Timestamp::now();
        if self.0.housekeeping_due.claim(now) {
            self.0.parking.sweep();
            let lanes = self.0.lanes.try_lock().map(|lanes| lanes.clone()).unwrap_or_default();
            let oldest = lanes.iter().filter_map(|lane| lane.upgrade()?.oldest(false));
            for request in oldest.filter(|request| request.age >= self.0.settings.timeout * TIMEOUTS_PER_STALL_WARNING)
            {
                log::warn!("a lane may be stuck: its oldest request is {request}");
            }
        }
        self.0.devices.iter().try_for_each(|device| device.check(now))
    }

    /// The oldest unfinished request of each lane that has one, oldest first: the ones to blame for a stall.
    pub fn pending_requests(&self) -> Result<Vec<PendingRequest>> {
        refuse_in_forked_child()?;
        let lanes = lock(&self.0.lanes).clone();
        let mut requests: Vec<_> = lanes.iter().filter_map(|lane| lane.upgrade()?.oldest(true)).collect();
        requests.sort_by_key(|request| std::cmp::Reverse(request.age));
        Ok(requests)
    }

    /// What the backend has done so far.
    pub fn counters(&self) -> Counters {
        self.0.options.tally.snapshot()
    }

    pub(crate) fn device(&self, index: usize) -> Result<&Arc<Device>> {
        refuse_in_forked_child()?;
        self.0.devices.get(index).ok_or_else(|| {
            let message =
                format!("there is no device {index}: the backend has {}, numbered from 0", self.device_count());
            Error::new(ErrorKind::InvalidArgument, message)
        })
    }
}

fn stream_options(config: &Config, settings: &Settings) -> Result<StreamOptions> {
    let event_growth = match config.event_pool_size as usize {
        0 => MAX_GROWTH,
        size @ ..=MAX_GROWTH => size,
        size => {
            let message = format!("event_pool_size is {size}, but pools grow by at most {MAX_GROWTH} events at a time");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
    };
    let mut engine = settings.engine;
    if settings.strategy == Some(Strategy::Kernel) && engine == Engine::Copy {
        log::warn!("CZE_ENGINE=copy is ignored, since CZE_STRATEGY=kernel needs a compute engine");
        engine = Engine::Compute;
    }
    Ok(StreamOptions {
        engine,
        profiling: config.profiling,
        event_growth,
        timeout: settings.timeout,
        tally: Arc::default(),
    })
}

/// Devices that bring no context share one with the earlier devices of their driver.
fn with_contexts(gpus: Vec<(Gpu, Option<Arc<ze::Context>>)>) -> Result<Vec<Arc<Device>>> {
    if gpus.is_empty() {
        return Err(Error::new(ErrorKind::InvalidArgument, "the list of native devices is empty"));
    }
    let mut devices: Vec<Arc<Device>> = Vec::new();
    for (index, (gpu, adopted)) in gpus.into_iter().enumerate() {
        let shared =
            devices.iter().find(|earlier| earlier.gpu.driver == gpu.driver).map(|earlier| earlier.context.clone());
        let context = adopted.or(shared).map_or_else(|| gpu.driver.create_context(), Ok)?;
        devices.push(Device::new(index, gpu, context));
    }
    Ok(devices)
}

impl Drop for Shared {
    fn drop(&mut self) {
        // A stuck copy may yet wake up and write.
        if ze::process::is_forked_child() || !self.parking.clear() {
            std::mem::forget(std::mem::take(&mut self.allocations));
        }
    }
}

/// The Level Zero loader's version, once a backend has been created or tried, if the loader tells.
pub fn loader_version() -> Option<String> {
    ze::loader::version()
}

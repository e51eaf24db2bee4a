//! One GPU: its facts and its health.

use crate::clock::{Throttle, Timestamp};
use crate::ze::{self, Cause, Failure};
use crate::{Engine, Error, ErrorKind, Result};
use level_zero_sys::*;
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// `zeDeviceGetStatus` asks the kernel about every engine, which is too dear for each turn of a busy loop.
pub(crate) const STATUS_INTERVAL: Duration = Duration::from_millis(20);

/// Intel's driver honours in-order lists from this build on, and earlier ones accept the flag and ignore it. It packs
/// `driverVersion` as 1.3.build, whichever release it belongs to.
const FIRST_IN_ORDER_DRIVER: u32 = driver_version(1, 3, 26918);

const INTEL_VENDOR_ID: u32 = 0x8086;

/// What a device is and what it can do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The driver's name for it.
    pub name: String,
    /// The same in every process on the node.
    pub uuid: [u8; 16],
    /// The PCI vendor.
    pub vendor_id: u32,
    /// The PCI device.
    pub device_id: u32,
    /// Devices with the same number share a driver.
    pub driver: u32,
    /// Major, minor and build, packed in 8, 8 and 16 bits.
    pub driver_version: u32,
    /// Major and minor, packed in 16 bits each.
    pub api_version: u32,
    /// Whether it shares the host's memory.
    pub integrated: bool,
    /// The tiles that it is made of; 1 if it has no sub-devices.
    pub tiles: u32,
    /// Its memory.
    pub memory_bytes: u64,
    /// The largest allocation that the driver makes unless asked for more, as this library does.
    pub max_allocation_bytes: u64,
    /// The largest work-group.
    pub max_group_size: u32,
    /// Engines that run kernels.
    pub compute_engines: u32,
    /// Engines that only copy.
    pub copy_engines: u32,
    /// Whether lanes get in-order lists. Otherwise barriers order them.
    pub in_order_lists: bool,
}

/// A GPU as a driver lists it.
#[derive(Clone, Debug)]
pub(crate) struct Gpu {
    pub raw: ze::Device,
    pub driver: ze::Driver,
    /// Itself, its tiles and its card: the handles whose memory counts as its own.
    pub family: Vec<ze::Device>,
    pub info: DeviceInfo,
    compute_group: Option<u32>,
    copy_group: Option<u32>,
    ticks_per_second: u64,
    tick_bits: u32,
}

impl Gpu {
    /// `None` if the device is not a GPU.
    pub fn query(driver: ze::Driver, driver_index: u32, raw: ze::Device) -> ze::Result<Option<Self>> {
        let (api_version, driver_version) = (driver.api_version()?, driver.version()?);
        let properties = raw.properties(api_version)?;
        if properties.r#type != ZE_DEVICE_TYPE_GPU {
            return Ok(None);
        }
        let (groups, tiles) = (raw.queue_groups()?, raw.tiles()?);
        let with_flags = |wanted: u32, unwanted: u32| {
            (0u32..).zip(&groups).filter(move |(_, group)| group.flags & (wanted | unwanted) == wanted)
        };
        let compute = || with_flags(ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE, 0);
        let copy =
            || with_flags(ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY, ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE);
        let info = DeviceInfo {
            name: name_to_string(&properties.name),
            uuid: properties.uuid,
            vendor_id: properties.vendorId,
            device_id: properties.deviceId,
            driver: driver_index,
            driver_version,
            api_version,
            integrated: properties.flags & ZE_DEVICE_PROPERTY_FLAG_INTEGRATED != 0,
            tiles: tiles.len().max(1) as u32,
            memory_bytes: raw.memory_bytes()?,
            max_allocation_bytes: properties.maxMemAllocSize,
            max_group_size: raw.max_group_size()?,
            compute_engines: compute().map(|(_, group)| group.numQueues).sum(),
            copy_engines: copy().map(|(_, group)| group.numQueues).sum(),
            in_order_lists: driver_version >= FIRST_IN_ORDER_DRIVER,
        };
        Ok(Some(Self {
            raw,
            driver,
            family: [vec![raw], tiles].concat(),
            info,
            compute_group: compute().next().map(|(ordinal, _)| ordinal),
            // The main copy engine is alone in its group; the slower link engines come in numbers.
            copy_group: copy().min_by_key(|(_, group)| group.numQueues).map(|(ordinal, _)| ordinal),
            ticks_per_second: properties.timerResolution,
            tick_bits: properties.kernelTimestampValidBits,
        }))
    }

    /// The wanted engine and its queue group, or the other engine if the device lacks it.
    pub fn queue_group(&self, wanted: Engine) -> Option<(Engine, u32)> {
        let compute = self.compute_group.map(|ordinal| (Engine::Compute, ordinal));
        let copy = self.copy_group.map(|ordinal| (Engine::Copy, ordinal));
        if wanted == Engine::Copy { copy.or(compute) } else { compute.or(copy) }
    }

    /// Intel's driver does region copies on compute engines with a kernel that moves one byte per work-item.
    pub fn has_bytewise_regions(&self) -> bool {
        self.info.vendor_id == INTEL_VENDOR_ID
    }

    /// The time between two readings of the device's clock, which may have wrapped once.
    pub fn time_between(&self, start: u64, end: u64) -> Duration {
        let ticks = end.wrapping_sub(start) & (u64::MAX >> (64 - self.tick_bits.clamp(1, 64)));
        let hertz = u128::from(self.ticks_per_second.max(1));
        Duration::from_nanos(((u128::from(ticks) * 1_000_000_000 + hertz / 2) / hertz).try_into().unwrap_or(u64::MAX))
    }
}

/// A GPU in a backend.
#[derive(Debug)]
pub(crate) struct Device {
    pub index: usize,
    pub gpu: Gpu,
    pub context: Arc<ze::Context>,
    lost: OnceLock<Error>,
    status_due: Throttle,
}

impl Device {
    pub fn new(index: usize, gpu: Gpu, context: Arc<ze::Context>) -> Arc<Self> {
        Arc::new(Self { index, gpu, context, lost: OnceLock::new(), status_due: Throttle::new(STATUS_INTERVAL) })
    }

    /// Names the device in the failure, and remembers it for good if the device is lost.
    pub fn blame(&self, failure: Failure) -> Error {
        let mut error = Error::from(failure);
        // The driver calls every refused submission a lack of memory, and after a reset the kernel refuses them all.
        if error.kind() == ErrorKind::OutOfMemory {
            let status = self.gpu.raw.status().err().map(Error::from);
            error = status.filter(|status| status.kind() == ErrorKind::DeviceLost).unwrap_or(error);
        }
        if error.kind() != ErrorKind::DeviceLost {
            return error.during(self);
        }
        let advice = "its pending copies will never finish; the kernel log (dmesg) may say why it hung or was reset";
        let lasting = Error::new(ErrorKind::DeviceLost, format!("{self} is lost: {error}; {advice}"));
        self.lost.get_or_init(|| lasting).clone()
    }

    /// Fails if the device is known to be lost.
    pub fn alive(&self) -> Result<()> {
        self.lost.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    /// Like [`Self::alive`], and asks the driver if nobody has for a while.
    pub fn check(&self, now: Timestamp) -> Result<()> {
        self.alive()?;
        if !self.status_due.claim(now) {
            return Ok(());
        }
        match self.gpu.raw.status() {
            Err(failure) if failure.cause != Cause::Result(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE) => {
                Err(self.blame(failure))
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "device {} ({})", self.index, self.gpu.info.name)
    }
}

//! One GPU's facts.

use crate::base::settings::Settings;
use crate::base::words::Engine;
use crate::plan::Family;
use crate::ze;
use level_zero_sys::*;
use std::time::Duration;

/// Intel's driver honours in-order lists from this build on, and earlier ones accept the flag and ignore it. It packs
/// `driverVersion` as 1.3.build, whichever release it belongs to.
const FIRST_IN_ORDER_DRIVER: u32 = driver_version(1, 3, 26918);

/// Before this build, Alchemist's compute engine takes an allocation's size modulo 4 GiB in the driver's copies.
const FIRST_DRIVER_WITH_LARGE_COPIES: u32 = driver_version(1, 3, 29735);

/// From this build on, a counter-based event flushes no L3 cache on Alchemist.
const FIRST_DRIVER_WITHOUT_FLUSH: u32 = driver_version(1, 3, 36711);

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
    /// Engines that only copy, and that the user has not switched off for SYCL.
    pub copy_engines: u32,
    /// Whether kernels can use `double`.
    pub fp64: bool,
    /// Whether lanes get in-order lists. Otherwise barriers order them.
    pub in_order_lists: bool,
    /// The version that Intel's releases go by, such as 1.15.39122, if the driver tells.
    pub full_driver_version: Option<String>,
    /// As in `0000:03:00.0`, if the driver tells.
    pub pci_address: Option<String>,
    /// The lanes of its slowest PCIe link, if the system tells.
    pub pcie_width: Option<u32>,
    /// What `CZE_LABEL` says of it.
    pub label: Option<String>,
}

impl DeviceInfo {
    /// Its kind, which decides its default costs and the precautions that are taken.
    pub fn family(&self) -> Family {
        match Family::of(self.vendor_id, self.device_id) {
            Family::Unknown if self.integrated => Family::Integrated,
            family => family,
        }
    }

    /// Whether the driver tells its build. One that its packager has not numbered says 0, and may be of any age.
    pub fn knows_driver_build(&self) -> bool {
        self.driver_version & 0xffff != 0
    }

    fn driver_may_be_before(&self, version: u32) -> bool {
        !self.knows_driver_build() || self.driver_version < version
    }

    fn driver_may_be_from(&self, version: u32) -> bool {
        !self.knows_driver_build() || self.driver_version >= version
    }

    /// Its name with its label: what traces, reports and cost tables say that they ran on.
    pub fn labelled_name(&self) -> String {
        self.label.as_ref().map_or_else(|| self.name.clone(), |label| format!("{} ({label})", self.name))
    }
}

/// A GPU as a driver lists it.
#[derive(Clone, Debug)]
pub(crate) struct Gpu {
    pub raw: ze::Device,
    pub driver: ze::Driver,
    /// Itself, its tiles and its card: the handles whose memory counts as its own.
    pub own_handles: Vec<ze::Device>,
    pub family: Family,
    pub info: DeviceInfo,
    /// By engine, each queue's group and its index there.
    queues: [Vec<[u32; 2]>; 2],
    ticks_per_second: u64,
    tick_bits: u32,
}

impl Gpu {
    /// `None` if the device is not a GPU.
    pub fn query(
        driver: ze::Driver,
        driver_index: u32,
        raw: ze::Device,
        settings: &Settings,
    ) -> ze::Result<Option<Self>> {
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
        let mut info = DeviceInfo {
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
            copy_engines: 0,
            fp64: raw.has_fp64()?,
            in_order_lists: false,
            full_driver_version: driver.full_version(),
            pcie_width: None,
            label: None,
            pci_address: raw
                .pci_address()
                .map(|[domain, bus, device, function]| format!("{domain:04x}:{bus:02x}:{device:02x}.{function:x}")),
        };
        info.in_order_lists = !info.driver_may_be_before(FIRST_IN_ORDER_DRIVER);
        // The main copy engine is alone in its group, and comes first; the link engines come in numbers.
        let mut copy_groups: Vec<_> = copy().collect();
        copy_groups.sort_by_key(|(_, group)| group.numQueues);
        let copy_queues =
            copy_groups.iter().flat_map(|&(ordinal, group)| (0..group.numQueues).map(move |index| [ordinal, index]));
        let is_allowed = |(number, _): &(u32, _)| settings.copy_engines.contains(number);
        let copy_queues: Vec<_> = (0..).zip(copy_queues).filter(is_allowed).map(|(_, queue)| queue).collect();
        info.copy_engines = copy_queues.len() as u32;
        Ok(Some(Self {
            raw,
            driver,
            own_handles: [vec![raw], tiles].concat(),
            family: info.family(),
            info,
            queues: [compute().map(|(ordinal, _)| [ordinal, 0]).take(1).collect(), copy_queues],
            ticks_per_second: properties.timerResolution,
            tick_bits: properties.kernelTimestampValidBits,
        }))
    }

    pub fn queues(&self, engine: Engine) -> &[[u32; 2]] {
        &self.queues[engine as usize]
    }

    /// The queue group for [`ze::prepare_for_regular_lists`], if the driver needs that. On Battlemage and the Max it
    /// makes our events counter-based, and a wait leaves those alone.
    pub fn group_for_preparing_events(&self) -> Option<u32> {
        let is_affected = self.family.may_be_like_alchemist() && self.info.driver_may_be_from(FIRST_IN_ORDER_DRIVER);
        // A compute list takes heaps, which the driver cannot reuse until the running kernels have ended.
        let [ordinal, _] = *self.queues(Engine::Copy).first().or(self.queues(Engine::Compute).first())?;
        is_affected.then_some(ordinal)
    }

    /// Whether the driver's copies on the compute engine are right in an allocation of this size.
    pub fn compute_copies_reach(&self, allocation_bytes: u64) -> bool {
        let is_affected =
            self.family.may_be_like_alchemist() && self.info.driver_may_be_before(FIRST_DRIVER_WITH_LARGE_COPIES);
        !is_affected || allocation_bytes <= u32::MAX.into()
    }

    /// Whether a kernel that signals a counter-based event may leave writes in a cache that blits and peers bypass.
    pub fn may_leave_writes_cached(&self) -> bool {
        match self.family {
            Family::Alchemist => self.info.driver_may_be_from(FIRST_DRIVER_WITHOUT_FLUSH),
            // Lunar Lake has needed the flush under every driver.
            family => family.may_be_like_alchemist(),
        }
    }

    /// The time between two readings of the device's clock, which may have wrapped once.
    pub fn time_between(&self, start: u64, end: u64) -> Duration {
        let ticks = end.wrapping_sub(start) & (u64::MAX >> (64 - self.tick_bits.clamp(1, 64)));
        let hertz = u128::from(self.ticks_per_second.max(1));
        Duration::from_nanos(((u128::from(ticks) * 1_000_000_000 + hertz / 2) / hertz).try_into().unwrap_or(u64::MAX))
    }
}

//! What devices say about themselves.

use crate::entry::{Outcome, enter};
use crate::machine::{self, Device};
use crate::pointers::{Out, extension, name};
use crate::{access, scheduler, state};
use level_zero_sys::*;
use std::ffi::c_void;

pub const MAX_GROUP_SIZE: u32 = 1024;

/// Flags and number of queues, by ordinal.
pub fn queue_groups(state: &state::State, device: &Device) -> Vec<(u32, u32)> {
    let mut groups = device.profile.groups.to_vec();
    if state.faults.copy_group_first {
        groups.reverse();
    }
    groups
}

fn list_devices(count: Out<u32>, devices: Out<ze_device_handle_t>, wanted: impl Fn(&Device) -> bool) -> Outcome {
    let found: Vec<_> = machine::get()?.devices.iter().filter(|device| wanted(device)).collect();
    devices.list(&count, &found, |slot, device| *slot = device.handle)
}

#[unsafe(no_mangle)]
pub extern "C" fn zeDeviceGet(
    driver: ze_driver_handle_t,
    count: Out<u32>,
    devices: Out<ze_device_handle_t>,
) -> ze_result_t {
    enter("zeDeviceGet", || {
        let driver = machine::driver(driver)?;
        if state::get().faults.broken_driver == Some(driver) {
            return Err(ZE_RESULT_ERROR_UNKNOWN.into());
        }
        list_devices(count, devices, |device| device.driver == driver && device.listed)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeDeviceGetSubDevices(
    device: ze_device_handle_t,
    count: Out<u32>,
    tiles: Out<ze_device_handle_t>,
) -> ze_result_t {
    enter("zeDeviceGetSubDevices", || {
        let card = machine::device(device)?;
        list_devices(count, tiles, |device| {
            card.tile.is_none() && device.number == card.number && device.tile.is_some()
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeDeviceGetRootDevice(device: ze_device_handle_t, root: Out<ze_device_handle_t>) -> ze_result_t {
    enter("zeDeviceGetRootDevice", || {
        let tile = machine::device(device)?;
        let card = machine::get()?.devices.iter().find(|card| card.number == tile.number && tile.tile.is_some());
        root.set(card.map(|card| card.handle).unwrap_or_default())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeDeviceGetProperties(
    device: ze_device_handle_t,
    properties: Out<ze_device_properties_t>,
) -> ze_result_t {
    enter("zeDeviceGetProperties", || describe(device, &properties))
}

pub fn describe(device: ze_device_handle_t, properties: &Out<ze_device_properties_t>) -> Outcome {
    let Device { profile, number, tile, .. } = machine::device(device)?;
    let mut uuid = *b"emulated-gpu\0\0\0\0";
    // Cards with another link between them are other cards, so a verdict on the one never passes for the other.
    uuid[12..14].copy_from_slice(&machine::get()?.board.to_le_bytes());
    (uuid[14], uuid[15]) = (*number as u8, tile.map_or(0, |tile| tile as u8 + 1));
    properties.update(|properties| {
        let in_hertz = properties.stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2;
        *properties = ze_device_properties_t {
            r#type: profile.device_type,
            vendorId: 0x8086,
            deviceId: profile.device_id,
            flags: if profile.integrated { ZE_DEVICE_PROPERTY_FLAG_INTEGRATED } else { 0 }
                | tile.map_or(0, |_| ZE_DEVICE_PROPERTY_FLAG_SUBDEVICE),
            subdeviceId: tile.unwrap_or(0) as u32,
            coreClockRate: 2400,
            maxMemAllocSize: profile.max_allocation,
            maxHardwareContexts: 65536,
            maxCommandQueuePriority: 0,
            numThreadsPerEU: 8,
            physicalEUSimdWidth: 8,
            numEUsPerSubslice: 16,
            numSubslicesPerSlice: 4,
            numSlices: 8,
            timerResolution: if in_hertz { profile.ticks_per_second } else { 1_000_000_000 / profile.ticks_per_second },
            timestampValidBits: 64,
            kernelTimestampValidBits: profile.tick_bits,
            uuid,
            name: name(profile.name),
            ..*properties
        };
        // SAFETY: the caller built the chain, and the type is the tag's.
        if let Some(ip) = unsafe {
            extension::<ze_device_ip_version_ext_t>(properties.pNext, ZE_STRUCTURE_TYPE_DEVICE_IP_VERSION_EXT)
        } {
            ip.ipVersion = profile.ip_version;
        }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeDeviceGetComputeProperties(
    device: ze_device_handle_t,
    properties: Out<ze_device_compute_properties_t>,
) -> ze_result_t {
    enter("zeDeviceGetComputeProperties", || {
        machine::device(device)?;
        properties.update(|p| {
            [p.maxTotalGroupSize, p.maxGroupSizeX, p.maxGroupSizeY, p.maxGroupSizeZ] = [MAX_GROUP_SIZE; 4];
            [p.maxGroupCountX, p.maxGroupCountY, p.maxGroupCountZ] = [u32::MAX; 3];
            (p.maxSharedLocalMemory, p.numSubGroupSizes, p.subGroupSizes) = (64 << 10, 3, [8, 16, 32, 0, 0, 0, 0, 0]);
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeDeviceGetModuleProperties(
    device: ze_device_handle_t,
    properties: Out<ze_device_module_properties_t>,
) -> ze_result_t {
    const ALL_FLOAT_FEATURES: u32 = 0x7f;
    enter("zeDeviceGetModuleProperties", || {
        let fp64 = u32::from(machine::device(device)?.profile.fp64 || machine::get()?.on_cuda);
        properties.update(|p| {
            p.spirvVersionSupported = api_version(1, 4);
            p.flags =
                ZE_DEVICE_MODULE_FLAG_FP16 | (fp64 * ZE_DEVICE_MODULE_FLAG_FP64) | ZE_DEVICE_MODULE_FLAG_INT64_ATOMICS;
            [p.fp16flags, p.fp32flags, p.fp64flags] = [1, 1, fp64].map(|has| has * ALL_FLOAT_FEATURES);
            (p.maxArgumentsSize, p.printfBufferSize) = (2048, 4 << 20);
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeDeviceGetCommandQueueGroupProperties(
    device: ze_device_handle_t,
    count: Out<u32>,
    groups: Out<ze_command_queue_group_properties_t>,
) -> ze_result_t {
    enter("zeDeviceGetCommandQueueGroupProperties", || {
        let device = machine::device(device)?;
        groups.list(&count, &queue_groups(&state::get(), device), |group, &(flags, queues)| {
            (group.flags, group.numQueues, group.maxMemoryFillPatternSize) = (flags, queues, 128);
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeDeviceGetMemoryProperties(
    device: ze_device_handle_t,
    count: Out<u32>,
    memories: Out<ze_device_memory_properties_t>,
) -> ze_result_t {
    enter("zeDeviceGetMemoryProperties", || {
        memories.list(&count, &[machine::device(device)?.memory], |memory, &size| {
            (memory.flags, memory.maxClockRate, memory.maxBusWidth, memory.totalSize, memory.name) =
                (0, 2000, 256, size, name("emulated"));
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeDeviceGetMemoryAccessProperties(
    device: ze_device_handle_t,
    properties: Out<ze_device_memory_access_properties_t>,
) -> ze_result_t {
    const READ_WRITE_ATOMIC: u32 = 3;
    enter("zeDeviceGetMemoryAccessProperties", || {
        machine::device(device)?;
        properties.update(|p| {
            [p.hostAllocCapabilities, p.deviceAllocCapabilities, p.sharedSingleDeviceAllocCapabilities] =
                [READ_WRITE_ATOMIC; 3];
            [p.sharedCrossDeviceAllocCapabilities, p.sharedSystemAllocCapabilities] = [0; 2];
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeDeviceGetCacheProperties(
    device: ze_device_handle_t,
    count: Out<u32>,
    caches: Out<ze_device_cache_properties_t>,
) -> ze_result_t {
    enter("zeDeviceGetCacheProperties", || {
        machine::device(device)
            .and(caches.list(&count, &[16 << 20], |cache, &size| (cache.flags, cache.cacheSize) = (0, size)))
    })
}

/// There are no images, which the caller's zeroed structure already says.
#[unsafe(no_mangle)]
pub extern "C" fn zeDeviceGetImageProperties(device: ze_device_handle_t, _properties: *mut c_void) -> ze_result_t {
    enter("zeDeviceGetImageProperties", || machine::device(device).map(drop))
}

fn reaches(device: ze_device_handle_t, peer: ze_device_handle_t) -> Outcome<bool> {
    let (device, peer) = (machine::device(device)?, machine::device(peer)?);
    state::same_driver(device.driver, peer.driver, "the devices")?;
    access::can_access(&state::get(), device, peer)
}

/// Like Intel's, it leaves the flags unwritten if there is no access.
#[unsafe(no_mangle)]
pub extern "C" fn zeDeviceGetP2PProperties(
    device: ze_device_handle_t,
    peer: ze_device_handle_t,
    properties: Out<ze_device_p2p_properties_t>,
) -> ze_result_t {
    enter("zeDeviceGetP2PProperties", || match reaches(device, peer)? {
        true => properties.update(|properties| properties.flags = ZE_DEVICE_P2P_PROPERTY_FLAG_ACCESS),
        false => Ok(()),
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeDeviceCanAccessPeer(
    device: ze_device_handle_t,
    peer: ze_device_handle_t,
    answer: Out<u8>,
) -> ze_result_t {
    enter("zeDeviceCanAccessPeer", || answer.set(reaches(device, peer)?.into()))
}

#[unsafe(no_mangle)]
pub extern "C" fn zeDeviceGetStatus(device: ze_device_handle_t) -> ze_result_t {
    enter("zeDeviceGetStatus", || {
        let number = machine::device(device)?.number;
        if state::get().is_dead(number) { Err(ZE_RESULT_ERROR_DEVICE_LOST.into()) } else { Ok(()) }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeDeviceGetGlobalTimestamps(
    device: ze_device_handle_t,
    host: Out<u64>,
    ticks: Out<u64>,
) -> ze_result_t {
    enter("zeDeviceGetGlobalTimestamps", || {
        let device = machine::device(device)?;
        let now = scheduler::ticks(device);
        host.set(now * (1_000_000_000 / device.profile.ticks_per_second)).and(ticks.set(now))
    })
}

/// Cards sit on buses 0xa0 and up, as the simulated ones do.
#[unsafe(no_mangle)]
pub extern "C" fn zeDevicePciGetPropertiesExt(
    device: ze_device_handle_t,
    properties: Out<ze_pci_ext_properties_t>,
) -> ze_result_t {
    enter("zeDevicePciGetPropertiesExt", || {
        let bus = 0xa0 + machine::device(device)?.number as u32;
        properties.update(|properties| properties.address = [0, bus, 0, 0])
    })
}

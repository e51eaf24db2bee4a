//! What a backend can tell about itself.

use super::boundary::{answer_text, borrow, guard, write_sized};
use super::status::write_text;
use super::{cze_backend, cze_status};
use std::ffi::c_char;

/// What a device is and what it can do.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct cze_device_info {
    /// Set it to `sizeof(cze_device_info)` before the call.
    pub struct_size: usize,
    /// The driver's name for it, NUL-terminated.
    pub name: [c_char; 256],
    /// The same in every process on the node.
    pub uuid: [u8; 16],
    /// Its memory.
    pub memory_bytes: u64,
    /// The largest allocation that the driver makes unless asked for more, as `cze_alloc_device` does.
    pub max_allocation_bytes: u64,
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
    /// The tiles that it is made of; 1 if it has no sub-devices.
    pub tiles: u32,
    /// Engines that run kernels.
    pub compute_engines: u32,
    /// Engines that only copy.
    pub copy_engines: u32,
    /// The largest work-group.
    pub max_group_size: u32,
    /// Whether it shares the host's memory.
    pub integrated: bool,
    /// Whether lanes get in-order lists. Otherwise barriers order them.
    pub in_order_lists: bool,
    /// Whether the copy kernel is in use. Before the device's first lane or allocation, whether it will be tried.
    pub copy_kernel: bool,
}

/// The first index of `cze_counters.requests` and `.bytes`.
pub const CZE_DIRECTION_HOST_TO_DEVICE: u32 = 0;
/// Likewise.
pub const CZE_DIRECTION_DEVICE_TO_HOST: u32 = 1;
/// Likewise.
pub const CZE_DIRECTION_WITHIN_DEVICE: u32 = 2;
/// Likewise.
pub const CZE_DIRECTION_BETWEEN_DEVICES: u32 = 3;
/// Likewise. It also counts requests with nothing to copy.
pub const CZE_DIRECTION_HOST_TO_HOST: u32 = 4;

/// The second index of `cze_counters.requests` and `.bytes`: one 1D copy per box, every box being contiguous.
pub const CZE_STRATEGY_PLAIN: u32 = 0;
/// One 1D, 2D or 3D copy per box.
pub const CZE_STRATEGY_REGION: u32 = 1;
/// One kernel launch for the whole request.
pub const CZE_STRATEGY_KERNEL: u32 = 2;
/// One 1D copy per contiguous run.
pub const CZE_STRATEGY_ROWS: u32 = 3;

/// The index of `cze_counters.fallbacks`: always 0, since all pageable memory is staged.
pub const CZE_FALLBACK_ORDINARY_MEMORY: u32 = 0;
/// The kernel failed to build or failed its check, so the request went by native calls.
pub const CZE_FALLBACK_NO_KERNEL: u32 = 1;
/// There was no pinned memory for the box table, so the request went by native calls.
pub const CZE_FALLBACK_NO_TABLE_MEMORY: u32 = 2;
/// A box was too large for one region copy, so it was split.
pub const CZE_FALLBACK_DRIVER_LIMIT: u32 = 3;

/// The index of `cze_counters.engines`.
pub const CZE_ENGINE_COMPUTE: u32 = 0;
/// Likewise.
pub const CZE_ENGINE_COPY: u32 = 1;

/// What a backend has done so far. Only accepted requests count, and the start-up checks do not.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct cze_counters {
    /// Set it to `sizeof(cze_counters)` before the call.
    pub struct_size: usize,
    /// Requests, by `CZE_DIRECTION_*` and `CZE_STRATEGY_*`.
    pub requests: [[u64; 4]; 5],
    /// Bytes, likewise.
    pub bytes: [[u64; 4]; 5],
    /// Requests, by `CZE_FALLBACK_*`.
    pub fallbacks: [u64; 4],
    /// Copy and kernel commands sent to the driver.
    pub commands: u64,
    /// Contiguous runs: the commands that copying row by row would have sent.
    pub runs: u64,
    /// The most events that the lanes' pools have held at once.
    pub peak_events: u64,
    /// Requests, by `CZE_ENGINE_*`. Those that `cze_lane_offer` handed over count for neither.
    pub engines: [u64; 2],
    /// Requests that two peers packed and unpacked.
    pub relayed: u64,
    /// Requests that the CPU packed or unpacked.
    pub staged: u64,
    /// Requests that `cze_lane_offer` handed over.
    pub handed_back: u64,
    /// Requests by size: under 16 bytes, under 256, and so on by sixteen; the last has the rest.
    pub sizes: [u64; 8],
    /// The time spent in submitting. Like the next, it is measured only under `CZE_STATS` or `CZE_TRACE`.
    pub submit_ns: u64,
    /// The time from each submission until the request was seen to end, summed.
    pub pending_ns: u64,
    /// The requests' device times, summed, if the backend profiles.
    pub device_ns: u64,
    /// Requests between GPUs that went through pinned memory.
    pub through_host: u64,
}

/// Fills in a device's facts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_backend_device_info(
    backend: *const cze_backend,
    device: u32,
    out: *mut cze_device_info,
) -> cze_status {
    guard(|| {
        // SAFETY: the ABI's contract.
        let backend = &unsafe { borrow(backend, "backend") }?.0;
        let info = backend.device_info(device as usize)?;
        let mut name = [0; 256];
        write_text(&info.name, &mut name);
        let info = cze_device_info {
            struct_size: size_of::<cze_device_info>(),
            name: name.map(|byte| byte as c_char),
            uuid: info.uuid,
            memory_bytes: info.memory_bytes,
            max_allocation_bytes: info.max_allocation_bytes,
            vendor_id: info.vendor_id,
            device_id: info.device_id,
            driver: info.driver,
            driver_version: info.driver_version,
            api_version: info.api_version,
            tiles: info.tiles,
            compute_engines: info.compute_engines,
            copy_engines: info.copy_engines,
            max_group_size: info.max_group_size,
            integrated: info.integrated,
            in_order_lists: info.in_order_lists,
            copy_kernel: backend.expects_kernel(device as usize)?,
        };
        // SAFETY: the ABI's contract.
        unsafe { write_sized(out, "cze_device_info", &info) }
    })
}

/// Fills in the counters.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_backend_counters(backend: *const cze_backend, out: *mut cze_counters) -> cze_status {
    guard(|| {
        // SAFETY: the ABI's contract.
        let all = unsafe { borrow(backend, "backend") }?.0.counters();
        let counters = cze_counters {
            struct_size: size_of::<cze_counters>(),
            requests: all.requests,
            bytes: all.bytes,
            fallbacks: all.fallbacks,
            commands: all.commands,
            runs: all.runs,
            peak_events: all.peak_events,
            engines: all.engines,
            relayed: all.relayed,
            staged: all.staged,
            handed_back: all.handed_back,
            sizes: all.sizes,
            submit_ns: all.submit_ns,
            pending_ns: all.pending_ns,
            device_ns: all.device_ns,
            through_host: all.through_host,
        };
        // SAFETY: the ABI's contract.
        unsafe { write_sized(out, "cze_counters", &counters) }
    })
}

/// Writes why two devices are not peers, or "" if they are. The text is cut to fit `size` bytes with its NUL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_backend_why_not_peers(
    backend: *const cze_backend,
    a: u32,
    b: u32,
    text: *mut c_char,
    size: usize,
) -> cze_status {
    let reason =
        |backend: &cze_backend| Ok(backend.0.why_not_peers(a as usize, b as usize)?.unwrap_or_default().into());
    // SAFETY: the ABI's contract.
    unsafe { answer_text(backend, "backend", text, size, reason) }
}

/// Writes one line for the oldest unfinished request of each lane, oldest first: device, direction, shape and age.
/// "" if nothing is pending. The text is cut to fit `size` bytes with its NUL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_backend_describe_pending(
    backend: *const cze_backend,
    text: *mut c_char,
    size: usize,
) -> cze_status {
    let lines = |backend: &cze_backend| {
        Ok(backend.0.pending_requests()?.iter().map(|request| format!("{request}\n")).collect())
    };
    // SAFETY: the ABI's contract.
    unsafe { answer_text(backend, "backend", text, size, lines) }
}

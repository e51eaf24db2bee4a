//! Backends and their memory.

use super::boundary::{answer, array, borrow, destroy, guard, invalid, output, read_sized};
use super::{cze_status, logging};
use crate::{
    Backend, BackendChoice, Config, ErrorKind, LinkProbes, NativeDevice, Settings, ze_context_handle_t,
    ze_device_handle_t,
};
use std::ffi::c_void;
use std::sync::Once;

const MAX_DEVICES: usize = 1024;

/// A set of GPUs.
pub struct cze_backend(pub(super) Backend);

/// A device and a context, as Level Zero knows them.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct cze_native_device {
    /// A `ze_device_handle_t`: a root device or a tile.
    pub device: *mut c_void,
    /// A `ze_context_handle_t` of the device's driver. When adopting, NULL asks the backend to create one.
    pub context: *mut c_void,
}

/// How to create a backend.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct cze_config {
    /// `sizeof(cze_config)`.
    pub struct_size: usize,
    /// Devices to adopt, which become devices 0, 1, and so on. The backend never destroys their contexts, which must
    /// outlive it and all its lanes and events.
    pub devices: *const cze_native_device,
    /// 0 takes every GPU of every driver.
    pub device_count: usize,
    /// Not 0: measure each request's time on the device.
    pub profiling: u32,
    /// How many events a lane creates whenever it has none free: 1 to 64, or 0 for 64.
    pub event_pool_size: u32,
    /// 0, or `CZE_CONFIG_ISOLATE_LINK_PROBES`. Unknown bits are refused.
    pub flags: u64,
}

/// For `cze_config.flags`: a link between two GPUs is probed by the program `cze`, since a bad link can reset a GPU, and
/// its verdict is kept in the user's cache folder. If `cze` hangs, dies or cannot be started, the two are not peers.
pub const CZE_CONFIG_ISOLATE_LINK_PROBES: u64 = 1;

/// The values of `CZE_BACKEND`: use this backend if it starts.
pub const CZE_CHOICE_AUTO: u32 = 0;
/// Do not start it.
pub const CZE_CHOICE_OFF: u32 = 1;
/// End the program if it does not start.
pub const CZE_CHOICE_REQUIRE: u32 = 2;

/// Reads `CZE_BACKEND`, for a program that has another backend too. It starts nothing. If the value is `off`, it warns
/// once of `CZE_STATS` and `CZE_TRACE`, which then have no effect.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_backend_choice(out: *mut u32) -> cze_status {
    guard(|| {
        let (settings, _) = Settings::parse(std::env::vars_os().filter(|(name, _)| name == "CZE_BACKEND"))?;
        // SAFETY: the ABI's contract.
        unsafe { output(out) }?.write(settings.backend as u32);
        if settings.backend == BackendChoice::Off {
            static WARNED: Once = Once::new();
            WARNED.call_once(warn_of_unused_settings);
        }
        Ok(())
    })
}

/// Another backend's copies never pass through us, so there is nothing to count or trace.
fn warn_of_unused_settings() {
    let setting =
        |wanted: &str| Settings::parse(std::env::vars_os().filter(|(name, _)| name == wanted)).unwrap_or_default().0;
    for (name, is_on) in
        [("CZE_STATS", setting("CZE_STATS").stats), ("CZE_TRACE", setting("CZE_TRACE").trace.is_some())]
    {
        if is_on {
            logging::log_to_stderr_by_default(setting("CZE_LOG").log);
            log::warn!("{name} has no effect under CZE_BACKEND=off, since the copies do not go through celerity-ze");
        }
    }
}

/// Fails as `cze_backend_create` would for a bad setting or a missing loader, driver or GPU. It touches no device.
#[unsafe(no_mangle)]
pub extern "C" fn cze_backend_try_start() -> cze_status {
    guard(|| crate::startup::all_gpus(&Settings::parse(std::env::vars_os())?.0, &mut Vec::new()).map(drop))
}

/// Opens the Level Zero loader and reads the `CZE_*` variables. A NULL `config` takes every GPU, with the defaults.
/// Adopted devices have their copy kernel and peer links checked now, and others when they are first used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_backend_create(config: *const cze_config, out: *mut *mut cze_backend) -> cze_status {
    guard(|| {
        // SAFETY: the ABI's contract. Any bytes make a valid `cze_config`.
        let (out, given) = unsafe {
            (
                output(out)?,
                (!config.is_null()).then(|| read_sized(config, "cze_config", size_of::<usize>())).transpose()?,
            )
        };
        let (settings, warnings) = Settings::parse(std::env::vars_os())?;
        logging::log_to_stderr_by_default(settings.log);
        warnings.iter().for_each(|warning| log::warn!("{warning}"));

        let mut config = Config { settings: Some(settings), ..Config::default() };
        let mut devices = Vec::new();
        if let Some(given) = given {
            (config.profiling, config.event_pool_size) = (given.profiling != 0, given.event_pool_size);
            config.link_probes = match given.flags {
                0 => LinkProbes::InProcess,
                CZE_CONFIG_ISOLATE_LINK_PROBES => LinkProbes::Isolated,
                flags => {
                    return Err(invalid(format!(
                        "the flags {flags:#x} have a bit that this version of the library lacks"
                    )));
                }
            };
            // SAFETY: the ABI's contract.
            let natives = unsafe {
                array(given.devices, given.device_count, MAX_DEVICES, "devices", ErrorKind::InvalidArgument)
            }?;
            devices.extend(natives.iter().map(|native| NativeDevice {
                device: ze_device_handle_t(native.device as usize),
                context: ze_context_handle_t(native.context as usize),
            }));
        }
        let backend = match devices.is_empty() {
            true => Backend::new(&config)?,
            // SAFETY: `cze_config` asks of the contexts what `adopt` does.
            false => unsafe { Backend::adopt(&config, &devices) }?,
        };
        out.write(Box::into_raw(Box::new(cze_backend(backend))));
        Ok(())
    })
}

/// Gives up the handle. Lanes and events stay usable. Memory that was not freed is freed with the last lane.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_backend_destroy(backend: *mut cze_backend) {
    // SAFETY: the ABI's contract.
    unsafe { destroy(backend) }
}

/// The number of devices, which is at least 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_backend_device_count(backend: *const cze_backend, out: *mut u32) -> cze_status {
    // SAFETY: the ABI's contract.
    unsafe { answer(backend, "backend", out, |backend| Ok(backend.0.device_count() as u32)) }
}

/// A device's Level Zero handles, which stay the backend's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_backend_native_device(
    backend: *const cze_backend,
    device: u32,
    out: *mut cze_native_device,
) -> cze_status {
    let convert =
        |native: NativeDevice| cze_native_device { device: native.device.0 as _, context: native.context.0 as _ };
    // SAFETY: the ABI's contract.
    unsafe { answer(backend, "backend", out, |backend| backend.0.native_device(device as usize).map(convert)) }
}

/// Whether either device may copy to and from the other's memory. A device is its own peer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_backend_are_peers(
    backend: *const cze_backend,
    a: u32,
    b: u32,
    out: *mut bool,
) -> cze_status {
    // SAFETY: the ABI's contract.
    unsafe { answer(backend, "backend", out, |backend| backend.0.are_peers(a as usize, b as usize)) }
}

/// Fails unless the device has, in every direction, a way to copy that has passed its probe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_backend_check_device(backend: *const cze_backend, device: u32) -> cze_status {
    // SAFETY: the ABI's contract.
    guard(|| unsafe { borrow(backend, "backend") }?.0.check_device(device as usize))
}

/// Whether kernels that signal events like this `ze_event_handle_t` are known to flush the GPU's cache as they end. If not,
/// copies of what they write need `CZE_COPY_UNFLUSHED`. It does not query the event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_backend_event_flushes(
    backend: *const cze_backend,
    native_event: *mut c_void,
    out: *mut bool,
) -> cze_status {
    // SAFETY: the ABI's contract.
    unsafe {
        answer(backend, "backend", out, |backend| match native_event.is_null() {
            true => Err(invalid("`native_event` is null".into())),
            false => Ok(backend.0.event_flushes(crate::ze_event_handle_t(native_event as usize))),
        })
    }
}

/// Reports a lost device, now and ever after. It never waits, and is cheap enough for a busy loop.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_backend_check_errors(backend: *const cze_backend) -> cze_status {
    // SAFETY: the ABI's contract.
    guard(|| unsafe { borrow(backend, "backend") }?.0.check_errors())
}

/// Allocates device memory. `alignment` is a power of two, or 0 for the driver's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_alloc_device(
    backend: *const cze_backend,
    device: u32,
    size: usize,
    alignment: usize,
    out: *mut *mut c_void,
) -> cze_status {
    // SAFETY: the ABI's contract.
    unsafe { answer(backend, "backend", out, |backend| backend.0.alloc_device(device as usize, size, alignment)) }
}

/// Allocates pinned host memory. `alignment` is a power of two, or 0 for the driver's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_alloc_host(
    backend: *const cze_backend,
    size: usize,
    alignment: usize,
    out: *mut *mut c_void,
) -> cze_status {
    // SAFETY: the ABI's contract.
    unsafe { answer(backend, "backend", out, |backend| backend.0.alloc_host(size, alignment)) }
}

/// Frees what this backend allocated, which no pending copy may use. NULL is ignored, and any other pointer refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_free(backend: *const cze_backend, memory: *mut c_void) -> cze_status {
    // SAFETY: the ABI's contract, and this function's.
    guard(|| unsafe { borrow(backend, "backend")?.0.free(memory) })
}

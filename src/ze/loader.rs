//! The process's one loader.

use super::Cause;
use crate::base::process;
use level_zero_sys::*;
use libloading::os::unix::Library;
use once_cell::sync::OnceCell;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Never closed: drivers start threads that outlive any of our handles.
static API: OnceCell<Api> = OnceCell::new();

pub fn is_open() -> bool {
    API.get().is_some()
}

/// Opens the loader, unless one is open. A failure is not remembered.
///
/// # Safety
/// The library is a Level Zero loader.
pub unsafe fn open(library: &OsStr) -> Result<(), LoadError> {
    // SAFETY: the caller's promise.
    API.get_or_try_init(|| unsafe { Api::open(library) }).map(drop)
}

/// The file of the loader that is open.
pub fn file() -> Option<PathBuf> {
    process::file_of(API.get()?.zeInit as _)
}

/// Whether anybody in the process has started a driver. It loads and starts nothing.
fn driver_has_started() -> bool {
    type DriverGet = unsafe extern "C" fn(*mut u32, *mut ze_driver_handle_t) -> ze_result_t;
    let name = std::env::var_os("CZE_LOADER").filter(|name| !name.is_empty()).unwrap_or(LOADER_NAME.into());
    // SAFETY: only a library that is loaded already is opened. The function has this type, and null asks for the count.
    let is_started = || unsafe {
        let (loader, mut count) = (Library::open(Some(name), libc::RTLD_NOLOAD | libc::RTLD_LAZY).ok()?, 0);
        let result = loader.get::<DriverGet>(b"zeDriverGet").ok()?(&mut count, std::ptr::null_mut());
        Some(result == ZE_RESULT_SUCCESS && count > 0)
    };
    is_open() || is_started() == Some(true)
}

/// It runs when the library is loaded, since SYCL may start the driver, and the program fork, before we are first called.
// SAFETY: .init_array holds pointers to functions of this type, which the dynamic linker calls once.
#[unsafe(link_section = ".init_array")]
#[used]
static WATCH_FOR_FORK: extern "C" fn() = {
    static HAD_STARTED: AtomicBool = AtomicBool::new(false);
    extern "C" fn in_parent() {
        HAD_STARTED.store(process::is_forked_child() || driver_has_started(), Relaxed);
    }
    extern "C" fn in_child() {
        if HAD_STARTED.load(Relaxed) {
            process::note_fork();
        }
    }
    extern "C" fn watch() {
        // SAFETY: neither handler unwinds, and the child's only touches atomics.
        unsafe { libc::pthread_atfork(Some(in_parent), None, Some(in_child)) };
    }
    watch
};

/// What the dynamic linker says if it cannot open a library. One that it can open stays, as the loader's would.
///
/// # Safety
/// The library's initialisers may run.
pub unsafe fn why_not_loadable(name: &str) -> Option<String> {
    // SAFETY: the caller's promise.
    unsafe { libloading::Library::new(name) }.map(std::mem::forget).err().map(|error| error.to_string())
}

/// The loader's functions, while they may be called.
pub(super) fn api() -> Result<&'static Api, Cause> {
    if process::has_lost_its_driver() {
        return Err(if process::is_forked_child() { Cause::Forked } else { Cause::TornDown });
    }
    let api = API.get().ok_or(Cause::TornDown)?;
    // SAFETY: the function has no arguments and is meant to be called at any point of the process's exit.
    match api.zelCheckIsLoaderInTearDown.is_some_and(|in_teardown| unsafe { in_teardown() }) {
        true => Err(Cause::TornDown),
        false => Ok(api),
    }
}

/// With several drivers the loader wraps handles, and an extension function needs the driver's own.
pub(super) fn drivers_own(driver: ze_driver_handle_t) -> ze_driver_handle_t {
    const DRIVER_HANDLE: u32 = 0;
    let mut own = driver;
    if let Some(translate) = api().ok().and_then(|api| api.zelLoaderTranslateHandle) {
        // SAFETY: the handle is live and the output is a local, which stays as it is if nothing is wrapped.
        unsafe { translate(DRIVER_HANDLE, driver, &mut own) };
    }
    own
}

/// The loader's own version, if it tells. Valid once drivers have been listed.
pub fn version() -> Option<String> {
    let get_versions = api().ok()?.zelLoaderGetVersions?;
    let blank = zel_component_version_t { component_name: [0; 64], spec_version: 0, component_lib_version: [0; 3] };
    let mut count = 0;
    // SAFETY: a null array asks for the count alone.
    (unsafe { get_versions(&mut count, std::ptr::null_mut()) } == ZE_RESULT_SUCCESS).then_some(())?;
    let mut components = vec![blank; count];
    // SAFETY: the array holds `count` entries.
    (unsafe { get_versions(&mut count, components.as_mut_ptr()) } == ZE_RESULT_SUCCESS).then_some(())?;
    let loader = components.iter().find(|component| name_to_string(&component.component_name) == "loader")?;
    let [major, minor, patch] = loader.component_lib_version;
    Some(format!("{major}.{minor}.{patch}"))
}

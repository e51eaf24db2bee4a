//! The process's one loader.

use super::Cause;
use crate::base::process;
use level_zero_sys::{Api, LoadError, ZE_RESULT_SUCCESS, name_to_string, ze_driver_handle_t, zel_component_version_t};
use once_cell::sync::OnceCell;
use std::ffi::OsStr;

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
    API.get_or_try_init(|| {
        // SAFETY: the caller's promise.
        let api = unsafe { Api::open(library) }?;
        process::watch_for_fork();
        Ok(api)
    })
    .map(drop)
}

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

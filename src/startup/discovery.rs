//! Finds the GPUs.

use super::Finding;
use super::diagnosis::{explain, explain_loader};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::settings::Settings;
use crate::queue::Gpu;
use crate::ze;
use level_zero_sys::{LOADER_NAME, ZE_RESULT_ERROR_UNSUPPORTED_VERSION, ze_device_handle_t};
use std::ffi::OsStr;

/// Opens this loader for the process, unless one is open. Backends then use it, whatever their settings name.
///
/// # Safety
/// The library is a Level Zero loader or driver: its code runs, and its functions are taken to be what their names say.
pub unsafe fn open_loader(library: &OsStr) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { ze::loader::open(library) }.map_err(|error| explain_loader(&library.to_string_lossy(), &error.to_string()))
}

/// Changing the environment is `unsafe`, so only a name that safe code has put into the settings cannot be trusted.
fn open_named_loader(settings: &Settings) -> Result<()> {
    let in_environment = || Settings::parse(std::env::vars_os().filter(|(name, _)| name == "CZE_LOADER"));
    if !ze::loader::is_open() && settings.loader != LOADER_NAME && settings.loader != in_environment()?.0.loader {
        let message = format!(
            "Settings::loader names {:?}, and safe code may not run a library of its choice; call `open_loader` first, or set CZE_LOADER",
            settings.loader
        );
        return Err(Error::new(ErrorKind::InvalidSetting, message));
    }
    // SAFETY: the name is the loader's standard one, or the user set it to a loader.
    unsafe { open_loader(&settings.loader) }
}

/// Every GPU of every driver, as the drivers list them. There is at least one.
fn listed(settings: &Settings, findings: &mut Vec<Finding>) -> Result<Vec<Gpu>> {
    open_named_loader(settings)?;
    let drivers = ze::Driver::all().map_err(|failure| match failure.cause {
        ze::Cause::Result(ZE_RESULT_ERROR_UNSUPPORTED_VERSION) => {
            let step = "take libze_loader and its libze_*_layer libraries from one package, and check LD_LIBRARY_PATH";
            Error::new(ErrorKind::NoLoader, format!("the Level Zero libraries do not fit together ({failure}): {step}"))
        }
        ze::Cause::Result(_) => explain(&settings.sysroot, ErrorKind::NoDriver, &failure.to_string()),
        _ => failure.into(),
    })?;
    let (mut gpus, mut first_failure) = (Vec::new(), None);
    for (index, &driver) in (0..).zip(&drivers) {
        let query = |device| Gpu::query(driver, index, device, settings).transpose();
        match driver.devices().and_then(|devices| devices.into_iter().filter_map(query).collect::<ze::Result<Vec<_>>>())
        {
            Ok(found) => gpus.extend(found),
            Err(failure) => {
                let text = format!(
                    "driver {index} cannot list its devices, so any GPU of it is left out: {failure}; update or remove that driver"
                );
                findings.push(Finding { is_fault: true, text });
                first_failure.get_or_insert(failure);
            }
        }
    }
    if let Some(failure) = first_failure.filter(|_| gpus.is_empty()) {
        return Err(failure.into());
    }
    match (drivers.is_empty(), gpus.is_empty()) {
        (true, _) => Err(explain(&settings.sysroot, ErrorKind::NoDriver, "the loader lists no driver")),
        (_, true) => Err(explain(&settings.sysroot, ErrorKind::NoDevice, "no driver lists a GPU")),
        _ => Ok(gpus),
    }
}

/// Every GPU once, even where two installed drivers both claim it.
pub(crate) fn all_gpus(settings: &Settings, findings: &mut Vec<Finding>) -> Result<Vec<Gpu>> {
    let mut gpus: Vec<Gpu> = Vec::new();
    for gpu in listed(settings, findings)? {
        if !gpus.iter().any(|earlier| earlier.driver != gpu.driver && earlier.info.uuid == gpu.info.uuid) {
            gpus.push(gpu);
        }
    }
    Ok(gpus)
}

/// The GPUs or tiles with these handles, in this order. Indices would not survive `ZE_AFFINITY_MASK`.
pub(crate) fn gpus_by_handle(settings: &Settings, handles: &[ze_device_handle_t]) -> Result<Vec<Gpu>> {
    let cards = listed(settings, &mut Vec::new())?;
    let find = |(index, handle): (usize, &ze_device_handle_t)| {
        let refuse = |why: &str| {
            Error::new(ErrorKind::InvalidArgument, format!("native device {index} ({:#x}) {why}", handle.0))
        };
        if handles[..index].contains(handle) {
            return Err(refuse("is listed twice"));
        }
        let member = cards
            .iter()
            .find_map(|card| Some((card, *card.own_handles.iter().find(|device| device.raw() == *handle)?)));
        let (card, device) = member.ok_or_else(|| refuse("is not a GPU of any driver that the loader lists"))?;
        let mut gpu =
            Gpu::query(card.driver, card.info.driver, device, settings)?.ok_or_else(|| refuse("is not a GPU"))?;
        if device != card.raw {
            gpu.own_handles.push(card.raw);
        }
        Ok(gpu)
    };
    handles.iter().enumerate().map(find).collect()
}

//! Finds the GPUs, or says why there are none.

use crate::device::Gpu;
use crate::{Error, ErrorKind, Result, Settings, ze};
use level_zero_sys::{ZE_RESULT_ERROR_UNSUPPORTED_VERSION, ze_device_handle_t};
use std::fs;
use std::path::{Path, PathBuf};

/// Every GPU of every driver, as the drivers list them. There is at least one.
fn listed(settings: &Settings) -> Result<Vec<Gpu>> {
    ze::loader::open(&settings.loader).map_err(|error| {
        let step = "install it (libze1 on Debian and Ubuntu, level-zero elsewhere), or set CZE_LOADER to its path";
        Error::new(ErrorKind::NoLoader, format!("the Level Zero loader cannot be opened: {error}; {step}"))
    })?;
    let drivers = ze::Driver::all().map_err(|failure| match failure.cause {
        ze::Cause::Result(ZE_RESULT_ERROR_UNSUPPORTED_VERSION) => {
            let step = "take libze_loader and its libze_*_layer libraries from one package, and check LD_LIBRARY_PATH";
            Error::new(ErrorKind::NoLoader, format!("the Level Zero libraries do not fit together ({failure}): {step}"))
        }
        ze::Cause::Result(_) => explain(&settings.sysroot, ErrorKind::NoDriver, &failure.to_string()),
        _ => failure.into(),
    })?;
    let mut gpus = Vec::new();
    for (index, &driver) in (0..).zip(&drivers) {
        for device in driver.devices()? {
            gpus.extend(Gpu::query(driver, index, device)?);
        }
    }
    match (drivers.is_empty(), gpus.is_empty()) {
        (true, _) => Err(explain(&settings.sysroot, ErrorKind::NoDriver, "the loader lists no driver")),
        (_, true) => Err(explain(&settings.sysroot, ErrorKind::NoDevice, "no driver lists a GPU")),
        _ => Ok(gpus),
    }
}

/// Every GPU once, even where two installed drivers both claim it.
pub(crate) fn all_gpus(settings: &Settings) -> Result<Vec<Gpu>> {
    let mut gpus: Vec<Gpu> = Vec::new();
    for gpu in listed(settings)? {
        if !gpus.iter().any(|earlier| earlier.driver != gpu.driver && earlier.info.uuid == gpu.info.uuid) {
            gpus.push(gpu);
        }
    }
    Ok(gpus)
}

/// The GPUs or tiles with these handles, in this order. Indices would not survive `ZE_AFFINITY_MASK`.
pub(crate) fn gpus_by_handle(settings: &Settings, handles: &[ze_device_handle_t]) -> Result<Vec<Gpu>> {
    let cards = listed(settings)?;
    let find = |(index, handle): (usize, &ze_device_handle_t)| {
        let refuse = |why: &str| {
            Error::new(ErrorKind::InvalidArgument, format!("native device {index} ({:#x}) {why}", handle.0))
        };
        if handles[..index].contains(handle) {
            return Err(refuse("is listed twice"));
        }
        let member =
            cards.iter().find_map(|card| Some((card, *card.family.iter().find(|device| device.raw() == *handle)?)));
        let (card, device) = member.ok_or_else(|| refuse("is not a GPU of any driver that the loader lists"))?;
        let mut gpu = Gpu::query(card.driver, card.info.driver, device)?.ok_or_else(|| refuse("is not a GPU"))?;
        if device != card.raw {
            gpu.family.push(card.raw);
        }
        Ok(gpu)
    };
    handles.iter().enumerate().map(find).collect()
}

/// Level Zero has one error for every cause of a failed start, so look at the machine to tell them apart.
fn explain(sysroot: &Path, kind: ErrorKind, symptom: &str) -> Error {
    let nodes = intel_render_nodes(sysroot);
    let blocked: Vec<_> = nodes
        .iter()
        .filter_map(|node| Some((node, fs::OpenOptions::new().read(true).write(true).open(node).err()?)))
        .collect();
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let (kind, cause) = match (blocked.first().filter(|_| blocked.len() == nodes.len()), variable("ZE_AFFINITY_MASK")) {
        (Some((node, error)), _) if error.kind() == std::io::ErrorKind::NotFound => (
            ErrorKind::NoDevice,
            format!(
                "the render node {} is missing; pass /dev/dri into the container, or request a GPU for the job",
                node.display()
            ),
        ),
        (Some((node, error)), _) => (
            ErrorKind::NoPermission,
            format!(
                "the render node {} cannot be opened: {error}; join the group that owns it (usually `render`) and log in \
                 again, or request a GPU for the job",
                node.display()
            ),
        ),
        (None, Some(mask)) if kind == ErrorKind::NoDevice || !nodes.is_empty() => (
            ErrorKind::NoDevice,
            format!(
                "ZE_AFFINITY_MASK={mask} may hide every device; unset it, or list devices that exist, counting from 0"
            ),
        ),
        _ => (kind, driver_advice(variable("ZE_ENABLE_ALT_DRIVERS"), !nodes.is_empty())),
    };
    Error::new(kind, format!("no Level Zero GPU was found ({symptom}): {cause}"))
}

fn driver_advice(alternative_drivers: Option<String>, has_gpu: bool) -> String {
    let install =
        "install Intel's GPU driver (libze-intel-gpu1, or intel-level-zero-gpu), in a version that knows the GPU";
    match alternative_drivers {
        Some(list) => format!("ZE_ENABLE_ALT_DRIVERS={list} replaces the installed drivers; correct it or unset it"),
        None if has_gpu => format!("this machine has an Intel GPU, but no driver took it; {install}"),
        None => format!("this machine shows no Intel GPU; run on a GPU node, and there {install}"),
    }
}

fn intel_render_nodes(sysroot: &Path) -> Vec<PathBuf> {
    let cards = fs::read_dir(sysroot.join("sys/class/drm")).into_iter().flatten().flatten();
    let mut nodes: Vec<_> = cards
        .filter(|card| card.file_name().to_string_lossy().starts_with("renderD"))
        .filter(|card| {
            fs::read_to_string(card.path().join("device/vendor")).is_ok_and(|vendor| vendor.trim() == "0x8086")
        })
        .map(|card| sysroot.join("dev/dri").join(card.file_name()))
        .collect();
    nodes.sort();
    nodes
}

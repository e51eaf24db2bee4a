//! Says why there is no GPU.

use crate::base::error::{Error, ErrorKind};
use std::fs;
use std::path::{Path, PathBuf};

/// Level Zero has one error for every cause of a failed start, so look at the machine to tell them apart.
pub(super) fn explain(sysroot: &Path, kind: ErrorKind, symptom: &str) -> Error {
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

pub(super) fn explain_loader(error: &str) -> Error {
    let step = "install it (libze1 on Debian and Ubuntu, level-zero elsewhere), or set CZE_LOADER to its path";
    Error::new(ErrorKind::NoLoader, format!("the Level Zero loader cannot be opened: {error}; {step}"))
}

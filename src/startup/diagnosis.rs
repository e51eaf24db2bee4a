//! Says why there is no GPU.

use super::machine::Card;
use crate::base::error::{Error, ErrorKind};
use crate::ze;
use std::path::Path;

const INTEL_DRIVER: &str = "libze_intel_gpu.so.1";
const INSTALL_DRIVER: &str =
    "install Intel's GPU driver (libze-intel-gpu1, or intel-level-zero-gpu), in a version that knows the GPU";

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Level Zero has one error for every cause of a failed start, so look at the machine to tell them apart.
pub(super) fn explain(sysroot: &Path, kind: ErrorKind, symptom: &str) -> Error {
    let (blocked, usable): (Vec<_>, Vec<_>) =
        Card::all(sysroot).into_iter().partition(|card| card.obstacle().is_some());
    let (is_wsl, alternatives) = (sysroot.join("dev/dxg").exists(), variable("ZE_ENABLE_ALT_DRIVERS"));
    let has_gpu = is_wsl || !usable.is_empty();
    let of_cards = || {
        let (kinds, causes): (Vec<_>, Vec<_>) = blocked.iter().filter(|_| !has_gpu).filter_map(Card::obstacle).unzip();
        Some((*kinds.first()?, causes.join(". And ")))
    };
    let of_driver = || {
        let mut names =
            alternatives.as_deref().unwrap_or(INTEL_DRIVER).split(',').filter(|_| kind == ErrorKind::NoDriver);
        // SAFETY: the loader has just tried to open the same library.
        let broken = |name| unsafe { ze::loader::why_not_loadable(name) }.and_then(|error| mend_library(name, &error));
        names
            .find_map(broken)
            .map(|cause| (kind, format!("the GPU driver is installed, but cannot be loaded: {cause}")))
    };
    let of_mask = || {
        let mask = variable("ZE_AFFINITY_MASK").filter(|_| kind == ErrorKind::NoDevice || !usable.is_empty())?;
        Some((ErrorKind::NoDevice, blame_mask(&mask, &usable)?))
    };
    let (kind, cause) = of_cards().or_else(of_driver).or_else(of_mask).unwrap_or_else(|| {
        let cause = match &alternatives {
            Some(list) => {
                format!("ZE_ENABLE_ALT_DRIVERS={list} replaces the installed drivers; correct it or unset it")
            }
            None if is_wsl => format!(
                "this is WSL2, where the GPU is reached through /dev/dxg; update Intel's graphics driver in Windows, \
                 {INSTALL_DRIVER}, in Linux, and give a container /dev/dxg and /usr/lib/wsl"
            ),
            None if has_gpu => format!("this machine has an Intel GPU, but no driver took it; {INSTALL_DRIVER}"),
            None => format!("this machine shows no Intel GPU; run on a GPU node, and there {INSTALL_DRIVER}"),
        };
        (kind, cause)
    });
    Error::new(kind, format!("no Level Zero GPU was found ({symptom}): {cause}"))
}

/// Nothing, if the mask names a device that is there.
fn blame_mask(mask: &str, cards: &[Card]) -> Option<String> {
    let composite = variable("ZE_FLAT_DEVICE_HIERARCHY").map(|hierarchy| hierarchy == "COMPOSITE");
    let count = if composite == Some(true) { cards.len() } else { cards.iter().map(Card::most_tiles).sum() };
    let exists = |index: &str| index.trim().parse().is_ok_and(|index: usize| index < count.max(1));
    let names_tile = mask.split(',').any(|entry| entry.split_once('.').is_some_and(|(card, _)| exists(card)));
    let step = match composite {
        _ if mask.split(',').any(exists) => return None,
        Some(true) if names_tile => return None,
        _ if names_tile => {
            "entries such as 0.1 count only with ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE; set that, or unset it"
        }
        _ => "unset it, or list devices that exist, counting from 0 among those that this job or container has",
    };
    Some(format!("ZE_AFFINITY_MASK={mask} may hide every device; {step}"))
}

/// The dynamic linker's complaint about a library that is there, with the next step. Nothing, if it is absent.
fn mend_library(name: &str, error: &str) -> Option<String> {
    let at_fault = error.split(": ").next().unwrap_or_default();
    let step = if error.contains("version `GLIBC_") {
        "it was built for a newer system; take a build for this one".into()
    } else if error.contains("version `") {
        format!(
            "{at_fault} is too old, and often comes with a conda environment or a compiler module; put a newer one \
             first in LD_LIBRARY_PATH, or in LD_PRELOAD"
        )
    } else if error.contains("undefined symbol") {
        format!(
            "{at_fault} is too old, or does not fit the libraries that it finds; update them together, and check LD_LIBRARY_PATH"
        )
    } else if !error.contains("No such file") {
        "install it afresh".into()
    } else if at_fault != name {
        format!("it needs {at_fault}; install that, or put its folder in LD_LIBRARY_PATH")
    } else {
        return None;
    };
    Some(format!("{error}; {step}"))
}

pub(super) fn explain_loader(name: &str, error: &str) -> Error {
    let step = "install it (libze1 on Debian and Ubuntu, level-zero elsewhere), or set CZE_LOADER to its path";
    let cause = mend_library(name, error).unwrap_or_else(|| format!("{error}; {step}"));
    Error::new(ErrorKind::NoLoader, format!("the Level Zero loader cannot be opened: {cause}"))
}

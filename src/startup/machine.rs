//! What Linux says of this machine's Intel GPUs, whether or not Level Zero lists them.

use crate::base::error::ErrorKind;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A memory window of this size has not been resized.
const SMALL_WINDOW: u64 = 256 << 20;

/// The step that gives a card a window onto all its memory.
pub const RESIZE_THE_BAR: &str =
    "enable Resizable BAR and Above 4G Decoding in the firmware settings, and turn CSM off";

/// A PCIe link.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PcieLink {
    /// Per lane.
    pub gigatransfers: f64,
    /// Its lanes.
    pub width: u32,
}

/// One PCI device.
#[derive(Clone, Debug)]
pub struct Card {
    sysroot: PathBuf,
    folder: PathBuf,
    render_node: Option<PathBuf>,
}

fn read(folder: &Path, name: &str) -> Option<String> {
    Some(fs::read_to_string(folder.join(name)).ok()?.trim().into())
}

fn entries(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

impl Card {
    /// Every Intel GPU, with a kernel driver or without.
    pub fn all(sysroot: &Path) -> Vec<Self> {
        let nodes = entries(sysroot.join("sys/class/drm")).filter(|node| name_of(node).starts_with("renderD"));
        let driven = nodes.map(|node| Self {
            render_node: Some(sysroot.join("dev/dri").join(name_of(&node))),
            ..Self::in_folder(sysroot, node.join("device"))
        });
        let displays = entries(sysroot.join("sys/bus/pci/devices"))
            .filter(|folder| read(folder, "class").is_some_and(|class| class.starts_with("0x03")));
        let mut cards: Vec<_> = driven.chain(displays.map(|folder| Self::in_folder(sysroot, folder))).collect();
        cards.retain(|card| read(&card.folder, "vendor").is_some_and(|vendor| vendor == "0x8086"));
        cards.sort_by(|a, b| a.folder.cmp(&b.folder));
        cards.dedup_by(|a, b| a.folder == b.folder);
        cards
    }

    /// The one with an address such as `0000:03:00.0`.
    pub fn at(sysroot: &Path, address: &str) -> Self {
        Self::in_folder(sysroot, sysroot.join("sys/bus/pci/devices").join(address))
    }

    fn in_folder(sysroot: &Path, folder: PathBuf) -> Self {
        Self { sysroot: sysroot.into(), folder: folder.canonicalize().unwrap_or(folder), render_node: None }
    }

    /// Its PCI address.
    pub fn address(&self) -> String {
        name_of(&self.folder)
    }

    /// Such as `i915` or `xe`.
    pub fn kernel_driver(&self) -> Option<String> {
        fs::read_link(self.folder.join("driver")).ok().map(|driver| name_of(&driver))
    }

    /// The node whose memory is nearest.
    pub fn numa_node(&self) -> Option<u32> {
        read(&self.folder, "numa_node")?.parse().ok()
    }

    /// The largest of its BARs.
    pub fn window_bytes(&self) -> Option<u64> {
        let size = |line: &str| {
            let mut bounds =
                line.split_whitespace().map(|word| u64::from_str_radix(word.trim_start_matches("0x"), 16).ok());
            let (start, end) = (bounds.next()??, bounds.next()??);
            (end > start).then(|| (end - start).saturating_add(1))
        };
        read(&self.folder, "resource")?.lines().take(6).filter_map(size).max()
    }

    /// The link as it is, and at the card's best. An Arc sits behind a switch of its own, and claims one slow lane to
    /// it; the link that counts is that switch's.
    pub fn links(&self) -> Option<[PcieLink; 2]> {
        let of = |folder: &Path, which: &str| {
            let speed = read(folder, &format!("{which}_link_speed"))?;
            let width = read(folder, &format!("{which}_link_width"))?.parse().ok()?;
            Some(PcieLink { gigatransfers: speed.split_whitespace().next()?.parse().ok()?, width })
        };
        let mut links =
            self.folder.ancestors().take(3).map_while(|folder| Some([of(folder, "current")?, of(folder, "max")?]));
        links.find(|[_, best]| best.width > 1)
    }

    /// The most devices that Level Zero could make of it.
    pub(super) fn most_tiles(&self) -> usize {
        1 + usize::from(read(&self.folder, "device").is_some_and(|id| id.starts_with("0x0b")))
    }

    /// What keeps Intel's driver from using it, if the machine shows that, with the next step.
    pub fn obstacle(&self) -> Option<(ErrorKind, String)> {
        let (address, absent) = (self.address(), |cause| Some((ErrorKind::NoDevice, cause)));
        let Some(node) = &self.render_node else {
            return absent(match self.kernel_driver() {
                Some(driver) => format!(
                    "the GPU at {address} has no render node under the kernel driver {driver}; bind it to i915 or xe"
                ),
                None => format!(
                    "no kernel driver has taken the GPU at {address}; use a kernel and firmware that know it, and see dmesg"
                ),
            });
        };
        if let Err(error) = fs::OpenOptions::new().read(true).write(true).open(node) {
            return Some(closed_node(node, &error));
        }
        let links = self.sysroot.join("dev/dri/by-path");
        if entries(links.clone()).next().is_some() && !links.join(format!("pci-{address}-render")).exists() {
            return absent(format!(
                "Intel's driver goes by {}, which lacks the GPU at {address}; mount the host's folder there, or none",
                links.display()
            ));
        }
        // An integrated GPU, which is always at this address, needs no window.
        let is_small = address != "0000:00:02.0" && self.window_bytes().is_some_and(|bytes| bytes <= SMALL_WINDOW);
        (is_small && self.kernel_driver()? == "xe").then_some(())?;
        absent(format!(
            "under xe, Intel's driver refuses the GPU at {address}, whose memory window is 256 MiB; {RESIZE_THE_BAR}"
        ))
    }
}

fn closed_node(node: &Path, error: &std::io::Error) -> (ErrorKind, String) {
    let (shown, group) = (node.display(), node.metadata().map_or(0, |facts| facts.gid()));
    let step = match error.raw_os_error() {
        Some(libc::ENOENT) => {
            let step = "pass /dev/dri into the container, or request a GPU for the job";
            return (ErrorKind::NoDevice, format!("the render node {shown} is missing; {step}"));
        }
        // File modes give EACCES, and a device cgroup gives this.
        Some(libc::EPERM) => {
            "the job or container has not been granted it; request the GPU, as with --gres or --device".into()
        }
        _ => format!(
            "join the group that owns it (usually `render`) and log in again, or give the container --group-add {group}"
        ),
    };
    (ErrorKind::NoPermission, format!("the render node {shown} cannot be opened: {error}; {step}"))
}

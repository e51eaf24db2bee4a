//! Verdicts on links, kept in the user's cache folder. A file that cannot be read or written only costs a probe.

use super::Finding;
use crate::base::words::Direction;
use crate::queue::Device;
use serde::{Deserialize, Serialize};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

/// No verdict is nearly so long, so a larger file is not ours.
const MAX_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum LinkVerdict {
    Peers,
    /// The driver says that there is no link, in these words.
    Absent(String),
    Failed(Finding),
}

#[derive(Serialize, Deserialize)]
struct Contents {
    /// All that the verdict depends on, in words.
    machine: String,
    verdict: LinkVerdict,
}

/// The place for one pair's verdict.
pub(super) struct Slot {
    path: PathBuf,
    machine: String,
}

pub(super) fn uuid_of(device: &Device) -> String {
    format!("{:032x}", u128::from_be_bytes(device.gpu.info.uuid))
}

impl Slot {
    /// A UUID tells cards apart only within a node, and nodes may share the folder.
    pub fn of(sysroot: &Path, mut pair: [&Device; 2]) -> Option<Self> {
        pair.sort_by_key(|device| device.gpu.info.uuid);
        let read = |name| fs::read_to_string(sysroot.join("proc").join(name)).unwrap_or_default();
        let [node, kernel, options] = ["sys/kernel/hostname", "sys/kernel/osrelease", "cmdline"].map(read);
        let cards = pair.map(|device| {
            let (info, methods) = (&device.gpu.info, device.methods(Direction::BetweenDevices).0);
            let (name, driver, engines) = (info.labelled_name(), info.driver_version, info.copy_engines);
            format!(
                "{name} at {:?}, driver {driver} {:?}, {engines} copy engines, methods {methods}",
                info.pci_address, info.full_driver_version
            )
        });
        let named = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let folder = named.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("celerity-ze");
        let file = format!("link-{}-{}.json", node.trim().replace('/', "_"), pair.map(uuid_of).join("-"));
        Some(Self {
            path: folder.join(file),
            machine: format!("{}; Linux {} {}", cards.join("; "), kernel.trim(), options.trim()),
        })
    }

    pub fn read(&self) -> Option<LinkVerdict> {
        // Opening a pipe would wait for its writer.
        self.path.metadata().ok().filter(|facts| facts.is_file() && facts.len() <= MAX_BYTES)?;
        let contents: Contents = serde_json::from_slice(&fs::read(&self.path).ok()?).ok()?;
        (contents.machine == self.machine).then_some(contents.verdict)
    }

    /// Several ranks may write at once, so each renames a whole file into place.
    pub fn write(self, verdict: &LinkVerdict) {
        let Self { path, machine } = self;
        let write = || -> std::io::Result<()> {
            let folder = path.parent().ok_or(std::io::ErrorKind::NotFound)?;
            let mut draft = fs::create_dir_all(folder).and_then(|()| tempfile::NamedTempFile::new_in(folder))?;
            draft.write_all(&serde_json::to_vec(&Contents { machine, verdict: verdict.clone() })?)?;
            Ok(draft.persist(&path).map(drop)?)
        };
        if let Err(why) = write() {
            log::info!(
                "the verdict on a link cannot be kept in {}, so the next run probes it again: {why}",
                path.display()
            );
        }
    }
}

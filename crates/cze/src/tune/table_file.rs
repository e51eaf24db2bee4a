//! The file that gets a device's table. It loses nothing that it had: other devices' tables, and values set by hand.

use crate::output::NewFile;
use anyhow::{Context, Result};
use celerity_ze::plan::Costs;
use celerity_ze::tuning::{self, Table};
use celerity_ze::{DeviceInfo, Tuning};
use std::path::Path;

pub struct TableFile {
    file: NewFile,
    device: DeviceInfo,
}

/// Whether two tables are for just the same devices.
fn have_same_key(a: &Table, b: &Table) -> bool {
    a.gpu.eq_ignore_ascii_case(&b.gpu) && (a.driver, &a.ran_on, a.pcie_width) == (b.driver, &b.ran_on, b.pcie_width)
}

fn comments(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter_map(|line| Some(line.split_once('#')?.1.trim()))
}

impl TableFile {
    pub fn open(place: &Tuning, device: &DeviceInfo) -> Result<Self> {
        let path = tuning::path_for(place, device).context("there is no home folder; give --output")?;
        if let Some(folder) = path.parent().filter(|_| *place == Tuning::ConfigFolder) {
            std::fs::create_dir_all(folder).with_context(|| format!("{} cannot be made", folder.display()))?;
        }
        let file = NewFile::at(&path)?;
        if path.exists() {
            std::fs::File::open(&path)
                .with_context(|| format!("{} cannot be read, and so not kept", path.display()))?;
        }
        Ok(Self { file, device: device.clone() })
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    pub fn is_for_the_kind_of(&self, other: &DeviceInfo) -> bool {
        let kind = |info: &DeviceInfo| (info.vendor_id, info.device_id, info.driver_version, info.pcie_width);
        kind(&self.device) == kind(other)
    }

    /// What it has for the device now.
    pub fn costs(&self) -> Option<Costs> {
        Some(tuning::best_for(&tuning::read(self.path()).ok()?, &self.device)?.costs.clone())
    }

    /// Reads the file afresh, since another node may have written to it meanwhile.
    pub fn store(&self, costs: Costs, notes: &mut Vec<String>) -> Result<()> {
        self.file.update(|| {
            let (new, earlier) = (Table::new(&self.device, costs), tuning::read(self.path()));
            let old_bytes = std::fs::read(self.path()).unwrap_or_default();
            let mut tables = earlier.clone().unwrap_or_default();
            tables.retain(|table| !have_same_key(table, &new));
            tables.push(new);
            let text = tuning::to_text(tables);
            let loses_comments = comments(&String::from_utf8_lossy(&old_bytes)).any(|comment| !text.contains(comment));
            match earlier {
                Err(why) if !old_bytes.is_empty() => notes.push(format!("Kept as {}: {why}", self.keep(&old_bytes)?)),
                _ if loses_comments => notes.push(format!("Kept as {}, for its comments", self.keep(&old_bytes)?)),
                _ => {}
            }
            Ok(text)
        })
    }

    /// Gives the name of the copy. No earlier one is replaced.
    fn keep(&self, bytes: &[u8]) -> Result<String> {
        let endings = (0..).map(|count| if count == 0 { ".bak".into() } else { format!(".bak{count}") });
        let spare =
            endings.map(|ending| self.file.with_ending(&ending)).find(|path| !path.exists()).unwrap_or_default();
        std::fs::write(&spare, bytes).with_context(|| format!("{} cannot be written", spare.display()))?;
        Ok(spare.display().to_string())
    }
}

//! Cost tables as files: where they are, and their format. `docs/formats.md` describes it.

use super::Finding;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::settings::Tuning;
use crate::plan::Costs;
use crate::queue::DeviceInfo;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

/// The version that this release writes. It reads all up to it.
const FORMAT: u32 = 3;
const MAX_BYTES: u64 = 1 << 20;

/// The costs that were measured on one kind of GPU, under one driver.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Table {
    /// For the reader alone.
    pub name: String,
    /// The PCI vendor and device, as in `8086:56a0`.
    pub gpu: String,
    /// The driver's build.
    pub driver: u32,
    /// The device's [labelled name](DeviceInfo::labelled_name). Like the next, it fits any device if it is absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ran_on: Option<String>,
    /// The lanes of the device's PCIe link.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pcie_width: Option<u32>,
    /// The costs.
    pub costs: Costs,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Contents {
    format: u32,
    table: Vec<Table>,
}

fn key(device: &DeviceInfo) -> (String, u32) {
    (format!("{:04x}:{:04x}", device.vendor_id, device.device_id), device.driver_version & 0xffff)
}

impl Table {
    /// The table with these costs for this device.
    pub fn new(device: &DeviceInfo, costs: Costs) -> Self {
        let (gpu, driver) = key(device);
        let (ran_on, pcie_width) = (Some(device.labelled_name()), device.pcie_width);
        Self { name: device.name.clone(), gpu, driver, ran_on, pcie_width, costs }
    }

    /// Whether it was measured on such a device, in such a slot and under such a driver.
    pub fn is_for(&self, device: &DeviceInfo) -> bool {
        let has_name = self.ran_on.as_ref().is_none_or(|name| *name == device.labelled_name());
        let has_width = self.pcie_width.zip(device.pcie_width).is_none_or(|(measured, here)| measured == here);
        self.has_model_and_driver_of(device) && has_name && has_width
    }

    fn has_model_and_driver_of(&self, device: &DeviceInfo) -> bool {
        (self.gpu.to_ascii_lowercase(), self.driver) == key(device)
    }
}

/// Of the tables that are for a device, the one that says most about it.
pub fn best_for<'a>(tables: &'a [Table], device: &DeviceInfo) -> Option<&'a Table> {
    let fitting = tables.iter().rev().filter(|table| table.is_for(device));
    fitting.max_by_key(|table| (table.pcie_width == device.pcie_width, table.ran_on.is_some()))
}

/// The file that holds or would hold this device's table. In a folder each GPU and driver has its own, so that nodes of
/// several kinds can share one.
pub fn path_for(tuning: &Tuning, device: &DeviceInfo) -> Option<PathBuf> {
    let folder = match tuning {
        Tuning::Off => return None,
        Tuning::Path(path) if !path.is_dir() => return Some(path.clone()),
        Tuning::Path(folder) => folder.clone(),
        Tuning::ConfigFolder => {
            let named = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
            named.or_else(|| Some(std::env::home_dir()?.join(".config")))?.join("celerity-ze")
        }
    };
    let (gpu, driver) = key(device);
    Some(folder.join(format!("costs-{}-{driver}.toml", gpu.replace(':', "-"))))
}

/// The tables of a file.
pub fn read(path: &Path) -> Result<Vec<Table>> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let parse = || -> std::result::Result<_, Box<dyn std::error::Error>> {
        // Opening a pipe would wait for its writer.
        let size = path.metadata()?;
        if !size.is_file() || size.len() > MAX_BYTES {
            return Err("it is not a file of at most 1 MiB".into());
        }
        let mut text = String::new();
        File::open(path)?.take(MAX_BYTES).read_to_string(&mut text)?;
        let in_one_line = |error: toml::de::Error| {
            let line =
                error.span().map_or(1, |span| 1 + text.bytes().take(span.start).filter(|&byte| byte == b'\n').count());
            format!("line {line}: {}", error.message().trim())
        };
        match toml::from_str::<Version>(&text).map_err(in_one_line)?.format {
            1..=FORMAT => {}
            format => {
                return Err(format!("it has format {format}, and this release reads formats up to {FORMAT}").into());
            }
        }
        let tables = toml::from_str::<Contents>(&text).map_err(in_one_line)?.table;
        match tables.iter().all(|table| table.costs.is_valid()) {
            true => Ok(tables),
            false => Err("a time is below zero, a rate is not above it, or one is not finite".into()),
        }
    };
    parse().map_err(|why| {
        Error::new(ErrorKind::InvalidSetting, format!("the cost table {} cannot be used: {why}", path.display()))
    })
}

/// The text of a file with these tables.
pub fn to_text(tables: Vec<Table>) -> String {
    let text = toml::to_string(&Contents { format: FORMAT, table: tables }).expect("it holds only numbers and strings");
    format!(
        "# What copies cost, by `cze tune`. Each list goes by row width: 4, 16, 64, 256, 1024, 4096 and 16384 bytes, and one run.\n{text}"
    )
}

/// Each device's costs, and where they came from. A file that cannot be used gives one finding, and the defaults.
pub(crate) fn load<'a>(
    tuning: &Tuning,
    devices: impl Iterator<Item = &'a DeviceInfo>,
    findings: &mut Vec<Finding>,
) -> Vec<(Costs, String)> {
    let mut files = BTreeMap::new();
    let mut complaints = BTreeMap::new();
    let mut find = |device: &DeviceInfo| {
        let path = path_for(tuning, device).ok_or("no table is looked for")?;
        if *tuning != Tuning::Path(path.clone()) && !path.exists() {
            return Err(format!("`cze tune` has not written {}", path.display()));
        }
        let tables = files.entry(path.clone()).or_insert_with(|| read(&path)).as_ref().map_err(Error::to_string);
        let (gpu, driver) = key(device);
        let another = || {
            format!("the cost table {} is for another GPU or driver than {gpu} under build {driver}", path.display())
        };
        let is_for_its_kind = |tables: &&Vec<Table>| tables.iter().any(|table| table.has_model_and_driver_of(device));
        let tables =
            tables.and_then(|tables| Some(tables).filter(is_for_its_kind).ok_or_else(another)).inspect_err(|why| {
                complaints.entry(path.clone()).or_insert_with(|| why.clone());
            })?;
        // Cards in other slots, or with another label, rightly share the file.
        let untuned = || format!("{} has no table for {} in this slot", path.display(), device.labelled_name());
        best_for(tables, device).map(|table| (table.costs.clone(), path.display().to_string())).ok_or_else(untuned)
    };
    let defaults = |device: &DeviceInfo, why| (device.family().default_costs(), format!("the defaults, since {why}"));
    let costs = devices.map(|device| find(device).unwrap_or_else(|why| defaults(device, why))).collect();
    let finding = |why| Finding {
        is_fault: false,
        text: format!("{why}; the default costs apply until `cze tune` has replaced it"),
    };
    findings.extend(complaints.into_values().map(finding));
    costs
}

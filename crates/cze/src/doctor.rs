//! `cze doctor`: what the library sees on this machine, and what stands in its way.

use celerity_ze::{Backend, Config, DeviceInfo, Settings};
use serde_json::{Value, json};
use std::fmt;

/// All that the doctor found. Without a backend there is a problem that says why.
pub struct Examination {
    pub backend: Option<Backend>,
    pub settings: Settings,
    /// What keeps copies from working.
    pub problems: Vec<String>,
    warnings: Vec<String>,
    variables: Vec<(String, String)>,
}

pub fn run(as_json: bool) -> bool {
    let examination = Examination::new();
    if as_json {
        println!("{:#}", examination.to_json());
    } else {
        println!("{examination}");
        if examination.problems.is_empty() {
            println!("No problem found. `cze selftest` checks the copies themselves.");
        }
    }
    examination.problems.is_empty()
}

fn driver_version(info: &DeviceInfo) -> String {
    format!("{}.{}.{}", info.driver_version >> 24, info.driver_version >> 16 & 0xff, info.driver_version & 0xffff)
}

fn api_version(info: &DeviceInfo) -> String {
    format!("{}.{}", info.api_version >> 16, info.api_version & 0xffff)
}

fn uuid(info: &DeviceInfo) -> String {
    let hex =
        |range: std::ops::Range<usize>| info.uuid[range].iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    [0..4, 4..6, 6..8, 8..10, 10..16].map(hex).join("-")
}

fn gibibytes(bytes: u64) -> String {
    format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30))
}

impl Examination {
    pub fn new() -> Self {
        let is_ours = |name: &str| ["ZE_", "ZEL_", "CZE_"].iter().any(|prefix| name.starts_with(prefix));
        let lossy = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned())
        };
        let mut variables: Vec<_> = std::env::vars_os().map(lossy).filter(|(name, _)| is_ours(name)).collect();
        variables.sort();
        let mut found = Self {
            backend: None,
            settings: Settings::default(),
            problems: Vec::new(),
            warnings: Vec::new(),
            variables,
        };
        let started = Settings::parse(std::env::vars_os()).and_then(|parsed| {
            (found.settings, found.warnings) = parsed;
            let mut config = Config::default();
            config.settings = Some(found.settings.clone());
            found.backend.insert(Backend::new(&config)?).check_errors()
        });
        found.problems.extend(started.err().map(|error| error.to_string()));
        found
    }

    /// Each device's index and facts, and why it has no kernel.
    fn devices(&self) -> Vec<(usize, &DeviceInfo, Option<&str>)> {
        let Some(backend) = &self.backend else { return Vec::new() };
        (0..)
            .map_while(|index| Some((index, backend.device_info(index).ok()?, backend.why_no_kernel(index).ok()?)))
            .collect()
    }

    /// The first device of each driver.
    fn drivers(&self) -> Vec<&DeviceInfo> {
        let mut drivers: Vec<_> = self.devices().into_iter().map(|(_, info, _)| info).collect();
        drivers.dedup_by_key(|info| info.driver);
        drivers
    }

    /// Each pair, and why they are not peers.
    fn pairs(&self) -> Vec<(usize, usize, Option<&str>)> {
        let Some(backend) = &self.backend else { return Vec::new() };
        let pairs = (0..backend.device_count()).flat_map(|a| (a + 1..backend.device_count()).map(move |b| (a, b)));
        pairs.filter_map(|(a, b)| Some((a, b, backend.why_not_peers(a, b).ok()?))).collect()
    }

    fn to_json(&self) -> Value {
        let device = |(index, info, no_kernel): (usize, &DeviceInfo, Option<&str>)| {
            json!({
                "index": index,
                "name": info.name,
                "uuid": uuid(info),
                "driver": info.driver,
                "integrated": info.integrated,
                "tiles": info.tiles,
                "compute_engines": info.compute_engines,
                "copy_engines": info.copy_engines,
                "memory_bytes": info.memory_bytes,
                "max_allocation_bytes": info.max_allocation_bytes,
                "in_order_lists": info.in_order_lists,
                "copy_kernel": { "works": no_kernel.is_none(), "reason": no_kernel },
            })
        };
        let driver = |info: &DeviceInfo| json!({ "index": info.driver, "version": driver_version(info), "api_version": api_version(info) });
        let pair = |(a, b, reason): (usize, usize, Option<&str>)| json!({ "devices": [a, b], "peers": reason.is_none(), "reason": reason });
        json!({
            "ok": self.problems.is_empty(),
            "version": env!("CARGO_PKG_VERSION"),
            "loader": { "library": self.settings.loader.to_string_lossy(), "version": celerity_ze::loader_version() },
            "drivers": Value::from_iter(self.drivers().into_iter().map(driver)),
            "devices": Value::from_iter(self.devices().into_iter().map(device)),
            "peers": Value::from_iter(self.pairs().into_iter().map(pair)),
            "environment": Value::from_iter(self.variables.iter().cloned()),
            "warnings": self.warnings,
            "problems": self.problems,
        })
    }
}

impl fmt::Display for Examination {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "celerity-ze {}", env!("CARGO_PKG_VERSION"))?;
        let version = celerity_ze::loader_version().unwrap_or("unknown".into());
        writeln!(f, "Loader: {}, version {version}", self.settings.loader.to_string_lossy())?;
        for info in self.drivers() {
            writeln!(f, "Driver {}: version {}, API {}", info.driver, driver_version(info), api_version(info))?;
        }
        for (index, info, no_kernel) in self.devices() {
            writeln!(f, "\nDevice {index}: {}", info.name)?;
            writeln!(
                f,
                "  identity     PCI {:04x}:{:04x}, UUID {}, driver {}",
                info.vendor_id,
                info.device_id,
                uuid(info),
                info.driver
            )?;
            writeln!(
                f,
                "  engines      {} compute and {} copy, on {} tile(s)",
                info.compute_engines, info.copy_engines, info.tiles
            )?;
            let (memory, limit) = (gibibytes(info.memory_bytes), gibibytes(info.max_allocation_bytes));
            writeln!(
                f,
                "  memory       {memory}{}, allocation limit {limit}",
                if info.integrated { " shared with the host" } else { "" }
            )?;
            writeln!(
                f,
                "  lists        {}",
                if info.in_order_lists { "in-order" } else { "ordered by barriers, since the driver is old" }
            )?;
            writeln!(f, "  copy kernel  {}", no_kernel.map_or("works".into(), |reason| format!("not used: {reason}")))?;
        }
        let pair = |(a, b, reason): (usize, usize, Option<&str>)| {
            format!("{a} and {b}: {}", reason.map_or("yes".into(), |reason| format!("no, {reason}")))
        };
        let sections = [
            ("Peers", self.pairs().into_iter().map(pair).collect()),
            ("Variables", self.variables.iter().map(|(name, value)| format!("{name}={value}")).collect()),
            ("Warnings", self.warnings.clone()),
            ("Problems", self.problems.clone()),
        ];
        sections
            .iter()
            .filter(|(_, lines)| !lines.is_empty())
            .try_for_each(|(title, lines)| writeln!(f, "\n{title}:\n  {}", lines.join("\n  ")))
    }
}

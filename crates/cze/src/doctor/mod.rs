//! `cze doctor`: what the library sees on this machine, and what stands in its way.

mod child;
mod json;
mod text;

pub use child::run_in_a_child;

use crate::output::print;
use celerity_ze::machine::{Card, PcieLink, RESIZE_THE_BAR};
use celerity_ze::{Backend, BackendChoice, Config, DeviceInfo, LinkProbes, Settings};
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

const FIRST_STEP: &str = "starting the driver";

/// All that the doctor found. Without a backend there is a problem that says why.
#[derive(Clone, Default)]
pub struct Examination {
    pub backend: Option<Backend>,
    pub settings: Settings,
    /// What makes copies wrong, stuck or absent.
    pub problems: Vec<String>,
    /// What makes them slow, or may not be meant.
    warnings: Vec<String>,
    variables: Vec<(String, String)>,
    devices: Vec<Device>,
    /// Each pair, and why they are not peers.
    pairs: Vec<(usize, usize, Option<String>)>,
    /// What is being tried, until the examination has ended.
    unfinished: Option<String>,
}

#[derive(Clone)]
struct Device {
    index: usize,
    info: DeviceInfo,
    /// `None` until it has been tried.
    copies: Option<bool>,
    why_no_kernel: Option<String>,
    /// Where its cost table came from.
    costs: String,
    /// As it is, and at the card's best.
    links: Option<[PcieLink; 2]>,
    window_bytes: Option<u64>,
    numa_node: Option<u32>,
    kernel_driver: Option<String>,
}

pub fn run(as_json: bool) -> anyhow::Result<bool> {
    present(&Examination::announcing(child::announce), as_json)
}

fn present(examination: &Examination, as_json: bool) -> anyhow::Result<bool> {
    let is_well = examination.problems.is_empty();
    let verdict = if is_well { "\nNo problem found. `cze selftest` checks the copies themselves." } else { "" };
    let text = if as_json { format!("{:#}", examination.to_json()) } else { format!("{examination}{verdict}") };
    examination.show(&text).map(|()| is_well)
}

fn driver_version(info: &DeviceInfo) -> String {
    format!("{}.{}.{}", info.driver_version >> 24, info.driver_version >> 16 & 0xff, info.driver_version & 0xffff)
}

/// The fullest version that the driver tells.
pub fn driver_name(info: &DeviceInfo) -> String {
    info.full_driver_version.clone().unwrap_or_else(|| driver_version(info))
}

fn api_version(info: &DeviceInfo) -> String {
    format!("{}.{}", info.api_version >> 16, info.api_version & 0xffff)
}

fn link_name(link: PcieLink) -> String {
    format!("{} GT/s x{}", link.gigatransfers, link.width)
}

impl Device {
    fn describe(backend: &Backend, settings: &Settings, index: usize) -> celerity_ze::Result<Self> {
        let info = backend.device_info(index)?.clone();
        let card = info.pci_address.as_ref().map(|address| Card::at(&settings.sysroot, address));
        let discrete = card.as_ref().filter(|_| !info.integrated);
        Ok(Self {
            index,
            copies: None,
            why_no_kernel: Some("it has not been tried".into()),
            costs: backend.costs(index)?.1.into(),
            links: discrete.and_then(Card::links),
            window_bytes: discrete.and_then(Card::window_bytes),
            numa_node: card.as_ref().and_then(Card::numa_node),
            kernel_driver: card.as_ref().and_then(Card::kernel_driver),
            info,
        })
    }

    fn uuid(&self) -> String {
        let hex = |range: std::ops::Range<usize>| {
            self.info.uuid[range].iter().map(|byte| format!("{byte:02x}")).collect::<String>()
        };
        [0..4, 4..6, 6..8, 8..10, 10..16].map(hex).join("-")
    }

    fn has_resized_bar(&self) -> Option<bool> {
        self.window_bytes.map(|bytes| bytes >= self.info.memory_bytes)
    }

    fn warnings(&self) -> impl Iterator<Item = String> {
        let name = format!("device {} ({})", self.index, self.info.name);
        let slow = self.links.filter(|[now, best]| now.width < best.width || now.gigatransfers < best.gigatransfers);
        let slow = slow.map(|links| links.map(link_name)).map(|[now, best]| {
            format!("{name} has a link of {now}, and could do {best}; check its slot, and the firmware's PCIe settings")
        });
        let small = self.window_bytes.filter(|_| self.has_resized_bar() == Some(false)).map(|bytes| {
            format!(
                "{name} has a memory window of {} MiB, which slows copies and can deny peers; {RESIZE_THE_BAR}",
                bytes >> 20
            )
        });
        slow.into_iter().chain(small)
    }
}

impl Examination {
    pub fn new() -> Self {
        Self::announcing(|_| {})
    }

    /// What can be found without the driver.
    fn of_environment() -> Self {
        let is_ours = |name: &str| {
            ["ZE_", "ZEL_", "CZE_", "ONEAPI_DEVICE_SELECTOR"].iter().any(|prefix| name.starts_with(prefix))
        };
        let lossy = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned())
        };
        let mut found = Self::default();
        found.variables.extend(std::env::vars_os().map(lossy).filter(|(name, _)| is_ours(name)));
        found.variables.sort();
        match Settings::parse(std::env::vars_os()) {
            Ok(parsed) => (found.settings, found.warnings) = parsed,
            Err(error) => found.problems.push(error.to_string()),
        }
        found
    }

    /// Tells `announce` of each step before the driver is asked to take it.
    fn announcing(announce: fn(&str)) -> Self {
        let mut found = Self::of_environment();
        if !found.problems.is_empty() {
            return found;
        }
        // A wedged GPU can block a driver call for good, so another thread makes them, and tells what it has so far.
        let (patience, (news, listener)) = (found.settings.timeout * 25 + Duration::from_secs(5), channel());
        let mut examined = found.clone();
        std::thread::spawn(move || {
            let outcome = examined.try_devices(&news, announce);
            examined.problems.extend(outcome.err().map(|error| error.to_string()));
            drop(news.send(Self { unfinished: None, ..examined }));
        });
        found.unfinished = Some(FIRST_STEP.into());
        while let Some(step) = found.unfinished.clone() {
            let Ok(newer) = listener.recv_timeout(patience) else {
                let advice = "look for a hang in dmesg, and reset the GPU or the node";
                found.problems.push(format!("the driver has not returned from {step} in {patience:?}; {advice}"));
                break;
            };
            found = newer;
        }
        found.weigh_variables();
        found
    }

    /// Prints the text. If a thread is stuck in the driver, it ends the process without the driver's own clean-up.
    pub fn show(&self, text: &str) -> anyhow::Result<()> {
        let printed = print(text);
        if self.unfinished.is_some() {
            // SAFETY: it has no preconditions.
            unsafe { libc::_exit(1) }
        }
        printed
    }

    fn try_devices(&mut self, news: &Sender<Self>, tell: fn(&str)) -> celerity_ze::Result<()> {
        let announce = |found: &Self, step: String| {
            tell(&step);
            drop(news.send(Self { unfinished: Some(step), ..found.clone() }));
        };
        let mut config = Config::default();
        (config.settings, config.link_probes) = (Some(self.settings.clone()), LinkProbes::Renewed);
        let backend = self.backend.insert(Backend::new(&config)?).clone();
        let (count, settings) = (backend.device_count(), self.settings.clone());
        let describe = |index| Device::describe(&backend, &settings, index);
        self.devices = (0..count).map(describe).collect::<Result<_, _>>()?;
        for index in 0..count {
            announce(self, format!("a copy on device {index} ({})", self.devices[index].info.name));
            let (copies, why_no_kernel) = (backend.check_device(index).is_ok(), backend.why_no_kernel(index)?);
            // After those copies, a link that slows down when idle is awake.
            self.devices[index] =
                Device { copies: Some(copies), why_no_kernel: why_no_kernel.map(Into::into), ..describe(index)? };
        }
        for (a, b) in (0..count).flat_map(|a| (a + 1..count).map(move |b| (a, b))) {
            announce(self, format!("a copy between devices {a} and {b}"));
            self.pairs.push((a, b, backend.why_not_peers(a, b)?.map(Into::into)));
        }
        for finding in backend.findings() {
            if finding.is_fault { &mut self.problems } else { &mut self.warnings }.push(finding.text);
        }
        self.warnings.extend(self.devices.iter().flat_map(Device::warnings));
        self.find_unlisted_cards();
        backend.check_errors()
    }

    /// A job or a container may well have been given only some GPUs. Only one that the driver refuses is a problem.
    fn find_unlisted_cards(&mut self) {
        let listed: Option<Vec<_>> = self.devices.iter().map(|device| device.info.pci_address.clone()).collect();
        let is_unlisted = |card: &Card| listed.as_ref().is_some_and(|listed| !listed.contains(&card.address()));
        for card in Card::all(&self.settings.sysroot).into_iter().filter(is_unlisted) {
            let (is_fault, cause) = match (card.obstacle(), self.variable("ZE_AFFINITY_MASK")) {
                (Some((_, cause)), mask) => (mask.is_none() && cause.contains(RESIZE_THE_BAR), cause),
                (_, Some(mask)) => (false, format!("ZE_AFFINITY_MASK={mask} leaves it out")),
                _ => (false, "no driver took it; see dmesg, and update Intel's GPU driver".into()),
            };
            let text = format!("the Intel GPU at {} is not among the devices: {cause}", card.address());
            if is_fault { &mut self.problems } else { &mut self.warnings }.push(text);
        }
    }

    fn variable(&self, wanted: &str) -> Option<String> {
        self.variables.iter().find(|(name, value)| name == wanted && !value.is_empty()).map(|(_, value)| value.clone())
    }

    fn weigh_variables(&mut self) {
        let hierarchy = self.variable("ZE_FLAT_DEVICE_HIERARCHY");
        if let Some(value) = hierarchy.filter(|value| !["FLAT", "COMPOSITE", "COMBINED"].contains(&value.as_str())) {
            self.warnings
                .push(format!("the driver ignores ZE_FLAT_DEVICE_HIERARCHY={value}; use FLAT, COMPOSITE or COMBINED"));
        }
        let is_ours = |device: &str| {
            let index = device.split('.').next().unwrap_or_default();
            ["*", "gpu"].contains(&index) || index.parse().is_ok_and(|index: usize| index < self.devices.len().max(1))
        };
        let names_us = |term: &str| {
            let (backend, devices) = term.split_once(':').unwrap_or((term, "*"));
            ["level_zero", "ext_oneapi_level_zero", "*"].contains(&backend) && devices.split(',').any(is_ours)
        };
        let shuts_out = |selector: &String| {
            let terms: Vec<_> = selector.split(';').map(|term| term.trim().to_lowercase()).collect();
            terms.iter().any(|term| ["!level_zero:*", "!level_zero:gpu"].contains(&term.as_str()))
                || !(terms.iter().any(|term| names_us(term)) || terms.iter().all(|term| term.starts_with('!')))
        };
        if let Some(selector) = self.variable("ONEAPI_DEVICE_SELECTOR").filter(shuts_out) {
            self.warnings.push(format!(
                "with ONEAPI_DEVICE_SELECTOR={selector}, SYCL has no Level Zero device and Celerity does not use this backend; set it to level_zero:gpu"
            ));
        }
        if self.settings.backend == BackendChoice::Off {
            self.warnings.push("with CZE_BACKEND=off, Celerity does not use this backend; unset it".into());
        }
    }

    /// The first device of each driver.
    fn drivers(&self) -> Vec<&DeviceInfo> {
        let mut drivers: Vec<_> = self.devices.iter().map(|device| &device.info).collect();
        drivers.dedup_by_key(|info| info.driver);
        drivers
    }
}

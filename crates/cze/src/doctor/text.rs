//! The doctor's findings, for reading.

use super::{Device, Examination, api_version, driver_version, link_name};
use std::fmt;

const WITHOUT_FP64: &str = "no, so a kernel that uses `double` cannot run; use `float`, or have the compiler emulate it, \
                            slowly, with NEOReadDebugKeys=1 OverrideDefaultFP64Settings=1 IGC_EnableDPEmulation=1";

fn gibibytes(bytes: u64) -> String {
    format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30))
}

fn or_unknown(fact: Option<impl ToString>) -> String {
    fact.map_or("unknown".into(), |fact| fact.to_string())
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let info = &self.info;
        let [address, kernel_driver] = [&info.pci_address, &self.kernel_driver].map(|fact| or_unknown(fact.as_ref()));
        let (memory, limit) = (gibibytes(info.memory_bytes), gibibytes(info.max_allocation_bytes));
        let window = self.window_bytes.zip(self.has_resized_bar());
        let lines = [
            (
                "identity",
                format!(
                    "PCI {:04x}:{:04x}, UUID {}, driver {}",
                    info.vendor_id,
                    info.device_id,
                    self.uuid(),
                    info.driver
                ),
            ),
            ("place", format!("{address}, NUMA node {}, kernel driver {kernel_driver}", or_unknown(self.numa_node))),
            ("link", or_unknown(self.links.map(|links| links.map(link_name).join(", at best ")))),
            (
                "BAR",
                or_unknown(
                    window.map(|(bytes, whole)| {
                        format!("{} MiB, {}resized", bytes >> 20, if whole { "" } else { "not " })
                    }),
                ),
            ),
            (
                "engines",
                format!("{} compute and {} copy, on {} tile(s)", info.compute_engines, info.copy_engines, info.tiles),
            ),
            (
                "memory",
                format!(
                    "{memory}{}, allocation limit {limit}",
                    if info.integrated { " shared with the host" } else { "" }
                ),
            ),
            (
                "lists",
                match (info.in_order_lists, info.knows_driver_build()) {
                    (true, _) => "in-order",
                    (false, true) => "ordered by barriers, since the driver is old",
                    (false, false) => "ordered by barriers, since the driver tells no build",
                }
                .into(),
            ),
            ("FP64", if info.fp64 { "yes" } else { WITHOUT_FP64 }.into()),
            ("plain copy", or_unknown(self.copies.map(|works| if works { "works" } else { "FAILS" }))),
            ("copy kernel", self.why_no_kernel.as_ref().map_or("works".into(), |reason| format!("not used: {reason}"))),
            ("cost table", self.costs.clone()),
        ];
        writeln!(f, "\nDevice {}: {}", self.index, info.labelled_name())?;
        lines.iter().try_for_each(|(title, text)| writeln!(f, "  {title:<13}{text}"))
    }
}

impl fmt::Display for Examination {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "celerity-ze {}", env!("CARGO_PKG_VERSION"))?;
        writeln!(
            f,
            "Loader: {}, version {}",
            self.settings.loader.display(),
            or_unknown(celerity_ze::loader_version())
        )?;
        for info in self.drivers() {
            let full = or_unknown(info.full_driver_version.as_ref());
            writeln!(
                f,
                "Driver {}: version {}, API {}, full version {full}",
                info.driver,
                driver_version(info),
                api_version(info)
            )?;
        }
        self.devices.iter().try_for_each(|device| device.fmt(f))?;
        let pair = |(a, b, reason): &(_, _, Option<String>)| {
            format!("{a} and {b}: {}", reason.as_ref().map_or("yes".into(), |reason| format!("no, {reason}")))
        };
        let sections = [
            ("Peers", self.pairs.iter().map(pair).collect()),
            ("Variables", self.variables.iter().map(|(name, value)| format!("{name}={value}")).collect()),
            ("Warnings", self.warnings.clone()),
            ("Problems", self.problems.clone()),
        ];
        let mut sections = sections.iter().filter(|(_, lines)| !lines.is_empty());
        sections.try_for_each(|(title, lines)| writeln!(f, "\n{title}:\n  {}", lines.join("\n  ")))
    }
}

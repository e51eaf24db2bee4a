//! The doctor's findings, for programs.

use super::{Device, Examination, api_version, driver_version};
use celerity_ze::DeviceInfo;
use celerity_ze::machine::PcieLink;
use serde_json::{Value, json};

fn device(device: &Device) -> Value {
    let (info, link) = (&device.info, |link: PcieLink| json!({ "gt_per_s": link.gigatransfers, "width": link.width }));
    json!({
        "index": device.index,
        "name": info.name,
        "uuid": device.uuid(),
        "driver": info.driver,
        "integrated": info.integrated,
        "fp64": info.fp64,
        "tiles": info.tiles,
        "compute_engines": info.compute_engines,
        "copy_engines": info.copy_engines,
        "memory_bytes": info.memory_bytes,
        "max_allocation_bytes": info.max_allocation_bytes,
        "in_order_lists": info.in_order_lists,
        "copy_kernel": { "works": device.why_no_kernel.is_none(), "reason": device.why_no_kernel },
        "copies": device.copies,
        "costs": device.costs,
        "pci_address": info.pci_address,
        "link": device.links.map(|[now, _]| link(now)),
        "best_link": device.links.map(|[_, best]| link(best)),
        "window_bytes": device.window_bytes,
        "resizable_bar": device.has_resized_bar(),
        "numa_node": device.numa_node,
        "kernel_driver": device.kernel_driver,
    })
}

fn driver(info: &DeviceInfo) -> Value {
    json!({
        "index": info.driver,
        "version": driver_version(info),
        "api_version": api_version(info),
        "full_version": info.full_driver_version,
    })
}

impl Examination {
    pub(super) fn to_json(&self) -> Value {
        let pair = |(a, b, reason): &(_, _, Option<_>)| json!({ "devices": [a, b], "peers": reason.is_none(), "reason": reason });
        json!({
            "ok": self.problems.is_empty(),
            "version": env!("CARGO_PKG_VERSION"),
            "loader": { "library": self.settings.loader.to_string_lossy(), "version": celerity_ze::loader_version() },
            "drivers": Value::from_iter(self.drivers().into_iter().map(driver)),
            "devices": Value::from_iter(self.devices.iter().map(device)),
            "peers": Value::from_iter(self.pairs.iter().map(pair)),
            "environment": Value::from_iter(self.variables.iter().cloned()),
            "warnings": self.warnings,
            "problems": self.problems,
        })
    }
}

//! A backend's devices, and what the probes have found. Each probe runs once, when its answer is first needed.

use super::exit::{StartingUp, await_start_ups_at_exit};
use super::modules::Modules;
use super::peers::Peers;
use super::probe::Probe;
use crate::base::error::{Error, Result};
use crate::base::lock;
use crate::base::settings::Settings;
use crate::exec::{Options, Parking};
use crate::queue::Device;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};

/// Something that start-up met, and worked around if it could.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// Whether a GPU gave wrong bytes, hung or is missing. Otherwise copies are only slower.
    pub is_fault: bool,
    /// The cause, and the next step.
    pub text: String,
}

#[derive(Debug)]
pub(crate) struct Fleet {
    pub parking: Parking,
    pub settings: Settings,
    pub options: Options,
    pub(super) modules: Modules,
    pub(super) peers: Peers,
    pub devices: Vec<Arc<Device>>,
    health: Vec<OnceLock<Result<()>>>,
    in_use: Vec<AtomicBool>,
    findings: Mutex<Vec<Finding>>,
}

impl Fleet {
    pub fn new(devices: Vec<Arc<Device>>, settings: Settings, options: Options, findings: Vec<Finding>) -> Self {
        findings.iter().for_each(|finding| log::warn!("{}", finding.text));
        await_start_ups_at_exit(settings.timeout);
        Self {
            parking: Parking::new(settings.timeout),
            modules: Modules::new(devices.len()),
            peers: Peers::new(devices.len()),
            health: devices.iter().map(|_| OnceLock::new()).collect(),
            in_use: devices.iter().map(|_| false.into()).collect(),
            findings: Mutex::new(findings),
            devices,
            settings,
            options,
        }
    }

    /// Probes the device, and its links to those already in use. Later the program's kernels may be running, and a
    /// probe would have to wait behind them.
    pub fn take_into_use(&self, device: usize) {
        if !self.in_use[device].swap(true, SeqCst) {
            let _ = self.module(device);
            for other in (0..self.devices.len()).filter(|&other| self.in_use[other].load(SeqCst)) {
                self.obstacle(device, other);
            }
        }
    }

    /// Whether each of the device's engines moves bytes at all. A wedged one then costs one timeout, and no other
    /// device anything.
    pub fn health(&self, device: usize) -> Result<()> {
        let check = || {
            let _starting = StartingUp::now();
            Probe::new(self).check_device(device).inspect_err(|error: &Error| {
                let step = "look for a hang in dmesg, end other programs that use it, or reset it; ZE_AFFINITY_MASK can leave it out";
                self.note(true, format!("{} fails a plain copy: {error}; {step}", self.devices[device]));
            })
        };
        self.health[device].get_or_init(check).clone()
    }

    pub(super) fn note(&self, is_fault: bool, text: String) {
        log::warn!("{text}");
        lock(&self.findings).push(Finding { is_fault, text });
    }

    pub fn findings(&self) -> Vec<Finding> {
        lock(&self.findings).clone()
    }
}

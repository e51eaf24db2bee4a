//! A backend's devices, and what the probes have found. A probe runs when its answer is first needed.

use super::exit::{StartingUp, await_start_ups_at_exit};
use super::modules::Modules;
use super::peers::Peers;
use super::probe::Probe;
use super::verdict::Verdict;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::lock;
use crate::base::settings::Settings;
use crate::exec::{Depot, Options, Parking};
use crate::queue::Device;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

/// Something that start-up met, and worked around if it could.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// Whether a GPU gave wrong bytes, hung or is missing. Otherwise copies are only slower.
    pub is_fault: bool,
    /// The cause, and the next step.
    pub text: String,
}

/// What a probe is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Subject {
    Device(usize),
    Kernel(usize),
    Pair(usize, usize),
}

#[derive(Debug)]
pub(crate) struct Fleet {
    pub parking: Parking,
    pub settings: Settings,
    pub options: Options,
    pub(super) modules: Modules,
    pub(super) peers: Peers,
    pub devices: Arc<[Arc<Device>]>,
    pub depots: Arc<[Depot]>,
    health: Vec<Verdict<()>>,
    in_use: Vec<AtomicBool>,
    findings: Mutex<Vec<(Option<Subject>, Finding)>>,
}

impl Fleet {
    pub fn new(devices: Vec<Arc<Device>>, settings: Settings, options: Options, findings: Vec<Finding>) -> Self {
        findings.iter().for_each(|finding| log::warn!("{}", finding.text));
        await_start_ups_at_exit(settings.timeout);
        Self {
            parking: Parking::new(settings.timeout),
            modules: Modules::new(devices.len()),
            peers: Peers::new(devices.len()),
            health: devices.iter().map(|_| Verdict::default()).collect(),
            in_use: devices.iter().map(|_| false.into()).collect(),
            findings: Mutex::new(findings.into_iter().map(|finding| (None, finding)).collect()),
            depots: devices.iter().map(|_| Depot::default()).collect(),
            devices: devices.into(),
            settings,
            options,
        }
    }

    /// Probes the device and its links to those in use, as far as they have no verdict. Later the program's kernels may
    /// be running, and a probe would have to wait behind them.
    pub fn probe_for_use(&self, device: usize) {
        self.in_use[device].store(true, SeqCst);
        let _ = self.module(device);
        for other in (0..self.devices.len()).filter(|&other| self.in_use[other].load(SeqCst)) {
            self.obstacle(device, other);
        }
    }

    pub fn probe_on_first_use(&self, device: usize) {
        if !self.in_use[device].load(SeqCst) {
            self.probe_for_use(device);
        }
    }

    /// Whether each of the device's engines moves bytes at all. A wedged one then costs one timeout, and no other
    /// device anything.
    pub fn health(&self, device: usize) -> std::result::Result<&(), &Error> {
        self.health[device].get_or_probe(|| {
            self.refuse_if_stuck(&self.devices[device])?;
            let _starting = StartingUp::now();
            let outcome = Probe::new(self).check_device(device);
            let step = "look for a hang in dmesg, end other programs that use it, or reset it; ZE_AFFINITY_MASK can leave it out";
            let text = |error| format!("{} fails a plain copy: {error}; {step}", self.devices[device]);
            self.note(Subject::Device(device), outcome.as_ref().err().map(|error| Finding { is_fault: true, text: text(error) }));
            outcome
        })
    }

    /// Another probe would only queue up behind one that has not ended.
    pub(super) fn refuse_if_stuck(&self, device: &Device) -> Result<()> {
        if device.has_blocked_engine() {
            self.parking.sweep(usize::MAX);
        }
        match device.has_blocked_engine() {
            true => Err(Error::new(
                ErrorKind::Timeout,
                format!("an earlier check is still stuck on device {}", device.index),
            )),
            false => Ok(()),
        }
    }

    /// Replaces what an earlier probe of the same subject has found.
    pub(super) fn note(&self, subject: Subject, finding: Option<Finding>) {
        if let Some(finding) = &finding {
            log::warn!("{}", finding.text);
        }
        let mut findings = lock(&self.findings);
        findings.retain(|(earlier, _)| *earlier != Some(subject));
        findings.extend(finding.map(|finding| (Some(subject), finding)));
    }

    pub fn findings(&self) -> Vec<Finding> {
        lock(&self.findings).iter().map(|(_, finding)| finding.clone()).collect()
    }
}

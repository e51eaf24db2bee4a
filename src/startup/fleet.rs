//! A backend's devices, and what the probes have found. `health.rs`, `modules.rs` and `peers.rs` run those.

use super::exit::await_start_ups_at_exit;
use super::verdict::Verdict;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::lock;
use crate::base::settings::Settings;
use crate::exec::{Depot, Options, Parking};
use crate::queue::Device;
use crate::ze;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock, Weak};

/// Something that start-up met, and worked around if it could.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// Whether a GPU gave wrong bytes, hung or is missing. Otherwise copies are only slower.
    pub is_fault: bool,
    /// The cause, and the next step.
    pub text: String,
}

/// Where a link between two GPUs is probed. A bad one can reset a GPU, which is then lost to the process that tried it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum LinkProbes {
    /// In this process, each time.
    #[default]
    InProcess,
    /// By the program `cze`, unless the user's cache folder has a verdict.
    Isolated,
    /// By `cze` in any case, which replaces that verdict.
    Renewed,
}

/// What a probe is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Subject {
    Device(usize),
    Kernel(usize),
    Pair(usize, usize),
}

/// What is known of one device.
#[derive(Debug, Default)]
pub(super) struct Record {
    pub is_in_use: AtomicBool,
    pub health: Verdict<()>,
    pub module: Verdict<Arc<ze::Module>>,
    /// For each device before it, whether they are peers, and why a link that had passed was given up.
    pub links: Vec<(Verdict<()>, OnceLock<Error>)>,
}

#[derive(Debug)]
pub(crate) struct Fleet {
    pub parking: Parking,
    pub settings: Settings,
    pub options: Options,
    pub depots: Arc<[Depot]>,
    pub devices: Arc<[Arc<Device>]>,
    pub(super) link_probes: LinkProbes,
    /// By device.
    pub(super) records: Vec<Record>,
    /// Every module that exists, with its device.
    pub(super) built: Mutex<Vec<(usize, Weak<ze::Module>)>>,
    findings: Mutex<Vec<(Option<Subject>, Finding)>>,
}

impl Fleet {
    pub fn new(
        devices: Vec<Arc<Device>>,
        settings: Settings,
        options: Options,
        link_probes: LinkProbes,
        findings: Vec<Finding>,
    ) -> Self {
        findings.iter().for_each(|finding| log::warn!("{}", finding.text));
        await_start_ups_at_exit(settings.timeout);
        let record = |index| Record { links: (0..index).map(|_| Default::default()).collect(), ..Record::default() };
        Self {
            parking: Parking::new(settings.timeout),
            records: (0..devices.len()).map(record).collect(),
            built: Mutex::default(),
            findings: Mutex::new(findings.into_iter().map(|finding| (None, finding)).collect()),
            depots: devices.iter().map(|_| Depot::default()).collect(),
            devices: devices.into(),
            settings,
            options,
            link_probes,
        }
    }

    /// Another probe would only queue up behind one that has not ended.
    pub(super) fn refuse_if_stuck(&self, device: &Device) -> Result<()> {
        if device.has_blocked_engine() {
            self.parking.sweep(usize::MAX);
        }
        match device.has_blocked_engine() {
            true => Err(Error::new(
                ErrorKind::Timeout,
                format!("an earlier probe is still stuck on device {}", device.index),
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

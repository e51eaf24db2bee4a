//! Which devices may copy to each other, and why not.

use super::exit::StartingUp;
use super::fleet::{Finding, Fleet, Subject};
use super::probe::Probe;
use super::verdict::Verdict;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::settings::PeerPolicy;
use crate::queue::Device;

/// No pair is probed while checks are stuck on this many devices. That bounds the time that links which hang can cost.
const MOST_STUCK_DEVICES: usize = 3;

/// For each device and each one before it, whether they are peers.
#[derive(Debug)]
pub(super) struct Peers(Vec<Vec<Verdict<()>>>);

impl Peers {
    pub fn new(devices: usize) -> Self {
        Self((0..devices).map(|row| (0..row).map(|_| Verdict::default()).collect()).collect())
    }
}

impl Fleet {
    /// Why two devices are not peers.
    pub fn obstacle(&self, a: usize, b: usize) -> Option<&str> {
        let (a, b) = (&self.devices[a.min(b)], &self.devices[a.max(b)]);
        let verdict = self.peers.0[b.index].get(a.index)?.get_or_probe(|| {
            let _starting = StartingUp::now();
            self.rule_out(a, b).inspect_err(|error| log::info!("{a} and {b} are not peers: {error}"))?;
            if self.settings.peers == PeerPolicy::Force { Ok(()) } else { self.probe_pair(a, b) }
        });
        verdict.err().map(Error::message)
    }

    /// Fails if the pair needs no probe to be refused, or cannot have one now.
    fn rule_out(&self, a: &Device, b: &Device) -> Result<()> {
        if self.settings.peers == PeerPolicy::Off {
            return Err(Error::new(ErrorKind::NoPeerAccess, "peer access is switched off (CZE_PEERS=off)"));
        }
        if a.gpu.driver != b.gpu.driver {
            return Err(Error::new(ErrorKind::NoPeerAccess, "they belong to different drivers"));
        }
        if self.settings.peers == PeerPolicy::Check {
            // Older drivers answer the question of access by running a copy, which a wedged device would never end.
            for device in [a, b] {
                self.health(device.index).map_err(|error| {
                    error.clone().during(format_args!("device {} fails a plain copy", device.index))
                })?;
                self.refuse_if_stuck(device)?;
            }
            if self.devices.iter().filter(|device| self.refuse_if_stuck(device).is_err()).count() >= MOST_STUCK_DEVICES
            {
                return Err(Error::new(
                    ErrorKind::Timeout,
                    "other pairs' checks hung, and used up the time for checking",
                ));
            }
        }
        claimed(a, b)
    }

    fn probe_pair(&self, a: &Device, b: &Device) -> Result<()> {
        let outcome = Probe::new(self).check_pair(a.index, b.index).map_err(|error| {
            let text =
                format!("the driver claims peer access, but the check failed {error} (CZE_PEERS=off skips this check)");
            Error::new(error.kind(), text)
        });
        let finding = outcome.as_ref().err().map(|error| Finding {
            // A board that refuses the mapping is common, and harms no byte.
            is_fault: !matches!(error.kind(), ErrorKind::OutOfMemory | ErrorKind::NoPeerAccess),
            text: format!("{a} and {b} are not peers: {error}"),
        });
        self.note(Subject::Pair(a.index, b.index), finding);
        outcome
    }
}

/// Celerity runs a peer copy on either device, so access must go both ways.
fn claimed(a: &Device, b: &Device) -> Result<()> {
    let refuse = |reason: String| Err(Error::new(ErrorKind::NoPeerAccess, reason));
    let reaches =
        |from: &Device, to: &Device| from.gpu.raw.can_access(to.gpu.raw).map_err(|failure| from.blame(failure));
    match (reaches(a, b)?, reaches(b, a)?) {
        (true, true) => Ok(()),
        (false, false) => refuse("the driver reports no peer access in either direction".into()),
        (a_reaches_b, _) => {
            let (from, to) = if a_reaches_b { (a.index, b.index) } else { (b.index, a.index) };
            refuse(format!("the driver reports peer access only from device {from} to device {to}"))
        }
    }
}

//! Which devices may copy to each other directly, and why not.

use super::exit::StartingUp;
use super::fleet::{Finding, Fleet, LinkProbes, Subject};
use super::link_cache::{LinkVerdict, Slot, uuid_of};
use super::link_process::{self, TRYING};
use super::probe::Probe;
use super::verdict::{Verdict, may_pass};
use crate::base::error::{Error, ErrorKind, Result, no_peer_access};
use crate::base::settings::PeerPolicy;
use crate::queue::Device;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;

/// No pair is probed while probes are stuck on this many devices. That bounds the time that links which hang can cost.
const MOST_STUCK_DEVICES: usize = 3;

impl Fleet {
    /// Probes the device and its links to those in use, as far as they have no verdict. Later the program's kernels may
    /// be running, and a probe would have to wait behind them.
    pub fn probe_for_use(&self, device: usize) {
        self.records[device].is_in_use.store(true, SeqCst);
        let _ = self.module(device);
        let _ = self.health(device);
        for other in (0..self.devices.len()).filter(|&other| self.records[other].is_in_use.load(SeqCst)) {
            self.obstacle(device, other);
        }
    }

    /// Why two devices are not peers. It probes them if they have no verdict.
    pub fn obstacle(&self, a: usize, b: usize) -> Option<&str> {
        let (verdict, given_up) = self.link(a, b)?;
        let (a, b) = (&self.devices[a.min(b)], &self.devices[a.max(b)]);
        let verdict = verdict.get_or_probe(|| {
            let _starting = StartingUp::now();
            let verdict = self.rule_out(a, b).and_then(|()| self.judge(a, b));
            let (why, is_fault) = match verdict.inspect_err(|error| log::info!("{a} and {b} are not peers: {error}"))? {
                LinkVerdict::Peers => {
                    log::info!("{a} and {b} are peers");
                    self.note(Subject::Pair(a.index, b.index), None);
                    return Ok(());
                }
                LinkVerdict::Absent(why) => {
                    return no_peer_access(why).inspect_err(|why| log::info!("{a} and {b} are not peers: {why}"));
                }
                LinkVerdict::Failed(Finding { is_fault, text }) => (text, is_fault),
            };
            self.note(
                Subject::Pair(a.index, b.index),
                Some(Finding { is_fault, text: format!("{a} and {b} are not peers: {why}") }),
            );
            no_peer_access(why)
        });
        verdict.err().or(given_up.get()).map(Error::message)
    }

    /// Like [`Self::obstacle`], and probes nothing.
    pub fn known_obstacle(&self, a: usize, b: usize) -> Option<&str> {
        let (verdict, given_up) = self.link(a, b)?;
        match verdict.known() {
            Some(verdict) => verdict.as_ref().err().or(given_up.get()).map(Error::message),
            None => Some("their link has not been probed"),
        }
    }

    /// For a link that has passed its probe, and then refuses a copy.
    pub fn give_up_link(&self, a: usize, b: usize, refusal: Error) {
        let why = refusal.first_cause().during("the driver has refused to map an allocation");
        if self.link(a, b).is_some_and(|(_, given_up)| given_up.set(why.clone()).is_ok()) {
            let text = format!("{} and {} copy through the host from now on: {why}", self.devices[a], self.devices[b]);
            self.note(Subject::Pair(a.min(b), a.max(b)), Some(Finding { is_fault: false, text }));
        }
    }

    fn link(&self, a: usize, b: usize) -> Option<&(Verdict<()>, OnceLock<Error>)> {
        self.records[a.max(b)].links.get(a.min(b))
    }

    /// Fails if the pair needs no probe to be refused, or cannot have one now.
    fn rule_out(&self, a: &Device, b: &Device) -> Result<()> {
        match self.settings.peers {
            PeerPolicy::Off => return no_peer_access("peer access is switched off (CZE_PEERS=off)".into()),
            _ if a.gpu.driver != b.gpu.driver => return no_peer_access("they belong to different drivers".into()),
            PeerPolicy::Force => return Ok(()),
            PeerPolicy::Check => {}
        }
        for device in [a, b] {
            let fails =
                |error: &Error| error.clone().during(format_args!("device {} fails a plain copy", device.index));
            self.health(device.index).map_err(fails)?;
            self.refuse_if_stuck(device)?;
            // The kernel may yet pass its probe, and would then cross a link on which it was never tried.
            self.module(device.index).err().filter(|error| may_pass(error)).cloned().map_or(Ok(()), Err)?;
        }
        match self.devices.iter().filter(|device| self.refuse_if_stuck(device).is_err()).count() < MOST_STUCK_DEVICES {
            true => Ok(()),
            false => Err(Error::new(ErrorKind::Timeout, "other pairs' probes hung, and used up the time for probing")),
        }
    }

    fn judge(&self, a: &Device, b: &Device) -> Result<LinkVerdict> {
        if self.settings.peers == PeerPolicy::Force {
            return claim(a, b);
        }
        if self.link_probes == LinkProbes::InProcess {
            return self.probe_here(a, b, false).inspect_err(|error| {
                let text = format!("{a} and {b} are not peers for now: {error}");
                self.note(
                    Subject::Pair(a.index, b.index),
                    Some(Finding { is_fault: error.kind() == ErrorKind::Timeout, text }),
                );
            });
        }
        let slot = Slot::of(&self.settings.sysroot, [a, b]);
        let kept = slot.as_ref().filter(|_| self.link_probes == LinkProbes::Isolated).and_then(Slot::read);
        let verdict = kept.unwrap_or_else(|| {
            log::info!("probing the link between {a} and {b} in a process of its own");
            let verdict = link_process::probe([a, b], self.settings.timeout);
            let verdict = verdict.inspect(|verdict| slot.into_iter().for_each(|slot| slot.write(verdict)));
            verdict.unwrap_or_else(|why| {
                LinkVerdict::Failed(Finding {
                    is_fault: false,
                    text: format!("their link was not probed, since {why}"),
                })
            })
        });
        // Older drivers answer this question by running a copy, so it is safe only now.
        if matches!(verdict, LinkVerdict::Peers) { claim(a, b) } else { Ok(verdict) }
    }

    /// An error is one that may pass.
    fn probe_here(&self, a: &Device, b: &Device, is_for_keeps: bool) -> Result<LinkVerdict> {
        if let absent @ LinkVerdict::Absent(_) = claim(a, b)? {
            return Ok(absent);
        }
        let Err(error) = Probe::new(self).check_pair(a.index, b.index, is_for_keeps) else {
            return Ok(LinkVerdict::Peers);
        };
        let error = error.during("the driver claims peer access, but the probe failed");
        // Both devices have just made their own copies in time, so a link that hangs is not worth another process.
        if may_pass(&error) && !(is_for_keeps && error.kind() == ErrorKind::Timeout) {
            return Err(error);
        }
        // A board that refuses the mapping is common, and harms no byte.
        Ok(LinkVerdict::Failed(Finding { is_fault: error.kind() != ErrorKind::NoPeerAccess, text: error.to_string() }))
    }

    /// The other end of [`link_process::probe`].
    pub fn serve_link_probe(&self, uuids: [&str; 2], mut tell: impl FnMut(&str)) {
        let mut probe = || {
            let [a, b] = uuids.map(|uuid| self.devices.iter().find(|device| uuid_of(device) == uuid));
            let (a, b) = a.zip(b).ok_or_else(|| Error::new(ErrorKind::NoDevice, "`cze` does not see both devices"))?;
            self.rule_out(a, b)?;
            tell(TRYING);
            self.probe_here(a, b, true).or_else(|error| match may_pass(&error) {
                true => Err(error),
                false => Ok(LinkVerdict::Failed(Finding { is_fault: true, text: error.to_string() })),
            })
        };
        let answer = probe().map_err(|error| error.to_string());
        tell(&serde_json::to_string(&answer).expect("it holds only text"));
    }
}

/// Celerity runs a peer copy on either device, so access must go both ways.
fn claim(a: &Device, b: &Device) -> Result<LinkVerdict> {
    let reaches =
        |from: &Device, to: &Device| from.gpu.raw.can_access(to.gpu.raw).map_err(|failure| from.blame(failure));
    Ok(match (reaches(a, b)?, reaches(b, a)?) {
        (true, true) => LinkVerdict::Peers,
        (false, false) => LinkVerdict::Absent("the driver reports no peer access in either direction".into()),
        (a_reaches_b, _) => {
            let (from, to) = if a_reaches_b { (a.index, b.index) } else { (b.index, a.index) };
            LinkVerdict::Absent(format!("the driver reports peer access only from device {from} to device {to}"))
        }
    })
}

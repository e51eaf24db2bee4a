//! Which devices may copy to each other, and why not.

use super::Fleet;
use super::exit::StartingUp;
use super::probe::Probe;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::lock;
use crate::base::settings::PeerPolicy;
use crate::base::words::Engine;
use crate::queue::Device;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

/// The pairs that fail their check may take this many timeouts in all. The rest are then not offered.
const TIMEOUTS_IN_ALL: u32 = 3;

#[derive(Debug)]
pub(super) struct Peers {
    /// For each device and each one before it: nothing if they are peers, else the reason.
    obstacles: Vec<Vec<OnceLock<Option<String>>>>,
    /// Held during a check, so that one runs at a time.
    time_lost: Mutex<Duration>,
}

impl Peers {
    pub fn new(devices: usize) -> Self {
        Self { obstacles: (0..devices).map(|row| vec![OnceLock::new(); row]).collect(), time_lost: Mutex::default() }
    }
}

impl Fleet {
    /// Why two devices are not peers.
    pub fn obstacle(&self, a: usize, b: usize) -> Option<&str> {
        let (a, b) = (a.min(b), a.max(b));
        self.peers.obstacles[b]
            .get(a)?
            .get_or_init(|| self.examine(&self.devices[a], &self.devices[b]).err())
            .as_deref()
    }

    fn examine(&self, a: &Device, b: &Device) -> std::result::Result<(), String> {
        let _starting = StartingUp::now();
        let plainly = |obstacle: String| {
            log::info!("{a} and {b} are not peers: {obstacle}");
            obstacle
        };
        if self.settings.peers == PeerPolicy::Off {
            return Err(plainly("peer access is switched off (CZE_PEERS=off)".into()));
        }
        if a.gpu.driver != b.gpu.driver {
            return Err(plainly("they belong to different drivers".into()));
        }
        // Older drivers answer the next question by running a copy, which a wedged device would never end.
        for device in [a, b].into_iter().filter(|_| self.settings.peers == PeerPolicy::Check) {
            self.health(device.index)
                .map_err(|error| plainly(format!("device {} fails a plain copy: {error}", device.index)))?;
        }
        claimed(a, b).map_err(|error| plainly(error.to_string()))?;
        if self.settings.peers == PeerPolicy::Force {
            return Ok(());
        }
        let mut time_lost = lock(&self.peers.time_lost);
        if *time_lost >= self.settings.timeout * TIMEOUTS_IN_ALL {
            return Err(plainly("other pairs' checks hung, and used up the time for checking".into()));
        }
        self.parking.sweep(usize::MAX);
        if let Some(stuck) =
            [a, b].into_iter().find(|device| Engine::ALL.iter().any(|&engine| device.is_blocked(engine)))
        {
            return Err(plainly(format!("another pair's check is stuck on device {}", stuck.index)));
        }
        let start = Instant::now();
        Probe::new(self).check_pair(a.index, b.index).map_err(|error| {
            *time_lost += start.elapsed();
            let obstacle =
                format!("the driver claims peer access, but the check failed {error} (CZE_PEERS=off skips this check)");
            // A board that refuses the mapping is common, and harms no byte.
            let is_fault = !matches!(error.kind(), ErrorKind::OutOfMemory | ErrorKind::NoPeerAccess);
            self.note(is_fault, format!("{a} and {b} are not peers: {obstacle}"));
            obstacle
        })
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

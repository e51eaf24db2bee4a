//! Which devices may copy to each other, and why not.

use crate::device::Device;
use crate::trial::Rig;
use crate::{Error, ErrorKind, PeerPolicy, Result, ze};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The pairs that fail their check may take this many timeouts in all. The rest are then not offered.
const TIMEOUTS_IN_ALL: u32 = 3;

/// For each pair, nothing if they are peers, else the reason.
#[derive(Debug)]
pub(crate) struct Peers(Vec<Vec<Option<String>>>);

impl Peers {
    pub fn find(
        devices: &[Arc<Device>],
        modules: &[Option<&Arc<ze::Module>>],
        policy: PeerPolicy,
        timeout: Duration,
        rig: &mut Rig,
    ) -> Self {
        let mut obstacles = vec![vec![None; devices.len()]; devices.len()];
        let mut time_lost = Duration::ZERO;
        for (a, b) in (0..devices.len()).flat_map(|a| (a + 1..devices.len()).map(move |b| (a, b))) {
            let (level, obstacle) = match claimed(&devices[a], &devices[b], policy) {
                Err(error) => (log::Level::Info, error.to_string()),
                Ok(()) if policy == PeerPolicy::Force => continue,
                Ok(()) if time_lost >= timeout * TIMEOUTS_IN_ALL => {
                    (log::Level::Warn, "other pairs' checks hung, and used up the time for checking".into())
                }
                Ok(()) => {
                    let start = Instant::now();
                    let Err(error) = rig.check_pair([(a, modules[a]), (b, modules[b])]) else { continue };
                    time_lost += start.elapsed();
                    let step = "CZE_PEERS=off skips this check";
                    (
                        log::Level::Warn,
                        format!("the driver claims peer access, but the pattern check failed {error} ({step})"),
                    )
                }
            };
            log::log!(level, "{} and {} are not peers: {obstacle}", devices[a], devices[b]);
            obstacles[b][a] = Some(obstacle.clone());
            obstacles[a][b] = Some(obstacle);
        }
        Self(obstacles)
    }

    pub fn obstacle(&self, a: usize, b: usize) -> Option<&str> {
        self.0[a][b].as_deref()
    }
}

/// Celerity runs a peer copy on either device, so access must go both ways.
fn claimed(a: &Device, b: &Device, policy: PeerPolicy) -> Result<()> {
    let refuse = |reason: String| Err(Error::new(ErrorKind::NoPeerAccess, reason));
    if policy == PeerPolicy::Off {
        return refuse("peer access is switched off (CZE_PEERS=off)".into());
    }
    if a.gpu.driver != b.gpu.driver {
        return refuse("they belong to different drivers".into());
    }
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

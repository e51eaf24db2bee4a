//! Closes channels in bounded time, without ever destroying a list under running commands.

use super::channel::Channel;
use crate::base::error::{ErrorKind, Result};
use crate::base::{lock, process, try_lock};
use crate::queue::Timeline;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// How many parked channels are looked at in passing. All of them would make opening and closing lanes quadratic.
const SWEPT_IN_PASSING: usize = 2;

/// Holds the channels that were closed while their device was stuck.
#[derive(Debug)]
pub(crate) struct Parking {
    channels: Mutex<VecDeque<Channel>>,
    /// For each device, when a channel last used up its time in closing.
    timeouts: Mutex<HashMap<usize, Instant>>,
    timeout: Duration,
}

/// Waits for as long as each step takes less than `patience`. `Ok` means that the channel may be destroyed.
fn drain(channel: &mut Channel, patience: Duration) -> Result<()> {
    let (fenced, timeline) = (channel.fence(), &channel.timeline);
    while let Some(oldest) = timeline.oldest_event() {
        if !oldest.see_commands_end(if fenced.is_ok() { patience } else { Duration::ZERO }) {
            if timeline.is_over() {
                break;
            }
            fenced.clone()?;
            oldest.wait_for(Duration::ZERO)?;
        }
    }
    Ok(())
}

impl Parking {
    pub fn new(timeout: Duration) -> Self {
        Self { channels: Mutex::default(), timeouts: Mutex::default(), timeout }
    }

    /// Destroys the channel once it is idle, or parks it if it stops making progress.
    pub fn close(&self, mut channel: Channel) {
        if process::is_forked_child() {
            return std::mem::forget(channel);
        }
        self.sweep_in_passing();
        // A device that has just cost one timeout must not cost another for each of its lanes.
        let device = channel.timeline.device.index;
        let stuck = lock(&self.timeouts).get(&device).is_some_and(|when| when.elapsed() < self.timeout);
        if let Err(error) = drain(&mut channel, if stuck { Duration::ZERO } else { self.timeout }) {
            if !stuck && error.kind() == ErrorKind::Timeout {
                lock(&self.timeouts).insert(device, Instant::now());
            }
            if error.kind() != ErrorKind::TornDown {
                log::warn!(
                    "a lane was closed with copies pending, and keeps its driver objects until they end: {error}"
                );
            }
            lock(&self.channels).push_back(channel);
        }
    }

    /// Like [`Self::close`], for a channel that has had its time already.
    pub fn close_now(&self, mut channel: Channel) {
        if drain(&mut channel, Duration::ZERO).is_err() {
            lock(&self.channels).push_back(channel);
        }
    }

    pub fn sweep_in_passing(&self) {
        self.sweep(SWEPT_IN_PASSING);
    }

    /// Destroys those of the next `most` parked channels that have become idle.
    pub fn sweep(&self, most: usize) {
        let Some(mut channels) = try_lock(&self.channels) else { return };
        for _ in 0..most.min(channels.len()) {
            let stuck = channels.pop_front().filter(|channel| !channel.timeline.is_over());
            channels.extend(stuck);
        }
    }

    pub fn len(&self) -> usize {
        lock(&self.channels).len()
    }

    /// None, if another thread is at them.
    pub fn timelines(&self) -> Vec<Arc<Timeline>> {
        try_lock(&self.channels)
            .map(|channels| channels.iter().map(|channel| channel.timeline.clone()).collect())
            .unwrap_or_default()
    }

    /// Gives the parked channels one more timeout between them, and leaks what is still stuck then. Returns whether there
    /// was nothing to leak.
    pub fn clear(&mut self) -> bool {
        let (mut channels, start) = (std::mem::take(&mut *lock(&self.channels)), Instant::now());
        channels.retain_mut(|channel| drain(channel, self.timeout.saturating_sub(start.elapsed())).is_err());
        let idle = channels.is_empty();
        channels.into_iter().for_each(std::mem::forget);
        idle
    }
}

impl Drop for Parking {
    fn drop(&mut self) {
        if process::is_forked_child() {
            std::mem::forget(std::mem::take(&mut self.channels));
        }
        self.clear();
    }
}

//! Closes streams in bounded time, without ever destroying a list under running commands.

use super::Stream;
use crate::{ErrorKind, Result, lock, ze};
use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// Holds the streams that were closed while their device was stuck.
#[derive(Debug)]
pub(crate) struct Parking {
    streams: Mutex<Vec<Stream>>,
    /// For each device, when a stream last used up its time in closing.
    timeouts: Mutex<HashMap<usize, Instant>>,
    timeout: Duration,
}

impl Stream {
    /// Waits for as long as each request takes less than `patience`. `Ok` means that the device is done with it.
    pub fn drain(&mut self, patience: Duration) -> Result<()> {
        let drained = self.fence().and_then(|()| {
            while let Some(oldest) = self.pending.retire()? {
                oldest.wait(patience)?;
            }
            Ok(())
        });
        // A device counts as lost if any of its engines hung. Destroying our list waits for ours, which ends by itself
        // unless it waits for another's event.
        let can_end = || self.pending.retired() >= self.independent_after && !self.pending.depends_on_others();
        if self.pending.device.alive().is_err() && can_end() { Ok(()) } else { drained }
    }
}

impl Parking {
    pub fn new(timeout: Duration) -> Self {
        Self { streams: Mutex::default(), timeouts: Mutex::default(), timeout }
    }

    /// Destroys the stream once it is idle, or parks it if it stops making progress.
    pub fn close(&self, mut stream: Stream) {
        if ze::process::is_forked_child() {
            return std::mem::forget(stream);
        }
        self.sweep();
        // A device that has just cost one timeout must not cost another for each of its lanes.
        let device = stream.pending.device.index;
        let stuck = lock(&self.timeouts).get(&device).is_some_and(|when| when.elapsed() < self.timeout);
        if let Err(error) = stream.drain(if stuck { Duration::ZERO } else { self.timeout }) {
            if !stuck && error.kind() == ErrorKind::Timeout {
                lock(&self.timeouts).insert(device, Instant::now());
            }
            if error.kind() != ErrorKind::TornDown {
                log::warn!(
                    "a lane was closed with copies pending, and keeps its driver objects until they end: {error}"
                );
            }
            lock(&self.streams).push(stream);
        }
    }

    /// Like [`Self::close`], for a stream that has had its time already.
    pub fn close_now(&self, mut stream: Stream) {
        if stream.drain(Duration::ZERO).is_err() {
            lock(&self.streams).push(stream);
        }
    }

    /// Destroys the parked streams that have become idle. It never waits, so it appends nothing.
    pub fn sweep(&self) {
        if let Ok(mut streams) = self.streams.try_lock() {
            streams.retain_mut(|stream| stream.unfenced.is_some() || stream.drain(Duration::ZERO).is_err());
        }
    }

    /// Gives the parked streams one more timeout between them, and leaks what is still stuck then. Returns whether
    /// there was nothing to leak.
    pub fn clear(&mut self) -> bool {
        let (mut streams, start) = (std::mem::take(&mut *lock(&self.streams)), Instant::now());
        streams.retain_mut(|stream| stream.drain(self.timeout.saturating_sub(start.elapsed())).is_err());
        let idle = streams.is_empty();
        streams.into_iter().for_each(std::mem::forget);
        idle
    }
}

impl Drop for Parking {
    fn drop(&mut self) {
        if ze::process::is_forked_child() {
            std::mem::forget(std::mem::take(&mut self.streams));
        }
        self.clear();
    }
}

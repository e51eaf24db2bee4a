//! What a backend has done so far.

use crate::event::Summary;
use crate::{Strategy, lock, ze};
use std::fmt;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// From where to where a copy goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Direction {
    HostToDevice,
    DeviceToHost,
    WithinDevice,
    BetweenDevices,
    /// Also counts requests with nothing to copy.
    HostToHost,
}

impl Direction {
    /// Every direction, in the order in which counters list them.
    pub const ALL: [Self; 5] =
        [Self::HostToDevice, Self::DeviceToHost, Self::WithinDevice, Self::BetweenDevices, Self::HostToHost];

    /// The name in logs and counters.
    pub fn name(self) -> &'static str {
        ["host-to-device", "device-to-host", "within-device", "device-to-peer", "host-to-host"][self as usize]
    }
}

/// Why a request did not get the strategy that suits its shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fallback {
    /// One side was not allocated by the lane's driver, so it went by rows.
    OrdinaryMemory,
    /// The kernel failed to build or failed its check, so it went by native calls.
    NoKernel,
    /// There was no pinned memory for the box table, so it went by native calls.
    NoTableMemory,
    /// A box was too large for one region copy, so it was split.
    DriverLimit,
}

impl Fallback {
    /// Every reason, in the order in which counters list them.
    pub const ALL: [Self; 4] = [Self::OrdinaryMemory, Self::NoKernel, Self::NoTableMemory, Self::DriverLimit];

    /// The reason in words.
    pub fn reason(self) -> &'static str {
        [
            "the driver did not allocate the host memory",
            "the copy kernel is not available",
            "there was no memory for the box table",
            "a box exceeded the driver's limits",
        ][self as usize]
    }
}

/// A snapshot of a backend's counters. Only accepted requests count, and the start-up checks do not.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Requests, by [`Direction`] and [`Strategy`].
    pub requests: [[u64; 4]; 5],
    /// Bytes, likewise.
    pub bytes: [[u64; 4]; 5],
    /// Requests, by [`Fallback`].
    pub fallbacks: [u64; 4],
    /// Copy and kernel commands sent to the driver.
    pub commands: u64,
    /// Contiguous runs: the commands that copying row by row would have sent.
    pub runs: u64,
    /// The most events that the lanes' pools have held at once.
    pub peak_events: u64,
}

impl fmt::Display for Counters {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{:<16}{:<10}{:>12}{:>18}", "direction", "strategy", "requests", "bytes")?;
        for direction in Direction::ALL {
            for strategy in Strategy::ALL {
                let [requests, bytes] =
                    [self.requests, self.bytes].map(|table| table[direction as usize][strategy as usize]);
                if requests > 0 {
                    writeln!(f, "{:<16}{:<10}{requests:>12}{bytes:>18}", direction.name(), strategy.name())?;
                }
            }
        }
        for (fallback, count) in Fallback::ALL.iter().zip(self.fallbacks).filter(|(_, count)| *count > 0) {
            writeln!(f, "fallbacks: {count}, because {}", fallback.reason())?;
        }
        write!(f, "commands: {} (row by row: {}); peak events: {}", self.commands, self.runs, self.peak_events)
    }
}

/// The live counters.
#[derive(Debug, Default)]
pub(crate) struct Tally {
    requests: [[AtomicU64; 4]; 5],
    bytes: [[AtomicU64; 4]; 5],
    fallbacks: [AtomicU64; 4],
    /// Both count what exceeds one per request, so that a plain copy has two atomics fewer to update.
    extra_commands: AtomicU64,
    extra_runs: AtomicU64,
    events: AtomicU64,
    peak_events: AtomicU64,
}

impl Tally {
    pub fn add_request(&self, summary: &Summary, commands: u64, fallback: Option<Fallback>) {
        let (direction, strategy) = (summary.direction as usize, summary.strategy as usize);
        self.requests[direction][strategy].fetch_add(1, Relaxed);
        self.bytes[direction][strategy].fetch_add(summary.shape.bytes, Relaxed);
        for (extra, count) in [(&self.extra_commands, commands), (&self.extra_runs, summary.shape.runs)] {
            if count != 1 {
                extra.fetch_add(count.wrapping_sub(1), Relaxed);
            }
        }
        self.add_fallback(fallback);
    }

    /// Counts a part of a request, which is then added with no commands of its own.
    pub fn add_step(&self, commands: u64, fallback: Option<Fallback>) {
        self.extra_commands.fetch_add(commands, Relaxed);
        self.add_fallback(fallback);
    }

    fn add_fallback(&self, fallback: Option<Fallback>) {
        if let Some(fallback) = fallback {
            self.fallbacks[fallback as usize].fetch_add(1, Relaxed);
        }
    }

    pub fn add_events(&self, count: usize) {
        self.peak_events.fetch_max(self.events.fetch_add(count as u64, Relaxed) + count as u64, Relaxed);
    }

    pub fn remove_events(&self, count: usize) {
        self.events.fetch_sub(count as u64, Relaxed);
    }

    pub fn snapshot(&self) -> Counters {
        let row = |row: &[AtomicU64; 4]| row.each_ref().map(|counter| counter.load(Relaxed));
        // Read before the requests, so that an empty request's -1 never shows without its +1.
        let [commands, runs] = [&self.extra_commands, &self.extra_runs].map(|extra| extra.load(Relaxed));
        let requests = self.requests.each_ref().map(row);
        let total: u64 = requests.as_flattened().iter().sum();
        Counters {
            requests,
            bytes: self.bytes.each_ref().map(row),
            fallbacks: row(&self.fallbacks),
            commands: total.wrapping_add(commands),
            runs: total.wrapping_add(runs),
            peak_events: self.peak_events.load(Relaxed),
        }
    }

    /// Has the counters printed when the process exits, whether or not the backend is destroyed by then.
    pub fn print_at_exit(self: &Arc<Self>) {
        static TALLIES: Mutex<Vec<Arc<Tally>>> = Mutex::new(Vec::new());
        extern "C" fn print() {
            if !ze::process::is_forked_child() {
                for tally in lock(&TALLIES).iter() {
                    let _ = writeln!(std::io::stderr(), "celerity-ze statistics\n{}", tally.snapshot());
                }
            }
        }
        let mut tallies = lock(&TALLIES);
        if tallies.is_empty() {
            // SAFETY: `print` does not unwind, and glibc runs it before it unloads this library.
            unsafe { libc::atexit(print) };
        }
        tallies.push(self.clone());
    }
}

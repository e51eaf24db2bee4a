//! What a backend has done so far.

use super::words::{Direction, Fallback, Strategy, Summary, Way};
use super::{lock, lock_or_give_up, process};
use std::fmt;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// Each class of the histogram ends at sixteen times the size of the one before.
const SIZE_CLASSES: [&str; 8] = ["16 B", "256 B", "4 KiB", "64 KiB", "1 MiB", "16 MiB", "256 MiB", "more"];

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
    /// Copy and kernel commands that the library sent to the driver. The caller sent one more for each of
    /// [`Self::handed_back`].
    pub commands: u64,
    /// Contiguous runs: the commands that copying row by row would have sent. Those that were handed over count too.
    pub runs: u64,
    /// The most events that the lanes' pools have held at once.
    pub peak_events: u64,
    /// Requests, by [`Engine`](crate::Engine). Those that were handed over count for neither.
    pub engines: [u64; 2],
    /// Requests that two peers packed and unpacked.
    pub relayed: u64,
    /// Requests that the CPU packed or unpacked.
    pub staged: u64,
    /// Requests between GPUs that went through pinned memory.
    pub through_host: u64,
    /// Requests that were handed over to the caller's queue.
    pub handed_back: u64,
    /// Requests by size: under 16 bytes, under 256, and so on by sixteen; the last has the rest.
    pub sizes: [u64; 8],
    /// The time spent in submitting. Like the next, it is measured only under `CZE_STATS` or `CZE_TRACE`.
    pub submit_ns: u64,
    /// The time from each submission until the request was seen to end, summed.
    pub pending_ns: u64,
    /// The requests' device times, summed, if the backend profiles.
    pub device_ns: u64,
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
        // A run that was handed over costs the caller's queue one command.
        let commands = self.commands + self.handed_back;
        writeln!(f, "commands: {commands} (row by row: {}); peak events: {}", self.runs, self.peak_events)?;
        let Self { engines: [compute, copy], relayed, staged, through_host, handed_back, .. } = self;
        writeln!(
            f,
            "engines: compute {compute}, copy {copy}; relayed {relayed}, staged {staged}, through the host {through_host}, handed over {handed_back}"
        )?;
        let classes = SIZE_CLASSES.iter().zip(self.sizes).filter(|(_, count)| *count > 0);
        let classes =
            classes.map(|(&end, count)| format!("{count} {}{end}", if end == "more" { "of " } else { "under " }));
        writeln!(f, "sizes: {}", classes.collect::<Vec<_>>().join(", "))?;
        let [submit, pending, device] = [self.submit_ns, self.pending_ns, self.device_ns].map(|time| time as f64 / 1e6);
        write!(f, "times: {submit:.3} ms submitting, {pending:.3} ms until seen done")?;
        if self.device_ns > 0 { write!(f, ", {device:.3} ms on the devices") } else { Ok(()) }
    }
}

/// The live counters.
#[derive(Debug, Default)]
pub(crate) struct Tally {
    counters: Mutex<Counters>,
    /// What the lanes' pools hold now.
    events: AtomicU64,
    /// Polls add to these, and must not wait for the lock.
    pending_ns: AtomicU64,
    device_ns: AtomicU64,
}

impl Tally {
    pub fn add_request(&self, summary: &Summary, commands: u64, fallback: Option<Fallback>) {
        let Summary { direction, shape, strategy, engine, way } = *summary;
        let mut counters = lock(&self.counters);
        counters.requests[direction as usize][strategy as usize] += 1;
        counters.bytes[direction as usize][strategy as usize] += shape.bytes;
        counters.commands += commands;
        counters.runs += shape.runs;
        counters.sizes[(shape.bytes.max(1).ilog2() as usize / 4).min(SIZE_CLASSES.len() - 1)] += 1;
        match way {
            Way::Direct => {}
            Way::Relayed => counters.relayed += 1,
            Way::Staged => counters.staged += 1,
            Way::ThroughHost => counters.through_host += 1,
            Way::Handed => counters.handed_back += 1,
        }
        if way != Way::Handed {
            counters.engines[engine as usize] += 1;
        }
        if let Some(fallback) = fallback {
            counters.fallbacks[fallback as usize] += 1;
        }
    }

    pub fn add_submit_time(&self, nanoseconds: u64) {
        lock(&self.counters).submit_ns += nanoseconds;
    }

    pub fn add_end(&self, pending_ns: u64, device_ns: u64) {
        self.pending_ns.fetch_add(pending_ns, Relaxed);
        self.device_ns.fetch_add(device_ns, Relaxed);
    }

    pub fn add_events(&self, count: usize) {
        let held = self.events.fetch_add(count as u64, Relaxed) + count as u64;
        let mut counters = lock(&self.counters);
        counters.peak_events = counters.peak_events.max(held);
    }

    pub fn remove_events(&self, count: usize) {
        self.events.fetch_sub(count as u64, Relaxed);
    }

    pub fn snapshot(&self) -> Counters {
        let counters = lock_or_give_up(&self.counters).map(|counters| counters.clone()).unwrap_or_default();
        Counters { pending_ns: self.pending_ns.load(Relaxed), device_ns: self.device_ns.load(Relaxed), ..counters }
    }

    /// Has the counters printed when the process exits, whether or not the backend is destroyed by then.
    pub fn print_at_exit(self: &Arc<Self>) {
        static TALLIES: Mutex<Vec<Arc<Tally>>> = Mutex::new(Vec::new());
        extern "C" fn print() {
            if !process::is_forked_child() {
                let rank = process::mpi_rank().map(|rank| format!(" of rank {rank}")).unwrap_or_default();
                for tally in lock_or_give_up(&TALLIES).iter().flat_map(|tallies| tallies.iter()) {
                    // In one write, so that the ranks of a job do not interleave.
                    let _ = std::io::stderr()
                        .write_all(format!("celerity-ze statistics{rank}\n{}\n", tally.snapshot()).as_bytes());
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

//! What a backend has done so far.

use super::words::{Direction, Engine, Fallback, Strategy, Summary, Way};
use super::{lock, process};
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
    /// Copy and kernel commands sent to the driver.
    pub commands: u64,
    /// Contiguous runs: the commands that copying row by row would have sent.
    pub runs: u64,
    /// The most events that the lanes' pools have held at once.
    pub peak_events: u64,
    /// Requests, by [`Engine`]. Those that were handed back count for neither.
    pub engines: [u64; 2],
    /// Requests that two peers packed and unpacked.
    pub relayed: u64,
    /// Requests that the CPU packed or unpacked.
    pub staged: u64,
    /// Requests that were handed back to the caller's queue.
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
        writeln!(f, "commands: {} (row by row: {}); peak events: {}", self.commands, self.runs, self.peak_events)?;
        let Self { engines: [compute, copy], relayed, staged, handed_back, .. } = self;
        writeln!(
            f,
            "engines: compute {compute}, copy {copy}; relayed {relayed}, staged {staged}, handed back {handed_back}"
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
    requests: [[AtomicU64; 4]; 5],
    bytes: [[AtomicU64; 4]; 5],
    fallbacks: [AtomicU64; 4],
    /// Both count what exceeds one per request, so that a plain copy has two atomics fewer to update.
    extra_commands: AtomicU64,
    extra_runs: AtomicU64,
    events: AtomicU64,
    peak_events: AtomicU64,
    /// By engine and class of size, so that one atomic serves both counts. The last row is for those handed back.
    sizes: [[AtomicU64; 8]; 3],
    relayed: AtomicU64,
    staged: AtomicU64,
    pub submit_ns: AtomicU64,
    pub pending_ns: AtomicU64,
    pub device_ns: AtomicU64,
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
        let row = if summary.way == Way::Handed { Engine::ALL.len() } else { summary.engine as usize };
        self.sizes[row][(summary.shape.bytes.max(1).ilog2() / 4).min(7) as usize].fetch_add(1, Relaxed);
        let way = match summary.way {
            Way::Relayed => Some(&self.relayed),
            Way::Staged => Some(&self.staged),
            Way::Direct | Way::Handed => None,
        };
        for counter in way.into_iter().chain(fallback.map(|fallback| &self.fallbacks[fallback as usize])) {
            counter.fetch_add(1, Relaxed);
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
        let sizes = self.sizes.each_ref().map(|row| row.each_ref().map(|counter| counter.load(Relaxed)));
        let [compute, copy, handed_back] = sizes.map(|row| row.iter().sum());
        Counters {
            engines: [compute, copy],
            handed_back,
            relayed: self.relayed.load(Relaxed),
            staged: self.staged.load(Relaxed),
            sizes: std::array::from_fn(|class| sizes.iter().map(|row| row[class]).sum()),
            submit_ns: self.submit_ns.load(Relaxed),
            pending_ns: self.pending_ns.load(Relaxed),
            device_ns: self.device_ns.load(Relaxed),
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
            if !process::is_forked_child() {
                let rank = process::mpi_rank().map(|rank| format!(" of rank {rank}")).unwrap_or_default();
                for tally in lock(&TALLIES).iter() {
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

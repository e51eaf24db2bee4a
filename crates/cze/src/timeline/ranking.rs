//! Adds up the time of each kernel, and of each shape of copy.

use super::item::{Item, Work};
use crate::output::size_name;
use celerity_ze::plan::trace::HostWork;
use celerity_ze::{Direction, Way};
use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;

/// Past so many different keys, the half with the least time is forgotten.
const MOST_KEYS: usize = 1 << 16;

#[derive(Clone, Copy, Default)]
pub struct Total {
    pub count: u64,
    pub nanoseconds: i64,
}

pub struct Ranking<Key>(HashMap<Key, Total>);

impl<Key> Default for Ranking<Key> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<Key: Hash + Eq + fmt::Display> Ranking<Key> {
    fn add(&mut self, key: Key, nanoseconds: i64) {
        let total = self.0.entry(key).or_default();
        (total.count, total.nanoseconds) = (total.count + 1, total.nanoseconds.saturating_add(nanoseconds));
        if self.0.len() > MOST_KEYS {
            let mut all = Vec::from_iter(self.0.drain());
            all.sort_by_key(|(_, total)| -total.nanoseconds);
            self.0.extend(all.into_iter().take(MOST_KEYS / 2));
        }
    }

    /// The one with the most time comes first.
    pub fn in_order(&self) -> Vec<(&Key, Total)> {
        let mut all = Vec::from_iter(self.0.iter().map(|(key, total)| (key, *total)));
        all.sort_by_cached_key(|(key, total)| (-total.nanoseconds, key.to_string()));
        all
    }
}

#[derive(PartialEq, Eq, Hash)]
pub struct CopyShape {
    pub direction: Direction,
    pub way: Way,
    pub bytes: u64,
    pub runs: u64,
}

impl fmt::Display for CopyShape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} in {} contiguous run(s), {}", size_name(self.bytes), self.runs, self.direction.name())?;
        if self.way == Way::Direct { Ok(()) } else { write!(f, ", {}", self.way.name()) }
    }
}

/// Of all processes.
#[derive(Default)]
pub struct Rankings {
    pub kernels: Ranking<String>,
    pub copies: Ranking<CopyShape>,
    /// By [`HostWork`]. Their times overlap, since Celerity queues them up.
    pub host_counts: [u64; 4],
    pub on_devices: u64,
    pub timed_by_devices: u64,
    pub without_end: u64,
}

impl Rankings {
    pub fn add(&mut self, item: Item) {
        let duration = item.duration();
        self.on_devices += u64::from(item.track.device().is_some());
        self.timed_by_devices += u64::from(item.device_ns.is_some());
        self.without_end += u64::from(item.end.is_none());
        match item.work {
            Work::Kernel { name, items, .. } if name.is_empty() => {
                self.kernels.add(format!("unnamed, {items} work-items"), duration)
            }
            Work::Kernel { name, .. } => self.kernels.add(name, duration),
            Work::Copy(copy) => {
                // One halo is handed over in some steps and not in others, and is still one loss.
                let way = if copy.way == Way::Handed { Way::Direct } else { copy.way };
                let shape = CopyShape { direction: copy.direction(), way, bytes: copy.bytes, runs: copy.runs };
                self.copies.add(shape, duration)
            }
            Work::Host { work, .. } => self.host_counts[work as usize] += 1,
        }
    }

    pub fn count(&self, work: HostWork) -> u64 {
        self.host_counts[work as usize]
    }
}

//! Takes note of work for the counters and the trace.

use crate::base::clock::Timestamp;
use crate::base::counters::Tally;
use crate::base::journal::Journal;
use crate::plan::trace::Line;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Clone, Debug, Default)]
pub(crate) struct Observer {
    pub tally: Arc<Tally>,
    pub journal: Option<&'static Journal>,
    /// Whether host times are measured.
    pub timed: bool,
    /// Whether device times are.
    pub profiling: bool,
}

impl Observer {
    /// For the request with this number on this lane, which came at `since`.
    pub(super) fn note_end(&self, lane: u64, number: u64, since: Timestamp, device_ns: Option<u64>) {
        if !self.timed && !self.profiling {
            return;
        }
        let (now, device_ns) = (Timestamp::precise(), device_ns.filter(|_| self.profiling));
        self.tally.add_end(if self.timed { now.nanoseconds_since(since) } else { 0 }, device_ns.unwrap_or(0));
        if let Some(journal) = self.journal {
            journal.add(Line::End { lane, number, at_ns: now.nanoseconds_since(journal.began), device_ns });
        }
    }
}

/// Work of the caller's own, whose end the caller will report.
#[derive(Debug)]
pub(crate) struct Watch {
    /// No other watch of the process has it.
    pub id: u64,
    observer: Observer,
    /// When it was offered, if it is a run that was handed over.
    offered: Option<Timestamp>,
}

impl Watch {
    pub fn new(observer: &Observer, offered: Option<Timestamp>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT_ID.fetch_add(1, Relaxed), observer: observer.clone(), offered }
    }

    pub fn end(self, device_ns: Option<u64>) {
        let now = Timestamp::precise();
        if let Some(offered) = self.offered {
            self.observer.tally.add_end(now.nanoseconds_since(offered), device_ns.unwrap_or(0));
        }
        if let Some(journal) = self.observer.journal {
            journal.add(Line::Seen { watch: self.id, at_ns: now.nanoseconds_since(journal.began), device_ns });
        }
    }
}

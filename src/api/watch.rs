//! Follows work on the caller's own queue, for traces and statistics: its kernels, the runs that were handed to it, and
//! what it does on the host.

use super::{Backend, Lane};
use crate::base::clock::Timestamp;
use crate::base::lock;
use crate::plan::trace::{HostWork, Line};
use crate::queue::Watch;

impl Backend {
    /// Whether there is a trace or statistics for a watch to go into.
    pub(crate) fn is_timed(&self) -> bool {
        self.0.fleet.options.observer.timed
    }

    /// For work that the caller has just asked for. `None` if there is no trace.
    pub(crate) fn watch_host(&self, work: HostWork, device: Option<usize>, bytes: u64) -> Option<Watch> {
        let observer = &self.0.fleet.options.observer;
        let (journal, watch) = (observer.journal?, Watch::new(observer, None));
        let at_ns = Timestamp::precise().nanoseconds_since(journal.began);
        journal.add(Line::Host { watch: watch.id, work, device, at_ns, bytes });
        Some(watch)
    }
}

impl Lane {
    /// For a kernel of so many work-items that the caller has just submitted. `None` if there is no trace.
    pub(crate) fn watch_kernel(&self, items: u64, name: &str, waited_ns: u64) -> Option<Watch> {
        let observer = &self.backend.0.fleet.options.observer;
        let (journal, watch) = (observer.journal?, Watch::new(observer, None));
        let lane = lock(&self.submitter).as_ref()?.runner.own().timeline.id;
        let at_ns = Timestamp::precise().nanoseconds_since(journal.began);
        journal.add(Line::Kernel {
            lane,
            watch: watch.id,
            device: self.device.index,
            at_ns,
            items,
            waited_ns,
            name: name.to_owned().into(),
        });
        journal.flush_if_due();
        Some(watch)
    }

    /// For the run that the lane handed over last, once.
    pub(crate) fn watch_run(&self) -> Option<Watch> {
        lock(&self.submitter).as_mut()?.last_handed.take()
    }
}

//! All timelines of a backend, including those that no caller has an event of.

use super::Timeline;
use crate::base::lock;
use std::sync::{Arc, Mutex, Weak};

#[derive(Clone, Debug, Default)]
pub(crate) struct Roster(Arc<Mutex<Vec<Weak<Timeline>>>>);

impl Roster {
    pub fn add(&self, timeline: &Arc<Timeline>) {
        let mut timelines = lock(&self.0);
        timelines.retain(|earlier| earlier.strong_count() > 0);
        timelines.push(Arc::downgrade(timeline));
    }

    /// An engine is known to be stuck only once the timeline whose step holds it has been polled.
    pub fn find_stuck_engines(&self) {
        let timelines: Vec<_> = lock(&self.0).iter().filter_map(Weak::upgrade).collect();
        timelines.iter().for_each(|timeline| _ = timeline.advance());
    }
}

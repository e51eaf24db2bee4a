//! The events that a stream's next request waits for.

use super::Job;
use crate::Event;
use crate::event::Pending;
use level_zero_sys::ze_event_handle_t;
use std::sync::Arc;

/// The lists are kept from one request to the next, so that they need no allocation.
#[derive(Debug, Default)]
pub(super) struct Waits {
    /// Ours, to be held until the request is done.
    pub held: Vec<Event>,
    /// Those, and the caller's native ones.
    pub native: Vec<ze_event_handle_t>,
    /// The stream's latest request, and whether the list would let the next one overtake it.
    pub previous: Option<(Event, bool)>,
}

impl Waits {
    pub fn gather(&mut self, job: &Job, lane: &Arc<Pending>) {
        self.held.clear();
        self.held.extend(job.after.iter().filter(|other| !other.is_on(lane) && !other.is_known_complete()).cloned());
        self.previous.take_if(|(event, _)| event.is_known_complete());
        if let Some((event, can_be_overtaken)) = &self.previous
            && (*can_be_overtaken || job.touches_host())
        {
            self.held.push(event.clone());
        }
        self.native.clear();
        self.native.extend(self.held.iter().map(Event::native).chain(job.after_native.iter().copied()));
    }
}

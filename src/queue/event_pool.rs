//! A lane's stock of events: one for each request, and marks for the places within one.

use super::event::Signal;
use super::pool::{Lease, Pool};
use super::{Event, Timeline};
use crate::base::error::{Error, ErrorKind, Result};
use crate::ze;
use std::sync::Arc;

/// The most requests of one lane that may be pending or have their event held.
pub const MAX_EVENTS: usize = 1 << 18;

/// The most events by which a lane's pool grows at a time.
pub(crate) const MAX_GROWTH: usize = 64;

/// An event that only the library sees. A request needs a few at most, so they have no limit of their own.
pub(crate) type Mark = Lease<ze::Event>;

#[derive(Debug)]
pub(crate) struct EventPool {
    requests: Pool<Signal>,
    /// Plain ones, and timers.
    marks: [Pool<ze::Event>; 2],
    context: Arc<ze::Context>,
    timeline: Arc<Timeline>,
    growth: usize,
}

/// A free value, else one that a finished request gives up, else a new one.
fn take_from<T>(
    pool: &mut Pool<T>,
    timeline: &Timeline,
    grow: impl FnOnce(&mut Pool<T>) -> Result<()>,
) -> Result<Lease<T>> {
    if let Some(lease) = pool.take() {
        return Ok(lease);
    }
    timeline.advance()?;
    pool.take().map_or_else(|| grow(pool).map(|()| pool.take().expect("the pool has just grown")), Ok)
}

fn create(context: &Arc<ze::Context>, timeline: &Timeline, count: usize, timers: bool) -> Result<Vec<ze::Event>> {
    let events = ze::EventPool::new(context, count as u32, timers)
        .and_then(|pool| (0..count as u32).map(|index| ze::Event::new(&pool, index)).collect());
    events.map_err(|failure| timeline.device.blame(failure))
}

fn grow_requests(
    pool: &mut Pool<Signal>,
    context: &Arc<ze::Context>,
    timeline: &Arc<Timeline>,
    growth: usize,
) -> Result<()> {
    let count = growth.min(MAX_EVENTS - pool.len());
    if count == 0 {
        let message = format!(
            "a lane has {MAX_EVENTS} events pending or unreleased, which is the limit; wait for some and release them"
        );
        return Err(Error::new(ErrorKind::Limit, message).during(&timeline.device));
    }
    pool.grow(
        create(context, timeline, count, false)?
            .into_iter()
            .map(|native| Signal::new(native, timeline.clone()))
            .collect(),
    )?;
    timeline.observer.tally.add_events(count);
    Ok(())
}

impl EventPool {
    pub fn new(context: &Arc<ze::Context>, timeline: &Arc<Timeline>, growth: usize) -> Result<Self> {
        let mut requests = Pool::new();
        grow_requests(&mut requests, context, timeline, growth)?;
        Ok(Self {
            requests,
            marks: [Pool::new(), Pool::new()],
            context: context.clone(),
            timeline: timeline.clone(),
            growth,
        })
    }

    /// An unsignalled event for a request.
    pub fn take(&mut self) -> Result<Event> {
        let Self { requests, context, timeline, growth, .. } = self;
        let signal = take_from(requests, timeline, |pool| grow_requests(pool, context, timeline, *growth))?;
        signal.native.reset().map_err(|failure| timeline.device.blame(failure))?;
        Ok(Event::pending(signal))
    }

    /// An unsignalled mark.
    pub fn take_mark(&mut self, timer: bool) -> Result<Mark> {
        let Self { marks, context, timeline, growth, .. } = self;
        let mark = take_from(&mut marks[usize::from(timer)], timeline, |pool| {
            Ok(pool.grow(create(context, timeline, *growth, timer)?)?)
        })?;
        mark.reset().map_err(|failure| timeline.device.blame(failure))?;
        Ok(mark)
    }
}

impl Drop for EventPool {
    fn drop(&mut self) {
        self.timeline.observer.tally.remove_events(self.requests.len());
    }
}

//! A timeline's stock of events: one for each step, and markers for the places within one.

use super::timeline::Signal;
use super::{Event, Marker, Timeline};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::pool::Pool;
use crate::ze;
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// The most requests of one lane that may be pending or have their event held.
pub const MAX_EVENTS: usize = 1 << 18;

/// The most events by which a lane's pool grows at a time.
pub(crate) const MAX_GROWTH: usize = 64;

#[derive(Debug)]
pub(crate) struct EventPool {
    /// For the last step of a request. Callers get these, so only they are counted and limited.
    requests: Pool<Signal>,
    earlier_steps: Pool<Signal>,
    gates: Pool<ze::Event>,
    timers: Pool<ze::Event>,
    maker: Maker,
}

#[derive(Debug)]
struct Maker {
    timeline: Arc<Timeline>,
    growth: usize,
}

impl Maker {
    fn natives(&self, count: usize, are_timers: bool) -> Result<Vec<ze::Event>> {
        let times_on = are_timers.then(|| self.timeline.device.gpu.raw.raw());
        let events = ze::EventPool::new(&self.timeline.context, count as u32, times_on)
            .and_then(|pool| (0..count as u32).map(|index| ze::Event::new(&pool, index)).collect());
        events.map_err(|failure| self.timeline.device.blame(failure))
    }

    fn signals(&self, count: usize, are_for_callers: bool) -> Result<Vec<Signal>> {
        let (natives, device) = (self.natives(count, false)?, &self.timeline.device);
        if are_for_callers && let Some(ordinal) = device.gpu.group_for_preparing_events() {
            ze::prepare_for_regular_lists(&self.timeline.context, device.gpu.raw, ordinal, &natives)
                .map_err(|failure| device.blame(failure))?;
        }
        let signal = |native| {
            let (number, is_signalled, status) = Default::default();
            Signal { native, timeline: self.timeline.clone(), number, is_signalled, status }
        };
        Ok(natives.into_iter().map(signal).collect())
    }

    fn more_for_requests(&self, existing: usize) -> Result<Vec<Signal>> {
        let count = self.growth.min(MAX_EVENTS - existing);
        if count == 0 {
            let message = format!(
                "a lane has {MAX_EVENTS} events pending or unreleased, which is the limit; wait for some and release them"
            );
            return Err(Error::new(ErrorKind::Limit, message).during(&self.timeline.device));
        }
        self.signals(count, true).inspect(|_| self.timeline.observer.tally.add_events(count))
    }

    fn reset(&self, native: &ze::Event) -> Result<()> {
        native.reset().map_err(|failure| self.timeline.device.blame(failure))
    }
}

/// Each event that it gives out is unsignalled.
impl EventPool {
    /// It starts empty, since many lanes only ever hand their runs over.
    pub fn new(timeline: &Arc<Timeline>, growth: usize) -> Self {
        let (requests, earlier_steps, gates, timers) = Default::default();
        Self { requests, earlier_steps, gates, timers, maker: Maker { timeline: timeline.clone(), growth } }
    }

    pub fn take(&mut self, is_last_step: bool) -> Result<Event> {
        let maker = &self.maker;
        let signal = match is_last_step {
            true => self.requests.take_or_grow(|count| maker.more_for_requests(count))?,
            false => self.earlier_steps.take_or_grow(|_| maker.signals(maker.growth, false))?,
        };
        maker.reset(&signal.native)?;
        signal.is_signalled.store(false, Ordering::Relaxed);
        signal.status.start();
        Ok(Event(signal))
    }

    pub fn take_marker(&mut self, is_timer: bool) -> Result<Marker> {
        let pool = if is_timer { &mut self.timers } else { &mut self.gates };
        let marker = pool.take_or_grow(|_| self.maker.natives(self.maker.growth, is_timer))?;
        self.maker.reset(&marker).map(|()| marker)
    }
}

impl Drop for EventPool {
    fn drop(&mut self) {
        self.maker.timeline.observer.tally.remove_events(self.requests.len());
    }
}

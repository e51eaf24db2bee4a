//! A timeline's stock of events: one for each step, and markers for the places within one.

use super::event::Signal;
use super::{Event, Marker, Timeline};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::pool::{Lease, Pool};
use crate::ze;
use std::sync::Arc;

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
    context: Arc<ze::Context>,
    timeline: Arc<Timeline>,
    growth: usize,
}

impl Maker {
    fn natives(&self, count: usize, are_timers: bool) -> Result<Vec<ze::Event>> {
        let times_on = are_timers.then(|| self.timeline.device.gpu.raw.raw());
        let events = ze::EventPool::new(&self.context, count as u32, times_on)
            .and_then(|pool| (0..count as u32).map(|index| ze::Event::new(&pool, index)).collect());
        events.map_err(|failure| self.timeline.device.blame(failure))
    }

    fn signals(&self, count: usize, are_for_callers: bool) -> Result<Vec<Signal>> {
        let (natives, device) = (self.natives(count, false)?, &self.timeline.device);
        if are_for_callers && let Some(ordinal) = device.gpu.group_for_preparing_events() {
            ze::prepare_for_regular_lists(&self.context, device.gpu.raw, ordinal, &natives)
                .map_err(|failure| device.blame(failure))?;
        }
        Ok(natives.into_iter().map(|native| Signal::new(native, self.timeline.clone())).collect())
    }

    fn grow_requests(&self, pool: &mut Pool<Signal>) -> Result<()> {
        let count = self.growth.min(MAX_EVENTS - pool.len());
        if count == 0 {
            let message = format!(
                "a lane has {MAX_EVENTS} events pending or unreleased, which is the limit; wait for some and release them"
            );
            return Err(Error::new(ErrorKind::Limit, message).during(&self.timeline.device));
        }
        pool.grow(self.signals(count, true)?)?;
        self.timeline.observer.tally.add_events(count);
        Ok(())
    }

    /// A free value, else one that a finished step gives up, else a new one.
    #[inline(always)]
    fn take<T>(&self, pool: &mut Pool<T>, grow: impl FnOnce(&mut Pool<T>) -> Result<()>) -> Result<Lease<T>> {
        if let Some(lease) = pool.take() {
            return Ok(lease);
        }
        self.timeline.advance()?;
        if let Some(lease) = pool.take() {
            return Ok(lease);
        }
        grow(pool).map(|()| pool.take().expect("the pool has just grown"))
    }

    #[inline(always)]
    fn reset(&self, native: &ze::Event) -> Result<()> {
        native.reset().map_err(|failure| self.timeline.device.blame(failure))
    }
}

/// Each event that it gives out is unsignalled.
impl EventPool {
    /// It starts empty, since many lanes only ever hand their runs over.
    pub fn new(context: &Arc<ze::Context>, timeline: &Arc<Timeline>, growth: usize) -> Self {
        let maker = Maker { context: context.clone(), timeline: timeline.clone(), growth };
        Self { requests: Pool::new(), earlier_steps: Pool::new(), gates: Pool::new(), timers: Pool::new(), maker }
    }

    #[inline(always)]
    pub fn take_for_request(&mut self) -> Result<Event> {
        let signal = self.maker.take(&mut self.requests, |pool| self.maker.grow_requests(pool))?;
        self.maker.reset(&signal.native)?;
        Ok(Event::pending(signal))
    }

    pub fn take_for_earlier_step(&mut self) -> Result<Event> {
        let maker = &self.maker;
        let signal = maker.take(&mut self.earlier_steps, |pool| Ok(pool.grow(maker.signals(maker.growth, false)?)?))?;
        maker.reset(&signal.native).map(|()| Event::pending(signal))
    }

    pub fn take_marker(&mut self, is_timer: bool) -> Result<Marker> {
        let (maker, pool) = (&self.maker, if is_timer { &mut self.timers } else { &mut self.gates });
        let marker = maker.take(pool, |pool| Ok(pool.grow(maker.natives(maker.growth, is_timer)?)?))?;
        maker.reset(&marker).map(|()| marker)
    }
}

impl Drop for EventPool {
    fn drop(&mut self) {
        self.maker.timeline.observer.tally.remove_events(self.requests.len());
    }
}

//! A lane's stock of events.

use super::pool::Pool;
use super::{Event, Pending, Signal};
use crate::counters::Tally;
use crate::{Error, ErrorKind, Result, lock, ze};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// The most events of one lane that may be pending or held at a time.
pub const MAX_EVENTS: usize = 1 << 18;

#[derive(Debug)]
pub(crate) struct Supply {
    pool: Pool<Signal>,
    context: Arc<ze::Context>,
    growth: usize,
    profiling: bool,
    tally: Arc<Tally>,
}

impl Supply {
    pub fn new(context: Arc<ze::Context>, growth: usize, profiling: bool, tally: Arc<Tally>) -> Self {
        Self { pool: Pool::new(), context, growth, profiling, tally }
    }

    /// An unsignalled event: a free one, else one that a finished request gives up, else a new one.
    pub fn take(&mut self, lane: &Arc<Pending>) -> Result<Event> {
        let mut lease = self.pool.take();
        if lease.is_none() {
            lane.retire()?;
            lease = self.pool.take();
        }
        if lease.is_none() {
            self.grow(lane)?;
            lease = self.pool.take();
        }
        let signal = lease.expect("the pool has just grown");
        for event in signal.timers.iter().flatten().chain([&signal.done]) {
            event.reset().map_err(|failure| lane.device.blame(failure))?;
        }
        if self.profiling {
            *lock(&signal.earlier) = None;
        }
        signal.complete.store(false, Relaxed);
        Ok(Event(signal))
    }

    pub fn context(&self) -> &ze::Context {
        &self.context
    }

    pub fn can_grow_by(&self, count: usize) -> bool {
        self.pool.len() + count <= MAX_EVENTS
    }

    pub fn grow(&mut self, lane: &Arc<Pending>) -> Result<()> {
        let count = self.growth.min(MAX_EVENTS - self.pool.len());
        if count == 0 {
            let message = format!(
                "a lane has {MAX_EVENTS} events pending or unreleased, which is the limit; wait for some and release them"
            );
            return Err(Error::new(ErrorKind::Limit, message).during(&lane.device));
        }
        let signals = self.create(lane, count as u32).map_err(|failure| lane.device.blame(failure))?;
        self.pool.grow(signals);
        self.tally.add_events(count);
        Ok(())
    }

    fn create(&self, lane: &Arc<Pending>, count: u32) -> ze::Result<Vec<Signal>> {
        let pool = ze::EventPool::new(&self.context, count, false)?;
        let timer_pool = self.profiling.then(|| ze::EventPool::new(&self.context, 2 * count, true)).transpose()?;
        let signal = |index| {
            let timers = |pool| Ok([ze::Event::new(pool, 2 * index)?, ze::Event::new(pool, 2 * index + 1)?]);
            Ok(Signal {
                done: ze::Event::new(&pool, index)?,
                timers: timer_pool.as_ref().map(timers).transpose()?,
                timers_used: 0.into(),
                earlier: None.into(),
                complete: false.into(),
                being_asked: false.into(),
                device: lane.device.clone(),
                lane: Arc::downgrade(lane),
            })
        };
        (0..count).map(signal).collect()
    }
}

impl Drop for Supply {
    fn drop(&mut self) {
        self.tally.remove_events(self.pool.len());
    }
}

//! The completion of one request.

mod pending;
mod pool;
mod supply;

pub(crate) use pending::{Pending, Submitted};
pub use pending::{PendingRequest, Summary};
pub use supply::MAX_EVENTS;
pub(crate) use supply::Supply;

use crate::clock::Timestamp;
use crate::device::{Device, STATUS_INTERVAL};
use crate::error::refuse_in_forked_child;
use crate::{Error, ErrorKind, Result, lock, ze};
use level_zero_sys::ze_event_handle_t;
use pool::Lease;
use std::ffi::c_void;
use std::sync::atomic::{self, AtomicBool, AtomicU8, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

/// The most events by which a lane's pool grows at a time.
pub(crate) const MAX_GROWTH: usize = pool::CHUNK;

/// The native events of one request, and what is known of them.
#[derive(Debug)]
pub(crate) struct Signal {
    pub done: ze::Event,
    /// When profiling: for the first command and for the last.
    pub timers: Option<[ze::Event; 2]>,
    /// How many of the timers the request uses.
    timers_used: AtomicU8,
    /// When profiling: the earlier steps of a request that this one ends.
    earlier: Mutex<Option<[Event; 2]>>,
    complete: AtomicBool,
    /// Whether a thread is asking the driver. Intel's tidies up after the first successful query, without a lock.
    being_asked: AtomicBool,
    pub device: Arc<Device>,
    lane: Weak<Pending>,
}

impl Signal {
    fn used_timers(&self) -> &[ze::Event] {
        self.timers.as_ref().map_or(&[], |timers| &timers[..self.timers_used.load(Ordering::Relaxed).into()])
    }

    fn ask(&self, ask: impl FnOnce(&ze::Event) -> ze::Result<bool>) -> ze::Result<bool> {
        if self.complete.load(Ordering::Relaxed) {
            return Ok(true);
        }
        if !ask(&self.done)? {
            return Ok(false);
        }
        // That tidying touches the list, so the timers get their first query while it exists.
        self.used_timers().iter().try_for_each(|timer| timer.query().map(drop))?;
        self.complete.store(true, Ordering::Release);
        Ok(true)
    }
}

/// Tells when a request is done. It may be dropped at any time, and used from any thread.
///
/// The native event is recycled once the request is done, every clone is dropped and no later request waits for it.
#[derive(Clone, Debug)]
#[repr(transparent)]
pub struct Event(Lease<Signal>);

impl Event {
    /// Whether the request is done and its bytes are visible. Once true, always true. It never waits.
    ///
    /// A request on a lost device gives an error, and so does one that waits for such a request.
    pub fn is_complete(&self) -> Result<bool> {
        refuse_in_forked_child()?;
        self.watch(ze::Event::query)
    }

    /// Waits until the request is done. The error for an expired wait names the request.
    pub fn wait(&self, timeout: Duration) -> Result<()> {
        refuse_in_forked_child()?;
        let start = Instant::now();
        loop {
            // The driver would wait on a lost device for ever, so come up for air.
            let slice = timeout.saturating_sub(start.elapsed()).min(STATUS_INTERVAL);
            if self.watch(|event| event.wait(slice.as_nanos() as u64))? {
                return Ok(());
            }
            if start.elapsed() >= timeout {
                let request = self.0.lane.upgrade().and_then(|lane| lane.describe(self));
                let request =
                    request.map_or_else(|| format!("a copy on {}", self.0.device), |request| request.to_string());
                return Err(Error::new(ErrorKind::Timeout, format!("gave up after {timeout:?} on {request}")));
            }
        }
    }

    /// The time on the device from the start of the request's first command to the end of its last. For a request
    /// that two peers share, it is the sum of their times. `None` unless the backend profiles.
    pub fn device_time(&self) -> Result<Option<Duration>> {
        if self.0.timers.is_none() {
            return Ok(None);
        }
        if !self.is_complete()? {
            return Err(Error::new(ErrorKind::Unavailable, "the copy has no device time until it is complete"));
        }
        let earlier = lock(&self.0.earlier).clone();
        earlier.iter().flatten().chain([self]).map(Self::own_time).sum::<Result<_>>().map(Some)
    }

    fn own_time(&self) -> Result<Duration> {
        // An earlier step is done, but may not have been asked yet.
        self.poll(ze::Event::query)?;
        let used = self.0.used_timers();
        let (Some(first), Some(last)) = (used.first(), used.last()) else { return Ok(Duration::ZERO) };
        let ticks = |timer: &ze::Event| timer.ticks().map_err(|failure| self.0.device.blame(failure));
        Ok(self.0.device.gpu.time_between(ticks(first)?.kernelStart, ticks(last)?.kernelEnd))
    }

    /// The native event. Keep this `Event` for as long as any command of yours waits for it.
    pub fn native(&self) -> ze_event_handle_t {
        self.0.done.raw()
    }

    /// Asks the native event, unless the answer is known or another thread is about to get it.
    fn poll(&self, ask: impl FnOnce(&ze::Event) -> ze::Result<bool>) -> Result<bool> {
        if self.is_known_complete() {
            return Ok(true);
        }
        // A reset may signal the events of commands that never ran.
        self.0.device.alive()?;
        if self.0.being_asked.swap(true, Ordering::Acquire) {
            std::thread::yield_now();
            return Ok(self.is_known_complete());
        }
        let answer = self.0.ask(ask);
        self.0.being_asked.store(false, Ordering::Release);
        answer.map_err(|failure| self.0.device.blame(failure))
    }

    /// Polls, and looks into why a pending request might stay so.
    fn watch(&self, ask: impl FnOnce(&ze::Event) -> ze::Result<bool>) -> Result<bool> {
        if self.poll(ask)? {
            return Ok(true);
        }
        let now = Timestamp::now();
        self.0.device.check(now)?;
        self.0.lane.upgrade().map_or(Ok(()), |lane| lane.check_upstream(now, self)).map(|()| false)
    }

    pub(crate) fn is_known_complete(&self) -> bool {
        self.0.complete.load(Ordering::Acquire)
    }

    pub(crate) fn signal(&self) -> &Signal {
        &self.0
    }

    pub(crate) fn is_on(&self, lane: &Arc<Pending>) -> bool {
        std::ptr::eq(self.0.lane.as_ptr(), Arc::as_ptr(lane))
    }

    pub(crate) fn set_timers_used(&self, count: u8) {
        self.0.timers_used.store(count, Ordering::Relaxed);
    }

    /// Makes the device time include that of these steps, which end before this one.
    pub(crate) fn add_time_of(&self, earlier: [&Self; 2]) {
        if self.0.timers.is_some() {
            *lock(&self.0.earlier) = Some(earlier.map(Self::clone));
        }
    }

    /// The event as one pointer, which lets the C ABI hand it out without allocating.
    pub(crate) fn into_raw(self) -> *mut c_void {
        // SAFETY: an `Event` is one `Arc` of a sized type, so one pointer; `transmute` checks the size.
        unsafe { std::mem::transmute(self) }
    }

    /// # Safety
    /// `raw` came from [`Self::into_raw`], and is not used again.
    pub(crate) unsafe fn from_raw(raw: *mut c_void) -> Self {
        // SAFETY: this undoes `into_raw`.
        unsafe { std::mem::transmute(raw) }
    }

    /// # Safety
    /// Each pointer came from [`Self::into_raw`], and has not been given to [`Self::from_raw`].
    pub(crate) unsafe fn borrow_raw<T>(raw: &[*const T]) -> &[Self] {
        // SAFETY: each pointer holds the bits of a live `Event`, and a shared slice drops none.
        unsafe { std::slice::from_raw_parts(raw.as_ptr().cast(), raw.len()) }
    }
}

//! The handle to one step's state. Only the step's timeline changes that.

use super::Timeline;
use super::state::{News, State};
use crate::base::error::{Error, Result};
use crate::base::lock;
use crate::base::pool::Lease;
use crate::ze;
use std::ffi::c_void;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

#[derive(Debug)]
pub(crate) struct Signal {
    pub native: ze::Event,
    pub timeline: Arc<Timeline>,
    /// Its step's place on the timeline.
    number: AtomicU64,
    state: AtomicU8,
    device_ns: AtomicU64,
    /// Why it failed or, if it is done, why it has no device time.
    error: Mutex<Option<Error>>,
}

impl Signal {
    pub(super) fn new(native: ze::Event, timeline: Arc<Timeline>) -> Self {
        let (number, state, device_ns, error) = Default::default();
        Self { native, timeline, number, state, device_ns, error }
    }
}

/// Tells when a request is done. It may be dropped at any time, and used from any thread.
///
/// The native event is recycled once the request is done, every clone is dropped and no later request waits for it.
#[derive(Clone)]
#[repr(transparent)]
pub struct Event(Lease<Signal>);

/// The derived form would follow the chain of events to its end.
impl std::fmt::Debug for Event {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Event").field("native", &self.0.native.raw()).field("state", &self.state()).finish()
    }
}

/// In place of a time, says that the error tells why there is none.
const NO_TIME: u64 = u64::MAX;

impl Event {
    pub(super) fn pending(signal: Lease<Signal>) -> Self {
        signal.state.store(State::Pending as u8, Ordering::Relaxed);
        Self(signal)
    }

    pub(crate) fn signal(&self) -> &Signal {
        &self.0
    }

    pub(crate) fn number(&self) -> u64 {
        self.0.number.load(Ordering::Relaxed)
    }

    pub(super) fn set_number(&self, number: u64) {
        self.0.number.store(number, Ordering::Relaxed);
    }

    pub(crate) fn state(&self) -> State {
        match self.0.state.load(Ordering::Acquire) {
            number if number == State::Pending as u8 => State::Pending,
            number if number == State::Done as u8 => State::Done,
            number => State::ALL[usize::from(number)],
        }
    }

    #[cold]
    fn error(&self) -> Error {
        lock(&self.0.error).clone().expect("it was stored before the state")
    }

    /// What is known without asking: whether it is done, or why it failed.
    #[inline]
    pub(crate) fn outcome(&self) -> Result<bool> {
        match self.state() {
            State::Pending => Ok(false),
            State::Done => Ok(true),
            State::Failed => Err(self.error()),
            State::Abandoned | State::Stranded => Err(self.error().with_running_commands()),
        }
    }

    /// Of a request that is done.
    pub(crate) fn measured_time(&self) -> Result<Duration> {
        match self.0.device_ns.load(Ordering::Relaxed) {
            NO_TIME => Err(self.error()),
            nanoseconds => Ok(Duration::from_nanos(nanoseconds)),
        }
    }

    /// `detail` is the step's device time if it ended well, and else why not. Only that of the first news is kept.
    #[inline(always)]
    pub(super) fn hear(&self, news: News, detail: Result<u64>) {
        let state = self.state();
        if state == State::Pending {
            self.0.device_ns.store(*detail.as_ref().unwrap_or(&NO_TIME), Ordering::Relaxed);
            if let Err(error) = detail {
                *lock(&self.0.error) = Some(error);
            }
        }
        self.0.state.store(state.after(news) as u8, Ordering::Release);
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

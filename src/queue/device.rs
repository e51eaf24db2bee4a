//! A GPU in a backend, and its health.

use super::Gpu;
use crate::base::clock::{Throttle, Timestamp};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::words::{Direction, Engine, Strategy};
use crate::plan::{Costs, Family, Methods};
use crate::ze::{self, Cause, Failure};
use level_zero_sys::ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

/// `zeDeviceGetStatus` asks the kernel about every engine, which is too dear for each turn of a busy loop.
pub(super) const STATUS_INTERVAL: Duration = Duration::from_millis(20);

/// What makes one list as good as another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct ListKind {
    pub queue: [u32; 2],
    pub in_order: bool,
    pub slot: u8,
}

#[derive(Debug)]
pub(crate) struct Device {
    pub index: usize,
    pub gpu: Gpu,
    pub context: Arc<ze::Context>,
    pub costs: Costs,
    /// The copy kernel in that context, once it has passed its probe.
    pub module: OnceLock<Arc<ze::Module>>,
    /// What closed lanes have left for new ones, since Intel's driver never gives back all of a list's memory.
    pub(super) spare_lists: Mutex<Vec<(ListKind, ze::List)>>,
    /// By direction, the bits of the native methods that have passed their probe, and of those that have failed it.
    passed: [AtomicU8; Direction::ALL.len()],
    failed: [AtomicU8; Direction::ALL.len()],
    lost: OnceLock<Error>,
    is_source_for_others: AtomicBool,
    status_due: Throttle,
    /// Apart from the other, so that polling cannot use up the check that must precede a report of success.
    status_due_at_end: Throttle,
    /// By engine, how many commands that may never end hold its stream.
    blocked: [AtomicUsize; 2],
    next_copy_queue: AtomicUsize,
}

impl Device {
    pub fn new(index: usize, gpu: Gpu, context: Arc<ze::Context>, costs: Costs) -> Arc<Self> {
        let (module, spare_lists, passed, failed, lost, blocked, next_copy_queue) = Default::default();
        let [status_due, status_due_at_end] = [STATUS_INTERVAL; 2].map(Throttle::new);
        Arc::new(Self {
            index,
            gpu,
            context,
            costs,
            module,
            spare_lists,
            passed,
            failed,
            lost,
            is_source_for_others: false.into(),
            status_due,
            status_due_at_end,
            blocked,
            next_copy_queue,
        })
    }

    /// Names the device in the failure, and remembers it for good if the device is lost.
    pub fn blame(&self, failure: Failure) -> Error {
        let mut error = Error::from(failure);
        // The driver calls every refused submission a lack of memory, and after a reset the kernel refuses them all.
        if error.kind() == ErrorKind::OutOfMemory {
            let status = self.gpu.raw.status().err().map(Error::from);
            error = status.filter(|status| status.kind() == ErrorKind::DeviceLost).unwrap_or(error);
        }
        if error.kind() != ErrorKind::DeviceLost {
            return error.during(self);
        }
        let advice = "the kernel log (dmesg) may say why it hung or was reset";
        let lasting = Error::new(ErrorKind::DeviceLost, format!("{self} is lost: {error}; {advice}"));
        self.lost.get_or_init(|| lasting).clone()
    }

    /// `None` for a lack of memory, which the caller can do without.
    pub fn unless_out_of_memory<T>(&self, outcome: ze::Result<T>) -> Result<Option<T>> {
        match outcome.map_err(|failure| self.blame(failure)) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Fails if the device is known to be lost.
    pub fn alive(&self) -> Result<()> {
        self.lost.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    /// Like [`Self::alive`], and asks the driver if nobody has for a while.
    pub fn check(&self, now: Timestamp) -> Result<()> {
        if self.status_due.claim(now) { self.check_now() } else { self.alive() }
    }

    /// Like [`Self::check`], before work is trusted to have ended. A driver that does not answer is no failure. Bytes
    /// that reach the host are out of our hands, so for them the driver is always asked.
    pub fn check_before_success(&self, now: Timestamp, reaches_host: bool) -> Result<()> {
        if reaches_host || self.status_due_at_end.claim(now) {
            // After Alchemist, every eleventh answer is "healthy" without a look.
            let times = if reaches_host && self.gpu.family != Family::Alchemist { 2 } else { 1 };
            let _ = (0..times).try_for_each(|_| self.check_now());
        }
        self.alive()
    }

    /// Like [`Self::alive`], and asks the driver. A card answers only for its own engines, and not for its tiles'.
    fn check_now(&self) -> Result<()> {
        self.alive()?;
        self.gpu.own_handles.iter().try_for_each(|handle| match handle.status() {
            Err(failure) if failure.cause != Cause::Result(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE) => {
                Err(self.blame(failure))
            }
            _ => Ok(()),
        })
    }

    pub fn note_as_source_for_others(&self) {
        if !self.is_source_for_others() {
            self.is_source_for_others.store(true, Relaxed);
        }
    }

    /// Whether a request has ever copied from it to another device.
    pub fn is_source_for_others(&self) -> bool {
        self.is_source_for_others.load(Relaxed)
    }

    pub fn note_blocked(&self, engine: Engine) {
        self.blocked[engine as usize].fetch_add(1, Relaxed);
    }

    /// One of them has ended after all.
    pub fn note_unblocked(&self, engine: Engine) {
        self.blocked[engine as usize].fetch_sub(1, Relaxed);
    }

    pub fn has_blocked_engine(&self) -> bool {
        Engine::ALL.into_iter().any(|engine| self.is_blocked(engine))
    }

    pub fn is_blocked(&self, engine: Engine) -> bool {
        self.blocked[engine as usize].load(Relaxed) > 0
    }

    /// The native methods that have passed their probe. Between devices, those that pass within this one are tried.
    pub fn passed(&self, direction: Direction) -> Methods {
        Methods(self.passed[Self::as_probed(direction)].load(Relaxed))
    }

    pub fn failed(&self, direction: Direction) -> Methods {
        Methods(self.failed[Self::as_probed(direction)].load(Relaxed))
    }

    /// The methods that a copy may take. While the probes have had no answer, those are the 1D copies that SYCL sends too.
    pub fn methods(&self, direction: Direction) -> Methods {
        let (passed, failed) = (self.passed(direction), self.failed(direction));
        Methods::ALL.filter(|engine, strategy| match strategy {
            Strategy::Kernel => self.module.get().is_some(),
            Strategy::Plain if passed.is_empty() && failed.is_empty() => !self.gpu.queues(engine).is_empty(),
            _ => passed.has(engine, strategy),
        })
    }

    pub fn note_verdict(&self, direction: Direction, method: (Engine, Strategy), has_passed: bool) {
        let verdicts = if has_passed { &self.passed } else { &self.failed };
        verdicts[direction as usize]
            .fetch_or(Methods::ALL.filter(|engine, strategy| (engine, strategy) == method).0, Relaxed);
    }

    fn as_probed(direction: Direction) -> usize {
        (if direction == Direction::BetweenDevices { Direction::WithinDevice } else { direction }) as usize
    }

    /// Lanes take the copy engines in turn.
    pub(super) fn next_copy_queue(&self) -> usize {
        self.next_copy_queue.fetch_add(1, Relaxed)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "device {} ({})", self.index, self.gpu.info.name)
    }
}

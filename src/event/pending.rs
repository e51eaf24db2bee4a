//! The requests that a lane has submitted and not yet seen finish.

use super::Event;
use crate::clock::{Throttle, Timestamp};
use crate::device::{Device, STATUS_INTERVAL};
use crate::plan::{Shape, Strategy};
use crate::{Direction, Error, ErrorKind, Result, lock, ze};
use std::collections::VecDeque;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

/// A request in a few words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// From where to where.
    pub direction: Direction,
    /// How much, in how many pieces.
    pub shape: Shape,
    /// By what means.
    pub strategy: Strategy,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} copy of {}, strategy {}", self.direction.name(), self.shape, self.strategy.name())
    }
}

/// A request that has not finished.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PendingRequest {
    /// The index of the device that runs it.
    pub device: usize,
    /// That device's name.
    pub device_name: String,
    /// What it does.
    pub summary: Summary,
    /// The time since it was submitted.
    pub age: Duration,
}

impl fmt::Display for PendingRequest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { device, device_name, summary, age } = self;
        write!(f, "a {summary}, pending for {:.3} s on device {device} ({device_name})", age.as_secs_f64())
    }
}

#[derive(Debug)]
pub(crate) struct Submitted {
    pub event: Event,
    pub summary: Summary,
    pub since: Timestamp,
}

#[derive(Debug, Default)]
struct Queue {
    requests: VecDeque<Submitted>,
    /// Events, each with the number of the request that waits for it. Holding them here keeps them from
    /// being reset under their waiter.
    awaited: VecDeque<(u64, Event)>,
}

/// Requests are numbered from 0, and finish in that order.
///
/// The lock is never held during an append, and polling only ever tries it.
#[derive(Debug)]
pub(crate) struct Pending {
    pub device: Arc<Device>,
    queue: Mutex<Queue>,
    retired: AtomicU64,
    upstream_due: Throttle,
    /// Set when the oldest request waits for a lost device, which blocks the lane for good.
    blocked: OnceLock<Error>,
}

impl Pending {
    pub fn new(device: Arc<Device>) -> Arc<Self> {
        let upstream_due = Throttle::new(STATUS_INTERVAL);
        Arc::new(Self { device, queue: Mutex::default(), retired: 0.into(), upstream_due, blocked: OnceLock::new() })
    }

    /// The number of requests that are known to be done.
    pub fn retired(&self) -> u64 {
        self.retired.load(Ordering::Acquire)
    }

    pub fn push(&self, request: Submitted, awaited: impl Iterator<Item = Event>) {
        let mut queue = lock(&self.queue);
        // What callers have seen finish goes now, at no driver call, lest it hold other lanes' events.
        let _ = self.retire_in(&mut queue, |_| Ok(false));
        let number = self.retired() + queue.requests.len() as u64;
        queue.awaited.extend(awaited.map(|event| (number, event)));
        queue.requests.push_back(request);
    }

    /// Lets go of finished requests, and returns the oldest of the rest.
    pub fn retire(&self) -> Result<Option<Event>> {
        let mut queue = lock(&self.queue);
        self.retire_in(&mut queue, ze::Event::query)?;
        Ok(queue.requests.front().map(|request| request.event.clone()))
    }

    fn retire_in(&self, queue: &mut Queue, ask: impl Fn(&ze::Event) -> ze::Result<bool>) -> Result<()> {
        while let Some(oldest) = queue.requests.front() {
            if !oldest.event.poll(&ask)? {
                break;
            }
            queue.requests.pop_front();
            let retired = self.retired() + 1;
            self.retired.store(retired, Ordering::Release);
            while queue.awaited.front().is_some_and(|(waiter, _)| *waiter < retired) {
                queue.awaited.pop_front();
            }
        }
        Ok(())
    }

    /// Whether a request still waits for an unfinished one of another lane.
    pub fn depends_on_others(self: &Arc<Self>) -> bool {
        let unfinished = |event: &Event| !event.is_on(self) && !matches!(event.poll(ze::Event::query), Ok(true));
        lock(&self.queue).awaited.iter().any(|(_, event)| unfinished(event))
    }

    /// Fails if the lane is known never to move again.
    pub fn unblocked(&self) -> Result<()> {
        self.device.alive()?;
        self.blocked.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    /// Fails if `event` is stuck behind a wait for a lost device. Its own device would never tell.
    pub(super) fn check_upstream(&self, now: Timestamp, event: &Event) -> Result<()> {
        if self.upstream_due.claim(now)
            && let Ok(mut queue) = self.queue.try_lock()
            && !queue.awaited.is_empty()
        {
            self.retire_in(&mut queue, ze::Event::query)?;
            let blocking = queue.awaited.iter().take_while(|(waiter, _)| *waiter == self.retired());
            let mut errors = blocking.filter_map(|(_, awaited)| awaited.is_complete().err());
            if let Some(error) = errors.find(|error| error.kind() == ErrorKind::DeviceLost) {
                let activity = format!("a lane of {} waits for a copy that cannot finish", self.device);
                self.blocked.get_or_init(|| error.during(activity));
            }
        }
        if event.is_known_complete() { Ok(()) } else { self.unblocked() }
    }

    /// The oldest unfinished request. `patient` says whether to wait for the lock, or to answer `None`.
    pub fn oldest(&self, patient: bool) -> Option<PendingRequest> {
        let mut queue = if patient { lock(&self.queue) } else { self.queue.try_lock().ok()? };
        // A request whose query fails is the one to name.
        let _ = self.retire_in(&mut queue, ze::Event::query);
        queue.requests.front().map(|request| self.report(request))
    }

    pub(super) fn describe(&self, event: &Event) -> Option<PendingRequest> {
        let queue = lock(&self.queue);
        queue
            .requests
            .iter()
            .find(|request| request.event.native() == event.native())
            .map(|request| self.report(request))
    }

    fn report(&self, request: &Submitted) -> PendingRequest {
        PendingRequest {
            device: self.device.index,
            device_name: self.device.gpu.info.name.clone(),
            summary: request.summary,
            age: request.since.elapsed(),
        }
    }
}

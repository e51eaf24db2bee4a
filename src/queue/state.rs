//! The one state machine. Every step of every request has a state, and a request's is that of its last step.
//!
//! `docs/contributing/architecture.md` has the diagram, and the crate `plan-check` tries every transition.

use crate::base::error::{Error, Result};
use crate::base::lock;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};

/// What has become of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    /// The driver has its commands.
    Pending,
    /// Its commands have ended, and its bytes are right.
    Done,
    /// Its commands have ended, and its bytes cannot be trusted.
    Failed,
    /// It has failed, and its commands may still run. Its native event may yet be signalled.
    Abandoned,
    /// It has failed, and its commands may still run. Nothing more will be learnt of it, so nobody may wait for it.
    Stranded,
}

/// What has been learnt of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum News {
    /// Its event is signalled, its devices are alive, and nothing that it waited for has failed.
    Ended,
    /// Its event is signalled, but not all of that holds. A reset can signal commands that never ran.
    EndedInDoubt,
    /// The driver took some of its commands, and refused the next.
    Refused,
    /// The driver does not say whether it has ended, or says so where that cannot be believed: on a lost
    /// device, or behind a stranded step.
    NoAnswer,
    /// Its event is not signalled, and its device is lost or waits for a stranded step.
    DeadEnd,
}

/// What a poll has found out about a step.
pub(crate) struct Evidence {
    /// Whether its event is signalled, or why the driver does not say.
    pub signal: Result<bool>,
    /// Why its timeline never moves again: its device is lost, or an earlier step is stranded.
    pub halt: Option<Error>,
    /// Why a step of another timeline that it waits for is stranded.
    pub awaits_stranded: Option<Error>,
}

impl Evidence {
    /// The news and its cause, or nothing if the step is just running. `doubt` is asked only about a step that has
    /// ended, and says why its bytes cannot be trusted.
    pub fn news(self, doubt: impl FnOnce() -> Option<Error>) -> Option<(News, Option<Error>)> {
        Some(match (self.signal, self.halt, self.awaits_stranded) {
            (Ok(false), None, None) => return None,
            (Ok(true), None, _) => doubt().map_or((News::Ended, None), |cause| (News::EndedInDoubt, Some(cause))),
            (Ok(true), Some(cause), _) | (Err(cause), None, None) => (News::NoAnswer, Some(cause)),
            (_, Some(cause), _) | (_, None, Some(cause)) => (News::DeadEnd, Some(cause)),
        })
    }
}

impl State {
    pub const ALL: [Self; 5] = [Self::Pending, Self::Done, Self::Failed, Self::Abandoned, Self::Stranded];

    pub fn after(self, news: News) -> Self {
        match (self, news) {
            (Self::Done | Self::Failed | Self::Stranded, _) => self,
            (Self::Pending, News::Ended) => Self::Done,
            (_, News::Ended | News::EndedInDoubt) => Self::Failed,
            (_, News::Refused | News::NoAnswer) => Self::Abandoned,
            (_, News::DeadEnd) => Self::Stranded,
        }
    }

    /// Whether it is worth asking the driver again.
    pub fn may_change(self) -> bool {
        matches!(self, Self::Pending | Self::Abandoned)
    }

    /// Whether its memory must be kept.
    pub fn commands_may_run(self) -> bool {
        matches!(self, Self::Pending | Self::Abandoned | Self::Stranded)
    }
}

/// In place of a time, says that the error tells why there is none.
const NO_TIME: u64 = u64::MAX;

/// A step's state, for any thread to read.
#[derive(Debug, Default)]
pub(crate) struct Status {
    state: AtomicU8,
    device_ns: AtomicU64,
    /// Why it failed or, if it is done, why it has no device time.
    error: Mutex<Option<Error>>,
}

impl Status {
    pub fn start(&self) {
        self.state.store(State::Pending as u8, Ordering::Relaxed);
    }

    pub fn state(&self) -> State {
        State::ALL[usize::from(self.state.load(Ordering::Acquire))]
    }

    /// `detail` is the step's device time if it ended well, and else why not. Only that of the first news is kept.
    pub fn hear(&self, news: News, detail: Result<u64>) {
        let state = self.state();
        if state == State::Pending {
            self.device_ns.store(*detail.as_ref().unwrap_or(&NO_TIME), Ordering::Relaxed);
            if let Err(error) = detail {
                *lock(&self.error) = Some(error);
            }
        }
        self.state.store(state.after(news) as u8, Ordering::Release);
    }

    /// What is known without asking: whether it is done, or why it failed.
    pub fn outcome(&self) -> Result<bool> {
        match self.state() {
            State::Pending => Ok(false),
            State::Done => Ok(true),
            State::Failed => Err(self.error()),
            State::Abandoned | State::Stranded => Err(self.error().with_running_commands()),
        }
    }

    /// Of a step that is done.
    pub fn device_ns(&self) -> Result<u64> {
        Some(self.device_ns.load(Ordering::Relaxed)).filter(|&time| time != NO_TIME).ok_or_else(|| self.error())
    }

    /// Of a step that has failed.
    pub fn error(&self) -> Error {
        lock(&self.error).clone().expect("it was stored before the state")
    }
}

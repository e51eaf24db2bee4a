//! How an ioctl can end.

use crate::machine::{Machine, Shared};
use parking_lot::MutexGuard;
use std::time::{Duration, Instant};

#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    /// What the real kernel would answer.
    Errno(i32),
    Unknown(String),
}

pub type Answer<T = ()> = Result<T, Refusal>;

pub const INVALID: Refusal = Refusal::Errno(libc::EINVAL);
pub const NO_SUCH_HANDLE: Refusal = Refusal::Errno(libc::ENOENT);

/// What an ioctl leaves to do once the nodes are unlocked.
pub enum Sequel {
    Nothing,
    WakeEngines,
    Wait(Wait),
}

type Condition = dyn Fn(&Machine) -> Answer<bool>;

pub struct Wait {
    /// Negative for no limit.
    pub nanoseconds: i64,
    pub is_over: Box<Condition>,
}

impl Wait {
    pub fn run(&self, shared: &Shared, machine: &mut MutexGuard<Machine>) -> Answer {
        let limit = u64::try_from(self.nanoseconds).map_or(Duration::MAX, Duration::from_nanos);
        let start = Instant::now();
        while !(self.is_over)(machine)? {
            if start.elapsed() >= limit {
                return Err(Refusal::Errno(libc::ETIME));
            }
            shared.progress.wait_for(machine, Duration::from_millis(1));
        }
        Ok(())
    }
}

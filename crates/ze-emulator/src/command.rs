//! Commands, as a list records them and as a stream holds them.

use crate::kernels::Launch;
use crate::machine::Engine;
use crate::transfer::Transfer;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

#[derive(Clone, Debug, Default)]
pub enum Work {
    #[default]
    Nothing,
    Transfer(Transfer),
    Fill {
        dest: usize,
        size: usize,
        pattern: Vec<u8>,
    },
    Launch(Arc<Launch>),
    ResetEvent(usize),
    WriteClock(usize),
    SignalFence(Arc<AtomicBool>),
    /// A peer link that takes the device down.
    LoseDevice,
    /// A peer link that never answers: the command waits until the faults are cleared.
    Hang,
    /// A peer's memory that the kernel will not map: the submission fails.
    Refused,
}

#[derive(Clone, Debug, Default)]
pub struct Command {
    pub work: Work,
    /// Event handles.
    pub waits: Vec<usize>,
    pub signal: Option<usize>,
    /// The handles and allocations, other than those events, that must outlive it.
    pub uses: Vec<usize>,
    /// It starts only when all earlier commands of its stream are done.
    pub follows_all: bool,
    /// Later commands of its stream start only when it is done.
    pub blocks_later: bool,
}

impl Command {
    pub fn of(work: Work, uses: Vec<usize>) -> Self {
        Self { work, uses, ..Self::default() }
    }

    pub fn barrier() -> Self {
        Self { follows_all: true, blocks_later: true, ..Self::default() }
    }
}

/// A submitted command.
#[derive(Debug)]
pub struct Queued {
    pub id: u64,
    pub command: Command,
    pub engine: Engine,
    /// The flags of the awaited events, as of submission.
    pub awaited: Vec<Arc<AtomicBool>>,
    pub signal: Option<Arc<AtomicBool>>,
    pub running: bool,
}

/// A command's wait for events, as its engine sees it.
#[derive(Debug)]
pub struct Gate {
    pub id: u64,
    pub awaited: Vec<Arc<AtomicBool>>,
}

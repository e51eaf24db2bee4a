//! The words in which requests are described.

use serde::{Deserialize, Serialize};
use std::fmt;

/// How a request is carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    /// One 1D copy per box, every box being contiguous.
    Plain,
    /// One 1D, 2D or 3D copy per box.
    Region,
    /// One launch of our kernel for the whole request.
    Kernel,
    /// One 1D copy per contiguous run.
    Rows,
}

impl Strategy {
    /// Every strategy, in the order in which counters list them.
    pub const ALL: [Self; 4] = [Self::Plain, Self::Region, Self::Kernel, Self::Rows];

    /// The name in `CZE_STRATEGY`, logs and counters.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Region => "region",
            Self::Kernel => "kernel",
            Self::Rows => "rows",
        }
    }
}

/// The engines that lanes submit to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    /// The execution units. They run our kernel, and the program's own.
    Compute,
    /// The blitter. It leaves the execution units free, and runs no kernel.
    Copy,
}

impl Engine {
    /// Both, in the order in which counters list them.
    pub const ALL: [Self; 2] = [Self::Compute, Self::Copy];

    /// The name in `CZE_ENGINE`, logs and counters.
    pub const fn name(self) -> &'static str {
        ["compute", "copy"][self as usize]
    }
}

/// By which way a request's bytes travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Way {
    /// From the source to the destination.
    Direct,
    /// Packed by one peer's kernel and unpacked by the other's.
    Relayed,
    /// Packed or unpacked by the CPU, through pinned memory.
    Staged,
    /// By the caller's own queue, which needs no events to order it.
    Handed,
    /// Downloaded by one GPU and uploaded by another, through pinned memory, since they are not peers.
    ThroughHost,
}

impl Way {
    /// The name in logs and summaries.
    pub fn name(self) -> &'static str {
        ["direct", "relayed", "staged", "handed over", "through the host"][self as usize]
    }
}

/// From where to where a copy goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Direction {
    HostToDevice,
    DeviceToHost,
    WithinDevice,
    BetweenDevices,
    /// Also counts requests with nothing to copy.
    HostToHost,
}

impl Direction {
    /// Every direction, in the order in which counters list them.
    pub const ALL: [Self; 5] =
        [Self::HostToDevice, Self::DeviceToHost, Self::WithinDevice, Self::BetweenDevices, Self::HostToHost];

    /// The name in logs and counters.
    pub fn name(self) -> &'static str {
        ["host-to-device", "device-to-host", "within-device", "device-to-peer", "host-to-host"][self as usize]
    }
}

/// Why a request did not get the strategy that suits its shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fallback {
    /// It never happens, since all pageable memory is staged. It keeps the others' numbers.
    OrdinaryMemory,
    /// The kernel failed to build or failed its check, so it went by native calls.
    NoKernel,
    /// There was no pinned memory for the box table, so it went by native calls.
    NoTableMemory,
    /// A box was too large for one region copy, so it was split.
    DriverLimit,
}

impl Fallback {
    /// Every reason, in the order in which counters list them.
    pub const ALL: [Self; 4] = [Self::OrdinaryMemory, Self::NoKernel, Self::NoTableMemory, Self::DriverLimit];

    /// The reason in words.
    pub fn reason(self) -> &'static str {
        [
            "the driver did not allocate the host memory",
            "the copy kernel is not available",
            "there was no memory for the box table",
            "a box exceeded the driver's limits",
        ][self as usize]
    }
}

/// A request in figures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    /// Blocks after folding.
    pub blocks: u64,
    /// Contiguous runs: the cost of copying row by row.
    pub runs: u64,
    /// Bytes in all.
    pub bytes: u64,
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} bytes in {} box(es) and {} run(s)", self.bytes, self.blocks, self.runs)
    }
}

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
    /// On which engine.
    pub engine: Engine,
    /// By which way.
    pub way: Way,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} copy of {}, strategy {}", self.direction.name(), self.shape, self.strategy.name())
    }
}

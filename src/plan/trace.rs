//! The lines of a trace. Each is one JSON object; the first is the [`Header`]. They hold geometry, and no user data.

use super::{Box3, Layout, Reason};
use crate::base::words::{Engine, Strategy, Way};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

/// What [`Header::format`] says.
pub const FORMAT: &str = "celerity-ze trace";
/// The version that this release writes. It reads all up to it.
pub const VERSION: u32 = 3;

/// The first line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    /// [`FORMAT`].
    pub format: String,
    /// The version of the format.
    pub version: u32,
}

/// Where one side of a request lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Place {
    /// Host memory that the lane's driver did not allocate.
    Ordinary,
    /// Host memory that it did.
    Pinned,
    /// The memory of this device.
    Device(usize),
}

/// What a program's runtime does on the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the names say it")]
pub enum HostWork {
    Allocation,
    Free,
    Copy,
    Task,
}

/// Every later line. Times are nanoseconds, and `at_ns` counts from the start of the trace.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs, reason = "docs/formats.md describes the fields")]
#[allow(clippy::large_enum_variant, reason = "writing a line must not allocate")]
pub enum Line<'a> {
    /// A request was accepted.
    Request(Accepted<'a>),
    /// It was seen to end.
    End { lane: u64, number: u64, at_ns: u64, device_ns: Option<u64> },
    /// Which process this is, and when its trace began by the wall clock.
    Start { rank: Option<u32>, unix_ns: u64 },
    /// What a device of a backend is.
    Device { device: usize, name: Cow<'a, str> },
    /// The caller has submitted a kernel to the queue that goes with a lane.
    Kernel {
        lane: u64,
        watch: u64,
        device: usize,
        at_ns: u64,
        items: u64,
        #[serde(default)]
        waited_ns: u64,
        #[serde(default)]
        name: Cow<'a, str>,
    },
    /// The caller has asked for work that no GPU does.
    Host { watch: u64, work: HostWork, device: Option<usize>, at_ns: u64, bytes: u64 },
    /// The caller has seen the end of a kernel, of work on the host, or of a run that was handed to it.
    Seen { watch: u64, at_ns: u64, device_ns: Option<u64> },
}

/// One request, and what was decided.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "docs/formats.md describes the fields")]
pub struct Accepted<'a> {
    pub lane: u64,
    pub number: Option<u64>,
    pub device: usize,
    pub at_ns: u64,
    pub submit_ns: u64,
    #[serde(default)]
    pub waited_ns: u64,
    pub places: [Place; 2],
    pub layouts: [Layout; 2],
    pub misalignment: [u8; 2],
    pub element_size: u64,
    pub boxes: Cow<'a, [Box3]>,
    pub flags: u64,
    pub way: Way,
    pub engine: Engine,
    pub strategy: Strategy,
    pub reason: Reason,
    pub commands: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watch: Option<u64>,
}

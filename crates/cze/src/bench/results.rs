//! What a run has measured.

use super::cases::Entry;
use crate::measure::{Load, Timing};

/// The library with the costs that it assumes for an Arc A770.
pub const AS_ON_A770: &str = "a770-costs";

/// One case under one load.
pub struct Row {
    pub entry: Entry,
    pub load: Load,
    pub timings: Vec<Timing>,
}

/// All that a run found.
pub struct Results {
    pub device: String,
    pub driver: String,
    /// Whether pinned memory stood in for a peer.
    pub lacked_peer: bool,
    pub rows: Vec<Row>,
}

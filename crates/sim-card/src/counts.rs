//! The figures that tests and `SIM_CARD_STATS` read.

/// What one engine has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub launches: u64,
    pub blits: u64,
    /// Semaphores passed, those of the driver's own ring too.
    pub waits: u64,
    pub instructions: u64,
    /// The loads and stores that hardware threads have sent, those of their arguments too.
    pub messages: u64,
    /// Hardware threads started.
    pub threads: u64,
    /// Accesses of kernels past the end of a surface, which a card drops.
    pub dropped: u64,
    pub faults: u64,
}

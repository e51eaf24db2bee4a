//! Finds the GPUs, and probes each device and pair before any of the user's bytes depend on them.

mod diagnosis;
mod discovery;
mod exit;
mod fleet;
mod health;
mod link_cache;
mod link_probe;
mod link_process;
pub mod machine;
mod modules;
mod peers;
mod probe;
mod samples;
pub mod tuning;
mod verdict;

pub use discovery::open_loader;
pub(crate) use discovery::{all_gpus, gpus_by_handle};
pub(crate) use exit::StartingUp;
pub(crate) use fleet::Fleet;
pub use fleet::{Finding, LinkProbes};

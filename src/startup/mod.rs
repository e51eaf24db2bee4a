//! Finds the GPUs, and checks each device and pair before any of the user's bytes depend on them.

mod diagnosis;
mod discovery;
mod exit;
mod fleet;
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
pub use fleet::Finding;
pub(crate) use fleet::Fleet;

//! The safe Rust API: backend, lane, buffer and event.

mod backend;
mod choice;
mod event;
mod lane;
mod memory;
mod recent;
mod submit;
mod watch;

pub use backend::{Backend, Config, NativeDevice, loader_version};
pub use lane::{Flags, Lane, MAX_LANES, MAX_WAITS, RawCopy, Run};
pub use memory::Buffer;
pub(crate) use watch::Watch;

//! The safe Rust API: backend, lane, buffer and event.

mod backend;
mod choice;
mod copy;
mod event;
mod lane;
mod memory;
mod record;
mod submit;
mod watch;

pub use backend::{Backend, Config, NativeDevice, loader_version};
pub use copy::{Flags, MAX_WAITS, RawCopy, Run};
pub use lane::{Lane, MAX_LANES};
pub use memory::Buffer;

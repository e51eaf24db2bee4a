//! The Level Zero entry points. The specification documents them.
#![allow(non_snake_case)]

mod append;
mod device;
mod driver;
mod event;
mod host_import;
mod list;
mod memory;
mod module;

pub use append::*;
pub use device::*;
pub use driver::*;
pub use event::*;
pub use host_import::*;
pub use list::*;
pub use memory::*;
pub use module::*;

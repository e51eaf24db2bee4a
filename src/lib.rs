//! Celerity's Level Zero backend: asynchronous 1D, 2D and 3D copies on Intel GPUs.
//!
//! This is the Rust API. C and C++ programs use `celerity_ze.h`, which is made from [`ffi`].
//!
//! ```no_run
//! use celerity_ze::{Backend, Box3, Config, Layout, Request};
//! use std::time::Duration;
//!
//! let backend = Backend::new(&Config::default())?;
//! let grid = backend.device_buffer(0, 4096 * 4096 * 4)?;
//! let mut halo = backend.host_buffer(4096 * 4)?;
//! let last_column = Request {
//!     source_layout: Layout::Strided(Box3::sized([1, 4096, 4096])),
//!     dest_layout: Layout::Linearized(0),
//!     boxes: &[Box3::at([0, 0, 4095], [1, 4096, 1])],
//!     element_size: 4,
//! };
//! let lane = backend.lane(0)?;
//! lane.copy(&grid, &halo, &last_column, &[])?.wait(Duration::from_secs(10))?;
//! println!("{:?}", &halo.bytes()?[..4]);
//! # Ok::<(), celerity_ze::Error>(())
//! ```
//!
//! Messages go through the [`log`] crate, to whichever logger the program installs.
#![deny(clippy::print_stdout)]

mod backend;
mod clock;
mod counters;
mod device;
mod discovery;
mod error;
mod event;
pub mod ffi;
mod kernel;
mod lane;
mod memory;
mod modules;
mod peers;
pub mod plan;
mod relay;
mod route;
mod settings;
mod stream;
mod trial;
mod ze;

pub use backend::{Backend, Config, NativeDevice, loader_version};
pub use counters::{Counters, Direction, Fallback};
pub use device::DeviceInfo;
pub use error::{Error, ErrorKind, Result};
pub use event::{Event, MAX_EVENTS, PendingRequest, Summary};
pub use lane::{Lane, MAX_LANES, MAX_WAITS, RawCopy};
pub use level_zero_sys::{ze_context_handle_t, ze_device_handle_t, ze_event_handle_t};
pub use memory::Buffer;
pub use plan::{Box3, Layout, MAX_BOXES, Request, Strategy};
pub use settings::{Engine, PeerPolicy, Settings};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic has been reported once, at the boundary. Cleaning up after it must not panic again.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

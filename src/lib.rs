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

mod api;
mod base;
mod exec;
pub mod ffi;
mod kernel;
pub mod plan;
mod queue;
mod startup;
mod ze;

pub use api::{Backend, Buffer, Config, Flags, Lane, MAX_LANES, MAX_WAITS, NativeDevice, RawCopy, Run, loader_version};
pub use base::counters::Counters;
pub use base::error::{Error, ErrorKind, Result};
pub use base::settings::{BackendChoice, PeerPolicy, Settings, Tuning};
pub use base::words::{Direction, Engine, Fallback, Summary, Way};
pub use level_zero_sys::{ze_context_handle_t, ze_device_handle_t, ze_event_handle_t};
pub use plan::{Box3, Layout, MAX_BOXES, Request, Strategy};
pub use queue::{DeviceInfo, Event, MAX_EVENTS, PendingRequest};
pub use startup::{Finding, LinkProbes, machine, open_loader, tuning};

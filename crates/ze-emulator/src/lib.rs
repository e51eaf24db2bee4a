//! A Level Zero driver that needs no GPU, and is harsher than one. `docs/contributing/emulator.md` is its manual.
//!
//! Intel's loader finds the entry points in `api` through [`tables`]. They validate each call against `state`, and turn
//! appends into `command`s, which `scheduler` runs on its own threads in any order that the specification allows.
//! The entry points are also exported by name, so the library can stand in for a loader where there is none.

mod access;
mod api;
mod command;
mod control;
#[cfg(feature = "cuda")]
pub mod cuda;
mod entry;
mod faults;
mod functions;
mod inject;
mod kernels;
mod machine;
mod mapping;
mod pointers;
mod profile;
mod report;
mod scheduler;
mod state;
pub mod tables;
mod transfer;
mod unload;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic has been reported at the entry point; later calls carry on as best they can.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The trimmed value of a variable, unless it is unset or empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

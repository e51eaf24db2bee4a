//! Owning wrappers over driver handles. Driver calls happen only here.

/// Calls the driver through [`loader::api`], and names the call if it fails. Needs an `unsafe` block.
macro_rules! call {
    ($name:ident($($argument:expr),* $(,)?)) => {
        match $crate::ze::loader::api() {
            Ok(api) => match (api.$name)($($argument),*) {
                level_zero_sys::ZE_RESULT_SUCCESS => Ok(()),
                result => Err($crate::ze::Failure { call: stringify!($name), cause: $crate::ze::Cause::Result(result) }),
            },
            Err(cause) => Err($crate::ze::Failure { call: stringify!($name), cause }),
        }
    };
}

mod device;
mod event;
mod list;
pub mod loader;
mod memory;
mod module;

pub use device::{Context, Device, Driver};
pub use event::{Event, EventPool};
pub use list::{List, Order, prepare_for_regular_lists};
pub use memory::{Allocation, Residence, lock_peer_imports};
pub use module::{Code, Kernel, Module};

use crate::base::error::{Error, ErrorKind};
use level_zero_sys::*;
use std::fmt;

/// A driver call that did not succeed.
#[derive(Clone, Copy, Debug)]
pub struct Failure {
    pub call: &'static str,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Result(ze_result_t),
    /// An allocation is larger than the memory that it should come from.
    TooLarge,
    Forked,
    TornDown,
}

pub type Result<T> = std::result::Result<T, Failure>;

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.cause {
            Cause::Result(code) => {
                write!(f, "{} returned {} ({code:#x})", self.call, result_name(code).unwrap_or("an unknown result"))
            }
            Cause::TooLarge => write!(f, "{} was asked for more memory than there is in all", self.call),
            Cause::Forked => write!(f, "{} cannot be called in a forked child", self.call),
            Cause::TornDown => write!(f, "{} cannot be called: Level Zero has shut down for exit", self.call),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let kind = match failure.cause {
            Cause::TooLarge => ErrorKind::OutOfMemory,
            Cause::Forked => ErrorKind::Forked,
            Cause::TornDown => ErrorKind::TornDown,
            Cause::Result(ZE_RESULT_ERROR_DEVICE_LOST | ZE_RESULT_ERROR_DEVICE_REQUIRES_RESET) => ErrorKind::DeviceLost,
            Cause::Result(ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY | ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY) => {
                ErrorKind::OutOfMemory
            }
            Cause::Result(ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS) => ErrorKind::NoPermission,
            Cause::Result(_) => ErrorKind::Driver,
        };
        Self::new(kind, failure.to_string())
    }
}

/// Runs the two-call idiom: ask for the count, then for the items, each of which starts out as `blank`.
fn enumerate<T: Clone>(blank: T, mut query: impl FnMut(*mut u32, *mut T) -> Result<()>) -> Result<Vec<T>> {
    let mut count = 0;
    query(&mut count, std::ptr::null_mut())?;
    let mut items = vec![blank; count as usize];
    if count > 0 {
        query(&mut count, items.as_mut_ptr())?;
    }
    items.truncate(count as usize);
    Ok(items)
}

/// Tells done from pending from failed.
fn readiness(result: Result<()>) -> Result<bool> {
    match result {
        Err(Failure { cause: Cause::Result(ZE_RESULT_NOT_READY), .. }) => Ok(false),
        other => other.map(|()| true),
    }
}

/// A destructor has nobody to tell. After a fork or the driver's teardown there is nothing left to release.
fn log_if_leaked(result: Result<()>) {
    if let Err(failure @ Failure { cause: Cause::Result(_), .. }) = result {
        log::warn!("a driver object could not be released: {failure}");
    }
}

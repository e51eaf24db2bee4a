//! Errors: a kind to branch on, and a message to act on.

use crate::plan::RequestError;
use crate::ze::{self, Cause, Failure};
use level_zero_sys::*;
use std::fmt::Display;

/// The library's result type.
pub type Result<T> = std::result::Result<T, Error>;

/// What went wrong. Each kind has a stable code in the C ABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A null handle, a device index out of range, or the like.
    InvalidArgument,
    /// A copy request was refused. Nothing was written.
    InvalidRequest,
    /// A `CZE_*` variable has a value that it cannot take.
    InvalidSetting,
    /// The Level Zero loader could not be opened.
    NoLoader,
    /// The loader found no GPU driver that starts.
    NoDriver,
    /// A driver started, but shows no GPU.
    NoDevice,
    /// The user may not open the GPU's render node.
    NoPermission,
    /// Host or device memory ran out.
    OutOfMemory,
    /// The copy names the memory of a device that is not a peer.
    NoPeerAccess,
    /// The device hung or was reset. This lasts.
    DeviceLost,
    /// Any other failure of a driver call.
    Driver,
    /// A wait expired. The copy goes on.
    Timeout,
    /// One of the library's stated limits was reached.
    Limit,
    /// The answer does not exist, or not yet.
    Unavailable,
    /// The process is a forked child, which has no driver.
    Forked,
    /// The process is exiting, and Level Zero has shut down.
    TornDown,
    /// A bug in this library.
    Internal,
}

/// An error, whose message names the driver call, its result and the device where there are such.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    commands_may_run: bool,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), commands_may_run: false }
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether a request failed half-way, and its first commands could not be seen to end.
    pub fn commands_may_run(&self) -> bool {
        self.commands_may_run
    }

    pub(crate) fn with_running_commands(self) -> Self {
        if self.commands_may_run {
            return self;
        }
        let message = format!("{self}; its earlier commands may still run, so keep its memory until the lane is idle");
        Self { message, commands_may_run: true, ..self }
    }

    /// Says what was going on.
    pub(crate) fn during(self, activity: impl Display) -> Self {
        Self { message: format!("{activity}: {self}"), ..self }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let kind = match failure.cause {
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

impl From<RequestError> for Error {
    fn from(error: RequestError) -> Self {
        let kind =
            if matches!(error, RequestError::TooManyBoxes(_)) { ErrorKind::Limit } else { ErrorKind::InvalidRequest };
        Self::new(kind, error.to_string())
    }
}

/// Comes before any lock: in a forked child, a lock may belong to a thread that does not exist.
pub(crate) fn refuse_in_forked_child() -> Result<()> {
    if ze::process::is_forked_child() {
        let message = "this process was forked after Level Zero started, and the driver does not survive a fork; \
                       exec first, or fork before creating a backend";
        return Err(Error::new(ErrorKind::Forked, message));
    }
    Ok(())
}

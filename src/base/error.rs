//! Errors: a kind to branch on, and a message to act on.

use super::process;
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
#[derive(Clone, thiserror::Error)]
#[error("{}{}", .0.message, if .0.commands_may_run { "; its commands may still run, so keep its memory until the backend is destroyed" } else { "" })]
pub struct Error(Box<Details>);

/// Boxed, so that a result which is no error fits a register.
#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    /// The length of the message before anything was said of what was going on.
    cause_length: usize,
    commands_may_run: bool,
}

impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Box::new(Details { kind, cause_length: message.len(), message, commands_may_run: false }))
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether the request's commands could not be seen to end: it failed half-way, a device was lost, or the driver
    /// stopped answering. They may then still touch its memory.
    pub fn commands_may_run(&self) -> bool {
        self.0.commands_may_run
    }

    pub(crate) fn message(&self) -> &str {
        &self.0.message
    }

    pub(crate) fn with_running_commands(mut self) -> Self {
        self.0.commands_may_run = true;
        self
    }

    /// Without what was going on.
    pub(crate) fn first_cause(self) -> Self {
        Self::new(self.0.kind, &self.0.message[self.0.message.len() - self.0.cause_length..])
    }

    /// Says what was going on.
    pub(crate) fn during(mut self, activity: impl Display) -> Self {
        self.0.message = format!("{activity}: {}", self.0.message);
        self
    }
}

impl From<std::collections::TryReserveError> for Error {
    fn from(error: std::collections::TryReserveError) -> Self {
        Self::new(ErrorKind::OutOfMemory, format!("the heap has no room for the request's bookkeeping: {error}"))
    }
}

pub(crate) fn invalid_request<T>(message: String) -> Result<T> {
    Err(Error::new(ErrorKind::InvalidRequest, message))
}

pub(crate) fn no_peer_access<T>(message: String) -> Result<T> {
    Err(Error::new(ErrorKind::NoPeerAccess, message))
}

/// Comes before any lock: in a forked child, a lock may belong to a thread that does not exist.
pub(crate) fn refuse_in_forked_child() -> Result<()> {
    if process::is_forked_child() {
        let message = "this process was forked after Level Zero started, and the driver does not survive a fork; \
                       exec first, or fork before creating a backend";
        return Err(Error::new(ErrorKind::Forked, message));
    }
    Ok(())
}

//! What a probe has found, if it has found anything.

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::lock;
use std::sync::{Mutex, OnceLock};

/// Whether a probe that met this error has learnt nothing: the GPU may only have been busy or full.
pub(super) fn may_pass(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Timeout | ErrorKind::OutOfMemory)
}

/// Any outcome lasts, except an error that may pass.
#[derive(Debug)]
pub(super) struct Verdict<T> {
    lasting: OnceLock<Result<T>>,
    first_passing: OnceLock<Error>,
    /// Only threads that want this very verdict wait for it.
    probing: Mutex<()>,
}

impl<T> Default for Verdict<T> {
    fn default() -> Self {
        Self { lasting: OnceLock::new(), first_passing: OnceLock::new(), probing: Mutex::new(()) }
    }
}

impl<T> Verdict<T> {
    pub fn known(&self) -> Option<&Result<T>> {
        self.lasting.get()
    }

    /// Runs the probe, unless an earlier one has come to a verdict.
    pub fn get_or_probe(&self, probe: impl FnOnce() -> Result<T>) -> std::result::Result<&T, &Error> {
        if let Some(lasting) = self.known() {
            return lasting.as_ref();
        }
        let _probing = lock(&self.probing);
        if let Some(lasting) = self.known() {
            return lasting.as_ref();
        }
        match probe() {
            Err(error) if may_pass(&error) => Err(self.first_passing.get_or_init(|| error)),
            outcome => self.lasting.get_or_init(|| outcome).as_ref(),
        }
    }
}

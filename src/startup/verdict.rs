//! What a probe has found, if it has found anything.

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::lock;
use std::sync::{Mutex, OnceLock};

/// A probe that runs out of time has learnt nothing: the engine may only have been busy. Any other outcome lasts.
#[derive(Debug)]
pub(super) struct Verdict<T> {
    lasting: OnceLock<Result<T>>,
    first_timeout: OnceLock<Error>,
    /// Only threads that want this very verdict wait for it.
    probing: Mutex<()>,
}

impl<T> Default for Verdict<T> {
    fn default() -> Self {
        Self { lasting: OnceLock::new(), first_timeout: OnceLock::new(), probing: Mutex::new(()) }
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
            Err(error) if error.kind() == ErrorKind::Timeout => Err(self.first_timeout.get_or_init(|| error)),
            outcome => self.lasting.get_or_init(|| outcome).as_ref(),
        }
    }
}

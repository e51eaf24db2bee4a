//! Ends the current step and removes the scratch folder if the report is interrupted, as by Ctrl-C or a job's time limit.

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use tempfile::TempDir;

/// A step that has just been killed may still add a file.
const REMOVAL_TRIES: usize = 20;

/// Holds the process group of the current step.
#[derive(Clone, Default)]
pub struct CleanUp(Arc<Mutex<Option<Pid>>>);

impl CleanUp {
    pub fn with_folder_in(parent: &Path) -> std::io::Result<(Self, TempDir)> {
        let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
        let (clean_up, scratch) = (Self::default(), tempfile::tempdir_in(parent)?);
        let (shared, folder) = (clean_up.clone(), scratch.path().to_owned());
        std::thread::spawn(move || {
            let Some(signal) = signals.forever().next() else { return };
            // The lock is kept to the end, so that the report neither goes on nor is half written.
            let step = shared.lock();
            let _ = step.map(|group| killpg(group, Signal::SIGKILL));
            for _ in 0..REMOVAL_TRIES {
                if std::fs::remove_dir_all(&folder).is_ok() || !folder.exists() {
                    break;
                }
                std::thread::sleep(Duration::from_millis(50));
            }
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        });
        Ok((clean_up, scratch))
    }

    pub fn note_step(&self, group: Option<Pid>) {
        *self.lock() = group;
    }

    pub fn uninterrupted<T>(&self, action: impl FnOnce() -> T) -> T {
        let _step = self.lock();
        action()
    }

    fn lock(&self) -> MutexGuard<'_, Option<Pid>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

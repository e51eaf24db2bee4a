//! Results go to standard output or a file, and progress to standard error. No failure to write is a panic.

use anyhow::{Context, Result};
use std::fmt::Display;
use std::fs::Permissions;
use std::io::{IsTerminal, Write, stderr, stdout};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

const BAR: usize = 20;

pub fn print(text: impl Display) -> Result<()> {
    clear_progress();
    writeln!(stdout(), "{text}").and_then(|()| stdout().flush()).context("the output cannot be written")
}

pub fn complain(text: impl Display) {
    clear_progress();
    let _ = writeln!(stderr(), "{text}");
}

/// Shows one step: as a bar on a terminal, and as a line of its own in a log.
pub fn progress(step: usize, steps: usize, what: &str) {
    let _ = if stderr().is_terminal() {
        write!(stderr(), "\r\x1b[K[{:<BAR$}] {}/{steps} {what:.45}", "#".repeat(BAR * step / steps), step + 1)
    } else {
        writeln!(stderr(), "[{}/{steps}] {what}", step + 1)
    };
}

fn clear_progress() {
    if stderr().is_terminal() {
        let _ = write!(stderr(), "\r\x1b[K");
    }
}

/// A file that appears whole or not at all.
pub struct NewFile(PathBuf);

impl NewFile {
    /// Fails now, before the work, if nothing can be written there.
    pub fn at(path: &Path) -> Result<Self> {
        // Renaming would replace a link, and not what it leads to.
        let file = Self(path.canonicalize().unwrap_or(path.into()));
        anyhow::ensure!(file.0.is_file() || !file.0.exists(), "{} is not a file", path.display());
        file.draft().with_context(|| file.problem()).map(|_| file)
    }

    pub fn folder(&self) -> &Path {
        self.0.parent().unwrap_or(&self.0)
    }

    fn draft(&self) -> std::io::Result<NamedTempFile> {
        tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(self.folder())
    }

    fn problem(&self) -> String {
        format!("{} cannot be written", self.0.display())
    }

    pub fn write(&self, text: &str) -> Result<()> {
        let write = |mut draft: NamedTempFile| {
            draft.write_all(text.as_bytes()).and_then(|()| draft.as_file().sync_all())?;
            draft.persist(&self.0).map(drop).map_err(|failure| failure.error)
        };
        self.draft().and_then(write).with_context(|| self.problem())
    }
}

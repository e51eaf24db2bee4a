//! A file that appears whole or not at all.

use anyhow::{Context, Result, ensure};
use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tempfile::NamedTempFile;

/// So much is written on trial, which shows a full disk or quota.
const TRIAL_BYTES: usize = 64 << 10;
/// An update takes milliseconds, so a lock that lasts this long was left by a job that was killed.
const STALE_LOCK: Duration = Duration::from_secs(10);
const MAX_LINKS: usize = 40;

pub struct NewFile(PathBuf);

/// `/dev/stdout` and its like lead to whatever file the shell has opened for us.
fn is_open_here(path: &Path) -> bool {
    let identity =
        |path: &Path| path.metadata().ok().filter(|facts| facts.is_file()).map(|facts| (facts.dev(), facts.ino()));
    let mut open = Path::new("/proc/self/fd").read_dir().into_iter().flatten().flatten();
    identity(path).is_some_and(|file| open.any(|entry| identity(&entry.path()) == Some(file)))
}

impl NewFile {
    /// Fails now, before the work, if nothing can be written there.
    pub fn at(path: &Path) -> Result<Self> {
        ensure!(
            !is_open_here(path),
            "{} is a stream of this command, such as its output, and would be replaced; name a file",
            path.display()
        );
        // Renaming would replace a link, and not what it leads to.
        let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
        let target = std::iter::successors(Some(path.to_owned()), follow).take(MAX_LINKS).last().unwrap_or_default();
        let names_a_file =
            target.file_name().is_some_and(|name| target.as_os_str().as_bytes().ends_with(name.as_bytes()));
        ensure!(names_a_file && (target.is_file() || !target.exists()), "{} is not a file", path.display());
        let file = Self(target);
        file.try_out().with_context(|| file.problem()).map(|()| file)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn folder(&self) -> &Path {
        self.0.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
    }

    /// The path of a file beside this one.
    pub fn with_ending(&self, ending: &str) -> PathBuf {
        [self.0.as_os_str(), ending.as_ref()].join("".as_ref()).into()
    }

    fn try_out(&self) -> io::Result<()> {
        let mut draft = self.draft()?;
        draft.write_all(&[0; TRIAL_BYTES]).and_then(|()| draft.as_file().sync_all())?;
        let existing = match self.0.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            existing => existing?,
        };
        File::options().append(true).open(&self.0)?;
        // In a folder such as /tmp, only its owner may replace a file.
        let (folder, user) = (self.folder().metadata()?, draft.as_file().metadata()?.uid());
        let is_protected = folder.mode() & libc::S_ISVTX != 0 && ![0, folder.uid(), existing.uid()].contains(&user);
        if is_protected { Err(ErrorKind::PermissionDenied.into()) } else { Ok(()) }
    }

    /// A file beside this one, which [`Self::replace_by`] puts in its place.
    pub fn draft(&self) -> io::Result<NamedTempFile> {
        let draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(self.folder())?;
        if let Ok(existing) = self.0.metadata() {
            draft.as_file().set_permissions(existing.permissions())?;
        }
        Ok(draft)
    }

    pub fn replace_by(&self, draft: NamedTempFile) -> io::Result<()> {
        draft.as_file().sync_all()?;
        draft.persist(&self.0).map(drop).map_err(|failure| failure.error)
    }

    pub fn problem(&self) -> String {
        format!("{} cannot be written", self.0.display())
    }

    pub fn write(&self, text: &str) -> Result<()> {
        let write = |mut draft: NamedTempFile| draft.write_all(text.as_bytes()).and_then(|()| self.replace_by(draft));
        self.draft().and_then(write).with_context(|| self.problem())
    }

    /// Writes what `new_text` makes of the file, while no other process updates it. The lock is a file, since not every
    /// cluster's file system has `flock`.
    pub fn update(&self, new_text: impl FnOnce() -> Result<String>) -> Result<()> {
        let lock = self.with_ending(".lock");
        let (mut holder, mut since) = (None, Instant::now());
        while let Err(error) = File::create_new(&lock) {
            ensure!(error.kind() == ErrorKind::AlreadyExists, "{}: {error}", self.problem());
            let current = lock.symlink_metadata().ok().map(|facts| (facts.ino(), facts.mtime(), facts.mtime_nsec()));
            if current != holder {
                (holder, since) = (current, Instant::now());
            } else if since.elapsed() > STALE_LOCK {
                std::fs::remove_file(&lock).with_context(|| format!("{} is in the way", lock.display()))?;
            }
            std::thread::sleep(Duration::from_millis(fastrand::u64(10..50)));
        }
        let outcome = new_text().and_then(|text| self.write(&text));
        let _ = std::fs::remove_file(&lock);
        outcome
    }
}

//! The process's trace file: lines of JSON, through a buffer of fixed size. A failure ends the trace and nothing else.

use super::clock::Timestamp;
use super::{lock, process};
use serde::Serialize;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

const BUFFER_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub struct Journal {
    pub began: Timestamp,
    path: PathBuf,
    /// With the length of the file's whole lines.
    writer: Mutex<Option<(BufWriter<Capped>, u64)>>,
}

/// A file that stays within `ulimit -f`. Going past that would kill the program.
#[derive(Debug)]
struct Capped {
    file: File,
    length: u64,
    most: u64,
}

impl Capped {
    fn new(file: File) -> Self {
        let mut limit = libc::rlimit { rlim_cur: u64::MAX, rlim_max: u64::MAX };
        // SAFETY: the output is a local.
        unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
        Self { file, length: 0, most: limit.rlim_cur }
    }
}

impl Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.length + bytes.len() as u64 > self.most {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.file.write(bytes).inspect(|&written| self.length += written as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

static JOURNAL: OnceLock<Option<Journal>> = OnceLock::new();

impl Journal {
    /// The process's one journal. The first call makes it, with a name that starts with `start`.
    pub fn open(start: &Path, header: &impl Serialize) -> Option<&'static Self> {
        extern "C" fn flush_at_exit() {
            JOURNAL.get().iter().copied().flatten().for_each(Journal::flush);
        }
        let open = || {
            let (path, file) = create(start)
                .inspect_err(|why| log::warn!("no trace is written to {}: {why}", start.display()))
                .ok()?;
            let writer = Mutex::new(Some((BufWriter::with_capacity(BUFFER_BYTES, Capped::new(file)), 0)));
            let journal = Self { began: Timestamp::precise(), path, writer };
            journal.write(header);
            journal.flush();
            // SAFETY: the handler does not unwind, and glibc runs it before it unloads this library.
            unsafe { libc::atexit(flush_at_exit) };
            Some(journal)
        };
        JOURNAL.get_or_init(open).as_ref()
    }

    pub fn write(&self, line: &impl Serialize) {
        self.attempt(|writer| {
            serde_json::to_writer(&mut *writer, line)?;
            writer.write_all(b"\n").map(|()| writer.buffer().len() > BUFFER_BYTES / 2)
        });
    }

    pub fn flush(&self) {
        if !process::is_forked_child() {
            self.attempt(|_| Ok(true));
        }
    }

    /// `write` says whether to flush after it.
    fn attempt(&self, write: impl FnOnce(&mut BufWriter<Capped>) -> io::Result<bool>) {
        let mut open = lock(&self.writer);
        let Some((writer, whole)) = &mut *open else { return };
        match write(writer)
            .and_then(|flush| flush.then(|| writer.flush().map(|()| writer.get_ref().length)).transpose())
        {
            Ok(length) => *whole = length.unwrap_or(*whole),
            Err(why) => {
                // Without a torn last line, what was written can still be replayed.
                open.take().map(|(writer, whole)| writer.into_parts().0.file.set_len(whole));
                log::warn!("the trace {} ends here: {why}", self.path.display());
            }
        }
    }
}

/// Ranks on two nodes may share a folder and a process id, so no file is ever replaced.
fn create(start: &Path) -> io::Result<(PathBuf, File)> {
    let rank = process::mpi_rank().map(|rank| format!(".rank{rank}")).unwrap_or_default();
    for attempt in 0.. {
        let mut name = start.as_os_str().to_owned();
        let again = if attempt == 0 { String::new() } else { format!("-{attempt}") };
        name.push(format!("{rank}.{}{again}.jsonl", std::process::id()));
        match File::create_new(&name) {
            Err(why) if why.kind() == io::ErrorKind::AlreadyExists => {}
            created => return created.map(|file| (name.into(), file)),
        }
    }
    Err(io::ErrorKind::AlreadyExists.into())
}

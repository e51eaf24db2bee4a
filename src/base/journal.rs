//! The process's trace file: lines of JSON. A failure ends the trace and nothing else.
//!
//! Lines gather in a queue that takes no lock, and a thread of the journal's own formats and writes them at intervals.
//! So a job that is killed loses only its last moments, and a poll never waits for the file system.

use super::clock::Timestamp;
use super::{lock, lock_or_give_up, process};
use serde::Serialize;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Mutex, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

const WRITE_INTERVAL: Duration = Duration::from_millis(100);
/// If so many lines gather all the same, the threads that submit write them out.
const MOST_QUEUED: usize = 1 << 17;
const BATCH_BYTES: usize = 256 << 10;

type Unformatted = Box<dyn FnOnce(&mut Fallible) -> serde_json::Result<()> + Send>;

#[derive(Debug)]
pub struct Journal {
    pub began: Timestamp,
    path: PathBuf,
    lines: Sender<Unformatted>,
    queued: AtomicUsize,
    /// `None` once the trace has ended.
    output: Mutex<Option<Output>>,
}

#[derive(Debug)]
struct Output {
    lines: Receiver<Unformatted>,
    file: File,
    length: u64,
    /// That of `ulimit -f`. Going past it would kill the program.
    most: u64,
    batch: Vec<u8>,
}

impl Output {
    fn new(lines: Receiver<Unformatted>, file: File) -> Self {
        let mut limit = libc::rlimit { rlim_cur: u64::MAX, rlim_max: u64::MAX };
        // SAFETY: the output is a local.
        unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
        Self { lines, file, length: 0, most: limit.rlim_cur, batch: Vec::with_capacity(2 * BATCH_BYTES) }
    }

    /// It takes only so many, and those that were counted a moment ago, since a busy program would keep it here for ever.
    fn write_lines(&mut self, count: usize) -> io::Result<()> {
        for _ in 0..count + MOST_QUEUED / 128 {
            let Ok(line) = self.lines.try_recv() else { break };
            let batch = &mut Fallible(&mut self.batch);
            line(batch).map_err(io::Error::from).and_then(|()| batch.write_all(b"\n"))?;
            if self.batch.len() >= BATCH_BYTES {
                self.write_batch()?;
            }
        }
        self.write_batch()
    }

    /// After a failure, the file ends with the last whole line that there was room for.
    fn write_batch(&mut self) -> io::Result<()> {
        let room = (self.most - self.length).min(self.batch.len() as u64) as usize;
        let mut outcome = self.file.write_all(&self.batch[..room]);
        if outcome.is_ok() && room < self.batch.len() {
            outcome = Err(io::ErrorKind::FileTooLarge.into());
        }
        if outcome.is_err() {
            let written = self.file.stream_position().map_or(0, |end| end.saturating_sub(self.length) as usize);
            let whole_lines =
                self.batch.iter().take(written).rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
            let _ = self.file.set_len(self.length + whole_lines as u64);
        }
        self.length += room as u64;
        self.batch.clear();
        outcome
    }
}

/// Appends to a vector, and fails if the heap has no room.
struct Fallible<'a>(&'a mut Vec<u8>);

impl Write for Fallible<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.try_reserve(bytes.len())?;
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

static JOURNAL: OnceLock<Option<Journal>> = OnceLock::new();

/// The thread that writes, which ends when the sender is dropped.
static WRITER: Mutex<Option<(Sender<()>, JoinHandle<()>)>> = Mutex::new(None);

fn flush_the_journal() {
    JOURNAL.get().iter().copied().flatten().for_each(Journal::flush);
}

/// The thread takes no signal, since the program may count on its own threads to get them.
fn start_writer() -> io::Result<()> {
    let (stop, stopped) = channel();
    let write = move || {
        while stopped.recv_timeout(WRITE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            flush_the_journal();
        }
    };
    let thread = process::with_signals_blocked(|| std::thread::Builder::new().name("cze-trace".into()).spawn(write))?;
    *lock(&WRITER) = Some((stop, thread));
    Ok(())
}

/// The thread must be gone before its code is unloaded.
extern "C" fn finish_at_exit() {
    let can_write = |journal: &Journal| lock_or_give_up(&journal.output).is_some();
    if process::is_forked_child() || !JOURNAL.get().and_then(Option::as_ref).is_some_and(can_write) {
        return;
    }
    if let Some((stop, thread)) = lock(&WRITER).take() {
        drop(stop);
        let _ = thread.join();
    }
    flush_the_journal();
}

impl Journal {
    /// The process's one journal. The first call makes it, with a name that starts with `start`, and has `begin` add its
    /// first lines.
    pub fn open(start: &Path, begin: impl FnOnce(&Self)) -> Option<&'static Self> {
        let open = || {
            let (path, file) = create(start)
                .inspect_err(|why| log::warn!("no trace is written to {}: {why}", start.display()))
                .ok()?;
            let (lines, queue) = channel();
            let output = Mutex::new(Some(Output::new(queue, file)));
            let journal = Self { began: Timestamp::precise(), path, lines, queued: 0.into(), output };
            begin(&journal);
            journal.flush();
            if let Err(why) = start_writer() {
                log::warn!("the trace is written only in batches, since no thread can be started: {why}");
            }
            // SAFETY: the handler does not unwind, and glibc runs it before it unloads this library.
            unsafe { libc::atexit(finish_at_exit) };
            Some(journal)
        };
        JOURNAL.get_or_init(open).as_ref()
    }

    /// Touches no file, and takes no lock.
    pub fn add(&self, line: impl Serialize + Send + 'static) {
        self.queued.fetch_add(1, Relaxed);
        let _ = self.lines.send(Box::new(move |batch| serde_json::to_writer(batch, &line)));
    }

    pub fn flush_if_due(&self) {
        if self.queued.load(Relaxed) >= MOST_QUEUED {
            self.flush();
        }
    }

    pub fn flush(&self) {
        if process::is_forked_child() {
            return;
        }
        let mut output = lock(&self.output);
        let queued = self.queued.swap(0, Relaxed);
        if let Some(Err(why)) = output.as_mut().map(|open| open.write_lines(queued)) {
            *output = None;
            log::warn!("the trace {} ends here: {why}", self.path.display());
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

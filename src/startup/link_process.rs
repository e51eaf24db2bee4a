//! Has `cze` probe a link, in a process that may hang or die without harm to this one.
//!
//! That process writes [`TRYING`] before it touches the link, and then its verdict as JSON, each on a line.

use super::Finding;
use super::link_cache::{LinkVerdict, uuid_of};
use crate::base::clock::wait_until;
use crate::base::process;
use crate::queue::Device;
use crate::ze;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

pub(super) const TRYING: &str = "trying the link";

/// The process gets this many timeouts, since it starts a driver and builds the kernel.
const TIMEOUTS: u32 = 10;

/// A death by one of these says nothing of the link.
const FROM_OUTSIDE: [i32; 6] = [libc::SIGHUP, libc::SIGINT, libc::SIGKILL, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2];

/// The `cze` that was installed or built with this library, or else the one on the `PATH`.
fn program() -> PathBuf {
    let library = process::file_of(program as _).and_then(|file| file.canonicalize().ok()).unwrap_or_default();
    let beside = ["cze", "../bin/cze", "../../bin/cze"].map(|path| library.with_file_name(path));
    beside.into_iter().find(|path| path.is_absolute() && path.is_file()).unwrap_or("cze".into())
}

/// An error means that the link was not tried, and says why.
pub(super) fn probe(pair: [&Device; 2], timeout: Duration) -> io::Result<LinkVerdict> {
    let ((ours, theirs), program) = (UnixStream::pair()?, program());
    ours.set_nonblocking(true)?;
    // Rust starts it by `posix_spawn`, so the driver never runs in a forked copy of this process.
    let mut child = Command::new(&program)
        .arg("probe-link")
        .args(pair.map(uuid_of))
        .envs(ze::loader::file().map(|loader| ("CZE_LOADER", loader)))
        .envs([("CZE_TRACE", "off"), ("CZE_STATS", "off"), ("CZE_TIMEOUT_MS", &timeout.as_millis().to_string())])
        .stdin(Stdio::null())
        .stdout(OwnedFd::from(theirs))
        .stderr(Stdio::null())
        .spawn()
        .map_err(|why| {
            io::Error::other(format!("{} cannot be started: {why}; install it beside the library", program.display()))
        })?;

    // The driver may print too.
    let (mut printed, mut answer) = (Vec::new(), None);
    let _ = wait_until(timeout * TIMEOUTS, || {
        // A program that ignores SIGCHLD is told of no child.
        let has_ended = !matches!(child.try_wait(), Ok(None));
        let _ = (&ours).read_to_end(&mut printed);
        answer = printed
            .split(|&byte| byte == b'\n')
            .find_map(|line| serde_json::from_slice::<Result<LinkVerdict, String>>(line).ok());
        io::Result::Ok(answer.is_some() || has_ended)
    });
    let signal = child.try_wait().ok().flatten().and_then(|status| status.signal());
    // Its exit could hang in the driver. One that is stuck in the kernel is left behind.
    let _ = child.kill();
    let _ = wait_until(timeout, || child.try_wait().map(|status| status.is_some()));
    match answer {
        Some(answer) => answer.map_err(io::Error::other),
        None if signal.is_some_and(|signal| FROM_OUTSIDE.contains(&signal)) => {
            Err(io::Error::other(format!("{} was killed", program.display())))
        }
        None if String::from_utf8_lossy(&printed).contains(TRYING) => {
            let text = "the process that probed their link hung or died; the kernel log (dmesg) may say why".into();
            Ok(LinkVerdict::Failed(Finding { is_fault: true, text }))
        }
        None => Err(io::Error::other(format!("{} ended or hung before it came to the link", program.display()))),
    }
}

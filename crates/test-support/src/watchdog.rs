//! Tells a child that hangs from one on a slow machine.
//!
//! A child hangs if it prints nothing while it uses up its limit, by running or by sleeping. The time for which it is
//! ready to run and has no core is the machine's fault, and does not count.

use std::fs::{self, File};
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};
use wait_timeout::ChildExt;

/// The child was ended.
#[derive(Debug)]
pub struct Hung;

pub fn limit() -> Duration {
    Duration::from_secs(std::env::var("TEST_HANG_SECONDS").map_or(120, |seconds| seconds.parse().unwrap()))
}

/// What Linux has counted for a process.
#[derive(Clone, Copy, Default)]
struct Usage {
    processor_time: Duration,
    /// Whether a thread is running, waits for a core, or waits for the disk.
    is_active: bool,
}

impl Usage {
    fn of(child: &Child) -> Self {
        let Ok(process) = procfs::process::Process::new(child.id() as i32) else { return Self::default() };
        let ticks = process.stat().map_or(0, |stat| stat.utime + stat.stime);
        let mut threads = process.tasks().into_iter().flatten().flatten();
        Self {
            processor_time: Duration::from_secs_f64(ticks as f64 / procfs::ticks_per_second() as f64),
            is_active: threads.any(|thread| thread.stat().is_ok_and(|stat| matches!(stat.state, 'R' | 'D'))),
        }
    }
}

/// Waits for a child that writes to `log`, and ends it if it hangs.
pub fn wait(child: &mut Child, log: &File, limit: Duration) -> Result<ExitStatus, Hung> {
    let printed = || log.metadata().as_ref().map_or(0, fs::Metadata::len);
    let (mut used, mut last_printed, mut last_usage) = (Duration::ZERO, 0, Usage::default());
    while used < limit {
        let start = Instant::now();
        if let Some(status) = child.wait_timeout(limit / 100).unwrap() {
            return Ok(status);
        }
        let usage = Usage::of(child);
        let ran = usage.processor_time.saturating_sub(last_usage.processor_time);
        used += if usage.is_active { ran.min(start.elapsed()) } else { start.elapsed() };
        if printed() > last_printed {
            used = Duration::ZERO;
        }
        (last_printed, last_usage) = (printed(), usage);
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    Err(Hung)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::Command;

    fn hangs(script: &str) -> bool {
        let log = tempfile::tempfile().unwrap();
        let mut child = Command::new("sh").args(["-c", script]).stdout(log.try_clone().unwrap()).spawn().unwrap();
        wait(&mut child, &log, Duration::from_secs(1)).is_err()
    }

    #[test]
    fn a_child_that_sleeps_or_spins_in_silence_hangs() {
        assert!(hangs("exec sleep 1000"));
        assert!(hangs("while :; do :; done"));
    }

    #[test]
    fn a_child_that_shows_progress_may_outlast_the_limit() {
        assert!(!hangs("for step in $(seq 30); do echo $step; sleep 0.05; done"));
    }
}

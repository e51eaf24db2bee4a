//! Results go to standard output or a file, and progress to standard error. No failure to write is a panic.

use anyhow::{Context, Result};
use std::fmt::Display;
use std::io::{IsTerminal, Write, stderr, stdout};

mod file;

pub use file::NewFile;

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

/// As in `64 B` and `1.5 MiB`.
pub fn size_name(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).min(3);
    let value = bytes as f64 / f64::from(1u32 << (10 * power));
    format!("{} {}", (value * 10.0).round() / 10.0, ["B", "KiB", "MiB", "GiB"][power as usize])
}

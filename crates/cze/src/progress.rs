//! Progress on standard error, which keeps standard output fit to paste or parse.

use std::io::IsTerminal;

/// Shows one step: in place on a terminal, and as a line of its own in a log.
pub fn show(step: usize, steps: usize, what: &str) {
    if std::io::stderr().is_terminal() {
        eprint!("\r\x1b[K[{}/{steps}] {what}", step + 1);
    } else {
        eprintln!("[{}/{steps}] {what}", step + 1);
    }
}

pub fn clear() {
    if std::io::stderr().is_terminal() {
        eprint!("\r\x1b[K");
    }
}

//! Runs the examination in a process of its own, since Intel's driver aborts on some faults of an installation.

use super::{Examination, FIRST_STEP, present};
use crate::output::print;
use anyhow::{Context, Result};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::Signal;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};

/// Starts the lines of the child's output that are for its parent.
const STEP_MARK: &str = "\u{1e}step: ";

/// What Intel's driver opens as it runs, each under all the names that it has had, and the package that has it.
const DRIVER_LIBRARIES: [(&[&str], &str); 2] = [
    (&["libigc.so.2", "libigc.so.1"], "Intel's graphics compiler (libigc2, or intel-igc-core)"),
    (&["libigdgmm.so.12"], "Intel's memory manager (libigdgmm12, or intel-gmmlib)"),
];

pub(super) fn announce(step: &str) {
    let _ = print(format_args!("{STEP_MARK}{step}"));
}

pub fn run_in_a_child(as_json: bool) -> Result<bool> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["doctor", "--in-this-process"]).args(as_json.then_some("--json")).stderr(Stdio::inherit());
    // SAFETY: that is one system call, which a forked child may make.
    let output = unsafe { command.pre_exec(|| Ok(set_pdeathsig(Signal::SIGKILL)?)) }.output();
    let output = output.context("the examination cannot be started")?;
    let text = String::from_utf8_lossy(&output.stdout);
    let (steps, said): (Vec<_>, Vec<_>) = text.lines().partition(|line| line.starts_with(STEP_MARK));
    let Some(signal) = output.status.signal() else {
        return print(said.join("\n")).map(|()| output.status.success());
    };
    let step = steps.last().map_or(FIRST_STEP, |line| &line[STEP_MARK.len()..]);
    let signal = Signal::try_from(signal).map_or("a signal", Signal::as_str);
    let last_words = said.iter().rfind(|line| !line.trim().is_empty()).map(|line| format!(" after printing {line:?}"));
    let mut examination = Examination::of_environment();
    examination.problems.push(format!(
        "the driver ended the process with {signal} during {step}{}; {}",
        last_words.unwrap_or_default(),
        missing_library().unwrap_or("update Intel's GPU driver and its compiler together, and look in dmesg".into())
    ));
    present(&examination, as_json)
}

fn missing_library() -> Option<String> {
    DRIVER_LIBRARIES.iter().find_map(|(names, package)| {
        // SAFETY: these are the libraries that the driver itself opens, and none is unloaded again.
        let open = |name: &&str| unsafe { libloading::Library::new(name) }.map(std::mem::forget).err();
        let errors: Vec<_> = names.iter().map(open).collect::<Option<_>>()?;
        Some(format!("it needs {package}, which cannot be opened ({}); install that", errors[0]))
    })
}

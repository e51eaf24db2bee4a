//! `cze report`: one file that says how the library does on this machine. Each step is a process of its own, so that
//! the rest go on if it crashes or hangs.

mod interruption;
mod privacy;
mod sycl_order;

use crate::output::{NewFile, print, progress};
use anyhow::Result;
use celerity_ze::Settings;
use interruption::CleanUp;
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;
use tempfile::TempDir;
use wait_timeout::ChildExt;

const BENCH: &str =
    "bench --shape row,column,ring,64B --method rows,boxes,cze,limit,kernel,region-copy --load idle,busy --time 20";

const LINKS: &str = "links --sizes 64,1M,16M --time 10";

/// The most of one step's output that is kept.
const MAX_OUTPUT: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct Options {
    /// The file to write
    #[arg(long, short, value_name = "FILE", default_value = "cze-report.txt")]
    output: PathBuf,
    /// The time after which a step is ended
    #[arg(long, value_name = "SECONDS", default_value_t = 180, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// The DPC++ that builds the test of the order against SYCL
    #[arg(long, value_name = "COMPILER", default_value = "icpx")]
    dpcpp: PathBuf,
}

struct Outcome {
    /// `None` if the step could not be tried.
    passed: Option<bool>,
    verdict: String,
    output: String,
}

/// What the steps have in common.
struct Workshop {
    /// It lies beside the report, since a job's `TMPDIR` may be missing or allow no programs.
    scratch: TempDir,
    timeout: Duration,
    clean_up: CleanUp,
}

fn attempt(
    command: &mut Command,
    &Workshop { ref scratch, timeout, ref clean_up }: &Workshop,
) -> std::io::Result<Outcome> {
    let mut log = tempfile::tempfile_in(scratch)?;
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
    command.env("TMPDIR", scratch.path()).env_remove("CZE_TRACE").process_group(0);
    // In a group of its own, it would outlive our being interrupted.
    // SAFETY: that is one system call, which a forked child may make.
    let mut child = unsafe { command.pre_exec(|| Ok(set_pdeathsig(Signal::SIGKILL)?)) }.spawn()?;
    clean_up.note_step(Some(Pid::from_raw(child.id() as i32)));
    let status = child.wait_timeout(timeout)?;
    clean_up.note_step(None);
    if status.is_none() {
        killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL)?;
        // A process that is stuck in the kernel driver does not die.
        child.wait_timeout(Duration::from_secs(2))?;
    }
    let mut bytes = Vec::new();
    log.rewind().and_then(|()| log.take(MAX_OUTPUT).read_to_end(&mut bytes))?;
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.lines().collect();
    // Only the last line of progress tells anything: where it stopped.
    let is_progress = |line: &str| {
        line.strip_prefix('[')
            .is_some_and(|rest| rest.split(']').next().is_some_and(|step| step.contains('/') && step.len() < 10))
    };
    let kept = lines.iter().enumerate().filter(|&(index, line)| !is_progress(line) || index + 1 == lines.len());
    let verdict = match status {
        None => format!("FAILED: it was ended after {} s", timeout.as_secs()),
        Some(status) if status.success() => "passed".into(),
        Some(status) => format!("FAILED with {status}"),
    };
    let output = kept.map(|(_, line)| format!("{line}\n")).collect();
    Ok(Outcome { passed: Some(status.is_some_and(|status| status.success())), verdict, output })
}

fn system() -> String {
    let field = |path: &str, start: &str| {
        let text = std::fs::read_to_string(path).unwrap_or_default();
        text.lines()
            .find_map(|line| line.strip_prefix(start))
            .unwrap_or("unknown")
            .trim_matches([':', '"', ' ', '\t'])
            .to_owned()
    };
    let (system, kernel) = (field("/etc/os-release", "PRETTY_NAME="), field("/proc/sys/kernel/osrelease", ""));
    format!("{system}, Linux {kernel}, {}", field("/proc/cpuinfo", "model name"))
}

pub fn run(options: &Options) -> Result<bool> {
    let (file, cze) = (NewFile::at(&options.output)?, std::env::current_exe()?);
    let (clean_up, scratch) = CleanUp::with_folder_in(file.folder())?;
    let workshop = &Workshop { scratch, timeout: Duration::from_secs(options.timeout.into()), clean_up };
    let steps = [
        ("doctor", Some("doctor")),
        ("selftest", Some("selftest")),
        ("benchmark", Some(BENCH)),
        ("links", Some(LINKS)),
        ("order against SYCL", None),
    ];
    let label = Settings::parse(std::env::vars_os()).unwrap_or_default().0.label;
    let label = label.map(|label| format!("\nGPUs: {label}")).unwrap_or_default();
    let (mut overview, mut details, mut passed) = (String::new(), String::new(), true);
    for (index, (name, arguments)) in steps.into_iter().enumerate() {
        progress(index, steps.len(), name);
        let outcome = match arguments {
            Some(arguments) => attempt(Command::new(&cze).args(arguments.split(' ')), workshop),
            None => sycl_order::build_and_run(&options.dpcpp, &cze, workshop),
        };
        let Outcome { passed: step_passed, verdict, output } = outcome.unwrap_or_else(|error| Outcome {
            passed: Some(false),
            verdict: format!("FAILED to start: {error}"),
            output: String::new(),
        });
        passed &= step_passed != Some(false);
        overview += &format!("  {name:<20}{verdict}\n");
        details += &format!("\n==== {name}: {verdict}\n\n{output}");
        let (version, end) =
            (env!("CARGO_PKG_VERSION"), if index + 1 == steps.len() { "End of the report" } else { "Unfinished" });
        let text = format!("Report of celerity-ze {version}\n{}{label}\n\n{overview}{details}\n==== {end}\n", system());
        workshop.clean_up.uninterrupted(|| file.write(&privacy::without_names(&text)))?;
    }
    print(format_args!(
        "{overview}\nWrote {}. Please read it, and attach it to a new issue of this project.",
        options.output.display()
    ))?;
    Ok(passed)
}

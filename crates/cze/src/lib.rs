//! The commands of `cze`. It is a library so that `examples/plain_cuda.rs` can add methods to the benchmark.

pub mod bench;
mod chart;
mod compare;
mod doctor;
mod links;
pub mod measure;
mod output;
mod report;
mod selftest;
mod timeline;
mod trace_file;
mod tune;

use clap::error::{ContextKind, ErrorKind};
use clap::{Parser, Subcommand};
use measure::Method;
use std::process::ExitCode;

/// Diagnoses, tests and benchmarks celerity-ze, Celerity's Level Zero backend, on this machine.
#[derive(Parser)]
#[command(name = "cze", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show the loader, drivers, devices, peers and settings, and say what is wrong
    Doctor {
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// The doctor's own child does the examination, so that a driver that aborts takes only that with it
        #[arg(long, hide = true)]
        in_this_process: bool,
    },
    /// Check copies in every direction and strategy, in under a minute
    Selftest {
        /// Choose other random copies
        #[arg(long, default_value_t = 1)]
        seed: u64,
    },
    /// Time this library against other ways to copy
    Bench(bench::Options),
    /// Time whole Celerity programs on this backend and on stock Celerity's, in turns
    Compare(compare::Options),
    /// Measure the latency and bandwidth between the host and each GPU, and between every two GPUs
    Links(links::Options),
    /// Turn the traces of a run into a timeline for Perfetto, and say where its time went
    Timeline(timeline::Options),
    /// Measure what copies cost on this node, for the library to choose by
    Tune(tune::Options),
    /// Run the doctor, the selftest and a short benchmark, and write one file to attach to a report
    Report(report::Options),
    /// The library starts this, to have a link between two GPUs probed where that cannot harm the job
    #[command(hide = true)]
    ProbeLink { first_uuid: String, second_uuid: String },
}

/// Runs the command line. `guests` join the benchmark's methods.
pub fn main(guests: Vec<Box<dyn Method>>) -> ExitCode {
    // `cze doctor | head` should end quietly, as other tools do.
    // SAFETY: the default action needs no handler.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    // A bad setting is reported by whichever command then meets it.
    let settings = celerity_ze::Settings::parse(std::env::vars_os()).unwrap_or_default().0;
    env_logger::Builder::new().filter_level(settings.log).init();
    let is_compare = std::env::args_os().nth(1).is_some_and(|word| word == "compare");
    let passed = match Arguments::try_parse().map(|arguments| arguments.command) {
        Ok(Command::Doctor { json, in_this_process: false }) => doctor::run_in_a_child(json),
        Ok(Command::Doctor { json, in_this_process: true }) => doctor::run(json),
        Ok(Command::Selftest { seed }) => selftest::run(seed),
        Ok(Command::Bench(options)) => bench::run(&options, guests).map(|()| true),
        Ok(Command::Compare(options)) => compare::run(&options),
        Ok(Command::Links(options)) => links::run(&options).map(|()| true),
        Ok(Command::Timeline(options)) => timeline::run(&options).map(|()| true),
        Ok(Command::Tune(options)) => tune::run(&options).map(|()| true),
        Ok(Command::Report(options)) => report::run(&options),
        Ok(Command::ProbeLink { first_uuid, second_uuid }) => probe_link([&first_uuid, &second_uuid]),
        Err(usage) if usage.kind() == ErrorKind::UnknownArgument && is_compare => {
            let word = usage.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
            Err(anyhow::anyhow!("{word} is no option of cze compare; {}", compare::IN_QUOTES))
        }
        Err(usage) if usage.use_stderr() => usage.exit(),
        Err(help) => output::print(help.render().to_string().trim_end()).map(|()| true),
    };
    match passed.inspect_err(|error| output::complain(format_args!("cze: {error:#}"))) {
        Ok(true) => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}

fn probe_link(uuids: [&str; 2]) -> anyhow::Result<bool> {
    // A job that is killed meanwhile must not leave this process behind, stuck on the GPUs.
    nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGKILL)?;
    celerity_ze::Backend::new(&Default::default())?.serve_link_probe(uuids, |line| drop(output::print(line)));
    Ok(true)
}

//! `cze`: diagnoses, tests and benchmarks celerity-ze on the machine at hand.

mod bench;
mod doctor;
mod progress;
mod selftest;

use clap::{Parser, Subcommand};
use std::process::ExitCode;

/// Diagnoses, tests and benchmarks celerity-ze, Celerity's Level Zero backend, on this machine.
#[derive(Parser)]
#[command(version)]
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
    },
    /// Check copies in every direction and strategy, in under a minute
    Selftest {
        /// Choose other random copies
        #[arg(long, default_value_t = 1)]
        seed: u64,
    },
    /// Time this library against three other ways to copy
    Bench(bench::Options),
}

fn main() -> ExitCode {
    // `cze doctor | head` should end quietly, as other tools do.
    // SAFETY: no other thread exists yet, and the default action needs no handler.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    let command = Arguments::parse().command;
    // A bad setting is reported by whichever command then meets it.
    let settings = celerity_ze::Settings::parse(std::env::vars_os()).unwrap_or_default().0;
    env_logger::Builder::new().filter_level(settings.log).init();
    let passed = match command {
        Command::Doctor { json } => Ok(doctor::run(json)),
        Command::Selftest { seed } => Ok(selftest::run(seed)),
        Command::Bench(options) => bench::run(&options).map(|()| true),
    };
    match passed.inspect_err(|error| eprintln!("cze: {error:#}")) {
        Ok(true) => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}

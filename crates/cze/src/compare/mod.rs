//! `cze compare`: whole Celerity programs under stock's backend and under ours.
//!
//! General benchmark tools time a whole process, and finish with one command before they start the next. Here the time of
//! a step counts, and the set-ups take turns so that a drift of the machine meets them all alike.
//!
//! It opens no GPU itself, since a launcher may run the program on other nodes. Celerity's log says what that ran on.

mod printed;
mod program;
mod results;
mod statistics;

use crate::output::{NewFile, print, progress};
use anyhow::{Context, Result, ensure};
use program::{Program, Run, Setup};
use results::{Results, Row};
use std::path::PathBuf;

pub const IN_QUOTES: &str =
    "put a program and its arguments within one pair of quotes, as in: cze compare \"mpirun -n 2 ./your_program 128\"";

#[derive(clap::Args)]
pub struct Options {
    /// A program with its arguments, in quotes; give several to time each. It may start with VAR=value, and with mpirun or srun. If it prints
    /// "step_us: NUMBER", that is its time, and otherwise the whole run is timed. Its lines that start with "result:"
    /// must be the same in every run
    #[arg(value_name = "COMMAND", required_unless_present = "suite")]
    commands: Vec<String>,
    /// Run the standard set of the example celerity_programs, which is at this path
    #[arg(long, value_name = "PROGRAM")]
    suite: Option<PathBuf>,
    /// How many of each node's GPUs to use, such as 2,4 [default: all]
    #[arg(long, value_delimiter = ',', value_parser = clap::value_parser!(u16).range(1..))]
    devices: Vec<u16>,
    /// How often to run each program in each set-up. It takes at least 4 to tell a difference from noise
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..=1000))]
    runs: u16,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also draw the speed-ups without peers into this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

/// Passes if every program gave the same result in every run.
pub fn run(options: &Options) -> Result<bool> {
    refuse_as_one_of_several_ranks()?;
    let chart = options.svg.as_deref().map(NewFile::at).transpose()?;
    let mut programs = options.suite.as_deref().map(Program::suite).transpose()?.unwrap_or_default();
    for command in &options.commands {
        let program = Program::parse(command)?;
        // Several commands may be the words of one, so none runs until all can.
        if options.commands.len() > 1 {
            ensure!(program.is_found(), "{:?} names no program; {IN_QUOTES}", program.name);
        }
        programs.push(program);
    }
    let mut counts: Vec<_> = options.devices.iter().map(|&count| Some(usize::from(count))).collect();
    counts.extend(counts.is_empty().then_some(None));

    let mut rows = Vec::new();
    for program in &programs {
        for &devices in &counts {
            let title =
                devices.map_or(program.name.clone(), |count| format!("{}, with --devices {count}", program.name));
            progress(rows.len(), programs.len() * counts.len(), &title);
            rows.push(measure(program, devices, options.runs).context(title)?);
        }
    }
    let label = celerity_ze::Settings::parse(std::env::vars_os()).unwrap_or_default().0.label;
    let results = Results { label, rows };
    print(if options.json { format!("{:#}", results.json()) } else { results.text() })?;
    chart.map_or(Ok(()), |file| file.write(&results.chart()))?;
    Ok(results.rows.iter().all(|row| row.results_agree != Some(false)))
}

/// A rank may start MPI only once, and would see only its own times.
fn refuse_as_one_of_several_ranks() -> Result<()> {
    let names = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];
    let ranks: u32 = names.iter().find_map(|name| std::env::var(name).ok()?.parse().ok()).unwrap_or(1);
    ensure!(
        ranks == 1,
        "it was started as one of {ranks} ranks, but must start each run itself; put the launcher within the quotes, \
         as in: cze compare \"mpirun -n {ranks} ./your_program\""
    );
    Ok(())
}

fn measure(program: &Program, devices: Option<usize>, runs: u16) -> Result<Row> {
    let run = |setup: Setup| program.run(setup, devices).with_context(|| format!("in the set-up {:?}", setup.name()));
    // This run is not timed. It pays for the probes of the links and fills the caches, and tells whether there are peers.
    let Run { printed: first, .. } = run(Setup::Peers)?;
    let setups = if first.has_peers { &Setup::ALL[..] } else { &Setup::ALL[..2] };
    let (mut samples, mut agree) = (vec![Vec::new(); setups.len()], true);
    for round in 0..usize::from(runs) {
        for index in (0..setups.len()).map(|turn| (round + turn) % setups.len()) {
            let Run { printed, whole_us } = run(setups[index])?;
            ensure!(printed.step_us.is_some() == first.step_us.is_some(), "only some of its runs printed \"step_us:\"");
            samples[index].push(printed.step_us.unwrap_or(whole_us));
            agree &= printed.results == first.results;
        }
    }
    Ok(Row {
        program: program.name.clone(),
        ranks: first.ranks,
        devices_per_node: devices,
        device_names: first.device_names,
        times_steps: first.step_us.is_some(),
        results_agree: (!agree || !first.results.is_empty()).then_some(agree),
        times: samples.into_iter().map(Into::into).collect(),
    })
}

//! `cze compare`: whole Celerity programs under stock's backend and under ours.
//!
//! General benchmark tools time a whole process, and finish with one command before they start the next. Here the time of
//! a step counts, and the set-ups take turns so that a drift of the machine meets them all alike.

mod program;
mod results;

use crate::output::{NewFile, print, progress};
use anyhow::{Context, Result, ensure};
use celerity_ze::{Backend, Config};
use program::{Program, Setup};
use results::{Results, Row};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Options {
    /// A program with its arguments, in quotes. If it prints a line "step_us: NUMBER", that is its time, and otherwise
    /// the whole run is timed. Its lines that start with "result:" must be the same in every run
    #[arg(value_name = "COMMAND", required_unless_present = "suite")]
    commands: Vec<String>,
    /// Run the standard set of the example celerity_programs, which is at this path
    #[arg(long, value_name = "PROGRAM")]
    suite: Option<PathBuf>,
    /// How many GPUs to use, such as 2,4 [default: all]
    #[arg(long, value_delimiter = ',', value_parser = clap::value_parser!(u16).range(1..))]
    devices: Vec<u16>,
    /// How often to run each program in each set-up
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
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
    let chart = options.svg.as_deref().map(NewFile::at).transpose()?;
    let mut programs = options.suite.as_deref().map(Program::suite).transpose()?.unwrap_or_default();
    for command in &options.commands {
        programs.push(Program::parse(command)?);
    }
    let node = Node::look()?;
    let mut counts: Vec<usize> = options.devices.iter().copied().map(usize::from).collect();
    if counts.is_empty() {
        counts.push(node.devices);
    }
    ensure!(
        counts.iter().all(|&count| count <= node.devices),
        "--devices asks for more than the {} GPU(s) here",
        node.devices
    );

    let mut rows = Vec::new();
    for program in &programs {
        for &devices in &counts {
            let title = format!("{} on {devices}", program.name);
            progress(rows.len(), programs.len() * counts.len(), &title);
            let setups = if devices > 1 && node.has_peers { &Setup::ALL[..] } else { &Setup::ALL[..2] };
            rows.push(measure(program, devices, setups, options.runs).context(title)?);
        }
    }
    let results = Results { device: node.name, rows };
    print(if options.json { format!("{:#}", results.json()) } else { results.text() })?;
    chart.map_or(Ok(()), |file| file.write(&results.chart()))?;
    Ok(results.rows.iter().all(|row| row.results_agree != Some(false)))
}

struct Node {
    name: String,
    devices: usize,
    has_peers: bool,
}

impl Node {
    fn look() -> Result<Self> {
        let backend = Backend::new(&Config::default())?;
        let devices = backend.device_count();
        let name = backend.device_info(0)?.labelled_name();
        Ok(Self { name, devices, has_peers: devices > 1 && backend.are_peers(0, 1)? })
    }
}

fn measure(program: &Program, devices: usize, setups: &[Setup], runs: u16) -> Result<Row> {
    let (mut samples, mut results, mut times_steps) = (vec![Vec::new(); setups.len()], Vec::new(), true);
    for round in 0..usize::from(runs) {
        for turn in 0..setups.len() {
            let index = (round + turn) % setups.len();
            let run = program.run(setups[index], devices).with_context(|| format!("as {:?}", setups[index].name()))?;
            samples[index].push(run.step_us.unwrap_or(run.whole_us));
            times_steps &= run.step_us.is_some();
            results.push(run.result);
        }
    }
    results.dedup();
    let results_agree = (results != [""]).then_some(results.len() == 1);
    Ok(Row {
        program: program.name.clone(),
        devices,
        times_steps,
        results_agree,
        times: samples.into_iter().map(Into::into).collect(),
    })
}

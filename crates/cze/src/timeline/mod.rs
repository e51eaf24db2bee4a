//! `cze timeline`: the traces of a run as one Trace Event file, and a summary of where its time went.

mod chart;
mod process;
mod spans;
mod summary;
mod trace_event;

use crate::output::{NewFile, print};
use anyhow::{Context, Result, ensure};
use process::Process;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Options {
    /// The files that CZE_TRACE has written, one for each rank
    #[arg(value_name = "TRACE", required = true)]
    traces: Vec<PathBuf>,
    /// Write the timeline to this file, which ui.perfetto.dev opens
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also draw it into this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Leave out what ended before this time, such as the program's start-up. The first kernel or copy is at 0
    #[arg(long, value_name = "MS", default_value_t = 0.0)]
    from: f64,
    /// Leave out what started after this time
    #[arg(long, value_name = "MS", default_value_t = f64::INFINITY, hide_default_value = true)]
    to: f64,
}

pub fn run(options: &Options) -> Result<()> {
    ensure!(0.0 <= options.from && options.from < options.to, "--from must be 0 or more, and less than --to");
    let [output, chart] = [&options.output, &options.svg].map(|path| path.as_deref().map(NewFile::at).transpose());
    let (output, chart) = (output?, chart?);
    for target in [&output, &chart].into_iter().flatten() {
        ensure!(
            !crate::trace_file::is_trace(target.path()),
            "{} is a trace, and would be replaced; name another file",
            target.path().display()
        );
    }
    let read =
        |path: &PathBuf| Process::read(path).with_context(|| format!("the trace {} cannot be read", path.display()));
    let mut processes = options.traces.iter().map(read).collect::<Result<Vec<_>>>()?;
    processes.sort_by_key(|process| process.rank);
    process::put_on_one_clock(&mut processes);
    let window = [options.from, options.to].map(|milliseconds| (milliseconds * 1e6) as u64);
    processes.iter_mut().for_each(|process| process.keep_within(window));
    ensure!(processes.iter().any(|process| !process.items.is_empty()), "there is no kernel and no copy to show");

    output.map_or(Ok(()), |file| file.write(&trace_event::text(&processes)))?;
    chart.map_or(Ok(()), |file| file.write(&chart::draw(&processes)))?;
    print(summary::text(&processes))
}

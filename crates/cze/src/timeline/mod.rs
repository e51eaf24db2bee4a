//! `cze timeline`: the traces of a run as one Trace Event file, and a summary of where its time went.
//!
//! A trace may be larger than the memory. So its lines become items as they are read, and each item is counted, written
//! and drawn, and then dropped.

mod assembler;
mod chart;
mod item;
mod loss;
mod process;
mod ranking;
mod shares;
mod summary;
mod trace_event;

use crate::output::{NewFile, print};
use crate::trace_file;
use anyhow::{Context, Result, bail, ensure};
use assembler::Assembler;
use chart::Chart;
use process::Process;
use ranking::Rankings;
use shares::Shares;
use std::path::PathBuf;
use trace_event::TraceEvents;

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

/// Where the items of all processes go.
struct Views {
    rankings: Rankings,
    events: Option<TraceEvents>,
    chart: Option<Chart>,
    /// Of any kernel or copy, also outside the window.
    last_end: Option<i64>,
}

pub fn run(options: &Options) -> Result<()> {
    ensure!(0.0 <= options.from && options.from < options.to, "--from must be 0 or more, and less than --to");
    let [output, picture] = [&options.output, &options.svg].map(|path| path.as_deref().map(NewFile::at).transpose());
    let (output, picture) = (output?, picture?);
    for target in [&output, &picture].into_iter().flatten().map(NewFile::path) {
        ensure!(
            !trace_file::is_trace(target),
            "{} is a trace, and would be replaced; name another file",
            target.display()
        );
    }
    let unreadable = |path: &PathBuf| format!("the trace {} cannot be read", path.display());
    let mut processes = options
        .traces
        .iter()
        .map(|path| Process::open(path).with_context(|| unreadable(path)))
        .collect::<Result<Vec<_>>>()?;
    processes.sort_by_key(|process| process.rank);
    process::put_on_one_clock(&mut processes);

    let window = [options.from, options.to].map(|milliseconds| (milliseconds * 1e6) as i64);
    let events = output.map(TraceEvents::begin).transpose()?;
    let mut views =
        Views { rankings: Rankings::default(), events, chart: picture.is_some().then(Chart::default), last_end: None };
    let shares = processes
        .iter()
        .enumerate()
        .map(|(index, process)| follow(index, process, window, &mut views).with_context(|| unreadable(&process.path)));
    let shares = shares.collect::<Result<Vec<_>>>()?;
    if shares.iter().all(|shares| shares.run().is_none()) {
        let Some(last_end) = views.last_end else { bail!("there is no kernel and no copy to show") };
        bail!(
            "no kernel and no copy lies between --from and --to; they last from 0 to {:.3} ms",
            last_end as f64 / 1e6
        );
    }

    views.events.map_or(Ok(()), |events| events.finish(&processes))?;
    picture.zip(views.chart).map_or(Ok(()), |(file, chart)| file.write(&chart.draw(&processes)))?;
    print(summary::text(&processes, &shares, &views.rankings))
}

fn follow(index: usize, process: &Process, window: [i64; 2], views: &mut Views) -> Result<Shares> {
    let (mut assembler, mut shares) = (Assembler::new(process.offset), Shares::default());
    let mut pass_on = |assembler: &mut Assembler| {
        while let Some(item) = assembler.next_item() {
            views.last_end = views.last_end.max(item.track.device().map(|_| item.span()[1]));
            let Some(item) = item.within(window) else { continue };
            shares.add(&item, || assembler.earliest_open());
            views.events.iter_mut().for_each(|events| events.add(index, process, &item));
            views.chart.iter_mut().for_each(|chart| chart.add(index, &item));
            views.rankings.add(item);
        }
    };
    trace_file::read(&process.path, |number, line| {
        assembler.add(line).with_context(|| format!("line {number}"))?;
        pass_on(&mut assembler);
        Ok(())
    })?;
    assembler.give_up_on_ends();
    pass_on(&mut assembler);
    Ok(shares.finish())
}

//! `cze bench`: this library against other ways to copy, on whatever driver is present.

mod cases;
mod chart;
mod formats;
mod shapes;
mod summary;
mod table;
mod trace;

pub(crate) use summary::geometric_mean;

use crate::measure::{Bare, Configured, Load, Method, Stopwatch, Subject, ThroughC, Timing};
use crate::output::{NewFile, complain, print, progress};
use anyhow::{Context, Result, bail, ensure};
use cases::Entry;
use celerity_ze::plan::Family;
use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

/// The library with the costs that it assumes for an Arc A770.
const AS_ON_A770: &str = "a770-costs";

/// The flags of `cze bench`.
#[derive(clap::Args)]
pub struct Options {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Also draw the gains into this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// The device to measure, as `cze doctor` numbers them
    #[arg(long, default_value_t = 0)]
    device: usize,
    /// Replay the requests that CZE_TRACE has recorded in these files
    #[arg(long, value_name = "FILE", num_args = 1.., group = "set", conflicts_with = "shape")]
    trace: Vec<PathBuf>,
    /// Run only the 18 headline cases
    #[arg(long, group = "set")]
    headline: bool,
    /// Run the awkward shapes, also in ordinary memory
    #[arg(long, group = "set")]
    awkward: bool,
    /// Run a sweep of sizes and row widths
    #[arg(long, group = "set", conflicts_with = "shape")]
    sweep: bool,
    /// Run only these shapes, separated by commas
    #[arg(long, value_delimiter = ',', value_parser = shapes::names())]
    shape: Vec<String>,
    /// Run only these directions
    #[arg(long, value_delimiter = ',', value_parser = cases::direction_names())]
    direction: Vec<String>,
    /// Run only these methods: rows, blocking, boxes, limit, cze, a770-costs, or a forced one of --compare
    #[arg(long, value_delimiter = ',')]
    method: Vec<String>,
    /// Add the library with each strategy forced on each engine: region-compute, region-copy, kernel, rows-compute, rows-copy
    #[arg(long)]
    compare: bool,
    /// What else the device does [default: idle, and for traces both]
    #[arg(long, value_delimiter = ',')]
    load: Vec<Load>,
    /// The time to spend on each method of each case, once it has three samples
    #[arg(long, default_value_t = 150, value_name = "MS")]
    time: u64,
}

/// One case under one load.
struct Row {
    entry: Entry,
    load: Load,
    timings: Vec<Timing>,
}

/// All that a run found.
struct Results {
    device: String,
    driver: String,
    /// Whether pinned memory stood in for a peer.
    lacked_peer: bool,
    rows: Vec<Row>,
}

pub(crate) fn run(options: &Options, guests: Vec<Box<dyn Method>>) -> Result<()> {
    let traces = options.trace.iter().map(|path| trace::read(path)).collect::<Result<Vec<_>>>()?;
    let chart = options.svg.as_deref().map(NewFile::at).transpose()?;
    let names = method_names(options, &guests)?;
    let subject = &Subject::open(options.device)?;
    let entries = cases::choose(options, subject, &traces);
    ensure!(!entries.is_empty(), "no case fits all of these flags on this device");
    let methods = open_methods(subject, &names, guests)?;
    let mut stopwatch = Stopwatch::new(subject, Duration::from_millis(options.time))?;
    let mut loads = match (&options.load[..], traces.is_empty()) {
        ([], true) => &[Load::Idle],
        ([], false) => &[Load::Idle, Load::Busy][..],
        (loads, _) => loads,
    };
    match loads.contains(&Load::Busy).then(|| stopwatch.prepare_load()) {
        Some(Err(error)) if loads.contains(&Load::Idle) => {
            complain(format_args!("cze: only idle cases are measured: {error:#}"));
            loads = &[Load::Idle];
        }
        prepared => prepared.unwrap_or(Ok(()))?,
    }
    let rows = match measure(&mut stopwatch, &entries, loads, &methods) {
        Ok(rows) => rows,
        Err(error) => {
            // Commands may still run, and destroying their lists would wait for them.
            std::mem::forget((stopwatch, methods));
            return Err(error);
        }
    };

    let info = subject.backend.device_info(options.device)?;
    let lacked_peer = entries.iter().any(|entry| entry.direction == cases::PEER_ON_HOST);
    let results = Results { device: info.name.clone(), driver: crate::doctor::driver_name(info), lacked_peer, rows };
    print(match (options.json, options.csv) {
        (true, _) => format!("{:#}", formats::json(&results)),
        (_, true) => formats::csv(&results)?,
        _ => table::text(&results),
    })?;
    chart.map_or(Ok(()), |file| file.write(&chart::draw(&results)?))
}

fn method_names(options: &Options, guests: &[Box<dyn Method>]) -> Result<Vec<&'static str>> {
    let usual =
        ["rows", "blocking", "boxes", "cze", "limit"].into_iter().chain(guests.iter().map(|guest| guest.name()));
    let forced = Configured::FORCED.map(|(name, ..)| name);
    let known: Vec<_> = usual.clone().chain([AS_ON_A770]).chain(forced).collect();
    if let Some(unknown) = options.method.iter().find(|name| !known.contains(&name.as_str())) {
        bail!("there is no method {unknown:?}; use one of: {}", known.join(", "));
    }
    let is_chosen = |name: &&str| {
        (options.compare && forced.contains(name))
            || options.method.iter().any(|chosen| chosen == name)
            || (options.method.is_empty() && usual.clone().any(|usual| usual == *name))
    };
    Ok(known.iter().copied().filter(is_chosen).collect())
}

fn open_methods(subject: &Subject, names: &[&str], mut guests: Vec<Box<dyn Method>>) -> Result<Vec<Box<dyn Method>>> {
    let mut open = |name: &str| -> Result<Box<dyn Method>> {
        let guest = guests.iter().position(|guest| guest.name() == name);
        Ok(match (name, guest, Configured::FORCED.into_iter().find(|forced| forced.0 == name)) {
            ("cze", ..) => Box::new(ThroughC::new(subject)?),
            (AS_ON_A770, ..) => {
                Box::new(Configured::with_costs(subject, AS_ON_A770, Family::Alchemist.default_costs())?)
            }
            (_, Some(guest), _) => guests.remove(guest),
            (_, _, Some(forced)) => Box::new(Configured::forced(subject, forced)?),
            _ => Box::new(Bare::new(subject, name)?),
        })
    };
    names.iter().map(|name| open(name)).collect()
}

/// A workload that several traces have is measured once.
fn measure(
    stopwatch: &mut Stopwatch,
    entries: &[Entry],
    loads: &[Load],
    methods: &[Box<dyn Method>],
) -> Result<Vec<Row>> {
    let methods: Vec<_> = methods.iter().map(|method| &**method).collect();
    let (mut rows, mut known) = (Vec::new(), HashMap::<_, Vec<_>>::new());
    for &load in loads {
        for entry in entries {
            let title = format!("{} {} {}", entry.shape, entry.direction, load.name());
            progress(rows.len(), loads.len() * entries.len(), &title);
            let timings = known.entry(format!("{load:?} {:?}", entry.workload)).or_default();
            if timings.is_empty() {
                *timings = stopwatch.measure(&entry.workload, load, &methods).context(title)?;
            }
            rows.push(Row { entry: entry.clone(), load, timings: timings.clone() });
        }
    }
    Ok(rows)
}

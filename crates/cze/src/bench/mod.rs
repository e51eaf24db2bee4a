//! `cze bench`: this library against other ways to copy, on whatever driver is present.

mod cases;
mod chart;
mod directions;
mod formats;
mod options;
mod results;
mod shapes;
mod summary;
mod table;
mod trace;

pub use options::Options;
pub(crate) use summary::geometric_mean;

use crate::measure::{Bare, Configured, Load, Method, Stock, Stopwatch, Subject, ThroughC, Timing, Workload};
use crate::output::{NewFile, complain, print, progress};
use anyhow::{Context, Result, bail, ensure};
use cases::Entry;
use celerity_ze::plan::Family;
use copy_check::Place;
use results::{AS_ON_A770, Results, Row};
use std::collections::HashMap;
use std::time::Duration;

pub(crate) fn run(options: &Options, guests: Vec<Box<dyn Method>>) -> Result<()> {
    let traces = trace::read_all(&options.trace)?;
    let chart = options.svg.as_deref().map(NewFile::at).transpose()?;
    let names = method_names(options, &guests)?;
    let has_rival = names.iter().any(|&name| name != "cze" && name != AS_ON_A770);
    ensure!(chart.is_none() || (names.contains(&"cze") && has_rival), "a chart needs `cze` and another method");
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
    let lacked_peer = entries.iter().any(|entry| entry.direction == directions::PEER_ON_HOST);
    let results = Results { device: info.labelled_name(), driver: crate::doctor::driver_name(info), lacked_peer, rows };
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
    let known: Vec<_> = [Stock::NAME].into_iter().chain(usual.clone()).chain([AS_ON_A770]).chain(forced).collect();
    if let Some(unknown) = options.method.iter().find(|name| !known.contains(&name.as_str())) {
        bail!("there is no method {unknown:?}; use one of: {}", known.join(", "));
    }
    let is_chosen = |name: &&str| {
        (options.compare && forced.contains(name))
            || options.method.iter().any(|chosen| chosen == name)
            || (options.method.is_empty() && *name == Stock::NAME && !options.trace.is_empty())
            || (options.method.is_empty() && usual.clone().any(|usual| usual == *name))
    };
    Ok(known.iter().copied().filter(is_chosen).collect())
}

fn open_methods(subject: &Subject, names: &[&str], mut guests: Vec<Box<dyn Method>>) -> Result<Vec<Box<dyn Method>>> {
    let mut open = |name: &str| -> Result<Box<dyn Method>> {
        let guest = guests.iter().position(|guest| guest.name() == name);
        Ok(match (name, guest, Configured::FORCED.into_iter().find(|forced| forced.0 == name)) {
            ("cze", ..) => Box::new(ThroughC::new(subject)?),
            (Stock::NAME, ..) => Box::new(Stock::new(subject)?),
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
                if let Err(lack) = stopwatch.make_room(&entry.workload, methods.len()) {
                    complain(format_args!("cze: a request of {title} is left out: {lack}"));
                    continue;
                }
                *timings = measure_entry(stopwatch, entry, load, &methods).context(title)?;
            }
            rows.push(Row { entry: entry.clone(), load, timings: timings.clone() });
        }
    }
    ensure!(!rows.is_empty(), "no case fits into the memory that is free");
    Ok(rows)
}

/// Pinned memory cannot stand in for a peer on stock's route, which passes through pinned memory anyway. There the device
/// plays both parts.
fn measure_entry(stopwatch: &mut Stopwatch, entry: &Entry, load: Load, methods: &[&dyn Method]) -> Result<Vec<Timing>> {
    let mut timings = stopwatch.measure(&entry.workload, load, methods)?;
    let here = entry.workload.places.into_iter().find(|place| matches!(place, Place::Device(_)));
    if let (Some(stock), Some(here)) = (methods.iter().find(|method| method.name() == Stock::NAME), here)
        && entry.direction == directions::PEER_ON_HOST
        && entry.workload.is_between_devices
    {
        let on_one_device = Workload { places: [here; 2], ..entry.workload.clone() };
        timings.splice(0..0, stopwatch.measure(&on_one_device, load, &[*stock])?);
    }
    Ok(timings)
}

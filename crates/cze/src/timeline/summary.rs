//! Where a run's time went, for reading.

use super::process::{Item, Process};
use super::spans::covered;
use crate::output::size_name;
use celerity_ze::Direction;
use celerity_ze::plan::trace::Place;
use std::collections::BTreeSet;

const LARGEST_SHOWN: usize = 5;

fn milliseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e6
}

fn share(part: u64, whole: u64) -> String {
    if whole == 0 { "-".into() } else { format!("{:.1}%", 100.0 * part as f64 / whole as f64) }
}

pub fn ran_on(processes: &[Process]) -> String {
    let names: BTreeSet<_> = processes.iter().flat_map(|process| process.device_names.values().cloned()).collect();
    if names.is_empty() { "GPUs that the traces do not name".into() } else { Vec::from_iter(names).join("; ") }
}

pub fn text(processes: &[Process]) -> String {
    let width = processes.iter().map(|process| process.title().chars().count()).fold(7, usize::max);
    let sections = [
        vec![format!("Ran on {}.", ran_on(processes))],
        devices(processes, width),
        directions(processes, width),
        largest(processes),
        remarks(processes),
    ];
    sections.map(|lines| lines.join("\n")).join("\n\n")
}

fn devices(processes: &[Process], width: usize) -> Vec<String> {
    let line = |cells: [&str; 7]| {
        let [process, device, run, kernels, running, waiting, hidden] = cells;
        format!("{process:<width$} {device:>6} {run:>11} {kernels:>8} {running:>14} {waiting:>19} {hidden:>16}")
    };
    let mut lines = vec![line([
        "process",
        "device",
        "run in ms",
        "kernels",
        "ran a kernel",
        "waited for a copy",
        "copying hidden",
    ])];
    for process in processes {
        let Some([start, end]) = process.span() else { continue };
        let knows_kernels = process.items.iter().any(|item| item.copy().is_none());
        for device in process.devices() {
            let kernels =
                process.items.iter().filter(|item| item.device == device && item.copy().is_none()).map(Item::span);
            let involves = |item: &&Item| {
                item.copy().is_some_and(|copy| item.device == device || copy.places.contains(&Place::Device(device)))
            };
            let copies = process.items.iter().filter(involves).map(Item::span);
            let (running, copying) = (covered(kernels.clone()), covered(copies.clone()));
            let waiting = covered(kernels.clone().chain(copies)) - running;
            let shares = [(running, end - start), (waiting, end - start), (copying - waiting, copying)]
                .map(|(part, whole)| if knows_kernels { share(part, whole) } else { "-".into() });
            let (run, count) = (format!("{:.3}", milliseconds(end - start)), kernels.count().to_string());
            lines.push(line([&process.title(), &device.to_string(), &run, &count, &shares[0], &shares[1], &shares[2]]));
        }
    }
    lines.push("A device waited for a copy if it ran no kernel while a copy from it or to it was under way.".into());
    lines.push(
        "Copying was hidden if a kernel ran at the same time; that share is of the time with such a copy.".into(),
    );
    lines
}

fn directions(processes: &[Process], width: usize) -> Vec<String> {
    let mut lines = vec![format!(
        "{:<width$} {:>6}  {:<15}{:>10}{:>16}{:>13}",
        "process", "device", "direction", "copies", "bytes", "time in ms"
    )];
    let mut line = |process: &str, device: &str, direction: Direction, items: Vec<&Item>| {
        let bytes =
            items.iter().filter_map(|item| item.copy()).fold(0u64, |sum, copy| sum.saturating_add(copy.shape.bytes));
        let time = milliseconds(items.iter().fold(0, |sum, item| item.duration().saturating_add(sum)));
        if !items.is_empty() {
            lines.push(format!(
                "{process:<width$} {device:>6}  {:<15}{:>10}{bytes:>16}{time:>13.3}",
                direction.name(),
                items.len()
            ));
        }
    };
    for process in processes {
        let going = |direction| {
            process.items.iter().filter(move |item| item.copy().is_some_and(|copy| copy.direction() == direction))
        };
        for (device, direction) in
            process.devices().into_iter().flat_map(|device| Direction::ALL.map(|direction| (device, direction)))
        {
            line(
                &process.title(),
                &device.to_string(),
                direction,
                going(direction).filter(|item| item.device == device).collect(),
            );
        }
        for direction in Direction::ALL {
            line(&process.title(), "all", direction, going(direction).collect());
        }
    }
    lines
}

fn largest(processes: &[Process]) -> Vec<String> {
    let copies = processes
        .iter()
        .flat_map(|process| process.items.iter().filter_map(move |item| Some((process, item, item.copy()?))));
    let mut copies: Vec<_> = copies.collect();
    copies.sort_by_key(|(_, item, copy)| std::cmp::Reverse((copy.shape.bytes, item.duration())));
    let lines = copies.iter().take(LARGEST_SHOWN).map(|(process, item, copy)| {
        let time = item.end.map_or("no end seen".into(), |_| format!("took {:.3} ms", milliseconds(item.duration())));
        format!(
            "  {} in {} run(s), {}, {}: at {:.3} ms in {}, {time}",
            size_name(copy.shape.bytes),
            copy.shape.runs,
            copy.ends(),
            copy.route(),
            milliseconds(item.start),
            process.title()
        )
    });
    [if copies.is_empty() { "There is no copy." } else { "The largest copies:" }.into()]
        .into_iter()
        .chain(lines)
        .collect()
}

fn remarks(processes: &[Process]) -> Vec<String> {
    let items = || processes.iter().flat_map(|process| &process.items);
    let mut lines = vec![match items().filter(|item| item.device_ns.is_some()).count() {
        0 => "All times are the host's view, from submission until it saw the end. CELERITY_PROFILE_KERNEL=1 adds the devices' own.".into(),
        timed => format!("Ends are the host's view. The durations of {timed} of {} kernels and copies are the devices' own.", items().count()),
    }];
    let endless = items().filter(|item| item.end.is_none()).count();
    lines.extend(
        (endless > 0)
            .then(|| format!("{endless} kernel(s) or copies have no end in the traces, and count as taking no time.")),
    );
    for process in processes {
        if process.items.is_empty() {
            lines.push(format!("{} has no kernel and no copy.", process.title()));
        } else if process.items.iter().all(|item| item.copy().is_some()) {
            lines.push(format!("{} shows no kernels, so its waits are not known. Celerity traces them if it was built with 0.3 or later.", process.title()));
        }
    }
    if processes.len() > 1 {
        lines.push(match processes.iter().all(|process| process.unix_ns.is_some()) {
            true => "Processes are lined up by their nodes' wall clocks.".into(),
            false => "Traces of version 1 have no wall clock, so the processes are not lined up.".into(),
        });
    }
    lines
}

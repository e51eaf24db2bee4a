//! Where a run's time went, for reading.

use super::loss;
use super::process::{Process, has_several_ranks, ran_on};
use super::ranking::{Ranking, Rankings};
use super::shares::{Activity, Shares, Times};
use std::fmt::Display;
use std::hash::Hash;

const RANKED: usize = 5;
/// From this share of first launches on, the summary says how to leave them out.
const NOTABLE_START_UP: f64 = 0.05;

fn milliseconds(nanoseconds: i64) -> f64 {
    nanoseconds as f64 / 1e6
}

pub fn text(processes: &[Process], shares: &[Shares], rankings: &Rankings) -> String {
    let sections = [
        vec![format!("Ran on {}.", ran_on(processes))],
        devices(processes, shares),
        ranked("Kernels", &rankings.kernels),
        ranked("Copies", &rankings.copies),
        remarks(processes, shares, rankings),
        vec![loss::sentence(shares, rankings, has_several_ranks(processes))],
    ];
    Vec::from_iter(sections.iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n"))).join("\n\n")
}

/// The running sum is rounded, and not each share, so that they add up as printed.
fn percentages(times: Times) -> [f64; Activity::ALL.len()] {
    let (whole, mut sum) = (times.iter().sum::<i64>().max(1) as f64, 0);
    let tenths = |time: i64| (1000.0 * time as f64 / whole).round();
    times.map(|time| {
        sum += time;
        (tenths(sum) - tenths(sum - time)) / 10.0
    })
}

fn devices(processes: &[Process], shares: &[Shares]) -> Vec<String> {
    let width = processes.iter().map(|process| process.title().chars().count()).fold(7, usize::max);
    let line = |process: &str, device: &str, run: &str, cells: [String; Activity::ALL.len()]| {
        let cells = cells
            .iter()
            .zip(Activity::ALL)
            .map(|(cell, activity)| format!("  {cell:>0$}", activity.name().len().max(6)));
        format!("{process:<width$} {device:>6} {run:>11}{}", cells.collect::<String>())
    };
    let mut lines = vec![line("process", "device", "time in ms", Activity::ALL.map(|activity| activity.name().into()))];
    for (process, shares) in processes.iter().zip(shares) {
        for (index, device) in &shares.devices {
            let run = format!("{:.3}", milliseconds(device.times.iter().sum()));
            lines.push(line(
                &process.title(),
                &index.to_string(),
                &run,
                percentages(device.times).map(|share| format!("{share:.1}%")),
            ));
        }
    }
    lines.push("Each moment counts for the first column that was under way, so a row adds up to 100%.".into());
    lines
}

fn ranked<Key: Hash + Eq + Display>(title: &str, ranking: &Ranking<Key>) -> Vec<String> {
    let all = ranking.in_order();
    let head = format!("{:>12} {:>9}  {title}, by total time", "ms in all", "count");
    let rows = all
        .iter()
        .take(RANKED)
        .map(|(key, total)| format!("{:>12.3} {:>9}  {key}", milliseconds(total.nanoseconds), total.count));
    (!all.is_empty()).then_some(head).into_iter().chain(rows).collect()
}

fn remarks(processes: &[Process], shares: &[Shares], rankings: &Rankings) -> Vec<String> {
    let mut lines = vec![match rankings.timed_by_devices {
        0 => "All times are the host's view, from submission until it saw the end. With CELERITY_PROFILE_KERNEL=1, the totals are the devices' own.".into(),
        timed => format!("The shares are the host's view. In the totals, the times of {timed} of {} kernels and copies are the devices' own.", rankings.on_devices),
    }];
    let devices = || shares.iter().flat_map(|shares| shares.devices.values());
    let hidden: f64 = devices().map(|device| device.hidden_copying as f64).sum();
    let copying = hidden + devices().map(|device| device.times[Activity::Copies as usize] as f64).sum::<f64>();
    if copying > 0.0 {
        lines
            .push(format!("Kernels hid {:.1}% of the copying, by running at the same time.", 100.0 * hidden / copying));
    }
    if loss::share_of(Activity::FirstLaunches, shares) >= NOTABLE_START_UP {
        let last = milliseconds(shares.iter().map(|shares| shares.last_first_launch).max().unwrap_or(0)).ceil();
        lines.push(format!("A kernel is compiled at its first launch. The last of those ended by {last} ms, and --from leaves start-up out."));
    }
    if rankings.without_end > 0 {
        lines.push(format!("{} item(s) have no end in the traces, and count as taking no time.", rankings.without_end));
    }
    for (process, shares) in processes.iter().zip(shares) {
        let lack = match shares {
            // Reading it has said so.
            _ if process.is_empty => continue,
            _ if shares.run().is_none() => "has no kernel and no copy",
            Shares { has_kernels: false, .. } => "shows no kernels, so their time counts as unknown",
            _ if process.version < 3 => "is from before version 3, so its work on the host counts as unknown",
            _ => continue,
        };
        lines.push(format!("{} {lack}.", process.title()));
    }
    lines.extend(doubt_about_ranks(processes));
    if processes.len() > 1 {
        lines.push(match processes.iter().all(|process| process.unix_ns.is_some() || process.is_empty) {
            true => "Processes are lined up by their nodes' wall clocks.".into(),
            false => "Traces of version 1 have no wall clock, so the processes are not lined up.".into(),
        });
    }
    lines
}

/// The processes are in the order of their ranks. No trace says how many the job had.
fn doubt_about_ranks(processes: &[Process]) -> Option<String> {
    let ranks = Vec::from_iter(processes.iter().filter_map(|process| process.rank));
    if let Some(pair) = ranks.windows(2).find(|pair| pair[0] == pair[1]) {
        return Some(format!("Rank {} has several traces, so they are of different jobs; pass those of one.", pair[0]));
    }
    match (0..).zip(&ranks).find(|(expected, rank)| expected != *rank) {
        Some((missing, _)) => Some(format!("The trace of rank {missing} is missing; pass those of all ranks.")),
        None => (ranks == [0]).then(|| "Only rank 0 is here; if the job had more ranks, pass their traces too.".into()),
    }
}

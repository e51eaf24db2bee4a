//! What the first lines of a trace say of its process.

use crate::trace_file::{self, Lines};
use anyhow::Result;
use celerity_ze::plan::trace::Line;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Each thread writes its own lines, so the earliest kernel or copy is only among the first so many.
const FIRST_ITEMS: usize = 1000;

pub struct Process {
    pub path: PathBuf,
    pub version: u32,
    pub rank: Option<u32>,
    /// When its trace began, by the wall clock. Traces of version 1 do not say.
    pub unix_ns: Option<u64>,
    pub device_names: BTreeMap<usize, String>,
    pub is_empty: bool,
    /// That of its first kernel or copy, on its own clock.
    first_submission: Option<i64>,
    /// What turns its times into those of the whole run.
    pub offset: i64,
}

/// No run lasts the 36 years at which this stops, and sums of a few such times do not overflow.
pub fn time(nanoseconds: u64) -> i64 {
    nanoseconds.min(1 << 60) as i64
}

impl Process {
    pub fn open(path: &Path) -> Result<Self> {
        let mut lines = Lines::open(path)?;
        let mut rank =
            trace_file::name(path).rsplit_once(".rank").and_then(|(_, rest)| rest.split('.').next()?.parse().ok());
        let (mut began, mut device_names, mut submissions) = (None, BTreeMap::new(), Vec::new());
        while let Some((_, line)) = lines.next().filter(|_| submissions.len() < FIRST_ITEMS).transpose()? {
            match line {
                Line::Start { rank: own, unix_ns } => (rank, began) = (own, Some(unix_ns)),
                Line::Device { device, name } => drop(device_names.insert(device, name.replace(char::is_control, " "))),
                Line::Request(accepted) => submissions.push(time(accepted.at_ns)),
                Line::Kernel { at_ns, .. } => submissions.push(time(at_ns)),
                _ => {}
            }
        }
        let first_submission = submissions.into_iter().min();
        Ok(Self {
            path: path.into(),
            version: lines.version,
            rank,
            unix_ns: began,
            device_names,
            is_empty: lines.is_empty,
            first_submission,
            offset: 0,
        })
    }

    pub fn title(&self) -> String {
        self.rank.map_or_else(|| trace_file::name(&self.path), |rank| format!("rank {rank}"))
    }
}

pub fn has_several_ranks(processes: &[Process]) -> bool {
    processes.len() > 1 || processes.iter().any(|process| process.rank > Some(0))
}

pub fn ran_on(processes: &[Process]) -> String {
    let names: BTreeSet<_> = processes.iter().flat_map(|process| process.device_names.values().cloned()).collect();
    if names.is_empty() { "GPUs that the traces do not name".into() } else { Vec::from_iter(names).join("; ") }
}

/// Makes the first kernel or copy of all the time 0. A trace with no wall clock is taken to begin with the earliest one.
pub fn put_on_one_clock(processes: &mut [Process]) {
    let earliest = processes.iter().filter_map(|process| process.unix_ns).min().unwrap_or(0);
    let lead = |process: &Process| process.unix_ns.map_or(0, |began| time(began - earliest));
    let zero =
        processes.iter().filter_map(|process| Some(process.first_submission? + lead(process))).min().unwrap_or(0);
    for process in processes {
        process.offset = lead(process) - zero;
    }
}

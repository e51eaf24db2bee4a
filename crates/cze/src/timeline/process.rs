//! One process's kernels and copies, and when each of them ran.
//!
//! A trace says when the host submitted something and when it saw it end. Work on a lane runs in order, so it is taken to
//! start once it is submitted and the work before it has ended. If the device has timed it, it starts that long before its end.

use crate::trace_file;
use anyhow::{Context, Result};
use celerity_ze::plan::trace::{Accepted, Line, Place};
use celerity_ze::plan::{Reason, Shape};
use celerity_ze::{Direction, Engine, Request, Strategy, Way};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

pub struct Copy {
    pub places: [Place; 2],
    pub shape: Shape,
    /// Those of its first box.
    pub extents: [u64; 3],
    pub element_size: u64,
    pub way: Way,
    pub engine: Engine,
    pub strategy: Strategy,
    pub reason: Reason,
    pub commands: u64,
}

pub enum Work {
    Kernel { items: u64 },
    Copy(Copy),
}

/// Times are nanoseconds.
pub struct Item {
    pub work: Work,
    pub device: usize,
    pub lane: u64,
    pub submitted: u64,
    pub start: u64,
    /// `None` if nobody saw it end.
    pub end: Option<u64>,
    pub device_ns: Option<u64>,
}

pub struct Process {
    pub name: String,
    pub rank: Option<u32>,
    /// When its trace began, by the wall clock. Traces of version 1 do not say.
    pub unix_ns: Option<u64>,
    pub device_names: BTreeMap<usize, String>,
    /// By device, lane and submission.
    pub items: Vec<Item>,
}

/// What the line for an end calls its item.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    Numbered { lane: u64, number: u64 },
    Watched(u64),
}

impl Copy {
    fn of(accepted: &Accepted) -> Result<Self> {
        let &Accepted {
            places,
            layouts: [source_layout, dest_layout],
            element_size,
            way,
            engine,
            strategy,
            reason,
            commands,
            ..
        } = accepted;
        let shape = Request { source_layout, dest_layout, boxes: &accepted.boxes, element_size }.check()?.shape();
        let extents = accepted.boxes.first().map_or([0; 3], |area| area.extents());
        Ok(Self { places, shape, extents, element_size, way, engine, strategy, reason, commands })
    }

    pub fn direction(&self) -> Direction {
        match self.places {
            [Place::Device(from), Place::Device(to)] if from == to => Direction::WithinDevice,
            [Place::Device(_), Place::Device(_)] => Direction::BetweenDevices,
            [Place::Device(_), _] => Direction::DeviceToHost,
            [_, Place::Device(_)] => Direction::HostToDevice,
            _ => Direction::HostToHost,
        }
    }

    pub fn ends(&self) -> String {
        let [from, to] = self.places.map(|place| match place {
            Place::Ordinary => "pageable memory".into(),
            Place::Pinned => "host".into(),
            Place::Device(device) => format!("device {device}"),
        });
        format!("{from} to {to}")
    }

    pub fn route(&self) -> String {
        let means = format!("{} on the {} engine", self.strategy.name(), self.engine.name());
        match self.way {
            Way::Handed => "handed to the SYCL queue".into(),
            Way::Relayed => format!("packed by the peer, then {means}"),
            Way::Staged => format!("staged by the CPU, and {means}"),
            _ => means,
        }
    }
}

impl Item {
    pub fn copy(&self) -> Option<&Copy> {
        if let Work::Copy(copy) = &self.work { Some(copy) } else { None }
    }

    /// With no end, it takes no time.
    pub fn span(&self) -> [u64; 2] {
        [self.start, self.end.unwrap_or(self.start)]
    }

    pub fn duration(&self) -> u64 {
        self.span()[1] - self.start
    }
}

impl Process {
    pub fn read(path: &Path) -> Result<Self> {
        let name = trace_file::name(path);
        let rank = name.rsplit_once(".rank").and_then(|(_, rest)| rest.split('.').next()?.parse().ok());
        let mut process = Self { name, rank, unix_ns: None, device_names: BTreeMap::new(), items: Vec::new() };
        // Another thread may write an end before the line of its start.
        let (mut keys, mut ends) = (Vec::new(), HashMap::new());
        trace_file::read(path, |number, line| {
            let mut add = |key, work, device, lane, submitted| {
                keys.push(key);
                process.items.push(Item {
                    work,
                    device,
                    lane,
                    submitted,
                    start: submitted,
                    end: None,
                    device_ns: None,
                });
            };
            match line {
                Line::Request(accepted) => {
                    let copy = Copy::of(&accepted).with_context(|| format!("line {number}"))?;
                    let numbered = accepted.number.map(|number| Key::Numbered { lane: accepted.lane, number });
                    add(
                        numbered.or(accepted.watch.map(Key::Watched)),
                        Work::Copy(copy),
                        accepted.device,
                        accepted.lane,
                        accepted.at_ns,
                    );
                }
                Line::Kernel { lane, watch, device, at_ns, items, .. } => {
                    add(Some(Key::Watched(watch)), Work::Kernel { items }, device, lane, at_ns)
                }
                Line::End { lane, number, at_ns, device_ns } => {
                    ends.insert(Key::Numbered { lane, number }, (at_ns, device_ns));
                }
                Line::Seen { watch, at_ns, device_ns } => {
                    ends.insert(Key::Watched(watch), (at_ns, device_ns));
                }
                Line::Start { rank, unix_ns } => (process.rank, process.unix_ns) = (rank, Some(unix_ns)),
                Line::Device { device, name } => {
                    process.device_names.insert(device, name.replace(char::is_control, " "));
                }
                _ => {}
            }
            Ok(())
        })?;
        for (item, key) in process.items.iter_mut().zip(keys) {
            if let Some((end, device_ns)) = key.and_then(|key| ends.remove(&key)) {
                (item.end, item.device_ns) = (Some(end.max(item.submitted)), device_ns);
            }
        }
        process.items.sort_by_key(|item| (item.device, item.lane, item.submitted));
        process.items.chunk_by_mut(|a, b| (a.device, a.lane) == (b.device, b.lane)).for_each(place_in_order);
        Ok(process)
    }

    pub fn title(&self) -> String {
        self.rank.map_or(self.name.clone(), |rank| format!("rank {rank}"))
    }

    /// Those that run something, or whose memory a copy touches.
    pub fn devices(&self) -> BTreeSet<usize> {
        let places = self.items.iter().filter_map(Item::copy).flat_map(|copy| copy.places);
        let touched = places.filter_map(|place| if let Place::Device(device) = place { Some(device) } else { None });
        self.items.iter().map(|item| item.device).chain(touched).collect()
    }

    /// Each lane's items, with its number among the lanes of its device.
    pub fn lanes(&self) -> impl Iterator<Item = (usize, &[Item])> {
        self.items
            .chunk_by(|a, b| a.device == b.device)
            .flat_map(|items| items.chunk_by(|a, b| a.lane == b.lane).enumerate())
    }

    /// From its first start to its last end.
    pub fn span(&self) -> Option<[u64; 2]> {
        self.items.iter().map(Item::span).reduce(|[a, b], [start, end]| [a.min(start), b.max(end)])
    }

    /// Cuts what reaches into the window, and drops the rest.
    pub fn keep_within(&mut self, [from, to]: [u64; 2]) {
        self.items.retain(|item| item.start <= to && item.span()[1] >= from);
        for item in &mut self.items {
            (item.start, item.end) = (item.start.max(from), item.end.map(|end| end.min(to)));
        }
    }
}

fn place_in_order(lane: &mut [Item]) {
    // What a later item's end was seen before had ended by then too.
    let mut next_end = u64::MAX;
    for end in lane.iter_mut().rev().filter_map(|item| item.end.as_mut()) {
        next_end = next_end.min(*end);
        *end = next_end;
    }
    let mut free_from = 0;
    for item in lane {
        let by_device = item.end.zip(item.device_ns).map_or(0, |(end, time)| end.saturating_sub(time));
        item.start = item.submitted.max(free_from).max(by_device);
        free_from = item.span()[1];
    }
}

/// Makes the first start of all the time 0. A trace with no wall clock is taken to begin with the earliest one.
pub fn put_on_one_clock(processes: &mut [Process]) {
    let earliest = processes.iter().filter_map(|process| process.unix_ns).min().unwrap_or(0);
    let lead = |process: &Process| process.unix_ns.map_or(0, |began| began - earliest);
    let first =
        |process: &Process| Some(process.items.iter().map(|item| item.submitted).min()?.saturating_add(lead(process)));
    let zero = processes.iter().filter_map(first).min().unwrap_or(0);
    for process in processes {
        let lead = lead(process);
        let shift = |time: u64| time.saturating_add(lead) - zero;
        for item in &mut process.items {
            (item.submitted, item.start, item.end) = (shift(item.submitted), shift(item.start), item.end.map(shift));
        }
    }
}

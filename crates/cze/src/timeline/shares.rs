//! Shares out each device's time. Every moment goes to the first activity that was under way, so the shares add up.

use super::item::{Item, Track, Work};
use celerity_ze::plan::trace::{HostWork, Place};
use std::collections::BTreeMap;

/// So many edges gather between two sweeps.
const EDGES_PER_SWEEP: usize = 1 << 17;
/// Past so many, a sweep no longer waits for an item that is still open, which then loses its beginning.
const MOST_EDGES: usize = 1 << 21;

/// In order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Kernels,
    Copies,
    Allocations,
    HostCopies,
    HostTasks,
    FirstLaunches,
    Submission,
    OtherGpus,
    Unknown,
}

impl Activity {
    pub const ALL: [Self; 9] = [
        Self::Kernels,
        Self::Copies,
        Self::Allocations,
        Self::HostCopies,
        Self::HostTasks,
        Self::FirstLaunches,
        Self::Submission,
        Self::OtherGpus,
        Self::Unknown,
    ];

    pub fn name(self) -> &'static str {
        [
            "kernels",
            "copies",
            "allocations",
            "host copies",
            "host tasks",
            "first launches",
            "submission",
            "other GPUs",
            "unknown",
        ][self as usize]
    }
}

/// Nanoseconds, by [`Activity`].
pub type Times = [i64; Activity::ALL.len()];

/// Where an activity starts or stops.
struct Edge {
    time: i64,
    /// `None` for the host, which holds up all devices.
    device: Option<usize>,
    activity: Activity,
    change: i8,
}

/// How many spans of each activity are under way.
type Depths = [i64; Activity::ALL.len()];

#[derive(Default)]
pub struct Device {
    depths: Depths,
    pub times: Times,
    /// The time in which it ran a kernel while a copy from it or to it was under way.
    pub hidden_copying: i64,
}

/// Those of one process.
#[derive(Default)]
pub struct Shares {
    pub devices: BTreeMap<usize, Device>,
    /// A device that has done nothing so far would have had these times.
    idle_device: Device,
    all_devices: Depths,
    edges: Vec<Edge>,
    edges_left_by_sweep: usize,
    swept_until: Option<i64>,
    /// From its first kernel or copy until the end of the last work that the program has asked for itself.
    run: [Option<i64>; 2],
    pub has_kernels: bool,
    pub last_first_launch: i64,
}

impl Shares {
    pub fn run(&self) -> Option<[i64; 2]> {
        Some([self.run[0]?, self.run[1]?])
    }

    /// No later item is issued before `earliest_open`, as far as is known.
    pub fn add(&mut self, item: &Item, earliest_open: impl FnOnce() -> i64) {
        let (device, [_, end]) = (item.track.device(), item.span());
        // From its turn, so that profiling does not move a short copy's latency into another column.
        let span = [item.turn, end];
        let (activity, wait) = match &item.work {
            Work::Kernel { is_first_launch: true, .. } => (Activity::Kernels, Activity::FirstLaunches),
            Work::Kernel { .. } => (Activity::Kernels, Activity::Submission),
            Work::Copy(_) => (Activity::Copies, Activity::Submission),
            Work::Host { work: HostWork::Allocation | HostWork::Free, .. } => {
                (Activity::Allocations, Activity::Submission)
            }
            Work::Host { work: HostWork::Copy, .. } => (Activity::HostCopies, Activity::Submission),
            Work::Host { work: HostWork::Task, .. } => (Activity::HostTasks, Activity::Submission),
        };
        self.add_span(device, activity, span);
        self.add_span(device, wait, [item.issued, item.submitted]);
        if let Work::Copy(copy) = &item.work {
            for place in copy.places {
                match place {
                    Place::Device(other) if Some(other) != device => self.add_span(Some(other), activity, span),
                    _ => {}
                }
            }
        }
        if device.is_some() {
            self.run[0] = Some(self.run[0].map_or(item.issued, |start| start.min(item.issued)));
        }
        // The last frees come only after the program has checked or written its results.
        if item.track != Track::Allocations {
            self.run[1] = self.run[1].max(Some(end));
        }
        if wait == Activity::FirstLaunches {
            self.last_first_launch = self.last_first_launch.max(end);
        }
        self.has_kernels |= activity == Activity::Kernels;
        if self.edges.len() >= self.edges_left_by_sweep + EDGES_PER_SWEEP {
            self.edges.sort_by_key(|edge| edge.time);
            // A call that blocks writes its line late, so the latest edges stay too.
            let recent = self.edges[self.edges.len() - EDGES_PER_SWEEP / 2].time;
            self.sweep(if self.edges.len() < MOST_EDGES { recent.min(earliest_open()) } else { recent });
        }
    }

    pub fn finish(mut self) -> Self {
        self.edges.sort_by_key(|edge| edge.time);
        self.sweep(i64::MAX);
        Self { edges: Vec::new(), ..self }
    }

    fn add_span(&mut self, device: Option<usize>, activity: Activity, [start, end]: [i64; 2]) {
        if let Some(device) = device {
            self.devices.entry(device).or_insert(Device { times: self.idle_device.times, ..Device::default() });
        }
        if start < end {
            self.edges.extend([(start, 1), (end, -1)].map(|(time, change)| Edge { time, device, activity, change }));
        }
    }

    /// The edges are in order.
    fn sweep(&mut self, until: i64) {
        let mut edges = std::mem::take(&mut self.edges);
        let count = edges.partition_point(|edge| edge.time <= until);
        for Edge { time, device, activity, change } in edges.drain(..count) {
            self.pass_time(time);
            let owner = device.and_then(|device| self.devices.get_mut(&device)).unwrap_or(&mut self.idle_device);
            owner.depths[activity as usize] += i64::from(change);
            self.all_devices[activity as usize] += i64::from(change);
        }
        self.pass_time(until);
        (self.edges_left_by_sweep, self.edges) = (edges.len(), edges);
    }

    fn pass_time(&mut self, until: i64) {
        let Some([start, end]) = self.run() else { return };
        let (from, to) = (self.swept_until.unwrap_or(start), until.min(end));
        if from >= to {
            return;
        }
        self.swept_until = Some(to);
        let all = self.all_devices;
        for device in self.devices.values_mut().chain([&mut self.idle_device]) {
            let (has, any_has) = (
                |activity: Activity| device.depths[activity as usize] > 0,
                |activity: Activity| all[activity as usize] > 0,
            );
            let is_under_way = |&activity: &Activity| match activity {
                Activity::Kernels | Activity::Copies | Activity::Submission => has(activity),
                Activity::OtherGpus => {
                    [Activity::Kernels, Activity::Copies, Activity::Submission].into_iter().any(any_has)
                }
                _ => any_has(activity),
            };
            let activity = Activity::ALL.into_iter().find(is_under_way).unwrap_or(Activity::Unknown);
            device.hidden_copying += if has(Activity::Kernels) && has(Activity::Copies) { to - from } else { 0 };
            device.times[activity as usize] += to - from;
        }
    }
}

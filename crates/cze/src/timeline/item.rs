//! A kernel, a copy or some work on the host, and when it ran.

use anyhow::Result;
use celerity_ze::plan::Reason;
use celerity_ze::plan::trace::{Accepted, HostWork, Place};
use celerity_ze::{Direction, Engine, Request, Strategy, Way};

pub struct Copy {
    pub places: [Place; 2],
    pub bytes: u64,
    pub boxes: u64,
    pub runs: u64,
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
    /// The first launch of a kernel on a device waits for its compilation.
    Kernel {
        name: String,
        items: u64,
        is_first_launch: bool,
    },
    Copy(Copy),
    Host {
        work: HostWork,
        bytes: u64,
    },
}

/// A row of the timeline.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Track {
    /// With its number among the lanes of its device.
    Lane {
        device: usize,
        lane: usize,
    },
    Allocations,
    HostCopies,
    HostTasks,
}

/// Times are nanoseconds, on the clock of the whole run.
pub struct Item {
    pub work: Work,
    pub track: Track,
    /// When Celerity asked for it.
    pub issued: i64,
    pub submitted: i64,
    /// When it was submitted, and the work before it on its lane had ended.
    pub turn: i64,
    /// Its turn, or later if the device has timed it.
    pub start: i64,
    /// `None` if nobody saw it end.
    pub end: Option<i64>,
    pub device_ns: Option<u64>,
}

impl Copy {
    pub fn of(accepted: &Accepted) -> Result<Self> {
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
        Ok(Self {
            places,
            bytes: shape.bytes,
            boxes: shape.blocks,
            runs: shape.runs,
            extents,
            element_size,
            way,
            engine,
            strategy,
            reason,
            commands,
        })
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
            Way::Handed => "handed over to the SYCL queue".into(),
            Way::Relayed => format!("packed by the peer, then {means}"),
            Way::Staged => format!("staged by the CPU, and {means}"),
            Way::ThroughHost => format!("through the host, and up by {means}"),
            _ => means,
        }
    }
}

impl Track {
    pub fn device(self) -> Option<usize> {
        if let Self::Lane { device, .. } = self { Some(device) } else { None }
    }

    pub fn name(self) -> String {
        match self {
            Self::Lane { lane, .. } => format!("lane {lane}"),
            Self::Allocations => "allocations".into(),
            Self::HostCopies => "host copies".into(),
            Self::HostTasks => "host tasks".into(),
        }
    }
}

impl Item {
    /// With no end, it takes no time.
    pub fn span(&self) -> [i64; 2] {
        [self.start, self.end.unwrap_or(self.start)]
    }

    pub fn duration(&self) -> i64 {
        self.span()[1] - self.start
    }

    /// Cuts what reaches out of the window. It gives nothing if the item is outside.
    pub fn within(self, [from, to]: [i64; 2]) -> Option<Self> {
        let cut = |time: i64| time.clamp(from, to);
        (self.issued <= to && self.span()[1] >= from).then(|| Self {
            issued: cut(self.issued),
            submitted: cut(self.submitted),
            turn: cut(self.turn),
            start: cut(self.start),
            end: self.end.map(cut),
            ..self
        })
    }
}

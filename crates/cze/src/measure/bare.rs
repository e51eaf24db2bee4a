//! The baselines. They call the driver directly, with commands that were worked out before the clock started.

use super::channel::{Channel, Queue};
use super::commands::{Command, Runs, by_rows};
use super::{Job, Method, Subject, Trial};
use anyhow::Result;
use celerity_ze::Engine;
use copy_check::Place;
use std::time::Instant;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// One 1D copy per contiguous run, straight from the source to the destination.
    Rows,
    /// Per box a new pool, event and list, 3D by rows, and a wait, as an earlier Level Zero backend did.
    Blocking,
    /// One 1D, 2D or 3D copy per box and no wait, as Celerity's CUDA backend does.
    Boxes,
    /// One contiguous copy of as many bytes.
    Limit,
}

pub struct Bare {
    kind: Kind,
    /// By engine.
    channels: [Channel; 2],
}

impl Bare {
    pub const NAMES: [&str; 4] = ["rows", "blocking", "boxes", "limit"];

    /// `name` is one of [`Self::NAMES`].
    pub fn new(subject: &Subject, name: &str) -> Result<Self> {
        let kinds = Self::NAMES.into_iter().zip([Kind::Rows, Kind::Blocking, Kind::Boxes, Kind::Limit]);
        let kind = kinds.into_iter().find(|(known, _)| *known == name).expect("the caller's promise").1;
        let [compute, copy] = Engine::ALL.map(|engine| Queue::of(subject, engine)?.open());
        Ok(Self { kind, channels: [compute?, copy?] })
    }
}

impl Method for Bare {
    fn name(&self) -> &'static str {
        Self::NAMES[self.kind as usize]
    }

    fn is_exact(&self) -> bool {
        self.kind != Kind::Limit
    }

    fn prepare<'a>(&'a self, job: &'a Job) -> Result<Option<Trial<'a>>> {
        let batches: Vec<Vec<Command>> = match self.kind {
            Kind::Rows => vec![by_rows(&job.plan.request())],
            Kind::Limit => vec![vec![Command::Plain { source: 0, dest: 0, bytes: job.plan.shape().bytes }]],
            // Older drivers map too little of it for a region copy, and the device faults.
            _ if job.places.contains(&Place::Ordinary) => return Ok(None),
            Kind::Boxes => vec![job.by_boxes()],
            Kind::Blocking => {
                let commands = |runs: &Runs| if runs.slices() > 1 { runs.by_rows().collect() } else { runs.at_once() };
                Runs::of_each_box(&job.plan.request()).iter().map(commands).collect()
            }
        };
        // DPC++ gives a 1D copy to the copy engine unless both sides are device memory.
        let on_devices = matches!(job.places, [Place::Device(_), Place::Device(_)]);
        let blits = matches!(self.kind, Kind::Rows | Kind::Limit) && !on_devices;
        let (channel, commands) = (&self.channels[usize::from(blits)], batches.iter().map(Vec::len).sum::<usize>());
        Ok(Some(Box::new(move || {
            channel.reset()?;
            let start = Instant::now();
            batches.iter().try_for_each(|batch| match self.kind {
                Kind::Blocking => channel.queue.open()?.copy(job.source, job.dest, batch),
                _ => channel.copy(job.source, job.dest, batch),
            })?;
            Ok((start.elapsed(), commands as u64))
        })))
    }
}

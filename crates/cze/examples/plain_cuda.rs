//! `cze` with two more methods for its benchmark, which call CUDA with no Level Zero layer. On the emulator's CUDA
//! engine they take turns with the others, on the same memory and under the same load.

use anyhow::{Error, Result};
use cze::measure::Command;
use cze::measure::{Job, Method, Trial, poll};
use std::time::Instant;
use ze_emulator::cuda::driver::{self, Batched, Cuda, Handle, batched};

/// With one call for the request, or else with one for each box.
struct PlainCuda {
    batches: bool,
    cuda: &'static Cuda,
    stream: Handle,
    event: Handle,
}

impl PlainCuda {
    fn open(batches: bool) -> driver::Result<Box<dyn Method>> {
        let cuda = driver::get()?;
        Ok(Box::new(Self { batches, cuda, stream: cuda.create_stream()?, event: cuda.create_event()? }))
    }
}

fn as_batched(job: &Job, command: &Command) -> Batched {
    let (Command::Plain { source, dest, .. } | Command::Region { source, dest, .. }) = *command;
    let (pitches, extents) = match *command {
        Command::Plain { bytes, .. } => ([[0; 2]; 2], [bytes as usize, 1, 1]),
        Command::Region { extent, source_pitches, dest_pitches, .. } => (
            [source_pitches, dest_pitches].map(|pitches| pitches.map(|pitch| pitch as usize)),
            [extent.width, extent.height, extent.depth].map(|extent| extent.max(1) as usize),
        ),
    };
    batched(
        [(job.source as usize + source as usize, pitches[0]), (job.dest as usize + dest as usize, pitches[1])],
        extents,
    )
}

impl Method for PlainCuda {
    fn name(&self) -> &'static str {
        if self.batches { "cuda-batch" } else { "cuda-boxes" }
    }

    fn prepare<'a>(&'a self, job: &'a Job) -> Result<Option<Trial<'a>>> {
        let (&Self { batches, cuda, stream, event }, commands) = (self, job.by_boxes());
        let batch: Vec<_> = commands.iter().map(|command| as_batched(job, command)).collect();
        let (from, to) = (job.source as usize, job.dest as usize);
        Ok(Some(Box::new(move || {
            let start = Instant::now();
            // SAFETY: the job vouches for its memory, and the stream and the event are never destroyed.
            unsafe {
                let copy = |command: &Command| match *command {
                    Command::Plain { source, dest, bytes } => {
                        cuda.copy(stream, from + source as usize, to + dest as usize, bytes as usize)
                    }
                    Command::Region { source, dest, extent, source_pitches, dest_pitches } => {
                        let sides = [(from + source as usize, source_pitches), (to + dest as usize, dest_pitches)];
                        cuda.copy_region(stream, sides, &extent)
                    }
                };
                let submitted =
                    if batches { cuda.copy_batch(stream, &batch) } else { commands.iter().try_for_each(copy) };
                submitted.and_then(|()| cuda.record(event, stream)).map_err(Error::msg)?;
                poll(|| cuda.query(event).map_err(Error::msg))?;
            }
            Ok((start.elapsed(), if batches { 1 } else { commands.len() as u64 }))
        })))
    }
}

fn main() -> Result<std::process::ExitCode, String> {
    Ok(cze::main(vec![PlainCuda::open(false)?, PlainCuda::open(true)?]))
}

//! The commands of stock Celerity's generic backend, sent straight to the driver and so without SYCL's own cost.
//!
//! It sends one 1D copy for each run. Between two devices it goes through pinned memory, and waits on the host in between.
//! Where runs are short, each device first packs or last unpacks them in its own memory, run by run.

use super::commands::{Command, Runs, by_rows};
use super::{Channel, Job, Method, Queue, Subject, Trial};
use anyhow::Result;
use celerity_ze::plan::Plan;
use celerity_ze::{Buffer, Engine, Layout, Request};
use copy_check::Place;
use std::ffi::c_void;
use std::time::Instant;

/// Celerity packs on the device if a run is shorter than this, and the request is no larger than the next.
const SHORT_RUN: u64 = 64;
const MOST_PACKED_BYTES: u64 = 64 << 20;

pub struct Stock {
    subject: Subject,
    /// For the device and then its peer, by engine.
    channels: Vec<[Channel; 2]>,
}

/// Commands that one engine runs, and that the host waits for.
struct Hop<'a> {
    channel: &'a Channel,
    from: *const c_void,
    to: *mut c_void,
    commands: Vec<Command>,
}

impl Stock {
    pub const NAME: &str = "stock";

    pub fn new(subject: &Subject) -> Result<Self> {
        let open = |device| {
            let [compute, copy] =
                Engine::ALL.map(|engine| Queue::of(&Subject { device, ..subject.clone() }, engine)?.open());
            Ok([compute?, copy?])
        };
        let channels = [subject.device].into_iter().chain(subject.peer).map(open).collect::<Result<_>>()?;
        Ok(Self { subject: subject.clone(), channels })
    }

    /// A side on the host has the device's own.
    fn channel(&self, place: Place, engine: Engine) -> &Channel {
        let is_on_peer = matches!(place, Place::Device(device) if device != self.subject.device);
        &self.channels[usize::from(is_on_peer)][engine as usize]
    }

    /// The hops between two devices, and the buffers that they use.
    fn through_host<'a>(&'a self, job: &Job) -> Result<(Vec<Hop<'a>>, Vec<Buffer>)> {
        let (request, bytes, backend) = (job.plan.request(), job.plan.shape().bytes, &self.subject.backend);
        let packing = Request { dest_layout: Layout::Linearized(0), ..request }.check()?;
        let unpacking = Request { source_layout: Layout::Linearized(0), ..request }.check()?;
        let staging = backend.host_buffer(bytes as usize)?;
        let (pinned, mut buffers, mut hops) = (staging.pointer(), vec![staging], Vec::new());
        for (side, half, end) in [(0, &packing, job.source.cast_mut()), (1, &unpacking, job.dest)] {
            let place = job.places[side];
            // From the device's side towards the host.
            let mut legs = vec![(Engine::Copy, end, pinned, by_rows(&half.request()))];
            if has_short_runs(half) && bytes <= MOST_PACKED_BYTES {
                let device = if let Place::Device(device) = place { device } else { self.subject.device };
                buffers.push(backend.device_buffer(device, bytes as usize)?);
                let (packed, runs) = (buffers[buffers.len() - 1].pointer(), legs.remove(0).3);
                let whole = vec![Command::Plain { source: 0, dest: 0, bytes }];
                legs = vec![(Engine::Compute, end, packed, runs), (Engine::Copy, packed, pinned, whole)];
            }
            let legs = legs
                .into_iter()
                .map(|(engine, near, far, commands)| (self.channel(place, engine), near, far, commands));
            if side == 0 {
                hops.extend(legs.map(|(channel, near, far, commands)| Hop { channel, from: near, to: far, commands }));
            } else {
                hops.extend(legs.rev().map(|(channel, near, far, commands)| Hop {
                    channel,
                    from: far,
                    to: near,
                    commands,
                }));
            }
        }
        Ok((hops, buffers))
    }
}

fn has_short_runs(plan: &Plan) -> bool {
    Runs::of_each_box(&plan.request()).iter().any(|runs| runs.count() > 1 && runs.width < SHORT_RUN)
}

impl Method for Stock {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn prepare<'a>(&'a self, job: &'a Job) -> Result<Option<Trial<'a>>> {
        let on_devices = matches!(job.places, [Place::Device(_), Place::Device(_)]);
        if job.is_between_devices && !on_devices {
            return Ok(None);
        }
        let (hops, buffers) = if job.is_between_devices {
            self.through_host(job)?
        } else {
            // DPC++ gives a copy to the copy engine unless both sides are device memory.
            let channel = self.channel(Place::Pinned, if on_devices { Engine::Compute } else { Engine::Copy });
            (vec![Hop { channel, from: job.source, to: job.dest, commands: by_rows(&job.plan.request()) }], Vec::new())
        };
        let commands = hops.iter().map(|hop| hop.commands.len() as u64).sum();
        Ok(Some(Box::new(move || {
            let _keeps_its_memory = &buffers;
            let mut time = std::time::Duration::ZERO;
            for hop in &hops {
                hop.channel.reset()?;
                let start = Instant::now();
                hop.channel.copy(hop.from, hop.to, &hop.commands)?;
                time += start.elapsed();
            }
            Ok((time, commands))
        })))
    }
}

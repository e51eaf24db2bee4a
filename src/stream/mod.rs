//! One command list with its events: the part of a lane that knows nothing of the backend, so that the start-up checks
//! can use it before there is one.

mod batch;
mod encoder;
mod job;
mod parking;
mod waits;

pub(crate) use job::{Job, PeerMemory, Route};
pub(crate) use parking::Parking;

use crate::clock::Timestamp;
use crate::counters::Tally;
use crate::device::Device;
use crate::event::{Pending, Submitted, Summary, Supply};
use crate::kernel::CopyKernel;
use crate::{Engine, Error, ErrorKind, Event, Result, ze};
use batch::Batch;
use encoder::Encoder;
use std::sync::Arc;
use std::time::Duration;
use waits::Waits;

/// What all streams of a backend have in common.
#[derive(Clone, Debug)]
pub(crate) struct StreamOptions {
    pub engine: Engine,
    pub profiling: bool,
    pub event_growth: usize,
    pub timeout: Duration,
    pub tally: Arc<Tally>,
}

/// Must be handed to [`Parking::close`] once it has had a job: dropping it does not wait.
#[derive(Debug)]
pub(crate) struct Stream {
    // Fields drop in this order: the list goes before all that its commands named.
    list: ze::List,
    encoder: Encoder,
    pub events: Supply,
    pub pending: Arc<Pending>,
    kept: Vec<Arc<ze::Allocation>>,
    options: StreamOptions,
    submitted: u64,
    /// The event of a request that failed half-way, as long as no command will signal it.
    unfenced: Option<Event>,
    waits: Waits,
    /// How many requests must be done before none waits for a caller's native event.
    independent_after: u64,
}

impl Stream {
    pub fn open(
        device: &Arc<Device>,
        context: &Arc<ze::Context>,
        module: Option<&Arc<ze::Module>>,
        options: &StreamOptions,
    ) -> Result<Self> {
        device.alive()?;
        let blame = |failure| device.blame(failure);
        let no_engine = || Error::new(ErrorKind::Driver, format!("{device} has no engine that can copy"));
        let (engine, ordinal) = device.gpu.queue_group(options.engine).ok_or_else(no_engine)?;
        let kernel = module.map(|module| CopyKernel::new(module, context)).transpose().map_err(blame)?;
        let mut stream = Self {
            list: ze::List::new(context, device.gpu.raw, ordinal, device.gpu.info.in_order_lists).map_err(blame)?,
            encoder: Encoder::new(kernel, engine, device.gpu.has_bytewise_regions(), context.clone()),
            events: Supply::new(context.clone(), options.event_growth, options.profiling, options.tally.clone()),
            pending: Pending::new(device.clone()),
            kept: Vec::new(),
            options: options.clone(),
            submitted: 0,
            unfenced: None,
            waits: Waits::default(),
            independent_after: 0,
        };
        stream.events.grow(&stream.pending)?;
        Ok(stream)
    }

    pub fn has_kernel(&self) -> bool {
        self.encoder.has_kernel()
    }

    /// Makes the memory outlive the stream's commands.
    pub fn keep(&mut self, memory: &Arc<ze::Allocation>) {
        if !self.kept.iter().any(|kept| Arc::ptr_eq(kept, memory)) {
            self.kept.push(memory.clone());
        }
    }

    /// Appends the job as one batch. It waits only after a failure, to see the commands before it end.
    ///
    /// # Safety
    /// The plan's spans are valid at the job's pointers, and they and its native events stay so until it is done.
    pub unsafe fn submit(&mut self, job: &Job) -> Result<Event> {
        self.pending.unblocked()?;
        self.fence()?;
        let event = self.events.take(&self.pending)?;
        self.waits.gather(job, &self.pending);
        let mut batch = Batch::new(&mut self.list, &event, &self.waits.native);
        // SAFETY: the caller vouches for the memory and the native events. `pending` holds our events from here on, and
        // `Parking` holds the list and the encoder, until the commands are done.
        let outcome = unsafe { self.encoder.encode(job, &mut batch, &self.pending, self.submitted) };
        let Batch { started, commands, can_be_overtaken, .. } = batch;

        let strategy = outcome.as_ref().map_or_else(|_| self.encoder.strategy(job), |(strategy, _)| *strategy);
        let summary =
            job.part_of.unwrap_or(Summary { direction: job.route.direction, shape: job.plan.shape(), strategy });
        if started {
            self.pending
                .push(Submitted { event: event.clone(), summary, since: Timestamp::now() }, self.waits.held.drain(..));
            self.waits.previous = Some((event.clone(), can_be_overtaken && outcome.is_ok()));
            self.submitted += 1;
            if !job.after_native.is_empty() {
                self.independent_after = self.submitted;
            }
        }
        match outcome {
            Ok((_, fallback)) if job.part_of.is_some() => {
                self.options.tally.add_step(commands, fallback);
                Ok(event)
            }
            Ok((_, fallback)) => {
                self.options.tally.add_request(&summary, commands, fallback);
                log::debug!("{}: {summary}, {commands} command(s)", self.pending.device);
                Ok(event)
            }
            Err(error) => {
                let error = error.during(format_args!("a {summary}, failed"));
                Err(if started { self.abandon(event, error) } else { error })
            }
        }
    }

    /// The caller gets no event for a failed request, so see its commands end here, if they do so in time.
    fn abandon(&mut self, event: Event, error: Error) -> Error {
        self.unfenced = Some(event.clone());
        match self.fence().and_then(|()| event.wait(self.options.timeout)) {
            Err(later) if later.kind() != ErrorKind::DeviceLost => error.with_running_commands(),
            _ => error,
        }
    }

    /// Ends a half-submitted request with a barrier, so that it can be retired and nothing overtakes it.
    fn fence(&mut self) -> Result<()> {
        if let Some(event) = &self.unfenced {
            // SAFETY: `pending` holds the event, and `Parking` the list, until the barrier is done.
            unsafe { self.list.barrier(ze::Order { waits: &[], signal: Some(&event.signal().done) }) }
                .map_err(|failure| self.pending.device.blame(failure))?;
            self.unfenced = None;
        }
        Ok(())
    }
}

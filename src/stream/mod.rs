//! One command list with its events: the part of a lane that knows nothing of the backend, so that the start-up checks
//! can use it before there is one.

mod batch;
mod parking;

pub(crate) use parking::Parking;

use crate::clock::Timestamp;
use crate::counters::Tally;
use crate::device::Device;
use crate::event::{Pending, Submitted, Summary, Supply};
use crate::kernel::CopyKernel;
use crate::plan::{Commands, Facts, Plan, RegionLimits, Strategy, choose};
use crate::{Direction, Engine, Error, ErrorKind, Event, Fallback, Result, ze};
use batch::Batch;
use level_zero_sys::ze_event_handle_t;
use std::ffi::c_void;
use std::sync::Arc;
use std::time::Duration;

/// What all streams of a backend have in common.
#[derive(Clone, Debug)]
pub(crate) struct StreamOptions {
    pub engine: Engine,
    pub profiling: bool,
    pub event_growth: usize,
    pub timeout: Duration,
    pub tally: Arc<Tally>,
}

/// A checked request, with what is known of its memory.
pub(crate) struct Job<'a> {
    pub plan: &'a Plan<'a>,
    pub source: *const c_void,
    pub dest: *mut c_void,
    pub direction: Direction,
    /// Whether the stream's driver allocated both sides.
    pub driver_memory: bool,
    pub forced: Option<Strategy>,
    pub after: &'a [Event],
    pub after_native: &'a [ze_event_handle_t],
}

/// Must be handed to [`Parking::close`] once it has had a job: dropping it does not wait.
#[derive(Debug)]
pub(crate) struct Stream {
    // Fields drop in this order: the list goes before all that its commands named.
    list: ze::List,
    kernel: Option<CopyKernel>,
    events: Supply,
    pub pending: Arc<Pending>,
    /// Memory that must outlive the stream's commands.
    pub keep: Vec<Arc<ze::Allocation>>,
    pub context: Arc<ze::Context>,
    engine: Engine,
    options: StreamOptions,
    submitted: u64,
    /// The event of a request that failed half-way, as long as no command will signal it.
    unfenced: Option<Event>,
    /// The last request, if only a wait for its event keeps the next one behind it.
    unguarded: Option<Event>,
    waits: Vec<ze_event_handle_t>,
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
        let mut stream = Self {
            list: ze::List::new(context, device.gpu.raw, ordinal, device.gpu.info.in_order_lists).map_err(blame)?,
            kernel: module.map(|module| CopyKernel::new(module, context)).transpose().map_err(blame)?,
            events: Supply::new(context.clone(), options.event_growth, options.profiling, options.tally.clone()),
            pending: Pending::new(device.clone()),
            keep: Vec::new(),
            context: context.clone(),
            engine,
            options: options.clone(),
            submitted: 0,
            unfenced: None,
            unguarded: None,
            waits: Vec::new(),
        };
        stream.events.grow(&stream.pending)?;
        Ok(stream)
    }

    pub fn has_kernel(&self) -> bool {
        self.kernel.is_some()
    }

    /// Appends the job as one batch. It waits only after a failure, to see the commands before it end.
    ///
    /// # Safety
    /// The plan's spans are valid at the job's pointers, and they and its native events stay so until it is done.
    pub unsafe fn submit(&mut self, job: &Job) -> Result<Event> {
        self.pending.unblocked()?;
        self.fence()?;
        let event = self.events.take(&self.pending)?;
        self.unguarded.take_if(|previous| previous.is_known_complete());
        let awaited = job.after.iter().filter(|other| !other.is_on(&self.pending)).chain(&self.unguarded);
        self.waits.clear();
        self.waits.extend(awaited.clone().filter(|other| !other.is_known_complete()).map(Event::native));
        self.waits.extend_from_slice(job.after_native);

        let shape = job.plan.shape();
        let facts =
            Facts { shape, forced: job.forced, driver_memory: job.driver_memory, kernel: self.kernel.is_some() };
        let mut strategy = choose(facts);
        let mut fallback = self.fallback(facts, strategy);
        let launch = match self.kernel.as_mut().filter(|_| strategy == Strategy::Kernel) {
            Some(kernel) => kernel.prepare(job.plan, [job.source, job.dest], &self.pending, self.submitted)?,
            None => None,
        };
        if strategy == Strategy::Kernel && launch.is_none() {
            (strategy, fallback) = (choose(Facts { kernel: false, ..facts }), Some(Fallback::NoTableMemory));
        }
        let limits = match (strategy, self.engine) {
            (Strategy::Region, Engine::Compute) => RegionLimits::COMPUTE,
            (Strategy::Region, Engine::Copy) => {
                copy_engine_limits(&self.context, job).map_err(|failure| self.pending.device.blame(failure))?
            }
            _ => RegionLimits::NONE,
        };

        let mut batch = Batch::new(&mut self.list, &event, &self.waits);
        // SAFETY: the caller vouches for the memory and the native events. The plan's commands and tiles stay within its
        // spans. `pending` holds our events from here on, and `Parking` holds the list and the kernel, until they are done.
        let outcome = unsafe {
            match launch {
                Some((kernel, groups)) => batch.run([()], |list, (), order| list.launch(kernel, groups, order)),
                None => {
                    let commands = job.plan.blocks().flat_map(|block| Commands::new(block, &limits));
                    batch.run(commands, |list, command, order| list.copy(job.source, job.dest, &command, order))
                }
            }
        };
        let Batch { started, commands, can_be_overtaken, .. } = batch;
        let summary = Summary { direction: job.direction, shape, strategy };
        if started {
            let request = Submitted { event: event.clone(), summary, since: Timestamp::now() };
            self.pending.push(request, awaited);
            self.unguarded = can_be_overtaken.then(|| event.clone());
            self.submitted += 1;
        }
        if let Err(failure) = outcome {
            let error = self.pending.device.blame(failure).during(format_args!("a {summary}, failed"));
            return Err(if started { self.abandon(event, error) } else { error });
        }
        if strategy == Strategy::Region && commands > shape.blocks {
            fallback = Some(Fallback::DriverLimit);
        }
        self.options.tally.add_request(&summary, commands, fallback);
        log::debug!("{}: {summary}, {commands} command(s)", self.pending.device);
        Ok(event)
    }

    fn fallback(&self, facts: Facts, chosen: Strategy) -> Option<Fallback> {
        if choose(Facts { driver_memory: true, ..facts }) != chosen {
            Some(Fallback::OrdinaryMemory)
        } else if self.engine == Engine::Compute && choose(Facts { kernel: true, ..facts }) != chosen {
            Some(Fallback::NoKernel)
        } else {
            None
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

fn copy_engine_limits(context: &ze::Context, job: &Job) -> ze::Result<RegionLimits> {
    let depth = |base: *const c_void, first_byte: u64| {
        let allocation = context.allocation_around(base.wrapping_byte_add(first_byte as usize))?;
        Ok((base as u64).saturating_sub(allocation.start))
    };
    Ok(RegionLimits::copy_engine([
        depth(job.source, job.plan.source_span().start)?,
        depth(job.dest, job.plan.dest_span().start)?,
    ]))
}

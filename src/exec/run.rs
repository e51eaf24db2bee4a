//! Carries a decision out on a lane's lists. It decides nothing.

use super::Route;
use super::draft::{Draft, Operation, Target};
use super::staging::Staging;
use crate::base::clock::Timestamp;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::words::{Engine, Strategy, Summary, Way};
use crate::kernel::{CopyKernel, Table, Tables};
use crate::plan::{Block, Command, Commands, Decision, Plan, RegionLimits};
use crate::queue::{Device, Event, EventPool, Held, ListId, Lists, Observer, Record, Timeline};
use crate::ze;
use level_zero_sys::ze_event_handle_t;
use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::Arc;
use std::time::Duration;

/// How many peer allocations a lane remembers to have reached.
const REMEMBERED_IMPORTS: usize = 64;

/// The most that a request holds beside the events that it waits for, unless it is staged and timed.
const OWN_EVENTS: usize = 8;

/// What all lanes of a backend have in common.
#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub event_growth: usize,
    pub timeout: Duration,
    pub observer: Observer,
}

/// A checked request, with what is known of its memory.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    /// The lane's.
    pub device: &'a Arc<Device>,
    pub plan: &'a Plan<'a>,
    /// The source's and the destination's.
    pub bases: [*const c_void; 2],
    pub route: Route,
    pub after: &'a [Event],
    pub after_native: &'a [ze_event_handle_t],
    /// The peer that would help with a relay, and its module.
    pub helper: Option<(&'a Arc<Device>, &'a Arc<ze::Module>)>,
    pub since: Timestamp,
}

/// A request that has been submitted.
pub(crate) struct Ran {
    pub event: Event,
    pub number: u64,
    pub summary: Summary,
    pub commands: u64,
}

/// Memory that a kernel reaches across a link. Intel's driver maps it at its first use. If that fails for a kernel's
/// argument it says nothing, and the kernel faults. A native copy does report it, so one byte goes that way first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Import {
    Allocations([u64; 2]),
    RelayBuffer { address: usize, by: usize },
}

/// The barriers that a request which failed half-way still needs, so that it can end and nothing overtakes it.
#[derive(Debug)]
struct Debt {
    event: Event,
    engine: Engine,
    /// A list with a part of a step, and the event for its end.
    torn: Option<(ListId, ze_event_handle_t)>,
    /// What the request's own event must follow, unless it is that of the torn step.
    after: Option<ze_event_handle_t>,
}

/// The part of a lane that knows nothing of the backend, so that the probes can use it too.
///
/// It must be handed to [`Parking`](super::Parking) once it has had a job: dropping it does not wait.
#[derive(Debug)]
pub(crate) struct Runner {
    pub timeline: Arc<Timeline>,
    pub(super) lists: Lists,
    pub(super) events: EventPool,
    pub(super) draft: Draft,
    pub(super) staging: Option<Staging>,
    pub(super) context: Arc<ze::Context>,
    pub(super) timeout: Duration,
    /// The requests so far.
    pub(super) submitted: u64,
    module: Option<Arc<ze::Module>>,
    /// By device. Kernel handles carry their arguments, so each lane has its own.
    kernels: Vec<(usize, CopyKernel)>,
    pub(super) tables: Tables,
    pub(super) relay_buffer: Option<Arc<ze::Allocation>>,
    pub(super) kept: Vec<Arc<ze::Allocation>>,
    kept_events: Vec<Event>,
    imported: VecDeque<Import>,
    debt: Option<Debt>,
    /// The engine on which a probe has run out of time.
    blocks: Option<Engine>,
}

/// `None` for a lack of memory, which the request can do without.
pub(super) fn if_there_is_room(
    device: &Device,
    allocation: ze::Result<ze::Allocation>,
) -> Result<Option<ze::Allocation>> {
    match allocation.map_err(|failure| device.blame(failure)) {
        Err(error) if error.kind() == ErrorKind::OutOfMemory => Ok(None),
        allocation => allocation.map(Some),
    }
}

pub(super) fn copies<'a>(
    blocks: impl Iterator<Item = Block>,
    limits: RegionLimits,
) -> impl Iterator<Item = Operation<'a>> {
    blocks.flat_map(move |block| Commands::new(block, &limits)).map(Operation::Copy)
}

impl Runner {
    pub fn open(
        device: &Arc<Device>,
        context: &Arc<ze::Context>,
        module: Option<Arc<ze::Module>>,
        options: &Options,
    ) -> Result<Self> {
        device.alive()?;
        let timeline = Timeline::new(device, context, &options.observer);
        Ok(Self {
            lists: Lists::new(context.clone()),
            events: EventPool::new(context, &timeline, options.event_growth)?,
            timeline,
            draft: Draft::default(),
            staging: None,
            context: context.clone(),
            timeout: options.timeout,
            submitted: 0,
            module,
            kernels: Vec::new(),
            tables: Tables::new(context.clone()),
            relay_buffer: None,
            kept: Vec::new(),
            kept_events: Vec::new(),
            imported: VecDeque::new(),
            debt: None,
            blocks: None,
        })
    }

    pub fn has_kernel(&self) -> bool {
        self.module.is_some()
    }

    /// Takes this one of the device's copy engines.
    pub fn use_copy_queue(&mut self, index: usize) {
        self.lists.copy_queue = Some(index);
    }

    /// Keeps other lanes off the engine until this one's commands have ended.
    pub fn count_as_blocking(&mut self, engine: Engine) {
        if self.blocks.is_none() {
            self.timeline.device.note_blocked(*self.blocks.insert(engine));
        }
    }

    /// Makes the memory outlive the lane's commands.
    pub fn keep(&mut self, memory: &Arc<ze::Allocation>) {
        self.kept.push(memory.clone());
    }

    /// Likewise, for an event that has ended and that the last job named as its native one.
    pub fn keep_event(&mut self, event: &Event) {
        self.timeline.vouch_for_native_waits();
        self.kept_events.push(event.clone());
    }

    /// Whether the first `count` requests have ended. It asks the driver if that is not known.
    pub fn has_ended(&self, count: u64) -> bool {
        self.timeline.ended() >= count || (self.timeline.advance().is_ok() && self.timeline.ended() >= count)
    }

    pub fn is_idle(&self) -> bool {
        self.has_ended(self.submitted)
    }

    /// Appends the job. Returns `None`, having appended nothing, if there is no memory for what the decision needs.
    /// Unless it stages, it waits only after a failure, to see the commands before that end.
    ///
    /// # Safety
    /// The plan's spans are valid at the job's pointers, and they and its native events stay so until it has ended.
    pub unsafe fn run(&mut self, job: &Job, decision: &Decision) -> Result<Option<Ran>> {
        self.timeline.can_move()?;
        self.pay_debt()?;
        let event = self.events.take()?;
        let list = self.lists.find(job.device, decision.engine)?;
        let Decision { way, engine, strategy, .. } = *decision;
        let mut summary = Summary { direction: job.route.direction(), shape: job.plan.shape(), strategy, engine, way };
        let guarded = job.route.touches_host() && strategy != Strategy::Kernel && summary.shape.bytes > 0;
        let (timed, end) = (self.timeline.observer.profiling, event.signal().native.raw());
        let target = Target { device: job.device, list, bases: job.bases, guarded, timed, end };
        self.gather_waits(job, &target, way)?;
        // SAFETY: the caller vouches for the memory and the native events. The timeline holds our events from here on,
        // and `Parking` holds all else, until the commands have ended.
        let outcome = unsafe {
            match way {
                Way::Relayed => self.relay(job, decision, target),
                Way::Staged => self.stage(job, decision, target, &event, &mut summary),
                _ => self.copy(job, strategy, engine, target),
            }
        };
        if let Some(spoiled) = self.draft.spoiled {
            self.lists.spoil(spoiled, &event, self.timeline.ended() == self.submitted);
        }
        let number = self.submitted;
        if self.draft.has_started() {
            let record = Record {
                event: event.clone(),
                summary,
                since: job.since,
                list,
                waits_outside: !job.after_native.is_empty(),
                held: 0..0,
            };
            self.timeline.push(record, &mut self.draft.held);
            self.submitted += 1;
        }
        self.draft.held.clear();
        match outcome {
            Ok(appended) => Ok(appended.then_some(Ran { event, number, summary, commands: self.draft.commands })),
            Err(error) => Err(self.abandon(event, engine, list, error.during(format_args!("a {summary}, failed")))),
        }
    }

    fn gather_waits(&mut self, job: &Job, target: &Target, way: Way) -> Result<()> {
        self.draft.begin();
        let most = job.after.len() + OWN_EVENTS;
        self.draft.held.try_reserve(most).and(self.draft.waits.try_reserve(most + job.after_native.len()))?;
        self.draft.waits.extend(job.after_native);
        // An idle lane has the room that it made for its first request.
        if job.after.is_empty() && self.submitted > 0 && self.timeline.ended() == self.submitted {
            return Ok(());
        }
        let list_keeps_order = target.device.gpu.info.in_order_lists && !target.guarded && way == Way::Direct;
        let previous = self.timeline.prepare(most)?.filter(|(_, list)| !(list_keeps_order && *list == target.list));
        // A query costs less than a wait on the device.
        let previous = previous.filter(|_| !self.is_idle()).map(|(event, _)| event);
        let is_needed =
            |other: &&Event| other.signal().timeline.id != self.timeline.id && !matches!(other.outcome(), Ok(true));
        for event in job.after.iter().filter(is_needed).cloned().chain(previous) {
            self.draft.waits.push(event.signal().native.raw());
            self.draft.held.push(Held::Awaited(event));
        }
        Ok(())
    }

    /// One step for the whole job.
    ///
    /// # Safety
    /// As for [`Self::run`].
    pub(super) unsafe fn copy(
        &mut self,
        job: &Job,
        strategy: Strategy,
        engine: Engine,
        target: Target,
    ) -> Result<bool> {
        let Self { lists, events, draft, .. } = self;
        if strategy == Strategy::Kernel {
            let Some(table) =
                self.tables.take(CopyKernel::table_size(job.plan, false), &self.timeline, self.submitted)?
            else {
                return Ok(false);
            };
            let import =
                (job.route.peers(target.device) != [None; 2]).then_some(Import::Allocations(job.route.allocations));
            // SAFETY: the caller's promise.
            unsafe { self.launch(job.plan, table, import, target) }?;
        } else if let Some(command) = Command::for_single_run(job.plan) {
            // SAFETY: the caller's promise.
            unsafe { draft.append(lists, events, target, [Operation::Copy(command)]) }?;
        } else {
            let regions = target.device.gpu.family.region_limits(engine, job.route.depths);
            let limits = if strategy == Strategy::Region { regions } else { RegionLimits::NONE };
            // SAFETY: the caller's promise, and the plan's commands stay within its spans.
            unsafe { draft.append(lists, events, target, copies(job.plan.blocks(), limits)) }?;
        }
        Ok(true)
    }

    /// # Safety
    /// As for [`Draft::append`].
    pub(super) unsafe fn launch(
        &mut self,
        plan: &Plan,
        table: Table,
        import: Option<Import>,
        target: Target,
    ) -> Result<()> {
        let blame = |failure| target.device.blame(failure);
        let (index, import) = (self.kernel_on(target.device, None)?, import.filter(|&import| self.is_new(import)));
        let (kernel, groups) = self.kernels[index].1.prepare(plan, target.bases, table).map_err(blame)?;
        let first_byte = |block: Block| {
            Operation::Copy(Command::Plain { source: block.source.offset, dest: block.dest.offset, bytes: 1 })
        };
        let operations =
            plan.blocks().take(import.is_some().into()).map(first_byte).chain([Operation::Launch(kernel, groups)]);
        // SAFETY: the caller's promise, and the plan's entries stay within its spans.
        unsafe { self.draft.append(&mut self.lists, &mut self.events, target, operations) }?;
        import.into_iter().for_each(|import| self.remember(import));
        Ok(())
    }

    pub(super) fn is_new(&self, import: Import) -> bool {
        !self.imported.contains(&import)
    }

    pub(super) fn remember(&mut self, import: Import) {
        if self.is_new(import) {
            self.imported.truncate(REMEMBERED_IMPORTS - 1);
            self.imported.push_front(import);
        }
    }

    /// Creates the lane's kernel on a device, unless it has one. `module` is needed for a peer.
    pub(super) fn kernel_on(&mut self, device: &Device, module: Option<&Arc<ze::Module>>) -> Result<usize> {
        if let Some(index) = self.kernels.iter().position(|(owner, _)| *owner == device.index) {
            return Ok(index);
        }
        let module = module.or(self.module.as_ref()).expect("the kernel is chosen only where there is one");
        self.kernels.push((device.index, CopyKernel::new(module).map_err(|failure| device.blame(failure))?));
        Ok(self.kernels.len() - 1)
    }

    /// The caller gets no event for a failed request, so see its commands end here, if they do so in time.
    fn abandon(&mut self, event: Event, engine: Engine, own_list: ListId, error: Error) -> Error {
        if !self.draft.has_started() {
            return error;
        }
        let (done, torn_end) = (event.signal().native.raw(), self.draft.torn_end);
        let torn = self.draft.torn.map(|list| (list, if list == own_list { done } else { torn_end }));
        let after = torn.map_or(self.draft.reached, |(_, end)| (end != done).then_some(end));
        self.debt = Some(Debt { event: event.clone(), engine, torn, after });
        match self.pay_debt().and_then(|()| event.wait_for(self.timeout)) {
            Ok(()) => error,
            Err(_) => error.with_running_commands(),
        }
    }

    pub(super) fn has_debt(&self) -> bool {
        self.debt.is_some()
    }

    pub(super) fn pay_debt(&mut self) -> Result<()> {
        let Some(debt) = &mut self.debt else { return Ok(()) };
        let device = &self.timeline.device;
        // SAFETY: the timeline holds the events, and `Parking` the lists, until the barriers have ended.
        unsafe {
            if let Some((list, end)) = debt.torn {
                self.lists
                    .get(list)
                    .barrier(ze::Order { waits: &[], signal: Some(end) })
                    .map_err(|failure| device.blame(failure))?;
                debt.torn = None;
            }
            if let Some(after) = debt.after {
                let (list, signal) = (self.lists.find(device, debt.engine)?, Some(debt.event.signal().native.raw()));
                self.lists
                    .get(list)
                    .barrier(ze::Order { waits: &[after], signal })
                    .map_err(|failure| device.blame(failure))?;
            }
        }
        self.debt = None;
        Ok(())
    }
}

impl Drop for Runner {
    /// The lists go before all that their commands named.
    fn drop(&mut self) {
        self.lists.close();
        self.timeline.clear();
        self.blocks.into_iter().for_each(|engine| self.timeline.device.note_unblocked(engine));
    }
}

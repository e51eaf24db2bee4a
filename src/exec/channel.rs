//! Appends steps to one device's lists, each after the one before. It decides nothing.

use super::transfer::Waits;
use crate::base::clock::Timestamp;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::sides::Sides;
use crate::base::words::{Engine, Summary};
use crate::kernel::{CopyKernel, Table, Tables};
use crate::plan::{self, Append, Command, Family, Plan, RegionLimits, Rules, Signal};
use crate::queue::{Device, Entry, Event, EventPool, Held, ListId, Lists, Marker, Observer, State, Timeline};
use crate::ze;
use level_zero_sys::ze_event_handle_t;
use std::ffi::c_void;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// The most that a step adds to what it is given to hold, beside the caller's events.
const OWN_EVENTS: usize = 4;

/// What all lanes of a backend have in common.
#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub event_growth: usize,
    pub timeout: Duration,
    pub observer: Observer,
}

#[derive(Clone, Copy)]
pub(super) enum Work<'a> {
    /// It copies nothing. On the compute engine, its signal flushes the cache.
    Barrier,
    /// The driver's 1D copy, for a plan of one run.
    Run(&'a Plan<'a>),
    /// The driver's own copies, for any plan.
    Native(&'a Plan<'a>, RegionLimits),
    /// Our kernel.
    Launch(&'a Plan<'a>, Table),
}

impl Work<'_> {
    fn has_later_1d_copy(&self) -> bool {
        let Self::Native(plan, limits) = self else { return false };
        plan.native_commands(limits).skip(1).any(|command| matches!(command, Command::Plain { .. }))
    }
}

/// Commands on one engine, with one event for their end.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    pub device: usize,
    pub engine: Engine,
    pub work: Work<'a>,
    pub bases: Sides<*const c_void>,
    /// Whether it is a native copy of host memory, which the driver may make on the CPU: see [`Rules::guarded`].
    pub may_be_on_cpu: bool,
    /// Whether it may be the device's first use of a peer's allocation.
    pub imports_from_peer: bool,
}

/// A step's place in its request.
pub(super) struct Position<'a> {
    pub event: &'a Event,
    pub waits: Waits<'a>,
    /// It is emptied if the driver takes any command.
    pub held: &'a mut Vec<Held>,
    pub summary: Summary,
    pub since: Timestamp,
    pub is_last_step: bool,
}

/// How far the driver took a step.
#[derive(Default)]
pub(super) struct Appended {
    /// Calls of any kind.
    pub calls: u64,
    /// Copies and launches.
    pub commands: u64,
}

/// It must be handed to [`Parking`](super::Parking) once it has had a step: dropping it does not wait.
#[derive(Debug)]
pub(crate) struct Channel {
    pub timeline: Arc<Timeline>,
    pub(super) events: EventPool,
    lists: Lists,
    kernel: Option<CopyKernel>,
    tables: Tables,
    /// The steps so far.
    submitted: u64,
    /// A step that was refused half-way, and still lacks the fence that signals its event.
    unfenced: Option<(ListId, Event)>,
    /// The native events that the next step waits for. It is kept, so that a step needs no allocation.
    wait_list: Vec<ze_event_handle_t>,
    /// The engine on which a probe has run out of time.
    blocks: OnceLock<Engine>,
}

impl Channel {
    pub fn open(
        device: &Arc<Device>,
        context: &Arc<ze::Context>,
        module: Option<Arc<ze::Module>>,
        options: &Options,
    ) -> Result<Self> {
        device.alive()?;
        let timeline = Timeline::new(device, context, &options.observer);
        Ok(Self {
            events: EventPool::new(context, &timeline, options.event_growth),
            timeline,
            lists: Lists::new(context.clone()),
            kernel: module.map(|module| CopyKernel::new(module, device.gpu.family.vector_alignment())),
            tables: Tables::new(context.clone()),
            submitted: 0,
            unfenced: None,
            wait_list: Vec::new(),
            blocks: OnceLock::new(),
        })
    }

    pub fn has_kernel(&self) -> bool {
        self.kernel.is_some()
    }

    /// Takes this one of the device's copy engines.
    pub fn use_copy_queue(&mut self, index: usize) {
        self.lists.copy_queue = Some(index);
    }

    /// Keeps lanes off the engine until this channel's commands have ended.
    pub fn count_as_blocking(&self, engine: Engine) {
        if self.blocks.set(engine).is_ok() {
            self.timeline.device.note_blocked(engine);
        }
    }

    /// Whether the first `count` steps have ended. It asks the driver if that is not known.
    pub fn has_ended(&self, count: u64) -> bool {
        self.timeline.ended() >= count || (self.timeline.advance().is_ok() && self.timeline.ended() >= count)
    }

    pub fn is_idle(&self) -> bool {
        self.has_ended(self.submitted)
    }

    /// The table for the channel's next launch, or `None` if there is no memory.
    #[inline]
    pub(super) fn reserve_table(&mut self, plan: &Plan) -> Result<Option<Table>> {
        self.tables.take(CopyKernel::table_bytes(plan), &self.timeline)
    }

    /// Gives a step that was refused half-way a barrier that signals its event, so that it can end and nothing
    /// overtakes it. Until the driver has taken that, the channel takes no other step.
    pub(super) fn fence(&mut self) -> Result<()> {
        let Some((list, event)) = &self.unfenced else { return Ok(()) };
        let order = ze::Order { waits: &[], signal: Some(event.signal().native.raw()) };
        // SAFETY: the timeline holds the event, and `Parking` the list, until the barrier has ended.
        unsafe { self.lists.get(*list).barrier(order) }.map_err(|failure| self.timeline.device.blame(failure))?;
        self.unfenced = None;
        Ok(())
    }

    /// Gives the step to the driver, and puts it on the timeline if the driver takes any of it.
    ///
    /// # Safety
    /// The work is sound on the step's memory. That and the native events stay valid until the step has ended.
    #[inline(always)]
    pub(super) unsafe fn append(&mut self, step: &Step, mut position: Position, appended: &mut Appended) -> Result<()> {
        self.timeline.can_move()?;
        if self.unfenced.is_some() {
            self.fence()?;
        }
        let list = self.lists.find(&self.timeline.device, step.engine, matches!(step.work, Work::Barrier))?;
        self.wait_list.clear();
        // An idle channel has the room that it made for its first step.
        let is_idle = self.submitted > 0 && self.timeline.ended() == self.submitted;
        if !(is_idle && position.held.is_empty() && position.waits.is_empty()) {
            self.gather_waits(step, list, &mut position)?;
        }
        // SAFETY: the caller's promise. The timeline holds our events from here on, and `Parking` all else.
        let outcome = unsafe {
            match step.work {
                Work::Run(_) | Work::Launch(..)
                    if !step.imports_from_peer && !self.needs_markers_or_import(&position) =>
                {
                    self.send_one_command(step, list, position.event, appended)
                }
                _ => self.send(step, list, &mut position, appended),
            }
        };
        let Position { event, held, summary, since, is_last_step, .. } = position;
        if appended.calls > 0 {
            let entry = Entry { event: event.clone(), summary, since, is_last_step, list };
            self.timeline.push(entry, held, outcome.as_ref().err());
            self.submitted += 1;
        }
        if let Err(refusal) = &outcome {
            self.recover(refusal, list, event, appended.calls);
        }
        outcome
    }

    /// Leaves the channel fit for its next step, after the driver has refused a command.
    #[cold]
    fn recover(&mut self, refusal: &Error, list: ListId, event: &Event, calls: u64) {
        if refusal.kind() == ErrorKind::OutOfMemory && self.timeline.device.gpu.info.in_order_lists {
            self.lists.retire(list, event, self.timeline.ended() == self.submitted);
        }
        if calls > 0 {
            self.unfenced = Some((list, event.clone()));
            let _ = self.fence();
        }
    }

    fn gather_waits(&mut self, step: &Step, list: ListId, position: &mut Position) -> Result<()> {
        let Position { waits, held, .. } = position;
        let most = held.len() + waits.events.len() + OWN_EVENTS;
        held.try_reserve(most).and(self.wait_list.try_reserve(most + waits.natives.len()))?;
        self.wait_list.extend(waits.natives);
        let list_keeps_order = self.timeline.device.gpu.info.in_order_lists && !step.may_be_on_cpu;
        if let Some((previous, its_list)) = self.timeline.prepare(most)? {
            let is_ordered = list_keeps_order && its_list == list;
            // A query costs less than a wait on the device.
            if !is_ordered && !self.is_idle() {
                self.wait_list.push(previous.signal().native.raw());
                held.push(Held::Previous(previous));
            }
        }
        let is_open = |event: &&Event| waits.even_if_ended || event.state() != State::Done;
        held.extend(waits.events.iter().filter(is_open).cloned().map(Held::Awaited));
        // The timeline's own steps are ordered already. They are held only so that their failure is passed on.
        let awaited =
            held.iter().filter_map(Held::dependency).filter(is_open).filter(|event| !self.timeline.has(event));
        let mut waits_for_peer = false;
        for event in awaited {
            self.wait_list.push(event.signal().native.raw());
            waits_for_peer |= event.signal().timeline.device.index != self.timeline.device.index;
        }
        if !waits.natives.is_empty() {
            held.push(Held::NativeWait(ze::Postponement::begin()));
        } else if waits_for_peer {
            held.push(Held::PeerWait(ze::Postponement::begin()));
        }
        Ok(())
    }

    /// After Alchemist an event's state is in its device's memory, which a peer that waits for it imports too.
    fn imports_an_event(&self, position: &Position) -> bool {
        let device = &self.timeline.device;
        let is_of_peer = |event: &Event| event.signal().timeline.device.index != device.index;
        device.gpu.family != Family::Alchemist && position.held.iter().filter_map(Held::dependency).any(is_of_peer)
    }

    #[inline(always)]
    fn needs_markers_or_import(&self, position: &Position) -> bool {
        self.timeline.observer.profiling || (!position.held.is_empty() && self.imports_an_event(position))
    }

    /// What [`Self::send`] comes to for most steps: one command, which waits for all and signals the end.
    ///
    /// # Safety
    /// As for [`Self::append`].
    #[inline(always)]
    unsafe fn send_one_command(
        &mut self,
        step: &Step,
        list: ListId,
        event: &Event,
        appended: &mut Appended,
    ) -> Result<()> {
        let order = ze::Order { waits: &self.wait_list, signal: Some(event.signal().native.raw()) };
        let (list, Sides { source, dest }) = (self.lists.get(list), step.bases);
        // SAFETY: the caller's promise, and a plan's commands stay within its spans.
        let outcome = unsafe {
            match step.work {
                Work::Launch(plan, table) => {
                    self.tables.keep_until(table, self.submitted);
                    let kernel = self.kernel.as_mut().expect("the kernel is chosen only where there is one");
                    kernel
                        .prepare(plan, step.bases, table)
                        .and_then(|(kernel, groups)| list.launch(kernel, groups, order))
                }
                Work::Run(plan) => list.copy(source, dest.cast_mut(), &Command::for_single_run(plan), order),
                Work::Barrier | Work::Native(..) => unreachable!("they are not one command"),
            }
        };
        outcome.map_err(|failure| self.timeline.device.blame(failure))?;
        *appended = Appended { calls: 1, commands: 1 };
        Ok(())
    }

    /// # Safety
    /// As for [`Self::append`].
    #[inline(never)]
    unsafe fn send(
        &mut self,
        step: &Step,
        list: ListId,
        position: &mut Position,
        appended: &mut Appended,
    ) -> Result<()> {
        let (device, Sides { source, dest }) = (&*self.timeline.device, step.bases);
        let mut importing = (step.imports_from_peer || self.imports_an_event(position)).then(ze::lock_peer_imports);

        let rules = Rules {
            in_order: device.gpu.info.in_order_lists,
            timed: self.timeline.observer.profiling,
            waits: self.wait_list.len(),
            guarded: step.may_be_on_cpu && step.work.has_later_1d_copy(),
        };
        let list = self.lists.get(list);
        let [mut gate, mut first_timer, mut last_timer]: [Option<Marker>; 3] = Default::default();
        let mut call = |Append { command, waits, signal }: Append<Operation>| -> Result<()> {
            // Unlike a barrier, a signal keeps the driver's quick copies on the CPU: see `Lists`. It flushes no cache.
            let signals_alone = rules.in_order && (step.engine == Engine::Copy || signal == Some(Signal::Gate));
            let gate_event = gate.as_ref().map(|gate| gate.raw());
            let signal = match signal {
                Some(Signal::Gate) => Some(gate.insert(self.events.take_marker(false)?).raw()),
                Some(Signal::First) => Some(first_timer.insert(self.events.take_marker(true)?).raw()),
                Some(Signal::Last) => Some(last_timer.insert(self.events.take_marker(true)?).raw()),
                Some(Signal::End) => Some(position.event.signal().native.raw()),
                None => None,
            };
            let waits = match waits {
                plan::Waits::Nothing => &[],
                plan::Waits::All => &self.wait_list[..],
                plan::Waits::Gate => gate_event.as_slice(),
            };
            let order = ze::Order { waits, signal };
            // SAFETY: the caller's promise, and a plan's commands stay within its spans.
            let outcome = unsafe {
                match (&command, signal) {
                    (None, Some(signal)) if signals_alone && waits.is_empty() => list.signal(signal),
                    (None, _) => list.barrier(order),
                    (Some(Operation::Copy(copy)), _) => list.copy(source, dest.cast_mut(), copy, order),
                    (Some(Operation::Launch(kernel, groups)), _) => list.launch(kernel, *groups, order),
                }
            };
            outcome.map_err(|failure| device.blame(failure))?;
            appended.calls += 1;
            if command.is_some() {
                appended.commands += 1;
                importing.take();
            }
            Ok(())
        };
        let outcome = match step.work {
            Work::Barrier => plan::sequence(rules, [], &mut call),
            Work::Run(plan) => plan::sequence(rules, [Operation::Copy(Command::for_single_run(plan))], &mut call),
            Work::Native(plan, limits) => {
                plan::sequence(rules, plan.native_commands(&limits).map(Operation::Copy), &mut call)
            }
            Work::Launch(plan, table) => {
                self.tables.keep_until(table, self.submitted);
                let kernel = self.kernel.as_mut().expect("the kernel is chosen only where there is one");
                let (kernel, groups) =
                    kernel.prepare(plan, step.bases, table).map_err(|failure| device.blame(failure))?;
                plan::sequence(rules, [Operation::Launch(kernel, groups)], &mut call)
            }
        };
        position.held.extend(gate.map(Held::Gate));
        position.held.extend(first_timer.map(|first| Held::Timers(first, last_timer)));
        outcome
    }
}

enum Operation<'a> {
    Copy(Command),
    /// With its numbers of work-groups.
    Launch(&'a ze::Kernel, [u32; 3]),
}

impl Drop for Channel {
    /// The lists go before all that their commands named.
    fn drop(&mut self) {
        self.lists.close();
        self.timeline.clear();
        if let Some(&engine) = self.blocks.get() {
            self.timeline.device.note_unblocked(engine);
        }
    }
}

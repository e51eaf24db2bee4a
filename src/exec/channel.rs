//! Reserves and appends steps on one device's lists, each after the one before. It decides nothing.

use super::transfer::Waits;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::sides::Sides;
use crate::base::words::Engine;
use crate::kernel::{CopyKernel, Table, Tables};
use crate::plan::{self, Append, Command, Family, Plan, RegionLimits, Rules, Signal};
use crate::queue::{Device, Entry, Event, EventPool, Held, ListId, Lists, Marker, Observer, Roster, State, Timeline};
use crate::ze;
use level_zero_sys::ze_event_handle_t;
use std::ffi::c_void;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// The most that a step holds beside the caller's events, on a node of 16 devices. No more steps are reserved at once.
const MOST_OF_ITS_OWN: usize = 24;

/// What all lanes of a backend have in common.
#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub event_growth: usize,
    pub timeout: Duration,
    pub observer: Observer,
    pub roster: Roster,
}

#[derive(Clone, Copy)]
pub(super) enum Work<'a> {
    /// It copies nothing. On the compute engine, its signal flushes the cache.
    Barrier,
    One(Command),
    /// The driver's own copies.
    Native(&'a Plan<'a>, RegionLimits),
    /// Our kernel.
    Launch(&'a Plan<'a>),
}

/// Commands on one engine, with one event for their end.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    /// The device whose helper channel takes it, if the lane's own channel does not.
    pub helper: Option<usize>,
    pub engine: Engine,
    pub work: Work<'a>,
    pub bases: Sides<*const c_void>,
    /// Whether it is a native copy of host memory, which the driver may make on the CPU: see [`Rules::guarded`].
    pub may_be_on_cpu: bool,
    /// Whether it may be the device's first use of a peer's allocation.
    pub imports_from_peer: bool,
}

/// What has been taken for a step, so that only the driver's appends can still fail.
#[derive(Debug)]
pub(super) struct Reserved {
    pub event: Event,
    pub list: ListId,
    pub held: Vec<Held>,
    pub tools: Tools,
}

#[derive(Debug)]
pub(super) struct Tools {
    table: Table,
    guarded: bool,
    gate: Option<Marker>,
    timers: Option<[Marker; 2]>,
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
    pub lists: Lists,
    /// In place of the device's: for another context, or for a probe.
    pub module: Option<Arc<ze::Module>>,
    events: EventPool,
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
    /// It calls no driver, since many lanes only ever hand their runs over.
    pub fn new(device: &Arc<Device>, context: &Arc<ze::Context>, in_order: bool, options: &Options) -> Self {
        let timeline = Timeline::new(device, context, in_order && device.gpu.info.in_order_lists, &options.observer);
        options.roster.add(&timeline);
        let (events, tables) = (EventPool::new(&timeline, options.event_growth), Tables::new(context.clone()));
        let (lists, module, kernel, submitted, unfenced, wait_list, blocks) = Default::default();
        Self { timeline, lists, module, events, kernel, tables, submitted, unfenced, wait_list, blocks }
    }

    /// The copy kernel, if there is one for the channel's context.
    pub fn module(&self) -> Option<&Arc<ze::Module>> {
        let Timeline { device, context, .. } = &*self.timeline;
        self.module.as_ref().or(device.module.get().filter(|_| context.raw() == device.context.raw()))
    }

    /// Keeps lanes off the engine until this channel's commands have ended.
    pub fn count_as_blocking(&self, engine: Engine) {
        if self.blocks.set(engine).is_ok() {
            self.timeline.device.note_blocked(engine);
        }
    }

    /// Asks the driver which of its steps have ended, if any are pending.
    pub fn catch_up(&self) -> Result<()> {
        if self.is_idle() { Ok(()) } else { self.timeline.advance() }
    }

    /// Whether all its steps are known to have ended.
    pub fn is_idle(&self) -> bool {
        self.timeline.ended() == self.submitted
    }

    /// Gives a step that was refused half-way a barrier that signals its event, so that it can end and nothing
    /// overtakes it. Until the driver has taken that, the channel takes no other step.
    pub(super) fn fence(&mut self) -> Result<()> {
        let Some((list, event)) = &self.unfenced else { return Ok(()) };
        let order = ze::Order { waits: &[], signal: Some(event.native()) };
        // SAFETY: the timeline holds the event, and `Parking` the list, until the barrier has ended.
        unsafe { self.lists.get(*list).barrier(order) }.map_err(|failure| self.timeline.device.blame(failure))?;
        self.unfenced = None;
        Ok(())
    }

    /// For a step that comes after `earlier` other reserved ones of this channel. `None` if there is no memory for its table.
    pub(super) fn reserve(
        &mut self,
        step: &Step,
        earlier: u64,
        waits: Waits,
        is_last_step: bool,
    ) -> Result<Option<Reserved>> {
        self.timeline.last()?;
        self.fence()?;
        let (mut table, mut guarded, mut may_need_gate) = (Table::default(), false, false);
        match step.work {
            Work::Launch(plan) => {
                if self.kernel.is_none() {
                    let (device, module) = (&self.timeline.device, self.module().expect("else it is not chosen"));
                    let kernel = CopyKernel::new(module, device.gpu.family.vector_alignment());
                    self.kernel = Some(kernel.map_err(|failure| device.blame(failure))?);
                }
                let room = self.tables.take(CopyKernel::table_bytes(plan), self.submitted + earlier, &self.timeline)?;
                let Some(room) = room else { return Ok(None) };
                table = room;
            }
            Work::Native(plan, limits) if plan.shape().runs > 1 => {
                let is_1d = |command| matches!(command, Command::Plain { .. });
                guarded = step.may_be_on_cpu && plan.native_commands(&limits).skip(1).any(is_1d);
                may_need_gate = guarded || !self.timeline.in_order;
            }
            _ => {}
        }
        let is_timed = self.timeline.observer.profiling && !matches!(step.work, Work::Barrier);
        let timers =
            if is_timed { Some([self.events.take_marker(true)?, self.events.take_marker(true)?]) } else { None };
        let gate = may_need_gate.then(|| self.events.take_marker(false)).transpose()?;
        self.wait_list.clear();
        self.wait_list.try_reserve(MOST_OF_ITS_OWN + waits.events.len() + waits.natives.len())?;
        Ok(Some(Reserved {
            event: self.events.take(is_last_step)?,
            list: self.lists.find(&self.timeline, step.engine, matches!(step.work, Work::Barrier))?,
            held: self.timeline.make_room(MOST_OF_ITS_OWN, MOST_OF_ITS_OWN + waits.events.len())?,
            tools: Tools { table, guarded, gate, timers },
        }))
    }

    /// Gives the step to the driver, and puts it on the timeline if the driver takes any of it.
    ///
    /// # Safety
    /// The work is sound on the step's memory. That and the native events stay valid until the step has ended.
    pub(super) unsafe fn append(
        &mut self,
        step: &Step,
        mut entry: Entry,
        tools: Tools,
        waits: Waits,
        appended: &mut Appended,
    ) -> Result<()> {
        self.gather_waits(step, &mut entry, waits)?;
        // SAFETY: the caller's promise. The timeline holds our events from here on, and `Parking` all else.
        let outcome = unsafe { self.send(step, &mut entry, tools, appended) };
        let (list, event) = (entry.list, entry.event.clone());
        if appended.calls > 0 {
            self.timeline.push(entry, outcome.as_ref().err());
            self.submitted += 1;
        }
        outcome.inspect_err(|refusal| self.recover(refusal, list, event, appended.calls))
    }

    /// Leaves the channel fit for its next step, after the driver has refused a command.
    fn recover(&mut self, refusal: &Error, list: ListId, event: Event, calls: u64) {
        if refusal.kind() == ErrorKind::OutOfMemory && self.timeline.in_order {
            self.lists.retire(list, &event, self.is_idle());
        }
        if calls > 0 {
            self.unfenced = Some((list, event));
            let _ = self.fence();
        }
    }

    fn gather_waits(&mut self, step: &Step, Entry { held, list, .. }: &mut Entry, waits: Waits) -> Result<()> {
        self.wait_list.clear();
        self.wait_list.extend(waits.natives);
        held.extend((!waits.natives.is_empty()).then_some(Held::NativeWait));
        let list_keeps_order = self.timeline.in_order && !step.may_be_on_cpu;
        if let Some((previous, _)) = self.timeline.last()?.filter(|(_, its_list)| !list_keeps_order || its_list != list)
        {
            self.wait_list.push(previous.native());
            held.push(Held::Previous(previous));
        }
        let is_open = |event: &&Event| waits.even_if_ended || event.state() != State::Done;
        held.extend(waits.events.iter().filter(is_open).cloned().map(Held::Awaited));
        // The timeline's own steps are ordered already. They are held only so that their failure is passed on.
        let awaited =
            held.iter().filter_map(Held::dependency).filter(is_open).filter(|event| !self.timeline.has(event));
        self.wait_list.extend(awaited.map(Event::native));
        Ok(())
    }

    /// After Alchemist, an in-order list keeps its events' state in its device's memory, which a waiting peer imports.
    fn imports_an_event(&self, held: &[Held]) -> bool {
        let device = &self.timeline.device;
        let is_on_peer = |event: &Event| event.timeline().in_order && event.timeline().device.index != device.index;
        device.gpu.family != Family::Alchemist && held.iter().filter_map(Held::dependency).any(is_on_peer)
    }

    /// # Safety
    /// As for [`Self::append`].
    unsafe fn send(&mut self, step: &Step, entry: &mut Entry, tools: Tools, appended: &mut Appended) -> Result<()> {
        let (device, Sides { source, dest }) = (&*self.timeline.device, step.bases);
        let mut importing = (step.imports_from_peer || self.imports_an_event(&entry.held)).then(ze::lock_peer_imports);
        let Tools { table, guarded, gate, timers } = tools;
        let rules =
            Rules { in_order: self.timeline.in_order, timed: timers.is_some(), waits: self.wait_list.len(), guarded };
        let (list, gate_event) = (self.lists.get(entry.list), gate.as_ref().map(|gate| gate.raw()));
        let mut signalled = [false; 4];
        let mut call = |Append { command, waits, signal }: Append<Operation>| -> Result<()> {
            // Unlike a barrier, a signal keeps the driver's quick copies on the CPU: see `Lists`. It flushes no cache.
            let signals_alone = rules.in_order && (step.engine == Engine::Copy || signal == Some(Signal::Gate));
            let signal = signal.inspect(|&signal| signalled[signal as usize] = true).and_then(|signal| match signal {
                Signal::Gate => gate_event,
                Signal::First => timers.as_ref().map(|[first, _]| first.raw()),
                Signal::Last => timers.as_ref().map(|[_, last]| last.raw()),
                Signal::End => Some(entry.event.native()),
            });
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
            Work::One(command) => plan::sequence(rules, [Operation::Copy(command)], &mut call),
            Work::Native(plan, limits) => {
                plan::sequence(rules, plan.native_commands(&limits).map(Operation::Copy), &mut call)
            }
            Work::Launch(plan) => {
                let kernel = self.kernel.as_mut().expect("it was reserved");
                let (kernel, groups) =
                    kernel.prepare(plan, step.bases, table).map_err(|failure| device.blame(failure))?;
                plan::sequence(rules, [Operation::Launch(kernel, groups)], &mut call)
            }
        };
        let is_used = |signal: Signal| signalled[signal as usize];
        entry.held.extend(gate.filter(|_| is_used(Signal::Gate)).map(Held::Gate));
        let timers = timers.filter(|_| is_used(Signal::First));
        entry.held.extend(timers.map(|[first, last]| Held::Timers(first, is_used(Signal::Last).then_some(last))));
        outcome
    }
}

enum Operation<'a> {
    Copy(Command),
    /// With its numbers of work-groups.
    Launch(&'a ze::Kernel, [u32; 3]),
}

impl Drop for Channel {
    /// A lost device's lists go before all that their commands named.
    fn drop(&mut self) {
        self.lists.close(&self.timeline);
        self.timeline.clear();
        if let Some(&engine) = self.blocks.get() {
            self.timeline.device.note_unblocked(engine);
        }
    }
}

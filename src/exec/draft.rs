//! A request while its steps are being appended.

use crate::base::error::{ErrorKind, Result};
use crate::plan::{Append, Command, Rules, Signal, Waits, sequence};
use crate::queue::{Device, EventPool, Held, ListId, Lists, Mark};
use crate::ze;
use level_zero_sys::ze_event_handle_t;
use std::ffi::c_void;
use std::sync::Arc;

pub(super) enum Operation<'a> {
    Copy(Command),
    /// With its number of work-groups.
    Launch(&'a ze::Kernel, u32),
}

/// Where and how one step is appended.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub device: &'a Arc<Device>,
    pub list: ListId,
    /// The source's and the destination's base pointer.
    pub bases: [*const c_void; 2],
    /// See [`Rules::guarded`].
    pub guarded: bool,
    pub timed: bool,
    /// What the step signals.
    pub end: ze_event_handle_t,
}

/// The vectors are kept from one request to the next, so that they need no allocation.
#[derive(Debug, Default)]
pub(super) struct Draft {
    /// What the next step waits for.
    pub waits: Vec<ze_event_handle_t>,
    pub held: Vec<Held>,
    /// The copies and launches that the driver has accepted.
    pub commands: u64,
    /// The end of the last whole step.
    pub reached: Option<ze_event_handle_t>,
    /// The list of a step of which the driver has accepted only a part.
    pub torn: Option<ListId>,
    /// What that step was to signal.
    pub torn_end: ze_event_handle_t,
    /// The list that a refused submission may have ruined.
    pub spoiled: Option<ListId>,
}

impl Draft {
    pub fn begin(&mut self) {
        self.waits.clear();
        self.held.clear();
        (self.commands, self.reached, self.torn, self.spoiled) = (0, None, None, None);
    }

    /// Whether the driver has accepted anything.
    pub fn has_started(&self) -> bool {
        self.reached.is_some() || self.torn.is_some()
    }

    /// Appends one step, and leaves its end as what the next one waits for.
    ///
    /// # Safety
    /// The operations are sound on the target's memory. That, the list, the kernel, the waits and what is held here stay
    /// alive until all that was accepted has ended.
    pub unsafe fn append<'a>(
        &mut self,
        lists: &mut Lists,
        events: &mut EventPool,
        target: Target,
        operations: impl IntoIterator<Item = Operation<'a>>,
    ) -> Result<()> {
        let in_order = target.device.gpu.info.in_order_lists;
        let rules = Rules { in_order, timed: target.timed, waits: self.waits.len(), guarded: target.guarded };
        let (list, [source, dest]) = (lists.get(target.list), target.bases);
        let [mut gate, mut first, mut last]: [Option<Mark>; 3] = Default::default();
        let outcome = sequence(rules, operations, |Append { command, waits, signal }| {
            let gate_event = gate.as_ref().map(|gate| gate.raw());
            let signal = match signal {
                Some(Signal::Gate) => Some(gate.insert(events.take_mark(false)?).raw()),
                Some(Signal::First) => Some(first.insert(events.take_mark(true)?).raw()),
                Some(Signal::Last) => Some(last.insert(events.take_mark(true)?).raw()),
                signal => signal.map(|_| target.end),
            };
            let waits = match waits {
                Waits::Nothing => &[],
                Waits::All => &self.waits[..],
                Waits::Gate => gate_event.as_slice(),
            };
            let order = ze::Order { waits, signal };
            // SAFETY: the caller's promise.
            let appended = unsafe {
                match &command {
                    None => list.barrier(order),
                    Some(Operation::Copy(copy)) => list.copy(source, dest.cast_mut(), copy, order),
                    Some(Operation::Launch(kernel, groups)) => list.launch(kernel, *groups, order),
                }
            };
            appended.map_err(|failure| target.device.blame(failure)).inspect_err(|error| {
                self.spoiled = (in_order && error.kind() == ErrorKind::OutOfMemory).then_some(target.list);
            })?;
            self.commands += u64::from(command.is_some());
            (self.torn, self.torn_end) = (Some(target.list), target.end);
            Ok(())
        });
        if let Some(gate) = gate {
            self.held.push(Held::Mark(gate));
        }
        if let Some(first) = first {
            self.held.push(Held::Timers(target.device.clone(), first, last));
        }
        outcome.inspect(|()| {
            self.waits.clear();
            self.waits.push(target.end);
            (self.reached, self.torn) = (Some(target.end), None);
        })
    }
}

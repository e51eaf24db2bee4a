//! Gives one request's commands their waits, barriers and signals.

use crate::Event;
use crate::ze::{self, List, Order};
use level_zero_sys::ze_event_handle_t;

/// Where it can, the first command waits and the last signals, so that a request costs no call beyond its copies.
///
/// On a list that is not in-order, only a lone command can. Several need a barrier before them that waits, and one after
/// them that signals and holds back the next request.
pub(super) struct Batch<'a> {
    list: &'a mut List,
    event: &'a Event,
    waits: &'a [ze_event_handle_t],
    /// Whether the driver has accepted anything.
    pub started: bool,
    /// The copies and launches that it has accepted.
    pub commands: u64,
    /// Whether the list would let the next request overtake this one.
    pub can_be_overtaken: bool,
}

impl<'a> Batch<'a> {
    pub fn new(list: &'a mut List, event: &'a Event, waits: &'a [ze_event_handle_t]) -> Self {
        Self { list, event, waits, started: false, commands: 0, can_be_overtaken: false }
    }

    /// Appends one command that ends before those of [`Self::run`] start. It is not timed.
    ///
    /// # Safety
    /// As for [`Self::run`].
    pub unsafe fn lead_with(&mut self, append: impl FnOnce(&mut List, Order) -> ze::Result<()>) -> ze::Result<()> {
        append(self.list, Order { waits: self.waits, signal: None })?;
        self.started = true;
        self.commands += 1;
        // SAFETY: the caller's promise.
        if self.event.signal().device.gpu.info.in_order_lists { Ok(()) } else { unsafe { self.barrier(&[], None) } }
    }

    /// With `all_wait`, every command carries the waits, and not just the first.
    ///
    /// # Safety
    /// The list, the event and the waits stay alive until all that was accepted is done.
    pub unsafe fn run<C>(
        &mut self,
        commands: impl IntoIterator<Item = C>,
        all_wait: bool,
        mut append: impl FnMut(&mut List, C, Order) -> ze::Result<()>,
    ) -> ze::Result<()> {
        let signal = self.event.signal();
        let in_order = signal.device.gpu.info.in_order_lists;
        let mut commands = commands.into_iter().fuse();
        let (mut current, mut next) = (commands.next(), commands.next());
        let closing_barrier = current.is_none() || signal.timers.is_some() || (!in_order && next.is_some());
        self.can_be_overtaken = !in_order && !closing_barrier;
        let (mut waits, mut index) = (self.waits, 0);
        if closing_barrier && !waits.is_empty() {
            // SAFETY: the caller's promise.
            unsafe { self.barrier(std::mem::take(&mut waits), None) }?;
        }
        while let Some(command) = current {
            (current, next) = (next, commands.next());
            let (first, last) = (index == 0, current.is_none());
            let signal = match &signal.timers {
                Some([start, _]) if first => Some(start),
                Some([_, end]) if last => Some(end),
                None if last && !closing_barrier => Some(&signal.done),
                _ => None,
            };
            if !in_order && self.event.signal().timers.is_some() && !first && (last || index == 1) {
                // The timed commands must really be the first and the last.
                // SAFETY: the caller's promise.
                unsafe { self.barrier(&[], None) }?;
            }
            append(
                self.list,
                command,
                Order { waits: if all_wait { self.waits } else { std::mem::take(&mut waits) }, signal },
            )?;
            index += 1;
            self.started = true;
            self.commands += 1;
        }
        self.event.set_timers_used(index.min(2u64) as u8);
        // SAFETY: the caller's promise.
        if closing_barrier { unsafe { self.barrier(&[], Some(&signal.done)) } } else { Ok(()) }
    }

    /// # Safety
    /// As for [`Self::run`].
    unsafe fn barrier(&mut self, waits: &[ze_event_handle_t], signal: Option<&ze::Event>) -> ze::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.list.barrier(Order { waits, signal }) }?;
        self.started = true;
        Ok(())
    }
}

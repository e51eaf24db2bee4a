//! A timeline's command lists: one for each engine that it has used, and one for barriers on the copy engine.

use super::device::ListKind;
use super::{Event, ListId, Timeline};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::lock;
use crate::base::words::Engine;
use crate::ze;

/// The other slots are the engines'. After one barrier, Intel's driver never again makes a list's small host copies on the
/// CPU, which is much quicker. So a step that is only a barrier keeps off the copy engine's list.
const BARRIER_SLOT: u8 = 2;

#[derive(Debug, Default)]
pub(crate) struct Lists {
    /// By slot.
    open: [Option<(ListId, ListKind, ze::List)>; 3],
    /// They take no new step, only the fence of the one that was refused. Each has the event of the append that was refused.
    retired: Vec<(ListId, ze::List, Event)>,
    generation: u32,
    /// Which of the device's copy engines it takes, once it has one.
    pub copy_queue: Option<usize>,
}

impl Lists {
    /// The list for new commands on this engine, which is opened when it is first needed.
    pub fn find(&mut self, timeline: &Timeline, engine: Engine, is_barrier: bool) -> Result<ListId> {
        let slot = if is_barrier && engine == Engine::Copy { BARRIER_SLOT } else { engine as u8 };
        if let Some((id, ..)) = &self.open[usize::from(slot)] {
            return Ok(*id);
        }
        let Timeline { device, context, in_order, .. } = timeline;
        let queue = match (device.gpu.queues(engine), engine) {
            ([], _) => return Err(Error::new(ErrorKind::Driver, format!("{device} has no {} engine", engine.name()))),
            (queues, Engine::Compute) => queues[0],
            (queues, Engine::Copy) => {
                queues[*self.copy_queue.get_or_insert_with(|| device.next_copy_queue()) % queues.len()]
            }
        };
        let (id, kind) =
            (ListId { engine, slot, generation: self.generation }, ListKind { queue, in_order: *in_order, slot });
        let fits = |(other, list): &mut (ListKind, ze::List)| *other == kind && list.context.raw() == context.raw();
        let spare = lock(&device.spare_lists).extract_if(.., fits).next();
        let list = match spare {
            Some((_, list)) => list,
            None => {
                ze::List::new(context, device.gpu.raw, queue, *in_order).map_err(|failure| device.blame(failure))?
            }
        };
        self.open[usize::from(slot)] = Some((id, kind, list));
        Ok(id)
    }

    pub fn get(&mut self, id: ListId) -> &mut ze::List {
        match &mut self.open[usize::from(id.slot)] {
            Some((open, _, list)) if *open == id => list,
            _ => &mut self.retired.iter_mut().rfind(|retired| retired.0 == id).expect("a list outlives its steps").1,
        }
    }

    /// After a refused submission, Intel's driver still counts the command on an in-order list, sends it with the next
    /// one, and waits for it when the list is destroyed. So the list is replaced, and the command's event never reused.
    pub fn retire(&mut self, list: ListId, event: &Event, timeline_is_idle: bool) {
        while timeline_is_idle && self.retired.pop_if(|(_, list, _)| list.is_idle()).is_some() {}
        self.retired.extend(self.open[usize::from(list.slot)].take().map(|(id, _, list)| (id, list, event.clone())));
        self.generation = self.generation.wrapping_add(1);
    }

    /// Leaves the lists, whose commands have ended, to later lanes. Those of a lost device are destroyed.
    pub fn close(&mut self, Timeline { device, .. }: &Timeline) {
        let open = std::mem::take(&mut self.open).into_iter().flatten().map(|(_, kind, list)| (kind, list));
        if device.alive().is_ok() {
            lock(&device.spare_lists).extend(open);
        }
        for ruined in self.retired.drain(..).filter(|(_, list, _)| !list.is_idle()) {
            log::info!("a list is kept for good, since a failed append has left it so that destroying it would hang");
            std::mem::forget(ruined);
        }
    }
}

//! A timeline's command lists: one for each engine that it has used, and one for barriers on the copy engine.

use super::{Device, Event};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::words::Engine;
use crate::ze;
use std::sync::Arc;

/// The other slots are the engines'. After one barrier, Intel's driver never again makes a list's small host copies on the
/// CPU, which is much quicker. So a step that is only a barrier keeps off the copy engine's list.
const BARRIER_SLOT: u8 = 2;

/// No two lists of a timeline ever have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ListId {
    pub engine: Engine,
    slot: u8,
    /// How many lists had been retired before it was opened.
    generation: u32,
}

#[derive(Debug)]
pub(crate) struct Lists {
    context: Arc<ze::Context>,
    /// By slot.
    open: [Option<(ListId, ze::List)>; 3],
    /// They take no new step, only the fence of the one that was refused. Each has the event of the append that was refused.
    retired: Vec<(ListId, ze::List, Event)>,
    generation: u32,
    /// Which of the device's copy engines it takes, once it has one.
    pub copy_queue: Option<usize>,
}

impl Lists {
    pub fn new(context: Arc<ze::Context>) -> Self {
        Self { context, open: Default::default(), retired: Vec::new(), generation: 0, copy_queue: None }
    }

    /// The list for new commands on this engine, which is opened when it is first needed.
    #[inline(always)]
    pub fn find(&mut self, device: &Arc<Device>, engine: Engine, is_barrier: bool) -> Result<ListId> {
        let slot = if is_barrier && engine == Engine::Copy { BARRIER_SLOT } else { engine as u8 };
        match &self.open[usize::from(slot)] {
            Some((id, _)) => Ok(*id),
            None => self.open_list(device, engine, slot),
        }
    }

    #[cold]
    fn open_list(&mut self, device: &Arc<Device>, engine: Engine, slot: u8) -> Result<ListId> {
        let queues = device.gpu.queues(engine);
        if queues.is_empty() {
            return Err(Error::new(ErrorKind::Driver, format!("{device} has no {} engine", engine.name())));
        }
        let queue = match engine {
            Engine::Compute => queues[0],
            Engine::Copy => queues[*self.copy_queue.get_or_insert_with(|| device.next_copy_queue()) % queues.len()],
        };
        let list = ze::List::new(&self.context, device.gpu.raw, queue, device.gpu.info.in_order_lists)
            .map_err(|failure| device.blame(failure))?;
        device.note_use();
        let id = ListId { engine, slot, generation: self.generation };
        self.open[usize::from(slot)] = Some((id, list));
        Ok(id)
    }

    #[inline(always)]
    pub fn get(&mut self, id: ListId) -> &mut ze::List {
        match &mut self.open[usize::from(id.slot)] {
            Some((open, list)) if *open == id => list,
            _ => &mut self.retired.iter_mut().rfind(|retired| retired.0 == id).expect("a list outlives its steps").1,
        }
    }

    /// After a refused submission, Intel's driver still counts the command on an in-order list, sends it with the next
    /// one, and waits for it when the list is destroyed. So the list is replaced, and the command's event never reused.
    pub fn retire(&mut self, list: ListId, event: &Event, timeline_is_idle: bool) {
        while timeline_is_idle && self.retired.pop_if(|(_, list, _)| list.is_idle()).is_some() {}
        self.retired.extend(self.open[usize::from(list.slot)].take().map(|(id, list)| (id, list, event.clone())));
        self.generation = self.generation.wrapping_add(1);
    }

    /// Destroys the lists, whose commands have ended, but for those that would hang.
    pub fn close(&mut self) {
        self.open = Default::default();
        for ruined in self.retired.drain(..).filter(|(_, list, _)| !list.is_idle()) {
            log::info!("a list is kept for good, since a failed append has left it so that destroying it would hang");
            std::mem::forget(ruined);
        }
    }
}

//! A timeline's command lists: one for each engine that it has used.

use super::{Device, Event};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::words::Engine;
use crate::ze;
use std::sync::Arc;

/// No two lists of a timeline ever have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ListId {
    pub engine: Engine,
    /// How many lists had been retired before it was opened.
    generation: usize,
}

#[derive(Debug)]
pub(crate) struct Lists {
    context: Arc<ze::Context>,
    /// By engine.
    open: [Option<(ListId, ze::List)>; 2],
    /// They take no new step, only the fence of the one that was refused. Each has the event of the append that was refused.
    retired: Vec<(ListId, ze::List, Event)>,
    generation: usize,
    /// Which of the device's copy engines it takes, once it has one.
    pub copy_queue: Option<usize>,
}

impl Lists {
    pub fn new(context: Arc<ze::Context>) -> Self {
        Self { context, open: [None, None], retired: Vec::new(), generation: 0, copy_queue: None }
    }

    /// The list for new commands on this engine, which is opened when it is first needed.
    pub fn find(&mut self, device: &Arc<Device>, engine: Engine) -> Result<ListId> {
        if let Some((id, _)) = &self.open[engine as usize] {
            return Ok(*id);
        }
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
        let id = ListId { engine, generation: self.generation };
        self.open[engine as usize] = Some((id, list));
        Ok(id)
    }

    pub fn get(&mut self, id: ListId) -> &mut ze::List {
        match &mut self.open[id.engine as usize] {
            Some((open, list)) if *open == id => list,
            _ => &mut self.retired.iter_mut().rfind(|retired| retired.0 == id).expect("a list outlives its steps").1,
        }
    }

    /// After a refused submission, Intel's driver still counts the command on an in-order list, sends it with the next
    /// one, and waits for it when the list is destroyed. So the list is replaced, and the command's event never reused.
    pub fn retire(&mut self, engine: Engine, event: &Event, timeline_is_idle: bool) {
        while timeline_is_idle && self.retired.pop_if(|(_, list, _)| list.is_idle()).is_some() {}
        self.retired.extend(self.open[engine as usize].take().map(|(id, list)| (id, list, event.clone())));
        self.generation += 1;
    }

    /// Destroys the lists, whose commands have ended, but for those that would hang.
    pub fn close(&mut self) {
        self.open = [None, None];
        for ruined in self.retired.drain(..).filter(|(_, list, _)| !list.is_idle()) {
            log::info!("a list is kept for good, since a failed append has left it so that destroying it would hang");
            std::mem::forget(ruined);
        }
    }
}

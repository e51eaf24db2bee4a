//! A lane's command lists: one for each engine that it has used, on its own device or a peer.

use super::{Device, Event};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::words::Engine;
use crate::ze;
use std::sync::Arc;

/// No two lists of a lane ever have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ListId(usize);

#[derive(Debug)]
struct Open {
    id: ListId,
    list: ze::List,
    device: usize,
    engine: Engine,
    /// The event of an append that may have ruined the list.
    spoiled_by: Option<Event>,
}

#[derive(Debug)]
pub(crate) struct Lists {
    context: Arc<ze::Context>,
    open: Vec<Open>,
    /// They take no more requests.
    spoiled: Vec<Open>,
    opened: usize,
    /// Which of the device's copy engines is the lane's, once it has one.
    pub copy_queue: Option<usize>,
}

impl Lists {
    pub fn new(context: Arc<ze::Context>) -> Self {
        Self { context, open: Vec::new(), spoiled: Vec::new(), opened: 0, copy_queue: None }
    }

    /// The list for new commands on this engine, which is opened when it is first needed.
    pub fn find(&mut self, device: &Arc<Device>, engine: Engine) -> Result<ListId> {
        if let Some(open) = self.open.iter().find(|open| (open.device, open.engine) == (device.index, engine)) {
            return Ok(open.id);
        }
        let queues = device.gpu.queues(engine);
        let turn =
            if engine == Engine::Copy { *self.copy_queue.get_or_insert_with(|| device.next_copy_queue()) } else { 0 };
        let missing = || Error::new(ErrorKind::Driver, format!("{device} has no {} engine", engine.name()));
        let queue = queues[turn.checked_rem(queues.len()).ok_or_else(missing)?];
        let list = ze::List::new(&self.context, device.gpu.raw, queue, device.gpu.info.in_order_lists)
            .map_err(|failure| device.blame(failure))?;
        device.note_use();
        self.opened += 1;
        self.open.push(Open { id: ListId(self.opened), list, device: device.index, engine, spoiled_by: None });
        Ok(ListId(self.opened))
    }

    pub fn get(&mut self, id: ListId) -> &mut ze::List {
        let mut all = self.open.iter_mut().chain(self.spoiled.iter_mut().rev());
        &mut all.find(|open| open.id == id).expect("a list outlives its requests").list
    }

    /// After a refused submission, Intel's driver still counts the command on an in-order list, sends it with the next
    /// one, and waits for it when the list is destroyed. So the list is replaced, and its event never reused.
    pub fn spoil(&mut self, id: ListId, event: &Event, lane_is_idle: bool) {
        while lane_is_idle && self.spoiled.pop_if(|earlier| earlier.list.is_idle()).is_some() {}
        let spoiled = self.open.extract_if(.., |open| open.id == id);
        self.spoiled.extend(spoiled.map(|open| Open { spoiled_by: Some(event.clone()), ..open }));
    }

    /// Destroys the lists, whose commands have ended, but for those that would hang.
    pub fn close(&mut self) {
        self.open.clear();
        for ruined in self.spoiled.drain(..).filter(|open| !open.list.is_idle()) {
            log::info!("a list is kept for good, since a failed append has left it so that destroying it would hang");
            std::mem::forget((ruined.list, ruined.spoiled_by));
        }
    }
}

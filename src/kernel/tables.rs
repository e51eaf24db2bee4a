//! Pinned memory for box tables, reused once the launches that read it are done.
//!
//! The kernel reads its table from the host. Uploading it would cost a second command, and one that Intel's driver may
//! turn into a blocking CPU copy.

use crate::base::error::Result;
use crate::queue::Timeline;
use crate::ze;
use std::collections::VecDeque;
use std::sync::Arc;

/// The most pinned memory that one channel's tables take.
const MAX_BYTES: usize = 256 << 20;

const SMALLEST_BLOCK: usize = 16 << 10;
const ALIGNMENT: usize = 64;

/// Room for one request's entries, which no launch reads yet.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Table {
    address: usize,
    bytes: usize,
}

impl Table {
    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    pub fn address(&self) -> usize {
        self.address
    }

    pub(super) fn split_at(self, bytes: usize) -> (Self, Self) {
        assert!(bytes <= self.bytes);
        (Self { bytes, ..self }, Self { address: self.address + bytes, bytes: self.bytes - bytes })
    }

    /// # Safety
    /// Any bytes make a valid `T`, and nothing else refers to the room for as long as the slice is used.
    pub(super) unsafe fn entries<'a, T>(self) -> &'a mut [T] {
        assert!(self.address != 0 && self.address.is_multiple_of(align_of::<T>()));
        // SAFETY: the caller's promise, and the room is host memory that `Tables` keeps and no launch reads yet.
        unsafe { std::slice::from_raw_parts_mut(self.address as *mut T, self.bytes / size_of::<T>()) }
    }
}

#[derive(Debug)]
struct Block {
    memory: ze::Allocation,
    used: usize,
    /// The number of the last step with a table in it.
    user: u64,
}

/// Steps end in order, so tables are laid one after another, in blocks that come round again.
#[derive(Debug)]
pub(crate) struct Tables {
    context: Arc<ze::Context>,
    blocks: VecDeque<Block>,
    bytes: usize,
}

impl Tables {
    pub fn new(context: Arc<ze::Context>) -> Self {
        Self { context, blocks: VecDeque::new(), bytes: 0 }
    }

    /// Room that is kept until the step with this number has ended, or `None` if there is no memory.
    pub fn take(&mut self, bytes: usize, step: u64, lane: &Timeline) -> Result<Option<Table>> {
        let size = bytes.next_multiple_of(ALIGNMENT);
        if size == 0 {
            return Ok(Some(Table::default()));
        }
        if let Some(last) = self.blocks.back_mut()
            && last.user < lane.ended()
        {
            last.used = 0;
        }
        if self.blocks.back().is_none_or(|last| last.used + size > last.memory.size()) {
            let Some(memory) = self.next_block(size, lane)? else { return Ok(None) };
            self.blocks.push_back(Block { memory, used: 0, user: 0 });
        }
        Ok(self.blocks.back_mut().map(|last| {
            let address = last.memory.pointer() as usize + last.used;
            (last.used, last.user) = (last.used + size, step);
            Table { address, bytes }
        }))
    }

    fn next_block(&mut self, size: usize, lane: &Timeline) -> Result<Option<ze::Allocation>> {
        while self.blocks.front().is_some_and(|oldest| oldest.user < lane.ended()) {
            match self.blocks.pop_front().map(|oldest| oldest.memory) {
                Some(small) if small.size() < size => self.bytes -= small.size(),
                large_enough => return Ok(large_enough),
            }
        }
        let size = size.next_power_of_two().max(SMALLEST_BLOCK);
        if self.bytes + size > MAX_BYTES {
            return Ok(None);
        }
        let block = lane.device.unless_out_of_memory(ze::Allocation::host(&self.context, size, ALIGNMENT))?;
        self.bytes += block.as_ref().map_or(0, ze::Allocation::size);
        Ok(block)
    }
}

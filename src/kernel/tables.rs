//! Pinned memory for box tables, reused once the launches that read it are done.
//!
//! The kernel reads its table from the host. Uploading it would cost a second command, and one that Intel's driver may
//! turn into a blocking CPU copy.

use crate::base::error::Result;
use crate::plan::Entry;
use crate::queue::Timeline;
use crate::ze;
use std::collections::VecDeque;
use std::sync::Arc;

/// The most pinned memory that one channel's tables take.
const MAX_BYTES: usize = 256 << 20;

const SMALLEST_BLOCK: usize = 16 << 10;

/// Room for one request's entries, which no launch reads yet.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Table {
    address: usize,
    entries: usize,
}

impl Table {
    pub fn is_empty(&self) -> bool {
        self.entries == 0
    }

    pub fn address(&self) -> usize {
        self.address
    }

    /// Returns the number of entries.
    pub(super) fn fill(self, entries: impl Iterator<Item = Entry>) -> u32 {
        entries.fold(0, |count, entry| {
            assert!((count as usize) < self.entries);
            // SAFETY: it lies within the room, which is aligned host memory that `Tables` keeps and nothing else uses.
            unsafe { (self.address as *mut Entry).add(count as usize).write(entry) };
            count + 1
        })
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

    /// Room for the next launch, or `None` if there is no memory.
    pub fn take(&mut self, entries: usize, lane: &Timeline) -> Result<Option<Table>> {
        let size = entries * size_of::<Entry>();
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
            last.used += size;
            Table { address, entries }
        }))
    }

    /// Keeps the table that was taken last until the step with this number has ended.
    pub fn keep_until(&mut self, table: Table, step: u64) {
        if !table.is_empty()
            && let Some(last) = self.blocks.back_mut()
        {
            last.user = step;
        }
    }

    fn next_block(&mut self, size: usize, lane: &Timeline) -> Result<Option<ze::Allocation>> {
        lane.advance()?;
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
        let block = lane.device.unless_out_of_memory(ze::Allocation::host(&self.context, size, 64))?;
        self.bytes += block.as_ref().map_or(0, ze::Allocation::size);
        Ok(block)
    }
}

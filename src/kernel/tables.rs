//! Pinned memory for box tables, reused once the launch that reads it is done.
//!
//! The kernel reads its table from the host. Uploading it would cost a second command, and one that Intel's driver may
//! turn into a blocking CPU copy.

use crate::event::Pending;
use crate::plan::Entry;
use crate::{ErrorKind, Result, ze};
use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::sync::Arc;

/// The most pinned memory that one lane's tables take. Beyond it, requests go by native calls.
const MAX_BYTES: usize = 256 << 20;

/// Sizes are powers of two from this one on.
const SMALLEST: usize = 4096;

#[derive(Debug)]
pub(super) struct Tables {
    context: Arc<ze::Context>,
    /// For each size, the tables and the number of the request that last used them, oldest first.
    by_size: [VecDeque<(u64, ze::Allocation)>; (MAX_BYTES / SMALLEST).ilog2() as usize + 1],
    bytes: usize,
}

impl Tables {
    pub fn new(context: Arc<ze::Context>) -> Self {
        Self { context, by_size: Default::default(), bytes: 0 }
    }

    /// Room for `entries`, which stays reserved until the request with this `number` on `lane` is done.
    pub fn take(&mut self, entries: usize, lane: &Pending, number: u64) -> Result<Option<&mut [MaybeUninit<Entry>]>> {
        let size = (entries * size_of::<Entry>()).next_power_of_two().max(SMALLEST);
        let class = (size / SMALLEST).ilog2() as usize;
        let Some(tables) = self.by_size.get_mut(class) else { return Ok(None) };
        // A table that already bears this number belongs to a request that failed before it was submitted.
        let is_free = |(user, _): &(u64, ze::Allocation)| *user < lane.retired() || *user == number;
        if !tables.front().is_some_and(is_free) {
            lane.retire()?;
        }
        let reused = tables.front().is_some_and(is_free).then(|| tables.pop_front()).flatten();
        // An earlier burst of another size must not keep the budget for good.
        for (class, tables) in self.by_size.iter_mut().enumerate() {
            while reused.is_none() && self.bytes + size > MAX_BYTES && tables.front().is_some_and(is_free) {
                tables.pop_front();
                self.bytes -= SMALLEST << class;
            }
        }
        let table = match reused {
            Some((_, table)) => table,
            None if self.bytes + size > MAX_BYTES => return Ok(None),
            None => match ze::Allocation::host(&self.context, size, 64).map_err(|failure| lane.device.blame(failure)) {
                Ok(table) => {
                    self.bytes += size;
                    table
                }
                Err(error) if error.kind() == ErrorKind::OutOfMemory => return Ok(None),
                Err(error) => return Err(error),
            },
        };
        let pointer = table.pointer();
        self.by_size[class].push_back((number, table));
        // SAFETY: this is aligned host memory for at least `entries`, which no launch reads any more, and the slice
        // borrows `self`, which owns it.
        Ok(Some(unsafe { std::slice::from_raw_parts_mut(pointer.cast(), entries) }))
    }
}

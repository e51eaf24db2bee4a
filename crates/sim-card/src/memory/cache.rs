//! What each card's kernels have written to its L3 cache, and not yet flushed to memory.
//!
//! On Alchemist a copy engine or another card would read the older bytes. Here the bytes go straight to memory, and such
//! a read is a fault, so that it shows even where the result happens to be right.

use super::AddressSpace;
use crate::stop::{Outcome, Stop};
use rustc_hash::FxHashMap;

/// One bit of a word stands for each byte of a line.
const LINE_BYTES: u64 = u64::BITS as u64;

/// The unflushed bytes of each line, by its physical address.
type DirtyLines = FxHashMap<u64, u64>;

pub struct Caches(Vec<DirtyLines>);

/// The caches as one card sees them.
pub struct Cache<'a> {
    all: &'a mut [DirtyLines],
    card: usize,
}

impl Caches {
    /// Only the first so many cards have a cache that needs flushing.
    pub fn new(cards: usize) -> Self {
        Self(vec![DirtyLines::default(); cards])
    }

    pub fn of(&mut self, card: usize) -> Cache<'_> {
        Cache { all: &mut self.0, card }
    }
}

/// Calls `visit` with each line that a range touches, and the bits of the range's bytes in it.
fn each_line(space: &AddressSpace, start: u64, size: usize, mut visit: impl FnMut(u64, u64) -> Outcome) -> Outcome {
    let mut done = 0;
    while done < size as u64 {
        let physical = space.physical_address(start.wrapping_add(done))?;
        let first = physical % LINE_BYTES;
        let count = (LINE_BYTES - first).min(size as u64 - done);
        visit(physical - first, u64::MAX >> (LINE_BYTES - count) << first)?;
        done += count;
    }
    Ok(())
}

impl Cache<'_> {
    pub fn reborrow(&mut self) -> Cache<'_> {
        Cache { all: self.all, card: self.card }
    }

    pub fn flush(&mut self) {
        if let Some(lines) = self.all.get_mut(self.card) {
            *lines = DirtyLines::default();
        }
    }

    pub fn note_kernel_write(&mut self, space: &AddressSpace, address: u64, size: usize) -> Outcome {
        let Some(lines) = self.all.get_mut(self.card) else { return Ok(()) };
        each_line(space, address, size, |line, bytes| {
            *lines.entry(line).or_default() |= bytes;
            Ok(())
        })
    }

    /// Memory then holds the newest bytes.
    pub fn note_blit_write(&mut self, space: &AddressSpace, address: u64, size: usize) -> Outcome {
        for lines in self.all.iter_mut().filter(|lines| !lines.is_empty()) {
            each_line(space, address, size, |line, bytes| {
                lines.entry(line).and_modify(|dirty| *dirty &= !bytes);
                Ok(())
            })?;
        }
        Ok(())
    }

    /// A kernel reads through its own card's cache.
    pub fn check_kernel_read(&self, space: &AddressSpace, address: u64, size: usize) -> Outcome {
        let mut others = (0..self.all.len()).filter(|&card| card != self.card);
        others.try_for_each(|card| self.check_read("a peer's kernel", card, space, address, size))
    }

    pub fn check_blit_read(&self, space: &AddressSpace, address: u64, size: usize) -> Outcome {
        (0..self.all.len()).try_for_each(|card| self.check_read("a blit", card, space, address, size))
    }

    fn check_read(&self, reader: &str, writer: usize, space: &AddressSpace, address: u64, size: usize) -> Outcome {
        let lines = &self.all[writer];
        if lines.is_empty() {
            return Ok(());
        }
        each_line(space, address, size, |line, bytes| match lines.get(&line) {
            Some(dirty) if dirty & bytes != 0 => Err(Stop::Fault(format!(
                "{reader} reads stale bytes at {address:#x}: a kernel of card {writer} wrote them, and its L3 cache was not flushed"
            ))),
            _ => Ok(()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_writers_own_kernels_may_read_before_its_flush() {
        let (space, mut caches) = (AddressSpace::for_test(), Caches::new(2));
        caches.of(0).note_kernel_write(&space, 0x203e, 4).unwrap();
        let may_read = |caches: &mut Caches, address| {
            let kernels = [0, 1].map(|card| caches.of(card).check_kernel_read(&space, address, 2).is_ok());
            (kernels, caches.of(0).check_blit_read(&space, address, 2).is_ok())
        };
        assert_eq!(may_read(&mut caches, 0x2041), ([true, false], false));
        assert_eq!(may_read(&mut caches, 0x2042), ([true, true], true), "its neighbours in the line are clean");
        caches.of(1).flush();
        assert_eq!(may_read(&mut caches, 0x203d), ([true, false], false));
        caches.of(0).flush();
        assert_eq!(may_read(&mut caches, 0x203d), ([true, true], true));
    }
}

//! What each card's kernels have written to its L3 cache, and not yet flushed to memory.
//!
//! On Alchemist only that card's own kernels see those bytes. The CPU reads the older ones, and what it writes there is
//! lost at the flush. A read by a copy engine or another card is a fault, so that it shows even where the result happens
//! to be right.

use super::{AddressSpace, Object};
use crate::stop::{Outcome, Stop};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::{Arc, Weak};

/// One bit of a word stands for each byte of a line.
const LINE_BYTES: usize = u64::BITS as usize;

#[derive(Clone)]
struct Line {
    /// Which of the bytes are newer than memory.
    dirty: u64,
    bytes: [u8; LINE_BYTES],
    object: Weak<Object>,
}

/// By physical address.
type DirtyLines = FxHashMap<u64, Line>;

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

/// The part of an access that falls into one line.
struct Part {
    /// The line's physical address.
    line: u64,
    in_line: Range<usize>,
    /// Where it starts in the access.
    offset: usize,
}

impl Part {
    fn bits(&self) -> u64 {
        u64::MAX >> (LINE_BYTES - self.in_line.len()) << self.in_line.start
    }
}

fn each_part(space: &AddressSpace, start: u64, size: usize, mut visit: impl FnMut(Part) -> Outcome) -> Outcome {
    let mut offset = 0;
    while offset < size {
        let physical = space.physical_address(start.wrapping_add(offset as u64))?;
        let first = physical as usize % LINE_BYTES;
        let count = (LINE_BYTES - first).min(size - offset);
        visit(Part { line: physical - first as u64, in_line: first..first + count, offset })?;
        offset += count;
    }
    Ok(())
}

impl Line {
    fn dirty_bytes(&self, among: Range<usize>) -> impl Iterator<Item = (usize, u8)> {
        among.filter(|index| self.dirty >> index & 1 == 1).map(|index| (index, self.bytes[index]))
    }
}

impl Cache<'_> {
    pub fn reborrow(&mut self) -> Cache<'_> {
        Cache { all: self.all, card: self.card }
    }

    pub fn flush(&mut self) {
        for (physical, line) in self.all.get_mut(self.card).map(std::mem::take).unwrap_or_default() {
            let Some(object) = line.object.upgrade() else { continue };
            let start = (object.host + (physical - object.physical_address()) as usize) as *mut u8;
            // SAFETY: the object is alive, and a kernel has written each of these bytes through a mapping of it.
            line.dirty_bytes(0..LINE_BYTES).for_each(|(index, byte)| unsafe { start.add(index).write(byte) });
        }
    }

    pub fn kernel_write(&mut self, space: &AddressSpace, address: u64, bytes: &[u8]) -> Outcome {
        let Some(lines) = self.all.get_mut(self.card) else { return space.write(address, bytes) };
        each_part(space, address, bytes.len(), |part| {
            let line = lines.entry(part.line).or_insert_with(|| {
                let object = space.object_at(address.wrapping_add(part.offset as u64));
                Line { dirty: 0, bytes: [0; LINE_BYTES], object: object.map(Arc::downgrade).unwrap_or_default() }
            });
            line.dirty |= part.bits();
            line.bytes[part.in_line.clone()].copy_from_slice(&bytes[part.offset..][..part.in_line.len()]);
            Ok(())
        })
    }

    /// Memory then holds the newest bytes.
    pub fn note_blit_write(&mut self, space: &AddressSpace, address: u64, size: usize) -> Outcome {
        for lines in self.all.iter_mut().filter(|lines| !lines.is_empty()) {
            each_part(space, address, size, |part| {
                lines.entry(part.line).and_modify(|line| line.dirty &= !part.bits());
                Ok(())
            })?;
        }
        Ok(())
    }

    /// A kernel reads through its own card's cache.
    pub fn kernel_read(&self, space: &AddressSpace, address: u64, bytes: &mut [u8]) -> Outcome {
        let mut others = (0..self.all.len()).filter(|&card| card != self.card);
        others.try_for_each(|card| self.check_read("a peer's kernel", card, space, address, bytes.len()))?;
        space.read(address, bytes)?;
        let Some(lines) = self.all.get(self.card).filter(|lines| !lines.is_empty()) else { return Ok(()) };
        each_part(space, address, bytes.len(), |part| {
            for (index, byte) in lines.get(&part.line).iter().flat_map(|line| line.dirty_bytes(part.in_line.clone())) {
                bytes[part.offset + index - part.in_line.start] = byte;
            }
            Ok(())
        })
    }

    pub fn check_blit_read(&self, space: &AddressSpace, address: u64, size: usize) -> Outcome {
        (0..self.all.len()).try_for_each(|card| self.check_read("a blit", card, space, address, size))
    }

    fn check_read(&self, reader: &str, writer: usize, space: &AddressSpace, address: u64, size: usize) -> Outcome {
        let lines = &self.all[writer];
        if lines.is_empty() {
            return Ok(());
        }
        each_part(space, address, size, |part| match lines.get(&part.line) {
            Some(line) if line.dirty & part.bits() != 0 => Err(Stop::Fault(format!(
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
        caches.of(0).kernel_write(&space, 0x203e, b"abcd").unwrap();
        let may_read = |caches: &mut Caches, address| {
            let kernels = [0, 1].map(|card| caches.of(card).kernel_read(&space, address, &mut [0; 2]).is_ok());
            (kernels, caches.of(0).check_blit_read(&space, address, 2).is_ok())
        };
        assert_eq!(may_read(&mut caches, 0x2041), ([true, false], false));
        assert_eq!(may_read(&mut caches, 0x2042), ([true, true], true), "its neighbours in the line are clean");
        caches.of(1).flush();
        assert_eq!(may_read(&mut caches, 0x203d), ([true, false], false));
        caches.of(0).flush();
        assert_eq!(may_read(&mut caches, 0x203d), ([true, true], true));
    }

    #[test]
    fn the_cpu_sees_no_dirty_byte_and_the_flush_undoes_its_writes() {
        let (space, mut caches, mut seen) = (AddressSpace::for_test(), Caches::new(1), [0; 4]);
        caches.of(0).kernel_write(&space, 0x203f, b"kk").unwrap();
        space.read(0x203e, &mut seen).unwrap();
        assert_eq!(seen, [0; 4]);
        space.write(0x203e, b"cccc").unwrap();
        caches.of(0).kernel_read(&space, 0x203e, &mut seen).unwrap();
        assert_eq!(&seen, b"ckkc");
        caches.of(0).flush();
        space.read(0x203e, &mut seen).unwrap();
        assert_eq!(&seen, b"ckkc");
    }
}

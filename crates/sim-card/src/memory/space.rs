//! A GPU address space. Every access of an engine goes through one, and an unmapped address is a fault.

use super::Object;
use crate::stop::{Outcome, Stop};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

#[derive(Clone, Copy, Default)]
struct Range {
    start: u64,
    size: u64,
    host: usize,
    physical: u64,
}

pub struct AddressSpace {
    mappings: BTreeMap<u64, (Range, Arc<Object>)>,
    /// Commands hold addresses sign-extended.
    address_mask: u64,
    /// A kernel alternates between its code, source and destination.
    recent: [Cell<Range>; 4],
    next_recent: Cell<usize>,
}

impl AddressSpace {
    pub fn new(address_bits: u32) -> Self {
        let address_mask = (1 << address_bits) - 1;
        Self { mappings: BTreeMap::new(), address_mask, recent: Default::default(), next_recent: Cell::new(0) }
    }

    /// Maps part of an object in place of whatever was there.
    pub fn map(&mut self, address: u64, object: &Arc<Object>, offset: u64, size: u64) {
        assert!(offset + size <= object.size);
        self.unmap(address, size);
        let (host, physical) = (object.host + offset as usize, object.physical_address() + offset);
        let range = Range { start: address & self.address_mask, size, host, physical };
        self.mappings.insert(range.start, (range, object.clone()));
    }

    pub fn unmap(&mut self, address: u64, size: u64) {
        let (start, end) = (address & self.address_mask, (address & self.address_mask) + size);
        self.recent = Default::default();
        while let Some((_, (range, object))) = self.mappings.range(..end).next_back() {
            let (range, object) = (*range, object.clone());
            if range.start + range.size <= start {
                break;
            }
            self.mappings.remove(&range.start);
            if range.start + range.size > end {
                let cut = end - range.start;
                let (host, physical) = (range.host + cut as usize, range.physical + cut);
                let rest = Range { start: end, size: range.size - cut, host, physical };
                self.mappings.insert(end, (rest, object.clone()));
            }
            if range.start < start {
                self.mappings.insert(range.start, (Range { size: start - range.start, ..range }, object));
            }
        }
    }

    pub fn maps(&self, address: u64, object: &Arc<Object>) -> bool {
        self.mappings.get(&(address & self.address_mask)).is_some_and(|(_, mapped)| Arc::ptr_eq(mapped, object))
    }

    /// The mapping that holds an address, and the offset in it.
    fn find(&self, address: u64) -> Outcome<(Range, u64)> {
        let address = address & self.address_mask;
        let holds = |range: &Range| address.wrapping_sub(range.start) < range.size;
        let range = match self.recent.iter().map(Cell::get).find(holds) {
            Some(range) => range,
            None => {
                let below = self.mappings.range(..=address).next_back().map(|(_, (range, _))| *range);
                let range = below.filter(holds).ok_or_else(|| Stop::Fault(format!("{address:#x} is not mapped")))?;
                self.recent[self.next_recent.replace((self.next_recent.get() + 1) % 4)].set(range);
                range
            }
        };
        Ok((range, address - range.start))
    }

    pub(super) fn object_at(&self, address: u64) -> Option<&Arc<Object>> {
        self.mappings.get(&self.find(address).ok()?.0.start).map(|(_, object)| object)
    }

    /// See [`Object::physical_address`].
    pub(super) fn physical_address(&self, address: u64) -> Outcome<u64> {
        self.find(address).map(|(range, offset)| range.physical + offset)
    }

    /// The host's pointer for an address, and how many bytes follow it in the same mapping.
    fn translate(&self, address: u64) -> Outcome<(*mut u8, usize)> {
        let (range, offset) = self.find(address)?;
        Ok(((range.host + offset as usize) as *mut u8, (range.size - offset) as usize))
    }

    /// Calls `visit` with the pointer, the offset and the size of each mapping's part of a range.
    fn each_part(&self, address: u64, size: usize, mut visit: impl FnMut(*mut u8, usize, usize) -> Outcome) -> Outcome {
        let mut done = 0;
        while done < size {
            let (pointer, room) = self.translate(address.wrapping_add(done as u64))?;
            let part = room.min(size - done);
            visit(pointer, done, part)?;
            done += part;
        }
        Ok(())
    }

    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Outcome {
        self.each_part(address, bytes.len(), |pointer, offset, size| {
            // SAFETY: the mapping keeps its object alive, and both sides have `size` bytes left.
            unsafe { pointer.copy_to(bytes[offset..].as_mut_ptr(), size) };
            Ok(())
        })
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Outcome {
        self.each_part(address, bytes.len(), |pointer, offset, size| {
            // SAFETY: as in `read`.
            unsafe { pointer.copy_from(bytes[offset..].as_ptr(), size) };
            Ok(())
        })
    }

    pub fn copy(&self, to: u64, from: u64, size: usize) -> Outcome {
        self.each_part(from, size, |source, done, part| {
            self.each_part(to + done as u64, part, |destination, offset, size| {
                // SAFETY: both lie within live mappings, and the two may overlap.
                unsafe { destination.copy_from(source.add(offset), size) };
                Ok(())
            })
        })
    }

    fn aligned<T>(&self, address: u64) -> Outcome<&T> {
        let (pointer, room) = self.translate(address)?;
        if room < size_of::<T>() || !pointer.cast::<T>().is_aligned() {
            return Err(Stop::Fault(format!("{address:#x} is not aligned to {} bytes", size_of::<T>())));
        }
        // SAFETY: it is aligned, within a mapping that outlives the borrow, and `T` is an atomic integer.
        Ok(unsafe { &*pointer.cast() })
    }

    /// The host reads and writes commands, events and fences while the engines run, so these four are atomic.
    pub fn load32(&self, address: u64) -> Outcome<u32> {
        Ok(self.aligned::<AtomicU32>(address)?.load(Ordering::Acquire))
    }

    pub fn load64(&self, address: u64) -> Outcome<u64> {
        Ok(self.aligned::<AtomicU64>(address)?.load(Ordering::Acquire))
    }

    pub fn store32(&self, address: u64, value: u32) -> Outcome {
        self.aligned::<AtomicU32>(address).map(|word| word.store(value, Ordering::Release))
    }

    pub fn store64(&self, address: u64, value: u64) -> Outcome {
        self.aligned::<AtomicU64>(address).map(|word| word.store(value, Ordering::Release))
    }

    /// A space with a megabyte of zeros at address 0x1000.
    #[cfg(test)]
    pub fn for_test() -> Self {
        let object = super::Pool::new().unwrap().allocate(1 << 20, super::Placement::Host).unwrap();
        let mut space = Self::new(48);
        space.map(0x1000, &object, 0, object.size);
        space
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unmapping_the_middle_leaves_both_ends() {
        let mut space = AddressSpace::for_test();
        space.store32(0x1ffc, 1).unwrap();
        space.store32(0x3000, 2).unwrap();
        space.unmap(0x2000, 0x1000);
        assert_eq!((space.load32(0x1ffc), space.load32(0x3000)), (Ok(1), Ok(2)));
        assert_eq!(space.read(0x1ffe, &mut [0; 4]), Err(Stop::Fault("0x2000 is not mapped".into())));
    }

    #[test]
    fn a_copy_crosses_mappings_and_ignores_sign_extension() {
        let mut space = AddressSpace::for_test();
        let other = crate::memory::Pool::new().unwrap().allocate(0x1000, crate::memory::Placement::Host).unwrap();
        space.map(0x2000, &other, 0, 0x1000);
        space.write(0x5000, b"abcd").unwrap();
        space.copy(0xffff_0000_0000_1ffe, 0x5000, 4).unwrap();
        assert_eq!(space.load32(0x2000), Ok(u32::from_le_bytes(*b"cd\0\0")));
    }
}

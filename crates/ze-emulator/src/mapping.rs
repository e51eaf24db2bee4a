//! The memory behind an allocation: committed lazily, and fenced so that overruns show.

use std::ops::Range;

pub const PAGE: usize = 4096;
const CANARY: u8 = 0xa5;

/// Usable bytes, a canary up to the end of their last page, and inaccessible pages around them.
#[derive(Debug)]
pub struct Mapping {
    reserved: Range<usize>,
    pub bytes: Range<usize>,
}

impl Mapping {
    pub fn new(size: usize, alignment: usize) -> Option<Self> {
        let (alignment, pages) = (alignment.max(PAGE), size.checked_next_multiple_of(PAGE)?);
        let length = pages.checked_add(alignment)?.checked_add(PAGE)?;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new anonymous mapping touches no existing memory.
        let base = unsafe { libc::mmap(std::ptr::null_mut(), length, libc::PROT_NONE, flags, -1, 0) };
        if base == libc::MAP_FAILED {
            return None;
        }
        let start = (base as usize + 1).next_multiple_of(alignment);
        let mapping = Self { reserved: base as usize..base as usize + length, bytes: start..start + size };
        // SAFETY: the pages and the canary lie within the new mapping.
        unsafe {
            (libc::mprotect(start as _, pages, libc::PROT_READ | libc::PROT_WRITE) == 0).then_some(())?;
            (mapping.bytes.end as *mut u8).write_bytes(CANARY, pages - size);
        }
        Some(mapping)
    }

    /// Whether an address lies in the fence behind the usable bytes.
    pub fn borders(&self, address: usize) -> bool {
        (self.bytes.end..self.reserved.end).contains(&address)
    }

    /// Whether nothing was written just beyond the end. Not to be asked after [`Self::decommit`].
    pub fn is_intact(&self) -> bool {
        let length = self.bytes.end.next_multiple_of(PAGE) - self.bytes.end;
        // SAFETY: `new` made these bytes readable and initialised them.
        unsafe { std::slice::from_raw_parts(self.bytes.end as *const u8, length) }.iter().all(|&byte| byte == CANARY)
    }

    /// Gives the memory back but keeps the addresses, so that a later use is still recognised.
    pub fn decommit(&self) {
        // SAFETY: the range is this mapping's own.
        unsafe {
            libc::madvise(self.reserved.start as _, self.reserved.len(), libc::MADV_DONTNEED);
            libc::mprotect(self.reserved.start as _, self.reserved.len(), libc::PROT_NONE);
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is this mapping's own, and the emulator keeps it for as long as a command uses it.
        unsafe { libc::munmap(self.reserved.start as _, self.reserved.len()) };
    }
}

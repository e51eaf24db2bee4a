//! Buffer objects. All are ranges of one sparse file, and a render node is that file, so `mmap` needs no hook.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Ranges are never reused, so a stale mapping cannot reach a new object. Only touched pages cost memory.
const POOL_BYTES: u64 = 1 << 56;
const CARD_PAGE: u64 = 64 << 10;
const HOST_PAGE: u64 = 4 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// In this card's memory, and nowhere else.
    Card(usize),
    /// In system memory, or free to move there.
    Host,
}

pub struct Pool {
    file: Arc<File>,
    used: u64,
}

pub struct Object {
    /// Where this process sees it.
    pub host: usize,
    pub size: u64,
    pub placement: Placement,
    /// The pool and the offset in it. User memory has none.
    backing: Option<(Arc<File>, u64)>,
    /// The unfinished batches that list it.
    users: AtomicUsize,
}

fn memory_file(name: &std::ffi::CStr, size: u64) -> io::Result<File> {
    // SAFETY: the name is terminated.
    let descriptor = unsafe { libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, and nothing else owns it.
    let file = unsafe { File::from_raw_fd(descriptor) };
    file.set_len(size)?;
    Ok(file)
}

impl Pool {
    pub fn new() -> io::Result<Self> {
        // The driver takes offset 0 for a failure.
        Ok(Self { file: Arc::new(memory_file(c"sim-card", POOL_BYTES)?), used: CARD_PAGE })
    }

    /// A new descriptor, to stand for a render node.
    pub fn open(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    pub fn allocate(&mut self, size: u64, placement: Placement) -> Option<Arc<Object>> {
        let size = size.checked_next_multiple_of(if placement == Placement::Host { HOST_PAGE } else { CARD_PAGE })?;
        let offset = self.used;
        self.used = offset.checked_add(size).filter(|&end| end <= POOL_BYTES)?;
        let (access, file) = (libc::PROT_READ | libc::PROT_WRITE, self.file.as_raw_fd());
        // SAFETY: the kernel picks a free range, which the object then owns.
        let host =
            unsafe { libc::mmap(std::ptr::null_mut(), size as usize, access, libc::MAP_SHARED, file, offset as i64) };
        let backing = Some((self.file.clone(), offset));
        (host != libc::MAP_FAILED)
            .then(|| Arc::new(Object { host: host as usize, size, placement, backing, users: 0.into() }))
    }
}

impl Object {
    /// # Safety
    /// The range must stay readable and writable while engines use it.
    pub unsafe fn of_user_memory(host: u64, size: u64) -> Arc<Self> {
        Arc::new(Self { host: host as usize, size, placement: Placement::Host, backing: None, users: 0.into() })
    }

    /// The offset at which a render node maps it.
    pub fn file_offset(&self) -> Option<u64> {
        self.backing.as_ref().map(|(_, offset)| *offset)
    }

    /// A number for its first byte. The other bytes count on from there, and no other object's have the same.
    pub fn physical_address(&self) -> u64 {
        self.file_offset().unwrap_or(POOL_BYTES + self.host as u64)
    }

    /// A stand-in for a dma-buf, whose size the driver finds by seeking.
    pub fn export(&self) -> io::Result<File> {
        memory_file(c"sim-card-export", self.size)
    }

    pub fn is_busy(&self) -> bool {
        self.users.load(Ordering::Relaxed) > 0
    }

    pub fn begin_use(&self) {
        self.users.fetch_add(1, Ordering::Relaxed);
    }

    pub fn end_use(&self) {
        self.users.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        if let Some((file, offset)) = &self.backing {
            let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
            // SAFETY: the mapping and the range are this object's alone, and no address space holds it any more.
            unsafe {
                libc::munmap(self.host as *mut libc::c_void, self.size as usize);
                libc::fallocate(file.as_raw_fd(), mode, *offset as i64, self.size as i64);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::{FileExt, MetadataExt};

    #[test]
    fn an_object_is_a_range_of_the_node_and_gives_its_pages_back() {
        let mut pool = Pool::new().unwrap();
        let node = pool.open().unwrap();
        let object = pool.allocate(1, Placement::Card(0)).unwrap();
        assert_eq!(object.size, CARD_PAGE);
        node.write_all_at(&[7], object.file_offset().unwrap()).unwrap();
        // SAFETY: the object is alive, and not empty.
        assert_eq!(unsafe { *(object.host as *const u8) }, 7);
        drop(object);
        assert_eq!(node.metadata().unwrap().blocks(), 0);
    }

    #[test]
    fn a_size_past_the_pool_is_refused() {
        let mut pool = Pool::new().unwrap();
        assert!(pool.allocate(u64::MAX, Placement::Host).is_none());
        assert!(pool.allocate(POOL_BYTES, Placement::Host).is_none());
    }
}

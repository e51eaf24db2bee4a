//! The structures of ioctls. Only a few fields of each matter here, so they are named by their offsets.

/// An integer, for which any bytes are a valid value.
pub trait Field: Copy {}
impl Field for u16 {}
impl Field for u32 {}
impl Field for i32 {}
impl Field for u64 {}
impl Field for i64 {}

/// A structure in the caller's memory.
#[derive(Clone, Copy)]
pub struct UserPointer(*mut u8);

impl UserPointer {
    /// # Safety
    /// It must point at the structure that the kernel's interface defines for the ioctl, with every pointer in that
    /// structure valid likewise. The real kernel would answer `EFAULT`; this one trusts the driver.
    pub unsafe fn new(address: u64) -> Self {
        Self(address as *mut u8)
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn at(self, offset: usize) -> Self {
        Self(self.0.wrapping_add(offset))
    }

    /// The pointer that the structure holds at this offset.
    pub fn follow(self, offset: usize) -> Self {
        Self(self.get::<u64>(offset) as *mut u8)
    }

    pub fn get<T: Field>(self, offset: usize) -> T {
        // SAFETY: the field lies within the structure that `new`'s caller vouched for.
        unsafe { self.at(offset).0.cast::<T>().read_unaligned() }
    }

    pub fn set<T: Field>(self, offset: usize, value: T) {
        // SAFETY: as in `get`.
        unsafe { self.at(offset).0.cast::<T>().write_unaligned(value) }
    }

    pub fn write(self, bytes: &[u8]) {
        // SAFETY: callers check the size that the structure gives for this buffer. No bytes need no buffer.
        unsafe { self.0.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
    }
}

/// A structure that we build.
#[derive(Debug, PartialEq, Eq)]
pub struct Reply(pub Vec<u8>);

impl Reply {
    pub fn zeroed(size: usize) -> Self {
        Self(vec![0; size])
    }

    pub fn with<T: Field>(mut self, offset: usize, value: T) -> Self {
        UserPointer(self.0[offset..offset + size_of::<T>()].as_mut_ptr()).set(0, value);
        self
    }

    /// A header of this size that starts with the number of items, and then the items.
    pub fn list(header: usize, items: impl Iterator<Item = Self>) -> Self {
        let items: Vec<_> = items.collect();
        let mut list = Self::zeroed(header).with(0, items.len() as u32);
        list.0.extend(items.into_iter().flat_map(|item| item.0));
        list
    }

    #[cfg(test)]
    pub fn get<T: Field>(&self, offset: usize) -> T {
        UserPointer(self.0[offset..offset + size_of::<T>()].as_ptr().cast_mut()).get(0)
    }
}

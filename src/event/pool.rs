//! A growing pool whose values come back by themselves, from any thread and without a lock.
//!
//! `tests/pool_model.rs` compiles this file against loom's atomics, which is why it takes them from its parent.

use super::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::ops::Deref;
use std::sync::Arc;

/// The most values that one call of [`Pool::grow`] takes: one per bit of the free mask.
pub const CHUNK: usize = u64::BITS as usize;

#[derive(Debug)]
struct Slot<T> {
    value: T,
    leases: AtomicUsize,
    free: Arc<AtomicU64>,
    bit: u64,
}

/// Keeps a value out of the pool. The value outlives the pool if need be.
#[derive(Debug)]
#[repr(transparent)]
pub struct Lease<T>(Arc<Slot<T>>);

impl<T> Deref for Lease<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<T> Clone for Lease<T> {
    fn clone(&self) -> Self {
        self.0.leases.fetch_add(1, Ordering::Relaxed);
        Self(self.0.clone())
    }
}

impl<T> Drop for Lease<T> {
    fn drop(&mut self) {
        // Each holder's use of the value must happen before the next taker's.
        if self.0.leases.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.0.free.fetch_or(self.0.bit, Ordering::Release);
        }
    }
}

#[derive(Debug)]
pub struct Pool<T> {
    chunks: Vec<Vec<Arc<Slot<T>>>>,
    /// The chunk that last had a free value, and so probably has the next.
    cursor: usize,
    len: usize,
}

impl<T> Pool<T> {
    pub fn new() -> Self {
        Self { chunks: Vec::new(), cursor: 0, len: 0 }
    }

    /// All values, leased or free.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn grow(&mut self, values: Vec<T>) {
        assert!((1..=CHUNK).contains(&values.len()));
        let free = Arc::new(AtomicU64::new(u64::MAX >> (CHUNK - values.len())));
        self.len += values.len();
        self.cursor = self.chunks.len();
        let slot = |(index, value)| {
            Arc::new(Slot { value, leases: AtomicUsize::new(0), free: free.clone(), bit: 1u64 << index })
        };
        self.chunks.push(values.into_iter().enumerate().map(slot).collect());
    }

    pub fn take(&mut self) -> Option<Lease<T>> {
        for index in (self.cursor..self.chunks.len()).chain(0..self.cursor) {
            let chunk = &self.chunks[index];
            let free = chunk[0].free.load(Ordering::Acquire);
            if free != 0 {
                // Others only ever set bits, so this one is still set.
                let slot = &chunk[free.trailing_zeros() as usize];
                slot.free.fetch_and(!slot.bit, Ordering::Relaxed);
                slot.leases.store(1, Ordering::Relaxed);
                self.cursor = index;
                return Some(Lease(slot.clone()));
            }
        }
        None
    }
}

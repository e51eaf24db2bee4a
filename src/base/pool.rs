//! A growing pool whose values come back by themselves, from any thread and without a lock.
//!
//! `tests/pool_model.rs` compiles this file against loom's atomics, which is why it takes them from its parent.

use super::atomic::{AtomicUsize, Ordering};
use std::collections::TryReserveError;
use std::ops::Deref;
use std::sync::Arc;

/// Ends a chain of free slots.
const NONE: usize = usize::MAX;

#[derive(Debug)]
struct Slot<T> {
    value: T,
    index: usize,
    leases: AtomicUsize,
    /// The free slot after this one.
    next: AtomicUsize,
    /// The first of the slots that have come back. The pool takes the whole chain at once, so none is seen twice.
    returned: Arc<AtomicUsize>,
}

/// Keeps a value out of the pool. The value outlives the pool if need be.
#[derive(Debug)]
#[repr(transparent)]
pub struct Lease<T>(Arc<Slot<T>>);

impl<T> Lease<T> {
    /// A value that belongs to no pool.
    pub fn alone(value: T) -> Self {
        let [leases, next, returned] = [1, NONE, NONE].map(AtomicUsize::new);
        Self(Arc::new(Slot { value, index: 0, leases, next, returned: Arc::new(returned) }))
    }

    /// Whether nobody else holds the value.
    pub fn is_only(&self) -> bool {
        self.0.leases.load(Ordering::Relaxed) == 1
    }
}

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
            let _ = self.0.returned.fetch_update(Ordering::Release, Ordering::Relaxed, |first| {
                self.0.next.store(first, Ordering::Relaxed);
                Some(self.0.index)
            });
        }
    }
}

#[derive(Debug)]
pub struct Pool<T> {
    slots: Vec<Arc<Slot<T>>>,
    /// The first of the free slots that only the pool knows.
    free: usize,
    returned: Arc<AtomicUsize>,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), free: NONE, returned: Arc::new(AtomicUsize::new(NONE)) }
    }
}

impl<T> Pool<T> {
    /// All values, leased or free.
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn grow(&mut self, values: Vec<T>) -> Result<(), TryReserveError> {
        self.slots.try_reserve(values.len())?;
        for value in values {
            let index = self.slots.len();
            let next = AtomicUsize::new(std::mem::replace(&mut self.free, index));
            self.slots.push(Arc::new(Slot {
                value,
                index,
                leases: AtomicUsize::new(0),
                next,
                returned: self.returned.clone(),
            }));
        }
        Ok(())
    }

    /// `more` is told how many values there are, and makes at least one.
    pub fn take_or_grow<E: From<TryReserveError>>(
        &mut self,
        more: impl FnOnce(usize) -> Result<Vec<T>, E>,
    ) -> Result<Lease<T>, E> {
        if let Some(lease) = self.take() {
            return Ok(lease);
        }
        self.grow(more(self.len())?)?;
        Ok(self.take().expect("the pool has just grown"))
    }

    pub fn take(&mut self) -> Option<Lease<T>> {
        if self.free == NONE {
            self.free = self.returned.swap(NONE, Ordering::Acquire);
        }
        let slot = self.slots.get(self.free)?;
        self.free = slot.next.load(Ordering::Relaxed);
        slot.leases.store(1, Ordering::Relaxed);
        Some(Lease(slot.clone()))
    }
}

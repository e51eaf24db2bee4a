//! Device and pinned host memory: raw pointers, and buffers that make copies safe.

use super::backend::Shared;
use super::{Backend, Flags, Lane, RawCopy};
use crate::base::error::{Error, ErrorKind, Result, refuse_in_forked_child};
use crate::base::lock;
use crate::plan::Request;
use crate::queue::Event;
use crate::ze;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Mutex;
use std::time::Duration;

impl Backend {
    /// Allocates device memory, which lasts until [`Self::free`] or the end of the backend. An alignment of 0 takes
    /// the driver's.
    pub fn alloc_device(&self, device: usize, size: usize, alignment: usize) -> Result<*mut c_void> {
        let device = self.device(device)?;
        device.alive()?;
        self.0.fleet.probe_for_use(device.index);
        self.register(size, alignment, || {
            ze::Allocation::device(&device.context, device.gpu.raw, size, alignment)
                .map_err(|failure| device.blame(failure))
        })
    }

    /// Allocates host memory, likewise. It is pinned for the driver of device 0; to other drivers it is pageable.
    pub fn alloc_host(&self, size: usize, alignment: usize) -> Result<*mut c_void> {
        let device = self.device(0)?;
        self.register(size, alignment, || {
            ze::Allocation::host(&device.context, size, alignment).map_err(|failure| device.blame(failure))
        })
    }

    /// Frees what this backend allocated. Null is ignored, and any other pointer refused.
    ///
    /// # Safety
    /// Nothing uses the memory any more: no pending copy, and no [`Buffer`].
    pub unsafe fn free(&self, memory: *mut c_void) -> Result<()> {
        refuse_in_forked_child()?;
        let allocation = lock(&self.0.allocations).remove(&(memory as usize));
        if allocation.is_none() && !memory.is_null() {
            let message = format!("{memory:p} was not allocated by this backend, or is already freed");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok(())
    }

    /// A buffer on a device. Its contents are undefined.
    pub fn device_buffer(&self, device: usize, size: usize) -> Result<Buffer> {
        Ok(Buffer::new(self, self.alloc_device(device, size, 0)?, size, Some(device)))
    }

    /// A buffer in pinned host memory, zeroed.
    pub fn host_buffer(&self, size: usize) -> Result<Buffer> {
        let pointer = self.alloc_host(size, 0)?;
        // SAFETY: this is new host memory of that size.
        unsafe { pointer.cast::<u8>().write_bytes(0, size) };
        Ok(Buffer::new(self, pointer, size, None))
    }

    fn register(
        &self,
        size: usize,
        alignment: usize,
        allocate: impl FnOnce() -> Result<ze::Allocation>,
    ) -> Result<*mut c_void> {
        if size == 0 || !(alignment == 0 || alignment.is_power_of_two()) {
            let message = format!(
                "cannot allocate {size} bytes aligned to {alignment}: the size must be above 0, and the alignment 0 or a power of two"
            );
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let allocation = allocate().map_err(|error| error.during(format_args!("allocating {size} bytes")))?;
        let pointer = allocation.pointer();
        lock(&self.0.allocations).insert(pointer as usize, allocation);
        Ok(pointer)
    }
}

/// Memory that knows its size and the copies that use it. Dropping it waits for them, up to the backend's timeout.
#[derive(Debug)]
pub struct Buffer {
    backend: Backend,
    address: usize,
    size: usize,
    /// `None` for pinned memory.
    device: Option<usize>,
    /// `None` once a request has failed with commands that could not be seen to end.
    uses: Mutex<Option<Vec<Event>>>,
}

impl Buffer {
    fn new(backend: &Backend, pointer: *mut c_void, size: usize, device: Option<usize>) -> Self {
        Self { backend: backend.clone(), address: pointer as usize, size, device, uses: Mutex::new(Some(Vec::new())) }
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The first byte, for kernels and for [`Lane::copy_raw`](crate::Lane::copy_raw).
    pub fn pointer(&self) -> *mut c_void {
        self.address as *mut c_void
    }

    /// The contents of a host buffer. Fails while a copy that uses it is pending, and for good after one has failed
    /// in such a way that its [commands may run](Error::commands_may_run).
    pub fn bytes(&mut self) -> Result<&mut [u8]> {
        if self.device.is_some() {
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                "a device buffer cannot be read directly; copy it to a host buffer",
            ));
        }
        self.check_settled()?;
        // SAFETY: it is initialised host memory of this size. No copy uses it, and none can start while it is borrowed.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.pointer().cast(), self.size) })
    }

    fn belongs_to(&self, backend: &Backend) -> bool {
        std::sync::Arc::ptr_eq(&self.backend.0, &backend.0)
    }

    fn note_use(&self, event: &Event) {
        if let Some(events) = &mut *lock(&self.uses) {
            // Pruning only when the list is full, and then leaving as much room again, keeps a long burst linear.
            if events.len() == events.capacity() {
                events.retain(|earlier| !matches!(earlier.is_complete(), Ok(true)));
                events.reserve(events.len());
            }
            events.push(event.clone());
        }
    }

    fn note_untracked_use(&self) {
        *lock(&self.uses) = None;
    }

    fn check_settled(&mut self) -> Result<()> {
        refuse_in_forked_child()?;
        let mut uses = lock(&self.uses);
        let unknown = || Error::new(ErrorKind::Unavailable, "a failed copy may still be using the buffer");
        let events = uses.as_mut().ok_or_else(unknown)?;
        while let Some(event) = events.last() {
            event.wait(Duration::ZERO)?;
            events.pop();
        }
        Ok(())
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let has_ended = |event: &Event| event.see_commands_end(self.backend.0.fleet.settings.timeout);
        // Memory that is still in use stays with the backend, which frees it at its end.
        if refuse_in_forked_child().is_ok() && lock(&self.uses).as_ref().is_some_and(|uses| uses.iter().all(has_ended))
        {
            // SAFETY: no copy uses it, and this buffer is going.
            let _ = unsafe { self.backend.free(self.pointer()) };
        }
    }
}

impl Lane {
    /// Submits a copy between two buffers, to run after the lane's earlier copies and the events in `after`. One that
    /// writes a byte twice, or both reads and writes it, is refused.
    pub fn copy(&self, source: &Buffer, dest: &Buffer, request: &Request, after: &[Event]) -> Result<Event> {
        self.copy_with(source, dest, request, after, Flags::NONE)
    }

    /// Like [`Self::copy`], with flags.
    pub fn copy_with(
        &self,
        source: &Buffer,
        dest: &Buffer,
        request: &Request,
        after: &[Event],
        flags: Flags,
    ) -> Result<Event> {
        let plan = request.check()?;
        for (side, buffer, span) in [("source", source, plan.source_span()), ("destination", dest, plan.dest_span())] {
            if span.end > buffer.size() as u64 {
                let message = format!("the copy reaches byte {} of the {side}, which has {}", span.end, buffer.size());
                return Err(Error::new(ErrorKind::InvalidRequest, message));
            }
            if !buffer.belongs_to(&self.backend) {
                return Err(Error::new(ErrorKind::InvalidRequest, format!("the {side} belongs to another backend")));
            }
        }
        let copy =
            RawCopy { source: source.pointer(), dest: dest.pointer(), request: *request, after, after_native: &[] };
        // The CPU may copy a host buffer if the other is on another device, or if the lane's driver has not pinned it.
        let (Shared { fleet, packing, .. }, sides) = (&*self.backend.0, [source.device, dest.device]);
        let is_far = sides.iter().flatten().any(|&device| device != self.device.index)
            || self.device.gpu.driver != fleet.devices[0].gpu.driver;
        let _turn = (is_far && sides.contains(&None)).then(|| lock(packing));
        // SAFETY: the spans lie within the buffers, which keep their memory and deny access until the copy is done.
        let outcome = catch_unwind(AssertUnwindSafe(|| unsafe { self.submit(&copy, flags, true) }));
        for buffer in [source, dest] {
            match &outcome {
                Ok(Ok(event)) => buffer.note_use(event),
                Ok(Err(error)) if !error.commands_may_run() => {}
                // The program's logger can panic after the append.
                _ => buffer.note_untracked_use(),
            }
        }
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }
}

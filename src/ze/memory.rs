//! Driver allocations, and what the driver knows of a pointer.

use super::{Cause, Context, Device, Failure, Result, loader, log_if_leaked};
use crate::base::lock;
use level_zero_sys::*;
use std::ffi::c_void;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, MutexGuard};

/// No machine has this much memory, and Intel's driver aborts on some larger sizes.
const MAX_BYTES: usize = 1 << 46;

/// Intel's driver imports a peer's allocation inside the first call that names it. If two devices do so at once, one
/// fails, and may close a file of the program's. So each call that may import holds this.
pub fn lock_peer_imports() -> MutexGuard<'static, ()> {
    static IMPORTING: Mutex<()> = Mutex::new(());
    lock(&IMPORTING)
}

/// Where a pointer leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Residence {
    /// Not to an allocation of this context's driver.
    Unknown,
    /// Pinned memory, which every device of the driver reaches.
    Host,
    /// Host memory that the program has registered with the driver, perhaps in pieces.
    Registered,
    /// The owner, and an id that no other allocation has.
    Device(ze_device_handle_t, u64),
    /// Memory that migrates between the host and this device.
    Shared(ze_device_handle_t),
}

impl Context {
    pub fn residence(&self, pointer: *const c_void) -> Result<Residence> {
        let stype = ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES;
        let mut properties = ze_memory_allocation_properties_t { stype, ..Default::default() };
        let mut device = Default::default();
        // SAFETY: the context is live, the outputs are locals, and the driver only looks the pointer up.
        unsafe { call!(zeMemGetAllocProperties(self.raw, pointer, &mut properties, &mut device)) }?;
        Ok(match properties.r#type {
            ZE_MEMORY_TYPE_DEVICE => Residence::Device(device, properties.id),
            ZE_MEMORY_TYPE_SHARED if device != Default::default() => Residence::Shared(device),
            ZE_MEMORY_TYPE_HOST | ZE_MEMORY_TYPE_SHARED => Residence::Host,
            ZE_MEMORY_TYPE_HOST_IMPORTED => Residence::Registered,
            // Release 24.13 knows no type for a block of virtual memory, but does name its device.
            _ if device != Default::default() => Residence::Device(device, properties.id),
            _ => Residence::Unknown,
        })
    }

    /// The addresses of the driver allocation that holds `pointer`.
    pub fn allocation_around(&self, pointer: *const c_void) -> Result<Range<u64>> {
        let (mut base, mut size) = (null_mut(), 0);
        // SAFETY: the context is live, the outputs are locals, and the driver only looks the pointer up.
        unsafe { call!(zeMemGetAddressRange(self.raw, pointer, &mut base, &mut size)) }?;
        Ok(base as u64..base as u64 + size as u64)
    }

    /// Whether the addresses lie in one reservation of virtual memory, which many physical blocks may back.
    pub fn is_reserved(&self, addresses: Range<u64>) -> bool {
        let Some(ask) = loader::api().ok().and_then(|api| api.zeVirtualMemGetAccessAttribute) else { return false };
        let (start, size) = (addresses.start as *const c_void, (addresses.end - addresses.start) as usize);
        // SAFETY: the context is live, the outputs are locals, and the driver only looks the range up.
        unsafe { ask(self.raw, start, size, &mut 0, &mut 0) == ZE_RESULT_SUCCESS }
    }
}

/// Device or pinned host memory.
#[derive(Debug)]
pub struct Allocation {
    pointer: *mut c_void,
    size: usize,
    context: Arc<Context>,
}

// SAFETY: the type never dereferences the pointer, and any thread may free it.
unsafe impl Send for Allocation {}
// SAFETY: shared references only read the fields.
unsafe impl Sync for Allocation {}

impl Allocation {
    pub fn host(context: &Arc<Context>, size: usize, alignment: usize) -> Result<Self> {
        refuse_absurd_size("zeMemAllocHost", size)?;
        let mut relaxed = relaxed_limit();
        let desc = ze_host_mem_alloc_desc_t {
            stype: ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC,
            pNext: chain_if_large(size, &mut relaxed),
            flags: 0,
        };
        let mut pointer = null_mut();
        // SAFETY: the context is live; the descriptors and the output are locals.
        unsafe { call!(zeMemAllocHost(context.raw, &desc, size, alignment, &mut pointer)) }
            .map_err(as_lack_of_memory)?;
        Ok(Self { pointer, size, context: context.clone() })
    }

    pub fn device(context: &Arc<Context>, device: Device, size: usize, alignment: usize) -> Result<Self> {
        refuse_absurd_size("zeMemAllocDevice", size)?;
        let mut relaxed = relaxed_limit();
        let desc = ze_device_mem_alloc_desc_t {
            stype: ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC,
            pNext: chain_if_large(size, &mut relaxed),
            ..Default::default()
        };
        let mut pointer = null_mut();
        // SAFETY: the handles are live; the descriptors and the output are locals.
        unsafe { call!(zeMemAllocDevice(context.raw, &desc, size, alignment, device.0, &mut pointer)) }
            .map_err(as_lack_of_memory)?;
        Ok(Self { pointer, size, context: context.clone() })
    }

    pub fn pointer(&self) -> *mut c_void {
        self.pointer
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// The driver's id for device memory, and 0 for host memory.
    pub fn id(&self) -> Result<u64> {
        Ok(if let Residence::Device(_, id) = self.context.residence(self.pointer)? { id } else { 0 })
    }

    /// Has another device import and map it. Unlike an append, this fails cleanly.
    pub fn try_mapping_on(&self, device: Device) -> Result<()> {
        let _importing = lock_peer_imports();
        // SAFETY: the handles and the allocation are live.
        unsafe {
            call!(zeContextMakeMemoryResident(self.context.raw, device.0, self.pointer, self.size))?;
            // Intel's driver refuses to evict a peer's memory, and lets go of it when it is freed.
            let _ = call!(zeContextEvictMemory(self.context.raw, device.0, self.pointer, self.size));
        }
        Ok(())
    }
}

fn refuse_absurd_size(call: &'static str, size: usize) -> Result<()> {
    if size > MAX_BYTES { Err(Failure { call, cause: Cause::TooLarge }) } else { Ok(()) }
}

/// With the limit lifted, a size is unsupported only if it is more than all the memory there is.
fn as_lack_of_memory(failure: Failure) -> Failure {
    match failure.cause {
        Cause::Result(ZE_RESULT_ERROR_UNSUPPORTED_SIZE) => Failure { cause: Cause::TooLarge, ..failure },
        _ => failure,
    }
}

fn relaxed_limit() -> ze_relaxed_allocation_limits_exp_desc_t {
    ze_relaxed_allocation_limits_exp_desc_t {
        stype: ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC,
        pNext: null_mut(),
        flags: ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE,
    }
}

/// Intel's driver refuses more than `maxMemAllocSize`, under 4 GiB on an Arc, unless the limit is lifted.
fn chain_if_large(size: usize, relaxed: &mut ze_relaxed_allocation_limits_exp_desc_t) -> *mut c_void {
    if size > 1 << 30 { std::ptr::from_mut(relaxed).cast() } else { null_mut() }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: we allocated it in this context, and whoever appends a command keeps its memory (see `List`).
        log_if_leaked(unsafe { call!(zeMemFree(self.context.raw, self.pointer)) });
    }
}

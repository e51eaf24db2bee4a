//! Allocations. Like Intel's driver, it looks them up per driver, so pointers work across contexts.

use crate::entry::{Outcome, enter, misuse};
use crate::mapping::{Mapping, PAGE};
use crate::pointers::{In, Out, extension};
use crate::state::{self, Allocation, Guard, State};
use crate::{access, report, scheduler};
use level_zero_sys::*;
use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How many freed allocations are remembered, to catch their use.
const QUARANTINE: usize = 64;

static NEXT_ID: AtomicU64 = AtomicU64::new(1);

struct Wanted {
    memory_type: u32,
    device: ze_device_handle_t,
    size: usize,
    alignment: usize,
    /// The descriptor's `pNext`.
    extensions: *mut c_void,
}

fn allocate(context: ze_context_handle_t, wanted: Wanted, pointer: Out<usize>) -> Outcome {
    let Wanted { memory_type, device, size, alignment, extensions } = wanted;
    let mut state = state::get();
    let driver = state.contexts.get(context.0)?.driver;
    let device = (device.0 != 0 || memory_type == ZE_MEMORY_TYPE_DEVICE)
        .then(|| state.device_in(context, device))
        .transpose()?;
    if alignment != 0 && !alignment.is_power_of_two() {
        return Err(ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT.into());
    }
    let stype = ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC;
    // SAFETY: the caller built the chain, and the type is the tag's.
    let relaxed = unsafe { extension::<ze_relaxed_allocation_limits_exp_desc_t>(extensions, stype) }.is_some();
    let limit = match device {
        _ if !relaxed => crate::machine::get()?.profile.max_allocation,
        Some(device) => device.memory,
        None => u64::MAX,
    };
    if size == 0 || size as u64 > limit {
        return Err(ZE_RESULT_ERROR_UNSUPPORTED_SIZE.into());
    }
    if let Some(device) = device {
        let on_it =
            state.allocations.values().filter(|other| other.device.is_some_and(|owner| owner.number == device.number));
        let wanted = on_it.map(|other| other.mapping.bytes.len()).sum::<usize>().saturating_add(size);
        if wanted as u64 > device.memory || state.faults.no_device_memory {
            return Err(ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY.into());
        }
    }
    let refused = memory_type == ZE_MEMORY_TYPE_HOST && state.faults.no_host_memory;
    let mapping = Mapping::new(size, alignment).filter(|_| !refused).ok_or(ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY)?;
    pointer.set(mapping.bytes.start)?;
    let (id, importers) = (NEXT_ID.fetch_add(1, Relaxed), Vec::new());
    let allocation = Allocation { id, mapping, memory_type, driver, device, importers, importing: None };
    state.allocations.insert(allocation.mapping.bytes.start, allocation);
    Ok(())
}

fn find(state: &mut State, context: ze_context_handle_t, address: usize) -> Outcome<Option<&Allocation>> {
    let driver = state.contexts.get(context.0)?.driver;
    Ok(state.allocation_at(address).filter(|allocation| allocation.driver == driver))
}

fn free(mut state: Guard, context: ze_context_handle_t, address: usize) -> Outcome {
    let unknown =
        || misuse(ZE_RESULT_ERROR_INVALID_ARGUMENT, format!("{address:#x} is not the start of a live allocation"));
    find(&mut state, context, address)?.ok_or_else(unknown)?;
    state.idle(address, "an allocation is freed")?;
    let mapping = state.allocations.remove(&address).ok_or_else(unknown)?.mapping;
    if !mapping.is_intact() {
        report::complain(format_args!(
            "something wrote beyond the end of an allocation of {} bytes",
            mapping.bytes.len()
        ));
    }
    mapping.decommit();
    state.unflushed.retain(|(_, target, _)| !mapping.bytes.contains(target));
    state.cached.retain(|(_, allocation)| *allocation != address);
    state.freed.push_front(mapping);
    state.freed.truncate(QUARANTINE);
    Ok(())
}

#[unsafe(no_mangle)]
pub extern "C" fn zeMemAllocDevice(
    context: ze_context_handle_t,
    desc: In<ze_device_mem_alloc_desc_t>,
    size: usize,
    alignment: usize,
    device: ze_device_handle_t,
    pointer: Out<usize>,
) -> ze_result_t {
    enter("zeMemAllocDevice", || {
        allocate(
            context,
            Wanted { memory_type: ZE_MEMORY_TYPE_DEVICE, device, size, alignment, extensions: desc.get()?.pNext },
            pointer,
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeMemAllocHost(
    context: ze_context_handle_t,
    desc: In<ze_host_mem_alloc_desc_t>,
    size: usize,
    alignment: usize,
    pointer: Out<usize>,
) -> ze_result_t {
    enter("zeMemAllocHost", || {
        let device = Default::default();
        allocate(
            context,
            Wanted { memory_type: ZE_MEMORY_TYPE_HOST, device, size, alignment, extensions: desc.get()?.pNext },
            pointer,
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeMemAllocShared(
    context: ze_context_handle_t,
    desc: In<ze_device_mem_alloc_desc_t>,
    _host_desc: In<ze_host_mem_alloc_desc_t>,
    size: usize,
    alignment: usize,
    device: ze_device_handle_t,
    pointer: Out<usize>,
) -> ze_result_t {
    enter("zeMemAllocShared", || {
        allocate(
            context,
            Wanted { memory_type: ZE_MEMORY_TYPE_SHARED, device, size, alignment, extensions: desc.get()?.pNext },
            pointer,
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeMemFree(context: ze_context_handle_t, address: usize) -> ze_result_t {
    enter("zeMemFree", || free(state::get(), context, address))
}

/// Whatever the policy, it blocks until no command uses the memory.
#[unsafe(no_mangle)]
pub extern "C" fn zeMemFreeExt(context: ze_context_handle_t, _desc: In<ze_base_desc_t>, address: usize) -> ze_result_t {
    enter("zeMemFreeExt", || {
        free(
            scheduler::wait_until(state::get(), u64::MAX, |state| Ok(!state.uses.contains_key(&address)))?,
            context,
            address,
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeMemGetAllocProperties(
    context: ze_context_handle_t,
    address: usize,
    properties: Out<ze_memory_allocation_properties_t>,
    device: Out<ze_device_handle_t>,
) -> ze_result_t {
    enter("zeMemGetAllocProperties", || {
        let mut state = state::get();
        let imported = state.faults.imported_host;
        let found = find(&mut state, context, address)?;
        device.set_optional(found.and_then(|found| found.device).map(|device| device.handle).unwrap_or_default())?;
        properties.update(|properties| {
            properties.r#type = match found.map_or(ZE_MEMORY_TYPE_UNKNOWN, |found| found.memory_type) {
                ZE_MEMORY_TYPE_HOST if imported => ZE_MEMORY_TYPE_HOST_IMPORTED,
                memory_type => memory_type,
            };
            (properties.id, properties.pageSize) = (found.map_or(0, |found| found.id), PAGE as u64);
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeMemGetAddressRange(
    context: ze_context_handle_t,
    address: usize,
    base: Out<usize>,
    size: Out<usize>,
) -> ze_result_t {
    enter("zeMemGetAddressRange", || {
        let is_old = crate::machine::get()?.profile.is_24_13_or_older();
        let unknown = if is_old { ZE_RESULT_ERROR_UNKNOWN } else { ZE_RESULT_ERROR_ADDRESS_NOT_FOUND };
        let bytes = find(&mut state::get(), context, address)?.ok_or(unknown)?.mapping.bytes.clone();
        base.set_optional(bytes.start).and(size.set_optional(bytes.len()))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeContextMakeMemoryResident(
    context: ze_context_handle_t,
    device: ze_device_handle_t,
    address: usize,
    _size: usize,
) -> ze_result_t {
    enter("zeContextMakeMemoryResident", || {
        let mut state = state::get();
        let device = state.device_in(context, device)?;
        match find(&mut state, context, address)?.map(|allocation| allocation.device) {
            Some(None) => Ok(()),
            Some(Some(owner)) if access::can_import(&state, device, owner)? => Ok(()),
            _ => Err(ZE_RESULT_ERROR_INVALID_ARGUMENT.into()),
        }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeContextEvictMemory(
    context: ze_context_handle_t,
    device: ze_device_handle_t,
    address: usize,
    _size: usize,
) -> ze_result_t {
    enter("zeContextEvictMemory", || {
        let mut state = state::get();
        let device = state.device_in(context, device)?;
        // Like Intel's driver, it does not find a peer's memory here.
        let is_near = |allocation: &&Allocation| allocation.device.is_none_or(|owner| owner.number == device.number);
        find(&mut state, context, address)?.filter(is_near).map(drop).ok_or(ZE_RESULT_ERROR_INVALID_ARGUMENT.into())
    })
}

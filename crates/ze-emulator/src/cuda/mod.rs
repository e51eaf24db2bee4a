//! The CUDA engine: measuring equipment that passes Level Zero calls on to an NVIDIA GPU. All its devices are that GPU.
//!
//! It replaces the entry points that move or order data, and keeps the rest. To stay thin it checks nothing: handles are
//! raw pointers, and every `unsafe` block rests on the caller keeping the specification's rules, which the software
//! engine enforces on the same code.
#![allow(non_snake_case)]

mod compiler;
pub mod driver;
mod kernel;
pub mod translate;

use crate::entry::{Outcome, Refusal, conclude, misuse};
use crate::pointers::{In, Out, extension, name, slice};
use crate::{lock, variable};
use driver::Handle;
use kernel::{Kernel, Module};
use level_zero_sys::*;
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

const WARP: u32 = 32;

/// The size of each allocation, and its device unless it is pinned memory.
static ALLOCATIONS: Mutex<BTreeMap<usize, (usize, Option<ze_device_handle_t>)>> = Mutex::new(BTreeMap::new());

/// Device memory that goes back to CUDA only when an allocation fails. CUDA's free waits for the whole GPU, and holds up
/// the submissions of all emulated devices meanwhile. Intel's driver does neither.
static FREED: Mutex<Vec<Handle>> = Mutex::new(Vec::new());

struct Event {
    cuda: Handle,
    recorded: AtomicBool,
    signalled_by_host: AtomicBool,
}

impl From<String> for Refusal {
    fn from(error: String) -> Self {
        misuse(ZE_RESULT_ERROR_UNKNOWN, error)
    }
}

fn append(
    stream: Handle,
    signal: Option<&Event>,
    waits: &[&Event],
    work: impl FnOnce(&driver::Cuda) -> driver::Result,
) -> Outcome {
    let cuda = driver::get()?;
    // SAFETY: see the module.
    unsafe {
        waits.iter().try_for_each(|event| cuda.make_wait(stream, event.cuda))?;
        work(cuda)?;
        Ok(signal
            .map_or(Ok(()), |event| cuda.record(event.cuda, stream).map(|()| event.recorded.store(true, Relaxed)))?)
    }
}

fn allocate(size: usize, device: Option<ze_device_handle_t>, pointer: Out<usize>) -> Outcome {
    let cuda = driver::get()?;
    let address = cuda.allocate(size, device.is_some()).or_else(|_| {
        // SAFETY: no command has used them since they were freed.
        lock(&FREED).drain(..).try_for_each(|address| unsafe { cuda.free(address, true) })?;
        cuda.allocate(size, device.is_some())
    })?;
    lock(&ALLOCATIONS).insert(address, (size, device));
    pointer.set(address)
}

/// # Safety
/// No command uses the allocation.
unsafe fn free(address: usize) -> Outcome {
    let (_, device) = lock(&ALLOCATIONS).remove(&address).ok_or(ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
    if device.is_some() {
        lock(&FREED).push(address);
        return Ok(());
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { driver::get()?.free(address, false) }?)
}

fn find(address: usize) -> Option<(usize, usize, Option<ze_device_handle_t>)> {
    let (&base, &(size, device)) = lock(&ALLOCATIONS).range(..=address).next_back()?;
    (address - base < size).then_some((base, size, device))
}

fn wait(event: &Event, timeout_ns: u64) -> Outcome {
    let (cuda, start) = (driver::get()?, (timeout_ns > 0).then(Instant::now));
    // SAFETY: see the module.
    let is_done = || unsafe { cuda.query(event.cuda) };
    while !(event.signalled_by_host.load(Relaxed) || (event.recorded.load(Relaxed) && is_done()?)) {
        if start.is_none_or(|start| start.elapsed() > Duration::from_nanos(timeout_ns)) {
            return Err(ZE_RESULT_NOT_READY.into());
        }
    }
    Ok(())
}

macro_rules! entry_points {
    ($($name:ident($($parameter:tt: $type:ty),*) $body:block)*) => {
        /// The engine's own version of an entry point, if the engine is chosen and has one.
        pub(crate) fn replacement(name: &str) -> Option<*const ()> {
            variable("ZE_EMULATOR_ENGINE").filter(|engine| engine.eq_ignore_ascii_case("cuda"))?;
            $(
                #[allow(unused_unsafe, improper_ctypes_definitions)]
                extern "C" fn $name($($parameter: $type),*) -> ze_result_t {
                    // SAFETY: see the module.
                    conclude(stringify!($name), || unsafe { $body })
                }
                if name == stringify!($name) {
                    return Some($name as *const ());
                }
            )*
            None
        }
    };
}

entry_points! {
    zeDeviceGetProperties(device: ze_device_handle_t, properties: Out<ze_device_properties_t>) {
        let gpu = format!("{} (emulated Level Zero, on CUDA)", driver::get()?.name()?);
        crate::api::describe(device, &properties)?;
        properties.update(|properties| (properties.vendorId, properties.deviceId, properties.name) = (0x10de, 0, name(&gpu)))
    }
    zeMemAllocDevice(_: Handle, _: Handle, size: usize, _: usize, device: ze_device_handle_t, pointer: Out<usize>) {
        allocate(size, Some(device), pointer)
    }
    zeMemAllocHost(_: Handle, _: Handle, size: usize, _: usize, pointer: Out<usize>) {
        allocate(size, None, pointer)
    }
    zeMemAllocShared(_: Handle, _: Handle, _: Handle, size: usize, _: usize, _: Handle, pointer: Out<usize>) {
        allocate(size, None, pointer)
    }
    zeMemFree(_: Handle, address: usize) {
        free(address)
    }
    zeMemFreeExt(_: Handle, _: Handle, address: usize) {
        free(address)
    }
    zeContextMakeMemoryResident(_: Handle, _: Handle, _: usize, _: usize) {
        Ok(())
    }
    zeContextEvictMemory(_: Handle, _: Handle, _: usize, _: usize) {
        Ok(())
    }
    zeMemGetAllocProperties(_: Handle, address: usize, properties: Out<ze_memory_allocation_properties_t>, owner: Out<ze_device_handle_t>) {
        let found = find(address).map(|(_, _, device)| device);
        owner.set_optional(found.flatten().unwrap_or_default())?;
        let known = |device: Option<_>| if device.is_some() { ZE_MEMORY_TYPE_DEVICE } else { ZE_MEMORY_TYPE_HOST };
        properties.update(|properties| properties.r#type = found.map_or(ZE_MEMORY_TYPE_UNKNOWN, known))
    }
    zeMemGetAddressRange(_: Handle, address: usize, base: Out<usize>, size: Out<usize>) {
        let found = find(address).ok_or(ZE_RESULT_ERROR_ADDRESS_NOT_FOUND)?;
        base.set_optional(found.0).and(size.set_optional(found.1))
    }
    zeEventCreate(_: Handle, _: Handle, event: Out<*mut Event>) {
        event.set(Box::into_raw(Box::new(Event { cuda: driver::get()?.create_event()?, recorded: false.into(), signalled_by_host: false.into() })))
    }
    zeEventDestroy(event: Box<Event>) {
        Ok(driver::get()?.destroy_event(event.cuda)?)
    }
    zeEventHostReset(event: &Event) {
        event.recorded.store(false, Relaxed);
        event.signalled_by_host.store(false, Relaxed);
        Ok(())
    }
    zeEventHostSignal(event: &Event) {
        event.signalled_by_host.store(true, Relaxed);
        Ok(())
    }
    zeEventQueryStatus(event: &Event) {
        wait(event, 0)
    }
    zeEventHostSynchronize(event: &Event, timeout_ns: u64) {
        wait(event, timeout_ns)
    }
    zeCommandListCreateImmediate(_: Handle, _: Handle, _: Handle, stream: Out<Handle>) {
        stream.set(driver::get()?.create_stream()?)
    }
    zeCommandListDestroy(stream: Handle) {
        Ok(driver::get()?.destroy_stream(stream)?)
    }
    zeCommandListHostSynchronize(stream: Handle, _: u64) {
        Ok(driver::get()?.finish(stream)?)
    }
    zeCommandListAppendWaitOnEvents(stream: Handle, count: u32, waits: In<&Event>) {
        append(stream, None, waits.slice(count as usize)?, |_| Ok(()))
    }
    zeCommandListAppendSignalEvent(stream: Handle, signal: Option<&Event>) {
        append(stream, signal, &[], |_| Ok(()))
    }
    zeCommandListAppendMemoryFill(
        stream: Handle, dest: usize, pattern: In<u8>, pattern_size: usize, size: usize,
        signal: Option<&Event>, count: u32, waits: In<&Event>
    ) {
        let pattern = pattern.slice(pattern_size)?;
        append(stream, signal, waits.slice(count as usize)?, |cuda| cuda.fill(stream, dest, pattern, size))
    }
    zeCommandQueueCreate(_: Handle, _: Handle, _: Handle, _: Handle) {
        Err(String::from("the CUDA engine has only immediate lists; set UR_L0_USE_IMMEDIATE_COMMANDLISTS=1").into())
    }
    zeCommandListAppendBarrier(stream: Handle, signal: Option<&Event>, count: u32, waits: In<&Event>) {
        append(stream, signal, waits.slice(count as usize)?, |_| Ok(()))
    }
    zeCommandListAppendMemoryCopy(
        stream: Handle, dest: usize, source: usize, size: usize, signal: Option<&Event>, count: u32, waits: In<&Event>
    ) {
        append(stream, signal, waits.slice(count as usize)?, |cuda| cuda.copy(stream, source, dest, size))
    }
    zeCommandListAppendMemoryCopyRegion(
        stream: Handle, dest: usize, to: &ze_copy_region_t, dest_row: u32, dest_slice: u32,
        source: usize, from: &ze_copy_region_t, source_row: u32, source_slice: u32,
        signal: Option<&Event>, count: u32, waits: In<&Event>
    ) {
        if [from, to].iter().any(|region| region.originX | region.originY | region.originZ != 0) {
            return Err(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE.into());
        }
        let sides = [(source, [source_row, source_slice]), (dest, [dest_row, dest_slice])];
        append(stream, signal, waits.slice(count as usize)?, |cuda| cuda.copy_region(stream, sides, from))
    }
    zeModuleCreate(_: Handle, _: Handle, desc: &ze_module_desc_t, module: Out<*mut Module>, log: Out<Handle>) {
        log.set_optional(0)?;
        // DPC++ gives the program first, and then its own device libraries.
        let spirv = match extension::<ze_module_program_exp_desc_t>(desc.pNext, ZE_STRUCTURE_TYPE_MODULE_PROGRAM_EXP_DESC) {
            Some(all) => slice(*all.pInputModules, *all.inputSizes)?,
            None => slice(desc.pInputModule, desc.inputSize)?,
        };
        module.set(Box::into_raw(Box::new(Module::new(spirv)?)))
    }
    zeModuleGetNativeBinary(_: Handle, _: Handle, _: Handle) {
        Err(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE.into())
    }
    zeModuleGetProperties(_: Handle, properties: Out<ze_module_properties_t>) {
        properties.update(|properties| properties.flags = 0)
    }
    zeModuleBuildLogDestroy(_: Handle) {
        Ok(())
    }
    zeModuleDestroy(_: Box<Module>) {
        Ok(())
    }
    zeKernelCreate(module: &Module, desc: &ze_kernel_desc_t, kernel: Out<*mut Kernel>) {
        kernel.set(Box::into_raw(Box::new(Kernel::new(module, CStr::from_ptr(desc.pKernelName))?)))
    }
    zeKernelDestroy(_: Box<Kernel>) {
        Ok(())
    }
    zeKernelGetName(kernel: &Kernel, size: Out<usize>, name: Out<u8>) {
        let bytes = kernel.name.as_bytes_with_nul();
        if name.is_null() { size.set(bytes.len()) } else { name.set_all(bytes) }
    }
    zeKernelGetProperties(_: Handle, properties: Out<ze_kernel_properties_t>) {
        properties.update(|properties| {
            let &mut ze_kernel_properties_t { stype, pNext, .. } = properties;
            *properties = ze_kernel_properties_t { stype, pNext, maxSubgroupSize: WARP, maxNumSubgroups: WARP, ..Default::default() };
        })
    }
    zeKernelSuggestGroupSize(_: Handle, range_x: u32, range_y: u32, range_z: u32, x: Out<u32>, y: Out<u32>, z: Out<u32>) {
        let size = kernel::suggest_group_size([range_x, range_y, range_z]);
        x.set(size[0]).and(y.set(size[1])).and(z.set(size[2]))
    }
    zeKernelSetGroupSize(kernel: &mut Kernel, x: u32, y: u32, z: u32) {
        kernel.group_size = [x, y, z];
        Ok(())
    }
    zeKernelSetIndirectAccess(_: Handle, _: u32) {
        Ok(())
    }
    zeKernelSetGlobalOffsetExp(_: Handle, x: u32, y: u32, z: u32) {
        if [x, y, z] == [0; 3] { Ok(()) } else { Err(String::from("the CUDA engine takes no global offset").into()) }
    }
    zeKernelSetArgumentValue(kernel: &mut Kernel, index: u32, size: usize, value: In<u8>) {
        kernel.set_argument(index as usize, size, value.slice(size).ok());
        Ok(())
    }
    zeCommandListAppendLaunchKernel(
        stream: Handle, kernel: &mut Kernel, groups: &ze_group_count_t, signal: Option<&Event>, count: u32, waits: In<&Event>
    ) {
        let groups = [groups.groupCountX, groups.groupCountY, groups.groupCountZ];
        append(stream, signal, waits.slice(count as usize)?, |_| kernel.launch(stream, groups))
    }
}

//! The CUDA engine: measuring equipment that passes the library's Level Zero calls on to an NVIDIA GPU.
//!
//! It replaces the entry points that move or order data, and keeps the rest. To stay thin it checks nothing: handles are
//! raw pointers, and every `unsafe` block rests on the caller keeping the specification's rules, which the software
//! engine enforces on the same code.
#![allow(non_snake_case)]

mod compiler;
pub mod driver;

use crate::entry::{Outcome, Refusal, conclude, misuse};
use crate::pointers::{In, Out, name};
use crate::{lock, variable};
use driver::Handle;
use level_zero_sys::*;
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// CUDA cannot run SPIR-V, so the two modules that it takes are compiled from the same sources instead.
const MODULES: [(&[u8], &str); 2] = [
    (include_bytes!("../../../../src/kernel/copy.spv"), include_str!("../../../../src/kernel/copy.cl")),
    (include_bytes!("../../../cze/src/measure/load.spv"), include_str!("../../../cze/src/measure/load.cl")),
];
const GROUP_SIZE: u32 = 256;

/// The size of each allocation, and its device unless it is pinned memory.
static ALLOCATIONS: Mutex<BTreeMap<usize, (usize, Option<ze_device_handle_t>)>> = Mutex::new(BTreeMap::new());

struct Event {
    cuda: Handle,
    recorded: AtomicBool,
    signalled_by_host: AtomicBool,
}

struct Kernel {
    function: Handle,
    arguments: [Vec<u8>; 4],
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
    let address = driver::get()?.allocate(size, device.is_some())?;
    lock(&ALLOCATIONS).insert(address, (size, device));
    pointer.set(address)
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
    zeMemFree(_: Handle, address: usize) {
        let (_, device) = lock(&ALLOCATIONS).remove(&address).ok_or(ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        Ok(driver::get()?.free(address, device.is_some())?)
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
    zeModuleCreate(_: Handle, _: Handle, desc: &ze_module_desc_t, module: Out<Handle>, log: Out<Handle>) {
        log.set_optional(0)?;
        let given = crate::pointers::slice(desc.pInputModule, desc.inputSize)?;
        let (_, source) = MODULES.iter().find(|(spirv, _)| *spirv == given).ok_or(ZE_RESULT_ERROR_MODULE_BUILD_FAILURE)?;
        let (cuda, source) = (driver::get()?, [include_str!("opencl_on_cuda.h"), source].concat());
        module.set(cuda.load_module(&compiler::to_ptx(&source, &cuda.architecture()?)?)?)
    }
    zeModuleGetNativeBinary(_: Handle, _: Handle, _: Handle) {
        Err(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE.into())
    }
    zeModuleDestroy(module: Handle) {
        Ok(driver::get()?.destroy_module(module)?)
    }
    zeKernelCreate(module: Handle, desc: &ze_kernel_desc_t, kernel: Out<*mut Kernel>) {
        let function = driver::get()?.function(module, CStr::from_ptr(desc.pKernelName))?;
        kernel.set(Box::into_raw(Box::new(Kernel { function, arguments: Default::default() })))
    }
    zeKernelDestroy(_: Box<Kernel>) {
        Ok(())
    }
    zeKernelSuggestGroupSize(_: Handle, _: u32, _: u32, _: u32, x: Out<u32>, y: Out<u32>, z: Out<u32>) {
        x.set(GROUP_SIZE).and(y.set(1)).and(z.set(1))
    }
    zeKernelSetGroupSize(_: Handle, x: u32, y: u32, z: u32) {
        if [x, y, z] == [GROUP_SIZE, 1, 1] { Ok(()) } else { Err(ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION.into()) }
    }
    zeKernelSetArgumentValue(kernel: &mut Kernel, index: u32, size: usize, value: In<u8>) {
        value.slice(size).map(|bytes| bytes.clone_into(&mut kernel.arguments[index as usize]))
    }
    zeCommandListAppendLaunchKernel(
        stream: Handle, kernel: &Kernel, groups: &ze_group_count_t, signal: Option<&Event>, count: u32, waits: In<&Event>
    ) {
        let (grid, arguments) = (&driver::Grid { groups: [groups.groupCountX, 1, 1], group_size: [GROUP_SIZE, 1, 1], local_bytes: 0 }, kernel.arguments.each_ref().map(|bytes| bytes.as_ptr().cast()));
        append(stream, signal, waits.slice(count as usize)?, |cuda| cuda.launch(stream, kernel.function, grid, &arguments))
    }
}

//! Modules and kernels.

use super::device::MAX_GROUP_SIZE;
use crate::entry::{Outcome, count, enter, misuse};
use crate::kernels::{Kernel, Program, Source};
use crate::pointers::{self, In, Out, extension};
use crate::scheduler;
use crate::state::{self, BuildLog};
use level_zero_sys::*;
use std::ffi::c_char;

const SUGGESTED_GROUP_SIZE: u32 = 256;
const SUB_GROUP_SIZE: u32 = 16;

/// A native binary here is this, and then the SPIR-V.
const BINARY_MARK: &[u8] = b"ze-emulator binary\n";

/// # Safety
/// All that the descriptor points to is valid.
unsafe fn sources(desc: &ze_module_desc_t) -> Outcome<Vec<Source>> {
    // SAFETY: the caller's promise; the extension's arrays have `count` entries, and its constants are optional.
    unsafe {
        let source = |bytes, size, constants| Source::new(pointers::slice(bytes, size)?, constants);
        match extension::<ze_module_program_exp_desc_t>(desc.pNext, ZE_STRUCTURE_TYPE_MODULE_PROGRAM_EXP_DESC) {
            None => Ok(vec![source(desc.pInputModule, desc.inputSize, desc.pConstants.as_ref())?]),
            Some(all) => (0..all.count as usize)
                .map(|i| {
                    let constants = if all.pConstants.is_null() { None } else { (*all.pConstants.add(i)).as_ref() };
                    source(*all.pInputModules.add(i), *all.inputSizes.add(i), constants)
                })
                .collect(),
        }
    }
}

/// Answers the two-call idiom for text.
fn give_text(text: &str, size: Out<usize>, buffer: Out<u8>) -> Outcome {
    let room = size.get()?;
    if room > 0 && !buffer.is_null() {
        return buffer.set_all(&[&text.as_bytes()[..text.len().min(room - 1)], &[0]].concat());
    }
    size.set(text.len() + 1)
}

#[unsafe(no_mangle)]
pub extern "C" fn zeModuleCreate(
    context: ze_context_handle_t,
    device: ze_device_handle_t,
    desc: In<ze_module_desc_t>,
    module: Out<ze_module_handle_t>,
    log: Out<ze_module_build_log_handle_t>,
) -> ze_result_t {
    enter("zeModuleCreate", || {
        let desc = desc.get()?;
        state::get().device_in(context, device)?;
        // SAFETY: the caller built the descriptor.
        let sources = unsafe {
            match desc.format {
                ZE_MODULE_FORMAT_IL_SPIRV => sources(&desc).inspect(|_| count("compilations"))?,
                _ => {
                    let spirv = pointers::slice(desc.pInputModule, desc.inputSize)?.strip_prefix(BINARY_MARK);
                    vec![Source::new(spirv.ok_or(ZE_RESULT_ERROR_INVALID_NATIVE_BINARY)?, None)?]
                }
            }
        };
        let refused = state::get().faults.no_compiler;
        let built =
            if refused { Err("the emulator's compiler is switched off".to_owned()) } else { Program::build(sources) };
        built.iter().for_each(|_| scheduler::stop_kernels_at_exit());
        let mut state = state::get();
        if !log.is_null() {
            log.set(ze_module_build_log_handle_t(
                state.logs.insert(BuildLog(built.clone().err().unwrap_or_default())),
            ))?;
        }
        module.set(ze_module_handle_t(state.modules.insert(built.map_err(|_| ZE_RESULT_ERROR_MODULE_BUILD_FAILURE)?)))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeModuleDestroy(module: ze_module_handle_t) -> ze_result_t {
    enter("zeModuleDestroy", || state::get().modules.remove(module.0).map(drop))
}

#[unsafe(no_mangle)]
pub extern "C" fn zeModuleGetNativeBinary(
    module: ze_module_handle_t,
    size: Out<usize>,
    binary: Out<u8>,
) -> ze_result_t {
    enter("zeModuleGetNativeBinary", || {
        let spirv =
            state::get().modules.get(module.0)?.plain_spirv.clone().ok_or(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE)?;
        let bytes = [BINARY_MARK, &spirv].concat();
        if binary.is_null() { size.set(bytes.len()) } else { binary.set_all(&bytes[..bytes.len().min(size.get()?)]) }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeModuleGetKernelNames(
    module: ze_module_handle_t,
    count: Out<u32>,
    names: Out<*const c_char>,
) -> ze_result_t {
    enter("zeModuleGetKernelNames", || {
        names.list(&count, &state::get().modules.get(module.0)?.kernels, |slot, kernel| *slot = kernel.name.as_ptr())
    })
}

/// A module with unresolved imports fails to build here, so none has any.
#[unsafe(no_mangle)]
pub extern "C" fn zeModuleGetProperties(
    module: ze_module_handle_t,
    properties: Out<ze_module_properties_t>,
) -> ze_result_t {
    enter("zeModuleGetProperties", || {
        state::get().modules.get(module.0).and(properties.update(|properties| properties.flags = 0))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeModuleBuildLogGetString(
    log: ze_module_build_log_handle_t,
    size: Out<usize>,
    text: Out<u8>,
) -> ze_result_t {
    enter("zeModuleBuildLogGetString", || give_text(&state::get().logs.get(log.0)?.0, size, text))
}

#[unsafe(no_mangle)]
pub extern "C" fn zeModuleBuildLogDestroy(log: ze_module_build_log_handle_t) -> ze_result_t {
    enter("zeModuleBuildLogDestroy", || state::get().logs.remove(log.0).map(drop))
}

#[unsafe(no_mangle)]
pub extern "C" fn zeKernelCreate(
    module: ze_module_handle_t,
    desc: In<ze_kernel_desc_t>,
    kernel: Out<ze_kernel_handle_t>,
) -> ze_result_t {
    enter("zeKernelCreate", || {
        // SAFETY: the caller built the descriptor.
        let name = unsafe { pointers::string(desc.get()?.pKernelName) };
        let mut state = state::get();
        let created = Kernel::new(state.modules.get(module.0)?, &name).ok_or(ZE_RESULT_ERROR_INVALID_KERNEL_NAME)?;
        kernel.set(ze_kernel_handle_t(state.kernels.insert(created)))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeKernelDestroy(kernel: ze_kernel_handle_t) -> ze_result_t {
    enter("zeKernelDestroy", || {
        let mut state = state::get();
        state.idle(kernel.0, "a kernel is destroyed")?;
        state.kernels.remove(kernel.0).map(drop)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeKernelSetGroupSize(kernel: ze_kernel_handle_t, x: u32, y: u32, z: u32) -> ze_result_t {
    enter("zeKernelSetGroupSize", || {
        if !(1..=MAX_GROUP_SIZE).contains(&x.saturating_mul(y).saturating_mul(z)) {
            return Err(ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION.into());
        }
        state::get().kernels.get(kernel.0).map(|kernel| kernel.group_size = [x, y, z])
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeKernelSuggestGroupSize(
    kernel: ze_kernel_handle_t,
    x: u32,
    y: u32,
    z: u32,
    out_x: Out<u32>,
    out_y: Out<u32>,
    out_z: Out<u32>,
) -> ze_result_t {
    enter("zeKernelSuggestGroupSize", || {
        state::get().kernels.get(kernel.0)?;
        let mut budget = SUGGESTED_GROUP_SIZE;
        [(x, out_x), (y, out_y), (z, out_z)].into_iter().try_for_each(|(extent, out)| {
            let size = (1..=budget.min(extent)).rfind(|size| extent % size == 0).unwrap_or(1);
            budget /= size;
            out.set(size)
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeKernelSetArgumentValue(
    kernel: ze_kernel_handle_t,
    index: u32,
    size: usize,
    value: In<u8>,
) -> ze_result_t {
    enter("zeKernelSetArgumentValue", || {
        let value = (!value.is_null()).then(|| value.slice(size)).transpose()?;
        state::get()
            .kernels
            .get(kernel.0)?
            .set_argument(index as usize, size, value)
            .map_err(|complaint| misuse(ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_INDEX, complaint))
    })
}

/// All memory is resident.
#[unsafe(no_mangle)]
pub extern "C" fn zeKernelSetIndirectAccess(kernel: ze_kernel_handle_t, _flags: u32) -> ze_result_t {
    enter("zeKernelSetIndirectAccess", || state::get().kernels.get(kernel.0).map(drop))
}

#[unsafe(no_mangle)]
pub extern "C" fn zeKernelSetGlobalOffsetExp(kernel: ze_kernel_handle_t, x: u32, y: u32, z: u32) -> ze_result_t {
    enter("zeKernelSetGlobalOffsetExp", || {
        state::get().kernels.get(kernel.0).map(|kernel| kernel.global_offset = [x, y, z])
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeKernelGetProperties(
    kernel: ze_kernel_handle_t,
    properties: Out<ze_kernel_properties_t>,
) -> ze_result_t {
    enter("zeKernelGetProperties", || {
        let arguments = state::get().kernels.get(kernel.0)?.signature().parameters.len() as u32;
        properties.update(|p| {
            *p = ze_kernel_properties_t {
                stype: p.stype,
                pNext: p.pNext,
                numKernelArgs: arguments,
                maxSubgroupSize: SUB_GROUP_SIZE,
                maxNumSubgroups: MAX_GROUP_SIZE / SUB_GROUP_SIZE,
                ..Default::default()
            };
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeKernelGetName(kernel: ze_kernel_handle_t, size: Out<usize>, name: Out<u8>) -> ze_result_t {
    enter("zeKernelGetName", || {
        give_text(&state::get().kernels.get(kernel.0)?.signature().name.to_string_lossy(), size, name)
    })
}

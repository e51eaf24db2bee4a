//! Start-up, drivers and contexts.

use crate::entry::{Outcome, enter};
use crate::pointers::{In, Out, name};
use crate::state::{self, Context};
use crate::{inject, machine, report, variable};
use level_zero_sys::*;
use std::ffi::c_char;
use std::sync::LazyLock;

/// Those without which DPC++ cannot launch with offsets, link modules or use its second adapter.
const EXTENSIONS: [&str; 3] =
    ["ZE_experimental_global_offset", "ZE_experimental_module_program", "ZE_experimental_event_pool_counter_based"];

fn start() -> Outcome<&'static machine::Machine> {
    static FAULTS_UNDERSTOOD: LazyLock<bool> = LazyLock::new(|| {
        let faults = variable("ZE_EMULATOR_FAULTS").unwrap_or_default();
        inject::apply(&faults).inspect_err(|error| report::say(format_args!("{error}"))).is_ok()
    });
    let machine = machine::get()
        .and_then(|machine| FAULTS_UNDERSTOOD.then_some(machine).ok_or(ZE_RESULT_ERROR_UNINITIALIZED.into()))?;
    if state::get().faults.wrong_version { Err(ZE_RESULT_ERROR_UNSUPPORTED_VERSION.into()) } else { Ok(machine) }
}

#[unsafe(no_mangle)]
pub extern "C" fn zeInit(_flags: u32) -> ze_result_t {
    enter("zeInit", || start().map(drop))
}

#[unsafe(no_mangle)]
pub extern "C" fn zeInitDrivers(
    count: Out<u32>,
    drivers: Out<ze_driver_handle_t>,
    desc: In<ze_init_driver_type_desc_t>,
) -> ze_result_t {
    enter("zeInitDrivers", || {
        let machine = start()?;
        if machine.profile.old_driver {
            return Err(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE.into());
        }
        let wanted = desc.get()?.flags & ZE_INIT_DRIVER_TYPE_FLAG_GPU != 0;
        drivers
            .list(&count, &if wanted { machine.driver_handles() } else { Vec::new() }, |slot, driver| *slot = *driver)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeDriverGet(count: Out<u32>, drivers: Out<ze_driver_handle_t>) -> ze_result_t {
    enter("zeDriverGet", || drivers.list(&count, &start()?.driver_handles(), |slot, driver| *slot = *driver))
}

#[unsafe(no_mangle)]
pub extern "C" fn zeDriverGetApiVersion(driver: ze_driver_handle_t, version: Out<u32>) -> ze_result_t {
    enter("zeDriverGetApiVersion", || machine::driver(driver).and(version.set(machine::get()?.profile.api_version())))
}

#[unsafe(no_mangle)]
pub extern "C" fn zeDriverGetProperties(
    driver: ze_driver_handle_t,
    properties: Out<ze_driver_properties_t>,
) -> ze_result_t {
    enter("zeDriverGetProperties", || {
        let (index, version) = (machine::driver(driver)?, machine::get()?.profile.driver_version());
        properties.update(|properties| {
            properties.uuid = *b"ze-emulator\0\0\0\0\0";
            properties.uuid[15] = index as u8;
            properties.driverVersion = version;
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeDriverGetExtensionProperties(
    driver: ze_driver_handle_t,
    count: Out<u32>,
    extensions: Out<ze_driver_extension_properties_t>,
) -> ze_result_t {
    enter("zeDriverGetExtensionProperties", || {
        machine::driver(driver)?;
        let offered = if machine::get()?.profile.old_driver { &EXTENSIONS[..2] } else { &EXTENSIONS };
        extensions
            .list(&count, offered, |slot, extension| (slot.name, slot.version) = (name(extension), api_version(1, 0)))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeDriverGetExtensionFunctionAddress(
    driver: ze_driver_handle_t,
    name: In<c_char>,
    function: Out<*const ()>,
) -> ze_result_t {
    enter("zeDriverGetExtensionFunctionAddress", || {
        machine::driver(driver)?;
        // The CUDA engine keeps its own list of memory.
        let is_software = !machine::get()?.on_cuda;
        if let Some((_, found)) =
            super::HOST_IMPORT_FUNCTIONS.iter().find(|(known, _)| is_software && *known == name.text())
        {
            return function.set(*found);
        }
        if name.text() != "zeIntelGetDriverVersionString" || machine::get()?.profile.is_24_13_or_older() {
            return Err(ZE_RESULT_ERROR_INVALID_ARGUMENT.into());
        }
        function.set(version_string as *const ())
    })
}

/// Like Intel's, it writes no terminator.
extern "C" fn version_string(_driver: ze_driver_handle_t, text: Out<u8>, size: Out<usize>) -> ze_result_t {
    enter("zeIntelGetDriverVersionString", || {
        let version = machine::get()?.profile.version_string();
        match size.get()? {
            0 => size.set(version.len()),
            room => text.set_all(&version.as_bytes()[..room.min(version.len())]),
        }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeDriverGetLastErrorDescription(
    _driver: ze_driver_handle_t,
    text: Out<*const c_char>,
) -> ze_result_t {
    enter("zeDriverGetLastErrorDescription", || text.set(c"see the emulator's report on standard error".as_ptr()))
}

#[unsafe(no_mangle)]
pub extern "C" fn zeContextCreate(
    driver: ze_driver_handle_t,
    desc: In<ze_context_desc_t>,
    context: Out<ze_context_handle_t>,
) -> ze_result_t {
    enter("zeContextCreate", || {
        let driver = desc.get().and(machine::driver(driver))?;
        context.set(ze_context_handle_t(state::get().contexts.insert(Context { driver })))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeContextDestroy(context: ze_context_handle_t) -> ze_result_t {
    enter("zeContextDestroy", || state::get().contexts.remove(context.0).map(drop))
}

/// Like Intel's, it does not notice a lost device.
#[unsafe(no_mangle)]
pub extern "C" fn zeContextGetStatus(context: ze_context_handle_t) -> ze_result_t {
    enter("zeContextGetStatus", || state::get().contexts.get(context.0).map(drop))
}

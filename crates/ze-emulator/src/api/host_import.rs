//! Intel's extension that makes ordinary host memory known to the driver.

use crate::entry::{Outcome, enter, misuse};
use crate::pointers::Out;
use crate::state::{self, HostImport};
use crate::{machine, report};
use level_zero_sys::*;

pub const HOST_IMPORT_FUNCTIONS: [(&str, *const ()); 3] = [
    ("zexDriverImportExternalPointer", import as *const ()),
    ("zexDriverReleaseImportedPointer", release as *const ()),
    ("zexDriverGetHostPointerBaseAddress", base_address as *const ()),
];

extern "C" fn import(driver: ze_driver_handle_t, start: usize, size: usize) -> ze_result_t {
    enter("zexDriverImportExternalPointer", || {
        let (driver, mut state) = (machine::driver(driver)?, state::get());
        if start == 0 || size == 0 {
            return Err(ZE_RESULT_ERROR_INVALID_ARGUMENT.into());
        }
        if state.faults.no_host_imports {
            return Err(ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY.into());
        }
        match [start, start + size - 1].map(|address| state.host_import_at(driver, address)) {
            [None, None] => {}
            [first, last] if first == last => return Ok(()),
            _ => return Err(ZE_RESULT_ERROR_OVERLAPPING_REGIONS.into()),
        }
        if state.host_imports.range(start..start + size).next().is_some() {
            report::complain(format_args!(
                "an import encloses another, and Intel's driver then finds only a part of it"
            ));
        }
        state.host_imports.insert(start, HostImport { size, driver });
        Ok(())
    })
}

fn start_of(driver: ze_driver_handle_t, address: usize) -> Outcome<usize> {
    let import = state::get().host_import_at(machine::driver(driver)?, address);
    import.map(|import| import.start).ok_or(ZE_RESULT_ERROR_INVALID_ARGUMENT.into())
}

extern "C" fn release(driver: ze_driver_handle_t, address: usize) -> ze_result_t {
    enter("zexDriverReleaseImportedPointer", || {
        let start = start_of(driver, address)
            .map_err(|_| misuse(ZE_RESULT_ERROR_INVALID_ARGUMENT, format!("{address:#x} is not imported")))?;
        let mut state = state::get();
        state.idle(start, "an import is released")?;
        state.host_imports.remove(&start);
        Ok(())
    })
}

extern "C" fn base_address(driver: ze_driver_handle_t, address: usize, base: Out<usize>) -> ze_result_t {
    enter("zexDriverGetHostPointerBaseAddress", || base.set(start_of(driver, address)?))
}

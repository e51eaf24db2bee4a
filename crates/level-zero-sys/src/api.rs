//! The loader's functions, looked up at run time.

use crate::*;
use std::ffi::{OsStr, c_char, c_void};

pub use libloading::Error as LoadError;

/// The loader's versioned name. The unversioned one exists only where development files are installed.
pub const LOADER_NAME: &str = "libze_loader.so.1";

macro_rules! api {
    (
        required { $($name:ident($($arg:ty),*);)* }
        optional { $($optional:ident($($optional_arg:ty),*) -> $optional_result:ty;)* }
    ) => {
        /// The functions that every loader has, each with its number of parameters.
        pub const FUNCTIONS: &[(&str, usize)] = &[$((stringify!($name), [$(stringify!($arg)),*].len())),*];

        /// A loader and its functions. Those that older loaders lack are options.
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($arg),*) -> ze_result_t,)*
            $(pub $optional: Option<unsafe extern "C" fn($($optional_arg),*) -> $optional_result>,)*
            _library: libloading::Library,
        }

        impl Api {
            /// Opens a loader by name or path.
            ///
            /// # Safety
            /// The library's initialisers run, and its `ze*` symbols must be the Level Zero functions of those names.
            pub unsafe fn open(library: &OsStr) -> Result<Self, LoadError> {
                // SAFETY: the caller vouches for the library, which stays loaded as long as the pointers exist.
                unsafe {
                    let library = libloading::Library::new(library)?;
                    Ok(Self {
                        $($name: *library.get(stringify!($name).as_bytes())?,)*
                        $($optional: library.get(stringify!($optional).as_bytes()).ok().map(|symbol| *symbol),)*
                        _library: library,
                    })
                }
            }
        }
    };
}

/// One entry of `zelLoaderGetVersions`, from `ze_loader.h`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct zel_component_version_t {
    pub component_name: [c_char; 64],
    pub spec_version: u32,
    pub component_lib_version: [i32; 3],
}

type Context = ze_context_handle_t;
type Device = ze_device_handle_t;
type Driver = ze_driver_handle_t;
type Event = ze_event_handle_t;
type Kernel = ze_kernel_handle_t;
type List = ze_command_list_handle_t;
type Log = ze_module_build_log_handle_t;
type Pool = ze_event_pool_handle_t;

api! {
    required {
        zeInit(u32);
        zeDriverGet(*mut u32, *mut Driver);
        zeDriverGetApiVersion(Driver, *mut u32);
        zeDriverGetProperties(Driver, *mut ze_driver_properties_t);
        zeDriverGetExtensionFunctionAddress(Driver, *const c_char, *mut *mut c_void);
        zeDeviceGet(Driver, *mut u32, *mut Device);
        zeDeviceGetSubDevices(Device, *mut u32, *mut Device);
        zeDeviceGetProperties(Device, *mut ze_device_properties_t);
        zeDeviceGetComputeProperties(Device, *mut ze_device_compute_properties_t);
        zeDeviceGetModuleProperties(Device, *mut ze_device_module_properties_t);
        zeDeviceGetCommandQueueGroupProperties(Device, *mut u32, *mut ze_command_queue_group_properties_t);
        zeDeviceGetMemoryProperties(Device, *mut u32, *mut ze_device_memory_properties_t);
        zeDeviceCanAccessPeer(Device, Device, *mut u8);
        zeDeviceGetStatus(Device);
        zeContextCreate(Driver, *const ze_context_desc_t, *mut Context);
        zeContextDestroy(Context);
        zeContextMakeMemoryResident(Context, Device, *mut c_void, usize);
        zeContextEvictMemory(Context, Device, *mut c_void, usize);
        zeCommandListCreate(Context, Device, *const ze_command_list_desc_t, *mut List);
        zeCommandListCreateImmediate(Context, Device, *const ze_command_queue_desc_t, *mut List);
        zeCommandListDestroy(List);
        zeCommandListAppendBarrier(List, Event, u32, *const Event);
        zeCommandListAppendSignalEvent(List, Event);
        zeCommandListAppendWaitOnEvents(List, u32, *const Event);
        zeCommandListAppendMemoryCopy(List, *mut c_void, *const c_void, usize, Event, u32, *const Event);
        zeCommandListAppendMemoryCopyRegion(
            List, *mut c_void, *const ze_copy_region_t, u32, u32, *const c_void, *const ze_copy_region_t, u32, u32,
            Event, u32, *const Event
        );
        zeCommandListAppendLaunchKernel(List, Kernel, *const ze_group_count_t, Event, u32, *const Event);
        zeEventPoolCreate(Context, *const ze_event_pool_desc_t, u32, *const Device, *mut Pool);
        zeEventPoolDestroy(Pool);
        zeEventCreate(Pool, *const ze_event_desc_t, *mut Event);
        zeEventDestroy(Event);
        zeEventHostSignal(Event);
        zeEventHostSynchronize(Event, u64);
        zeEventQueryStatus(Event);
        zeEventHostReset(Event);
        zeEventQueryKernelTimestamp(Event, *mut ze_kernel_timestamp_result_t);
        zeMemAllocDevice(Context, *const ze_device_mem_alloc_desc_t, usize, usize, Device, *mut *mut c_void);
        zeMemAllocHost(Context, *const ze_host_mem_alloc_desc_t, usize, usize, *mut *mut c_void);
        zeMemAllocShared(
            Context, *const ze_device_mem_alloc_desc_t, *const ze_host_mem_alloc_desc_t, usize, usize, Device,
            *mut *mut c_void
        );
        zeMemFree(Context, *mut c_void);
        zeMemGetAllocProperties(Context, *const c_void, *mut ze_memory_allocation_properties_t, *mut Device);
        zeMemGetAddressRange(Context, *const c_void, *mut *mut c_void, *mut usize);
        zeModuleCreate(Context, Device, *const ze_module_desc_t, *mut ze_module_handle_t, *mut Log);
        zeModuleGetNativeBinary(ze_module_handle_t, *mut usize, *mut u8);
        zeModuleDestroy(ze_module_handle_t);
        zeModuleBuildLogGetString(Log, *mut usize, *mut c_char);
        zeModuleBuildLogDestroy(Log);
        zeKernelCreate(ze_module_handle_t, *const ze_kernel_desc_t, *mut Kernel);
        zeKernelDestroy(Kernel);
        zeKernelSuggestGroupSize(Kernel, u32, u32, u32, *mut u32, *mut u32, *mut u32);
        zeKernelSetGroupSize(Kernel, u32, u32, u32);
        zeKernelSetArgumentValue(Kernel, u32, usize, *const c_void);
    }
    optional {
        zeInitDrivers(*mut u32, *mut Driver, *mut ze_init_driver_type_desc_t) -> ze_result_t;
        zeCommandListHostSynchronize(List, u64) -> ze_result_t;
        zeVirtualMemGetAccessAttribute(Context, *const c_void, usize, *mut u32, *mut usize) -> ze_result_t;
        zeEventGetCounterBasedFlags(Event, *mut u32) -> ze_result_t;
        zeDevicePciGetPropertiesExt(Device, *mut ze_pci_ext_properties_t) -> ze_result_t;
        zelLoaderTranslateHandle(u32, Driver, *mut Driver) -> ze_result_t;
        zelLoaderGetVersions(*mut usize, *mut zel_component_version_t) -> ze_result_t;
        zelCheckIsLoaderInTearDown() -> bool;
    }
}

//! Handles and structures.

use std::ffi::{c_char, c_void};

macro_rules! handles {
    ($($name:ident)*) => {$(
        /// An opaque handle. It is only ever passed back to the driver, so it is held as a number. Zero is null.
        #[repr(transparent)]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $name(pub usize);
    )*};
}

handles! {
    ze_driver_handle_t ze_device_handle_t ze_context_handle_t ze_command_queue_handle_t ze_command_list_handle_t
    ze_fence_handle_t ze_event_pool_handle_t ze_event_handle_t ze_module_handle_t ze_module_build_log_handle_t
    ze_kernel_handle_t
}

/// The size and field offsets of one structure, as Rust lays it out.
pub struct StructLayout {
    pub name: &'static str,
    pub size: usize,
    pub fields: &'static [(&'static str, usize)],
}

/// Declares the structures, zeroed by default, and a table of their layouts.
macro_rules! structures {
    ($table:ident: $($name:ident { $($field:ident: $type:ty,)* })*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy, Debug)]
            pub struct $name { $(pub $field: $type),* }

            impl Default for $name {
                #[inline]
                fn default() -> Self {
                    // SAFETY: every field is an integer, a raw pointer or an aggregate of those; zero is valid for all.
                    unsafe { std::mem::zeroed() }
                }
            }
        )*
        pub const $table: &[StructLayout] = &[$(StructLayout {
            name: stringify!($name),
            size: size_of::<$name>(),
            fields: &[$((stringify!($field), std::mem::offset_of!($name, $field))),*],
        }),*];
    };
}

structures! { STRUCTURES:
    ze_base_desc_t {
        stype: u32, pNext: *mut c_void,
    }
    ze_driver_properties_t {
        stype: u32, pNext: *mut c_void, uuid: [u8; 16], driverVersion: u32,
    }
    ze_driver_extension_properties_t {
        name: [c_char; 256], version: u32,
    }
    ze_device_properties_t {
        stype: u32, pNext: *mut c_void, r#type: u32, vendorId: u32, deviceId: u32, flags: u32, subdeviceId: u32,
        coreClockRate: u32, maxMemAllocSize: u64, maxHardwareContexts: u32, maxCommandQueuePriority: u32,
        numThreadsPerEU: u32, physicalEUSimdWidth: u32, numEUsPerSubslice: u32, numSubslicesPerSlice: u32,
        numSlices: u32, timerResolution: u64, timestampValidBits: u32, kernelTimestampValidBits: u32, uuid: [u8; 16],
        name: [c_char; 256],
    }
    ze_device_compute_properties_t {
        stype: u32, pNext: *mut c_void, maxTotalGroupSize: u32, maxGroupSizeX: u32, maxGroupSizeY: u32,
        maxGroupSizeZ: u32, maxGroupCountX: u32, maxGroupCountY: u32, maxGroupCountZ: u32, maxSharedLocalMemory: u32,
        numSubGroupSizes: u32, subGroupSizes: [u32; 8],
    }
    ze_device_module_properties_t {
        stype: u32, pNext: *mut c_void, spirvVersionSupported: u32, flags: u32, fp16flags: u32, fp32flags: u32,
        fp64flags: u32, maxArgumentsSize: u32, printfBufferSize: u32, nativeKernelSupported: [u8; 16],
    }
    ze_command_queue_group_properties_t {
        stype: u32, pNext: *mut c_void, flags: u32, maxMemoryFillPatternSize: usize, numQueues: u32,
    }
    ze_device_memory_properties_t {
        stype: u32, pNext: *mut c_void, flags: u32, maxClockRate: u32, maxBusWidth: u32, totalSize: u64,
        name: [c_char; 256],
    }
    ze_device_memory_access_properties_t {
        stype: u32, pNext: *mut c_void, hostAllocCapabilities: u32, deviceAllocCapabilities: u32,
        sharedSingleDeviceAllocCapabilities: u32, sharedCrossDeviceAllocCapabilities: u32,
        sharedSystemAllocCapabilities: u32,
    }
    ze_device_cache_properties_t {
        stype: u32, pNext: *mut c_void, flags: u32, cacheSize: usize,
    }
    ze_device_p2p_properties_t {
        stype: u32, pNext: *mut c_void, flags: u32,
    }
    ze_pci_ext_properties_t {
        stype: u32, pNext: *mut c_void, address: [u32; 4], maxSpeed: [u64; 2],
    }
    ze_context_desc_t {
        stype: u32, pNext: *mut c_void, flags: u32,
    }
    ze_command_queue_desc_t {
        stype: u32, pNext: *mut c_void, ordinal: u32, index: u32, flags: u32, mode: u32, priority: u32,
    }
    ze_command_list_desc_t {
        stype: u32, pNext: *mut c_void, commandQueueGroupOrdinal: u32, flags: u32,
    }
    ze_copy_region_t {
        originX: u32, originY: u32, originZ: u32, width: u32, height: u32, depth: u32,
    }
    ze_event_pool_desc_t {
        stype: u32, pNext: *mut c_void, flags: u32, count: u32,
    }
    ze_event_desc_t {
        stype: u32, pNext: *mut c_void, index: u32, signal: u32, wait: u32,
    }
    ze_fence_desc_t {
        stype: u32, pNext: *mut c_void, flags: u32,
    }
    ze_kernel_timestamp_data_t {
        kernelStart: u64, kernelEnd: u64,
    }
    ze_kernel_timestamp_result_t {
        global: ze_kernel_timestamp_data_t, context: ze_kernel_timestamp_data_t,
    }
    ze_device_mem_alloc_desc_t {
        stype: u32, pNext: *mut c_void, flags: u32, ordinal: u32,
    }
    ze_host_mem_alloc_desc_t {
        stype: u32, pNext: *mut c_void, flags: u32,
    }
    ze_relaxed_allocation_limits_exp_desc_t {
        stype: u32, pNext: *mut c_void, flags: u32,
    }
    ze_memory_allocation_properties_t {
        stype: u32, pNext: *mut c_void, r#type: u32, id: u64, pageSize: u64,
    }
    ze_module_constants_t {
        numConstants: u32, pConstantIds: *const u32, pConstantValues: *const *const c_void,
    }
    ze_module_desc_t {
        stype: u32, pNext: *mut c_void, format: u32, inputSize: usize, pInputModule: *const u8,
        pBuildFlags: *const c_char, pConstants: *const ze_module_constants_t,
    }
    ze_module_program_exp_desc_t {
        stype: u32, pNext: *mut c_void, count: u32, inputSizes: *const usize, pInputModules: *const *const u8,
        pBuildFlags: *const *const c_char, pConstants: *const *const ze_module_constants_t,
    }
    ze_module_properties_t {
        stype: u32, pNext: *mut c_void, flags: u32,
    }
    ze_kernel_desc_t {
        stype: u32, pNext: *mut c_void, flags: u32, pKernelName: *const c_char,
    }
    ze_kernel_properties_t {
        stype: u32, pNext: *mut c_void, numKernelArgs: u32, requiredGroupSizeX: u32, requiredGroupSizeY: u32,
        requiredGroupSizeZ: u32, requiredNumSubGroups: u32, requiredSubgroupSize: u32, maxSubgroupSize: u32,
        maxNumSubgroups: u32, localMemSize: u32, privateMemSize: u32, spillMemSize: u32, uuid: [u8; 32],
    }
    ze_group_count_t {
        groupCountX: u32, groupCountY: u32, groupCountZ: u32,
    }
}

structures! { STRUCTURES_AFTER_1_4:
    ze_init_driver_type_desc_t {
        stype: u32, pNext: *mut c_void, flags: u32,
    }
    ze_device_ip_version_ext_t {
        stype: u32, pNext: *mut c_void, ipVersion: u32,
    }
}

/// Reads one of the fixed-size, NUL-terminated names that the structures hold.
pub fn name_to_string(name: &[c_char]) -> String {
    let bytes: Vec<u8> = name.iter().take_while(|&&c| c != 0).map(|&c| c as u8).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}

//! The tables through which Intel's loader finds the entry points.
#![allow(non_snake_case)]

use crate::api::*;
use level_zero_sys::{ZE_RESULT_ERROR_INVALID_NULL_POINTER, ZE_RESULT_SUCCESS, api_version, ze_result_t};

/// A table's name in `ze_ddi.h`, and its entries: index, function, and the minor API version that brought it.
pub type Table = (&'static str, &'static [(usize, &'static str, u32)]);

macro_rules! tables {
    ($($getter:ident($table:literal) { $($index:literal $function:ident $(since $minor:literal)?,)* })*) => {
        /// Every table that has entries, for the `ddi_check` example.
        pub const TABLES: &[Table] = &[$(($table, &[$(($index, stringify!($function), 0 $(+ $minor)?)),*])),*];
        $(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $getter(version: u32, table: *mut *const ()) -> ze_result_t {
                if table.is_null() {
                    return ZE_RESULT_ERROR_INVALID_NULL_POINTER;
                }
                $(if version >= api_version(1, 0 $(+ $minor)?) {
                    let function = $function as *const ();
                    #[cfg(feature = "cuda")]
                    let function = crate::cuda::replacement(stringify!($function)).unwrap_or(function);
                    // SAFETY: the loader passes the table of its version, which has this entry.
                    unsafe { table.add($index).write(function) };
                })*
                ZE_RESULT_SUCCESS
            }
        )*
    };
}

tables! {
    zeGetGlobalProcAddrTable("global") {
        0 zeInit, 1 zeInitDrivers since 10,
    }
    zeGetDriverProcAddrTable("driver") {
        0 zeDriverGet, 1 zeDriverGetApiVersion, 2 zeDriverGetProperties, 4 zeDriverGetExtensionProperties,
        5 zeDriverGetExtensionFunctionAddress since 1, 6 zeDriverGetLastErrorDescription since 6,
    }
    zeGetDeviceProcAddrTable("device") {
        0 zeDeviceGet, 1 zeDeviceGetSubDevices, 2 zeDeviceGetProperties, 3 zeDeviceGetComputeProperties,
        4 zeDeviceGetModuleProperties, 5 zeDeviceGetCommandQueueGroupProperties, 6 zeDeviceGetMemoryProperties,
        7 zeDeviceGetMemoryAccessProperties, 8 zeDeviceGetCacheProperties, 9 zeDeviceGetImageProperties,
        11 zeDeviceGetP2PProperties, 12 zeDeviceCanAccessPeer, 13 zeDeviceGetStatus,
        14 zeDeviceGetGlobalTimestamps since 1, 17 zeDevicePciGetPropertiesExt since 3, 18 zeDeviceGetRootDevice since 7,
    }
    zeGetContextProcAddrTable("context") {
        0 zeContextCreate, 1 zeContextDestroy, 2 zeContextGetStatus, 4 zeContextMakeMemoryResident,
        5 zeContextEvictMemory,
    }
    zeGetCommandQueueProcAddrTable("command_queue") {
        0 zeCommandQueueCreate, 1 zeCommandQueueDestroy, 2 zeCommandQueueExecuteCommandLists,
        3 zeCommandQueueSynchronize,
    }
    zeGetCommandListProcAddrTable("command_list") {
        0 zeCommandListCreate, 1 zeCommandListCreateImmediate, 2 zeCommandListDestroy, 3 zeCommandListClose,
        4 zeCommandListReset, 5 zeCommandListAppendWriteGlobalTimestamp, 6 zeCommandListAppendBarrier,
        8 zeCommandListAppendMemoryCopy, 9 zeCommandListAppendMemoryFill, 10 zeCommandListAppendMemoryCopyRegion,
        16 zeCommandListAppendMemoryPrefetch, 17 zeCommandListAppendMemAdvise, 18 zeCommandListAppendSignalEvent,
        19 zeCommandListAppendWaitOnEvents, 20 zeCommandListAppendEventReset, 22 zeCommandListAppendLaunchKernel,
        28 zeCommandListHostSynchronize since 6,
    }
    zeGetFenceProcAddrTable("fence") {
        0 zeFenceCreate, 1 zeFenceDestroy, 2 zeFenceHostSynchronize, 3 zeFenceQueryStatus, 4 zeFenceReset,
    }
    zeGetEventPoolProcAddrTable("event_pool") {
        0 zeEventPoolCreate, 1 zeEventPoolDestroy,
    }
    zeGetEventProcAddrTable("event") {
        0 zeEventCreate, 1 zeEventDestroy, 2 zeEventHostSignal, 3 zeEventHostSynchronize, 4 zeEventQueryStatus,
        5 zeEventHostReset, 6 zeEventQueryKernelTimestamp,
    }
    zeGetMemProcAddrTable("mem") {
        0 zeMemAllocShared, 1 zeMemAllocDevice, 2 zeMemAllocHost, 3 zeMemFree, 4 zeMemGetAllocProperties,
        5 zeMemGetAddressRange, 9 zeMemFreeExt since 3,
    }
    zeGetModuleProcAddrTable("module") {
        0 zeModuleCreate, 1 zeModuleDestroy, 3 zeModuleGetNativeBinary, 5 zeModuleGetKernelNames, 6 zeModuleGetProperties,
    }
    zeGetModuleBuildLogProcAddrTable("module_build_log") {
        0 zeModuleBuildLogDestroy, 1 zeModuleBuildLogGetString,
    }
    zeGetKernelProcAddrTable("kernel") {
        0 zeKernelCreate, 1 zeKernelDestroy, 3 zeKernelSetGroupSize, 4 zeKernelSuggestGroupSize,
        6 zeKernelSetArgumentValue, 7 zeKernelSetIndirectAccess, 10 zeKernelGetProperties, 11 zeKernelGetName,
    }
    zeGetKernelExpProcAddrTable("kernel_exp") {
        0 zeKernelSetGlobalOffsetExp since 1,
    }
}

macro_rules! empty_tables {
    ($($getter:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $getter(_version: u32, _table: *mut *const ()) -> ze_result_t {
            ZE_RESULT_SUCCESS
        }
    )*};
}

// Older loaders drop a driver that lacks any of these.
empty_tables! {
    zeGetDeviceExpProcAddrTable zeGetEventExpProcAddrTable zeGetFabricEdgeExpProcAddrTable
    zeGetFabricVertexExpProcAddrTable zeGetImageExpProcAddrTable zeGetImageProcAddrTable zeGetPhysicalMemProcAddrTable
    zeGetSamplerProcAddrTable zeGetVirtualMemProcAddrTable zesGetDeviceProcAddrTable zesGetDiagnosticsProcAddrTable
    zesGetDriverProcAddrTable zesGetEngineProcAddrTable zesGetFabricPortProcAddrTable zesGetFanProcAddrTable
    zesGetFirmwareProcAddrTable zesGetFrequencyProcAddrTable zesGetLedProcAddrTable zesGetMemoryProcAddrTable
    zesGetPerformanceFactorProcAddrTable zesGetPowerProcAddrTable zesGetPsuProcAddrTable zesGetRasProcAddrTable
    zesGetSchedulerProcAddrTable zesGetStandbyProcAddrTable zesGetTemperatureProcAddrTable
    zetGetCommandListProcAddrTable zetGetContextProcAddrTable zetGetDebugProcAddrTable zetGetDeviceProcAddrTable
    zetGetKernelProcAddrTable zetGetMetricGroupExpProcAddrTable zetGetMetricGroupProcAddrTable
    zetGetMetricProcAddrTable zetGetMetricQueryPoolProcAddrTable zetGetMetricQueryProcAddrTable
    zetGetMetricStreamerProcAddrTable zetGetModuleProcAddrTable zetGetTracerExpProcAddrTable
}

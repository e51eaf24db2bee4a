//! Drivers, devices and contexts.

use super::{Cause, Failure, Result, enumerate, loader, log_if_leaked};
use level_zero_sys::*;
use std::sync::Arc;

/// A driver that the loader listed. It lives as long as the loader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Driver(ze_driver_handle_t);

impl Driver {
    /// Every GPU driver. Old loaders have only `zeInit`, and new drivers may answer only `zeInitDrivers`.
    pub fn all() -> Result<Vec<Self>> {
        let blank = ze_driver_handle_t::default();
        // SAFETY: `enumerate` passes a count and either null or that many items.
        let classic = unsafe {
            call!(zeInit(ZE_INIT_FLAG_GPU_ONLY))
                .and_then(|()| enumerate(blank, |count, drivers| call!(zeDriverGet(count, drivers))))
        };
        let modern = loader::api().ok().and_then(|api| api.zeInitDrivers).and_then(|init_drivers| {
            let mut wanted = ze_init_driver_type_desc_t {
                stype: ZE_STRUCTURE_TYPE_INIT_DRIVER_TYPE_DESC,
                flags: ZE_INIT_DRIVER_TYPE_FLAG_GPU,
                ..Default::default()
            };
            // SAFETY: as above, and the descriptor outlives the call.
            let query = |count, drivers| match unsafe { init_drivers(count, drivers, &mut wanted) } {
                ZE_RESULT_SUCCESS => Ok(()),
                result => Err(Failure { call: "zeInitDrivers", cause: Cause::Result(result) }),
            };
            enumerate(blank, query).ok().filter(|drivers| !drivers.is_empty())
        });
        let mut drivers = if modern.is_some() { classic.unwrap_or_default() } else { classic? };
        for driver in modern.into_iter().flatten() {
            if !drivers.contains(&driver) {
                drivers.push(driver);
            }
        }
        Ok(drivers.into_iter().map(Self).collect())
    }

    pub fn api_version(self) -> Result<u32> {
        let mut version = 0;
        // SAFETY: the handle is live and the output is a local.
        unsafe { call!(zeDriverGetApiVersion(self.0, &mut version)) }.map(|()| version)
    }

    pub fn version(self) -> Result<u32> {
        let mut properties =
            ze_driver_properties_t { stype: ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES, ..Default::default() };
        // SAFETY: the handle is live and the output is a local.
        unsafe { call!(zeDriverGetProperties(self.0, &mut properties)) }.map(|()| properties.driverVersion)
    }

    /// The version that Intel's releases go by. Drivers tell it from release 24.26 on.
    pub fn full_version(self) -> Option<String> {
        type Ask = unsafe extern "C" fn(ze_driver_handle_t, *mut u8, *mut usize) -> ze_result_t;
        let (name, mut function, mut text) = (c"zeIntelGetDriverVersionString", std::ptr::null_mut(), [0u8; 64]);
        // SAFETY: the handle is live. The function has this type, and writes no more than it is told to.
        let result = unsafe {
            call!(zeDriverGetExtensionFunctionAddress(self.0, name.as_ptr(), &mut function)).ok()?;
            let ask = std::mem::transmute::<*mut std::ffi::c_void, Option<Ask>>(function)?;
            ask(loader::drivers_own(self.0), text.as_mut_ptr(), &mut (text.len() - 1))
        };
        (result == ZE_RESULT_SUCCESS).then(|| name_to_string(&text.map(|byte| byte as _)))
    }

    pub fn devices(self) -> Result<Vec<Device>> {
        // SAFETY: the handle is live, and `enumerate` passes a count and either null or that many items.
        let query = |count, devices| unsafe { call!(zeDeviceGet(self.0, count, devices)) };
        Ok(enumerate(Default::default(), query)?.into_iter().map(Device).collect())
    }

    pub fn create_context(self) -> Result<Arc<Context>> {
        let desc = ze_context_desc_t { stype: ZE_STRUCTURE_TYPE_CONTEXT_DESC, ..Default::default() };
        let mut raw = Default::default();
        // SAFETY: the handle is live; the descriptor and the output are locals.
        unsafe { call!(zeContextCreate(self.0, &desc, &mut raw)) }?;
        Ok(Arc::new(Context { raw, owned: true }))
    }
}

/// A device that a driver listed. It lives as long as the loader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Device(pub(super) ze_device_handle_t);

impl Device {
    pub fn raw(self) -> ze_device_handle_t {
        self.0
    }

    pub fn tiles(self) -> Result<Vec<Self>> {
        // SAFETY: the handle is live, and `enumerate` passes a count and either null or that many items.
        let query = |count, devices| unsafe { call!(zeDeviceGetSubDevices(self.0, count, devices)) };
        Ok(enumerate(Default::default(), query)?.into_iter().map(Self).collect())
    }

    /// `timerResolution` is in ticks per second, whichever API version the driver has.
    pub fn properties(self, driver_api: u32) -> Result<ze_device_properties_t> {
        let in_hertz = driver_api >= api_version(1, 2);
        let stype =
            if in_hertz { ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2 } else { ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES };
        let mut properties = ze_device_properties_t { stype, ..Default::default() };
        // SAFETY: the handle is live and the output is a local.
        unsafe { call!(zeDeviceGetProperties(self.0, &mut properties)) }?;
        if !in_hertz {
            properties.timerResolution = 1_000_000_000u64.checked_div(properties.timerResolution).unwrap_or(0);
        }
        Ok(properties)
    }

    /// Domain, bus, device and function, if the loader and the driver can tell.
    pub fn pci_address(self) -> Option<[u32; 4]> {
        let mut properties =
            ze_pci_ext_properties_t { stype: ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES, ..Default::default() };
        // SAFETY: the handle is live and the output is a local.
        let result = unsafe { loader::api().ok()?.zeDevicePciGetPropertiesExt?(self.0, &mut properties) };
        (result == ZE_RESULT_SUCCESS).then_some(properties.address)
    }

    pub fn max_group_size(self) -> Result<u32> {
        let stype = ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES;
        let mut properties = ze_device_compute_properties_t { stype, ..Default::default() };
        // SAFETY: the handle is live and the output is a local.
        unsafe { call!(zeDeviceGetComputeProperties(self.0, &mut properties)) }.map(|()| properties.maxTotalGroupSize)
    }

    pub fn has_fp64(self) -> Result<bool> {
        let mut properties =
            ze_device_module_properties_t { stype: ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES, ..Default::default() };
        // SAFETY: the handle is live and the output is a local.
        unsafe { call!(zeDeviceGetModuleProperties(self.0, &mut properties)) }?;
        Ok(properties.flags & ZE_DEVICE_MODULE_FLAG_FP64 != 0)
    }

    pub fn queue_groups(self) -> Result<Vec<ze_command_queue_group_properties_t>> {
        let stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES;
        // SAFETY: the handle is live, and `enumerate` passes a count and either null or that many items.
        let query = |count, groups| unsafe { call!(zeDeviceGetCommandQueueGroupProperties(self.0, count, groups)) };
        enumerate(ze_command_queue_group_properties_t { stype, ..Default::default() }, query)
    }

    pub fn memory_bytes(self) -> Result<u64> {
        let stype = ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES;
        // SAFETY: the handle is live, and `enumerate` passes a count and either null or that many items.
        let query = |count, memories| unsafe { call!(zeDeviceGetMemoryProperties(self.0, count, memories)) };
        let memories = enumerate(ze_device_memory_properties_t { stype, ..Default::default() }, query)?;
        Ok(memories.iter().map(|memory| memory.totalSize).sum())
    }

    /// `peer` must belong to the same driver.
    pub fn can_access(self, peer: Self) -> Result<bool> {
        let mut answer = 0;
        // SAFETY: both handles are live and the output is a local.
        unsafe { call!(zeDeviceCanAccessPeer(self.0, peer.0, &mut answer)) }.map(|()| answer != 0)
    }

    /// The one call that notices a hang without waiting for it.
    pub fn status(self) -> Result<()> {
        // SAFETY: the handle is live.
        unsafe { call!(zeDeviceGetStatus(self.0)) }
    }
}

/// A context of ours, or one that the caller lent us.
#[derive(Debug)]
pub struct Context {
    pub(super) raw: ze_context_handle_t,
    owned: bool,
}

impl Context {
    /// # Safety
    /// `raw` is a context that stays alive as long as the result does.
    pub unsafe fn adopt(raw: ze_context_handle_t) -> Arc<Self> {
        Arc::new(Self { raw, owned: false })
    }

    pub fn raw(&self) -> ze_context_handle_t {
        self.raw
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if self.owned {
            // SAFETY: we created it, and everything created in it holds a reference to it.
            log_if_leaked(unsafe { call!(zeContextDestroy(self.raw)) });
        }
    }
}

//! Driver calls with no library in between, for the tests of the stand-ins themselves.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each is a call of a driver with no GPU under it")]

use celerity_ze::{Buffer, NativeDevice};
use level_zero_sys::*;
use std::ffi::c_void;
use std::ptr::{null, null_mut};
use test_support::*;

/// The loader that the library uses.
pub fn api() -> Api {
    unsafe { Api::open(&std::env::var_os("CZE_LOADER").unwrap_or(LOADER_NAME.into())) }.unwrap()
}

pub const NONE: ze_event_handle_t = ze_event_handle_t(0);
pub const COMPUTE: u32 = 0;
pub const BLITTER: u32 = 1;

/// Memory that migrates between the host and this device. It is never freed.
pub fn shared_memory(native: NativeDevice, size: usize) -> *mut c_void {
    let device = ze_device_mem_alloc_desc_t { stype: ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC, ..Default::default() };
    let host = ze_host_mem_alloc_desc_t { stype: ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC, ..Default::default() };
    let mut pointer = null_mut();
    assert_eq!(
        unsafe { (api().zeMemAllocShared)(native.context, &device, &host, size, 0, native.device, &mut pointer) },
        0
    );
    pointer
}

/// An event of the program's own, which the host signals.
pub struct LateEvent(pub ze_event_handle_t, ze_event_pool_handle_t);

impl LateEvent {
    pub fn new(fixture: &Fixture) -> Self {
        let context = fixture.backend.native_device(0).unwrap().context;
        let (stype, flags) = (ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, ZE_EVENT_POOL_FLAG_HOST_VISIBLE);
        let pool_desc = ze_event_pool_desc_t { stype, flags, count: 1, ..Default::default() };
        let (stype, signal) = (ZE_STRUCTURE_TYPE_EVENT_DESC, ZE_EVENT_SCOPE_FLAG_HOST);
        let (desc, mut late) =
            (ze_event_desc_t { stype, signal, ..Default::default() }, Self(NONE, Default::default()));
        assert_eq!(unsafe { (api().zeEventPoolCreate)(context, &pool_desc, 0, null(), &mut late.1) }, 0);
        assert_eq!(unsafe { (api().zeEventCreate)(late.1, &desc, &mut late.0) }, 0);
        late
    }

    /// Tries again if the emulator has made the call fail.
    pub fn signal(&self) {
        eventually(|| (unsafe { (api().zeEventHostSignal)(self.0) } == 0).then_some(()));
    }
}

impl Drop for LateEvent {
    fn drop(&mut self) {
        unsafe { ((api().zeEventDestroy)(self.0), (api().zeEventPoolDestroy)(self.1)) };
    }
}

/// A list and two events on device 0.
pub struct Bare {
    pub api: Api,
    pub fixture: Fixture,
    pub native: NativeDevice,
    pub list: ze_command_list_handle_t,
    pub events: [ze_event_handle_t; 2],
}

impl Bare {
    /// The first event has host scope, and the second has not.
    pub fn new(ordinal: u32, flags: u32) -> Self {
        let fixture = Fixture::default();
        let native = fixture.backend.native_device(0).unwrap();
        let mut bare = Self { api: api(), fixture, native, list: Default::default(), events: [NONE; 2] };
        bare.open_list(ordinal, flags);
        let (stype, flags, mut pool) =
            (ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, ZE_EVENT_POOL_FLAG_HOST_VISIBLE, Default::default());
        let desc = ze_event_pool_desc_t { stype, flags, count: 2, ..Default::default() };
        unsafe { (bare.api.zeEventPoolCreate)(native.context, &desc, 0, null(), &mut pool) };
        for (index, signal) in [(0, ZE_EVENT_SCOPE_FLAG_HOST), (1, 0)] {
            let desc = ze_event_desc_t { stype: ZE_STRUCTURE_TYPE_EVENT_DESC, index, signal, ..Default::default() };
            unsafe { (bare.api.zeEventCreate)(pool, &desc, &mut bare.events[index as usize]) };
        }
        bare
    }

    /// Goes on with another list.
    pub fn open_list(&mut self, ordinal: u32, flags: u32) {
        let (stype, mode) = (ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS);
        let desc = ze_command_queue_desc_t { stype, ordinal, flags, mode, ..Default::default() };
        let NativeDevice { context, device } = self.native;
        assert_eq!(unsafe { (self.api.zeCommandListCreateImmediate)(context, device, &desc, &mut self.list) }, 0);
    }

    pub fn copy(&self, source: *mut c_void, dest: *mut c_void, size: usize, signal: ze_event_handle_t) -> ze_result_t {
        unsafe { (self.api.zeCommandListAppendMemoryCopy)(self.list, dest, source, size, signal, 0, null()) }
    }

    /// Packs rows from `source` into `dest`.
    pub fn region(&self, source: *mut c_void, dest: &Buffer, [width, height, pitch]: [u32; 3]) {
        let (region, dest) = (ze_copy_region_t { width, height, ..Default::default() }, dest.pointer());
        let append = self.api.zeCommandListAppendMemoryCopyRegion;
        unsafe { append(self.list, dest, &region, width, 0, source, &region, pitch, 0, NONE, 0, null()) };
    }

    pub fn barrier(&self, signal: ze_event_handle_t, waits: &[ze_event_handle_t]) -> ze_result_t {
        let first = waits.first().map_or(null(), std::ptr::from_ref);
        unsafe { (self.api.zeCommandListAppendBarrier)(self.list, signal, waits.len() as u32, first) }
    }

    /// Waits for the first event.
    pub fn wait(&self, timeout: std::time::Duration) -> ze_result_t {
        unsafe { (self.api.zeEventHostSynchronize)(self.events[0], timeout.as_nanos() as u64) }
    }
}

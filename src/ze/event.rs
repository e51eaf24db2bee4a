//! Native events and their pools.

use super::{Context, Result, loader, log_if_leaked, readiness};
use level_zero_sys::*;
use std::sync::Arc;

#[derive(Debug)]
pub struct EventPool {
    raw: ze_event_pool_handle_t,
    _context: Arc<Context>,
}

impl EventPool {
    /// A host-visible pool, whose events every device of the context may wait for. With `times_on`, they are timers
    /// for that device alone: in a pool for all devices, a B580 that is not the first gets no timestamps for copies
    /// that the driver makes on the CPU, and each query then spins for 5 s.
    pub fn new(context: &Arc<Context>, count: u32, times_on: Option<ze_device_handle_t>) -> Result<Arc<Self>> {
        let (timestamps, devices) = (times_on.is_some(), times_on.as_slice());
        let first_device = devices.first().map_or(std::ptr::null(), std::ptr::from_ref);
        let flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE | if timestamps { ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP } else { 0 };
        let desc =
            ze_event_pool_desc_t { stype: ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, flags, count, ..Default::default() };
        let mut raw = Default::default();
        // SAFETY: the context is live; the descriptor, the devices and the output are locals.
        unsafe { call!(zeEventPoolCreate(context.raw, &desc, devices.len() as u32, first_device, &mut raw)) }?;
        Ok(Arc::new(Self { raw, _context: context.clone() }))
    }
}

impl Drop for EventPool {
    fn drop(&mut self) {
        // SAFETY: its events hold a reference to it, so none is left.
        log_if_leaked(unsafe { call!(zeEventPoolDestroy(self.raw)) });
    }
}

#[derive(Debug)]
pub struct Event {
    raw: ze_event_handle_t,
    _pool: Arc<EventPool>,
}

impl Event {
    /// An event whose signal makes the device's writes visible to the host, and so to peers.
    pub fn new(pool: &Arc<EventPool>, index: u32) -> Result<Self> {
        // A wait with a scope would add a cache flush on Alchemist, and the signal has made one.
        let (signal, wait) = (ZE_EVENT_SCOPE_FLAG_HOST, 0);
        let desc = ze_event_desc_t { stype: ZE_STRUCTURE_TYPE_EVENT_DESC, index, signal, wait, ..Default::default() };
        let mut raw = Default::default();
        // SAFETY: the pool is live; the descriptor and the output are locals.
        unsafe { call!(zeEventCreate(pool.raw, &desc, &mut raw)) }?;
        Ok(Self { raw, _pool: pool.clone() })
    }

    pub fn raw(&self) -> ze_event_handle_t {
        self.raw
    }

    /// Whether the driver says that an event is not counter-based. It tells from release 26.27 on.
    ///
    /// # Safety
    /// The event is live.
    pub unsafe fn is_known_to_be_ordinary(raw: ze_event_handle_t) -> bool {
        let (ask, mut flags) = (loader::api().ok().and_then(|api| api.zeEventGetCounterBasedFlags), u32::MAX);
        // SAFETY: the caller's promise, and the output is a local.
        ask.is_some_and(|ask| unsafe { ask(raw, &mut flags) } == ZE_RESULT_SUCCESS) && flags == 0
    }

    pub fn query(&self) -> Result<bool> {
        // SAFETY: the event is live.
        readiness(unsafe { call!(zeEventQueryStatus(self.raw)) })
    }

    /// A command that still waits for the event would hang, so the pool calls this only when none does.
    pub fn reset(&self) -> Result<()> {
        // SAFETY: the event is live.
        unsafe { call!(zeEventHostReset(self.raw)) }
    }

    /// The wall-clock ticks at which the signalling command began and ended.
    pub fn ticks(&self) -> Result<ze_kernel_timestamp_data_t> {
        let mut result = ze_kernel_timestamp_result_t::default();
        // SAFETY: the event is live and the output is a local.
        unsafe { call!(zeEventQueryKernelTimestamp(self.raw, &mut result)) }.map(|()| result.global)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: whoever appends a command with this event keeps it until the command is done (see `List`).
        log_if_leaked(unsafe { call!(zeEventDestroy(self.raw)) });
    }
}

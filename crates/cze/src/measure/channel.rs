//! An immediate list with one event, straight on the driver.

use super::{Subject, poll};
use crate::measure::Command;
use anyhow::Result;
use celerity_ze::{Backend, Engine, NativeDevice};
use level_zero_sys::*;
use std::ffi::c_void;
use std::ptr::null;

/// Calls the driver, and says whether it was ready. The arguments are locals, live handles or a job's memory.
macro_rules! ze {
    ($api:expr, $name:ident($($argument:expr),* $(,)?)) => {
        // SAFETY: see above.
        match unsafe { ($api.$name)($($argument),*) } {
            ZE_RESULT_SUCCESS => Ok(true),
            ZE_RESULT_NOT_READY => Ok(false),
            result => {
                Err(anyhow::anyhow!("{} returned {}", stringify!($name), result_name(result).unwrap_or("an unknown result")))
            }
        }
    };
}
pub(super) use ze;

/// What opening a channel takes.
#[derive(Clone)]
pub struct Queue {
    api: &'static Api,
    native: NativeDevice,
    ordinal: u32,
    in_order: bool,
    /// It has the context.
    _owner: Backend,
}

impl Queue {
    /// A device with no copy engine gives its compute engine.
    pub fn of(&Subject { api, ref backend, device, .. }: &Subject, engine: Engine) -> Result<Self> {
        let (native, stype) = (backend.native_device(device)?, ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES);
        let (mut groups, mut count) = ([ze_command_queue_group_properties_t { stype, ..Default::default() }; 16], 16);
        ze!(api, zeDeviceGetCommandQueueGroupProperties(native.device, &mut count, groups.as_mut_ptr()))?;
        let find = |computes: bool| {
            let flags = groups[..count as usize].iter().map(|group| group.flags);
            flags.into_iter().position(|flags| (flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE != 0) == computes)
        };
        let ordinal = find(engine == Engine::Compute).or(find(true)).unwrap_or(0) as u32;
        Ok(Self {
            api,
            native,
            ordinal,
            in_order: backend.device_info(device)?.in_order_lists,
            _owner: backend.clone(),
        })
    }

    pub fn open(&self) -> Result<Channel> {
        let &Self { api, native, ordinal, in_order, .. } = self;
        let (mut pool, mut event, mut list) = Default::default();
        let (stype, flags) = (ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, ZE_EVENT_POOL_FLAG_HOST_VISIBLE);
        let desc = ze_event_pool_desc_t { stype, flags, count: 1, ..Default::default() };
        ze!(api, zeEventPoolCreate(native.context, &desc, 0, null(), &mut pool))?;
        let (stype, signal) = (ZE_STRUCTURE_TYPE_EVENT_DESC, ZE_EVENT_SCOPE_FLAG_HOST);
        ze!(api, zeEventCreate(pool, &ze_event_desc_t { stype, signal, ..Default::default() }, &mut event))?;
        let (stype, mode) = (ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS);
        let flags = if in_order { ZE_COMMAND_QUEUE_FLAG_IN_ORDER } else { 0 };
        let desc = ze_command_queue_desc_t { stype, ordinal, flags, mode, ..Default::default() };
        ze!(api, zeCommandListCreateImmediate(native.context, native.device, &desc, &mut list))?;
        Ok(Channel { queue: self.clone(), pool, event, list })
    }
}

pub struct Channel {
    pub queue: Queue,
    pool: ze_event_pool_handle_t,
    pub event: ze_event_handle_t,
    pub list: ze_command_list_handle_t,
}

impl Channel {
    pub fn reset(&self) -> Result<()> {
        ze!(self.queue.api, zeEventHostReset(self.event)).map(drop)
    }

    pub fn wait(&self) -> Result<()> {
        poll(|| self.is_done())
    }

    pub fn is_done(&self) -> Result<bool> {
        ze!(self.queue.api, zeEventQueryStatus(self.event))
    }

    /// Appends the commands of a job with these base pointers, and waits for them.
    pub fn copy(&self, from: *const c_void, to: *mut c_void, commands: &[Command]) -> Result<()> {
        self.submit(from, to, commands)?;
        self.wait()
    }

    /// Appends them, so that the event tells when all are done.
    pub fn submit(&self, from: *const c_void, to: *mut c_void, commands: &[Command]) -> Result<()> {
        let (&Queue { api, in_order, .. }, list) = (&self.queue, self.list);
        let last_signals = in_order || commands.len() == 1;
        for (index, command) in commands.iter().enumerate() {
            let signal = if last_signals && index + 1 == commands.len() { self.event } else { Default::default() };
            let (Command::Plain { source, dest, .. } | Command::Region { source, dest, .. }) = *command;
            let (from, to) = (from.wrapping_byte_add(source as usize), to.wrapping_byte_add(dest as usize));
            match *command {
                Command::Plain { bytes, .. } => {
                    ze!(api, zeCommandListAppendMemoryCopy(list, to, from, bytes as usize, signal, 0, null()))
                }
                Command::Region { extent: ref all, source_pitches: [a, b], dest_pitches: [c, d], .. } => {
                    ze!(
                        api,
                        zeCommandListAppendMemoryCopyRegion(list, to, all, c, d, from, all, a, b, signal, 0, null())
                    )
                }
            }?;
        }
        if !last_signals {
            ze!(api, zeCommandListAppendBarrier(list, self.event, 0, null()))?;
        }
        Ok(())
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        let api = self.queue.api;
        // Each of these is tried, whatever the others return.
        drop([
            ze!(api, zeCommandListDestroy(self.list)),
            ze!(api, zeEventDestroy(self.event)),
            ze!(api, zeEventPoolDestroy(self.pool)),
        ]);
    }
}

//! Command lists.

use super::{Context, Device, Event, Kernel, Result, loader, log_if_leaked};
use crate::plan::Command;
use level_zero_sys::*;
use std::ffi::c_void;
use std::sync::Arc;

/// What a command waits for and what it signals.
#[derive(Clone, Copy, Default)]
pub struct Order<'a> {
    pub waits: &'a [ze_event_handle_t],
    pub signal: Option<ze_event_handle_t>,
}

impl Order<'_> {
    fn raw(&self) -> (ze_event_handle_t, u32, *const ze_event_handle_t) {
        let waits = if self.waits.is_empty() { std::ptr::null() } else { self.waits.as_ptr() };
        (self.signal.unwrap_or_default(), self.waits.len() as u32, waits)
    }
}

/// A list that submits each command as it is appended.
///
/// Every append has the same safety contract: the list, the events, the kernel and the memory that it names stay alive
/// until the command is done or its device is lost.
#[derive(Debug)]
pub struct List {
    raw: ze_command_list_handle_t,
    pub context: Arc<Context>,
}

impl List {
    pub fn new(context: &Arc<Context>, device: Device, [ordinal, index]: [u32; 2], in_order: bool) -> Result<Self> {
        let desc = ze_command_queue_desc_t {
            stype: ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
            ordinal,
            index,
            flags: if in_order { ZE_COMMAND_QUEUE_FLAG_IN_ORDER } else { 0 },
            mode: ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS,
            ..Default::default()
        };
        let mut raw = Default::default();
        // SAFETY: the handles are live; the descriptor and the output are locals.
        unsafe { call!(zeCommandListCreateImmediate(context.raw, device.0, &desc, &mut raw)) }?;
        Ok(Self { raw, context: context.clone() })
    }

    /// Whether the driver says that nothing is left on it, so that destroying it will not wait.
    pub fn is_idle(&self) -> bool {
        let synchronize = loader::api().ok().and_then(|api| api.zeCommandListHostSynchronize);
        // SAFETY: the list is live, and with no timeout the call only looks.
        synchronize.is_some_and(|synchronize| unsafe { synchronize(self.raw, 0) } == ZE_RESULT_SUCCESS)
    }

    /// Holds back later commands until the events are signalled or, if there are none, until earlier commands are done.
    ///
    /// # Safety
    /// See [`List`].
    pub unsafe fn barrier(&mut self, order: Order) -> Result<()> {
        let (signal, count, waits) = order.raw();
        // SAFETY: the caller keeps the contract, and `&mut self` keeps other threads out of the list.
        unsafe { call!(zeCommandListAppendBarrier(self.raw, signal, count, waits)) }
    }

    /// On an in-order list, it signals once earlier commands are done.
    ///
    /// # Safety
    /// See [`List`].
    pub unsafe fn signal(&mut self, event: ze_event_handle_t) -> Result<()> {
        // SAFETY: the caller keeps the contract, and `&mut self` keeps other threads out of the list.
        unsafe { call!(zeCommandListAppendSignalEvent(self.raw, event)) }
    }

    /// # Safety
    /// See [`List`]. The command's offsets lie within the memory at `from` and `to`.
    pub unsafe fn copy(&mut self, from: *const c_void, to: *mut c_void, command: &Command, order: Order) -> Result<()> {
        let (signal, count, waits) = order.raw();
        let (Command::Plain { source, dest, .. } | Command::Region { source, dest, .. }) = *command;
        let (from, to) = (from.wrapping_byte_add(source as usize), to.wrapping_byte_add(dest as usize));
        match command {
            // SAFETY: the caller keeps the contract, and `&mut self` keeps other threads out of the list.
            Command::Plain { bytes, .. } => unsafe {
                call!(zeCommandListAppendMemoryCopy(self.raw, to, from, *bytes as usize, signal, count, waits))
            },
            Command::Region { extent, source_pitches, dest_pitches, .. } => {
                let ([from_row, from_slice], [to_row, to_slice]) = (*source_pitches, *dest_pitches);
                // SAFETY: likewise; the driver copies `extent` before it returns.
                unsafe {
                    call!(zeCommandListAppendMemoryCopyRegion(
                        self.raw, to, extent, to_row, to_slice, from, extent, from_row, from_slice, signal, count,
                        waits
                    ))
                }
            }
        }
    }

    /// # Safety
    /// See [`List`]. The kernel is sound with its present arguments on this many work-groups.
    pub unsafe fn launch(&mut self, kernel: &Kernel, [x, y, z]: [u32; 3], order: Order) -> Result<()> {
        let (signal, count, waits) = order.raw();
        let groups = ze_group_count_t { groupCountX: x, groupCountY: y, groupCountZ: z };
        // SAFETY: the caller keeps the contract, and `&mut self` keeps other threads out of the list.
        unsafe { call!(zeCommandListAppendLaunchKernel(self.raw, kernel.raw, &groups, signal, count, waits)) }
    }
}

impl Drop for List {
    fn drop(&mut self) {
        // SAFETY: by the appends' contract, no command is left on it.
        log_if_leaked(unsafe { call!(zeCommandListDestroy(self.raw)) });
    }
}

/// Makes a regular list wait for these new events, and discards it unexecuted.
///
/// At the first such wait, Intel's driver changes an event without a lock. A query on another thread can then report an
/// end too early, or free a part of the list that signals the event. So that first wait is made before anyone can ask.
pub fn prepare_for_regular_lists(context: &Context, device: Device, ordinal: u32, events: &[Event]) -> Result<()> {
    let waits: Vec<_> = events.iter().map(Event::raw).collect();
    let desc = ze_command_list_desc_t {
        stype: ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC,
        commandQueueGroupOrdinal: ordinal,
        ..Default::default()
    };
    let mut list = Default::default();
    // SAFETY: the handles are live, the other arguments are locals, and the list never runs.
    unsafe {
        call!(zeCommandListCreate(context.raw, device.0, &desc, &mut list))?;
        let outcome = call!(zeCommandListAppendWaitOnEvents(list, waits.len() as u32, waits.as_ptr()));
        log_if_leaked(call!(zeCommandListDestroy(list)));
        outcome
    }
}

//! Command lists, queues and fences.

use super::device::queue_groups;
use crate::command::{Command, Work};
use crate::entry::{Outcome, enter, misuse};
use crate::machine::Engine;
use crate::pointers::{In, Out};
use crate::scheduler;
use crate::state::{self, Fence, List, ListMode, Queue, State};
use level_zero_sys::*;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

fn engine(
    state: &mut State,
    context: ze_context_handle_t,
    device: ze_device_handle_t,
    ordinal: u32,
    index: u32,
) -> Outcome<Engine> {
    let device = state.device_in(context, device)?;
    match queue_groups(state, device).get(ordinal as usize) {
        Some(&(flags, queues)) if index < queues => Ok(Engine {
            device,
            blitter: flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE == 0,
            place: [ordinal, index],
        }),
        _ => Err(misuse(ZE_RESULT_ERROR_INVALID_ARGUMENT, format!("there is no queue {index} in group {ordinal}"))),
    }
}

fn create_list(state: &mut State, engine: Engine, in_order: bool, mode: ListMode) -> ze_command_list_handle_t {
    let in_order = in_order && !engine.device.profile.old_driver;
    ze_command_list_handle_t(state.lists.insert(List { engine, in_order, mode, entered: false, ruined: false }))
}

#[unsafe(no_mangle)]
pub extern "C" fn zeCommandListCreate(
    context: ze_context_handle_t,
    device: ze_device_handle_t,
    desc: In<ze_command_list_desc_t>,
    list: Out<ze_command_list_handle_t>,
) -> ze_result_t {
    enter("zeCommandListCreate", || {
        let (desc, mut state) = (desc.get()?, state::get());
        let engine = engine(&mut state, context, device, desc.commandQueueGroupOrdinal, 0)?;
        let mode = ListMode::Recorded { commands: Vec::new(), closed: false };
        list.set(create_list(&mut state, engine, desc.flags & ZE_COMMAND_LIST_FLAG_IN_ORDER != 0, mode))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeCommandListCreateImmediate(
    context: ze_context_handle_t,
    device: ze_device_handle_t,
    desc: In<ze_command_queue_desc_t>,
    list: Out<ze_command_list_handle_t>,
) -> ze_result_t {
    enter("zeCommandListCreateImmediate", || {
        let (desc, mut state) = (desc.get()?, state::get());
        let engine = engine(&mut state, context, device, desc.ordinal, desc.index)?;
        let mode = ListMode::Immediate { synchronous: desc.mode == ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS };
        list.set(create_list(&mut state, engine, desc.flags & ZE_COMMAND_QUEUE_FLAG_IN_ORDER != 0, mode))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeCommandListDestroy(list: ze_command_list_handle_t) -> ze_result_t {
    enter("zeCommandListDestroy", || {
        let mut state = state::get();
        state.idle(list.0, "a list is destroyed")?;
        if state.lists.remove(list.0)?.ruined {
            return Err(misuse(ZE_RESULT_ERROR_UNKNOWN, "after a refused submission, this hangs on Intel's driver"));
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeCommandListClose(list: ze_command_list_handle_t) -> ze_result_t {
    enter("zeCommandListClose", || {
        if let ListMode::Recorded { closed, .. } = &mut state::get().lists.get(list.0)?.mode {
            *closed = true;
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeCommandListReset(list: ze_command_list_handle_t) -> ze_result_t {
    enter("zeCommandListReset", || {
        let mut state = state::get();
        state.idle(list.0, "a list is reset")?;
        if let ListMode::Recorded { commands, closed } = &mut state.lists.get(list.0)?.mode {
            (*commands, *closed) = (Vec::new(), false);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeCommandListHostSynchronize(list: ze_command_list_handle_t, timeout_ns: u64) -> ze_result_t {
    enter("zeCommandListHostSynchronize", || {
        let mut state = state::get();
        let &mut List { engine: Engine { device, .. }, ruined, .. } = state.lists.get(list.0)?;
        if ruined {
            return scheduler::wait_until(state, timeout_ns, |_| Ok(false)).map(drop);
        }
        scheduler::wait_for_stream(state, list.0, device, timeout_ns)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeCommandQueueCreate(
    context: ze_context_handle_t,
    device: ze_device_handle_t,
    desc: In<ze_command_queue_desc_t>,
    queue: Out<ze_command_queue_handle_t>,
) -> ze_result_t {
    enter("zeCommandQueueCreate", || {
        let (desc, mut state) = (desc.get()?, state::get());
        let engine = engine(&mut state, context, device, desc.ordinal, desc.index)?;
        let synchronous = desc.mode == ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS;
        queue.set(ze_command_queue_handle_t(state.queues.insert(Queue { engine, synchronous })))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeCommandQueueDestroy(queue: ze_command_queue_handle_t) -> ze_result_t {
    enter("zeCommandQueueDestroy", || {
        let mut state = state::get();
        state.idle(queue.0, "a queue is destroyed")?;
        state.queues.remove(queue.0).map(drop)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeCommandQueueExecuteCommandLists(
    queue: ze_command_queue_handle_t,
    count: u32,
    lists: In<ze_command_list_handle_t>,
    fence: ze_fence_handle_t,
) -> ze_result_t {
    enter("zeCommandQueueExecuteCommandLists", || {
        let mut state = state::get();
        let &mut Queue { engine, synchronous } = state.queues.get(queue.0)?;
        let mut batch = Vec::new();
        for list in lists.slice(count as usize)? {
            match state.lists.get(list.0)? {
                List { mode: ListMode::Recorded { commands, closed: true }, engine: own, .. }
                    if own.blitter == engine.blitter =>
                {
                    batch.extend(commands.clone())
                }
                _ => {
                    return Err(misuse(
                        ZE_RESULT_ERROR_INVALID_COMMAND_LIST_TYPE,
                        "the list is immediate, open, or for another engine",
                    ));
                }
            }
        }
        if fence.0 != 0 {
            let signal = Work::SignalFence(state.fences.get(fence.0)?.signalled.clone());
            batch.push(Command { follows_all: true, ..Command::of(signal, vec![fence.0]) });
        }
        for mut command in batch {
            command.uses.push(queue.0);
            scheduler::submit(&mut state, queue.0, engine, command)?;
        }
        if synchronous { scheduler::wait_for_stream(state, queue.0, engine.device, u64::MAX) } else { Ok(()) }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeCommandQueueSynchronize(queue: ze_command_queue_handle_t, timeout_ns: u64) -> ze_result_t {
    enter("zeCommandQueueSynchronize", || {
        let mut state = state::get();
        let device = state.queues.get(queue.0)?.engine.device;
        scheduler::wait_for_stream(state, queue.0, device, timeout_ns)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeFenceCreate(
    queue: ze_command_queue_handle_t,
    desc: In<ze_fence_desc_t>,
    fence: Out<ze_fence_handle_t>,
) -> ze_result_t {
    enter("zeFenceCreate", || {
        let (signalled, mut state) = (desc.get()?.flags & ZE_FENCE_FLAG_SIGNALED != 0, state::get());
        let device = state.queues.get(queue.0)?.engine.device.number;
        fence.set(ze_fence_handle_t(state.fences.insert(Fence { device, signalled: Arc::new(signalled.into()) })))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeFenceDestroy(fence: ze_fence_handle_t) -> ze_result_t {
    enter("zeFenceDestroy", || {
        let mut state = state::get();
        state.idle(fence.0, "a fence is destroyed")?;
        state.fences.remove(fence.0).map(drop)
    })
}

fn wait_for_fence(fence: ze_fence_handle_t, timeout_ns: u64) -> Outcome {
    let signalled = |state: &mut State| {
        let Fence { device, signalled } = state.fences.get(fence.0)?;
        let (device, signalled) = (*device, signalled.load(Relaxed));
        state.check_loss(device).map(|()| signalled)
    };
    scheduler::wait_until(state::get(), timeout_ns, signalled).map(drop)
}

#[unsafe(no_mangle)]
pub extern "C" fn zeFenceHostSynchronize(fence: ze_fence_handle_t, timeout_ns: u64) -> ze_result_t {
    enter("zeFenceHostSynchronize", || wait_for_fence(fence, timeout_ns))
}

#[unsafe(no_mangle)]
pub extern "C" fn zeFenceQueryStatus(fence: ze_fence_handle_t) -> ze_result_t {
    enter("zeFenceQueryStatus", || wait_for_fence(fence, 0))
}

#[unsafe(no_mangle)]
pub extern "C" fn zeFenceReset(fence: ze_fence_handle_t) -> ze_result_t {
    enter("zeFenceReset", || {
        let mut state = state::get();
        state.idle(fence.0, "a fence is reset")?;
        state.fences.get(fence.0).map(|fence| fence.signalled.store(false, Relaxed))
    })
}

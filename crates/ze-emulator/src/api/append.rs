//! Appends: each builds one command, and says how it is ordered on a list that is not in-order.

use crate::access;
use crate::command::{Command, Work};
use crate::entry::{Outcome, count, enter, misuse};
use crate::faults::PeerFault;
use crate::machine::Engine;
use crate::pointers::In;
use crate::scheduler;
use crate::state::{self, Guard, ListMode, State, same_driver};
use crate::transfer::{Side, Transfer};
use level_zero_sys::*;
use std::sync::Arc;
use std::time::Duration;

type List = ze_command_list_handle_t;
type Event = ze_event_handle_t;

const NO_EVENT: Event = ze_event_handle_t(0);

/// How long a device takes to import a peer's allocation.
const IMPORT_TIME: Duration = Duration::from_micros(200);

/// Intel's driver imports an allocation at a peer's first use of it, and fails if another peer is doing so too.
fn import_from_peers(mut state: Guard, engine: Engine, command: &Command) -> Outcome<Guard> {
    let number = engine.device.number;
    for address in &command.uses {
        let Some(allocation) = state.allocations.get_mut(address) else { continue };
        if allocation.device.is_none_or(|owner| owner.number == number) || allocation.importers.contains(&number) {
            continue;
        }
        if *allocation.importing.get_or_insert(number) != number {
            return Err(misuse(ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY, "two devices import one allocation at once"));
        }
        drop(state);
        std::thread::sleep(IMPORT_TIME);
        state = state::get();
        if let Some(allocation) = state.allocations.get_mut(address) {
            allocation.importing = None;
            allocation.importers.push(number);
        }
    }
    Ok(state)
}

fn append(
    list: List,
    signal: Event,
    waits: &[Event],
    build: impl FnOnce(&mut State, Engine) -> Outcome<Command>,
) -> Outcome {
    if std::mem::replace(&mut state::get().lists.get(list.0)?.entered, true) {
        return Err(misuse(ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE, "two threads are in one list"));
    }
    // The lock was let go in between, so that a second thread can be caught in the list.
    let mut state = scheduler::wait_until(state::get(), u64::MAX, |state| Ok(!state.faults.block_appends))?;
    let owner = state.lists.get(list.0)?;
    owner.entered = false;
    let (engine, in_order) = (owner.engine, owner.in_order);

    let mut command = build(&mut state, engine)?;
    state = import_from_peers(state, engine, &command)?;
    if matches!(command.work, Work::Refused) {
        state.lists.get(list.0)?.ruined |= in_order;
        return Err(ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY.into());
    }
    if state.lists.get(list.0)?.ruined {
        return Err(misuse(
            ZE_RESULT_ERROR_UNKNOWN,
            "after a refused submission, Intel's driver sends that command again with this one",
        ));
    }
    command.signal = (signal != NO_EVENT).then_some(signal.0);
    command.waits = waits.iter().map(|event| event.0).collect();
    command.uses.push(list.0);
    command.follows_all |= in_order;
    command.blocks_later |= in_order;
    for &event in command.waits.iter().chain(&command.signal) {
        same_driver(state.events.get(event)?.driver, engine.device.driver, "the event and the list")?;
    }
    for &event in &command.waits {
        let owner = state.events.get(event).map(|event| event.state_on.filter(|_| event.converted == Some(true)))?;
        if owner.is_some_and(|owner| !access::can_access(&state, engine.device, owner).unwrap_or(false)) {
            return Err(misuse(
                ZE_RESULT_ERROR_UNKNOWN,
                "a wait for an in-order list of a GPU that is no peer makes Intel's driver abort",
            ));
        }
    }
    if signal != NO_EVENT && !in_order && state.events.get(signal.0)?.counter_based {
        return Err(misuse(ZE_RESULT_ERROR_INVALID_ARGUMENT, "only in-order lists can signal a counter-based event"));
    }
    if signal != NO_EVENT && engine.device.profile.converts_events {
        let converts = in_order && matches!(state.lists.get(list.0)?.mode, ListMode::Immediate { .. });
        let event = state.events.get(signal.0)?;
        event.converted = Some(converts && event.converted != Some(false));
        event.state_on = Some(engine.device);
    }
    match &mut state.lists.get(list.0)?.mode {
        ListMode::Recorded { closed: true, .. } => Err(misuse(ZE_RESULT_ERROR_INVALID_ARGUMENT, "the list is closed")),
        ListMode::Recorded { commands, .. } => {
            commands.push(command);
            Ok(())
        }
        &mut ListMode::Immediate { synchronous } => {
            scheduler::submit(&mut state, list.0, engine, command)?;
            if synchronous { scheduler::wait_for_stream(state, list.0, engine.device, u64::MAX) } else { Ok(()) }
        }
    }
}

/// With events to wait for, a barrier waits for those alone.
#[unsafe(no_mangle)]
pub extern "C" fn zeCommandListAppendBarrier(
    list: List,
    signal: Event,
    wait_count: u32,
    waits: In<Event>,
) -> ze_result_t {
    enter("zeCommandListAppendBarrier", || {
        append(list, signal, waits.slice(wait_count as usize)?, |_, _| {
            Ok(Command { follows_all: wait_count == 0, ..Command::barrier() })
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeCommandListAppendWaitOnEvents(list: List, wait_count: u32, waits: In<Event>) -> ze_result_t {
    enter("zeCommandListAppendWaitOnEvents", || {
        append(list, NO_EVENT, waits.slice(wait_count as usize)?, |_, _| {
            Ok(Command { blocks_later: true, ..Command::default() })
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeCommandListAppendSignalEvent(list: List, signal: Event) -> ze_result_t {
    enter("zeCommandListAppendSignalEvent", || append(list, signal, &[], |_, _| Ok(Command::default())))
}

#[unsafe(no_mangle)]
pub extern "C" fn zeCommandListAppendEventReset(list: List, event: Event) -> ze_result_t {
    enter("zeCommandListAppendEventReset", || {
        append(list, NO_EVENT, &[], |state, _| {
            state.events.get(event.0).map(|_| Command {
                work: Work::ResetEvent(event.0),
                uses: vec![event.0],
                ..Command::barrier()
            })
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeCommandListAppendWriteGlobalTimestamp(
    list: List,
    dest: usize,
    signal: Event,
    wait_count: u32,
    waits: In<Event>,
) -> ze_result_t {
    enter("zeCommandListAppendWriteGlobalTimestamp", || {
        append(list, signal, waits.slice(wait_count as usize)?, |state, engine| {
            let uses = access::target(state, engine.device, dest, size_of::<u64>())?.base.into_iter().collect();
            Ok(Command { work: Work::WriteClock(dest), uses, ..Command::barrier() })
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeCommandListAppendMemoryCopy(
    list: List,
    dest: usize,
    source: usize,
    size: usize,
    signal: Event,
    wait_count: u32,
    waits: In<Event>,
) -> ze_result_t {
    enter("zeCommandListAppendMemoryCopy", || {
        let mut state = state::get();
        let short_cut = state.faults.host_short_cuts && wait_count == 0;
        let driver = state.lists.get(list.0)?.engine.device.driver;
        let imported = state.host_import_at(driver, source).map(|_| ZE_MEMORY_TYPE_HOST);
        let source_type = state.allocation_at(source).map(|allocation| allocation.memory_type).or(imported);
        if short_cut && source_type == Some(ZE_MEMORY_TYPE_HOST) && state.lists.get(list.0)?.in_order {
            let device = state.lists.get(list.0)?.engine.device;
            scheduler::wait_for_stream(state, list.0, device, u64::MAX)?;
        } else {
            drop(state);
        }
        append(list, signal, waits.slice(wait_count as usize)?, |state, engine| {
            let mut command =
                Transfer::new(Side::at(source), Side::at(dest), [size, 1, 1]).into_command(state, engine, false)?;
            let is_immediate = matches!(state.lists.get(list.0)?.mode, ListMode::Immediate { .. });
            if is_immediate && wait_count == 0 && !state.streams.contains_key(&list.0) {
                access::check_cpu_copy(state, [source, dest], size);
            }
            if short_cut && source_type.is_none() && size > 0 {
                // SAFETY: the caller passes that much readable memory.
                let snapshot = unsafe { crate::pointers::slice(source as *const u8, size) }?;
                command.work = Work::Fill { dest, size, pattern: snapshot.to_vec() };
            }
            Ok(command)
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeCommandListAppendMemoryCopyRegion(
    list: List,
    dest: usize,
    dest_region: In<ze_copy_region_t>,
    dest_pitch: u32,
    dest_slice_pitch: u32,
    source: usize,
    source_region: In<ze_copy_region_t>,
    source_pitch: u32,
    source_slice_pitch: u32,
    signal: Event,
    wait_count: u32,
    waits: In<Event>,
) -> ze_result_t {
    enter("zeCommandListAppendMemoryCopyRegion", || {
        let (from, to) = (source_region.get()?, dest_region.get()?);
        let extents =
            |region: ze_copy_region_t| [region.width, region.height, region.depth.max(1)].map(|extent| extent as usize);
        if extents(from) != extents(to) {
            return Err(misuse(ZE_RESULT_ERROR_INVALID_ARGUMENT, "the source and destination regions differ in size"));
        }
        let side = |base: usize, region: ze_copy_region_t, row_pitch: u32, slice_pitch: u32| {
            let (row_pitch, slice_pitch) =
                (row_pitch as usize, if region.depth == 0 { 0 } else { slice_pitch as usize });
            let origin =
                region.originZ as usize * slice_pitch + region.originY as usize * row_pitch + region.originX as usize;
            Side { address: base + origin, row_pitch, slice_pitch }
        };
        let transfer = Transfer::new(
            side(source, from, source_pitch, source_slice_pitch),
            side(dest, to, dest_pitch, dest_slice_pitch),
            extents(from),
        );
        append(list, signal, waits.slice(wait_count as usize)?, |state, engine| {
            transfer.into_command(state, engine, true)
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeCommandListAppendMemoryFill(
    list: List,
    dest: usize,
    pattern: In<u8>,
    pattern_size: usize,
    size: usize,
    signal: Event,
    wait_count: u32,
    waits: In<Event>,
) -> ze_result_t {
    enter("zeCommandListAppendMemoryFill", || {
        if !pattern_size.is_power_of_two() {
            return Err(misuse(ZE_RESULT_ERROR_INVALID_SIZE, "the pattern's size is not a power of two"));
        }
        let work = Work::Fill { dest, size, pattern: pattern.slice(pattern_size)?.to_vec() };
        append(list, signal, waits.slice(wait_count as usize)?, |state, engine| {
            Ok(Command::of(work, access::target(state, engine.device, dest, size)?.base.into_iter().collect()))
        })
    })
}

/// All memory is equally near.
#[unsafe(no_mangle)]
pub extern "C" fn zeCommandListAppendMemoryPrefetch(list: List, _address: usize, _size: usize) -> ze_result_t {
    enter("zeCommandListAppendMemoryPrefetch", || state::get().lists.get(list.0).map(drop))
}

/// All memory is equally near.
#[unsafe(no_mangle)]
pub extern "C" fn zeCommandListAppendMemAdvise(
    list: List,
    _device: ze_device_handle_t,
    _address: usize,
    _size: usize,
    _advice: u32,
) -> ze_result_t {
    enter("zeCommandListAppendMemAdvise", || state::get().lists.get(list.0).map(drop))
}

#[unsafe(no_mangle)]
pub extern "C" fn zeCommandListAppendLaunchKernel(
    list: List,
    kernel: ze_kernel_handle_t,
    groups: In<ze_group_count_t>,
    signal: Event,
    wait_count: u32,
    waits: In<Event>,
) -> ze_result_t {
    enter("zeCommandListAppendLaunchKernel", || {
        append(list, signal, waits.slice(wait_count as usize)?, |state, engine| {
            if engine.blitter {
                return Err(misuse(ZE_RESULT_ERROR_INVALID_COMMAND_LIST_TYPE, "a copy engine runs no kernels"));
            }
            let launch = state.kernels.get(kernel.0)?.launch(groups.get()?)?;
            // A kernel may be given pointers that it never follows, so only those into live allocations are checked.
            for owner in launch.pointers().filter_map(|address| state.allocation_at(address)?.device) {
                // Like Intel's driver, it does not tell the caller that a peer's memory cannot be mapped.
                if owner.driver == engine.device.driver && !access::can_import(state, engine.device, owner)? {
                    return Ok(Command::of(Work::LoseDevice, Vec::new()));
                }
            }
            let find = |address| match state.allocation_at(address) {
                Some(_) => access::target(state, engine.device, address, 1),
                None => Ok(access::Target::default()),
            };
            let targets = launch.pointers().map(find).collect::<Outcome<Vec<_>>>()?;
            let fault = access::link_fault(state, engine.device, &targets);
            let ordinary = targets.iter().any(|target| target.base.is_none());
            if ordinary {
                count("launches-on-ordinary-memory");
            }
            // The program's own kernels are spared, or no result could be right.
            let is_copy =
                state.kernels.get(kernel.0)?.signature().name.to_bytes().starts_with(b"copy_") && targets.len() >= 2;
            let broken = state.faults.broken_kernels
                || (is_copy && state.faults.garbles(false, "kernel", [0, 1].map(|side| targets[side].owner.is_none())))
                || fault == Some(PeerFault::GarbleKernel)
                || (ordinary && state.faults.garble_ordinary);
            let work = access::swallowed_by(fault)
                .unwrap_or_else(|| if broken { Work::Nothing } else { Work::Launch(Arc::new(launch)) });
            Ok(Command::of(work, targets.iter().filter_map(|target| target.base).chain([kernel.0]).collect()))
        })
    })
}

//! Event pools and events.

use crate::entry::{Outcome, enter, misuse};
use crate::pointers::{In, Out, extension};
use crate::scheduler;
use crate::state::{self, Event, EventPool, State};
use level_zero_sys::*;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

#[unsafe(no_mangle)]
pub extern "C" fn zeEventPoolCreate(
    context: ze_context_handle_t,
    desc: In<ze_event_pool_desc_t>,
    device_count: u32,
    devices: In<ze_device_handle_t>,
    pool: Out<ze_event_pool_handle_t>,
) -> ze_result_t {
    enter("zeEventPoolCreate", || {
        let (desc, mut state) = (desc.get()?, state::get());
        devices
            .slice(device_count as usize)?
            .iter()
            .try_for_each(|&device| state.device_in(context, device).map(drop))?;
        if desc.count == 0 {
            return Err(misuse(ZE_RESULT_ERROR_INVALID_SIZE, "the pool has no events"));
        }
        let stype = ZE_STRUCTURE_TYPE_COUNTER_BASED_EVENT_POOL_EXP_DESC;
        let created = EventPool {
            driver: state.contexts.get(context.0)?.driver,
            events: vec![0; desc.count as usize],
            timestamps: desc.flags & ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP != 0,
            // SAFETY: the caller built the chain, and every link starts with the base structure.
            counter_based: unsafe { extension::<ze_base_desc_t>(desc.pNext, stype) }.is_some(),
        };
        pool.set(ze_event_pool_handle_t(state.pools.insert(created)))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeEventPoolDestroy(pool: ze_event_pool_handle_t) -> ze_result_t {
    enter("zeEventPoolDestroy", || {
        match state::get().pools.remove(pool.0)?.events.iter().filter(|&&event| event != 0).count() {
            0 => Ok(()),
            left => Err(misuse(ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE, format!("the pool still has {left} event(s)"))),
        }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeEventCreate(
    pool: ze_event_pool_handle_t,
    desc: In<ze_event_desc_t>,
    event: Out<ze_event_handle_t>,
) -> ze_result_t {
    enter("zeEventCreate", || {
        let (desc, state) = (desc.get()?, &mut *state::get());
        let (owner, index) = (state.pools.get(pool.0)?, desc.index as usize);
        if owner.events.get(index) != Some(&0) {
            return Err(misuse(
                ZE_RESULT_ERROR_INVALID_ARGUMENT,
                format!("index {index} is taken, or beyond the pool"),
            ));
        }
        owner.events[index] = state.events.insert(Event {
            pool: pool.0,
            index,
            driver: owner.driver,
            timestamps: owner.timestamps,
            counter_based: owner.counter_based,
            converted: None,
            state_on: None,
            host_scope: desc.signal & ZE_EVENT_SCOPE_FLAG_HOST != 0,
            // Until its first signal is appended, a counter-based event holds nothing back.
            signalled: Arc::new(owner.counter_based.into()),
            ticks: Default::default(),
            signaller: None,
        });
        event.set(ze_event_handle_t(owner.events[index]))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeEventDestroy(event: ze_event_handle_t) -> ze_result_t {
    enter("zeEventDestroy", || {
        let mut state = state::get();
        state.idle(event.0, "an event is destroyed")?;
        let Event { pool, index, .. } = state.events.remove(event.0)?;
        state.pools.get(pool).map(|pool| pool.events[index] = 0)
    })
}

fn set_from_host(state: &mut State, handle: ze_event_handle_t, signalled: bool) -> Outcome {
    let event = state.events.get(handle.0)?;
    if event.counter_based {
        return Err(misuse(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, "the host cannot change a counter-based event"));
    }
    if signalled && event.converted == Some(true) {
        return Err(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE.into());
    }
    event.signalled.store(signalled, Relaxed);
    event.signaller = None;
    Ok(())
}

#[unsafe(no_mangle)]
pub extern "C" fn zeEventHostSignal(event: ze_event_handle_t) -> ze_result_t {
    enter("zeEventHostSignal", || set_from_host(&mut state::get(), event, true).inspect(|()| scheduler::wake_all()))
}

#[unsafe(no_mangle)]
pub extern "C" fn zeEventHostReset(event: ze_event_handle_t) -> ze_result_t {
    enter("zeEventHostReset", || {
        let mut state = state::get();
        state.idle(event.0, "an event is reset")?;
        set_from_host(&mut state, event, false)
    })
}

fn wait(event: ze_event_handle_t, timeout_ns: u64) -> Outcome<state::Guard> {
    scheduler::wait_until(state::get(), timeout_ns, |state| {
        let event = state.events.get(event.0)?;
        match (event.signalled.load(Relaxed), event.signaller) {
            (false, Some(device)) => state.check_loss(device).map(|()| false),
            (signalled, _) => Ok(signalled),
        }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeEventHostSynchronize(event: ze_event_handle_t, timeout_ns: u64) -> ze_result_t {
    enter("zeEventHostSynchronize", || {
        let mut state = wait(event, timeout_ns)?;
        if let Some(device) = state.events.get(event.0)?.signaller {
            state.flush_cache(device);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn zeEventQueryStatus(event: ze_event_handle_t) -> ze_result_t {
    enter("zeEventQueryStatus", || wait(event, 0).map(drop))
}

#[unsafe(no_mangle)]
pub extern "C" fn zeEventQueryKernelTimestamp(
    event: ze_event_handle_t,
    result: Out<ze_kernel_timestamp_result_t>,
) -> ze_result_t {
    enter("zeEventQueryKernelTimestamp", || {
        let mut state = wait(event, 0)?;
        let event = state.events.get(event.0)?;
        if !event.timestamps {
            return Err(misuse(ZE_RESULT_ERROR_INVALID_SYNCHRONIZATION_OBJECT, "the event's pool has no timestamps"));
        }
        result.set(ze_kernel_timestamp_result_t { global: event.ticks, context: event.ticks })
    })
}

//! Runs commands on the emulator's own threads, in a seeded random choice among the orders that are allowed.

use crate::command::{Command, Gate, Queued, Work};
use crate::entry::{Outcome, misuse};
use crate::faults::{Loss, PeerFault};
use crate::machine::{self, Device, Engine};
use crate::state::{self, Guard, State};
use crate::{access, report, transfer};
use level_zero_sys::*;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, LazyLock, Once, PoisonError};
use std::time::{Duration, Instant};

const WORKERS: u64 = 3;

/// How far ahead in its stream a command may be picked.
const WINDOW: usize = 16;

/// One command in this many dawdles, for up to `MAX_DELAY_US`, so that others can overtake it.
const DELAY_ONE_IN: u32 = 16;
const MAX_DELAY_US: u64 = 100;

static WORK: Condvar = Condvar::new();
static PROGRESS: Condvar = Condvar::new();

/// The OpenCL runtime tears itself down at exit, and crashes if a kernel runs from then on. Handlers run in reverse, so
/// this follows each step at which the runtime may have registered one of its own.
pub fn stop_kernels_at_exit() {
    const GRACE_NS: u64 = 1_000_000_000;
    extern "C" fn stop() {
        if !report::is_forked_child() && !state::get().kernels_stopped {
            drop(wait_until(state::get(), GRACE_NS, |state| Ok(state.streams.is_empty())));
            state::get().kernels_stopped = true;
            drop(wait_until(state::get(), 10 * GRACE_NS, |state| {
                Ok(!state.streams.values().flatten().any(|queued| queued.running))
            }));
        }
    }
    // SAFETY: the handler does not unwind, and this library is never unloaded.
    unsafe { libc::atexit(stop) };
}

pub fn wake_all() {
    WORK.notify_all();
    PROGRESS.notify_all();
}

/// Waits until `done` says so, or answers "not ready" after the timeout.
pub fn wait_until(
    mut state: Guard,
    timeout_ns: u64,
    mut done: impl FnMut(&mut State) -> Outcome<bool>,
) -> Outcome<Guard> {
    let (start, timeout) = (Instant::now(), Duration::from_nanos(timeout_ns));
    while !done(&mut state)? {
        let Some(left) = timeout.checked_sub(start.elapsed()) else {
            drop(state);
            // A polling thread must not starve the workers of a small machine.
            std::thread::yield_now();
            return Err(ZE_RESULT_NOT_READY.into());
        };
        state = PROGRESS.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0;
    }
    Ok(state)
}

pub fn wait_for_stream(state: Guard, stream: usize, device: &Device, timeout_ns: u64) -> Outcome {
    let idle = |state: &mut State| state.check_loss(device.number).map(|()| !state.streams.contains_key(&stream));
    wait_until(state, timeout_ns, idle).map(|mut state| state.flush_cache(device.number))
}

pub fn submit(state: &mut State, stream: usize, engine: Engine, command: Command) -> Outcome {
    static NEXT_ID: AtomicU64 = AtomicU64::new(0);
    static START: Once = Once::new();
    let seed = machine::get()?.seed;
    START.call_once(|| (0..WORKERS).for_each(|worker| spawn_worker(seed.wrapping_mul(WORKERS).wrapping_add(worker))));

    let device = engine.device;
    state.check_loss(device.number)?;
    if state.faults.lost.get(&device.number) == Some(&Loss::Reset) && state.is_dead(device.number) {
        return Err(ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY.into());
    }
    let awaited: Vec<_> =
        command.waits.iter().map(|&event| Ok(state.events.get(event)?.signalled.clone())).collect::<Outcome<_>>()?;
    let signal = command.signal.map(|event| promise_signal(state, event, device)).transpose()?;
    if state.faults.lost.contains_key(&device.number) {
        return Ok(());
    }
    command.waits.iter().chain(&command.signal).chain(&command.uses).for_each(|&key| state.hold(key));
    let id = NEXT_ID.fetch_add(1, Relaxed);
    if !awaited.is_empty() {
        state.gates.entry(engine.hardware_stream()).or_default().push_back(Gate { id, awaited: awaited.clone() });
    }
    let queued = Queued { id, command, engine, awaited, signal, running: false };
    state.streams.entry(stream).or_default().push_back(queued);
    WORK.notify_one();
    Ok(())
}

fn promise_signal(state: &mut State, handle: usize, device: &Device) -> Outcome<Arc<AtomicBool>> {
    // A reset that is still queued makes a second signal legal.
    let may_be_reset = state.uses.contains_key(&handle);
    let event = state.events.get(handle)?;
    if event.counter_based {
        event.signalled = Arc::default();
    } else if event.signalled.load(Relaxed) && !may_be_reset {
        return Err(misuse(
            ZE_RESULT_ERROR_INVALID_SYNCHRONIZATION_OBJECT,
            "the event to signal was not reset after its last use",
        ));
    }
    event.signaller = Some(device.number);
    Ok(event.signalled.clone())
}

/// Drops the device's commands without signalling anything, once those that are running have ended.
pub fn lose_device(state: &mut State, number: usize, loss: Loss) {
    state.faults.lost.insert(number, loss);
    for (handle, stream) in std::mem::take(&mut state.streams) {
        for queued in stream {
            if queued.engine.device.number != number || queued.running {
                state.streams.entry(handle).or_default().push_back(queued);
            } else {
                release(state, &queued.command);
            }
        }
    }
}

fn release(state: &mut State, command: &Command) {
    command.waits.iter().chain(&command.signal).chain(&command.uses).for_each(|&key| state.release(key));
}

/// The device's clock.
pub fn ticks(device: &Device) -> u64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    (EPOCH.elapsed().as_nanos() * u128::from(device.profile.ticks_per_second) / 1_000_000_000) as u64 + 1
}

fn spawn_worker(seed: u64) {
    let work = move || {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut state = state::get();
        loop {
            state = match pick(&mut state, &mut random) {
                Some((stream, index)) => run(state, stream, index, &mut random),
                None => WORK.wait(state).unwrap_or_else(PoisonError::into_inner),
            };
        }
    };
    if let Err(error) = std::thread::Builder::new().name("ze-emulator".into()).spawn(work) {
        report::complain(format_args!("a worker thread cannot start: {error}"));
    }
}

/// A stream and the index of a command in it that may start now.
fn pick(state: &mut State, random: &mut fastrand::Rng) -> Option<(usize, usize)> {
    // Newest first means nothing unless each command ends before the next is picked.
    if state.faults.newest_first && state.streams.values().flatten().any(|queued| queued.running) {
        return None;
    }
    for gates in state.gates.values_mut() {
        while gates.front().is_some_and(|gate| gate.awaited.iter().all(|flag| flag.load(Relaxed))) {
            gates.pop_front();
        }
    }
    let (mut chosen, mut candidates) = (None, 0);
    for (&handle, stream) in &state.streams {
        for (index, queued) in stream.iter().enumerate().take(WINDOW) {
            let gate = state.gates.get(&queued.engine.hardware_stream()).and_then(|gates| gates.front());
            let busy = if queued.engine.blitter { &state.faults.copies_busy } else { &state.faults.busy };
            let held = state.faults.stalled.contains(&queued.engine.device.number)
                || busy.contains(&queued.engine.device.number)
                || gate.is_some_and(|gate| gate.id <= queued.id)
                || (matches!(queued.command.work, Work::Hang) && state.faults.peer == Some(PeerFault::Hang));
            let in_turn = index == 0 || !queued.command.follows_all;
            if !queued.running && !held && in_turn && queued.awaited.iter().all(|flag| flag.load(Relaxed)) {
                candidates += 1;
                if state.faults.newest_first || random.u32(..candidates) == 0 {
                    chosen = Some((handle, index));
                }
            }
            if queued.command.blocks_later {
                break;
            }
        }
    }
    if candidates > 1 {
        WORK.notify_one();
    }
    chosen
}

fn run(mut state: Guard, stream: usize, index: usize, random: &mut fastrand::Rng) -> Guard {
    let queued = &mut state.streams.get_mut(&stream).expect("it was just picked")[index];
    queued.running = true;
    let (id, engine, mut work) = (queued.id, queued.engine, std::mem::take(&mut queued.command.work));
    let (device, signal) = (engine.device, queued.command.signal);
    for event in std::mem::take(&mut queued.command.waits) {
        state.release(event);
    }
    match &mut state.faults.lose_after {
        Some(0) => (state.faults.lose_after, work) = (None, Work::LoseDevice),
        Some(left) => *left -= 1,
        None => {}
    }
    if state.kernels_stopped && matches!(work, Work::Launch(_)) {
        work = Work::LoseDevice;
    }
    access::check_caches(&state, engine, &work);
    let is_download = matches!(&work, Work::Transfer(transfer) if transfer.device_to_host);
    let hold_back = is_download && (state.faults.late_host_writes || stays_in_cache(&mut state, engine, signal));
    if !hold_back && !matches!(work, Work::Nothing) {
        // The device itself sees its own writes.
        state.show_downloads(device.number);
    }
    drop(state);

    if random.u32(..DELAY_ONE_IN) == 0 {
        std::thread::sleep(Duration::from_micros(random.u64(..MAX_DELAY_US)));
    }
    let start = ticks(device);
    let held_back = perform(&work, device, hold_back);
    let end = ticks(device).max(start + 1);

    let mut state = state::get();
    state.unflushed.extend(held_back.into_iter().map(|(address, bytes)| (device.number, address, bytes)));
    let commands = state.streams.get_mut(&stream).expect("a running command keeps its stream");
    let queued = commands.iter().position(|queued| queued.id == id).and_then(|index| commands.remove(index));
    // A fence goes with the last command before it: DPC++ resets it as soon as it has seen that command's event.
    let is_fence = |next: &Queued| matches!(next.command.work, Work::SignalFence(_));
    let fence = commands.front().is_some_and(is_fence).then(|| commands.pop_front()).flatten();
    if commands.is_empty() {
        state.streams.remove(&stream);
    }
    finish(&mut state, queued.expect("only its worker removes a running command"), work, [start, end]);
    if let Some(mut fence) = fence {
        let work = std::mem::take(&mut fence.command.work);
        finish(&mut state, fence, work, [end; 2]);
    }
    PROGRESS.notify_all();
    state
}

/// Whether what a command with this signal writes stays in the compute engine's cache.
fn stays_in_cache(state: &mut State, engine: Engine, signal: Option<usize>) -> bool {
    let is_counter_based = |event| state.events.get(event).is_ok_and(|event| event.counter_based);
    !engine.blitter && engine.device.profile.leaves_writes_in_cache() && signal.is_some_and(is_counter_based)
}

/// Does what needs no lock. Returns the writes that were held back.
fn perform(work: &Work, device: &Device, hold_back: bool) -> Vec<(usize, Vec<u8>)> {
    // SAFETY: each address range was checked when the command was appended, and its allocation cannot be freed while the
    // command is queued. Ordinary host memory is the caller's promise.
    unsafe {
        match work {
            Work::Transfer(transfer) if hold_back => return transfer.read(),
            Work::Transfer(transfer) => transfer.run(),
            Work::Fill { dest, size, pattern } => transfer::fill(*dest, *size, pattern),
            Work::WriteClock(dest) => (*dest as *mut u64).write_unaligned(ticks(device)),
            Work::Launch(launch) => {
                static FIRST_LAUNCH: Once = Once::new();
                launch.run().unwrap_or_else(|error| report::complain(format_args!("{error}")));
                FIRST_LAUNCH.call_once(stop_kernels_at_exit);
            }
            _ => {}
        }
    }
    Vec::new()
}

fn finish(state: &mut State, queued: Queued, work: Work, mut times: [u64; 2]) {
    release(state, &queued.command);
    let device = queued.engine.device;
    let is_launch = matches!(work, Work::Launch(_));
    match work {
        _ if state.faults.lost.contains_key(&device.number) => return,
        Work::LoseDevice => return lose_device(state, device.number, Loss::Silent),
        Work::ResetEvent(event) => {
            state.events.get(event).into_iter().for_each(|event| event.signalled.store(false, Relaxed))
        }
        Work::SignalFence(flag) => {
            state.show_downloads(device.number);
            flag.store(true, Relaxed);
        }
        _ => {}
    }
    let Some((flag, Ok(event))) = queued.signal.zip(queued.command.signal.map(|event| state.events.get(event))) else {
        return;
    };
    if let Some((next, step)) = state.faults.clock.as_mut().filter(|_| event.timestamps) {
        times = [*next, next.wrapping_add(*step)];
        *next = times[1].wrapping_add(*step);
    }
    let [start, end] = times.map(|time| time & (u64::MAX >> (64 - device.profile.tick_bits)));
    event.ticks = ze_kernel_timestamp_data_t { kernelStart: start, kernelEnd: end };
    let (host_scope, counter_based) = (event.host_scope, event.counter_based);
    if stays_in_cache(state, queued.engine, queued.command.signal) {
        let written = queued.command.uses.iter().filter(|_| is_launch);
        state.cached.extend(written.map(|&allocation| (device.number, allocation)));
    } else if host_scope && !counter_based && !queued.engine.blitter {
        state.flush_cache(device.number);
    } else if host_scope {
        state.show_downloads(device.number);
    }
    flag.store(true, Relaxed);
}

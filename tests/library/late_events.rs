//! Requests that are posted before their event is signalled, and what goes on beside them. Each runs on the emulator
//! here, and in `card/`.

use crate::bare::LateEvent;
use celerity_ze::*;
use std::ffi::c_void;
use std::time::Duration;
use test_support::*;

/// # Safety
/// Both sides hold the request, until it has ended.
unsafe fn post(lane: &Lane, source: *const c_void, dest: *mut c_void, request: Request, late: &LateEvent) -> Event {
    // SAFETY: the caller's promise, and the event outlives the copy.
    unsafe { lane.copy_raw(&RawCopy { source, dest, request, after: &[], after_native: &[late.0] }) }.unwrap()
}

/// The call blocks until the copy's turn has come, and holds up no other device meanwhile.
pub fn copy_pageable_memory_behind_an_event_that_another_thread_signals() {
    const GRID: [u64; 3] = [1, 30_000, 8];
    let (fixture, pattern) = (Fixture::default(), Vec::from_iter(copy_check::pattern(240_000)));
    let (device, late, mut grid) = (fixture.device(0, &pattern), LateEvent::new(&fixture), vec![0u8; pattern.len()]);
    std::thread::scope(|scope| {
        let download = scope.spawn(|| {
            for [column, width] in [[0, 3], [3, 5]] {
                let boxes = [Box3::at([0, 0, column], [1, GRID[1], width])];
                // SAFETY: both sides hold a grid, and a download to pageable memory has ended when its call returns.
                unsafe {
                    post(&fixture.lanes[0], device.pointer(), grid.as_mut_ptr().cast(), in_place(GRID, &boxes), &late)
                };
            }
        });
        eventually(|| fixture.backend.pending_requests().unwrap().pop());
        assert_eq!(fixture.read(1, &fixture.device(1, &[5; 64])), [5; 64]);
        assert!(!download.is_finished());
        late.signal();
    });
    assert!(grid == pattern);
}

/// The driver would make the short runs on the CPU, after waiting for the long one before them. That one is held up by
/// another lane's wait for the event that this thread has yet to signal.
pub fn upload_runs_of_mixed_sizes_behind_another_lanes_wait() {
    const BYTES: u64 = 1 << 20;
    let (fixture, pattern) = (Fixture::default(), copy_check::pattern(BYTES as usize).collect::<Vec<_>>());
    let (host, other_lane) = (fixture.host(&pattern), fixture.backend.lane(0).unwrap());
    let (blocker, whole) = (fixture.backend.device_buffer(0, BYTES as usize).unwrap(), [Box3::sized([1, 1, BYTES])]);
    for lengths in [[BYTES / 2, 64, 64], [64, BYTES / 2, 64]] {
        let (device, late) = (fixture.device(0, &vec![0; pattern.len()]), LateEvent::new(&fixture));
        let starts = [0, lengths[0] + 8, lengths[0] + lengths[1] + 16];
        let runs = [0, 1, 2].map(|run| Box3::at([0, 0, starts[run]], [1, 1, lengths[run]]));
        // SAFETY: both buffers have that size, and the copy is waited for.
        let posted = unsafe { post(&other_lane, host.pointer(), blocker.pointer(), packed(&whole), &late) };
        let upload = fixture.lanes[0].copy(&host, &device, &in_place([1, 1, BYTES], &runs), &[]).unwrap();
        late.signal();
        posted.wait(PATIENCE).and(upload.wait(PATIENCE)).unwrap();
        let mut expected = vec![0; pattern.len()];
        for run in runs.map(|run| run.min[2] as usize..run.max[2] as usize) {
            expected[run.clone()].copy_from_slice(&pattern[run]);
        }
        assert!(fixture.read(0, &device) == expected);
    }
}

/// The settings under which those runs are 1D copies on one engine.
pub const NATIVE_ON_EACH_ENGINE: [(&str, &[&str]); 2] =
    [("CZE_STRATEGY", &["region"]), ("CZE_ENGINE", &["copy", "compute"])];

/// With nothing to wait for, so many rows would be relayed.
pub fn work_on_a_peer_while_a_copy_of_its_memory_waits() {
    const TALL: [u64; 3] = [1, 8192, 2];
    let fixture = Fixture::default();
    let ([near, far], [a, b]) =
        ([0, 1].map(|device| fixture.device(device, &[1; 16384])), [1, 0].map(|value| fixture.device(1, &[value; 64])));
    for (source, dest) in [(&far, &near), (&near, &far)] {
        let (late, column) = (LateEvent::new(&fixture), [Box3::sized([1, 8192, 1])]);
        // SAFETY: both buffers hold the rows, and the copy is waited for.
        let posted =
            unsafe { post(&fixture.lanes[0], source.pointer(), dest.pointer(), in_place(TALL, &column), &late) };
        fixture.copy_all(1, &a, &b, &[]).unwrap().wait(PATIENCE).unwrap();
        late.signal();
        posted.wait(PATIENCE).unwrap();
    }
}

/// The second lane's probe queues up behind the posted download, and runs out of time.
pub fn open_a_lane_while_a_copy_waits() {
    let mut config = Config::default();
    config.settings.insert(Settings::from_env().unwrap()).timeout = Duration::from_secs(2);
    let backend = Backend::new(&config).unwrap();
    let mut fixture = Fixture { lanes: vec![backend.lane(0).unwrap()], backend };
    let (device, host, late) =
        (fixture.device(0, &[1; 1 << 16]), fixture.host(&[0; 1 << 16]), LateEvent::new(&fixture));
    let whole = [Box3::sized([1, 1, 1 << 16])];
    // SAFETY: both buffers have that size, and the copy is waited for.
    let posted = unsafe { post(&fixture.lanes[0], device.pointer(), host.pointer(), packed(&whole), &late) };
    fixture.lanes.push(fixture.backend.lane(1).unwrap());
    assert!(!fixture.backend.are_peers(0, 1).unwrap());
    late.signal();
    posted.wait(PATIENCE).unwrap();

    let on_copy_engine = || fixture.backend.counters().engines[Engine::Copy as usize];
    let download = || fixture.copy_all(0, &device, &host, &[]).unwrap().wait(PATIENCE).unwrap();
    eventually(|| (emulator::growth(on_copy_engine, download) == 1).then_some(()));
    let far = fixture.device(1, &[0; 1 << 16]);
    eventually(|| fixture.backend.are_peers(0, 1).unwrap().then_some(()));
    fixture.copy_all(1, &device, &far, &[]).unwrap();
    assert_eq!((fixture.read(1, &far), fixture.backend.findings()), (vec![1; 1 << 16], vec![]));
}

/// Nobody has asked after the device since its reset. The download follows a copy that never ran.
pub fn download_after_an_unnoticed_reset(rows: u64, hold: impl Fn(), reset: impl Fn()) {
    let fixture = Fixture::default();
    let (other, mut pageable) = (fixture.backend.lane(0).unwrap(), vec![0u8; 8000]);
    let [fresh, stale] = [2, 1].map(|value| fixture.device(0, &[value; 8000]));
    hold();
    let filled = [fixture.copy_all(0, &fresh, &stale, &[]).unwrap()];
    reset();
    let column = [Box3::sized([1, rows, 4])];
    let request = in_place([1, 1000, 8], &column);
    let copy = RawCopy {
        source: stale.pointer(),
        dest: pageable.as_mut_ptr().cast(),
        request,
        after: &filled,
        after_native: &[],
    };
    // SAFETY: both sides hold the rows, and are never freed.
    let outcome = unsafe { other.copy_raw(&copy) }.and_then(|event| event.wait(PATIENCE));
    assert_error(outcome, ErrorKind::DeviceLost, &["device 0 ("]);
    finish_at_once();
}

#[test]
fn a_copy_of_pageable_memory_waits_for_its_turn_and_the_driver_never_sees_it() {
    isolated_on(&[LIST_KINDS, ("ZE_EMULATOR_FAULTS", &["garble-ordinary,host-short-cuts"])], || {
        copy_pageable_memory_behind_an_event_that_another_thread_signals();
        assert_eq!(emulator::count("*ordinary-memory"), 0);
    });
}

#[test]
fn an_upload_in_several_commands_does_not_block_behind_another_lane() {
    let [strategy, engines] = NATIVE_ON_EACH_ENGINE;
    let axes = [LIST_KINDS, strategy, engines, ("ZE_EMULATOR_FAULTS", &["host-short-cuts"])];
    isolated_on(&axes, upload_runs_of_mixed_sizes_behind_another_lanes_wait);
}

#[test]
fn a_posted_peer_copy_holds_up_no_other_device() {
    isolated(&[], work_on_a_peer_while_a_copy_of_its_memory_waits);
}

#[test]
fn a_pair_and_an_engine_recover_from_a_probe_that_ran_out_of_time() {
    isolated(&[], open_a_lane_while_a_copy_waits);
}

#[test]
fn a_download_after_an_unnoticed_reset_fails() {
    for rows in [1, 40, 1000] {
        crate::endings::without_misuse(&[], || {
            download_after_an_unnoticed_reset(
                rows,
                || emulator::inject("busy=0"),
                || emulator::inject("lose-silently=0"),
            );
        });
    }
}

/// The device has just been asked, so no check is due when the download's event is found signalled.
#[test]
fn a_download_to_pinned_memory_never_succeeds_after_a_reset() {
    for profile in ["arc-a770", "arc-b580"] {
        crate::endings::without_misuse(&[(PROFILES.0, profile)], || {
            let fixture = Fixture::default();
            let (device, host) = (fixture.device(0, &[1; 64]), fixture.host(&[0; 64]));
            let download = fixture.copy_all(0, &device, &host, &[]).unwrap();
            eventually(|| (emulator::count("queued") == 0).then_some(()));
            let other = fixture.backend.lane(0).unwrap();
            other.copy(&host, &device, &packed(&[]), &[]).unwrap().wait(PATIENCE).unwrap();
            emulator::inject("lose-silently=0");
            assert_error(download.is_complete(), ErrorKind::DeviceLost, &["device 0 ("]);
        });
    }
}

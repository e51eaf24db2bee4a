//! An end is final: for the event, and for the memory.

use celerity_ze::*;
use std::time::Duration;
use test_support::emulator::{count, inject};
use test_support::*;

const BRIEF: Duration = Duration::from_millis(60);

/// What waits for a lost device cannot be destroyed, so leaks are allowed here.
pub fn without_misuse(environment: Environment, body: impl FnOnce()) {
    if let Some(output) = try_isolated(&[environment, &[("CZE_TIMEOUT_MS", "500")]].concat(), body) {
        assert!(!output.contains("MISUSE"), "{output}");
    }
}

#[test]
fn a_copy_that_can_still_run_stays_pending_and_then_keeps_its_one_answer() {
    without_misuse(&[], || {
        let fixture = Fixture::default();
        let [ones, middle, last] = [1, 0, 0].map(|value| fixture.host(&[value; 8]));
        // The first of these calls also looks at every lane.
        fixture.backend.check_errors().unwrap();
        inject("stall=0");
        let unpolled = [fixture.copy_all(1, &ones, &middle, &[]).unwrap()];
        let eight = [Box3::sized([1, 1, 8])];
        let (source, dest) = (middle.pointer().cast_const(), last.pointer());
        let copy = RawCopy { source, dest, request: packed(&eight), after: &unpolled, after_native: &[] };
        // SAFETY: both buffers hold eight bytes. The safe call would ask for the first copy's end.
        let second = unsafe { fixture.lanes[0].copy_raw(&copy) }.unwrap();
        eventually(|| (count("queued") == 1).then_some(()));
        inject("lose-silently=1");
        eventually(|| fixture.backend.check_errors().err());
        assert_error(second.wait(BRIEF), ErrorKind::Timeout, &[]);
        inject("clear");
        for _ in 0..2 {
            let error = assert_error(
                second.wait(PATIENCE),
                ErrorKind::DeviceLost,
                &["waits for a copy that failed", "device 1 ("],
            );
            assert_eq!((error.commands_may_run(), count("queued")), (false, 0));
        }
        assert_eq!(fixture.read(0, &fixture.device(0, &[3; 8])), [3; 8]);
    });
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn a_relays_peer_touches_nothing_after_the_lanes_device_is_lost() {
    const TALL: [u64; 3] = [1, 8192, 2];
    for executor in [0, 1] {
        without_misuse(&[], || {
            let fixture = Fixture::default();
            let (source, dest) = (fixture.device(0, &[1; 16384]), fixture.device(1, &[0; 16384]));
            let (peer, column) = (1 - executor, [Box3::sized([1, 8192, 1])]);
            let copy = RawCopy {
                source: source.pointer(),
                dest: dest.pointer(),
                request: in_place(TALL, &column),
                after: &[],
                after_native: &[],
            };
            inject(&format!("stall={peer}"));
            // SAFETY: both buffers hold the rows.
            let event = unsafe { fixture.lanes[executor].copy_raw(&copy) }.unwrap();
            assert_error(event.wait(BRIEF), ErrorKind::Timeout, &[]);
            inject(&format!("lose={executor}"));
            assert_error(event.wait(PATIENCE), ErrorKind::DeviceLost, &[]);
            // Freeing the source under the peer's launch would be reported.
            let dest = if peer == 1 { Some(dest) } else { None };
            drop(source);
            inject("clear");
            eventually(|| (count("queued") == 0).then_some(()));
            assert!(dest.is_none_or(|dest| fixture.read(1, &dest) == [0; 16384]));
        });
    }
}

#[test]
fn a_query_that_fails_once_is_no_end() {
    isolated(&[], || {
        let fixture = Fixture::default();
        let (source, dest) = (fixture.host(&[1; 8]), fixture.device(0, &[0; 8]));
        inject("stall=0");
        let event = fixture.copy_all(0, &source, &dest, &[]).unwrap();
        inject("fail=zeEventQueryStatus:1");
        assert!(!event.is_complete().unwrap());
        inject("fail-from=zeEventQueryStatus:1");
        assert!(event.is_complete().unwrap_err().commands_may_run());
        inject("clear");
        assert_eq!(fixture.read(0, &dest), [1; 8]);
        assert_error(event.is_complete(), ErrorKind::Driver, &["zeEventQueryStatus"]);
    });
}

#[test]
fn a_later_copy_is_never_seen_done_before_an_earlier_one_whoever_waits() {
    isolated_on(&[LIST_KINDS], || {
        let fixture = Fixture::default();
        let (source, dest) = (fixture.host(&[1; 8]), fixture.device(0, &[0; 8]));
        for _ in 0..300 {
            let [first, second] = [(); 2].map(|()| fixture.copy_all(0, &source, &dest, &[]).unwrap());
            std::thread::scope(|scope| {
                scope.spawn(|| first.wait(PATIENCE).unwrap());
                eventually(|| second.is_complete().unwrap().then_some(()));
                assert!(first.is_complete().unwrap());
            });
        }
    });
}

#[test]
fn a_buffer_stays_closed_after_a_copy_that_a_loss_cut_short() {
    without_misuse(&[("CZE_STRATEGY", "region")], || {
        let fixture = Fixture::default();
        let (source, mut torn, mut untouched) =
            (fixture.device(0, &[1; GRID_BYTES]), fixture.host(&[0; GRID_BYTES]), fixture.host(&[5; GRID_BYTES]));
        inject("stall=0,fail=zeCommandListAppendMemoryCopyRegion:2");
        let failed = std::thread::scope(|scope| {
            scope.spawn(|| {
                eventually(|| (count("injected") == 1).then_some(()));
                inject("lose=0");
            });
            fixture.lanes[0].copy(&source, &torn, &in_place(GRID, &columns(3)), &[])
        });
        assert!(failed.unwrap_err().commands_may_run() && torn.bytes().is_err());
        assert!(!fixture.copy_all(0, &source, &untouched, &[]).unwrap_err().commands_may_run());
        assert_eq!(untouched.bytes().unwrap(), [5; GRID_BYTES]);
    });
}

#[test]
fn a_list_that_a_refusal_has_ruined_is_replaced_and_never_destroyed() {
    let output = try_isolated(&[], || {
        let fixture = Fixture::default();
        let (near, far) = (fixture.device(0, &[1; 64]), fixture.device(1, &[2; 64]));
        inject("peer=unmappable");
        assert_error(fixture.copy_all(0, &far, &near, &[]), ErrorKind::OutOfMemory, &["CZE_PEERS=off"]);
        assert_eq!(fixture.read(0, &near), [1; 64]);
    });
    assert!(output.is_none_or(|output| output.contains("LEAK: 1 x List") && !output.contains("MISUSE")));
}

#[test]
fn the_safe_api_refuses_a_copy_that_overlaps_itself() {
    isolated(&[], || {
        let fixture = Fixture::default();
        let (mut buffer, other, eight) =
            (fixture.host(&[1; GRID_BYTES]), fixture.host(&[2; GRID_BYTES]), [Box3::sized([1, 1, 8])]);
        let shifted = Request { dest_layout: Layout::Linearized(7), ..packed(&eight) };
        assert_error(
            fixture.lanes[0].copy(&buffer, &buffer, &shifted, &[]),
            ErrorKind::InvalidRequest,
            &["overlaps itself"],
        );
        for boxes in [vec![eight[0]; 2], vec![eight[0]; 99]] {
            assert_error(
                fixture.lanes[0].copy(&other, &buffer, &in_place(GRID, &boxes), &[]),
                ErrorKind::InvalidRequest,
                &["twice"],
            );
        }
        assert_eq!(buffer.bytes().unwrap(), [1; GRID_BYTES]);
    });
}

#[test]
fn the_process_may_exit_while_other_threads_submit_kernels() {
    for _ in 0..5 {
        // Intel's validation layer destroys itself at exit under calls that are still in it.
        try_isolated(&[("ZE_ENABLE_VALIDATION_LAYER", "0")], || {
            let fixture = &*Box::leak(Box::new(Fixture::default()));
            let [source, dest] = [1, 0].map(|value| &*Box::leak(Box::new(fixture.device(0, &[value; GRID_BYTES]))));
            for _ in 0..3 {
                std::thread::spawn(move || {
                    let lane = fixture.backend.lane(0).unwrap();
                    loop {
                        let _ = lane
                            .copy(source, dest, &in_place(GRID, &columns(2)), &[])
                            .and_then(|event| event.wait(BRIEF));
                    }
                });
            }
            eventually(|| (fixture.backend.counters().commands > 100).then_some(()));
        });
    }
}

/// Starts a relay of a column from device 0 to device 1, on memory that is never freed.
fn relay(fixture: &Fixture, executor: usize, faults: &str) -> Result<Event> {
    let [source, dest] = [0, 1].map(|device| Box::leak(Box::new(fixture.device(device, &[1; 16384]))).pointer());
    let column = [Box3::sized([1, 8192, 1])];
    let copy = RawCopy { source, dest, request: in_place([1, 8192, 2], &column), after: &[], after_native: &[] };
    inject(faults);
    // SAFETY: both buffers hold the rows.
    unsafe { fixture.lanes[executor].copy_raw(&copy) }
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn a_loss_in_a_relay_leaves_the_peers_compute_engine_free() {
    without_misuse(&[], || {
        let fixture = Fixture::default();
        let [a, b] = [1, 0].map(|value| fixture.device(1, &[value; 64]));
        let event = relay(&fixture, 0, "stall=0").unwrap();
        inject("lose=0");
        assert_error(event.wait(PATIENCE), ErrorKind::DeviceLost, &[]);
        let before = fixture.backend.counters().engines[Engine::Compute as usize];
        fixture.copy_all(1, &a, &b, &[]).unwrap().wait(PATIENCE).unwrap();
        assert_eq!(fixture.backend.counters().engines[Engine::Compute as usize], before + 1);
    });
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn a_loss_is_reported_behind_a_relay_that_failed_half_way() {
    without_misuse(&[], || {
        let fixture = Fixture::default();
        let [a, b] = [1, 0].map(|value| fixture.device(1, &[value; 64]));
        assert!(relay(&fixture, 1, "stall=1,fail=zeCommandListAppendLaunchKernel:1").is_err());
        let later = fixture.copy_all(1, &a, &b, &[]).unwrap();
        inject("lose=1");
        assert_error(later.wait(PATIENCE), ErrorKind::DeviceLost, &[]);
    });
}

#[test]
fn a_request_that_was_given_up_does_not_fail_a_later_staged_one() {
    without_misuse(&[], || {
        let fixture = Fixture::default();
        let (source, host) = (fixture.device(0, &[1; 16384]), fixture.host(&[0; 16384]));
        let first = fixture.copy_all(0, &source, &host, &[]).unwrap();
        inject("fail-from=zeEvent*:1");
        assert!(first.is_complete().is_err());
        inject("clear");
        let (mut dest, column) = (vec![0u8; 16384], [Box3::sized([1, 512, 1])]);
        let request = in_place([1, 8192, 2], &column);
        let copy = RawCopy {
            source: source.pointer(),
            dest: dest.as_mut_ptr().cast(),
            request,
            after: &[],
            after_native: &[],
        };
        // SAFETY: both sides hold the rows until the copy has ended.
        unsafe { fixture.lanes[0].copy_raw(&copy) }.unwrap().wait(PATIENCE).unwrap();
        assert_eq!(dest.iter().filter(|&&byte| byte == 1).count(), 512);
    });
}

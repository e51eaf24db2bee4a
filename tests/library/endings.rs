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
        inject("stall=0,stall=1");
        let unpolled = [fixture.copy_all(1, &ones, &middle, &[]).unwrap()];
        let eight = [Box3::sized([1, 1, 8])];
        let (source, dest) = (middle.pointer().cast_const(), last.pointer());
        let copy = RawCopy { source, dest, request: packed(&eight), after: &unpolled, after_native: &[] };
        // SAFETY: both buffers hold eight bytes. The safe call would ask for the first copy's end.
        let second = unsafe { fixture.lanes[0].copy_raw(&copy) }.unwrap();
        inject("clear,stall=0");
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
        let error = assert_error(event.is_complete(), ErrorKind::Driver, &["zeEventQueryStatus"]);
        assert!(!error.commands_may_run(), "a later copy of the lane has ended");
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
        fixture.copy_all(0, &far, &near, &[]).unwrap();
        assert_eq!((fixture.read(0, &near), fixture.backend.counters().through_host), (vec![2; 64], 1));
    });
    output.inspect(|output| assert!(output.contains(" x List") && !output.contains("MISUSE"), "{output}"));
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

#[test]
fn a_copy_from_a_peer_that_is_lost_meanwhile_fails() {
    without_misuse(&[], || {
        let fixture = Fixture::default();
        let (far, near) = (fixture.device(1, &[1; 64]), fixture.device(0, &[0; 64]));
        inject("stall=0");
        let event = fixture.copy_all(0, &far, &near, &[]).unwrap();
        inject("lose-silently=1");
        eventually(|| fixture.backend.check_errors().err());
        inject("clear");
        assert!(!assert_error(event.wait(PATIENCE), ErrorKind::DeviceLost, &["device 1 ("]).commands_may_run());
    });
}

#[test]
fn a_copy_fails_with_one_that_it_follows_whichever_is_asked_first() {
    for same_lane in [true, false] {
        without_misuse(&[], || {
            let fixture = Fixture::default();
            let other_lane = fixture.backend.lane(1).unwrap();
            let (far, [near, last]) = (fixture.device(0, &[1; 8]), [0; 2].map(|value| fixture.device(1, &[value; 8])));
            inject("stall=1");
            let (pull, eight) = ([fixture.copy_all(1, &far, &near, &[]).unwrap()], [Box3::sized([1, 1, 8])]);
            let (source, dest) = (near.pointer().cast_const(), last.pointer());
            let copy = RawCopy { source, dest, request: packed(&eight), after: &pull, after_native: &[] };
            // SAFETY: both buffers hold eight bytes.
            let second = unsafe { if same_lane { &fixture.lanes[1] } else { &other_lane }.copy_raw(&copy) }.unwrap();
            inject("clear");
            eventually(|| (count("queued") == 0).then_some(()));
            inject("lose-silently=0");
            // A device is asked for its status at most every 20 ms.
            std::thread::sleep(BRIEF);
            assert_error(second.wait(PATIENCE), ErrorKind::DeviceLost, &["device 0 ("]);
        });
    }
}

#[test]
fn polling_does_not_use_up_the_check_that_precedes_success() {
    without_misuse(&[], || {
        let fixture = Fixture::default();
        let (source, dest) = (fixture.host(&[1; 8]), fixture.device(0, &[0; 8]));
        let event = fixture.copy_all(0, &source, &dest, &[]).unwrap();
        let (other, idle) = (fixture.backend.lane(1).unwrap(), fixture.host(&[0]));
        std::thread::sleep(BRIEF);
        inject("stall=1");
        assert!(!other.copy(&idle, &idle, &packed(&[]), &[]).unwrap().is_complete().unwrap());
        inject("clear,lose-silently=0");
        assert_error(event.wait(PATIENCE), ErrorKind::DeviceLost, &["device 0 ("]);
    });
}

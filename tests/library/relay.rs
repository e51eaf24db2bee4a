//! Many narrow rows between peers, which cross the link packed.

use crate::driver_failures::sweep;
use crate::heap;
use celerity_ze::*;
use copy_check::Place::Device;
use copy_check::{Case, check_on_device};
use std::time::Duration;
use test_support::emulator::{count, creations, growth, inject};
use test_support::*;

const ROWS: u64 = 5000;
const TALL: [u64; 3] = [1, ROWS, 2];
const TALL_BYTES: usize = 2 * ROWS as usize;
const COLUMN: &[Box3] = &[Box3 { min: [0; 3], max: [1, ROWS, 1] }];
const BRIEF: Duration = Duration::from_millis(30);

/// Device 0 has the source, so its lane pushes and device 1's pulls.
const EXECUTORS: [usize; 2] = [0, 1];

fn relays() -> u64 {
    logs::all().matches("packed on its way").count() as u64
}

fn ones_and_zeros(fixture: &Fixture) -> (Buffer, Buffer) {
    (fixture.device(0, &[1; TALL_BYTES]), fixture.device(1, &[0; TALL_BYTES]))
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn a_peers_strided_side_is_relayed_and_its_packed_side_is_not() {
    isolated_on(&[PROFILES], || {
        let fixture = Fixture::default();
        log::set_max_level(log::LevelFilter::Debug);
        let (strided, packed) = (Layout::Strided(Box3::sized([90, 90, 9])), Layout::Linearized(12));
        let face = vec![Box3::at([1; 3], [80, 70, 1])];
        let strips: Vec<_> = (0..9).map(|strip| Box3::at([strip * 10, 2, strip / 2], [9, 80, 1 + strip % 3])).collect();
        // The sizes grow and shrink, and so must the buffer.
        for (boxes, element_size) in [(&face, 1), (&strips, 12), (&face, 4)] {
            for layouts @ [source_layout, dest_layout] in [[strided; 2], [strided, packed], [packed, strided]] {
                let case = Case { source_layout, dest_layout, boxes: boxes.clone(), element_size };
                for executor in EXECUTORS {
                    let places = [Device(0), Device(1)];
                    let copy = || check_on_device(&fixture.backend, &fixture.lanes, executor, places, &case).unwrap();
                    let expected = u64::from(layouts[1 - executor] == strided);
                    assert_eq!(growth(relays, copy), expected, "on device {executor}: {case:?}");
                }
            }
        }
    });
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn a_relay_keeps_its_place_on_the_lane_and_its_waits() {
    isolated_on(&[LIST_KINDS, ("ZE_EMULATOR_FAULTS", &["", "newest-first"])], || {
        let fixture = Fixture::default();
        log::set_max_level(log::LevelFilter::Debug);
        for executor in EXECUTORS {
            let (lane, other) = (&fixture.lanes[executor], fixture.backend.lane(0).unwrap());
            let ((source, dest), whole) = (ones_and_zeros(&fixture), [Box3::sized(TALL)]);
            let [twos, threes, first, second] = [2, 3, 0, 0].map(|value| fixture.device(0, &[value; TALL_BYTES]));
            inject("stall=0");
            let filled = [other.copy(&twos, &source, &packed(&whole), &[]).unwrap()];
            lane.copy(&source, &dest, &in_place(TALL, COLUMN), &filled).unwrap();
            lane.copy(&dest, &first, &packed(&whole), &[]).unwrap();
            lane.copy(&threes, &source, &packed(&whole), &[]).unwrap();
            lane.copy(&source, &dest, &in_place(TALL, COLUMN), &[]).unwrap();
            let last = lane.copy(&dest, &second, &packed(&whole), &[]).unwrap();
            assert!(last.wait(BRIEF).is_err());
            inject(&format!("clear,{}", std::env::var("ZE_EMULATOR_FAULTS").unwrap()));
            last.wait(PATIENCE).unwrap();
            assert_eq!(fixture.read(0, &first), [2, 0].repeat(ROWS as usize));
            assert_eq!(fixture.read(0, &second), [3, 0].repeat(ROWS as usize));
        }
        assert_eq!(relays(), 4);
    });
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn a_relay_is_named_counted_and_timed_as_one_request() {
    isolated_on(&[LIST_KINDS], || {
        let fixture = Fixture::with(|config| config.profiling = true);
        let (source, dest) = ones_and_zeros(&fixture);
        for executor in EXECUTORS {
            let copy = |boxes| fixture.lanes[executor].copy(&source, &dest, &in_place(TALL, boxes), &[]).unwrap();
            copy(COLUMN).wait(PATIENCE).unwrap();
            let before = fixture.backend.counters();
            inject(&format!("clock=0:1000,stall={}", 1 - executor));
            let event = copy(COLUMN);
            assert_error(event.wait(BRIEF), ErrorKind::Timeout, &["device-to-peer", "5000 bytes", "5000 run(s)"]);
            inject("clear,clock=0:1000");
            event.wait(PATIENCE).unwrap();

            let mut expected = before.clone();
            let cell = (Direction::BetweenDevices as usize, Strategy::Kernel as usize);
            expected.requests[cell.0][cell.1] += 1;
            expected.bytes[cell.0][cell.1] += ROWS;
            (expected.commands, expected.runs) = (before.commands + 2, before.runs + ROWS);
            for count in
                [&mut expected.relayed, &mut expected.engines[Engine::Compute as usize], &mut expected.sizes[3]]
            {
                *count += 1;
            }
            let counters = fixture.backend.counters();
            expected.device_ns = counters.device_ns;
            assert_eq!(counters, expected);

            let relayed = event.device_time().unwrap().unwrap();
            drop(event);
            let one_row = [Box3::sized([1; 3])];
            let direct = || fixture.lanes[executor].copy(&source, &dest, &in_place(TALL, &one_row), &[]).unwrap();
            // These come to reuse the relay's event, which must forget the relay's steps.
            for _ in 0..100 {
                let event = direct();
                event.wait(PATIENCE).unwrap();
                assert_eq!(2 * event.device_time().unwrap().unwrap(), relayed);
            }
        }
    });
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn relays_reach_a_steady_state() {
    isolated_on(&[LIST_KINDS], || {
        for profiling in [false, true] {
            let fixture = Fixture::with(|config| (config.profiling, config.event_pool_size) = (profiling, 4));
            let (source, dest) = ones_and_zeros(&fixture);
            let request = in_place(TALL, COLUMN);
            let copy =
                RawCopy { source: source.pointer(), dest: dest.pointer(), request, after: &[], after_native: &[] };
            let run = || {
                for executor in EXECUTORS.into_iter().cycle().take(200) {
                    // SAFETY: both buffers hold the rows, and the copy ends before the next starts.
                    unsafe { fixture.lanes[executor].copy_raw(&copy) }.unwrap().wait(PATIENCE).unwrap();
                }
            };
            run();
            assert_eq!((growth(heap::allocations, run), growth(creations, run)), (0, 0));
        }
    });
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn every_call_of_a_relay_can_fail() {
    isolated_on(&[LIST_KINDS], || {
        let fixture = Fixture::with(|config| config.event_pool_size = 1);
        let (source, dest) = ones_and_zeros(&fixture);
        let zeros = fixture.device(1, &[0; TALL_BYTES]);
        // The fixture's own lane must not grow while objects are counted.
        let [from, to] = [0; 2].map(|value| fixture.device(1, &[value]));
        drop(([(); 32].map(|()| fixture.copy_all(1, &from, &to, &[]).unwrap()), from, to));
        let copy = RawCopy {
            source: source.pointer(),
            dest: dest.pointer(),
            request: in_place(TALL, COLUMN),
            after: &[],
            after_native: &[],
        };
        for (executor, mode) in [(0, "fail"), (1, "fail"), (0, "fail-from"), (1, "fail-from")] {
            let failures = sweep(mode, |arm| {
                fixture.copy_all(1, &zeros, &dest, &[]).unwrap().wait(PATIENCE).unwrap();
                let lane = fixture.backend.lane(executor).unwrap();
                arm();
                // SAFETY: both buffers hold the rows, and dropping the lane waits for it.
                let outcome = unsafe { lane.copy_raw(&copy) };
                let running = count("queued") > 0;
                inject("clear");
                assert!(outcome.as_ref().err().is_none_or(|error| error.commands_may_run() || !running));
                outcome?.wait(PATIENCE).unwrap();
                assert_eq!(fixture.read(1, &dest), [1, 0].repeat(ROWS as usize));
                Ok(())
            });
            assert!(failures > 20, "{failures}");
        }
    });
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn nothing_overtakes_the_remains_of_a_failed_relay() {
    isolated_on(&[("CZE_TIMEOUT_MS", &["50"]), ("CZE_PEERS", &["force"])], || {
        let fixture = Fixture::default();
        let ((source, dest), twos) = (ones_and_zeros(&fixture), fixture.device(0, &[2; TALL_BYTES]));
        fixture.lanes[0].copy(&source, &dest, &in_place(TALL, COLUMN), &[]).unwrap().wait(PATIENCE).unwrap();
        // The second barrier of a push is its last step.
        inject("stall=1,fail=zeCommandListAppendBarrier:2");
        let failed = fixture.lanes[0].copy(&source, &dest, &in_place(TALL, COLUMN), &[]);
        assert!(assert_error(failed, ErrorKind::Driver, &["may still run"]).commands_may_run());
        let later = fixture.copy_all(0, &twos, &dest, &[]).unwrap();
        assert!(later.wait(BRIEF).is_err());
        inject("clear");
        later.wait(PATIENCE).unwrap();
        let mut back = fixture.host(&[0; TALL_BYTES]);
        fixture.copy_all(1, &dest, &back, &[]).unwrap().wait(PATIENCE).unwrap();
        assert_eq!(back.bytes().unwrap(), [2; TALL_BYTES]);
    });
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn a_lane_in_another_context_than_its_peers_copies_directly() {
    isolated_on(&[LIST_KINDS], || {
        let (fixture, lender) = (Fixture::default(), Fixture::default());
        log::set_max_level(log::LevelFilter::Debug);
        // SAFETY: the lender outlives the backend, which is dropped first.
        let lane = unsafe { fixture.backend.lane_in_context(0, lender.backend.native_device(0).unwrap().context) };
        let (source, dest) = ones_and_zeros(&fixture);
        lane.unwrap().copy(&source, &dest, &in_place(TALL, COLUMN), &[]).unwrap();
        assert_eq!((fixture.read(1, &dest), relays()), ([1, 0].repeat(ROWS as usize), 0));
        drop((source, dest, fixture));
    });
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn a_lanes_last_event_is_enough() {
    isolated(&[], || {
        let fixture = Fixture::default();
        let (source, dest) = ones_and_zeros(&fixture);
        let mut copy = RawCopy {
            source: source.pointer(),
            dest: dest.pointer(),
            request: packed(&[]),
            after: &[],
            after_native: &[],
        };
        // SAFETY: both buffers hold the rows, and outlive the copies.
        let submit = |copy: &RawCopy| unsafe { fixture.lanes[0].copy_raw(copy) };
        let mut held: Vec<_> = std::iter::from_fn(|| submit(&copy).ok()).collect();
        held.swap_remove(0);
        copy.request = in_place(TALL, COLUMN);
        let last = eventually(|| submit(&copy).ok());
        last.wait(PATIENCE).unwrap();
        let refusal = assert_error(submit(&copy), ErrorKind::Limit, &["events pending"]);
        assert!(!refusal.to_string().contains("CZE_PEERS"));
        assert_eq!(fixture.read(1, &dest), [1, 0].repeat(ROWS as usize));
    });
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn a_relay_whose_peer_is_lost_says_so() {
    let output = try_isolated(&[], || {
        let fixture = Fixture::default();
        let (source, dest) = ones_and_zeros(&fixture);
        inject("stall=1");
        let event = fixture.lanes[0].copy(&source, &dest, &in_place(TALL, COLUMN), &[]).unwrap();
        inject("lose-silently=1");
        assert_error(event.wait(PATIENCE), ErrorKind::DeviceLost, &["device 1 ("]);
    });
    // The lane waits for good, so its objects stay.
    assert!(output.is_none_or(|output| !output.contains("MISUSE")));
}

//! Many narrow rows of a peer's, which cross the link packed.

use crate::driver_failures::sweep;
use crate::endings::without_misuse;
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

fn relays(fixture: &Fixture) -> u64 {
    fixture.backend.counters().relayed
}

/// Device 0 has the source, so device 1's lane pulls.
fn ones_and_zeros(fixture: &Fixture) -> (Buffer, Buffer) {
    (fixture.device(0, &[1; TALL_BYTES]), fixture.device(1, &[0; TALL_BYTES]))
}

fn raw_column<'a>(source: &Buffer, dest: &Buffer) -> RawCopy<'a> {
    RawCopy {
        source: source.pointer(),
        dest: dest.pointer(),
        request: in_place(TALL, COLUMN),
        after: &[],
        after_native: &[],
    }
}

fn pull(fixture: &Fixture, source: &Buffer, dest: &Buffer) -> Result<Event> {
    fixture.lanes[1].copy(source, dest, &in_place(TALL, COLUMN), &[])
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn only_a_strided_source_on_a_peer_is_relayed() {
    isolated_on(&[PROFILES], || {
        let fixture = Fixture::default();
        let (strided, packed) = (Layout::Strided(Box3::sized([90, 90, 9])), Layout::Linearized(12));
        let face = vec![Box3::at([1; 3], [80, 70, 1])];
        let strips: Vec<_> = (0..9).map(|strip| Box3::at([strip * 10, 2, strip / 2], [9, 80, 1 + strip % 3])).collect();
        // The sizes grow and shrink, and so must the buffer.
        for (boxes, element_size) in [(&face, 1), (&strips, 12), (&face, 4)] {
            for [source_layout, dest_layout] in [[strided; 2], [strided, packed], [packed, strided]] {
                let case = Case { source_layout, dest_layout, boxes: boxes.clone(), element_size };
                for executor in [0, 1] {
                    let places = [Device(0), Device(1)];
                    let copy = || check_on_device(&fixture.backend, &fixture.lanes, executor, places, &case).unwrap();
                    let expected = u64::from(executor == 1 && source_layout == strided);
                    assert_eq!(growth(|| relays(&fixture), copy), expected, "on device {executor}: {case:?}");
                }
            }
        }
    });
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn a_relay_keeps_its_place_on_the_lane() {
    isolated_on(&[LIST_KINDS, ("ZE_EMULATOR_FAULTS", &["", "newest-first"])], || {
        let fixture = Fixture::default();
        let (source, dest) = ones_and_zeros(&fixture);
        let [threes, first, second] = [3, 0, 0].map(|value| fixture.device(1, &[value; TALL_BYTES]));
        inject("stall=0");
        pull(&fixture, &source, &dest).unwrap();
        fixture.copy_all(1, &dest, &first, &[]).unwrap();
        fixture.copy_all(1, &threes, &source, &[]).unwrap();
        // Its source is not written yet, so the peer cannot pack it.
        pull(&fixture, &source, &dest).unwrap();
        let last = fixture.copy_all(1, &dest, &second, &[]).unwrap();
        assert!(last.wait(BRIEF).is_err());
        inject(&format!("clear,{}", std::env::var("ZE_EMULATOR_FAULTS").unwrap()));
        assert_eq!(fixture.read(1, &first), [1, 0].repeat(ROWS as usize));
        assert_eq!(fixture.read(1, &second), [3, 0].repeat(ROWS as usize));
        assert_eq!(relays(&fixture), 1);
    });
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn a_relay_is_named_counted_and_timed_as_one_request() {
    isolated_on(&[LIST_KINDS], || {
        let fixture = Fixture::with(|config| config.profiling = true);
        let (source, dest) = ones_and_zeros(&fixture);
        let one_row = [Box3::sized([1; 3])];
        let direct = || fixture.lanes[1].copy(&source, &dest, &in_place(TALL, &one_row), &[]).unwrap();
        pull(&fixture, &source, &dest).unwrap().wait(PATIENCE).unwrap();
        let before = fixture.backend.counters();
        inject("clock=0:1000,stall=0");
        let event = pull(&fixture, &source, &dest).unwrap();
        assert_error(event.wait(BRIEF), ErrorKind::Timeout, &["device-to-peer", "5000 bytes", "5000 run(s)"]);
        inject("clear,clock=0:1000");
        event.wait(PATIENCE).unwrap();

        let mut expected = before.clone();
        let cell = (Direction::BetweenDevices as usize, Strategy::Kernel as usize);
        expected.requests[cell.0][cell.1] += 1;
        expected.bytes[cell.0][cell.1] += ROWS;
        (expected.commands, expected.runs) = (before.commands + 2, before.runs + ROWS);
        for count in [&mut expected.relayed, &mut expected.engines[Engine::Compute as usize], &mut expected.sizes[3]] {
            *count += 1;
        }
        let relayed = event.device_time().unwrap().unwrap();
        expected.device_ns += relayed.as_nanos() as u64;
        assert_eq!(fixture.backend.counters(), expected);

        drop(event);
        // These come to reuse the relay's event, which must forget the relay's steps.
        for _ in 0..100 {
            let event = direct();
            event.wait(PATIENCE).unwrap();
            assert_eq!(2 * event.device_time().unwrap().unwrap(), relayed);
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
            // SAFETY: both buffers hold the rows, and the copy ends before the next starts.
            let relay =
                |_| unsafe { fixture.lanes[1].copy_raw(&raw_column(&source, &dest)) }.unwrap().wait(PATIENCE).unwrap();
            let run = || (0..100).for_each(relay);
            run();
            assert_eq!((growth(heap::allocations, run), growth(creations, run), relays(&fixture)), (0, 0, 300));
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
        for mode in ["fail", "fail-from"] {
            let failures = sweep(mode, |arm| {
                fixture.copy_all(1, &zeros, &dest, &[]).unwrap().wait(PATIENCE).unwrap();
                let lane = fixture.backend.lane(1).unwrap();
                arm();
                // SAFETY: both buffers hold the rows, and dropping the lane waits for it.
                let outcome = unsafe { lane.copy_raw(&raw_column(&source, &dest)) };
                let running = count("queued") > 0;
                inject("clear");
                assert!(outcome.as_ref().err().is_none_or(|error| error.commands_may_run() || !running));
                outcome?.wait(PATIENCE).unwrap();
                assert_eq!(fixture.read(1, &dest), [1, 0].repeat(ROWS as usize));
                Ok(())
            });
            assert!(failures > 30 && relays(&fixture) > 0, "{failures}");
        }
    });
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn a_relay_whose_second_step_is_refused_writes_nothing_and_leaves_the_lane_usable() {
    isolated_on(&[("CZE_TIMEOUT_MS", &["50"]), ("CZE_PEERS", &["force"]), ("CZE_STRATEGY", &["auto"])], || {
        let fixture = Fixture::default();
        let (source, dest) = ones_and_zeros(&fixture);
        let zeros = fixture.device(1, &[0; TALL_BYTES]);
        pull(&fixture, &source, &dest).unwrap().wait(PATIENCE).unwrap();
        fixture.copy_all(1, &zeros, &dest, &[]).unwrap().wait(PATIENCE).unwrap();
        inject("stall=0,fail=zeCommandListAppendLaunchKernel:2");
        // SAFETY: both buffers hold the rows, and outlive the lanes.
        let failed = unsafe { fixture.lanes[1].copy_raw(&raw_column(&source, &dest)) };
        assert!(assert_error(failed, ErrorKind::Driver, &["may still run"]).commands_may_run(), "the peer still reads");
        inject("clear");
        eventually(|| (count("queued") == 0).then_some(()));
        assert_eq!(fixture.read(1, &dest), [0; TALL_BYTES]);
        pull(&fixture, &source, &dest).unwrap();
        assert_eq!((fixture.read(1, &dest), relays(&fixture)), ([1, 0].repeat(ROWS as usize), 2));
    });
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn a_relay_that_failed_never_ends_as_done() {
    isolated(&[], || {
        let fixture = Fixture::default();
        let (source, dest) = ones_and_zeros(&fixture);
        inject("stall=0");
        let event = pull(&fixture, &source, &dest).unwrap();
        inject("fail-from=zeEventQueryStatus:1");
        assert!(event.is_complete().unwrap_err().commands_may_run());
        inject("clear");
        eventually(|| (!event.is_complete().unwrap_err().commands_may_run()).then_some(()));
        assert_eq!((count("queued"), relays(&fixture)), (0, 1));
    });
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn a_lane_in_another_context_than_its_peers_copies_directly() {
    isolated_on(&[LIST_KINDS], || {
        let (fixture, lender) = (Fixture::default(), Fixture::default());
        // SAFETY: the lender outlives the backend, which is dropped first.
        let lane = unsafe { fixture.backend.lane_in_context(1, lender.backend.native_device(1).unwrap().context) };
        let (source, dest) = ones_and_zeros(&fixture);
        lane.unwrap().copy(&source, &dest, &in_place(TALL, COLUMN), &[]).unwrap();
        assert_eq!((fixture.read(1, &dest), relays(&fixture)), ([1, 0].repeat(ROWS as usize), 0));
        drop((source, dest, fixture));
    });
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn slow_a_lanes_last_event_is_enough() {
    isolated(&[], || {
        let fixture = Fixture::default();
        let (source, dest) = ones_and_zeros(&fixture);
        let column = raw_column(&source, &dest);
        // SAFETY: both buffers hold the rows, and outlive the copies.
        let submit = |copy: &RawCopy| unsafe { fixture.lanes[1].copy_raw(copy) };
        let mut held: Vec<_> =
            std::iter::from_fn(|| submit(&RawCopy { request: packed(&[]), ..column }).ok()).collect();
        held.last().unwrap().wait(PATIENCE).unwrap();
        held.swap_remove(0);
        let last = submit(&column).unwrap();
        last.wait(PATIENCE).unwrap();
        let refusal = assert_error(submit(&column), ErrorKind::Limit, &["events pending"]);
        assert!(!refusal.to_string().contains("CZE_PEERS"));
        drop(held);
        assert_eq!((fixture.read(1, &dest), relays(&fixture)), ([1, 0].repeat(ROWS as usize), 1));
    });
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn a_relay_reports_the_loss_of_either_device_and_leaves_the_peer_free() {
    for lost in [0, 1] {
        without_misuse(&[], || {
            let fixture = Fixture::default();
            let ((source, dest), [a, b]) =
                (ones_and_zeros(&fixture), [1, 0].map(|value| fixture.device(0, &[value; 64])));
            inject("stall=0");
            let event = pull(&fixture, &source, &dest).unwrap();
            inject(&format!("lose-silently={lost}"));
            let error = assert_error(event.wait(PATIENCE), ErrorKind::DeviceLost, &[&format!("device {lost} (")]);
            assert!(error.commands_may_run() && relays(&fixture) == 1);
            inject("clear");
            if lost == 1 {
                fixture.copy_all(0, &a, &b, &[]).unwrap().wait(PATIENCE).unwrap();
            }
        });
    }
}

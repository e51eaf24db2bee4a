//! Cost is linear, stack is constant, and limits hold for the whole request.

use crate::endings::without_misuse;
use crate::heap;
use celerity_ze::*;
use std::time::Duration;
use test_support::emulator::{count, growth, inject};
use test_support::*;

const NATIVE: Environment = &[("CZE_STRATEGY", "region")];

fn calls() -> u64 {
    count("ze*")
}

#[test]
fn a_loss_passes_along_a_chain_of_thousands_of_lanes_on_a_small_stack() {
    without_misuse(NATIVE, || {
        const LANES: u64 = 4000;
        let fixture = Fixture::with(|config| config.event_pool_size = 1);
        let buffer = fixture.host(&[0]);
        let lanes: Vec<_> = (0..LANES).map(|_| fixture.backend.lane(1).unwrap()).collect();
        inject("stall=0,stall=1");
        let link = |before, lane: &Lane| lane.copy(&buffer, &buffer, &packed(&[]), &[before]).unwrap();
        let last = lanes.iter().fold(fixture.lanes[0].copy(&buffer, &buffer, &packed(&[]), &[]).unwrap(), link);
        let on_small_stack = || {
            assert!(growth(calls, || assert!(!last.is_complete().unwrap())) < 10);
            inject("lose-silently=0");
            let error = assert_error(last.wait(PATIENCE), ErrorKind::DeviceLost, &["device 0 ("]);
            assert!(error.to_string().len() < 1000 && format!("{last:?}").len() < 1000);
        };
        let sent = growth(calls, || {
            std::thread::scope(|scope| {
                std::thread::Builder::new()
                    .stack_size(64 << 10)
                    .spawn_scoped(scope, on_small_stack)
                    .unwrap()
                    .join()
                    .unwrap()
            })
        });
        assert!(sent < 10 * LANES, "{sent} calls");
    });
}

#[test]
fn closing_many_lanes_of_a_stalled_device_is_linear() {
    isolated(&[("CZE_STRATEGY", "region"), ("CZE_TIMEOUT_MS", "300")], || {
        const LANES: u64 = 1000;
        let fixture = Fixture::with(|config| config.event_pool_size = 1);
        let buffer = fixture.host(&[0]);
        inject("stall=0");
        let with_a_copy = |lane: Lane| lane.copy(&buffer, &buffer, &packed(&[]), &[]).map(|_| lane).unwrap();
        let lanes: Vec<_> = (0..LANES).map(|_| with_a_copy(fixture.backend.lane(0).unwrap())).collect();
        let sent = growth(calls, || drop(lanes));
        assert!(sent < 10 * LANES, "{sent} calls");
        inject("clear");
    });
}

pub fn wait_on_four_threads(hold: impl Fn(), release: impl Fn()) {
    let fixture = Fixture::default();
    let (source, dest) = (fixture.device(0, &[1; 8]), fixture.device(0, &[0; 8]));
    hold();
    let event = fixture.copy_all(0, &source, &dest, &[]).unwrap();
    let processor_time = || {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the output is a local.
        unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    };
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                event.wait(Duration::from_millis(600)).unwrap_err();
                // However busy the machine, this is time that the thread itself has had.
                assert!(processor_time() < Duration::from_millis(100));
            });
        }
    });
    release();
}

#[test]
fn s28_waiters_sleep() {
    isolated(NATIVE, || wait_on_four_threads(|| inject("stall=0"), || inject("clear")));
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn slow_a_lane_takes_all_its_requests_within_its_pinned_memory() {
    without_misuse(&[], || {
        const TALL: [u64; 3] = [1, 5000, 2];
        let fixture = Fixture::default();
        let (source, dest) = (fixture.device(1, &[1; 10_000]), fixture.device(0, &[0; 10_000]));
        let (column, rows): (_, Vec<_>) =
            ([Box3::sized([1, 5000, 1])], (0..5000).map(|row| Box3::at([0, row, 0], [1; 3])).collect());
        let submit = |boxes: &[Box3]| {
            let copy = RawCopy {
                source: source.pointer(),
                dest: dest.pointer(),
                request: in_place(TALL, boxes),
                after: &[],
                after_native: &[],
            };
            // SAFETY: both buffers hold the rows, and the device never runs a copy.
            unsafe { fixture.lanes[0].copy_raw(&copy) }.map(drop)
        };
        let pinned = count("host-bytes");
        inject("stall=0,stall=1");
        (0..340).for_each(|_| submit(&rows).unwrap());
        // The destination holds the event of its upload.
        (341..MAX_EVENTS).for_each(|_| submit(&column).unwrap());
        assert_error(submit(&column), ErrorKind::Limit, &["262144 events"]);
        // The first is a relay, whose peer has a table of its own.
        assert!(count("host-bytes") - pinned <= 257 << 20);
        assert!(fixture.backend.counters().fallbacks[Fallback::NoTableMemory as usize] > 0);
        std::mem::forget((source, dest));
        inject("lose=0,lose=1");
    });
}

#[test]
fn a_request_that_the_heap_has_no_room_for_is_refused() {
    isolated(NATIVE, || {
        let fixture = Fixture::default();
        let (source, dest) = (fixture.host(&[1; 1 << 16]), fixture.host(&[0; 1 << 16]));
        let boxes: Vec<_> = (0..1 << 15).map(|row| Box3::at([0, row, 0], [1; 3])).collect();
        let refused = heap::with_largest(1 << 20, || {
            fixture.lanes[0].copy(&source, &dest, &in_place([1, 1 << 15, 2], &boxes), &[])
        });
        assert_error(refused, ErrorKind::OutOfMemory, &["the heap has no room"]);
        inject("stall=0");
        let full = heap::with_largest(1 << 16, || {
            std::iter::repeat_with(|| {
                let copy = RawCopy {
                    source: source.pointer(),
                    dest: dest.pointer(),
                    request: packed(&[]),
                    after: &[],
                    after_native: &[],
                };
                // SAFETY: it copies nothing.
                unsafe { fixture.lanes[0].copy_raw(&copy) }
            })
            .find(Result::is_err)
        });
        assert_error(full.unwrap(), ErrorKind::OutOfMemory, &["the heap has no room"]);
        inject("clear");
    });
}

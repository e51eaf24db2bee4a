//! What a request costs, in driver calls and heap allocations.

use crate::heap;
use celerity_ze::{Box3, Layout, RawCopy, Request};
use test_support::emulator::{commands, count, creations, growth};
use test_support::*;

#[test]
fn a_box_is_one_command_in_2d_and_3d() {
    isolated_on(&[PROFILES, KERNEL_AND_NATIVE], || {
        let fixture = Fixture::default();
        let (source, dest) = (fixture.device(0, &[1; 1 << 20]), fixture.device(0, &[0; 1 << 20]));
        let shapes = [([1, 4, 4], [1, 4, 6]), ([1, 4096, 1], [1, 4096, 64]), ([5, 6, 7], [8, 9, 10])];
        for (extents, allocation) in shapes {
            let (boxes, dest_layout) = ([Box3::sized(extents)], Layout::Strided(Box3::sized(allocation)));
            let request =
                Request { source_layout: Layout::Strided(boxes[0]), dest_layout, boxes: &boxes, element_size: 4 };
            let copy = || fixture.lanes[0].copy(&source, &dest, &request, &[]).unwrap().wait(PATIENCE).unwrap();
            assert_eq!(growth(commands, copy), 1, "{extents:?} into {allocation:?}");
        }
    });
}

#[test]
fn a_request_needs_a_barrier_only_where_lists_are_not_in_order() {
    isolated_on(&[LIST_KINDS, ("CZE_STRATEGY", &["region"])], || {
        let fixture = Fixture::default();
        let (source, dest) = (fixture.device(0, &[1; GRID_BYTES]), fixture.device(0, &[0; GRID_BYTES]));
        let copy = || drop(fixture.lanes[0].copy(&source, &dest, &in_place(GRID, &columns(5)), &[]).unwrap());
        let barriers = u64::from(!fixture.backend.device_info(0).unwrap().in_order_lists);
        assert_eq!(growth(|| count("zeCommandListAppend*"), copy), 5 + barriers);
        let lone = || (0..3).for_each(|_| drop(fixture.copy_all(0, &source, &dest, &[]).unwrap()));
        assert_eq!(growth(|| count("zeCommandListAppend*"), lone), 3, "a lone command needs none");
    });
}

#[test]
fn the_steady_state_creates_nothing_allocates_nothing_and_never_waits() {
    isolated_on(&[LIST_KINDS, KERNEL_AND_NATIVE], || {
        let fixture = Fixture::default();
        let (source, dest) = (fixture.device(0, &[1; GRID_BYTES]), fixture.host(&[0; GRID_BYTES]));
        let (whole, few, many) = ([Box3::sized(GRID)], columns(2), columns(9));
        let submit = |lane: usize, boxes: &[Box3], after: &[_]| {
            let request = in_place(GRID, boxes);
            let copy = RawCopy { source: source.pointer(), dest: dest.pointer(), request, after, after_native: &[] };
            // SAFETY: both buffers hold a grid, and outlive the polling below.
            unsafe { fixture.lanes[lane].copy_raw(&copy) }.unwrap()
        };
        let run = |rounds| {
            for _ in 0..rounds {
                let first = [&whole[..], &few, &many].map(|boxes| submit(0, boxes, &[]));
                let last = submit(1, &whole, &first[2..]);
                eventually(|| last.is_complete().unwrap().then_some(()));
                fixture.backend.check_errors().unwrap();
            }
        };
        run(500);
        let (objects, waits, submitted) = (creations(), count("*Synchronize"), fixture.backend.counters().commands);
        assert_eq!(growth(heap::allocations, || run(2500)), 0);
        assert_eq!((creations(), count("*Synchronize")), (objects, waits));
        assert!(fixture.backend.counters().commands >= submitted + 10_000);
    });
}

#[test]
fn copying_by_rows_takes_no_memory_per_row() {
    isolated(&[("CZE_STRATEGY", "rows")], || {
        let fixture = Fixture::default();
        let (source, dest) = (fixture.device(0, &[1; 100_000]), fixture.device(0, &[0; 100_000]));
        let boxes = [Box3::sized([1, 50_000, 1])];
        let copy = || {
            fixture.lanes[0]
                .copy(&source, &dest, &in_place([1, 50_000, 2], &boxes), &[])
                .unwrap()
                .wait(PATIENCE)
                .unwrap()
        };
        let mut allocations = 0;
        assert_eq!(growth(commands, || allocations = growth(heap::allocations, copy)), 50_000);
        assert!(allocations <= 2, "{allocations} allocations, where the buffers' lists of uses explain two");
    });
}

#[test]
fn profiling_costs_nothing_when_it_is_off() {
    isolated(&[], || {
        let fixture = Fixture::default();
        let (source, dest) = (fixture.host(&[1; 64]), fixture.device(0, &[0; 64]));
        let mut event = None;
        let calls = growth(
            || count("zeCommandListAppend*") + count("zeEventHostReset"),
            || event = fixture.copy_all(0, &source, &dest, &[]).ok(),
        );
        event.as_ref().unwrap().wait(PATIENCE).unwrap();
        assert_eq!((calls, event.unwrap().device_time().unwrap(), count("zeEventQueryKernelTimestamp")), (2, None, 0));
    });
}

#[test]
fn checking_for_errors_seldom_reaches_the_driver() {
    isolated(&[], || {
        let fixture = Fixture::default();
        let start = std::time::Instant::now();
        let calls = growth(|| count("ze*"), || (0..100_000).for_each(|_| fixture.backend.check_errors().unwrap()));
        // However slow the machine: each of the two devices is asked at most once in 20 ms of a coarse clock.
        assert!(u128::from(calls) <= 2 * (start.elapsed().as_millis() / 20 + 2), "{calls} calls");
    });
}

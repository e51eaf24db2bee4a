//! Memory and driver objects stay flat. `./dev soak` runs this for millions of copies.

use crate::heap;
use celerity_ze::{Box3, Event, Lane, RawCopy};
use test_support::emulator::{count, inject};
use test_support::*;

const BURST: usize = 300;

#[test]
fn memory_and_driver_objects_stay_flat() {
    let copies: u64 = std::env::var("TEST_SOAK_COPIES").map_or(15_000, |copies| copies.parse().unwrap());
    for profile in LIST_KINDS.1 {
        let output = try_isolated(&[(LIST_KINDS.0, profile)], || {
            let fixture = Fixture::default();
            let (source, dest) = (fixture.device(0, &[1; GRID_BYTES]), fixture.device(1, &[0; GRID_BYTES]));
            let shapes = [vec![Box3::sized(GRID)], columns(2), vec![Box3::sized(GRID)], columns(6), vec![]];
            let submit = |lane: &Lane, index: usize, after: &[Event]| {
                let request = in_place(GRID, &shapes[index % shapes.len()]);
                let copy =
                    RawCopy { source: source.pointer(), dest: dest.pointer(), request, after, after_native: &[] };
                // SAFETY: both buffers hold a grid, and each round waits for its copies.
                unsafe { lane.copy_raw(&copy) }.unwrap()
            };
            // A burst behind a stall, whose events are dropped unpolled, and a lane that comes and goes.
            let round = || {
                inject("stall=0");
                let last =
                    [(0..BURST).map(|index| submit(&fixture.lanes[0], index, &[])).reduce(|_, later| later).unwrap()];
                let passing = fixture.backend.lane(1).unwrap();
                (0..10).for_each(|index| drop(submit(&passing, index, &last)));
                inject("clear");
                drop(passing);
                fixture.backend.check_errors().unwrap();
            };
            let level = || (heap::live_bytes(), count("objects"), count("host-bytes"));
            let requests = || fixture.backend.counters().requests.as_flattened().iter().sum::<u64>();
            (0..10).for_each(|_| round());
            let warm = level();
            while requests() < copies {
                round();
                assert_eq!(level(), warm, "after {} copies", requests());
            }
            println!("flat: {} copies at {warm:?} (heap bytes, driver objects, pinned bytes)", requests());
        });
        if let Some(output) = output {
            assert!(!output.contains("ze-emulator:"), "{output}");
            println!("{profile}: {}", output.lines().find(|line| line.contains("flat:")).unwrap());
        }
    }
}

#[test]
fn buffers_do_not_hoard_the_events_of_copies_that_nobody_polls() {
    isolated(&[("CZE_STRATEGY", "region")], || {
        let fixture = Fixture::default();
        let (source, dest) = (fixture.device(0, &[1; 8]), fixture.device(0, &[0; 8]));
        for _ in 0..500 {
            (0..10).for_each(|_| drop(fixture.copy_all(0, &source, &dest, &[]).unwrap()));
            eventually(|| (count("queued") == 0).then_some(()));
        }
        assert!(fixture.backend.counters().peak_events <= 3 * 64);
    });
}

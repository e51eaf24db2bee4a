//! Order within a lane and between lanes, also when threads share them.

use celerity_ze::{Box3, Config, Layout, Request};
use test_support::emulator::inject;
use test_support::*;

const SEEDS: (&str, &[&str]) = ("ZE_EMULATOR_SEED", &["1", "2"]);

const PROFILING: (&str, &[&str]) = ("TEST_PROFILING", &["off", "on"]);

fn fixture(change: impl FnOnce(&mut Config)) -> Fixture {
    Fixture::with(|config| {
        config.profiling = std::env::var(PROFILING.0).is_ok_and(|value| value == "on");
        change(config);
    })
}

/// Passes a value along a chain of cells, one copy per link. A copy that runs early breaks the chain.
fn pass_along(fixture: &Fixture, lane_of: impl Fn(u64) -> usize, hold_back: bool) {
    const LINKS: u64 = 200;
    const CELL: [u64; 3] = [1, 4, 4];
    let mut bytes = vec![0; 16 * (LINKS as usize + 1)];
    bytes[..16].fill(7);
    let chain = fixture.device(0, &bytes);
    if hold_back {
        inject("stall=0,stall=1");
    }
    let mut previous = Vec::new();
    for link in 0..LINKS {
        let cell = Box3::at([link + 1, 0, 0], CELL);
        let halves = [0, 2].map(|column| Box3::at([link + 1, 0, column], [1, 4, 2]));
        // Requests of one command and of several follow each other in every combination.
        let boxes = if link % 4 < 2 { std::slice::from_ref(&cell) } else { &halves };
        let dest_layout = Layout::Strided(Box3 { min: [0; 3], max: cell.max });
        let request = Request { source_layout: Layout::Linearized(16 * link), dest_layout, boxes, element_size: 1 };
        previous = vec![fixture.lanes[lane_of(link)].copy(&chain, &chain, &request, &previous).unwrap()];
    }
    if hold_back {
        inject("clear");
    }
    previous[0].wait(PATIENCE).unwrap();
    assert_eq!(fixture.read(0, &chain), vec![7; bytes.len()]);
}

#[test]
fn copies_on_one_lane_run_in_order() {
    isolated_on(&[LIST_KINDS, PROFILING, KERNEL_AND_NATIVE, SEEDS], || pass_along(&fixture(|_| {}), |_| 0, true));
}

#[test]
fn copies_wait_for_other_lanes() {
    isolated_on(&[LIST_KINDS, PROFILING, KERNEL_AND_NATIVE], || {
        pass_along(&fixture(|_| {}), |link| link as usize % 2, true);
    });
}

#[test]
fn an_empty_request_keeps_its_place_and_its_waits() {
    isolated_on(&[LIST_KINDS, PROFILING], || {
        let fixture = fixture(|_| {});
        let (source, dest) = (fixture.host(&[1; 8]), fixture.device(0, &[0; 8]));
        inject("stall=0");
        let stalled = [fixture.copy_all(0, &source, &dest, &[]).unwrap()];
        let behind = fixture.lanes[0].copy(&source, &dest, &packed(&[]), &[]).unwrap();
        let waiting = fixture.lanes[1].copy(&source, &dest, &packed(&[]), &stalled).unwrap();
        let brief = std::time::Duration::from_millis(30);
        assert!(behind.wait(brief).is_err() && waiting.wait(brief).is_err());
        inject("clear");
        behind.wait(PATIENCE).and(waiting.wait(PATIENCE)).unwrap();
    });
}

#[test]
fn the_drivers_short_cuts_for_host_memory_neither_block_nor_read_early() {
    isolated_on(&[LIST_KINDS, PROFILING], || {
        let fixture = fixture(|_| {});
        let (ones, mut pinned) = (fixture.device(0, &[1; GRID_BYTES]), fixture.host(&[0; GRID_BYTES]));
        let dests = [0, 1].map(|device| fixture.device(device, &[0; GRID_BYTES]));
        pinned.bytes().unwrap().fill(2);
        inject("stall=0,host-short-cuts");
        let written = [fixture.copy_all(0, &ones, &pinned, &[]).unwrap()];
        fixture.copy_all(0, &pinned, &dests[0], &[]).unwrap();
        fixture.copy_all(1, &pinned, &dests[1], &written).unwrap();
        inject("clear");
        assert_eq!([0, 1].map(|device| fixture.read(device, &dests[device])), [[1; GRID_BYTES]; 2]);
    });
}

#[test]
fn many_threads_submit_poll_release_and_check_at_once() {
    isolated_on(&[LIST_KINDS, PROFILING, KERNEL_AND_NATIVE], || {
        let fixture = fixture(|config| config.event_pool_size = 2);
        let (source, dest) = (fixture.host(&[1; 8]), fixture.device(0, &[0; 8]));
        let (sender, events) = std::sync::mpsc::channel();
        std::thread::scope(|scope| {
            for thread in 0..4 {
                let (fixture, sender, source, dest) = (&fixture, sender.clone(), &source, &dest);
                scope.spawn(move || {
                    pass_along(fixture, |link| (link as usize / 3 + thread) % 2, false);
                    (0..500).for_each(|_| sender.send(fixture.copy_all(0, source, dest, &[]).unwrap()).unwrap());
                });
            }
            drop(sender);
            for (index, event) in events.iter().enumerate() {
                fixture.backend.check_errors().and(fixture.backend.pending_requests()).unwrap();
                if index % 2 == 0 {
                    eventually(|| event.is_complete().unwrap().then_some(()));
                }
            }
        });
        assert_eq!(fixture.read(0, &dest), [1; 8]);
    });
}

#[test]
fn the_library_starts_no_thread() {
    isolated(&[("CZE_STRATEGY", "region")], || {
        let foreign_threads = || {
            let names = std::fs::read_dir("/proc/self/task")
                .unwrap()
                .map(|task| std::fs::read_to_string(task.unwrap().path().join("comm")).unwrap());
            names.filter(|name| name.trim() != "ze-emulator").count()
        };
        let before = foreign_threads();
        let fixture = fixture(|_| {});
        pass_along(&fixture, |_| 0, false);
        // The emulator's workers name themselves once they run.
        eventually(|| (foreign_threads() == before).then_some(()));
    });
}

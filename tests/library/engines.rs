//! Which engine a request takes, and the order between them.

use celerity_ze::*;
use std::time::Duration;
use test_support::emulator::{count, growth, inject};
use test_support::*;

const PLANE: [u64; 3] = [1, 512, 2048];
const PLANE_BYTES: usize = 1 << 20;

fn busy(held: bool) {
    inject(if held { "busy=0" } else { "clear" });
}

/// Contiguous data and wide rows by default, and narrow rows with the flag. `hold` stops or starts the compute engine.
pub fn copy_past_a_busy_compute_engine(hold: fn(bool)) {
    let fixture = Fixture::default();
    let shapes = [
        (PLANE, Box3::sized(PLANE), Flags::NONE),
        (PLANE, Box3::sized([1, 1, 64]), Flags::NONE),
        (PLANE, Box3::sized([1, 512, 1024]), Flags::NONE),
        // Past the blitter's pitch, and past Alchemist's width.
        ([1, 2, 1 << 19], Box3::sized([1, 2, 1024]), Flags::NONE),
        ([1, 16, 1 << 16], Box3::sized([1, 16, 40_000]), Flags::NONE),
        (PLANE, Box3::sized([1, 512, 4]), Flags::COMPUTE_BUSY),
    ];
    for (allocation, area, flags) in shapes {
        let (ones, device, mut back) =
            (fixture.host(&[1; PLANE_BYTES]), fixture.device(0, &[0; PLANE_BYTES]), fixture.host(&[0; PLANE_BYTES]));
        hold(true);
        for (source, dest) in [(&ones, &device), (&device, &back)] {
            let copy = fixture.lanes[0].copy_with(source, dest, &in_place(allocation, &[area]), &[], flags);
            copy.unwrap().wait(Duration::from_secs(20)).unwrap();
        }
        hold(false);
        let copied: u64 = back.bytes().unwrap().iter().map(|&byte| u64::from(byte)).sum();
        assert_eq!(copied, area.extents().iter().product::<u64>());
    }
    assert_eq!(fixture.backend.counters().engines[Engine::Compute as usize], 0);
}

/// Passes a value round between the host and two buffers of a device, so that each copy needs the one before.
pub fn alternate_between_engines() {
    const BYTES: u64 = 1 << 16;
    let fixture = Fixture::default();
    let mut host = fixture.host(&[vec![7; BYTES as usize], vec![0; 20 * BYTES as usize]].concat());
    let [near, far] = [0; 2].map(|value| fixture.device(0, &[value; BYTES as usize]));
    let whole = [Box3::sized([1, 1, BYTES])];
    for round in 0..20 {
        let (from, to) = (Layout::Linearized(round * BYTES), Layout::Linearized((round + 1) * BYTES));
        fixture.lanes[0].copy(&host, &near, &Request { source_layout: from, ..packed(&whole) }, &[]).unwrap();
        fixture.copy_all(0, &near, &far, &[]).unwrap();
        let last = fixture.lanes[0].copy(&far, &host, &Request { dest_layout: to, ..packed(&whole) }, &[]).unwrap();
        if round % 2 == 1 {
            last.wait(PATIENCE).unwrap();
        }
    }
    assert!(host.bytes().unwrap().iter().all(|&byte| byte == 7));
    assert!(fixture.backend.counters().engines.iter().all(|&requests| requests >= 10));
}

#[test]
fn s16_copies_across_a_link_pass_a_busy_compute_engine() {
    isolated_on(&[PROFILES], || copy_past_a_busy_compute_engine(busy));
}

#[test]
fn a_lane_keeps_its_order_across_engines() {
    isolated_on(&[PROFILES, ("ZE_EMULATOR_FAULTS", &["", "newest-first"])], alternate_between_engines);
}

#[test]
fn a_copy_behind_the_compute_engine_does_not_hold_back_other_lanes() {
    isolated_on(&[LIST_KINDS], || {
        let (fixture, bytes) = (Fixture::default(), [1; 4096]);
        let other = fixture.backend.lane(0).unwrap();
        let (near, far, host, elsewhere) =
            (fixture.device(0, &bytes), fixture.device(0, &bytes), fixture.host(&bytes), fixture.host(&bytes));
        busy(true);
        fixture.copy_all(0, &near, &far, &[]).unwrap();
        let behind = [(); 2].map(|()| fixture.copy_all(0, &far, &host, &[]).unwrap());
        other
            .copy(&near, &elsewhere, &packed(&[Box3::sized([1, 1, 4096])]), &[])
            .unwrap()
            .wait(Duration::from_secs(20))
            .unwrap();
        busy(false);
        behind[1].wait(PATIENCE).unwrap();
    });
}

#[test]
fn a_list_is_opened_when_it_is_first_needed_and_the_log_says_why() {
    isolated(&[], || {
        let fixture = Fixture::default();
        log::set_max_level(log::LevelFilter::Debug);
        let lists = || count("zeCommandListCreateImmediate");
        let [near, far] = [(); 2].map(|()| fixture.backend.device_buffer(0, GRID_BYTES).unwrap());
        let (host, mut lane) = (fixture.host(&[1; GRID_BYTES]), None);
        // These take the lists that the probes have left.
        let others = [(); 4].map(|()| fixture.backend.lane(0).unwrap());
        for (other, source) in others.iter().flat_map(|other| [(other, &host), (other, &near)]) {
            other
                .copy_with(source, &far, &in_place(GRID, &columns(1)), &[], Flags::COMPUTE_BUSY)
                .unwrap()
                .wait(PATIENCE)
                .unwrap();
        }
        assert_eq!(growth(lists, || lane = fixture.backend.lane(0).ok()), 0);
        let opened = [&host, &host, &near, &near].map(|source| {
            let copy = lane.as_ref().unwrap();
            growth(lists, || {
                copy.copy_with(source, &far, &in_place(GRID, &columns(1)), &[], Flags::COMPUTE_BUSY)
                    .unwrap()
                    .wait(PATIENCE)
                    .unwrap()
            })
        });
        assert_eq!((opened, fixture.backend.counters().engines), ([1, 0, 1, 0], [6, 6]));
        assert_mentions(&logs::all(), &["copy engine, since", "compute engine, since it is the cheapest"]);
        assert_eq!(logs::all().contains("since the compute engine is busy"), has_kernels());
    });
}

#[test]
fn a_forced_engine_takes_everything() {
    for (name, expected) in [("compute", [3, 0]), ("copy", [0, 3])] {
        isolated(&[("CZE_ENGINE", name)], || {
            let fixture = Fixture::default();
            let (near, far) =
                (fixture.device(0, &[1; GRID_BYTES]), fixture.backend.device_buffer(0, GRID_BYTES).unwrap());
            fixture.lanes[0].copy(&near, &far, &in_place(GRID, &columns(3)), &[]).unwrap();
            fixture.read(0, &far);
            assert_eq!(fixture.backend.counters().engines, expected);
        });
    }
}

#[test]
fn only_one_run_on_an_idle_lane_is_handed_back() {
    isolated(&[], || {
        let fixture = Fixture::default();
        let (host, near, far) =
            (fixture.host(&[1; GRID_BYTES]), fixture.device(0, &[0; GRID_BYTES]), fixture.device(1, &[0; GRID_BYTES]));
        let offer = |source: &Buffer, boxes: &[Box3]| {
            let copy = RawCopy {
                source: source.pointer(),
                dest: near.pointer(),
                request: in_place(GRID, boxes),
                after: &[],
                after_native: &[],
            };
            fixture.lanes[0].offer(&copy, Flags::NONE).unwrap()
        };
        let row = [Box3::at([0, 2, 1], [1, 1, 9])];
        let run =
            Run { source: host.pointer().wrapping_byte_add(65), dest: near.pointer().wrapping_byte_add(65), bytes: 9 };
        assert_eq!([offer(&host, &row), offer(&host, &columns(1)), offer(&far, &row)], [Some(run), None, None]);
        inject("stall=0");
        fixture.copy_all(0, &host, &near, &[]).unwrap();
        assert_eq!((offer(&host, &row), fixture.backend.counters().handed_back), (None, 1));
        inject("clear");
    });
}

#[test]
fn a_flagged_copy_passes_a_kernel_that_came_after_the_lanes_own_work() {
    isolated(&[], || {
        let fixture = Fixture::default();
        let ([a, b], host) = ([1, 0].map(|value| fixture.device(0, &[value; 64])), fixture.host(&[0; 64]));
        let whole = [Box3::sized([1, 1, 64])];
        // Only where the lane's own work waits behind the kernel does the download join it.
        for (first_flags, engines) in [(Flags::NONE, [1, 1]), (Flags::COMPUTE_BUSY, [2, 0])] {
            let before = fixture.backend.counters().engines;
            emulator::inject("busy=0");
            fixture.lanes[0].copy_with(&a, &b, &packed(&whole), &[], first_flags).unwrap();
            let download = fixture.lanes[0].copy_with(&b, &host, &packed(&whole), &[], Flags::COMPUTE_BUSY).unwrap();
            emulator::inject("clear");
            download.wait(PATIENCE).unwrap();
            assert_eq!([0, 1].map(|engine| fixture.backend.counters().engines[engine] - before[engine]), engines);
        }
    });
}

#[test]
fn a_peers_run_is_handed_back_only_if_it_is_short_and_its_memory_has_been_imported() {
    isolated(&[("ZE_EMULATOR_PROFILE", "arc-a770-26.01")], || {
        const LONG: u64 = 16 << 20;
        let fixture = Fixture::default();
        let [near, far] = [0, 1].map(|device| fixture.backend.device_buffer(device, LONG as usize).unwrap());
        let is_handed = |bytes, flags| {
            let boxes = [Box3::sized([1, 1, bytes])];
            let request = packed(&boxes);
            let copy = RawCopy { source: near.pointer(), dest: far.pointer(), request, after: &[], after_native: &[] };
            fixture.lanes[0].offer(&copy, flags).unwrap().is_some()
        };
        assert!(!is_handed(4096, Flags::QUEUE_ON_COMPUTE));
        fixture.copy_all(0, &near, &far, &[]).unwrap().wait(PATIENCE).unwrap();
        assert!(is_handed(4096, Flags::QUEUE_ON_COMPUTE));
        assert!(!is_handed(LONG, Flags::QUEUE_ON_COMPUTE));
        for flags in
            [Flags::NONE, Flags::QUEUE_ON_COMPUTE | Flags::COMPUTE_BUSY, Flags::QUEUE_ON_COMPUTE | Flags::UNFLUSHED]
        {
            assert!(!is_handed(4096, flags), "{flags:?}");
        }
    });
}

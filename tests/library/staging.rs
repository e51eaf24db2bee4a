//! Pageable memory in many runs, which the CPU packs.

use celerity_ze::*;
use copy_check::Place::{Device, Ordinary, Pinned};
use copy_check::{Case, check_on_device};
use std::time::Duration;
use test_support::emulator::{commands, count, growth, inject};
use test_support::*;

const ROWS: u64 = 65_536;
const TALL: [u64; 3] = [1, ROWS, 16];
const TALL_BYTES: usize = 16 * ROWS as usize;
const HALF: &[Box3] = &[Box3 { min: [0; 3], max: [1, ROWS, 8] }];

fn half_copy<'a>(source: *const u8, dest: *mut u8, after: &'a [Event]) -> RawCopy<'a> {
    RawCopy { source: source.cast(), dest: dest.cast(), request: in_place(TALL, HALF), after, after_native: &[] }
}

fn half_of(value: u8) -> Vec<u8> {
    [[value; 8], [0; 8]].concat().repeat(ROWS as usize)
}

#[test]
fn s17_many_runs_take_a_few_commands_and_bounded_memory() {
    isolated_on(
        &[PROFILES, ("ZE_EMULATOR_FAULTS", &["garble-ordinary,host-short-cuts"]), ("TEST_PROFILING", &["off", "on"])],
        || {
            let Fixture { backend, lanes } =
                Fixture::with(|config| config.profiling = std::env::var("TEST_PROFILING").unwrap() == "on");
            let (pinned, strided) = (count("host-bytes"), |extents| Layout::Strided(Box3::sized(extents)));
            let patches = (0..600)
                .map(|patch| Box3::at([patch / 30 * 2, patch % 30 * 9, patch % 5], [2, 1 + patch % 8, 11]))
                .collect();
            let cases = [
                Case {
                    source_layout: strided(TALL),
                    dest_layout: Layout::Linearized(3),
                    boxes: HALF.into(),
                    element_size: 1,
                },
                // More pieces than buffers, cut within slices.
                Case {
                    source_layout: Layout::Linearized(0),
                    dest_layout: strided([9, 700, 600]),
                    boxes: vec![Box3::at([1; 3], [8, 690, 555])],
                    element_size: 1,
                },
                Case {
                    source_layout: strided([40, 270, 16]),
                    dest_layout: strided([40, 271, 17]),
                    boxes: patches,
                    element_size: 3,
                },
            ];
            for case in &cases {
                for places in [[Ordinary, Device(0)], [Device(0), Ordinary], [Ordinary, Pinned], [Ordinary, Ordinary]] {
                    let sent = growth(commands, || check_on_device(&backend, &lanes, 0, places, case).unwrap());
                    assert!(sent < if has_kernels() { 20 } else { 700 }, "{sent} commands for {places:?}");
                }
            }
            assert_eq!(backend.counters().staged, 12);
            assert!(count("host-bytes") - pinned <= 3 << 20);
        },
    );
}

#[test]
fn a_row_that_is_wider_than_a_piece_is_cut() {
    isolated(&[], || {
        let mut costs = plan::Family::Alchemist.default_costs();
        costs.ordinary_run_us = 1e6;
        let Fixture { backend, lanes } = Fixture::with(|config| config.costs = Some(costs));
        let layout = Layout::Strided(Box3::sized([2, 2, 700_003]));
        let case = Case {
            source_layout: layout,
            dest_layout: layout,
            boxes: vec![Box3::sized([2, 2, 700_001])],
            element_size: 1,
        };
        for places in [[Ordinary, Device(0)], [Device(0), Ordinary]] {
            check_on_device(&backend, &lanes, 0, places, &case).unwrap();
        }
        assert_eq!(backend.counters().staged, 2);
    });
}

#[test]
fn the_cpu_reads_only_when_the_requests_turn_has_come() {
    isolated_on(&[LIST_KINDS], || {
        let fixture = Fixture::default();
        let (ones, dest, mut ordinary) =
            (fixture.device(1, &vec![1; TALL_BYTES]), fixture.device(0, &vec![0; TALL_BYTES]), vec![0u8; TALL_BYTES]);
        inject("stall=1");
        let whole = [Box3::sized(TALL)];
        let download =
            RawCopy { request: packed(&whole), ..half_copy(ones.pointer().cast(), ordinary.as_mut_ptr(), &[]) };
        // SAFETY: every side has that size, and outlives the read below.
        let written = [unsafe { fixture.lanes[1].copy_raw(&download) }.unwrap()];
        let (polls, staged) = (count("zeEventQueryStatus"), fixture.backend.counters().staged);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                eventually(|| (count("zeEventQueryStatus") > polls + 20).then_some(()));
                inject("clear");
            });
            // SAFETY: as above.
            unsafe { fixture.lanes[0].copy_raw(&half_copy(ordinary.as_ptr(), dest.pointer().cast(), &written)) }
                .unwrap();
        });
        assert!(fixture.read(0, &dest) == half_of(1));
        assert_eq!(fixture.backend.counters().staged, staged + 1);
    });
}

#[test]
fn if_the_device_does_not_move_the_call_returns_and_the_rest_is_imported() {
    for (downloads, behind_another) in [(true, false), (true, true), (false, true)] {
        isolated(&[("CZE_TIMEOUT_MS", "50"), ("CZE_PEERS", "off")], || {
            let fixture = Fixture::default();
            let (device, mut ordinary) =
                (fixture.device(0, &vec![u8::from(downloads); TALL_BYTES]), vec![u8::from(!downloads); TALL_BYTES]);
            inject("stall=0");
            if behind_another {
                fixture.lanes[0].copy(&device, &device, &packed(&[]), &[]).unwrap();
            }
            let [on_device, on_host] = [device.pointer().cast(), ordinary.as_mut_ptr()];
            let copy = if downloads { half_copy(on_device, on_host, &[]) } else { half_copy(on_host, on_device, &[]) };
            // SAFETY: both sides have that size, and outlive the wait below.
            let event = unsafe { fixture.lanes[0].copy_raw(&copy) }.unwrap();
            assert!(event.wait(Duration::from_millis(5)).is_err());
            inject("clear");
            event.wait(PATIENCE).unwrap();
            assert!(fixture.backend.counters().commands < 20 && count("copies-of-ordinary-memory") == 0);
            assert!(if downloads { ordinary } else { fixture.read(0, &device) } == half_of(1));
        });
    }
}

#[test]
fn without_pinned_memory_it_is_imported() {
    isolated(&[], || {
        let fixture = Fixture::default();
        let (device, mut ordinary) = (fixture.device(0, &vec![1; TALL_BYTES]), vec![0; TALL_BYTES]);
        inject("no-host-memory");
        // SAFETY: both sides have that size, and outlive the wait.
        unsafe { fixture.lanes[0].copy_raw(&half_copy(device.pointer().cast(), ordinary.as_mut_ptr(), &[])) }
            .unwrap()
            .wait(PATIENCE)
            .unwrap();
        assert!(ordinary == half_of(1));
        assert_eq!(fixture.backend.counters().fallbacks[Fallback::OrdinaryMemory as usize], 1);
    });
}

#[test]
fn what_cannot_be_imported_is_staged_and_waits_one_timeout_for_its_turn() {
    isolated(&[("ZE_EMULATOR_FAULTS", "no-host-imports"), ("CZE_TIMEOUT_MS", "500")], || {
        let fixture = Fixture::default();
        let (device, mut ordinary, whole) = (fixture.device(0, &[1; 64]), [0u8; 64], [Box3::sized([1, 1, 64])]);
        let copy =
            RawCopy { request: packed(&whole), ..half_copy(device.pointer().cast(), ordinary.as_mut_ptr(), &[]) };
        inject("stall=0");
        fixture.lanes[0].copy(&device, &device, &packed(&[]), &[]).unwrap();
        // SAFETY: both sides have that size, and outlive the copies.
        let download = || unsafe { fixture.lanes[0].copy_raw(&copy) };
        assert!(
            !assert_error(download(), ErrorKind::Timeout, &["cannot import", "use pinned memory"]).commands_may_run()
        );
        inject("clear,no-host-imports");
        download().unwrap().wait(PATIENCE).unwrap();
        assert_eq!((ordinary, fixture.backend.counters().staged, count("copies-of-ordinary-memory")), ([1; 64], 1, 0));
    });
}

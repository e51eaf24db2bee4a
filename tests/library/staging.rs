//! Pageable memory in many runs, which the CPU packs.

use crate::bare::LateEvent;
use celerity_ze::*;
use copy_check::Place::{Device, Ordinary, Pinned};
use copy_check::{Case, check_on_device};
use std::sync::atomic::{AtomicU8, Ordering};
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
                    assert!(sent < if has_kernels() { 30 } else { 700 }, "{sent} commands for {places:?}");
                }
            }
            assert_eq!(backend.counters().staged, 12);
            assert!(count("host-bytes") - pinned <= 9 << 20);
        },
    );
}

#[test]
fn a_row_that_is_wider_than_a_piece_is_cut() {
    isolated(&[], || {
        let Fixture { backend, lanes } = Fixture::default();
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

/// The rows start at many places within a cache line, and pieces end within rows.
#[test]
fn a_copy_that_is_large_enough_for_streaming_stores_is_right_to_the_byte() {
    isolated(&[], || {
        let Fixture { backend, lanes } = Fixture::default();
        let case = Case {
            source_layout: Layout::Strided(Box3::sized([1, 70, 120_011])),
            dest_layout: Layout::Strided(Box3::sized([1, 70, 120_005])),
            boxes: vec![Box3::at([0, 0, 1], [1, 70, 120_003])],
            element_size: 1,
        };
        for places in [[Ordinary, Device(0)], [Device(0), Ordinary], [Pinned, Ordinary]] {
            check_on_device(&backend, &lanes, 0, places, &case).unwrap();
        }
        assert_eq!(backend.counters().staged, 3);
    });
}

#[test]
fn the_cpu_reads_only_when_the_requests_turn_has_come() {
    isolated_on(&[LIST_KINDS, ("CZE_TIMEOUT_MS", &["200"])], || {
        let fixture = Fixture::default();
        let (dest, late) = (fixture.device(0, &vec![0; TALL_BYTES]), LateEvent::new(&fixture));
        let source: Vec<_> = (0..TALL_BYTES).map(|_| AtomicU8::new(0)).collect();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                eventually(|| logs::all().contains("has waited over").then_some(()));
                source.iter().for_each(|byte| byte.store(1, Ordering::Relaxed));
                late.signal();
            });
            let copy =
                RawCopy { after_native: &[late.0], ..half_copy(source.as_ptr().cast(), dest.pointer().cast(), &[]) };
            // SAFETY: both sides have that size, and outlive the read below.
            unsafe { fixture.lanes[0].copy_raw(&copy) }.unwrap();
        });
        assert!(fixture.read(0, &dest) == half_of(1));
    });
}

/// Nothing else may come to depend on the user's memory, and the user may free it as soon as the call returns.
#[test]
fn the_driver_never_sees_pageable_memory() {
    isolated(&[], || {
        let fixture = Fixture::default();
        let (device, mut pageable) = (fixture.device(0, &vec![0; TALL_BYTES]), vec![1; TALL_BYTES]);
        // SAFETY: both sides have that size, and the CPU is done with the vector when each call returns.
        unsafe {
            fixture.lanes[0].copy_raw(&half_copy(pageable.as_ptr(), device.pointer().cast(), &[])).unwrap();
            pageable.fill(0);
            fixture.lanes[0].copy_raw(&half_copy(device.pointer().cast(), pageable.as_mut_ptr(), &[])).unwrap();
        }
        assert!(pageable == half_of(1));
        assert_eq!([count("copies-of-ordinary-memory"), count("zexDriverImportExternalPointer")], [0; 2]);
    });
}

#[test]
fn without_pinned_memory_it_fails_and_writes_nothing() {
    isolated(&[], || {
        let fixture = Fixture::default();
        let (device, mut pageable) = (fixture.device(0, &vec![1; TALL_BYTES]), vec![0; TALL_BYTES]);
        let copy = half_copy(device.pointer().cast(), pageable.as_mut_ptr(), &[]);
        // SAFETY: both sides have that size.
        let download = || unsafe { fixture.lanes[0].copy_raw(&copy) };
        inject("no-host-memory");
        assert!(!assert_error(download(), ErrorKind::OutOfMemory, &["no pinned memory"]).commands_may_run());
        assert!(pageable.iter().all(|&byte| byte == 0));
        inject("clear");
        download().unwrap();
        assert!(pageable == half_of(1));
    });
}

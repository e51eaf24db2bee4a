//! Limits and races of Intel's driver that small requests miss. Each runs on the emulator here, and in `card/`.

use celerity_ze::*;
use copy_check::Place::{Device, Pinned};
use copy_check::{Case, check_on_device};
use std::sync::Barrier;
use test_support::*;

pub const ON_THE_COPY_ENGINE: [(&str, &[&str]); 2] = [("CZE_STRATEGY", &["region"]), ("CZE_ENGINE", &["copy"])];

fn download(allocation: [u64; 3], extents: [u64; 3]) {
    let Fixture { backend, lanes } = Fixture::default();
    let (source_layout, dest_layout) = (Layout::Strided(Box3::sized(allocation)), Layout::Linearized(0));
    let case = Case { source_layout, dest_layout, boxes: vec![Box3::sized(extents)], element_size: 1 };
    check_on_device(&backend, &lanes, 0, [Device(0), Pinned], &case).unwrap();
}

/// Each slice is a blit, and so is each row of a wide grid.
pub fn copy_more_slices_than_a_command_holds() {
    download([9000, 3, 8], [9000, 2, 4]);
}

/// Rows this far apart go as slices, whose pitch the driver ignores when it picks the size of a pixel.
pub fn copy_aligned_rows_at_a_misaligned_pitch() {
    for misalignment in [1, 2, 4, 8] {
        download([1, 3, (1 << 18) + misalignment], [1, 3, 256]);
    }
}

#[test]
fn no_command_has_too_many_blits_or_a_misaligned_one() {
    isolated_on(&[PROFILES, ON_THE_COPY_ENGINE[0], ON_THE_COPY_ENGINE[1]], || {
        copy_more_slices_than_a_command_holds();
        copy_aligned_rows_at_a_misaligned_pitch();
    });
}

/// Three devices' threads each read a new allocation of device 0: as one run, by the kernel, and by a relay.
pub fn import_from_three_peers_at_once(rounds: usize) {
    const TALL: [u64; 3] = [1, 5000, 16];
    let fixture = Fixture::default();
    let shapes = [Box3::sized([1, 1, 16]), Box3::sized([1, 8, 1]), Box3::sized([1, 5000, 1])];
    let dests = [1, 2, 3].map(|device| fixture.backend.device_buffer(device, 80_000).unwrap());
    let gate = Barrier::new(dests.len());
    for round in 0..rounds {
        // Smaller allocations share one import.
        let source = fixture.backend.device_buffer(0, 4 << 20).unwrap();
        let boxes = [shapes[if round % 50 == 0 { 2 } else { round % 2 }]];
        std::thread::scope(|scope| {
            for (lane, dest) in fixture.lanes[1..].iter().zip(&dests) {
                scope.spawn(|| {
                    gate.wait();
                    lane.copy(&source, dest, &in_place(TALL, &boxes), &[]).unwrap().wait(PATIENCE).unwrap();
                });
            }
        });
    }
    assert_eq!(
        fixture.backend.counters().requests[Direction::BetweenDevices as usize].iter().sum::<u64>(),
        3 * rounds as u64
    );
}

#[test]
fn peers_never_import_one_allocation_at_once() {
    isolated_on(&[("ZE_EMULATOR_DEVICES", &["4"]), KERNEL_AND_NATIVE], || import_from_three_peers_at_once(30));
}

/// Before build 29735, the compute engine's copies stop at an allocation's size modulo 4 GiB.
pub fn copy_past_the_wrapped_size_of_an_allocation() {
    const GRID: [u64; 3] = [1, 16, 4096];
    let fixture = Fixture::default();
    let (huge, lane) = (fixture.backend.device_buffer(0, 5 << 30).unwrap(), &fixture.lanes[0]);
    let astride = huge.pointer().wrapping_byte_add((1 << 30) - 4096);
    for (value, width) in [(1, 4096), (2, 2048), (3, 4)] {
        let [source, dest] = [value, 0].map(|value| fixture.device(0, &[value; 1 << 16]));
        let boxes = [Box3::sized([1, 16, width])];
        for (source, dest) in [(source.pointer(), astride), (astride, dest.pointer())] {
            let copy = RawCopy { source, dest, request: in_place(GRID, &boxes), after: &[], after_native: &[] };
            let is_affected = fixture.backend.device_info(0).unwrap().driver_version & 0xffff < 29735;
            assert!(!is_affected || lane.offer(&copy, Flags::NONE).unwrap().is_none(), "SYCL would lose bytes too");
            // SAFETY: a grid fits at both pointers, and the copy is waited for.
            unsafe { lane.copy_raw(&copy) }.unwrap().wait(PATIENCE).unwrap();
        }
        let row = [vec![value; width as usize], vec![0; 4096 - width as usize]].concat();
        assert!(fixture.read(0, &dest) == row.repeat(16), "rows of {width} bytes");
    }
}

#[test]
fn an_old_driver_loses_no_byte_of_an_allocation_over_4_gib() {
    let profiles = ("ZE_EMULATOR_PROFILE", &["arc-a770-24.13", "old-driver"][..]);
    let engines = ("CZE_ENGINE", &["auto", "compute"][..]);
    isolated_on(&[profiles, engines, KERNEL_AND_NATIVE], copy_past_the_wrapped_size_of_an_allocation);
}

/// The rows end on the last byte before 4 GiB, and on the bytes round it.
pub fn copy_rows_that_end_at_4_gib() {
    const ROWS: [u64; 3] = [1, 6, 17];
    let fixture = Fixture::default();
    let (huge, boxes) = (fixture.backend.device_buffer(0, 5 << 30).unwrap(), [Box3::sized([1, 6, 16])]);
    for (value, end) in (1..).zip((1 << 32) - 2..(1 << 32) + 3) {
        let rows = huge.pointer().wrapping_byte_add(end - (5 * 17 + 16));
        let [source, dest] = [value, 0].map(|value| fixture.device(0, &[value; 6 * 17]));
        for (source, dest) in [(source.pointer(), rows), (rows, dest.pointer())] {
            let copy = RawCopy { source, dest, request: in_place(ROWS, &boxes), after: &[], after_native: &[] };
            // SAFETY: the rows fit at both pointers, and the copy is waited for.
            unsafe { fixture.lanes[0].copy_raw(&copy) }.unwrap().wait(PATIENCE).unwrap();
        }
        assert_eq!(fixture.read(0, &dest), [&[value; 16][..], &[0]].concat().repeat(6));
    }
}

pub fn allocate_more_than_the_card_has() {
    let backend = Fixture::default().backend;
    let memory = backend.device_info(0).unwrap().memory_bytes as usize;
    for size in [2 * memory, 1 << 50, usize::MAX] {
        assert_error(
            backend.alloc_device(0, size, 0),
            ErrorKind::OutOfMemory,
            &["device 0 (", &format!("{size} bytes")],
        );
    }
    assert_error(backend.alloc_host(usize::MAX / 2, 0), ErrorKind::OutOfMemory, &[]);
    backend.device_buffer(0, 1 << 20).unwrap();
}

#[test]
fn s30_an_allocation_larger_than_the_card_is_a_lack_of_memory() {
    isolated(&[], allocate_more_than_the_card_has);
}

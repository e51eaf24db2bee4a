//! How the copy kernel earns its place, and what happens when it does not.

use crate::heap;
use celerity_ze::{Box3, Fallback, Layout, Request};
use copy_check::Place::{Device, Pinned};
use copy_check::{Case, check_on_device};
use test_support::emulator::{count, growth, inject};
use test_support::*;

fn launches() -> u64 {
    count("zeCommandListAppendLaunchKernel")
}

/// Copies nine columns, checks them, and returns the launches that it took.
fn copy_columns(fixture: &Fixture) -> u64 {
    let layout = Layout::Strided(Box3::sized(GRID));
    let case = Case { source_layout: layout, dest_layout: layout, boxes: columns(9), element_size: 4 };
    growth(launches, || check_on_device(&fixture.backend, &fixture.lanes, 0, [Device(0), Pinned], &case).unwrap())
}

fn scattered_tiles() -> Vec<Box3> {
    (0..256).map(|tile| Box3::at([0, tile / 16 * 32, tile % 16 * 32], [1, 16, 16])).collect()
}

#[test]
fn a_kernel_that_does_not_build_gives_way_to_native_calls() {
    isolated(&[("ZE_EMULATOR_FAULTS", "no-compiler")], || {
        let fixture = Fixture::default();
        assert_mentions(
            &logs::all(),
            &["WARN: device 0", "zeModuleCreate", "MODULE_BUILD_FAILURE", "compiler is switched off"],
        );
        assert_eq!(copy_columns(&fixture), 0);
    });
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn a_kernel_that_fails_its_pattern_is_never_used() {
    isolated(&[("ZE_EMULATOR_FAULTS", "broken-kernels")], || {
        let fixture = Fixture::default();
        assert_mentions(fixture.backend.why_no_kernel(1).unwrap().unwrap(), &["test pattern", "wrong bytes"]);
        assert_eq!(copy_columns(&fixture), 0);
        assert!(fixture.backend.are_peers(0, 1).unwrap());
    });
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn like_devices_share_one_compilation_and_a_forced_kernel_is_probed_too() {
    isolated(&[("CZE_STRATEGY", "kernel"), ("CZE_PEERS", "force"), ("CZE_ENGINE", "copy")], || {
        let fixture = Fixture::default();
        assert!(launches() > 0);
        assert_mentions(&logs::all(), &["CZE_ENGINE=copy is ignored"]);
        fixture.backend.lane(0).unwrap();
        assert!(copy_columns(&fixture) > 0);
        assert_eq!((count("zeModuleCreate"), count("compilations")), (2, 1));
    });
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn one_launch_copies_many_boxes_of_very_different_sizes() {
    isolated(&[], || {
        let fixture = Fixture::default();
        let mut boxes = scattered_tiles();
        boxes.insert(100, Box3::at([1, 1, 1], [5, 509, 510]));
        let source_layout = Layout::Strided(Box3::sized([6, 512, 512]));
        for element_size in [1, 4, 16] {
            let case = Case { source_layout, dest_layout: Layout::Linearized(0), boxes: boxes.clone(), element_size };
            let copy = || check_on_device(&fixture.backend, &fixture.lanes, 0, [Device(0), Device(1)], &case).unwrap();
            assert_eq!(growth(launches, copy), 1);
        }
    });
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn without_memory_for_its_table_a_request_goes_by_native_calls() {
    isolated(&[], || {
        let fixture = Fixture::default();
        let (source, dest) = (fixture.device(1, &[1; GRID_BYTES]), fixture.device(0, &[0; GRID_BYTES]));
        inject("no-host-memory");
        fixture.lanes[0].copy(&source, &dest, &in_place(GRID, &columns(16)), &[]).unwrap();
        inject("clear");
        assert_eq!(fixture.read(0, &dest), [1, 0].repeat(GRID_BYTES / 2));
        assert_eq!(fixture.backend.counters().fallbacks[Fallback::NoTableMemory as usize], 1);
    });
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn a_burst_that_used_up_the_table_memory_gives_it_back() {
    isolated(&[], || {
        const BOXES: u64 = 13_200;
        let fixture = Fixture::default();
        let (source, dest) = (fixture.device(0, &[1; 2 * BOXES as usize]), fixture.device(0, &[0; 2 * BOXES as usize]));
        let boxes: Vec<_> = (0..BOXES).map(|row| Box3::at([0, row, 0], [1; 3])).collect();
        let copy = |boxes| fixture.lanes[0].copy(&source, &dest, &in_place([1, BOXES, 2], boxes), &[]).unwrap();
        inject("stall=0");
        // Their tables take 4 MiB each.
        (0..64).for_each(|_| drop(copy(&boxes)));
        assert_eq!(growth(launches, || drop(copy(&boxes))), 0);
        inject("clear");
        assert_eq!(fixture.read(0, &dest), [1, 0].repeat(BOXES as usize));
        assert_eq!(growth(launches, || [&boxes[..9], &boxes].into_iter().for_each(|boxes| drop(copy(boxes)))), 2);
    });
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn a_table_is_not_reused_under_a_pending_launch() {
    isolated(&[], || {
        let fixture = Fixture::default();
        let (source, dest) = (fixture.device(0, &[1; GRID_BYTES]), fixture.device(0, &[0; GRID_BYTES]));
        inject("stall=0");
        for half in columns(16).chunks(8) {
            fixture.lanes[0].copy(&source, &dest, &in_place(GRID, half), &[]).unwrap();
        }
        inject("clear");
        assert_eq!(fixture.read(0, &dest), [1, 0].repeat(GRID_BYTES / 2));
    });
}

#[test]
fn a_lane_takes_under_a_mebibyte_of_host_memory() {
    isolated(&[], || {
        let fixture = Fixture::default();
        let (source, dest) = (fixture.device(0, &vec![1; 1 << 20]), fixture.device(0, &vec![0; 1 << 20]));
        let boxes = scattered_tiles();
        let request = Request { element_size: 4, ..in_place([1, 512, 512], &boxes) };
        let (heap, pinned) = (heap::live_bytes(), count("host-bytes"));
        let lane = fixture.backend.lane(0).unwrap();
        (0..200).for_each(|_| lane.copy(&source, &dest, &request, &[]).unwrap().wait(PATIENCE).unwrap());
        let used = (heap::live_bytes() - heap) as u64 + count("host-bytes") - pinned;
        println!("a lane takes {used} bytes");
        assert!(used < 1 << 20);
    });
}

/// Rows of every width around the kernel's units, from and to every offset within 16 bytes.
pub fn copy_at_every_alignment() {
    let fixture = Fixture::default();
    for (index, width) in (0..).zip([1, 2, 3, 6, 31, 32, 33, 34, 47, 48, 63, 124, 128, 132, 255, 1023]) {
        // Pitches that are 1 and 0 past a multiple of 16, or 4 and 8, bring every pair of offsets round.
        for [from_pitch, to_pitch] in [[1041, 1040], [1040, 1043], [1041, 1047], [1044, 1048]] {
            let layout = |pitch, skew| Layout::Strided(Box3 { min: [0, 0, skew], max: [2, 17, skew + pitch] });
            let (source_layout, dest_layout) =
                (layout(from_pitch, 0), layout(to_pitch, if to_pitch == 1048 { 0 } else { index }));
            let case =
                Case { source_layout, dest_layout, boxes: vec![Box3::at([0, 0, 16], [2, 16, width])], element_size: 1 };
            check_on_device(&fixture.backend, &fixture.lanes, 0, [Device(0); 2], &case).unwrap();
        }
    }
    assert_eq!(fixture.backend.counters().requests[celerity_ze::Direction::WithinDevice as usize], [0, 0, 64, 0]);
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn s18_rows_are_right_at_every_alignment() {
    isolated(&[], copy_at_every_alignment);
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn the_probe_launches_every_entry_point() {
    isolated(&[("ZE_EMULATOR_DEVICES", "1")], || {
        let source = concat!(
            include_str!("../../src/kernel/general.cl"),
            include_str!("../../src/kernel/one_box.cl"),
            include_str!("../../src/kernel/tiles.cl")
        );
        let fixture = Fixture::default();
        assert_eq!(fixture.backend.why_no_kernel(0).unwrap(), None);
        // A lane creates each entry point at its first launch.
        let entry_points =
            ["__kernel void copy_", "_KERNEL copy_", "_KERNEL(copy_"].map(|start| source.matches(start).count());
        assert_eq!(count("zeKernelCreate"), entry_points.iter().sum::<usize>() as u64);
    });
}

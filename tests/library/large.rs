//! Allocations, pitches and offsets beyond what the driver's 32-bit fields hold. Memory is committed lazily.

use celerity_ze::{Box3, Buffer, Layout, Request};
use test_support::*;

const GIB: u64 = 1 << 30;
const SIZE: u64 = 11 * GIB;

/// Scatters a pattern into a huge allocation and gathers it again. The allocation is read in between with plain copies,
/// so that two mistakes cannot cancel out.
fn round_trip(fixture: &Fixture, huge: &Buffer, allocation: [u64; 3], area: Box3) {
    let [slices, rows, width] = area.extents();
    let pattern: Vec<u8> = copy_check::pattern((slices * rows * width) as usize).map(|byte| byte | 1).collect();
    let (source, mut back) = (fixture.host(&pattern), fixture.host(&vec![0; pattern.len()]));
    let (strided, boxes) = (Layout::Strided(Box3::sized(allocation)), [area]);
    let lane = &fixture.lanes[0];
    lane.copy(&source, huge, &Request { dest_layout: strided, ..packed(&boxes) }, &[]).unwrap();

    let (mut row, with_margins) = (fixture.host(&vec![9; width as usize + 2]), [Box3::sized([1, 1, width + 2])]);
    for (index, expected) in (0..).zip(pattern.chunks(width as usize)) {
        let start =
            ((area.min[0] + index / rows) * allocation[1] + area.min[1] + index % rows) * allocation[2] + area.min[2];
        let request = Request { source_layout: Layout::Linearized(start - 1), ..packed(&with_margins) };
        lane.copy(huge, &row, &request, &[]).unwrap().wait(PATIENCE).unwrap();
        assert!(row.bytes().unwrap() == [&[0], expected, &[0]].concat(), "row {index} of {area} in {allocation:?}");
    }
    lane.copy(huge, &back, &Request { source_layout: strided, ..packed(&boxes) }, &[]).unwrap().wait(PATIENCE).unwrap();
    assert!(back.bytes().unwrap() == pattern, "gathering {area} from {allocation:?}");
}

pub const STRATEGIES: (&str, &[&str]) = ("CZE_STRATEGY", &["auto", "kernel", "region", "rows"]);
pub const ENGINES: (&str, &[&str]) = ("CZE_ENGINE", &["compute", "copy"]);

#[test]
fn every_strategy_and_engine_copes() {
    isolated_on(&[PROFILES, STRATEGIES, ENGINES, ("ZE_EMULATOR_DEVICES", &["1"])], copy_huge_shapes);
}

pub fn copy_huge_shapes() {
    let fixture = Fixture::default();
    let shapes = [
        // A row pitch beyond 4 GiB.
        ([1, 2, 5 * GIB], Box3::at([0, 0, 16], [1, 2, 48])),
        // Pitches that fit, in a span that does not.
        ([1, 11, GIB], Box3::at([0, 0, 5], [1, 11, 7])),
        // A slice pitch beyond 4 GiB, with small rows.
        ([2, 5 * GIB / 256, 256], Box3::at([0, 1, 4], [2, 5, 12])),
        // Slices that fit, in a span that does not.
        ([10, GIB / 256, 256], Box3::at([0, 1, 4], [10, 3, 12])),
        // A small box, deep in its allocation.
        ([1, 10 * GIB / 256, 256], Box3::at([0, 9 * GIB / 256, 8], [1, 6, 16])),
        // One that straddles the 4 GiB mark.
        ([1, 10 * GIB / 256, 256], Box3::at([0, 4 * GIB / 256 - 3, 8], [1, 6, 16])),
        // The copy engine's pitch limit, from both sides, and its width limit.
        ([1, 4, 262_143], Box3::at([0, 0, 1], [1, 4, 8])),
        ([1, 4, 262_144], Box3::at([0, 0, 1], [1, 4, 8])),
        ([3, 4, 50_000], Box3::at([0, 0, 1], [3, 3, 40_001])),
    ];
    for (allocation, area) in shapes {
        round_trip(&fixture, &fixture.backend.device_buffer(0, SIZE as usize).unwrap(), allocation, area);
    }
}

#[test]
fn a_base_pointer_deep_in_its_allocation_is_safe_on_either_engine() {
    isolated_on(&[ENGINES, ("CZE_STRATEGY", &["region"])], || {
        let fixture = Fixture::default();
        let (source, huge) = (fixture.host(&[1; GRID_BYTES]), fixture.backend.device_buffer(0, SIZE as usize).unwrap());
        let (dest, boxes) = (huge.pointer().wrapping_byte_add(5 << 30), columns(16));
        let copy = celerity_ze::RawCopy {
            source: source.pointer(),
            dest,
            request: in_place(GRID, &boxes),
            after: &[],
            after_native: &[],
        };
        // SAFETY: a grid fits at both pointers, and the copy is waited for.
        unsafe { fixture.lanes[0].copy_raw(&copy) }.unwrap().wait(PATIENCE).unwrap();
        let (mut back, whole) = (fixture.host(&[9; GRID_BYTES]), [Box3::sized(GRID)]);
        let request = Request { source_layout: Layout::Linearized(5 << 30), ..packed(&whole) };
        fixture.lanes[0].copy(&huge, &back, &request, &[]).unwrap().wait(PATIENCE).unwrap();
        assert_eq!(back.bytes().unwrap(), [1, 0].repeat(GRID_BYTES / 2));
        assert_eq!(fixture.backend.counters().fallbacks[celerity_ze::Fallback::DriverLimit as usize], 1);
    });
}

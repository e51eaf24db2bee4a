//! Requests that a lane has seen before, which it neither checks nor decides again.

use celerity_ze::*;
use test_support::*;

/// Copies a column of a [`GRID`] between raw pointers, and waits.
fn copy_column(lane: &Lane, source: &Buffer, dest: *mut std::ffi::c_void) -> Result<()> {
    let boxes = columns(1);
    let copy =
        RawCopy { source: source.pointer(), dest, request: in_place(GRID, &boxes), after: &[], after_native: &[] };
    // SAFETY: the copy has ended on return. Where `dest` is not valid, the lane must refuse it.
    unsafe { lane.copy_raw(&copy) }?.wait(PATIENCE)
}

#[test]
fn more_requests_than_a_lane_keeps_are_each_right_in_every_round() {
    isolated_on(&[KERNEL_AND_NATIVE], || {
        let fixture = Fixture::default();
        let mut source = fixture.host(&[0; GRID_BYTES]);
        let dest = fixture.device(0, &[0; GRID_BYTES]);
        for (round, width) in [(1, 8), (2, 8), (3, GRID[2]), (4, GRID[2])] {
            source.bytes().unwrap().fill(round);
            for column in 0..width {
                let boxes = [Box3::at([0, 0, column], [1, GRID[1], 1])];
                fixture.lanes[0].copy(&source, &dest, &in_place(GRID, &boxes), &[]).unwrap().wait(PATIENCE).unwrap();
            }
            let expected = (0..GRID_BYTES as u64).map(|cell| if cell % GRID[2] < width { round } else { 0 });
            assert_eq!(fixture.read(0, &dest), Vec::from_iter(expected));
        }
    });
}

/// The driver gives a freed allocation's addresses to the next one.
pub fn repeat_a_request_after_its_memory_has_changed() {
    let fixture = Fixture::default();
    let (backend, lane, source) = (&fixture.backend, &fixture.lanes[0], fixture.device(0, &[1; GRID_BYTES]));
    let first = backend.alloc_device(0, GRID_BYTES, 0).unwrap();
    (0..2).for_each(|_| copy_column(lane, &source, first).unwrap());
    // SAFETY: both copies have ended.
    unsafe { backend.free(first) }.unwrap();
    let smaller = backend.alloc_device(0, GRID_BYTES / 2, 0).unwrap();
    assert_eq!(smaller, first, "the test needs the same address again");
    assert_error(copy_column(lane, &source, smaller), ErrorKind::InvalidRequest, &["allocation"]);
}

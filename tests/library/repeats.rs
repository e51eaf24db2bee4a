//! Requests that a lane has seen before, while their memory changes.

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

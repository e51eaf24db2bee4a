//! Memory that is neither plain device memory nor plain pinned memory.

use crate::bare::{api, shared_memory};
use celerity_ze::*;
use test_support::emulator::{commands, growth};
use test_support::*;

/// Memory that device 1 shares with the host does not migrate for another GPU, so the CPU reads it for that one.
pub fn copy_a_column_of_shared_memory() {
    let fixture = Fixture::default();
    let owner = fixture.backend.native_device(1).unwrap();
    let (shared, dests) =
        (shared_memory(owner, GRID_BYTES), [0, 1].map(|device| fixture.device(device, &[0; GRID_BYTES])));
    let request = in_place(GRID, &[Box3 { min: [0; 3], max: [1, 4, 1] }]);
    // SAFETY: both sides hold a grid, and the host may write shared memory. It is freed after the copies.
    let [staged, direct] = unsafe {
        shared.cast::<u8>().write_bytes(7, GRID_BYTES);
        let outcomes = [0, 1].map(|device| {
            let copy =
                RawCopy { source: shared, dest: dests[device].pointer(), request, after: &[], after_native: &[] };
            fixture.lanes[device].copy_raw(&copy)?.wait(PATIENCE)
        });
        (api().zeMemFree)(owner.context, shared);
        outcomes
    };
    staged.and(direct).unwrap();
    assert_eq!(fixture.backend.counters().staged, 1);
    for device in [0, 1] {
        assert_eq!(fixture.read(device, &dests[device]), [&[7][..], &[0; 31]].concat().repeat(4));
    }
}

#[test]
fn s15_shared_memory_goes_by_its_owner() {
    for machine in [("ZE_EMULATOR_PEERS", "1"), ("ZE_EMULATOR_PEERS", "0"), ("ZE_EMULATOR_FAULTS", "peer=refuse")] {
        isolated(&[machine], copy_a_column_of_shared_memory);
    }
}

#[test]
fn s19_imported_host_memory_counts_as_pinned() {
    isolated(&[("ZE_EMULATOR_FAULTS", "imported-host")], || {
        let fixture = Fixture::default();
        let (source, dest) = (fixture.host(&[1; GRID_BYTES]), fixture.device(0, &[0; GRID_BYTES]));
        let copy = || drop(fixture.lanes[0].copy(&source, &dest, &in_place(GRID, &columns(1)), &[]).unwrap());
        assert_eq!(growth(commands, copy), 1);
    });
}

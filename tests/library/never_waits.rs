//! Celerity's executor polls and checks for errors in a busy loop, and must never wait for a thread that submits.

use celerity_ze::*;
use test_support::emulator::{count, inject};
use test_support::*;

/// Another thread makes the request, and gets stuck in this driver call. A poll that waited for it would hang the test.
fn poll_while_stuck_in(call: &str, peers: &str, request: fn(&Fixture, [&Buffer; 3]) -> Result<Event>) {
    isolated(&[("ZE_EMULATOR_PEERS", peers), ("CZE_STRATEGY", "region"), ("CZE_TIMEOUT_MS", "1000")], || {
        let fixture = Fixture::with(|config| config.event_pool_size = 1);
        let (host, [near, far]) = (fixture.host(&[1; 64]), [0, 1].map(|device| fixture.device(device, &[0; 64])));
        // A copy through the host comes to its calls only after its turn.
        inject(if peers == "1" { "stall=0" } else { "" });
        let earlier = [(); 4].map(|()| fixture.copy_all(0, &host, &near, &[]).unwrap());
        println!("stuck in {call}");
        inject(&format!("block={call}"));
        std::thread::scope(|scope| {
            let submitter = scope.spawn(|| request(&fixture, [&host, &near, &far]).unwrap());
            eventually(|| (count("blocked") == 1).then_some(()));
            for _ in 0..100 {
                earlier[3].is_complete().and(fixture.backend.check_errors()).unwrap();
            }
            drop(earlier);
            assert!(!submitter.is_finished());
            inject("clear");
        });
    });
}

#[test]
fn neither_a_poll_nor_a_check_for_errors_waits_for_a_submitter_that_is_stuck_in_the_driver() {
    for call in ["zeMemGetAllocProperties", "zeEventQueryStatus", "zeEventPoolCreate", "zeCommandListAppend*"] {
        poll_while_stuck_in(call, "1", |fixture, [host, near, _]| {
            // These use up the lane's spare events.
            (0..4).try_for_each(|_| fixture.copy_all(0, host, near, &[]).map(drop))?;
            fixture.copy_all(0, host, near, &[])
        });
    }
    for call in ["zeMemAllocHost", "zeCommandListAppend*"] {
        poll_while_stuck_in(call, "0", |fixture, [_, near, far]| fixture.copy_all(0, far, near, &[]));
    }
}

#[test]
fn nor_do_they_wait_for_a_lane_that_is_being_closed() {
    poll_while_stuck_in("zeEventPoolDestroy", "1", |fixture, [host, near, far]| {
        let (source, dest) = (host.pointer().cast_const(), far.pointer());
        let nothing = RawCopy { source, dest, request: packed(&[]), after: &[], after_native: &[] };
        let lane = fixture.backend.lane(1)?;
        // SAFETY: it copies nothing.
        drop((unsafe { lane.copy_raw(&nothing) }?, lane));
        fixture.copy_all(0, host, near, &[])
    });
}

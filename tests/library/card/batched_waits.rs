//! In its batched mode, DPC++ makes a regular command list wait for our events while Celerity's executor polls them.

use crate::bare::{COMPUTE, api};
use celerity_ze::*;
use level_zero_sys::*;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use test_support::*;

/// Whether a poll found the copy anything but pending while `action` ran.
fn poll_during(copy: &Event, action: impl FnOnce()) -> bool {
    let (is_over, (polling, has_begun)) = (AtomicBool::new(false), mpsc::channel());
    std::thread::scope(|scope| {
        let poller = scope.spawn(|| {
            polling.send(()).unwrap();
            while !is_over.load(Ordering::Relaxed) {
                if !matches!(copy.is_complete(), Ok(false)) {
                    return true;
                }
            }
            false
        });
        has_begun.recv().unwrap();
        action();
        is_over.store(true, Ordering::Relaxed);
        poller.join().unwrap()
    })
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn a_held_copy_stays_pending_while_a_regular_list_comes_to_wait_for_it() {
    isolated_on(&[card::all(), ("SIM_CARD_COUNT", &["1"]), ("CZE_STRATEGY", &["kernel"])], || {
        let (fixture, api, boxes) = (Fixture::default(), api(), columns(1));
        let NativeDevice { context, device } = fixture.backend.native_device(0).unwrap();
        let [source, dest] = [1, 0].map(|value| fixture.device(0, &[value; GRID_BYTES]));
        let stype = ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC;
        let desc = ze_command_list_desc_t { stype, commandQueueGroupOrdinal: COMPUTE, ..Default::default() };
        let mut list = Default::default();
        // SAFETY: the handles are live; the descriptor and the output are locals.
        assert_eq!(unsafe { (api.zeCommandListCreate)(context, device, &desc, &mut list) }, 0);
        // Only an event's first such wait changes it, so none goes back to the pool.
        let mut copies = Vec::new();
        for round in 0..2000 {
            card::control("hold 0");
            let copy = fixture.lanes[0].copy(&source, &dest, &in_place(GRID, &boxes), &[]).unwrap();
            // SAFETY: the event is live, and the list never runs.
            let wait = || assert_eq!(unsafe { (api.zeCommandListAppendWaitOnEvents)(list, 1, &copy.native()) }, 0);
            let has_ended_early = poll_during(&copy, wait);
            card::control("release");
            assert!(!has_ended_early, "round {round}");
            copy.wait(PATIENCE).unwrap();
            copies.push(copy);
        }
    });
}

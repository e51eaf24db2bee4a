//! Copies between GPUs that are no peers. The public functions run on the emulator here, and in `card/`.

use crate::bare::LateEvent;
use crate::driver_failures::sweep;
use crate::endings::without_misuse;
use celerity_ze::*;
use copy_check::Place::Device;
use copy_check::{Case, check_on_device, pattern};
use std::time::Duration;
use test_support::emulator::{commands, count, growth, inject};
use test_support::*;

const NO_PEERS: [(&str, &[&str]); 2] = [("ZE_EMULATOR_PEERS", &["0"]), ("ZE_EMULATOR_DEVICES", &["3"])];
const BRIEF: Duration = Duration::from_millis(30);

fn on_each_profile(body: impl Fn()) {
    isolated_on(&[PROFILES, NO_PEERS[0], NO_PEERS[1]], body);
}

fn whole<'a>(source: &Buffer, dest: &Buffer, boxes: &'a [Box3]) -> RawCopy<'a> {
    RawCopy { source: source.pointer(), dest: dest.pointer(), request: packed(boxes), after: &[], after_native: &[] }
}

/// The lane may be the source's, the destination's or a third GPU's.
pub fn copy_each_shape_on_each_lane() {
    let Fixture { backend, lanes } = Fixture::default();
    let strided = |extents| Layout::Strided(Box3::sized(extents));
    let shapes = [
        (strided([1, 3000, 16]), vec![Box3::at([0, 0, 3], [1, 3000, 1])], 4),
        (
            strided([40, 40, 40]),
            Vec::from_iter((0..9).map(|strip| Box3::at([strip * 4, 2, strip], [3, 30, 1 + strip]))),
            8,
        ),
        // More pieces than are in flight, cut within rows.
        (strided([1, 3, 3_700_003]), vec![Box3::sized([1, 3, 3_700_001])], 1),
    ];
    for (layout, boxes, element_size) in shapes {
        let case = Case { source_layout: layout, dest_layout: layout, boxes, element_size };
        for executor in 0..3 {
            check_on_device(&backend, &lanes, executor, [Device(0), Device(1)], &case).unwrap();
        }
    }
    assert_eq!((backend.counters().through_host, backend.are_peers(0, 1).unwrap()), (9, false));
}

/// In each round the source has other bytes, and the copies another id.
pub fn share_a_download_among_threads() {
    const BYTES: usize = 5 << 20;
    let (fixture, boxes) = (Fixture::default(), [Box3::sized([1, 1, BYTES as u64])]);
    let buffers = [0, 1, 2].map(|device| fixture.backend.device_buffer(device, BYTES).unwrap());
    for round in 1..4 {
        let bytes = Vec::from_iter(pattern(BYTES + round).skip(round));
        fixture.copy_all(0, &fixture.host(&bytes), &buffers[0], &[]).unwrap().wait(PATIENCE).unwrap();
        std::thread::scope(|scope| {
            for device in [1, 2] {
                let (lane, buffers, boxes) = (&fixture.lanes[device], &buffers, &boxes);
                scope.spawn(move || {
                    let copy = whole(&buffers[0], &buffers[device], boxes);
                    // SAFETY: both buffers have that size, and outlive the read below.
                    unsafe { lane.copy_raw_with(&copy, Flags::sharing(round as u64)) }.unwrap()
                });
            }
        });
        assert!([1, 2].iter().all(|&device| fixture.read(device, &buffers[device]) == bytes));
    }
}

/// The source's GPU stays free meanwhile, and is still free to write the source.
pub fn copy_behind_a_late_event() {
    let (fixture, boxes) = (Fixture::default(), [Box3::sized([1, 1, 4096])]);
    let (fresh, [source, dest]) = (fixture.host(&[7; 4096]), [0, 1].map(|device| fixture.device(device, &[0; 4096])));
    let late = LateEvent::new(&fixture);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let copy = RawCopy { after_native: &[late.0], ..whole(&source, &dest, &boxes) };
            // SAFETY: both buffers have that size, and they and the event outlive the read below.
            unsafe { fixture.lanes[1].copy_raw(&copy) }.unwrap()
        });
        eventually(|| fixture.backend.pending_requests().unwrap().pop());
        // SAFETY: likewise, and the other copy has not begun.
        unsafe { fixture.lanes[0].copy_raw(&whole(&fresh, &source, &boxes)) }.unwrap().wait(PATIENCE).unwrap();
        late.signal();
    });
    assert_eq!(fixture.read(1, &dest), [7; 4096]);
}

#[test]
fn every_shape_is_right_on_every_lane_in_bounded_memory() {
    on_each_profile(|| {
        copy_each_shape_on_each_lane();
        assert_eq!(count("peer-commands"), 0);
    });
    isolated_on(&NO_PEERS, || {
        let fixture = Fixture::default();
        let [source, dest] = [0, 1].map(|device| fixture.backend.device_buffer(device, 64 << 20).unwrap());
        let pinned = growth(
            || count("host-bytes"),
            || fixture.copy_all(1, &source, &dest, &[]).unwrap().wait(PATIENCE).unwrap(),
        );
        assert!(pinned <= 10 << 20, "{pinned}");
    });
}

#[test]
fn threads_share_downloads_and_never_get_a_stale_one() {
    on_each_profile(share_a_download_among_threads);
}

#[test]
fn nothing_is_downloaded_before_the_copys_turn() {
    on_each_profile(copy_behind_a_late_event);
}

#[test]
fn a_region_that_all_read_is_downloaded_once_if_the_caller_says_so() {
    on_each_profile(|| {
        let (fixture, boxes) = (Fixture::default(), [Box3::sized([1, 1, 4096])]);
        let buffers = [0, 1, 2].map(|device| fixture.device(device, &[device as u8; 4096]));
        // SAFETY: all buffers have that size, and each copy is waited for.
        let pull = |device: usize, flags| unsafe {
            fixture.lanes[device].copy_raw_with(&whole(&buffers[0], &buffers[device], &boxes), flags)
        };
        let pull_to_both =
            |flags| [1, 2].into_iter().for_each(|device| pull(device, flags).unwrap().wait(PATIENCE).unwrap());
        assert_eq!([Flags::NONE, Flags::sharing(5)].map(|flags| growth(commands, || pull_to_both(flags))), [4, 3]);
    });
}

#[test]
fn it_may_follow_a_copy_of_the_other_gpu_and_no_engine_waits_for_that() {
    on_each_profile(|| {
        let fixture = Fixture::default();
        let (ones, [source, dest]) = (fixture.host(&[1; 64]), [0, 1].map(|device| fixture.device(device, &[0; 64])));
        inject("stall=0");
        let filled = [fixture.copy_all(0, &ones, &source, &[]).unwrap()];
        std::thread::scope(|scope| {
            let copy = scope.spawn(|| fixture.copy_all(1, &source, &dest, &filled).unwrap());
            std::thread::sleep(BRIEF);
            assert!(!copy.is_finished() && count("queued") == 1);
            inject("clear");
        });
        assert_eq!(fixture.read(1, &dest), [1; 64]);
    });
}

#[test]
fn the_loss_of_either_gpu_fails_the_copy() {
    for (lane, lost) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        without_misuse(&[("ZE_EMULATOR_PEERS", "0")], || {
            let fixture = Fixture::default();
            let [source, dest] = [0, 1].map(|device| fixture.device(device, &[1; 1 << 17]));
            inject("stall=0");
            let copy = fixture.copy_all(lane, &source, &dest, &[]).unwrap();
            inject(&format!("lose-silently={lost}"));
            assert_error(copy.wait(PATIENCE), ErrorKind::DeviceLost, &[&format!("device {lost} (")]);
        });
    }
}

#[test]
fn a_loss_ends_the_hosts_wait_for_a_short_download() {
    without_misuse(&[("ZE_EMULATOR_PEERS", "0")], || {
        let fixture = Fixture::default();
        let [source, dest] = [0, 1].map(|device| fixture.device(device, &[1; 64]));
        inject("stall=0");
        std::thread::scope(|scope| {
            let copy = scope.spawn(|| fixture.copy_all(1, &source, &dest, &[])?.wait(PATIENCE));
            eventually(|| (count("queued") > 0).then_some(()));
            inject("lose-silently=0");
            assert_error(copy.join().unwrap(), ErrorKind::DeviceLost, &["device 0 ("]);
        });
    });
}

#[test]
fn the_driver_is_asked_once_about_each_leg_that_has_ended() {
    isolated_on(&NO_PEERS, || {
        let fixture = Fixture::default();
        let [source, dest] = [0, 1].map(|device| fixture.device(device, &[1; 1 << 17]));
        let copy = fixture.copy_all(1, &source, &dest, &[]).unwrap();
        eventually(|| (count("queued") == 0).then_some(()));
        assert_eq!(growth(|| count("zeEventQueryStatus"), || copy.wait(PATIENCE).unwrap()), 2);
    });
}

#[test]
fn a_call_does_not_wait_for_ever_behind_a_copy_from_a_lost_gpu_that_nobody_polls() {
    for lane in [0, 1] {
        without_misuse(&[("ZE_EMULATOR_PEERS", "0"), ("CZE_STRATEGY", "region")], || {
            let fixture = Fixture::default();
            let [lost, healthy] = [0, 1].map(|device| fixture.device(device, &vec![1; 1 << 17]));
            let (other_lane, mut pageable) = (fixture.backend.lane(1).unwrap(), vec![0u8; 1 << 17]);
            inject("stall=0");
            let _unpolled = fixture.copy_all(lane, &lost, &healthy, &[]).unwrap();
            inject("lose=0");
            let boxes = [Box3::sized([1, 1, 1 << 17])];
            let (source, dest) = (healthy.pointer(), pageable.as_mut_ptr().cast());
            let download = RawCopy { source, dest, request: packed(&boxes), after: &[], after_native: &[] };
            // SAFETY: both sides have that size, and no command names pageable memory.
            assert_error(
                unsafe { other_lane.copy_raw(&download) },
                ErrorKind::Timeout,
                &["an engine of device 1", "stuck"],
            );
            std::mem::forget((lost, healthy, other_lane, fixture));
        });
    }
}

#[test]
fn every_call_of_such_a_copy_can_fail() {
    isolated_on(&[LIST_KINDS, NO_PEERS[0], ("CZE_STRATEGY", &["region"])], || {
        let fixture = Fixture::with(|config| config.event_pool_size = 1);
        let (source, dest, boxes) =
            (fixture.device(0, &[1; 64]), fixture.device(1, &[0; 64]), [Box3::sized([1, 1, 64])]);
        // The backend's pinned buffer and the fixture's events must be there before objects are counted.
        fixture.copy_all(1, &source, &dest, &[]).unwrap().wait(PATIENCE).unwrap();
        let (zeros, mut back) = (fixture.host(&[0; 64]), fixture.host(&[0; 64]));
        let back = std::cell::RefCell::new(&mut back);
        let failures = sweep("fail", |arm| {
            let lane = fixture.backend.lane(1).unwrap();
            // SAFETY: all buffers have that size, and dropping the lane waits for it.
            let copy = |from: &Buffer, to: &Buffer| unsafe { lane.copy_raw(&whole(from, to, &boxes)) }?.wait(PATIENCE);
            copy(&zeros, &dest).unwrap();
            arm();
            let outcome = copy(&source, &dest);
            inject("clear");
            outcome.and_then(|()| copy(&dest, &back.borrow()))?;
            assert_eq!(back.borrow_mut().bytes().unwrap(), [1; 64]);
            Ok(())
        });
        assert!(failures > 10, "{failures}");
    });
}

/// The copy between the GPUs has ended too soon after the last check for its source to be asked again.
#[test]
fn bytes_from_a_gpu_whose_reset_went_unnoticed_do_not_reach_the_host_by_way_of_another() {
    for peers in ["0", "1"] {
        without_misuse(&[("ZE_EMULATOR_PEERS", peers)], || {
            let fixture = Fixture::default();
            let ([source, dest], host) =
                ([0, 1].map(|device| fixture.device(device, &[1; 64])), fixture.host(&[0; 64]));
            fixture.copy_all(1, &source, &dest, &[]).unwrap().wait(PATIENCE).unwrap();
            inject("lose-silently=0");
            assert_error(
                fixture.copy_all(1, &dest, &host, &[]).unwrap().wait(PATIENCE),
                ErrorKind::DeviceLost,
                &["device 0 ("],
            );
            assert_eq!(fixture.read(1, &dest), [1; 64], "once the loss is known, the other GPU's bytes can be saved");
        });
    }
}

#[test]
fn no_upload_waits_on_its_gpu_for_a_download_whose_flush_is_behind_a_kernel() {
    isolated(&[(PROFILES.0, "arc-a770-26.01"), ("ZE_EMULATOR_PEERS", "0")], || {
        let (fixture, boxes) = (Fixture::default(), [Box3::sized([1, 1, 64])]);
        let [source, dest, other] =
            [(0, 7), (1, 0), (1, 3)].map(|(device, value)| fixture.device(device, &[value; 64]));
        inject("busy=0");
        std::thread::scope(|scope| {
            let flags = Flags::UNFLUSHED | Flags::OTHER_COMPUTE_BUSY;
            let (lane, source, dest, boxes) = (fixture.backend.lane(1).unwrap(), &source, &dest, &boxes);
            // SAFETY: both buffers have that size, and dropping the lane waits for it.
            scope.spawn(move || drop(unsafe { lane.copy_raw_with(&whole(source, dest, boxes), flags) }.unwrap()));
            eventually(|| (count("queued") > 0).then_some(()));
            std::thread::sleep(BRIEF);
            assert!(fixture.backend.pending_requests().unwrap().is_empty() && fixture.read(1, &other) == [3; 64]);
            inject("clear");
        });
        assert_eq!(fixture.read(1, &dest), [7; 64]);
    });
}

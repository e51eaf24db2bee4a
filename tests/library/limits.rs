//! The stated limits, and what `CZE_CHECK` refuses.

use celerity_ze::*;
use test_support::emulator::{commands, inject};
use test_support::*;

/// Kills the process if it takes more than 2 GiB of data or a minute of processor time.
fn cap_memory_and_time() {
    for (resource, limit) in [(libc::RLIMIT_DATA, 2 << 30), (libc::RLIMIT_CPU, 60)] {
        // SAFETY: the argument is a local.
        assert_eq!(unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur: limit, rlim_max: limit }) }, 0);
    }
}

const NATIVE: Environment = &[("CZE_STRATEGY", "region")];

#[test]
fn boxes_per_request() {
    isolated(NATIVE, || {
        cap_memory_and_time();
        let fixture = Fixture::default();
        let (source, dest) = (fixture.device(0, &vec![1; MAX_BOXES + 1]), fixture.device(0, &vec![0; MAX_BOXES + 1]));
        let boxes = vec![Box3::sized([1; 3]); MAX_BOXES + 1];
        assert_error(
            fixture.lanes[0].copy(&source, &dest, &packed(&boxes), &[]),
            ErrorKind::Limit,
            &["1048577 boxes", "1048576"],
        );
        fixture.lanes[0].copy(&source, &dest, &packed(&boxes[1..]), &[]).unwrap();
        assert!(fixture.read(0, &dest) == [vec![1; MAX_BOXES], vec![0]].concat());
    });
}

#[test]
fn lanes_per_backend() {
    isolated(NATIVE, || {
        cap_memory_and_time();
        let mut fixture = Fixture::with(|config| config.event_pool_size = 1);
        fixture.lanes.resize_with(MAX_LANES, || fixture.backend.lane(0).unwrap());
        assert_error(fixture.backend.lane(1), ErrorKind::Limit, &["4096 lanes"]);
        fixture.lanes.pop();
        fixture.backend.lane(1).unwrap();
    });
}

#[test]
fn slow_pending_events_per_lane_and_waits_per_request() {
    isolated(NATIVE, || {
        cap_memory_and_time();
        let fixture = Fixture::default();
        let (source, dest) = (fixture.host(&[1; 8]), fixture.backend.device_buffer(0, 8).unwrap());
        inject("stall=0");
        let events: Vec<_> = (0..MAX_EVENTS).map(|_| fixture.copy_all(0, &source, &dest, &[]).unwrap()).collect();
        assert_error(fixture.copy_all(0, &source, &dest, &[]), ErrorKind::Limit, &["262144 events", "device 0 ("]);
        assert_error(fixture.copy_all(1, &source, &dest, &events[..=MAX_WAITS]), ErrorKind::Limit, &["4096 events"]);
        inject("clear");
        events.into_iter().for_each(|event| event.wait(PATIENCE).unwrap());
        drop((source, dest));
        assert_eq!(fixture.read(0, &fixture.device(0, &[2; 8])), [2; 8]);
    });
}

#[test]
fn a_copy_that_starts_past_device_memory_is_not_taken_for_pageable() {
    isolated(&[], || {
        let fixture = Fixture::default();
        let (host, device, eight) = (fixture.host(&[2; 8]), fixture.device(0, &[1; 100]), [Box3::sized([1, 1, 8])]);
        let request = Request { dest_layout: Layout::Linearized(1 << 40), ..packed(&eight) };
        let copy = RawCopy { source: host.pointer(), dest: device.pointer(), request, after: &[], after_native: &[] };
        // SAFETY: it is refused before anything is copied.
        let refusal = unsafe { fixture.lanes[0].copy_raw(&copy) };
        assert_error(refusal, ErrorKind::InvalidRequest, &["overruns the destination"]);
    });
}

#[test]
fn checking_refuses_overruns_and_overlaps() {
    isolated(&[("CZE_CHECK", "on")], || {
        let fixture = Fixture::default();
        let (small, large) = (fixture.device(0, &[1; 100]), fixture.host(&[2; 8192]));
        let refused = |source: &Buffer, dest: &Buffer, request: Request, parts: &[&str]| {
            let copy =
                RawCopy { source: source.pointer(), dest: dest.pointer(), request, after: &[], after_native: &[] };
            let before = commands();
            // SAFETY: with checking on, none of these reaches the driver.
            assert_error(unsafe { fixture.lanes[0].copy_raw(&copy) }, ErrorKind::InvalidRequest, parts);
            assert_eq!(commands(), before);
        };
        refused(&large, &small, in_place(GRID, &columns(3)), &["destination's allocation of 100 bytes by 1 bytes"]);
        refused(&small, &large, packed(&[Box3::sized([1, 1, 101])]), &["overruns the source"]);
        let eight = [Box3::sized([1, 1, 8])];
        refused(
            &large,
            &small,
            Request { dest_layout: Layout::Linearized(4096), ..packed(&eight) },
            &["overruns the destination"],
        );
        refused(&large, &large, Request { dest_layout: Layout::Linearized(7), ..packed(&eight) }, &["overlaps itself"]);
        refused(&small, &large, in_place(GRID, &[eight[0], eight[0]]), &["overlaps itself"]);
    });
}

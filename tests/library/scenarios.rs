//! Failures from public bug reports, numbered as in `docs/contributing/testing.md`. Number 8 is in `tests/cpp/sycl_bridge.cc`.

use celerity_ze::*;
use copy_check::Place::{Device, Ordinary, Pinned};
use copy_check::{Case, check_on_device};
use std::time::Duration;
use test_support::emulator::{self, commands, count, growth, inject};
use test_support::*;

const BRIEF: Duration = Duration::from_millis(50);

/// A box of bytes, and the cases that pack and unpack it.
fn pack_and_unpack(allocation: [u64; 3], area: Box3) -> [Case; 2] {
    let (strided, packed) = (Layout::Strided(Box3::sized(allocation)), Layout::Linearized(0));
    [(strided, packed), (packed, strided)].map(|(source_layout, dest_layout)| Case {
        source_layout,
        dest_layout,
        boxes: vec![area],
        element_size: 1,
    })
}

#[test]
fn s01_a_column_is_one_command_and_full_rows_are_one_plain_copy() {
    isolated_on(&[KERNEL_AND_NATIVE], || {
        let Fixture { backend, lanes } = Fixture::default();
        // Between pinned buffers, the check itself sends no command.
        let run = |case: &Case| check_on_device(&backend, &lanes, 0, [Pinned, Pinned], case).unwrap();
        for case in pack_and_unpack([1, 4096, 16388], Box3::at([0, 0, 8], [1, 4096, 4])) {
            assert_eq!(growth(commands, || run(&case)), 1);
        }
        for case in pack_and_unpack([1, 100, 16388], Box3::at([0, 3, 0], [1, 64, 16388])) {
            let before = commands();
            assert_eq!((growth(|| count("zeCommandListAppendMemoryCopy"), || run(&case)), commands() - before), (1, 1));
        }
    });
}

#[test]
fn s02_ordinary_memory_gets_neither_regions_nor_kernels() {
    isolated_on(
        &[("ZE_EMULATOR_FAULTS", &["garble-ordinary"]), ("CZE_STRATEGY", &["auto", "region", "kernel"])],
        || {
            let Fixture { backend, lanes } = Fixture::default();
            for case in pack_and_unpack([1, 100, 64], Box3::at([0, 0, 4], [1, 100, 12])) {
                for route in [[Ordinary, Device(0)], [Device(0), Ordinary]] {
                    check_on_device(&backend, &lanes, 0, route, &case).unwrap();
                }
            }
            assert_eq!((count("*ordinary-memory"), backend.counters().staged), (0, 4));
        },
    );
}

/// The pair is not offered, for this reason; a copy goes through the host, on either's lane.
fn assert_not_peers(fixture: &Fixture, reason: &str) {
    assert!(!fixture.backend.are_peers(0, 1).unwrap() && !fixture.backend.are_peers(1, 0).unwrap());
    assert_mentions(fixture.backend.why_not_peers(1, 0).unwrap().unwrap(), &[reason]);
    assert_mentions(&logs::all(), &["are not peers", reason]);
    let across_the_link = growth(
        || count("peer-commands"),
        || {
            for lane in 0..2 {
                let (near, far) = (fixture.device(0, &[1; 64]), fixture.device(1, &[2; 64]));
                fixture.copy_all(lane, &near, &far, &[]).unwrap().wait(PATIENCE).unwrap();
                assert_eq!(fixture.read(1, &far), [1; 64]);
            }
        },
    );
    assert_eq!((across_the_link, fixture.backend.counters().through_host), (0, 2));
}

#[test]
fn s03_without_access_both_ways_devices_are_not_peers() {
    isolated(&[("ZE_EMULATOR_PEERS", "0")], || assert_not_peers(&Fixture::default(), "in either direction"));
    isolated(&[("ZE_EMULATOR_FAULTS", "peer=one-way"), ("CZE_PEERS", "force")], || {
        assert_not_peers(&Fixture::default(), "only from device 0 to device 1");
    });
}

#[test]
fn s03_a_link_that_refuses_a_copy_is_given_up_and_the_copy_goes_through_the_host() {
    for boxes in [vec![Box3::sized(GRID)], columns(16)] {
        isolated(&[], || {
            let fixture = Fixture::default();
            let (near, far) = (fixture.device(0, &[1; GRID_BYTES]), fixture.device(1, &[2; GRID_BYTES]));
            inject("peer=refuse");
            fixture.lanes[0].copy(&near, &far, &in_place(GRID, &boxes), &[]).unwrap().wait(PATIENCE).unwrap();
            assert_eq!(fixture.read(1, &far), [1, if boxes.len() == 1 { 1 } else { 2 }].repeat(GRID_BYTES / 2));
            assert_mentions(
                &logs::all(),
                &["device 0 (", "device 1 (", "through the host from now on", "OUT_OF_DEVICE_MEMORY"],
            );
            assert!(!fixture.backend.are_peers(0, 1).unwrap());
        });
    }
}

#[test]
fn s04_a_link_that_moves_wrong_bytes_is_rejected() {
    let faults = ["peer=silent", "peer=garble-one-way", "peer=garble-push", "peer=garble-large", "peer=compressed"];
    isolated_on(&[("ZE_EMULATOR_FAULTS", &faults)], || assert_not_peers(&Fixture::default(), "wrong bytes"));
    isolated(&[("ZE_EMULATOR_FAULTS", "peer=refuse")], || {
        assert_not_peers(&Fixture::default(), "zeContextMakeMemoryResident");
        assert_eq!(count("peer-commands"), 0, "a call that fails cleanly came first");
    });
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn s04_a_link_that_fails_only_kernels_is_rejected() {
    isolated(&[("ZE_EMULATOR_FAULTS", "peer=garble-kernel")], || assert_not_peers(&Fixture::default(), "wrong bytes"));
}

#[test]
fn s04_a_link_that_loses_the_device_is_rejected() {
    isolated(&[("ZE_EMULATOR_FAULTS", "peer=lose")], || {
        let backend = Backend::new(&Config::default()).unwrap();
        assert_mentions(backend.why_not_peers(0, 1).unwrap().unwrap(), &["is lost"]);
        assert_error(backend.check_errors(), ErrorKind::DeviceLost, &["device 1"]);
    });
}

#[test]
fn s04_links_that_hang_cost_bounded_time_and_give_back_what_they_used() {
    let environment = [
        ("ZE_EMULATOR_FAULTS", "peer=hang"),
        ("ZE_EMULATOR_DEVICES", "8"),
        ("CZE_TIMEOUT_MS", "300"),
        ("CZE_STRATEGY", "region"),
    ];
    isolated(&environment, || {
        let backend = Backend::new(&Config::default()).unwrap();
        for first in [0, 2, 4] {
            assert_mentions(backend.why_not_peers(first, first + 1).unwrap().unwrap(), &["gave up"]);
        }
        assert_mentions(backend.why_not_peers(6, 7).unwrap().unwrap(), &["used up the time"]);
        assert!(count("peer-commands") <= 3);
        inject("clear");
        eventually(|| (count("queued") == 0).then_some(()));
    });
}

#[test]
fn s04_the_check_keeps_nothing_and_the_setting_decides_whether_it_runs() {
    isolated(&[("CZE_STRATEGY", "region")], || {
        let backend = Backend::new(&Config::default()).unwrap();
        assert!(backend.are_peers(0, 1).unwrap() && count("peer-commands") > 0);
        assert_eq!(count("objects") - count("lists"), 1, "only the context stays, and the lists for the first lanes");
    });
    isolated(&[("CZE_PEERS", "off")], || {
        assert_not_peers(&Fixture::default(), "CZE_PEERS=off");
        assert_eq!(count("peer-commands"), 0);
    });
    isolated(&[("CZE_PEERS", "force"), ("ZE_EMULATOR_FAULTS", "peer=silent")], || {
        assert!(Fixture::default().backend.are_peers(0, 1).unwrap());
        assert_eq!(count("peer-commands"), 0);
    });
}

#[test]
fn s05_no_memory_of_the_program_is_made_resident_by_us() {
    isolated(&[], || {
        let fixture = Fixture::default();
        let by_the_check = count("zeContextMakeMemoryResident");
        let [near, far] = [0, 1].map(|device| fixture.backend.device_buffer(device, 1 << 30).unwrap());
        let copy = |_| {
            fixture.lanes[1]
                .copy(&near, &far, &packed(&[Box3::sized([1, 1, 2048])]), &[])
                .unwrap()
                .wait(PATIENCE)
                .unwrap()
        };
        assert_eq!(growth(|| count("peer-commands"), || (0..1000).for_each(copy)), 1000);
        assert_eq!(count("zeContextMakeMemoryResident"), by_the_check);
    });
}

#[test]
fn s06_nothing_crosses_between_drivers() {
    isolated(&[("ZE_EMULATOR_PROFILE", "mixed"), ("ZE_EMULATOR_FAULTS", "garble-ordinary")], || {
        let fixture = Fixture::default();
        let Fixture { backend, lanes } = &fixture;
        assert_eq!(backend.device_count(), 3, "the NPU is no GPU");
        let integrated = (0..3).find(|&device| backend.device_info(device).unwrap().integrated).unwrap();
        let [a, b] = [1, 2].map(|step| (integrated + step) % 3);
        assert!(backend.are_peers(a, b).unwrap());
        assert_mentions(backend.why_not_peers(integrated, a).unwrap().unwrap(), &["different drivers"]);
        for (device, case) in (0..3)
            .flat_map(|device| pack_and_unpack([1, 100, 64], Box3::sized([1, 100, 12])).map(|case| (device, case)))
        {
            check_on_device(backend, lanes, device, [Pinned, Device(device)], &case).unwrap();
            check_on_device(backend, lanes, device, [Device(device), Pinned], &case).unwrap();
        }

        let (host, here, there) =
            (fixture.host(&[0; 8]), fixture.device(integrated, &[1; 8]), fixture.device(a, &[2; 8]));
        assert_error(fixture.copy_all(integrated, &there, &here, &[]), ErrorKind::NoPeerAccess, &["different drivers"]);
        inject("stall=1,stall=2");
        let foreign = [fixture.copy_all(a, &host, &there, &[]).unwrap()];
        assert_error(
            fixture.copy_all(integrated, &host, &here, &foreign),
            ErrorKind::NoPeerAccess,
            &["cannot wait", "different drivers"],
        );
        inject("clear");
    });
}

#[test]
fn s07_an_event_is_not_reset_while_a_stalled_copy_waits_for_it() {
    isolated_on(&[LIST_KINDS], || {
        let fixture = Fixture::with(|config| config.event_pool_size = 2);
        let (source, near, far) = (fixture.host(&[5; 8]), fixture.device(0, &[0; 8]), fixture.device(1, &[0; 8]));
        let (from, to) = (fixture.host(&[1; 8]), fixture.device(0, &[0; 8]));
        inject("stall=0,stall=1");
        let a = fixture.copy_all(0, &source, &near, &[]).unwrap();
        let b = fixture.copy_all(1, &near, &far, std::slice::from_ref(&a)).unwrap();
        inject("clear,stall=1");
        a.wait(PATIENCE).unwrap();
        drop((a, source));
        (0..100).for_each(|_| fixture.copy_all(0, &from, &to, &[]).unwrap().wait(PATIENCE).unwrap());
        assert!(!b.is_complete().unwrap());
        inject("clear");
        b.wait(PATIENCE).unwrap();
        assert_eq!(fixture.read(1, &far), [5; 8]);
    });
}

#[test]
fn s09_a_blocked_append_holds_up_no_other_thread() {
    isolated(&[], || {
        let fixture = Fixture::default();
        let (source, dest) = (fixture.host(&[1; 8]), fixture.device(0, &[0; 8]));
        inject("stall=0");
        let earlier = fixture.copy_all(0, &source, &dest, &[]).unwrap();
        let appends = commands();
        inject("block-appends");
        std::thread::scope(|scope| {
            let submitter = scope.spawn(|| fixture.copy_all(0, &source, &dest, &[]).unwrap());
            eventually(|| (commands() > appends).then_some(()));
            assert!(!earlier.is_complete().unwrap());
            assert_error(earlier.wait(BRIEF), ErrorKind::Timeout, &["host-to-device"]);
            assert_eq!(fixture.backend.pending_requests().unwrap().len(), 1);
            drop(earlier);
            fixture.backend.check_errors().unwrap();
            assert!(!submitter.is_finished());
            inject("clear");
        });
    });
}

#[test]
fn s10_all_boxes_are_readable_at_the_first_poll_that_says_complete() {
    isolated_on(&[LIST_KINDS, KERNEL_AND_NATIVE], || {
        for profiling in [false, true] {
            let fixture = Fixture::with(|config| config.profiling = profiling);
            let (source, mut dest) = (fixture.device(0, &[1; GRID_BYTES]), fixture.host(&[0; GRID_BYTES]));
            inject("stall=0");
            let event = fixture.lanes[0].copy(&source, &dest, &in_place(GRID, &columns(3)), &[]).unwrap();
            inject("clear,late-host-writes,newest-first");
            eventually(|| event.is_complete().unwrap().then_some(()));
            assert_eq!(dest.bytes().unwrap(), [[1, 0, 1, 0, 1].as_slice(), &[0; 27]].concat().repeat(4));
        }
    });
}

fn ten_stalled_copies(fixture: &Fixture) -> ([Buffer; 2], Vec<Event>) {
    let [source, dest] = [fixture.host(&[1; 64]), fixture.device(0, &[0; 64])];
    inject("stall=0");
    let events = (0..10).map(|_| fixture.copy_all(0, &source, &dest, &[]).unwrap()).collect();
    ([source, dest], events)
}

#[test]
fn s11_a_lost_device_is_a_lasting_error_and_the_others_go_on() {
    for (fault, call) in [("lose=0", "ze"), ("lose-silently=0", "zeDeviceGetStatus")] {
        isolated(&[], || {
            let fixture = Fixture::default();
            let ([source, dest], events) = ten_stalled_copies(&fixture);
            inject(fault);
            let parts = ["device 0 (", "is lost", call, "ZE_RESULT_ERROR_DEVICE_LOST"];
            assert_error(events[9].wait(Duration::MAX), ErrorKind::DeviceLost, &parts);
            for event in &events {
                assert_error(event.is_complete(), ErrorKind::DeviceLost, &parts);
                assert_error(fixture.backend.check_errors(), ErrorKind::DeviceLost, &parts);
            }
            assert_error(fixture.copy_all(0, &source, &dest, &[]), ErrorKind::DeviceLost, &parts);
            assert_eq!(fixture.read(1, &fixture.device(1, &[4; 8])), [4; 8]);
        });
    }
}

#[test]
fn s11_checking_for_errors_alone_finds_a_silent_loss() {
    isolated(&[], || {
        let fixture = Fixture::default();
        fixture.backend.check_errors().unwrap();
        inject("lose-silently=1");
        assert_error::<()>(
            Err(eventually(|| fixture.backend.check_errors().err())),
            ErrorKind::DeviceLost,
            &["device 1 (", "zeDeviceGetStatus"],
        );
    });
}

/// What a stuck command still uses cannot be destroyed, so the emulator sees leaks, but it must see no misuse.
fn leaks_without_misuse(body: impl FnOnce()) {
    if let Some(output) = try_isolated(&[("CZE_TIMEOUT_MS", "500"), ("CZE_STRATEGY", "region")], body) {
        assert!(output.contains("LEAK") && !output.contains("MISUSE"), "{output}");
    }
}

#[test]
fn s11_a_copy_that_waits_for_a_lost_device_fails_too() {
    leaks_without_misuse(|| {
        let fixture = Fixture::default();
        let (source, dest) = (fixture.host(&[1; 8]), fixture.device(1, &[0; 8]));
        let (_buffers, events) = ten_stalled_copies(&fixture);
        fixture.copy_all(1, &source, &dest, &events[9..]).unwrap();
        let behind = fixture.copy_all(1, &source, &dest, &[]).unwrap();
        inject("lose-silently=0");
        assert_error(
            behind.wait(Duration::MAX),
            ErrorKind::DeviceLost,
            &["a lane of device 1", "device 0 (", "is lost"],
        );
    });
}

#[test]
fn s11_a_lane_that_is_stuck_for_good_does_not_keep_later_ones_from_waiting() {
    leaks_without_misuse(|| {
        let mut fixture = Fixture::default();
        let (source, dest) = (fixture.host(&[1; 8]), fixture.device(1, &[0; 8]));
        let (_buffers, events) = ten_stalled_copies(&fixture);
        let blocked = fixture.lanes[1].copy(&source, &dest, &packed(&[]), &events[9..]).unwrap();
        inject("lose-silently=0");
        blocked.wait(Duration::MAX).unwrap_err();
        fixture.lanes[1] = fixture.backend.lane(1).unwrap();

        inject("stall=1");
        let event = fixture.copy_all(1, &source, &dest, &[]).unwrap();
        let polls = count("zeEventQueryStatus");
        std::thread::scope(|scope| {
            scope.spawn(|| {
                eventually(|| (count("zeEventQueryStatus") > polls + 100).then_some(()));
                inject("clear");
            });
            fixture.lanes.pop();
            assert!(event.is_complete().unwrap());
        });
    });
}

#[test]
fn s11_a_copy_that_hangs_without_an_error_can_be_named() {
    leaks_without_misuse(|| {
        let fixture = Fixture::default();
        let (_buffers, events) = ten_stalled_copies(&fixture);
        assert_error(
            events[3].wait(BRIEF),
            ErrorKind::Timeout,
            &["device 0 (", "host-to-device", "64 bytes", "pending for"],
        );
        fixture.backend.check_errors().unwrap();
        let [stuck] = &fixture.backend.pending_requests().unwrap()[..] else { panic!("one lane is stuck") };
        assert_eq!(
            (stuck.device, stuck.summary.direction, stuck.summary.shape.bytes),
            (0, Direction::HostToDevice, 64)
        );
        assert!(stuck.age >= BRIEF / 2);
    });
}

#[test]
fn s12_devices_match_by_handle_and_engines_by_flags() {
    let machine = [("ZE_EMULATOR_PROFILE", "max-1550"), ("ZE_EMULATOR_FAULTS", "copy-group-first")];
    let layouts = [("FLAT", "4", "0,1,2,3", 4, 1), ("FLAT", "4", "1,3", 2, 1), ("COMPOSITE", "2", "0,1", 2, 2)];
    for (hierarchy, devices, mask, expected, tiles) in layouts {
        let layout =
            [("ZE_FLAT_DEVICE_HIERARCHY", hierarchy), ("ZE_EMULATOR_DEVICES", devices), ("ZE_AFFINITY_MASK", mask)];
        isolated(&[&machine[..], &layout].concat(), || {
            let all = Fixture::default().backend;
            assert_eq!((all.device_count(), all.device_info(0).unwrap().tiles), (expected, tiles));
            let reversed: Vec<_> = (0..expected).rev().map(|device| all.native_device(device).unwrap()).collect();
            // SAFETY: `all` outlives this backend.
            let backend = unsafe { Backend::adopt(&Config::default(), &reversed) }.unwrap();
            let lanes: Vec<_> = (0..expected).map(|device| backend.lane(device).unwrap()).collect();
            for (device, case) in (0..expected).zip(pack_and_unpack([1, 9, 9], Box3::sized([1, 9, 2])).iter().cycle()) {
                assert_eq!(
                    backend.device_info(device).unwrap().uuid,
                    all.device_info(expected - 1 - device).unwrap().uuid
                );
                assert_eq!(backend.why_no_kernel(device).unwrap().is_none(), has_kernels());
                check_on_device(&backend, &lanes, device, [Device(device), Device(0)], case).unwrap();
            }
        });
    }
}

#[test]
fn s12_the_tiles_of_a_composite_card_can_be_adopted() {
    isolated(&[("ZE_EMULATOR_PROFILE", "max-1550"), ("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE")], || {
        let all = Fixture::default().backend;
        let card = all.native_device(1).unwrap();
        let (mut count, mut tiles) = (2, [ze_device_handle_t(0); 2]);
        // SAFETY: the array has room for `count`, and `all` outlives the new backend.
        let backend = unsafe {
            (crate::bare::api().zeDeviceGetSubDevices)(card.device, &mut count, tiles.as_mut_ptr());
            Backend::adopt(&Config::default(), &tiles.map(|device| NativeDevice { device, ..card })).unwrap()
        };
        assert_eq!((backend.device_info(1).unwrap().memory_bytes, backend.are_peers(0, 1).unwrap()), (64 << 30, true));
    });
}

#[test]
fn s13_each_cause_of_a_failed_start_has_its_own_message() {
    give_up_root_powers();
    let [readable, unreadable, missing] = [Some(0o666), Some(0), None].map(FakeMachine::with_render_node);
    let no_driver = ("ZE_EMULATOR_FAULTS", "teardown");
    let causes: [(Environment, _, &[&str]); 6] = [
        (&[("CZE_LOADER", "libze_absent.so.1")], ErrorKind::NoLoader, &["libze_absent.so.1", "install it"]),
        (&[no_driver, ("CZE_SYSROOT", readable.root())], ErrorKind::NoDriver, &["UNINITIALIZED", "driver"]),
        (&[no_driver, ("CZE_SYSROOT", unreadable.root())], ErrorKind::NoPermission, &["renderD128", "join the group"]),
        (&[no_driver, ("CZE_SYSROOT", missing.root())], ErrorKind::NoDevice, &["renderD128 is missing", "container"]),
        (
            &[("ZE_AFFINITY_MASK", "7"), ("CZE_SYSROOT", readable.root())],
            ErrorKind::NoDevice,
            &["ZE_AFFINITY_MASK=7", "unset it"],
        ),
        (
            &[("ZE_EMULATOR_DEVICES", "0"), ("CZE_SYSROOT", readable.root())],
            ErrorKind::NoDevice,
            &["no driver lists a GPU"],
        ),
    ];
    for (environment, kind, parts) in causes {
        isolated(environment, || drop(assert_error(Backend::new(&Config::default()), kind, parts)));
    }
}

#[test]
fn s13_the_versioned_loader_name_and_zeinit_alone_are_enough() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(emulator::path(), folder.path().join("libze_loader.so.1")).unwrap();
    let path = folder.path().to_str().unwrap();
    isolated(
        &[
            ("CZE_LOADER", ""),
            ("LD_LIBRARY_PATH", path),
            ("ZE_EMULATOR_PROFILE", "old-driver"),
            ("CZE_STRATEGY", "region"),
        ],
        || {
            assert_eq!(Fixture::default().backend.device_count(), 2);
        },
    );
}

#[test]
fn s14_device_time_survives_a_wrap() {
    const TICK: u64 = 52;
    let cases = [
        ("arc-a770", "clock=0xFFFFFF00:0x200", 1, 26_624),
        ("arc-b580", "clock=0xFFFFFFFFFFFFFF00:0x200", 1, 26_624),
        ("arc-b580", "clock=0:0x100000000", 1, TICK << 32),
        // The first box ends at 0xFFFFFFA0, and the last starts at 0x40.
        ("arc-a770", "clock=0xFFFFFF00:0xA0", 2, 3 * 0xA0 * TICK),
        ("old-driver", "clock=0xFFFFFF00:0xA0,newest-first", 5, 3 * 0xA0 * TICK),
        ("arc-a770", "clock=5:5", 0, 0),
    ];
    for (profile, clock, boxes, nanoseconds) in cases {
        isolated(&[("ZE_EMULATOR_PROFILE", profile), ("CZE_STRATEGY", "region")], || {
            let fixture = Fixture::with(|config| config.profiling = true);
            let (source, dest) = (fixture.device(0, &[1; GRID_BYTES]), fixture.device(0, &[0; GRID_BYTES]));
            inject("stall=0");
            let event = fixture.lanes[0].copy(&source, &dest, &in_place(GRID, &columns(boxes)), &[]).unwrap();
            assert_error(event.device_time(), ErrorKind::Unavailable, &["until it is complete"]);
            inject(&format!("clear,{clock}"));
            event.wait(PATIENCE).unwrap();
            // The driver states whole ticks per second, which is off by a part in 10^8.
            let measured = event.device_time().unwrap().unwrap().as_nanos() as u64;
            assert!(measured.abs_diff(nanoseconds) <= nanoseconds / 10_000_000, "{measured} ns, not {nanoseconds}");
        });
    }
}

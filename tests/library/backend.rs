//! Devices, adoption, memory, counters and the order of destruction.

use celerity_ze::*;
use test_support::emulator::{count, inject};
use test_support::*;

#[test]
fn a_device_has_its_name_memory_engines_and_limits() {
    isolated(&[("ZE_EMULATOR_PROFILE", "max-1550"), ("ZE_EMULATOR_DEVICES", "3")], || {
        let backend = Fixture::default().backend;
        let info = backend.device_info(2).unwrap();
        assert_mentions(&info.name, &["Max 1550", "emulated"]);
        assert_eq!((info.memory_bytes, info.max_allocation_bytes), (64 << 30, 60 << 30));
        assert_eq!(
            (info.compute_engines, info.copy_engines, info.max_group_size, info.in_order_lists),
            (1, 8, 1024, true)
        );
        assert_ne!(info.uuid, backend.device_info(0).unwrap().uuid);
        assert_error(backend.device_info(3), ErrorKind::InvalidArgument, &["no device 3", "has 3"]);
        assert_error(backend.lane(3), ErrorKind::InvalidArgument, &["no device 3"]);
    });
}

#[test]
fn adopted_contexts_are_used_and_never_destroyed() {
    isolated(&[], || {
        let (lender, other) = (Fixture::default(), Fixture::default());
        let native = lender.backend.native_device(1).unwrap();
        let (contexts, foreign) = (count("zeContextCreate"), other.backend.native_device(0).unwrap().context);
        {
            // SAFETY: both lenders outlive this block.
            let (backend, lane) = unsafe {
                let backend = Backend::adopt(&Config::default(), &[native]).unwrap();
                (backend.clone(), backend.lane_in_context(0, foreign).unwrap())
            };
            assert_eq!((backend.device_count(), backend.native_device(0).unwrap()), (1, native));
            assert_eq!(backend.why_no_kernel(0).unwrap().is_none(), has_kernels());
            let borrowed = Fixture { backend, lanes: vec![lane] };
            let (source, dest) = (borrowed.device(0, &[3; GRID_BYTES]), borrowed.device(0, &[0; GRID_BYTES]));
            borrowed.lanes[0].copy(&source, &dest, &in_place(GRID, &columns(16)), &[]).unwrap();
            assert_eq!(borrowed.read(0, &dest), [3, 0].repeat(GRID_BYTES / 2));
        }
        assert_eq!((count("zeContextCreate"), count("zeContextDestroy")), (contexts, 0));
    });
}

#[test]
fn adopting_what_is_not_a_device_is_refused() {
    isolated(&[], || {
        let lender = Fixture::default();
        let good = lender.backend.native_device(0).unwrap();
        // SAFETY: the context is the lender's, and device handles are only compared.
        let adopt = |devices: &[NativeDevice]| unsafe { Backend::adopt(&Config::default(), devices) };
        assert_error(
            adopt(&[good, NativeDevice { device: ze_device_handle_t(8), ..good }]),
            ErrorKind::InvalidArgument,
            &["native device 1", "not a GPU"],
        );
        assert_error(adopt(&[good, good]), ErrorKind::InvalidArgument, &["twice"]);
        assert_error(adopt(&[]), ErrorKind::InvalidArgument, &["empty"]);
    });
}

#[test]
fn allocation_errors_name_the_call_the_result_and_the_device() {
    isolated(&[], || {
        let backend = Fixture::default().backend;
        backend.alloc_device(1, 2 << 30, 0).unwrap();
        let parts = ["zeMemAllocDevice", "ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY", "device 1 (Intel"];
        assert_error(backend.alloc_device(1, 15 << 30, 0), ErrorKind::OutOfMemory, &parts);
        assert_error(backend.alloc_host(0, 0), ErrorKind::InvalidArgument, &["size"]);
        assert_error(backend.alloc_host(8, 3), ErrorKind::InvalidArgument, &["power of two"]);
        let aligned = backend.alloc_device(0, 10, 1 << 16).unwrap();
        assert_eq!(aligned as usize % (1 << 16), 0);
        // SAFETY: nothing uses it.
        let [first, second] = [(); 2].map(|()| unsafe { backend.free(aligned) });
        first.unwrap();
        assert_error(second, ErrorKind::InvalidArgument, &["already freed"]);
        // Left for the backend to free, or the emulator reports a leak.
        backend.alloc_host(8, 0).unwrap();
    });
}

#[test]
fn buffers_refuse_what_would_be_unsafe() {
    isolated(&[], || {
        let (fixture, other) = (Fixture::default(), Fixture::default());
        let (mut device, mut host) = (fixture.device(0, &[1; 8]), fixture.host(&[0; 8]));
        assert_error(device.bytes(), ErrorKind::InvalidArgument, &["device buffer"]);
        assert_error(
            fixture.copy_all(0, &fixture.host(&[0; 9]), &device, &[]),
            ErrorKind::InvalidRequest,
            &["byte 9 of the destination"],
        );
        assert_error(other.copy_all(0, &device, &host, &[]), ErrorKind::InvalidRequest, &["another backend"]);
        inject("stall=0");
        let event = fixture.copy_all(0, &device, &host, &[]).unwrap();
        assert_error(host.bytes(), ErrorKind::Timeout, &["device-to-host"]);
        inject("clear");
        event.wait(PATIENCE).unwrap();
        assert_eq!(host.bytes().unwrap(), [1; 8]);
    });
}

#[test]
fn counters_tell_directions_strategies_and_fallbacks() {
    isolated(&[("ZE_EMULATOR_FAULTS", "no-compiler")], || {
        let fixture = Fixture::default();
        assert_eq!(fixture.backend.counters().commands, 0, "the start-up checks do not count");
        let (near, far) = (fixture.device(0, &[1; GRID_BYTES]), fixture.device(1, &[0; GRID_BYTES]));
        log::set_max_level(log::LevelFilter::Debug);
        fixture.lanes[0].copy(&near, &far, &in_place(GRID, &columns(3)), &[]).unwrap();
        fixture.lanes[0].copy(&near, &far, &packed(&[]), &[]).unwrap();
        let counters = fixture.backend.counters();
        assert_eq!(counters.requests[Direction::HostToDevice as usize], [2, 0, 0, 0]);
        assert_eq!(counters.bytes[Direction::BetweenDevices as usize], [0, 12, 0, 0]);
        assert_eq!(
            (counters.commands, counters.runs, counters.peak_events, counters.fallbacks),
            (5, 14, 128, [0, 1, 0, 0])
        );
        assert_mentions(
            &logs::all(),
            &["device-to-peer copy of 12 bytes in 3 box(es) and 12 run(s), strategy region, 3 command(s)"],
        );
    });
}

#[test]
fn statistics_are_printed_at_exit_only_on_request() {
    for (value, printed) in [("1", true), ("", false)] {
        let output = try_isolated(&[("CZE_STATS", value)], || drop(Fixture::default().device(0, &[0; 77])));
        if let Some(output) = output {
            let words = output.split_whitespace().collect::<Vec<_>>().join(" ");
            assert_eq!(
                words.contains("host-to-device plain 1 77 commands: 1 (row by row: 1); peak events: 64"),
                printed,
                "{output}"
            );
        }
    }
}

#[test]
fn a_lane_that_is_closed_while_stuck_is_cleaned_up_later() {
    isolated(&[("CZE_TIMEOUT_MS", "20"), ("CZE_PEERS", "off"), ("CZE_STRATEGY", "region")], || {
        let mut fixture = Fixture::default();
        let (source, dest) = (fixture.host(&[1; 8]), fixture.device(1, &[0; 8]));
        inject("stall=1");
        let event = fixture.copy_all(1, &source, &dest, &[]).unwrap();
        let pools = count("zeEventPoolDestroy");
        fixture.lanes.pop();
        assert_eq!(count("zeEventPoolDestroy"), pools);
        assert_mentions(
            &logs::all(),
            &["WARN: a lane was closed with copies pending", "host-to-device copy of 8 bytes"],
        );
        eventually(|| {
            fixture.backend.check_errors().ok().filter(|()| logs::all().contains("WARN: a lane may be stuck"))
        });
        inject("clear");
        event.wait(PATIENCE).unwrap();
        drop((event, source, dest));
        eventually(|| fixture.backend.lane(0).ok().filter(|_| count("zeEventPoolDestroy") > pools));
    });
}

/// Intel's driver never gives back all of a list's memory.
#[test]
fn lanes_that_come_and_go_reuse_their_lists() {
    isolated_on(&[LIST_KINDS], || {
        let fixture = Fixture::default();
        let ([near, far], host) =
            ([1, 0].map(|value| fixture.device(0, &[value; GRID_BYTES])), fixture.host(&[2; GRID_BYTES]));
        let use_a_lane = |_| {
            let lane = fixture.backend.lane(0).unwrap();
            for source in [&host, &near] {
                lane.copy(source, &far, &packed(&[Box3::sized([1, 1, 128])]), &[]).unwrap();
            }
        };
        use_a_lane(0);
        assert_eq!(emulator::growth(|| count("zeCommandListCreateImmediate"), || (0..50).for_each(use_a_lane)), 0);
        assert_eq!(fixture.read(0, &far), [1; GRID_BYTES]);
    });
}

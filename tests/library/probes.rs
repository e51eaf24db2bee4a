//! Every method is probed before it is used, and what a probe has found is obeyed.

use celerity_ze::*;
use copy_check::Place::{Device, Ordinary, Pinned};
use copy_check::{Case, check_on_device};
use test_support::emulator::{commands, count, growth, inject};
use test_support::*;

const DIRECTIONS: [&str; 4] = ["within", "to-host", "from-host", "host-to-host"];

/// One run, narrow rows and wide rows, on every route. Between them they would take each method.
fn copy_everything(Fixture { backend, lanes }: &Fixture) {
    let layout = Layout::Strided(Box3::sized([1, 64, 1200]));
    for area in [Box3::sized([1, 60, 1200]), Box3::at([0, 0, 3], [1, 64, 4]), Box3::at([0, 1, 4], [1, 8, 1024])] {
        let case = Case { source_layout: layout, dest_layout: layout, boxes: vec![area], element_size: 1 };
        let places = [Device(0), Pinned, Ordinary];
        for route in places
            .iter()
            .flat_map(|&from| places.map(|to| [from, to]))
            .chain([[Device(0), Device(1)], [Device(1), Device(0)]])
        {
            check_on_device(backend, lanes, 0, route, &case).unwrap();
        }
    }
}

fn garble_each_direction(engine: &str, strategy: &str) {
    for direction in DIRECTIONS {
        let fault = format!("garble={engine}:{strategy}:{direction}");
        // The second set-up asks for the very method, as far as that leaves another.
        let forced = if strategy == "plain" {
            vec![("CZE_STRATEGY", "rows")]
        } else {
            vec![("CZE_ENGINE", engine), ("CZE_STRATEGY", strategy)]
        };
        for wishes in [&[], &forced[..]] {
            isolated(&[&[("ZE_EMULATOR_FAULTS", &*fault)], wishes].concat(), || {
                let fixture = Fixture::default();
                copy_everything(&fixture);
                fixture.backend.check_device(0).unwrap();
                assert_mentions(&fixture.backend.findings()[0].text, &["device 0 (", "wrong bytes", "cze report"]);
            });
        }
    }
}

#[test]
fn a_native_method_that_gives_wrong_bytes_is_never_chosen() {
    for (engine, strategy) in [("compute", "plain"), ("compute", "region"), ("copy", "plain"), ("copy", "region")] {
        garble_each_direction(engine, strategy);
    }
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn nor_is_a_kernel_that_is_wrong_in_one_direction() {
    garble_each_direction("compute", "kernel");
}

#[test]
fn with_no_safe_method_left_the_device_fails_its_check_and_copies_nothing_that_way() {
    isolated(&[("ZE_EMULATOR_FAULTS", "garble=compute:plain:within,garble=copy:plain:within")], || {
        let fixture = Fixture::default();
        assert_error(fixture.backend.check_device(0), ErrorKind::Driver, &["wrong bytes"]);
        let [source, dest] = [1, 0].map(|value| fixture.device(0, &[value; 64]));
        assert_error(fixture.copy_all(0, &source, &dest, &[]), ErrorKind::Driver, &["failed the probe", "cze doctor"]);
        assert_eq!(fixture.read(0, &dest), [0; 64]);
    });
}

#[test]
fn a_gpu_that_was_full_at_first_use_gets_its_kernel_and_its_peers_later() {
    isolated(&[("ZE_EMULATOR_FAULTS", "no-device-memory")], || {
        let fixture = Fixture::default();
        assert!(!fixture.backend.are_peers(0, 1).unwrap());
        inject("clear");
        assert!(fixture.backend.are_peers(0, 1).unwrap());
        assert_eq!(
            (fixture.backend.why_no_kernel(0).unwrap().is_none(), fixture.backend.findings()),
            (has_kernels(), vec![])
        );
        copy_everything(&fixture);
    });
}

#[test]
fn no_probe_runs_within_a_copy_even_while_there_is_no_verdict() {
    isolated(&[], || {
        // The lender's memory is there before the other backend finds the GPUs full.
        let lender = Fixture::default();
        let ([near, far], boxes) =
            ([0, 1].map(|device| lender.device(device, &[1 + device as u8; 64])), [Box3::sized([1, 1, 64])]);
        inject("no-device-memory");
        let natives = [0, 1].map(|device| lender.backend.native_device(device).unwrap());
        // SAFETY: the lender outlives the backend.
        let lane = unsafe { Backend::adopt(&Config::default(), &natives) }.unwrap().lane(0).unwrap();
        inject("clear");
        let copy = RawCopy {
            source: far.pointer(),
            dest: near.pointer(),
            request: packed(&boxes),
            after: &[],
            after_native: &[],
        };
        let allocations = count("zeMemAllocDevice");
        // SAFETY: both buffers have that size, and the copy is waited for.
        let sent = growth(commands, || unsafe { lane.copy_raw(&copy) }.unwrap().wait(PATIENCE).unwrap());
        assert_eq!((sent, count("zeMemAllocDevice"), lender.read(0, &near)), (2, allocations, vec![2; 64]));
    });
}

#[test]
fn a_copy_engine_that_is_switched_off_for_sycl_gets_neither_a_probe_nor_a_copy() {
    let switches = [
        ("UR_L0_USE_COPY_ENGINE", "0"),
        ("SYCL_PI_LEVEL_ZERO_USE_COPY_ENGINE", "0"),
        ("UR_L0_USE_COPY_ENGINE_FOR_IN_ORDER_QUEUE", "0"),
        ("UR_L0_V2_FORCE_DISABLE_COPY_OFFLOAD", "1"),
    ];
    let garbled = DIRECTIONS.map(|direction| format!("garble=copy:plain:{direction}")).join(",");
    for switch in switches {
        isolated(&[switch, ("ZE_EMULATOR_FAULTS", &garbled)], || {
            let fixture = Fixture::default();
            copy_everything(&fixture);
            assert_eq!(
                (fixture.backend.counters().engines[Engine::Copy as usize], fixture.backend.findings()),
                (0, vec![])
            );
        });
    }
}

#[test]
fn an_unknown_gpu_or_driver_build_takes_every_precaution() {
    for (profile, flushes) in [("arc-a770", false), ("arc-b580", false), ("arc-a770-26.01", true), ("unknown", true)] {
        isolated(&[(PROFILES.0, profile)], || assert_eq!(may_need_a_flush(), flushes));
    }
}

/// Whether the library reckons with writes in the cache, where kernels signal counter-based events.
pub fn may_need_a_flush() -> bool {
    let fixture = Fixture::default();
    let (device, host, boxes) = (fixture.device(0, &[1; 64]), fixture.host(&[0; 64]), [Box3::sized([1, 1, 64])]);
    let upload = RawCopy {
        source: host.pointer(),
        dest: device.pointer(),
        request: packed(&boxes),
        after: &[],
        after_native: &[],
    };
    // The caller's queue would not flush, so it is handed nothing then.
    fixture.lanes[0].offer(&upload, Flags::UNFLUSHED).unwrap().is_none()
}

#[test]
fn an_overrun_of_pinned_memory_and_a_copy_that_overlaps_itself_are_refused_by_default() {
    isolated(&[], || {
        let fixture = Fixture::default();
        let (device, mut pinned) = (fixture.device(0, &[1; 4 * 4096]), fixture.host(&[2; 3 * 4096]));
        let (rows, run) = ([Box3::sized([1, 4, 64])], [Box3::sized([1, 1, 64])]);
        let overrun = RawCopy {
            source: device.pointer(),
            dest: pinned.pointer(),
            request: in_place([1, 4, 4096], &rows),
            after: &[],
            after_native: &[],
        };
        let overlap = RawCopy { source: pinned.pointer().wrapping_byte_add(63), request: packed(&run), ..overrun };
        for (copy, cause) in [(overrun, "overruns the destination's allocation"), (overlap, "overlaps itself")] {
            // SAFETY: the lane must refuse both.
            assert_error(unsafe { fixture.lanes[0].copy_raw(&copy) }, ErrorKind::InvalidRequest, &[cause]);
        }
        assert_eq!(pinned.bytes().unwrap(), [2; 3 * 4096]);
    });
}

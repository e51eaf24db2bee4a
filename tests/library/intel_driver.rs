//! Intel's real driver in capture mode, where it checks and encodes every call but runs nothing. These tests show that
//! it accepts our calls and compiles our kernel, and nothing about the bytes.

use celerity_ze::*;
use test_support::*;

fn in_capture_mode(settings: Environment, body: impl FnOnce()) {
    let Some(driver) = needs("TEST_INTEL_DRIVER") else { return };
    let folder = tempfile::tempdir().unwrap();
    let capture = [
        ("ZE_ENABLE_ALT_DRIVERS", driver.as_str()),
        ("NEOReadDebugKeys", "1"),
        ("SetCommandStreamReceiver", "1"),
        ("ProductFamilyOverride", "tgllp"),
        ("AUBDumpSubCaptureMode", "2"),
        ("CZE_TIMEOUT_MS", "100"),
        ("TEST_FOLDER", folder.path().to_str().unwrap()),
    ];
    isolated(&[&capture, settings].concat(), || {
        // The driver writes its capture file into the working directory.
        std::env::set_current_dir(std::env::var("TEST_FOLDER").unwrap()).unwrap();
        body();
    });
}

#[test]
fn it_accepts_every_call_and_builds_the_kernel() {
    for (strategy, profiling) in [
        (Strategy::Kernel, false),
        (Strategy::Kernel, true),
        (Strategy::Region, false),
        (Strategy::Region, true),
        (Strategy::Rows, false),
    ] {
        in_capture_mode(&[("CZE_STRATEGY", strategy.name()), ("CZE_CHECK", "1")], || {
            let Fixture { backend, lanes } =
                Fixture::with(|config| (config.profiling, config.event_pool_size) = (profiling, 2));
            let other_lane = backend.lane(0).unwrap();
            assert!(!backend.device_info(0).unwrap().name.contains("emulated"));
            let (host, device) = (backend.host_buffer(4096).unwrap(), backend.device_buffer(0, 4096).unwrap());
            let shapes = [vec![], vec![Box3::sized([1, 1, 9])], columns(2), columns(9), vec![Box3::sized([3, 2, 5])]];
            for (boxes, (source, dest)) in
                shapes.iter().flat_map(|boxes| [(boxes, (&host, &device)), (boxes, (&device, &host))])
            {
                let request = in_place([4, GRID[1], GRID[2]], boxes);
                let first = [lanes[0].copy(source, dest, &request, &[]).unwrap()];
                let second = other_lane.copy(source, dest, &request, &first).unwrap();
                assert!(!second.is_complete().unwrap());
                // In this mode a wait succeeds at once.
                first[0].wait(PATIENCE).and(second.wait(PATIENCE)).unwrap();
                backend.check_errors().unwrap();
            }
            let counters = backend.counters();
            assert!(counters.requests[Direction::DeviceToHost as usize][strategy as usize] >= 6, "{counters}");
            drop((host, device, lanes, other_lane, backend));
            assert!(!logs::all().contains("WARN"), "{}", logs::all());
        });
    }
}

#[test]
fn a_kernel_that_cannot_prove_itself_there_is_not_used() {
    in_capture_mode(&[], || {
        let backend = Backend::new(&Config::default()).unwrap();
        assert_mentions(backend.why_no_kernel(0).unwrap().unwrap(), &["wrong bytes"]);
    });
}

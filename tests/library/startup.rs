//! Start-up follows use, and one bad device or driver costs the others nothing.

use celerity_ze::*;
use test_support::emulator::{count, inject};
use test_support::*;

#[test]
fn s20_only_the_devices_and_pairs_in_use_cost_anything() {
    isolated(&[("ZE_EMULATOR_PROFILE", "max-1550"), ("ZE_EMULATOR_DEVICES", "12")], || {
        let backend = Backend::new(&Config::default()).unwrap();
        let work = || ["zeModuleCreate", "zeMemAlloc*", "zeCommandList*", "zeDeviceCanAccessPeer"].map(count);
        assert_eq!(work(), [0; 4]);
        let _first = backend.lane(7).unwrap();
        assert_eq!((count("zeModuleCreate"), count("zeDeviceCanAccessPeer")), (1, 0));
        let _second = backend.lane(3).unwrap();
        assert_eq!((count("compilations"), count("zeDeviceCanAccessPeer")), (2 - u64::from(has_kernels()), 2));
        let so_far = work();
        assert!(backend.are_peers(3, 7).unwrap());
        assert_eq!(work(), so_far);
    });
}

#[test]
fn s21_a_wedged_device_costs_the_healthy_pairs_nothing() {
    isolated(&[("ZE_EMULATOR_DEVICES", "6"), ("ZE_EMULATOR_FAULTS", "stall=0"), ("CZE_TIMEOUT_MS", "1000")], || {
        let backend = Fixture::default().backend;
        for (a, b) in (0..6).flat_map(|a| (a + 1..6).map(move |b| (a, b))) {
            assert_eq!(
                backend.why_not_peers(a, b).unwrap().map(|why| why.contains("device 0 fails a plain copy")),
                (a == 0).then_some(true)
            );
        }
        assert_error(backend.check_device(0), ErrorKind::Timeout, &[]);
        let faults: Vec<_> = backend.findings().into_iter().filter(|finding| finding.is_fault).collect();
        assert_eq!((faults.len(), count("queued")), (1, 1), "{faults:?}");
        inject("clear");
    });
}

#[test]
fn a_link_that_hangs_leaves_the_compute_engines_free() {
    isolated(&[("ZE_EMULATOR_FAULTS", "peer=hang"), ("CZE_TIMEOUT_MS", "500")], || {
        let fixture = Fixture::default();
        assert_mentions(fixture.backend.why_not_peers(0, 1).unwrap().unwrap(), &["gave up"]);
        assert_eq!(count("queued"), 1, "nothing waits behind the one command");
        for device in [0, 1] {
            assert_eq!(fixture.read(device, &fixture.device(device, &[9; 8])), [9; 8]);
        }
        assert_eq!(fixture.backend.counters().engines, [2, 2], "device 1 avoids its stuck copy engine");
        inject("clear");
    });
}

#[test]
fn a_driver_that_cannot_list_its_devices_does_not_hide_the_others() {
    isolated(&[("ZE_EMULATOR_PROFILE", "mixed"), ("ZE_EMULATOR_FAULTS", "broken-driver=0")], || {
        let backend = Backend::new(&Config::default()).unwrap();
        assert_eq!(backend.device_count(), 2);
        assert_mentions(&backend.findings()[0].text, &["cannot list its devices", "zeDeviceGet"]);
    });
}

#[test]
fn safe_code_cannot_choose_the_library_that_is_run() {
    isolated(&[("CZE_LOADER", "")], || {
        let mut config = Config::default();
        config.settings.insert(Settings::default()).loader = emulator::path().into();
        assert_error(Backend::new(&config), ErrorKind::InvalidSetting, &["open_loader"]);
        assert!(!std::fs::read_to_string("/proc/self/maps").unwrap().contains("libze_emulator"));
        // SAFETY: the emulator can stand in for a loader.
        unsafe { open_loader(emulator::path().as_os_str()) }.unwrap();
        assert_eq!(Backend::new(&config).unwrap().device_count(), 2);
    });
}

#[test]
fn a_long_kernel_during_a_probe_costs_no_pair_anything_for_good() {
    isolated(&[("ZE_EMULATOR_DEVICES", "3"), ("CZE_TIMEOUT_MS", "500")], || {
        let backend = Backend::new(&Config::default()).unwrap();
        backend.lane(0).unwrap();
        emulator::inject("busy=0");
        backend.lane(1).unwrap();
        assert!(!backend.are_peers(0, 1).unwrap() && backend.findings().len() == 1);
        emulator::inject("clear");
        eventually(|| (emulator::count("queued") == 0).then_some(()));
        assert_eq!([[0, 1], [0, 2], [1, 2]].map(|[a, b]| backend.are_peers(a, b).unwrap()), [true; 3]);
        assert_eq!(backend.findings(), []);
    });
}

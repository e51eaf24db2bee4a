//! Runs `cze` as a user would, on the emulator.

use serde_json::Value;
use std::process::Command;
use test_support::*;

/// The exit code and standard output. The emulator must have nothing to report.
fn cze(arguments: &str, environment: Environment) -> (i32, String) {
    let output =
        configure(Command::new(env!("CARGO_BIN_EXE_cze")).args(arguments.split(' ')), environment).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(!errors.contains("MISUSE") && !errors.contains("LEAK") && !errors.contains("panicked"), "{errors}");
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

fn json(arguments: &str, environment: Environment) -> (i32, Value) {
    let (code, text) = cze(arguments, environment);
    (code, serde_json::from_str(&text).unwrap())
}

#[test]
fn the_doctor_shows_devices_peers_and_variables() {
    let environment = [
        ("ZE_EMULATOR_PROFILE", "max-1550"),
        ("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE"),
        ("ZE_EMULATOR_PEERS", "0"),
        ("CZE_PEER", "1"),
    ];
    let (code, text) = cze("doctor", &environment);
    assert_eq!(code, 0);
    let devices = [
        "Driver 0: version 1.3.35000, API 1.10",
        "Device 1: Intel",
        "1 compute and 8 copy, on 2 tile(s)",
        "128.0 GiB, allocation limit 60.0 GiB",
    ];
    assert_mentions(&text, &devices);
    assert_mentions(&text, &["0 and 1: no, the driver reports", "ZE_EMULATOR_PEERS=0", "the nearest is CZE_PEERS"]);
    assert_mentions(&text, &[if has_kernels() { "copy kernel  works" } else { "copy kernel  not used" }]);

    let (code, report) = json("doctor --json", &environment);
    assert_eq!((code, &report["ok"], report["devices"].as_array().unwrap().len()), (0, &true.into(), 2));
    assert_eq!((&report["devices"][1]["tiles"], &report["peers"][0]["peers"]), (&2.into(), &false.into()));
    assert_eq!(
        (&report["devices"][0]["copy_kernel"]["works"], &report["environment"]["CZE_PEER"]),
        (&has_kernels().into(), &"1".into())
    );
    assert_eq!(report["loader"]["version"].is_string(), std::env::var_os("TEST_ZE_LOADER").is_some());
}

#[test]
fn the_doctor_names_each_cause_and_the_next_step() {
    give_up_root_powers();
    let [open, locked] = [Some(0o666), Some(0)].map(FakeMachine::with_render_node);
    // The emulator stands in for a loader that finds nothing, so that no real GPU of this machine is found.
    let loader = emulator::path();
    let no_driver = |root| {
        vec![
            ("CZE_LOADER", loader.to_str().unwrap()),
            ("ZE_ENABLE_ALT_DRIVERS", ""),
            ("ZE_EMULATOR_FAULTS", "teardown"),
            ("CZE_SYSROOT", root),
        ]
    };
    let causes: [(Vec<_>, &[&str]); 8] = [
        (vec![("CZE_LOADER", "libze_absent.so.1")], &["loader cannot be opened", "install it"]),
        (
            vec![("CZE_LOADER", loader.to_str().unwrap()), ("ZE_EMULATOR_FAULTS", "wrong-version")],
            &["do not fit together", "from one package"],
        ),
        (no_driver(open.root()), &["has an Intel GPU, but no driver", "install Intel's GPU driver"]),
        (no_driver("/nonexistent"), &["shows no Intel GPU", "run on a GPU node"]),
        (no_driver(locked.root()), &["renderD128 cannot be opened", "join the group"]),
        (vec![("ZE_AFFINITY_MASK", "5"), ("CZE_SYSROOT", open.root())], &["ZE_AFFINITY_MASK=5", "unset it"]),
        (vec![("CZE_ENGINE", "turbo")], &["CZE_ENGINE", "compute, copy"]),
        (vec![("ZE_EMULATOR_FAULTS", "lose=1")], &["device 1", "is lost", "dmesg"]),
    ];
    for (environment, parts) in causes {
        let ((code, text), (json_code, report)) = (cze("doctor", &environment), json("doctor --json", &environment));
        assert_eq!(
            (code, json_code, &report["ok"], report["devices"].is_array()),
            (1, 1, &false.into(), true),
            "{text}"
        );
        assert_mentions(&text, parts);
        assert_mentions(report["problems"][0].as_str().unwrap(), parts);
    }
}

#[test]
fn the_selftest_passes_on_a_good_machine() {
    let (code, text) = cze("selftest", &[]);
    assert_eq!(code, 0, "{text}");
    assert_mentions(&text, &["Device 1", "host to device, device to host, within a device, between peers", "PASSED"]);
    assert_eq!(text.matches("copies right").count(), 5 + usize::from(has_kernels()));
}

#[test]
fn the_selftest_fails_on_wrong_bytes_or_without_a_device() {
    let (code, text) = cze("selftest", &[("ZE_EMULATOR_FAULTS", "peer=garble-large"), ("CZE_PEERS", "force")]);
    assert_eq!(code, 1);
    assert_mentions(
        &text,
        &["region: Device(0) to Device(1), run by device 0: in the destination, byte", "bug report"],
    );
    let (code, text) = cze("selftest", &[("CZE_LOADER", "libze_absent.so.1")]);
    assert_eq!((code, text.contains("no copy could be tried")), (1, true));
}

#[test]
fn the_benchmark_counts_the_calls_of_each_method() {
    for profile in LIST_KINDS.1 {
        let (code, report) = json("bench --json --shape shell,64B --time 0", &[(LIST_KINDS.0, profile)]);
        let results = report["results"].as_array().unwrap();
        assert_eq!(
            (code, results.len(), report["device"].as_str().unwrap().contains("emulated")),
            (0, 2 * 8 * 4, true)
        );
        let calls: Vec<_> = results[..4]
            .iter()
            .map(|result| (result["method"].as_str().unwrap(), result["driver_calls"].as_u64().unwrap()))
            .collect();
        assert_eq!(
            calls,
            [
                ("rows", 33_276),
                ("blocking", 2 * 126 * 126 + 24),
                ("boxes", 26),
                ("cze", if has_kernels() { 1 } else { 26 })
            ]
        );
        assert!(results.iter().all(|result| result["median_us"].as_f64().unwrap() > 0.0));
        assert_eq!(
            (&results[0]["bytes"], &results[27]["direction"]),
            (&((128 * 128 * 128 - 126 * 126 * 126) * 4).into(), &"peer".into())
        );
    }
}

#[test]
fn the_benchmark_prints_ratios_and_refuses_wrong_bytes() {
    let (code, text) = cze("bench --headline --shape row --time 0", &[]);
    assert_eq!(code, 0);
    assert_mentions(&text, &["x boxes", "Geometric mean over 2 headline case(s)"]);
    assert_eq!(
        cze("bench --shape 64B --time 0", &[("ZE_EMULATOR_FAULTS", "peer=silent"), ("CZE_PEERS", "force")]),
        (1, String::new())
    );
    assert_eq!((cze("bench --shape cube", &[]).0, cze("bench --device 9", &[]).0), (2, 1));
}

//! `cze doctor`.

use crate::*;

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

/// The doctor's one problem, where no driver starts.
fn problem(machine: &FakeMachine, environment: Environment) -> String {
    let (emulator, root) = (emulator::path(), [("CZE_SYSROOT", machine.root()), ("ZE_EMULATOR_FAULTS", "teardown")]);
    let no_driver = [("CZE_LOADER", emulator.to_str().unwrap()), ("ZE_ENABLE_ALT_DRIVERS", "")];
    let (code, report) = json("doctor --json", &[&no_driver, &root, environment].concat());
    assert_eq!((code, report["problems"].as_array().unwrap().len()), (1, 1));
    report["problems"][0].as_str().unwrap().into()
}

#[test]
fn s21_a_wedged_device_is_a_problem_and_the_others_stay_peers() {
    let environment = [("ZE_EMULATOR_FAULTS", "stall=1"), ("ZE_EMULATOR_DEVICES", "6"), ("CZE_TIMEOUT_MS", "1000")];
    let (code, text, _) = run(&["doctor"], &environment);
    assert_eq!((code, text.matches(": yes").count()), (1, 10));
    assert_mentions(&text, &["4 and 5: yes", "0 and 1: no", "Problems:\n  device 1 (", "dmesg"]);
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn wrong_bytes_are_a_problem_and_slowness_is_a_warning() {
    for (fault, code, list) in [
        ("broken-kernels", 1, "problems"),
        ("peer=garble-large", 1, "problems"),
        ("no-compiler", 0, "warnings"),
        ("peer=refuse", 0, "warnings"),
    ] {
        let found = json("doctor --json", &[("ZE_EMULATOR_FAULTS", fault)]);
        assert!(found.0 == code && found.1[list][0].is_string(), "{fault}: {found:?}");
    }
}

#[test]
fn s22_a_library_that_cannot_be_loaded_is_named_with_the_one_at_fault() {
    let folder = tempfile::tempdir().unwrap();
    let build = |version: &str, arguments: &str| {
        std::fs::write(folder.path().join("versions"), format!("{version} {{ needed; }};")).unwrap();
        let status =
            Command::new("cc").current_dir(&folder).args(["-shared", "-fPIC"]).args(arguments.split(' ')).status();
        assert!(status.unwrap().success());
    };
    std::fs::write(folder.path().join("runtime.c"), "void needed(void) {}").unwrap();
    std::fs::write(folder.path().join("user.c"), "void needed(void); void user(void) { needed(); }").unwrap();
    let runtime = "runtime.c -o libruntime.so -Wl,--version-script=versions";
    build("NEW", runtime);
    build("NEW", "user.c -o libze_intel_gpu.so.1 -L. -lruntime");
    build("OLD", runtime);
    let (machine, user) = (FakeMachine::with_render_node(Some(0o666)), folder.path().join("libze_intel_gpu.so.1"));
    let (path, as_loader) =
        (("LD_LIBRARY_PATH", folder.path().to_str().unwrap()), ("CZE_LOADER", user.to_str().unwrap()));
    // The mask is wrong too, but is not why the driver failed.
    for environment in [[path, as_loader], [path, ("ZE_AFFINITY_MASK", "7")]] {
        let text = problem(&machine, &environment);
        assert_mentions(&text, &["libruntime.so is too old", "LD_LIBRARY_PATH"]);
        assert!(!text.contains("install "), "{text}");
    }
    assert_mentions(&problem(&machine, &[as_loader]), &["it needs libruntime.so"]);
}

#[test]
fn s23_each_machine_gets_the_advice_that_fits() {
    let wsl = FakeMachine::default();
    wsl.write("dev/dxg", "");
    assert_mentions(&problem(&wsl, &[]), &["WSL2", "in Windows"]);

    let one = FakeMachine::with_render_node(Some(0o666));
    assert_mentions(&problem(&one, &[("ZE_AFFINITY_MASK", "0.1")]), &["ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE"]);
    assert_mentions(&problem(&one, &[("ZE_AFFINITY_MASK", "0")]), &["no driver took it"]);
    one.write("dev/dri/by-path/pci-0000:99:00.0-render", "");
    assert_mentions(&problem(&one, &[]), &["by-path", "lacks the GPU"]);

    for (kernel_driver, window, parts) in
        [("vfio-pci", 1 << 34, ["vfio-pci", "bind it"]), ("xe", 1 << 28, ["256 MiB", "Resizable BAR"])]
    {
        let machine = FakeMachine::default();
        machine.add_arc(kernel_driver, window, 16);
        assert_mentions(&problem(&machine, &[]), &parts);
    }
}

#[test]
fn s24_a_small_window_or_a_narrow_link_is_a_warning() {
    let examine = |window, width| {
        let machine = FakeMachine::default();
        machine.add_arc("i915", window, width);
        let (code, report) = json("doctor --json", &[("CZE_SYSROOT", machine.root()), ("CZE_STRATEGY", "region")]);
        assert_eq!(code, 0);
        report
    };
    let (good, poor) = (examine(1 << 34, 16), examine(1 << 28, 4));
    let facts = ["pci_address", "link", "best_link", "resizable_bar", "numa_node", "kernel_driver"];
    assert_eq!(
        Value::from_iter(facts.map(|fact| poor["devices"][0][fact].clone())).to_string(),
        r#"["0000:a0:00.0",{"gt_per_s":16.0,"width":4},{"gt_per_s":16.0,"width":16},false,1,"i915"]"#
    );
    assert_mentions(
        &poor["warnings"].to_string(),
        &["16 GT/s x4, and could do 16 GT/s x16", "256 MiB", "Resizable BAR"],
    );
    assert_eq!(good["warnings"].to_string(), "[]");
}

#[test]
fn variables_that_keep_celerity_from_the_backend_are_warnings() {
    for (name, value, warns) in [
        ("ONEAPI_DEVICE_SELECTOR", "opencl:gpu", true),
        ("ONEAPI_DEVICE_SELECTOR", "*:gpu;!level_zero:*", true),
        ("ONEAPI_DEVICE_SELECTOR", "opencl:cpu;level_zero:0", false),
        ("ONEAPI_DEVICE_SELECTOR", "*:cpu;level_zero:7", true),
        ("ZE_FLAT_DEVICE_HIERARCHY", "composite", true),
        ("CZE_BACKEND", "off", true),
    ] {
        let report = json("doctor --json", &[(name, value), ("CZE_STRATEGY", "region")]).1;
        assert_eq!(report["warnings"].to_string().contains(name), warns, "{name}={value}");
    }
}

#[test]
fn a_driver_call_that_never_returns_is_a_problem() {
    let (code, text) = cze("doctor", &[("ZE_EMULATOR_FAULTS", "block-appends"), ("CZE_TIMEOUT_MS", "100")]);
    assert_eq!(code, 1);
    assert_mentions(&text, &["Device 1: Intel", "has not returned from a copy on device 0", "dmesg"]);
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn s27_a_driver_that_aborts_without_its_compiler_is_named() {
    const LIBRARIES: &str = "root/usr/lib/x86_64-linux-gnu";
    let packages = std::path::PathBuf::from(std::env::var_os("SIM_CARD_PACKAGES").unwrap());
    let without = tempfile::tempdir().unwrap();
    std::fs::create_dir_all(without.path().join(LIBRARIES)).unwrap();
    std::fs::copy(packages.join("versions"), without.path().join("versions")).unwrap();
    for library in packages.join(LIBRARIES).read_dir().unwrap().flatten() {
        if !library.file_name().to_string_lossy().starts_with("libigc.so") {
            std::os::unix::fs::symlink(library.path(), without.path().join(LIBRARIES).join(library.file_name()))
                .unwrap();
        }
    }
    let folder = without.path().to_str().unwrap();
    let environment = [(card::MODEL, "b580"), ("SIM_CARD_PACKAGES", folder), ("NEO_CACHE_DIR", folder)];
    let mut doctor = card::command(env!("CARGO_BIN_EXE_cze").as_ref(), &environment);
    let output = configure(doctor.arg("doctor"), &environment).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_mentions(&String::from_utf8_lossy(&output.stdout), &["the driver ended the process", "libigc"]);
}

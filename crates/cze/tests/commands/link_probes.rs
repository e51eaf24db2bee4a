//! The probes of links that the library has `cze` make in a process of its own, and the verdicts that it keeps.

use crate::*;
use celerity_ze::LinkProbes;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

const QUICK: Environment = &[("CZE_STRATEGY", "region"), ("CZE_TIMEOUT_MS", "1000")];

/// Starts as under Celerity, and copies between the GPUs. It gives the log, which starts with whether they are peers.
fn job(cache: &Path, tools: &Path, environment: Environment) -> Option<String> {
    let places = [("XDG_CACHE_HOME", cache.to_str().unwrap()), ("PATH", tools.to_str().unwrap())];
    let output = try_isolated(&[QUICK, &places, environment].concat(), || {
        let fixture = Fixture::with(|config| config.link_probes = LinkProbes::Isolated);
        assert_eq!(emulator::count("peer-commands"), 0, "this process has tried the link");
        let bytes = Vec::from_iter(copy_check::pattern(5 << 20));
        let (source, dest) = (fixture.device(0, &bytes), fixture.backend.device_buffer(1, bytes.len()).unwrap());
        fixture.copy_all(1, &source, &dest, &[]).unwrap();
        assert!(fixture.read(1, &dest) == bytes);
        println!("peers: {}\n{}", fixture.backend.are_peers(0, 1).unwrap(), logs::all());
    });
    output.inspect(|output| assert!(!output.contains("MISUSE"), "{output}"))
}

fn tools() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_cze")).parent().unwrap()
}

fn change_verdicts(cache: &Path, change: fn(String) -> String) {
    for file in cache.join("celerity-ze").read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()) {
        std::fs::write(&file, change(std::fs::read_to_string(&file).unwrap())).unwrap();
    }
}

#[track_caller]
fn assert_job(log: Option<String>, are_peers: bool, probes: bool) {
    if let Some(log) = log {
        assert_eq!((log.contains("peers: true"), log.contains("probing the link")), (are_peers, probes), "{log}");
    }
}

#[test]
fn no_fault_of_a_link_harms_the_job_and_a_second_run_probes_nothing() {
    let faults =
        "one-way refuse unmappable silent compressed garble-one-way garble-push garble-large garble-huge lose hang";
    for fault in faults.split(' ').map(|fault| format!("peer={fault}")).chain([String::new()]) {
        let cache = tempfile::tempdir().unwrap();
        for probes in [true, false] {
            assert_job(job(cache.path(), tools(), &[("ZE_EMULATOR_FAULTS", &fault)]), fault.is_empty(), probes);
        }
    }
}

#[test]
fn if_cze_is_missing_dies_or_hangs_the_gpus_are_no_peers() {
    let scripts = [
        (None, "cannot be started", true),
        (Some("exit 3"), "ended or hung before", true),
        (Some("echo trying the link; kill -ABRT $$"), "hung or died", false),
        (Some("echo trying the link; kill -TERM $$"), "was killed", true),
        (Some("echo trying the link; exec /bin/sleep 1000"), "hung or died", false),
    ];
    for (script, cause, probes_again) in scripts {
        let folder = tempfile::tempdir().unwrap();
        if let Some(script) = script {
            std::fs::write(folder.path().join("cze"), format!("#!/bin/sh\n{script}\n")).unwrap();
            std::fs::set_permissions(folder.path().join("cze"), PermissionsExt::from_mode(0o755)).unwrap();
        }
        let log = job(folder.path(), folder.path(), &[("CZE_TIMEOUT_MS", "400")]);
        log.iter().for_each(|log| assert_mentions(log, &["WARN", cause]));
        assert_job(log, false, true);
        assert_job(job(folder.path(), tools(), &[]), probes_again, probes_again);
    }
}

#[test]
fn a_cache_that_is_damaged_unwritable_or_of_another_driver_only_costs_a_probe() {
    let cache = tempfile::tempdir().unwrap();
    assert_job(job(cache.path(), tools(), &[]), true, true);
    let spoilers: [fn(String) -> String; 3] =
        [|text| text[..text.len() / 2].into(), |_| String::new(), |text| text.replace("driver ", "driver 1")];
    for spoil in spoilers {
        change_verdicts(cache.path(), spoil);
        assert_job(job(cache.path(), tools(), &[]), true, true);
    }
    assert_job(job(cache.path(), tools(), &[]), true, false);
    assert_job(job("/dev/null/cache".as_ref(), tools(), &[]), true, true);
}

#[test]
fn doctors_that_run_at_once_renew_a_verdict() {
    let cache = tempfile::tempdir().unwrap();
    assert_job(job(cache.path(), tools(), &[]), true, true);
    change_verdicts(cache.path(), |text| text.replace(r#""peers""#, r#"{"absent":"it was unplugged"}"#));
    assert_job(job(cache.path(), tools(), &[]), false, false);
    let environment = [QUICK, &[("XDG_CACHE_HOME", cache.path().to_str().unwrap()), ("CZE_SYSROOT", "/")]].concat();
    let doctors =
        [(); 3].map(|()| command(&environment).arg("doctor").stdout(std::process::Stdio::null()).spawn().unwrap());
    doctors.into_iter().for_each(|mut doctor| _ = doctor.wait().unwrap());
    assert_job(job(cache.path(), tools(), &[]), true, false);
}

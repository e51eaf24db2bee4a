//! `cze report`.

use crate::*;

const STEPS: [&str; 6] = [
    "==== doctor: ",
    "==== selftest: ",
    "==== benchmark: ",
    "==== links: ",
    "==== order against SYCL: not run",
    "==== End",
];

fn report(timeout: &str, environment: Environment) -> (i32, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("report.txt");
    let code = run(
        &["report", "--dpcpp", "absent-icpx", "--timeout", timeout, "--output", path.to_str().unwrap()],
        environment,
    )
    .0;
    let text = std::fs::read_to_string(path).unwrap();
    assert_mentions(&text, &STEPS);
    (code, text)
}

#[test]
fn it_goes_on_after_steps_that_hang() {
    let (code, text) = report("1", &[("ZE_EMULATOR_FAULTS", "block-appends")]);
    assert_eq!((code, text.matches("FAILED: it was ended after 1 s").count()), (1, 8));
}

#[test]
fn with_no_gpu_it_says_why_and_names_nobody() {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let trace = format!("/scratch/ada_runs/{}-ib/ADA2", host.trim());
    let environment = [
        ("CZE_LOADER", "/home/ada/libze_absent.so"),
        ("HOME", "/home/ada/"),
        ("USER", "ada"),
        ("TMPDIR", "/nonexistent"),
        ("CZE_TUNING", &trace),
    ];
    let (code, text) = report("60", &environment);
    assert_eq!(code, 1);
    assert_mentions(
        &text,
        &["loader cannot be opened: <home>/libze_absent.so", "/scratch/<user>_runs/<host>-ib/<user>2"],
    );
    assert!(!text.contains("/ada/"));
}

#[test]
fn an_interrupted_report_leaves_nothing_behind() {
    let folder = tempfile::tempdir().unwrap();
    let environment = [("ZE_EMULATOR_FAULTS", "block-appends"), ("TMPDIR", folder.path().to_str().unwrap())];
    let mut report = command(&environment).arg("report").current_dir(folder.path()).spawn().unwrap();
    let entries = || folder.path().read_dir().unwrap().flatten();
    eventually(|| entries().find(|entry| entry.path().is_dir()));
    // SAFETY: the call takes no pointer, and the process is this test's child.
    unsafe { libc::kill(report.id() as i32, libc::SIGTERM) };
    assert!(!report.wait().unwrap().success());
    assert_eq!(entries().count(), 0);
}

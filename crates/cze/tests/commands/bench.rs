//! `cze bench`.

use crate::*;

#[test]
fn the_benchmark_counts_the_calls_of_each_method() {
    for profile in LIST_KINDS.1 {
        let (code, report) = json("bench --json --shape shell --direction d2d --time 0", &[(LIST_KINDS.0, profile)]);
        let results = report["results"].as_array().unwrap();
        assert_eq!((code, results.len(), report["device"].as_str().unwrap().contains("emulated")), (0, 5, true));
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
        assert_eq!(results[0]["bytes"], (128 * 128 * 128 - 126 * 126 * 126) * 4);
    }
}

#[test]
fn slow_the_benchmark_verifies_each_method_in_each_direction() {
    for profile in LIST_KINDS.1 {
        let (code, text) = cze("bench --json --shape face-y,64B --time 0", &[(LIST_KINDS.0, profile)]);
        let directions = column(&text, "direction");
        assert_eq!((code, directions.len(), &*directions[33]), (0, 2 * 8 * 5, r#""peer""#));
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

const SAMPLE: &str = include_str!("../../../../tests/samples/trace-1.jsonl");

/// Replays a trace with this name and text.
fn replay(name: &str, text: &str, flags: &str, environment: Environment) -> (i32, String, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, text).unwrap();
    let arguments = ["bench", "--time", "0", "--trace", path.to_str().unwrap()].into_iter().chain(flags.split(' '));
    run(&arguments.collect::<Vec<_>>(), environment)
}

fn column(text: &str, field: &str) -> Vec<String> {
    let report: Value = serde_json::from_str(text).unwrap();
    report["results"].as_array().unwrap().iter().map(|result| result[field].to_string()).collect()
}

#[test]
fn the_first_version_of_a_trace_is_replayed_however_it_was_saved() {
    for text in [SAMPLE.into(), format!("\u{feff}{}\r\n", SAMPLE.replace('\n', "\r\n")), SAMPLE.trim_end().into()] {
        let (code, text, _) = replay("t", &text, "--json --method rows --load idle", &[]);
        let found =
            ["direction", "occurrences", "driver_calls"].map(|field| column(&text, field).join(" ").replace('"', ""));
        let expected = ["peer peer peer peer peer peer d2h peer peer", "1 1 1 1 1 1 4 1 1", "1 8 1 8 8 1 8 1 8"];
        assert_eq!((code, found), (0, expected.map(String::from)));
    }
    let text = replay("t", SAMPLE, "--method cze --load idle", &[("ZE_EMULATOR_DEVICES", "1")]).1;
    assert_mentions(&text, &["pinned memory stands in", "peer-on-host"]);
}

#[test]
fn a_trace_that_the_library_writes_is_replayed_with_its_weights() {
    let folder = tempfile::tempdir().unwrap();
    let start = folder.path().join("t");
    cze("bench --shape column --direction d2h --method cze --time 0", &[("CZE_TRACE", start.to_str().unwrap())]);
    let trace = std::fs::read_to_string(folder.path().read_dir().unwrap().next().unwrap().unwrap().path()).unwrap();
    let lines: Vec<_> =
        trace.lines().filter(|line| line.contains("format") || line.contains(r#""element_size":4"#)).collect();
    let (_, text, _) = replay("t", &lines.join("\n"), "--json --method rows,cze --load idle", &[]);
    // One run is verified and three are timed. How many warm them up depends on the machine's speed.
    let sent = lines.len() - 1;
    assert!((5..=7).contains(&sent), "{sent}");
    assert_eq!(column(&text, "occurrences"), vec![sent.to_string(); 2]);
    assert_eq!(column(&text, "runs"), ["4096"; 2]);
    assert_eq!(serde_json::from_str::<Value>(&text).unwrap()["summary"][0]["count"], sent);
}

#[test]
fn a_damaged_or_oversized_trace_is_refused() {
    let huge = SAMPLE.replace(r#""element_size":4"#, r#""element_size":4000000000"#);
    for (text, part) in [
        ("{}", "no trace's header"),
        (&SAMPLE.replace(r#""version":1"#, r#""version":4"#), "version 4"),
        (&format!("{}\n{SAMPLE}", &SAMPLE[..200]), "line 2 is damaged"),
        (&SAMPLE.replace(r#""element_size":4"#, r#""element_size":0"#), "line 2: the element size is 0"),
        (&huge, "more than 2 GiB"),
        (SAMPLE.lines().next().unwrap(), "no request"),
    ] {
        let (code, output, errors) = replay("bad.jsonl", text, "--json", &[]);
        assert_eq!((code, &*output), (1, ""));
        assert_mentions(&errors, &["bad.jsonl", part]);
    }
    let sparse = tempfile::NamedTempFile::new().unwrap();
    sparse.as_file().set_len(1 << 40).unwrap();
    assert_mentions(&run(&["bench", "--trace", sparse.path().to_str().unwrap()], &[]).2, &["more than 160 MiB"]);
}

#[test]
fn a_traces_name_stays_text() {
    let folder = tempfile::tempdir().unwrap();
    let chart = folder.path().join("chart.svg");
    let flags = format!("--csv --method rows,cze --load idle --svg {}", chart.display());
    let (_, text, _) = replay("=1,\"<b>&.jsonl", SAMPLE, &flags, &[]);
    assert!(
        text.starts_with("shape,direction,method,bytes,median_us,") && text.contains("\n\"'=1,\"\"<b>&\",peer,rows,"),
        "{text}"
    );
    assert_mentions(&std::fs::read_to_string(chart).unwrap(), &["&lt;b&gt;&amp;, idle", "as fast as rows"]);
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn the_load_reaches_the_library_and_forced_methods_are_compared() {
    let arguments = "bench --json --shape ring --direction d2h --load idle,busy --method cze --compare --time 0";
    let (code, text) = cze(arguments, &[]);
    let calls = column(&text, "driver_calls");
    // Idle it takes the kernel, and busy the copy engine.
    assert_eq!((code, calls[..6].join(" "), &*calls[6]), (0, "1 4 4 1 8190 8190".into(), "4"));
    assert_mentions(&text, &["best forced", "within_10_percent", "gb_per_s", r#""driver": "1."#]);
    let (code, _, errors) = run(&["bench", "--method", "fastest"], &[]);
    assert!(code == 1 && errors.contains("region-copy"), "{errors}");
}

#[test]
fn without_a_compiler_the_idle_cases_are_still_measured() {
    let (code, text, errors) = replay("t", SAMPLE, "--method cze", &[("ZE_EMULATOR_FAULTS", "no-compiler")]);
    assert!(
        code == 0 && text.contains(" idle ") && !text.contains(" busy ") && errors.contains("only idle"),
        "{errors}"
    );
}

#[test]
fn a_torn_last_line_and_a_rank_that_copied_nothing_stop_no_replay() {
    let folder = tempfile::tempdir().unwrap();
    let header = SAMPLE.lines().next().unwrap();
    let files = [("torn", &SAMPLE[..SAMPLE.len() - 9]), ("idle", header), ("empty", "")].map(|(name, text)| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).display().to_string()
    });
    let arguments = format!("bench --time 0 --load idle --trace {}", files.join(" "));
    let (code, text, errors) = run(&arguments.split(' ').collect::<Vec<_>>(), &[]);
    assert_eq!(code, 0, "{errors}");
    assert_mentions(&errors, &["torn was cut short"]);
    assert_mentions(&text, &["times as fast as stock"]);
}

#[test]
fn a_replay_that_does_not_fit_into_memory_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("large.jsonl");
    std::fs::write(&path, SAMPLE.replace(r#""element_size":4"#, r#""element_size":4000000"#)).unwrap();
    let mut shell = std::process::Command::new("/bin/sh");
    let script = r#"ulimit -v 2000000; exec "$0" bench --time 0 --load idle --method rows --trace "$1""#;
    shell.args(["-c", script, env!("CARGO_BIN_EXE_cze")]).arg(&path);
    let output = configure(&mut shell, &[("CZE_STRATEGY", "region"), ("MALLOC_ARENA_MAX", "1")]).output().unwrap();
    assert_mentions(&String::from_utf8_lossy(&output.stderr), &["of host memory, and less is free"]);
    assert!(output.status.code().is_some(), "{output:?}");
}

//! `cze timeline`.

use crate::*;
use serde_json::json;

const VERSION_1: &str = include_str!("../../../../tests/samples/trace-1.jsonl");
/// Two steps of a Jacobi program on two simulated cards.
const VERSION_2: &str = include_str!("../../../../tests/samples/trace-2.jsonl");

/// The summary, standard error, and the events.
fn timeline(traces: &[&str]) -> (String, String, Vec<Value>) {
    let folder = tempfile::tempdir().unwrap();
    let mut arguments = format!("timeline --output {}/run.json", folder.path().display());
    for (rank, text) in traces.iter().enumerate() {
        let path = folder.path().join(format!("run.rank{rank}.1.jsonl"));
        std::fs::write(&path, text).unwrap();
        arguments += &format!(" {}", path.display());
    }
    let (code, text, errors) = run(&arguments.split(' ').collect::<Vec<_>>(), &[]);
    assert_eq!(code, 0, "{errors}");
    let file: Value = serde_json::from_slice(&std::fs::read(folder.path().join("run.json")).unwrap()).unwrap();
    (text, errors, file["traceEvents"].as_array().unwrap().clone())
}

fn count(events: &[Value], category: &str) -> usize {
    events.iter().filter(|event| event["cat"] == category).count()
}

#[test]
fn every_copy_and_kernel_of_each_version_is_shown() {
    for trace in [VERSION_1, VERSION_2] {
        let events = timeline(&[trace]).2;
        let in_trace = [r#"{"request""#, r#"{"kernel""#].map(|start| trace.matches(start).count());
        assert_eq!([count(&events, "copy"), count(&events, "kernel")], in_trace);
    }
    let (text, _, events) = timeline(&[VERSION_2]);
    assert!(events.iter().all(|event| event["ph"] != "i"), "runs that were handed over have an end too");
    assert_mentions(&text, &["SIMULATED", "handed to the SYCL queue", "the devices' own"]);
    assert_mentions(&timeline(&[VERSION_1]).0, &["shows no kernels"]);
}

/// A kernel from 0 to 80 ms on one lane, and an upload of 20 ms on another.
fn kernel_and_copy(copy_start_ms: u64) -> String {
    let mut lines = VERSION_2.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let (header, mut copy) = (lines.next().unwrap(), lines.find(|line| line.get("request").is_some()).unwrap());
    copy["request"]["at_ns"] = (copy_start_ms * 1_000_000).into();
    let lines = [
        header,
        json!({ "kernel": { "lane": 99, "watch": 99, "device": 0, "at_ns": 0, "items": 1 } }),
        json!({ "seen": { "watch": 99, "at_ns": 80_000_000 } }),
        json!({ "seen": { "watch": copy["request"]["watch"], "at_ns": (copy_start_ms + 20) * 1_000_000 } }),
        copy,
    ];
    lines.map(|line| format!("{line}\n")).concat()
}

#[test]
fn a_device_waits_for_a_copy_only_while_it_runs_no_kernel() {
    for (copy_start_ms, shares) in [(10, "100.0% 0.0% 100.0%"), (70, "88.9% 11.1% 50.0%"), (80, "80.0% 20.0% 0.0%")] {
        let text = timeline(&[&kernel_and_copy(copy_start_ms)]).0;
        assert_mentions(&text.split_whitespace().collect::<Vec<_>>().join(" "), &[shares]);
    }
}

#[test]
fn a_torn_line_and_ranks_that_copied_nothing_leave_the_rest_readable() {
    let header = VERSION_2.lines().next().unwrap();
    let whole = count(&timeline(&[VERSION_2]).2, "copy");
    let saved_on_windows = format!("\u{feff}{}", VERSION_2.replace('\n', "\r\n"));
    let (text, errors, events) = timeline(&[&VERSION_2[..VERSION_2.len() - 9], header, "", &saved_on_windows]);
    assert_eq!(count(&events, "copy"), 2 * whole);
    assert_mentions(&errors, &["cut short"]);
    assert_mentions(&text, &["rank 1 has no kernel and no copy", "1 kernel(s) or copies have no end"]);
}

#[test]
fn a_trace_is_never_replaced_by_the_output() {
    let trace = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&trace, VERSION_2).unwrap();
    let path = trace.path().to_str().unwrap();
    assert_mentions(&run(&["timeline", path, "--output", path], &[]).2, &["is a trace"]);
    assert_eq!(std::fs::read_to_string(path).unwrap(), VERSION_2);
}

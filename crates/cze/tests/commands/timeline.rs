//! `cze timeline`.

use crate::*;
use serde_json::json;

const VERSION_1: &str = include_str!("../../../../tests/samples/trace-1.jsonl");
/// Two steps of a Jacobi program on two simulated cards.
const VERSION_2: &str = include_str!("../../../../tests/samples/trace-2.jsonl");
/// Two steps of such a program on two that are no peers.
const VERSION_3: &str = include_str!("../../../../tests/samples/trace-3.jsonl");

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
    for trace in [VERSION_1, VERSION_2, VERSION_3] {
        let events = timeline(&[trace]).2;
        let in_trace = [r#"{"request""#, r#"{"kernel""#, r#"{"host""#].map(|start| trace.matches(start).count());
        assert_eq!([count(&events, "copy"), count(&events, "kernel")], in_trace[..2]);
        // Those that ended before the first kernel or copy are left out.
        assert_eq!(count(&events, "host") > 0, in_trace[2] > 0);
    }
    let (text, _, events) = timeline(&[VERSION_2]);
    assert!(events.iter().all(|event| event["ph"] != "i"), "runs that were handed over have an end too");
    assert!(events.iter().any(|event| event["args"]["route"] == "handed over to the SYCL queue"));
    assert_mentions(&text, &["SIMULATED", "the devices' own", "before version 3"]);
    assert_mentions(&timeline(&[VERSION_3]).0, &["sweep", "through the host"]);
    assert_mentions(&timeline(&[VERSION_1]).0, &["shows no kernels"]);
}

/// Makes up a trace. Its times are microseconds.
struct Trace {
    text: String,
    watches: u64,
}

impl Trace {
    fn new() -> Self {
        Self { text: format!("{}\n", VERSION_3.lines().next().unwrap()), watches: 0 }
    }

    fn add(&mut self, kind: &str, mut fields: Value, [start, end]: [u64; 2]) -> &mut Self {
        self.watches += 1;
        (fields["watch"], fields["at_ns"]) = (self.watches.into(), (1000 * start).into());
        self.text += &format!(
            "{}\n{}\n",
            json!({ kind: fields }),
            json!({ "seen": { "watch": self.watches, "at_ns": 1000 * end } })
        );
        self
    }

    fn kernel(&mut self, device: usize, waited: u64, span: [u64; 2]) -> &mut Self {
        self.add(
            "kernel",
            json!({ "lane": 90 + device, "device": device, "items": 1, "name": "<step>", "waited_ns": 1000 * waited }),
            span,
        )
    }

    fn host(&mut self, work: &str, span: [u64; 2]) -> &mut Self {
        self.add("host", json!({ "work": work, "bytes": 64 }), span)
    }

    /// To device 0.
    fn upload(&mut self, bytes: u64, span: [u64; 2]) -> &mut Self {
        let line = VERSION_2.lines().find(|line| line.starts_with(r#"{"request""#)).unwrap();
        let mut fields = serde_json::from_str::<Value>(line).unwrap()["request"].take();
        let layout = serde_json::to_value(celerity_ze::Layout::Linearized(0)).unwrap();
        (fields["layouts"], fields["element_size"]) = (json!([layout, layout]), 1.into());
        fields["boxes"] = serde_json::to_value([celerity_ze::Box3::sized([1, 1, bytes])]).unwrap();
        self.add("request", fields, span)
    }

    fn summary(&self) -> String {
        timeline(&[&self.text]).0
    }
}

/// The shares in each row of the first table.
fn shares(summary: &str) -> Vec<Vec<f64>> {
    let rows = summary.lines().filter(|line| line.starts_with("rank ") && line.ends_with('%'));
    rows.map(|row| row.split_whitespace().filter_map(|cell| cell.strip_suffix('%')?.parse().ok()).collect()).collect()
}

#[test]
fn each_moment_counts_once_and_for_the_first_activity_under_way() {
    let mut trace = Trace::new();
    trace
        .kernel(0, 0, [0, 200])
        .kernel(1, 0, [0, 50])
        .upload(64, [150, 300])
        .host("allocation", [250, 370])
        .host("free", [360, 400]);
    trace
        .host("copy", [380, 450])
        .host("task", [0, 600])
        .kernel(0, 300, [700, 800])
        .kernel(1, 0, [950, 1000])
        .host("free", [5000, 6000]);
    let summary = trace.summary();
    let expected =
        [[30.0, 10.0, 10.0, 5.0, 15.0, 0.0, 10.0, 5.0, 15.0], [10.0, 0.0, 15.0, 5.0, 35.0, 0.0, 0.0, 20.0, 15.0]];
    assert_eq!(shares(&summary), expected, "{summary}");
    assert_mentions(&summary, &["Kernels hid 33.3% of the copying"]);
    for row in [VERSION_1, VERSION_2, VERSION_3].iter().flat_map(|trace| shares(&timeline(&[trace]).0)) {
        assert!((row.iter().sum::<f64>() - 100.0).abs() < 1e-9, "{row:?}");
    }
}

#[test]
fn the_last_sentence_names_the_largest_loss() {
    type Loss = fn(&mut Trace, [u64; 2]) -> &mut Trace;
    let losses: [(Loss, &str); 7] = [
        (|trace, span| trace.upload(64, span), "is copies (above all 64 B in 1 contiguous run(s), host-to-device"),
        (|trace, span| trace.host("allocation", span), "is allocations (10 of them)"),
        (|trace, span| trace.host("copy", span), "is host copies"),
        (|trace, span| trace.host("task", span), "is host tasks"),
        (|trace, [start, end]| trace.kernel(0, end - start, [end; 2]), "is submission"),
        (|trace, _| trace, "is unknown"),
        (|trace, span| trace.kernel(0, 0, span), "No loss reaches 3%"),
    ];
    for (lose, words) in losses {
        let mut trace = Trace::new();
        // The largest copy is not the one that takes most time, and a slow first launch is no loss.
        trace.upload(1 << 30, [0, 20]).kernel(0, 5000, [5000, 5001]);
        for start in (5000..6000).step_by(100) {
            lose(trace.kernel(0, 0, [start, start + 30]), [start + 30, start + 100]);
        }
        assert_mentions(trace.summary().lines().last().unwrap(), &[words]);
    }
}

#[test]
fn a_shape_is_one_loss_whether_or_not_it_was_handed_over() {
    let mut trace = Trace::new();
    trace.kernel(0, 0, [0, 10]).upload(128, [10, 40]).upload(64, [40, 60]).upload(64, [60, 80]);
    let (before, after) = trace.text.rsplit_once(r#""way":"handed""#).unwrap();
    let summary = timeline(&[&format!(r#"{before}"way":"direct"{after}"#)]).0;
    assert_mentions(summary.lines().last().unwrap(), &["above all 64 B"]);
}

#[test]
fn profiling_changes_the_totals_and_leaves_the_shares() {
    let mut trace = Trace::new();
    trace.kernel(0, 0, [0, 400]).upload(64, [400, 1000]);
    let profiled = timeline(&[&trace.text.replace(r#"{"seen":{"#, r#"{"seen":{"device_ns":7000,"#)]).0;
    assert_eq!(shares(&profiled), shares(&trace.summary()));
    assert_mentions(&profiled, &["0.007"]);
}

#[test]
fn traces_that_are_not_one_whole_job_and_a_window_past_its_end_are_named() {
    let (folder, mut trace) = (tempfile::tempdir().unwrap(), Trace::new());
    trace.kernel(0, 0, [0, 10]).kernel(0, 0, [1990, 2000]);
    let [first, again, second] = ["a.rank0.1", "a.rank0.2", "a.rank1.3"].map(|name| {
        let path = folder.path().join(name).display().to_string() + ".jsonl";
        std::fs::write(&path, &trace.text).map(|()| path).unwrap()
    });
    assert_mentions(&run(&["timeline", &first], &[]).1, &["Only rank 0"]);
    assert_mentions(&run(&["timeline", &second], &[]).1, &["rank 0 is missing", "MPI transfers"]);
    assert_mentions(&run(&["timeline", &first, &again, &second], &[]).1, &["of different jobs"]);
    assert!(!run(&["timeline", &first, &second], &[]).1.contains("pass th"));
    assert_mentions(&run(&["timeline", &first, "--from", "9"], &[]).2, &["--from", "to 2.000 ms"]);
}

/// The limit is far below what its items would take, were they kept.
#[test]
fn slow_a_long_trace_is_summarised_and_drawn_in_bounded_memory() {
    let (mut trace, folder) = (Trace::new(), tempfile::tempdir().unwrap());
    (0..700_000).for_each(|step| {
        _ = trace.kernel(0, 0, [10 * step, 10 * step + 6]).host("task", [10 * step + 6, 10 * step + 10])
    });
    std::fs::write(folder.path().join("run.rank0.jsonl"), trace.text).unwrap();
    let script = format!("ulimit -d 65536; exec {} timeline run.rank0.jsonl --svg run.svg", env!("CARGO_BIN_EXE_cze"));
    let output = Command::new("sh").args(["-c", &script]).current_dir(&folder).output().unwrap();
    assert_eq!(
        shares(&String::from_utf8_lossy(&output.stdout)),
        [[60.0, 0.0, 0.0, 0.0, 40.0, 0.0, 0.0, 0.0, 0.0]],
        "{output:?}"
    );
    assert!(folder.path().join("run.svg").metadata().unwrap().len() < 1 << 20);
}

#[test]
fn a_log_that_the_output_goes_to_is_never_replaced_and_an_empty_trace_is_called_that() {
    let [trace, log] = [VERSION_3, "an earlier job\n"].map(|text| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).map(|()| file).unwrap()
    });
    for target in ["/dev/stdout", "/dev/fd/1", log.path().to_str().unwrap()] {
        let appended = std::fs::File::options().append(true).open(&log).unwrap();
        let output =
            command(&[]).arg("timeline").arg(trace.path()).args(["--svg", target]).stdout(appended).output().unwrap();
        assert_mentions(&String::from_utf8_lossy(&output.stderr), &["would be replaced"]);
        assert_eq!(std::fs::read_to_string(&log).unwrap(), "an earlier job\n");
    }
    std::fs::write(&trace, "").unwrap();
    assert_mentions(&run(&["timeline", trace.path().to_str().unwrap()], &[]).2, &["is empty", "killed"]);
}

#[test]
fn a_torn_line_and_ranks_that_copied_nothing_leave_the_rest_readable() {
    let header = VERSION_2.lines().next().unwrap();
    let whole = count(&timeline(&[VERSION_2]).2, "copy");
    let saved_on_windows = format!("\u{feff}{}", VERSION_2.replace('\n', "\r\n"));
    let (text, errors, events) = timeline(&[&VERSION_2[..VERSION_2.len() - 9], header, "", &saved_on_windows]);
    assert_eq!(count(&events, "copy"), 2 * whole);
    assert_mentions(&errors, &["cut short", "run.rank2.1.jsonl is empty"]);
    assert_mentions(&text, &["rank 1 has no kernel and no copy", "1 item(s) have no end"]);
}

#[test]
fn a_trace_is_never_replaced_by_the_output() {
    let trace = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&trace, VERSION_2).unwrap();
    let path = trace.path().to_str().unwrap();
    assert_mentions(&run(&["timeline", path, "--output", path], &[]).2, &["is a trace"]);
    assert_eq!(std::fs::read_to_string(path).unwrap(), VERSION_2);
}

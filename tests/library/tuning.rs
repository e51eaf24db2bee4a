//! Cost tables and traces, as files.

use crate::policy::random_costs;
use celerity_ze::plan::trace::{Header, Line, Place};
use celerity_ze::*;
use copy_check::Place::{Device, Ordinary, Pinned};
use copy_check::{Case, check_on_device};
use test_support::*;

/// A table of format 1. In it, the compute engine is by far the quicker way to the host.
const FORMAT_1: &str = include_str!("../samples/costs-1.toml");

/// The engine of a plain download under a table of this text, and the warnings.
fn with_table(text: &[u8], check: impl FnOnce(Engine, Vec<Finding>)) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my costs.toml");
    std::fs::write(&path, text).unwrap();
    isolated(&[("CZE_TUNING", path.to_str().unwrap()), ("CZE_STRATEGY", "region"), ("CZE_PEERS", "off")], || {
        let fixture = Fixture::default();
        fixture.read(0, &fixture.backend.device_buffer(0, 4096).unwrap());
        check(
            if fixture.backend.counters().engines == [1, 0] { Engine::Compute } else { Engine::Copy },
            fixture.backend.findings(),
        );
    });
}

#[test]
fn a_table_means_the_same_however_an_editor_saves_it() {
    let respaced = FORMAT_1.replace(" = ", "\t=  ").replace(".0,", ",").replace("56a0", "56A0");
    for text in
        [FORMAT_1, &FORMAT_1.replace('\n', "\r\n"), &format!("\u{feff}{FORMAT_1}"), FORMAT_1.trim_end(), &respaced]
    {
        with_table(text.as_bytes(), |engine, findings| assert_eq!((engine, findings), (Engine::Compute, vec![])));
    }
}

#[test]
fn a_table_that_cannot_be_used_gives_one_warning_and_the_defaults() {
    let utf_16: Vec<u8> = format!("\u{feff}{FORMAT_1}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let changed = |from, to| FORMAT_1.replacen(from, to, 1).into_bytes();
    let cases = [
        (FORMAT_1.as_bytes()[..900].to_vec(), "line "),
        (vec![], "missing field `format`"),
        (utf_16, "UTF-8"),
        (changed("format = 1", "format = 2\nnew = 1"), "format 2"),
        (changed("relay_us", "relais_us"), "relais_us"),
        (changed("relay_us = ", "relay_us = -"), "below zero"),
        (changed("56a0", "e20b"), "another GPU or driver"),
        (changed("driver = 35000", "driver = 29138"), "another GPU or driver"),
        (vec![b'#'; 2 << 20], "1 MiB"),
    ];
    for (text, cause) in cases {
        with_table(&text, |engine, findings| {
            assert_eq!((engine, findings.len(), logs::all().matches("WARN").count()), (Engine::Copy, 1, 1));
            assert_mentions(&findings[0].text, &["my costs.toml", cause]);
        });
    }
}

#[test]
fn slow_no_table_gives_a_wrong_byte_or_breaks_a_limit() {
    isolated_on(&[PROFILES], || {
        let mut random = fastrand::Rng::with_seed(7);
        let (wide, tall) = (Layout::Strided(Box3::sized([2, 3, 300_000])), Layout::Strided(Box3::sized([1, 5000, 2])));
        for _ in 0..12 {
            let Fixture { backend, lanes } =
                Fixture::with(|config| config.costs = Some(random_costs(&mut random, true)));
            for round in 0..20 {
                let case = match round {
                    0 | 1 => Case {
                        source_layout: wide,
                        dest_layout: wide,
                        boxes: vec![Box3::sized([1 + round, 3, 20_001])],
                        element_size: 1,
                    },
                    2 => Case {
                        source_layout: tall,
                        dest_layout: tall,
                        boxes: vec![Box3::sized([1, 5000, 1])],
                        element_size: 1,
                    },
                    _ => Case::generate(|| random.u32(..)),
                };
                let places = [(); 2].map(|()| [Ordinary, Pinned, Device(0), Device(1)][random.usize(..4)]);
                check_on_device(&backend, &lanes, 0, places, &case).unwrap();
            }
        }
    });
}

#[test]
fn each_process_traces_its_requests_and_no_data() {
    let folder = tempfile::tempdir().unwrap();
    let start = folder.path().join("trace");
    for _ in 0..2 {
        let ran =
            try_isolated(&[("CZE_TRACE", start.to_str().unwrap()), ("PMI_RANK", "3"), ("CZE_STATS", "1")], || {
                let fixture = Fixture::default();
                let (source, dest) = (fixture.device(1, &[b'Q'; GRID_BYTES]), fixture.host(&[0; GRID_BYTES]));
                fixture.lanes[1]
                    .copy_with(&source, &dest, &in_place(GRID, &columns(2)), &[], Flags::COMPUTE_BUSY)
                    .unwrap()
                    .wait(PATIENCE)
                    .unwrap();
                std::mem::forget((source, dest, fixture));
            });
        ran.inspect(|output| {
            assert_mentions(output, &["statistics of rank 3", "sizes: 1 under 16 B, 1 under 256 B", "ms submitting"])
        });
    }
    let files: Vec<_> = folder.path().read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    assert!(files.len() == 2 && files[0].to_string_lossy().contains("trace.rank3."), "{files:?}");
    let text = std::fs::read_to_string(&files[0]).unwrap();
    let (header, rest) = text.split_once('\n').unwrap();
    let lines: Vec<Line> = rest.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        (serde_json::from_str::<Header>(header).unwrap().version, lines.len(), text.contains("QQ")),
        (1, 4, false)
    );
    let Line::Request(request) = &lines[2] else { panic!("{text}") };
    assert_eq!(
        (request.places, &*request.boxes, request.flags, request.engine),
        ([Place::Device(1), Place::Pinned], &columns(2)[..], 1, Engine::Copy)
    );
    assert!(matches!(lines[3], Line::End { at_ns, .. } if at_ns > request.at_ns) && request.submit_ns > 0);
}

#[test]
fn a_full_disk_ends_the_trace_at_a_whole_line_and_fails_no_copy() {
    let folder = tempfile::tempdir().unwrap();
    let starts = [folder.path().join("trace"), folder.path().join("no such folder/trace")];
    for (start, warning) in starts.iter().zip(["ends here", "no trace is written"]) {
        isolated(&[("CZE_TRACE", start.to_str().unwrap()), ("CZE_STRATEGY", "region")], || {
            // SAFETY: the argument is a local. A write past the limit would now kill the process.
            unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: 50_000, rlim_max: 50_000 }) };
            let fixture = Fixture::default();
            (0..200).for_each(|value| assert_eq!(fixture.read(0, &fixture.device(0, &[value])), [value]));
            assert_eq!(logs::all().matches(warning).count(), 1);
        });
    }
    let text = std::fs::read_to_string(folder.path().read_dir().unwrap().next().unwrap().unwrap().path()).unwrap();
    assert!(text.len() > 30_000 && text.ends_with("}}\n"));
}

#[test]
fn the_benchmarks_table_can_be_read() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/costs/h200.toml");
    assert_eq!(tuning::read(path.as_ref()).unwrap()[0].gpu, "10de:0000");
}

#[test]
fn a_poll_does_not_wait_for_a_submitter_that_is_writing_the_trace() {
    use std::os::fd::AsRawFd;
    let folder = tempfile::tempdir().unwrap();
    isolated(&[("CZE_TRACE", folder.path().join("trace").to_str().unwrap())], || {
        let fixture = Fixture::default();
        let open_files = std::fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().path());
        let is_trace =
            |link: &std::path::PathBuf| link.read_link().is_ok_and(|file| file.extension() == Some("jsonl".as_ref()));
        let trace =
            open_files.filter(is_trace).map(|link| link.file_name().unwrap().to_str().unwrap().parse().unwrap()).last();
        let (mut reader, writer) = std::io::pipe().unwrap();
        // SAFETY: both descriptors are open. The trace's becomes a pipe, which is smaller than a batch of lines.
        unsafe { libc::fcntl(libc::dup2(writer.as_raw_fd(), trace.unwrap()), libc::F_SETPIPE_SZ, 4096) };
        let (lane, nothing) = (&fixture.lanes[0], fixture.host(&[0]));
        let copy = || lane.copy(&nothing, &nothing, &packed(&[]), &[]).unwrap();
        let polled = fixture.lanes[1].copy(&fixture.host(&[1]), &fixture.device(1, &[0]), &packed(&[]), &[]).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| (0..200).for_each(|_| drop(copy())));
            std::io::Read::read_exact(&mut reader, &mut [0]).unwrap();
            polled.wait(PATIENCE).unwrap();
            fixture.backend.check_errors().unwrap();
            std::thread::spawn(move || std::io::copy(&mut reader, &mut std::io::sink()));
        });
    });
}

//! Traces and statistics.

use celerity_ze::plan::trace::{Header, Line, Place};
use celerity_ze::*;
use std::path::Path;
use test_support::*;

fn only_file_in(folder: &Path) -> String {
    std::fs::read_to_string(folder.read_dir().unwrap().next().unwrap().unwrap().path()).unwrap()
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
        (3, 7, false)
    );
    let Line::Request(request) = &lines[5] else { panic!("{text}") };
    assert_eq!(
        (request.places, &*request.boxes, request.flags, request.engine),
        ([Place::Device(1), Place::Pinned], &columns(2)[..], 1, Engine::Copy)
    );
    assert!(matches!(lines[6], Line::End { at_ns, .. } if at_ns > request.at_ns) && request.submit_ns > 0);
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
            eventually(|| logs::all().contains(warning).then_some(()));
            assert_eq!(logs::all().matches(warning).count(), 1);
        });
    }
    let text = only_file_in(folder.path());
    assert!(text.len() > 30_000 && text.ends_with("}}\n"));
}

#[test]
fn a_poll_does_not_wait_for_a_write_of_the_trace() {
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

#[test]
fn a_job_that_is_killed_keeps_its_trace() {
    let folder = tempfile::tempdir().unwrap();
    isolated(&[("CZE_TRACE", folder.path().join("trace").to_str().unwrap()), ("CZE_STRATEGY", "region")], || {
        let fixture = Fixture::default();
        fixture.device(0, &[1; 77]);
        let start = std::path::PathBuf::from(std::env::var_os("CZE_TRACE").unwrap());
        // Nothing more is submitted, and no exit handler runs.
        eventually(|| only_file_in(start.parent().unwrap()).contains(r#"{"end":"#).then_some(()));
        finish_at_once()
    });
    assert_mentions(&only_file_in(folder.path()), &["[1,1,77]"]);
}

#[test]
fn a_run_that_is_handed_over_counts_as_one_command_on_both_sides() {
    let ran = try_isolated(&[("CZE_STATS", "1")], || {
        let fixture = Fixture::default();
        let (host, device) = (fixture.host(&[1; 64]), fixture.backend.device_buffer(0, 64).unwrap());
        let boxes = [Box3::sized([1, 1, 64])];
        let request = packed(&boxes);
        let copy = RawCopy { source: host.pointer(), dest: device.pointer(), request, after: &[], after_native: &[] };
        (0..3).for_each(|_| assert!(fixture.lanes[0].offer(&copy, Flags::NONE).unwrap().is_some()));
    });
    ran.inspect(|output| assert_mentions(output, &["commands: 3 (row by row: 3)"]));
}

#[test]
fn switching_the_backend_off_warns_that_nothing_is_recorded() {
    let ran = try_isolated(&[("CZE_BACKEND", "off"), ("CZE_STATS", "1"), ("CZE_TRACE", "/nonexistent/run")], || {
        let mut choice = 0;
        for _ in 0..2 {
            // SAFETY: the output is a local.
            assert_eq!(unsafe { ffi::cze_backend_choice(&mut choice) }, ffi::CZE_OK);
        }
        eprintln!("{}", logs::all());
    });
    ran.inspect(|output| assert_mentions(output, &["CZE_BACKEND=off", "CZE_STATS", "CZE_TRACE"]));
}

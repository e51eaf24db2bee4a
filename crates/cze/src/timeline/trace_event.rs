//! The timeline in the Trace Event format. Each device of each rank is a process there, and so is each rank's host. Each
//! lane is a thread.

use super::item::{Item, Track, Work};
use super::process::{Process, ran_on};
use crate::output::{NewFile, size_name};
use anyhow::{Context, Result};
use celerity_ze::plan::trace::HostWork;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use tempfile::NamedTempFile;

/// Events of one thread must not overlap, so work on the host takes up to so many threads of each kind.
const MOST_THREADS: usize = 8;

struct Thread {
    id: usize,
    free_from: i64,
}

pub struct TraceEvents {
    file: NewFile,
    /// The first failure to write stays here.
    draft: io::Result<BufWriter<NamedTempFile>>,
    /// By process and device.
    pids: BTreeMap<(usize, Option<usize>), usize>,
    threads: BTreeMap<(usize, Track), Vec<Thread>>,
    /// As on Linux, no two threads have the same id, and a process has that of its first.
    last_id: usize,
    separator: &'static str,
}

fn microseconds(nanoseconds: i64) -> f64 {
    nanoseconds as f64 / 1e3
}

/// Its name, its category and its details.
fn describe(work: &Work) -> (String, &'static str, Value) {
    match work {
        Work::Kernel { name, items, .. } => {
            (if name.is_empty() { "kernel" } else { name }.into(), "kernel", json!({ "work_items": items }))
        }
        Work::Copy(copy) => {
            let details = json!({
                "ends": copy.ends(),
                "bytes": copy.bytes,
                "boxes": copy.boxes,
                "runs": copy.runs,
                "first_box": copy.extents.map(|extent| extent.to_string()).join(" x "),
                "element_size": copy.element_size,
                "route": copy.route(),
                "reason": copy.reason.text(),
                "commands": copy.commands,
            });
            (format!("{} {}", copy.direction().name(), size_name(copy.bytes)), "copy", details)
        }
        Work::Host { work, bytes } => {
            let name = match work {
                HostWork::Allocation => format!("allocation {}", size_name(*bytes)),
                HostWork::Free => "free".into(),
                HostWork::Copy => format!("host copy {}", size_name(*bytes)),
                HostWork::Task => "host task".into(),
            };
            (name, "host", json!({ "bytes": bytes }))
        }
    }
}

impl TraceEvents {
    pub fn begin(file: NewFile) -> Result<Self> {
        let mut draft = BufWriter::new(file.draft().with_context(|| file.problem())?);
        let draft = draft.write_all(b"{\"displayTimeUnit\":\"ns\",\"traceEvents\":[").map(|()| draft);
        Ok(Self { file, draft, pids: BTreeMap::new(), threads: BTreeMap::new(), last_id: 0, separator: "" })
    }

    pub fn add(&mut self, index: usize, process: &Process, item: &Item) {
        let (pid, tid, start) = self.place(index, process, item);
        let (name, category, mut details) = describe(&item.work);
        details["submitted_us"] = microseconds(item.submitted).into();
        details["waited_for_submission_us"] = microseconds(item.submitted - item.issued).into();
        details["duration_by"] = match (item.end, item.device_ns) {
            (None, _) => "nobody: no end was seen",
            (_, None) => "the host",
            _ => "the device",
        }
        .into();
        let mut event = json!({ "name": name, "cat": category, "pid": pid, "tid": tid, "ts": microseconds(start), "args": details });
        match item.end {
            Some(end) => (event["ph"], event["dur"]) = ("X".into(), microseconds((end - start).max(0)).into()),
            None => (event["ph"], event["s"]) = ("i".into(), "t".into()),
        }
        self.write(&event);
    }

    pub fn finish(self, processes: &[Process]) -> Result<()> {
        let Self { file, draft, .. } = self;
        let finish = |mut draft: BufWriter<NamedTempFile>| {
            writeln!(draft, "\n],\"otherData\":{}}}", json!({ "ran_on": ran_on(processes) }))?;
            file.replace_by(draft.into_inner().map_err(|failure| failure.into_error())?)
        };
        draft.and_then(finish).with_context(|| file.problem())
    }

    /// The ids of the item's process and thread, and its start there.
    fn place(&mut self, index: usize, process: &Process, item: &Item) -> (usize, usize, i64) {
        let (device, next_id) = (item.track.device(), self.last_id + 1);
        let pid = *self.pids.entry((index, device)).or_insert(next_id);
        if pid == next_id {
            let name = device
                .and_then(|device| process.device_names.get(&device))
                .map(|name| format!(": {name}"))
                .unwrap_or_default();
            let part = device.map_or("host".into(), |device| format!("device {device}{name}"));
            self.write(&json!({ "name": "process_name", "ph": "M", "pid": pid, "args": { "name": format!("{}, {part}", process.title()) } }));
        }
        let threads = self.threads.entry((index, item.track)).or_default();
        let most = if device.is_some() { 1 } else { MOST_THREADS };
        if threads.len() < most && threads.iter().all(|thread| thread.free_from > item.start) {
            threads.push(Thread { id: next_id, free_from: item.start });
        }
        let thread =
            threads.iter_mut().min_by_key(|thread| thread.free_from.max(item.start)).expect("one was just added");
        let (tid, start) = (thread.id, thread.free_from.max(item.start));
        thread.free_from = start.max(item.span()[1]);
        if tid == next_id {
            self.last_id = tid;
            self.write(&json!({ "name": "thread_name", "ph": "M", "pid": pid, "tid": tid, "args": { "name": item.track.name() } }));
        }
        (pid, tid, start)
    }

    /// One event to a line.
    fn write(&mut self, event: &Value) {
        let separator = std::mem::replace(&mut self.separator, ",");
        if let Ok(Err(error)) = self.draft.as_mut().map(|draft| write!(draft, "{separator}\n{event}")) {
            self.draft = Err(error);
        }
    }
}

//! The timeline in the Trace Event format. Each device of each rank is a process there, and each lane a thread.

use super::process::{Item, Process, Work};
use super::summary::ran_on;
use crate::output::size_name;
use serde_json::{Value, json};

fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e3
}

fn event(item: &Item, pid: usize, tid: usize) -> Value {
    let (name, category, mut details) = match &item.work {
        Work::Kernel { items } => ("kernel".into(), "kernel", json!({ "work_items": items })),
        Work::Copy(copy) => {
            let details = json!({
                "ends": copy.ends(),
                "bytes": copy.shape.bytes,
                "boxes": copy.shape.blocks,
                "runs": copy.shape.runs,
                "first_box": copy.extents.map(|extent| extent.to_string()).join(" x "),
                "element_size": copy.element_size,
                "route": copy.route(),
                "reason": copy.reason.text(),
                "commands": copy.commands,
            });
            (format!("{} {}", copy.direction().name(), size_name(copy.shape.bytes)), "copy", details)
        }
    };
    details["submitted_us"] = microseconds(item.submitted).into();
    details["duration_by"] = match (item.end, item.device_ns) {
        (None, _) => "nobody: no end was seen",
        (_, None) => "the host",
        _ => "the device",
    }
    .into();
    let mut event = json!({ "name": name, "cat": category, "pid": pid, "tid": tid, "ts": microseconds(item.start), "args": details });
    match item.end {
        Some(_) => (event["ph"], event["dur"]) = ("X".into(), microseconds(item.duration()).into()),
        None => (event["ph"], event["s"]) = ("i".into(), "t".into()),
    }
    event
}

/// One event to a line.
pub fn text(processes: &[Process]) -> String {
    let (mut events, mut pid, mut tid) = (Vec::new(), 0, 0);
    for process in processes {
        for (lane, items) in process.lanes() {
            let device = items[0].device;
            if lane == 0 {
                pid = tid + 1;
                let name = process.device_names.get(&device).map(|name| format!(": {name}")).unwrap_or_default();
                let name = format!("{}, device {device}{name}", process.title());
                events.push(
                    json!({ "name": "process_name", "ph": "M", "pid": pid, "args": { "name": name } }).to_string(),
                );
            }
            // As on Linux, no two threads have the same id, and a process has that of its first.
            tid += 1;
            let name = format!("lane {lane}");
            events.push(
                json!({ "name": "thread_name", "ph": "M", "pid": pid, "tid": tid, "args": { "name": name } })
                    .to_string(),
            );
            events.extend(items.iter().map(|item| event(item, pid, tid).to_string()));
        }
    }
    let about = json!({ "ran_on": ran_on(processes) });
    format!("{{\"displayTimeUnit\":\"ns\",\"otherData\":{about},\"traceEvents\":[\n{}\n]}}\n", events.join(",\n"))
}

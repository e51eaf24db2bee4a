//! The results, for reading.

use super::results::Results;
use super::summary::{BEST_FORCED, Summary};

fn cells<T>(values: impl IntoIterator<Item = T>, text: impl Fn(T) -> Option<String>) -> String {
    values.into_iter().map(|value| format!(" {:>14}", text(value).unwrap_or("-".into()))).collect()
}

pub fn text(results: &Results) -> String {
    let (methods, rivals) = (results.methods(), results.rivals());
    let width = results.rows.iter().map(|row| row.entry.shape.chars().count()).fold(5, usize::max);
    let mut lines = vec![
        format!("{}, driver {}", results.device, results.driver),
        "Median microseconds from submission to completion; then cze's rate, and how many times as fast it is. Bytes verified.".into(),
    ];
    lines.extend(results.lacked_peer.then(|| "This device has no peer, so pinned memory stands in for one.".into()));
    lines.push(format!(
        "\n{:<width$} {:<12} load {:>10} {:>8} {:>6}{}    GB/s{}",
        "shape",
        "direction",
        "bytes",
        "runs",
        "times",
        cells(&methods, |method| Some(method.to_string())),
        cells(&rivals, |rival| Some(format!("x {rival}")))
    ));
    for row in &results.rows {
        let size = row.entry.size();
        lines.push(format!(
            "{:<width$} {:<12} {} {:>10} {:>8} {:>6}{} {:>7}{}",
            row.entry.shape,
            row.entry.direction,
            row.load.name(),
            size.bytes,
            size.runs,
            row.entry.occurrences.unwrap_or(1),
            cells(&methods, |method| Some(format!("{:.1}", row.time_of(method)?))),
            row.time_of("cze").map_or("-".into(), |time| format!("{:.2}", size.bytes as f64 / time / 1e3)),
            cells(&rivals, |rival| Some(format!("{:.2}", row.gain("cze", rival)?)))
        ));
    }
    for group in results.summaries().chunk_by(|a, b| (a.ours, a.load, a.group) == (b.ours, b.load, b.group)) {
        let Summary { ours, load, group: name, count, .. } = group[0];
        lines.push(format!("\nGeometric mean over {count} {name} case(s), {}, of {ours}:", load.name()));
        lines.extend(group.iter().map(|Summary { rival, mean, total, close, worst: (worst, row), .. }| {
            let close =
                if *rival == BEST_FORCED { format!("; within 10% in {:.1}%", close * 100.0) } else { String::new() };
            format!(
                "  {mean:.2} times as fast as {rival}; {total:.2} in total time{close}; worst {worst:.2}, on {}",
                row.title()
            )
        }));
    }
    lines.join("\n")
}

//! The results as text and as JSON.

use super::{Results, advice};
use crate::output::size_name;
use serde_json::{Value, json};

pub fn text(results: &Results) -> String {
    let mut lines: Vec<_> = results.devices.iter().map(|(device, name)| format!("GPU {device}: {name}")).collect();
    lines.push(format!("Driver {}. Bytes verified.", results.driver));
    lines.push(format!(
        "The latency is the median time of {} in microseconds. Then come the GB/s at each size, of all copies that run at once together.",
        size_name(results.sizes[0])
    ));
    let line = |ends: &str, route: &str, cells: Vec<String>| {
        format!("{ends:<21}{route:<27}{}", cells.iter().map(|cell| format!("{cell:>10}")).collect::<String>())
    };
    for rows in results.rows.chunk_by(|a, b| a.case.pattern == b.case.pattern) {
        let heads = ["latency".into()].into_iter().chain(results.sizes.iter().map(|&size| size_name(size)));
        lines.push(format!("\n{}", line(&rows[0].case.pattern.name().to_uppercase(), "route", heads.collect())));
        for row in rows {
            let rates = (0..results.sizes.len()).map(|size| format!("{:.2}", results.gb_per_s(row, size)));
            let cells = [format!("{:.1}", row.times_us[0])].into_iter().chain(rates).collect();
            lines.push(line(&row.case.ends(), row.case.route.name(), cells));
        }
    }
    lines.push(String::new());
    lines.extend(results.pairs.iter().map(|(pair, obstacle)| advice::for_pair(results, *pair, obstacle.as_deref())));
    lines.join("\n").trim_end().into()
}

pub fn json(results: &Results) -> Value {
    let records = results.rows.iter().flat_map(|row| {
        results.sizes.iter().enumerate().map(move |(size, bytes)| {
            json!({
                "pattern": row.case.pattern.name(),
                "copies": Value::from_iter(row.case.flows.iter().map(|[from, to]| json!({ "from": from.to_string(), "to": to.to_string() }))),
                "route": row.case.route.name(),
                "bytes": bytes,
                "median_us": row.times_us[size],
                "gb_per_s": results.gb_per_s(row, size),
            })
        })
    });
    let pairs = results.pairs.iter().map(|(pair, obstacle)| {
        json!({ "devices": pair, "peers": obstacle.is_none(), "advice": advice::for_pair(results, *pair, obstacle.as_deref()) })
    });
    json!({
        "devices": Value::from_iter(results.devices.iter().map(|(device, name)| json!({ "index": device, "name": name }))),
        "driver": results.driver,
        "results": Value::from_iter(records),
        "pairs": Value::from_iter(pairs),
    })
}

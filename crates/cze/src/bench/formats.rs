//! The results, for programs.

use super::results::Results;
use anyhow::Result;
use serde_json::{Value, json};

fn rounded(value: f64) -> f64 {
    (value * 1e3).round() / 1e3
}

fn records(results: &Results) -> impl Iterator<Item = Value> {
    results.rows.iter().flat_map(|row| {
        let size = row.entry.size();
        row.timings.iter().map(move |timing| {
            json!({
                "shape": row.entry.shape,
                "direction": row.entry.direction,
                "method": timing.method,
                "bytes": size.bytes,
                "median_us": rounded(timing.median_us),
                "driver_calls": timing.commands,
                "load": row.load.name(),
                "gb_per_s": rounded(size.bytes as f64 / timing.median_us / 1e3),
                "boxes": size.blocks,
                "runs": size.runs,
                "occurrences": row.entry.occurrences.unwrap_or(1),
            })
        })
    })
}

pub fn json(results: &Results) -> Value {
    let summaries = results.summaries().into_iter().map(|summary| {
        json!({
            "method": summary.ours,
            "against": summary.rival,
            "load": summary.load.name(),
            "group": summary.group,
            "count": summary.count,
            "mean": rounded(summary.mean),
            "total": rounded(summary.total),
            "within_10_percent": rounded(summary.close),
            "worst": rounded(summary.worst.0),
            "worst_case": summary.worst.1.title(),
        })
    });
    json!({
        "device": results.device,
        "driver": results.driver,
        "results": Value::from_iter(records(results)),
        "summary": Value::from_iter(summaries),
    })
}

pub fn csv(results: &Results) -> Result<String> {
    // A spreadsheet would take a trace's name for a formula.
    let as_text =
        |text: &str| format!("{}{text}", if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" });
    let mut writer = csv::Writer::from_writer(Vec::new());
    for (index, mut record) in records(results).enumerate() {
        (record["device"], record["driver"]) = (results.device.clone().into(), results.driver.clone().into());
        let fields = record.as_object().expect("a record is an object");
        if index == 0 {
            writer.write_record(fields.keys())?;
        }
        writer.write_record(fields.values().map(|value| value.as_str().map_or(value.to_string(), as_text)))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?.trim_end().into())
}

//! The results as bars: one for each case, or for each trace.

use super::results::{Results, Row};
use super::summary::BEST_CUDA;
use crate::measure::Stock;
use anyhow::{Context, Result};

fn bars(results: &Results, rival: &str) -> Vec<(String, f64)> {
    if results.rows.iter().all(|row| row.entry.occurrences.is_none()) {
        let bar = |row: &Row| Some((format!("{}, {}", row.title(), row.load.name()), row.gain("cze", rival)?));
        return results.rows.iter().filter_map(bar).collect();
    }
    let summaries = results.summaries().into_iter().filter(|summary| (summary.ours, summary.rival) == ("cze", rival));
    summaries.map(|summary| (format!("{}, {}", summary.group, summary.load.name()), summary.mean)).collect()
}

pub fn draw(results: &Results) -> Result<String> {
    let rivals = results.rivals();
    let mut charts =
        [Stock::NAME, BEST_CUDA, "boxes"].into_iter().chain(rivals).map(|rival| (rival, bars(results, rival)));
    let (rival, bars) = charts.find(|(_, bars)| !bars.is_empty()).context("a chart needs `cze` and another method")?;
    Ok(crate::chart::speed_ups(&format!("How many times as fast as {rival}"), &results.device, &bars))
}

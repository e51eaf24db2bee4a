//! The results as bars, on a logarithmic scale: one for each case, or for each trace.

use super::results::Results;
use super::summary::BEST_CUDA;
use anyhow::{Context, Result};
use svg::node::element::{Line, Rectangle, Text};
use svg::{Document, Node};

const WIDTH: f64 = 720.0;
const LEFT: f64 = 230.0;
const RIGHT: f64 = WIDTH - 60.0;
const TOP: f64 = 56.0;
const STEP: f64 = 17.0;

fn text(words: &str, x: f64, y: f64, anchor: &str) -> Text {
    Text::new(words).set("x", x.round()).set("y", y).set("text-anchor", anchor)
}

fn bars(results: &Results, rival: &str) -> Vec<(String, f64)> {
    if results.rows.iter().all(|row| row.entry.occurrences.is_none()) {
        let bar = |row: &super::Row| Some((format!("{}, {}", row.title(), row.load.name()), row.gain("cze", rival)?));
        return results.rows.iter().filter_map(bar).collect();
    }
    let summaries = results.summaries().into_iter().filter(|summary| (summary.ours, summary.rival) == ("cze", rival));
    summaries.map(|summary| (format!("{}, {}", summary.group, summary.load.name()), summary.mean)).collect()
}

pub fn draw(results: &Results) -> Result<String> {
    let rivals = results.rivals();
    let mut charts = [BEST_CUDA, "boxes"].into_iter().chain(rivals).map(|rival| (rival, bars(results, rival)));
    let (rival, bars) = charts.find(|(_, bars)| !bars.is_empty()).context("a chart needs `cze` and another method")?;
    let [low, high] = bars.iter().fold([-1, 1], |[low, high], (_, gain)| {
        [low.min(gain.log2().floor() as i32), high.max(gain.log2().ceil() as i32)]
    });
    let x = |gain: f64| (LEFT + (RIGHT - LEFT) * (gain.log2() - f64::from(low)) / f64::from(high - low)).round();
    let bottom = TOP + STEP * bars.len() as f64;
    let mut chart = Document::new()
        .set("width", WIDTH)
        .set("height", bottom + 28.0)
        .set("font-family", "sans-serif")
        .set("font-size", 12)
        .add(Rectangle::new().set("width", "100%").set("height", "100%").set("fill", "white"))
        .add(text(&format!("How many times as fast as {rival}"), 16.0, 24.0, "start").set("font-weight", "bold"))
        .add(text(&format!("{}. Logarithmic scale.", results.device), 16.0, 42.0, "start").set("fill", "#555"));
    for tick in (low..=high).map(|power| 2f64.powi(power)) {
        let line = Line::new().set("x1", x(tick)).set("x2", x(tick)).set("y1", TOP).set("y2", bottom);
        chart.append(line.set("stroke", if tick == 1.0 { "#333" } else { "#ddd" }));
        chart.append(text(&tick.to_string(), x(tick), bottom + 16.0, "middle"));
    }
    for (index, (label, gain)) in bars.iter().enumerate() {
        let (y, [start, end]) = (TOP + STEP * index as f64, [x(gain.min(1.0)), x(gain.max(1.0))]);
        let bar =
            Rectangle::new().set("x", start).set("y", y + 2.0).set("width", end - start).set("height", STEP - 4.0);
        chart.append(bar.set("fill", if *gain < 1.0 { "#c8553d" } else { "#2a6f97" }));
        chart.append(text(label, LEFT - 10.0, y + 13.0, "end"));
        chart.append(text(&format!("{gain:.2}"), end + 5.0, y + 13.0, "start"));
    }
    Ok(format!("{chart}\n"))
}

//! The timeline as a picture, with a row for each lane.

use super::process::{Item, Process};
use super::spans::merged;
use super::summary::ran_on;
use crate::chart::{page, text};
use celerity_ze::Direction;
use svg::Node;
use svg::node::element::{Line, Rectangle};

const WIDTH: f64 = 960.0;
const LEFT: f64 = 200.0;
const RIGHT: f64 = WIDTH - 44.0;
const TOP: f64 = 80.0;
const STEP: f64 = 18.0;
const TICKS: u64 = 5;

/// A kernel has no direction.
const KINDS: [(Option<Direction>, &str); 6] = [
    (None, "#9aa5ad"),
    (Some(Direction::HostToDevice), "#2a6f97"),
    (Some(Direction::DeviceToHost), "#e08e0b"),
    (Some(Direction::WithinDevice), "#3f8f5b"),
    (Some(Direction::BetweenDevices), "#b0413e"),
    (Some(Direction::HostToHost), "#7d5ba6"),
];

fn kind_of(item: &Item) -> Option<Direction> {
    item.copy().map(|copy| copy.direction())
}

fn bar(x: f64, y: f64, width: f64, colour: &str) -> Rectangle {
    let rounded = |value: f64| (value * 10.0).round() / 10.0;
    Rectangle::new()
        .set("x", rounded(x))
        .set("y", y)
        .set("width", rounded(width))
        .set("height", STEP - 5.0)
        .set("fill", colour)
}

pub fn draw(processes: &[Process]) -> String {
    let [start, end] =
        processes.iter().filter_map(Process::span).reduce(|[a, b], [c, d]| [a.min(c), b.max(d)]).unwrap_or_default();
    let length = (end - start).max(1);
    let x = |time: u64| LEFT + (RIGHT - LEFT) * (time - start) as f64 / length as f64;
    let rows: Vec<_> = processes.iter().flat_map(|process| process.lanes().map(move |lane| (process, lane))).collect();
    let bottom = TOP + STEP * rows.len() as f64;
    let mut chart = page("Kernels and copies, as the host saw them end", &ran_on(processes), [WIDTH, bottom + 28.0]);

    let is_shown = |kind| processes.iter().flat_map(|process| &process.items).any(|item| kind_of(item) == kind);
    for (index, (kind, colour)) in KINDS.into_iter().filter(|(kind, _)| is_shown(*kind)).enumerate() {
        let left = LEFT + 122.0 * index as f64;
        chart.append(bar(left, TOP - 26.0, 13.0, colour));
        chart.append(text(kind.map_or("kernel", Direction::name), left + 17.0, TOP - 15.0, "start"));
    }
    for time in (0..=TICKS).map(|tick| start + length / TICKS * tick) {
        let at = x(time).round();
        chart.append(Line::new().set("x1", at).set("x2", at).set("y1", TOP).set("y2", bottom).set("stroke", "#ddd"));
        chart.append(text(&format!("{:.2} ms", time as f64 / 1e6), at, bottom + 16.0, "middle"));
    }
    // Bars that no eye could tell apart become one, which keeps the file small.
    let gap = length / (4.0 * (RIGHT - LEFT)) as u64;
    for (index, (process, (lane, items))) in rows.into_iter().enumerate() {
        let y = TOP + STEP * index as f64;
        let rank = if processes.len() > 1 { format!("{}, ", process.title()) } else { String::new() };
        chart.append(text(&format!("{rank}device {}, lane {lane}", items[0].device), LEFT - 10.0, y + 13.0, "end"));
        for (kind, colour) in KINDS {
            for [from, to] in merged(items.iter().filter(|item| kind_of(item) == kind).map(Item::span), gap) {
                chart.append(bar(x(from), y + 2.0, (x(to) - x(from)).max(0.5), colour));
            }
        }
    }
    format!("{chart}\n")
}

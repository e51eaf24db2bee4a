//! The timeline as a picture, with a row for each lane and for each kind of work on the host.

use super::item::{Item, Track, Work};
use super::process::{Process, ran_on};
use crate::chart::{page, text};
use celerity_ze::Direction;
use std::collections::BTreeMap;
use svg::Node;
use svg::node::element::{Line, Rectangle};

const WIDTH: f64 = 1040.0;
const LEFT: f64 = 200.0;
const RIGHT: f64 = WIDTH - 44.0;
const TOP: f64 = 80.0;
const STEP: f64 = 18.0;
const TICKS: i64 = 5;
/// No eye could tell more bars in a row apart, so closer ones become one. That bounds the memory and the file.
const MOST_BARS: usize = 3000;
const MOST_ROWS: usize = 512;

/// Kernels, copies by [`Direction`], and work on the host.
const COLOURS: [&str; 7] = ["#9aa5ad", "#2a6f97", "#e08e0b", "#3f8f5b", "#b0413e", "#7d5ba6", "#333333"];

fn kind_of(item: &Item) -> usize {
    match &item.work {
        Work::Kernel { .. } => 0,
        Work::Copy(copy) => 1 + copy.direction() as usize,
        Work::Host { .. } => COLOURS.len() - 1,
    }
}

fn name_of(kind: usize) -> &'static str {
    kind.checked_sub(1)
        .map_or("kernel", |index| Direction::ALL.get(index).map_or("on the host", |direction| direction.name()))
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

/// Leaves spans in order, which are further apart than `gap`.
fn merge(spans: &mut Vec<[i64; 2]>, gap: i64) {
    spans.sort_unstable();
    spans.dedup_by(|&mut [start, end], [_, kept_end]| {
        let joins = start <= *kept_end + gap;
        if joins {
            *kept_end = end.max(*kept_end);
        }
        joins
    });
}

#[derive(Default)]
pub struct Chart {
    /// By process and track, the spans of each kind.
    rows: BTreeMap<(usize, Track), [Vec<[i64; 2]>; COLOURS.len()]>,
    /// It leaves out the last frees, as the summary does.
    run: Option<[i64; 2]>,
}

impl Chart {
    pub fn add(&mut self, process: usize, item: &Item) {
        let [start, end] = item.span();
        if item.track != Track::Allocations {
            self.run = Some(self.run.map_or([start, end], |[first, last]| [first.min(start), last.max(end)]));
        }
        if self.rows.len() < MOST_ROWS || self.rows.contains_key(&(process, item.track)) {
            let spans = &mut self.rows.entry((process, item.track)).or_default()[kind_of(item)];
            spans.push([start, end]);
            if spans.len() > 2 * MOST_BARS {
                let (first, last) =
                    spans.iter().fold((start, end), |(first, last), span| (first.min(span[0]), last.max(span[1])));
                merge(spans, (last - first) / MOST_BARS as i64 + 1);
            }
        }
    }

    pub fn draw(self, processes: &[Process]) -> String {
        let [start, end] = self.run.unwrap_or_default();
        let length = (end - start).max(1);
        let x = |time: i64| LEFT + (RIGHT - LEFT) * (time.clamp(start, start + length) - start) as f64 / length as f64;
        let bottom = TOP + STEP * self.rows.len() as f64;
        let mut chart =
            page("Kernels and copies, as the host saw them end", &ran_on(processes), [WIDTH, bottom + 28.0]);
        let shown = (0..COLOURS.len()).filter(|&kind| self.rows.values().any(|row| !row[kind].is_empty()));
        for (index, kind) in shown.enumerate() {
            let left = LEFT + 118.0 * index as f64;
            chart.append(bar(left, TOP - 26.0, 13.0, COLOURS[kind]));
            chart.append(text(name_of(kind), left + 17.0, TOP - 15.0, "start"));
        }
        for time in (0..=TICKS).map(|tick| start + length / TICKS * tick) {
            let at = x(time).round();
            chart
                .append(Line::new().set("x1", at).set("x2", at).set("y1", TOP).set("y2", bottom).set("stroke", "#ddd"));
            chart.append(text(&format!("{:.2} ms", time as f64 / 1e6), at, bottom + 16.0, "middle"));
        }
        for (index, ((process, track), kinds)) in self.rows.into_iter().enumerate() {
            let y = TOP + STEP * index as f64;
            let rank = if processes.len() > 1 { format!("{}, ", processes[process].title()) } else { String::new() };
            let device = track.device().map(|device| format!("device {device}, ")).unwrap_or_default();
            chart.append(text(&format!("{rank}{device}{}", track.name()), LEFT - 10.0, y + 13.0, "end"));
            for (mut spans, colour) in kinds.into_iter().zip(COLOURS) {
                merge(&mut spans, length / MOST_BARS as i64);
                for [from, to] in spans.into_iter().filter(|&[from, to]| from <= end && to >= start) {
                    chart.append(bar(x(from), y + 2.0, (x(to) - x(from)).max(0.5), colour));
                }
            }
        }
        format!("{chart}\n")
    }
}

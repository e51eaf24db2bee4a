//! The one-way results as a matrix for each route, from every place to every other.

use super::cases::{End, Pattern};
use super::{Results, Row};
use crate::chart::{page, text};
use crate::output::size_name;
use svg::Node;
use svg::node::element::Rectangle;

const CELL: [f64; 2] = [84.0, 38.0];
const MARGIN: f64 = 16.0;
const TOP: f64 = 66.0;

pub fn draw(results: &Results) -> String {
    let rows: Vec<&Row> = results.rows.iter().filter(|row| row.case.pattern == Pattern::OneWay).collect();
    let ends: Vec<_> =
        [End::Host].into_iter().chain(results.devices.iter().map(|&(device, _)| End::Device(device))).collect();
    let mut routes = Vec::new();
    for row in &rows {
        routes.extend((!routes.contains(&row.case.route)).then_some(row.case.route));
    }
    let largest = results.sizes.len() - 1;
    let fastest = rows.iter().map(|row| results.gb_per_s(row, largest)).fold(0.0, f64::max);
    let panel = [MARGIN + CELL[0] * (ends.len() + 1) as f64, CELL[1] * (ends.len() as f64 + 1.6)];
    let title = format!(
        "GB/s at {} and the time of {}, from each row to each column",
        size_name(results.sizes[largest]),
        size_name(results.sizes[0])
    );
    let size = [(2.0 * panel[0] + MARGIN).max(720.0), TOP + panel[1] * routes.len().div_ceil(2) as f64];
    let mut chart = page(&title, &results.devices[0].1, size);
    for (index, &route) in routes.iter().enumerate() {
        let (left, top) = (MARGIN + panel[0] * (index % 2) as f64, TOP + panel[1] * (index / 2) as f64);
        let corner =
            |column: usize, row: usize| (left + CELL[0] * (column + 1) as f64, top + CELL[1] * (row + 1) as f64);
        chart.append(text(route.name(), left + CELL[0], top + 10.0, "start").set("font-weight", "bold"));
        for (place, end) in ends.iter().enumerate() {
            let (x, y) = corner(place, place);
            chart.append(text(&end.to_string(), x + CELL[0] / 2.0, top + CELL[1] - 7.0, "middle"));
            chart.append(text(&end.to_string(), left + CELL[0] - 8.0, y + 23.0, "end"));
        }
        for row in rows.iter().filter(|row| row.case.route == route) {
            let [from, to] = row.case.flows[0].map(|end| ends.iter().position(|&known| known == end).unwrap_or(0));
            let ((x, y), rate) = (corner(to, from), results.gb_per_s(row, largest));
            let cell =
                Rectangle::new().set("x", x).set("y", y).set("width", CELL[0] - 2.0).set("height", CELL[1] - 2.0);
            chart.append(
                cell.set("fill", "#2a6f97").set("fill-opacity", format!("{:.2}", 0.08 + 0.42 * rate / fastest)),
            );
            chart.append(text(&format!("{rate:.1} GB/s"), x + CELL[0] / 2.0, y + 15.0, "middle"));
            chart.append(
                text(&format!("{:.1} µs", row.times_us[0]), x + CELL[0] / 2.0, y + 30.0, "middle").set("fill", "#444"),
            );
        }
    }
    format!("{chart}\n")
}

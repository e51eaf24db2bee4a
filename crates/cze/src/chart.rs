//! What the charts have in common, and the chart of speed-ups.

use svg::node::element::{Line, Rectangle, Text};
use svg::{Document, Node};

const WIDTH: f64 = 720.0;
const LEFT: f64 = 290.0;
const RIGHT: f64 = WIDTH - 60.0;
const TOP: f64 = 56.0;
const STEP: f64 = 17.0;

pub fn text(words: &str, x: f64, y: f64, anchor: &str) -> Text {
    Text::new(words).set("x", x.round()).set("y", y).set("text-anchor", anchor)
}

/// A white page with a heading.
pub fn page(title: &str, subtitle: &str, [width, height]: [f64; 2]) -> Document {
    Document::new()
        .set("width", width)
        .set("height", height)
        .set("font-family", "sans-serif")
        .set("font-size", 12)
        .add(Rectangle::new().set("width", "100%").set("height", "100%").set("fill", "white"))
        .add(text(title, 16.0, 24.0, "start").set("font-weight", "bold"))
        .add(text(subtitle, 16.0, 42.0, "start").set("fill", "#555"))
}

/// One bar for each label and factor, on a logarithmic scale.
pub fn speed_ups(title: &str, ran_on: &str, bars: &[(String, f64)]) -> String {
    let [low, high] = bars.iter().fold([-1, 1], |[low, high], (_, gain)| {
        [low.min(gain.log2().floor() as i32), high.max(gain.log2().ceil() as i32)]
    });
    let x = |gain: f64| (LEFT + (RIGHT - LEFT) * (gain.log2() - f64::from(low)) / f64::from(high - low)).round();
    let bottom = TOP + STEP * bars.len() as f64;
    let mut chart = page(title, &format!("{ran_on}. Logarithmic scale."), [WIDTH, bottom + 28.0]);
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
    format!("{chart}\n")
}

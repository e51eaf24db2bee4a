//! Which choices a new table changes, and what the measurements say that gains.

use super::curves::Point;
use crate::bench::geometric_mean;
use crate::measure::Timing;
use celerity_ze::plan::{Costs, Link};
use celerity_ze::{Engine, Strategy};

pub fn link_name(link: Link) -> &'static str {
    match link {
        Link::Within => "within the device",
        Link::FromPackedHost => "from packed host memory",
        Link::FromStridedHost => "from strided host memory",
        Link::ToPackedHost => "to packed host memory",
        Link::ToStridedHost => "to strided host memory",
        Link::PackedPeer => "with a packed peer",
        Link::StridedPeer => "with a strided peer",
    }
}

/// What the table's choice took, if that was measured.
fn chosen(costs: &Costs, point: &Point) -> Option<Timing> {
    let has_kernel = point.timings.iter().any(|timing| timing.method == "kernel");
    let (engine, strategy) = costs.choice(point.shape, point.link, has_kernel)?;
    let method = match (strategy, engine) {
        (Strategy::Rows, _) => return None,
        (Strategy::Kernel, _) => "kernel",
        (_, Engine::Compute) => "region-compute",
        (_, Engine::Copy) => "region-copy",
    };
    point.timings.iter().copied().find(|timing| timing.method == method)
}

pub fn describe(old: &Costs, new: &Costs, points: &[Point]) -> Vec<String> {
    let line = |points: &[Point]| {
        let choices = points.iter().filter_map(|point| Some((chosen(old, point)?, chosen(new, point)?, point.shape)));
        let changed = choices.filter(|(old, new, _)| old.method != new.method);
        let gains: Vec<_> = changed.map(|(old, new, shape)| (old.median_us / new.median_us, old, new, shape)).collect();
        let start = format!("{:<26}{} of {} choices change", link_name(points[0].link), gains.len(), points.len());
        let Some((most, old, new, shape)) = gains.iter().max_by(|a, b| a.0.total_cmp(&b.0)) else { return start };
        format!(
            "{start}, to {:.2} times the speed; at most {most:.2}, by {} for {} on {} bytes in {} run(s)",
            geometric_mean(gains.iter().map(|gain| (gain.0, 1.0))),
            new.method,
            old.method,
            shape.bytes,
            shape.runs
        )
    };
    points.chunk_by(|a, b| a.link == b.link).map(line).collect()
}

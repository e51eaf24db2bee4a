//! Each method's curve: timed at several sizes for each row width, and fitted with a line.

use super::Tuner;
use crate::measure::{Load, Method, Timing, Workload};
use anyhow::{Context, Result};
use celerity_ze::plan::{Curve, Link, LinkCosts, Shape, WIDTHS};
use celerity_ze::{Box3, Layout};
use copy_check::{Case, Place};
use std::time::{Duration, Instant};

const SIZES: [u64; 4] = [2 << 10, 64 << 10, 1 << 20, 16 << 20];
const MOST_ROWS: u64 = 1 << 15;
/// Between rows. It keeps them aligned, and off a power of two.
const GAP: u64 = 1984;
const BOXES: u64 = 256;

/// One request, and what each method took.
pub struct Point {
    pub link: Link,
    pub shape: Shape,
    pub timings: Vec<Timing>,
}

/// So many rows, in one box or in a box each, between two strided sides.
pub fn rows(width: u64, count: u64, apart: bool) -> Case {
    let layout = Layout::Strided(Box3::sized([1, count, width + GAP]));
    let each = (0..count).map(|row| Box3::at([0, row, 0], [1, 1, width]));
    let boxes = if apart { each.collect() } else { vec![Box3::sized([1, count, width])] };
    Case { source_layout: layout, dest_layout: layout, boxes, element_size: 1 }
}

/// Four digits say more than the clock does.
pub fn rounded(value: f64) -> f64 {
    format!("{value:.3e}").parse().unwrap_or(value)
}

fn curve_of<'a>(costs: &'a mut LinkCosts, method: &str) -> &'a mut Curve {
    match method {
        "region-compute" => &mut costs.compute,
        "region-copy" => &mut costs.copy,
        _ => &mut costs.kernel,
    }
}

/// The start and the time per byte with the least relative error over pairs of bytes and time. Where the sizes are too
/// alike to show a rate, it stays `per_byte`.
fn fit(samples: &[(f64, f64)], per_byte: f64) -> (f64, f64) {
    let mean = |value: &dyn Fn(f64, f64) -> f64| {
        let weighted =
            |value: &dyn Fn(f64, f64) -> f64| samples.iter().map(|&(x, y)| value(x, y) / (y * y)).sum::<f64>();
        weighted(value) / weighted(&|_, _| 1.0)
    };
    let (bytes, time) = (mean(&|x, _| x), mean(&|_, y| y));
    let slope = mean(&|x, y| (x - bytes) * (y - time)) / mean(&|x, _| (x - bytes).powi(2));
    let per_byte = if samples.len() > 1 && slope.is_finite() && slope > 0.0 { slope } else { per_byte };
    ((time - per_byte * bytes).max(0.0), per_byte)
}

impl Tuner {
    /// The case across this link.
    pub(super) fn across(&self, link: Link, mut case: Case) -> Result<Workload> {
        let here = Place::Device(self.subject.device);
        let peer = || self.subject.peer.map(Place::Device).context("there is no peer");
        match link {
            Link::Within | Link::ToPackedHost | Link::PackedPeer => case.dest_layout = Layout::Linearized(0),
            Link::FromPackedHost => case.source_layout = Layout::Linearized(0),
            _ => {}
        }
        let places = match link {
            Link::Within => [here; 2],
            Link::FromPackedHost | Link::FromStridedHost => [Place::Pinned, here],
            Link::ToPackedHost | Link::ToStridedHost => [here, Place::Pinned],
            Link::PackedPeer => [here, peer()?],
            Link::StridedPeer => [peer()?, here],
        };
        Ok(Workload::new(case, places))
    }

    fn time_each(&mut self, link: Link, case: Case) -> Result<Vec<Timing>> {
        let methods: Vec<_> = self.methods.iter().map(|method| method as &dyn Method).collect();
        self.stopwatch.measure(&self.across(link, case)?, Load::Idle, &methods)
    }

    pub(super) fn measure_commands(&mut self, link: Link) -> Result<()> {
        let (one, many) = (self.time_each(link, rows(64, 1, true))?, self.time_each(link, rows(64, BOXES, true))?);
        for (one, many) in one.iter().zip(many) {
            let each = (many.median_us - one.median_us) / (BOXES - 1) as f64;
            curve_of(&mut self.costs[link], one.method).per_command_us = rounded(each.max(0.0));
        }
        Ok(())
    }

    /// Larger sizes are left out once a quarter of `time` has gone.
    pub(super) fn measure_width(&mut self, link: Link, point: usize, time: Duration) -> Result<()> {
        let (width, start, first) = (WIDTHS[point], Instant::now(), self.points.len());
        let is_one_run = point + 1 == WIDTHS.len();
        let mut sizes = SIZES
            .map(|bytes| if is_one_run { [bytes, 1] } else { [width, (bytes / width).clamp(2, MOST_ROWS)] })
            .to_vec();
        sizes.dedup();
        for (index, [width, count]) in sizes.into_iter().enumerate() {
            if index == 0 || start.elapsed() < time / 4 {
                let timings = self.time_each(link, rows(width, count, false))?;
                self.points.push(Point {
                    link,
                    shape: Shape { blocks: 1, runs: count, bytes: width * count },
                    timings,
                });
            }
        }
        for (index, timing) in self.points[first].timings.iter().enumerate() {
            let curve = curve_of(&mut self.costs[link], timing.method);
            // The policy adds the further commands of a copy that was split.
            let sample = |point: &Point| {
                let Timing { median_us, commands, .. } = point.timings[index];
                (
                    point.shape.bytes as f64,
                    (median_us - (commands - 1) as f64 * curve.per_command_us).max(median_us / 10.0),
                )
            };
            let samples: Vec<_> = self.points[first..].iter().map(sample).collect();
            let (start, per_byte) = fit(&samples, 1e-3 / curve.gb_per_s[point]);
            (curve.start_us[point], curve.gb_per_s[point]) = (rounded(start), rounded(1e-3 / per_byte));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::{fit, rounded};

    #[test]
    fn a_line_is_found_again_and_noise_gives_no_rate() {
        let (start, per_byte) = fit(&[1e3, 1e5, 1e7].map(|bytes| (bytes, 8.0 + bytes / 2e4)), 1.0);
        assert_eq!([start, per_byte].map(rounded), [8.0, 5e-5]);
        assert_eq!(fit(&[(1e3, 9.0), (1e5, 8.0)], 1e-6).1, 1e-6);
        assert_eq!(rounded(fit(&[(1e3, 9.0)], 1e-3).0), 8.0);
    }
}

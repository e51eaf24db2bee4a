//! How many times as fast the library is: by case, and over groups of cases.

use super::results::{AS_ON_A770, Results, Row};
use crate::measure::{Configured, Load};
use copy_check::Place;

pub const BEST_CUDA: &str = "best CUDA";
pub const BEST_FORCED: &str = "best forced";
pub const ALL_TRACES: &str = "all traces";

/// Of values with their weights.
pub fn geometric_mean(values: impl Iterator<Item = (f64, f64)> + Clone) -> f64 {
    let total: f64 = values.clone().map(|(_, weight)| weight).sum();
    (values.map(|(value, weight)| value.ln() * weight).sum::<f64>() / total).exp()
}

/// A method's name, or that of the group whose fastest member stands for it.
fn rival_of(method: &'static str) -> &'static str {
    match method {
        _ if method.starts_with("cuda-") => BEST_CUDA,
        _ if Configured::FORCED.iter().any(|forced| forced.0 == method) => BEST_FORCED,
        _ => method,
    }
}

fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.fold(Vec::new(), |mut seen, item| {
        seen.extend((!seen.contains(&item)).then_some(item));
        seen
    })
}

impl Row {
    /// Of a method, or of a rival.
    pub fn time_of(&self, name: &str) -> Option<f64> {
        let fitting = self.timings.iter().filter(|timing| timing.method == name || rival_of(timing.method) == name);
        fitting.map(|timing| timing.median_us).reduce(f64::min)
    }

    pub fn gain(&self, ours: &str, rival: &str) -> Option<f64> {
        Some(self.time_of(rival)? / self.time_of(ours)?)
    }

    pub fn title(&self) -> String {
        let size = self.entry.size();
        let detail = self.entry.occurrences.map(|_| format!(", {} bytes in {} run(s)", size.bytes, size.runs));
        format!("{} {}{}", self.entry.shape, self.entry.direction, detail.unwrap_or_default())
    }

    fn weight(&self) -> f64 {
        self.entry.occurrences.unwrap_or(1) as f64
    }

    fn groups(&self) -> Vec<&str> {
        match self.entry.workload.places {
            _ if self.entry.occurrences.is_some() => vec![&self.entry.shape, ALL_TRACES],
            places if places.contains(&Place::Ordinary) => vec!["pageable"],
            places if places.contains(&Place::Pinned) => vec!["pinned", "device and pinned"],
            [from, to] if from == to => vec!["device and pinned"],
            _ => vec!["peers"],
        }
        .into_iter()
        .chain(self.entry.headline.then_some("headline"))
        .collect()
    }
}

/// One group of cases, under one load, against one rival.
pub struct Summary<'a> {
    pub ours: &'static str,
    pub rival: &'static str,
    pub load: Load,
    pub group: &'a str,
    /// Cases, or a trace's requests.
    pub count: u64,
    pub mean: f64,
    /// The rival's time for all of them, over ours.
    pub total: f64,
    /// The share of them in which we take at most 10% longer.
    pub close: f64,
    pub worst: (f64, &'a Row),
}

impl Results {
    pub fn methods(&self) -> Vec<&'static str> {
        distinct(self.rows.iter().flat_map(|row| &row.timings).map(|timing| timing.method))
    }

    pub fn rivals(&self) -> Vec<&'static str> {
        distinct(self.methods().into_iter().filter(|&method| method != "cze" && method != AS_ON_A770).map(rival_of))
    }

    pub fn summaries(&self) -> Vec<Summary<'_>> {
        let mut groups =
            distinct(self.rows.iter().flat_map(|row| row.groups().into_iter().map(|group| (row.load, group))));
        groups.sort_by_key(|&(load, group)| (load as u8, group == ALL_TRACES));
        let mut summaries = Vec::new();
        for (ours, (load, group)) in
            ["cze", AS_ON_A770].into_iter().flat_map(|ours| groups.iter().map(move |group| (ours, *group)))
        {
            let rows = self.rows.iter().filter(|row| row.load == load && row.groups().contains(&group));
            for rival in self.rivals() {
                let gains: Vec<_> = rows.clone().filter_map(|row| Some((row.gain(ours, rival)?, row))).collect();
                let Some(&worst) = gains.iter().min_by(|a, b| a.0.total_cmp(&b.0)) else { continue };
                let sum = |value: &dyn Fn(f64, &Row) -> f64| {
                    gains.iter().map(|&(gain, row)| value(gain, row) * row.weight()).sum::<f64>()
                };
                let (count, time) = (sum(&|_, _| 1.0), |name| sum(&|_, row| row.time_of(name).unwrap_or(0.0)));
                summaries.push(Summary {
                    ours,
                    rival,
                    load,
                    group,
                    count: count as u64,
                    mean: geometric_mean(gains.iter().map(|&(gain, row)| (gain, row.weight()))),
                    total: time(rival) / time(ours),
                    close: sum(&|gain, _| f64::from(gain * 1.1 >= 1.0)) / count,
                    worst,
                });
            }
        }
        summaries
    }
}

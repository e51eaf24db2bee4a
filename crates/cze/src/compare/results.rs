//! The programs' times, as a table, JSON and a chart.

use super::program::Setup;
use super::statistics::{Samples, SpeedUp, Verdict};
use crate::bench::geometric_mean;
use serde_json::{Value, json};
use std::collections::BTreeSet;

pub struct Row {
    pub program: String,
    pub ranks: usize,
    /// As asked for. Ranks share a GPU if there are fewer than ranks.
    pub devices_per_node: Option<usize>,
    /// Of all ranks.
    pub device_names: Vec<String>,
    /// Otherwise the times are of whole runs.
    pub times_steps: bool,
    /// `None` if the program prints no result.
    pub results_agree: Option<bool>,
    /// In microseconds, by [`Setup`], as far as they ran.
    pub times: Vec<Samples>,
}

impl Row {
    fn speed_up(&self, setup: Setup) -> Option<SpeedUp> {
        let ours = self.times.get(setup as usize).filter(|_| setup != Setup::Stock)?;
        Some(SpeedUp::over(&self.times[Setup::Stock as usize], ours))
    }

    fn title(&self) -> String {
        let devices = self.device_names.len();
        match (self.ranks, self.devices_per_node) {
            (1, _) => format!("{}, {devices} device(s)", self.program),
            (ranks, None) => format!("{}, {devices} device(s) in {ranks} ranks", self.program),
            (ranks, Some(count)) => format!("{}, {count} device(s) on each node, {ranks} ranks", self.program),
        }
    }

    fn text(&self) -> String {
        let results = match self.results_agree {
            Some(true) => "the results are the same",
            Some(false) => "the results DIFFER",
            None => "no line starts with \"result:\"",
        };
        let timed =
            if self.times_steps { "" } else { "; it prints no \"step_us:\", so whole runs were timed, with start-up" };
        let mut text = format!("{}: {results}{timed}", self.title());
        for (setup, times) in Setup::ALL.into_iter().zip(&self.times) {
            let (median, [least, most]) = (times.median(), times.range());
            text += &format!("\n  {:<9}{:>34}", setup.name(), format!("{median:.1} us ({least:.0} to {most:.0})"));
            if let Some(SpeedUp { factor, interval: [low, high], verdict }) = self.speed_up(setup) {
                let interval =
                    if verdict == Verdict::TooFewRuns { String::new() } else { format!(" ({low:.2} to {high:.2})") };
                text += &format!("{factor:>9.2}x{interval}, {}", verdict.name());
            }
        }
        text
    }
}

pub struct Results {
    pub label: Option<String>,
    pub rows: Vec<Row>,
}

impl Results {
    fn ran_on(&self) -> String {
        let names: BTreeSet<_> = self.rows.iter().flat_map(|row| &row.device_names).map(String::as_str).collect();
        Vec::from_iter(names).join("; ") + &self.label.as_ref().map(|label| format!(" ({label})")).unwrap_or_default()
    }

    fn speed_ups(&self, setup: Setup) -> Vec<(String, SpeedUp)> {
        self.rows.iter().filter_map(|row| Some((row.title(), row.speed_up(setup)?))).collect()
    }

    fn conclusion(&self, setup: Setup) -> String {
        let all = self.speed_ups(setup);
        let Some((title, worst)) = all.iter().min_by(|a, b| a.1.factor.total_cmp(&b.1.factor)) else {
            return "not run, since no rank has two GPUs that are peers".into();
        };
        let are_all = |verdict| all.iter().all(|(_, speed_up)| speed_up.verdict == verdict);
        if are_all(Verdict::WithinNoise) {
            return "the difference from stock is within the noise; more --runs would show a smaller one".into();
        }
        let mean = geometric_mean(all.iter().map(|(_, speed_up)| (speed_up.factor, 1.0)));
        let worst = if all.len() > 1 {
            format!(", as a geometric mean; worst {:.2}, on {title}", worst.factor)
        } else {
            String::new()
        };
        let doubt = if are_all(Verdict::TooFewRuns) { "; too few runs to tell that from noise" } else { "" };
        format!("{mean:.2} times as fast as stock{worst}{doubt}")
    }

    pub fn text(&self) -> String {
        let legend =
            "The median time of a step (least to most), and how many times as fast as stock Celerity (interval).";
        let [without, with] = [Setup::NoPeers, Setup::Peers].map(|setup| self.conclusion(setup));
        let rows = Vec::from_iter(self.rows.iter().map(Row::text)).join("\n\n");
        format!("Ran on {}.\n{legend}\n\n{rows}\n\nWithout peers: {without}.\nWith peers: {with}.", self.ran_on())
    }

    pub fn json(&self) -> Value {
        let records = self.rows.iter().flat_map(|row| {
            Setup::ALL.into_iter().zip(&row.times).map(|(setup, times)| {
                let speed_up = row.speed_up(setup);
                json!({
                    "program": row.program,
                    "ranks": row.ranks,
                    "devices": row.device_names.len(),
                    "setup": setup.name(),
                    "timed": if row.times_steps { "step" } else { "run" },
                    "median_us": times.median(),
                    "least_us": times.range()[0],
                    "most_us": times.range()[1],
                    "speed_up": speed_up.map_or(1.0, |speed_up| speed_up.factor),
                    "interval": speed_up.map(|speed_up| speed_up.interval),
                    "verdict": speed_up.map(|speed_up| speed_up.verdict.name()),
                    "results_agree": row.results_agree,
                })
            })
        });
        json!({ "device": self.ran_on(), "results": Value::from_iter(records) })
    }

    pub fn chart(&self) -> String {
        let title = "A step without peers: how many times as fast as stock Celerity";
        let bar = |(title, speed_up): (String, SpeedUp)| match speed_up.verdict {
            Verdict::WithinNoise => (format!("{title} (noise)"), speed_up.factor),
            _ => (title, speed_up.factor),
        };
        crate::chart::speed_ups(
            title,
            &self.ran_on(),
            &Vec::from_iter(self.speed_ups(Setup::NoPeers).into_iter().map(bar)),
        )
    }
}

//! The programs' times, as a table, JSON and a chart.

use super::program::Setup;
use crate::bench::geometric_mean;
use serde_json::{Value, json};

/// In microseconds.
pub struct Spread {
    median: f64,
    least: f64,
    most: f64,
}

impl From<Vec<f64>> for Spread {
    /// There is at least one sample.
    fn from(mut samples: Vec<f64>) -> Self {
        samples.sort_by(f64::total_cmp);
        let last = samples.len() - 1;
        Self { median: samples[last / 2].midpoint(samples[last.div_ceil(2)]), least: samples[0], most: samples[last] }
    }
}

pub struct Row {
    pub program: String,
    pub devices: usize,
    /// Otherwise the times are of whole runs.
    pub times_steps: bool,
    /// `None` if the program prints no result.
    pub results_agree: Option<bool>,
    /// By [`Setup`], as far as they ran.
    pub times: Vec<Spread>,
}

impl Row {
    fn speed_up(&self, setup: Setup) -> Option<f64> {
        Some(self.times[Setup::Stock as usize].median / self.times.get(setup as usize)?.median)
    }

    fn title(&self) -> String {
        format!("{}, {} device(s)", self.program, self.devices)
    }

    fn remarks(&self) -> String {
        let results = match self.results_agree {
            Some(true) => "same",
            Some(false) => "DIFFER",
            None => "not printed",
        };
        format!("{results}{}", if self.times_steps { "" } else { "; whole runs were timed, with start-up" })
    }
}

pub struct Results {
    pub device: String,
    pub rows: Vec<Row>,
}

impl Results {
    fn speed_ups(&self, setup: Setup) -> Vec<(String, f64)> {
        self.rows.iter().filter_map(|row| Some((row.title(), row.speed_up(setup)?))).collect()
    }

    pub fn text(&self) -> String {
        let width = self.rows.iter().map(|row| row.program.chars().count()).fold(7, usize::max);
        let line = |program: &str, devices: &str, [stock, no_peers, peers]: [&str; 3], results: &str| {
            format!("{program:<width$} {devices:>7} {stock:>26} {no_peers:>33} {peers:>33}  {results}")
        };
        let mut lines = vec![
            self.device.clone(),
            "Median microseconds for a step (least to most), and how many times as fast as stock Celerity.\n".into(),
            line("program", "devices", Setup::ALL.map(Setup::name), "results"),
        ];
        for row in &self.rows {
            let cells = Setup::ALL.map(|setup| match (row.times.get(setup as usize), row.speed_up(setup)) {
                (Some(Spread { median, least, most }), Some(factor)) => {
                    let factor = if setup == Setup::Stock { String::new() } else { format!(" {factor:6.2}") };
                    format!("{median:.1} ({least:.0} to {most:.0}){factor}")
                }
                _ => "-".into(),
            });
            lines.push(line(
                &row.program,
                &row.devices.to_string(),
                cells.each_ref().map(String::as_str),
                &row.remarks(),
            ));
        }
        lines.push(String::new());
        for (setup, words) in [(Setup::NoPeers, "Without peers"), (Setup::Peers, "With peers")] {
            let all = self.speed_ups(setup);
            lines.push(match all.iter().min_by(|a, b| a.1.total_cmp(&b.1)) {
                Some((title, worst)) => {
                    let mean = geometric_mean(all.iter().map(|&(_, factor)| (factor, 1.0)));
                    format!(
                        "{words}: {mean:.2} times as fast as stock, as a geometric mean; worst {worst:.2}, on {title}"
                    )
                }
                None => format!("{words}: not run, since the first two devices are no peers, or only one was used"),
            });
        }
        lines.join("\n")
    }

    pub fn json(&self) -> Value {
        let records = self.rows.iter().flat_map(|row| {
            Setup::ALL.into_iter().zip(&row.times).map(|(setup, time)| {
                json!({
                    "program": row.program,
                    "devices": row.devices,
                    "setup": setup.name(),
                    "timed": if row.times_steps { "step" } else { "run" },
                    "median_us": time.median,
                    "least_us": time.least,
                    "most_us": time.most,
                    "speed_up": row.speed_up(setup),
                    "results_agree": row.results_agree,
                })
            })
        });
        json!({ "device": self.device, "results": Value::from_iter(records) })
    }

    pub fn chart(&self) -> String {
        let title = "A step without peers: how many times as fast as stock Celerity";
        crate::chart::speed_ups(title, &self.device, &self.speed_ups(Setup::NoPeers))
    }
}

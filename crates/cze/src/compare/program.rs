//! Runs a Celerity program once, and reads what it printed.

use anyhow::{Context, Result, bail, ensure};
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

/// How many of a failed program's last lines are shown.
const SHOWN_LINES: usize = 12;

#[derive(Clone, Copy, PartialEq)]
pub enum Setup {
    Stock,
    NoPeers,
    Peers,
}

impl Setup {
    pub const ALL: [Self; 3] = [Self::Stock, Self::NoPeers, Self::Peers];

    pub fn name(self) -> &'static str {
        match self {
            Self::Stock => "stock",
            Self::NoPeers => "no peers",
            Self::Peers => "peers",
        }
    }

    fn variables(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Stock => &[("CZE_BACKEND", "off")],
            Self::NoPeers => &[("CZE_BACKEND", "require"), ("CZE_PEERS", "off")],
            Self::Peers => &[("CZE_BACKEND", "require")],
        }
    }
}

pub struct Program {
    pub name: String,
    words: Vec<OsString>,
}

pub struct Run {
    pub step_us: Option<f64>,
    pub whole_us: f64,
    /// Its lines that start with `result:`, sorted, since ranks print in any order.
    pub result: String,
}

impl Program {
    /// Splits the words as a shell would, and expands nothing.
    pub fn parse(command: &str) -> Result<Self> {
        let words = shlex::split(command).filter(|words| !words.is_empty());
        let words = words.with_context(|| format!("the command {command:?} is empty, or has an open quote"))?;
        Ok(Self { name: command.trim().into(), words: words.into_iter().map(Into::into).collect() })
    }

    pub fn suite(path: &Path) -> Result<Vec<Self>> {
        let path = std::path::absolute(path)?;
        let listed =
            Command::new(&path).arg("suite").output().with_context(|| format!("{} cannot be run", path.display()))?;
        ensure!(
            listed.status.success(),
            "{} lists no suite: {}",
            path.display(),
            String::from_utf8_lossy(&listed.stderr).trim()
        );
        let with_path = |line| {
            Self::parse(line)
                .map(|Self { name, words }| Self { name, words: [vec![path.clone().into()], words].concat() })
        };
        String::from_utf8_lossy(&listed.stdout).lines().map(with_path).collect()
    }

    pub fn run(&self, setup: Setup, devices: usize) -> Result<Run> {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).stdin(Stdio::null()).envs(setup.variables().iter().copied());
        // At this level Celerity names its devices and its backend, and logs nothing in a step.
        command.env("CELERITY_LOG_LEVEL", "debug").env("ZE_AFFINITY_MASK", first_devices(devices));
        let start = Instant::now();
        let output = command.output().context("it cannot be started")?;
        let whole_us = start.elapsed().as_secs_f64() * 1e6;
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        let lines: Vec<_> = text.lines().map(str::trim).collect();
        if !output.status.success() {
            bail!("it ended with {}:\n{}", output.status, lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n"));
        }
        let used = (0..).take_while(|device| text.contains(&format!("\" as D{device} ("))).count();
        ensure!(used > 0, "it named no device, so it does not seem to be a Celerity program");
        ensure!(used == devices, "Celerity took {used} device(s), and not {devices}");
        ensure!(
            text.contains("Copies go through celerity-ze") == (setup != Setup::Stock),
            "CZE_BACKEND has no effect on it; build its Celerity with this backend"
        );

        let steps = lines.iter().filter_map(|line| line.strip_prefix("step_us:")).map(|number| {
            let time = number.trim().parse::<f64>().ok().filter(|time| time.is_finite() && *time > 0.0);
            time.with_context(|| format!("it printed \"step_us:{number}\", which is no time"))
        });
        // The slowest rank sets the pace.
        let step_us = steps.collect::<Result<Vec<_>>>()?.into_iter().reduce(f64::max);
        let mut results: Vec<_> = lines.into_iter().filter(|line| line.starts_with("result:")).collect();
        results.sort_unstable();
        Ok(Run { step_us, whole_us, result: results.join("\n") })
    }
}

/// The mask for the first devices of those that the user's own mask leaves.
fn first_devices(count: usize) -> String {
    let entries: Vec<String> = match std::env::var("ZE_AFFINITY_MASK").ok().filter(|mask| !mask.trim().is_empty()) {
        Some(mask) => mask.split(',').take(count).map(Into::into).collect(),
        None => (0..count).map(|device| device.to_string()).collect(),
    };
    entries.join(",")
}

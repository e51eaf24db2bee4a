//! `cze tune`: measures what each way of copying costs on this node, and writes the table that the library chooses by.

mod changes;
mod curves;
mod relay;
mod table_file;

use crate::measure::{Configured, Stopwatch, Subject};
use crate::output::{print, progress};
use anyhow::Result;
use celerity_ze::Tuning;
use celerity_ze::plan::{Costs, Link, WIDTHS};
use std::path::PathBuf;
use std::time::{Duration, Instant};
use table_file::TableFile;

#[derive(clap::Args)]
pub struct Options {
    /// The file or folder to write [default: that of CZE_TUNING, or the user's config folder]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Measure only this device [default: one of each kind and slot width]
    #[arg(long)]
    device: Option<usize>,
    /// The time for measuring. What is not reached keeps its costs
    #[arg(long, value_name = "SECONDS", default_value_t = 90, value_parser = clap::value_parser!(u32).range(1..))]
    time: u32,
}

/// The measurements of one kind of GPU.
struct Tuner {
    subject: Subject,
    stopwatch: Stopwatch,
    /// Region copies on each engine, and the kernel.
    methods: Vec<Configured>,
    costs: Costs,
    points: Vec<curves::Point>,
    notes: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let (start, first) = (Instant::now(), Subject::open(options.device.unwrap_or(0))?);
    let backend = &first.backend;
    let place = match (&options.output, &first.settings.tuning) {
        (Some(path), _) | (_, Tuning::Path(path)) => Tuning::Path(path.clone()),
        _ => Tuning::ConfigFolder,
    };
    // Every file is tried before any time is spent.
    let mut kinds: Vec<(usize, TableFile)> = Vec::new();
    for device in options.device.map_or(0..backend.device_count(), |device| device..device + 1) {
        let info = backend.device_info(device)?;
        if !kinds.iter().any(|(_, file)| file.is_for_the_kind_of(info)) {
            kinds.push((device, TableFile::open(&place, info)?));
        }
    }
    let share = Duration::from_secs(options.time.into()) / kinds.len() as u32;
    for (turn, (device, file)) in (1..).zip(kinds) {
        let (old, before) = match file.costs() {
            Some(costs) => (costs, file.path().display().to_string()),
            None => backend.costs(device).map(|(costs, source)| (costs.clone(), source.to_owned()))?,
        };
        let mut tuner = Tuner::new(&first.on(device)?, old.clone(), share)?;
        if let Err(error) = tuner.measure(start + share * turn) {
            // Commands may still run, and destroying their lists would wait for them.
            std::mem::forget(tuner);
            return Err(error.context("no table was written"));
        }
        file.store(tuner.costs.clone(), &mut tuner.notes)?;
        let lines = [changes::describe(&old, &tuner.costs, &tuner.points), tuner.notes.clone()].concat();
        print(format_args!(
            "Device {device}: {}. Bytes verified.\nBefore: {before}\n  {}\nWrote {}",
            backend.device_info(device)?.labelled_name(),
            lines.join("\n  "),
            file.path().display()
        ))?;
    }
    Ok(())
}

impl Tuner {
    fn new(subject: &Subject, costs: Costs, time: Duration) -> Result<Self> {
        let methods = Configured::FORCED[..3].iter().map(|&forced| Configured::forced(subject, forced));
        // There are some 700 timings, and verifying them takes as long again.
        let stopwatch = Stopwatch::new(subject, (time / 4000).min(Duration::from_millis(20)))?;
        Ok(Self {
            subject: subject.clone(),
            stopwatch,
            methods: methods.collect::<Result<_>>()?,
            costs,
            points: Vec::new(),
            notes: Vec::new(),
        })
    }

    fn measure(&mut self, deadline: Instant) -> Result<()> {
        let links: Vec<_> =
            Link::ALL.into_iter().filter(|link| !link.is_peer() || self.subject.peer.is_some()).collect();
        let (steps, mut missed) = (links.len() * WIDTHS.len() + 2, 0);
        for (step, (link, point)) in
            links.into_iter().flat_map(|link| (0..WIDTHS.len()).rev().map(move |point| (link, point))).enumerate()
        {
            progress(step, steps, &format!("{}, rows of {} bytes", changes::link_name(link), WIDTHS[point]));
            let Some(left) = deadline.checked_duration_since(Instant::now()) else {
                missed += 1;
                continue;
            };
            if point + 1 == WIDTHS.len() {
                self.measure_commands(link)?;
            }
            self.measure_width(link, point, left / (steps - step) as u32)?;
        }
        progress(steps - 1, steps, "relays");
        match Instant::now() < deadline {
            true => self.measure_relay()?,
            false => missed += 1,
        }
        self.notes.extend(
            (missed > 0).then(|| {
                format!("The time ran out, so {missed} of {steps} steps keep their costs; --time gives more.")
            }),
        );
        anyhow::ensure!(self.costs.is_valid(), "the clock gave times that make no sense");
        Ok(())
    }
}

//! `cze tune`: measures what each way of copying costs on this node, and writes the table that the library chooses by.

mod changes;
mod curves;
mod detours;

use crate::measure::{Configured, Stopwatch, Subject};
use crate::output::{NewFile, print, progress};
use anyhow::{Context, Result};
use celerity_ze::Tuning;
use celerity_ze::plan::{Costs, Link, WIDTHS};
use celerity_ze::tuning::{self, Table};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

#[derive(clap::Args)]
pub struct Options {
    /// The file or folder to write [default: that of CZE_TUNING, or the user's config folder]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Measure only this device [default: one of each kind]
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
    let mut kinds: Vec<(usize, Table)> = Vec::new();
    for device in options.device.map_or(0..backend.device_count(), |device| device..device + 1) {
        let info = backend.device_info(device)?;
        if !kinds.iter().any(|(_, table)| table.is_for(info)) {
            kinds.push((device, Table::new(info, backend.costs(device)?.0.clone())));
        }
    }
    let place = match (&options.output, &first.settings.tuning) {
        (Some(path), _) | (_, Tuning::Path(path)) => Tuning::Path(path.clone()),
        _ => Tuning::ConfigFolder,
    };
    let share = Duration::from_secs(options.time.into()) / kinds.len() as u32;
    for (turn, (device, old)) in (1..).zip(kinds) {
        let info = backend.device_info(device)?;
        let path = tuning::path_for(&place, info).context("there is no home folder; give --output")?;
        if let Some(folder) = path.parent().filter(|_| place == Tuning::ConfigFolder) {
            std::fs::create_dir_all(folder).with_context(|| format!("{} cannot be made", folder.display()))?;
        }
        let file = NewFile::at(&path)?;
        let mut tuner = Tuner::new(&first.on(device)?, old.costs.clone(), share)?;
        if let Err(error) = tuner.measure(start + share * turn) {
            // Commands may still run, and destroying their lists would wait for them.
            std::mem::forget(tuner);
            return Err(error.context("no table was written"));
        }
        let mut tables = earlier_tables(&path, &mut tuner.notes)?;
        tables.retain(|table| !table.is_for(info));
        tables.push(Table::new(info, tuner.costs.clone()));
        file.write(&tuning::to_text(tables))?;
        let lines = [changes::describe(&old.costs, &tuner.costs, &tuner.points), tuner.notes.clone()].concat();
        let before = backend.costs(device)?.1;
        print(format_args!(
            "Device {device}: {}. Bytes verified.\nBefore: {before}\n  {}\nWrote {}",
            info.name,
            lines.join("\n  "),
            path.display()
        ))?;
    }
    Ok(())
}

/// A file that cannot be read may still hold other nodes' work, so it is kept.
fn earlier_tables(path: &Path, notes: &mut Vec<String>) -> Result<Vec<Table>> {
    match tuning::read(path) {
        Err(why) if path.metadata().is_ok_and(|facts| facts.len() > 0) => {
            let spare = PathBuf::from([path.as_os_str(), ".bak".as_ref()].join("".as_ref()));
            std::fs::copy(path, &spare).with_context(|| format!("{why}, nor kept as {}", spare.display()))?;
            notes.push(format!("Kept as {}: {why}", spare.display()));
            Ok(Vec::new())
        }
        tables => Ok(tables.unwrap_or_default()),
    }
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
        for (step, what) in [(steps - 2, "ordinary memory"), (steps - 1, "relays")] {
            progress(step, steps, what);
            match Instant::now() < deadline {
                true if step == steps - 2 => self.measure_ordinary()?,
                true => self.measure_relay()?,
                false => missed += 1,
            }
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

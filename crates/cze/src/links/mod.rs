//! `cze links`: the latency and bandwidth between the host and each device, and between every two devices.
//!
//! It calls the driver directly with contiguous copies, so its figures are those of the machine and not of the library.

mod advice;
mod cases;
mod chart;
mod formats;
mod rig;

use crate::measure::Subject;
use crate::output::{NewFile, print, progress, size_name};
use anyhow::{Context, Result, ensure};
use cases::Case;
use rig::Rig;
use std::path::PathBuf;
use std::time::Duration;

const MAX_BYTES: u64 = 1 << 30;

#[derive(clap::Args)]
pub struct Options {
    /// The sizes of the copies, up to 1G. The smallest gives the latency
    #[arg(long, value_delimiter = ',', default_value = "64,4K,64K,1M,16M,64M", value_parser = parse_size)]
    sizes: Vec<u64>,
    /// Measure only these devices, as `cze doctor` numbers them [default: all]
    #[arg(long, value_delimiter = ',')]
    devices: Vec<usize>,
    /// The time to spend on each figure, once it has three samples
    #[arg(long, default_value_t = 30, value_name = "MS")]
    time: u64,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also draw the matrix into this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

/// As in `64`, `4K` and `16MiB`.
fn parse_size(text: &str) -> Result<u64, String> {
    let upper = text.trim().to_ascii_uppercase();
    let (digits, unit) = upper.split_at(upper.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(upper.len()));
    let power =
        ["", "K", "M", "G"].iter().position(|known| *known == unit.trim().trim_end_matches('B').trim_end_matches('I'));
    let bytes = digits.parse::<u64>().ok().zip(power).and_then(|(count, power)| count.checked_mul(1 << (10 * power)));
    bytes
        .filter(|bytes| (1..=MAX_BYTES).contains(bytes))
        .ok_or("use a whole number from 1 to 1G, with K, M or G or none".into())
}

/// One case at every size.
struct Row {
    case: Case,
    /// The median time until all its copies are done, by size.
    times_us: Vec<f64>,
}

struct Results {
    /// Each device's number and labelled name.
    devices: Vec<(usize, String)>,
    driver: String,
    /// Ascending.
    sizes: Vec<u64>,
    rows: Vec<Row>,
    /// Each pair, and why they are not peers.
    pairs: Vec<([usize; 2], Option<String>)>,
}

impl Results {
    /// Of all the row's copies together, at the size with this index.
    fn gb_per_s(&self, row: &Row, size: usize) -> f64 {
        (self.sizes[size] * row.case.flows.len() as u64) as f64 / row.times_us[size] / 1e3
    }
}

pub fn run(options: &Options) -> Result<()> {
    let chart = options.svg.as_deref().map(NewFile::at).transpose()?;
    let (mut sizes, mut devices) = (options.sizes.clone(), options.devices.clone());
    let subject = Subject::open(devices.first().copied().unwrap_or(0))?;
    let backend = &subject.backend;
    let driver = backend.device_info(0)?.driver;
    if devices.is_empty() {
        devices.extend(
            (0..backend.device_count())
                .filter(|&device| backend.device_info(device).is_ok_and(|info| info.driver == driver)),
        );
    }
    sizes.sort_unstable();
    sizes.dedup();
    devices.sort_unstable();
    devices.dedup();
    let mut results = Results {
        devices: Vec::new(),
        driver: crate::doctor::driver_name(backend.device_info(0)?),
        sizes,
        rows: Vec::new(),
        pairs: Vec::new(),
    };
    for (index, &device) in devices.iter().enumerate() {
        let info = backend.device_info(device)?;
        ensure!(
            info.driver == driver,
            "device {device} has another driver than device 0; select it with ZE_AFFINITY_MASK"
        );
        backend.check_device(device)?;
        results.devices.push((device, info.labelled_name()));
        for &earlier in &devices[..index] {
            results.pairs.push(([earlier, device], backend.why_not_peers(earlier, device)?.map(Into::into)));
        }
    }
    let largest = results.sizes[results.sizes.len() - 1];
    let mut rig = Rig::new(&subject, &devices, largest)
        .with_context(|| format!("there is no room for copies of {}", size_name(largest)))?;
    let cases = cases::all(&devices, &results.pairs, |device, engine| rig.has(device, engine));
    for (step, case) in cases.iter().enumerate() {
        progress(step, cases.len(), &case.to_string());
        let time = |&bytes: &u64| rig.measure(case, bytes, Duration::from_millis(options.time));
        match results.sizes.iter().map(time).collect::<Result<_>>() {
            Ok(times_us) => results.rows.push(Row { case: case.clone(), times_us }),
            Err(error) => {
                // Commands may still run, and destroying their lists would wait for them.
                std::mem::forget(rig);
                return Err(error.context(case.to_string()));
            }
        }
    }
    print(if options.json { format!("{:#}", formats::json(&results)) } else { formats::text(&results) })?;
    chart.map_or(Ok(()), |file| file.write(&chart::draw(&results)))
}

//! `cze bench`: this library against three other ways to copy, on whatever driver is present.

mod methods;
mod report;
mod shapes;

use crate::progress;
use anyhow::{Context, Result, anyhow};
use celerity_ze::{Backend, Config, Lane, Settings};
use copy_check::{Case, Place, Side, first_difference};
use methods::{Copier, Job, Method};
use report::Row;
use std::time::{Duration, Instant};

const MIN_SAMPLES: usize = 3;
const MAX_SAMPLES: usize = 1001;

/// A method runs several times in a row, so that it is timed warm, and then it is the next one's turn.
const SAMPLES_PER_TURN: usize = 10;

#[derive(clap::Args)]
pub struct Options {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The device to measure, as `cze doctor` numbers them
    #[arg(long, default_value_t = 0)]
    device: usize,
    /// Run only the 18 headline cases
    #[arg(long)]
    headline: bool,
    /// Run only these shapes, separated by commas
    #[arg(long, value_delimiter = ',', value_parser = shapes::all().iter().map(|shape| shape.name).collect::<Vec<_>>())]
    shape: Vec<String>,
    /// The time to spend on each method of each case, once it has three samples
    #[arg(long, default_value_t = 150, value_name = "MS")]
    time: u64,
}

/// Which sides are strided.
#[derive(Clone, Copy)]
enum Motion {
    Pack,
    Unpack,
    InPlace,
}

struct Direction {
    name: &'static str,
    places: [Place; 2],
    motion: Motion,
    headline: bool,
}

fn directions(backend: &Backend, device: usize) -> Vec<Direction> {
    let (here, host) = (Place::Device(device), Place::Pinned);
    let mut directions = vec![
        ("d2d", [here, here], Motion::Pack),
        ("d2h", [here, host], Motion::Pack),
        ("h2d", [host, here], Motion::Unpack),
        ("d2d-unpack", [here, here], Motion::Unpack),
        ("d2h-strided", [here, host], Motion::InPlace),
        ("h2d-strided", [host, here], Motion::InPlace),
    ];
    if let Some(peer) =
        (0..backend.device_count()).find(|&peer| peer != device && backend.are_peers(device, peer).unwrap_or(false))
    {
        let peer = Place::Device(peer);
        directions.extend([("peer", [here, peer], Motion::Pack), ("peer-strided", [peer, here], Motion::InPlace)]);
    }
    let direction =
        |(name, places, motion)| Direction { name, places, motion, headline: matches!(name, "d2d" | "d2h") };
    directions.into_iter().map(direction).collect()
}

pub fn run(options: &Options) -> Result<()> {
    let backend = Backend::new(&Config::default())?;
    let device = backend.device_info(options.device)?.name.clone();
    let lanes = (0..backend.device_count()).map(|device| backend.lane(device)).collect::<Result<Vec<_>, _>>()?;
    // SAFETY: it is the loader that the backend has just opened.
    let api = unsafe { level_zero_sys::Api::open(&Settings::parse(std::env::vars_os())?.0.loader) }?;
    let bench = Bench {
        copier: Copier::new(&api, &backend, options.device)?,
        backend: &backend,
        lanes,
        time: Duration::from_millis(options.time),
    };

    let (shapes, directions) = (shapes::all(), directions(&backend, options.device));
    let chosen =
        shapes.iter().filter(|shape| options.shape.is_empty() || options.shape.iter().any(|name| name == shape.name));
    let cases = chosen.flat_map(|shape| {
        directions.iter().map(move |direction| (shape, direction, shape.headline && direction.headline))
    });
    let cases: Vec<_> = cases.filter(|(_, _, headline)| *headline || !options.headline).collect();
    anyhow::ensure!(!cases.is_empty(), "none of these shapes is a headline one");
    let mut rows = Vec::new();
    for (step, &(shape, direction, headline)) in cases.iter().enumerate() {
        let title = format!("{} {}", shape.name, direction.name);
        progress::show(step, cases.len(), &title);
        let mut case = shape.case.clone();
        match direction.motion {
            Motion::Pack => {}
            Motion::Unpack => std::mem::swap(&mut case.source_layout, &mut case.dest_layout),
            Motion::InPlace => case.dest_layout = case.source_layout,
        }
        let results = bench.measure(&case, direction.places).inspect_err(|_| progress::clear()).context(title)?;
        let bytes = case.request().check()?.shape().bytes;
        rows.push(Row { shape: shape.name, direction: direction.name, headline, bytes, results });
    }
    progress::clear();
    if options.json {
        report::print_json(&device, &rows)
    } else {
        report::print_table(&device, &rows)
    };
    Ok(())
}

struct Bench<'a> {
    copier: Copier<'a>,
    backend: &'a Backend,
    lanes: Vec<Lane>,
    time: Duration,
}

impl Bench<'_> {
    /// For each method, the median in microseconds and the number of commands.
    fn measure(&self, case: &Case, [from, to]: [Place; 2]) -> Result<[(f64, u64); 4]> {
        let (original, blank) = case.memory();
        let mut expected = blank.clone();
        case.triple_loop(&original, &mut expected);
        let (mut source, mut dest) =
            (Side::new(self.backend, &self.lanes, from, &original)?, Side::new(self.backend, &self.lanes, to, &blank)?);
        // SAFETY: both sides have the case's sizes, and outlive the job.
        let job = unsafe { Job::new(case, source.pointer(), dest.pointer()) }?;

        let mut commands = [0; 4];
        for method in Method::ALL {
            dest.write(&self.lanes, &blank)?;
            commands[method as usize] = self.copier.run(method, &job)?.1;
            first_difference(dest.read(&self.lanes)?, &expected)
                .map_err(|wrong| anyhow!("`{}` gave wrong bytes: {wrong}", method.name()))?;
        }

        let (mut samples, mut spent) = (Method::ALL.map(|_| Vec::new()), [Duration::ZERO; 4]);
        let wants_more = |samples: &[Duration], spent| {
            samples.len() < MIN_SAMPLES || (samples.len() < MAX_SAMPLES && spent < self.time)
        };
        while (0..4).any(|index| wants_more(&samples[index], spent[index])) {
            for (index, method) in Method::ALL.into_iter().enumerate() {
                let turn = Instant::now();
                for _ in 0..SAMPLES_PER_TURN {
                    if !wants_more(&samples[index], spent[index])
                        || turn.elapsed() > self.time.max(Duration::from_millis(1)) / 10
                    {
                        break;
                    }
                    let time = self.copier.run(method, &job)?.0;
                    samples[index].push(time);
                    spent[index] += time;
                }
            }
        }
        Ok(std::array::from_fn(|index| {
            samples[index].sort();
            (samples[index][samples[index].len() / 2].as_secs_f64() * 1e6, commands[index])
        }))
    }
}

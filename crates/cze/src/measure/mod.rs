//! Times ways to carry out a request, from submission to completion, once their bytes have been verified.

mod arena;
mod bare;
mod channel;
mod commands;
mod library;
mod load;
mod room;
mod stock;

pub(crate) use bare::Bare;
pub(crate) use channel::{Channel, Queue};
pub use commands::Command;
pub(crate) use library::{Configured, ThroughC};
pub(crate) use stock::Stock;

use anyhow::{Context, Result, anyhow, ensure};
use arena::Arena;
use celerity_ze::plan::Plan;
use celerity_ze::{Backend, Config, Settings};
use commands::Runs;
use copy_check::{Case, Place};
use level_zero_sys::Api;
use load::LoadKernel;
use std::ffi::c_void;
use std::time::{Duration, Instant};

const MIN_SAMPLES: usize = 3;
const MAX_SAMPLES: usize = 1001;
const HANG: Duration = Duration::from_secs(120);

/// A method runs several times in a row, so that it is timed warm, and then it is the next one's turn.
const SAMPLES_PER_TURN: usize = 10;

/// Beside a time like this, coming after another method costs nothing that shows.
const NEEDS_NO_WARM_UP: Duration = Duration::from_millis(1);

/// What else the device does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Load {
    /// Nothing
    Idle,
    /// A kernel of 2 ms that fills it has just been launched
    Busy,
}

impl Load {
    pub(crate) fn name(self) -> &'static str {
        ["idle", "busy"][self as usize]
    }
}

/// A request, and where its two sides live.
#[derive(Clone, Debug)]
pub(crate) struct Workload {
    pub case: Case,
    pub places: [Place; 2],
    /// Each base pointer's distance from an aligned address.
    pub misalignment: [u8; 2],
    /// Whether it goes from one device to another, even if other memory stands in for one of them.
    pub is_between_devices: bool,
}

impl Workload {
    pub fn new(case: Case, places: [Place; 2]) -> Self {
        let is_between_devices = matches!(places, [Place::Device(from), Place::Device(to)] if from != to);
        Self { case, places, misalignment: [0; 2], is_between_devices }
    }
}

/// A workload in memory, which stays valid for as long as the job.
pub struct Job<'a> {
    /// The checked request.
    pub plan: Plan<'a>,
    /// The source's and the destination's.
    pub places: [Place; 2],
    /// The source's base pointer.
    pub source: *const c_void,
    /// The destination's.
    pub dest: *mut c_void,
    /// Whether it goes from one device to another, even if other memory stands in for one of them.
    pub is_between_devices: bool,
    /// What else the device does while it is timed.
    pub load: Load,
}

impl Job<'_> {
    /// One 1D, 2D or 3D copy for each box.
    pub fn by_boxes(&self) -> Vec<Command> {
        Runs::of_each_box(&self.plan.request()).iter().flat_map(Runs::at_once).collect()
    }
}

/// Carries a job out once, and gives the time and the copy and kernel commands that it took.
pub type Trial<'a> = Box<dyn FnMut() -> Result<(Duration, u64)> + 'a>;

/// One way to carry out requests.
pub trait Method {
    /// What `--method` and the output call it.
    fn name(&self) -> &'static str;

    /// Does all that may be done before the clock starts. `None` leaves the method out for this job.
    fn prepare<'a>(&'a self, job: &'a Job) -> Result<Option<Trial<'a>>>;

    /// Whether it gives the request's result, and not only moves as many bytes.
    fn is_exact(&self) -> bool {
        true
    }
}

/// Spins, as Celerity's executor does.
pub fn poll(mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !is_done()? {
        ensure!(start.elapsed() < HANG, "a copy did not finish in {HANG:?}");
    }
    Ok(())
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    pub method: &'static str,
    pub median_us: f64,
    pub commands: u64,
}

/// The device that is measured, and the driver under it.
#[derive(Clone)]
pub(crate) struct Subject {
    pub api: &'static Api,
    pub backend: Backend,
    pub settings: Settings,
    pub device: usize,
    pub peer: Option<usize>,
}

impl Subject {
    pub fn open(device: usize) -> Result<Self> {
        let (backend, settings) = (Backend::new(&Config::default())?, Settings::parse(std::env::vars_os())?.0);
        // SAFETY: it is the loader that the backend has just opened, and that stays open.
        let api = Box::leak(Box::new(unsafe { Api::open(&settings.loader) }?));
        Self { api, backend, settings, device, peer: None }.on(device)
    }

    pub fn on(&self, device: usize) -> Result<Self> {
        self.backend.check_device(device)?;
        let is_peer = |&other: &usize| other != device && self.backend.are_peers(device, other).unwrap_or(false);
        Ok(Self { device, peer: (0..self.backend.device_count()).find(is_peer), ..self.clone() })
    }
}

pub(crate) struct Stopwatch {
    subject: Subject,
    arena: Arena,
    load: Option<LoadKernel>,
    /// For each method of a workload, once it has its fewest samples.
    pub time: Duration,
}

impl Stopwatch {
    pub fn new(subject: &Subject, time: Duration) -> Result<Self> {
        Ok(Self { subject: subject.clone(), arena: Arena::new(subject)?, load: None, time })
    }

    /// Comes before any measurement under [`Load::Busy`].
    pub fn prepare_load(&mut self) -> Result<()> {
        self.load = Some(LoadKernel::new(&self.subject).context("the device cannot be kept busy")?);
        Ok(())
    }

    /// Fails if the workload would not fit into the host's memory, with so many methods.
    pub fn make_room(&mut self, workload: &Workload, methods: usize) -> Result<()> {
        let needed = room::needed_for(workload, methods)?;
        room::check(needed).or_else(|_| {
            self.arena.release();
            room::check(needed)
        })
    }

    /// The timings of those methods that take the workload.
    pub fn measure(&mut self, workload: &Workload, load: Load, methods: &[&dyn Method]) -> Result<Vec<Timing>> {
        ensure!(load == Load::Idle || self.load.is_some(), "the load has not been prepared");
        let [source, dest] = self.arena.set_up(workload)?;
        let job = Job {
            plan: workload.case.request().check()?,
            places: workload.places,
            source,
            dest,
            is_between_devices: workload.is_between_devices,
            load,
        };
        let mut entrants = Vec::new();
        for method in methods {
            let Some(mut trial) = method.prepare(&job)? else { continue };
            self.arena.blank()?;
            trial().with_context(|| format!("`{}` failed", method.name()))?;
            if method.is_exact() {
                self.arena.verify()?.map_err(|wrong| anyhow!("`{}` gave wrong bytes: {wrong}", method.name()))?;
            }
            let timing = Timing { method: method.name(), median_us: 0.0, commands: 0 };
            entrants.push(Entrant { trial, timing, samples: Vec::new(), spent: Duration::ZERO });
        }
        while entrants.iter().any(|entrant| entrant.wants_more(self.time)) {
            for entrant in &mut entrants {
                entrant.take_turn(self.time, self.load.as_ref().filter(|_| load == Load::Busy))?;
            }
        }
        Ok(entrants.into_iter().map(Entrant::finish).collect())
    }
}

struct Entrant<'a> {
    trial: Trial<'a>,
    timing: Timing,
    samples: Vec<Duration>,
    spent: Duration,
}

impl Entrant<'_> {
    fn wants_more(&self, time: Duration) -> bool {
        self.samples.len() < MIN_SAMPLES || (self.samples.len() < MAX_SAMPLES && self.spent < time)
    }

    fn run_once(&mut self, load: Option<&LoadKernel>) -> Result<(Duration, u64)> {
        load.map(LoadKernel::launch).transpose()?;
        let result = (self.trial)()?;
        load.map(LoadKernel::finish).transpose()?;
        Ok(result)
    }

    fn take_turn(&mut self, time: Duration, load: Option<&LoadKernel>) -> Result<()> {
        // Otherwise a method would gain from following one that uses the same stream.
        if self.wants_more(time) && self.samples.last().is_none_or(|&last| last < NEEDS_NO_WARM_UP) {
            self.run_once(load)?;
        }
        let until = self.spent + time.max(Duration::from_millis(1)) / 10;
        for _ in 0..SAMPLES_PER_TURN {
            if self.wants_more(time) && self.spent < until {
                let start = Instant::now();
                let (sample, commands) = self.run_once(load)?;
                self.samples.push(sample);
                (self.timing.commands, self.spent) = (commands, self.spent + start.elapsed());
            }
        }
        Ok(())
    }

    fn finish(mut self) -> Timing {
        self.samples.sort();
        Timing { median_us: self.samples[self.samples.len() / 2].as_secs_f64() * 1e6, ..self.timing }
    }
}

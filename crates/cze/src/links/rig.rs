//! The memory and the lists of each device, and the loop that runs a case's copies side by side.

use super::cases::{Case, End, Route};
use crate::measure::Command;
use crate::measure::{Channel, Queue, Subject, poll};
use anyhow::{Result, anyhow};
use celerity_ze::{Buffer, Engine, Lane};
use copy_check::{Place, Side, first_difference, pattern};
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::time::{Duration, Instant};

const MIN_SAMPLES: usize = 3;
const MAX_SAMPLES: usize = 1001;
/// Of the route in pieces, as in the library.
const PIECE_BYTES: u64 = 2 << 20;
/// No source byte has its top bit, so a byte that was not copied never looks right.
const BLANK: u8 = 0xa5;
/// So many bytes past a copy's end are checked too.
const GUARD_BYTES: usize = 64;

struct Station {
    /// Each has its pinned memory and then its device memory.
    sources: [Side; 2],
    dests: [Side; 2],
    /// For what this device sends through the host.
    staging: Buffer,
    /// By engine, for what it sends and for what it receives.
    sending: [Channel; 2],
    receiving: [Channel; 2],
    engines: [bool; 2],
}

pub struct Rig {
    lanes: Vec<Lane>,
    stations: BTreeMap<usize, Station>,
    /// Each source holds this from a place of its own, so that no two are alike.
    original: Vec<u8>,
    blank: Vec<u8>,
}

/// One end of a flow: a station, and which of its two kinds of memory.
#[derive(Clone, Copy)]
struct Terminal {
    device: usize,
    memory: usize,
}

impl Terminal {
    /// The host's memory is that which goes with the device at the other end.
    fn of(end: End, other: End) -> Self {
        match (end, other) {
            (End::Device(device), _) => Self { device, memory: 1 },
            (End::Host, End::Device(device)) => Self { device, memory: 0 },
            (End::Host, End::Host) => unreachable!("every flow has a device"),
        }
    }

    fn pattern_start(self) -> usize {
        2 * self.device + self.memory
    }
}

/// One engine's part in a flow. It copies piece after piece, each once the hop before it has.
struct Hop<'a> {
    channel: &'a Channel,
    from: *const c_void,
    to: *mut c_void,
    started: usize,
    finished: usize,
}

impl Rig {
    pub fn new(subject: &Subject, devices: &[usize], largest: u64) -> Result<Self> {
        let (backend, bytes) = (&subject.backend, largest as usize + GUARD_BYTES);
        let count = devices.iter().max().map_or(0, |last| last + 1);
        let lanes = (0..count).map(|device| backend.lane(device)).collect::<Result<Vec<_>, _>>()?;
        let original: Vec<u8> = pattern(bytes + 2 * count).map(|byte| byte & 0x7f).collect();
        let (blank, mut stations) = (vec![BLANK; bytes], BTreeMap::new());
        for &device in devices {
            let side = |memory: usize, contents: &[u8]| {
                Side::new(backend, &lanes, [Place::Pinned, Place::Device(device)][memory], contents)
            };
            let source = |memory| side(memory, &original[Terminal { device, memory }.pattern_start()..][..bytes]);
            let open = |engine| Queue::of(&Subject { device, ..subject.clone() }, engine)?.open();
            let info = backend.device_info(device)?;
            let station = Station {
                sources: [source(0)?, source(1)?],
                dests: [side(0, &blank)?, side(1, &blank)?],
                staging: backend.host_buffer(bytes)?,
                sending: [open(Engine::Compute)?, open(Engine::Copy)?],
                receiving: [open(Engine::Compute)?, open(Engine::Copy)?],
                engines: [info.compute_engines > 0, info.copy_engines > 0],
            };
            stations.insert(device, station);
        }
        Ok(Self { lanes, stations, original, blank })
    }

    pub fn has(&self, device: usize, engine: Engine) -> bool {
        self.stations[&device].engines[engine as usize]
    }

    /// The median microseconds of the case at this size, once its bytes have been verified.
    pub fn measure(&mut self, case: &Case, bytes: u64, time: Duration) -> Result<f64> {
        let terminals: Vec<_> =
            case.flows.iter().map(|&[from, to]| [Terminal::of(from, to), Terminal::of(to, from)]).collect();
        let (size, mut pointers) = (bytes as usize, Vec::new());
        for &[from, to] in &terminals {
            let sender = self.stations.get_mut(&from.device).expect("the cases are of its devices");
            sender.staging.bytes()?[..size].fill(BLANK);
            let source = sender.sources[from.memory].pointer();
            let dest = &mut self.stations.get_mut(&to.device).expect("the cases are of its devices").dests[to.memory];
            dest.write(&self.lanes, &self.blank[..size + GUARD_BYTES])?;
            pointers.push([source, dest.pointer()]);
        }
        self.run_once(case.route, &terminals, &pointers, bytes)?;
        for &[from, to] in &terminals {
            let dest = &mut self.stations.get_mut(&to.device).expect("the cases are of its devices").dests[to.memory];
            let (copied, guard) = dest.read(&self.lanes, size + GUARD_BYTES)?.split_at(size);
            first_difference(copied, &self.original[from.pattern_start()..][..size])
                .and(first_difference(guard, &self.blank[..GUARD_BYTES]))
                .map_err(|wrong| anyhow!("a copy of {bytes} bytes gave wrong bytes: {wrong}"))?;
        }
        let (start, mut samples) = (Instant::now(), Vec::new());
        while samples.len() < MIN_SAMPLES || (samples.len() < MAX_SAMPLES && start.elapsed() < time) {
            samples.push(self.run_once(case.route, &terminals, &pointers, bytes)?);
        }
        samples.sort();
        Ok(samples[samples.len() / 2].as_secs_f64() * 1e6)
    }

    fn hops(&self, route: Route, [from, to]: [Terminal; 2], [source, dest]: [*mut c_void; 2]) -> Vec<Hop<'_>> {
        let (sender, receiver) = (&self.stations[&from.device], &self.stations[&to.device]);
        let hop =
            |channel, from: *mut c_void, to| Hop { channel, from: from.cast_const(), to, started: 0, finished: 0 };
        let (copy, staging) = (Engine::Copy as usize, sender.staging.pointer());
        match route {
            Route::Direct(engine) if from.memory == 0 => vec![hop(&receiver.receiving[engine as usize], source, dest)],
            Route::Direct(engine) => vec![hop(&sender.sending[engine as usize], source, dest)],
            Route::ThroughHost | Route::InPieces => {
                vec![hop(&sender.sending[copy], source, staging), hop(&receiver.receiving[copy], staging, dest)]
            }
        }
    }

    fn run_once(
        &self,
        route: Route,
        terminals: &[[Terminal; 2]],
        pointers: &[[*mut c_void; 2]],
        bytes: u64,
    ) -> Result<Duration> {
        let piece = if route == Route::InPieces { PIECE_BYTES } else { bytes };
        let starts = (0..bytes).step_by(piece as usize);
        let pieces: Vec<_> = starts
            .map(|start| Command::Plain { source: start, dest: start, bytes: piece.min(bytes - start) })
            .collect();
        let mut flows: Vec<_> =
            terminals.iter().zip(pointers).map(|(&ends, &bases)| self.hops(route, ends, bases)).collect();
        flows.iter().flatten().try_for_each(|hop| hop.channel.reset())?;
        let start = Instant::now();
        poll(|| {
            let mut all_done = true;
            for hops in &mut flows {
                let mut ready = pieces.len();
                for hop in hops {
                    hop.advance(&pieces[..ready])?;
                    ready = hop.finished;
                }
                all_done &= ready == pieces.len();
            }
            Ok(all_done)
        })?;
        Ok(start.elapsed())
    }
}

impl Hop<'_> {
    /// Sees whether its piece is done, and starts the next of those that are ready.
    fn advance(&mut self, ready: &[Command]) -> Result<()> {
        if self.started > self.finished && self.channel.is_done()? {
            self.finished += 1;
        }
        if self.started == self.finished && self.started < ready.len() {
            if self.started > 0 {
                self.channel.reset()?;
            }
            self.channel.submit(self.from, self.to, &ready[self.started..=self.started])?;
            self.started += 1;
        }
        Ok(())
    }
}

//! Everything at once, against a model: lanes, waits, engines, relays, staging, the route through the host, profiling and threads, with a stall, a
//! late event, a loss or a failed call at a random point. `./dev soak` runs it long.

use crate::bare::LateEvent;
use crate::random_costs::random_costs;
use celerity_ze::*;
use copy_check::Case;
use fastrand::Rng;
use std::ffi::c_void;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use test_support::emulator::{count, inject};
use test_support::*;

const BYTES: usize = 16 << 10;
const DEVICES: usize = 3;
const THREADS: usize = 2;
const LANES: usize = 4;
/// Of one thread, in one episode.
const REQUESTS: u64 = 150;
const LONGEST_STALL: Duration = Duration::from_millis(100);

pub fn requests(variable: &str, otherwise: u64) -> u64 {
    std::env::var(variable).map_or(otherwise, |requests| requests.parse().unwrap())
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    None,
    Stall(usize),
    /// Some requests wait for an event that the host signals later.
    LateEvent,
    Loss(usize),
    FailedCall,
}

/// Memory, with what it should hold once the requests so far have ended.
struct Area {
    pointer: *mut c_void,
    device: Option<usize>,
    /// `None` once a request that failed may have written it.
    model: Option<Vec<u8>>,
    /// The requests that a later one must follow, by their index.
    writer: Option<usize>,
    readers: Vec<usize>,
    owner: (Option<Buffer>, Vec<u8>),
}

struct Submitted {
    event: Event,
    lane: usize,
    dest: *mut c_void,
    /// Whether it ended well, once that has been seen.
    seen: Option<bool>,
}

/// Between peers, it is worth a relay.
fn column() -> Case {
    let [source_layout, dest_layout] = [3, 2].map(|width| Layout::Strided(Box3::sized([1, 5000, width])));
    Case { source_layout, dest_layout, boxes: vec![Box3::at([0, 0, 1], [1, 5000, 1])], element_size: 1 }
}

/// One thread's lanes, memory and requests.
struct Player<'a> {
    fixture: &'a Fixture,
    random: Rng,
    lanes: Vec<Lane>,
    areas: Vec<Area>,
    late: &'a LateEvent,
    /// Whether requests may now be made to wait for it.
    is_posting: bool,
    has_peers: bool,
    requests: Vec<Submitted>,
    /// After a loss, each call behind a stuck engine takes a whole timeout.
    timeouts: usize,
}

// SAFETY: the pointers lead to memory that the player alone owns.
unsafe impl Send for Player<'_> {}

impl<'a> Player<'a> {
    fn new(fixture: &'a Fixture, late: &'a LateEvent, mut random: Rng) -> Self {
        let mut area = |index: usize| {
            let mut bytes = vec![0; BYTES];
            random.fill(&mut bytes);
            let device = (index < 2 * DEVICES).then_some(index / 2);
            let buffer = device
                .map(|device| fixture.device(device, &bytes))
                .or_else(|| index.is_multiple_of(2).then(|| fixture.host(&bytes)));
            let pointer = buffer.as_ref().map_or(bytes.as_mut_ptr().cast(), Buffer::pointer);
            Area {
                pointer,
                device,
                model: Some(bytes.clone()),
                writer: None,
                readers: Vec::new(),
                owner: (buffer, bytes),
            }
        };
        let areas = (0..2 * DEVICES + 4).map(&mut area).collect();
        let lanes = (0..LANES).map(|lane| fixture.backend.lane(lane % DEVICES).unwrap()).collect();
        let has_peers = fixture.backend.are_peers(0, 1).unwrap();
        Self { fixture, random, lanes, areas, late, is_posting: false, has_peers, requests: Vec::new(), timeouts: 0 }
    }

    fn case(&mut self) -> Case {
        let packed = Layout::Linearized(self.random.u64(..99));
        match self.random.u8(..8) {
            0 | 1 => {
                let boxes = vec![Box3::sized([1, 1, self.random.u64(..16_000)])];
                Case { source_layout: packed, dest_layout: packed, boxes, element_size: 1 }
            }
            2 if self.random.bool() => Case { dest_layout: packed, ..column() },
            2 => column(),
            _ => std::iter::repeat_with(|| Case::generate(|| self.random.u32(..)))
                .find(|case| case.sizes().iter().all(|&size| size <= BYTES))
                .unwrap(),
        }
    }

    fn submit_any(&mut self, fault: Fault) {
        let (lane, from, case) = (self.random.usize(..LANES), self.random.usize(..self.areas.len()), self.case());
        let to = (from + self.random.usize(1..self.areas.len())) % self.areas.len();
        self.submit(lane, [from, to], &case, fault);
    }

    /// Holds a peer with a relay for `device` pending there, which chance alone seldom does just before a loss.
    fn strand_a_relay(&mut self, device: usize) {
        let peer = (device + 1) % DEVICES;
        (0..self.requests.len()).for_each(|index| self.look_at(index, PATIENCE));
        hold(Some(peer));
        self.submit(device, [2 * peer, 2 * device], &column(), Fault::None);
    }

    fn submit(&mut self, lane: usize, [from, to]: [usize; 2], case: &Case, fault: Fault) {
        let earlier = self.areas[from].writer.iter().chain(&self.areas[to].writer).chain(&self.areas[to].readers);
        let after: Vec<_> = earlier.clone().map(|&index| self.requests[index].event.clone()).collect();
        // A GPU cannot wait for one that is no peer. A copy between two such GPUs waits on the host by itself.
        let (device, sides) = (lane % DEVICES, [from, to].map(|area| self.areas[area].device));
        let is_empty = case.request().check().unwrap().shape().bytes == 0;
        if !self.has_peers && (is_empty || sides.iter().flatten().all(|&owner| owner == device)) {
            let mut foreign =
                earlier.map(|&index| &self.requests[index]).filter(|request| request.lane % DEVICES != device);
            // After a loss, a request may be stuck for good behind another lane's.
            let patience = if matches!(fault, Fault::Loss(_)) { 2 * LONGEST_STALL } else { PATIENCE };
            if foreign.any(|request| request.event.wait(patience).is_err_and(|why| why.kind() == ErrorKind::Timeout)) {
                self.timeouts += 1;
                return assert!(matches!(fault, Fault::Loss(_)));
            }
        }
        let late = [self.late.0];
        let copy = RawCopy {
            source: self.areas[from].pointer,
            dest: self.areas[to].pointer,
            request: case.request(),
            after: &after,
            after_native: if self.is_posting && self.random.u8(..4) == 0 { &late } else { &[] },
        };
        let flags = if self.random.bool() { Flags::COMPUTE_BUSY } else { Flags::NONE };
        // SAFETY: the case fits both areas, which outlive every command, and the request follows all that conflict.
        match unsafe { self.lanes[lane].copy_raw_with(&copy, flags) } {
            Ok(event) => {
                let model = self.areas[from].model.clone().zip(self.areas[to].model.take());
                self.areas[to].model = model.map(|(source, mut dest)| {
                    case.triple_loop(&source, &mut dest);
                    dest
                });
                self.areas[from].readers.push(self.requests.len());
                (self.areas[to].writer, self.areas[to].readers) = (Some(self.requests.len()), Vec::new());
                self.requests.push(Submitted { event, lane, dest: copy.dest, seen: None });
            }
            Err(error) => {
                assert!(
                    matches!(fault, Fault::Loss(_) | Fault::FailedCall) && error.kind() != ErrorKind::Limit,
                    "{error}"
                );
                self.areas[to].model = None;
                self.timeouts += usize::from(error.kind() == ErrorKind::Timeout);
                // Its commands may also read late, which harms only what they write.
                if error.commands_may_run() {
                    std::mem::forget(self.areas.swap_remove(to));
                }
            }
        }
    }

    /// An answer never changes, and a lane's requests get theirs in order.
    fn look_at(&mut self, index: usize, timeout: Duration) {
        let answer = match self.requests[index].event.wait(timeout) {
            Err(error) if error.kind() == ErrorKind::Timeout => None,
            answer => Some(answer.is_ok()),
        };
        let request = &mut self.requests[index];
        assert!(
            request.seen.is_none() || request.seen == answer,
            "request {index} said {:?}, and then {answer:?}",
            request.seen
        );
        request.seen = answer;
        let lane = request.lane;
        let earlier = self.requests[..index].iter().rfind(|earlier| earlier.lane == lane).filter(|_| answer.is_some());
        assert!(
            earlier.is_none_or(|earlier| !matches!(earlier.event.is_complete(), Ok(false))),
            "request {index} has overtaken"
        );
    }

    fn play(&mut self, fault: Fault, strikes_at: Option<u64>) {
        for turn in 0..REQUESTS {
            match (fault, strikes_at.map(|at| turn as i64 - at as i64)) {
                (Fault::Stall(device), Some(0)) => hold(Some(device)),
                (Fault::Stall(_), Some(20)) => hold(None),
                (Fault::LateEvent, Some(0)) => self.is_posting = true,
                (Fault::LateEvent, Some(20)) => self.late.signal(),
                // A busy peer outlives the loss.
                (Fault::Loss(device), Some(-8)) => self.strand_a_relay(device),
                (Fault::Loss(device), Some(0)) if card::is_present() => card::control(&format!("reset {device}")),
                (Fault::Loss(device), Some(0)) => {
                    inject(&format!("{}={device}", ["lose", "lose-silently", "reset"][self.random.usize(..3)]))
                }
                (Fault::FailedCall, Some(0)) => inject(&format!("fail={}", self.random.u64(1..40))),
                _ => {}
            }
            if self.areas.len() > 2 && self.timeouts < 4 {
                self.submit_any(fault);
            }
            if !self.requests.is_empty() && self.random.bool() {
                let (index, timeout) =
                    (self.random.usize(..self.requests.len()), Duration::from_micros(self.random.u64(..2) * 200));
                self.look_at(index, timeout);
            }
        }
    }

    /// The host areas that no command may write any more, with their bytes. Each whose requests have all succeeded holds
    /// what the model says: a loss must never pass for a success.
    fn settled_bytes(&mut self) -> Vec<(usize, Vec<u8>)> {
        (0..self.requests.len()).for_each(|index| self.look_at(index, Duration::ZERO));
        let mut settled = Vec::new();
        // Device memory is host memory on the emulator.
        for (index, area) in
            self.areas.iter().enumerate().filter(|(_, area)| area.device.is_none() || !card::is_present())
        {
            let answers =
                self.requests.iter().filter(|one| one.dest == area.pointer).map(|one| one.event.is_complete());
            let answers: Vec<_> = answers.collect();
            if answers.iter().all(|answer| answer.as_ref().map_or_else(|error| !error.commands_may_run(), |done| *done))
            {
                // SAFETY: the area has that size, and no request that writes it is pending.
                let bytes = unsafe { std::slice::from_raw_parts(area.pointer.cast(), BYTES) }.to_vec();
                let is_known = answers.iter().all(Result::is_ok) && area.model.is_some();
                assert!(!is_known || area.model.as_ref() == Some(&bytes), "area {index} is wrong after a success");
                settled.push((index, bytes));
            }
        }
        settled
    }

    fn check_bytes(&mut self, fault: Fault) {
        (0..self.requests.len()).for_each(|index| self.look_at(index, PATIENCE));
        assert!(self.requests.iter().all(|request| request.seen == Some(true)), "under {fault:?}");
        for (index, area) in self.areas.iter().enumerate().filter(|(_, area)| area.model.is_some()) {
            let actual = match area.device.zip(area.owner.0.as_ref()) {
                Some((device, buffer)) => self.fixture.read(device, buffer),
                // SAFETY: the area has that size, and every request has ended.
                None => unsafe { std::slice::from_raw_parts(area.pointer.cast(), BYTES) }.to_vec(),
            };
            assert!(Some(actual) == area.model, "area {index} is wrong under {fault:?}");
        }
    }
}

fn hold(device: Option<usize>) {
    match (card::is_present(), device) {
        (true, _) => card::control(&device.map_or("release".into(), |device| format!("hold {device}"))),
        (false, _) => inject(&device.map_or("clear,host-short-cuts".into(), |device| format!("stall={device}"))),
    }
}

/// Returns the requests that were accepted.
fn episode(seed: u64, fault: Fault) -> u64 {
    let mut random = Rng::with_seed(seed);
    let fixture = Fixture::with(|config| {
        (config.profiling, config.event_pool_size) = (random.bool(), random.u32(1..9));
        config.costs = Some(if random.u8(..3) == 0 {
            random_costs(&mut random, false)
        } else {
            plan::Family::Alchemist.default_costs()
        });
    });
    let late = LateEvent::new(&fixture);
    let mut players: Vec<_> = (0..THREADS).map(|_| Player::new(&fixture, &late, random.fork())).collect();
    let strikes_at = random.u64(10..REQUESTS - 30);
    std::thread::scope(|scope| {
        let (playing, finished) = mpsc::channel::<()>();
        for (index, (player, playing)) in players.iter_mut().zip(std::iter::repeat_n(playing, THREADS)).enumerate() {
            scope.spawn(move || {
                player.play(fault, (index == 0).then_some(strikes_at));
                drop(playing);
            });
        }
        // A call may wait for its turn, in the very thread that was to end the stall or to signal the event.
        let may_block = matches!(fault, Fault::Stall(_) | Fault::LateEvent | Fault::Loss(_));
        while may_block && finished.recv_timeout(LONGEST_STALL) == Err(RecvTimeoutError::Timeout) {
            hold(None);
            late.signal();
        }
    });
    if let Fault::Loss(_) = fault {
        // Two rounds of watching, so that the loss has reached all that it will while the peer is busy.
        let settled = [(); 3].map(|()| {
            std::thread::sleep(Duration::from_millis(30));
            players.iter_mut().map(Player::settled_bytes).collect::<Vec<_>>()
        });
        hold(None);
        std::thread::sleep(Duration::from_millis(100));
        for (player, settled) in players.iter_mut().zip(&settled[2]) {
            let now = player.settled_bytes();
            assert!(settled.iter().all(|area| now.contains(area)), "memory was written after its request had ended");
        }
    } else {
        hold(None);
        players.iter_mut().for_each(|player| player.check_bytes(fault));
    }
    let accepted = players.iter().map(|player| player.requests.len() as u64).sum();
    let counters = fixture.backend.counters();
    let lanes = (THREADS * LANES + DEVICES) as u64;
    assert!(
        counters.peak_events <= accepted + 16 * lanes + 4 * DEVICES as u64 * THREADS as u64,
        "a request took more than one event"
    );
    if let Fault::Loss(_) = fault {
        std::mem::forget(players);
        std::mem::forget(late);
        std::mem::forget(fixture);
    }
    accepted
}

/// Episodes without a loss, until so many requests have run.
pub fn run(requests: u64, first_seed: u64) {
    let (mut done, mut seed) = (0, first_seed);
    while done < requests {
        let faults = [Fault::None, Fault::LateEvent, Fault::Stall(seed as usize / 4 % DEVICES), Fault::FailedCall];
        hold(None);
        println!("seed {seed}");
        done += episode(seed, faults[seed as usize % if card::is_present() { 2 } else { 4 }]);
        seed += 1;
    }
    assert!(card::is_present() || count("*ordinary-memory") == 0, "the driver was given pageable memory");
    println!("model: {done} requests in {} episodes", seed - first_seed);
}

/// Runs that profile's share of the requests, in batches, so that a long run shows its progress.
fn run_on_profile(index: usize) {
    ["on", "off"].into_iter().for_each(|peers| run_on_machine(index, peers));
}

fn run_on_machine(index: usize, peers: &str) {
    const BATCH: u64 = 10_000;
    let (profile, share) =
        (PROFILES.1[index], requests("TEST_MODEL_REQUESTS", 6000).div_ceil(2 * PROFILES.1.len() as u64));
    for done in (0..share).step_by(BATCH as usize) {
        let batch = || run(BATCH.min(share - done), ((index as u64) << 32) + done);
        if let Some(output) =
            try_isolated(&[(PROFILES.0, profile), ("ZE_EMULATOR_DEVICES", "3"), ("ZE_EMULATOR_PEERS", peers)], batch)
        {
            assert!(!output.contains("ze-emulator:"), "{output}");
            println!("{profile}, peers {peers}: {}", output.lines().find(|line| line.contains("model:")).unwrap());
        }
    }
}

#[test]
fn mixed_work_agrees_with_the_model_on_an_a770() {
    run_on_profile(0);
}

#[test]
fn slow_mixed_work_agrees_with_the_model_on_a_b580() {
    run_on_profile(1);
}

#[test]
fn slow_mixed_work_agrees_with_the_model_on_a_max() {
    run_on_profile(2);
}

#[test]
fn mixed_work_agrees_with_the_model_on_an_old_driver() {
    run_on_profile(3);
}

/// One episode, since a lost device stays lost.
pub fn run_with_a_loss(seed: u64) {
    episode(seed, Fault::Loss(seed as usize % DEVICES));
}

#[test]
fn slow_after_a_loss_every_end_is_final() {
    for seed in 0..requests("TEST_MODEL_REQUESTS", 6000).min(60_000) / 500 {
        crate::endings::without_misuse(
            &[
                (LIST_KINDS.0, LIST_KINDS.1[seed as usize % 2]),
                ("ZE_EMULATOR_DEVICES", "3"),
                ("ZE_EMULATOR_PEERS", ["on", "off"][seed as usize / 2 % 2]),
            ],
            || {
                run_with_a_loss(seed);
                assert!(count("host-bytes") < 64 << 20);
            },
        );
    }
}

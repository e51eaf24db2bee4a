//! The cards, their contexts, and the thread that runs their engines.

use crate::command::Command;
use crate::counts::Counts;
use crate::eu::ExecutionUnits;
use crate::memory::{AddressSpace, Caches, Object, Placement, Pool};
use crate::model::{Engine, Family};
use crate::settings::{Peers, Settings};
use crate::stop::{Outcome, Stop, end_run_for_unknown};
use crate::streamer::{Hardware, Progress, Streamer};
use parking_lot::{Condvar, Mutex, MutexGuard};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

/// After so many commands, a context lets the others have a turn at its next jump or batch. It never stops between a
/// signal and the end of that batch, where a hold would keep the batch's memory busy as no real card does.
const TIME_SLICE: usize = 256;

pub struct Batch {
    pub address: u64,
    /// An address, and what to write there at the end.
    pub fence: Option<(u64, u64)>,
    /// What counts as busy until then.
    pub objects: Vec<Arc<Object>>,
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.objects.iter().for_each(|object| object.end_use());
    }
}

pub struct Context {
    pub card: usize,
    pub engine: Engine,
    pub space: u32,
    pub banned: bool,
    used: bool,
    batches: VecDeque<Batch>,
    streamer: Streamer,
}

impl Context {
    pub fn submit(&mut self, batch: Batch) {
        batch.objects.iter().for_each(|object| object.begin_use());
        if self.batches.is_empty() {
            self.streamer.start(batch.address);
        }
        self.used = true;
        self.batches.push_back(batch);
    }

    fn ban(&mut self) {
        self.banned = true;
        self.batches.clear();
    }

    /// Says whether it got anywhere.
    fn run_slice(&mut self, command: &mut Command, hardware: &mut Hardware) -> Outcome<bool> {
        for step in 0.. {
            let Some(batch) = self.batches.front() else { return Ok(step > 0) };
            match self.streamer.step(command, hardware)? {
                Progress::Jumped if step >= TIME_SLICE => break,
                Progress::Advanced | Progress::Jumped => {}
                Progress::Busy => break,
                Progress::Blocked => return Ok(step > 0),
                Progress::Ended => {
                    batch.fence.map_or(Ok(()), |(address, value)| hardware.space.store64(address, value))?;
                    self.batches.pop_front();
                    self.batches.front().inspect(|next| self.streamer.start(next.address));
                    if step >= TIME_SLICE {
                        break;
                    }
                }
            }
        }
        Ok(true)
    }
}

pub struct Machine {
    pub settings: Settings,
    pub pool: Pool,
    pub spaces: BTreeMap<u32, AddressSpace>,
    pub contexts: BTreeMap<u32, Context>,
    pub counts: BTreeMap<(usize, Engine), Counts>,
    pub held: BTreeSet<(usize, Engine)>,
    pub units: ExecutionUnits,
    caches: Caches,
    last_id: u32,
    command: Command,
}

impl Machine {
    pub fn new(settings: Settings) -> std::io::Result<Self> {
        let engines = |card| settings.model.engines().map(move |(class, instance)| (card, Engine::of(class, instance)));
        Ok(Self {
            pool: Pool::new()?,
            spaces: BTreeMap::new(),
            contexts: BTreeMap::new(),
            counts: (0..settings.cards).flat_map(engines).map(|engine| (engine, Counts::default())).collect(),
            held: BTreeSet::new(),
            units: ExecutionUnits::new(settings.model),
            // The later cards keep their L3 coherent with copy engines and peers.
            caches: Caches::new(if settings.model.family == Family::Alchemist { settings.cards } else { 0 }),
            last_id: 0,
            command: Command::default(),
            settings,
        })
    }

    pub fn allocate(&mut self, size: u64, placement: Placement) -> Option<Arc<Object>> {
        (size <= self.settings.model.memory).then(|| self.pool.allocate(size, placement))?
    }

    pub fn can_import(&self, card: usize, object: &Object) -> bool {
        self.settings.peers != Peers::Off || self.can_map(card, object)
    }

    pub fn can_map(&self, card: usize, object: &Object) -> bool {
        self.settings.peers == Peers::On || [Placement::Host, Placement::Card(card)].contains(&object.placement)
    }

    pub fn create_space(&mut self) -> u32 {
        self.last_id += 1;
        self.spaces.insert(self.last_id, AddressSpace::new(self.settings.model.address_bits));
        self.last_id
    }

    pub fn create_context(&mut self, card: usize, engine: Engine, space: u32) -> u32 {
        self.last_id += 1;
        let (batches, streamer) = Default::default();
        self.contexts
            .insert(self.last_id, Context { card, engine, space, banned: false, used: false, batches, streamer });
        self.last_id
    }

    /// As after a hang: every context of the card that has run something is banned.
    pub fn reset(&mut self, card: usize) {
        self.caches.of(card).flush();
        self.contexts.values_mut().filter(|context| context.card == card && context.used).for_each(Context::ban);
    }

    /// Gives each context a turn, and says whether any got anywhere.
    pub fn run_engines(&mut self) -> bool {
        let mut moved = false;
        for context in self.contexts.values_mut().filter(|context| !context.batches.is_empty()) {
            let engine = (context.card, context.engine);
            if self.held.contains(&engine) {
                continue;
            }
            let Some(space) = self.spaces.get(&context.space) else {
                context.ban();
                continue;
            };
            let counts = self.counts.entry(engine).or_default();
            let (cache, units) = (self.caches.of(context.card), &mut self.units);
            let mut hardware = Hardware { space, cache, units, counts, skip_work: self.settings.skip_work };
            match context.run_slice(&mut self.command, &mut hardware) {
                Ok(advanced) => moved |= advanced,
                Err(Stop::Unknown(what)) => end_run_for_unknown(&what),
                Err(Stop::Fault(why)) => {
                    eprintln!("sim-card: FAULT on card {} {}: {why}", context.card, context.engine);
                    counts.faults += 1;
                    context.ban();
                    moved = true;
                }
            }
        }
        moved
    }

    fn has_work(&self) -> bool {
        self.contexts
            .values()
            .any(|context| !context.batches.is_empty() && !self.held.contains(&(context.card, context.engine)))
    }
}

/// The machine, as the program's threads and the engines' thread share it.
pub struct Shared {
    pub machine: Mutex<Machine>,
    /// A batch was submitted, or an engine released.
    pub work: Condvar,
    /// An engine got somewhere.
    pub progress: Condvar,
}

impl Shared {
    pub fn new(machine: Machine) -> Self {
        Self { machine: Mutex::new(machine), work: Condvar::new(), progress: Condvar::new() }
    }

    pub fn run_for_ever(&self) -> ! {
        let mut machine = self.machine.lock();
        let mut idle_rounds = 0;
        loop {
            if machine.run_engines() {
                idle_rounds = 0;
                self.progress.notify_all();
                MutexGuard::bump(&mut machine);
            } else if machine.has_work() {
                // The host opens semaphores by writing to memory, which only polling can see.
                idle_rounds += 1;
                self.work.wait_for(&mut machine, Duration::from_micros(if idle_rounds < 200 { 30 } else { 500 }));
            } else {
                self.work.wait(&mut machine);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A context on each engine of card 0, each with an empty batch whose fence is at 0x2000 or 0x2008.
    fn with_two_batches() -> (Machine, u32) {
        let mut machine = Machine::new(Settings::of("a770")).unwrap();
        let space = machine.create_space();
        machine.spaces.insert(space, AddressSpace::for_test());
        machine.spaces[&space].store32(0x1000, 0x0a << 23).unwrap();
        for (engine, fence) in [(Engine::Compute, 0x2000), (Engine::Copy(0), 0x2008)] {
            let context = machine.create_context(0, engine, space);
            let batch = Batch { address: 0x1000, fence: Some((fence, 1)), objects: vec![] };
            machine.contexts.get_mut(&context).unwrap().submit(batch);
        }
        (machine, space)
    }

    fn fences_after_running(machine: &mut Machine, space: u32) -> [u64; 2] {
        while machine.run_engines() {}
        [0x2000, 0x2008].map(|address| machine.spaces[&space].load64(address).unwrap())
    }

    #[test]
    fn a_held_engine_leaves_the_others_running() {
        let (mut machine, space) = with_two_batches();
        machine.held.insert((0, Engine::Compute));
        assert_eq!(fences_after_running(&mut machine, space), [0, 1]);
        machine.held.clear();
        assert_eq!(fences_after_running(&mut machine, space), [1, 1]);
    }

    #[test]
    fn a_reset_bans_the_used_contexts_of_one_card() {
        let (mut machine, space) = with_two_batches();
        machine.create_context(0, Engine::Compute, space);
        machine.reset(1);
        assert!(machine.has_work());
        machine.reset(0);
        assert_eq!(fences_after_running(&mut machine, space), [0, 0]);
        assert_eq!(machine.contexts.values().map(|context| context.banned).collect::<Vec<_>>(), [true, true, false]);
    }
}

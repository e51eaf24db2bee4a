//! The command streamer: it walks a context's batch, one command at a time.

mod memory_interface;
mod pipeline;
mod registers;

pub use registers::{TICKS_PER_SECOND, nanoseconds, ticks};

use crate::blitter::Blit;
use crate::command::{self, Command};
use crate::counts::Counts;
use crate::eu::{Bases, ExecutionUnits};
use crate::memory::{AddressSpace, Cache};
use crate::stop::{Outcome, unknown};
use registers::Registers;

/// Work this small is done even under `SIM_CARD_SKIP_WORK`. A program's start-up probes then pass, and it goes on to
/// send the commands that it would send to a real card.
const SMALL_BLIT_BYTES: u64 = 1 << 20;
const SMALL_LAUNCH_ITEMS: u64 = 1 << 18;
const SMALL_LAUNCH_INSTRUCTIONS: u64 = 1 << 21;

/// What a step works with.
pub struct Hardware<'a> {
    pub space: &'a AddressSpace,
    pub cache: Cache<'a>,
    pub units: &'a mut ExecutionUnits,
    pub counts: &'a mut Counts,
    pub skip_work: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Progress {
    Advanced,
    Jumped,
    /// A work-group has run, and other engines should have a turn.
    Busy,
    Blocked,
    Ended,
}

/// The state that a hardware context keeps between commands.
#[derive(Default)]
pub struct Streamer {
    position: u64,
    returns: Vec<u64>,
    registers: Registers,
    predication: u32,
    bases: Bases,
    launch: Option<pipeline::RunningLaunch>,
}

impl Streamer {
    pub fn start(&mut self, batch: u64) {
        self.position = batch;
        self.returns.clear();
    }

    /// `command` is only a buffer to reuse.
    pub fn step(&mut self, command: &mut Command, hardware: &mut Hardware) -> Outcome<Progress> {
        let here = self.position;
        command.fetch(hardware.space, here)?;
        self.position += 4 * command.words.len() as u64;
        if self.skips(command)? {
            return Ok(Progress::Advanced);
        }
        let progress = match command.client() {
            command::MEMORY_INTERFACE => self.memory_interface(command, hardware)?,
            command::PIPELINE => self.pipeline(command, hardware)?,
            command::BLITTER => blit(command, hardware)?,
            // Memory is coherent here, and commands do not overlap.
            command::RESOURCE_BARRIER => Progress::Advanced,
            _ => return unknown(format!("the command {:#010x}", command.word(0))),
        };
        if matches!(progress, Progress::Blocked | Progress::Busy) {
            self.position = here;
        } else {
            log::trace!("{here:#x}: {:08x?}", command.words);
        }
        Ok(progress)
    }
}

fn blit(command: &Command, hardware: &mut Hardware) -> Outcome<Progress> {
    let blit = Blit::decode(command)?;
    log::debug!("{blit:x?}");
    hardware.counts.blits += 1;
    if !hardware.skip_work || blit.bytes() <= SMALL_BLIT_BYTES {
        blit.run(hardware.space, &mut hardware.cache)?;
    }
    Ok(Progress::Advanced)
}

/// What a flush writes when it is done: nothing, a value, or the time.
fn write_after_flush(space: &AddressSpace, operation: u32, address: u64, value: u64) -> Outcome {
    match operation {
        0 => Ok(()),
        1 => space.store64(address, value),
        3 => space.store64(address, ticks()),
        _ => unknown(format!("the post-sync operation {operation}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stop::Stop;

    const END: u32 = 0x0a << 23;

    struct Bench {
        space: AddressSpace,
        streamer: Streamer,
        counts: Counts,
    }

    impl Bench {
        fn new(batch: &[u32]) -> Self {
            let mut bench =
                Self { space: AddressSpace::for_test(), streamer: Streamer::default(), counts: Counts::default() };
            bench.put(0x1000, batch);
            bench.streamer.start(0x1000);
            bench
        }

        fn put(&self, address: u64, words: &[u32]) {
            self.space.write(address, &words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>()).unwrap();
        }

        fn run(&mut self) -> Outcome<Progress> {
            let units = &mut ExecutionUnits::new(&crate::model::A770);
            let mut caches = crate::memory::Caches::new(1);
            let (space, cache) = (&self.space, caches.of(0));
            let mut hardware = Hardware { space, cache, units, counts: &mut self.counts, skip_work: true };
            loop {
                match self.streamer.step(&mut Command::default(), &mut hardware)? {
                    Progress::Advanced | Progress::Jumped | Progress::Busy => {}
                    other => return Ok(other),
                }
            }
        }
    }

    fn store(address: u32, value: u32) -> [u32; 4] {
        [0x20 << 23 | 2, address, 0, value]
    }

    #[test]
    fn a_semaphore_holds_back_what_follows() {
        let at_least_5 = [0x1c << 23 | 1 << 12 | 2, 5, 0x8000, 0];
        let mut bench = Bench::new(&[&at_least_5[..], &store(0x9000, 1), &[END]].concat());
        bench.put(0x8000, &[4]);
        assert_eq!((bench.run(), bench.space.load32(0x9000), bench.counts.waits), (Ok(Progress::Blocked), Ok(0), 0));
        bench.put(0x8000, &[5]);
        assert_eq!((bench.run(), bench.space.load32(0x9000), bench.counts.waits), (Ok(Progress::Ended), Ok(1), 1));
    }

    #[test]
    fn a_second_level_batch_returns_to_its_caller() {
        let mut bench = Bench::new(&[&[0x31 << 23 | 1 << 22 | 1, 0x4000, 0][..], &store(0x9004, 2), &[END]].concat());
        bench.put(0x4000, &[&store(0x9000, 1)[..], &[END]].concat());
        assert_eq!((bench.run(), bench.space.load64(0x9000)), (Ok(Progress::Ended), Ok(2 << 32 | 1)));
    }

    #[test]
    fn predication_skips_commands_until_it_is_lifted() {
        let mut bench =
            Bench::new(&[&[1 << 23 | 1][..], &store(0x9000, 1), &[1 << 23], &store(0x9004, 2), &[END]].concat());
        assert_eq!((bench.run(), bench.space.load64(0x9000)), (Ok(Progress::Ended), Ok(2 << 32)));
    }

    #[test]
    fn an_atomic_and_a_flush_write_memory() {
        let increment = [0x2f << 23 | 5 << 8 | 1, 0x9000, 0];
        let pipe_control = [0x7a00_0004, 1 << 14, 0x9008, 0, 7, 0];
        let mut bench = Bench::new(&[&increment[..], &increment, &pipe_control, &[END]].concat());
        bench.run().unwrap();
        assert_eq!((bench.space.load32(0x9000), bench.space.load64(0x9008)), (Ok(2), Ok(7)));
    }

    #[test]
    fn a_launch_is_counted_and_signals() {
        let mut walker = [0; 39];
        (walker[0], walker[26], walker[27], walker[29]) = (0x7208_0000 | 37, 1, 0x9000, 9);
        let mut bench = Bench::new(&[&walker[..], &[END]].concat());
        bench.run().unwrap();
        assert_eq!((bench.counts.launches, bench.space.load64(0x9000)), (1, Ok(9)));
    }

    #[test]
    fn unknown_commands_end_the_run_and_wild_addresses_fault() {
        for header in [0x3f << 23, 0x7b00_0000, 7 << 29] {
            assert!(matches!(Bench::new(&[header]).run(), Err(Stop::Unknown(_))), "{header:#x}");
        }
        assert!(matches!(Bench::new(&store(0, 1)).run(), Err(Stop::Fault(_))));
    }
}

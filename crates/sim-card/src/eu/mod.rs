//! The execution units: an interpreter for the machine code that Intel's compiler makes.
//!
//! Intel's own disassembler decodes each instruction once, and `syntax` reads its text.

mod arithmetic;
mod disassembler;
mod instruction;
mod message;
mod registers;
mod surroundings;
mod syntax;
mod thread;

use crate::counts::Counts;
use crate::memory::{AddressSpace, Cache};
use crate::model::{Family, Model};
use crate::stop::{Outcome, Stop, unknown};
use disassembler::Disassembler;
use instruction::Instruction;
use registers::{MESSAGE_CONTROL, STATE};
use rustc_hash::FxHashMap;
pub use surroundings::Bases;
use surroundings::Surroundings;
use thread::{Pause, Thread};

const LOCAL_MEMORY_BYTES: usize = 128 << 10;
/// Set in the first word of an instruction of 8 bytes in place of 16.
const COMPACTED: u64 = 1 << 29;

#[derive(Debug)]
pub struct Launch {
    pub groups: [u32; 3],
    pub group_size: [u32; 3],
    pub simd: u32,
    pub threads: u32,
    pub last_thread_mask: u32,
    /// For how many axes the hardware supplies local ids.
    pub local_id_axes: u32,
    pub kernel: u32,
    pub binding_table: u32,
    pub arguments: u32,
    pub inline_data: Option<[u32; 8]>,
}

impl Launch {
    pub fn group_count(&self) -> u64 {
        self.groups.iter().map(|&count| u64::from(count)).product()
    }

    pub fn items(&self) -> u64 {
        self.group_count().saturating_mul(self.group_size.iter().map(|&size| u64::from(size)).product())
    }
}

/// What a launch can reach.
pub struct Reach<'a> {
    pub bases: &'a Bases,
    pub space: &'a AddressSpace,
    pub cache: Cache<'a>,
    pub counts: &'a mut Counts,
}

pub struct ExecutionUnits {
    model: &'static Model,
    disassembler: Option<Disassembler>,
    /// By their bits, so that code which is replaced needs no invalidation.
    decoded: FxHashMap<u128, Instruction>,
    threads: Vec<Thread>,
    local_memory: Vec<u8>,
}

impl ExecutionUnits {
    pub fn new(model: &'static Model) -> Self {
        // Not zeros, which would hide a kernel that reads what it has not written.
        let local_memory = vec![0xcd; LOCAL_MEMORY_BYTES];
        Self { model, disassembler: None, decoded: FxHashMap::default(), threads: Vec::new(), local_memory }
    }

    pub fn family(&self) -> Family {
        self.model.family
    }

    pub fn load_disassembler(&mut self) -> Result<(), String> {
        self.disassembler = Some(Disassembler::load(self.model.family)?);
        Ok(())
    }

    /// Stops early once the engine has counted `instruction_limit` instructions.
    pub fn run_group(&mut self, launch: &Launch, group: u64, instruction_limit: u64, reach: Reach) -> Outcome {
        let Reach { bases, space, cache, counts } = reach;
        let Self { model, disassembler, decoded, threads, local_memory } = self;
        let count = launch.threads as usize;
        counts.threads += count as u64;
        threads.resize_with(threads.len().max(count), Thread::new);
        let mut running: Vec<_> = threads[..count].iter_mut().collect();
        for (index, thread) in running.iter_mut().enumerate() {
            dispatch(thread, index as u32, launch, group, bases, model.register_bytes);
        }
        let code = bases.code + u64::from(launch.kernel);
        let around = &mut Surroundings {
            model,
            bases,
            kernel: launch.kernel,
            binding_table: launch.binding_table,
            space,
            cache,
            local_memory,
            counts,
        };
        // Each round takes every thread to the next barrier.
        while !running.is_empty() {
            let mut at_barrier = Vec::new();
            for thread in running {
                let pause = loop {
                    if around.counts.instructions >= instruction_limit {
                        return Ok(());
                    }
                    let address = code.wrapping_add(thread.next_position());
                    let low = space.load64(address)?;
                    let high = if low & COMPACTED == 0 { space.load64(address + 8)? } else { 0 };
                    let bits = u128::from(high) << 64 | u128::from(low);
                    let instruction = match decoded.entry(bits) {
                        std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
                        std::collections::hash_map::Entry::Vacant(new) => {
                            new.insert(decode(disassembler, bits, model)?)
                        }
                    };
                    around.counts.instructions += 1;
                    if let Some(pause) = thread.step(instruction, around).map_err(|stop| blame(stop, instruction))? {
                        break pause;
                    }
                };
                at_barrier.extend((pause == Pause::Barrier).then_some(thread));
            }
            running = at_barrier;
        }
        Ok(())
    }
}

fn decode(disassembler: &Option<Disassembler>, bits: u128, model: &Model) -> Outcome<Instruction> {
    let text = disassembler.as_ref().and_then(|disassembler| disassembler.text(bits)).unwrap_or_default();
    let length = if bits as u64 & COMPACTED == 0 { 16 } else { 8 };
    syntax::parse(&text, length, model.register_bytes)
        .map_or_else(|| unknown(format!("the instruction {bits:#x} `{text}`")), Ok)
}

fn blame(stop: Stop, instruction: &Instruction) -> Stop {
    match stop {
        Stop::Fault(why) => Stop::Fault(format!("{why}, in `{}`", instruction.text)),
        Stop::Unknown(what) => Stop::Unknown(format!("{what}, in `{}`", instruction.text)),
    }
}

/// Fills the registers that the hardware hands a new thread.
fn dispatch(thread: &mut Thread, index: u32, launch: &Launch, group: u64, bases: &Bases, register_bytes: usize) {
    let mask = if index + 1 == launch.threads { launch.last_thread_mask } else { u32::MAX };
    thread.start(index, mask & u32::MAX >> (32 - launch.simd));
    let [across, down, _] = launch.groups.map(u64::from);
    let [x, y, z] = [group % across, group / across % down, group / across / down].map(|id| id as u32);
    let header = [launch.arguments, x, launch.threads << 24 | index, 0, index, bases.scratch_surface, y, z];
    let registers = &mut thread.registers;
    registers.bytes_mut(0, register_bytes).fill(0);
    header.iter().enumerate().for_each(|(word, &value)| registers.set_word(4 * word, value));
    // Kernels find their private memory by these ids of thread, EU and subslice, so each thread needs its own.
    registers.set_word(STATE, index & 7 | (index >> 3 & 3) << 4 | (index >> 5) << 11);
    registers.set_word(MESSAGE_CONTROL, index >> 5);
    let mut next = register_bytes;
    let [width, height, _] = launch.group_size;
    for axis in 0..launch.local_id_axes as usize {
        for lane in 0..launch.simd {
            let item = index * launch.simd + lane;
            let id = [item % width, item / width % height, item / width / height][axis] as u16;
            registers.bytes_mut(next + 2 * lane as usize, 2).copy_from_slice(&id.to_le_bytes());
        }
        next += register_bytes.max(2 * launch.simd as usize);
    }
    for (word, &value) in launch.inline_data.iter().flatten().enumerate() {
        registers.set_word(next + 4 * word, value);
    }
}

#[cfg(test)]
mod tests;

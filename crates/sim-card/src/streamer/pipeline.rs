//! The compute pipeline's commands: its state, its flushes, and kernel launches.

use super::{Hardware, Progress, SMALL_LAUNCH_INSTRUCTIONS, SMALL_LAUNCH_ITEMS, Streamer, ticks, write_after_flush};
use crate::command::Command;
use crate::eu::{Launch, Reach};
use crate::model::Family;
use crate::stop::{Outcome, unknown};

const STATE_PREFETCH: u32 = 0x6003;
const STATE_BASE_ADDRESS: u32 = 0x6101;
const STATE_SIP: u32 = 0x6102;
const STATE_COMPUTE_MODE: u32 = 0x6105;
const STATE_MEM_FENCE_ADDRESS: u32 = 0x6109;
const STATE_CONTEXT_DATA_BASE_ADDRESS: u32 = 0x610b;
const PIPELINE_SELECT: u32 = 0x6904;
const CFE_STATE: u32 = 0x7200;
const COMPUTE_WALKER: u32 = 0x7208;
const BINDING_TABLE_POOL_ALLOC: u32 = 0x7919;
const PIPE_CONTROL: u32 = 0x7a00;

/// The bit of a `PIPE_CONTROL` that writes the L3 cache back to memory.
const DATA_CACHE_FLUSH: u32 = 5;

/// A walker ends with these three, whatever its length on this card.
const DESCRIPTOR_FROM_END: usize = 21;
const POST_SYNC_FROM_END: usize = 13;
const INLINE_DATA_FROM_END: usize = 8;

pub struct RunningLaunch {
    next_group: u64,
    began: u64,
    /// The engine's count of dropped accesses at the start.
    dropped_before: u64,
    /// The engine's count of instructions at which the rest is skipped.
    instruction_limit: u64,
}

fn decode_launch(command: &Command) -> Launch {
    let descriptor = command.words.len() - DESCRIPTOR_FROM_END;
    let inline_data = &command.words[command.words.len() - INLINE_DATA_FROM_END..];
    Launch {
        groups: [7, 8, 9].map(|index| command.word(index)),
        group_size: [0, 10, 20].map(|low| command.field(6, low, 10) + 1),
        simd: 8 << command.field(4, 30, 2),
        last_thread_mask: command.word(5),
        threads: command.field(descriptor + 5, 0, 10),
        local_id_axes: if command.flag(4, 29) { u32::BITS - command.field(4, 26, 3).leading_zeros() } else { 0 },
        kernel: command.word(descriptor) & !63,
        binding_table: command.word(descriptor + 4) & 0x1f_ffe0,
        arguments: command.word(3) & !63,
        inline_data: command.flag(4, 25).then(|| std::array::from_fn(|index| inline_data[index])),
    }
}

impl Streamer {
    pub(super) fn pipeline(&mut self, command: &Command, hardware: &mut Hardware) -> Outcome<Progress> {
        let page = |index| command.wide(index) & !0xfff;
        match command.word(0) >> 16 {
            // They tune caches, pre-emption and the register file, none of which changes a result here.
            STATE_PREFETCH
            | STATE_SIP
            | STATE_COMPUTE_MODE
            | STATE_MEM_FENCE_ADDRESS
            | STATE_CONTEXT_DATA_BASE_ADDRESS
            | PIPELINE_SELECT => {}
            STATE_BASE_ADDRESS => {
                let bases = &mut self.bases;
                let fields = [
                    (1, &mut bases.general),
                    (4, &mut bases.surfaces),
                    (10, &mut bases.code),
                    (16, &mut bases.bindless),
                ];
                fields
                    .into_iter()
                    .filter(|(index, _)| command.flag(*index, 0))
                    .for_each(|(index, base)| *base = page(index));
            }
            BINDING_TABLE_POOL_ALLOC => self.bases.binding_tables = Some(page(1)).filter(|&base| base != 0),
            CFE_STATE => self.bases.scratch_surface = command.word(1) & !0x3ff,
            PIPE_CONTROL => {
                if command.flag(1, DATA_CACHE_FLUSH) {
                    hardware.cache.flush();
                }
                write_after_flush(hardware.space, command.field(1, 14, 2), command.address(2), command.wide(4))?;
            }
            opcode if opcode & !3 == COMPUTE_WALKER && command.words.len() > 32 => return self.walk(command, hardware),
            _ => return unknown(format!("the pipeline command {:#010x}", command.word(0))),
        }
        Ok(Progress::Advanced)
    }

    /// Runs one work-group a step, so that engines interleave.
    fn walk(&mut self, command: &Command, hardware: &mut Hardware) -> Outcome<Progress> {
        if command.flag(0, 10) {
            return unknown("a launch whose size is in registers");
        }
        let launch = decode_launch(command);
        let Hardware { space, cache, units, counts, skip_work } = hardware;
        let running = self.launch.get_or_insert_with(|| {
            let allowance = match skip_work {
                false => u64::MAX,
                true if launch.items() <= SMALL_LAUNCH_ITEMS => SMALL_LAUNCH_INSTRUCTIONS,
                true => 0,
            };
            let instruction_limit = counts.instructions.saturating_add(allowance);
            RunningLaunch { next_group: 0, began: ticks(), dropped_before: counts.dropped, instruction_limit }
        });
        if running.next_group < launch.group_count() && counts.instructions < running.instruction_limit {
            let reach = Reach { bases: &self.bases, space, cache: cache.reborrow(), counts };
            match units.run_group(&launch, running.next_group, running.instruction_limit, reach) {
                // The work that would have made its input was skipped.
                Err(_) if *skip_work => running.instruction_limit = 0,
                outcome => outcome?,
            }
            running.next_group += 1;
            return Ok(Progress::Busy);
        }
        log::debug!("{launch:?}");
        let dropped = counts.dropped - running.dropped_before;
        if dropped > 0 && !*skip_work {
            eprintln!(
                "sim-card: DROPPED {dropped} accesses of a kernel past the end of a buffer, so its result may be wrong; \
                 SIM_CARD_LOG=debug lists them"
            );
        }
        let times = [running.began, running.began, ticks(), ticks()];
        self.launch = None;
        hardware.counts.launches += 1;
        let post_sync = command.words.len() - POST_SYNC_FROM_END;
        let (space, address) = (hardware.space, command.wide(post_sync + 1));
        match command.field(post_sync, 0, 2) {
            // The host watches the third, so that goes last.
            3 => [0, 1, 3, 2].into_iter().try_for_each(|index: u64| match hardware.units.family() {
                Family::Battlemage => space.store64(address + 8 * index, times[index as usize]),
                _ => space.store32(address + 4 * index, times[index as usize] as u32),
            })?,
            operation => write_after_flush(space, operation, address, command.wide(post_sync + 3))?,
        }
        Ok(Progress::Advanced)
    }
}

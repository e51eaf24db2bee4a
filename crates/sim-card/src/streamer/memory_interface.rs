//! The `MI_*` commands: control flow, semaphores, and moves between registers and memory.

use super::registers::{GENERAL_PURPOSE, PREDICATE_RESULT};
use super::{Hardware, Progress, Streamer, write_after_flush};
use crate::command::{Command, MEMORY_INTERFACE};
use crate::memory::AddressSpace;
use crate::stop::{Outcome, unknown};

const NOOP: u32 = 0x00;
const SET_PREDICATE: u32 = 0x01;
const USER_INTERRUPT: u32 = 0x02;
const ARB_CHECK: u32 = 0x05;
const ARB_ON_OFF: u32 = 0x08;
const MEM_FENCE: u32 = 0x09;
const BATCH_BUFFER_END: u32 = 0x0a;
const MATH: u32 = 0x1a;
const SEMAPHORE_WAIT: u32 = 0x1c;
const STORE_DATA_IMM: u32 = 0x20;
const LOAD_REGISTER_IMM: u32 = 0x22;
const STORE_REGISTER_MEM: u32 = 0x24;
const FLUSH_DW: u32 = 0x26;
const LOAD_REGISTER_MEM: u32 = 0x29;
const LOAD_REGISTER_REG: u32 = 0x2a;
const COPY_MEM_MEM: u32 = 0x2e;
const ATOMIC: u32 = 0x2f;
const BATCH_BUFFER_START: u32 = 0x31;

fn opcode(command: &Command) -> u32 {
    command.field(0, 23, 6)
}

impl Streamer {
    pub(super) fn skips(&mut self, command: &Command) -> Outcome<bool> {
        if command.client() == MEMORY_INTERFACE && opcode(command) == SET_PREDICATE {
            return Ok(false);
        }
        match self.predication {
            0 => Ok(false),
            1 => Ok(self.registers.get(PREDICATE_RESULT) & 1 == 0),
            2 => Ok(self.registers.get(PREDICATE_RESULT) & 1 == 1),
            15 => Ok(true),
            mode => unknown(format!("the predication mode {mode}")),
        }
    }

    pub(super) fn memory_interface(&mut self, command: &Command, hardware: &mut Hardware) -> Outcome<Progress> {
        let (space, registers) = (hardware.space, &mut self.registers);
        match opcode(command) {
            // Nothing is pre-empted or cached here, and waiters poll.
            NOOP | USER_INTERRUPT | ARB_CHECK | ARB_ON_OFF | MEM_FENCE => {}
            SET_PREDICATE => self.predication = command.field(0, 0, 4),
            BATCH_BUFFER_START => {
                if command.flag(0, 22) {
                    self.returns.push(self.position);
                }
                self.position =
                    if command.flag(0, 18) { registers.get_wide(GENERAL_PURPOSE) } else { command.address(1) };
                return Ok(Progress::Jumped);
            }
            BATCH_BUFFER_END => match self.returns.pop() {
                Some(caller) => self.position = caller,
                None => return Ok(Progress::Ended),
            },
            SEMAPHORE_WAIT if !self.semaphore_is_open(command, space)? => return Ok(Progress::Blocked),
            SEMAPHORE_WAIT => hardware.counts.waits += 1,
            MATH => self.registers.calculate(&command.words[1..], space)?,
            STORE_DATA_IMM if command.flag(0, 21) => space.store64(command.address(1), command.wide(3))?,
            STORE_DATA_IMM => space.store32(command.address(1), command.word(3))?,
            LOAD_REGISTER_IMM => {
                command.words[1..].chunks_exact(2).for_each(|pair| self.registers.set(pair[0], pair[1]))
            }
            STORE_REGISTER_MEM => space.store32(command.address(2), self.registers.get(command.word(1)))?,
            LOAD_REGISTER_MEM => self.registers.set(command.word(1), space.load32(command.address(2))?),
            LOAD_REGISTER_REG => {
                let value = self.registers.get(command.word(1));
                self.registers.set(command.word(2), value);
            }
            COPY_MEM_MEM => space.store32(command.address(1), space.load32(command.address(3))?)?,
            FLUSH_DW => write_after_flush(space, command.field(0, 14, 2), command.wide(1) & !7, command.wide(3))?,
            ATOMIC => self.atomic(command, space)?,
            _ => return unknown(format!("the command {:#010x}", command.word(0))),
        }
        Ok(Progress::Advanced)
    }

    fn semaphore_is_open(&mut self, command: &Command, space: &AddressSpace) -> Outcome<bool> {
        let value =
            if command.flag(0, 16) { self.registers.get(command.word(2)) } else { space.load32(command.address(2))? };
        let wanted = if command.flag(0, 17) { self.registers.get(GENERAL_PURPOSE) } else { command.word(1) };
        let results =
            [value > wanted, value >= wanted, value < wanted, value <= wanted, value == wanted, value != wanted];
        results
            .get(command.field(0, 12, 3) as usize)
            .map_or_else(|| unknown("this semaphore comparison"), |&open| Ok(open))
    }

    fn atomic(&mut self, command: &Command, space: &AddressSpace) -> Outcome {
        let (address, is_wide) = (command.address(1), command.field(0, 19, 2) != 0);
        let operand = if command.flag(0, 18) {
            u64::from(command.word(3)) | u64::from(command.word(5)) << 32
        } else {
            self.registers.get_wide(GENERAL_PURPOSE)
        };
        let old = if is_wide { space.load64(address)? } else { space.load32(address)?.into() };
        let new = match command.field(0, 8, 5) {
            4 => operand,
            5 => old.wrapping_add(1),
            6 => old.wrapping_sub(1),
            7 => old.wrapping_add(operand),
            _ => return unknown(format!("the atomic command {:#010x}", command.word(0))),
        };
        if command.flag(0, 16) {
            self.registers.set_wide(GENERAL_PURPOSE + 4 * 8, old);
        }
        if is_wide { space.store64(address, new) } else { space.store32(address, new as u32) }
    }
}

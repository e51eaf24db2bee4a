//! An engine's registers, and the arithmetic unit that works on them.

use crate::command::bits;
use crate::memory::AddressSpace;
use crate::stop::{Outcome, unknown};

pub const TICKS_PER_SECOND: u32 = 19_200_000;

pub const GENERAL_PURPOSE: u32 = 0x600;
pub const PREDICATE_RESULT: u32 = 0x3bc;
const TIMESTAMPS: [u32; 2] = [0x358, 0x3a8];

/// On the clock that the driver pairs with the card's.
pub fn nanoseconds() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only the local.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_RAW, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn ticks() -> u64 {
    (u128::from(nanoseconds()) * u128::from(TICKS_PER_SECOND) / 1_000_000_000) as u64
}

/// Each engine has a page of them at a base of its own, so only the offset in the page counts.
pub struct Registers(Box<[u32; 1024]>);

impl Default for Registers {
    fn default() -> Self {
        Self(Box::new([0; 1024]))
    }
}

const SOURCE_A: u32 = 0x20;
const SOURCE_B: u32 = 0x21;
const ACCUMULATOR: u32 = 0x31;
const ZERO_FLAG: u32 = 0x32;
const CARRY_FLAG: u32 = 0x33;

impl Registers {
    pub fn get(&mut self, offset: u32) -> u32 {
        if TIMESTAMPS.contains(&(offset & 0xffc)) {
            self.set_wide(offset, ticks());
        }
        self.0[bits(offset, 2, 10) as usize]
    }

    pub fn set(&mut self, offset: u32, value: u32) {
        self.0[bits(offset, 2, 10) as usize] = value;
    }

    pub fn get_wide(&mut self, offset: u32) -> u64 {
        u64::from(self.get(offset)) | u64::from(self.get(offset + 4)) << 32
    }

    pub fn set_wide(&mut self, offset: u32, value: u64) {
        self.set(offset, value as u32);
        self.set(offset + 4, (value >> 32) as u32);
    }

    /// Runs the program of an MI_MATH.
    pub fn calculate(&mut self, program: &[u32], space: &AddressSpace) -> Outcome {
        // The sixteen general registers, then the unit's own.
        let mut values = [0u64; 0x40];
        (0..16).for_each(|index| values[index as usize] = self.get_wide(GENERAL_PURPOSE + 8 * index));
        for &instruction in program {
            let (first, second) = (bits(instruction, 10, 6) as usize, bits(instruction, 0, 6) as usize);
            let (a, b) = (values[SOURCE_A as usize], values[SOURCE_B as usize]);
            let mut accumulate = |(result, carry): (u64, bool)| {
                values[ACCUMULATOR as usize] = result;
                values[ZERO_FLAG as usize] = u64::from(result == 0).wrapping_neg();
                values[CARRY_FLAG as usize] = u64::from(carry).wrapping_neg();
            };
            match instruction >> 20 {
                // No-op, and two fences.
                0..=2 => {}
                0x100 => accumulate(a.overflowing_add(b)),
                0x101 => accumulate(a.overflowing_sub(b)),
                0x102 => accumulate((a & b, false)),
                0x103 => accumulate((a | b, false)),
                0x105 => accumulate((a.unbounded_shl(b as u32), false)),
                // Loads and stores: plain, inverted, of zero, and through an address.
                0x080 | 0x180 => values[first] = values[second],
                0x480 | 0x580 => values[first] = !values[second],
                0x081 => values[first] = 0,
                0x082 => values[first] = space.load64(values[second])?,
                0x181 => space.store64(values[first], values[second])?,
                opcode => return unknown(format!("the command streamer's arithmetic opcode {opcode:#x}")),
            }
        }
        (0..16).for_each(|index| self.set_wide(GENERAL_PURPOSE + 8 * index, values[index as usize]));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subtraction_borrows() {
        let mut registers = Registers::default();
        registers.set_wide(GENERAL_PURPOSE, 3);
        registers.set_wide(GENERAL_PURPOSE + 8, 5);
        let program =
            [(0x80, SOURCE_A, 0), (0x80, SOURCE_B, 1), (0x101, 0, 0), (0x180, 2, ACCUMULATOR), (0x180, 3, CARRY_FLAG)];
        let program = program.map(|(opcode, first, second)| opcode << 20 | first << 10 | second);
        registers.calculate(&program, &AddressSpace::new(48)).unwrap();
        assert_eq!([16, 24].map(|offset| registers.get_wide(GENERAL_PURPOSE + offset) as i64), [-2, -1]);
        assert!(registers.calculate(&[0x7ff << 20], &AddressSpace::new(48)).is_err());
    }
}

//! A command's words, and how many there are.

use crate::memory::AddressSpace;
use crate::stop::Outcome;

/// `count` bits of a word, from bit `low` up.
pub fn bits(word: u32, low: u32, count: u32) -> u32 {
    word >> low & (u32::MAX >> (32 - count))
}

#[derive(Default)]
pub struct Command {
    pub words: Vec<u32>,
}

pub const MEMORY_INTERFACE: u32 = 0;
pub const BLITTER: u32 = 2;
pub const PIPELINE: u32 = 3;
pub const RESOURCE_BARRIER: u32 = 5;

fn length(header: u32) -> u32 {
    match (header >> 29, bits(header, 23, 6)) {
        (MEMORY_INTERFACE, ..0x10) => 1,
        (MEMORY_INTERFACE, 0x20) => bits(header, 0, 10) + 2,
        (MEMORY_INTERFACE, 0x26) => bits(header, 0, 6) + 2,
        (PIPELINE, _) if bits(header, 27, 2) == 1 && bits(header, 24, 3) < 2 => 1,
        _ => bits(header, 0, 8) + 2,
    }
}

impl Command {
    pub fn fetch(&mut self, space: &AddressSpace, address: u64) -> Outcome {
        let header = space.load32(address)?;
        self.words.clear();
        self.words.push(header);
        for index in 1..u64::from(length(header)) {
            self.words.push(space.load32(address + 4 * index)?);
        }
        Ok(())
    }

    pub fn client(&self) -> u32 {
        self.words[0] >> 29
    }

    /// A short form of a command leaves its last words out, and they read as zero.
    pub fn word(&self, index: usize) -> u32 {
        self.words.get(index).copied().unwrap_or(0)
    }

    pub fn field(&self, index: usize, low: u32, count: u32) -> u32 {
        bits(self.word(index), low, count)
    }

    pub fn flag(&self, index: usize, bit: u32) -> bool {
        self.field(index, bit, 1) == 1
    }

    pub fn wide(&self, index: usize) -> u64 {
        u64::from(self.word(index)) | u64::from(self.word(index + 1)) << 32
    }

    /// An address whose low two bits hold something else.
    pub fn address(&self, index: usize) -> u64 {
        self.wide(index) & !3
    }
}

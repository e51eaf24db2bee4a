//! What both kernel drivers report of the hardware.

use crate::model::{Family, Model};

pub const SYSTEM_MEMORY: u64 = 64 << 30;

/// The firmware's table of the card's shape: a key, a length of one, and a value.
pub fn hardware_table(model: &Model) -> Vec<u8> {
    let is_max = model.family == Family::PonteVecchio;
    let entries = [
        (1, model.slices),
        (2, model.slices * if is_max { 8 } else { 4 }), // subslices
        (3, model.eus_per_subslice),
        (10, 8),                          // memory channels
        (11, if is_max { 3 } else { 4 }), // HBM2e or GDDR6
        (15, 8),                          // threads per EU
        (23, model.render_engines.into()),
        (24, 4),   // most compute engines
        (62, 64),  // command streamer's scratch, in KiB
        (64, 512), // L3 bank, in KiB
        (65, 128), // local memory, in KiB
    ];
    entries.iter().flat_map(|&(key, value)| [key, 1, value]).flat_map(u32::to_le_bytes).collect()
}

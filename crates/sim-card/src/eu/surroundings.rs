//! What a thread can reach beyond its registers.

use crate::counts::Counts;
use crate::memory::{AddressSpace, Cache};
use crate::model::Model;

/// The addresses from which a context's offsets count.
#[derive(Default)]
pub struct Bases {
    pub general: u64,
    pub surfaces: u64,
    pub code: u64,
    pub bindless: u64,
    pub binding_tables: Option<u64>,
    /// Handed to each thread, which finds its scratch memory by it.
    pub scratch_surface: u32,
}

/// What the threads of a work-group can reach.
pub struct Surroundings<'a> {
    pub model: &'a Model,
    pub bases: &'a Bases,
    /// Where the kernel starts among the context's code.
    pub kernel: u32,
    pub binding_table: u32,
    pub space: &'a AddressSpace,
    pub cache: Cache<'a>,
    pub local_memory: &'a mut [u8],
    pub counts: &'a mut Counts,
}

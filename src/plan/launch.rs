//! Shares the work-groups of the general entry point (`src/kernel/general.cl`) among a request's blocks.
//!
//! Any number of work-groups copies a block correctly, since their work-items loop. The numbers here decide only speed.

use super::{Block, Plan};

/// The most work-groups for one block. They fill the largest GPUs.
const MAX_GROUPS: u64 = 2048;

/// Log2 of the units for each work-item where the table is in memory. Every work-group then reads across the bus, so
/// fewer and busier ones are quicker.
const TABLE_UNITS_SHIFT: u32 = 1;

/// One block as the kernel reads it. `general.cl` declares the same structure.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Entry {
    /// Bytes from the first byte of the source's span, and from the destination's.
    pub offset: [u64; 2],
    /// Bytes between rows in the source and in the destination.
    pub row_pitch: [u64; 2],
    /// Bytes between slices in the source and in the destination.
    pub slice_pitch: [u64; 2],
    /// Units per row, rows, slices.
    pub extent: [u64; 3],
    /// The first of the block's work-groups.
    pub first_group: u32,
    /// How many it has.
    pub groups: u16,
    /// Log2 of the unit: the most bytes, up to 16, that divide every address, pitch and the width.
    pub unit_shift: u16,
}

const _: () = assert!(size_of::<Entry>() == 80);

impl Entry {
    /// The kernel moves wide rows in 16 bytes whatever their alignment; `is_realigned` there is this test.
    fn turns(&self) -> u64 {
        let width = self.extent[0] << self.unit_shift;
        let is_realigned = self.unit_shift < 3 && width >= if self.unit_shift == 2 { 128 } else { 32 };
        self.extent[1] * self.extent[2] * if is_realigned { (width + 30) / 16 } else { self.extent[0] }
    }
}

/// One launch that copies a whole request.
#[derive(Clone, Debug)]
pub struct Launch<'a> {
    plan: &'a Plan<'a>,
    /// The source's and the destination's base addresses, which decide the alignment.
    bases: [u64; 2],
    group_shift: u32,
}

/// `value / 2^shift`, rounded up, for a value above 0.
fn shift_up(value: u64, shift: u32) -> u64 {
    ((value - 1) >> shift) + 1
}

impl<'a> Launch<'a> {
    /// Plans for work-groups of `2^group_shift` work-items.
    pub fn new(plan: &'a Plan<'a>, bases: [u64; 2], group_shift: u32) -> Self {
        Self { plan, bases, group_shift }
    }

    /// The entry to pass by value, if the request has one block.
    pub fn only_entry(&self) -> Option<Entry> {
        let entry = self.entry(&self.plan.blocks().next().filter(|_| self.plan.shape().blocks == 1)?);
        Some(Entry { groups: shift_up(entry.turns(), self.group_shift).min(MAX_GROUPS) as u16, ..entry })
    }

    /// The most entries that [`Self::table`] yields.
    pub fn table_capacity(&self) -> usize {
        2 * self.plan.shape().blocks as usize
    }

    /// A table in memory, and a shift: work-group `g` reads entry `g >> shift`.
    ///
    /// The table lies in host memory, where a search would cost a bus round trip per step. So every entry stands for
    /// the same number of work-groups, enough for the mean block, and larger blocks are entered several times.
    pub fn table(&self) -> (impl Iterator<Item = Entry>, u32) {
        let blocks = self.plan.shape().blocks.max(1);
        let mean_shift = self.plan.shape().bytes.div_ceil(blocks).next_power_of_two().ilog2();
        let unit_shift = (self.plan.shape().bytes / self.plan.shape().runs.max(1)).clamp(1, 16).ilog2();
        let wanted = mean_shift.saturating_sub(self.group_shift + unit_shift + TABLE_UNITS_SHIFT);
        let shift = wanted.min((MAX_GROUPS / blocks).max(1).ilog2());
        let mut next_group = 0;
        let table = self.plan.blocks().flat_map(move |block| {
            let copies = shift_up(block.bytes(), mean_shift).min(MAX_GROUPS >> shift);
            let entry = Entry { first_group: next_group, groups: (copies << shift) as u16, ..self.entry(&block) };
            next_group += u32::from(entry.groups);
            std::iter::repeat_n(entry, copies as usize)
        });
        (table, shift)
    }

    /// The block's entry, without its work-groups.
    fn entry(&self, block: &Block) -> Entry {
        let Block { source, dest, width, rows, slices } = *block;
        let addresses = self.bases[0].wrapping_add(source.offset) | self.bases[1].wrapping_add(dest.offset);
        let pitches = source.row_pitch | source.slice_pitch | dest.row_pitch | dest.slice_pitch;
        let unit_shift = (addresses | pitches | width).trailing_zeros().min(4);
        Entry {
            offset: [source.offset - self.plan.source_span().start, dest.offset - self.plan.dest_span().start],
            row_pitch: [source.row_pitch, dest.row_pitch],
            slice_pitch: [source.slice_pitch, dest.slice_pitch],
            extent: [width >> unit_shift, rows, slices],
            first_group: 0,
            groups: 0,
            unit_shift: unit_shift as u16,
        }
    }
}

//! Cuts a request into tiles, one for each work-group of the copy kernel (`src/kernel/copy.cl`).

use super::{Block, Plan};

/// The most entries that travel as a kernel argument. The kernel picks among them without indexing, which would make
/// every work-item copy the table into private memory; that is cheap only for a few.
pub const INLINE_ENTRIES: usize = 4;

/// Work-items loop once a request would need more work-groups than about this. It fills the largest GPUs.
const TARGET_GROUPS: u64 = 2048;

/// One block, or a share of its tiles, as the kernel reads it. `copy.cl` declares the same structure.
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
    /// The work-group that copies the block's first tile.
    pub first_group: u32,
    /// Tiles in the block.
    pub tiles: u32,
    /// Tiles along a row, and down a slice.
    pub tiles_along: [u32; 2],
    /// Log2 of the bytes that a work-item moves at once.
    pub unit_shift: u8,
    /// Log2 of the work-items along a row, and down a slice. The rest go across slices.
    pub item_shift: [u8; 2],
    /// Log2 of a tile's extents.
    pub tile_shift: [u8; 3],
    /// Log2 of the work-group size.
    pub group_shift: u8,
    padding: u8,
}

const _: () = assert!(size_of::<Entry>() == 96);

/// One launch that copies a whole request.
#[derive(Clone, Debug)]
pub struct Launch<'a> {
    plan: &'a Plan<'a>,
    /// The source's and the destination's base addresses, which decide the alignment.
    bases: [u64; 2],
    group_shift: u32,
}

fn log2_up(value: u64) -> u32 {
    value.next_power_of_two().trailing_zeros()
}

impl<'a> Launch<'a> {
    /// Plans for work-groups of `2^group_shift` work-items.
    pub fn new(plan: &'a Plan<'a>, bases: [u64; 2], group_shift: u32) -> Self {
        Self { plan, bases, group_shift }
    }

    /// The table to pass by value and the number of work-groups, if the request has few enough blocks.
    pub fn inline(&self) -> Option<([Entry; INLINE_ENTRIES], u32)> {
        if self.plan.shape().blocks > INLINE_ENTRIES as u64 {
            return None;
        }
        let mut table = [Entry { first_group: u32::MAX, ..Entry::default() }; INLINE_ENTRIES];
        let mut groups = 0;
        for (slot, block) in table.iter_mut().zip(self.plan.blocks()) {
            *slot = Entry { first_group: groups, ..self.tile(&block) };
            groups += slot.tiles;
        }
        Some((table, groups))
    }

    /// The most entries that [`Self::table`] yields.
    pub fn table_capacity(&self) -> usize {
        2 * self.plan.shape().blocks as usize
    }

    /// A table in memory, and a shift: work-group `g` reads entry `g >> shift`.
    ///
    /// The table lies in host memory, where a search would cost a bus round trip per step. So every entry stands for
    /// the same number of work-groups, the mean rounded up, and larger blocks are entered several times.
    pub fn table(&self) -> (impl Iterator<Item = Entry>, u32) {
        let tiles: u64 = self.plan.blocks().map(|block| u64::from(self.tile(&block).tiles)).sum();
        let shift = log2_up(tiles.div_ceil(self.plan.shape().blocks.max(1)));
        let mut entries = 0;
        let table = self.plan.blocks().flat_map(move |block| {
            let entry = Entry { first_group: entries << shift, ..self.tile(&block) };
            let copies = ((entry.tiles - 1) >> shift) + 1;
            entries += copies;
            std::iter::repeat_n(entry, copies as usize)
        });
        (table, shift)
    }

    fn tile(&self, block: &Block) -> Entry {
        let sides = [block.source, block.dest];
        let misalignment = (0..2).fold(block.width, |bits, s| {
            bits | self.bases[s].wrapping_add(sides[s].offset) | sides[s].row_pitch | sides[s].slice_pitch
        });
        let unit_shift = match misalignment.trailing_zeros() {
            0 | 1 => 0,
            shift => shift.min(4),
        };
        let extent = [block.width >> unit_shift, block.rows, block.slices];

        // Work-items lie along rows first, so that neighbours touch neighbouring bytes.
        let spread = |shift: u32| {
            let along = shift.min(log2_up(extent[0]));
            let down = (shift - along).min(log2_up(extent[1]));
            [along, down, shift - along - down]
        };
        let units_per_group = (self.plan.shape().bytes >> unit_shift).div_ceil(TARGET_GROUPS);
        let items = spread(self.group_shift);
        let tile = spread(self.group_shift.max(log2_up(units_per_group)));
        // Rounding up at most doubles the count in each dimension, so these stay below 8 * TARGET_GROUPS.
        let tiles: [u32; 3] = std::array::from_fn(|d| ((extent[d] - 1) >> tile[d]) as u32 + 1);
        Entry {
            offset: [
                block.source.offset - self.plan.source_span().start,
                block.dest.offset - self.plan.dest_span().start,
            ],
            row_pitch: sides.map(|side| side.row_pitch),
            slice_pitch: sides.map(|side| side.slice_pitch),
            extent,
            first_group: 0,
            tiles: tiles.iter().product(),
            tiles_along: [tiles[0], tiles[1]],
            unit_shift: unit_shift as u8,
            item_shift: [items[0] as u8, items[1] as u8],
            tile_shift: tile.map(|shift| shift as u8),
            group_shift: self.group_shift as u8,
            padding: 0,
        }
    }
}

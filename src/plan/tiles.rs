//! Cuts a request's boxes into tiles, for the entry points in `src/kernel/tiles.cl`. One work-group copies one tile.
//!
//! A row weighs one for each 16 bytes that it starts, however it is aligned. So the size of the table can be told from
//! the request's shape alone.

use super::one_box::Unit;
use super::{Block, Plan, Side};

pub(crate) const TILE_GROUP: u32 = 32;

/// About so many tiles fill the largest GPUs. More would only cost the host time.
const ENOUGH_TILES: u64 = 1024;
/// A work-group has this many units in flight.
const LIGHTEST_CUT: u64 = 4 * TILE_GROUP as u64;
/// Even in single bytes, such a tile's units and its width can be counted in 16 bits.
const HEAVIEST_CUT: u64 = 2048;
/// Past this many further tiles, the general entry point is the better one.
const MAX_FURTHER_TILES: u64 = 1 << 17;
/// A box of this size is not copied byte by byte if its rows could be realigned.
const LARGE_BYTES: u64 = 64 << 10;

/// The [`Tile::kind`] of one with at most [`SMALL_UNITS`] vectors, in one slice.
const SMALL_AND_FLAT: u16 = 0;
const SMALL_UNITS: u64 = 2 * TILE_GROUP as u64;

/// One tile as the kernel reads it. Pairs hold the source's value, then the destination's.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tile {
    /// Bytes from the start of the side's span.
    offset: [u32; 2],
    row_pitch: [u32; 2],
    /// The byte at which a row's last unit starts.
    last_x: u16,
    units_per_row: u16,
    last_unit: u16,
    /// The bytes in a unit, or [`SMALL_AND_FLAT`].
    kind: u16,
    /// The reciprocals of the units in a row and in a slice, as `divide` in the kernel takes them.
    per_row: u32,
    per_slice: u32,
}

/// What the start of a slice adds to the pitches of the rows before it, modulo 2^32. Only tiles of several slices have them.
#[repr(C, align(8))]
#[derive(Clone, Copy, Debug)]
pub(crate) struct SliceGaps([u32; 2]);

impl SliceGaps {
    fn of(block: &Block) -> Self {
        let gap = |side: Side| side.slice_pitch.wrapping_sub(block.rows.wrapping_mul(side.row_pitch)) as u32;
        Self([gap(block.source), gap(block.dest)])
    }
}

/// Which entry point can copy a request's tiles.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TileSizes {
    AllSmallAndFlat,
    Any,
}

impl Tile {
    /// At offset 0.
    fn new(block: &Block, unit: Unit) -> Self {
        let &Block { source, dest, width, rows, slices } = block;
        let units_per_row = (width + unit.bytes() - 1) >> unit.bytes().trailing_zeros();
        let units = units_per_row * rows * slices;
        let reciprocal = |divisor: u64| ((1u32 << 31) - 1) / divisor as u32 + 1;
        let is_small_and_flat = unit == Unit::Vector && units <= SMALL_UNITS && slices == 1;
        Self {
            offset: [0; 2],
            row_pitch: [source.row_pitch as u32, dest.row_pitch as u32],
            last_x: (width - unit.bytes()) as u16,
            units_per_row: units_per_row as u16,
            last_unit: (units - 1) as u16,
            kind: if is_small_and_flat { SMALL_AND_FLAT } else { unit.bytes() as u16 },
            per_row: reciprocal(units_per_row),
            per_slice: if slices == 1 { 0 } else { reciprocal(units_per_row * rows) },
        }
    }
}

/// A request that can be copied in tiles.
pub(crate) struct Tiling<'a> {
    plan: &'a Plan<'a>,
    /// The most that a tile weighs.
    heaviest: u64,
    /// The most tiles that it can come to.
    pub capacity: usize,
}

impl<'a> Tiling<'a> {
    /// `None` if the request is for the general entry point.
    pub fn of(plan: &'a Plan<'a>) -> Option<Self> {
        let shape = plan.shape();
        let spans_fit =
            [plan.source_span(), plan.dest_span()].iter().all(|span| span.end - span.start <= u32::MAX.into());
        let most_weight = shape.bytes / 16 + shape.runs;
        let heaviest = (most_weight / ENOUGH_TILES).clamp(LIGHTEST_CUT, HEAVIEST_CUT);
        // The tiles of a box that is cut weigh over a quarter of the most, on average.
        let further_tiles = (most_weight / heaviest + 1).saturating_mul(4);
        let capacity = (spans_fit && further_tiles <= MAX_FURTHER_TILES).then(|| shape.blocks + further_tiles)?;
        Some(Self { plan, heaviest, capacity: capacity as usize })
    }

    /// Writes the tiles and their gaps, and gives their number. Both slices have the capacity. After `None`, the request
    /// is for the general entry point after all. `bases` are the request's pointers, and `vector_alignment` is what the
    /// device needs for a load of 16 bytes.
    pub fn cut(
        &self,
        bases: [u64; 2],
        vector_alignment: u64,
        tiles: &mut [Tile],
        gaps: &mut [SliceGaps],
    ) -> Option<(usize, TileSizes)> {
        let starts = [self.plan.source_span().start, self.plan.dest_span().start];
        let in_spans = move |offsets: [u64; 2]| [(offsets[0] - starts[0]) as u32, (offsets[1] - starts[1]) as u32];
        let address_bits =
            move |offsets: [u64; 2]| bases[0].wrapping_add(offsets[0]) | bases[1].wrapping_add(offsets[1]);
        let (mut count, mut sizes) = (0, TileSizes::AllSmallAndFlat);
        for block in self.plan.blocks() {
            let Block { source, dest, width, .. } = block;
            let (offsets, first) = ([source.offset, dest.offset], count);
            let pitch_bits = source.row_pitch | source.slice_pitch | dest.row_pitch | dest.slice_pitch;
            let unit = Unit::aligned(width, address_bits(offsets) | pitch_bits | width, vector_alignment);
            if unit == Unit::Byte && unit.is_too_small_for(width) && block.bytes() >= LARGE_BYTES {
                return None;
            }
            if width.div_ceil(16) * block.runs() > self.heaviest {
                cut_large(&block, unit, self.heaviest, |tile, offsets| {
                    tiles[count] = Tile { offset: in_spans(offsets), ..tile };
                    count += 1;
                });
                sizes = TileSizes::Any;
            } else {
                tiles[count] = Tile { offset: in_spans(offsets), ..Tile::new(&block, unit) };
                if tiles[count].kind != SMALL_AND_FLAT {
                    sizes = TileSizes::Any;
                }
                count += 1;
            }
            if block.slices > 1 {
                gaps[first..count].fill(SliceGaps::of(&block));
            }
        }
        Some((count, sizes))
    }
}

/// Cuts a block into whole slices, else whole rows, else pieces of rows, each of at most this weight.
fn cut_large(block: &Block, unit: Unit, heaviest: u64, mut push: impl FnMut(Tile, [u64; 2])) {
    let row_weight = block.width.div_ceil(16);
    let most_width = block.width.min(16 * heaviest);
    let most_rows = (heaviest / row_weight).clamp(1, block.rows);
    let most_slices = (heaviest / (row_weight * block.rows)).max(1);
    for slice in (0..block.slices).step_by(most_slices as usize) {
        for row in (0..block.rows).step_by(most_rows as usize) {
            for byte in (0..block.width).step_by(most_width as usize) {
                // A last piece that is narrower than a unit moves back.
                let byte = byte.min(block.width - unit.bytes());
                let piece = Block {
                    width: most_width.min(block.width - byte),
                    rows: most_rows.min(block.rows - row),
                    slices: most_slices.min(block.slices - slice),
                    ..*block
                };
                push(
                    Tile::new(&piece, unit),
                    [block.source, block.dest].map(|side: Side| side.offset_of(slice, row, byte)),
                );
            }
        }
    }
}

//! Splits a block into native copies that stay inside the driver's safe subset.

use super::{Block, Plan, Side};
use level_zero_sys::ze_copy_region_t;

/// The blitter's pitch has 18 bits.
const MAX_BLIT_PITCH: u32 = (1 << 18) - 1;

/// The most rows, and pixels in a row, of one blit. Each slice is a blit of its own.
const BLIT_PIXELS: u64 = 16384;

/// An immediate list's command buffer cannot grow, and Intel's driver aborts from about 4,000 blits in one command.
const MAX_BLITS: u64 = 2048;

/// The last offset into an allocation that a region copy may touch. The driver's kernels see just under 4 GiB of it, and
/// lose the very last byte, so this keeps a page clear of that.
const REACH: u64 = (1 << 32) - 4096 - 1;

/// What one region copy may be asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegionLimits {
    /// The widest row.
    pub width: u32,
    /// The largest row pitch.
    pub row_pitch: u32,
    /// The largest product of a pitch and its count.
    pub span: u32,
    /// The largest offset at which a region may start, from the source and from the destination pointer.
    pub start: [u64; 2],
}

impl RegionLimits {
    /// What the API itself allows.
    pub const API: Self = Self { width: u32::MAX, row_pitch: u32::MAX, span: u32::MAX, start: [u64::MAX; 2] };

    /// No region copies: one plain copy per contiguous run.
    pub const NONE: Self = Self { width: 0, row_pitch: 0, span: 0, start: [0; 2] };

    /// Intel's region kernels index with 32 bits, and up to Alchemist reach only the first 4 GiB of an allocation.
    /// `depths` are the distances of the source and the destination pointer from the start of theirs.
    pub fn compute_engine(depths: [u64; 2]) -> Self {
        match depths.map(|depth| REACH.checked_sub(depth)) {
            [Some(source), Some(dest)] => Self { start: [source, dest], ..Self::API },
            _ => Self::NONE,
        }
    }

    /// The blitter has an 18-bit pitch and 16384 pixels to a row, and its driver truncates the depths to 32 bits.
    pub fn copy_engine(depths: [u64; 2]) -> Self {
        let reach = Self::compute_engine(depths);
        Self { width: reach.width.min(16 << 10), row_pitch: reach.row_pitch.min(MAX_BLIT_PITCH), ..reach }
    }

    fn are_for_blitter(&self) -> bool {
        self.row_pitch <= MAX_BLIT_PITCH
    }
}

/// One native call. Offsets count from the request's base pointers.
#[derive(Clone, Copy, Debug)]
pub enum Command {
    /// `zeCommandListAppendMemoryCopy`.
    Plain { source: u64, dest: u64, bytes: u64 },
    /// `zeCommandListAppendMemoryCopyRegion`. Origins are zero; pitches are the row's, then the slice's.
    Region { source: u64, dest: u64, extent: ze_copy_region_t, source_pitches: [u32; 2], dest_pitches: [u32; 2] },
}

/// The native calls for one block: one, unless the limits call for more.
#[derive(Clone, Debug)]
pub struct Commands {
    block: Block,
    /// The slices, rows and bytes that one call covers.
    step: [u64; 3],
    /// The slice, row and byte at which the next call starts.
    position: [u64; 3],
    limits: RegionLimits,
}

impl Commands {
    pub fn new(mut block: Block, limits: &RegionLimits) -> Self {
        let row_pitch = |block: &Block| block.source.row_pitch.max(block.dest.row_pitch);
        let (span, most_pitch) = (u64::from(limits.span), u64::from(limits.row_pitch.min(limits.span)));
        // The pitch of slices has no limit of its own, so rows that lie far apart go as slices of one row each.
        if block.slices == 1 && row_pitch(&block) > most_pitch {
            block = block.with_rows_as_slices();
        }
        let width = block.width.min(limits.width.into()).min(most_pitch);
        let in_reach =
            || block.end(&block.source) - 1 <= limits.start[0] && block.end(&block.dest) - 1 <= limits.start[1];
        let pitch = if block.rows == 1 { width } else { row_pitch(&block) };
        let fewer_as_runs = || block.width.div_ceil(width) >= block.runs();
        let step = if width == 0 || pitch > most_pitch || fewer_as_runs() || !in_reach() {
            [1, 1, block.width]
        } else {
            let mut rows = block.rows.min(span / pitch);
            let slice_pitch = block.source.slice_pitch.max(block.dest.slice_pitch);
            let mut slices = if rows == block.rows { (span / slice_pitch).max(1) } else { 1 };
            if limits.are_for_blitter() {
                let blits_across = width.div_ceil(BLIT_PIXELS);
                rows = rows.min(MAX_BLITS / blits_across * BLIT_PIXELS);
                slices = slices.min(MAX_BLITS / (blits_across * rows.div_ceil(BLIT_PIXELS)));
            }
            if rows * slices == 1 { [1, 1, block.width] } else { [slices, rows, width] }
        };
        Self { block, step, position: [0; 3], limits: *limits }
    }

    /// How many calls there are in all.
    pub fn total(&self) -> u64 {
        [self.block.slices, self.block.rows, self.block.width]
            .iter()
            .zip(self.step)
            .map(|(all, step)| all.div_ceil(step))
            .product()
    }
}

/// On Alchemist the driver takes the widest pixel, up to 16 bytes, that divides the width, the row pitches and the
/// offsets. It overlooks the slice pitch. Slices of one row have no use for a row pitch, so theirs is made to tell.
fn row_pitch_for_pixels(width: u64, side: &Side) -> u64 {
    let alignment = |bytes: u64| 1 << (bytes | 16).trailing_zeros();
    let widest_pixel = alignment(side.slice_pitch);
    if widest_pixel < alignment(width) { width + widest_pixel } else { width }
}

impl Iterator for Commands {
    type Item = Command;

    fn next(&mut self) -> Option<Command> {
        let Self { block, step, position, limits } = self;
        let extents = [block.slices, block.rows, block.width];
        if position[0] == extents[0] {
            return None;
        }
        let [slices, rows, width] = std::array::from_fn(|d| step[d].min(extents[d] - position[d]));
        let [source, dest] =
            [block.source, block.dest].map(|side| side.offset_of(position[0], position[1], position[2]));
        position[2] += width;
        if position[2] == extents[2] {
            (position[1], position[2]) = (position[1] + rows, 0);
        }
        if position[1] == extents[1] {
            (position[0], position[1]) = (position[0] + slices, 0);
        }
        if rows * slices == 1 {
            return Some(Command::Plain { source, dest, bytes: width });
        }
        let piece = Block { width, rows, slices, ..*block }.with_tight_pitches();
        let narrow = |value: u64| u32::try_from(value).expect("the step keeps every figure within the 32-bit span");
        let pitches = |side: Side| {
            let row_pitch = match limits.are_for_blitter() && rows == 1 {
                true => row_pitch_for_pixels(width, &side).min(limits.row_pitch.into()),
                false => side.row_pitch,
            };
            [narrow(row_pitch), narrow(side.slice_pitch)]
        };
        Some(Command::Region {
            source,
            dest,
            extent: ze_copy_region_t {
                width: narrow(width),
                height: narrow(rows),
                depth: narrow(slices),
                ..ze_copy_region_t::default()
            },
            source_pitches: pitches(piece.source),
            dest_pitches: pitches(piece.dest),
        })
    }
}

impl Plan<'_> {
    /// The native calls for all of its blocks.
    pub(crate) fn native_commands(&self, limits: &RegionLimits) -> impl Iterator<Item = Command> {
        self.blocks().flat_map(|block| Commands::new(block, limits))
    }
}

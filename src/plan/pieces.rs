//! Cuts a request into pieces: to fit a staging buffer, or to stay within one import of host memory.

use super::{Block, Side};
use crate::base::sides::Sides;
use std::collections::TryReserveError;

/// The most blocks of one piece, which bounds the memory for listing them.
const MAX_BLOCKS: usize = 4096;

/// How far a request has been cut. A clone goes on from the same place.
#[derive(Clone)]
pub(crate) struct Cutter<I> {
    blocks: I,
    current: Option<Block>,
    /// The slice, row and byte within it.
    position: [u64; 3],
}

impl<I: Iterator<Item = Block>> Cutter<I> {
    pub fn new(mut blocks: I) -> Self {
        Self { current: blocks.next(), blocks, position: [0; 3] }
    }

    pub fn is_done(&self) -> bool {
        self.current.is_none()
    }

    /// The next whole slices, whole rows or part of a row, of at most `room` bytes.
    fn cut(&mut self, room: u64) -> Option<Block> {
        if room == 0 {
            return None;
        }
        let block = self.current?;
        let [slice, row, byte] = &mut self.position;
        let side = |side: Side| Side { offset: side.offset_of(*slice, *row, *byte), ..side };
        let mut part = Block { source: side(block.source), dest: side(block.dest), rows: 1, slices: 1, ..block };
        if *byte > 0 || block.width > room {
            part.width = room.min(block.width - *byte);
            (*row, *byte) = (*row + (*byte + part.width) / block.width, (*byte + part.width) % block.width);
        } else if *row > 0 || block.width * block.rows > room {
            part.rows = (room / block.width).min(block.rows - *row);
            *row += part.rows;
        } else {
            (part.rows, part.slices) = (block.rows, (room / (block.width * block.rows)).min(block.slices - *slice));
            *slice += part.slices;
        }
        (*slice, *row) = (*slice + *row / block.rows, *row % block.rows);
        if *slice == block.slices {
            (self.current, self.position) = (self.blocks.next(), [0; 3]);
        }
        Some(part.with_tight_pitches())
    }

    /// The blocks of the next piece of at most `size` bytes. It cuts a row only if that is wider than a piece.
    pub fn piece(&mut self, size: u64) -> impl Iterator<Item = Block> {
        let mut room = size;
        std::iter::from_fn(move || {
            if self.current?.width > room && room < size {
                return None;
            }
            self.cut(room).inspect(|part| room -= part.bytes())
        })
        .take(MAX_BLOCKS)
    }

    /// All that has not been cut yet.
    pub fn rest(mut self) -> impl Iterator<Item = Block> {
        std::iter::from_fn(move || self.cut(u64::MAX))
    }
}

/// Lists a piece's blocks as two copies each: one between pageable memory and a dense buffer for the CPU, and one
/// between that buffer and the device.
pub(crate) fn split_at_staging(
    blocks: impl Iterator<Item = Block>,
    is_upload: bool,
    on_cpu: &mut Vec<Block>,
    on_device: &mut Vec<Block>,
) {
    on_cpu.clear();
    on_device.clear();
    let mut packed = 0;
    for block in blocks {
        let dense = Side::dense(packed, block.width, block.rows);
        packed += block.bytes();
        let (into_buffer, out_of_it) = (Block { dest: dense, ..block }.fold(), Block { source: dense, ..block }.fold());
        let (for_cpu, for_device) = if is_upload { (into_buffer, out_of_it) } else { (out_of_it, into_buffer) };
        on_cpu.push(for_cpu);
        match on_device.last_mut() {
            Some(last) if last.is_continued_by(&for_device) => {
                *last = Block::contiguous(last.source.offset, last.dest.offset, last.width + for_device.width);
            }
            _ => on_device.push(for_device),
        }
    }
}

/// The same bytes, in blocks of which none crosses a seam. Each side's seams are ascending offsets.
pub(crate) fn cut_at_seams(
    blocks: impl Iterator<Item = Block>,
    seams: Sides<&[u64]>,
) -> Result<Vec<Block>, TryReserveError> {
    let (mut cut, mut uncut) = (Vec::new(), Vec::new());
    for block in blocks {
        uncut.push(block);
        while let Some(block) = uncut.pop() {
            let first_seam = |side: Side, seams: &[u64]| {
                let seam = *seams.get(seams.partition_point(|&seam| seam <= side.offset))?;
                (seam < block.end(&side)).then(|| seam - side.offset)
            };
            let in_source = first_seam(block.source, seams.source).map(|distance| (block.source, distance));
            match in_source.or_else(|| Some((block.dest, first_seam(block.dest, seams.dest)?))) {
                Some((side, distance)) => uncut.extend(split_near(block, side, distance).into_iter().rev()),
                None => cut.try_reserve(1).map(|()| cut.push(block))?,
            }
        }
    }
    Ok(cut)
}

/// Splits the outermost dimension that has several elements, as near as it can to `distance` bytes into one side.
fn split_near(block: Block, side: Side, distance: u64) -> [Block; 2] {
    let (mut front, mut back) = (block, block);
    let [mut slice, mut row, mut byte] = [0; 3];
    if block.slices > 1 {
        slice = (distance / side.slice_pitch).clamp(1, block.slices - 1);
        (front.slices, back.slices) = (slice, block.slices - slice);
    } else if block.rows > 1 {
        row = (distance / side.row_pitch).clamp(1, block.rows - 1);
        (front.rows, back.rows) = (row, block.rows - row);
    } else {
        byte = distance;
        (front.width, back.width) = (byte, block.width - byte);
    }
    back.source.offset = block.source.offset_of(slice, row, byte);
    back.dest.offset = block.dest.offset_of(slice, row, byte);
    [front, back].map(Block::with_tight_pitches)
}

//! Cuts a request into pieces that fit a staging buffer.

use super::{Block, Side};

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
        let block = self.current.filter(|_| room > 0)?;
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
            self.current.filter(|block| block.width <= room || room == size)?;
            self.cut(room).inspect(|part| room -= part.bytes())
        })
        .take(MAX_BLOCKS)
    }

    /// All that has not been cut yet.
    pub fn rest(mut self) -> impl Iterator<Item = Block> {
        std::iter::from_fn(move || self.cut(u64::MAX))
    }
}

/// A piece's blocks as two copies each: into a dense buffer, and out of it.
pub(crate) fn split_at_staging(blocks: impl Iterator<Item = Block>) -> impl Iterator<Item = [Block; 2]> {
    blocks.scan(0, |packed, block| {
        let dense = Side::dense(*packed, block.width, block.rows);
        *packed += block.bytes();
        Some([Block { dest: dense, ..block }.fold(), Block { source: dense, ..block }.fold()])
    })
}

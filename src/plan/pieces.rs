//! Cuts a request's blocks into pieces, to fit a buffer.

use super::{Block, Side};
use std::collections::TryReserveError;

/// How far a request has been cut.
pub struct Cutter<I> {
    blocks: I,
    current: Option<Block>,
    /// The slice, row and byte within it.
    position: [u64; 3],
}

impl<I: Iterator<Item = Block>> Cutter<I> {
    pub fn new(mut blocks: I) -> Self {
        Self { current: blocks.next(), blocks, position: [0; 3] }
    }

    /// Lists the blocks of exactly the next `size` bytes, or of the rest. So the two halves of a request are cut at the
    /// same places, however differently they fold.
    pub fn next_piece(&mut self, mut size: u64, piece: &mut Vec<Block>) -> Result<(), TryReserveError> {
        piece.clear();
        while let Some(block) = self.current.filter(|_| size > 0) {
            let part = self.cut(block, size);
            size -= part.bytes();
            piece.try_reserve(1)?;
            piece.push(part);
        }
        Ok(())
    }

    /// The next whole slices, whole rows or part of a row, of at most `room` bytes.
    fn cut(&mut self, block: Block, room: u64) -> Block {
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
        part.with_tight_pitches()
    }
}

//! One box in bytes, folded to its fewest strides.

/// Where a block lies in the source or the destination, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Side {
    /// From the base pointer to the first byte.
    pub offset: u64,
    /// From one row to the next.
    pub row_pitch: u64,
    /// From one slice to the next.
    pub slice_pitch: u64,
}

impl Side {
    pub(super) fn dense(offset: u64, width: u64, rows: u64) -> Self {
        Self { offset, row_pitch: width, slice_pitch: width * rows }
    }

    /// The offset of a byte of the block.
    pub fn offset_of(&self, slice: u64, row: u64, byte: u64) -> u64 {
        self.offset + slice * self.slice_pitch + row * self.row_pitch + byte
    }
}

/// `slices` x `rows` contiguous runs of `width` bytes. No extent is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub source: Side,
    pub dest: Side,
    pub width: u64,
    pub rows: u64,
    pub slices: u64,
}

impl Block {
    pub(crate) fn contiguous(source: u64, dest: u64, bytes: u64) -> Self {
        let (source, dest) = (Side::dense(source, bytes, 1), Side::dense(dest, bytes, 1));
        Self { source, dest, width: bytes, rows: 1, slices: 1 }
    }

    /// Merges every dimension that continues the one inside it on both sides.
    ///
    /// The pitch of a dimension that is left with one element is that of dense packing, so that it neither trips a
    /// driver limit nor spoils the alignment.
    pub(super) fn fold(mut self) -> Self {
        let slices_continue_rows = |side: Side| side.row_pitch.checked_mul(self.rows) == Some(side.slice_pitch);
        if self.rows == 1 {
            self.slices_become_rows();
        } else if slices_continue_rows(self.source) && slices_continue_rows(self.dest) {
            (self.rows, self.slices) = (self.rows * self.slices, 1);
        }
        if self.source.row_pitch == self.width && self.dest.row_pitch == self.width {
            self.width *= self.rows;
            self.slices_become_rows();
        }
        self.with_tight_pitches()
    }

    fn slices_become_rows(&mut self) {
        (self.rows, self.slices) = (self.slices, 1);
        self.source.row_pitch = self.source.slice_pitch;
        self.dest.row_pitch = self.dest.slice_pitch;
    }

    /// For a block of one slice.
    pub(super) fn with_rows_as_slices(self) -> Self {
        let side = |side: Side| Side { row_pitch: self.width, slice_pitch: side.row_pitch, ..side };
        Self { source: side(self.source), dest: side(self.dest), rows: 1, slices: self.rows, ..self }
    }

    pub(super) fn with_tight_pitches(mut self) -> Self {
        for side in [&mut self.source, &mut self.dest] {
            if self.rows == 1 {
                side.row_pitch = self.width;
            }
            if self.slices == 1 {
                side.slice_pitch = side.row_pitch.saturating_mul(self.rows);
            }
        }
        self
    }

    /// The number of contiguous runs.
    pub fn runs(&self) -> u64 {
        self.rows * self.slices
    }

    /// The bytes in all runs.
    pub fn bytes(&self) -> u64 {
        self.width * self.runs()
    }

    /// The offset just past the last byte on one of the block's sides.
    pub fn end(&self, side: &Side) -> u64 {
        side.offset_of(self.slices - 1, self.rows - 1, self.width)
    }
}

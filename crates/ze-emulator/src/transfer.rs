//! Copies and fills, as they run.

#[derive(Clone, Copy, Debug)]
pub struct Side {
    pub address: usize,
    pub row_pitch: usize,
    pub slice_pitch: usize,
}

impl Side {
    pub fn at(address: usize) -> Self {
        Self { address, row_pitch: 0, slice_pitch: 0 }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    pub source: Side,
    pub dest: Side,
    pub width: usize,
    pub rows: usize,
    pub slices: usize,
    /// Row offsets are cut to this mask.
    pub offset_mask: usize,
    /// Whether the first byte of each row comes out wrong.
    pub garbled: bool,
    /// Likewise, for the rows that start with a run of equal bytes.
    pub garbled_if_compressible: bool,
    pub device_to_host: bool,
    /// The start of the allocation that it reads.
    pub source_allocation: Option<usize>,
}

impl Transfer {
    pub fn new(source: Side, dest: Side, [width, rows, slices]: [usize; 3]) -> Self {
        Self {
            source,
            dest,
            width,
            rows,
            slices,
            offset_mask: usize::MAX,
            garbled: false,
            garbled_if_compressible: false,
            device_to_host: false,
            source_allocation: None,
        }
    }

    pub fn span(&self, side: &Side) -> usize {
        let reach = |count: usize, pitch: usize| count.saturating_sub(1).saturating_mul(pitch);
        reach(self.slices, side.slice_pitch).saturating_add(reach(self.rows, side.row_pitch)).saturating_add(self.width)
    }

    /// The source and destination address of each row.
    fn runs(&self) -> impl Iterator<Item = [usize; 2]> {
        let address = |side: Side, slice: usize, row: usize| {
            side.address + ((slice * side.slice_pitch + row * side.row_pitch) & self.offset_mask)
        };
        (0..self.slices).flat_map(move |slice| {
            (0..self.rows).map(move |row| [self.source, self.dest].map(|side| address(side, slice, row)))
        })
    }

    /// # Safety
    /// The memory that [`Self::into_command`] checked is still there.
    pub unsafe fn run(&self) {
        for [source, dest] in self.runs().filter(|_| self.width > 0) {
            // SAFETY: the caller's promise.
            unsafe {
                std::ptr::copy(source as *const u8, dest as *mut u8, self.width);
                let start = std::slice::from_raw_parts(source as *const u8, self.width.min(64));
                if self.garbled || (self.garbled_if_compressible && start == [start[0]; 64]) {
                    *(dest as *mut u8) = start[0].wrapping_add(1);
                }
            }
        }
    }

    /// The writes that [`Self::run`] would make.
    ///
    /// # Safety
    /// As for [`Self::run`].
    pub unsafe fn read(&self) -> Vec<(usize, Vec<u8>)> {
        // SAFETY: the caller's promise.
        let row = |source: usize| unsafe { std::slice::from_raw_parts(source as *const u8, self.width) };
        self.runs().map(|[source, dest]| (dest, row(source).to_vec())).collect()
    }
}

/// # Safety
/// `size` bytes at `dest` are writable, and the pattern is not empty.
pub unsafe fn fill(dest: usize, size: usize, pattern: &[u8]) {
    // SAFETY: the caller's promise.
    let bytes = unsafe { std::slice::from_raw_parts_mut(dest as *mut u8, size) };
    match pattern {
        [byte] => bytes.fill(*byte),
        _ => bytes.chunks_mut(pattern.len()).for_each(|chunk| chunk.copy_from_slice(&pattern[..chunk.len()])),
    }
}

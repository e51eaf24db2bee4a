//! Turns a checked request's boxes into blocks, one after another.

use super::{Block, Box3, Layout, Request, Side};

/// How one side places boxes, worked out once for the request. The arithmetic wraps, and its results do not.
#[derive(Clone, Copy)]
struct Placing {
    is_linearized: bool,
    /// Bytes from one slice, row and column to the next. They are 0 if it is linearized.
    pitches: [u64; 3],
    /// The offset of the coordinates 0, which may lie before the allocation. If it is linearized, that of the next box.
    origin: u64,
}

impl Placing {
    #[inline(always)]
    fn of(layout: Layout, element_size: u64) -> Self {
        match layout {
            Layout::Linearized(origin) => Self { is_linearized: true, pitches: [0; 3], origin },
            Layout::Strided(allocation) => {
                let [_, rows, columns] = allocation.extents();
                let row_pitch = columns.wrapping_mul(element_size);
                let pitches = [row_pitch.wrapping_mul(rows), row_pitch, element_size];
                let at_zero = Self { is_linearized: false, pitches, origin: 0 };
                Self { origin: at_zero.offset(&allocation).wrapping_neg(), ..at_zero }
            }
        }
    }

    #[inline(always)]
    fn offset(&self, area: &Box3) -> u64 {
        (0..3).fold(self.origin, |offset, d| offset.wrapping_add(area.min[d].wrapping_mul(self.pitches[d])))
    }

    /// The offset of the next box of a side that is linearized.
    #[inline(always)]
    fn take(&mut self, bytes: u64) -> u64 {
        self.origin += bytes;
        self.origin - bytes
    }

    #[inline(always)]
    fn pass(&mut self, bytes: u64) {
        if self.is_linearized {
            self.origin += bytes;
        }
    }
}

/// A chain of adaptors would say the same, but is not inlined, and moving blocks through memory doubles planning time.
#[derive(Clone)]
pub(super) struct Blocks<'a> {
    sides: [Placing; 2],
    element_size: u64,
    boxes: &'a [Box3],
    /// Those of the box that came last.
    extents: [u64; 3],
    /// The one block of a request that is linearized on both sides.
    whole: Option<Block>,
    listed: std::slice::Iter<'a, Block>,
}

impl<'a> Blocks<'a> {
    /// The request's blocks, which have so many bytes, and then the listed ones.
    #[inline(always)]
    pub fn new(request: Request<'a>, listed: &'a [Block], bytes: u64) -> Self {
        let Request { source_layout, dest_layout, boxes, element_size } = request;
        let whole = match (source_layout, dest_layout) {
            (Layout::Linearized(source), Layout::Linearized(dest)) if bytes > 0 => {
                Some(Block::contiguous(source, dest, bytes))
            }
            _ => None,
        };
        let sides = [Placing::of(source_layout, element_size), Placing::of(dest_layout, element_size)];
        let boxes = if whole.is_some() { &[] } else { boxes };
        Self { sides, element_size, boxes, extents: [0; 3], whole, listed: listed.iter() }
    }

    /// Skips the next boxes for as long as they have the extents of the last, and `fills` accepts their two offsets for
    /// the next of the slots. Gives their number. With `is_uniform`, all are known to have those extents.
    ///
    /// Inlined, it would run short of registers.
    #[inline(never)]
    pub fn take_alike<T>(
        &mut self,
        is_uniform: bool,
        slots: &mut [T],
        fills: impl Fn(&mut T, [u64; 2]) -> bool,
    ) -> usize {
        let (mut sides, extents @ [slices, rows, columns]) = (self.sides, self.extents);
        let bytes = slices * rows * columns * self.element_size;
        let alike = self.boxes.iter().take_while(|area| is_uniform || Self::has(area, extents)).zip(slots);
        // Each arm gets a loop of its own, with no products for a side that is linearized.
        let taken = match sides.each_mut() {
            [source, dest] if source.is_linearized => {
                fill_slots(alike, |area| [source.take(bytes), dest.offset(area)], fills)
            }
            [source, dest] if dest.is_linearized => {
                fill_slots(alike, |area| [source.offset(area), dest.take(bytes)], fills)
            }
            [source, dest] => fill_slots(alike, |area| [source.offset(area), dest.offset(area)], fills),
        };
        self.sides.iter_mut().for_each(|side| side.pass(taken as u64 * bytes));
        self.boxes = &self.boxes[taken..];
        taken
    }

    /// Whether the next box has the extents of the last.
    #[inline(always)]
    pub fn next_is_alike(&self) -> bool {
        self.boxes.first().is_some_and(|area| Self::has(area, self.extents))
    }

    #[inline(always)]
    fn has(area: &Box3, extents: [u64; 3]) -> bool {
        area.max[2] - area.min[2] == extents[2]
            && area.max[1] - area.min[1] == extents[1]
            && area.max[0] - area.min[0] == extents[0]
    }
}

/// Gives the number of slots that were filled before `fills` first declined.
#[inline(always)]
fn fill_slots<'a, T: 'a>(
    pairs: impl Iterator<Item = (&'a Box3, &'a mut T)>,
    mut offsets: impl FnMut(&Box3) -> [u64; 2],
    fills: impl Fn(&mut T, [u64; 2]) -> bool,
) -> usize {
    pairs.map(|(area, slot)| fills(slot, offsets(area))).take_while(|&is_filled| is_filled).count()
}

impl Iterator for Blocks<'_> {
    type Item = Block;

    #[inline(always)]
    fn next(&mut self) -> Option<Block> {
        let area = loop {
            match self.boxes.split_off_first() {
                Some(area) if area.is_empty() => {}
                Some(area) => break area,
                None => return self.whole.take().or_else(|| self.listed.next().copied()),
            }
        };
        self.extents = std::array::from_fn(|d| area.max[d] - area.min[d]);
        let [slices, rows, columns] = self.extents;
        let width = columns * self.element_size;
        let side = |placing: &Placing| match placing.is_linearized {
            true => Side::dense(placing.origin, width, rows),
            false => {
                Side { offset: placing.offset(area), row_pitch: placing.pitches[1], slice_pitch: placing.pitches[0] }
            }
        };
        let block = Block { source: side(&self.sides[0]), dest: side(&self.sides[1]), width, rows, slices };
        self.sides.iter_mut().for_each(|side| side.pass(block.bytes()));
        Some(block.fold())
    }
}

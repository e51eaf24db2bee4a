//! A request that has passed its checks, as blocks of bytes.

use super::{Block, Box3, Layout, Request, RequestError, Side};
use crate::base::words::Shape;
use std::ops::Range;

/// A request that has passed its checks.
#[derive(Clone, Debug)]
pub struct Plan<'a> {
    request: Request<'a>,
    /// In place of the request's boxes, for a piece of it.
    listed: &'a [Block],
    shape: Shape,
    source_span: Range<u64>,
    dest_span: Range<u64>,
}

impl<'a> Request<'a> {
    /// Checks the request and measures it.
    pub fn check(&self) -> Result<Plan<'a>, RequestError> {
        Ok(Plan::measure(*self, &[], self.checked_bytes()?))
    }

    /// The block for a box that has so many bytes of other boxes before it.
    fn block(&self, area: &Box3, packed: u64) -> Block {
        let [slices, rows, columns] = area.extents();
        let width = columns * self.element_size;
        let side = |layout| match layout {
            Layout::Linearized(offset) => Side::dense(offset + packed, width, rows),
            Layout::Strided(allocation) => {
                let [_, all_rows, all_columns] = allocation.extents();
                let whole = Side::dense(0, all_columns * self.element_size, all_rows);
                let [slice, row, column] = std::array::from_fn(|d| area.min[d] - allocation.min[d]);
                Side { offset: whole.offset_of(slice, row, column * self.element_size), ..whole }
            }
        };
        Block { source: side(self.source_layout), dest: side(self.dest_layout), width, rows, slices }.fold()
    }
}

impl<'a> Plan<'a> {
    fn measure(request: Request<'a>, listed: &'a [Block], bytes: u64) -> Self {
        let shape = Shape { bytes, ..Shape::default() };
        let mut plan = Self { request, listed, shape, source_span: 0..0, dest_span: 0..0 };
        let (mut starts, mut ends) = ([u64::MAX; 2], [0; 2]);
        for block in plan.blocks() {
            for (index, side) in [&block.source, &block.dest].into_iter().enumerate() {
                (starts[index], ends[index]) = (starts[index].min(side.offset), ends[index].max(block.end(side)));
            }
            plan.shape.blocks += 1;
            plan.shape.runs += block.runs();
        }
        [plan.source_span, plan.dest_span] = [0, 1].map(|side| starts[side].min(ends[side])..ends[side]);
        plan
    }

    /// Blocks that were cut from a checked request.
    pub(crate) fn of_blocks(blocks: &'a [Block]) -> Self {
        let layout = Layout::Strided(Box3::default());
        let nothing = Request { source_layout: layout, dest_layout: layout, boxes: &[], element_size: 1 };
        Self::measure(nothing, blocks, blocks.iter().map(Block::bytes).sum())
    }

    /// The half of the request that packs its source into a dense buffer.
    pub(crate) fn packing(&self) -> Self {
        Self::measure(Request { dest_layout: Layout::Linearized(0), ..self.request }, &[], self.shape.bytes)
    }

    /// The half that unpacks such a buffer into its destination.
    pub(crate) fn unpacking(&self) -> Self {
        Self::measure(Request { source_layout: Layout::Linearized(0), ..self.request }, &[], self.shape.bytes)
    }

    /// The request that was checked.
    pub fn request(&self) -> Request<'a> {
        self.request
    }

    /// The request in figures.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// From the first to just past the last byte read, as offsets from the source pointer.
    pub fn source_span(&self) -> Range<u64> {
        self.source_span.clone()
    }

    /// From the first to just past the last byte written, as offsets from the destination pointer.
    pub fn dest_span(&self) -> Range<u64> {
        self.dest_span.clone()
    }

    /// The folded blocks: one per box that is not empty, or one in all where both sides are linearized.
    pub(crate) fn blocks(&self) -> impl Iterator<Item = Block> + Clone + use<'a> {
        let (request, mut packed) = (self.request, 0);
        let mut whole = match (request.source_layout, request.dest_layout, self.shape.bytes) {
            (Layout::Linearized(source), Layout::Linearized(dest), bytes @ 1..) => {
                Some(Block::contiguous(source, dest, bytes))
            }
            _ => None,
        };
        let mut boxes = if whole.is_some() { &[] } else { request.boxes }.iter().filter(|area| !area.is_empty());
        let mut listed = self.listed.iter().copied();
        std::iter::from_fn(move || match boxes.next() {
            Some(area) => Some(request.block(area, packed)).inspect(|block| packed += block.bytes()),
            None => whole.take().or_else(|| listed.next()),
        })
    }
}

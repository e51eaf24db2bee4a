//! Checks and measures a request in one pass over its boxes. Small copies and thousands of boxes both wait for this.

use super::request::MAX_OFFSET;
use super::{Box3, Layout, MAX_BOXES, Request};
use crate::base::words::Shape;
use std::ops::Range;

/// A checked request in figures.
#[derive(Clone, Debug)]
pub(crate) struct Survey {
    pub shape: Shape,
    pub source_span: Range<u64>,
    pub dest_span: Range<u64>,
    /// Whether it is known that all its boxes have the same extents.
    pub is_uniform: bool,
}

/// What the strided sides allow together.
#[derive(Clone, Copy)]
struct Room {
    /// Where the boxes must lie.
    origin: [u64; 3],
    size: [u64; 3],
    /// The columns and rows that a box needs for its rows, and then its slices, to follow each other with no gap.
    whole_columns: u64,
    whole_rows: u64,
}

impl Room {
    #[inline(always)]
    fn of(allocation: &Box3, element_size: u64) -> Option<Self> {
        let size @ [_, whole_rows, whole_columns] = allocation.extents();
        allocation.bytes(element_size).map(|_| Self { origin: allocation.min, size, whole_columns, whole_rows })
    }

    #[inline(always)]
    fn shared_with(self, other: Self) -> Self {
        let origin: [u64; 3] = std::array::from_fn(|d| self.origin[d].max(other.origin[d]));
        let end = |d: usize| (self.origin[d] + self.size[d]).min(other.origin[d] + other.size[d]);
        Self {
            origin,
            size: std::array::from_fn(|d| end(d).saturating_sub(origin[d])),
            whole_columns: self.whole_columns.max(other.whole_columns),
            whole_rows: self.whole_rows.max(other.whole_rows),
        }
    }

    /// `None` if a box is inverted or does not fit.
    #[inline(always)]
    fn add_up(&self, mut boxes: &[Box3]) -> Option<Totals> {
        let mut totals = Totals { blocks: 0, runs: 0, elements: 0, first: u64::MAX, last: 0, longest_streak: 0 };
        while let [area, rest @ ..] = boxes {
            if area.is_inverted() {
                return None;
            }
            if area.is_empty() {
                boxes = rest;
                continue;
            }
            let extents @ [slices, rows, columns] = area.extents();
            let (count, [lowest, highest]) = self.fit_alike(boxes, extents)?;
            let runs = match (columns == self.whole_columns, rows == self.whole_rows) {
                (false, _) => slices * rows,
                (true, false) => slices,
                (true, true) => 1,
            };
            totals = Totals {
                elements: totals.elements.checked_add((slices * rows * columns).checked_mul(count as u64)?)?,
                blocks: totals.blocks + count as u64,
                runs: totals.runs + count as u64 * runs,
                first: totals.first.min(lowest),
                last: totals.last.max(highest + self.rank([slices - 1, rows - 1, columns - 1])),
                longest_streak: totals.longest_streak.max(count),
            };
            boxes = &boxes[count..];
        }
        Some(totals)
    }

    /// Counts the leading boxes that have these extents and fit, and gives the lowest and the highest rank at which one
    /// starts. `None` if the first does not fit. Many boxes mostly come in one size, and this is all that they cost.
    #[inline(never)]
    fn fit_alike(&self, boxes: &[Box3], extents: [u64; 3]) -> Option<(usize, [u64; 2])> {
        let slack = |d: usize| self.size[d].checked_sub(extents[d]);
        let slack = [slack(0)?, slack(1)?, slack(2)?];
        let (mut count, mut lowest, mut highest) = (0, u64::MAX, 0);
        for area in boxes {
            let start = |d: usize| area.min[d].wrapping_sub(self.origin[d]);
            let fits = |d: usize| start(d) <= slack[d] && area.max[d].wrapping_sub(area.min[d]) == extents[d];
            if !(fits(2) && fits(1) && fits(0)) {
                break;
            }
            let rank = self.rank([start(0), start(1), start(2)]);
            (count, lowest, highest) = (count + 1, lowest.min(rank), highest.max(rank));
        }
        (count > 0).then_some((count, [lowest, highest]))
    }

    /// An element's place in the room's row-major order. Every allocation has its elements in that same order.
    #[inline(always)]
    fn rank(&self, [z, y, x]: [u64; 3]) -> u64 {
        (z * self.size[1] + y) * self.size[2] + x
    }

    fn element_at(&self, rank: u64) -> [u64; 3] {
        let (row, x) = (rank / self.size[2], rank % self.size[2]);
        [self.origin[0] + row / self.size[1], self.origin[1] + row % self.size[1], self.origin[2] + x]
    }
}

struct Totals {
    blocks: u64,
    runs: u64,
    elements: u64,
    /// The ranks of the first element and of the last.
    first: u64,
    last: u64,
    /// The most boxes of one size that follow each other.
    longest_streak: usize,
}

/// `None` for a request that is invalid, copies nothing, or is linearized on both sides.
#[inline(always)]
pub(super) fn survey(request: &Request) -> Option<Survey> {
    let &Request { ref source_layout, ref dest_layout, boxes, element_size } = request;
    if element_size == 0 || boxes.len() > MAX_BOXES {
        return None;
    }
    let room = match (source_layout, dest_layout) {
        (Layout::Strided(a), Layout::Strided(b)) => Room::of(a, element_size)?.shared_with(Room::of(b, element_size)?),
        (Layout::Strided(only), _) | (_, Layout::Strided(only)) => Room::of(only, element_size)?,
        _ => return None,
    };
    let Totals { blocks, runs, elements, first, last, longest_streak } = room.add_up(boxes)?;
    let bytes = elements.checked_mul(element_size).filter(|bytes| (1..=MAX_OFFSET).contains(bytes))?;
    let (first, last) = (room.element_at(first), room.element_at(last));
    let span = |layout: &Layout| match *layout {
        Layout::Linearized(offset) => (offset <= MAX_OFFSET - bytes).then(|| offset..offset + bytes),
        Layout::Strided(Box3 { min, max }) => {
            let index = |[z, y, x]: [u64; 3]| {
                ((z - min[0]) * (max[1] - min[1]) + (y - min[1])) * (max[2] - min[2]) + (x - min[2])
            };
            Some(index(first) * element_size..(index(last) + 1) * element_size)
        }
    };
    Some(Survey {
        shape: Shape { blocks, runs, bytes },
        source_span: span(source_layout)?,
        dest_span: span(dest_layout)?,
        is_uniform: longest_streak == boxes.len(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_survey_agrees_with_the_rules() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut accepted = 0;
        for _ in 0..100_000 {
            let mut area = |mins: Range<u64>, maxes: Range<u64>| Box3 {
                min: [(); 3].map(|()| random.u64(mins.clone()).saturating_sub(2)),
                max: [(); 3].map(|()| random.u64(maxes.clone()).min(3)),
            };
            let (allocations, boxes) = ([(); 2].map(|()| area(0..4, 2..20)), [(); 3].map(|()| area(0..5, 1..6)));
            let [source_layout, dest_layout] = allocations.map(|allocation| match random.u8(..8) {
                0..3 => Layout::Linearized(random.u64(..9)),
                3 => Layout::Linearized(MAX_OFFSET - random.u64(..20)),
                _ => Layout::Strided(allocation),
            });
            let element_size = [1, 4, 1 << 59][random.usize(..3)];
            let request = Request { source_layout, dest_layout, boxes: &boxes[..random.usize(1..=3)], element_size };
            if let Some(Survey { shape, source_span, dest_span, is_uniform }) = survey(&request) {
                assert_eq!(is_uniform, request.boxes.iter().all(|area| area.extents() == boxes[0].extents()));
                let plan = request.check_rule_by_rule().unwrap();
                assert_eq!(
                    (shape, source_span, dest_span),
                    (plan.shape(), plan.source_span(), plan.dest_span()),
                    "{request:?}"
                );
                accepted += 1;
            }
        }
        assert!(accepted > 5000, "{accepted}");
    }
}

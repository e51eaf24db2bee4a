//! Finds bytes that a request writes twice, or both reads and writes.

use super::{Block, Box3, Layout, Plan, Request, Side};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, TryReserveError};

/// Up to this many boxes are quicker to compare in pairs than run by run.
const FEW_BOXES: usize = 64;

/// Whether the geometry shows that no byte is written twice, or `None` if there are too many boxes to tell.
fn writes_are_apart(plan: &Plan) -> Option<bool> {
    let Request { boxes, dest_layout, .. } = plan.request();
    let apart = |(index, a): (usize, &Box3)| {
        boxes[..index].iter().all(|b| (0..3).any(|d| a.max[d].min(b.max[d]) <= a.min[d].max(b.min[d])))
    };
    match dest_layout {
        Layout::Linearized(_) => Some(true),
        Layout::Strided(_) => (boxes.len() <= FEW_BOXES).then(|| boxes.iter().enumerate().all(apart)),
    }
}

/// Whether the geometry shows that no byte is both read and written, as for two columns of one grid.
fn reads_are_apart(plan: &Plan, [source, dest]: [u64; 2]) -> bool {
    let apart = |read: &Block, written: &Block| {
        let (from, to) = (source + read.source.offset, dest + written.dest.offset);
        let strides = [(read, read.source), (written, written.dest)].into_iter();
        let strides =
            strides.flat_map(|(block, side)| [(block.rows, side.row_pitch), (block.slices, side.slice_pitch)]);
        // Each block's runs all start at one place within this period.
        let period = strides.filter(|(count, _)| *count > 1).fold(0, |period, (_, pitch)| gcd(period, pitch));
        let lead = |from: u64, to: u64| (to % period + period - from % period) % period;
        source + read.end(&read.source) <= to
            || dest + written.end(&written.dest) <= from
            || (period > 0 && lead(from, to) >= read.width && lead(to, from) >= written.width)
    };
    plan.shape().blocks <= FEW_BOXES as u64
        && plan.blocks().all(|read| plan.blocks().all(|written| apart(&read, &written)))
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// The address of a byte that is written twice, or both read and written, given the two base addresses. Unless it
/// `is_thorough`, it does not compare a great many boxes with each other if the two spans do not meet.
///
/// Unless the geometry settles it, this visits every run. A block's runs ascend, so merging the blocks needs memory per
/// box, not per run.
pub fn find_overlap(plan: &Plan, [source, dest]: [u64; 2], is_thorough: bool) -> Result<Option<u64>, TryReserveError> {
    let (read, written) = (plan.source_span(), plan.dest_span());
    let spans_meet = source + read.start < dest + written.end && dest + written.start < source + read.end;
    if writes_are_apart(plan).unwrap_or(!is_thorough) && (!spans_meet || reads_are_apart(plan, [source, dest])) {
        return Ok(None);
    }
    let count = plan.shape().blocks as usize * (1 + usize::from(spans_meet));
    let (mut streams, mut runs): (Vec<(Block, Side, bool)>, _) = (Vec::new(), BinaryHeap::new());
    streams.try_reserve_exact(count).and(runs.try_reserve_exact(count))?;
    for block in plan.blocks() {
        streams.push((block, Side { offset: dest + block.dest.offset, ..block.dest }, true));
        if spans_meet {
            streams.push((block, Side { offset: source + block.source.offset, ..block.source }, false));
        }
    }
    runs.extend(streams.iter().enumerate().map(|(i, (_, side, _))| Reverse((side.offset, i, 0))));
    let (mut read_until, mut written_until) = (0, 0);
    while let Some(Reverse((start, stream, run))) = runs.pop() {
        let (block, side, writes) = &streams[stream];
        if start < written_until || (*writes && start < read_until) {
            return Ok(Some(start));
        }
        let until = if *writes { &mut written_until } else { &mut read_until };
        *until = (*until).max(start + block.width);
        let next = run + 1;
        if next < block.runs() {
            runs.push(Reverse((side.offset_of(next / block.rows, next % block.rows, 0), stream, next)));
        }
    }
    Ok(None)
}

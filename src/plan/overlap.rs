//! Finds bytes that a request writes twice, or both reads and writes.

use super::{Block, Layout, Plan, Side};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, TryReserveError};

/// Up to this many boxes are quicker to compare in pairs than run by run.
const FEW_BOXES: usize = 64;

/// Whether the geometry alone shows that no byte is written twice.
fn writes_are_apart(plan: &Plan) -> bool {
    let request = plan.request();
    let apart = |(index, a): (usize, &super::Box3)| {
        request.boxes[..index].iter().all(|b| (0..3).any(|d| a.max[d].min(b.max[d]) <= a.min[d].max(b.min[d])))
    };
    matches!(request.dest_layout, Layout::Linearized(_))
        || (request.boxes.len() <= FEW_BOXES && request.boxes.iter().enumerate().all(apart))
}

/// The address of a byte that is written twice, or both read and written, given the two base addresses.
///
/// Unless the geometry settles it, this visits every run. A block's runs ascend, so merging the blocks needs memory per
/// box, not per run.
pub fn find_overlap(plan: &Plan, [source, dest]: [u64; 2]) -> Result<Option<u64>, TryReserveError> {
    let (read, written) = (plan.source_span(), plan.dest_span());
    let spans_meet = source + read.start < dest + written.end && dest + written.start < source + read.end;
    if !spans_meet && writes_are_apart(plan) {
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

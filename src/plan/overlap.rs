//! Finds bytes that a request writes twice, or both reads and writes.

use super::{Block, Plan, Side};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The address of a byte that is written twice, or both read and written, given the two base addresses.
///
/// This is the one part of planning that allocates, and it visits every run: it serves `CZE_CHECK` alone. A block's
/// runs ascend, so merging the blocks needs memory per box, not per run.
pub fn find_overlap(plan: &Plan, [source, dest]: [u64; 2]) -> Option<u64> {
    let (read, written) = (plan.source_span(), plan.dest_span());
    let spans_meet = source + read.start < dest + written.end && dest + written.start < source + read.end;
    let mut streams: Vec<(Block, Side, bool)> = Vec::new();
    for block in plan.blocks() {
        streams.push((block, Side { offset: dest + block.dest.offset, ..block.dest }, true));
        if spans_meet {
            streams.push((block, Side { offset: source + block.source.offset, ..block.source }, false));
        }
    }
    let mut runs: BinaryHeap<_> =
        streams.iter().enumerate().map(|(i, (_, side, _))| Reverse((side.offset, i, 0))).collect();
    let (mut read_until, mut written_until) = (0, 0);
    while let Some(Reverse((start, stream, run))) = runs.pop() {
        let (block, side, writes) = &streams[stream];
        if start < written_until || (*writes && start < read_until) {
            return Some(start);
        }
        let until = if *writes { &mut written_until } else { &mut read_until };
        *until = (*until).max(start + block.width);
        let next = run + 1;
        if next < block.runs() {
            runs.push(Reverse((side.offset_of(next / block.rows, next % block.rows, 0), stream, next)));
        }
    }
    None
}

//! Lengths of time, of spans that may overlap.

/// The same times, as spans in order that neither overlap nor lie closer together than `gap`.
pub fn merged(spans: impl Iterator<Item = [u64; 2]>, gap: u64) -> Vec<[u64; 2]> {
    let mut spans: Vec<_> = spans.collect();
    spans.sort_unstable();
    spans.dedup_by(|&mut [start, end], [_, kept_end]| {
        let joins = start <= kept_end.saturating_add(gap);
        if joins {
            *kept_end = end.max(*kept_end);
        }
        joins
    });
    spans
}

/// The time that lies within any of them.
pub fn covered(spans: impl Iterator<Item = [u64; 2]>) -> u64 {
    merged(spans, 0).iter().map(|[start, end]| end - start).sum()
}

//! The time to check and plan a request, which should grow linearly with its boxes.
#![allow(missing_docs, reason = "criterion's macros make public items")]

use celerity_ze::plan::{Commands, Launch, RegionLimits};
use celerity_ze::{Box3, Layout, Request};
use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use std::hint::black_box;

fn planning(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("planning");
    for count in [1_000, 10_000, 100_000] {
        let boxes: Vec<_> =
            (0..count).map(|index| Box3::at([index / 100 * 4, index % 100 * 8, index % 7], [3, 5, 6])).collect();
        let source_layout = Layout::Strided(Box3::sized([4000, 800, 16]));
        let request = Request { source_layout, dest_layout: Layout::Linearized(0), boxes: &boxes, element_size: 4 };
        let check = || black_box(&request).check().expect("the request is valid");
        group.throughput(Throughput::Elements(count));
        group.bench_function(BenchmarkId::new("native", count), |bencher| {
            bencher.iter(|| {
                check().blocks().flat_map(|block| Commands::new(block, &RegionLimits::COMPUTE)).map(black_box).count()
            });
        });
        group.bench_function(BenchmarkId::new("kernel", count), |bencher| {
            bencher.iter(|| Launch::new(&check(), [0, 0], 8).table().0.map(black_box).count());
        });
    }
}

criterion_group!(benches, planning);
criterion_main!(benches);

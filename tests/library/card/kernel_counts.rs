//! What the copy kernel executes once Intel's compiler has built it. `./dev kernel-counts` prints the table.

use celerity_ze::{Box3, Layout, Request};
use test_support::*;

/// Compilers move on.
const ROOM: f64 = 1.25;

struct Shape {
    name: &'static str,
    element_size: u64,
    allocation: [u64; 3],
    boxes: Vec<Box3>,
    /// For a KiB on the A770, the B580 and the Max, with compiler 2.40.14.
    instructions: [f64; 3],
    messages: [f64; 3],
}

#[rustfmt::skip]
fn shapes() -> Vec<Shape> {
    let shape = |name, element_size, allocation, boxes, instructions, messages| {
        Shape { name, element_size, allocation, boxes, instructions, messages }
    };
    let one = |min, extents| vec![Box3::at(min, extents)];
    let scattered = (0..256).map(|tile| Box3::at([0, tile / 16 * 256, tile % 16 * 256], [1, 16, 16])).collect();
    vec![
        shape("column",    4, [1, 4096, 4096], one([0, 0, 2048], [1, 4096, 1]),       [410.0, 126.0, 140.0], [34.0, 18.0, 18.0]),
        shape("tile",      4, [1, 4096, 4096], one([0, 1024, 1024], [1, 2048, 2048]), [93.5, 22.2, 25.8],    [8.5, 4.3, 4.3]),
        shape("face",      4, [512, 512, 512], one([1, 1, 1], [510, 510, 1]),         [412.0, 127.0, 141.0], [34.1, 18.1, 18.1]),
        shape("rows-1k",   4, [1, 1024, 512],  one([0, 0, 0], [1, 1024, 256]),        [93.5, 22.2, 25.8],    [8.5, 4.3, 4.3]),
        shape("odd-tile",  4, [1, 3001, 3011], one([0, 3, 5], [1, 1499, 1501]),       [96.0, 22.8, 26.4],    [8.7, 4.4, 4.4]),
        shape("odd-bytes", 1, [1, 4096, 1025], one([0, 0, 1], [1, 4096, 1023]),       [238.0, 80.3, 99.6],   [15.0, 8.5, 8.5]),
        shape("scatter",   4, [1, 4096, 4096], scattered,                             [138.0, 56.0, 60.0],   [9.0, 5.0, 6.0]),
    ]
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn the_kernel_keeps_its_counts_of_instructions_and_messages() {
    for &model in card::all().1 {
        let card_index = ["a770", "b580", "pvc"].iter().position(|known| *known == model).unwrap();
        let output = try_isolated(&[(card::MODEL, model), ("SIM_CARD_COUNT", "1"), ("CZE_STRATEGY", "kernel")], || {
            let fixture = Fixture::default();
            eprintln!("{model:<5}{:<18}{:>18}{:>14}{:>9}", "shape", "instructions/KiB", "messages/KiB", "threads");
            for shape in shapes() {
                count_and_check(&fixture, &shape, model, card_index);
            }
        });
        let table = output.iter().flat_map(|output| output.lines()).filter(|line| line.starts_with(model));
        table.for_each(|line| println!("{line}"));
    }
}

fn count_and_check(fixture: &Fixture, shape: &Shape, model: &str, card_index: usize) {
    let &Shape { name, element_size, allocation, ref boxes, .. } = shape;
    let bytes = |extents: [u64; 3]| (extents.iter().product::<u64>() * element_size) as usize;
    let copied: usize = boxes.iter().map(|area| bytes(area.extents())).sum();
    let grid = (fixture.backend.device_buffer(0, bytes(allocation)).unwrap(), Layout::Strided(Box3::sized(allocation)));
    let dense = (fixture.backend.device_buffer(0, copied).unwrap(), Layout::Linearized(0));
    for (direction, (source, source_layout), (dest, dest_layout)) in
        [("pack", &grid, &dense), ("unpack", &dense, &grid)]
    {
        let request = Request { source_layout: *source_layout, dest_layout: *dest_layout, boxes, element_size };
        let counts = || ["instructions", "messages", "threads"].map(card::count);
        let before = counts();
        fixture.lanes[0].copy(source, dest, &request, &[]).unwrap().wait(PATIENCE).unwrap();
        let after = counts();
        let [instructions, messages] = [0, 1].map(|kind| (after[kind] - before[kind]) as f64 * 1024.0 / copied as f64);
        eprintln!("{model:<5}{name:<10}{direction:<8}{instructions:>18.1}{messages:>14.1}{:>9}", after[2] - before[2]);
        assert!(0.0 < instructions && instructions <= ROOM * shape.instructions[card_index]);
        assert!(0.0 < messages && messages <= ROOM * shape.messages[card_index]);
    }
}

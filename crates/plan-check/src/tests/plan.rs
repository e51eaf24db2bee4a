//! The planner alone, with no driver.

use crate::plan::*;
use crate::{Case, check_any_request, check_planner};

fn packed(boxes: &[Box3]) -> Request<'_> {
    Request { source_layout: Layout::Linearized(0), dest_layout: Layout::Linearized(0), boxes, element_size: 1 }
}

fn in_place(extents: [u64; 3], boxes: &[Box3]) -> Request<'_> {
    let layout = Layout::Strided(Box3::sized(extents));
    Request { source_layout: layout, dest_layout: layout, ..packed(boxes) }
}

fn only_block(request: Request) -> Block {
    let blocks: Vec<_> = request.check().unwrap().blocks().collect();
    assert_eq!(blocks.len(), 1);
    blocks[0]
}

#[test]
fn commands_and_tables_agree_with_the_triple_loop_under_any_limits() {
    let mut numbers = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let (case, random) = (&Case::generate(|| numbers.u16(..).into()), numbers.u32(..));
        let pick = |shift: u32, choices: [u32; 4]| choices[(random >> shift) as usize % 4];
        let limits = RegionLimits {
            width: pick(0, [u32::MAX, 64, 5, 1]),
            row_pitch: pick(2, [u32::MAX, u32::MAX, 300, 20]),
            span: pick(4, [u32::MAX, 5000, 400, 30]),
            start: [6, 8].map(|shift| pick(shift, [u32::MAX, u32::MAX, u32::MAX, 900]).into()),
        };
        check_planner(case, &limits, pick(10, [8, 10, 3, 0])).unwrap_or_else(|failure| panic!("{failure}: {case:?}"));
    }
}

/// The fuzzer's target, on seeded random input.
#[test]
fn any_request_is_refused_exactly_if_it_is_invalid() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let bytes: Vec<u8> = (0..200).map(|_| random.u8(..)).collect();
        check_any_request(&bytes).unwrap_or_else(|failure| panic!("{failure}"));
    }
}

#[test]
fn a_box_folds_to_its_fewest_strides() {
    let folded = |extents| {
        let Block { width, rows, slices, .. } = only_block(in_place([4, 5, 6], &[Box3::sized(extents)]));
        [slices, rows, width]
    };
    assert_eq!(folded([4, 5, 6]), [1, 1, 120]);
    assert_eq!(folded([1, 3, 6]), [1, 1, 18]);
    assert_eq!(folded([3, 2, 6]), [1, 3, 12]);
    assert_eq!(folded([3, 5, 2]), [1, 15, 2]);
    assert_eq!(folded([3, 1, 2]), [1, 3, 2]);
    assert_eq!(folded([3, 4, 2]), [3, 4, 2]);
}

#[test]
fn boxes_that_are_linearized_on_both_sides_are_one_run() {
    assert_eq!(only_block(packed(&[Box3::sized([2, 3, 4]), Box3::at([9, 9, 9], [1, 2, 3])])).width, 30);
}

#[test]
fn the_kernel_takes_the_widest_unit_that_all_addresses_allow() {
    let unit = |bases, pitch, width| {
        let boxes = [Box3::sized([1, 4, width])];
        let plan = in_place([1, 4, pitch], &boxes).check().unwrap();
        1 << Launch::new(&plan, bases, 8).only_entry().unwrap().unit_shift
    };
    assert_eq!(unit([64, 4096], 128, 64), 16);
    assert_eq!(unit([64, 4104], 128, 64), 8);
    assert_eq!(unit([64, 4096], 132, 64), 4);
    assert_eq!(unit([64, 4096], 128, 62), 2);
    assert_eq!(unit([64, 4097], 128, 62), 1);
}

#[test]
fn a_huge_request_needs_few_work_groups() {
    let boxes = [Box3::sized([129, 129, (1 << 40) + 1])];
    let plan = in_place([130, 130, 1 << 41], &boxes).check().unwrap();
    assert_eq!(Launch::new(&plan, [0, 0], 0).only_entry().unwrap().groups, 2048);
}

#[test]
fn overlap_is_found_byte_by_byte_and_not_by_spans() {
    let overlap =
        |boxes: &[Box3], bases| find_overlap(&in_place([1, 4, 8], boxes).check().unwrap(), bases, false).unwrap();
    let left = Box3::sized([1, 4, 3]);
    assert_eq!(overlap(&[left], [100, 103]), None, "the columns interleave");
    assert_eq!(overlap(&[left], [100, 102]), Some(102));
    assert_eq!(overlap(&[left], [100, 106]), Some(108), "the write reaches the next row's read");
    assert_eq!(overlap(&[left, Box3::at([0, 3, 2], [1, 1, 2])], [0, 100]), Some(126), "two boxes share a byte");
}

#[test]
fn an_overlap_of_the_two_sides_is_found_exactly() {
    let (mut random, mut found) = (fastrand::Rng::with_seed(1), [0; 2]);
    for _ in 0..20_000 {
        let boxes = [Box3::at([0; 3].map(|_| random.u64(..2)), [0; 3].map(|_| random.u64(1..4)))];
        let [source_layout, dest_layout] =
            [(); 2].map(|()| Layout::Strided(Box3::sized([4, random.u64(4..6), 4 * random.u64(1..4)])));
        let plan = Request { source_layout, dest_layout, boxes: &boxes, element_size: 1 }.check().unwrap();
        let (bases, block) = ([(); 2].map(|()| random.u64(..40)), plan.blocks().next().unwrap());
        let bytes = |base: u64, side: Side| {
            let offset = move |byte| {
                side.offset_of(byte / block.width / block.rows, byte / block.width % block.rows, byte % block.width)
            };
            (0..block.bytes()).map(move |byte| base + offset(byte))
        };
        let meet = bytes(bases[0], block.source).any(|read| bytes(bases[1], block.dest).any(|written| read == written));
        assert_eq!(find_overlap(&plan, bases, false).unwrap().is_some(), meet, "{plan:?} at {bases:?}");
        found[usize::from(meet)] += 1;
    }
    assert!(found.iter().all(|&count| count > 2000), "{found:?}");
}

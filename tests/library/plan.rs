//! The planner alone, with no driver.

use crate::for_random_cases;
use celerity_ze::plan::*;
use copy_check::check_planner;
use test_support::{in_place, packed};

fn only_block(request: Request) -> Block {
    let blocks: Vec<_> = request.check().unwrap().blocks().collect();
    assert_eq!(blocks.len(), 1);
    blocks[0]
}

#[test]
fn commands_and_tables_agree_with_the_triple_loop_under_any_limits() {
    for_random_cases(3000, 1, |case, random| {
        let pick = |shift: u32, choices: [u32; 4]| choices[(random >> shift) as usize % 4];
        let limits = RegionLimits {
            width: pick(0, [u32::MAX, 64, 5, 1]),
            row_pitch: pick(2, [u32::MAX, u32::MAX, 300, 20]),
            span: pick(4, [u32::MAX, 5000, 400, 30]),
            start: [6, 8].map(|shift| pick(shift, [u32::MAX, u32::MAX, u32::MAX, 900]).into()),
        };
        check_planner(case, &limits, pick(10, [8, 10, 3, 0]))
    });
}

/// The fuzzer's target, on seeded random input.
#[test]
fn any_request_is_refused_exactly_if_it_is_invalid() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let bytes: Vec<u8> = (0..200).map(|_| random.u8(..)).collect();
        copy_check::check_any_request(&bytes).unwrap_or_else(|failure| panic!("{failure}"));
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
        1 << Launch::new(&plan, bases, 8).inline().unwrap().0[0].unit_shift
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
    assert_eq!(Launch::new(&plan, [0, 0], 0).inline().unwrap().1, 2048);
}

#[test]
fn the_released_choice_keeps_its_table() {
    use Strategy::*;
    let [one_run, contiguous_boxes, strided] =
        [(1, 1), (3, 3), (3, 30)].map(|(blocks, runs)| Shape { blocks, runs, bytes: 90 });
    let table = [
        (one_run, None, true, true, Plain),
        (contiguous_boxes, None, true, true, Kernel),
        (contiguous_boxes, None, true, false, Plain),
        (strided, None, true, true, Kernel),
        (strided, None, true, false, Region),
        (strided, None, false, true, Rows),
        (strided, Some(Kernel), false, true, Rows),
        (strided, Some(Region), false, true, Rows),
        (strided, Some(Region), true, true, Region),
        (strided, Some(Rows), true, true, Rows),
        (strided, Some(Plain), true, true, Rows),
        (strided, Some(Kernel), true, false, Region),
        (one_run, Some(Kernel), true, true, Kernel),
        (Shape::default(), Some(Kernel), true, true, Plain),
    ];
    for (shape, forced, driver_memory, kernel, expected) in table {
        let facts = Facts { shape, forced, driver_memory, kernel, host_link: true, bytewise_regions: true };
        assert_eq!(choose(facts), expected, "{facts:?}");
    }
}

#[test]
fn one_wide_box_crosses_the_host_link_natively_unless_regions_are_bytewise() {
    let shape = Shape { blocks: 1, runs: 10, bytes: 10 * 64 };
    let wide =
        Facts { shape, forced: None, driver_memory: true, kernel: true, host_link: true, bytewise_regions: false };
    assert_eq!(choose(wide), Strategy::Region);
    for facts in [
        Facts { bytewise_regions: true, ..wide },
        Facts { host_link: false, ..wide },
        Facts { forced: Some(Strategy::Kernel), ..wide },
        Facts { shape: Shape { blocks: 2, ..shape }, ..wide },
        Facts { shape: Shape { runs: 11, ..shape }, ..wide },
    ] {
        assert_eq!(choose(facts), Strategy::Kernel, "{facts:?}");
    }
}

#[test]
fn only_many_narrow_rows_are_worth_relaying() {
    let relays = |runs, width| worth_relaying(Shape { blocks: 1, runs, bytes: runs * width });
    assert!(relays(4097, 1) && relays(4097, 63) && relays(1 << 24, 4));
    assert!(!relays(4096, 4) && !relays(4097, 64) && !relays(1 << 24, 5));
}

#[test]
fn overlap_is_found_byte_by_byte_and_not_by_spans() {
    let overlap = |boxes: &[Box3], bases| find_overlap(&in_place([1, 4, 8], boxes).check().unwrap(), bases);
    let left = Box3::sized([1, 4, 3]);
    assert_eq!(overlap(&[left], [100, 103]), None, "the columns interleave");
    assert_eq!(overlap(&[left], [100, 102]), Some(102));
    assert_eq!(overlap(&[left], [100, 106]), Some(108), "the write reaches the next row's read");
    assert_eq!(overlap(&[left, Box3::at([0, 3, 2], [1, 1, 2])], [0, 100]), Some(126), "two boxes share a byte");
}

//! Requests that may be invalid or enormous, judged by arithmetic that cannot overflow.

use crate::plan::{Command, Commands, Launch, Plan, RegionLimits, find_overlap};
use crate::{Box3, Layout};
use crate::{Case, check_planner};

const LARGEST: u128 = i64::MAX as u128;

/// Requests up to this many bytes a side are really carried out.
const AFFORDABLE: u128 = 1 << 18;

/// Builds a valid case from the bytes, overwrites some of its numbers with extreme ones, and checks that it is refused
/// exactly if it is invalid, and otherwise planned rightly.
pub fn check_any_request(bytes: &[u8]) -> Result<(), String> {
    let (knobs, rest) = bytes.split_at(bytes.len().min(24));
    let (mut knobs, mut rest) = (knobs.iter().map(|&byte| u32::from(byte)), rest.iter().map(|&byte| u32::from(byte)));
    let mut knob = || knobs.next().unwrap_or(0);
    let mut case = Case::generate(|| rest.next().unwrap_or(0));

    let mut limit = || u32::MAX >> (knob() % 32);
    let limits =
        RegionLimits { width: limit(), row_pitch: limit(), span: limit(), start: [limit().into(), limit().into()] };
    let group_shift = knob() % 11;
    for _ in 0..knob() % 6 {
        let mut numbers = numbers(&mut case);
        let (index, power, nudge) = (knob() as usize % numbers.len(), knob() % 66, i64::from(knob() % 5) - 2);
        *numbers[index] =
            if power == 65 { *numbers[index] } else { 1u64.checked_shl(power).unwrap_or(0) }.wrapping_add_signed(nudge);
    }

    let outcome = match (case.request().check(), side_sizes(&case)) {
        (Err(_), None) => Ok(()),
        (Err(error), Some(_)) => Err(format!("a valid request was refused: {error}")),
        (Ok(_), None) => Err("an invalid request was accepted".into()),
        (Ok(plan), Some(sizes)) => check_valid(&case, &plan, sizes, &limits, group_shift),
    };
    outcome.map_err(|failure| format!("{failure}\n{case:?}\n{limits:?}, groups of 2^{group_shift}"))
}

fn numbers(case: &mut Case) -> Vec<&mut u64> {
    let mut numbers = vec![&mut case.element_size];
    let mut boxes = Vec::new();
    for layout in [&mut case.source_layout, &mut case.dest_layout] {
        match layout {
            Layout::Strided(allocation) => boxes.push(allocation),
            Layout::Linearized(offset) => numbers.push(offset),
        }
    }
    numbers.extend(boxes.into_iter().chain(&mut case.boxes).flat_map(|area| area.min.iter_mut().chain(&mut area.max)));
    numbers
}

/// The bytes of each side, and of all boxes, or `None` if the request is invalid.
fn side_sizes(case: &Case) -> Option<[u128; 3]> {
    let bytes = |area: &Box3| {
        (0..3).try_fold(u128::from(case.element_size), |bytes, d| {
            Some(bytes.saturating_mul(area.max[d].checked_sub(area.min[d])?.into()))
        })
    };
    let total = case.boxes.iter().try_fold(0u128, |total, area| Some(total.saturating_add(bytes(area)?)))?;
    let side = |layout| match layout {
        Layout::Linearized(offset) => Some(total.saturating_add(offset.into())),
        Layout::Strided(whole) => {
            let inside = |area: &Box3| {
                bytes(area) == Some(0) || (0..3).all(|d| whole.min[d] <= area.min[d] && area.max[d] <= whole.max[d])
            };
            bytes(&whole).filter(|_| case.boxes.iter().all(inside))
        }
    };
    Some([side(case.source_layout)?, side(case.dest_layout)?, total])
        .filter(|sizes| case.element_size > 0 && sizes.iter().all(|&size| size <= LARGEST))
}

fn check_valid(
    case: &Case,
    plan: &Plan,
    sizes: [u128; 3],
    limits: &RegionLimits,
    group_shift: u32,
) -> Result<(), String> {
    let (source, dest) = (plan.source_span(), plan.dest_span());
    if u128::from(source.end) > sizes[0]
        || u128::from(dest.end) > sizes[1]
        || u128::from(plan.shape().bytes) != sizes[2]
    {
        return Err(format!("{plan:?} does not fit {sizes:?}"));
    }
    if sizes.iter().all(|&size| size <= AFFORDABLE) {
        let meet = |a: &Box3, b: &Box3| (0..3).all(|d| a.min[d].max(b.min[d]) < a.max[d].min(b.max[d]));
        let boxes_meet =
            (0..case.boxes.len()).any(|i| case.boxes[..i].iter().any(|earlier| meet(earlier, &case.boxes[i])));
        let writes_twice = boxes_meet && matches!(case.dest_layout, Layout::Strided(_));
        if find_overlap(plan, [0, 1 << 32], true).unwrap().is_some() != writes_twice {
            return Err(format!("an overlap should have been found: {writes_twice}"));
        }
        return if writes_twice { Ok(()) } else { check_planner(case, limits, group_shift) };
    }

    // Too large to carry out, but planning it must neither overflow nor leave the spans.
    let launch = Launch::new(plan, [0, 0], group_shift);
    if launch.table().0.count() > launch.table_capacity() {
        return Err("the launch is larger than promised".into());
    }
    for command in plan.blocks().flat_map(|block| Commands::new(block, limits).take(50)) {
        let (Command::Plain { source: from, dest: to, .. } | Command::Region { source: from, dest: to, .. }) = command;
        if !source.contains(&from) || !dest.contains(&to) {
            return Err(format!("{command:?} leaves {source:?} or {dest:?}"));
        }
    }
    Ok(())
}

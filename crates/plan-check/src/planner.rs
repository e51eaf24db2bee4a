//! Carries out a case's plan on the host, as a driver or the kernel would.

use crate::plan::{Command, Commands, Cutter, Entry, Launch, Plan, RegionLimits, find_overlap};
use crate::{Case, first_difference};

/// Copies from a source offset to a destination offset this many bytes.
type Move<'a> = dyn FnMut(u64, u64, u64) + 'a;

/// Checks the native commands under `limits`, and the kernel's tables for groups of `2^group_shift`.
pub fn check_planner(case: &Case, limits: &RegionLimits, group_shift: u32) -> Result<(), String> {
    let plan = case.request().check().map_err(|error| format!("a valid request was refused: {error}"))?;
    let (source, before) = case.memory();
    let mut expected = before.clone();
    case.triple_loop(&source, &mut expected);
    if let Some(address) = find_overlap(&plan, [0, source.len() as u64], true).unwrap() {
        return Err(format!("disjoint boxes were said to overlap at {address}"));
    }

    let judge = |what: &str, run: &dyn Fn(&mut Move)| {
        let (mut dest, mut moved) = (before.clone(), 0);
        run(&mut |from, to, bytes| {
            dest[to as usize..][..bytes as usize].copy_from_slice(&source[from as usize..][..bytes as usize]);
            moved += bytes;
        });
        first_difference(&dest, &expected).map_err(|wrong| format!("{what}: {wrong}"))?;
        if moved == plan.shape().bytes {
            Ok(())
        } else {
            Err(format!("{what}: moved {moved} bytes for {}", plan.shape()))
        }
    };
    judge("native commands", &|copy| run_commands(&plan, limits, copy))?;

    // Pieces of any size pack the boxes into a buffer and unpack them from it, each half within that piece's bytes.
    judge("pieces", &|copy| run_pieces(&plan, 1 + plan.shape().bytes / (1 + u64::from(group_shift)), copy))?;

    let launch = Launch::new(&plan, [0, 0], group_shift);
    if let Some(entry) = launch.only_entry() {
        judge("entry by value", &|copy| {
            (0..entry.groups.into()).for_each(|group| run_group(&plan, &entry, group, 1 << group_shift, copy))
        })?;
    }
    let (entries, shift) = launch.table();
    let table: Vec<Entry> = entries.collect();
    assert!(table.len() <= launch.table_capacity(), "{} entries overflow the table", table.len());
    let groups = 0..(table.len() as u32) << shift;
    judge("table in memory", &|copy| {
        groups
            .clone()
            .for_each(|group| run_group(&plan, &table[(group >> shift) as usize], group, 1 << group_shift, copy))
    })
}

fn run_commands(plan: &Plan, limits: &RegionLimits, copy: &mut Move) {
    for command in plan.blocks().flat_map(|block| Commands::new(block, limits)) {
        match command {
            Command::Plain { source, dest, bytes } => copy(source, dest, bytes),
            Command::Region { source, dest, extent, source_pitches, dest_pitches } => {
                let safe = |[row, slice]: [u32; 2]| {
                    (extent.width..=limits.row_pitch).contains(&row)
                        && row * extent.height <= slice
                        && slice * extent.depth <= limits.span
                };
                let in_reach = source <= limits.start[0] && dest <= limits.start[1];
                assert!(
                    extent.width <= limits.width && in_reach && safe(source_pitches) && safe(dest_pitches),
                    "{command:?} breaks {limits:?}"
                );
                for (z, y) in (0..extent.depth).flat_map(|z| (0..extent.height).map(move |y| (z, y))) {
                    let offset = |[row, slice]: [u32; 2]| u64::from(z * slice + y * row);
                    copy(source + offset(source_pitches), dest + offset(dest_pitches), extent.width.into());
                }
            }
        }
    }
}

/// The units that a work-group covers. How its work-items step through them is tested with the real SPIR-V.
fn run_group(plan: &Plan, entry: &Entry, group: u32, items: u64, copy: &mut Move) {
    let (rank, groups) = (u64::from(group - entry.first_group), u64::from(entry.groups));
    assert!(rank < groups, "work-group {group} reads an entry that is not its own: {entry:?}");
    let [width, rows, slices] = entry.extent;
    let (units, starts) = (width * rows * slices, [plan.source_span().start, plan.dest_span().start]);
    let turns = (rank * items..units).step_by((groups * items) as usize);
    for index in turns.flat_map(|first| first..units.min(first + items)) {
        let (x, y, z) = (index % width, index / width % rows, index / width / rows);
        let [from, to] = std::array::from_fn(|s| {
            starts[s] + entry.offset[s] + z * entry.slice_pitch[s] + y * entry.row_pitch[s] + (x << entry.unit_shift)
        });
        assert_eq!((from | to) % (1 << entry.unit_shift), 0, "the unit is wider than the alignment");
        copy(from, to, 1 << entry.unit_shift);
    }
}

fn run_pieces(plan: &Plan, size: u64, copy: &mut Move) {
    let (mut packing, mut unpacking) = (Cutter::new(plan.packing().blocks()), Cutter::new(plan.unpacking().blocks()));
    let mut blocks = Vec::new();
    for start in (0..plan.shape().bytes).step_by(size as usize) {
        // By byte of the buffer, where in the source it came from.
        let mut buffer = vec![None; size as usize];
        packing.next_piece(size, &mut blocks).unwrap();
        run_commands(&Plan::of_blocks(&blocks), &RegionLimits::NONE, &mut |from, to, bytes| {
            (0..bytes).for_each(|byte| buffer[(to - start + byte) as usize] = Some(from + byte));
        });
        unpacking.next_piece(size, &mut blocks).unwrap();
        run_commands(&Plan::of_blocks(&blocks), &RegionLimits::NONE, &mut |from, to, bytes| {
            (0..bytes).for_each(|byte| copy(buffer[(from - start + byte) as usize].unwrap(), to + byte, 1));
        });
    }
}

//! Picks the kernel's entry point for a request, and sets its arguments.

use super::Table;
use crate::base::sides::Sides;
use crate::plan::{
    BOX_GROUP_BITS, BoxLaunch, Entry, Launch, Plan, SliceGaps, TILE_GROUP, Tile, TileSizes, Tiling, Unit,
};
use crate::ze;
use std::ffi::{CStr, c_void};
use std::sync::Arc;

/// For the last argument of `copy_general`.
const NO_TABLE: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq)]
enum EntryPoint {
    OneBox(Unit),
    Tiles(TileSizes),
    General,
}

const ENTRY_POINTS: [(EntryPoint, &CStr); 7] = [
    (EntryPoint::OneBox(Unit::Vector), c"copy_vectors"),
    (EntryPoint::OneBox(Unit::Word), c"copy_words"),
    (EntryPoint::OneBox(Unit::Byte), c"copy_bytes"),
    (EntryPoint::OneBox(Unit::Skewed), c"copy_skewed"),
    (EntryPoint::Tiles(TileSizes::AllSmallAndFlat), c"copy_small_tiles"),
    (EntryPoint::Tiles(TileSizes::Any), c"copy_tiles"),
    (EntryPoint::General, c"copy_general"),
];

/// The tiles lie at the start of the request's table, and their gaps after them.
struct TileTable {
    sizes: TileSizes,
    count: u32,
    gaps: Table,
}

/// Kernel handles carry their arguments, so each channel has its own.
#[derive(Debug)]
pub(crate) struct CopyKernel {
    vector_alignment: u64,
    /// By entry point, with log2 of its group size.
    kernels: Vec<(ze::Kernel, u32)>,
}

impl CopyKernel {
    /// `vector_alignment` is what the device needs for a load of 16 bytes.
    pub fn new(module: &Arc<ze::Module>, vector_alignment: u64) -> ze::Result<Self> {
        let kernels = ENTRY_POINTS.iter().map(|&(entry_point, name)| create(module, entry_point, name));
        Ok(Self { vector_alignment, kernels: kernels.collect::<ze::Result<_>>()? })
    }

    /// The pinned memory that a launch of this plan needs for its table, whichever entry point it takes.
    pub fn table_bytes(plan: &Plan) -> usize {
        if plan.shape().blocks <= 1 {
            return 0;
        }
        let for_tiles =
            Tiling::of(plan).map_or(0, |tiling| tiling.capacity * (size_of::<Tile>() + size_of::<SliceGaps>()));
        for_tiles.max(Launch::new(plan, [0; 2], 0).table_capacity() * size_of::<Entry>())
    }

    /// Sets the arguments, and returns the kernel with its numbers of work-groups. The table has [`Self::table_bytes`].
    pub fn prepare(
        &mut self,
        plan: &Plan,
        bases: Sides<*const c_void>,
        table: Table,
    ) -> ze::Result<(&ze::Kernel, [u32; 3])> {
        // The driver finds the allocations by the kernel's pointers, so they must lie inside them.
        let bases = [bases.source as u64, bases.dest as u64];
        let starts = [bases[0] + plan.source_span().start, bases[1] + plan.dest_span().start];
        let (kernel, groups) = if let Some(launch) = self.plan_one_box(plan, starts) {
            let (kernel, _) = self.kernel(EntryPoint::OneBox(launch.unit));
            kernel.set_argument(2, &launch.parts)?;
            (kernel, launch.groups)
        } else if let Some(TileTable { sizes, count, gaps }) = self.write_tiles(plan, bases, table) {
            let (kernel, _) = self.kernel(EntryPoint::Tiles(sizes));
            kernel.set_argument(2, &table.address())?;
            if sizes == TileSizes::Any {
                kernel.set_argument(3, &gaps.address())?;
            }
            (kernel, [count, 1, 1])
        } else {
            let (kernel, group_bits) = self.kernel(EntryPoint::General);
            let groups = set_general_arguments(kernel, &Launch::new(plan, bases, group_bits), table, starts[0])?;
            (kernel, [groups, 1, 1])
        };
        kernel.set_argument(0, &starts[0])?;
        kernel.set_argument(1, &starts[1])?;
        Ok((kernel, groups))
    }

    fn plan_one_box(&self, plan: &Plan, starts: [u64; 2]) -> Option<BoxLaunch> {
        let block = plan.blocks().next().filter(|_| plan.shape().blocks == 1)?;
        BoxLaunch::plan(&block, (starts[0] | starts[1]) % 16, self.vector_alignment)
    }

    fn write_tiles(&self, plan: &Plan, bases: [u64; 2], table: Table) -> Option<TileTable> {
        if table.is_empty() {
            return None;
        }
        let tiling = Tiling::of(plan)?;
        let (tiles, gaps) = table.split_at(tiling.capacity * size_of::<Tile>());
        // SAFETY: both types are made of integers, and these are the only uses of the two halves.
        let (count, sizes) = unsafe { tiling.cut(bases, self.vector_alignment, tiles.entries(), gaps.entries()) }?;
        Some(TileTable { sizes, count: count as u32, gaps })
    }

    fn kernel(&mut self, wanted: EntryPoint) -> (&mut ze::Kernel, u32) {
        let index = ENTRY_POINTS.iter().position(|&(entry_point, _)| entry_point == wanted).expect("all are listed");
        let (kernel, group_bits) = &mut self.kernels[index];
        (kernel, *group_bits)
    }
}

fn create(module: &Arc<ze::Module>, entry_point: EntryPoint, name: &CStr) -> ze::Result<(ze::Kernel, u32)> {
    let mut kernel = ze::Kernel::new(module, name)?;
    let group_bits = match entry_point {
        EntryPoint::OneBox(_) => BOX_GROUP_BITS,
        EntryPoint::Tiles(_) => TILE_GROUP.ilog2(),
        EntryPoint::General => kernel.suggest_group_size(1 << 20)?.max(1).ilog2(),
    };
    kernel.set_group_size(1 << group_bits)?;
    Ok((kernel, group_bits))
}

/// Gives the number of work-groups. `placeholder` is a valid pointer, for a table that the kernel will not read.
fn set_general_arguments(kernel: &mut ze::Kernel, launch: &Launch, table: Table, placeholder: u64) -> ze::Result<u32> {
    let (only, address, shift, groups) = match launch.only_entry() {
        Some(only) => (only, placeholder, NO_TABLE, only.groups.into()),
        None => {
            // SAFETY: an entry is made of integers, and this is the only use of the table.
            let ((entries, shift), slots) = (launch.table(), unsafe { table.entries::<Entry>() });
            let count = entries.fold(0, |count, entry| {
                slots[count] = entry;
                count + 1
            });
            (Entry::default(), table.address() as u64, shift, (count as u32) << shift)
        }
    };
    kernel.set_argument(2, &only)?;
    kernel.set_argument(3, &address)?;
    kernel.set_argument(4, &shift)?;
    Ok(groups)
}

//! Plans a launch of the entry points for one box, which are in `src/kernel/one_box.cl`.

use super::{Block, Side};

/// Log2 of the work-items in a group.
pub(crate) const BOX_GROUP_BITS: u32 = 6;

/// Every GPU takes this many work-groups in the second and third dimension.
const MAX_GROUPS: u64 = 65535;

/// From this width on, a misaligned row is worth realigning.
const SKEWED_WIDTH: u64 = 128;

/// A GPU whose vectors need more than a word's alignment gains by realigning rows of bytes from this width on.
const REALIGNED_BYTES_WIDTH: u64 = 32;

/// What a work-item moves at a time. Each has an entry point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    /// 16 bytes.
    Vector,
    /// 4 bytes.
    Word,
    Byte,
    /// 16 bytes that are not aligned.
    Skewed,
}

impl Unit {
    /// The largest that needs no realigning, for rows of this width. `bits` joins all addresses, pitches and the width.
    pub(super) fn aligned(width: u64, bits: u64, vector_alignment: u64) -> Self {
        if bits & (vector_alignment - 1) == 0 && width >= 16 {
            Self::Vector
        } else if bits.is_multiple_of(4) {
            Self::Word
        } else {
            Self::Byte
        }
    }

    pub(super) fn bytes(self) -> u64 {
        match self {
            Self::Vector | Self::Skewed => 16,
            Self::Word => 4,
            Self::Byte => 1,
        }
    }

    /// Whether rows of this width would move faster if they were realigned to 16 bytes.
    pub(super) fn is_too_small_for(self, width: u64) -> bool {
        (self == Self::Word && width >= SKEWED_WIDTH) || (self == Self::Byte && width >= REALIGNED_BYTES_WIDTH)
    }

    /// The loads that a work-item has in flight.
    fn parts(self) -> u64 {
        if self == Self::Vector { 8 } else { 4 }
    }
}

/// How the kernel sees a box: as parts of one shape. Pairs hold the source's value, then the destination's.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub(crate) struct Parts {
    row_pitch: [u32; 2],
    slice_pitch: [u32; 2],
    /// Bytes from each part to the next, but for the last.
    step: [u32; 2],
    /// Bytes from the first part to the last, which ends where the box does.
    last: [u32; 2],
    /// Those of one part. The width is in bytes.
    width: u32,
    rows: u32,
    /// How many bits of a work-item's local id count along a row.
    x_bits: u32,
    x_mask: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct BoxLaunch {
    pub unit: Unit,
    pub parts: Parts,
    pub groups: [u32; 3],
}

/// A box, cut along one axis. The axes are the bytes of a row, the rows and the slices.
#[derive(Clone, Copy)]
struct Cut {
    axis: usize,
    step: u64,
    last: u64,
    extent: [u64; 3],
}

impl Cut {
    /// The parts start at multiples of `granule`, and overlap as little as that allows.
    fn along(axis: usize, mut extent: [u64; 3], parts: u64, granule: u64) -> Self {
        let length = extent[axis];
        let round_down = |value: u64| value & !(granule - 1);
        let long_step = length.div_ceil(parts).next_multiple_of(granule);
        let (step, last) = match round_down(length.saturating_sub(long_step)) {
            last if (parts - 2) * long_step <= last => (long_step, last),
            _ => (round_down(length / parts), (parts - 1) * round_down(length / parts)),
        };
        extent[axis] = length - last;
        Self { axis, step, last, extent }
    }

    /// Cuts the rows, or another axis if that copies clearly less twice.
    fn best(extent: [u64; 3], unit: Unit) -> Self {
        let (row_granule, least_width) = if unit == Unit::Skewed { (4, SKEWED_WIDTH) } else { (1, unit.bytes()) };
        let bytes = |cut: &Self| cut.extent.iter().product::<u64>();
        let mut best = Self::along(1, extent, unit.parts(), row_granule);
        for (axis, granule) in [(2, row_granule), (0, 16)] {
            let other = Self::along(axis, extent, unit.parts(), granule);
            if other.extent[0] >= least_width && bytes(&other) + bytes(&other) / 16 < bytes(&best) {
                best = other;
            }
        }
        best
    }
}

impl BoxLaunch {
    /// `None` if the block is for the general entry point. `address_bits` joins the addresses of its first bytes, and
    /// `vector_alignment` is what the device needs for a load of 16 bytes.
    pub fn plan(block: &Block, address_bits: u64, vector_alignment: u64) -> Option<Self> {
        let &Block { source, dest, width, rows, slices } = block;
        // The kernel's offsets reach a little past the box, and must not wrap.
        if [source, dest].iter().any(|side| block.end(side) - side.offset > u64::from(u32::MAX) - 4096) {
            return None;
        }
        let bits = address_bits | width | source.row_pitch | source.slice_pitch | dest.row_pitch | dest.slice_pitch;
        let unit = match Unit::aligned(width, bits, vector_alignment) {
            unit if vector_alignment > 4 && unit.is_too_small_for(width) => return None,
            Unit::Byte if width >= SKEWED_WIDTH => Unit::Skewed,
            unit => unit,
        };
        let natural = Self::with_unit(block, unit);
        if slices == 1 {
            return natural;
        }
        // A work-group lies in one slice, so with few rows to a slice most of it would idle.
        let swap = |side: Side| Side { row_pitch: side.slice_pitch, slice_pitch: side.row_pitch, ..side };
        let swapped = Block { source: swap(source), dest: swap(dest), width, rows: slices, slices: rows };
        match (natural, Self::with_unit(&swapped, unit)) {
            (Some(natural), Some(swapped)) if 2 * swapped.group_count() < natural.group_count() => Some(swapped),
            (natural, swapped) => natural.or(swapped),
        }
    }

    fn with_unit(block: &Block, unit: Unit) -> Option<Self> {
        let sides = [block.source, block.dest];
        let Cut { axis, step, last, extent: [width, rows, slices] } =
            Cut::best([block.width, block.rows, block.slices], unit);
        let units = width.div_ceil(unit.bytes());
        let x_bits = units.next_power_of_two().ilog2().min(BOX_GROUP_BITS);
        let groups = [units.div_ceil(1 << x_bits), rows.div_ceil(1 << (BOX_GROUP_BITS - x_bits)), slices];
        let distance = |count| sides.map(|side| (count * [1, side.row_pitch, side.slice_pitch][axis]) as u32);
        let parts = Parts {
            row_pitch: sides.map(|side| side.row_pitch as u32),
            slice_pitch: sides.map(|side| side.slice_pitch as u32),
            step: distance(step),
            last: distance(last),
            width: width as u32,
            rows: rows as u32,
            x_bits,
            x_mask: (1 << x_bits) - 1,
        };
        (groups[1].max(groups[2]) <= MAX_GROUPS).then_some(Self {
            unit,
            parts,
            groups: groups.map(|count| count as u32),
        })
    }

    fn group_count(&self) -> u64 {
        self.groups.into_iter().map(u64::from).product()
    }
}

#[cfg(test)]
mod tests {
    use super::Cut;

    #[test]
    fn the_parts_of_a_cut_cover_its_axis_and_no_more() {
        for (parts, granule) in [(8, 1), (4, 1), (4, 4), (8, 16), (4, 16)] {
            for length in 1..1500 {
                let Cut { step, last, extent, .. } = Cut::along(1, [1, length, 1], parts, granule);
                let mut covered = vec![false; length as usize];
                for start in (0..parts - 1).map(|part| part * step).chain([last]) {
                    assert_eq!(start % granule, 0);
                    covered[start as usize..(start + extent[1]) as usize].fill(true);
                }
                assert!(!covered.contains(&false), "{length} in {parts} parts of multiples of {granule}");
            }
        }
    }
}

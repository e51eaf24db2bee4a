//! The driver calls of the baselines. They owe nothing to the library's planner, which they are compared with.

use celerity_ze::{Box3, Layout, Request};
use level_zero_sys::ze_copy_region_t;

/// One driver call. Offsets count from the job's base pointers.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the fields are the call's arguments")]
pub enum Command {
    /// A 1D copy.
    Plain { source: u64, dest: u64, bytes: u64 },
    /// A 2D or 3D copy. Pitches are the row's, then the slice's.
    Region { source: u64, dest: u64, extent: ze_copy_region_t, source_pitches: [u32; 2], dest_pitches: [u32; 2] },
}

/// A box as runs of bytes, without the dimensions that are contiguous on both sides, as Celerity lays it out.
pub(super) struct Runs {
    /// In the source and in the destination.
    offsets: [u64; 2],
    pub width: u64,
    /// The count and the two pitches of the rows, and then of the slices. A dimension that is left over counts 1.
    strides: [(u64, [u64; 2]); 2],
}

impl Runs {
    /// The request has been checked.
    pub fn of_each_box(request: &Request) -> Vec<Self> {
        let bytes = |area: &Box3| area.extents().iter().product::<u64>() * request.element_size;
        let boxes = request.boxes.iter().filter(|area| !area.extents().contains(&0));
        if let (Layout::Linearized(source), Layout::Linearized(dest)) = (request.source_layout, request.dest_layout) {
            let whole = Self { offsets: [source, dest], width: boxes.map(bytes).sum(), strides: [(1, [0; 2]); 2] };
            return Vec::from_iter((whole.width > 0).then_some(whole));
        }
        boxes
            .scan(0, |packed, area| Some(Self::of(request, area, std::mem::replace(packed, *packed + bytes(area)))))
            .collect()
    }

    /// The box has `packed` bytes of other boxes before it.
    fn of(request: &Request, area: &Box3, packed: u64) -> Self {
        let [source, dest] = [request.source_layout, request.dest_layout].map(|layout| {
            let (whole, start) = match layout {
                Layout::Strided(whole) => (whole, 0),
                Layout::Linearized(offset) => (*area, offset + packed),
            };
            let [_, rows, columns] = whole.extents();
            let pitches = [rows * columns, columns, 1].map(|elements| elements * request.element_size);
            ((0..3).map(|d| (area.min[d] - whole.min[d]) * pitches[d]).sum::<u64>() + start, pitches)
        });
        let (extents, mut used) = (area.extents(), 0);
        let mut runs =
            Self { offsets: [source.0, dest.0], width: extents[2] * request.element_size, strides: [(1, [0; 2]); 2] };
        for d in [1, 0].into_iter().filter(|&d| extents[d] > 1) {
            let (pitches, (rows, row_pitches)) = ([source.1[d], dest.1[d]], &mut runs.strides[0]);
            if used == 0 && pitches == [runs.width; 2] {
                runs.width *= extents[d];
            } else if used == 1 && pitches == row_pitches.map(|pitch| pitch * *rows) {
                *rows *= extents[d];
            } else {
                runs.strides[used] = (extents[d], pitches);
                used += 1;
            }
        }
        runs
    }

    pub fn count(&self) -> u64 {
        self.strides[0].0 * self.slices()
    }

    pub fn slices(&self) -> u64 {
        self.strides[1].0
    }

    /// One 1D copy for each run.
    pub fn by_rows(&self) -> impl Iterator<Item = Command> {
        let [(rows, row_pitches), (_, slice_pitches)] = self.strides;
        (0..self.count()).map(move |run| {
            let [source, dest] = [0, 1]
                .map(|side| self.offsets[side] + run / rows * slice_pitches[side] + run % rows * row_pitches[side]);
            Command::Plain { source, dest, bytes: self.width }
        })
    }

    /// One call in all, unless the box spans more than the 32 bits of a region copy.
    pub fn at_once(&self) -> Vec<Command> {
        let [(rows, row_pitches), (slices, slice_pitches)] = self.strides;
        let pitches = [0, 1].map(|side| [row_pitches[side], slice_pitches[side].max(rows * row_pitches[side])]);
        if self.count() == 1 || pitches.iter().any(|[_, slice]| slice * slices > u32::MAX.into()) {
            return self.by_rows().collect();
        }
        let [source_pitches, dest_pitches] = pitches.map(|side| side.map(|pitch| pitch as u32));
        let extent = ze_copy_region_t {
            width: self.width as u32,
            height: rows as u32,
            depth: slices as u32,
            ..Default::default()
        };
        vec![Command::Region { source: self.offsets[0], dest: self.offsets[1], extent, source_pitches, dest_pitches }]
    }
}

/// One 1D copy for each run, with no spare capacity, since there may be millions.
pub(super) fn by_rows(request: &Request) -> Vec<Command> {
    let boxes = Runs::of_each_box(request);
    let mut commands = Vec::with_capacity(boxes.iter().map(Runs::count).sum::<u64>() as usize);
    commands.extend(boxes.iter().flat_map(Runs::by_rows));
    commands
}

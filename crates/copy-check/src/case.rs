//! One request with the sizes of its memory, and its right result.

use celerity_ze::{Box3, Layout, Request};

/// Bytes after the end of each side, which no copy may touch.
const MARGIN: u64 = 32;

/// A valid request whose boxes do not overlap.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the fields are those of a request")]
pub struct Case {
    pub source_layout: Layout,
    pub dest_layout: Layout,
    pub boxes: Vec<Box3>,
    pub element_size: u64,
}

impl Case {
    /// Builds a case from a source of numbers. Small numbers make a small case, so shrinking them shrinks it.
    pub fn generate(mut next: impl FnMut() -> u32) -> Self {
        let mut below = |bound: u64| u64::from(next()) % bound;
        let element_size = [1, 4, 8, 16, 2, 3, 12, 24, 7][below(9) as usize];
        let origin = [(); 3].map(|()| [0, 3, 1 << 40][below(3) as usize]);

        // Each box lies in a cell of its own. Half of all extents are the cell's, so that dimensions often fold.
        let longest = [[1, 1, 600], [1, 24, 40], [5, 7, 12], [40, 2, 2]][below(4) as usize];
        let cell = longest.map(|longest| 1 + below(longest));
        let grid = [(); 3].map(|()| 1 + below(2) * below(3));
        let mut boxes = Vec::new();
        for index in 0..grid.iter().product() {
            let position = [index / grid[2] / grid[1], index / grid[2] % grid[1], index % grid[2]];
            let extents = cell.map(|whole| whole - below(2) * below(whole));
            let min = std::array::from_fn(|d| origin[d] + position[d] * cell[d] + below(cell[d] - extents[d] + 1));
            let at = below(boxes.len() as u64 + 1) as usize;
            match below(8) {
                6 => {}
                7 => boxes.insert(at, Box3::at([below(99); 3], [extents[0], 0, extents[2]])),
                _ => boxes.insert(at, Box3::at(min, extents)),
            }
        }

        let mut layout = || match below(3) {
            2 => Layout::Linearized([0, 16, 4, 1][below(4) as usize] * below(5)),
            _ => Layout::Strided(Box3 {
                min: origin.map(|origin| origin - (below(2) * below(4)).min(origin)),
                max: std::array::from_fn(|d| origin[d] + grid[d] * cell[d] + below(2) * below(5)),
            }),
        };
        Self { source_layout: layout(), dest_layout: layout(), boxes, element_size }
    }

    /// The same geometry as a request.
    pub fn request(&self) -> Request<'_> {
        let Self { source_layout, dest_layout, element_size, .. } = *self;
        Request { source_layout, dest_layout, boxes: &self.boxes, element_size }
    }

    fn size(&self, layout: Layout) -> usize {
        let bytes = |area: &Box3| area.extents().into_iter().fold(self.element_size, u64::saturating_mul);
        let used = match layout {
            Layout::Strided(allocation) => bytes(&allocation),
            Layout::Linearized(offset) => offset + self.boxes.iter().map(bytes).sum::<u64>(),
        };
        (used + MARGIN) as usize
    }

    /// The bytes that the source and the destination need.
    pub fn sizes(&self) -> [usize; 2] {
        [self.source_layout, self.dest_layout].map(|layout| self.size(layout))
    }

    /// The source, and the destination before the copy.
    pub fn memory(&self) -> (Vec<u8>, Vec<u8>) {
        // The top bit tells the sides apart, so a byte that is wrongly copied or left never looks right.
        let source = pattern(self.size(self.source_layout)).map(|byte| byte & 0x7f);
        (source.collect(), pattern(self.size(self.dest_layout)).map(|byte| byte | 0x80).collect())
    }

    /// Copies one element at a time.
    pub fn triple_loop(&self, source: &[u8], dest: &mut [u8]) {
        let (size, mut packed) = (self.element_size as usize, 0);
        for area in self.boxes.iter().filter(|area| !area.extents().contains(&0)) {
            for z in area.min[0]..area.max[0] {
                for y in area.min[1]..area.max[1] {
                    for x in area.min[2]..area.max[2] {
                        let [from, to] = [self.source_layout, self.dest_layout].map(|layout| match layout {
                            Layout::Linearized(offset) => offset as usize + packed * size,
                            Layout::Strided(Box3 { min, max }) => {
                                (((z - min[0]) * (max[1] - min[1]) + y - min[1]) * (max[2] - min[2]) + x - min[2])
                                    as usize
                                    * size
                            }
                        });
                        dest[to..to + size].copy_from_slice(&source[from..from + size]);
                        packed += 1;
                    }
                }
            }
        }
    }
}

/// Bytes with no short period.
pub fn pattern(size: usize) -> impl Iterator<Item = u8> {
    (0..size as u64).map(|index| (index.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8)
}

/// Names the first wrong byte.
pub fn first_difference(actual: &[u8], expected: &[u8]) -> Result<(), String> {
    if actual == expected {
        return Ok(());
    }
    let index = actual.iter().zip(expected).position(|(a, b)| a != b).ok_or("the lengths differ")?;
    Err(format!("byte {index} of {} is {:#04x}, not {:#04x}", expected.len(), actual[index], expected[index]))
}

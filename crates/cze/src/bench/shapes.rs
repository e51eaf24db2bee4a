//! What is copied. Extents read slowest dimension first.

use celerity_ze::{Box3, Layout};
use copy_check::Case;

#[derive(Clone, Copy, PartialEq)]
pub enum Set {
    /// Its `d2d` and `d2h` cases are among the 18.
    Headline,
    Usual,
    Awkward,
    Sweep,
}

/// Boxes of an allocation.
pub struct Shape {
    pub name: String,
    pub set: Set,
    /// From the strided allocation to the packed side.
    pub case: Case,
}

impl Shape {
    fn new(name: &str, set: Set, element_size: u64, allocation: [u64; 3], boxes: Vec<Box3>) -> Self {
        let (source_layout, dest_layout) = (Layout::Strided(Box3::sized(allocation)), Layout::Linearized(0));
        Self { name: name.into(), set, case: Case { source_layout, dest_layout, boxes, element_size } }
    }

    /// A whole buffer moves into a larger one.
    fn growing(name: &str, set: Set, element_size: u64, old: [u64; 3]) -> Self {
        let mut shape = Self::new(name, set, element_size, old, vec![Box3::sized(old)]);
        shape.case.dest_layout = Layout::Strided(Box3::sized(old.map(|extent| extent + u64::from(extent > 1))));
        shape
    }
}

pub fn all() -> Vec<Shape> {
    [usual(), awkward(), sweep()].into_iter().flatten().collect()
}

pub fn names() -> Vec<String> {
    [usual(), awkward()].into_iter().flatten().map(|shape| shape.name).collect()
}

fn usual() -> Vec<Shape> {
    const PLANE: [u64; 3] = [1, 4096, 4096];
    const CUBE: [u64; 3] = [512; 3];
    let shape = |name, headline, allocation, boxes| {
        Shape::new(name, if headline { Set::Headline } else { Set::Usual }, 4, allocation, boxes)
    };
    let column = || vec![Box3::at([0, 0, 2048], [1, 4096, 1])];
    let ring = [
        ([0, 0, 0], [1, 1, 4096]),
        ([0, 4095, 0], [1, 1, 4096]),
        ([0, 1, 0], [1, 4094, 1]),
        ([0, 1, 4095], [1, 4094, 1]),
    ];
    // Each dimension has a low border, an inside and a high border. Part 13 is the inside of all three.
    let shell = (0..27).filter(|&part| part != 13).map(|part| {
        let thirds = [part / 9, part / 3 % 3, part % 3];
        Box3::at(thirds.map(|third| [0, 1, 127][third]), thirds.map(|third| [1, 126, 1][third]))
    });
    let scatter = (0..256).map(|tile| Box3::at([0, tile / 16 * 256, tile % 16 * 256], [1, 16, 16]));

    vec![
        shape("row", true, PLANE, vec![Box3::at([0, 2048, 0], [1, 1, 4096])]),
        shape("column", true, PLANE, column()),
        shape("tile", true, PLANE, vec![Box3::at([0, 1024, 1024], [1, 2048, 2048])]),
        shape("face-y", true, CUBE, vec![Box3::at([1; 3], [510, 1, 510])]),
        shape("face-x", true, CUBE, vec![Box3::at([1; 3], [510, 510, 1])]),
        shape("block", true, CUBE, vec![Box3::at([128; 3], [256; 3])]),
        shape("ring", true, PLANE, ring.map(|(min, extents)| Box3::at(min, extents)).into()),
        shape("shell", true, [128; 3], shell.collect()),
        shape("scatter", true, PLANE, scatter.collect()),
        shape("64B", false, [1, 1, 16], vec![Box3::sized([1, 1, 16])]),
        shape("64MiB", false, PLANE, vec![Box3::sized(PLANE)]),
        Shape::growing("resize", Set::Usual, 4, PLANE),
        Shape::new("column-12B", Set::Usual, 12, PLANE, column()),
    ]
}

/// The border of an allocation, as one box for each side.
fn halo(allocation: [u64; 3], depth: u64) -> Vec<Box3> {
    let (mut inside, mut boxes) = (Box3::sized(allocation), Vec::new());
    for dimension in (0..3).filter(|&dimension| allocation[dimension] > 1) {
        let (mut low, mut high) = (inside, inside);
        (inside.min[dimension], inside.max[dimension]) = (depth, allocation[dimension] - depth);
        (low.max[dimension], high.min[dimension]) = (inside.min[dimension], inside.max[dimension]);
        boxes.extend([low, high]);
    }
    boxes
}

fn awkward() -> Vec<Shape> {
    let shape = |name, element_size, allocation, boxes| Shape::new(name, Set::Awkward, element_size, allocation, boxes);
    let one = |name, element_size, allocation, min, extents| {
        shape(name, element_size, allocation, vec![Box3::at(min, extents)])
    };
    let patches = |count: u64, extents: &dyn Fn(u64) -> [u64; 3]| {
        (0..count)
            .map(|patch| Box3::at([0, patch / 64 * 45 + 1, patch % 64 * 47 + 3], extents(patch)))
            .collect::<Vec<_>>()
    };
    let cubes =
        (0..2197).map(|cube| Box3::at([cube / 169, cube / 13 % 13, cube % 13].map(|index| index * 15 + 1), [6; 3]));
    let one_large = patches(192, &|_| [1, 8, 8]).into_iter().chain([Box3::at([0, 500, 501], [1, 1500, 1500])]);
    const FIELD: [u64; 3] = [1, 3001, 3011];
    vec![
        one("odd-tile", 4, FIELD, [0, 3, 5], [1, 1499, 1501]),
        one("odd-bytes", 1, [1, 4096, 1025], [0, 0, 1], [1, 4096, 1023]),
        one("half-column", 2, [1, 6001, 4099], [0, 0, 7], [1, 6001, 3]),
        one("rgb-tile", 3, [1, 2160, 3841], [0, 5, 7], [1, 1080, 1921]),
        one("rgb-strip", 3, [1, 3000, 4001], [0, 0, 11], [1, 3000, 5]),
        one("double-face", 8, [201; 3], [1; 3], [199, 199, 1]),
        Shape::growing("grow", Set::Awkward, 4, [1, 2047, 2047]),
        Shape::growing("grow-3d", Set::Awkward, 8, [127; 3]),
        shape("deep-ring", 8, [1, 2052, 2052], halo([1, 2052, 2052], 2)),
        shape("deep-shell", 4, [196; 3], halo([196; 3], 2)),
        one("slab-y", 4, [250, 251, 252], [0, 100, 0], [250, 16, 252]),
        one("slab-x", 8, [200; 3], [0, 0, 50], [200, 200, 24]),
        shape("one-large", 4, FIELD, one_large.collect()),
        shape("patches", 4, FIELD, patches(4000, &|_| [1, 8, 8])),
        shape("patches-3d", 8, [200; 3], cubes.collect()),
        shape("patches-mixed", 2, FIELD, patches(3000, &|patch| [1, 1 + patch * 7 % 40, 1 + patch * 13 % 43])),
    ]
}

/// None of the sizes, widths or pitches is one that `cze tune` measures.
fn sweep() -> Vec<Shape> {
    let mut shapes = Vec::new();
    for kibibytes in [3, 24, 200, 1500, 12_000] {
        let bytes = kibibytes << 10;
        let mut add = |name: &str, allocation, extents| {
            shapes.push(Shape::new(
                &format!("{kibibytes}K/{name}"),
                Set::Sweep,
                1,
                allocation,
                vec![Box3::sized(extents)],
            ));
        };
        for width in [8, 40, 176, 720, 6000].into_iter().filter(|width| (2..=40_000).contains(&(bytes / width))) {
            add(&width.to_string(), [1, bytes / width, width + 2000], [1, bytes / width, width]);
        }
        add("whole", [1, 1, bytes], [1, 1, bytes]);
    }
    shapes
}

//! What is copied, and in which directions.

use celerity_ze::{Box3, Layout};
use copy_check::Case;

/// Boxes of an allocation. Extents read slowest dimension first.
pub struct Shape {
    pub name: &'static str,
    /// Whether its `d2d` and `d2h` cases count towards the headline figure.
    pub headline: bool,
    /// From the strided allocation to the packed side.
    pub case: Case,
}

pub fn all() -> Vec<Shape> {
    const PLANE: [u64; 3] = [1, 4096, 4096];
    const CUBE: [u64; 3] = [512; 3];
    let shape = |name, headline, allocation, boxes| {
        let source_layout = Layout::Strided(Box3::sized(allocation));
        Shape {
            name,
            headline,
            case: Case { source_layout, dest_layout: Layout::Linearized(0), boxes, element_size: 4 },
        }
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

    let mut resize = shape("resize", false, PLANE, vec![Box3::sized(PLANE)]);
    resize.case.dest_layout = Layout::Strided(Box3::sized([1, 4097, 4097]));
    let mut wide_column = shape("column-12B", false, PLANE, column());
    wide_column.case.element_size = 12;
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
        resize,
        wide_column,
    ]
}

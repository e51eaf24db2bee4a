//! The requests that probes try. The boxes of one list never overlap.

use crate::plan::Box3;

/// Each test area is this cube of bytes: 256 KiB, since some links fail only above 64 KiB.
pub(super) const AREA: [u64; 3] = [16, 64, 256];
pub(super) const AREA_BYTES: usize = (AREA[0] * AREA[1] * AREA[2]) as usize;

/// Boxes of one area, which go to the same places in another.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub boxes: &'static [Box3],
    /// The source's bytes are taken from so much further on, which misaligns it against the destination.
    pub source_shift: usize,
    /// Whether the bytes come in long runs, which the source's own kernel writes. Noise would be stored as it is, and hide
    /// a compression that a peer cannot decode.
    pub is_compressible: bool,
}

const fn sample(boxes: &'static [Box3]) -> Sample {
    Sample { boxes, source_shift: 0, is_compressible: false }
}

const fn area(min: [u64; 3], max: [u64; 3]) -> Box3 {
    Box3 { min, max }
}

pub(super) const WHOLE: &[Sample] = &[sample(&[area([0; 3], AREA)])];

pub(super) const COMPRESSIBLE: &[Sample] = &[Sample { is_compressible: true, ..WHOLE[0] }];

/// The driver copies a long run on the engine, and may copy a short one on the CPU.
pub(super) const RUNS: &[Sample] = &[sample(&[area([0; 3], [5, 64, 256])]), sample(&[area([6, 1, 3], [7, 2, 100])])];

pub(super) const SMALL_REGIONS: &[Sample] = &[sample(&[area([0, 1, 16], [1, 20, 240]), area([7, 2, 3], [9, 11, 42])])];

pub(super) const REGIONS: &[Sample] = &[sample(&[area([0, 1, 16], [7, 63, 240]), area([7, 2, 8], [9, 35, 112])])];

/// One request for each of the kernel's entry points, with every unit that it has.
pub(super) const ENTRY_POINTS: &[Sample] = &[
    // `copy_general`, since the first box is large and misaligned.
    sample(&[
        area([0, 1, 3], [6, 57, 202]),
        area([6, 0, 16], [7, 8, 240]),
        area([6, 8, 8], [7, 16, 112]),
        area([6, 16, 4], [7, 24, 8]),
        area([6, 24, 2], [7, 32, 8]),
        area([6, 32, 0], [7, 33, 1]),
    ]),
    // `copy_tiles`
    sample(&[
        area([7, 1, 16], [9, 23, 240]),
        area([9, 0, 4], [11, 32, 8]),
        area([9, 32, 3], [11, 50, 24]),
        area([11, 0, 0], [12, 8, 64]),
    ]),
    // `copy_small_tiles`
    sample(&[area([11, 8, 16], [12, 16, 80]), area([11, 16, 32], [12, 29, 64])]),
    // `copy_vectors`, `copy_words` and `copy_bytes`
    sample(&[area([12, 0, 16], [14, 31, 240])]),
    sample(&[area([12, 32, 4], [14, 63, 16])]),
    sample(&[area([14, 0, 1], [15, 30, 8])]),
    // `copy_skewed`, on a GPU that takes it
    Sample { boxes: &[area([14, 32, 3], [16, 61, 202])], source_shift: 1, is_compressible: false },
];

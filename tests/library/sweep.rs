//! Seeded requests at real sizes. Memory is sparse, and only windows round the rows that limits bear on are compared.

use crate::model::requests;
use celerity_ze::*;
use fastrand::Rng;
use std::ops::Range;
use test_support::*;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const PAGE: u64 = 4 * KIB;

/// The requests that share one set of allocations, and so the pages that pile up in them.
const BATCH: u64 = 25;
/// The most pages that one side of a request touches.
const MOST_PAGES: u64 = 1 << 16;
/// The first request with up to a million runs, which takes seconds.
pub const FIRST_HUGE: u64 = 1007;
/// The bytes that are compared on either side of a sampled one.
const MARGIN: u64 = 20;
/// The box starts at this slice, so that either side's allocation can start before it.
const FIRST_SLICE: u64 = 1 << 40;

/// What the library is told to do. Forcing a method reaches the limits that the policy would steer round.
const METHODS: [(Option<Strategy>, Option<Engine>); 5] = [
    (None, None),
    (Some(Strategy::Region), Some(Engine::Copy)),
    (None, None),
    (Some(Strategy::Region), Some(Engine::Compute)),
    (Some(Strategy::Kernel), None),
];

/// From 1 to `most`, with each power of two as likely as the next.
fn log_uniform(random: &mut Rng, most: u64) -> u64 {
    ((most as f64 + 1.0).powf(random.f64()) as u64).clamp(1, most)
}

fn pick<const N: usize>(random: &mut Rng, choices: [u64; N]) -> u64 {
    choices[random.usize(..N)]
}

/// Slices, rows and bytes in a row. Most requests are small, so that a long sweep tries many places and pitches.
fn random_extents(random: &mut Rng, index: u64) -> [u64; 3] {
    let (runs, most_bytes) = match index {
        _ if index % 2500 == FIRST_HUGE => (random.u64(MIB / 16..=MIB), 2 * MIB),
        _ if index % 50 == 3 => (random.u64(2000..20_000), 256 * KIB),
        _ if index % 10 == 8 => (log_uniform(random, 8), 512 * KIB),
        _ => (log_uniform(random, 200), 32 * KIB),
    };
    let some_slices = log_uniform(random, runs);
    let slices = pick(random, [1, 1, runs / 2, some_slices]).max(1);
    let width = log_uniform(random, most_bytes / runs);
    [slices, runs / slices, width.next_multiple_of(pick(random, [1, 1, 4, 16]))]
}

/// An allocation, with the device that holds it or none for the host.
struct Area {
    buffer: *mut u8,
    size: u64,
    device: Option<usize>,
}

/// Where a box lies in an area.
#[derive(Clone, Copy, Debug)]
struct Side {
    start: u64,
    row_pitch: u64,
    slice_pitch: u64,
}

impl Side {
    /// Within the first `reach` bytes of an area of this size.
    fn random(random: &mut Rng, [slices, rows, width]: [u64; 3], size: u64, reach: u64) -> Self {
        let rows_per_slice = rows + pick(random, [0, 1, 1, 5]);
        let mut most_pitch = (reach / (slices * rows_per_slice)).min(4 * MIB);
        if slices * rows > MOST_PAGES {
            most_pitch = most_pitch.min(MOST_PAGES * PAGE / (slices * rows_per_slice));
        }
        let any = log_uniform(random, 4 * MIB);
        let pitch = pick(
            random,
            [width, width + 1, any, any | 1, any.next_multiple_of(16), 256 * KIB - 1, 256 * KIB, MIB + 1, 4 * MIB],
        );
        let row_pitch = pitch.min(most_pitch).max(width);
        let slice_pitch = row_pitch * rows_per_slice;
        let span = slices * slice_pitch;
        let (anywhere, astride) = (random.u64(..reach), random.u64(..=span));
        let start = pick(
            random,
            [0, reach, anywhere, (4 * GIB).saturating_sub(astride), (size % (4 * GIB)).saturating_sub(astride)],
        );
        Self { start: start.min(reach - span) & !pick(random, [0, 15, 4095]), row_pitch, slice_pitch }
    }

    fn offset_of(&self, [slice, row, byte]: [u64; 3]) -> u64 {
        self.start + slice * self.slice_pitch + row * self.row_pitch + byte
    }

    /// The place in the box of the byte at this offset, if it has one.
    fn place_of(&self, offset: u64, extents: [u64; 3]) -> Option<[u64; 3]> {
        let within = offset.checked_sub(self.start)?;
        let in_slice = within % self.slice_pitch;
        let place = [within / self.slice_pitch, in_slice / self.row_pitch, in_slice % self.row_pitch];
        (0..3).all(|axis| place[axis] < extents[axis]).then_some(place)
    }

    /// The base pointer is either deep in the area, or near its start.
    fn base_and_layout(&self, random: &mut Rng, area: &Area, slices: u64) -> (*mut u8, Layout) {
        let slices_before = pick(random, [0, self.start / self.slice_pitch]);
        let extents = [slices_before + slices, self.slice_pitch / self.row_pitch, self.row_pitch];
        let base = area.buffer.wrapping_add((self.start - slices_before * self.slice_pitch) as usize);
        (base, Layout::Strided(Box3::at([FIRST_SLICE - slices_before, 0, 0], extents)))
    }
}

/// Joins ranges that meet.
fn merged(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let meet = next.start <= kept.end;
        if meet {
            kept.end = kept.end.max(next.end);
        }
        meet
    });
    ranges
}

/// The parts of the destination to compare: round the corners, the places where commands are cut, and some others.
fn windows(random: &mut Rng, extents: [u64; 3], dest: &Side, size: u64) -> Vec<Range<u64>> {
    let mut coordinate = |extent: u64| {
        let any = random.u64(..extent);
        pick(
            random,
            [0, extent - 1, any, any / 2048 * 2048, (any / 2048 * 2048).saturating_sub(1), any / 16384 * 16384],
        )
    };
    let sampled: Vec<_> = (0..8).map(|_| extents.map(&mut coordinate)).collect();
    let places = sampled.into_iter().chain([[0; 3], extents.map(|extent| extent - 1)]);
    let window = |offset: u64| offset.saturating_sub(MARGIN)..(offset + MARGIN).min(size);
    merged(places.map(|place| window(dest.offset_of(place))).collect())
}

/// Reads and writes areas with nothing but 1D copies on the copy engine, so that two mistakes cannot cancel out.
struct Witness(Fixture);

impl Witness {
    fn new() -> Self {
        Self(fixture_with((Some(Strategy::Rows), Some(Engine::Copy))))
    }

    fn transfer(&self, area: &Area, ranges: &[Range<u64>], bytes: &mut Buffer, writes: bool) {
        let boxes: Vec<_> =
            ranges.iter().map(|range| Box3 { min: [0, 0, range.start], max: [1, 1, range.end] }).collect();
        let (scattered, dense) = (Layout::Strided(Box3::sized([1, 1, area.size])), Layout::Linearized(0));
        let ((source, source_layout), (dest, dest_layout)) = match writes {
            true => ((bytes.pointer(), dense), (area.buffer.cast(), scattered)),
            false => ((area.buffer.cast(), scattered), (bytes.pointer(), dense)),
        };
        let request = Request { source_layout, dest_layout, boxes: &boxes, element_size: 1 };
        let copy = RawCopy { source, dest, request, after: &[], after_native: &[] };
        // SAFETY: the ranges lie within the area, the buffer holds them all, and the copy is waited for.
        unsafe { self.0.lanes[area.device.unwrap_or(0)].copy_raw(&copy) }.unwrap().wait(PATIENCE).unwrap();
    }

    fn write(&self, area: &Area, ranges: &[Range<u64>], value: impl Fn(u64) -> u8) {
        let bytes: Vec<_> = ranges.iter().cloned().flatten().map(value).collect();
        self.transfer(area, ranges, &mut self.0.host(&bytes), true);
    }

    fn read(&self, area: &Area, ranges: &[Range<u64>]) -> Vec<u8> {
        let mut bytes = self.0.host(&vec![0; ranges.iter().cloned().flatten().count()]);
        self.transfer(area, ranges, &mut bytes, false);
        bytes.bytes().unwrap().to_vec()
    }
}

fn fixture_with((strategy, engine): (Option<Strategy>, Option<Engine>)) -> Fixture {
    let mut settings = Settings::from_env().unwrap();
    settings.strategy = strategy;
    settings.set_engine(engine);
    Fixture::with(|config| config.settings = Some(settings))
}

/// Two on the lane's device, one on its peer and one on the host.
fn random_areas(random: &mut Rng, backend: &Backend) -> [Area; 4] {
    let usable = backend.device_info(0).unwrap().memory_bytes - GIB;
    let mut size = |most: u64| {
        let any = random.u64(GIB..=most);
        pick(random, [GIB, 4 * GIB - PAGE, 4 * GIB + PAGE, 5 * GIB, any, most]).min(most)
    };
    let first = size(usable - GIB);
    [(first, Some(0)), (size(usable - first), Some(0)), (size(usable), Some(1)), (size(6 * GIB), None)].map(
        |(size, device)| {
            let buffer = match device {
                Some(device) => backend.alloc_device(device, size as usize, 0),
                None => backend.alloc_host(size as usize, 0),
            };
            Area { buffer: buffer.unwrap().cast(), size, device }
        },
    )
}

fn try_request(index: u64, lane: &Lane, is_native: bool, witness: &Witness, areas: &[Area; 4]) {
    let random = &mut Rng::with_seed(index);
    let mut ends = [&areas[0], &areas[random.usize(1..4)]];
    random.shuffle(&mut ends);
    let [from, to] = ends;
    let extents @ [slices, rows, width] = random_extents(random, index);
    let [source, dest] = ends.map(|area| {
        // Past 4 GiB native copies go row by row, and so many would take minutes here.
        let reach = if is_native && slices * rows > 20_000 { area.size.min(4 * GIB) } else { area.size };
        Side::random(random, extents, area.size, reach)
    });
    let describe =
        || format!("request {index}: {extents:?} from {source:?} on {:?} to {dest:?} on {:?}", from.device, to.device);

    let windows = windows(random, extents, &dest, to.size);
    let source_of = |offset| dest.place_of(offset, extents).map(|place| source.offset_of(place));
    let sources =
        merged(windows.iter().cloned().flatten().filter_map(source_of).map(|offset| offset..offset + 1).collect());
    // Odd in the source and even in the destination, so that a byte too few or too many shows.
    let pattern = |offset: u64| ((offset + index).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8;
    witness.write(from, &sources, |offset| pattern(offset) | 1);
    witness.write(to, &windows, |offset| pattern(offset) & !1);

    let slices_per_box = slices.div_ceil(pick(random, [1, 1, 1, 3, 9]));
    let boxes: Vec<_> = (0..slices)
        .step_by(slices_per_box as usize)
        .map(|first| Box3::at([FIRST_SLICE + first, 0, 0], [slices_per_box.min(slices - first), rows, width]))
        .collect();
    let (source_base, source_layout) = source.base_and_layout(random, from, slices);
    let (dest_base, dest_layout) = dest.base_and_layout(random, to, slices);
    let request = Request { source_layout, dest_layout, boxes: &boxes, element_size: 1 };
    let copy = RawCopy { source: source_base.cast(), dest: dest_base.cast(), request, after: &[], after_native: &[] };
    let flags = if random.bool() { Flags::COMPUTE_BUSY } else { Flags::NONE };
    // SAFETY: each side lies within its own area, and the copy is waited for.
    let outcome = unsafe { lane.copy_raw_with(&copy, flags) }.and_then(|event| event.wait(10 * PATIENCE));
    outcome.unwrap_or_else(|error| panic!("{}: {error}", describe()));

    for (offset, actual) in windows.iter().cloned().flatten().zip(witness.read(to, &windows)) {
        let expected = source_of(offset).map_or(pattern(offset) & !1, |offset| pattern(offset) | 1);
        assert_eq!(actual, expected, "at offset {offset} of {}", describe());
    }
}

/// Tries the requests with these numbers. Each is the same in every run.
pub fn run(indices: Range<u64>) {
    let (witness, fixtures) = (Witness::new(), METHODS.map(fixture_with));
    for first in indices.clone().step_by(BATCH as usize) {
        println!("requests from {first} on");
        let areas = random_areas(&mut Rng::with_seed(!first), &witness.0.backend);
        for index in first..indices.end.min(first + BATCH) {
            let method = Rng::with_seed(index << 32).usize(..METHODS.len());
            let fixture = &fixtures[method];
            let is_native =
                METHODS[method].0 == Some(Strategy::Region) || fixture.backend.why_no_kernel(0).unwrap().is_some();
            try_request(index, &fixture.lanes[0], is_native, &witness, &areas);
        }
        // SAFETY: every copy has ended.
        areas.iter().for_each(|area| unsafe { witness.0.backend.free(area.buffer.cast()) }.unwrap());
    }
}

/// The numbers of the requests that `TEST_SWEEP_REQUESTS` asks for.
pub fn asked_for() -> Range<u64> {
    0..requests("TEST_SWEEP_REQUESTS", 300)
}

#[test]
fn slow_the_emulator_finds_no_fault_at_real_sizes() {
    isolated_on(&[("ZE_EMULATOR_PROFILE", &["arc-a770", "arc-a770-24.13", "arc-b580"])], || run(0..300));
}

//! Tries the kernel and the peer links on a pattern, before any of the user's bytes depend on them.

use crate::device::Device;
use crate::plan::{Box3, Layout, Request, Strategy};
use crate::stream::{Job, Parking, Route, Stream, StreamOptions};
use crate::{Direction, Error, ErrorKind, Event, Result, ze};
use std::ffi::c_void;
use std::sync::Arc;

/// Each test area is this cube of bytes: 256 KiB, since some links fail only above 64 KiB.
const AREA: [u64; 3] = [16, 64, 256];
const AREA_BYTES: usize = (AREA[0] * AREA[1] * AREA[2]) as usize;

const WHOLE: &[Box3] = &[Box3 { min: [0; 3], max: AREA }];

/// The first four fit the kernel's arguments and need its four unit sizes; all six need its table in memory.
const PIECES: &[Box3] = &[
    Box3 { min: [0, 1, 16], max: [7, 63, 240] },
    Box3 { min: [7, 2, 8], max: [9, 35, 112] },
    Box3 { min: [9, 0, 4], max: [12, 64, 8] },
    Box3 { min: [12, 5, 3], max: [14, 50, 202] },
    Box3 { min: [14, 0, 0], max: [15, 1, 1] },
    Box3 { min: [15, 3, 0], max: [16, 9, 256] },
];

/// A stream with two test areas on its device and two in pinned memory.
struct Station {
    stream: Stream,
    device: Arc<ze::Allocation>,
    host: Arc<ze::Allocation>,
}

/// One end of a trial copy.
#[derive(Clone, Copy)]
enum End {
    Device(usize),
    Host(usize),
}

/// Runs trials, and gives back what they used when it is dropped.
pub(crate) struct Rig<'a> {
    devices: &'a [Arc<Device>],
    options: StreamOptions,
    parking: &'a Parking,
    stations: Vec<Option<Station>>,
    /// Varies the pattern, so that what one trial left cannot pass the next.
    round: u8,
}

impl<'a> Rig<'a> {
    pub fn new(devices: &'a [Arc<Device>], options: &StreamOptions, parking: &'a Parking) -> Self {
        let options = StreamOptions { profiling: false, event_growth: 4, tally: Arc::default(), ..options.clone() };
        Self { devices, options, parking, stations: devices.iter().map(|_| None).collect(), round: 0 }
    }

    /// Checks both kernels with every unit size: within the device, to the host and from it.
    pub fn check_kernel(&mut self, device: usize, module: &Arc<ze::Module>) -> Result<()> {
        self.on_stations(&[(device, Some(module))], |rig| {
            let (near, host) = (End::Device(device), End::Host(device));
            for (source, dest) in [(near, near), (near, host), (host, near)] {
                for boxes in [&PIECES[..4], PIECES] {
                    rig.copy_pattern(device, source, dest, boxes, Strategy::Kernel)?;
                }
            }
            Ok(())
        })
    }

    /// Checks every means of copying between two devices: both ways, and with either device executing.
    pub fn check_pair(&mut self, pair: [(usize, Option<&Arc<ze::Module>>); 2]) -> Result<()> {
        let [(a, _), (b, _)] = pair;
        self.on_stations(&pair, |rig| {
            for (from, to, executor) in [(a, b, b), (a, b, a), (b, a, a), (b, a, b)] {
                for (boxes, strategy) in
                    [(WHOLE, Strategy::Plain), (&PIECES[..2], Strategy::Region), (PIECES, Strategy::Kernel)]
                {
                    if strategy != Strategy::Kernel || rig.station(executor).stream.has_kernel() {
                        rig.copy_pattern(executor, End::Device(from), End::Device(to), boxes, strategy).map_err(
                            |error| {
                                error
                                    .during(format_args!("from device {from} to device {to}, run by device {executor}"))
                            },
                        )?;
                    }
                }
            }
            Ok(())
        })
    }

    /// After a failure the stations may be stuck, so the next trial gets new ones.
    fn on_stations(
        &mut self,
        needed: &[(usize, Option<&Arc<ze::Module>>)],
        trial: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let outcome =
            needed.iter().try_for_each(|&(device, module)| self.open(device, module)).and_then(|()| trial(self));
        if outcome.is_err() {
            needed.iter().for_each(|&(device, _)| self.close(device));
        }
        outcome
    }

    fn open(&mut self, index: usize, module: Option<&Arc<ze::Module>>) -> Result<()> {
        if self.stations[index].is_none() {
            let owner = &self.devices[index];
            let blame = |failure| owner.blame(failure);
            let device =
                Arc::new(ze::Allocation::device(&owner.context, owner.gpu.raw, 2 * AREA_BYTES, 64).map_err(blame)?);
            let host = Arc::new(ze::Allocation::host(&owner.context, 2 * AREA_BYTES, 64).map_err(blame)?);
            let mut stream = Stream::open(owner, &owner.context, module, &self.options)?;
            stream.keep(&device);
            stream.keep(&host);
            self.stations[index] = Some(Station { stream, device, host });
        }
        Ok(())
    }

    fn close(&mut self, device: usize) {
        if let Some(station) = self.stations[device].take() {
            self.parking.close_now(station.stream);
        }
    }

    fn station(&mut self, device: usize) -> &mut Station {
        self.stations[device].as_mut().expect("`on_stations` opened it")
    }

    /// The area with this index at one end, and its twin in pinned memory.
    fn area(&mut self, end: End, index: usize) -> (*mut c_void, *mut c_void) {
        let (End::Device(device) | End::Host(device)) = end;
        let station = self.station(device);
        let [on_device, on_host] =
            [&station.device, &station.host].map(|memory| memory.pointer().wrapping_byte_add(index * AREA_BYTES));
        (if matches!(end, End::Device(_)) { on_device } else { on_host }, on_host)
    }

    fn copy_pattern(
        &mut self,
        executor: usize,
        source: End,
        dest: End,
        boxes: &[Box3],
        strategy: Strategy,
    ) -> Result<()> {
        self.round = self.round.wrapping_add(1);
        let pattern: Vec<u8> =
            (0..AREA_BYTES as u32).map(|i| (i.wrapping_mul(0x9e37_79b1) >> 24) as u8 ^ self.round).collect();
        // Every byte of the destination differs from the source's, so a byte too few or too many shows.
        let mut expected: Vec<u8> = pattern.iter().map(|byte| !byte).collect();
        let ((from, from_twin), (to, to_twin)) = (self.area(source, 0), self.area(dest, 1));
        let mut uploads = Vec::new();
        for (end, area, twin, bytes) in [(source, from, from_twin, &pattern), (dest, to, to_twin, &expected)] {
            // SAFETY: the twin is `AREA_BYTES` of pinned memory, and every earlier copy has been waited for.
            unsafe { twin.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), AREA_BYTES) };
            if let End::Device(owner) = end {
                uploads.push(self.copy(owner, (twin, area), WHOLE, Strategy::Plain, Direction::HostToDevice, &[])?);
                let memory = self.station(owner).device.clone();
                self.station(executor).stream.keep(&memory);
            }
        }
        let direction = match (source, dest) {
            (End::Device(a), End::Device(b)) if a == b => Direction::WithinDevice,
            (End::Device(_), End::Device(_)) => Direction::BetweenDevices,
            (End::Host(_), _) => Direction::HostToDevice,
            (_, End::Host(_)) => Direction::DeviceToHost,
        };
        // The device waits for the uploads, and not the host, since peers must also see each other's events.
        let timeout = self.options.timeout;
        self.copy(executor, (from, to), boxes, strategy, direction, &uploads)?.wait(timeout)?;
        if let End::Device(owner) = dest {
            self.copy(owner, (to, to_twin), WHOLE, Strategy::Plain, Direction::DeviceToHost, &[])?.wait(timeout)?;
        }

        // Worked out from the boxes, not from the plan, so that the plan is tried too.
        for area in boxes {
            for row in (area.min[0]..area.max[0])
                .flat_map(|z| (area.min[1]..area.max[1]).map(move |y| (z * AREA[1] + y) * AREA[2]))
            {
                let run = (row + area.min[2]) as usize..(row + area.max[2]) as usize;
                expected[run.clone()].copy_from_slice(&pattern[run]);
            }
        }
        // SAFETY: as above.
        let actual = unsafe { std::slice::from_raw_parts(to_twin.cast::<u8>(), AREA_BYTES) };
        if actual == expected {
            return Ok(());
        }
        let wrong = actual.iter().zip(&expected).filter(|(actual, expected)| actual != expected).count();
        let what =
            format!("a {} {} copy of a test pattern left {wrong} wrong bytes", direction.name(), strategy.name());
        Err(Error::new(ErrorKind::Driver, what))
    }

    fn copy(
        &mut self,
        executor: usize,
        (source, dest): (*const c_void, *mut c_void),
        boxes: &[Box3],
        strategy: Strategy,
        direction: Direction,
        after: &[Event],
    ) -> Result<Event> {
        let layout = Layout::Strided(WHOLE[0]);
        let plan = &Request { source_layout: layout, dest_layout: layout, boxes, element_size: 1 }.check()?;
        // No peer is named, since each pair is tried with native copies before any kernel.
        let route = Route { direction, driver_memory: true, peers: [None; 2] };
        let job = Job { plan, source, dest, route, forced: Some(strategy), after, after_native: &[], part_of: None };
        // SAFETY: both pointers are test areas, the plan lies within one, and the stream keeps their allocations.
        unsafe { self.station(executor).stream.submit(&job) }
    }
}

impl Drop for Rig<'_> {
    fn drop(&mut self) {
        (0..self.devices.len()).for_each(|device| self.close(device));
    }
}

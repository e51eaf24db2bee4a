//! Tries every means by which two devices' lanes would copy to each other.

use super::probe::{Area, DEVICE_BYTES, End, Method, Probe, compare, pattern};
use super::samples::{COMPRESSIBLE, ENTRY_POINTS, REGIONS, WHOLE};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::words::{Direction, Engine, Strategy};
use crate::plan::{Box3, Layout, Request};
use crate::ze;

/// What the hard trial sends each way at once.
const LARGE_BYTES: usize = 8 << 20;

impl Probe<'_> {
    /// Both ways, with either device executing. The hard trial is for a verdict that is kept.
    pub fn check_pair(&mut self, a: usize, b: usize, is_hard: bool) -> Result<()> {
        for (owner, other) in [(a, b), (b, a)] {
            self.try_mapping(owner, other)?;
            self.allocate(owner)?;
        }
        for engine in [Engine::Copy, Engine::Compute] {
            for (from, to, executor) in [(a, b, b), (a, b, a), (b, a, a), (b, a, b)] {
                self.check_link(executor, engine, [from, to]).map_err(|error| {
                    as_refusal(error)
                        .during(format_args!("from device {from} to device {to}, run by device {executor}"))
                })?;
            }
        }
        if is_hard { self.check_both_ways_at_once([a, b]) } else { Ok(()) }
    }

    /// Tries each strategy that one engine may take, in one direction.
    fn check_link(&mut self, executor: usize, engine: Engine, [from, to]: [usize; 2]) -> Result<()> {
        let (device, ends) = (&self.fleet.devices[executor], [from, to].map(End::Device));
        for (_, strategy) in device.methods(Direction::BetweenDevices).filter(|other, _| other == engine).iter() {
            let samples: &[_] = match strategy {
                Strategy::Kernel => &[ENTRY_POINTS],
                Strategy::Region => &[REGIONS],
                _ if from == executor => &[WHOLE],
                _ => &[WHOLE, COMPRESSIBLE],
            };
            for copy_queue in 0..device.gpu.queues(engine).len() {
                let method = Method { executor, copy_queue, engine, strategy };
                samples.iter().try_for_each(|samples| self.try_out(method, ends, samples))?;
            }
        }
        Ok(())
    }

    /// Each device pulls a large run while the other does, and then each pushes one, on each kind of engine.
    fn check_both_ways_at_once(&mut self, pair: [usize; 2]) -> Result<()> {
        let [first, second] = pair.map(|device| self.new_areas(device, 2 * LARGE_BYTES, LARGE_BYTES));
        let (mut areas, patterns) = ([first?, second?], pattern(LARGE_BYTES, 0));
        for (engine, pulls) in
            [Engine::Copy, Engine::Compute].into_iter().flat_map(|engine| [(engine, true), (engine, false)])
        {
            let has_method = |device: usize| {
                self.fleet.devices[device].passed(Direction::BetweenDevices).has(engine, Strategy::Plain)
            };
            if !pair.into_iter().all(has_method) {
                continue;
            }
            // Each device holds its own pattern twice, and gets the opposite one in the second place.
            for (side, [on_device, twin]) in areas.iter_mut().enumerate() {
                // SAFETY: every earlier copy has been waited for.
                unsafe { twin.bytes(LARGE_BYTES) }.copy_from_slice(&patterns[side]);
                let upload = |offset| {
                    (self.carrier(pair[side], Direction::HostToDevice), [twin.clone(), on_device.clone().skip(offset)])
                };
                self.copy_large([0, LARGE_BYTES].map(upload))?;
            }
            let method = |from: usize| Method {
                executor: pair[from ^ usize::from(pulls)],
                copy_queue: 0,
                engine,
                strategy: Strategy::Plain,
            };
            let crossing =
                |from: usize| (method(from), [areas[from][0].clone(), areas[1 - from][0].clone().skip(LARGE_BYTES)]);
            self.copy_large([0, 1].map(crossing)).map_err(as_refusal)?;
            for (side, [on_device, twin]) in areas.iter_mut().enumerate() {
                self.copy_large([(
                    self.carrier(pair[side], Direction::DeviceToHost),
                    [on_device.clone().skip(LARGE_BYTES), twin.clone()],
                )])?;
                // SAFETY: as above.
                let arrived = unsafe { twin.bytes(LARGE_BYTES) };
                compare(arrived, &patterns[1 - side], Direction::BetweenDevices, method(1 - side))
                    .map_err(|error| error.during("with large copies both ways at once"))?;
            }
        }
        Ok(())
    }

    /// Submits all of these copies, and then waits for them.
    fn copy_large<const N: usize>(&mut self, copies: [(Method, [Area; 2]); N]) -> Result<()> {
        let (layout, boxes) = (Layout::Linearized(0), &[Box3::sized([1, 1, LARGE_BYTES as u64])]);
        let request = Request { source_layout: layout, dest_layout: layout, boxes, element_size: 1 };
        // SAFETY: each area has that many bytes.
        let events = copies.map(|(method, ends)| (method, unsafe { self.submit(method, ends, &request, None) }));
        events.into_iter().try_for_each(|(method, event)| self.wait(method, &event?))
    }

    /// On memory of its own: some drivers never decompress an allocation that was imported this way.
    fn try_mapping(&self, owner: usize, other: usize) -> Result<()> {
        let [owner, other] = [owner, other].map(|device| &self.fleet.devices[device]);
        let scratch = ze::Allocation::device(&owner.context, owner.gpu.raw, DEVICE_BYTES, 0)
            .map_err(|failure| owner.blame(failure))?;
        scratch.try_mapping_on(other.gpu.raw).map_err(|failure| match other.blame(failure) {
            lost if lost.kind() == ErrorKind::DeviceLost => lost,
            refusal => {
                Error::new(ErrorKind::NoPeerAccess, format!("to map the memory of device {}: {refusal}", owner.index))
            }
        })
    }
}

/// The driver calls a refusal of the link a lack of memory, and both devices have just had some to spare.
fn as_refusal(error: Error) -> Error {
    if error.kind() == ErrorKind::OutOfMemory { Error::new(ErrorKind::NoPeerAccess, error.message()) } else { error }
}

//! Tries a device, its kernel or a link on a pattern.
//!
//! A probe must do no harm. It uses lists of its own, and tries the copy engine before the compute engine, where a stuck
//! command would block the program's kernels. No device waits for an event that the host has not seen signalled.

use super::Fleet;
use super::samples::{AREA, AREA_BYTES, ENTRY_POINTS, REGIONS, Sample, WHOLE};
use crate::base::clock::Timestamp;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::pool::Lease;
use crate::base::words::{Engine, Strategy};
use crate::exec::{Channel, Ends, Location, Options, Runner, Transfer, Waits};
use crate::plan::trace::Place;
use crate::plan::{Box3, Decision, Layout, Request};
use crate::queue::{Event, Observer};
use crate::ze;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Battlemage compresses allocations of their own, but not the small ones that its driver pools.
const DEVICE_BYTES: usize = 4 << 20;

/// One end of a trial copy: in a device's memory, or in the pinned memory that goes with it.
#[derive(Clone, Copy)]
enum End {
    Device(usize),
    Host(usize),
}

#[derive(Clone)]
struct Area {
    location: Location,
    memory: Lease<ze::Allocation>,
}

/// The device that runs a copy, which of its copy engines it would take, and how.
#[derive(Clone, Copy)]
struct Method {
    executor: usize,
    copy_queue: usize,
    engine: Engine,
    strategy: Strategy,
}

#[derive(Clone, Copy, PartialEq)]
enum Pattern {
    Noise,
    /// Long runs, which the source's own kernel writes. Noise would be stored as it is, and hide a compression that
    /// the peer cannot decode.
    Compressible,
}

/// Runs trials, and gives back what they used when it is dropped.
pub(super) struct Probe<'a> {
    fleet: &'a Fleet,
    /// By device, two test areas in its memory and two in pinned memory.
    memory: BTreeMap<usize, [Lease<ze::Allocation>; 2]>,
    modules: BTreeMap<usize, Arc<ze::Module>>,
    /// By device and copy engine.
    runners: BTreeMap<(usize, usize), Runner>,
    /// Varies the pattern, so that what one trial left cannot pass the next.
    round: u8,
}

impl<'a> Probe<'a> {
    pub fn new(fleet: &'a Fleet) -> Self {
        Self { fleet, memory: BTreeMap::new(), modules: BTreeMap::new(), runners: BTreeMap::new(), round: 0 }
    }

    /// Checks a plain copy on each kind of engine.
    pub fn check_device(&mut self, device: usize) -> Result<()> {
        self.allocate(device)?;
        let engines = [Engine::Copy, Engine::Compute].into_iter().filter(|&engine| self.may_use(device, engine));
        for engine in engines.collect::<Vec<_>>() {
            let method = Method { engine, ..self.plain(device) };
            self.try_out(method, [End::Host(device), End::Device(device)], WHOLE, Pattern::Noise)?;
        }
        Ok(())
    }

    /// Checks every entry point: within the device, to the host and from it.
    pub fn check_kernel(&mut self, device: usize, module: &Arc<ze::Module>) -> Result<()> {
        self.allocate(device)?;
        self.modules.insert(device, module.clone());
        let (near, host) = (End::Device(device), End::Host(device));
        for ends in [[near, near], [near, host], [host, near]] {
            self.try_out(kernel_of(device), ends, ENTRY_POINTS, Pattern::Noise)?;
        }
        Ok(())
    }

    /// Checks every means by which two devices' lanes would copy: both ways, with either device executing.
    pub fn check_pair(&mut self, a: usize, b: usize) -> Result<()> {
        for (owner, other) in [(a, b), (b, a)] {
            self.try_mapping(owner, other)?;
            self.allocate(owner)?;
            match self.fleet.module(owner) {
                Ok(module) => drop(self.modules.insert(owner, module.clone())),
                // The kernel may yet pass its check, and would then cross a link on which it was never tried.
                Err(error) if error.kind() == ErrorKind::Timeout => return Err(error.clone()),
                Err(_) => {}
            }
        }
        for engine in [Engine::Copy, Engine::Compute] {
            for (from, to, executor) in [(a, b, b), (a, b, a), (b, a, a), (b, a, b)] {
                if self.may_use(executor, engine) {
                    self.check_link(Method { engine, ..self.plain(executor) }, from, to).map_err(|error| {
                        error.during(format_args!("from device {from} to device {to}, run by device {executor}"))
                    })?;
                }
            }
        }
        Ok(())
    }

    /// Tries each strategy that one engine has, in one direction.
    fn check_link(&mut self, plain: Method, from: usize, to: usize) -> Result<()> {
        let (ends, regions) = ([from, to].map(End::Device), Method { strategy: Strategy::Region, ..plain });
        self.try_out(plain, ends, WHOLE, Pattern::Noise)?;
        self.try_out(regions, ends, REGIONS, Pattern::Noise)?;
        if plain.engine == Engine::Compute && self.modules.contains_key(&plain.executor) {
            self.try_out(kernel_of(plain.executor), ends, ENTRY_POINTS, Pattern::Noise)?;
        }
        if from != plain.executor {
            self.try_out(plain, ends, WHOLE, Pattern::Compressible)?;
        }
        let queues = self.fleet.devices[plain.executor].gpu.queues(plain.engine).len();
        (1..queues)
            .try_for_each(|copy_queue| self.try_out(Method { copy_queue, ..regions }, ends, REGIONS, Pattern::Noise))
    }

    fn may_use(&self, device: usize, engine: Engine) -> bool {
        let has = |engine| !self.fleet.devices[device].gpu.queues(engine).is_empty();
        let needed_for_kernel = engine == Engine::Compute && self.fleet.settings.strategy == Some(Strategy::Kernel);
        has(engine)
            && (needed_for_kernel
                || self.fleet.settings.forced_engine().is_none_or(|forced| forced == engine || !has(forced)))
    }

    fn plain(&self, executor: usize) -> Method {
        let engine = if self.may_use(executor, Engine::Copy) { Engine::Copy } else { Engine::Compute };
        Method { executor, copy_queue: 0, engine, strategy: Strategy::Plain }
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

    fn allocate(&mut self, index: usize) -> Result<()> {
        let owner = &self.fleet.devices[index];
        let device = ze::Allocation::device(&owner.context, owner.gpu.raw, DEVICE_BYTES, 64)
            .map_err(|failure| owner.blame(failure))?;
        let host = ze::Allocation::host(&owner.context, 2 * AREA_BYTES, 64).map_err(|failure| owner.blame(failure))?;
        self.memory.insert(index, [device, host].map(Lease::alone));
        Ok(())
    }

    /// The area with this index at one end.
    fn area(&self, end: End, index: usize) -> Area {
        let (memory, place) = match end {
            End::Device(device) => (&self.memory[&device][0], Place::Device(device)),
            End::Host(device) => (&self.memory[&device][1], Place::Pinned),
        };
        let mut location = Location::at(memory.pointer().wrapping_byte_add(index * AREA_BYTES), place);
        // It only has to tell this probe's allocations apart.
        location.id = memory.pointer() as u64;
        Area { location, memory: memory.clone() }
    }

    /// Puts the bytes into an area, and returns the event of their upload.
    fn fill(&mut self, end: End, index: usize, bytes: &[u8], by_kernel: bool) -> Result<Option<Event>> {
        let (End::Device(owner) | End::Host(owner)) = end;
        let twin = self.area(End::Host(owner), index);
        // SAFETY: the twin is `AREA_BYTES` of pinned memory, and every earlier copy has been waited for.
        unsafe { twin.location.base.cast_mut().cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), AREA_BYTES) };
        let method = if by_kernel && self.modules.contains_key(&owner) { kernel_of(owner) } else { self.plain(owner) };
        matches!(end, End::Device(_))
            .then(|| self.copy(method, [twin, self.area(end, index)], WHOLE[0].boxes, None))
            .transpose()
    }

    fn try_out(
        &mut self,
        method: Method,
        [source, dest]: [End; 2],
        samples: &[Sample],
        pattern: Pattern,
    ) -> Result<()> {
        self.round = self.round.wrapping_add(1);
        let run_shift = if pattern == Pattern::Compressible { 12 } else { 0 };
        let bytes: Vec<u8> = (0..AREA_BYTES as u32)
            .map(|i| ((i >> run_shift).wrapping_mul(0x9e37_79b1) >> 24) as u8 ^ self.round)
            .collect();
        // Every byte of the destination differs from the source's, so a byte too few or too many shows.
        let mut expected: Vec<u8> = bytes.iter().map(|byte| !byte).collect();
        let uploads =
            [self.fill(source, 0, &bytes, pattern == Pattern::Compressible)?, self.fill(dest, 1, &expected, false)?];
        // Peers must also see each other's events, so the copy is given one of the other device's, which has ended.
        let foreign = uploads.iter().flatten().find(|upload| upload.timeline().device.index != method.executor);
        let ends = [self.area(source, 0), self.area(dest, 1)];
        for sample in samples {
            let [mut from, to] = ends.clone();
            from.location.base = from.location.base.wrapping_byte_add(sample.source_shift);
            self.copy(method, [from, to], sample.boxes, foreign)?;
        }
        let (End::Device(owner) | End::Host(owner)) = dest;
        let twin = self.area(End::Host(owner), 1);
        if matches!(dest, End::Device(_)) {
            self.copy(self.plain(owner), [ends[1].clone(), twin.clone()], WHOLE[0].boxes, None)?;
        }

        // Worked out from the boxes, not from the plan, so that the plan is tried too.
        for (area, shift) in
            samples.iter().flat_map(|sample| sample.boxes.iter().map(|area| (area, sample.source_shift)))
        {
            for row in (area.min[0]..area.max[0])
                .flat_map(|z| (area.min[1]..area.max[1]).map(move |y| (z * AREA[1] + y) * AREA[2]))
            {
                let run = (row + area.min[2]) as usize..(row + area.max[2]) as usize;
                expected[run.clone()].copy_from_slice(&bytes[shift..][run]);
            }
        }
        // SAFETY: as in `fill`.
        let actual = unsafe { std::slice::from_raw_parts(twin.location.base.cast::<u8>(), AREA_BYTES) };
        if actual == expected {
            return Ok(());
        }
        let wrong = actual.iter().zip(&expected).filter(|(actual, expected)| actual != expected).count();
        let (direction, strategy) =
            (Ends { source: ends[0].location, dest: ends[1].location }.direction().name(), method.strategy.name());
        let what = format!(
            "a {direction} {strategy} copy of a test pattern on the {} engine left {wrong} wrong bytes",
            method.engine.name()
        );
        Err(Error::new(ErrorKind::Driver, what))
    }

    /// Copies, and waits for the end.
    fn copy(
        &mut self,
        method: Method,
        [source, dest]: [Area; 2],
        boxes: &[Box3],
        ended: Option<&Event>,
    ) -> Result<Event> {
        let (layout, timeout) = (Layout::Strided(Box3::sized(AREA)), self.fleet.settings.timeout);
        let transfer = Transfer {
            plan: &Request { source_layout: layout, dest_layout: layout, boxes, element_size: 1 }.check()?,
            ends: Ends { source: source.location, dest: dest.location },
            waits: Waits { events: ended.map_or(&[], std::slice::from_ref), natives: &[], even_if_ended: true },
            compute_busy: false,
            needs_flush: false,
            keeps: &[source.memory, dest.memory],
            since: Timestamp::now(),
        };
        let (runner, decision) = (self.runner(method)?, Decision::forced(method.engine, method.strategy));
        // SAFETY: both sides are test areas, the plan lies within one, and the step keeps their allocations.
        let (event, _) = unsafe { runner.run(&transfer, &decision.into()) }?
            .ok_or_else(|| Error::new(ErrorKind::OutOfMemory, "there is no pinned memory for the kernel's table"))?;
        let outcome = event.wait_for(timeout);
        if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Timeout) {
            runner.own().count_as_blocking(method.engine);
        }
        outcome.map(|()| event)
    }

    fn runner(&mut self, method: Method) -> Result<&mut Runner> {
        let key = (method.executor, method.copy_queue);
        if !self.runners.contains_key(&key) {
            let (device, module) = (&self.fleet.devices[method.executor], self.modules.get(&method.executor).cloned());
            let options = Options { event_growth: 4, observer: Observer::default(), ..self.fleet.options };
            let mut channel = Channel::new(device, &device.context, true, &options);
            (channel.module, channel.lists.copy_queue) = (module, Some(method.copy_queue));
            self.runners.insert(key, Runner::new(channel, &self.fleet.devices, &self.fleet.depots, &options));
        }
        Ok(self.runners.get_mut(&key).expect("it has just been opened"))
    }
}

fn kernel_of(executor: usize) -> Method {
    Method { executor, copy_queue: 0, engine: Engine::Compute, strategy: Strategy::Kernel }
}

impl Drop for Probe<'_> {
    fn drop(&mut self) {
        std::mem::take(&mut self.runners)
            .into_values()
            .flat_map(Runner::into_channels)
            .for_each(|channel| self.fleet.parking.close_now(channel));
    }
}

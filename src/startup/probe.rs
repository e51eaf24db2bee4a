//! Tries one method on a pattern, for the probes of a device, its kernel or a link.
//!
//! A probe must do no harm. It uses lists of its own, and tries the copy engine before the compute engine, where a stuck
//! command would block the program's kernels. No device waits for an event that the host has not seen signalled.

use super::Fleet;
use super::samples::{AREA, AREA_BYTES, Sample, WHOLE};
use crate::base::clock::Timestamp;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::pool::Lease;
use crate::base::words::{Direction, Engine, Strategy};
use crate::exec::{Channel, Ends, Location, Options, Runner, Transfer, Waits};
use crate::plan::trace::Place;
use crate::plan::{Box3, Decision, Layout, Request};
use crate::queue::{Event, Observer};
use crate::ze;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Battlemage compresses allocations of their own, but not the small ones that its driver pools.
pub(super) const DEVICE_BYTES: usize = 4 << 20;

/// One end of a trial copy: in a device's memory, or in the pinned memory that goes with it.
#[derive(Clone, Copy)]
pub(super) enum End {
    Device(usize),
    Host(usize),
}

#[derive(Clone)]
pub(super) struct Area {
    location: Location,
    memory: Lease<ze::Allocation>,
}

impl Area {
    /// The first bytes of an area on the host.
    ///
    /// # Safety
    /// It has so many, and no copy that uses it is pending.
    pub unsafe fn bytes(&mut self, count: usize) -> &mut [u8] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(self.location.base.cast_mut().cast(), count) }
    }

    pub fn skip(mut self, bytes: usize) -> Self {
        self.location.base = self.location.base.wrapping_byte_add(bytes);
        self
    }
}

/// The device that runs a copy, which of its copy engines it would take, and how.
#[derive(Clone, Copy)]
pub(super) struct Method {
    pub executor: usize,
    pub copy_queue: usize,
    pub engine: Engine,
    pub strategy: Strategy,
}

impl Method {
    pub fn kernel(executor: usize) -> Self {
        Self { executor, copy_queue: 0, engine: Engine::Compute, strategy: Strategy::Kernel }
    }
}

/// Runs trials, and gives back what they used when it is dropped.
pub(super) struct Probe<'a> {
    pub fleet: &'a Fleet,
    /// By device, a kernel that has yet to pass.
    pub modules: BTreeMap<usize, Arc<ze::Module>>,
    /// By device, the engines that upload and download its areas, while its methods have no verdict.
    pub carriers: BTreeMap<usize, [Engine; 2]>,
    /// By device, two test areas in its memory and two in pinned memory.
    areas: BTreeMap<usize, [Area; 2]>,
    /// By device and copy engine.
    runners: BTreeMap<(usize, usize), Runner>,
    /// The source's bytes, and their opposites for the destination, so that a byte too few or too many shows.
    noise: [Vec<u8>; 2],
}

/// Runs of `2^run_shift` equal bytes, and their opposites.
pub(super) fn pattern(bytes: usize, run_shift: u32) -> [Vec<u8>; 2] {
    [0, 0xff].map(|flip| {
        (0..bytes as u32).map(|i| ((i >> run_shift).wrapping_mul(0x9e37_79b1) >> 24) as u8 ^ flip).collect()
    })
}

impl<'a> Probe<'a> {
    pub fn new(fleet: &'a Fleet) -> Self {
        let (modules, carriers, areas, runners) = Default::default();
        Self { fleet, modules, carriers, areas, runners, noise: pattern(AREA_BYTES, 0) }
    }

    /// Those that the device has, and that the user's settings may send a copy to.
    pub fn engines(&self, device: usize) -> Vec<Engine> {
        let (has, settings) =
            (|engine| !self.fleet.devices[device].gpu.queues(engine).is_empty(), &self.fleet.settings);
        let is_needed = |engine| {
            settings.forced_engine().is_none_or(|forced| forced == engine || !has(forced))
                || (engine == Engine::Compute && settings.strategy == Some(Strategy::Kernel))
                || !self.fleet.devices[device].gpu.compute_copies_reach(u64::MAX)
        };
        [Engine::Copy, Engine::Compute].into_iter().filter(|&engine| has(engine) && is_needed(engine)).collect()
    }

    /// The 1D copy that fills the device's memory or, with `DeviceToHost`, reads it.
    pub fn carrier(&self, executor: usize, direction: Direction) -> Method {
        let passed =
            self.fleet.devices[executor].passed(direction).iter().next().map_or(Engine::Compute, |(engine, _)| engine);
        let engine =
            self.carriers.get(&executor).map_or(passed, |both| both[usize::from(direction == Direction::DeviceToHost)]);
        Method { executor, copy_queue: 0, engine, strategy: Strategy::Plain }
    }

    /// So much memory on a device, and so much pinned memory.
    pub fn new_areas(&self, index: usize, device_bytes: usize, host_bytes: usize) -> Result<[Area; 2]> {
        let owner = &self.fleet.devices[index];
        let area = |memory: ze::Result<ze::Allocation>, place| {
            let memory = Lease::alone(memory.map_err(|failure| owner.blame(failure))?);
            // The id only has to tell this probe's allocations apart.
            Ok::<_, Error>(Area {
                location: Location { id: memory.pointer() as u64, ..Location::at(memory.pointer(), place) },
                memory,
            })
        };
        let on_device =
            area(ze::Allocation::device(&owner.context, owner.gpu.raw, device_bytes, 64), Place::Device(index))?;
        Ok([on_device, area(ze::Allocation::host(&owner.context, host_bytes, 64), Place::Pinned)?])
    }

    pub fn allocate(&mut self, index: usize) -> Result<()> {
        self.new_areas(index, DEVICE_BYTES, 2 * AREA_BYTES).map(|areas| drop(self.areas.insert(index, areas)))
    }

    /// The area with this index at one end, and its twin on the host.
    fn area(&self, end: End, index: usize) -> [Area; 2] {
        let (End::Device(owner) | End::Host(owner)) = end;
        [usize::from(matches!(end, End::Host(_))), 1]
            .map(|kind| self.areas[&owner][kind].clone().skip(index * AREA_BYTES))
    }

    /// Puts the bytes into an area, and returns the event of their upload.
    fn fill(&mut self, end: End, index: usize, bytes: &[u8], by_kernel: bool) -> Result<Option<Event>> {
        let [area, mut twin] = self.area(end, index);
        // SAFETY: every earlier copy has been waited for.
        unsafe { twin.bytes(AREA_BYTES) }.copy_from_slice(bytes);
        let End::Device(owner) = end else { return Ok(None) };
        let has_kernel = self.fleet.devices[owner].module.get().is_some();
        let method =
            if by_kernel && has_kernel { Method::kernel(owner) } else { self.carrier(owner, Direction::HostToDevice) };
        self.copy(method, [twin, area], WHOLE[0].boxes, None).map(Some)
    }

    pub fn try_out(&mut self, method: Method, [source, dest]: [End; 2], samples: &[Sample]) -> Result<()> {
        let is_compressible = samples[0].is_compressible;
        let [bytes, mut expected] = if is_compressible { pattern(AREA_BYTES, 12) } else { self.noise.clone() };
        let uploads = [self.fill(source, 0, &bytes, is_compressible)?, self.fill(dest, 1, &expected, false)?];
        // Peers must also see each other's events, so the copy is given one of the other device's, which has ended.
        let foreign = uploads.iter().flatten().find(|upload| upload.timeline().device.index != method.executor);
        let ([from, _], [to, mut twin]) = (self.area(source, 0), self.area(dest, 1));
        for &Sample { boxes, source_shift, .. } in samples {
            self.copy(method, [from.clone().skip(source_shift), to.clone()], boxes, foreign)?;
            // Worked out from the boxes, not from the plan, so that the plan is tried too.
            for Box3 { min, max } in boxes {
                for row in (min[0]..max[0]).flat_map(|z| (min[1]..max[1]).map(move |y| (z * AREA[1] + y) * AREA[2])) {
                    let run = (row + min[2]) as usize..(row + max[2]) as usize;
                    expected[run.clone()].copy_from_slice(&bytes[source_shift..][run]);
                }
            }
        }
        if let End::Device(owner) = dest {
            self.copy(self.carrier(owner, Direction::DeviceToHost), [to.clone(), twin.clone()], WHOLE[0].boxes, None)?;
        }
        let direction = Ends { source: from.location, dest: to.location }.direction();
        // SAFETY: as in `fill`.
        compare(unsafe { twin.bytes(AREA_BYTES) }, &expected, direction, method)
    }

    /// Copies boxes of a test area, and waits for the end.
    fn copy(&mut self, method: Method, ends: [Area; 2], boxes: &[Box3], ended: Option<&Event>) -> Result<Event> {
        let layout = Layout::Strided(Box3::sized(AREA));
        let request = Request { source_layout: layout, dest_layout: layout, boxes, element_size: 1 };
        // SAFETY: the request lies within a test area.
        let event = unsafe { self.submit(method, ends, &request, ended) }?;
        self.wait(method, &event).map(|()| event)
    }

    /// # Safety
    /// The request lies within both areas.
    pub unsafe fn submit(
        &mut self,
        method: Method,
        [source, dest]: [Area; 2],
        request: &Request,
        ended: Option<&Event>,
    ) -> Result<Event> {
        let (plan, ends) = (request.check()?, Ends { source: source.location, dest: dest.location });
        let transfer = Transfer {
            waits: Waits { events: ended.map_or(&[], std::slice::from_ref), natives: &[], even_if_ended: true },
            keeps: &[source.memory, dest.memory],
            ..Transfer::new(&plan, ends, Timestamp::now())
        };
        // SAFETY: the caller's promise, and the step keeps both allocations.
        let submitted =
            unsafe { self.runner(method).run(&transfer, &Decision::forced(method.engine, method.strategy).into()) }?;
        Ok(submitted
            .ok_or_else(|| Error::new(ErrorKind::OutOfMemory, "there is no pinned memory for the kernel's table"))?
            .0)
    }

    pub fn wait(&mut self, method: Method, event: &Event) -> Result<()> {
        let outcome = event.wait_for(self.fleet.settings.timeout);
        if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Timeout) {
            self.runner(method).own().count_as_blocking(method.engine);
        }
        outcome
    }

    fn runner(&mut self, Method { executor, copy_queue, .. }: Method) -> &mut Runner {
        self.runners.entry((executor, copy_queue)).or_insert_with(|| {
            let Fleet { devices, depots, options, .. } = self.fleet;
            let options = Options { event_growth: 4, observer: Observer::default(), ..options.clone() };
            let mut channel = Channel::new(&devices[executor], &devices[executor].context, true, &options);
            (channel.module, channel.lists.copy_queue) = (self.modules.get(&executor).cloned(), Some(copy_queue));
            Runner::new(channel, devices, depots, &options)
        })
    }
}

pub(super) fn compare(
    actual: &[u8],
    expected: &[u8],
    direction: Direction,
    Method { engine, strategy, .. }: Method,
) -> Result<()> {
    if actual == expected {
        return Ok(());
    }
    let wrong = actual.iter().zip(expected).filter(|(actual, expected)| actual != expected).count();
    let [direction, strategy, engine] = [direction.name(), strategy.name(), engine.name()];
    let what =
        format!("a {direction} {strategy} copy of a test pattern on the {engine} engine left {wrong} wrong bytes");
    Err(Error::new(ErrorKind::Driver, what))
}

impl Drop for Probe<'_> {
    fn drop(&mut self) {
        let channels = std::mem::take(&mut self.runners).into_values().flat_map(Runner::into_channels);
        channels.for_each(|channel| self.fleet.parking.close_now(channel));
    }
}

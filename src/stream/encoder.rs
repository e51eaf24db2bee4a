//! Turns a job into commands: chooses the strategy, and falls back where it must.

use super::{Batch, Job, PeerMemory};
use crate::event::Pending;
use crate::kernel::CopyKernel;
use crate::plan::{Command, Commands, Facts, RegionLimits, Strategy, choose};
use crate::{Direction, Engine, Fallback, Result, ze};
use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::Arc;

/// How many peer allocations a stream remembers to have reached.
const REMEMBERED_IMPORTS: usize = 64;

#[derive(Debug)]
pub(super) struct Encoder {
    kernel: Option<CopyKernel>,
    engine: Engine,
    bytewise_regions: bool,
    context: Arc<ze::Context>,
    imported: VecDeque<[Option<PeerMemory>; 2]>,
}

impl Encoder {
    pub fn new(kernel: Option<CopyKernel>, engine: Engine, bytewise_regions: bool, context: Arc<ze::Context>) -> Self {
        Self { kernel, engine, bytewise_regions, context, imported: VecDeque::with_capacity(REMEMBERED_IMPORTS) }
    }

    pub fn has_kernel(&self) -> bool {
        self.kernel.is_some()
    }

    fn facts(&self, job: &Job) -> Facts {
        Facts {
            shape: job.plan.shape(),
            forced: job.forced,
            driver_memory: job.route.driver_memory,
            kernel: self.has_kernel(),
            host_link: matches!(job.route.direction, Direction::HostToDevice | Direction::DeviceToHost),
            bytewise_regions: self.bytewise_regions,
        }
    }

    /// The strategy that [`Self::encode`] tries first.
    pub fn strategy(&self, job: &Job) -> Strategy {
        choose(self.facts(job))
    }

    /// Appends the commands of the request with this `number` on `lane`. Returns the strategy that it took in the end.
    ///
    /// # Safety
    /// The job's memory, the encoder and all that the batch names stay alive until what was accepted is done.
    pub unsafe fn encode(
        &mut self,
        job: &Job,
        batch: &mut Batch,
        lane: &Pending,
        number: u64,
    ) -> Result<(Strategy, Option<Fallback>)> {
        let blame = |failure| lane.device.blame(failure);
        let facts = self.facts(job);
        let (mut strategy, mut fallback) = (choose(facts), self.fallback(facts));
        if strategy == Strategy::Kernel {
            // SAFETY: the caller's promise.
            unsafe { self.import_peer_memory(job, batch) }.map_err(blame)?;
            let kernel = self.kernel.as_mut().expect("the strategy is chosen only where there is a kernel");
            if let Some((kernel, groups)) = kernel.prepare(job.plan, [job.source, job.dest], lane, number)? {
                // SAFETY: the caller's promise, and the plan's entries stay within its spans.
                unsafe { batch.run([()], false, |list, (), order| list.launch(kernel, groups, order)) }
                    .map_err(blame)?;
                return Ok((strategy, fallback));
            }
            (strategy, fallback) = (choose(Facts { kernel: false, ..facts }), Some(Fallback::NoTableMemory));
        }
        // SAFETY: the caller's promise, and the plan's commands stay within its spans.
        let copy = |list: &mut ze::List, command, order: ze::Order| unsafe {
            list.copy(job.source, job.dest, &command, order)
        };
        if let Some(command) = Command::for_single_run(job.plan) {
            // SAFETY: the caller's promise.
            return unsafe { batch.run([command], job.touches_host(), copy) }
                .map(|()| (strategy, fallback))
                .map_err(blame);
        }
        let limits = match (strategy, self.engine) {
            (Strategy::Region, Engine::Compute) => RegionLimits::compute_engine(self.depths(job).map_err(blame)?),
            (Strategy::Region, Engine::Copy) => RegionLimits::copy_engine(self.depths(job).map_err(blame)?),
            _ => RegionLimits::NONE,
        };
        let earlier = batch.commands;
        let commands = job.plan.blocks().flat_map(|block| Commands::new(block, &limits));
        // SAFETY: the caller's promise.
        unsafe { batch.run(commands, job.touches_host(), copy) }.map_err(blame)?;
        let split = strategy == Strategy::Region && batch.commands - earlier > facts.shape.blocks;
        Ok((strategy, fallback.filter(|_| !split).or(split.then_some(Fallback::DriverLimit))))
    }

    fn fallback(&self, facts: Facts) -> Option<Fallback> {
        if choose(Facts { driver_memory: true, ..facts }) != choose(facts) {
            Some(Fallback::OrdinaryMemory)
        } else if self.engine == Engine::Compute && choose(Facts { kernel: true, ..facts }) != choose(facts) {
            Some(Fallback::NoKernel)
        } else {
            None
        }
    }

    /// Intel's driver maps a peer's allocation at its first use. If that fails for a kernel's argument it says nothing,
    /// and the kernel gets an unmapped address. A native copy does report it, so one byte goes that way first.
    ///
    /// # Safety
    /// As for [`Self::encode`].
    unsafe fn import_peer_memory(&mut self, job: &Job, batch: &mut Batch) -> ze::Result<()> {
        if job.route.peers == [None; 2] || self.imported.contains(&job.route.peers) {
            return Ok(());
        }
        let Some(block) = job.plan.blocks().next() else { return Ok(()) };
        let first_byte = Command::Plain { source: block.source.offset, dest: block.dest.offset, bytes: 1 };
        // SAFETY: the caller's promise; the byte is one of the request's.
        unsafe { batch.lead_with(|list, order| list.copy(job.source, job.dest, &first_byte, order)) }?;
        self.imported.truncate(REMEMBERED_IMPORTS - 1);
        self.imported.push_front(job.route.peers);
        Ok(())
    }

    fn depths(&self, job: &Job) -> ze::Result<[u64; 2]> {
        let depth = |base: *const c_void, first_byte: u64| {
            let allocation = self.context.allocation_around(base.wrapping_byte_add(first_byte as usize))?;
            Ok((base as u64).saturating_sub(allocation.start))
        };
        Ok([depth(job.source, job.plan.source_span().start)?, depth(job.dest, job.plan.dest_span().start)?])
    }
}

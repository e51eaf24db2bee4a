//! Moves ordinary host memory through pinned buffers, in pieces, so that the CPU packs one while the device moves another.
//!
//! The library has no thread, so the CPU works inside the call, and only once the request's turn has come. No wait is
//! longer than a few times what rows would take. After that the rest goes by rows, which need no one to wait.

use super::draft::Target;
use super::run::{copies, if_there_is_room};
use super::{Job, Runner};
use crate::base::error::Result;
use crate::base::words::{Strategy, Summary, Way};
use crate::plan::trace::Place;
use crate::plan::{Block, Cutter, Decision, Plan, RegionLimits, split_at_staging};
use crate::queue::{Event, Held, Mark};
use crate::ze;
use std::collections::VecDeque;
use std::ffi::c_void;
use std::time::{Duration, Instant};

const BUFFERS: usize = 4;
const LARGEST_PIECE: u64 = 512 << 10;
const SMALLEST_PIECE: u64 = 64 << 10;

/// How many times what rows would take the CPU waits for the device.
const PATIENCE_IN_ROWS: f64 = 10.0;

/// A lane's pinned buffers, and its lists for one piece's blocks.
#[derive(Debug)]
pub(super) struct Staging {
    memory: ze::Allocation,
    on_cpu: [Vec<Block>; BUFFERS],
    on_device: Vec<Block>,
    /// The ends of the pieces that the device has been given and not been seen to pass, oldest first.
    ends: VecDeque<Mark>,
}

/// # Safety
/// The block lies within host memory at both pointers, and does not overlap itself.
unsafe fn copy_on_cpu(block: &Block, source: *const c_void, dest: *const c_void) {
    let each_run = |width: u64| {
        for slice in 0..block.slices {
            for row in 0..block.rows {
                let [from, to] = [(source, block.source), (dest, block.dest)]
                    .map(|(base, side)| base.wrapping_byte_add(side.offset_of(slice, row, 0) as usize));
                // SAFETY: the caller's promise.
                unsafe { std::ptr::copy_nonoverlapping(from.cast::<u8>(), to.cast_mut().cast(), width as usize) };
            }
        }
    };
    // A known width is one move, and an unknown one a call.
    match block.width {
        1 => each_run(1),
        2 => each_run(2),
        4 => each_run(4),
        8 => each_run(8),
        16 => each_run(16),
        width => each_run(width),
    }
}

impl Runner {
    /// Returns whether it has appended the request, as [`Runner::copy`] does.
    ///
    /// # Safety
    /// As for [`Self::run`].
    pub(super) unsafe fn stage(
        &mut self,
        job: &Job,
        decision: &Decision,
        target: Target,
        event: &Event,
        summary: &mut Summary,
    ) -> Result<bool> {
        let rows_us = job.plan.shape().runs as f64 * target.device.costs.ordinary_run_us;
        let patience = Duration::try_from_secs_f64(PATIENCE_IN_ROWS * rows_us * 1e-6)
            .map_or(self.timeout, |time| time.min(self.timeout));
        let mut cutter = Cutter::new(job.plan.blocks());
        // SAFETY: the caller's promise; the CPU touches the memory only after all that the request follows has ended.
        unsafe {
            if !self.await_turn(job, patience)? {
                (summary.way, summary.strategy) = (Way::Direct, Strategy::Rows);
            } else if !job.route.places.iter().any(|place| matches!(place, Place::Device(_))) {
                job.plan.blocks().for_each(|block| copy_on_cpu(&block, job.bases[0], job.bases[1]));
                return self.end_on_host(event, target);
            } else {
                let Some(mut staging) = self.take_staging()? else { return Ok(false) };
                let moved = self.move_pieces(&mut staging, job, decision, target, &mut cutter, patience);
                self.draft.held.extend(staging.ends.drain(..).map(Held::Mark));
                self.staging = Some(staging);
                if moved? {
                    return self.end_on_host(event, target);
                }
            }
            let rest = copies(cutter.rest(), RegionLimits::NONE);
            self.draft
                .append(&mut self.lists, &mut self.events, Target { guarded: true, ..target }, rest)
                .map(|()| true)
        }
    }

    /// Says whether all that the request waits for has ended in time. If so, the device need not wait for it.
    ///
    /// # Safety
    /// The job's native events are live.
    unsafe fn await_turn(&mut self, job: &Job, patience: Duration) -> Result<bool> {
        let start = Instant::now();
        let left = || patience.saturating_sub(start.elapsed());
        for held in &self.draft.held {
            let Held::Awaited(event) = held else { continue };
            match event.poll_for(left()) {
                Ok(true) => {}
                // The lane's earlier request only gives the order, and the device can still wait for it.
                Err(_) if event.signal().timeline.id == self.timeline.id => {
                    return self.timeline.can_move().map(|()| false);
                }
                outcome => return outcome,
            }
        }
        for &native in job.after_native {
            // SAFETY: the caller's promise.
            let signalled = unsafe { ze::Event::wait_for_foreign(native, left().as_nanos() as u64) };
            if !signalled.map_err(|failure| self.timeline.device.blame(failure))? {
                return Ok(false);
            }
        }
        self.draft.begin();
        Ok(true)
    }

    fn end_on_host(&mut self, event: &Event, target: Target) -> Result<bool> {
        if event.signal().native.signal().map_err(|failure| target.device.blame(failure))? {
            self.draft.reached = Some(target.end);
            return Ok(true);
        }
        let target = Target { timed: false, ..target };
        // SAFETY: a barrier touches no memory, and the timeline holds its events.
        unsafe { self.draft.append(&mut self.lists, &mut self.events, target, []) }.map(|()| true)
    }

    fn take_staging(&mut self) -> Result<Option<Staging>> {
        if self.staging.is_some() {
            return Ok(self.staging.take());
        }
        let memory = if_there_is_room(
            &self.timeline.device,
            ze::Allocation::host(&self.context, BUFFERS * LARGEST_PIECE as usize, 4096),
        )?;
        Ok(memory.map(|memory| Staging {
            memory,
            on_cpu: Default::default(),
            on_device: Vec::new(),
            ends: VecDeque::new(),
        }))
    }

    /// Leaves `cutter` at the first piece that has not been dealt with, and says whether the request has ended.
    ///
    /// # Safety
    /// As for [`Self::run`], and the request's turn has come.
    unsafe fn move_pieces<I: Iterator<Item = Block> + Clone>(
        &mut self,
        staging: &mut Staging,
        job: &Job,
        decision: &Decision,
        target: Target,
        cutter: &mut Cutter<I>,
        patience: Duration,
    ) -> Result<bool> {
        let uploads = job.route.places[0] == Place::Ordinary;
        let size = (job.plan.shape().bytes / BUFFERS as u64).clamp(SMALLEST_PIECE, LARGEST_PIECE);
        let memory = staging.memory.pointer().cast_const();
        let buffer = |piece: usize| memory.wrapping_byte_add(piece % BUFFERS * LARGEST_PIECE as usize);
        let mut starts: [_; BUFFERS] = std::array::from_fn(|_| cutter.clone());
        let (mut given, mut passed) = (0, 0);
        loop {
            if !cutter.is_done() && given - passed < BUFFERS {
                starts[given % BUFFERS] = cutter.clone();
                staging.list_piece(given % BUFFERS, cutter.piece(size), uploads);
                let mut bases = job.bases;
                bases[usize::from(!uploads)] = buffer(given);
                // SAFETY: the caller's promise; the piece fits the buffer, which the device has passed.
                let appended = unsafe {
                    staging.on_cpu[given % BUFFERS]
                        .iter()
                        .filter(|_| uploads)
                        .for_each(|block| copy_on_cpu(block, job.bases[0], buffer(given)));
                    self.give_piece(staging, job, decision, Target { bases, ..target })
                };
                if !appended? {
                    *cutter = starts[if uploads { given } else { passed } % BUFFERS].clone();
                    return Ok(false);
                }
                given += 1;
            } else if passed == given || (uploads && cutter.is_done()) {
                return Ok(!uploads);
            } else {
                let end = &staging.ends[usize::from(passed > 0)];
                if !end.wait(patience.as_nanos() as u64).map_err(|failure| target.device.blame(failure))? {
                    if !uploads {
                        *cutter = starts[passed % BUFFERS].clone();
                    }
                    return Ok(false);
                }
                // This piece has waited for the end before it, so that is free now.
                staging.ends.drain(..usize::from(passed > 0));
                // SAFETY: the caller's promise; the device has written the buffer.
                staging.on_cpu[passed % BUFFERS]
                    .iter()
                    .filter(|_| !uploads)
                    .for_each(|block| unsafe { copy_on_cpu(block, buffer(passed), job.bases[1]) });
                passed += 1;
            }
        }
    }

    /// # Safety
    /// As for [`Self::run`], with the target's pointers.
    unsafe fn give_piece(
        &mut self,
        staging: &mut Staging,
        job: &Job,
        decision: &Decision,
        target: Target,
    ) -> Result<bool> {
        let end = self.events.take_mark(false)?;
        let target = Target { end: end.raw(), ..target };
        staging.ends.push_back(end);
        let piece = Job { plan: &Plan::of_blocks(&staging.on_device), route: job.route.staged(), ..*job };
        // SAFETY: the caller's promise.
        let appended = unsafe { self.copy(&piece, decision.strategy, decision.engine, target) }?;
        staging.ends.truncate(staging.ends.len() - usize::from(!appended));
        Ok(appended)
    }
}

impl Staging {
    fn list_piece(&mut self, buffer: usize, blocks: impl Iterator<Item = Block>, uploads: bool) {
        self.on_cpu[buffer].clear();
        self.on_device.clear();
        for [into_buffer, out_of_it] in split_at_staging(blocks) {
            let (on_cpu, on_device) = if uploads { (into_buffer, out_of_it) } else { (out_of_it, into_buffer) };
            self.on_cpu[buffer].push(on_cpu);
            match self.on_device.last_mut() {
                Some(last) if last.is_continued_by(&on_device) => {
                    *last = Block::contiguous(last.source.offset, last.dest.offset, last.width + on_device.width)
                }
                _ => self.on_device.push(on_device),
            }
        }
    }
}

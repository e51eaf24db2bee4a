//! Moves pageable memory through pinned buffers, in pieces, so that the CPU packs one while the device moves another.
//!
//! The library has no thread, so the CPU works inside the call, and only once the request's turn has come.

use super::steps::Leg;
use super::submission::Submission;
use super::transfer::Location;
use crate::base::clock::wait_until;
use crate::base::error::Result;
use crate::base::sides::Sides;
use crate::base::words::Strategy;
use crate::kernel::{copy_on_cpu, no_table_memory};
use crate::plan::trace::Place;
use crate::plan::{Block, Cutter, Plan, split_at_staging};
use crate::queue::Event;
use crate::ze;
use std::ffi::c_void;
use std::sync::Arc;
use std::time::Duration;

const BUFFERS: usize = 4;
const LARGEST_PIECE: usize = 512 << 10;
const SMALLEST_PIECE: usize = 64 << 10;
pub(super) const STAGING_BYTES: usize = BUFFERS * LARGEST_PIECE;

/// A lane's pinned buffers, and its lists for one piece's blocks.
#[derive(Debug)]
pub(super) struct Buffers {
    memory: Arc<ze::Allocation>,
    /// By buffer, what the CPU copies into it or out of it.
    on_cpu: [Vec<Block>; BUFFERS],
    on_device: Vec<Block>,
}

impl Buffers {
    /// The memory has [`STAGING_BYTES`].
    pub fn new(memory: ze::Allocation) -> Self {
        Self { memory: Arc::new(memory), on_cpu: Default::default(), on_device: Vec::new() }
    }

    fn address(&self, buffer: usize) -> *const c_void {
        self.memory.pointer().wrapping_byte_add(buffer * LARGEST_PIECE)
    }
}

/// How far a request between pageable memory and a device has come.
pub(super) struct Pipeline<'a, I> {
    buffers: &'a mut Buffers,
    /// The whole request, as the device's side of it is to be copied.
    whole: Leg<'a>,
    /// At the first piece that the device has not been given.
    cutter: Cutter<I>,
    /// By buffer, the piece that the device has been given there: where it starts, and its event.
    in_flight: [Option<(Cutter<I>, Event)>; BUFFERS],
    given: usize,
    /// The pieces that the device has finished, and the CPU too.
    finished: usize,
}

impl<'a, I: Iterator<Item = Block> + Clone> Pipeline<'a, I> {
    pub fn new(buffers: &'a mut Buffers, whole: Leg<'a>, blocks: I) -> Self {
        Self { buffers, whole, cutter: Cutter::new(blocks), in_flight: Default::default(), given: 0, finished: 0 }
    }

    fn is_upload(&self) -> bool {
        self.whole.route.source.is_pageable()
    }

    /// Gives the request's event once the CPU has done its part, or `None` if a piece takes longer than `patience`.
    /// It can then be called again.
    ///
    /// # Safety
    /// As for [`Submission::append_leg`], and all that the request follows has ended.
    pub unsafe fn run(&mut self, submission: &mut Submission, patience: Duration) -> Result<Option<Event>> {
        loop {
            if !self.cutter.is_done() && self.given < self.finished + BUFFERS {
                // SAFETY: the caller's promise.
                let event = unsafe { self.give_piece(submission) }?;
                if self.is_upload() && self.cutter.is_done() {
                    return Ok(Some(event));
                }
                continue;
            }
            let buffer = self.finished % BUFFERS;
            let (_, event) = self.in_flight[buffer].as_ref().expect("a piece is unfinished");
            if !wait_until(patience, || event.poll())? {
                return Ok(None);
            }
            if !self.is_upload() {
                let bases = Sides { source: self.buffers.address(buffer), dest: self.whole.route.dest.base };
                // SAFETY: the caller's promise, and the device has filled the buffer.
                unsafe { copy_on_cpu(self.buffers.on_cpu[buffer].iter().copied(), bases) };
            }
            self.finished += 1;
            if self.cutter.is_done() && self.finished == self.given {
                return Ok(Some(event.clone()));
            }
        }
    }

    /// # Safety
    /// As for [`Self::run`].
    unsafe fn give_piece(&mut self, submission: &mut Submission) -> Result<Event> {
        let (buffer, start, is_upload) = (self.given % BUFFERS, self.cutter.clone(), self.is_upload());
        let size = (self.whole.plan.shape().bytes as usize / BUFFERS).clamp(SMALLEST_PIECE, LARGEST_PIECE);
        let Buffers { on_cpu, on_device, .. } = &mut *self.buffers;
        split_at_staging(self.cutter.piece(size as u64), is_upload, &mut on_cpu[buffer], on_device);
        let (pinned, mut route) = (Location::at(self.buffers.address(buffer), Place::Pinned), self.whole.route);
        if is_upload {
            let bases = Sides { source: route.source.base, dest: pinned.base };
            // SAFETY: the caller's promise; the piece fits the buffer, whose last piece is finished.
            unsafe { copy_on_cpu(self.buffers.on_cpu[buffer].iter().copied(), bases) };
            route.source = pinned;
        } else {
            route.dest = pinned;
        }
        let plan = &Plan::of_blocks(&self.buffers.on_device);
        let (needs_flush, keeps) =
            (self.whole.needs_flush && self.given == 0, std::slice::from_ref(&self.buffers.memory));
        let mut leg = Leg { plan, route, needs_flush, keeps, ..self.whole };
        if leg.strategy == Strategy::Kernel {
            leg.table = submission.channels.own.reserve_table(plan)?.ok_or_else(no_table_memory)?;
        }
        // SAFETY: the caller's promise, and the step holds the buffers.
        let event = unsafe { submission.append_leg(&leg, self.cutter.is_done(), Vec::new()) }?;
        self.in_flight[buffer] = Some((start, event.clone()));
        self.given += 1;
        Ok(event)
    }

    /// What would still have to be copied if the CPU did no more.
    pub fn rest(&self) -> impl Iterator<Item = Block> + use<I> {
        match &self.in_flight[self.finished % BUFFERS] {
            Some((start, _)) if !self.is_upload() => start.clone().rest(),
            _ => self.cutter.clone().rest(),
        }
    }
}

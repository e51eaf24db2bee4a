//! Copies through pinned buffers, in pieces, so that one piece is packed while another is unpacked. A side in a
//! device's memory is copied by that device, and a side on the host by the CPU.
//!
//! The library has no thread for this, so the call waits for the request's turn, and then for each buffer.

use super::depot::{Depot, Piece, PieceId, SIZES};
use super::steps::Leg;
use super::submission::Submission;
use super::transfer::{Choice, Ends, Location, Transfer};
use crate::base::clock::wait_until;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::pool::Lease;
use crate::base::sides::Sides;
use crate::base::words::Engine;
use crate::kernel::{Stores, copy_on_cpu};
use crate::plan::trace::Place;
use crate::plan::{Block, Cutter, Decision, Family, Plan};
use crate::queue::{Device, Event};
use crate::ze;
use std::sync::Arc;
use std::time::Duration;

const PIECES_IN_FLIGHT: usize = 4;

/// A busy device's copy engine may be waiting for a kernel, and the caller has other lanes to serve.
const BUSY_SOURCE_PATIENCE: Duration = Duration::from_millis(1);

/// The blocks of the pieces in flight: into each one's buffer, and out of it. A lane keeps the vectors.
pub(super) type Blocks = [Sides<Vec<Block>>; PIECES_IN_FLIGHT];

pub(super) struct Pipeline<'a, 'b> {
    pub submission: &'a mut Submission<'b>,
    pub devices: &'a [Arc<Device>],
    pub depots: &'a [Depot],
    /// All of the request, on the lane's own channel.
    pub whole: Leg<'a>,
    pub choice: &'a Choice,
}

impl<'a> Pipeline<'a, '_> {
    /// Gives the request's event, or `None` if its first piece lacks the memory for a table.
    ///
    /// # Safety
    /// As for [`Submission::append`], for the whole request.
    pub unsafe fn run(&mut self, blocks: &mut Blocks) -> Result<Option<Event>> {
        let Leg { plan, ends, .. } = self.whole;
        self.await_turn()?;
        if ends.source.is_on_host() && ends.dest.is_on_host() {
            // SAFETY: the caller's promise.
            unsafe { copy_on_cpu(plan.blocks(), ends.map(|side| side.base), self.stores()) };
            return self.barrier(self.choice.whole.engine, None, true).map(Some);
        }

        let (bytes, halves) = (plan.shape().bytes, Sides { source: plan.packing(), dest: plan.unpacking() });
        let mut cutters = halves.map(|half| Cutter::new(half.blocks()));
        // Between two GPUs, a halo takes no more commands than it must. The CPU is slower, so it overlaps sooner.
        let pieces_wanted = if ends.any(Location::is_on_host) { PIECES_IN_FLIGHT as u64 } else { 0 };
        let size = *SIZES[1..].iter().rfind(|&&size| size * pieces_wanted <= bytes).unwrap_or(&SIZES[1]);
        let count = bytes.div_ceil(size) as usize;
        let ends_on_own = ends.dest.device().or(ends.source.device()) == Some(self.whole.device.index);
        let (mut in_flight, mut last): ([Option<Piece>; PIECES_IN_FLIGHT], _) = (Default::default(), None);
        for index in 0..count {
            let (slot, start) = (index % PIECES_IN_FLIGHT, index as u64 * size);
            // SAFETY: the caller's promise, and the slot has that piece's blocks.
            unsafe { self.finish(in_flight[slot].take(), &blocks[slot].dest) }?;
            let Sides { source, dest } = &mut blocks[slot];
            cutters.source.next_piece(size, source).and(cutters.dest.next_piece(size, dest))?;
            source.iter_mut().for_each(|block| block.dest.offset -= start);
            dest.iter_mut().for_each(|block| block.source.offset -= start);
            let (plans, ends_request) =
                (Sides { source: &source[..], dest }.map(Plan::of_blocks), ends_on_own && index + 1 == count);
            // SAFETY: the caller's promise, and the blocks are those of one piece.
            match unsafe { self.start(index, &plans, last.take(), ends_request) }? {
                Some(piece) => last = Some(in_flight[slot].insert(piece).event.clone()),
                None if index == 0 => return Ok(None),
                None => {
                    return Err(Error::new(ErrorKind::OutOfMemory, "there is no pinned memory for the kernel's table"));
                }
            }
        }
        for slot in
            (count..count + PIECES_IN_FLIGHT).map(|index| index % PIECES_IN_FLIGHT).filter(|_| ends.dest.is_on_host())
        {
            // SAFETY: as above.
            unsafe { self.finish(in_flight[slot].take(), &blocks[slot].dest) }?;
        }
        if ends_on_own { Ok(last) } else { self.barrier(self.choice.whole.engine, last, true).map(Some) }
    }

    /// Packs a piece into a buffer and, unless that is for the CPU, has it unpacked. `before` ends the piece before it.
    ///
    /// # Safety
    /// As for [`Self::run`]. The plans fit one buffer.
    unsafe fn start(
        &mut self,
        index: usize,
        plans: &Sides<Plan>,
        before: Option<Event>,
        ends_request: bool,
    ) -> Result<Option<Piece>> {
        let (ends, devices, id) = (self.whole.ends, self.devices, self.piece_id(index));
        let owner = ends.source.device().or(ends.dest.device()).expect("the CPU copies between two host sides");
        let is_between_devices = !ends.any(Location::is_on_host);
        let place = (is_between_devices && id.share_id != 0).then(|| self.depots[owner].download(id));
        let shared = place.as_ref().and_then(|place| place.as_ref()).map(|(_, piece)| piece.clone());
        let buffer = match &shared {
            Some(piece) => piece.buffer.clone(),
            None => self.depots[owner].take(&devices[owner], plans.source.shape().bytes, id.share_id)?,
        };
        let Sides { source: download, dest: upload } = self.legs(index, plans, &buffer);
        let (first, last) = (download.filter(|_| is_between_devices && shared.is_none()), upload.or(download));
        let last = last.expect("a side is on a device");
        if !self.submission.reserve(first.iter().chain([&last]), ends_request)? {
            return Ok(None);
        }
        // SAFETY: the caller's promise. No step writes the buffer but this piece's first, and all that use it keep it.
        let event = unsafe {
            if ends.source.is_on_host() {
                let bases = Sides { source: ends.source.base, dest: buffer.pointer() };
                copy_on_cpu(plans.source.blocks(), bases, self.stores());
            }
            let downloaded = first.map(|first| self.submission.append(&first, [None, None], false)).transpose()?;
            if let Some((mut place, event)) = place.zip(downloaded.clone()) {
                *place = Some((id, Piece { buffer: buffer.clone(), event }));
            }
            let downloaded = downloaded.or(shared.map(|piece| piece.event));
            downloaded.iter().try_for_each(|download| self.await_download(download, &last))?;
            self.submission.append(&last, [downloaded, before], ends_request)?
        };
        Ok(Some(Piece { buffer, event }))
    }

    /// Waits on the host, where the destination's engine should not.
    fn await_download(&self, download: &Event, upload: &Leg) -> Result<()> {
        let &Transfer { ends, compute_busy, other_compute_busy, needs_flush, .. } = self.submission.transfer;
        let is_busy =
            if ends.source.device() == Some(self.whole.device.index) { compute_busy } else { other_compute_busy };
        if is_busy && (needs_flush || self.choice.legs.source.is_some_and(|leg| leg.engine == Engine::Compute)) {
            return self.wait("a kernel on its source's device", || download.poll());
        }
        // With nothing to wait for, Intel's driver makes a short upload on the CPU, and the GPU gets no command at all.
        let is_short_run = upload.plan.shape().runs == 1 && upload.ends.may_be_copied_on_cpu(upload.plan);
        if is_short_run && upload.device.gpu.family != Family::Other {
            wait_until(if is_busy { BUSY_SOURCE_PATIENCE } else { self.submission.channels.options.timeout }, || {
                download.poll()
            })?;
        }
        Ok(())
    }

    fn stores(&self) -> Stores {
        Stores::for_request(self.whole.plan.shape().bytes)
    }

    fn piece_id(&self, index: usize) -> PieceId {
        let &Transfer { plan, ends, share_id, .. } = self.submission.transfer;
        let first_address = ends.source.base as u64 + plan.source_span().start;
        PieceId { share_id, index, first_address, bytes: plan.shape().bytes }
    }

    /// A piece's download and its upload, where a device makes them.
    fn legs<'l>(
        &self,
        index: usize,
        plans: &'l Sides<Plan>,
        buffer: &'l Lease<ze::Allocation>,
    ) -> Sides<Option<Leg<'l>>>
    where
        'a: 'l,
    {
        let (whole, ends, pinned) = (self.whole, self.whole.ends, Location::at(buffer.pointer(), Place::Pinned));
        let is_between_devices = !ends.any(Location::is_on_host);
        // Each piece may be the first that this request downloads, if it has shared the others.
        let (needs_flush, keeps) =
            (whole.needs_flush && (index == 0 || is_between_devices), std::slice::from_ref(buffer));
        let leg = |side: Location, plan, ends, decision: Option<Decision>, is_awaited: bool| {
            let device = &*self.devices[side.device()?];
            // Another device can wait only for a helper's events.
            let on_helper = is_awaited || device.index != whole.device.index;
            Some(Leg { device, on_helper, plan, ends, decision: decision?, needs_flush, keeps })
        };
        Sides {
            source: leg(
                ends.source,
                &plans.source,
                Ends { dest: pinned, ..ends },
                self.choice.legs.source,
                is_between_devices,
            ),
            dest: leg(ends.dest, &plans.dest, Ends { source: pinned, ..ends }, self.choice.legs.dest, false),
        }
    }

    /// Waits until the devices are done with a piece, and unpacks it if that is for the CPU.
    ///
    /// # Safety
    /// As for [`Self::run`]. The blocks are those that unpack the piece.
    unsafe fn finish(&self, piece: Option<Piece>, unpacking: &[Block]) -> Result<()> {
        let Some(Piece { buffer, event }) = piece else { return Ok(()) };
        self.wait("one of its pieces", || event.poll())?;
        if self.whole.ends.dest.is_on_host() {
            let bases = Sides { source: buffer.pointer().cast_const(), dest: self.whole.ends.dest.base };
            // SAFETY: the caller's promise, and the device has filled the buffer.
            unsafe { copy_on_cpu(unpacking.iter().copied(), bases, self.stores()) };
        }
        Ok(())
    }

    /// A step on the lane's own channel that copies nothing.
    fn barrier(&mut self, engine: Engine, after: Option<Event>, ends_request: bool) -> Result<Event> {
        let leg =
            Leg { plan: &Plan::of_blocks(&[]), decision: Decision { engine, ..self.whole.decision }, ..self.whole };
        let leg = Leg { ends: leg.ends.map(|side| Location::at(side.base, Place::Pinned)), ..leg };
        self.submission.reserve([&leg], ends_request)?;
        // SAFETY: it touches no memory, and the caller of `run` vouches for the native events.
        unsafe { self.submission.append(&leg, [after, None], ends_request) }
    }

    /// Waits until all that the request follows has ended, so that no engine waits for it on another's behalf.
    fn await_turn(&mut self) -> Result<()> {
        let Transfer { waits, .. } = self.submission.transfer;
        let mut events = waits.events.iter();
        events.try_for_each(|event| self.wait("its turn", || event.poll().map_err(Error::first_cause)))?;
        // Another thread may be asking about a native event, so the GPU waits for those. And the CPU sees no cache.
        if !waits.natives.is_empty() || (self.whole.needs_flush && self.whole.ends.any(Location::is_on_host)) {
            let passed = self.barrier(Engine::Compute, None, false)?;
            return self.wait("its turn", || passed.poll());
        }
        let own = &self.submission.channels.own;
        self.wait("its turn", || Ok(own.catch_up().and_then(|()| own.timeline.last())?.is_none()))
    }

    /// A kernel may rightly run for hours, so this gives up only behind a command that is known to be stuck.
    fn wait(&self, what: &str, mut poll: impl FnMut() -> Result<bool>) -> Result<()> {
        let mut patience = self.submission.channels.options.timeout;
        while !wait_until(patience, &mut poll)? {
            self.submission.channels.options.roster.find_stuck_engines();
            // After a loss, the request may follow a chain of waits that leads to any device.
            let has_loss = self.devices.iter().any(|device| device.alive().is_err());
            let is_involved = |index| {
                has_loss || index == self.whole.device.index || self.whole.ends.any(|side| side.device() == Some(index))
            };
            if let Some(stuck) = self.devices.iter().find(|one| is_involved(one.index) && one.has_blocked_engine()) {
                let message = format!("gave up waiting for {what}, since an engine of {stuck} is stuck");
                return Err(Error::new(ErrorKind::Timeout, message));
            }
            log::warn!(
                "a copy on {} has waited over {patience:?} for {what}; its call blocks until then, so any event that it \
                 waits for must be signalled by another thread",
                self.whole.device
            );
            patience = patience.saturating_mul(10);
        }
        Ok(())
    }
}

//! Runs the steps of a relay: what they need, and the events that chain them.

use super::draft::{Operation, Target};
use super::run::{Import, if_there_is_room};
use super::{Job, Runner};
use crate::base::error::Result;
use crate::base::words::Engine;
use crate::kernel::CopyKernel;
use crate::plan::{Command, Decision, Part, schedule};
use crate::queue::{Held, Help};
use crate::ze;
use std::ffi::c_void;
use std::sync::Arc;

/// After the packed boxes, for the byte that tries the peer's mapping.
const SPARE_BYTES: usize = 2;

impl Runner {
    /// # Safety
    /// As for [`Self::run`].
    pub(super) unsafe fn relay(&mut self, job: &Job, decision: &Decision, here: Target) -> Result<bool> {
        let (peer, module) = job.helper.expect("a relay is chosen only where there is a helper");
        let Some(buffer) = self.relay_buffer(job.plan.shape().bytes as usize)? else { return Ok(false) };
        let pulls = job.route.peers(here.device)[0].is_some();
        let halves = [job.plan.half(true), job.plan.half(false)];
        let sizes = [0, 1].map(|half| CopyKernel::table_size(&halves[half], pulls == (half == 0)));
        let Some(mut tables) = self.tables.take(sizes[0] + sizes[1], &self.timeline, self.submitted)? else {
            return Ok(false);
        };
        let peer_list = self.lists.find(peer, Engine::Compute)?;
        self.kernel_on(peer, Some(module))?;
        let steps = schedule(decision, pulls, !self.draft.waits.is_empty());
        let before = (!steps[0].on_peer).then(|| self.events.take_mark(false)).transpose()?;
        let (started, ended) = (self.events.take_mark(false)?, self.events.take_mark(false)?);
        let ends = [before.as_ref().map(|mark| mark.raw()), Some(ended.raw()), Some(here.end)];
        let (start, tables) = (started.raw(), sizes.map(|size| tables.split(size)));
        let far = usize::from(!pulls);
        let address = job.bases[far] as usize + [job.plan.source_span(), job.plan.dest_span()][far].start as usize;
        let table = (tables[far].address(), sizes[far]);
        let place = self.draft.held.len();
        self.draft.held.push(Held::Help(Help {
            peer: peer.clone(),
            before,
            started,
            ended,
            launched: false,
            table,
            address,
        }));

        let (import, mut tables) =
            (Import::RelayBuffer { address: buffer as usize, by: peer.index }, tables.into_iter());
        for (step, end) in steps.iter().zip(ends.into_iter().flatten()) {
            let mut target = Target { end, ..here };
            // SAFETY: the caller vouches for its side, and the lane keeps the buffer, which holds the packed boxes.
            unsafe {
                if step.on_peer {
                    target = Target { device: peer, list: peer_list, ..target };
                    // The first byte goes within the buffer, since a native copy cannot be called off.
                    let spare = buffer.wrapping_byte_add(job.plan.shape().bytes as usize);
                    let first_byte =
                        self.is_new(import).then_some(Operation::Copy(Command::Plain { source: 0, dest: 1, bytes: 1 }));
                    let opening = Target { end: start, bases: [spare; 2], timed: false, ..target };
                    self.draft.append(&mut self.lists, &mut self.events, opening, first_byte)?;
                    self.remember(import);
                }
                let (half, bases) = match step.part {
                    Part::Pack => (&halves[0], [job.bases[0], buffer]),
                    Part::Unpack => (&halves[1], [buffer, job.bases[1]]),
                    Part::Whole | Part::Nothing => {
                        self.draft.append(&mut self.lists, &mut self.events, target, [])?;
                        continue;
                    }
                };
                let earlier = self.draft.commands;
                let outcome = self.launch(half, tables.next().unwrap_or_default(), None, Target { bases, ..target });
                if let (Held::Help(help), true) = (&mut self.draft.held[place], step.on_peer) {
                    help.launched = self.draft.commands > earlier;
                }
                outcome?;
            }
        }
        Ok(true)
    }

    /// Outgrown buffers stay with the lane. Sizes double, so together they are smaller than the last.
    fn relay_buffer(&mut self, bytes: usize) -> Result<Option<*const c_void>> {
        if self.relay_buffer.as_ref().is_none_or(|buffer| buffer.size() < bytes + SPARE_BYTES) {
            let device = &self.timeline.device;
            let larger =
                ze::Allocation::device(&self.context, device.gpu.raw, bytes.next_power_of_two() + SPARE_BYTES, 0);
            let Some(larger) = if_there_is_room(device, larger)? else { return Ok(None) };
            self.kept.extend(self.relay_buffer.replace(Arc::new(larger)));
        }
        Ok(self.relay_buffer.as_ref().map(|buffer| buffer.pointer().cast_const()))
    }
}

//! Turns a choice into legs, and has them reserved and appended. It decides nothing.

use super::channel::{Channel, Options};
use super::depot::Depot;
use super::pipeline::{Blocks, Pipeline};
use super::steps::Leg;
use super::submission::{Channels, Submission};
use super::transfer::{Choice, Ends, Location, Transfer};
use crate::base::error::Result;
use crate::base::pool::Lease;
use crate::base::words::Way;
use crate::plan::trace::Place;
use crate::queue::{Device, Event};
use crate::ze;
use std::sync::Arc;

/// The part of a lane that knows nothing of the backend, so that the probes can use it too.
#[derive(Debug)]
pub(crate) struct Runner {
    channels: Channels,
    /// Its own, and all of the backend's.
    device: Arc<Device>,
    devices: Arc<[Arc<Device>]>,
    /// By device.
    depots: Arc<[Depot]>,
    /// By device. One serves all relays, since the last has ended before the next starts.
    relay_buffers: Vec<Option<Lease<ze::Allocation>>>,
    blocks: Blocks,
}

impl Runner {
    pub fn new(own: Channel, devices: &Arc<[Arc<Device>]>, depots: &Arc<[Depot]>, options: &Options) -> Self {
        let (device, relay_buffers) = (own.timeline.device.clone(), vec![None; devices.len()]);
        let channels = Channels::new(own, devices.clone(), options.clone());
        Self {
            channels,
            device,
            devices: devices.clone(),
            depots: depots.clone(),
            relay_buffers,
            blocks: Blocks::default(),
        }
    }

    /// The channel on the lane's device.
    pub fn own(&self) -> &Channel {
        &self.channels.own
    }

    /// Its own first, which waits for the others. Unfinished steps keep the buffers that they use.
    pub fn into_channels(self) -> impl Iterator<Item = Channel> {
        [self.channels.own].into_iter().chain(self.channels.helpers.into_iter().flatten())
    }

    /// Whether the lane's device has used each of these allocations on a peer before.
    pub fn has_imported(&self, ends: &Ends) -> bool {
        self.channels.has_imported(ends, &self.device)
    }

    /// Whether the last request has failed in the first append that touched a peer's allocation.
    pub fn has_failed_to_import(&self) -> bool {
        self.channels.has_failed_to_import
    }

    /// Gives the request's event and its number of commands. If there is no memory for a table or for a relay's buffer,
    /// it gives `None`, and has copied nothing.
    ///
    /// # Safety
    /// The plan's spans are valid at both ends, and they and the native events stay so until the request has ended.
    pub unsafe fn run(&mut self, transfer: &Transfer, choice: &Choice) -> Result<Option<(Event, u64)>> {
        let Self { channels, device, devices, depots, relay_buffers, blocks } = self;
        let whole = Leg::whole(device, transfer, choice.whole);
        let submission = &mut Submission::new(channels, transfer, transfer.summary(&choice.whole));
        // SAFETY: the caller's promise. What the library owns is held by the steps that use it.
        let outcome = unsafe {
            match (choice.whole.way, transfer.ends.source.device()) {
                (Way::Staged | Way::ThroughHost, _) => {
                    Pipeline { submission, devices, depots, whole, choice }.run(blocks)
                }
                (Way::Relayed, Some(peer)) => relay(submission, whole, &devices[peer], &mut relay_buffers[peer]),
                _ => direct(submission, whole),
            }
        };
        outcome.map(|event| Some((event?, submission.commands))).map_err(|error| submission.fail(error))
    }
}

/// # Safety
/// As for [`Submission::append`].
unsafe fn direct(submission: &mut Submission, whole: Leg) -> Result<Option<Event>> {
    // SAFETY: the caller's promise.
    submission.reserve([&whole], true)?.then(|| unsafe { submission.append(&whole, [None, None], true) }).transpose()
}

/// The peer packs its rows into a buffer of its own, at once. The lane's device waits for that, and unpacks the buffer
/// across the link.
///
/// # Safety
/// As for [`Submission::append`], and all that the request follows has ended.
unsafe fn relay(
    submission: &mut Submission,
    whole: Leg,
    peer: &Device,
    buffer: &mut Option<Lease<ze::Allocation>>,
) -> Result<Option<Event>> {
    let bytes = whole.plan.shape().bytes as usize;
    if buffer.as_ref().is_none_or(|buffer| buffer.size() < bytes) {
        let larger = ze::Allocation::device(&peer.context, peer.gpu.raw, bytes.next_power_of_two(), 0);
        *buffer = peer.unless_out_of_memory(larger)?.map(Lease::alone);
    }
    let Some(buffer) = buffer else { return Ok(None) };
    let id = buffer.id().map_err(|failure| peer.blame(failure))?;
    let packed = Location { id, ..Location::at(buffer.pointer(), Place::Device(peer.index)) };
    // Each kernel sees its own device's cache, and the first one's signal flushes.
    let whole = Leg { needs_flush: false, keeps: std::slice::from_ref(buffer), ..whole };
    let (to_buffer, from_buffer) = (Ends { dest: packed, ..whole.ends }, Ends { source: packed, ..whole.ends });
    let pack = Leg { device: peer, on_helper: true, plan: &whole.plan.packing(), ends: to_buffer, ..whole };
    let unpack = Leg { plan: &whole.plan.unpacking(), ends: from_buffer, ..whole };
    if !submission.reserve([&pack, &unpack], true)? {
        return Ok(None);
    }
    // SAFETY: the caller's promise, and the buffer has room for the packed boxes.
    unsafe {
        let packed = submission.append(&pack, [None, None], false)?;
        submission.append(&unpack, [Some(packed), None], true).map(Some)
    }
}

//! Reserves what a decision needs, and turns the decision into legs. It decides nothing.

use super::channel::{Channel, Options};
use super::pageable::{Imports, stage};
use super::staging::{Buffers, STAGING_BYTES};
use super::steps::Leg;
use super::submission::{Channels, Submission};
use super::transfer::{Location, Route, Transfer};
use crate::base::clock::Timestamp;
use crate::base::error::{Error, Result};
use crate::kernel::Table;
use crate::plan::trace::Place;
use crate::plan::{Decision, Plan};
use crate::queue::{Device, Event};
use crate::ze;
use std::sync::Arc;
use std::time::Duration;

/// What a decision needs. It is all taken before anything is appended.
pub(crate) enum Reserved {
    Direct(Table),
    Relay(Relay),
    /// The lane's buffers, and the request's turn.
    Staged {
        patience: Duration,
    },
    Imported(Box<Imports>),
}

pub(crate) struct Relay {
    peer: Arc<Device>,
    /// In the peer's memory.
    buffer: Arc<ze::Allocation>,
    packed: Location,
    packing: Table,
    unpacking: Table,
}

/// The part of a lane that knows nothing of the backend, so that the probes can use it too.
#[derive(Debug)]
pub(crate) struct Runner {
    device: Arc<Device>,
    channels: Channels,
    context: Arc<ze::Context>,
    staging: Option<Buffers>,
    /// By device. One serves all relays: the last unpacking has ended before a relay starts, and packings run in order.
    relay_buffers: Vec<Option<Arc<ze::Allocation>>>,
}

impl Runner {
    pub fn new(own: Channel, context: Arc<ze::Context>, devices: &[Arc<Device>], options: &Options) -> Self {
        let device = own.timeline.device.clone();
        let channels = Channels::new(own, devices.to_vec(), options.clone());
        Self { device, channels, context, staging: None, relay_buffers: vec![None; devices.len()] }
    }

    /// The channel on the lane's device.
    pub fn own(&self) -> &Channel {
        &self.channels.own
    }

    pub fn device(&self) -> &Arc<Device> {
        &self.device
    }

    /// All of the backend's.
    pub fn devices(&self) -> &[Arc<Device>] {
        &self.channels.devices
    }

    pub fn timeout(&self) -> Duration {
        self.channels.options.timeout
    }

    /// Its own first, which waits for the others. Unfinished steps keep the buffers that they use.
    pub fn into_channels(self) -> impl Iterator<Item = Channel> {
        [self.channels.own].into_iter().chain(self.channels.on_peers)
    }

    /// Whether the lane's device has used each of the route's allocations on a peer before.
    pub fn has_imported(&self, route: &Route) -> bool {
        self.channels.has_imported(route, &self.device)
    }

    /// Whether all that the request follows has ended.
    ///
    /// # Safety
    /// Its native events are live.
    pub unsafe fn turn_has_come(&self, transfer: &Transfer) -> Result<bool> {
        self.device().check(Timestamp::now()).or_else(|_| self.device().alive()).and(self.own().timeline.can_move())?;
        let mut has_come = self.own().is_idle();
        for event in transfer.waits.events {
            has_come = has_come && event.poll().map_err(Error::first_cause)?;
        }
        for &native in transfer.waits.natives {
            // SAFETY: the caller's promise.
            has_come = has_come && unsafe { ze::Event::query_raw(native) }.map_err(|why| self.device().blame(why))?;
        }
        Ok(has_come)
    }

    #[inline(always)]
    pub fn reserve_event(&mut self) -> Result<Event> {
        self.own().timeline.can_move()?;
        self.channels.own.events.take_for_request()
    }

    /// Like the next two, it tells if there is no memory.
    #[inline]
    pub fn reserve_table(&mut self, plan: &Plan) -> Result<Option<Table>> {
        self.channels.own.reserve_table(plan)
    }

    pub fn reserve_staging(&mut self) -> Result<bool> {
        if self.staging.is_none() {
            let memory = ze::Allocation::host(&self.context, STAGING_BYTES, 4096);
            self.staging = self.device().unless_out_of_memory(memory)?.map(Buffers::new);
        }
        Ok(self.staging.is_some())
    }

    /// `module` is that of the peer that holds the source.
    pub fn reserve_relay(&mut self, transfer: &Transfer, module: &Arc<ze::Module>) -> Result<Option<Reserved>> {
        let Place::Device(index) = transfer.route.source.place else { return Ok(None) };
        let (peer, bytes) = (self.channels.devices[index].clone(), transfer.plan.shape().bytes as usize);
        let slot = &mut self.relay_buffers[index];
        if slot.as_ref().is_none_or(|buffer| buffer.size() < bytes) {
            let larger = ze::Allocation::device(&peer.context, peer.gpu.raw, bytes.next_power_of_two(), 0);
            *slot = peer.unless_out_of_memory(larger)?.map(Arc::new);
        }
        let Some(buffer) = slot.clone() else { return Ok(None) };
        let id = buffer.id().map_err(|failure| peer.blame(failure))?;
        let packed = Location { id, ..Location::at(buffer.pointer(), Place::Device(index)) };
        let packing = self.channels.on_peer(index, Some(module))?.reserve_table(transfer.plan)?;
        let (Some(packing), Some(unpacking)) = (packing, self.reserve_table(transfer.plan)?) else { return Ok(None) };
        Ok(Some(Reserved::Relay(Relay { peer, buffer, packed, packing, unpacking })))
    }

    /// Appends the request, whose last step signals `event`. Gives its event and its number of commands.
    ///
    /// # Safety
    /// The plan's spans are valid at the route's pointers, and they and the native events stay so until it has ended.
    #[inline(always)]
    pub unsafe fn run(
        &mut self,
        transfer: &Transfer,
        decision: &Decision,
        reserved: Reserved,
        event: Event,
    ) -> Result<(Event, u64)> {
        if let Reserved::Direct(table) = reserved
            && transfer.keeps.is_empty()
            && let Some(step) = Leg::whole(&self.device, transfer, decision, table).only_step()
        {
            // SAFETY: the caller's promise.
            return unsafe { self.channels.append_only_step(&step, transfer, transfer.summary(decision), event) };
        }
        let leg = Leg::whole(&self.device, transfer, decision, Table::default());
        let mut submission = Submission::new(&mut self.channels, transfer, transfer.summary(decision), event);
        // SAFETY: the caller's promise. What the lane owns is held by the steps that use it.
        let outcome = unsafe {
            match reserved {
                Reserved::Direct(table) => submission.append_leg(&Leg { table, ..leg }, true, Vec::new()),
                Reserved::Relay(relay) => relay.append(&mut submission, leg),
                Reserved::Imported(imports) => imports.copy(&mut submission, leg, transfer.plan.blocks()),
                Reserved::Staged { patience } => {
                    stage(&mut submission, self.staging.as_mut().expect("it was reserved"), leg, patience)
                }
            }
        };
        outcome
            .map(|event| (event, submission.commands))
            .map_err(|error| submission.channels.fail_half_way(error, &submission.summary))
    }
}

impl Relay {
    /// The peer packs its rows into the buffer, at once. The lane's device waits for that, and unpacks the buffer across
    /// the link. Only that second leg writes the destination, in two steps if the buffer is new to the device: one byte
    /// goes ahead of the kernel. If a step is refused, those before it run on: see [`Channels::fail_half_way`]. If
    /// one fails later, the request's event fails with it: see `queue::Timeline`.
    ///
    /// # Safety
    /// As for [`Submission::append_leg`], and all that the request follows has ended.
    unsafe fn append(self, submission: &mut Submission, whole: Leg) -> Result<Event> {
        let Self { peer, buffer, packed, packing, unpacking } = self;
        // Each kernel sees its own device's cache, and the first one's signal flushes.
        let whole = Leg { needs_flush: false, keeps: &[buffer], ..whole };
        let (to_buffer, from_buffer) = (Route { dest: packed, ..whole.route }, Route { source: packed, ..whole.route });
        let pack = Leg { device: &peer, plan: &whole.plan.packing(), route: to_buffer, table: packing, ..whole };
        let unpack = Leg { plan: &whole.plan.unpacking(), route: from_buffer, table: unpacking, ..whole };
        // SAFETY: the caller's promise, and the buffer has room for the packed boxes.
        unsafe {
            submission.append_leg(&pack, false, Vec::new())?;
            submission.append_leg(&unpack, true, Vec::new())
        }
    }
}

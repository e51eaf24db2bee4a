//! Appends the steps of one request, chains them, and says what becomes of a request that fails half-way.

use super::channel::{Appended, Channel, Options, Position, Step};
use super::steps::{Leg, each_step};
use super::transfer::{Route, Transfer, Waits};
use crate::base::error::{Error, Result};
use crate::base::words::Summary;
use crate::queue::{Device, Event, Held, Observer};
use crate::ze;
use std::collections::VecDeque;
use std::sync::Arc;

/// How many of its peers' allocations a lane remembers to have imported.
const REMEMBERED_IMPORTS: usize = 64;

/// A lane's channels, and what they carry over from one request to the next.
#[derive(Debug)]
pub(super) struct Channels {
    pub own: Channel,
    /// For the steps that peers run. Those never wait for anything, so they hold up no work of the peer's.
    pub on_peers: Vec<Channel>,
    pub devices: Vec<Arc<Device>>,
    pub options: Options,
    /// The ids of the peers' allocations that the lane's device has used, newest first.
    imported: VecDeque<u64>,
    /// What the next step is to hold.
    held: Vec<Held>,
    /// The request's steps that no later one waits for yet. The next step on the lane's device will.
    loose_ends: Vec<Event>,
}

impl Channels {
    pub fn new(own: Channel, devices: Vec<Arc<Device>>, options: Options) -> Self {
        let (on_peers, imported, held, loose_ends) = Default::default();
        Self { own, on_peers, devices, options, imported, held, loose_ends }
    }

    pub fn has_imported(&self, route: &Route, device: &Device) -> bool {
        !route.any(|side| side.peer_of(device).is_some() && !self.imported.contains(&side.id))
    }

    /// Appends a request of one step on the lane's device, which needs no [`Submission`] to chain it.
    ///
    /// # Safety
    /// As for [`Submission::append_leg`].
    #[inline(always)]
    pub unsafe fn append_only_step(
        &mut self,
        step: &Step,
        transfer: &Transfer,
        summary: Summary,
        event: Event,
    ) -> Result<(Event, u64)> {
        let (&Transfer { waits, since, .. }, mut appended) = (transfer, Appended::default());
        let position = Position { event: &event, waits, held: &mut self.held, summary, since, is_last_step: true };
        // SAFETY: the caller's promise.
        match unsafe { self.own.append(step, position, &mut appended) } {
            Ok(()) => Ok((event, appended.commands)),
            Err(error) => {
                self.loose_ends.extend((appended.calls > 0).then_some(event));
                Err(self.fail_half_way(error, &summary))
            }
        }
    }

    /// The one rule for a request that fails half-way. The steps that the driver has taken run on, and no later request
    /// of the lane overtakes those on its device. The caller gets no event, so this waits for them to end, one timeout for
    /// each device. If they do not, the error says that commands may still run.
    #[cold]
    pub fn fail_half_way(&mut self, error: Error, summary: &Summary) -> Error {
        self.held.clear();
        let error = error.during(format_args!("a {summary}, failed"));
        match self.loose_ends.drain(..).all(|step| step.see_commands_end(self.options.timeout)) {
            true => error,
            false => error.with_running_commands(),
        }
    }

    /// The channel on a peer, which is opened when it is first needed. `module` is the peer's.
    pub fn on_peer(&mut self, peer: usize, module: Option<&Arc<ze::Module>>) -> Result<&mut Channel> {
        let fits =
            |channel: &Channel| channel.timeline.device.index == peer && (module.is_none() || channel.has_kernel());
        if let Some(index) = self.on_peers.iter().position(fits) {
            return Ok(&mut self.on_peers[index]);
        }
        let observer = Observer { profiling: self.options.observer.profiling, ..Observer::default() };
        let (peer, options) = (&self.devices[peer], Options { event_growth: 2, observer, ..self.options });
        // A step takes the first channel on its device, so one with a kernel must come before an older one without.
        self.on_peers.insert(0, Channel::open(peer, &peer.context, module.cloned(), &options)?);
        Ok(&mut self.on_peers[0])
    }
}

/// A request while its steps are being appended.
pub(super) struct Submission<'a> {
    pub channels: &'a mut Channels,
    pub transfer: &'a Transfer<'a>,
    pub summary: Summary,
    /// The copies and launches that the driver has taken.
    pub commands: u64,
    /// The event for the last step. It is taken first, so that a lane at its limit appends nothing.
    reserved: Option<Event>,
    /// What the first step on the lane's device waits for. The later ones follow that.
    waits: Waits<'a>,
}

impl<'a> Submission<'a> {
    pub fn new(channels: &'a mut Channels, transfer: &'a Transfer<'a>, summary: Summary, reserved: Event) -> Self {
        Self { channels, transfer, summary, commands: 0, reserved: Some(reserved), waits: transfer.waits }
    }

    /// Appends a leg's steps, and gives the event of its last. Each step waits for the one before it, on whichever
    /// device that ran. The last one holds `imports`.
    ///
    /// # Safety
    /// The leg's spans are valid at its pointers. They and the request's native events stay so until it has ended.
    pub unsafe fn append_leg(
        &mut self,
        leg: &Leg,
        ends_request: bool,
        mut imports: Vec<ze::HostImport>,
    ) -> Result<Event> {
        let peer_sides = leg.route.both().into_iter().filter_map(|side| Some((side.peer_of(leg.device)?, side.id)));
        let imports_from_peer = !self.channels.has_imported(&leg.route, leg.device);
        each_step(leg, imports_from_peer, |step, is_last| {
            let Channels { held, devices, .. } = &mut *self.channels;
            held.extend(leg.keeps.iter().cloned().map(Held::Memory));
            if is_last {
                held.extend(imports.drain(..).map(Held::Import));
                held.extend(peer_sides.clone().map(|(peer, _)| Held::Peer(devices[peer].clone())));
            }
            // SAFETY: the caller's promise.
            unsafe { self.append(step, is_last && ends_request) }
        })?;
        if imports_from_peer {
            peer_sides.for_each(|(_, id)| self.channels.imported.push_front(id));
            self.channels.imported.truncate(REMEMBERED_IMPORTS);
        }
        Ok(self.channels.loose_ends.last().expect("a leg has a step").clone())
    }

    /// # Safety
    /// As for [`Self::append_leg`].
    unsafe fn append(&mut self, step: &Step, is_last_step: bool) -> Result<()> {
        let is_on_peer = step.device != self.channels.own.timeline.device.index;
        if is_on_peer {
            self.channels.on_peer(step.device, None)?;
        }
        let Channels { own, on_peers, held, loose_ends, .. } = &mut *self.channels;
        let (channel, waits) = match on_peers.iter_mut().find(|channel| channel.timeline.device.index == step.device) {
            Some(on_peer) => (on_peer, Waits::default()),
            None => {
                held.extend(loose_ends.iter().cloned().map(Held::Step));
                (own, std::mem::take(&mut self.waits))
            }
        };
        let event = match is_last_step {
            true => self.reserved.take().map_or_else(|| channel.events.take_for_request(), Ok)?,
            false => channel.events.take_for_earlier_step()?,
        };
        let (summary, since, mut appended) = (self.summary, self.transfer.since, Appended::default());
        let position = Position { event: &event, waits, held, summary, since, is_last_step };
        // SAFETY: the caller's promise.
        let outcome = unsafe { channel.append(step, position, &mut appended) };
        self.commands += appended.commands;
        if appended.calls > 0 {
            if !is_on_peer {
                loose_ends.clear();
            }
            loose_ends.push(event);
        }
        outcome
    }
}

impl Drop for Submission<'_> {
    fn drop(&mut self) {
        self.channels.held.clear();
        self.channels.loose_ends.clear();
    }
}

//! Reserves a request's steps, appends and chains them, and says what becomes of a request that fails half-way.

use super::channel::{Appended, Channel, Options, Reserved, Step};
use super::steps::Leg;
use super::transfer::{Ends, Transfer, Waits};
use crate::base::error::{Error, Result};
use crate::base::words::{Direction, Summary};
use crate::queue::{Device, Entry, Event, Held, Observer};
use std::collections::VecDeque;
use std::sync::Arc;

/// How many of its peers' allocations a lane remembers to have imported.
const REMEMBERED_IMPORTS: usize = 64;

/// A lane's channels, and what they carry over from one request to the next.
#[derive(Debug)]
pub(super) struct Channels {
    pub own: Channel,
    /// By device, for the steps that another device runs or waits for.
    pub helpers: Vec<Option<Channel>>,
    pub devices: Arc<[Arc<Device>]>,
    pub options: Options,
    /// The ids of the peers' allocations that the lane's device has used, newest first.
    imported: VecDeque<u64>,
    pub has_failed_to_import: bool,
    /// For the steps that are about to be appended.
    reserved: VecDeque<Reserved>,
    /// The request's last step on each channel that has taken one.
    taken: Vec<Event>,
}

impl Channels {
    pub fn new(own: Channel, devices: Arc<[Arc<Device>]>, options: Options) -> Self {
        let (imported, has_failed_to_import, reserved, taken) = Default::default();
        Self {
            own,
            helpers: devices.iter().map(|_| None).collect(),
            devices,
            options,
            imported,
            has_failed_to_import,
            reserved,
            taken,
        }
    }

    pub fn has_imported(&self, ends: &Ends, device: &Device) -> bool {
        !ends.any(|side| side.peer_of(device).is_some() && !self.imported.contains(&side.id))
    }

    /// A helper's lists are not in order: on Battlemage and the Max, only a peer could wait for their events otherwise.
    fn of(&mut self, step: &Step) -> &mut Channel {
        let Some(index) = step.helper else { return &mut self.own };
        self.helpers[index].get_or_insert_with(|| {
            let observer = Observer { profiling: self.options.observer.profiling, ..Observer::default() };
            let device = &self.devices[index];
            Channel::new(device, &device.context, false, &Options { event_growth: 8, observer, ..self.options.clone() })
        })
    }
}

/// A request while its steps are being appended.
pub(super) struct Submission<'a> {
    pub channels: &'a mut Channels,
    pub transfer: &'a Transfer<'a>,
    summary: Summary,
    /// The copies and launches that the driver has taken.
    pub commands: u64,
    /// What the first step on the lane's own channel waits for. The later ones follow that.
    waits: Waits<'a>,
}

impl<'a> Submission<'a> {
    pub fn new(channels: &'a mut Channels, transfer: &'a Transfer<'a>, summary: Summary) -> Self {
        channels.has_failed_to_import = false;
        Self { channels, transfer, summary, commands: 0, waits: transfer.waits }
    }

    /// Takes all that the steps of these legs need, to be appended in this order. It tells whether there was memory for
    /// their tables. If they end the request, the last leg is on the lane's own channel.
    pub fn reserve<'l>(&mut self, legs: impl IntoIterator<Item = &'l Leg<'l>>, ends_request: bool) -> Result<bool> {
        let channels = &mut *self.channels;
        channels.taken.try_reserve(1 + channels.helpers.len())?;
        let mut legs = legs.into_iter().peekable();
        while let Some(leg) = legs.next() {
            let mut steps = leg.steps(!channels.has_imported(&leg.ends, leg.device)).peekable();
            while let Some(step) = steps.next() {
                let is_last_step = ends_request && legs.peek().is_none() && steps.peek().is_none();
                let timeline = channels.of(&step).timeline.id;
                let earlier = channels.reserved.iter().filter(|other| other.event.timeline().id == timeline).count();
                let reserved = channels.of(&step).reserve(&step, earlier as u64, self.waits, is_last_step)?;
                let Some(reserved) = reserved else { return Ok(false) };
                channels.reserved.push_back(reserved);
            }
        }
        Ok(true)
    }

    /// Appends the leg that was reserved next, and gives the event of its last step. Its first step waits for the steps
    /// in `after`, and each later one for the step before it.
    ///
    /// # Safety
    /// The leg's spans are valid at its pointers. They and the request's native events stay so until it has ended.
    pub unsafe fn append(&mut self, leg: &Leg, mut after: [Option<Event>; 2], ends_request: bool) -> Result<Event> {
        let imports_from_peer = !self.channels.has_imported(&leg.ends, leg.device);
        let mut steps = leg.steps(imports_from_peer).peekable();
        while let Some(step) = steps.next() {
            let Reserved { event, list, mut held, tools } =
                self.channels.reserved.pop_front().expect("it was reserved");
            let devices = &self.channels.devices;
            let is_last_step = ends_request && steps.peek().is_none();
            held.extend(after.into_iter().flatten().map(Held::Step));
            held.extend(leg.keeps.iter().cloned().map(Held::Memory));
            if is_last_step {
                held.extend(devices.iter().filter(|other| self.fails_with(other)).cloned().map(Held::Peer));
            }
            let (summary, since, mut appended) = (self.summary, self.transfer.since, Appended::default());
            let entry = Entry { event: event.clone(), list, held, summary, since, is_last_step };
            let waits = if step.helper.is_none() { std::mem::take(&mut self.waits) } else { Waits::default() };
            // SAFETY: the caller's promise.
            let outcome = unsafe { self.channels.of(&step).append(&step, entry, tools, waits, &mut appended) };
            self.commands += appended.commands;
            if appended.calls > 0 {
                self.channels.taken.retain(|earlier| !event.timeline().has(earlier));
                self.channels.taken.push(event.clone());
            }
            self.channels.has_failed_to_import = imports_from_peer && outcome.is_err();
            outcome?;
            after = [Some(event), None];
        }
        for side in leg.ends.both().into_iter().filter(|side| imports_from_peer && side.peer_of(leg.device).is_some()) {
            self.channels.imported.truncate(REMEMBERED_IMPORTS - 1);
            self.channels.imported.push_front(side.id);
        }
        Ok(after[0].take().expect("a leg has a step"))
    }

    /// Whether the loss of another device fails the request. Bytes that reach the host may have come from any device that
    /// has sent some to another, and a reset there may have gone unnoticed.
    fn fails_with(&self, other: &Device) -> bool {
        let (ends, own) = (self.transfer.ends, &self.channels.own.timeline.device);
        let may_have_fed =
            ends.direction() == Direction::DeviceToHost && other.is_source_for_others() && other.alive().is_ok();
        other.index != own.index && (may_have_fed || ends.any(|side| side.device() == Some(other.index)))
    }

    /// The one rule for a request that fails half-way. The steps that the driver has taken run on, and no later request
    /// of the lane overtakes those on its own channel. The caller gets no event, so this waits for them to end, one
    /// timeout for each channel. If they do not, the error says that commands may still run.
    pub fn fail(&mut self, error: Error) -> Error {
        let error = error.during(format_args!("a {}, failed", self.summary));
        match self.channels.taken.iter().all(|step| step.see_commands_end(self.channels.options.timeout)) {
            true => error,
            false => error.with_running_commands(),
        }
    }
}

impl Drop for Submission<'_> {
    fn drop(&mut self) {
        self.channels.reserved.clear();
        self.channels.taken.clear();
    }
}

//! Finds out where a request's memory lives, and whether a lane may touch it.

use crate::backend::Shared;
use crate::device::Device;
use crate::peers::Peers;
use crate::plan::{Plan, find_overlap};
use crate::stream::{PeerMemory, Route};
use crate::ze::{self, Residence};
use crate::{Direction, Error, ErrorKind, Event, Result};
use level_zero_sys::ze_device_handle_t;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// Host memory that the lane's driver did not allocate.
    Ordinary,
    Pinned,
    /// The owner, and the id of the allocation.
    Device(usize, u64),
}

/// A lane's view of its backend.
pub(crate) struct Router<'a> {
    devices: &'a [Arc<Device>],
    peers: &'a Peers,
    device: &'a Device,
    context: &'a ze::Context,
    /// `CZE_CHECK`.
    check: bool,
}

fn refuse<T>(message: String) -> Result<T> {
    Err(Error::new(ErrorKind::InvalidRequest, message))
}

impl<'a> Router<'a> {
    pub fn new(shared: &'a Shared, device: &'a Device, context: &'a ze::Context) -> Self {
        Self { devices: &shared.devices, peers: &shared.peers, device, context, check: shared.settings.check }
    }

    pub fn route(&self, plan: &Plan, source: *const c_void, dest: *const c_void) -> Result<Route> {
        if plan.shape().bytes == 0 {
            return Ok(Route { direction: Direction::HostToHost, driver_memory: true, peers: [None; 2] });
        }
        let places =
            [self.place("source", source, plan.source_span())?, self.place("destination", dest, plan.dest_span())?];
        if self.check
            && let Some(address) = find_overlap(plan, [source as u64, dest as u64])
        {
            return refuse(format!(
                "the copy overlaps itself: it writes address {address:#x} twice, or reads and writes it"
            ));
        }
        let direction = match places {
            [Place::Device(a, _), Place::Device(b, _)] if a == b => Direction::WithinDevice,
            [Place::Device(_, _), Place::Device(_, _)] => Direction::BetweenDevices,
            [Place::Device(_, _), _] => Direction::DeviceToHost,
            [_, Place::Device(_, _)] => Direction::HostToDevice,
            _ => Direction::HostToHost,
        };
        let peers = places.map(|place| match place {
            Place::Device(device, allocation) if device != self.device.index => Some(PeerMemory { device, allocation }),
            _ => None,
        });
        Ok(Route { direction, driver_memory: !places.contains(&Place::Ordinary), peers })
    }

    /// Intel's driver may keep an event's state in its device's memory, and aborts if the waiter cannot map that.
    pub fn check_wait(&self, event: &Event) -> Result<()> {
        let other = &event.signal().device;
        other.alive()?;
        let obstacle = match self.owner_of(other.gpu.raw.raw()) {
            Some(owner) => self.peers.obstacle(self.device.index, owner.index),
            None => Some("it is outside this backend"),
        };
        obstacle.map_or(Ok(()), |obstacle| {
            let message = format!(
                "{} cannot wait for an event of {other}, which is no peer: {obstacle}; wait on the host",
                self.device
            );
            Err(Error::new(ErrorKind::NoPeerAccess, message))
        })
    }

    fn owner_of(&self, handle: ze_device_handle_t) -> Option<&Device> {
        let mut candidates = [self.device].into_iter().chain(self.devices.iter().map(|device| &**device));
        candidates.find(|device| device.gpu.family.iter().any(|member| member.raw() == handle))
    }

    fn place(&self, side: &str, base: *const c_void, span: Range<u64>) -> Result<Place> {
        if base.is_null() {
            return refuse(format!("the {side} pointer is null"));
        }
        let Some(end) = (base as u64).checked_add(span.end) else {
            return refuse(format!("the {side} pointer plus the size of the copy overflows the address space"));
        };
        let first_byte = base.wrapping_byte_add(span.start as usize);
        let blame = |failure| self.device.blame(failure);
        let residence = self.context.residence(first_byte).map_err(blame)?;
        if self.check {
            // A copy that starts beyond its allocation is no longer seen as driver memory, but its base pointer is.
            let anchor = if self.context.residence(base).map_err(blame)? != Residence::Unknown {
                Some(base)
            } else {
                (residence != Residence::Unknown).then_some(first_byte)
            };
            let allocation = anchor.map(|anchor| self.context.allocation_around(anchor)).transpose().map_err(blame)?;
            if let Some(allocation) = allocation.filter(|allocation| end > allocation.end) {
                let (excess, size) = (end - allocation.end, allocation.end - allocation.start);
                return refuse(format!("the copy overruns the {side}'s allocation of {size} bytes by {excess} bytes"));
            }
        }
        match residence {
            Residence::Host => Ok(Place::Pinned),
            Residence::Device(handle, id) => self.reach(side, handle, id),
            Residence::Shared(handle) => match self.reach(side, handle, 0)? {
                // Intel's driver does not migrate it for a peer, which then reads stale bytes or is refused.
                Place::Device(owner, _) if owner != self.device.index => {
                    let owner = &self.devices[owner];
                    let message =
                        format!("the {side} on {owner} is shared memory, which only that device's lanes can copy");
                    Err(Error::new(ErrorKind::NoPeerAccess, message))
                }
                own => Ok(own),
            },
            Residence::Unknown => self.place_beyond_driver(side, first_byte),
        }
    }

    /// Another driver's device memory looks like host memory to ours, which would fault on it.
    fn place_beyond_driver(&self, side: &str, pointer: *const c_void) -> Result<Place> {
        for other in self.devices.iter().filter(|other| other.gpu.driver != self.device.gpu.driver) {
            if let Residence::Device(handle, id) =
                other.context.residence(pointer).map_err(|failure| other.blame(failure))?
            {
                return self.reach(side, handle, id);
            }
        }
        Ok(Place::Ordinary)
    }

    fn reach(&self, side: &str, handle: ze_device_handle_t, id: u64) -> Result<Place> {
        let no_access = |message| Err(Error::new(ErrorKind::NoPeerAccess, message));
        let Some(owner) = self.owner_of(handle) else {
            return no_access(format!(
                "{} has no peer access to the {side}, which is on a device outside this backend",
                self.device
            ));
        };
        if let Some(obstacle) = self.peers.obstacle(self.device.index, owner.index) {
            let step = "copy through host memory instead";
            return no_access(format!(
                "{} has no peer access to the {side} on {owner}: {obstacle}; {step}",
                self.device
            ));
        }
        owner.alive().map(|()| Place::Device(owner.index, id))
    }
}

//! Runs a case through the library.

use crate::{Case, first_difference};
use celerity_ze::{Backend, Box3, Buffer, Lane, Layout, RawCopy, Request, Result};
use std::ffi::c_void;
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(10);

/// Where one side of a copy lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// Memory from the system's allocator.
    Ordinary,
    /// Host memory from the driver.
    Pinned,
    /// The memory of this device.
    Device(usize),
}

/// One side's memory: on the host, and on a device too if that is its place. `lanes` has a lane for each device.
pub struct Side {
    place: Place,
    ordinary: Vec<u8>,
    pinned: Buffer,
    device: Option<Buffer>,
}

fn copy_front(lane: &Lane, source: &Buffer, dest: &Buffer, bytes: usize) -> Result<()> {
    let (boxes, packed) = ([Box3::sized([1, 1, bytes as u64])], Layout::Linearized(0));
    let request = Request { source_layout: packed, dest_layout: packed, boxes: &boxes, element_size: 1 };
    lane.copy(source, dest, &request, &[])?.wait(PATIENCE)
}

impl Side {
    /// Memory that holds `bytes`.
    pub fn new(backend: &Backend, lanes: &[Lane], place: Place, bytes: &[u8]) -> Result<Self> {
        let device =
            if let Place::Device(device) = place { Some(backend.device_buffer(device, bytes.len())?) } else { None };
        let [ordinary, pinned] = if place == Place::Ordinary { [bytes.len(), 1] } else { [0, bytes.len()] };
        let mut side = Self { place, ordinary: vec![0; ordinary], pinned: backend.host_buffer(pinned)?, device };
        side.write(lanes, bytes).map(|()| side)
    }

    /// Replaces its first bytes.
    pub fn write(&mut self, lanes: &[Lane], bytes: &[u8]) -> Result<()> {
        let on_host = if self.place == Place::Ordinary { &mut self.ordinary } else { self.pinned.bytes()? };
        on_host[..bytes.len()].copy_from_slice(bytes);
        match (self.place, &self.device) {
            (Place::Device(device), Some(buffer)) => copy_front(&lanes[device], &self.pinned, buffer, bytes.len()),
            _ => Ok(()),
        }
    }

    /// Its first byte.
    pub fn pointer(&mut self) -> *mut c_void {
        match self.place {
            Place::Ordinary => self.ordinary.as_mut_ptr().cast(),
            _ => self.device.as_ref().unwrap_or(&self.pinned).pointer(),
        }
    }

    /// Its first bytes.
    pub fn read(&mut self, lanes: &[Lane], bytes: usize) -> Result<&[u8]> {
        match (self.place, &self.device) {
            (Place::Ordinary, _) => return Ok(&self.ordinary[..bytes]),
            (Place::Device(device), Some(buffer)) => copy_front(&lanes[device], buffer, &self.pinned, bytes)?,
            _ => {}
        }
        Ok(&self.pinned.bytes()?[..bytes])
    }
}

/// Runs the case on `lanes[executor]`, and compares both sides, whole, with the triple loop's. There is a lane for
/// each device.
pub fn check_on_device(
    backend: &Backend,
    lanes: &[Lane],
    executor: usize,
    [from, to]: [Place; 2],
    case: &Case,
) -> std::result::Result<(), String> {
    let (original, mut expected) = case.memory();
    let mut run = || {
        let (mut source, mut dest) =
            (Side::new(backend, lanes, from, &original)?, Side::new(backend, lanes, to, &expected)?);
        let copy = RawCopy {
            source: source.pointer(),
            dest: dest.pointer(),
            request: case.request(),
            after: &[],
            after_native: &[],
        };
        // SAFETY: each side has the case's size, and is leaked below unless the copy is seen to end.
        if let Err(error) = unsafe { lanes[executor].copy_raw(&copy) }.and_then(|event| event.wait(PATIENCE)) {
            std::mem::forget((source, dest));
            return Err(error);
        }
        case.triple_loop(&original, &mut expected);
        let written = first_difference(dest.read(lanes, expected.len())?, &expected)
            .map_err(|wrong| format!("in the destination, {wrong}"));
        Ok(written.and(
            first_difference(source.read(lanes, original.len())?, &original)
                .map_err(|wrong| format!("in the source, {wrong}")),
        ))
    };
    run().map_err(|error| error.to_string())?
}

//! What copies may touch, and how Intel's engines and bad links get them wrong.

use crate::command::{Command, Work};
use crate::entry::{Outcome, count, misuse};
use crate::faults::PeerFault;
use crate::machine::{self, Device, Engine};
use crate::report;
use crate::state::State;
use crate::transfer::{Side, Transfer};
use level_zero_sys::*;

/// The blitter's pitch field has 18 bits.
const BLIT_PITCH_MASK: usize = (1 << 18) - 1;
/// The most rows, and pixels in a row, of one blit.
const BLIT_PIXELS: usize = 16384;
/// The largest copies between pinned and device memory that Intel's driver makes on the CPU.
const CPU_UPLOAD_BYTES: usize = 50 << 10;
const CPU_DOWNLOAD_BYTES: usize = 128;
const LOW_32: usize = u32::MAX as usize;

/// What an engine finds at an address.
#[derive(Clone, Copy, Debug, Default)]
pub struct Target {
    /// The start of the allocation or import, unless it is ordinary host memory.
    pub base: Option<usize>,
    pub owner: Option<&'static Device>,
}

pub fn can_access(state: &State, from: &Device, to: &Device) -> Outcome<bool> {
    let one_way = state.faults.peer == Some(PeerFault::OneWay) && from.number > to.number;
    Ok(from.number == to.number || (machine::get()?.peers && !one_way))
}

/// What [`can_access`] claims may still be refused.
pub fn can_import(state: &State, from: &Device, to: &Device) -> Outcome<bool> {
    Ok(from.number == to.number || (can_access(state, from, to)? && state.faults.peer != Some(PeerFault::Refuse)))
}

fn imported_or_ordinary(state: &State, device: &Device, address: usize, size: usize) -> Target {
    let import = state.host_import_at(device.driver, address).filter(|import| size <= import.end - address);
    Target { base: import.map(|import| import.start), owner: None }
}

/// Checks that `device` may touch `size` bytes at `address`.
pub fn target(state: &State, device: &Device, address: usize, size: usize) -> Outcome<Target> {
    let refuse = |complaint: String| Err(misuse(ZE_RESULT_ERROR_INVALID_ARGUMENT, complaint));
    let Some(allocation) = state.allocation_at(address) else {
        if address == 0 || state.freed.iter().any(|freed| freed.bytes.contains(&address)) {
            return refuse(format!("{address:#x} is null or was freed"));
        }
        if state.allocations.range(..address).next_back().is_some_and(|(_, before)| before.mapping.borders(address)) {
            return refuse(format!("{address:#x} lies just beyond the end of an allocation"));
        }
        return Ok(imported_or_ordinary(state, device, address, size));
    };
    let bytes = &allocation.mapping.bytes;
    if size > bytes.end - address {
        return refuse(format!(
            "{size} bytes at offset {} overrun an allocation of {}",
            address - bytes.start,
            bytes.len()
        ));
    }
    // Shared memory that was given a device belongs to it, and other GPUs import it like its device memory.
    let owner = allocation.device;
    match owner {
        None if allocation.driver != device.driver => Ok(imported_or_ordinary(state, device, address, size)),
        Some(_) if allocation.driver != device.driver => refuse("it names the device memory of another driver".into()),
        Some(owner) if owner.number != device.number => {
            count("peer-commands");
            if !can_import(state, device, owner)? {
                return Err(ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY.into());
            }
            Ok(Target { base: Some(bytes.start), owner: Some(owner) })
        }
        _ => Ok(Target { base: Some(bytes.start), owner }),
    }
}

/// The fault of the peer link, if one of the targets lies across it.
pub fn link_fault(state: &State, device: &Device, targets: &[Target]) -> Option<PeerFault> {
    state
        .faults
        .peer
        .filter(|_| targets.iter().any(|target| target.owner.is_some_and(|owner| owner.number != device.number)))
}

/// What becomes of a command on a link that does worse than garble.
pub fn swallowed_by(fault: Option<PeerFault>) -> Option<Work> {
    match fault? {
        PeerFault::Silent => Some(Work::Nothing),
        PeerFault::Lose => Some(Work::LoseDevice),
        PeerFault::Hang => Some(Work::Hang),
        PeerFault::Unmappable => Some(Work::Refused),
        _ => None,
    }
}

impl Transfer {
    /// Checks the copy, and damages it as the engine and the faults would.
    pub fn into_command(mut self, state: &State, engine: Engine, is_region: bool) -> Outcome<Command> {
        if is_region {
            self.substitute_zeros(engine)?;
        } else if self.source.address.abs_diff(self.dest.address) < self.width {
            return Err(misuse(ZE_RESULT_ERROR_OVERLAPPING_REGIONS, "the source and the destination overlap"));
        }
        let find = |side: &Side| target(state, engine.device, side.address, self.span(side));
        let targets @ [source, dest] = [find(&self.source)?, find(&self.dest)?];
        if source.base.is_none() || dest.base.is_none() {
            count("copies-of-ordinary-memory");
        }
        if is_region && engine.blitter {
            self.check_blits(engine)?;
        }
        if is_region {
            self.spring_traps(engine, targets);
        }
        if self.passes_a_wrapped_size(state, engine) {
            report::complain(format_args!("this driver's compute engine takes the size of an allocation modulo 4 GiB"));
            self.width = 0;
        }
        self.source_allocation = source.base;
        let number = |target: Target| target.owner.map(|owner| owner.number);
        let fault = link_fault(state, engine.device, &targets);
        self.device_to_host = source.owner.is_some() && dest.owner.is_none();
        self.garbled_if_compressible =
            fault == Some(PeerFault::Compressed) && number(source) != Some(engine.device.number);
        self.garbled = match fault {
            Some(PeerFault::GarbleOneWay) => number(source) > number(dest),
            Some(PeerFault::GarblePush) => number(source) == Some(engine.device.number),
            Some(PeerFault::GarbleLarge) => self.width * self.rows * self.slices > 64 << 10,
            Some(PeerFault::GarbleHuge) => self.width * self.rows * self.slices > 1 << 20,
            _ => is_region && state.faults.garble_ordinary && targets.iter().any(|target| target.base.is_none()),
        };
        let strategy = if is_region { "region" } else { "plain" };
        self.garbled |= state.faults.garbles(engine.blitter, strategy, targets.map(|target| target.owner.is_none()));
        Ok(Command::of(
            swallowed_by(fault).unwrap_or(Work::Transfer(self)),
            targets.iter().filter_map(|target| target.base).collect(),
        ))
    }

    fn substitute_zeros(&mut self, engine: Engine) -> Outcome {
        if self.rows == 0 {
            report::complain(format_args!("a region of height 0 makes Intel's driver underflow"));
            self.rows = engine.blitter.into();
        }
        for side in [&mut self.source, &mut self.dest] {
            if side.row_pitch == 0 && side.slice_pitch != 0 {
                return Err(misuse(
                    ZE_RESULT_ERROR_INVALID_ARGUMENT,
                    "a pitch of 0 with a slice pitch makes Intel's driver abort",
                ));
            }
            if side.row_pitch == 0 && engine.blitter {
                side.row_pitch = self.width;
            } else if (side.row_pitch == 0 && self.rows > 1) || (side.slice_pitch == 0 && self.slices > 1) {
                report::complain(format_args!("a pitch of 0 is taken literally, so rows or slices alias"));
            }
        }
        Ok(())
    }

    fn check_blits(&self, engine: Engine) -> Outcome {
        let profile = &engine.device.profile;
        let blits = self.slices * self.rows.div_ceil(BLIT_PIXELS) * self.width.div_ceil(BLIT_PIXELS);
        if blits > profile.most_blits {
            return Err(misuse(
                ZE_RESULT_ERROR_UNKNOWN,
                format!("a command of {blits} blits makes Intel's driver abort"),
            ));
        }
        // The driver picks the size of a pixel without looking at the slice pitch.
        let sides = [self.source, self.dest];
        let considered = sides.iter().fold(self.width | 16, |bits, side| bits | side.address | side.row_pitch);
        let pixel = 1 << considered.trailing_zeros();
        if profile.blits_pixels && self.slices > 1 && sides.iter().any(|side| side.slice_pitch % pixel != 0) {
            report::complain(format_args!("a slice pitch puts blits off the boundaries of their {pixel}-byte pixels"));
        }
        Ok(())
    }

    fn passes_a_wrapped_size(&self, state: &State, engine: Engine) -> bool {
        let passes = |side: &Side| {
            state.allocation_at(side.address).is_some_and(|allocation| {
                let bytes = &allocation.mapping.bytes;
                let wrapped_size = ((bytes.len() - 1) & LOW_32) + 1;
                side.address - bytes.start + self.span(side) > wrapped_size
            })
        };
        !engine.blitter && engine.device.profile.wraps_allocation_sizes() && [self.source, self.dest].iter().any(passes)
    }

    /// Each trap only lowers addresses, so the copy stays within the allocations that were checked.
    fn spring_traps(&mut self, engine: Engine, targets: [Target; 2]) {
        let sprung =
            |trap: &str| report::complain(format_args!("a region copy gives wrong bytes on Intel's driver: {trap}"));
        let profile = &engine.device.profile;
        if !engine.blitter && self.span(&self.source).max(self.span(&self.dest)) > LOW_32 {
            sprung("it spans 4 GiB or more, and indices have 32 bits");
            self.offset_mask = LOW_32;
        }
        if engine.blitter && self.width > profile.blit_width {
            sprung("its rows are wider than one blit");
            self.width = profile.blit_width;
        }
        let spans = [self.span(&self.source), self.span(&self.dest)];
        for ((side, target), span) in [&mut self.source, &mut self.dest].into_iter().zip(targets).zip(spans) {
            if engine.blitter && side.row_pitch > BLIT_PITCH_MASK && self.rows > 1 {
                sprung("its pitch exceeds the copy engine's");
                side.row_pitch &= BLIT_PITCH_MASK;
            }
            let Some(base) = target.base.filter(|_| engine.blitter || profile.stateful_regions) else { continue };
            if side.address - base > LOW_32 {
                sprung("it starts 4 GiB or more into its allocation");
                side.address = base + ((side.address - base) & LOW_32);
            } else if !engine.blitter && span <= LOW_32 && side.address - base + span - 1 > LOW_32 {
                sprung("it ends past the first 4 GiB of its allocation");
            }
        }
    }
}

/// Reports a copy that would miss what a kernel has left in a cache. Which bytes that wrote is not known, so any
/// allocation among its arguments counts.
pub fn check_caches(state: &State, engine: Engine, work: &Work) {
    let Work::Transfer(Transfer { source_allocation: Some(source), .. }) = work else { return };
    let is_missed = |&(writer, allocation): &(usize, usize)| {
        allocation == *source && (engine.blitter || writer != engine.device.number)
    };
    if state.cached.iter().any(is_missed) {
        report::complain(format_args!("a copy reads stale bytes: a kernel's counter-based event has flushed no cache"));
    }
}

/// Reports a 1D copy that Intel's driver would make on the CPU, which sees no cache either.
pub fn check_cpu_copy(state: &State, [source, dest]: [usize; 2], size: usize) {
    let [source, dest] = [source, dest].map(|address| state.allocation_at(address));
    let (on_device, limit) = match (source, dest) {
        (Some(source), Some(dest)) if source.device.is_none() => (dest, CPU_UPLOAD_BYTES),
        (Some(source), Some(dest)) if dest.device.is_none() => (source, CPU_DOWNLOAD_BYTES),
        _ => return,
    };
    let is_cached = |device: &Device| state.cached.contains(&(device.number, on_device.mapping.bytes.start));
    if size <= limit && on_device.device.is_some_and(is_cached) {
        report::complain(format_args!("the CPU makes this copy, and misses what a kernel has left in the cache"));
    }
}

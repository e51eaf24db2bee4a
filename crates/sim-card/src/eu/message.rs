//! Messages to memory: loads, stores and atomics on global, local and scratch memory.

use super::arithmetic::{as_float, float_bits};
use super::instruction::{Location, MOST_LANES, Message, Port, Type};
use super::registers::{Registers, lanes_of, narrow};
use super::surroundings::Surroundings;
use crate::command::bits;
use crate::model::Family;
use crate::stop::{Outcome, Stop, unknown};

const LOAD: u32 = 0;
const LOAD_CHANNELS: u32 = 2;
const STORE: u32 = 4;
const STORE_CHANNELS: u32 = 6;
const FIRST_ATOMIC: u32 = 0x08;
const LAST_ATOMIC: u32 = 0x1a;
const FENCE: u32 = 0x1f;

/// What a message's addresses count from.
const FLAT: u32 = 0;
const BINDLESS: u32 = 1;
const BINDING_TABLE: u32 = 3;

const SCRATCH_SURFACE: u32 = 6;
const NULL_SURFACE: u32 = 7;

/// Local memory has addresses of 24 bits. The compiler sets a higher bit, so that no local pointer is null.
const LOCAL_ADDRESS_MASK: u64 = (1 << 24) - 1;

/// The thread that sends a message.
pub struct Sender<'a> {
    pub registers: &'a mut Registers,
    /// Its number in the work-group, which picks its scratch memory.
    pub index: u32,
}

/// The part of memory that a message addresses.
struct Surface {
    is_local: bool,
    base: u64,
    size: u64,
}

impl Surface {
    /// Moves one element, unless it lies past the end: a card drops such a store, and gives zero for such a load.
    fn access(&self, around: &mut Surroundings, offset: u64, bytes: &mut [u8], is_store: bool) -> Outcome {
        let offset = if self.is_local { offset & LOCAL_ADDRESS_MASK } else { offset };
        if offset.saturating_add(bytes.len() as u64) > self.size {
            log::debug!("{offset:#x} is past a surface of {:#x} bytes at {:#x}", self.size, self.base);
            around.counts.dropped += 1;
            if !is_store {
                bytes.fill(0);
            }
            return Ok(());
        }
        let address = self.base.wrapping_add(offset);
        match (self.is_local, is_store) {
            (true, true) => around.local_memory[offset as usize..][..bytes.len()].copy_from_slice(bytes),
            (true, false) => bytes.copy_from_slice(&around.local_memory[offset as usize..][..bytes.len()]),
            (false, true) => around.cache.kernel_write(around.space, address, bytes)?,
            (false, false) => around.cache.kernel_read(around.space, address, bytes)?,
        }
        Ok(())
    }
}

fn surface(thread: &Sender, message: &Message, is_wide: bool, around: &Surroundings) -> Outcome<Surface> {
    let (bases, space) = (around.bases, around.space);
    let extension = message.extension_register.map_or(message.extension, |register| thread.registers.word(register));
    let unbounded = |base| Ok(Surface { is_local: false, base, size: u64::MAX });
    let state = match bits(message.descriptor, 29, 2) {
        _ if message.port == Port::Local => {
            return Ok(Surface { is_local: true, base: 0, size: around.local_memory.len() as u64 });
        }
        FLAT => return unbounded(if is_wide { 0 } else { bases.general }),
        BINDING_TABLE if extension >> 24 == 255 => return unbounded(bases.general),
        BINDING_TABLE => {
            let table = bases.binding_tables.unwrap_or(bases.surfaces) + u64::from(around.binding_table);
            bases.surfaces + u64::from(space.load32(table + 4 * u64::from(extension >> 24))? & !63)
        }
        BINDLESS => bases.bindless + u64::from(extension & !63),
        _ => bases.surfaces + u64::from(extension & !63),
    };
    let (shape, depth_and_pitch, base) =
        (space.load32(state + 8)?, space.load32(state + 12)?, space.load64(state + 32)?);
    let (base, size) = match space.load32(state)? >> 29 {
        NULL_SURFACE => (base, 0),
        SCRATCH_SURFACE => {
            let pitch = u64::from(bits(depth_and_pitch, 0, 18)) + 1;
            (base + u64::from(thread.index) * pitch, pitch)
        }
        _ => (base, u64::from(bits(shape, 0, 7) | bits(shape, 16, 14) << 7 | depth_and_pitch >> 21 << 21) + 1),
    };
    Ok(Surface { is_local: false, base, size })
}

/// From Battlemage on, the instruction can hold an offset for all its addresses.
fn common_offset(message: &Message, family: Family) -> i64 {
    let extension = message.extension as i32;
    i64::from(match bits(message.descriptor, 29, 2) {
        _ if family != Family::Battlemage => 0,
        FLAT => extension >> 12,
        BINDING_TABLE => extension << 8 >> 20,
        _ => (extension >> 19 << 4) | (extension >> 12 & 15),
    })
}

fn start_of(location: Location) -> Outcome<usize> {
    if let Location::Direct(start) = location { Ok(start) } else { unknown("a message without its register") }
}

pub fn send(thread: &mut Sender, message: &Message, lanes: usize, mask: u32, around: &mut Surroundings) -> Outcome {
    let (descriptor, operation) = (message.descriptor, bits(message.descriptor, 0, 6));
    match message.port {
        // It announces a barrier; the `sync.bar` that follows does the waiting.
        Port::Gateway if bits(descriptor, 0, 3) == 4 => return Ok(()),
        Port::Gateway => return unknown("this gateway message"),
        Port::Legacy => {
            around.counts.messages += 1;
            return read_arguments(thread, message, around);
        }
        // Memory is coherent here, and a load without a destination is a prefetch.
        _ if operation == FENCE || (operation < STORE && message.destination == Location::Null) => return Ok(()),
        _ => around.counts.messages += 1,
    }
    let address_kind = match bits(descriptor, 7, 2) {
        2 => Type::Unsigned(4),
        3 => Type::Unsigned(8),
        _ => return unknown("this size of address"),
    };
    let surface = surface(thread, message, address_kind.bytes() == 8, around)?;
    // Small elements may be padded to a word in the registers.
    let Some(&(size, slot)) = [(1, 1), (2, 2), (4, 4), (8, 8), (1, 4), (2, 4)].get(bits(descriptor, 9, 3) as usize)
    else {
        return unknown("this size of element");
    };
    let (first_address, offset) = (start_of(message.addresses)?, common_offset(message, around.model.family));
    // Where Intel's compiler knows no alignment, it moves one element for each lane.
    let is_scattered = matches!(operation, LOAD | STORE) && bits(descriptor, 12, 4) == 0;
    let mut addresses = [0; MOST_LANES];
    for lane in lanes_of(mask) {
        let address = thread.registers.get(first_address + lane * address_kind.bytes(), address_kind);
        addresses[lane] = narrow(address.wrapping_add(offset), address_kind) as u64;
        if size >= 4 && !is_scattered && !surface.base.wrapping_add(addresses[lane]).is_multiple_of(size as u64) {
            return Err(Stop::Fault(format!(
                "{:#x} is not aligned to {size} bytes",
                surface.base.wrapping_add(addresses[lane])
            )));
        }
    }
    let plane = (lanes * slot).next_multiple_of(around.model.register_bytes);
    let (elements, stride) = match operation {
        LOAD | STORE => {
            let count = [1, 2, 3, 4, 8, 16, 32, 64][bits(descriptor, 12, 3) as usize];
            (u64::MAX >> (64 - count), if bits(descriptor, 15, 1) == 1 { slot } else { plane })
        }
        LOAD_CHANNELS | STORE_CHANNELS => (bits(descriptor, 12, 4).into(), plane),
        FIRST_ATOMIC..=LAST_ATOMIC => {
            return lanes_of(mask).try_for_each(|lane| {
                atomic(thread, message, &surface, addresses[lane], [size, slot, lane * slot, plane], around)
            });
        }
        _ => return unknown(format!("the memory operation {operation:#x}")),
    };
    let is_store = operation >= STORE;
    let data = start_of(if is_store { message.data } else { message.destination })?;
    for lane in lanes_of(mask) {
        let present = (0..u64::BITS - elements.leading_zeros()).filter(|element| elements >> element & 1 == 1);
        for (index, element) in present.enumerate() {
            let register = thread.registers.bytes_mut(data + index * stride + lane * slot, slot);
            if !is_store {
                register[size..].fill(0);
            }
            surface.access(
                around,
                addresses[lane] + u64::from(element) * size as u64,
                &mut register[..size],
                is_store,
            )?;
        }
    }
    Ok(())
}

/// All engines run on one thread, so a load and a store make an atomic.
fn atomic(
    thread: &mut Sender,
    message: &Message,
    surface: &Surface,
    address: u64,
    layout: [usize; 4],
    around: &mut Surroundings,
) -> Outcome {
    let [size, slot, lane_offset, plane] = layout;
    let (unsigned, signed, float) = (Type::Unsigned(size), Type::Signed(size), Type::Float(size));
    let operand = |index: usize| {
        start_of(message.data).map_or(0, |data| thread.registers.get(data + index * plane + lane_offset, unsigned))
    };
    let mut bytes = [0; 8];
    surface.access(around, address, &mut bytes[..size], false)?;
    let (old, a, b) = (i64::from_le_bytes(bytes), operand(0), operand(1));
    let of_floats =
        |operation: fn(f64, f64) -> f64| float_bits(operation(as_float(old, float), as_float(a, float)), float);
    let new = match bits(message.descriptor, 0, 6) {
        0x08 => old.wrapping_add(1),
        0x09 => old.wrapping_sub(1),
        0x0a => old,
        0x0b => a,
        0x0c => old.wrapping_add(a),
        0x0d => old.wrapping_sub(a),
        0x0e => narrow(old, signed).min(narrow(a, signed)),
        0x0f => narrow(old, signed).max(narrow(a, signed)),
        0x10 => (old as u64).min(a as u64) as i64,
        0x11 => (old as u64).max(a as u64) as i64,
        0x12 if old == a => b,
        0x13 => of_floats(|x, y| x + y),
        0x14 => of_floats(|x, y| x - y),
        0x15 => of_floats(f64::min),
        0x16 => of_floats(f64::max),
        0x17 if as_float(old, float) == as_float(a, float) => b,
        0x12 | 0x17 => old,
        0x18 => old & a,
        0x19 => old | a,
        _ => old ^ a,
    };
    if let Location::Direct(start) = message.destination {
        thread.registers.bytes_mut(start + lane_offset, slot).copy_from_slice(&bytes[..slot]);
    }
    surface.access(around, address, &mut new.to_le_bytes()[..size], true)
}

/// Alchemist's prologue reads the kernel's arguments with a block read of the older kind.
fn read_arguments(thread: &mut Sender, message: &Message, around: &Surroundings) -> Outcome {
    let is_stateless_read = bits(message.descriptor, 14, 5) <= 1 && bits(message.descriptor, 0, 8) >= 253;
    let Some(&size) = [16, 16, 32, 64, 128].get(bits(message.descriptor, 8, 3) as usize).filter(|_| is_stateless_read)
    else {
        return unknown("this message to the older data port");
    };
    let address = around.bases.general + u64::from(thread.registers.word(start_of(message.addresses)? + 8));
    around.space.read(address, thread.registers.bytes_mut(start_of(message.destination)?, size))
}

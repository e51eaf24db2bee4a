//! A thread's registers, all in one array, and the reading and writing of operands.

use super::instruction::{Location, MOST_LANES, Operand, Type};

pub const ACCUMULATOR: usize = 256 * 64;
pub const FLAGS: usize = ACCUMULATOR + 1024;
pub const ADDRESS: usize = FLAGS + 64;
pub const CONTROL: usize = ADDRESS + 64;
/// Reads as the mask of the lanes that are running.
pub const CHANNEL_ENABLE: usize = CONTROL + 64;
/// From Xe2 on, it holds the thread's subslice.
pub const MESSAGE_CONTROL: usize = CHANNEL_ENABLE + 64;
pub const STATE: usize = MESSAGE_CONTROL + 64;
/// The lanes that the thread was started with.
pub const DISPATCH_MASK: usize = STATE + 8;
/// With room for the widest operand that could start in the last register.
const BYTES: usize = STATE + 4096;

/// One value for each lane: an integer extended to 64 bits, or the bits of a float of the operand's size.
pub type Lanes = [i64; MOST_LANES];

/// The numbers of the bits that are set.
pub fn lanes_of(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// Cuts a value to a type's size, and extends it as that type.
pub fn narrow(value: i64, kind: Type) -> i64 {
    let unused = 64 - 8 * kind.bytes();
    if matches!(kind, Type::Signed(_)) {
        value << unused >> unused
    } else {
        ((value as u64) << unused >> unused) as i64
    }
}

pub struct Registers(Box<[u8; BYTES]>);

impl Registers {
    pub fn new() -> Self {
        Self(Box::new([0; BYTES]))
    }

    pub fn bytes_mut(&mut self, start: usize, size: usize) -> &mut [u8] {
        &mut self.0[start..start + size]
    }

    pub fn get(&self, start: usize, kind: Type) -> i64 {
        narrow(i64::from_le_bytes(self.0[start..start + 8].try_into().expect("eight bytes")), kind)
    }

    pub fn word(&self, start: usize) -> u32 {
        self.get(start, Type::Unsigned(4)) as u32
    }

    pub fn set_word(&mut self, start: usize, value: u32) {
        self.bytes_mut(start, 4).copy_from_slice(&value.to_le_bytes());
    }

    /// The flags from this bit on.
    pub fn flags(&self, first_bit: usize) -> u32 {
        self.word(FLAGS + first_bit / 32 * 4) >> (first_bit % 32)
    }

    pub fn set_flags(&mut self, first_bit: usize, mask: u32, values: u32) {
        let (start, shift) = (FLAGS + first_bit / 32 * 4, first_bit % 32);
        self.set_word(start, self.word(start) & !(mask << shift) | (values & mask) << shift);
    }

    fn position(&self, operand: &Operand, lane: usize) -> usize {
        let within = usize::from(operand.lane_offsets[lane]);
        match operand.location {
            Location::Direct(start) => start + within,
            Location::Indirect { pointer, offset, lanes_each } => {
                let address = self.get(pointer + 2 * lanes_each.map_or(0, |count| lane / count), Type::Unsigned(2));
                // Lanes that are switched off may hold any address.
                (address + i64::from(offset) + within as i64).rem_euclid(ACCUMULATOR as i64) as usize
            }
            Location::Null | Location::Immediate(_) => BYTES - 8,
        }
    }

    pub fn read(&self, operand: &Operand, lanes: &mut [i64]) {
        match (operand.location, operand.kind) {
            (Location::Immediate(bits), Type::Nibbles { signed }) => {
                for (lane, value) in lanes.iter_mut().enumerate() {
                    let nibble = (bits >> (lane % 8 * 4) & 15) as i64;
                    *value = if signed { nibble << 60 >> 60 } else { nibble };
                }
            }
            (Location::Immediate(bits), kind) => lanes.fill(narrow(bits as i64, kind)),
            (Location::Direct(start), kind) => {
                lanes
                    .iter_mut()
                    .zip(operand.lane_offsets)
                    .for_each(|(value, offset)| *value = self.get(start + usize::from(offset), kind));
            }
            (_, kind) => lanes
                .iter_mut()
                .enumerate()
                .for_each(|(lane, value)| *value = self.get(self.position(operand, lane), kind)),
        }
        if operand.absolute || operand.negate || operand.invert {
            lanes.iter_mut().for_each(|value| *value = modified(*value, operand));
        }
    }

    /// Writes `skip` bytes after the operand.
    pub fn write(&mut self, operand: &Operand, skip: usize, mask: u32, values: &Lanes) {
        match operand.kind.bytes() {
            _ if operand.location == Location::Null => {}
            1 => self.write_sized::<1>(operand, skip, mask, values),
            2 => self.write_sized::<2>(operand, skip, mask, values),
            4 => self.write_sized::<4>(operand, skip, mask, values),
            _ => self.write_sized::<8>(operand, skip, mask, values),
        }
    }

    fn write_sized<const SIZE: usize>(&mut self, operand: &Operand, skip: usize, mask: u32, values: &Lanes) {
        for lane in lanes_of(mask) {
            let start = self.position(operand, lane) + skip;
            self.bytes_mut(start, SIZE).copy_from_slice(&values[lane].to_le_bytes()[..SIZE]);
        }
    }
}

fn modified(mut value: i64, operand: &Operand) -> i64 {
    let sign = operand.kind.is_float().then(|| 1 << (8 * operand.kind.bytes() - 1));
    if operand.absolute {
        value = sign.map_or(value.wrapping_abs(), |sign: i64| value & !sign);
    }
    if operand.negate {
        value = sign.map_or(value.wrapping_neg(), |sign| value ^ sign);
    }
    if operand.invert { !value } else { value }
}

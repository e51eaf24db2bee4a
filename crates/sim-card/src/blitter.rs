//! The copy engines' commands.

use crate::command::Command;
use crate::memory::{AddressSpace, Cache};
use crate::stop::{Outcome, Stop, unknown};

const XY_BLOCK_COPY: u32 = 0x41;
const XY_FAST_COLOR: u32 = 0x44;
const MEM_COPY: u32 = 0x5a;
const MEM_SET: u32 = 0x5b;
const MOST_PIXELS: u64 = 16384;

#[derive(Clone, Copy, Debug)]
struct Rows {
    address: u64,
    pitch: u64,
}

#[derive(Debug)]
enum Source {
    Rows(Rows),
    Pattern(Vec<u8>),
}

#[derive(Debug)]
pub struct Blit {
    width: u64,
    height: u64,
    to: Rows,
    from: Source,
}

impl Blit {
    pub fn decode(command: &Command) -> Outcome<Self> {
        match command.field(0, 22, 7) {
            opcode @ (XY_BLOCK_COPY | XY_FAST_COLOR) => Self::in_pixels(command, opcode),
            MEM_COPY if command.flag(0, 19) => unknown("a MEM_COPY of pages"),
            opcode @ (MEM_COPY | MEM_SET) => Ok(Self::in_bytes(command, opcode)),
            _ => unknown(format!("the blitter command {:#010x}", command.word(0))),
        }
    }

    fn in_pixels(command: &Command, opcode: u32) -> Outcome<Self> {
        let Some(&pixel) = [1u64, 2, 4, 8, 12, 16].get(command.field(0, 19, 3) as usize) else {
            return unknown("a blit of this colour depth");
        };
        let corner = |index| (u64::from(command.field(index, 0, 16)), u64::from(command.field(index, 16, 16)));
        let (columns, height) = (corner(3).0.wrapping_sub(corner(2).0), corner(3).1.wrapping_sub(corner(2).1));
        if columns.max(height) > MOST_PIXELS {
            return Err(Stop::Fault(format!("a blit of {columns} x {height} pixels is past the limit")));
        }
        // A pixel of 12 bytes is three of 4.
        let alignment = 1 << pixel.trailing_zeros();
        let rows = |pitch_word, corner_word, address_word| {
            if command.field(pitch_word, 30, 2) != 0 {
                return unknown("a tiled blit");
            }
            let (pitch, (x, y)) = (u64::from(command.field(pitch_word, 0, 18)) + 1, corner(corner_word));
            let address = command.wide(address_word) + y * pitch + x * pixel;
            if !address.is_multiple_of(alignment) || (height > 1 && !pitch.is_multiple_of(alignment)) {
                let place = format!("{address:#x}, with a pitch of {pitch},");
                return Err(Stop::Fault(format!("a blit at {place} is not aligned to its pixels of {pixel} bytes")));
            }
            Ok(Rows { address, pitch })
        };
        let from = if opcode == XY_BLOCK_COPY {
            Source::Rows(rows(8, 7, 9)?)
        } else {
            Source::Pattern((7..11).flat_map(|index| command.word(index).to_le_bytes()).take(pixel as usize).collect())
        };
        Ok(Self { width: columns * pixel, height, to: rows(1, 2, 4)?, from })
    }

    fn in_bytes(command: &Command, opcode: u32) -> Self {
        let count = |index, size| u64::from(command.field(index, 0, size)) + 1;
        let rows =
            |pitch_word, address_word| Rows { address: command.wide(address_word), pitch: count(pitch_word, 18) };
        let (to, from) = if opcode == MEM_COPY {
            (rows(4, 7), Source::Rows(rows(3, 5)))
        } else {
            (rows(3, 4), Source::Pattern(vec![command.field(6, 24, 8) as u8]))
        };
        let is_matrix = command.field(0, 17, 2) != 0;
        Self { width: count(1, 24), height: if is_matrix { count(2, 18) } else { 1 }, to, from }
    }

    pub fn bytes(&self) -> u64 {
        self.width * self.height
    }

    pub fn run(&self, space: &AddressSpace, cache: &mut Cache) -> Outcome {
        let width = self.width as usize;
        for y in 0..self.height {
            let row = |rows: Rows| rows.address + y * rows.pitch;
            match &self.from {
                Source::Rows(from) => {
                    cache.check_blit_read(space, row(*from), width)?;
                    space.copy(row(self.to), row(*from), width)?;
                }
                Source::Pattern(pattern) => space.write(row(self.to), &pattern.repeat(width / pattern.len()))?,
            }
            cache.note_blit_write(space, row(self.to), width)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs a blit with the alphabet at 0x1000, and gives what is then at 0x2000.
    fn blit(words: &[u32]) -> Outcome<String> {
        let space = AddressSpace::for_test();
        space.write(0x1000, b"abcdefghijklmnop")?;
        space.write(0x2000, &[b'.'; 12])?;
        Blit::decode(&Command { words: words.to_vec() })?.run(&space, &mut crate::memory::Caches::new(1).of(0))?;
        let mut result = vec![0; 12];
        space.read(0x2000, &mut result)?;
        Ok(String::from_utf8(result).unwrap())
    }

    #[test]
    fn a_block_copy_counts_in_pixels_from_its_corners() {
        let words = [XY_BLOCK_COPY << 22 | 1 << 19, 5, 1, 2 << 16 | 2, 0x2000, 0, 0, 1 << 16, 3, 0x1000, 0];
        assert_eq!(blit(&words).unwrap(), "..ef....ij..");
    }

    #[test]
    fn a_memory_copy_has_rows_only_as_a_matrix() {
        let words = |matrix: u32| [MEM_COPY << 22 | matrix << 17, 2, 1, 7, 3, 0x1000, 0, 0x2000, 0];
        assert_eq!(blit(&words(1)).unwrap(), "abc.ijk.....");
        assert_eq!(blit(&words(0)).unwrap(), "abc.........");
    }

    #[test]
    fn fills_repeat_their_pattern() {
        assert_eq!(blit(&[MEM_SET << 22, 4, 0, 0, 0x2001, 0, u32::from(b'x') << 24]).unwrap(), ".xxxxx......");
        let colour = u32::from_le_bytes(*b"xy??");
        assert_eq!(
            blit(&[XY_FAST_COLOR << 22 | 1 << 19, 5, 0, 2 << 16 | 2, 0x2000, 0, 0, colour]).unwrap(),
            "xyxy..xyxy.."
        );
    }

    #[test]
    fn a_blit_off_its_pixel_boundary_is_a_fault() {
        let of_words =
            |to, pitch: u32| [XY_BLOCK_COPY << 22 | 2 << 19, pitch - 1, 0, 2 << 16 | 1, to, 0, 0, 0, 3, 0x1000, 0];
        assert_eq!(blit(&of_words(0x2000, 8)).unwrap(), "abcd....efgh");
        for (to, pitch) in [(0x2002, 4), (0x2000, 6)] {
            assert!(matches!(blit(&of_words(to, pitch)), Err(Stop::Fault(_))), "{to:#x}, {pitch}");
        }
    }

    #[test]
    fn what_cannot_be_done_is_never_skipped() {
        assert!(matches!(blit(&[0x42 << 22]), Err(Stop::Unknown(_))));
        assert!(matches!(blit(&[XY_BLOCK_COPY << 22, 0, 0, 1 << 16 | 16385]), Err(Stop::Fault(_))));
        assert!(matches!(blit(&[MEM_COPY << 22, 2, 0, 0, 0, 0x1000, 0, 0, 1]), Err(Stop::Fault(_))));
    }
}

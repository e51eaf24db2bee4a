//! The kernel's work, done by the CPU.

use crate::base::sides::Sides;
use crate::plan::Block;
use std::ffi::c_void;

/// # Safety
/// The blocks lie within host memory at both pointers, and do not overlap themselves.
pub(crate) unsafe fn copy_on_cpu(blocks: impl Iterator<Item = Block>, bases: Sides<*const c_void>) {
    for block in blocks {
        let copy_runs = |width: u64| {
            for (slice, row) in (0..block.slices).flat_map(|slice| (0..block.rows).map(move |row| (slice, row))) {
                let from = bases.source.wrapping_byte_add(block.source.offset_of(slice, row, 0) as usize);
                let to = bases.dest.wrapping_byte_add(block.dest.offset_of(slice, row, 0) as usize);
                // SAFETY: the caller's promise.
                unsafe { std::ptr::copy_nonoverlapping(from.cast::<u8>(), to.cast_mut().cast(), width as usize) };
            }
        };
        // A known width is one move, and an unknown one a call.
        match block.width {
            1 => copy_runs(1),
            2 => copy_runs(2),
            4 => copy_runs(4),
            8 => copy_runs(8),
            16 => copy_runs(16),
            width => copy_runs(width),
        }
    }
}

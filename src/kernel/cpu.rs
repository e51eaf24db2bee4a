//! The kernel's work, done by the CPU.

use crate::base::sides::Sides;
use crate::plan::Block;
use std::ffi::c_void;

/// The processor's own prefetcher loses the trail at each gap between rows. So rows are asked for this many bytes ahead.
const PREFETCH_DISTANCE: u64 = 4096;

/// Asks for the start of a row.
#[cfg(target_arch = "x86_64")]
fn prefetch(row: *const c_void, width: u64) {
    use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
    for offset in (0..width.min(1024) as usize).step_by(64) {
        // SAFETY: a prefetch is a hint, and faults on no address.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(row.wrapping_byte_add(offset).cast()) };
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn prefetch(_row: *const c_void, _width: u64) {}

/// # Safety
/// The blocks lie within host memory at both pointers, and do not overlap themselves.
pub(crate) unsafe fn copy_on_cpu(blocks: impl Iterator<Item = Block>, bases: Sides<*const c_void>) {
    for block in blocks {
        let rows_ahead = (PREFETCH_DISTANCE / block.width.max(1)).clamp(1, 16);
        let copy_runs = |width: u64| {
            for (slice, row) in (0..block.slices).flat_map(|slice| (0..block.rows).map(move |row| (slice, row))) {
                let from = bases.source.wrapping_byte_add(block.source.offset_of(slice, row, 0) as usize);
                let to = bases.dest.wrapping_byte_add(block.dest.offset_of(slice, row, 0) as usize);
                if width > 16 {
                    prefetch(from.wrapping_byte_add(rows_ahead.wrapping_mul(block.source.row_pitch) as usize), width);
                    prefetch(to.wrapping_byte_add(rows_ahead.wrapping_mul(block.dest.row_pitch) as usize), width);
                }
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

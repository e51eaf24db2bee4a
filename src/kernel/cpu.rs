//! The kernel's work, done by the CPU.

use crate::base::sides::Sides;
use crate::plan::Block;
use std::ffi::c_void;
use std::ptr::copy_nonoverlapping;

/// The processor's own prefetcher loses the trail at each gap between rows, and at each page. So memory is asked for this
/// many bytes ahead.
const PREFETCH_DISTANCE: u64 = 4096;

/// From this size on, a request's first bytes have left a core's share of the cache before its last ones arrive.
const STREAMED_BYTES: u64 = 8 << 20;
/// In a narrower row, too many of the cache lines are partial.
const STREAMED_WIDTH: u64 = 4096;

/// How the CPU writes the destination.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stores {
    /// As `memcpy` does for a small copy, which first reads each line into the cache.
    Cached,
    /// Past the cache, which is about twice as fast for memory that is not in it.
    Streaming,
}

impl Stores {
    /// For the pieces of a request of this size. `memcpy` would go by the size of a piece.
    pub fn for_request(bytes: u64) -> Self {
        if bytes >= STREAMED_BYTES { Self::Streaming } else { Self::Cached }
    }
}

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

/// Like [`copy_nonoverlapping`], with streaming stores.
///
/// # Safety
/// As for that.
#[cfg(target_arch = "x86_64")]
unsafe fn stream(from: *const u8, to: *mut u8, bytes: usize) {
    use std::arch::x86_64::{_mm_loadu_si128, _mm_sfence, _mm_stream_si128};
    const CACHE_LINE: usize = 64;
    let start = (to.addr().wrapping_neg() % CACHE_LINE).min(bytes);
    let end = bytes - (bytes - start) % CACHE_LINE;
    // SAFETY: the caller's promise. The streaming stores are aligned, and the fence orders them before all later ones.
    unsafe {
        copy_nonoverlapping(from, to, start);
        for line in (start..end).step_by(CACHE_LINE) {
            prefetch(from.wrapping_add(line + PREFETCH_DISTANCE as usize).cast(), 1);
            // All loads come first, since one would wait for a store to the same offset in another page.
            let parts = [0, 16, 32, 48].map(|part| (line + part, _mm_loadu_si128(from.add(line + part).cast())));
            for (offset, part) in parts {
                _mm_stream_si128(to.add(offset).cast(), part);
            }
        }
        copy_nonoverlapping(from.add(end), to.add(end), bytes - end);
        _mm_sfence();
    }
}

#[cfg(not(target_arch = "x86_64"))]
use std::ptr::copy_nonoverlapping as stream;

/// # Safety
/// The blocks lie within host memory at both pointers, and do not overlap themselves.
pub(crate) unsafe fn copy_on_cpu(blocks: impl Iterator<Item = Block>, bases: Sides<*const c_void>, stores: Stores) {
    for block in blocks {
        let rows_ahead = (PREFETCH_DISTANCE / block.width.max(1)).clamp(1, 16);
        let copy_runs = |width: u64| {
            for (slice, row) in (0..block.slices).flat_map(|slice| (0..block.rows).map(move |row| (slice, row))) {
                let from = bases.source.wrapping_byte_add(block.source.offset_of(slice, row, 0) as usize);
                let to = bases.dest.wrapping_byte_add(block.dest.offset_of(slice, row, 0) as usize);
                let is_streamed = stores == Stores::Streaming && width >= STREAMED_WIDTH;
                if width > 16 {
                    prefetch(from.wrapping_byte_add(rows_ahead.wrapping_mul(block.source.row_pitch) as usize), width);
                }
                if width > 16 && !is_streamed {
                    prefetch(to.wrapping_byte_add(rows_ahead.wrapping_mul(block.dest.row_pitch) as usize), width);
                }
                let copy = if is_streamed { stream } else { copy_nonoverlapping::<u8> };
                // SAFETY: the caller's promise.
                unsafe { copy(from.cast(), to.cast_mut().cast(), width as usize) };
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

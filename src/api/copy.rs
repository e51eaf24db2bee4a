//! What a caller says of a copy.

use crate::plan::Request;
use crate::queue::Event;
use level_zero_sys::ze_event_handle_t;
use std::ffi::c_void;

/// The most events that one request may wait for.
pub const MAX_WAITS: usize = 4096;

/// What the caller knows of a copy's surroundings. Join several with `|`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags {
    pub(crate) bits: u64,
    /// As in `cze_copy`.
    pub(crate) share_id: u64,
    pub(crate) waited_ns: u64,
}

impl Flags {
    /// Nothing is known.
    pub const NONE: Self = Self::of(0);
    /// The device has a kernel to run that this copy need not follow, so the copy engine would start it sooner. It changes
    /// the speed, and never the result.
    pub const COMPUTE_BUSY: Self = Self::of(1);
    /// Kernels that wrote either side signal counter-based events, or may do so. On an Arc A-series GPU
    /// their writes may then still be in its cache, even after they have ended, so the copy flushes that first.
    /// Kernels on a peer must have ended by then, since a peer's flush waits for nothing.
    pub const UNFLUSHED: Self = Self::of(2);
    /// For [`Lane::offer`](crate::Lane::offer): the caller's queue copies between devices on its compute engine. It may then be handed
    /// short runs to and from peers too.
    pub const QUEUE_ON_COMPUTE: Self = Self::of(4);
    /// Like [`Self::COMPUTE_BUSY`], for the other device of a copy through the host.
    pub const OTHER_COMPUTE_BUSY: Self = Self::of(8);

    const fn of(bits: u64) -> Self {
        Self { bits, share_id: 0, waited_ns: 0 }
    }

    /// Copies that have the same number here, which is not 0, read the same boxes of the same source, and nothing changes
    /// those between the first copy and the last. If they go through the host, they can then share one download.
    pub const fn sharing(share_id: u64) -> Self {
        Self { share_id, ..Self::NONE }
    }

    pub(crate) const fn contains(self, flags: Self) -> bool {
        self.bits & flags.bits == flags.bits
    }
}

impl std::ops::BitOr for Flags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self { bits: self.bits | other.bits, share_id: self.share_id.max(other.share_id), ..self }
    }
}

/// One contiguous run, for the caller to copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// Its first byte in the source.
    pub source: *const c_void,
    /// Its first byte in the destination.
    pub dest: *mut c_void,
    /// Its length.
    pub bytes: usize,
}

/// A copy between raw pointers.
#[derive(Clone, Copy, Debug)]
pub struct RawCopy<'a> {
    /// The source's base pointer.
    pub source: *const c_void,
    /// The destination's base pointer.
    pub dest: *mut c_void,
    /// What to copy.
    pub request: Request<'a>,
    /// Copies on other lanes, of this device or of a peer, that must finish first.
    pub after: &'a [Event],
    /// Native events that must be signalled first.
    pub after_native: &'a [ze_event_handle_t],
}

//! Lanes and copy requests.

use super::boundary::{answer, array, borrow, destroy, guard, read_sized};
use super::{cze_backend, cze_event, cze_status, event};
use crate::{Box3, Error, ErrorKind, Flags, Lane, Layout, MAX_BOXES, MAX_WAITS, RawCopy, Request, Result, Run};
use std::ffi::c_void;
use std::mem::offset_of;

/// Copies on one lane run in order. Those of different lanes overlap if they run on different engines.
pub struct cze_lane(pub(super) Lane);

/// A half-open box, in elements. Dimension 2 is the fastest.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct cze_box {
    /// The first element.
    pub min: [u64; 3],
    /// One past the last element.
    pub max: [u64; 3],
}

const _: () = assert!(size_of::<cze_box>() == size_of::<Box3>() && offset_of!(cze_box, max) == offset_of!(Box3, max));

/// The memory holds the box `allocation`, row-major. Each copied box sits at its coordinates.
pub const CZE_LAYOUT_STRIDED: u32 = 0;
/// The boxes lie densely, in the order given, from `offset_bytes` on.
pub const CZE_LAYOUT_LINEARIZED: u32 = 1;

/// How one side of a copy holds the boxes.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct cze_layout {
    /// `CZE_LAYOUT_STRIDED` or `CZE_LAYOUT_LINEARIZED`.
    pub kind: u32,
    /// Read only if strided.
    pub allocation: cze_box,
    /// Read only if linearized.
    pub offset_bytes: u64,
}

/// One copy request. No byte may be written twice, or both read and written.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct cze_copy {
    /// `sizeof(cze_copy)`.
    pub struct_size: usize,
    /// Device, pinned or pageable memory.
    pub source: *const c_void,
    /// How the source holds the boxes.
    pub source_layout: cze_layout,
    /// Likewise.
    pub dest: *mut c_void,
    /// How the destination holds the boxes.
    pub dest_layout: cze_layout,
    /// What to copy. Empty boxes are skipped. A request with nothing to copy still keeps its place in the lane.
    pub boxes: *const cze_box,
    /// At most 1048576.
    pub box_count: usize,
    /// Bytes per element; not 0.
    pub element_size: usize,
    /// Copies on other lanes, of this device or of a peer, that must finish first. They may be released as soon as the
    /// call returns.
    pub wait_events: *const *const cze_event,
    /// Together with `native_wait_event_count`, at most 4096.
    pub wait_event_count: usize,
    /// `ze_event_handle_t`s that must be signalled first. Do not reset or destroy them until this copy is done.
    pub native_wait_events: *const *mut c_void,
    /// Their number.
    pub native_wait_event_count: usize,
    /// 0, or any of the `CZE_COPY_*` bits. Unknown bits are refused.
    pub flags: u64,
    /// 0, or a number that only copies have which read the same boxes of the same source, with no write to those between
    /// the first copy and the last. If they go through the host, they can then share one download.
    pub share_id: u64,
    /// For the trace: how long ago the program asked for this copy, if the caller has kept it waiting.
    pub waited_ns: u64,
}

/// For `cze_copy.flags`: the device has a kernel to run that this copy need not follow, so the copy engine would start it
/// sooner. It changes the speed, and never the result.
pub const CZE_COPY_COMPUTE_BUSY: u64 = 1;

/// For `cze_copy.flags`: kernels that wrote either side signal counter-based events, or may do so. On an Arc
/// A-series GPU their writes may then still be in its cache, even after they have ended, so the copy flushes that first,
/// and is never handed over. `cze_backend_event_flushes` tells, and `cze::sycl_lane` sets it by itself. A peer's
/// flush waits for no event, so submit that peer's kernels before the copy.
pub const CZE_COPY_UNFLUSHED: u64 = 2;

/// For `cze_copy.flags`, in `cze_lane_offer`: the caller's queue copies between devices on its compute engine. It may
/// then be handed short runs to and from peers too. `cze::sycl_lane` sets it by itself.
pub const CZE_COPY_QUEUE_ON_COMPUTE: u64 = 4;

/// For `cze_copy.flags`: like `CZE_COPY_COMPUTE_BUSY`, for the other device of a copy through the host.
pub const CZE_COPY_OTHER_COMPUTE_BUSY: u64 = 8;

const _: () = assert!(CZE_COPY_COMPUTE_BUSY == Flags::COMPUTE_BUSY.bits && CZE_COPY_UNFLUSHED == Flags::UNFLUSHED.bits);
const _: () = assert!(CZE_COPY_QUEUE_ON_COMPUTE == Flags::QUEUE_ON_COMPUTE.bits);
const _: () = assert!(CZE_COPY_OTHER_COMPUTE_BUSY == Flags::OTHER_COMPUTE_BUSY.bits);

/// One contiguous run.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct cze_run {
    /// Its first byte in the source.
    pub source: *const c_void,
    /// Its first byte in the destination.
    pub dest: *mut c_void,
    /// Its length.
    pub bytes: usize,
}

impl cze_layout {
    fn convert(&self, side: &str) -> Result<Layout> {
        match self.kind {
            CZE_LAYOUT_STRIDED => Ok(Layout::Strided(Box3 { min: self.allocation.min, max: self.allocation.max })),
            CZE_LAYOUT_LINEARIZED => Ok(Layout::Linearized(self.offset_bytes)),
            kind => Err(unknown_layout(side, kind)),
        }
    }
}

fn unknown_layout(side: &str, kind: u32) -> Error {
    let message =
        format!("the {side} layout has the unknown kind {kind}; use CZE_LAYOUT_STRIDED or CZE_LAYOUT_LINEARIZED");
    Error::new(ErrorKind::InvalidRequest, message)
}

/// # Safety
/// `copy` is null, or valid for `'a` with all that it points to.
unsafe fn read_copy<'a>(copy: *const cze_copy) -> Result<(RawCopy<'a>, Flags)> {
    let kind = ErrorKind::InvalidRequest;
    // SAFETY: the caller's promise. Any bytes make a valid `cze_copy`. `Box3` is laid out as `cze_box`, and
    // `ze_event_handle_t` as a pointer.
    unsafe {
        let copy = read_sized(copy, "cze_copy", offset_of!(cze_copy, wait_events))?;
        if copy.flags
            & !(CZE_COPY_COMPUTE_BUSY | CZE_COPY_UNFLUSHED | CZE_COPY_QUEUE_ON_COMPUTE | CZE_COPY_OTHER_COMPUTE_BUSY)
            != 0
        {
            let message = format!(
                "the flags {:#x} have a bit that this version of the library lacks; zero the struct, or update the library",
                copy.flags
            );
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let request = Request {
            source_layout: copy.source_layout.convert("source")?,
            dest_layout: copy.dest_layout.convert("destination")?,
            boxes: array(copy.boxes.cast::<Box3>(), copy.box_count, MAX_BOXES, "boxes", kind)?,
            element_size: copy.element_size as u64,
        };
        let after = event::borrow_all(array(copy.wait_events, copy.wait_event_count, MAX_WAITS, "wait_events", kind)?)?;
        let after_native =
            array(copy.native_wait_events.cast(), copy.native_wait_event_count, MAX_WAITS, "native_wait_events", kind)?;
        let flags = Flags { bits: copy.flags, share_id: copy.share_id, waited_ns: copy.waited_ns };
        Ok((RawCopy { source: copy.source, dest: copy.dest, request, after, after_native }, flags))
    }
}

/// Opens a lane on a device. A device's first lane or allocation checks its kernel, and its links to the others in use.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_lane_create(
    backend: *const cze_backend,
    device: u32,
    out: *mut *mut cze_lane,
) -> cze_status {
    // SAFETY: the ABI's contract.
    unsafe { cze_lane_create_in_context(backend, device, std::ptr::null_mut(), out) }
}

/// Opens a lane in the caller's `ze_context_handle_t`, so that it can exchange events with that context's queues. The
/// context must outlive the backend, the lane and its events. NULL means the device's own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_lane_create_in_context(
    backend: *const cze_backend,
    device: u32,
    context: *mut c_void,
    out: *mut *mut cze_lane,
) -> cze_status {
    // SAFETY: the ABI's contract, and this function's.
    unsafe {
        answer(backend, "backend", out, |backend| {
            let lane = backend.0.lane_in_context(device as usize, crate::ze_context_handle_t(context as usize))?;
            Ok(Box::into_raw(Box::new(cze_lane(lane))))
        })
    }
}

/// Submits a copy, and returns without waiting for it. It keeps no pointer into the request, but the memory to be copied
/// must stay valid until the copy is done. `out` may be NULL if no event is wanted.
///
/// With pageable memory, or with that of a GPU which is no peer, the copy goes through pinned buffers. The call then first
/// waits for all that the copy follows, and returns when the last piece is under way; docs/guarantees.md has more.
///
/// A refused request writes nothing. If the driver fails half-way, part of the destination may be written. The call then
/// waits up to `CZE_TIMEOUT_MS` for the accepted commands to end, and `cze_commands_may_run` tells if they did not.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_lane_copy(
    lane: *mut cze_lane,
    copy: *const cze_copy,
    out: *mut *mut cze_event,
) -> cze_status {
    guard(|| {
        // SAFETY: the ABI's contract, and this function's.
        unsafe {
            let (lane, (copy, flags)) = (borrow(lane, "lane")?, read_copy(copy)?);
            let event = lane.0.copy_raw_with(&copy, flags)?;
            if !out.is_null() {
                out.write(event::into_handle(event));
            }
        }
        Ok(())
    })
}

/// Refuses a request as `cze_lane_copy` would, and copies nothing. It tells whether that call would wait for all that the
/// copy follows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_lane_check(lane: *mut cze_lane, copy: *const cze_copy, waits: *mut bool) -> cze_status {
    // SAFETY: the ABI's contract.
    unsafe { answer(lane, "lane", waits, |lane| lane.0.check(&read_copy(copy)?.0)) }
}

/// For a caller with an in-order queue of its own, such as SYCL's. If that queue would copy the request at no greater cost,
/// and so save an exchange of events, this counts the request and gives its run: copy that yourself.
/// Otherwise `out->bytes` is 0, nothing has happened, and the request is for `cze_lane_copy`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_lane_offer(lane: *mut cze_lane, copy: *const cze_copy, out: *mut cze_run) -> cze_status {
    let nothing = cze_run { source: std::ptr::null(), dest: std::ptr::null_mut(), bytes: 0 };
    // SAFETY: the ABI's contract.
    unsafe {
        answer(lane, "lane", out, |lane| {
            let (copy, flags) = read_copy(copy)?;
            Ok(lane.0.offer(&copy, flags)?.map_or(nothing, |Run { source, dest, bytes }| cze_run {
                source,
                dest,
                bytes,
            }))
        })
    }
}

/// Waits for the lane's copies for as long as each takes less than `CZE_TIMEOUT_MS`, then gives up the handle. Its
/// events stay usable. If a copy takes longer, this logs a warning and returns with it pending: to free memory
/// safely, wait for the last event instead.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cze_lane_destroy(lane: *mut cze_lane) {
    // SAFETY: the ABI's contract.
    unsafe { destroy(lane) }
}

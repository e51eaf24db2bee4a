//! What a stream is given to do.

use crate::event::Summary;
use crate::plan::{Plan, Strategy};
use crate::{Direction, Event};
use level_zero_sys::ze_event_handle_t;
use std::ffi::c_void;

/// An allocation on another device than the stream's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PeerMemory {
    pub device: usize,
    /// The driver's id for it.
    pub allocation: u64,
}

/// Where a request's memory lives.
#[derive(Clone, Copy)]
pub(crate) struct Route {
    pub direction: Direction,
    /// Whether the stream's driver allocated both sides.
    pub driver_memory: bool,
    /// For the source and for the destination.
    pub peers: [Option<PeerMemory>; 2],
}

/// A checked request, with what is known of its memory.
pub(crate) struct Job<'a> {
    pub plan: &'a Plan<'a>,
    pub source: *const c_void,
    pub dest: *mut c_void,
    pub route: Route,
    pub forced: Option<Strategy>,
    pub after: &'a [Event],
    pub after_native: &'a [ze_event_handle_t],
    /// The caller's request, if this is only a step of it. Messages name that, and only the step's commands count.
    pub part_of: Option<Summary>,
}

impl Job<'_> {
    /// Intel's driver takes short cuts with a 1D copy of host memory that has no event to wait for. It may read ordinary
    /// memory during the append, before earlier commands have written it, or block until the list is idle and then copy
    /// on the CPU. So such copies wait for the lane's previous request, even on an in-order list.
    pub(super) fn touches_host(&self) -> bool {
        let on_devices = matches!(self.route.direction, Direction::WithinDevice | Direction::BetweenDevices);
        !on_devices && self.plan.shape().bytes > 0
    }
}

//! A decision as steps. Each waits for the one before it, and the last is on the lane's device.
//!
//! In a relay each device touches only its own strided memory, and they meet in a buffer on the lane's device. It starts
//! and ends in the lane's order, so one buffer serves all of a lane's relays.

use super::Decision;
use crate::base::words::Way;

/// What a step copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The request.
    Whole,
    /// The source into the buffer.
    Pack,
    /// The buffer into the destination.
    Unpack,
    /// Nothing: it only passes the order on.
    Nothing,
}

/// Commands on one list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// Whether the peer runs it, on its compute engine. Otherwise the lane's device does, on the decision's engine.
    pub on_peer: bool,
    /// What it copies.
    pub part: Part,
}

/// The steps of a direct copy or a relay. A staged copy is one [`Part::Whole`] for each of its pieces.
///
/// The peer may not see the events that the request waits for, so with `has_waits` the lane's device waits for them.
pub fn schedule(decision: &Decision, source_on_peer: bool, has_waits: bool) -> &'static [Step] {
    const fn here(part: Part) -> Step {
        Step { on_peer: false, part }
    }
    const fn there(part: Part) -> Step {
        Step { on_peer: true, part }
    }
    const PULL: &[Step] = &[here(Part::Nothing), there(Part::Pack), here(Part::Unpack)];
    const PUSH: &[Step] = &[here(Part::Pack), there(Part::Unpack), here(Part::Nothing)];
    match (decision.way, source_on_peer) {
        (Way::Relayed, true) => &PULL[usize::from(!has_waits)..],
        (Way::Relayed, false) => PUSH,
        _ => const { &[here(Part::Whole)] },
    }
}

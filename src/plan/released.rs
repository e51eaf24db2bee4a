//! What earlier releases exported and lanes no longer use. It is kept for the programs that call it.

use super::policy::{Decision, MAX_RELAY_BYTES};
use crate::base::words::{Shape, Strategy, Way};

/// Rows below this width waste most of a link's transfers. Celerity packs them when it stages them through the host.
const NARROW_ROW: u64 = 64;

/// Up to this many rows cross a link in less time than a relay's further steps take.
const MAX_DIRECT_ROWS: u64 = 4096;

/// What the choice depends on.
#[derive(Clone, Copy, Debug)]
pub struct Facts {
    /// The request.
    pub shape: Shape,
    /// The strategy that the user asked for.
    pub forced: Option<Strategy>,
    /// Whether the driver allocated both sides.
    pub driver_memory: bool,
    /// Whether the lane has the kernel.
    pub kernel: bool,
    /// Whether one side is on the host and the other on a device.
    pub host_link: bool,
    /// Whether the driver's region copy moves one byte per work-item, as Intel's does on a compute engine.
    pub bytewise_regions: bool,
}

/// Picks the strategy. The first row that fits decides:
///
/// | Case | Strategy |
/// |---|---|
/// | Either side is ordinary host memory, or `plain` or `rows` is forced | 1D copies |
/// | The lane has the kernel, and it is forced | kernel |
/// | Nothing is forced, one box of wide rows crosses the host's link, and regions are not bytewise | native, as below |
/// | The lane has the kernel, nothing is forced, and the request is not one contiguous run | kernel |
/// | Every box is contiguous | plain |
/// | Otherwise | region |
///
/// 1D copies count as plain where every box is contiguous, and as rows otherwise.
pub fn choose(facts: Facts) -> Strategy {
    let contiguous = facts.shape.runs == facts.shape.blocks;
    let unless_contiguous = |strategy| if contiguous { Strategy::Plain } else { strategy };
    let wide_box = facts.shape.blocks == 1 && !has_narrow_rows(facts.shape);
    match facts.forced {
        _ if facts.shape.runs == 0 => Strategy::Plain,
        _ if !facts.driver_memory => unless_contiguous(Strategy::Rows),
        Some(Strategy::Plain | Strategy::Rows) => unless_contiguous(Strategy::Rows),
        Some(Strategy::Kernel) if facts.kernel => Strategy::Kernel,
        None if wide_box && facts.host_link && !facts.bytewise_regions => unless_contiguous(Strategy::Region),
        None if facts.kernel && facts.shape.runs > 1 => Strategy::Kernel,
        _ => unless_contiguous(Strategy::Region),
    }
}

/// Whether a request with this shape on a peer's side should cross the link packed.
pub fn worth_relaying(shape: Shape) -> bool {
    shape.runs > MAX_DIRECT_ROWS && has_narrow_rows(shape) && shape.bytes <= MAX_RELAY_BYTES
}

fn has_narrow_rows(shape: Shape) -> bool {
    shape.bytes / NARROW_ROW < shape.runs
}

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

/// Lanes no longer follow this; their steps are in `exec::steps`.
///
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

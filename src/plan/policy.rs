//! The one decision about a request: its way, engine and strategy. The cheapest that is allowed wins.

use super::{Costs, Link};
use crate::base::words::{Engine, Fallback, Shape, Strategy, Way};
use serde::{Deserialize, Serialize};

/// The most that a relay takes, which is the most that Celerity packs when it stages a copy through the host.
pub(super) const MAX_RELAY_BYTES: u64 = 64 << 20;

/// From here on, a row fills a link's packets.
const WIDE_ROW: u64 = 256;

/// All that the decision depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Situation {
    /// The request.
    pub shape: Shape,
    /// What it crosses.
    pub link: Link,
    /// By engine, the commands that region copies would take.
    pub region_commands: [u64; 2],
    /// Whether a side is ordinary host memory.
    pub ordinary: bool,
    /// Whether the caller knows of a kernel that the compute engine would run first.
    pub compute_busy: bool,
    /// Whether the lane has an unfinished request that needed the compute engine.
    pub follows_compute: bool,
    /// By engine, whether the device has it.
    pub engines: [bool; 2],
    /// Whether the lane has the kernel.
    pub kernel: bool,
    /// Whether the peer that holds one side could run half of a relay.
    pub relay: bool,
    /// The strategy that the user asked for.
    pub forced_strategy: Option<Strategy>,
    /// The engine that the user asked for.
    pub forced_engine: Option<Engine>,
}

impl Situation {
    /// On an idle device that has everything, in driver memory, with one region copy to a box.
    pub fn new(shape: Shape, link: Link) -> Self {
        Self {
            shape,
            link,
            region_commands: [shape.blocks; 2],
            ordinary: false,
            compute_busy: false,
            follows_compute: false,
            engines: [true; 2],
            kernel: true,
            relay: link.is_peer(),
            forced_strategy: None,
            forced_engine: None,
        }
    }

    fn kernel_is_forced(&self) -> bool {
        let can_run = self.kernel && self.engines[Engine::Compute as usize] && !self.ordinary;
        can_run && self.forced_strategy == Some(Strategy::Kernel)
    }

    /// A forced kernel needs the compute engine, and a missing engine cannot be forced.
    fn allows(&self, engine: Engine) -> bool {
        let wanted = if self.kernel_is_forced() { Some(Engine::Compute) } else { self.forced_engine };
        self.engines[engine as usize] && wanted.is_none_or(|wanted| wanted == engine || !self.engines[wanted as usize])
    }

    fn is_forced(&self) -> bool {
        self.forced_strategy.is_some() || self.forced_engine.is_some()
    }

    /// What an engine costs others, or makes the request wait, beside its own time.
    fn surcharge(&self, costs: &Costs, engine: Engine) -> f64 {
        match engine {
            _ if self.link == Link::Within => 0.0,
            // Waiting there for the compute engine, it would hold back every other lane's copies.
            Engine::Copy if self.follows_compute => costs.busy_wait_us,
            Engine::Copy => 0.0,
            Engine::Compute if self.follows_compute => 0.0,
            Engine::Compute if self.compute_busy => costs.busy_wait_us,
            Engine::Compute
                if self.shape.runs == self.shape.blocks || self.shape.bytes / WIDE_ROW >= self.shape.runs =>
            {
                costs.spare_compute_us
            }
            Engine::Compute => 0.0,
        }
    }
}

/// Why a request went as it did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "`text` says it")]
pub enum Reason {
    Forced,
    Empty,
    Cheapest,
    SparesCompute,
    ComputeBusy,
    FollowsCompute,
    SavesExchange,
}

impl Reason {
    /// The reason in words.
    pub fn text(self) -> &'static str {
        match self {
            Self::Forced => "it is the cheapest that CZE_STRATEGY and CZE_ENGINE allow",
            Self::Empty => "there is nothing to copy",
            Self::Cheapest => "it is the cheapest",
            Self::SparesCompute => "that leaves the compute engine to kernels",
            Self::ComputeBusy => "the compute engine is busy",
            Self::FollowsCompute => {
                "the lane's earlier work is there, and a wait on the copy engine holds back other lanes"
            }
            Self::SavesExchange => "the caller's queue can order one run without an exchange of events",
        }
    }
}

/// How a request is carried out.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Decision {
    /// By which way.
    pub way: Way,
    /// On which engine of the lane's device.
    pub engine: Engine,
    /// By what means.
    pub strategy: Strategy,
    /// Why.
    pub reason: Reason,
    /// What kept it from a cheaper method.
    pub fallback: Option<Fallback>,
    /// What the table says it takes.
    pub estimate_us: f64,
}

impl Decision {
    /// A direct copy by this method, whatever it costs.
    pub fn forced(engine: Engine, strategy: Strategy) -> Self {
        Self { way: Way::Direct, engine, strategy, reason: Reason::Forced, fallback: None, estimate_us: 0.0 }
    }
}

/// Calls `offer` with each method that is allowed, the copy engine's first so that it wins a tie. The kernel is offered
/// even where the lane lacks it.
fn each_method(costs: &Costs, situation: &Situation, mut offer: impl FnMut(Way, Engine, Strategy, f64)) {
    let &Situation { shape: Shape { blocks, runs, bytes }, link, ordinary, forced_strategy: forced, .. } = situation;
    let by_rows = ordinary || matches!(forced, Some(Strategy::Plain | Strategy::Rows));
    let only_kernel = situation.kernel_is_forced();
    for engine in [Engine::Copy, Engine::Compute].into_iter().filter(|&engine| situation.allows(engine) && !only_kernel)
    {
        let curve = if engine == Engine::Copy { &costs[link].copy } else { &costs[link].compute };
        if runs > blocks && !by_rows {
            offer(
                Way::Direct,
                engine,
                Strategy::Region,
                curve.time(bytes, runs, situation.region_commands[engine as usize]),
            );
        }
        if runs == blocks || by_rows || forced.is_none() {
            let mapping = if ordinary {
                (runs - 1) as f64 * (costs.ordinary_run_us - curve.per_command_us).max(0.0)
            } else {
                0.0
            };
            offer(
                Way::Direct,
                engine,
                if runs == blocks { Strategy::Plain } else { Strategy::Rows },
                curve.time(bytes, runs, runs) + mapping,
            );
        }
    }
    if situation.allows(Engine::Compute) && !ordinary && matches!(forced, None | Some(Strategy::Kernel)) {
        let kernel = |link: Link| costs[link].kernel.time(bytes, runs, blocks);
        offer(Way::Direct, Engine::Compute, Strategy::Kernel, kernel(link));
        if link == Link::StridedPeer
            && situation.relay
            && situation.kernel
            && forced.is_none()
            && bytes <= MAX_RELAY_BYTES
        {
            let packing = (kernel(Link::Within) - costs[Link::Within].kernel.start_us[0]).max(0.0);
            offer(Way::Relayed, Engine::Compute, Strategy::Kernel, packing + kernel(Link::PackedPeer) + costs.relay_us);
        }
    }
}

/// Picks the cheapest method. For ordinary memory, `staged` is the half of the request between the device and pinned
/// memory, if the lane can stage. The device has at least one engine.
pub fn decide(costs: &Costs, situation: &Situation, staged: Option<&Situation>) -> Decision {
    let Shape { runs, bytes, .. } = situation.shape;
    let preferred =
        if situation.follows_compute { [Engine::Compute, Engine::Copy] } else { [Engine::Copy, Engine::Compute] };
    let engine = if situation.allows(preferred[0]) { preferred[0] } else { preferred[1] };
    let mut best = Decision { reason: Reason::Empty, ..Decision::forced(engine, Strategy::Plain) };
    if runs == 0 {
        return best;
    }
    // The lowest cost with surcharges, the quickest engine without them, and what a missing kernel would have cost.
    let (mut lowest, mut quickest, mut missed) = (None, None, f64::INFINITY);
    each_method(costs, situation, |way, engine, strategy, time| {
        let cost = time + situation.surcharge(costs, engine);
        if strategy == Strategy::Kernel && !situation.kernel {
            missed = cost;
            return;
        }
        if lowest.is_none_or(|lowest| cost < lowest) {
            (lowest, best) = (Some(cost), Decision { way, engine, strategy, estimate_us: time, ..best });
        }
        if quickest.is_none_or(|(least, _)| time < least) {
            quickest = Some((time, engine));
        }
    });
    best.reason = match best.engine {
        _ if situation.is_forced() => Reason::Forced,
        engine if quickest.is_some_and(|(_, quickest)| quickest == engine) => Reason::Cheapest,
        Engine::Compute => Reason::FollowsCompute,
        Engine::Copy if situation.compute_busy => Reason::ComputeBusy,
        Engine::Copy => Reason::SparesCompute,
    };
    if !situation.ordinary || runs == 1 {
        best.fallback = lowest.is_some_and(|lowest| missed < lowest).then_some(Fallback::NoKernel);
        return best;
    }
    if let Some(half) = staged.filter(|_| situation.forced_strategy.is_none()) {
        let device_side = decide(costs, half, None);
        let by_rows = (runs - 1) as f64 * costs.ordinary_run_us + bytes as f64 * 1e-3 / costs.ordinary_gb_per_s;
        let packing = costs.staging_us + bytes as f64 * 1e-3 / costs.staging_gb_per_s;
        if packing < by_rows {
            return Decision { way: Way::Staged, estimate_us: packing + device_side.estimate_us, ..device_side };
        }
    }
    best.fallback = (!matches!(situation.forced_strategy, Some(Strategy::Plain | Strategy::Rows)))
        .then_some(Fallback::OrdinaryMemory);
    best
}

/// Whether a caller whose own queue still has work should copy this itself. For one run that does not involve a peer,
/// the queue sends the command that we would, and needs no events to order it.
pub fn hands_back(situation: &Situation, lane_is_idle: bool) -> bool {
    situation.shape.runs == 1
        && lane_is_idle
        && !situation.link.is_peer()
        && !situation.ordinary
        && !situation.is_forced()
}

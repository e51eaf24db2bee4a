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
    /// Whether a side is pageable host memory.
    pub ordinary: bool,
    /// Whether the caller knows of a kernel that the compute engine would run first.
    pub compute_busy: bool,
    /// Whether the lane has an unfinished request that needed the compute engine.
    pub follows_compute: bool,
    /// Whether it must wait for something that has not happened: an event, native or ours, or its lane's earlier work.
    pub waits: bool,
    /// Whether the driver's own copies on the compute engine would give the right bytes.
    pub compute_copies: bool,
    /// By engine, whether the device has it.
    pub engines: [bool; 2],
    /// Whether the lane has the kernel.
    pub kernel: bool,
    /// Whether the source is on a peer that could pack it.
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
            waits: false,
            compute_copies: true,
            engines: [true; 2],
            kernel: true,
            relay: link.is_peer(),
            forced_strategy: None,
            forced_engine: None,
        }
    }

    fn has(&self, engine: Engine) -> bool {
        self.engines[engine as usize]
    }

    fn may_take_kernel(&self) -> bool {
        let can_run = self.kernel && self.has(Engine::Compute) && !self.ordinary;
        can_run && matches!(self.forced_strategy, None | Some(Strategy::Kernel))
    }

    fn kernel_is_forced(&self) -> bool {
        self.may_take_kernel() && self.forced_strategy.is_some()
    }

    /// The one engine that it must take, if there is one. Right bytes come before what the user asked for.
    fn required_engine(&self) -> Option<Engine> {
        if self.kernel_is_forced() {
            return Some(Engine::Compute);
        }
        let wanted =
            if self.compute_copies || self.may_take_kernel() { self.forced_engine } else { Some(Engine::Copy) };
        wanted.filter(|&engine| self.has(engine))
    }

    fn allows(&self, engine: Engine) -> bool {
        self.has(engine) && self.required_engine().is_none_or(|required| required == engine)
    }

    fn allows_native_copies(&self, engine: Engine) -> bool {
        let kernel_stands_in = engine == Engine::Compute && !self.compute_copies && self.may_take_kernel();
        self.allows(engine) && !self.kernel_is_forced() && !kernel_stands_in
    }

    /// The peer packs at once, since its engine must never wait on behalf of another device.
    fn allows_relay(&self) -> bool {
        let is_possible = self.relay && self.kernel && !self.waits && self.shape.bytes <= MAX_RELAY_BYTES;
        is_possible && self.link == Link::StridedPeer && self.forced_strategy.is_none()
    }

    fn has_wide_rows(&self) -> bool {
        self.shape.runs == self.shape.blocks || self.shape.bytes / WIDE_ROW >= self.shape.runs
    }

    fn is_forced(&self) -> bool {
        self.forced_strategy.is_some() || self.forced_engine.is_some()
    }

    fn is_one_plain_run(&self) -> bool {
        self.shape.runs == 1 && !self.ordinary && self.compute_copies && !self.is_forced()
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
            Engine::Compute if self.has_wide_rows() => costs.spare_compute_us,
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
    let only_rows = ordinary || matches!(forced, Some(Strategy::Plain | Strategy::Rows));
    let is_contiguous = runs == blocks;
    for (engine, curve) in [(Engine::Copy, &costs[link].copy), (Engine::Compute, &costs[link].compute)] {
        if !situation.allows_native_copies(engine) {
            continue;
        }
        if !is_contiguous && !only_rows {
            let commands = situation.region_commands[engine as usize];
            offer(Way::Direct, engine, Strategy::Region, curve.time(bytes, runs, commands));
        }
        if is_contiguous || only_rows || forced.is_none() {
            let mapping_per_run = if ordinary { (costs.ordinary_run_us - curve.per_command_us).max(0.0) } else { 0.0 };
            let strategy = if is_contiguous { Strategy::Plain } else { Strategy::Rows };
            offer(Way::Direct, engine, strategy, curve.time(bytes, runs, runs) + (runs - 1) as f64 * mapping_per_run);
        }
    }
    if situation.allows(Engine::Compute) && !only_rows && forced != Some(Strategy::Region) {
        let kernel = |link: Link| costs[link].kernel.time(bytes, runs, blocks);
        offer(Way::Direct, Engine::Compute, Strategy::Kernel, kernel(link));
        if situation.allows_relay() {
            let packing = (kernel(Link::Within) - costs[Link::Within].kernel.start_us[0]).max(0.0);
            offer(Way::Relayed, Engine::Compute, Strategy::Kernel, packing + kernel(Link::PackedPeer) + costs.relay_us);
        }
    }
}

/// Picks the cheapest method. For pageable memory, `staged` is the half of the request between the device and pinned
/// memory, if the lane can stage. The device has at least one engine.
pub fn decide(costs: &Costs, situation: &Situation, staged: Option<&Situation>) -> Decision {
    let Shape { runs, bytes, .. } = situation.shape;
    let mut direct = cheapest_method(costs, situation);
    if !situation.ordinary || runs <= 1 {
        return direct;
    }
    if let (Some(half), None) = (staged, situation.forced_strategy) {
        let mapping = (runs - 1) as f64 * costs.ordinary_run_us + bytes as f64 * 1e-3 / costs.ordinary_gb_per_s;
        let packing = costs.staging_us + bytes as f64 * 1e-3 / costs.staging_gb_per_s;
        if packing < mapping {
            let device_side = cheapest_method(costs, half);
            return Decision { way: Way::Staged, estimate_us: packing + device_side.estimate_us, ..device_side };
        }
    }
    if !matches!(situation.forced_strategy, Some(Strategy::Plain | Strategy::Rows)) {
        direct.fallback = Some(Fallback::OrdinaryMemory);
    }
    direct
}

fn cheapest_method(costs: &Costs, situation: &Situation) -> Decision {
    let [first, second] =
        if situation.follows_compute { [Engine::Compute, Engine::Copy] } else { [Engine::Copy, Engine::Compute] };
    let engine = if situation.allows(first) { first } else { second };
    let mut best = Decision { reason: Reason::Empty, ..Decision::forced(engine, Strategy::Plain) };
    if situation.shape.runs == 0 {
        return best;
    }
    let mut lowest_cost = None;
    // What would have won without the surcharges, and what a missing kernel would have cost.
    let (mut quickest, mut missed_cost) = (None, f64::INFINITY);
    each_method(costs, situation, |way, engine, strategy, time| {
        let cost = time + situation.surcharge(costs, engine);
        if strategy == Strategy::Kernel && !situation.kernel {
            missed_cost = cost;
            return;
        }
        if lowest_cost.is_none_or(|lowest| cost < lowest) {
            lowest_cost = Some(cost);
            best = Decision { way, engine, strategy, estimate_us: time, ..best };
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
    if lowest_cost.is_some_and(|lowest| missed_cost < lowest) {
        best.fallback = Some(Fallback::NoKernel);
    }
    best
}

/// Whether a caller with an in-order queue should copy this itself. For one run that does not involve a peer, the queue
/// sends the command that we would, and needs no events to order it.
pub fn hands_back(situation: &Situation, lane_is_idle: bool) -> bool {
    situation.is_one_plain_run() && !situation.link.is_peer() && lane_is_idle
}

/// The same for a run to or from a peer, which the queue copies on its compute engine. Behind its own kernel it then waits
/// for no event, and holds up no copy engine. But it must be short, and have no other lane's kernel ahead of it.
pub(crate) fn hands_back_peer_run(costs: &Costs, situation: &Situation) -> bool {
    let curve = &costs[situation.link].compute;
    let occupies_us = curve.time(situation.shape.bytes, 1, 1) - curve.time(0, 1, 1);
    situation.is_one_plain_run() && !situation.compute_busy && occupies_us <= costs.spare_compute_us
}

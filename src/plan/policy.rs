//! Picks the engine and the strategy for one device's copy. The cheapest method that is allowed wins.

use super::{Costs, Link, Methods};
use crate::base::words::{Engine, Fallback, Shape, Strategy, Way};
use serde::{Deserialize, Serialize};

/// The most that a relay takes, which is the most that Celerity packs when it stages a copy through the host.
const MAX_RELAY_BYTES: u64 = 64 << 20;

/// From here on, a row fills a link's packets.
const WIDE_ROW: u64 = 256;

/// All that the decision depends on.
#[derive(Clone, Copy, Debug)]
pub struct Situation {
    pub shape: Shape,
    pub link: Link,
    /// By engine, the commands that region copies would take.
    pub region_commands: [u64; 2],
    /// Those that give the right bytes here.
    pub methods: Methods,
    /// Whether the caller knows of a kernel that the compute engine would run first.
    pub compute_busy: bool,
    /// Whether the lane has an unfinished request that needed the compute engine.
    pub follows_compute: bool,
    /// Whether the source is on a peer that could pack it at once.
    pub may_relay: bool,
    pub forced_strategy: Option<Strategy>,
    pub forced_engine: Option<Engine>,
}

impl Situation {
    /// On an idle device that has every method, with one region copy to a box.
    pub fn new(shape: Shape, link: Link) -> Self {
        let (compute_busy, follows_compute, may_relay, forced_strategy, forced_engine) = Default::default();
        let (region_commands, methods) = ([shape.blocks; 2], Methods::ALL);
        Self {
            shape,
            link,
            region_commands,
            methods,
            compute_busy,
            follows_compute,
            may_relay,
            forced_strategy,
            forced_engine,
        }
    }

    /// What the user's settings leave of these methods. Right bytes come first, so they never leave none.
    fn allowed(&self, methods: Methods) -> Methods {
        let has_regions = methods.iter().any(|(_, strategy)| strategy == Strategy::Region);
        let by_strategy = methods.prefer(|engine, strategy| match self.forced_strategy {
            None => true,
            // A contiguous box takes a 1D copy, on an engine that has region copies if there is one.
            Some(Strategy::Region) => {
                strategy != Strategy::Kernel && (methods.has(engine, Strategy::Region) || !has_regions)
            }
            Some(Strategy::Rows) => strategy == Strategy::Plain,
            Some(forced) => strategy == forced,
        });
        by_strategy.prefer(|engine, _| self.forced_engine.is_none_or(|forced| engine == forced))
    }

    fn is_forced(&self) -> bool {
        self.forced_strategy.is_some() || self.forced_engine.is_some()
    }

    /// What an engine costs others, or makes the request wait, beside its own time.
    fn surcharge(&self, costs: &Costs, engine: Engine) -> f64 {
        let has_wide_rows = self.shape.runs == self.shape.blocks || self.shape.bytes / WIDE_ROW >= self.shape.runs;
        match engine {
            _ if self.link == Link::Within => 0.0,
            // Waiting there for the compute engine, it would hold back every other lane's copies.
            Engine::Copy if self.follows_compute => costs.busy_wait_us,
            Engine::Copy => 0.0,
            Engine::Compute if self.follows_compute => 0.0,
            Engine::Compute if self.compute_busy => costs.busy_wait_us,
            Engine::Compute if has_wide_rows => costs.spare_compute_us,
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
pub struct Decision {
    pub way: Way,
    pub engine: Engine,
    pub strategy: Strategy,
    pub reason: Reason,
    /// What kept it from a cheaper method.
    pub fallback: Option<Fallback>,
}

impl Decision {
    /// A direct copy by this method, whatever it costs.
    pub fn forced(engine: Engine, strategy: Strategy) -> Self {
        Self { way: Way::Direct, engine, strategy, reason: Reason::Forced, fallback: None }
    }
}

/// The ways in which these methods could make the copy, each with its time.
fn candidates(costs: &Costs, situation: &Situation, methods: Methods) -> impl Iterator<Item = (Decision, f64)> {
    let &Situation { shape: Shape { blocks, runs, bytes }, link, region_commands, forced_strategy, .. } = situation;
    let kernel = move |link: Link| costs[link].kernel.time(bytes, runs, blocks);
    let direct = methods.iter().filter_map(move |(engine, strategy)| {
        let curve = if engine == Engine::Copy { &costs[link].copy } else { &costs[link].compute };
        let (strategy, time) = match strategy {
            Strategy::Kernel => (strategy, kernel(link)),
            Strategy::Region if runs == blocks => return None,
            Strategy::Region => (strategy, curve.time(bytes, runs, region_commands[engine as usize])),
            _ if runs == blocks => (Strategy::Plain, curve.time(bytes, runs, runs)),
            _ if forced_strategy.is_some() && methods.has(engine, Strategy::Region) => return None,
            _ => (Strategy::Rows, curve.time(bytes, runs, runs)),
        };
        Some((Decision::forced(engine, strategy), time))
    });
    let suits_relay = link == Link::StridedPeer && bytes <= MAX_RELAY_BYTES && forced_strategy.is_none();
    let relayed = (situation.may_relay && suits_relay && methods.has(Engine::Compute, Strategy::Kernel)).then(|| {
        let packing = (kernel(Link::Within) - costs[Link::Within].kernel.start_us[0]).max(0.0);
        let relay = Decision { way: Way::Relayed, ..Decision::forced(Engine::Compute, Strategy::Kernel) };
        (relay, packing + kernel(Link::PackedPeer) + costs.relay_us)
    });
    direct.chain(relayed)
}

/// Picks the cheapest method, unless there is none.
pub fn decide(costs: &Costs, situation: &Situation) -> Option<Decision> {
    let methods = situation.allowed(situation.methods);
    if situation.shape.runs == 0 {
        let (engine, _) =
            methods.prefer(|engine, _| (engine == Engine::Compute) == situation.follows_compute).iter().next()?;
        return Some(Decision { reason: Reason::Empty, ..Decision::forced(engine, Strategy::Plain) });
    }
    let cost = |(decision, time): &(Decision, f64)| time + situation.surcharge(costs, decision.engine);
    let cheapest = |methods| candidates(costs, situation, methods).min_by(|a, b| cost(a).total_cmp(&cost(b)));
    let (best, best_time) = cheapest(methods)?;
    let is_quicker_elsewhere = |(other, time): (Decision, f64)| other.engine != best.engine && time < best_time;
    let reason = match best.engine {
        _ if situation.is_forced() => Reason::Forced,
        _ if !candidates(costs, situation, methods).any(is_quicker_elsewhere) => Reason::Cheapest,
        Engine::Compute => Reason::FollowsCompute,
        Engine::Copy if situation.compute_busy => Reason::ComputeBusy,
        Engine::Copy => Reason::SparesCompute,
    };
    let misses_kernel = !situation.methods.has(Engine::Compute, Strategy::Kernel)
        && cheapest(situation.allowed(Methods::ALL)).is_some_and(|(ideal, _)| ideal.strategy == Strategy::Kernel);
    Some(Decision { reason, fallback: misses_kernel.then_some(Fallback::NoKernel), ..best })
}

/// Whether a caller with an in-order queue should copy this itself. For one run, the queue sends the command that we
/// would, and needs no events to order it. It copies a peer's run on its compute engine, so that run must be short, and
/// have no other lane's kernel ahead of it.
pub fn is_better_handed_over(costs: &Costs, situation: &Situation) -> bool {
    let &Situation { shape, link, compute_busy, .. } = situation;
    let occupies_us = || costs[link].compute.time(shape.bytes, 1, 1) - costs[link].compute.time(0, 1, 1);
    shape.runs == 1
        && !situation.is_forced()
        && (!link.is_peer() || (!compute_busy && occupies_us() <= costs.spare_compute_us))
}

impl Costs {
    /// The engine and the strategy that an idle device would take for a direct copy, with the copy kernel or without.
    pub fn choice(&self, shape: Shape, link: Link, has_kernel: bool) -> Option<(Engine, Strategy)> {
        let methods = Methods::ALL.filter(|_, strategy| has_kernel || strategy != Strategy::Kernel);
        decide(self, &Situation { methods, ..Situation::new(shape, link) }).map(|best| (best.engine, best.strategy))
    }
}

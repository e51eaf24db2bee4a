//! What is measured: which copies run at once, and by which route.

use celerity_ze::Engine;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Host,
    Device(usize),
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Host => write!(f, "host"),
            Self::Device(device) => write!(f, "GPU {device}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// One copy, by this engine of the device. Between two devices, the source's runs it.
    Direct(Engine),
    /// As on stock Celerity: a download, a wait on the host, and an upload.
    ThroughHost,
    /// As this backend sends a large copy: each piece goes up while the next comes down.
    InPieces,
}

impl Route {
    pub fn name(self) -> &'static str {
        match self {
            Self::Direct(Engine::Copy) => "copy engine",
            Self::Direct(Engine::Compute) => "compute engine",
            Self::ThroughHost => "through the host",
            Self::InPieces => "through the host in pieces",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    OneWay,
    BothWays,
    AllAtOnce,
}

impl Pattern {
    pub fn name(self) -> &'static str {
        ["one way", "both ways at once", "all at once"][self as usize]
    }
}

#[derive(Clone, Debug)]
pub struct Case {
    pub pattern: Pattern,
    /// The copies that start together, each from one end to the other. No two have the same device as their source, or as
    /// their destination.
    pub flows: Vec<[End; 2]>,
    pub route: Route,
}

impl Case {
    pub fn ends(&self) -> String {
        match (self.pattern, self.flows[0]) {
            (Pattern::OneWay, [from, to]) => format!("{from} to {to}"),
            (Pattern::BothWays, [from, to]) => format!("{from} and {to}"),
            (Pattern::AllAtOnce, [End::Host, _]) => "host to each GPU".into(),
            (Pattern::AllAtOnce, [_, End::Host]) => "each GPU to host".into(),
            (Pattern::AllAtOnce, _) => "each GPU to the next".into(),
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, {}, {}", self.ends(), self.pattern.name(), self.route.name())
    }
}

/// `pairs` says why two devices are no peers, and `has` whether a device has an engine.
pub fn all(
    devices: &[usize],
    pairs: &[([usize; 2], Option<String>)],
    has: impl Fn(usize, Engine) -> bool,
) -> Vec<Case> {
    let with_host = devices.iter().map(|&device| [End::Host, End::Device(device)]);
    let links: Vec<_> = with_host.clone().chain(pairs.iter().map(|(pair, _)| pair.map(End::Device))).collect();
    let mut groups: Vec<(Pattern, Vec<[End; 2]>)> = Vec::new();
    groups.extend(links.iter().flat_map(|&[a, b]| [[a, b], [b, a]]).map(|flow| (Pattern::OneWay, vec![flow])));
    groups.extend(links.iter().map(|&[a, b]| (Pattern::BothWays, vec![[a, b], [b, a]])));
    if devices.len() > 1 {
        groups.push((Pattern::AllAtOnce, with_host.clone().collect()));
        groups.push((Pattern::AllAtOnce, with_host.map(|[host, device]| [device, host]).collect()));
    }
    if devices.len() > 2 {
        let ring = devices.iter().zip(devices.iter().cycle().skip(1)).map(|(&from, &to)| [from, to].map(End::Device));
        groups.push((Pattern::AllAtOnce, ring.collect()));
    }

    let are_peers =
        |a: usize, b: usize| pairs.iter().any(|(pair, obstacle)| *pair == [a.min(b), a.max(b)] && obstacle.is_none());
    let can_take = |flow: &[End; 2], route: Route| match (*flow, route) {
        ([End::Device(from), End::Device(to)], Route::Direct(engine)) => are_peers(from, to) && has(from, engine),
        ([End::Device(_), End::Device(_)], _) => true,
        ([End::Device(device), _] | [_, End::Device(device)], Route::Direct(engine)) => has(device, engine),
        _ => false,
    };
    let routes = [Route::Direct(Engine::Copy), Route::Direct(Engine::Compute), Route::ThroughHost, Route::InPieces];
    let cases = groups
        .iter()
        .flat_map(|(pattern, flows)| routes.map(|route| Case { pattern: *pattern, flows: flows.clone(), route }));
    cases.filter(|case| case.flows.iter().all(|flow| can_take(flow, case.route))).collect()
}

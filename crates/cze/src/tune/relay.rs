//! The cost of a relay between peers.

use super::Tuner;
use super::curves::{rounded, rows};
use crate::measure::{Configured, Load, Method, Workload};
use anyhow::Result;
use celerity_ze::plan::Link;

/// A cost that the policy never takes on.
const PROHIBITIVE_US: f64 = 1e6;

impl Tuner {
    fn time(&mut self, method: &dyn Method, workload: &Workload) -> Result<f64> {
        Ok(self.stopwatch.measure(workload, Load::Idle, &[method])?[0].median_us)
    }

    /// Times a column between peers in all three ways. Peers never take the one through the host.
    pub(super) fn measure_relay(&mut self) -> Result<()> {
        const ROWS: u64 = 8192;
        let has_kernel = |device| self.subject.backend.why_no_kernel(device).is_ok_and(|why| why.is_none());
        if !self.subject.peer.is_some_and(|peer| has_kernel(peer) && has_kernel(self.subject.device)) {
            return Ok(());
        }
        let mut costs = self.costs.clone();
        costs.relay_us = PROHIBITIVE_US;
        let direct = Configured::with_costs(&self.subject, "direct", costs.clone())?;
        costs.relay_us = 0.0;
        let strided = &mut costs[Link::StridedPeer];
        for curve in [&mut strided.compute, &mut strided.copy, &mut strided.kernel] {
            curve.start_us.fill(PROHIBITIVE_US);
        }
        let relaying = Configured::with_costs(&self.subject, "relayed", costs)?;
        let mut time = |method, link| self.time(method, &self.across(link, rows(4, ROWS, false))?);
        let (straight, relayed) = (time(&direct, Link::StridedPeer)?, time(&relaying, Link::StridedPeer)?);
        let staged = time(&direct, Link::ToPackedHost)? + time(&direct, Link::FromPackedHost)?;

        let kernel = |link: Link| self.costs[link].kernel.time(4 * ROWS, ROWS, 1);
        let steps = kernel(Link::Within) - self.costs[Link::Within].kernel.start_us[0] + kernel(Link::PackedPeer);
        self.costs.relay_us = rounded((relayed - steps).max(0.0));
        let advice = if staged < straight.min(relayed) { "; try CZE_PEERS=off" } else { "" };
        self.notes.push(format!(
            "A column of {ROWS} rows between peers takes {straight:.1} us direct, {relayed:.1} relayed and {staged:.1} through the host{advice}."
        ));
        Ok(())
    }
}

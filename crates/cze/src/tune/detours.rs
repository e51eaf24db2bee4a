//! The costs of the ways that take several steps: staging ordinary memory, and relaying between peers.

use super::Tuner;
use super::curves::{rounded, rows};
use crate::measure::{Configured, Load, Method, Workload};
use anyhow::Result;
use celerity_ze::plan::Link;
use copy_check::{Case, Place};

/// A cost that the policy never takes on.
const PROHIBITIVE_US: f64 = 1e6;

impl Tuner {
    fn time(&mut self, method: &dyn Method, workload: &Workload) -> Result<f64> {
        Ok(self.stopwatch.measure(workload, Load::Idle, &[method])?[0].median_us)
    }

    /// The mean of an upload and a download.
    fn time_ordinary(&mut self, method: &dyn Method, case: Case) -> Result<f64> {
        let here = Place::Device(self.subject.device);
        let up = self.time(method, &Workload::new(case.clone(), [Place::Ordinary, here]))?;
        Ok((up + self.time(method, &Workload::new(case, [here, Place::Ordinary]))?) / 2.0)
    }

    pub(super) fn measure_ordinary(&mut self) -> Result<()> {
        const RUNS: u64 = 64;
        const LONG: u64 = 4 << 20;
        let rate = |time: f64, start: f64| rounded(LONG as f64 * 1e-3 / (time - start).max(time / 10.0));
        let mut costs = self.costs.clone();
        costs.staging_us = PROHIBITIVE_US;
        let direct = Configured::with_costs(&self.subject, "rows", costs.clone())?;
        let one = self.time_ordinary(&direct, rows(256, 1, false))?;
        let many = self.time_ordinary(&direct, rows(256, RUNS, false))?;
        self.costs.ordinary_run_us = rounded((many - one).max(0.0) / (RUNS - 1) as f64);
        self.costs.ordinary_gb_per_s = rate(self.time_ordinary(&direct, rows(LONG, 1, false))?, one);

        (costs.staging_us, costs.ordinary_run_us) = (0.0, PROHIBITIVE_US);
        let staged = Configured::with_costs(&self.subject, "staged", costs)?;
        let least = self.time_ordinary(&staged, rows(128, 2, false))?;
        self.costs.staging_us = rounded((least - one).max(0.0));
        self.costs.staging_gb_per_s = rate(self.time_ordinary(&staged, rows(4096, LONG / 4096, false))?, least);
        Ok(())
    }

    /// Times a column between peers in all three ways. Only the program can choose the one through the host.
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
            "A column of {ROWS} rows between peers takes {straight:.1} us direct, {relayed:.1} relayed and {staged:.1} staged through the host{advice}."
        ));
        Ok(())
    }
}

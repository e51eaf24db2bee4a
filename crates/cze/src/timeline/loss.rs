//! The summary's last sentence: where most of the devices' idle time went, and what to try.

use super::ranking::{CopyShape, Rankings};
use super::shares::{Activity, Shares};
use celerity_ze::plan::trace::HostWork;
use celerity_ze::{Direction, Way};

/// A smaller share is not worth anybody's work.
const LEAST_LOSS: f64 = 0.03;

/// Of all devices' time together.
pub fn share_of(activity: Activity, processes: &[Shares]) -> f64 {
    let devices = || processes.iter().flat_map(|shares| shares.devices.values());
    let whole: f64 = devices().flat_map(|device| device.times).map(|time| time as f64).sum();
    devices().map(|device| device.times[activity as usize] as f64).sum::<f64>() / whole.max(1.0)
}

pub fn sentence(processes: &[Shares], rankings: &Rankings, has_several_ranks: bool) -> String {
    if !processes.iter().any(|shares| shares.has_kernels) {
        return "No loss can be named, since there is no kernel here.".into();
    }
    // First launches do not grow with the job.
    let losses =
        Activity::ALL.into_iter().filter(|activity| !matches!(activity, Activity::Kernels | Activity::FirstLaunches));
    let steady = (1.0 - share_of(Activity::FirstLaunches, processes)).max(f64::EPSILON);
    let largest =
        losses.map(|activity| (activity, share_of(activity, processes) / steady)).max_by(|a, b| a.1.total_cmp(&b.1));
    let whole = if steady < 0.99 { "the devices' time outside first launches" } else { "the devices' time" };
    match largest.filter(|&(_, share)| share >= LEAST_LOSS) {
        Some((activity, share)) => {
            let (cause, advice) = explain(activity, rankings, has_several_ranks);
            format!("The largest loss is {cause}, with {:.0}% of {whole}: {advice}.", 100.0 * share)
        }
        None => {
            let longest =
                rankings.kernels.in_order().first().map(|(name, _)| format!(", of which {name:?} takes longest"));
            format!(
                "No loss reaches {:.0}% of {whole}: work on the kernels{}.",
                100.0 * LEAST_LOSS,
                longest.unwrap_or_default()
            )
        }
    }
}

fn explain(activity: Activity, rankings: &Rankings, has_several_ranks: bool) -> (String, String) {
    let counted = |work| format!("{} ({} of them)", activity.name(), rankings.count(work));
    let (cause, advice) = match activity {
        Activity::Copies => match rankings.copies.in_order().first() {
            Some((shape, _)) => (format!("copies (above all {shape})"), for_copies(shape, has_several_ranks)),
            None => ("copies".into(), "see their shapes in the timeline"),
        },
        Activity::Allocations => (
            counted(HostWork::Allocation),
            "make buffers once and outside the loop, and touch their whole range early, so that Celerity need not grow them",
        ),
        Activity::HostCopies => {
            (counted(HostWork::Copy), "fence less often or less of a buffer, and keep data on the GPUs between steps")
        }
        Activity::HostTasks => (
            counted(HostWork::Task),
            "move their work into kernels, run them less often, or give them buffers that the next kernel does not wait for",
        ),
        Activity::Submission => (
            "submission (the wait between Celerity's issue and the call to the driver)".into(),
            "launch fewer and larger kernels, and give the job a core for each GPU and three more",
        ),
        Activity::OtherGpus => (
            "waiting for other GPUs".into(),
            "even out the work among them, or let each start early with the hint `oversubscribe`",
        ),
        _ if has_several_ranks => (
            "unknown (no trace sees MPI transfers, Celerity's scheduler or your own code between submissions)".into(),
            "use one rank for each node, and wait or fence less often; Celerity's Tracy support shows more",
        ),
        _ => (
            "unknown (no trace sees Celerity's scheduler, or your own code between submissions)".into(),
            "wait or fence less often, and submit fewer and larger tasks; Celerity's Tracy support shows more",
        ),
    };
    (cause, advice.into())
}

fn for_copies(shape: &CopyShape, has_several_ranks: bool) -> &'static str {
    match (shape.direction, shape.way) {
        (Direction::WithinDevice, _) => {
            "touch each buffer's whole range early, since Celerity copies a buffer when it grows"
        }
        (Direction::BetweenDevices, Way::ThroughHost) => {
            "read less of other GPUs' data, overlap it with the hint `oversubscribe`, and ask `cze doctor` why the GPUs are no peers"
        }
        (Direction::BetweenDevices, _) => "read less of other GPUs' data, or overlap it with the hint `oversubscribe`",
        _ if has_several_ranks => {
            "ranks exchange data through the host, so use one rank for each node, and overlap with the hint `oversubscribe`"
        }
        _ => "keep data on the GPUs between steps, and have fences and host tasks touch less of it",
    }
}

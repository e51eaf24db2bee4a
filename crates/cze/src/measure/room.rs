//! Tells beforehand whether a workload fits into the host's memory, since running out of that would end the process.

use super::Workload;
use crate::measure::Command;
use crate::output::size_name;
use anyhow::{Result, ensure};
use std::path::Path;

/// Of the methods, at most so many list a command for each run.
const LISTING_METHODS: usize = 6;

/// The most bytes that measuring it takes.
pub fn needed_for(workload: &Workload, methods: usize) -> Result<u64> {
    let shape = workload.case.request().check()?.shape();
    let [source, dest] = workload.case.sizes().map(|size| shape.bytes.max(size as u64));
    // Each side has a pattern and a pinned twin, and on a stand-in its device memory is the host's too. Then there are the
    // expected result, and the buffers of stock's route.
    let buffers = 3 * source + 4 * dest + 3 * shape.bytes;
    Ok(buffers + shape.runs * (size_of::<Command>() * (methods + 1).min(LISTING_METHODS)) as u64)
}

pub fn check(needed: u64) -> Result<()> {
    // This meets the limit of `ulimit -v`, and touches no page.
    let can_reserve = std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(needed as usize).is_ok();
    let fits = can_reserve && [free_on_node(), free_in_job()].into_iter().flatten().all(|free| needed <= free);
    ensure!(fits, "it needs {} of host memory, and less is free", size_name(needed));
    Ok(())
}

fn free_on_node() -> Option<u64> {
    let text = std::fs::read_to_string("/proc/meminfo").ok()?;
    let line = text.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

/// By the limits of its control groups, which is how SLURM confines a job.
fn free_in_job() -> Option<u64> {
    let groups = std::fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = Path::new("/sys/fs/cgroup").join(groups.lines().find_map(|line| line.strip_prefix("0::/"))?);
    let free = |group: &Path| {
        let read = |name| std::fs::read_to_string(group.join(name)).ok();
        let used = read("memory.stat")?.lines().find_map(|line| line.strip_prefix("anon ")?.parse::<u64>().ok())?;
        Some(read("memory.max")?.trim().parse::<u64>().ok()?.saturating_sub(used))
    };
    own.ancestors().filter_map(free).min()
}

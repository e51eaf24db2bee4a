//! The flags of `cze bench`.

use super::{directions, shapes};
use crate::measure::Load;
use std::path::PathBuf;

/// The flags of `cze bench`.
#[derive(clap::Args)]
pub struct Options {
    /// Print JSON
    #[arg(long)]
    pub(super) json: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    pub(super) csv: bool,
    /// Also draw the gains into this file
    #[arg(long, value_name = "FILE")]
    pub(super) svg: Option<PathBuf>,
    /// The device to measure, as `cze doctor` numbers them
    #[arg(long, default_value_t = 0)]
    pub(super) device: usize,
    /// Replay the requests that CZE_TRACE has recorded in these files
    #[arg(long, value_name = "FILE", num_args = 1.., group = "set", conflicts_with = "shape")]
    pub(super) trace: Vec<PathBuf>,
    /// Run only the 18 headline cases
    #[arg(long, group = "set")]
    pub(super) headline: bool,
    /// Run the awkward shapes, also in pageable memory
    #[arg(long, group = "set")]
    pub(super) awkward: bool,
    /// Run a sweep of sizes and row widths
    #[arg(long, group = "set", conflicts_with = "shape")]
    pub(super) sweep: bool,
    /// Run only these shapes, separated by commas
    #[arg(long, value_delimiter = ',', value_parser = shapes::names())]
    pub(super) shape: Vec<String>,
    /// Run only these directions
    #[arg(long, value_delimiter = ',', value_parser = directions::names())]
    pub(super) direction: Vec<String>,
    /// Run only these methods: stock, rows, blocking, boxes, limit, cze, a770-costs, or a forced one of --compare
    #[arg(long, value_delimiter = ',')]
    pub(super) method: Vec<String>,
    /// Add the library with each strategy forced on each engine: region-compute, region-copy, kernel, rows-compute, rows-copy
    #[arg(long)]
    pub(super) compare: bool,
    /// What else the device does [default: idle, and for traces both]
    #[arg(long, value_delimiter = ',')]
    pub(super) load: Vec<Load>,
    /// The time to spend on each method of each case, once it has three samples
    #[arg(long, default_value_t = 150, value_name = "MS")]
    pub(super) time: u64,
}

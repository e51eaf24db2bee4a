//! What each way of copying costs on one kind of GPU. It decides only speed: no limit and no byte depends on it.

use serde::{Deserialize, Serialize};

/// The row widths, in bytes, at which a [`Curve`] has its points. The last stands for one contiguous run.
pub const WIDTHS: [u64; 8] = [4, 16, 64, 256, 1024, 4096, 16384, 1 << 20];

/// What a copy crosses. A far side that is packed is reached in whole lines, however narrow the rows are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Link {
    Within,
    FromPackedHost,
    FromStridedHost,
    ToPackedHost,
    ToStridedHost,
    PackedPeer,
    StridedPeer,
}

impl Link {
    /// Every link.
    pub const ALL: [Self; 7] = [
        Self::Within,
        Self::FromPackedHost,
        Self::FromStridedHost,
        Self::ToPackedHost,
        Self::ToStridedHost,
        Self::PackedPeer,
        Self::StridedPeer,
    ];

    /// Whether it leads to another device.
    pub fn is_peer(self) -> bool {
        matches!(self, Self::PackedPeer | Self::StridedPeer)
    }
}

/// The time of one method, from submission to completion, by row width.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Curve {
    /// For the smallest copy.
    pub start_us: [f64; WIDTHS.len()],
    /// For the bytes.
    pub gb_per_s: [f64; WIDTHS.len()],
    /// For each further command or, in the kernel, box.
    pub per_command_us: f64,
}

impl Curve {
    /// Microseconds for `bytes` in `runs` rows, by `commands` commands.
    pub fn time(&self, bytes: u64, runs: u64, commands: u64) -> f64 {
        let last = WIDTHS.len() - 1;
        let (start, per_byte) = match runs > commands {
            true => self.at_width(bytes as f64 / runs as f64),
            false => (self.start_us[last], 1e-3 / self.gb_per_s[last]),
        };
        start + bytes as f64 * per_byte + commands.saturating_sub(1) as f64 * self.per_command_us
    }

    /// The start, and the time per byte.
    fn at_width(&self, width: f64) -> (f64, f64) {
        let per_byte = |point: usize| 1e-3 / self.gb_per_s[point];
        let last = WIDTHS.len() - 1;
        // A row costs a time of its own, so between two points the time per byte is linear in the rows per byte.
        match WIDTHS.iter().position(|&point| width < point as f64) {
            None => (self.start_us[last], per_byte(last)),
            Some(0) => (self.start_us[0], per_byte(0) * WIDTHS[0] as f64 / width),
            Some(above) => {
                let (narrow, wide) = (WIDTHS[above - 1] as f64, WIDTHS[above] as f64);
                let mix = |value: &dyn Fn(usize) -> f64| {
                    value(above) + (value(above - 1) - value(above)) * (wide / width - 1.0) / (wide / narrow - 1.0)
                };
                (mix(&|point| self.start_us[point]), mix(&per_byte))
            }
        }
    }

    fn is_valid(&self) -> bool {
        self.start_us.iter().chain([&self.per_command_us]).all(is_time) && self.gb_per_s.iter().all(is_rate)
    }
}

fn is_time(value: &f64) -> bool {
    value.is_finite() && *value >= 0.0
}

fn is_rate(value: &f64) -> bool {
    value.is_finite() && *value > 0.0
}

/// The methods across one link.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LinkCosts {
    /// The driver's copies on the compute engine.
    pub compute: Curve,
    /// The driver's copies on the copy engine.
    pub copy: Curve,
    /// Our kernel.
    pub kernel: Curve,
}

/// A cost table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Costs {
    /// How long a busy compute engine is taken to make a copy wait.
    pub busy_wait_us: f64,
    /// What it is worth to keep wide rows that cross a link off a compute engine that is not known to be busy.
    pub spare_compute_us: f64,
    /// For a relay's further steps.
    pub relay_us: f64,
    /// Formats 1 and 2 have these four, for choosing whether to stage. They sway nothing, and a rewritten file keeps them.
    pub(super) ordinary_run_us: Option<f64>,
    pub(super) staging_us: Option<f64>,
    pub(super) ordinary_gb_per_s: Option<f64>,
    pub(super) staging_gb_per_s: Option<f64>,
    pub(super) within: LinkCosts,
    pub(super) from_packed_host: LinkCosts,
    pub(super) from_strided_host: LinkCosts,
    pub(super) to_packed_host: LinkCosts,
    pub(super) to_strided_host: LinkCosts,
    pub(super) packed_peer: LinkCosts,
    pub(super) strided_peer: LinkCosts,
}

macro_rules! of_link {
    ($link:expr, $($costs:tt)+) => {
        match $link {
            Link::Within => $($costs)+.within,
            Link::FromPackedHost => $($costs)+.from_packed_host,
            Link::FromStridedHost => $($costs)+.from_strided_host,
            Link::ToPackedHost => $($costs)+.to_packed_host,
            Link::ToStridedHost => $($costs)+.to_strided_host,
            Link::PackedPeer => $($costs)+.packed_peer,
            Link::StridedPeer => $($costs)+.strided_peer,
        }
    };
}

impl std::ops::Index<Link> for Costs {
    type Output = LinkCosts;

    fn index(&self, link: Link) -> &LinkCosts {
        of_link!(link, &self)
    }
}

impl std::ops::IndexMut<Link> for Costs {
    fn index_mut(&mut self, link: Link) -> &mut LinkCosts {
        of_link!(link, &mut self)
    }
}

impl Costs {
    /// Whether every time is a finite number from zero up, and every rate one above zero.
    pub fn is_valid(&self) -> bool {
        [self.busy_wait_us, self.spare_compute_us, self.relay_us].iter().all(is_time)
            && Link::ALL
                .iter()
                .all(|&link| [self[link].compute, self[link].copy, self[link].kernel].iter().all(Curve::is_valid))
    }
}

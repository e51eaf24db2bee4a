//! The cost tables that serve until `cze tune` has measured, and where each figure comes from.

use super::{Costs, Curve, Family, Link, LinkCosts, WIDTHS};

/// A method that is bound by its peak rate, or by a time for each row.
fn curve(start_us: f64, gb_per_s: f64, row_ns: f64, per_command_us: f64) -> Curve {
    Curve {
        start_us: WIDTHS.map(|_| start_us),
        gb_per_s: WIDTHS.map(|width| gb_per_s.min(width as f64 / row_ns)),
        per_command_us,
    }
}

/// Nothing here was measured by us on an Intel GPU.
///
/// - Published: the start of 35 µs, the 4 µs for a further command and the A770's two peak rates are those that users of
///   two A770s give for SYCL's `memcpy`. The other cards' peaks are scaled by their data sheets.
/// - Counted: by their instructions on the simulated cards, memory bounds our kernel. A roofline puts the driver's region
///   copy, which moves one byte per work-item, at 1 to 2 times our time. We take 2.
/// - Borrowed: a kernel's time for a row across a link, and for a box, is what an NVIDIA H200 takes.
/// - Guessed: that a blitter takes 20 ns a row and reaches a link's peak where a kernel falls short of it, that it has a
///   twentieth of the memory's rate, and that a further command takes twice the published time, since that was measured on
///   batched lists and ours may cost a system call each.
fn intel(device_gb_per_s: f64, link_gb_per_s: f64) -> Costs {
    const START: f64 = 35.0;
    const COMMAND: f64 = 2.0 * 4.0;
    const REGION_SLOWDOWN: f64 = 2.0;
    const ROW_ACROSS_NS: f64 = 3.3;
    let methods = |peak: f64, kernel_peak: f64, blitter_peak: f64, kernel_row_ns: f64| {
        let mut compute = curve(START, kernel_peak / REGION_SLOWDOWN, kernel_row_ns * REGION_SLOWDOWN, COMMAND);
        compute.gb_per_s[WIDTHS.len() - 1] = peak;
        LinkCosts {
            compute,
            copy: curve(START, blitter_peak, 20.0, COMMAND),
            kernel: curve(START, kernel_peak, kernel_row_ns, 0.01),
        }
    };
    let across = |row_ns| methods(0.85 * link_gb_per_s, 0.8 * link_gb_per_s, link_gb_per_s, row_ns);
    let (packed, mut strided) = (across(0.05), across(ROW_ACROSS_NS));
    // A row that is less than a line pays for a packet of its own, and then for its bytes.
    for (point, width) in WIDTHS.into_iter().enumerate().filter(|(_, width)| *width < 64) {
        let rate = 1.0 / (ROW_ACROSS_NS / width as f64 + 1.0 / (0.8 * link_gb_per_s));
        (strided.kernel.gb_per_s[point], strided.compute.gb_per_s[point]) = (rate, rate / REGION_SLOWDOWN);
    }
    Costs {
        busy_wait_us: 5000.0,
        spare_compute_us: 50.0,
        relay_us: 13.5,
        ordinary_run_us: None,
        staging_us: None,
        ordinary_gb_per_s: None,
        staging_gb_per_s: None,
        within: methods(device_gb_per_s, 0.9 * device_gb_per_s, device_gb_per_s / 20.0, 0.05),
        from_packed_host: packed,
        from_strided_host: strided,
        to_packed_host: packed,
        to_strided_host: strided,
        packed_peer: packed,
        strided_peer: strided,
    }
}

/// It has no link to cross, and its rate is a guess from the data sheets of laptop memory. Intel's own driver avoids the
/// blitter on such GPUs, so a copy takes that only if the compute engine has no method left.
fn integrated() -> Costs {
    const NEVER_US: f64 = 1e6;
    let mut costs = Costs { busy_wait_us: 0.0, spare_compute_us: 0.0, ..intel(30.0, 30.0) };
    costs.within.copy.start_us.fill(NEVER_US);
    Link::ALL.into_iter().for_each(|link| costs[link] = costs.within);
    costs
}

impl Family {
    /// The costs that are assumed where there is no table.
    pub fn default_costs(self) -> Costs {
        match self {
            Self::Integrated => integrated(),
            Self::Alchemist | Self::Unknown | Self::Other => intel(223.0, 11.3),
            Self::Battlemage => intel(182.0, 11.3),
            Self::Max => intel(490.0, 45.0),
        }
    }
}

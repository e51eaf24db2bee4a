//! Cost tables that no machine has.

use celerity_ze::plan::{Costs, Curve, Family, Link, LinkCosts, WIDTHS};

/// Costs of every size, and if `wild` some that no file may hold.
pub fn random_costs(random: &mut fastrand::Rng, wild: bool) -> Costs {
    let mut value = || match random.u8(..12) {
        0 if wild => [f64::NAN, f64::INFINITY, -1.0, 0.0][random.usize(..4)],
        _ => 10f64.powf(random.f64() * 8.0 - 4.0),
    };
    let mut costs = Family::Alchemist.default_costs();
    [costs.busy_wait_us, costs.spare_compute_us, costs.relay_us] = [(); 3].map(|()| value());
    for link in Link::ALL {
        let mut curve =
            || Curve { start_us: WIDTHS.map(|_| value()), gb_per_s: WIDTHS.map(|_| value()), per_command_us: value() };
        costs[link] = LinkCosts { compute: curve(), copy: curve(), kernel: curve() };
    }
    costs
}

//! Says which route two devices should use. It goes by copies both ways at once, as in an exchange of halos.

use super::Results;
use super::cases::{End, Pattern, Route};
use crate::output::size_name;

/// A route must be this much faster to count as faster.
const MARGIN: f64 = 1.1;

/// `obstacle` says why they are no peers.
pub fn for_pair(results: &Results, [a, b]: [usize; 2], obstacle: Option<&str>) -> String {
    let times = |takes: fn(Route) -> bool| {
        let rows = results.rows.iter().filter(|row| {
            row.case.pattern == Pattern::BothWays
                && row.case.flows[0] == [a, b].map(End::Device)
                && takes(row.case.route)
        });
        let best = |size: usize| rows.clone().map(|row| row.times_us[size]).reduce(f64::min);
        (0..results.sizes.len()).map(best).collect::<Option<Vec<_>>>()
    };
    let direct = times(|route| matches!(route, Route::Direct(_)));
    let Some(through_host) = times(|route| matches!(route, Route::ThroughHost | Route::InPieces)) else {
        return format!("GPUs {a} and {b} were not measured.");
    };
    let verdict = match direct {
        Some(direct) => compare(&results.sizes, &direct, &through_host),
        None => format!(
            "they are no peers ({}), so this backend copies through the host, and large copies in pieces",
            obstacle.unwrap_or("no engine reaches the other")
        ),
    };
    format!("GPUs {a} and {b}: {verdict}.")
}

fn compare(sizes: &[u64], direct: &[f64], through_host: &[f64]) -> String {
    let gains: Vec<f64> = through_host.iter().zip(direct).map(|(host, direct)| host / direct).collect();
    let (least, most) =
        (gains.iter().copied().fold(f64::INFINITY, f64::min), gains.iter().copied().fold(0.0, f64::max));
    let range = format!("the direct copy is {least:.1} to {most:.1} times as fast as the route through the host");
    let losing: Vec<_> =
        sizes.iter().zip(&gains).filter(|(_, gain)| **gain * MARGIN < 1.0).map(|(&size, _)| size_name(size)).collect();
    match (losing.is_empty(), most > MARGIN) {
        (true, _) => format!("keep peers on, since {range}"),
        (false, false) => format!("set CZE_PEERS=off, since {range}"),
        (false, true) => format!("{range}; set CZE_PEERS=off if most of your copies are near {}", losing.join(" or ")),
    }
}

#[cfg(test)]
mod tests {
    use super::compare;

    #[test]
    fn the_verdict_follows_the_times() {
        let verdict = |direct: [f64; 2]| compare(&[64, 1 << 20], &direct, &[20.0, 200.0]);
        assert!(verdict([10.0, 205.0]).starts_with("keep peers on, since the direct copy is 1.0 to 2.0 times"));
        assert!(verdict([20.0, 400.0]).starts_with("set CZE_PEERS=off, since"));
        assert!(verdict([10.0, 400.0]).ends_with("if most of your copies are near 1 MiB"));
    }
}

//! The policy alone, with no driver.

use celerity_ze::plan::*;
use celerity_ze::{Engine, Fallback, Way};

const INTEL: [Family; 3] = [Family::Alchemist, Family::Battlemage, Family::Max];
const ACROSS: [Link; 6] = [
    Link::FromPackedHost,
    Link::FromStridedHost,
    Link::ToPackedHost,
    Link::ToStridedHost,
    Link::PackedPeer,
    Link::StridedPeer,
];

fn rows(runs: u64, width: u64, link: Link) -> Situation {
    Situation::new(Shape { blocks: 1, runs, bytes: runs * width }, link)
}

fn with(mut situation: Situation, change: impl FnOnce(&mut Situation)) -> Situation {
    change(&mut situation);
    situation
}

#[track_caller]
fn assert_choice(situation: Situation, engine: Engine, strategy: Strategy) {
    for family in INTEL {
        let decision = decide(&family.default_costs(), &situation, None);
        assert_eq!((decision.engine, decision.strategy), (engine, strategy), "{family:?}: {situation:?}");
    }
}

#[test]
fn contiguous_data_and_wide_rows_cross_a_link_on_the_copy_engine() {
    for link in ACROSS {
        [1, 4096, 1 << 30]
            .into_iter()
            .for_each(|bytes| assert_choice(rows(1, bytes, link), Engine::Copy, Strategy::Plain));
        for (runs, width) in [(2, 1024), (100_000, 1024), (64, 16384)] {
            assert_choice(rows(runs, width, link), Engine::Copy, Strategy::Region);
        }
    }
}

#[test]
fn narrow_rows_take_the_kernel_unless_it_would_wait_longer_than_the_copy_engine_works() {
    for link in ACROSS {
        let busy = |runs| with(rows(runs, 4, link), |situation| situation.compute_busy = true);
        [4, 4096, 1 << 20]
            .into_iter()
            .for_each(|runs| assert_choice(rows(runs, 4, link), Engine::Compute, Strategy::Kernel));
        assert_choice(busy(65536), Engine::Copy, Strategy::Region);
        assert_choice(busy(1 << 22), Engine::Compute, Strategy::Kernel);
        assert_choice(
            Situation::new(Shape { blocks: 256, runs: 256, bytes: 1 << 20 }, link),
            Engine::Compute,
            Strategy::Kernel,
        );
    }
}

#[test]
fn within_a_device_everything_takes_the_compute_engine() {
    for busy in [false, true] {
        let within = |runs, width| with(rows(runs, width, Link::Within), |situation| situation.compute_busy = busy);
        [64, 1 << 28].into_iter().for_each(|bytes| assert_choice(within(1, bytes), Engine::Compute, Strategy::Plain));
        [4, 4096].into_iter().for_each(|width| assert_choice(within(100, width), Engine::Compute, Strategy::Kernel));
    }
}

#[test]
fn a_copy_does_not_wait_on_the_copy_engine_for_the_compute_engine_unless_it_is_long() {
    let following = |bytes| with(rows(1, bytes, Link::ToPackedHost), |situation| situation.follows_compute = true);
    assert_choice(following(1 << 20), Engine::Compute, Strategy::Plain);
    assert_choice(following(8 << 30), Engine::Copy, Strategy::Plain);
    assert_eq!(decide(&Family::Max.default_costs(), &following(64), None).reason, Reason::FollowsCompute);
}

#[test]
fn only_many_narrow_rows_on_a_peer_are_relayed() {
    let way = |situation| decide(&Family::Alchemist.default_costs(), &situation, None).way;
    assert_eq!(
        [4096, 5000, 1 << 24].map(|runs| way(rows(runs, 4, Link::StridedPeer))),
        [Way::Direct, Way::Relayed, Way::Relayed]
    );
    let too_large = rows(1 << 24, 5, Link::StridedPeer);
    assert_eq!(
        [too_large, rows(5000, 64, Link::StridedPeer), rows(5000, 4, Link::PackedPeer)].map(way),
        [Way::Direct; 3]
    );
}

#[test]
fn a_missing_kernel_counts_as_a_fallback_only_where_it_would_have_won() {
    let fallback = |width| {
        decide(
            &Family::Alchemist.default_costs(),
            &with(rows(99, width, Link::ToPackedHost), |situation| situation.kernel = false),
            None,
        )
        .fallback
    };
    assert_eq!([4, 4096].map(fallback), [Some(Fallback::NoKernel), None]);
}

/// Costs of every size, and if `wild` some that no file may hold.
pub fn random_costs(random: &mut fastrand::Rng, wild: bool) -> Costs {
    let mut value = || match random.u8(..12) {
        0 if wild => [f64::NAN, f64::INFINITY, -1.0, 0.0][random.usize(..4)],
        _ => 10f64.powf(random.f64() * 8.0 - 4.0),
    };
    let mut costs = Family::Alchemist.default_costs();
    [costs.busy_wait_us, costs.spare_compute_us, costs.relay_us, costs.ordinary_run_us] = [(); 4].map(|()| value());
    [costs.staging_us, costs.ordinary_gb_per_s, costs.staging_gb_per_s] = [(); 3].map(|()| value());
    for link in Link::ALL {
        let mut curve =
            || Curve { start_us: WIDTHS.map(|_| value()), gb_per_s: WIDTHS.map(|_| value()), per_command_us: value() };
        costs[link] = LinkCosts { compute: curve(), copy: curve(), kernel: curve() };
    }
    costs
}

#[test]
fn no_table_gets_a_method_that_is_not_allowed() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let costs = &random_costs(&mut random, true);
        let blocks = random.u64(..4);
        let runs = blocks * [1, 9, 99_999][random.usize(..3)];
        let mut situation =
            Situation::new(Shape { blocks, runs, bytes: runs * random.u64(1..9999) }, Link::ALL[random.usize(..7)]);
        [situation.ordinary, situation.compute_busy, situation.follows_compute, situation.kernel, situation.relay] =
            [(); 5].map(|()| random.bool());
        [situation.waits, situation.compute_copies] = [random.bool(), random.u8(..4) > 0];
        situation.engines = [[true, true], [true, false], [false, true]][random.usize(..3)];
        situation.forced_strategy = Strategy::ALL.get(random.usize(..8)).copied();
        situation.forced_engine = Engine::ALL.get(random.usize(..4)).copied();
        let decision = decide(costs, &situation, None);
        let has_kernel = situation.kernel && situation.engines[0] && !situation.ordinary;
        let is_allowed = match decision.strategy {
            Strategy::Plain => runs == blocks,
            Strategy::Rows => true,
            Strategy::Region => {
                !situation.ordinary && !matches!(situation.forced_strategy, Some(Strategy::Plain | Strategy::Rows))
            }
            Strategy::Kernel => {
                has_kernel
                    && decision.engine == Engine::Compute
                    && matches!(situation.forced_strategy, None | Some(Strategy::Kernel))
            }
        };
        let kernel_is_forced = situation.forced_strategy == Some(Strategy::Kernel) && has_kernel;
        let obeys = situation
            .forced_engine
            .is_none_or(|forced| forced == decision.engine || kernel_is_forced || !situation.engines[forced as usize]);
        let loses_bytes =
            !situation.compute_copies && decision.engine == Engine::Compute && decision.strategy != Strategy::Kernel;
        assert!(runs == 0 || !loses_bytes || !situation.engines[1], "{decision:?} for {situation:?}");
        assert!(
            is_allowed && (obeys || !situation.compute_copies) && situation.engines[decision.engine as usize],
            "{decision:?} for {situation:?}"
        );
        assert!(runs == 0 || !kernel_is_forced || decision.strategy == Strategy::Kernel);
        assert!(
            decision.way == Way::Direct || (situation.relay && !situation.waits && situation.link == Link::StridedPeer)
        );
    }
}

#[test]
fn the_built_in_tables_are_valid() {
    assert!(INTEL.into_iter().chain([Family::Other]).all(|family| family.default_costs().is_valid()));
}

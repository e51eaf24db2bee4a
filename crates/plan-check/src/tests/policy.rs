//! The policy alone, with no driver.

#[path = "../../../../tests/library/random_costs.rs"]
mod random_costs;

use crate::base::words::{Engine, Fallback, Way};
use crate::plan::*;
use random_costs::random_costs;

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
    Situation { may_relay: true, ..Situation::new(Shape { blocks: 1, runs, bytes: runs * width }, link) }
}

fn with(mut situation: Situation, change: impl FnOnce(&mut Situation)) -> Situation {
    change(&mut situation);
    situation
}

#[track_caller]
fn assert_choice(situation: Situation, engine: Engine, strategy: Strategy) {
    for family in INTEL {
        let decision = decide(&family.default_costs(), &situation).unwrap();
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
    assert_eq!(decide(&Family::Max.default_costs(), &following(64)).unwrap().reason, Reason::FollowsCompute);
}

#[test]
fn only_many_narrow_rows_on_a_peer_are_relayed() {
    let way = |situation| decide(&Family::Alchemist.default_costs(), &situation).unwrap().way;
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
            &with(rows(99, width, Link::ToPackedHost), |situation| {
                situation.methods = Methods::ALL.filter(|_, strategy| strategy != Strategy::Kernel)
            }),
        )
        .unwrap()
        .fallback
    };
    assert_eq!([4, 4096].map(fallback), [Some(Fallback::NoKernel), None]);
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
        [situation.compute_busy, situation.follows_compute, situation.may_relay] = [(); 3].map(|()| random.bool());
        // Region copies fall back to 1D ones, so a device never has the one without the other.
        let some = Methods(random.u8(..32));
        let methods = some.filter(|engine, strategy| strategy != Strategy::Region || some.has(engine, Strategy::Plain));
        situation.methods = methods;
        situation.forced_strategy = Strategy::ALL.get(random.usize(..8)).copied();
        situation.forced_engine = Engine::ALL.get(random.usize(..4)).copied();
        let Some(decision @ Decision { engine, strategy, way, .. }) = decide(costs, &situation) else {
            assert_eq!(methods, Methods::default(), "nothing was chosen for {situation:?}");
            continue;
        };
        let (case, forced) = (format!("{decision:?} for {situation:?}"), situation.forced_strategy);
        assert!(
            runs == 0 || methods.has(engine, if strategy == Strategy::Rows { Strategy::Plain } else { strategy }),
            "{case}"
        );
        assert!(strategy != Strategy::Plain || runs == blocks, "{case}");
        if runs > blocks
            && forced
                .is_some_and(|forced| methods.iter().any(|(_, other)| other == forced) && forced != Strategy::Plain)
        {
            assert!(Some(strategy) == forced, "{case}");
        }
        if forced.is_none() && methods.iter().any(|(other, _)| Some(other) == situation.forced_engine) {
            assert_eq!(Some(engine), situation.forced_engine, "{case}");
        }
        assert!(way == Way::Direct || (situation.may_relay && situation.link == Link::StridedPeer), "{case}");
    }
}

#[test]
fn the_built_in_tables_are_valid() {
    assert!(INTEL.into_iter().chain([Family::Other]).all(|family| family.default_costs().is_valid()));
}

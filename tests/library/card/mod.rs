//! The library on Intel's real driver, over the simulated cards.

mod agreement;

use crate::{copies, large, memory_kinds};
use celerity_ze::*;
use copy_check::Place::{Device, Pinned};
use copy_check::{Case, check_on_device};
use test_support::*;

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn random_requests_are_right_in_each_strategy_and_on_each_engine() {
    let setups = [
        ("auto", "auto", Strategy::Kernel),
        ("kernel", "compute", Strategy::Kernel),
        ("region", "compute", Strategy::Region),
        ("region", "copy", Strategy::Region),
        ("rows", "compute", Strategy::Rows),
        ("rows", "copy", Strategy::Rows),
    ];
    for (strategy, engine, expected) in setups {
        let axes = [card::all(), ("CZE_STRATEGY", &[strategy]), ("CZE_ENGINE", &[engine])];
        isolated_on(&axes, || {
            copies::check_random_cases(100, expected);
            assert_eq!(card::count("dropped"), 0, "a kernel has run past its memory");
        });
    }
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn offsets_and_pitches_past_4_gib_are_right() {
    let strategies = ("CZE_STRATEGY", &["auto", "region"][..]);
    isolated_on(&[card::all(), strategies, large::ENGINES, ("SIM_CARD_COUNT", &["1"])], large::copy_huge_shapes);
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn cards_that_cannot_import_are_no_peers_and_keep_working() {
    isolated_on(&[card::all(), ("SIM_CARD_PEERS", &["off"])], || {
        let fixture = Fixture::default();
        assert_mentions(fixture.backend.why_not_peers(0, 1).unwrap().unwrap(), &["no peer access in either direction"]);
        let (near, far) = (fixture.device(0, &[1; 64]), fixture.device(1, &[2; 64]));
        assert_error(fixture.copy_all(0, &far, &near, &[]), ErrorKind::NoPeerAccess, &["device 1 ("]);
        assert_eq!((fixture.read(0, &near), fixture.read(1, &far)), (vec![1; 64], vec![2; 64]));
    });
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn shared_memory_goes_by_its_owner() {
    isolated_on(&[card::all(), ("SIM_CARD_PEERS", &["on", "off"])], memory_kinds::copy_a_column_of_shared_memory);
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn a_reset_card_is_lost_and_the_other_goes_on() {
    for pending in [false, true] {
        isolated_on(&[card::all(), ("CZE_STRATEGY", &["region"])], || {
            let fixture = Fixture::default();
            let [source, dest] = [1, 0].map(|value| fixture.device(0, &[value; 4096]));
            fixture.copy_all(0, &source, &dest, &[]).unwrap().wait(PATIENCE).unwrap();
            card::control("hold 0");
            let earlier = pending.then(|| fixture.copy_all(0, &source, &dest, &[]).unwrap());
            card::control("reset 0; release");
            // Where the driver writes to a ring of its own, the append still succeeds.
            let later = fixture.copy_all(0, &source, &dest, &[]).and_then(|event| event.wait(PATIENCE));
            for outcome in [later].into_iter().chain(earlier.map(|event| event.wait(PATIENCE))) {
                assert_error(outcome, ErrorKind::DeviceLost, &["device 0 (", "is lost", "dmesg"]);
            }
            assert_eq!(fixture.read(1, &fixture.device(1, &[4; 8])), [4; 8]);
        });
    }
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn builds_that_honour_in_order_lists_get_them() {
    for (build, in_order) in [(26917, false), (26918, true), (29138, true)] {
        let version = level_zero_sys::driver_version(1, 3, build).to_string();
        isolated_on(&[card::all(), ("NEOReadDebugKeys", &["1"]), ("OverrideDriverVersion", &[&version])], || {
            let Fixture { backend, lanes } = Fixture::with(|config| config.profiling = true);
            assert_eq!(backend.device_info(0).unwrap().in_order_lists, in_order);
            let layout = Layout::Strided(Box3::sized(GRID));
            let case = Case { source_layout: layout, dest_layout: layout, boxes: columns(5), element_size: 2 };
            check_on_device(&backend, &lanes, 0, [Pinned, Device(1)], &case).unwrap();
        });
    }
}

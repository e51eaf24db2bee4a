//! Random requests against the triple loop, the bytes outside the boxes included.

use crate::for_random_cases;
use celerity_ze::Strategy;
use copy_check::Place::{Device, Ordinary, Pinned};
use copy_check::check_on_device;
use test_support::*;

fn agree_with_the_triple_loop(expected: Strategy) {
    check_random_cases(200, expected);
}

pub fn check_random_cases(cases: u32, expected: Strategy) {
    let Fixture { backend, lanes } = Fixture::default();
    let routes = [
        [Pinned, Device(0)],
        [Device(0), Pinned],
        [Device(0), Device(0)],
        [Device(0), Device(1)],
        [Device(1), Device(0)],
        [Ordinary, Device(0)],
        [Device(0), Ordinary],
    ];
    let seed = backend.device_info(0).unwrap().device_id.into();
    for_random_cases(cases, seed, |case, random| {
        check_on_device(&backend, &lanes, 0, routes[random as usize % routes.len()], case)
    });
    let by_direction = backend.counters().requests.map(|requests| requests[expected as usize]);
    assert!(by_direction[..4].iter().all(|&count| count > 0), "{expected:?} ran {by_direction:?} times");
}

#[test]
fn by_default() {
    isolated_on(&[PROFILES], || {
        agree_with_the_triple_loop(if has_kernels() { Strategy::Kernel } else { Strategy::Region })
    });
}

#[test_with::env(TEST_KERNELS)]
#[test]
fn by_kernel() {
    isolated_on(&[PROFILES, ("CZE_STRATEGY", &["kernel"])], || agree_with_the_triple_loop(Strategy::Kernel));
}

#[test]
fn by_regions_on_either_engine() {
    isolated_on(&[PROFILES, ("CZE_STRATEGY", &["region"]), ("CZE_ENGINE", &["compute", "copy"])], || {
        agree_with_the_triple_loop(Strategy::Region)
    });
}

#[test]
fn by_rows() {
    isolated_on(&[PROFILES, ("CZE_STRATEGY", &["rows", "plain"])], || agree_with_the_triple_loop(Strategy::Rows));
}

#[test]
fn with_checking_on_no_valid_request_is_refused() {
    isolated(&[("ZE_EMULATOR_PROFILE", "arc-a770"), ("CZE_STRATEGY", "region"), ("CZE_CHECK", "1")], || {
        agree_with_the_triple_loop(Strategy::Region)
    });
}

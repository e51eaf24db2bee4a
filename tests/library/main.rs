//! The library's tests, in one program so that they link once. `test-support` says what they need.

mod backend;
mod c_abi;
mod call_counts;
mod copies;
mod driver_failures;
mod emulator;
mod heap;
mod intel_driver;
mod kernel;
mod large;
mod limits;
mod long_jobs;
mod ordering;
mod plan;
mod relay;
mod scenarios;
mod settings;

use copy_check::Case;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Checks a property on seeded random cases, each with one more random number, and shrinks a failure.
fn for_random_cases(cases: u32, seed: u64, check: impl Fn(&Case, u32) -> Result<(), String>) {
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        max_shrink_iters: 400,
        ..Config::default()
    };
    let case = prop::collection::vec(any::<u16>(), 400).prop_map(|numbers| {
        let mut numbers = numbers.into_iter();
        Case::generate(|| numbers.next().unwrap_or(0).into())
    });
    let outcome = TestRunner::new(config)
        .run(&(case, any::<u32>()), |(case, extra)| check(&case, extra).map_err(TestCaseError::fail));
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

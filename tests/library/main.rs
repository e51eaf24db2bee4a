//! The library's tests, in one program so that they link once. `test-support` says what they need.

mod backend;
mod bare;
mod c_abi;
mod call_counts;
mod card;
mod copies;
mod driver_failures;
mod emulator;
mod endings;
mod engines;
mod heap;
mod kernel;
mod large;
mod late_events;
mod layers;
mod limits;
mod long_jobs;
mod memory_kinds;
mod model;
mod never_waits;
mod ordering;
mod probes;
mod random_costs;
mod real_sizes;
mod relay;
mod repeats;
mod scale;
mod scenarios;
mod settings;
mod staging;
mod startup;
mod sweep;
mod through_host;
mod traces;
mod tuning;

use copy_check::Case;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

// `test_with` decides at compile time, and this tells cargo to build again when a variable comes or goes.
const _: [Option<&str>; 3] = [option_env!("TEST_KERNELS"), option_env!("TEST_ZE_LOADER"), option_env!("TEST_SIM_CARD")];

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

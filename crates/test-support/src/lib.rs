//! Runs each test in a process of its own, on the emulator or the simulated card.
//!
//! A process has one driver, set up from its environment, and leaks show only at its exit. What else the tests may use
//! comes from variables that ctest sets:
//!
//! | Variable | Meaning |
//! |---|---|
//! | `TEST_ZE_LOADER` | Intel's loader, to go through with its validation layer. Otherwise the emulator stands in |
//! | `TEST_KERNELS` | Intel's OpenCL CPU runtime is there, so the copy kernel must work. Otherwise it is left out |
//! | `TEST_SIM_CARD` | The simulated card's launcher. `TEST_CARD` may name one card in place of all three |
//! | `TEST_HANG_SECONDS` | How long a child may run or sleep without printing, if not 120. Waiting for a core does not count |
//!
//! A test that needs one of them says so with `#[test_with::env(...)]`, and is skipped if it is unset.

pub mod card;
pub mod emulator;
mod fixture;
pub mod layers;
pub mod logs;
mod machine;
mod process;
mod watchdog;

pub use fixture::*;
pub use machine::{FakeMachine, give_up_root_powers};
pub use process::{Environment, configure, finish_at_once, has_kernels, isolated, isolated_on, try_isolated};

//! Random copy requests, and the plain triple loop that says what they should do.
//!
//! The property tests, the fuzzer and `cze selftest` share it. It takes nothing from the planner that it judges.

mod case;
mod device;

pub use case::{Case, first_difference, pattern};
pub use device::{Place, Side, check_on_device};

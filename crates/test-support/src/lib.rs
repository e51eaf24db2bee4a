//! Runs each test in a process of its own, on the emulator.
//!
//! A process has one driver, set up from its environment, and leaks show only at its exit. What else the tests may use
//! comes from variables that ctest sets:
//!
//! | Variable | Meaning |
//! |---|---|
//! | `TEST_ZE_LOADER` | Intel's loader, to go through with its validation layer. Otherwise the emulator stands in |
//! | `TEST_KERNELS` | Intel's OpenCL CPU runtime is there, so the copy kernel must work. Otherwise it is left out |
//! | `TEST_INTEL_DRIVER` | Intel's real driver, to run in capture mode |

pub mod emulator;
mod fixture;
pub mod logs;
mod machine;
mod process;

pub use fixture::*;
pub use machine::{FakeMachine, give_up_root_powers};
pub use process::{Environment, configure, has_kernels, isolated, isolated_on, needs, try_isolated};

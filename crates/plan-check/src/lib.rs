//! Judges the parts of the library that call no driver. They are private, so this crate compiles their source again.

// `case.rs` names the library's types, and must get the ones that are compiled here.
extern crate self as celerity_ze;

#[path = "../../../src"]
#[allow(dead_code, unused_imports, reason = "the rest of the library uses them")]
mod library {
    pub mod base {
        pub mod error;
        pub mod process;
        pub mod words;

        pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
            mutex.lock().unwrap()
        }
    }
    pub mod plan;
    pub mod queue {
        pub mod state;
    }
}

#[path = "../../copy-check/src/case.rs"]
#[allow(dead_code, reason = "copy-check uses the rest")]
mod case;
mod hostile;
mod planner;
#[cfg(test)]
mod tests;

use case::{Case, first_difference};
pub use hostile::check_any_request;
use library::{base, plan};
use plan::{Box3, Layout, Request};
use planner::check_planner;

//! The C ABI: pointer checks, one panic boundary, error codes. The comments here become `celerity_ze.h`.
//!
//! Every function has the same safety contract, which the header's opening comment states: a pointer is null or
//! valid for what the function does with it, and a handle is not used during or after its destruction.
#![allow(non_camel_case_types, clippy::missing_safety_doc)]

mod backend;
mod boundary;
mod event;
mod lane;
mod logging;
mod report;
mod status;
mod watch;

pub use backend::*;
pub use event::*;
pub use lane::*;
pub use logging::*;
pub use report::*;
pub use status::*;
pub use watch::*;

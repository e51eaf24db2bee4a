//! Raw Level Zero declarations, and a table of functions that is filled from the loader at run time.
//!
//! Names are those of `ze_api.h`, whose specification documents them. Only what celerity-ze or its emulator uses is
//! declared. The `abi_check` example prints C assertions for every constant, size and offset, which ctest compiles
//! against a real header.
#![allow(non_camel_case_types, non_snake_case, missing_docs)]

mod api;
mod constants;
mod types;

pub use api::*;
pub use constants::*;
pub use types::*;

//! A simulated GPU and its kernel driver, preloaded into a program so that Intel's real driver runs without hardware.
//!
//! From the top: `preload` takes libc's calls, `kernel` answers the ioctls, `machine` holds the cards and runs their
//! engines, `streamer` executes batches, and `blitter` and `eu` move the bytes in `memory`.
// The hooks would capture the test harness's own files, so unit tests leave them and what only they call out.
#![cfg_attr(test, allow(dead_code))]

mod blitter;
mod command;
mod control;
mod counts;
mod eu;
mod kernel;
mod machine;
mod memory;
mod model;
#[cfg(not(test))]
mod preload;
mod settings;
mod stop;
mod streamer;

//! Request in, commands out. Nothing here calls a driver or touches the memory to be copied.
//!
//! A [`Request`] is [checked](Request::check) into a [`Plan`], whose boxes fold into [`Block`]s. [`choose`] picks a
//! [`Strategy`]; then either [`Commands`] splits the blocks into native calls, or [`Launch`] lists them for the kernel.
#![forbid(unsafe_code)]

mod block;
mod commands;
mod launch;
mod overlap;
mod request;
mod strategy;

pub use block::{Block, Side};
pub use commands::{Command, Commands, RegionLimits};
pub use launch::{Entry, INLINE_ENTRIES, Launch};
pub use overlap::find_overlap;
pub use request::{Box3, Layout, MAX_BOXES, Plan, Request, RequestError, Shape};
pub use strategy::{Facts, Strategy, choose, worth_relaying};

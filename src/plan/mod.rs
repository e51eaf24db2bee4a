//! Request in, commands out. Nothing here calls a driver or touches the memory to be copied.
//!
//! A [`Request`] is [checked](Request::check) into a [`Plan`], whose boxes fold into [`Block`]s. The policy
//! [decides](decide) by a table of [`Costs`], and [`schedule`] turns that into steps. In each step either [`Commands`]
//! splits the blocks into native calls, or [`Launch`] lists them for the kernel; [`sequence`] gives them their events.
#![forbid(unsafe_code)]

mod block;
mod commands;
mod costs;
mod defaults;
mod family;
mod launch;
mod overlap;
mod pieces;
mod policy;
mod released;
mod request;
mod schedule;
mod sequence;
pub mod trace;

pub use crate::base::words::{Shape, Strategy};
pub use block::{Block, Side};
pub use commands::{Command, Commands, RegionLimits};
pub use costs::{Costs, Curve, Link, LinkCosts, WIDTHS};
pub use family::Family;
pub use launch::{Entry, INLINE_ENTRIES, Launch};
pub use overlap::find_overlap;
pub(crate) use overlap::try_find_overlap;
pub(crate) use pieces::{Cutter, split_at_staging};
pub use policy::{Decision, Reason, Situation, decide, hands_back};
pub use released::{Facts, choose, worth_relaying};
pub use request::{Box3, Layout, MAX_BOXES, Plan, Request, RequestError};
pub use schedule::{Part, Step, schedule};
pub use sequence::{Append, Rules, Signal, Waits, sequence};

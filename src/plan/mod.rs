//! Request in, commands out. Nothing here calls a driver or touches the memory to be copied.
//!
//! A [`Request`] is [checked](Request::check) into a [`Plan`], whose boxes fold into blocks of rows. The policy decides
//! how to copy them, by a table of [`Costs`].
#![forbid(unsafe_code)]

mod block;
mod checked;
mod commands;
mod costs;
mod defaults;
mod family;
mod launch;
mod methods;
mod one_box;
mod overlap;
mod pieces;
mod policy;
mod request;
mod sequence;
mod tiles;
pub mod trace;

pub use crate::base::words::{Shape, Strategy};
pub use checked::Plan;
pub use costs::{Costs, Curve, Link, LinkCosts, WIDTHS};
pub use family::Family;
pub use policy::Reason;
pub use request::{Box3, Layout, MAX_BOXES, Request, RequestError};

pub(crate) use block::{Block, Side};
pub(crate) use commands::{Command, Commands, RegionLimits};
pub(crate) use launch::{Entry, Launch};
pub(crate) use methods::Methods;
pub(crate) use one_box::{BOX_GROUP_BITS, BoxLaunch, Unit};
pub(crate) use overlap::find_overlap;
pub(crate) use pieces::Cutter;
pub(crate) use policy::{Decision, Situation, decide, is_better_handed_over};
pub(crate) use sequence::{Append, Rules, Signal, Waits, sequence};
pub(crate) use tiles::{SliceGaps, TILE_GROUP, Tile, TileSizes, Tiling};

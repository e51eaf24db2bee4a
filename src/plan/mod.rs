//! Request in, commands out. Nothing here calls a driver or touches the memory to be copied.
//!
//! A [`Request`] is [checked](Request::check) into a [`Plan`], whose boxes fold into blocks of rows. The policy decides
//! how to copy them, by a table of [`Costs`].
#![forbid(unsafe_code)]

mod block;
mod blocks;
mod commands;
mod costs;
mod defaults;
mod family;
mod launch;
mod one_box;
mod overlap;
mod pieces;
mod policy;
mod released;
mod request;
mod sequence;
mod survey;
mod tiles;
pub mod trace;

pub use crate::base::words::{Shape, Strategy};
pub use costs::{Costs, Curve, Link, LinkCosts, WIDTHS};
pub use family::Family;
pub use policy::Reason;
pub use request::{Box3, Layout, MAX_BOXES, Plan, Request, RequestError};

// The insides. Release 0.2 exported them, so they stay, but programs have no need of them.
#[doc(hidden)]
pub use {
    block::{Block, Side},
    commands::{Command, Commands, RegionLimits},
    launch::{Entry, INLINE_ENTRIES, Launch},
    overlap::find_overlap,
    policy::{Decision, Situation, decide, hands_back},
    released::{Facts, Part, Step, choose, schedule, worth_relaying},
    sequence::{Append, Rules, Signal, Waits, sequence},
};

pub(crate) use one_box::{BOX_GROUP_BITS, BoxLaunch, Unit};
pub(crate) use overlap::try_find_overlap;
pub(crate) use pieces::{Cutter, cut_at_seams, split_at_staging};
pub(crate) use policy::hands_back_peer_run;
pub(crate) use survey::Survey;
pub(crate) use tiles::{SliceGaps, TILE_GROUP, Tile, TileSizes, Tiling};

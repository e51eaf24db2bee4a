//! Locates a request's memory and, once it is decided, reserves what it needs and appends its steps.
//!
//! Each file uses only those named after it: `parking`, `runner`, `pageable`, `staging`, `submission`, `steps`,
//! `channel`, `locate`, `transfer`.

mod channel;
mod locate;
mod pageable;
mod parking;
mod runner;
mod staging;
mod steps;
mod submission;
mod transfer;

pub(crate) use channel::{Channel, Options};
pub(crate) use locate::Locator;
pub(crate) use pageable::{Imports, an_engine_may_be_stuck, turn_never_came};
pub(crate) use parking::Parking;
pub(crate) use runner::{Reserved, Runner};
pub(crate) use transfer::{Location, Route, Transfer, Waits};

//! Locates a request's memory and, once it is decided, reserves what it needs and appends its steps.

mod channel;
mod depot;
mod locate;
mod parking;
mod pipeline;
mod runner;
mod steps;
mod submission;
mod transfer;

pub(crate) use channel::{Channel, Options};
pub(crate) use depot::Depot;
pub(crate) use locate::Locator;
pub(crate) use parking::Parking;
pub(crate) use runner::Runner;
pub(crate) use transfer::{Choice, Ends, Location, Transfer, Waits};

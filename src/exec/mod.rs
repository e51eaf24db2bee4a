//! Finds a request's memory, and appends what the plan says.

mod draft;
mod locate;
mod parking;
mod relay;
mod run;
mod staging;

pub(crate) use locate::{Locator, Route};
pub(crate) use parking::Parking;
pub(crate) use run::{Job, Options, Ran, Runner};

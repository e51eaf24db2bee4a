//! The two ways in which pageable memory is copied: imported for the request, or staged.

use super::staging::{Buffers, Pipeline};
use super::steps::Leg;
use super::submission::Submission;
use super::transfer::{Location, Route, Transfer};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::sides::Sides;
use crate::base::words::{Engine, Strategy};
use crate::kernel::copy_on_cpu;
use crate::plan::trace::Place;
use crate::plan::{Block, Plan, cut_at_seams};
use crate::queue::{Device, Event};
use crate::ze::{HostImport, Postponement};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

/// The imports for a request's pageable sides.
pub(crate) struct Imports {
    sides: Sides<Option<HostImport>>,
    /// The request's, with those sides as good as pinned.
    pub route: Route,
}

impl Imports {
    /// `None` if the driver refuses, or if an engine [may be stuck](an_engine_may_be_stuck). The import could then fail
    /// on the lost device, and under i915 undoing it on the others would wait for that engine for ever.
    ///
    /// # Safety
    /// The transfer's spans stay valid for as long as the result lives.
    pub unsafe fn of(transfer: &Transfer, device: &Device, devices: &[Arc<Device>]) -> Option<Self> {
        let import = |side: Location, span: Range<u64>| {
            if !side.is_pageable() {
                return Some((None, side));
            }
            // SAFETY: the caller's promise.
            let import = unsafe {
                device.gpu.importer?.import(side.base as u64 + span.start..side.base as u64 + span.end, || {
                    !an_engine_may_be_stuck(devices)
                })
            }?;
            let location = Location::at(side.base, Place::Pinned).within(&import.addresses);
            Some((Some(import), location))
        };
        let (source, dest) = (
            import(transfer.route.source, transfer.plan.source_span())?,
            import(transfer.route.dest, transfer.plan.dest_span())?,
        );
        Some(Self { sides: Sides { source: source.0, dest: dest.0 }, route: Route { source: source.1, dest: dest.1 } })
    }

    /// Copies the blocks with native commands, each within one import. The kernel could reach only the first.
    ///
    /// # Safety
    /// As for [`Submission::append_leg`].
    pub(super) unsafe fn copy(
        self,
        submission: &mut Submission,
        leg: Leg,
        blocks: impl Iterator<Item = Block>,
    ) -> Result<Event> {
        let offsets = |import: &Option<HostImport>, side: Location| -> Vec<u64> {
            import.iter().flat_map(|import| &import.seams).map(|seam| seam - side.base as u64).collect()
        };
        let (source, dest) =
            (offsets(&self.sides.source, self.route.source), offsets(&self.sides.dest, self.route.dest));
        let blocks = cut_at_seams(blocks, Sides { source: &source, dest: &dest })?;
        let leg = Leg { plan: &Plan::of_blocks(&blocks), route: self.route, ..leg };
        // SAFETY: the caller's promise, and the step holds the imports.
        unsafe { submission.append_leg(&leg, true, self.sides.both().into_iter().flatten().collect()) }
    }
}

/// Whether one of the devices is lost, while some engine waits for an event from outside its own device.
pub(crate) fn an_engine_may_be_stuck(devices: &[Arc<Device>]) -> bool {
    Postponement::exists() && devices.iter().any(|device| device.check_for_loss().is_err())
}

pub(crate) fn turn_never_came(timeout: Duration) -> Error {
    let cause =
        "the driver cannot import the pageable memory, so the CPU must copy it, and the device did not get that far";
    Error::new(
        ErrorKind::Timeout,
        format!("gave up after {timeout:?}: {cause}; use pinned memory, or submit the copy later"),
    )
}

/// Stages a request. If the device takes longer than `patience` over a piece, the rest is imported.
///
/// # Safety
/// As for [`Submission::append_leg`], and all that the request follows has ended.
pub(super) unsafe fn stage(
    submission: &mut Submission,
    buffers: &mut Buffers,
    leg: Leg,
    patience: Duration,
) -> Result<Event> {
    let (transfer, timeout) = (submission.transfer, submission.channels.options.timeout);
    // SAFETY: the caller's promise.
    unsafe {
        if leg.route.source.is_on_host() && leg.route.dest.is_on_host() {
            copy_on_cpu(leg.plan.blocks(), leg.route.map(|side| side.base));
            return submission.append_leg(&Leg { plan: &Plan::of_blocks(&[]), ..leg }, true, Vec::new());
        }
        let mut pipeline = Pipeline::new(buffers, leg, leg.plan.blocks());
        let event = match pipeline.run(submission, patience)? {
            Some(event) => event,
            None => match Imports::of(transfer, leg.device, &submission.channels.devices) {
                Some(imports) => {
                    let engine =
                        if imports.route.allows_compute_copies(leg.device) { leg.engine } else { Engine::Copy };
                    return imports.copy(
                        submission,
                        Leg { engine, strategy: Strategy::Region, ..leg },
                        pipeline.rest(),
                    );
                }
                None if an_engine_may_be_stuck(&submission.channels.devices) => return Err(turn_never_came(patience)),
                None => pipeline.run(submission, timeout)?.ok_or_else(|| turn_never_came(timeout))?,
            },
        };
        // After a reset the driver may copy a small piece on the CPU, and call that a success.
        leg.device.check_for_loss().map(|()| event)
    }
}

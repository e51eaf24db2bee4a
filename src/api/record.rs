//! Counts, logs and traces a request that has been accepted.

use super::Flags;
use crate::base::clock::Timestamp;
use crate::base::words::{Fallback, Strategy, Way};
use crate::exec::Transfer;
use crate::plan::Decision;
use crate::plan::trace::{Accepted, Line};
use crate::queue::{Observer, Timeline};

/// What the line for a request's end will call it.
#[derive(Clone, Copy)]
pub(super) enum Name {
    /// Its place on the lane's timeline.
    Number(u64),
    /// It was handed over, and has this watch if the backend is timed.
    Watch(Option<u64>),
}

pub(super) fn record(
    lane: &Timeline,
    transfer: &Transfer,
    flags: Flags,
    decision: &Decision,
    name: Name,
    commands: u64,
) {
    let Observer { tally, journal, timed, .. } = &lane.observer;
    let (&Decision { way, engine, strategy, reason, fallback }, summary) = (decision, transfer.summary(decision));
    let is_split = (way, strategy) == (Way::Direct, Strategy::Region) && commands > summary.shape.blocks;
    tally.add_request(&summary, commands, fallback.or(is_split.then_some(Fallback::DriverLimit)));
    let (device, route, why) = (&lane.device, way.name(), reason.text());
    log::debug!("{device}: {summary}, {commands} command(s), {route}, {} engine, since {why}", engine.name());
    if !timed {
        return;
    }
    let submit_ns = Timestamp::precise().nanoseconds_since(transfer.since);
    tally.add_submit_time(submit_ns);
    let Some(journal) = journal else { return };
    let request = transfer.plan.request();
    let mut boxes = Vec::new();
    if boxes.try_reserve_exact(request.boxes.len()).is_err() {
        return log::warn!("the trace lacks a request, since there is no memory for its boxes");
    }
    boxes.extend_from_slice(request.boxes);
    let (number, watch) = match name {
        Name::Number(number) => (Some(number), None),
        Name::Watch(watch) => (None, watch),
    };
    journal.add(Line::Request(Accepted {
        lane: lane.id,
        number,
        device: device.index,
        at_ns: transfer.since.nanoseconds_since(journal.began),
        submit_ns,
        places: transfer.ends.map(|side| side.place).both(),
        layouts: [request.source_layout, request.dest_layout],
        misalignment: transfer.ends.map(|side| side.base as u8 % 16).both(),
        element_size: request.element_size,
        boxes: boxes.into(),
        flags: flags.bits,
        waited_ns: flags.waited_ns,
        way,
        engine,
        strategy,
        reason,
        commands,
        watch,
    }));
    journal.flush_if_due();
}

//! Turns shapes, directions and traces into what is measured.

use super::directions::{DIRECTIONS, End, Motion, PEER_ON_HOST};
use super::options::Options;
use super::shapes::{self, Set};
use super::trace::Trace;
use crate::measure::{Subject, Workload};
use celerity_ze::plan::Shape;
use copy_check::Place;

#[derive(Clone)]
pub struct Entry {
    /// The name of the shape or the trace.
    pub shape: String,
    pub direction: &'static str,
    pub headline: bool,
    /// How often a trace has it.
    pub occurrences: Option<u64>,
    pub workload: Workload,
}

impl Entry {
    pub fn size(&self) -> Shape {
        self.workload.case.request().check().expect("it has been measured").shape()
    }
}

pub fn choose(options: &Options, subject: &Subject, traces: &[Trace]) -> Vec<Entry> {
    let mut entries = if traces.is_empty() { of_shapes(options, subject) } else { of_traces(traces, subject) };
    entries
        .retain(|entry| options.direction.is_empty() || options.direction.iter().any(|name| name == entry.direction));
    entries.retain(|entry| entry.headline || !options.headline);
    entries
}

fn of_shapes(options: &Options, subject: &Subject) -> Vec<Entry> {
    let is_chosen = |shape: &shapes::Shape| match shape.set {
        _ if !options.shape.is_empty() => options.shape.contains(&shape.name),
        Set::Awkward => options.awkward,
        Set::Sweep => options.sweep,
        Set::Headline | Set::Usual => !options.awkward && !options.sweep,
    };
    let mut entries = Vec::new();
    for shape in shapes::all().into_iter().filter(is_chosen) {
        for (direction, ends, motion) in DIRECTIONS {
            let is_wanted = !ends.contains(&End::Ordinary) || options.awkward || !options.direction.is_empty();
            let ([Some(from), Some(to)], true) = (ends.map(|end| end.place(subject)), is_wanted) else { continue };
            let mut case = shape.case.clone();
            match motion {
                Motion::Pack => {}
                Motion::Unpack => std::mem::swap(&mut case.source_layout, &mut case.dest_layout),
                Motion::InPlace => case.dest_layout = case.source_layout,
            }
            let (headline, workload) =
                (shape.set == Set::Headline && matches!(direction, "d2d" | "d2h"), Workload::new(case, [from, to]));
            entries.push(Entry { shape: shape.name.clone(), direction, headline, occurrences: None, workload });
        }
    }
    entries
}

fn of_traces(traces: &[Trace], subject: &Subject) -> Vec<Entry> {
    let requests = traces.iter().flat_map(|trace| trace.requests.iter().map(move |request| (&trace.name, request)));
    let entries = requests.map(|(name, request)| {
        let direction = match request.ends {
            ends if ends.contains(&End::Peer) => subject.peer.map_or(PEER_ON_HOST, |_| "peer"),
            ends => DIRECTIONS.iter().find(|known| known.1 == ends).map_or("h2h", |known| known.0),
        };
        let places = request.ends.map(|end| end.place(subject).unwrap_or(Place::Pinned));
        let is_between_devices =
            request.ends.iter().all(|end| matches!(end, End::Here | End::Peer)) && request.ends.contains(&End::Peer);
        let workload =
            Workload { case: request.case.clone(), places, misalignment: request.misalignment, is_between_devices };
        Entry { shape: name.clone(), direction, headline: false, occurrences: Some(request.occurrences), workload }
    });
    entries.collect()
}

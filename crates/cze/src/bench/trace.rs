//! Reads a trace into its distinct requests.

use super::directions::End;
use crate::output::complain;
use crate::trace_file;
use anyhow::{Context, Result, ensure};
use celerity_ze::plan::trace::{Accepted, Line, Place};
use celerity_ze::{Box3, Layout};
use copy_check::Case;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

const MAX_DISTINCT: usize = 5000;
/// Of one side of a request. The benchmark keeps several copies of each.
const MAX_SPAN: u64 = 2 << 30;
/// The baselines list a command for each.
const MAX_RUNS: u64 = 1 << 24;

pub struct Trace {
    pub name: String,
    pub requests: Vec<Request>,
}

pub struct Request {
    pub case: Case,
    pub ends: [End; 2],
    pub misalignment: [u8; 2],
    pub occurrences: u64,
}

/// A rank may well have copied nothing, so only all the traces together must have a request.
pub fn read_all(paths: &[PathBuf]) -> Result<Vec<Trace>> {
    let mut traces = Vec::new();
    for path in paths {
        let requests = requests(path).with_context(|| format!("the trace {} cannot be replayed", path.display()))?;
        if requests.is_empty() {
            complain(format_args!("cze: the trace {} has no request that copies anything", path.display()));
        } else {
            traces.push(Trace { name: trace_file::name(path), requests });
        }
    }
    ensure!(paths.is_empty() || !traces.is_empty(), "there is nothing to replay");
    Ok(traces)
}

fn requests(path: &Path) -> Result<Vec<Request>> {
    let (mut requests, mut places) = (Vec::<Request>::new(), HashMap::new());
    trace_file::read(path, |number, line| {
        let Line::Request(accepted) = line else { return Ok(()) };
        let Some(request) = replayable(&accepted).with_context(|| format!("line {number}"))? else { return Ok(()) };
        let key = format!("{:?} {:?} {:?}", request.case, request.ends, request.misalignment);
        let index = *places.entry(key).or_insert(requests.len());
        ensure!(
            index < MAX_DISTINCT,
            "it has more than {MAX_DISTINCT} distinct requests; keep the lines before line {number}"
        );
        requests.extend((index == requests.len()).then_some(request));
        requests[index].occurrences += 1;
        Ok(())
    })?;
    Ok(requests)
}

/// The request with its pitches and alignment, but without the memory before and after its boxes.
fn replayable(accepted: &Accepted) -> Result<Option<Request>> {
    let &Accepted { layouts: [source_layout, dest_layout], element_size, .. } = accepted;
    let mut case = Case { source_layout, dest_layout, boxes: accepted.boxes.to_vec(), element_size };
    case.request().check()?;
    case.boxes.retain(|area| !area.extents().contains(&0));
    if case.boxes.is_empty() {
        return Ok(None);
    }
    let plan = case.request().check()?;
    let (starts, shape) = ([plan.source_span().start, plan.dest_span().start], plan.shape());
    let least = std::array::from_fn(|d| case.boxes.iter().map(|area| area.min[d]).min().unwrap_or(0));
    let to_origin = |corner: [u64; 3], least: [u64; 3]| std::array::from_fn(|d| corner[d] - least[d]);
    case.boxes
        .iter_mut()
        .for_each(|area| *area = Box3 { min: to_origin(area.min, least), max: to_origin(area.max, least) });
    let reach: [u64; 3] = std::array::from_fn(|d| case.boxes.iter().map(|area| area.max[d]).max().unwrap_or(1));
    // The slowest dimension in which the boxes extend has no bearing on a pitch.
    let outer = reach.iter().position(|&extent| extent > 1).unwrap_or(2);
    for layout in [&mut case.source_layout, &mut case.dest_layout] {
        *layout =
            match *layout {
                Layout::Linearized(_) => Layout::Linearized(0),
                Layout::Strided(whole) => Layout::Strided(Box3::sized(std::array::from_fn(|d| {
                    if d > outer { whole.extents()[d] } else { reach[d] }
                }))),
            };
    }
    let plan = case.request().check()?;
    let moved = [plan.source_span().start, plan.dest_span().start];
    let fits = shape.bytes <= MAX_SPAN && case.sizes().iter().all(|&size| size as u64 <= MAX_SPAN);
    ensure!(fits && shape.runs <= MAX_RUNS, "the request spans more than 2 GiB, or has more than {MAX_RUNS} runs");
    let misalignment =
        [0, 1].map(|side| accepted.misalignment[side].wrapping_add((starts[side] - moved[side]) as u8) % 16);
    let ends = accepted.places.map(|place| match place {
        Place::Ordinary => End::Ordinary,
        Place::Pinned => End::Pinned,
        Place::Device(device) if device == accepted.device => End::Here,
        Place::Device(_) => End::Peer,
    });
    Ok(Some(Request { case, ends, misalignment, occurrences: 0 }))
}

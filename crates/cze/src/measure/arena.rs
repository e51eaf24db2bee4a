//! The memory that workloads take turns in, and what it should hold afterwards.

use super::{Subject, Workload};
use anyhow::Result;
use celerity_ze::{Backend, Lane};
use copy_check::{Place, Side, first_difference, pattern};
use std::ffi::c_void;

/// No source byte has its top bit, so a byte that is wrongly copied or left never looks right.
const BLANK: u8 = 0xa5;

pub struct Arena {
    backend: Backend,
    lanes: Vec<Lane>,
    /// The sources and the destinations, with their sizes. The last of each is the current workload's.
    sides: [Vec<(Place, usize, Side)>; 2],
    original: Vec<u8>,
    blank: Vec<u8>,
    expected: Vec<u8>,
}

impl Arena {
    pub fn new(subject: &Subject) -> Result<Self> {
        let last = subject.device.max(subject.peer.unwrap_or(0));
        let lanes = (0..=last).map(|device| subject.backend.lane(device)).collect::<Result<_, _>>()?;
        let (sides, original, blank, expected) = Default::default();
        Ok(Self { backend: subject.backend.clone(), lanes, sides, original, blank, expected })
    }

    /// Returns the source's and the destination's base pointer. Each side also has room for one run of all the bytes.
    pub fn set_up(&mut self, Workload { case, places, misalignment, .. }: &Workload) -> Result<[*mut c_void; 2]> {
        let (skip, bytes) = (misalignment.map(usize::from), case.request().check()?.shape().bytes as usize);
        let sizes = [0, 1].map(|role| skip[role] + case.sizes()[role].max(bytes));
        self.original.reserve_exact(sizes[0].saturating_sub(self.original.len()));
        self.blank.reserve_exact(sizes[1].saturating_sub(self.blank.len()));
        self.expected.clear();
        self.expected.reserve_exact(sizes[1]);
        self.original.extend(pattern(sizes[0]).skip(self.original.len()).map(|byte| byte & 0x7f));
        self.blank.resize(self.blank.len().max(sizes[1]), BLANK);
        self.blank[..sizes[1]].clone_into(&mut self.expected);
        case.triple_loop(&self.original[skip[0]..], &mut self.expected[skip[1]..]);
        let mut bases = [std::ptr::null_mut(); 2];
        for (role, contents) in [&self.original, &self.blank].into_iter().enumerate() {
            let sides = &mut self.sides[role];
            let earlier = sides.iter().position(|side| side.0 == places[role]).map(|index| sides.remove(index));
            let mut side = match earlier.filter(|side| side.1 >= sizes[role]) {
                Some(side) => side,
                None => {
                    let side = Side::new(&self.backend, &self.lanes, places[role], &contents[..sizes[role]])?;
                    (places[role], sizes[role], side)
                }
            };
            bases[role] = side.2.pointer().wrapping_byte_add(skip[role]);
            sides.push(side);
        }
        Ok(bases)
    }

    /// Gives up the memory of earlier workloads.
    pub fn release(&mut self) {
        (self.sides, self.original, self.blank, self.expected) = Default::default();
    }

    pub fn blank(&mut self) -> Result<()> {
        let dest = &mut self.sides[1].last_mut().expect("a workload is set up").2;
        Ok(dest.write(&self.lanes, &self.blank[..self.expected.len()])?)
    }

    pub fn verify(&mut self) -> Result<Result<(), String>> {
        let dest = &mut self.sides[1].last_mut().expect("a workload is set up").2;
        Ok(first_difference(dest.read(&self.lanes, self.expected.len())?, &self.expected))
    }
}

//! A hardware thread, and how its lanes branch apart and come together.
//!
//! A lane that jumps forward waits at its target. The thread goes on with the others, and picks it up on arrival.

use super::arithmetic::{Selection, calculate};
use super::instruction::{Action, Instruction, MOST_LANES, Quantifier};
use super::message::{self, Sender};
use super::registers::{CHANNEL_ENABLE, CONTROL, DISPATCH_MASK, Registers, lanes_of};
use super::surroundings::Surroundings;
use crate::stop::{Outcome, Stop};

#[derive(Debug, PartialEq, Eq)]
pub enum Pause {
    Barrier,
    End,
}

/// The lanes within one function.
#[derive(Clone, Default)]
struct Flow {
    position: u64,
    active: u32,
    waiting: u32,
    targets: [u64; MOST_LANES],
    nearest_target: Option<u64>,
}

pub struct Thread {
    pub registers: Registers,
    /// Its number in the work-group, which picks its scratch memory.
    pub index: u32,
    flow: Flow,
    callers: Vec<Flow>,
}

impl Flow {
    fn park(&mut self, lanes: u32, target: u64) {
        lanes_of(lanes).for_each(|lane| self.targets[lane] = target);
        self.active &= !lanes;
        self.waiting |= lanes;
        self.find_nearest_target();
    }

    fn find_nearest_target(&mut self) {
        self.nearest_target = lanes_of(self.waiting).map(|lane| self.targets[lane]).min();
    }

    fn rejoin(&mut self) {
        if let Some(target) = self.nearest_target.filter(|&target| self.active == 0 || self.position >= target) {
            let arrived = lanes_of(self.waiting)
                .filter(|&lane| self.targets[lane] == target)
                .fold(0, |mask, lane| mask | 1 << lane);
            self.position = target;
            self.active |= arrived;
            self.waiting &= !arrived;
            self.find_nearest_target();
        }
    }
}

impl Thread {
    pub fn new() -> Self {
        Self { registers: Registers::new(), index: 0, flow: Flow::default(), callers: Vec::new() }
    }

    pub fn start(&mut self, index: u32, active: u32) {
        self.index = index;
        self.flow = Flow { active, ..Flow::default() };
        self.callers.clear();
        self.registers.bytes_mut(CONTROL, 16).fill(0);
        self.registers.set_word(DISPATCH_MASK, active);
    }

    /// The offset in the kernel of the instruction to run next.
    pub fn next_position(&mut self) -> u64 {
        self.flow.rejoin();
        self.flow.position
    }

    fn predicate(&self, instruction: &Instruction) -> u32 {
        let Some(predicate) = instruction.predicate else { return u32::MAX };
        let flags =
            self.registers.flags(predicate.first_bit / 32 * 32 + (predicate.first_bit + instruction.first_lane) % 32);
        let by_group = |width: Option<usize>, holds: fn(u32, u32) -> bool| {
            let width = width.unwrap_or(instruction.lanes);
            let group = u32::MAX >> (32 - width);
            let firsts = (0..instruction.lanes).step_by(width).filter(|first| holds(flags >> first & group, group));
            firsts.fold(0, |mask, first| mask | group << first)
        };
        let mask = match predicate.quantifier {
            Quantifier::Each => flags,
            Quantifier::Any(width) => by_group(width, |set, _| set != 0),
            Quantifier::All(width) => by_group(width, |set, group| set == group),
        };
        if predicate.invert { !mask } else { mask }
    }

    pub fn step(&mut self, instruction: &Instruction, around: &mut Surroundings) -> Outcome<Option<Pause>> {
        let &Instruction { lanes, first_lane, .. } = instruction;
        let predicate = self.predicate(instruction);
        let flow = &mut self.flow;
        let here = flow.position;
        flow.position += instruction.length;
        let enabled =
            u32::MAX >> (32 - lanes) & if instruction.unmasked { u32::MAX } else { flow.active >> first_lane };
        // A branch one lane wide decides for all.
        let taken = flow.active & if lanes == 1 { (predicate & 1).wrapping_neg() } else { predicate << first_lane };
        match &instruction.action {
            Action::Nothing => {}
            Action::Barrier => return Ok(Some(Pause::Barrier)),
            Action::End => return Ok(Some(Pause::End)),
            Action::Jump(offset) if predicate & 1 == 1 => flow.position = here.wrapping_add_signed(*offset),
            Action::Branch(offset) if *offset > 0 => flow.park(taken, here.wrapping_add_signed(*offset)),
            Action::Branch(offset) if taken != 0 => {
                flow.park(flow.active & !taken, flow.position);
                flow.position = here.wrapping_add_signed(*offset);
            }
            Action::BranchUnless(offset) => flow.park(flow.active & !taken, here.wrapping_add_signed(*offset)),
            Action::Call(offset) if taken != 0 => {
                let callee = Flow { position: here.wrapping_add_signed(*offset), active: taken, ..Flow::default() };
                self.callers.push(std::mem::replace(flow, callee));
            }
            Action::CallAbsolute(register) if taken != 0 => {
                let position = u64::from(self.registers.word(*register)).wrapping_sub(around.kernel.into());
                self.callers.push(std::mem::replace(flow, Flow { position, active: taken, ..Flow::default() }));
            }
            Action::Jump(_) | Action::Branch(_) | Action::Call(_) | Action::CallAbsolute(_) => {}
            Action::Return => {
                flow.active &= !taken;
                if flow.active | flow.waiting == 0 {
                    *flow = self.callers.pop().ok_or_else(|| Stop::Fault("a return without a call".into()))?;
                }
            }
            Action::Calculate(calculation) => {
                self.registers.set_word(CHANNEL_ENABLE, flow.active);
                calculate(
                    &mut self.registers,
                    calculation,
                    Selection { lanes, first_lane, enabled, predicate },
                    around.model,
                )?;
            }
            Action::Send(_) if enabled & predicate == 0 => {}
            Action::Send(message) => {
                let sender = &mut Sender { registers: &mut self.registers, index: self.index };
                message::send(sender, message, lanes, enabled & predicate, around)?;
            }
        }
        Ok(None)
    }
}

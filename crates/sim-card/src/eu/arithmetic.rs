//! The instructions that calculate.

use super::instruction::{Calculation, Comparison, Location, MOST_LANES, Operand, Operator, Type};
use super::registers::{ACCUMULATOR, CONTROL, Lanes, Registers, narrow};
use crate::model::{Family, Model};
use crate::stop::{Outcome, unknown};
use half::f16;
use std::cmp::Ordering;

const TO_NEAREST: u32 = 0;
const UP: u32 = 1;
const DOWN: u32 = 2;

/// Which lanes take part.
#[derive(Clone, Copy)]
pub struct Selection {
    pub lanes: usize,
    pub first_lane: usize,
    pub enabled: u32,
    pub predicate: u32,
}

pub fn as_float(value: i64, kind: Type) -> f64 {
    match kind {
        Type::Float(2) => f16::from_bits(value as u16).to_f64(),
        Type::Float(4) => f32::from_bits(value as u32).into(),
        Type::Float(_) => f64::from_bits(value as u64),
        Type::Unsigned(_) => value as u64 as f64,
        _ => value as f64,
    }
}

pub fn float_bits(value: f64, kind: Type) -> i64 {
    match kind.bytes() {
        2 => f16::from_f64(value).to_bits().into(),
        4 => (value as f32).to_bits().into(),
        _ => value.to_bits() as i64,
    }
}

/// Integer division is compiled to floats that round towards zero, so the mode matters even to a copy.
/// `error` says on which side of `value` the exact result lies.
fn rounded(value: f64, error: Ordering, kind: Type, mode: u32) -> i64 {
    let nearest = float_bits(value, kind);
    if mode == TO_NEAREST {
        return nearest;
    }
    let exact_is = value.partial_cmp(&as_float(nearest, kind)).unwrap_or(Ordering::Equal).then(error);
    let wanted = if mode == UP || (mode != DOWN && value < 0.0) { Ordering::Greater } else { Ordering::Less };
    match (exact_is == wanted, (wanted == Ordering::Greater) != value.is_sign_negative()) {
        (false, _) => nearest,
        (true, true) => nearest + 1,
        (true, false) => nearest - 1,
    }
}

/// A sum, and the sign of what rounding it lost.
fn sum(x: f64, y: f64) -> (f64, Ordering) {
    let sum = x + y;
    let lost = (x - (sum - (sum - x))) + (y - (sum - x));
    (sum, lost.partial_cmp(&0.0).unwrap_or(Ordering::Equal))
}

fn bounds(kind: Type) -> (i128, i128) {
    let bits = 8 * kind.bytes();
    if matches!(kind, Type::Signed(_)) { (-1 << (bits - 1), (1 << (bits - 1)) - 1) } else { (0, (1 << bits) - 1) }
}

fn wide(value: i64, kind: Type) -> i128 {
    if kind == Type::Unsigned(8) { (value as u64).into() } else { value.into() }
}

struct Work<'a> {
    calculation: &'a Calculation,
    lanes: usize,
    sources: [Lanes; 3],
    kinds: [Type; 3],
    rounding: u32,
}

impl Work<'_> {
    fn each(&self, operation: impl Fn(i64, i64, i64) -> i64) -> Lanes {
        let [a, b, c] = &self.sources;
        let mut result = [0; MOST_LANES];
        (0..self.lanes.min(MOST_LANES)).for_each(|lane| result[lane] = operation(a[lane], b[lane], c[lane]));
        result
    }

    fn test(&self, holds: impl Fn(usize) -> bool) -> u32 {
        (0..self.lanes).fold(0, |mask, lane| mask | u32::from(holds(lane)) << lane)
    }

    fn compare(&self, comparison: Comparison, left: usize, right: Option<usize>) -> u32 {
        let side = |source: Option<usize>, lane: usize| {
            source.map_or((0, Type::Signed(8)), |index| (self.sources[index][lane], self.kinds[index]))
        };
        self.test(|lane| match (side(Some(left), lane), side(right, lane)) {
            ((a, kind), (b, other)) if kind.is_float() || other.is_float() => {
                comparison.holds(as_float(a, kind), as_float(b, other))
            }
            ((a, kind), (b, other)) => comparison.holds(wide(a, kind), wide(b, other)),
        })
    }

    /// Converts one exact or float result to the destination's type.
    fn float_result(&self, (value, error): (f64, Ordering)) -> i64 {
        let kind = self.calculation.destination.kind;
        match kind {
            Type::Float(_) if self.calculation.saturate => {
                float_bits(if value > 0.0 { value.min(1.0) } else { 0.0 }, kind)
            }
            Type::Float(_) => rounded(value, error, kind, self.rounding),
            _ => (value as i128).clamp(bounds(kind).0, bounds(kind).1) as i64,
        }
    }

    fn convert(&self, value: i64, from: Type) -> i64 {
        let to = self.calculation.destination.kind;
        if from.is_float() {
            self.float_result((as_float(value, from), Ordering::Equal))
        } else if to.is_float() {
            let nearby = as_float(value, from);
            self.float_result((nearby, wide(value, from).cmp(&(nearby as i128))))
        } else if self.calculation.saturate {
            wide(value, from).clamp(bounds(to).0, bounds(to).1) as i64
        } else {
            value
        }
    }

    fn select(&self, first: u32) -> Lanes {
        let source = |lane: usize| usize::from(first >> lane & 1 == 0);
        std::array::from_fn(|lane| {
            if lane < self.lanes { self.convert(self.sources[source(lane)][lane], self.kinds[source(lane)]) } else { 0 }
        })
    }

    fn floats(&self) -> Outcome<Lanes> {
        let each = |operation: &dyn Fn(f64, f64, f64) -> (f64, Ordering)| {
            let [x, y, z] = self.kinds;
            self.each(|a, b, c| self.float_result(operation(as_float(a, x), as_float(b, y), as_float(c, z))))
        };
        // A product of two singles is exact as a double.
        let fused = |x: f64, y: f64, z: f64| {
            if self.kinds[1].bytes() < 8 { sum(x, y * z) } else { (y.mul_add(z, x), Ordering::Equal) }
        };
        Ok(match self.calculation.operator {
            Operator::Add => each(&|x, y, _| sum(x, y)),
            Operator::Multiply => {
                each(&|x, y, _| (x * y, x.mul_add(y, -(x * y)).partial_cmp(&0.0).unwrap_or(Ordering::Equal)))
            }
            Operator::MultiplyAdd => each(&fused),
            Operator::MultiplyAccumulate => each(&|x, y, z| fused(z, x, y)),
            Operator::Function(function) => each(&|x, y, _| (function(x, y), Ordering::Equal)),
            _ => return unknown("this operation on floats"),
        })
    }

    fn integers(&self) -> Outcome<Lanes> {
        use Operator::*;
        let (bytes, to) = (self.kinds[0].bytes(), self.calculation.destination.kind);
        let (bits, shift_mask) = (8 * bytes as i64, if bytes == 8 || to.bytes() == 8 { 63 } else { 31 });
        let unsigned = |value| narrow(value, Type::Unsigned(bytes)) as u64;
        let rotate_left =
            |value, by: i64| (unsigned(value) << (by & (bits - 1)) | unsigned(value) >> (-by & (bits - 1))) as i64;
        let result = match self.calculation.operator {
            Not => self.each(|a, _, _| !a),
            And => self.each(|a, b, _| a & b),
            Or => self.each(|a, b, _| a | b),
            Xor => self.each(|a, b, _| a ^ b),
            Boolean(table) => self.each(|a, b, c| {
                let pick = |value: i64, row: u8, bit: u8| if row & bit != 0 { value } else { !value };
                (0..8)
                    .filter(|row| table >> row & 1 == 1)
                    .fold(0, |all, row| all | pick(a, row, 1) & pick(b, row, 2) & pick(c, row, 4))
            }),
            ShiftLeft => self.each(|a, b, _| a << (b & shift_mask)),
            ShiftRight => self.each(|a, b, _| (unsigned(a) >> (b & shift_mask)) as i64),
            ShiftRightSigned => self.each(|a, b, _| narrow(a, Type::Signed(bytes)) >> (b & shift_mask)),
            RotateLeft => self.each(|a, b, _| rotate_left(a, b)),
            RotateRight => self.each(|a, b, _| rotate_left(a, -b)),
            LeadingZeros => self.each(|a, _, _| (a as u32).leading_zeros().into()),
            FirstBitHigh => self.each(|a, _, _| {
                (a ^ a >> 63).try_into().ok().filter(|&a: &u32| a != 0).map_or(-1, |a| a.leading_zeros().into())
            }),
            FirstBitLow => self.each(|a, _, _| if a as u32 == 0 { -1 } else { a.trailing_zeros().into() }),
            CountBits => self.each(|a, _, _| unsigned(a).count_ones().into()),
            ReverseBits => self.each(|a, _, _| (a as u32).reverse_bits().into()),
            Add | AddWithCarry => self.each(|a, b, _| a.wrapping_add(b)),
            AddThree => self.each(|a, b, c| a.wrapping_add(b).wrapping_add(c)),
            SubtractWithBorrow => self.each(|a, b, _| a.wrapping_sub(b)),
            Average => self.each(|a, b, _| (a + b + 1) >> 1),
            Multiply | MultiplyHigh => self.each(|a, b, _| a.wrapping_mul(b)),
            MultiplyAdd => self.each(|a, b, c| a.wrapping_add(b.wrapping_mul(c))),
            MultiplyAddWide | MultiplyAccumulate => self.each(|a, b, c| a.wrapping_mul(b).wrapping_add(c)),
            Quotient => self.each(|a, b, _| a.checked_div(b).unwrap_or(-1)),
            Remainder => self.each(|a, b, _| a.checked_rem(b).unwrap_or(-1)),
            _ => return unknown("this operation on integers"),
        };
        let needs_conversion = to.is_float() || self.calculation.saturate;
        Ok(if needs_conversion { result.map(|value| self.convert(value, Type::Signed(8))) } else { result })
    }
}

/// The accumulator's lanes that go with a destination.
fn accumulator_for(destination: &Operand, kind: Type, register_bytes: usize) -> Operand {
    let within = if let Location::Direct(start) = destination.location { start % register_bytes } else { 0 };
    Operand { location: Location::Direct(ACCUMULATOR + within), kind, ..destination.clone() }
}

pub fn calculate(registers: &mut Registers, calculation: &Calculation, selection: Selection, model: &Model) -> Outcome {
    let Calculation { operator, destination, sources, condition, .. } = calculation;
    let Selection { lanes, first_lane, enabled, predicate } = selection;
    let rounding = registers.word(CONTROL) >> 4 & 3;
    let mut work = Work { calculation, lanes, sources: [[0; MOST_LANES]; 3], kinds: [Type::Signed(4); 3], rounding };
    let accumulator = |kind| accumulator_for(destination, kind, model.register_bytes);
    let implicit = matches!(operator, Operator::MultiplyAccumulate).then(|| accumulator(destination.kind));
    for (index, source) in sources.iter().chain(&implicit).enumerate() {
        registers.read(source, &mut work.sources[index][..lanes]);
        work.kinds[index] = source.kind;
    }
    let mut mask = enabled & predicate;
    let mut flags = None;
    let mut result = match (operator, *condition) {
        (Operator::Move, _) if !(calculation.saturate || destination.kind.is_float() || work.kinds[0].is_float()) => {
            work.sources[0]
        }
        (Operator::Move, _) => work.select(u32::MAX),
        (Operator::Select, None) => {
            mask = enabled;
            work.select(predicate)
        }
        // A minimum or maximum passes over NaN.
        (Operator::Select, Some((comparison, _))) => {
            work.select(work.compare(comparison, 0, Some(1)) | work.compare(Comparison::Unordered, 1, None))
        }
        (Operator::SelectOnThird, Some((comparison, _))) => work.select(work.compare(comparison, 2, None)),
        (Operator::Compare, Some((comparison, _))) => {
            let holds = *flags.insert(work.compare(comparison, 0, Some(1)));
            std::array::from_fn(|lane| -i64::from(holds >> lane & 1))
        }
        _ if work.kinds.iter().any(|kind| kind.is_float()) => work.floats()?,
        _ => work.integers()?,
    };
    let high_halves = |values: &Lanes| values.map(|value| value >> 32);
    match operator {
        Operator::AddWithCarry | Operator::SubtractWithBorrow => {
            registers.write(&accumulator(Type::Unsigned(4)), 0, mask, &high_halves(&result).map(|carry| carry & 1));
        }
        // On Alchemist it gives the low half unless it may write the accumulator.
        Operator::MultiplyHigh if calculation.writes_accumulator || model.family != Family::Alchemist => {
            registers.write(&accumulator(Type::Unsigned(4)), 0, mask, &result);
            result = high_halves(&result);
        }
        Operator::MultiplyAddWide => {
            registers.write(
                destination,
                (4 * lanes).next_multiple_of(model.register_bytes),
                mask,
                &high_halves(&result),
            );
        }
        _ if calculation.writes_accumulator => registers.write(&accumulator(destination.kind), 0, mask, &result),
        _ => {}
    }
    registers.write(destination, 0, mask, &result);
    if let Some((comparison, first_bit)) =
        condition.filter(|_| !matches!(operator, Operator::Select | Operator::SelectOnThird))
    {
        let of_result = || {
            work.test(|lane| comparison.holds(as_float(narrow(result[lane], destination.kind), destination.kind), 0.0))
        };
        registers.set_flags(first_bit / 32 * 32 + (first_bit + first_lane) % 32, mask, flags.unwrap_or_else(of_result));
    }
    Ok(())
}

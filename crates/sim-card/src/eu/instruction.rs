//! A decoded instruction.

pub const MOST_LANES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Unsigned(usize),
    Signed(usize),
    Float(usize),
    /// An immediate of eight 4-bit values.
    Nibbles {
        signed: bool,
    },
}

impl Type {
    pub fn bytes(self) -> usize {
        match self {
            Self::Unsigned(bytes) | Self::Signed(bytes) | Self::Float(bytes) => bytes,
            Self::Nibbles { .. } => 2,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Float(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Null,
    Immediate(u64),
    /// A byte offset in the thread's registers.
    Direct(usize),
    /// At `offset` from the address in the register at `pointer`. With `lanes_each`, that many lanes share an address.
    Indirect {
        pointer: usize,
        offset: i32,
        lanes_each: Option<usize>,
    },
}

#[derive(Clone, Debug)]
pub struct Operand {
    pub location: Location,
    pub kind: Type,
    /// In bytes from the location.
    pub lane_offsets: [u16; MOST_LANES],
    pub negate: bool,
    pub absolute: bool,
    pub invert: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Greater,
    GreaterOrEqual,
    Less,
    LessOrEqual,
    Unordered,
    /// The first step of a division or root has already given the result.
    EarlyOut,
}

impl Comparison {
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        match self {
            Self::Equal => a == b,
            Self::NotEqual => a != b,
            Self::Greater => a > b,
            Self::GreaterOrEqual => a >= b,
            Self::Less => a < b,
            Self::LessOrEqual => a <= b,
            Self::Unordered => a.partial_cmp(&b).is_none(),
            Self::EarlyOut => true,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Operator {
    Move,
    Select,
    /// By comparing the third source with zero.
    SelectOnThird,
    Compare,
    Not,
    And,
    Or,
    Xor,
    /// Any function of three bits, by its truth table.
    Boolean(u8),
    ShiftLeft,
    ShiftRight,
    ShiftRightSigned,
    RotateLeft,
    RotateRight,
    LeadingZeros,
    FirstBitHigh,
    FirstBitLow,
    CountBits,
    ReverseBits,
    Add,
    AddThree,
    AddWithCarry,
    SubtractWithBorrow,
    Average,
    Multiply,
    MultiplyHigh,
    MultiplyAdd,
    /// Gives the low halves, and the high ones in the registers after them.
    MultiplyAddWide,
    MultiplyAccumulate,
    Quotient,
    Remainder,
    Function(fn(f64, f64) -> f64),
}

#[derive(Clone, Debug)]
pub struct Calculation {
    pub operator: Operator,
    pub destination: Operand,
    pub sources: Vec<Operand>,
    /// With the first bit of the flag that takes its result.
    pub condition: Option<(Comparison, usize)>,
    pub saturate: bool,
    pub writes_accumulator: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Port {
    Global,
    Local,
    Gateway,
    /// The data port of older cards, which Alchemist's prologues still use.
    Legacy,
}

#[derive(Clone, Debug)]
pub struct Message {
    pub port: Port,
    pub destination: Location,
    pub addresses: Location,
    pub data: Location,
    pub descriptor: u32,
    /// The extended descriptor's bits in the instruction, and the register that holds the rest.
    pub extension: u32,
    pub extension_register: Option<usize>,
}

/// Jumps count in bytes from the instruction.
#[derive(Clone, Debug)]
pub enum Action {
    Nothing,
    Barrier,
    End,
    /// The whole thread.
    Jump(i64),
    /// The lanes whose predicate holds.
    Branch(i64),
    /// The other lanes.
    BranchUnless(i64),
    Call(i64),
    /// The register that starts at this byte holds the function's offset among the context's code.
    CallAbsolute(usize),
    Return,
    Calculate(Calculation),
    Send(Message),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantifier {
    Each,
    /// Over groups of this many lanes, or all of the instruction's.
    Any(Option<usize>),
    All(Option<usize>),
}

#[derive(Clone, Copy, Debug)]
pub struct Predicate {
    pub first_bit: usize,
    pub invert: bool,
    pub quantifier: Quantifier,
}

#[derive(Clone, Debug)]
pub struct Instruction {
    pub action: Action,
    pub lanes: usize,
    pub first_lane: usize,
    /// It runs for lanes that have branched away too.
    pub unmasked: bool,
    pub predicate: Option<Predicate>,
    pub length: u64,
    pub text: String,
}

//! Reads the disassembler's text, such as `(W&~f0.1) add (16|M0) (lt)f1.0 r4.0<1>:d r2.0<1;1,0>:d -1:w {I@1}`.

use super::instruction::*;
use super::registers::{ACCUMULATOR, ADDRESS, CHANNEL_ENABLE, CONTROL, FLAGS, MESSAGE_CONTROL, STATE};

pub fn parse(text: &str, length: u64, register_bytes: usize) -> Option<Instruction> {
    let code = text.split("//").next()?;
    let (code, options) = code.split_once('{').unwrap_or((code, ""));
    let mut words = code.split_whitespace().peekable();
    let guard = words.next_if(|word| word.starts_with('(')).unwrap_or_default().trim_matches(['(', ')']);
    let name = words.next()?;
    let (name, suffix) = name.split_once('.').unwrap_or((name, ""));
    let (lanes, first_lane) = match words.next_if(|word| word.contains("|M")) {
        Some(word) => {
            word.trim_matches(['(', ')']).split_once("|M").and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()))?
        }
        None => (1, 0),
    };
    let words: Vec<_> = words.collect();
    let reader = Reader { lanes, register_bytes };
    let target = |index: usize| words.get(index).and_then(|word| integer(word)).map(|offset| offset as i32 as i64);
    let action = match name {
        "sync" if suffix == "bar" => Action::Barrier,
        // Lanes rejoin by position, and instructions do not overlap.
        "nop" | "sync" | "join" | "endif" => Action::Nothing,
        "jmpi" => Action::Jump(target(0)?),
        "if" => Action::BranchUnless(target(0)?),
        "else" | "while" => Action::Branch(target(0)?),
        "goto" | "cont" => Action::Branch(target(1)?),
        // Its target is the loop's `while`, which is never compacted.
        "break" => Action::Branch(target(1)? + 16),
        "call" => Action::Call(target(1)?),
        "calla" => match reader.location(words.get(1)?, 4)? {
            Location::Direct(start) => Action::CallAbsolute(start),
            _ => return None,
        },
        "ret" => Action::Return,
        "send" if options.contains("EOT") => Action::End,
        "send" => Action::Send(reader.message(suffix, &words)?),
        _ => Action::Calculate(reader.calculation(operator(name, suffix)?, &words, options.contains("AccWrEn"))?),
    };
    let predicate = match guard.trim_start_matches(['W', '&']) {
        "" => None,
        flag => Some(predicate(flag)?),
    };
    Some(Instruction {
        action,
        lanes,
        first_lane,
        unmasked: guard.starts_with('W'),
        predicate,
        length,
        text: text.into(),
    })
}

fn integer(text: &str) -> Option<u64> {
    match (text.strip_prefix('-'), text.strip_prefix("0x")) {
        (Some(magnitude), _) => integer(magnitude).map(u64::wrapping_neg),
        (_, Some(digits)) => u64::from_str_radix(digits, 16).ok(),
        _ => text.parse().ok(),
    }
}

/// The first bit of a flag such as `f1.1`, and what follows its name.
fn flag(text: &str) -> Option<(usize, &str)> {
    let mut parts = text.strip_prefix('f')?.splitn(3, '.');
    let bit = parts.next()?.parse::<usize>().ok()? * 32 + parts.next()?.parse::<usize>().ok()? * 16;
    Some((bit, parts.next().unwrap_or_default()))
}

fn predicate(text: &str) -> Option<Predicate> {
    let (first_bit, group) = flag(text.trim_start_matches('~'))?;
    let width = || match &group[3..] {
        "" => Some(None),
        width => width.strip_suffix('h')?.parse().ok().map(Some),
    };
    let quantifier = match group.get(..3) {
        None => Quantifier::Each,
        Some("any") => Quantifier::Any(width()?),
        Some("all") => Quantifier::All(width()?),
        Some(_) => return None,
    };
    Some(Predicate { first_bit, invert: text.starts_with('~'), quantifier })
}

fn operator(name: &str, suffix: &str) -> Option<Operator> {
    use Operator::*;
    Some(match (name, suffix) {
        ("mov" | "movi", _) => Move,
        ("sel", _) => Select,
        ("csel", _) => SelectOnThird,
        ("cmp", _) => Compare,
        ("not", _) => Not,
        ("and", _) => And,
        ("or", _) => Or,
        ("xor", _) => Xor,
        ("bfn", table) => Boolean(integer(table)? as u8),
        ("shl", _) => ShiftLeft,
        ("shr", _) => ShiftRight,
        ("asr", _) => ShiftRightSigned,
        ("rol", _) => RotateLeft,
        ("ror", _) => RotateRight,
        ("lzd", _) => LeadingZeros,
        ("fbh", _) => FirstBitHigh,
        ("fbl", _) => FirstBitLow,
        ("cbit", _) => CountBits,
        ("bfrev", _) => ReverseBits,
        ("add", _) => Add,
        ("add3", _) => AddThree,
        ("addc", _) => AddWithCarry,
        ("subb", _) => SubtractWithBorrow,
        ("avg", _) => Average,
        ("mul" | "macl", _) => Multiply,
        ("mach", _) => MultiplyHigh,
        ("mad" | "madm", _) => MultiplyAdd,
        ("madw", _) => MultiplyAddWide,
        ("mac", _) => MultiplyAccumulate,
        ("rndd", _) => Function(|x, _| x.floor()),
        ("rndu", _) => Function(|x, _| x.ceil()),
        ("rndz", _) => Function(|x, _| x.trunc()),
        ("rnde", _) => Function(|x, _| x.round_ties_even()),
        ("frc", _) => Function(|x, _| x - x.floor()),
        ("math", "iqot") => Quotient,
        ("math", "irem") => Remainder,
        ("math", "inv") => Function(|x, _| x.recip()),
        // A card starts with an estimate and refines it. This is exact at once, and says so by the early-out flag.
        ("math", "fdiv" | "invm") => Function(|x, y| x / y),
        ("math", "sqt" | "rsqtm") => Function(|x, _| x.sqrt()),
        ("math", "rsqt") => Function(|x, _| x.sqrt().recip()),
        ("math", "exp") => Function(|x, _| x.exp2()),
        ("math", "log") => Function(|x, _| x.log2()),
        ("math", "sin") => Function(|x, _| x.sin()),
        ("math", "cos") => Function(|x, _| x.cos()),
        ("math", "pow") => Function(f64::powf),
        _ => return None,
    })
}

fn comparison(name: &str) -> Option<Comparison> {
    use Comparison::*;
    let names = ["eq", "ne", "gt", "ge", "lt", "le", "un", "eo"];
    let all = [Equal, NotEqual, Greater, GreaterOrEqual, Less, LessOrEqual, Unordered, EarlyOut];
    Some(all[names.iter().position(|known| *known == name)?])
}

fn data_type(name: &str) -> Option<Type> {
    let bytes = |letter| Some(1 << ["b", "w", "d", "q"].iter().position(|known| *known == letter)?);
    Some(match name {
        "hf" => Type::Float(2),
        "f" => Type::Float(4),
        "df" => Type::Float(8),
        "v" | "uv" => Type::Nibbles { signed: name == "v" },
        _ => name
            .strip_prefix('u')
            .map_or_else(|| bytes(name).map(Type::Signed), |name| bytes(name).map(Type::Unsigned))?,
    })
}

/// Removes a prefix, and says whether it was there.
fn take(text: &mut &str, prefix: &str) -> bool {
    text.strip_prefix(prefix).inspect(|rest| *text = rest).is_some()
}

struct Reader {
    lanes: usize,
    register_bytes: usize,
}

impl Reader {
    fn calculation(&self, operator: Operator, mut words: &[&str], writes_accumulator: bool) -> Option<Calculation> {
        let mut condition = None;
        if let Some((name, flag_name)) =
            words.first()?.strip_prefix('(').and_then(|word| word.split_once(")f")).filter(|(name, _)| *name != "sat")
        {
            condition = Some((comparison(name)?, flag(&format!("f{flag_name}"))?.0));
            words = &words[1..];
        }
        let mut first = *words.first()?;
        let saturate = take(&mut first, "(sat)");
        let mut destination = self.operand(first)?;
        let mut sources = words[1..].iter().map(|word| self.operand(word)).collect::<Option<Vec<_>>>()?;
        // The compiler moves plain bits as floats too, and a conversion would spoil those that look like NaN.
        let is_plain = |source: &Operand| source.kind == destination.kind && !source.negate && !source.absolute;
        if matches!(operator, Operator::Move | Operator::Select)
            && destination.kind.is_float()
            && !saturate
            && condition.is_none()
            && sources.iter().all(is_plain)
        {
            sources
                .iter_mut()
                .chain([&mut destination])
                .for_each(|operand| operand.kind = Type::Unsigned(operand.kind.bytes()));
        }
        (1..=3).contains(&sources.len()).then_some(Calculation {
            operator,
            destination,
            sources,
            condition,
            saturate,
            writes_accumulator,
        })
    }

    fn message(&self, port: &str, words: &[&str]) -> Option<Message> {
        let [destination, addresses, data, extension, descriptor] = words else { return None };
        let port = match port {
            "ugm" | "ugml" => Port::Global,
            "slm" => Port::Local,
            "gtwy" => Port::Gateway,
            "dc0" => Port::Legacy,
            _ => return None,
        };
        let register = |word: &str| self.location(word.split(':').next()?, 4);
        let (extension, extension_register) = match extension.split_once("a0.") {
            Some(("", index)) => (0, Some(index)),
            Some((bits, index)) => (integer(bits.trim_end_matches(':'))?, Some(index)),
            None => (integer(extension)?, None),
        };
        Some(Message {
            port,
            destination: register(destination)?,
            addresses: register(addresses)?,
            data: register(data)?,
            descriptor: integer(descriptor)? as u32,
            extension: extension as u32,
            extension_register: extension_register
                .map(str::parse::<usize>)
                .transpose()
                .ok()?
                .map(|index| ADDRESS + 4 * index),
        })
    }

    fn operand(&self, word: &str) -> Option<Operand> {
        let (mut text, kind) = word
            .rsplit_once(':')
            .map_or(Some((word, Type::Unsigned(4))), |(text, kind)| Some((text, data_type(kind)?)))?;
        let plain = Operand {
            location: Location::Null,
            kind,
            lane_offsets: [0; MOST_LANES],
            negate: false,
            absolute: false,
            invert: false,
        };
        if let Some(value) = integer(text) {
            return (!kind.is_float() || text.starts_with("0x"))
                .then_some(Operand { location: Location::Immediate(value), ..plain });
        }
        let (negate, invert, absolute) = (take(&mut text, "-"), take(&mut text, "~"), take(&mut text, "(abs)"));
        let (register, region) = text.split_once('<').unwrap_or((text, "1"));
        let numbers = region
            .trim_end_matches('>')
            .split([';', ','])
            .map(|number| number.parse().ok())
            .collect::<Option<Vec<usize>>>()?;
        let mut location = self.location(register, kind.bytes())?;
        // The step between rows, their width, and the step within one.
        let (down, width, across) = match (&numbers[..], &mut location) {
            (&[down, width, across], _) => (down, width, across),
            (&[width, across], Location::Indirect { lanes_each, .. }) if !region.contains(';') => {
                *lanes_each = Some(width);
                (0, width, across)
            }
            (&[down, 0], _) => (down, 1, 0),
            (&[0, across], _) => (0, MOST_LANES, across),
            (&[down, across], _) => (down, (down / across).max(1), across),
            (&[step], _) => (step, 1, 0),
            _ => return None,
        };
        let offset =
            |lane| if lane < self.lanes { (lane / width * down + lane % width * across) * kind.bytes() } else { 0 };
        Some(Operand {
            location,
            lane_offsets: std::array::from_fn(|lane| offset(lane) as u16),
            negate,
            absolute,
            invert,
            kind,
        })
    }

    fn location(&self, text: &str, element_bytes: usize) -> Option<Location> {
        if let Some(inside) = text.strip_prefix("r[a0.").and_then(|text| text.strip_suffix(']')) {
            let (index, offset) = inside.split_once(',').unwrap_or((inside, "0"));
            let pointer = ADDRESS + 2 * index.parse::<usize>().ok()?;
            return Some(Location::Indirect { pointer, offset: integer(offset)? as i32, lanes_each: None });
        }
        let (register, element) = text.split_once('.').unwrap_or((text, "0"));
        let file = register.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let number = || register[file.len()..].parse::<usize>().ok();
        let start = match file {
            "null" => return Some(Location::Null),
            "r" => number()? * self.register_bytes,
            "acc" => ACCUMULATOR + number()? * self.register_bytes,
            "f" => FLAGS + 4 * number()?,
            "a" => ADDRESS,
            "cr" => CONTROL,
            "ce" => CHANNEL_ENABLE,
            "msg" => MESSAGE_CONTROL,
            "sr" => STATE,
            _ => return None,
        };
        // The steps of a division name an extra-precision register here, which an exact result has no use for.
        let element = if element.contains("mme") { 0 } else { element.parse::<usize>().ok()? };
        Some(Location::Direct(start + element * element_bytes))
    }
}

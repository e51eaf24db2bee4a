//! Translates one function. Value 7 becomes the variable `v7`, block 8 the label `b8`, and function 9 `f9`.

use super::formulas;
use super::module::{Id, Instruction, Module, Result, Type};
use spirv::{Decoration, FunctionParameterAttribute, GroupOperation, MemoryAccess, Op, OpenclStd100Op, Scope};
use std::collections::{BTreeSet, HashMap};

#[derive(Default)]
pub struct Function {
    pub signature: String,
    pub body: String,
    /// Each one's type and id.
    pub parameters: Vec<(Id, Id)>,
    pub callees: Vec<Id>,
    pub globals: BTreeSet<Id>,
}

struct Writer<'a> {
    module: &'a Module<'a>,
    function: Function,
    /// These go first, since C++ lets no `goto` pass an initialisation.
    declarations: String,
    value_types: HashMap<Id, Id>,
    built_ins: BTreeSet<Id>,
    /// By the blocks at an edge's two ends, each phi and the value that it takes.
    phi_inputs: HashMap<[Id; 2], Vec<[Id; 2]>>,
    block: Id,
}

pub fn translate(module: &Module, id: Id) -> Result<Function> {
    let instructions = module.functions.get(&id).ok_or("it calls a function that is not there")?;
    let (function, declarations, value_types, built_ins, phi_inputs) = Default::default();
    let mut writer = Writer { module, function, declarations, value_types, built_ins, phi_inputs, block: 0 };
    instructions.iter().for_each(|instruction| writer.note_phi(instruction));
    instructions.iter().try_for_each(|instruction| writer.write(instruction))?;

    let Writer { mut function, declarations, .. } = writer;
    let parameters = function.parameters.iter().map(|&(kind, id)| Ok(format!("{} v{id}", module.type_name(kind)?)));
    let parameters = parameters.collect::<Result<Vec<_>>>()?.join(", ");
    function.signature = format!(
        "static __device__ __forceinline__ {} f{id}({parameters})",
        module.type_name(instructions[0].operands[0])?
    );
    function.body.insert_str(0, &declarations);
    Ok(function)
}

fn fill_in(formula: &str, operands: &[String]) -> String {
    operands
        .iter()
        .enumerate()
        .fold(formula.into(), |text: String, (index, operand)| text.replace(&format!("{{{index}}}"), operand))
}

/// From an instruction's memory operands.
fn alignment(access: &[u32]) -> u32 {
    match *access {
        [mask, alignment, ..] if mask & MemoryAccess::ALIGNED.bits() != 0 => alignment,
        _ => 1,
    }
}

impl Writer<'_> {
    fn note_phi(&mut self, instruction: &Instruction) {
        match (instruction.op, instruction.operands) {
            (Op::Label, &[block]) => self.block = block,
            (Op::Phi, &[_, phi, ref inputs @ ..]) => {
                for &[value, from] in inputs.as_chunks().0 {
                    self.phi_inputs.entry([from, self.block]).or_default().push([phi, value]);
                }
            }
            _ => {}
        }
    }

    fn write(&mut self, &Instruction { op, operands }: &Instruction) -> Result<()> {
        let statement = match (op, operands) {
            (Op::Function | Op::FunctionEnd | Op::LoopMerge | Op::SelectionMerge | Op::LoopControlINTEL, _)
            | (Op::LifetimeStart | Op::LifetimeStop | Op::AssumeTrueKHR | Op::Line | Op::NoLine, _) => return Ok(()),
            (Op::FunctionParameter, &[kind, id]) => return self.take_parameter(kind, id),
            (Op::Label, &[block]) => {
                self.block = block;
                format!("b{block}:;")
            }
            (Op::Branch, &[target]) => self.jump(target)?,
            (Op::BranchConditional, &[condition, yes, no, ..]) => {
                format!("if({}) {} else {}", self.value(condition)?, self.jump(yes)?, self.jump(no)?)
            }
            (Op::Switch, &[selector, default, ref cases @ ..]) => self.switch(selector, default, cases)?,
            (Op::Return, _) => "return;".into(),
            (Op::ReturnValue, &[value]) => format!("return {};", self.value(value)?),
            (Op::Unreachable, _) => "__trap();".into(),
            (Op::Store, &[pointer, value, ref access @ ..]) => {
                format!("store<{}>({}, {});", alignment(access), self.value(pointer)?, self.value(value)?)
            }
            (Op::CopyMemorySized, &[dest, source, size, ref access @ ..]) => {
                let source_access = access.get(2..).filter(|rest| !rest.is_empty()).unwrap_or(access);
                let common = alignment(access).min(alignment(source_access));
                format!("copy_bytes<{common}>({});", self.values(&[dest, source, size])?.join(", "))
            }
            (Op::ControlBarrier, &[scope, ..]) => {
                self.require_workgroup(op, scope).map(|()| "__threadfence(); __syncthreads();".into())?
            }
            (Op::MemoryBarrier, _) => "__threadfence();".into(),
            (Op::AtomicStore, &[pointer, _, _, value]) => {
                format!("atomic_store({});", self.values(&[pointer, value])?.join(", "))
            }
            (_, &[kind, id, ref rest @ ..]) if self.module.types.contains_key(&kind) => {
                let expression = self.expression(op, kind, id, rest)?;
                if matches!(self.module.types[&kind], Type::Scalar { bytes: 0 }) {
                    format!("{expression};")
                } else {
                    self.value_types.insert(id, kind);
                    self.declarations += &format!("t{kind} v{id};\n");
                    format!("v{id} = {expression};")
                }
            }
            _ => return Err(format!("it uses Op{op:?}, or uses it on a type with no translation")),
        };
        self.function.body += &(statement + "\n");
        Ok(())
    }

    fn expression(&mut self, op: Op, kind: Id, id: Id, operands: &[u32]) -> Result<String> {
        if let Some(formula) = formulas::of_operation(op) {
            return self.by_element(kind, formula, operands);
        }
        if let Some(formula) = formulas::of_combination(op) {
            return self.combine(op, kind, formula, operands);
        }
        Ok(match (op, operands) {
            (Op::Phi, _) => {
                self.declarations += &format!("t{kind} incoming{id};\n");
                format!("incoming{id}")
            }
            (Op::Undef, _) => format!("t{kind}()"),
            (Op::Variable, &[_, ref initialiser @ ..]) => {
                let initial = self.values(initialiser)?.iter().map(|value| format!(" = {value}")).collect::<String>();
                let alignment = self.module.decorations(id, Decoration::Alignment).flatten().next().unwrap_or(&16);
                let name = self.module.type_name(self.module.pointee(kind)?)?;
                self.declarations += &format!("alignas({alignment}) alignas({name}) {name} memory{id}{initial};\n");
                format!("(pointer)&memory{id}")
            }
            (Op::Load, &[pointer, ref access @ ..]) => {
                format!("load<t{kind}, {}>({})", alignment(access), self.value(pointer)?)
            }
            (Op::AtomicLoad, &[pointer, ..]) => format!("atomic_load<t{kind}>({})", self.value(pointer)?),
            (Op::AtomicCompareExchange | Op::AtomicCompareExchangeWeak, &[pointer, _, _, _, value, expected]) => {
                format!("compare_exchange({})", self.values(&[pointer, expected, value])?.join(", "))
            }
            (Op::Bitcast, &[value]) => format!("bit_cast<t{kind}>({})", self.value(value)?),
            (Op::AccessChain | Op::InBoundsAccessChain, &[base, ref path @ ..]) => self.address(base, None, path)?,
            (Op::PtrAccessChain | Op::InBoundsPtrAccessChain, &[base, element, ref path @ ..]) => {
                self.address(base, Some(element), path)?
            }
            (Op::CompositeConstruct, parts) => self.module.composite(kind, &self.values(parts)?.join(", "))?,
            (Op::CompositeExtract, &[whole, ref path @ ..]) => {
                self.value(whole)? + &self.literal_path(self.type_of(whole)?, path)?
            }
            (Op::CompositeInsert, &[part, whole, ref path @ ..]) => {
                let (whole, path, part) = (self.value(whole)?, self.literal_path(kind, path)?, self.value(part)?);
                format!("{whole}; v{id}{path} = {part}")
            }
            (Op::ExtInst, &[_, number, ref arguments @ ..]) => {
                let function = OpenclStd100Op::from_u32(number).ok_or("it calls an unknown built-in function")?;
                let formula =
                    formulas::of_math(function).ok_or(format!("it calls the built-in function {function:?}"))?;
                self.by_element(kind, &formula, arguments)?
            }
            (Op::FunctionCall, &[callee, ref arguments @ ..]) => self.call(kind, callee, arguments)?,
            _ => return Err(format!("it uses Op{op:?}")),
        })
    }

    fn take_parameter(&mut self, kind: Id, id: Id) -> Result<()> {
        self.function.parameters.push((kind, id));
        self.value_types.insert(id, kind);
        let by_value = [FunctionParameterAttribute::ByVal as u32];
        if self.module.decorations(id, Decoration::FuncParamAttr).any(|attribute| attribute == by_value) {
            let name = self.module.type_name(self.module.pointee(kind)?)?;
            self.declarations += &format!("{name} memory{id} = *({name}*)v{id}; v{id} = (pointer)&memory{id};\n");
        }
        Ok(())
    }

    fn call(&mut self, kind: Id, callee: Id, arguments: &[Id]) -> Result<String> {
        let has_body = self
            .module
            .functions
            .get(&callee)
            .is_some_and(|body| body.iter().any(|instruction| instruction.op == Op::Label));
        if has_body {
            self.function.callees.push(callee);
            return Ok(format!("f{callee}({})", self.values(arguments)?.join(", ")));
        }
        let name = self.module.linked_name(callee);
        self.by_element(
            kind,
            formulas::of_intrinsic(&name).ok_or(format!("it calls {name}, which is in another module"))?,
            arguments,
        )
    }

    fn combine(&mut self, op: Op, kind: Id, formula: &str, operands: &[u32]) -> Result<String> {
        let function = format!(
            "[](t{kind} a, t{kind} b) {{ return (t{kind})({}); }}",
            fill_in(formula, &["a".into(), "b".into()])
        );
        match *operands {
            [pointer, _, _, value] => {
                Ok(format!("atomic_update({}, {function})", self.values(&[pointer, value])?.join(", ")))
            }
            [scope, operation, value] if operation == GroupOperation::Reduce as u32 => {
                self.require_workgroup(op, scope)?;
                Ok(format!("group_reduce({}, {function})", self.value(value)?))
            }
            _ => Err(format!("it uses Op{op:?} for a scan")),
        }
    }

    fn require_workgroup(&self, op: Op, scope: Id) -> Result<()> {
        match self.module.integers.get(&scope) == Some(&(Scope::Workgroup as u32)) {
            true => Ok(()),
            false => Err(format!("it uses Op{op:?} on a sub-group")),
        }
    }

    /// Applies a formula to scalars, or to each element of vectors.
    fn by_element(&mut self, kind: Id, formula: &str, operands: &[Id]) -> Result<String> {
        let values = self.values(operands)?;
        let Type::Vector { element, length } = self.module.types[&kind] else {
            return Ok(format!("(t{kind})({})", fill_in(formula, &values)));
        };
        let mut elements = Vec::new();
        for index in 0..length {
            let mut parts = values.clone();
            for (part, &operand) in parts.iter_mut().zip(operands) {
                if matches!(self.module.types[&self.type_of(operand)?], Type::Vector { .. }) {
                    *part += &format!(".e[{index}]");
                }
            }
            elements.push(format!("(t{element})({})", fill_in(formula, &parts)));
        }
        self.module.composite(kind, &elements.join(", "))
    }

    fn address(&mut self, base: Id, element: Option<Id>, path: &[Id]) -> Result<String> {
        let mut kind = match self.module.globals.get(&base) {
            Some(global) => global.pointee,
            None => self.module.pointee(self.type_of(base)?)?,
        };
        let element = element.map_or(Ok("0u".into()), |element| self.value(element))?;
        let mut place = format!("(({}*){})[as_signed({element})]", self.module.type_name(kind)?, self.value(base)?);
        for index in path {
            let value = format!("as_signed({})", self.value(*index)?);
            place += &self.descend(&mut kind, self.module.integers.get(index).copied(), &value)?;
        }
        Ok(format!("(pointer)&{place}"))
    }

    fn literal_path(&self, mut kind: Id, path: &[u32]) -> Result<String> {
        path.iter().map(|&index| self.descend(&mut kind, Some(index), &index.to_string())).collect()
    }

    /// Moves `kind` on to one of its parts, and gives the C++ that selects it. A structure needs a constant.
    fn descend(&self, kind: &mut Id, constant: Option<u32>, index: &str) -> Result<String> {
        let (part, selector) = match (&self.module.types[kind], constant) {
            (&(Type::Vector { element, .. } | Type::Array { element }), _) => (element, format!(".e[{index}]")),
            (Type::Struct(members), Some(member)) => (members[member as usize], format!(".f{member}")),
            _ => return Err("it indexes what has no parts".into()),
        };
        *kind = part;
        Ok(selector)
    }

    /// A phi gets its value through a variable of its own, since another phi may still need the old one.
    fn jump(&mut self, target: Id) -> Result<String> {
        let mut moves = String::new();
        for [phi, value] in self.phi_inputs.get(&[self.block, target]).cloned().unwrap_or_default() {
            moves += &format!("incoming{phi} = {}; ", self.value(value)?);
        }
        Ok(format!("{{ {moves}goto b{target}; }}"))
    }

    fn switch(&mut self, selector: Id, default: Id, cases: &[u32]) -> Result<String> {
        let literal_words =
            if matches!(self.module.types[&self.type_of(selector)?], Type::Scalar { bytes: 8 }) { 2 } else { 1 };
        let (selector, mut tests) = (self.value(selector)?, String::new());
        for case in cases.chunks_exact(literal_words + 1) {
            let literal = case[..literal_words].iter().rev().fold(0, |bits, &word| bits << 32 | u64::from(word));
            tests += &format!("if({selector} == {literal}ull) {} ", self.jump(case[literal_words])?);
        }
        Ok(tests + &self.jump(default)?)
    }

    fn type_of(&self, id: Id) -> Result<Id> {
        let constant = self.module.constants.get(&id).map(|(kind, _)| kind);
        constant.or(self.value_types.get(&id)).copied().ok_or("it uses a value of no known type".into())
    }

    fn values(&mut self, ids: &[Id]) -> Result<Vec<String>> {
        ids.iter().map(|&id| self.value(id)).collect()
    }

    fn value(&mut self, id: Id) -> Result<String> {
        if let Some((_, constant)) = self.module.constants.get(&id) {
            return Ok(constant.clone());
        }
        if self.value_types.contains_key(&id) {
            return Ok(format!("v{id}"));
        }
        let global = self
            .module
            .globals
            .get(&id)
            .ok_or("it uses a constant with no translation, such as a specialization constant")?;
        match self.module.built_in(id) {
            None => drop(self.function.globals.insert(id)),
            Some(built_in) if self.built_ins.insert(id) => {
                let formula = formulas::of_built_in(built_in).ok_or(format!("it reads the built-in {built_in:?}"))?;
                let value = match self.module.types.get(&global.pointee) {
                    Some(Type::Vector { .. }) => {
                        format!("{{{{{}}}}}", ["x", "y", "z"].map(|axis| formula.replace('#', axis)).join(", "))
                    }
                    _ => formula.into(),
                };
                self.declarations += &format!("t{} g{id} = {value};\n", global.pointee);
            }
            Some(_) => {}
        }
        Ok(format!("((pointer)&g{id})"))
    }
}

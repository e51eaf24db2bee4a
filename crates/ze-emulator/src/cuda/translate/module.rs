//! What a SPIR-V module declares outside its functions. In the C++, type 7 is `t7`, and global variable 9 is `g9`.

use spirv::{BuiltIn, Decoration, Op, StorageClass};
use std::collections::HashMap;

pub type Result<T> = std::result::Result<T, String>;
pub type Id = u32;

const HEADER_WORDS: usize = 5;

#[derive(Clone, Copy)]
pub struct Instruction<'a> {
    pub op: Op,
    pub operands: &'a [u32],
}

pub enum Type {
    Scalar { bytes: u32 },
    Pointer { storage: StorageClass, pointee: Id },
    Vector { element: Id, length: u32 },
    Array { element: Id },
    Struct(Vec<Id>),
}

pub struct Global {
    pub pointee: Id,
    storage: StorageClass,
    initialiser: Option<Id>,
}

#[derive(Default)]
pub struct Module<'a> {
    pub entry_points: HashMap<String, Id>,
    /// Only those that have a translation.
    pub types: HashMap<Id, Type>,
    pub type_definitions: String,
    /// Each one's type and expression.
    pub constants: HashMap<Id, (Id, String)>,
    /// The low words of the scalar constants.
    pub integers: HashMap<Id, u32>,
    pub globals: HashMap<Id, Global>,
    pub functions: HashMap<Id, Vec<Instruction<'a>>>,
    decorations: HashMap<Id, Vec<&'a [u32]>>,
}

fn text(words: &[u32]) -> String {
    let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0).collect();
    String::from_utf8_lossy(&bytes).into()
}

impl<'a> Module<'a> {
    pub fn read(words: &'a [u32]) -> Result<Self> {
        let mut rest =
            words.get(HEADER_WORDS..).filter(|_| words[0] == spirv::MAGIC_NUMBER).ok_or("it is not SPIR-V")?;
        let (mut module, mut function) = (Self::default(), None);
        while let Some(first) = rest.first() {
            let Some(([_, operands @ ..], later)) = rest.split_at_checked((first >> 16) as usize) else {
                return Err("the SPIR-V is cut short".into());
            };
            rest = later;
            let op =
                Op::from_u32(first & 0xffff).ok_or(format!("it has the unknown instruction {}", first & 0xffff))?;
            if let (Op::Function, [_, id, ..]) = (op, operands) {
                function = Some(*id);
            }
            match function {
                Some(id) => module.functions.entry(id).or_default().push(Instruction { op, operands }),
                // What has no translation is left out, and is an error only for a kernel that uses it.
                None => drop(module.declare(op, operands)),
            }
        }
        Ok(module)
    }

    fn declare(&mut self, op: Op, operands: &'a [u32]) -> Result<()> {
        match (op, operands) {
            (Op::EntryPoint, [_, function, name @ ..]) => drop(self.entry_points.insert(text(name), *function)),
            (Op::Decorate, [target, decoration @ ..]) => self.decorations.entry(*target).or_default().push(decoration),
            (Op::Variable, &[kind, id, storage, ref initialiser @ ..]) => {
                let storage = StorageClass::from_u32(storage).ok_or("unknown storage")?;
                self.globals.insert(
                    id,
                    Global { pointee: self.pointee(kind)?, storage, initialiser: initialiser.first().copied() },
                );
            }
            (
                Op::Constant
                | Op::ConstantTrue
                | Op::ConstantFalse
                | Op::ConstantNull
                | Op::ConstantComposite
                | Op::Undef,
                &[kind, id, ref rest @ ..],
            ) => {
                let constant = self.constant(op, kind, rest)?;
                self.constants.insert(id, (kind, constant));
                if matches!(op, Op::Constant | Op::ConstantNull) {
                    self.integers.insert(id, rest.first().copied().unwrap_or(0));
                }
            }
            (_, &[id, ref rest @ ..]) => {
                let (kind, definition) = self.define_type(op, id, rest)?;
                self.types.insert(id, kind);
                self.type_definitions += &(definition + "\n");
            }
            _ => {}
        }
        Ok(())
    }

    fn define_type(&self, op: Op, id: Id, operands: &[u32]) -> Result<(Type, String)> {
        let alias = |name: &str| format!("typedef {name} t{id};");
        Ok(match (op, operands) {
            (Op::TypeVoid, _) => (Type::Scalar { bytes: 0 }, alias("void")),
            (Op::TypeBool, _) => (Type::Scalar { bytes: 1 }, alias("bool")),
            (Op::TypeInt, &[bits @ (8 | 16 | 32 | 64), _]) => {
                (Type::Scalar { bytes: bits / 8 }, alias(&format!("u{bits}")))
            }
            (Op::TypeFloat, [32]) => (Type::Scalar { bytes: 4 }, alias("float")),
            (Op::TypeFloat, [64]) => (Type::Scalar { bytes: 8 }, alias("double")),
            (Op::TypePointer, &[storage, pointee]) => {
                let storage = StorageClass::from_u32(storage).ok_or("unknown storage")?;
                (Type::Pointer { storage, pointee }, alias("pointer"))
            }
            (Op::TypeVector, &[element, length]) => {
                let (name, room) = (self.type_name(element)?, length.next_power_of_two());
                (
                    Type::Vector { element, length },
                    format!("struct alignas({room} * sizeof({name})) t{id} {{ {name} e[{room}]; }};"),
                )
            }
            (Op::TypeArray, &[element, length]) => {
                let (name, length) = (self.type_name(element)?, self.integers.get(&length).ok_or("unknown length")?);
                (Type::Array { element }, format!("struct t{id} {{ {name} e[{length}]; }};"))
            }
            (Op::TypeStruct, members) => {
                let field = |(index, &member)| Ok(format!("{} f{index}; ", self.type_name(member)?));
                let fields = members.iter().enumerate().map(field).collect::<Result<String>>()?;
                let mut definition = format!("struct t{id} {{ {fields}}};");
                if self.decoration(id, Decoration::CPacked).is_some() {
                    definition = format!("#pragma pack(push, 1)\n{definition}\n#pragma pack(pop)");
                }
                (Type::Struct(members.into()), definition)
            }
            _ => return Err("no type".into()),
        })
    }

    fn constant(&self, op: Op, kind: Id, operands: &[u32]) -> Result<String> {
        let name = self.type_name(kind)?;
        Ok(match (op, &self.types[&kind]) {
            (Op::Constant, Type::Scalar { bytes }) => {
                let bits = operands.iter().rev().fold(0, |bits, &word| bits << 32 | u64::from(word));
                format!("bit_cast<{name}>((u{}){bits:#x}ull)", 8 * bytes)
            }
            (Op::ConstantTrue, _) => "true".into(),
            (Op::ConstantComposite, _) => {
                let parts = operands.iter().map(|part| Some(self.constants.get(part)?.1.as_str()));
                self.composite(kind, &parts.collect::<Option<Vec<_>>>().ok_or("unknown part")?.join(", "))?
            }
            _ => format!("{name}()"),
        })
    }

    pub fn composite(&self, kind: Id, parts: &str) -> Result<String> {
        let name = self.type_name(kind)?;
        Ok(if matches!(self.types[&kind], Type::Struct(_)) {
            format!("{name}{{{parts}}}")
        } else {
            format!("{name}{{{{{parts}}}}}")
        })
    }

    pub fn type_name(&self, id: Id) -> Result<String> {
        match self.types.contains_key(&id) {
            true => Ok(format!("t{id}")),
            false => Err("it uses a type with no translation, such as `half` or an image".into()),
        }
    }

    pub fn pointee(&self, pointer: Id) -> Result<Id> {
        match self.types.get(&pointer) {
            Some(&Type::Pointer { pointee, .. }) => Ok(pointee),
            _ => Err("it uses a pointer with no type".into()),
        }
    }

    /// The operands of each such decoration.
    pub fn decorations(&self, id: Id, wanted: Decoration) -> impl Iterator<Item = &'a [u32]> {
        self.decorations.get(&id).into_iter().flatten().filter_map(move |words| words.strip_prefix(&[wanted as u32]))
    }

    fn decoration(&self, id: Id, wanted: Decoration) -> Option<&'a [u32]> {
        self.decorations(id, wanted).next()
    }

    pub fn built_in(&self, id: Id) -> Option<BuiltIn> {
        BuiltIn::from_u32(*self.decoration(id, Decoration::BuiltIn)?.first()?)
    }

    pub fn linked_name(&self, id: Id) -> String {
        self.decoration(id, Decoration::LinkageAttributes).map(text).unwrap_or_default()
    }

    pub fn global_definition(&self, id: Id) -> Result<String> {
        let Global { pointee, storage, initialiser } = self.globals[&id];
        match (storage, initialiser) {
            (StorageClass::Workgroup, _) => {
                Ok(format!("__shared__ __align__(16) {} g{id};\n", self.type_name(pointee)?))
            }
            (StorageClass::UniformConstant, Some(value)) if self.constants.contains_key(&value) => {
                Ok(format!("__device__ const {} g{id} = {};\n", self.type_name(pointee)?, self.constants[&value].1))
            }
            _ => Err(format!("it uses the global variable {:?}", self.linked_name(id))),
        }
    }
}

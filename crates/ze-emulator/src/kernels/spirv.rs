//! Reads from a SPIR-V module what OpenCL will not tell: the kinds of its kernels' parameters.

use std::collections::HashMap;
use std::ffi::CString;

const MAGIC: u32 = 0x0723_0203;
const HEADER_WORDS: usize = 5;

const OP_ENTRY_POINT: u32 = 15;
const OP_TYPE_BOOL: u32 = 20;
const OP_TYPE_INT: u32 = 21;
const OP_TYPE_FLOAT: u32 = 22;
const OP_TYPE_POINTER: u32 = 32;
const OP_SPEC_CONSTANT_TRUE: u32 = 48;
const OP_SPEC_CONSTANT: u32 = 50;
const OP_FUNCTION: u32 = 54;
const OP_FUNCTION_PARAMETER: u32 = 55;
const OP_DECORATE: u32 = 71;

const DECORATION_SPEC_ID: u32 = 1;
const STORAGE_WORKGROUP: u32 = 4;
const STORAGE_FUNCTION: u32 = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parameter {
    Value,
    Pointer,
    LocalMemory,
}

#[derive(Debug)]
pub struct Signature {
    pub name: CString,
    pub parameters: Vec<Parameter>,
}

#[derive(Debug, Default)]
pub struct Interface {
    pub kernels: Vec<Signature>,
    /// The size in bytes of each specialization constant, by its id.
    pub constant_sizes: HashMap<u32, usize>,
}

/// `None` if the bytes are not SPIR-V.
pub fn read(bytes: &[u8]) -> Option<Interface> {
    let words: Vec<u32> = bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect();
    let mut rest = words.get(HEADER_WORDS..).filter(|_| words[0] == MAGIC)?;
    let mut interface = Interface::default();
    // The module's layout puts entry points first, then decorations, then types, then functions.
    let (mut entry_points, mut spec_ids, mut scalar_sizes, mut pointer_kinds) =
        (HashMap::new(), HashMap::new(), HashMap::new(), HashMap::new());
    let mut current_kernel = None;
    while let Some(first) = rest.first() {
        let (instruction, later) = rest.split_at_checked((first >> 16) as usize)?;
        rest = later;
        match (first & 0xffff, instruction.get(1..)?) {
            (OP_ENTRY_POINT, [_, function, name @ ..]) => {
                let name: Vec<u8> =
                    name.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0).collect();
                entry_points.insert(*function, interface.kernels.len());
                interface.kernels.push(Signature { name: CString::new(name).ok()?, parameters: Vec::new() });
            }
            (OP_DECORATE, [target, DECORATION_SPEC_ID, id]) => drop(spec_ids.insert(*target, *id)),
            (OP_TYPE_BOOL, [id]) => drop(scalar_sizes.insert(*id, 1)),
            (OP_TYPE_INT | OP_TYPE_FLOAT, [id, bits, ..]) => drop(scalar_sizes.insert(*id, *bits as usize / 8)),
            // A structure that is passed by value shows as a pointer to the function's own memory.
            (OP_TYPE_POINTER, [_, STORAGE_FUNCTION, _]) => {}
            (OP_TYPE_POINTER, [id, STORAGE_WORKGROUP, _]) => drop(pointer_kinds.insert(*id, Parameter::LocalMemory)),
            (OP_TYPE_POINTER, [id, ..]) => drop(pointer_kinds.insert(*id, Parameter::Pointer)),
            (OP_SPEC_CONSTANT_TRUE..=OP_SPEC_CONSTANT, [scalar, id, ..]) => {
                interface.constant_sizes.extend(spec_ids.get(id).copied().zip(scalar_sizes.get(scalar).copied()));
            }
            (OP_FUNCTION, [_, id, ..]) => current_kernel = entry_points.get(id).copied(),
            (OP_FUNCTION_PARAMETER, [kind, _]) => {
                if let Some(kernel) = current_kernel {
                    interface.kernels[kernel]
                        .parameters
                        .push(pointer_kinds.get(kind).copied().unwrap_or(Parameter::Value));
                }
            }
            _ => {}
        }
    }
    Some(interface)
}

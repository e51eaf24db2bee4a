//! Turns a SPIR-V kernel into CUDA C++, so that SYCL programs run on the CUDA engine.
//!
//! It takes what DPC++ makes of ordinary kernels and reductions. Anything else, such as images or sub-group shuffles,
//! gets an error that names it. Each value becomes a variable and each block a label, and NVRTC optimises the result.

mod formulas;
mod function;
mod module;

use module::{Module, Result, Type};
use spirv::StorageClass;
use std::collections::{BTreeMap, BTreeSet, btree_map};

/// The name of the translated kernel.
pub const ENTRY: &str = "entry";

/// A kernel in CUDA C++.
pub struct Translation {
    /// It needs no header.
    pub source: String,
    /// By parameter, whether it stands for local memory. The launch gives such a one as a 32-bit offset.
    pub local_parameters: Vec<bool>,
}

/// The error says what in the kernel has no translation.
pub fn translate(spirv: &[u8], kernel: &str) -> Result<Translation> {
    let words: Vec<u32> = spirv.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect();
    let module = Module::read(&words)?;
    let entry = *module.entry_points.get(kernel).ok_or("the module has no such kernel")?;
    let (mut functions, mut wanted) = (BTreeMap::new(), vec![entry]);
    while let Some(id) = wanted.pop() {
        if let btree_map::Entry::Vacant(place) = functions.entry(id) {
            let function = function::translate(&module, id)?;
            wanted.extend(&function.callees);
            place.insert(function);
        }
    }

    let mut source = [include_str!("prelude.h"), &module.type_definitions].concat();
    let globals: BTreeSet<_> = functions.values().flat_map(|function| &function.globals).collect();
    for &global in globals {
        source += &module.global_definition(global)?;
    }
    source.extend(functions.values().map(|function| format!("{};\n", function.signature)));
    source.extend(functions.values().map(|function| format!("{} {{\n{}}}\n", function.signature, function.body)));

    let (mut parameters, mut arguments, mut local_parameters) = (Vec::new(), Vec::new(), Vec::new());
    for &(kind, id) in &functions[&entry].parameters {
        let (declared, argument) = match module.types[&kind] {
            Type::Pointer { storage: StorageClass::Workgroup, .. } => ("u32".into(), format!("local_memory + a{id}")),
            // A structure that is passed by value shows as a pointer to the function's own memory.
            Type::Pointer { storage: StorageClass::Function, pointee } => {
                (module.type_name(pointee)?, format!("(pointer)&a{id}"))
            }
            _ => (module.type_name(kind)?, format!("a{id}")),
        };
        local_parameters.push(matches!(module.types[&kind], Type::Pointer { storage: StorageClass::Workgroup, .. }));
        parameters.push(format!("{declared} a{id}"));
        arguments.push(argument);
    }
    source += &format!(
        "extern \"C\" __global__ void {ENTRY}({}) {{ f{entry}({}); }}\n",
        parameters.join(", "),
        arguments.join(", ")
    );
    Ok(Translation { source, local_parameters })
}

#[cfg(test)]
mod tests {
    use super::translate;

    /// The benchmark's load, which is a kernel of the ordinary kind.
    const LOAD: &[u8] = include_bytes!("../../../../cze/src/measure/load.spv");

    #[test]
    fn a_kernel_becomes_an_entry_with_its_parameters() {
        let translation = translate(LOAD, "occupy").unwrap();
        assert!(translation.source.contains("extern \"C\" __global__ void entry("), "{}", translation.source);
        assert_eq!(translation.local_parameters, [false; 2]);
    }

    #[test]
    fn what_has_no_translation_is_named() {
        assert_eq!(translate(LOAD, "absent").err().unwrap(), "the module has no such kernel");
        let mut words: Vec<u32> = LOAD.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect();
        let instruction = |op: spirv::Op| 5 << 16 | op as u32;
        let sum = words.iter().position(|&word| word == instruction(spirv::Op::IAdd)).unwrap();
        words[sum] = instruction(spirv::Op::ImageRead);
        let changed: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        assert!(translate(&changed, "occupy").err().unwrap().contains("ImageRead"));
    }
}

//! SPIR-V kernels, which run on Intel's OpenCL CPU runtime.

pub mod cache;
mod opencl;
mod spirv;

use crate::entry::{Outcome, misuse};
use crate::{lock, pointers};
use level_zero_sys::*;
use spirv::{Parameter, Signature};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

/// One SPIR-V module, with the ids and values of its specialization constants.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Source {
    spirv: Vec<u8>,
    constants: Vec<(u32, Vec<u8>)>,
}

impl Source {
    /// # Safety
    /// All that `constants` points to is valid.
    pub unsafe fn new(spirv: &[u8], constants: Option<&ze_module_constants_t>) -> Outcome<Self> {
        let mut source = Self { spirv: spirv.to_vec(), constants: Vec::new() };
        if let Some(given) = constants.filter(|given| given.numConstants > 0) {
            let (count, sizes) = (given.numConstants as usize, spirv::read(spirv).unwrap_or_default().constant_sizes);
            // SAFETY: the caller's promise; each value has the size that the module declares.
            unsafe {
                for (id, value) in pointers::slice(given.pConstantIds, count)?
                    .iter()
                    .zip(pointers::slice(given.pConstantValues, count)?)
                {
                    if let Some(&size) = sizes.get(id) {
                        source.constants.push((*id, pointers::slice(value.cast::<u8>(), size)?.to_vec()));
                    }
                }
            }
        }
        Ok(source)
    }
}

#[derive(Debug)]
pub struct Program {
    built: opencl::Program,
    pub kernels: Vec<Signature>,
    /// Its source, if that is one module with no constants set.
    pub plain_spirv: Option<Vec<u8>>,
}

impl Program {
    /// Builds and links the sources, or returns the log. Each device and context asks anew, so programs are kept.
    pub fn build(sources: Vec<Source>) -> Result<Arc<Self>, String> {
        static BUILT: Mutex<BTreeMap<Vec<Source>, Arc<Program>>> = Mutex::new(BTreeMap::new());
        let mut cache = lock(&BUILT);
        if let Some(program) = cache.get(&sources) {
            return Ok(program.clone());
        }
        let interfaces: Option<Vec<_>> = sources.iter().map(|source| spirv::read(&source.spirv)).collect();
        let kernels =
            interfaces.ok_or("the module is not SPIR-V")?.into_iter().flat_map(|interface| interface.kernels).collect();
        let plain_spirv = sources
            .first()
            .filter(|first| sources.len() == 1 && first.constants.is_empty())
            .map(|only| only.spirv.clone());
        let program = Arc::new(Self { built: opencl::Program::build(&sources)?, kernels, plain_spirv });
        cache.insert(sources, program.clone());
        Ok(program)
    }
}

#[derive(Clone, Debug)]
enum Argument {
    Value(Vec<u8>),
    Pointer(usize),
    LocalMemory(usize),
}

#[derive(Clone, Debug)]
pub struct Kernel {
    program: Arc<Program>,
    index: usize,
    arguments: Vec<Option<Argument>>,
    pub group_size: [u32; 3],
    pub global_offset: [u32; 3],
}

impl Kernel {
    pub fn new(program: &Arc<Program>, name: &str) -> Option<Self> {
        let index = program.kernels.iter().position(|kernel| kernel.name.to_bytes() == name.as_bytes())?;
        let arguments = vec![None; program.kernels[index].parameters.len()];
        Some(Self { program: program.clone(), index, arguments, group_size: [1; 3], global_offset: [0; 3] })
    }

    pub fn signature(&self) -> &Signature {
        &self.program.kernels[self.index]
    }

    /// DPC++ passes a zero as no value at all. Only for local memory does that mean something else.
    pub fn set_argument(&mut self, index: usize, size: usize, value: Option<&[u8]>) -> Result<(), String> {
        let bytes = || value.map_or_else(|| vec![0; size], <[u8]>::to_vec);
        let argument =
            match self.signature().parameters.get(index).ok_or(format!("the kernel has no argument {index}"))? {
                Parameter::LocalMemory => Argument::LocalMemory(size),
                Parameter::Value => Argument::Value(bytes()),
                Parameter::Pointer => Argument::Pointer(usize::from_ne_bytes(
                    bytes().try_into().map_err(|_| format!("argument {index} is a pointer, not {size} bytes"))?,
                )),
            };
        self.arguments[index] = Some(argument);
        Ok(())
    }

    /// The kernel as it stands now.
    pub fn launch(&self, groups: ze_group_count_t) -> Outcome<Launch> {
        match self.arguments.iter().position(Option::is_none) {
            Some(index) => {
                Err(misuse(ZE_RESULT_ERROR_INVALID_ARGUMENT, format!("kernel argument {index} was never set")))
            }
            None => Ok(Launch {
                kernel: self.clone(),
                groups: [groups.groupCountX, groups.groupCountY, groups.groupCountZ],
            }),
        }
    }
}

#[derive(Debug)]
pub struct Launch {
    kernel: Kernel,
    groups: [u32; 3],
}

impl Launch {
    /// The pointer arguments that are not null.
    pub fn pointers(&self) -> impl Iterator<Item = usize> {
        self.kernel.arguments.iter().filter_map(|argument| match argument {
            Some(Argument::Pointer(address @ 1..)) => Some(*address),
            _ => None,
        })
    }

    /// # Safety
    /// The kernel is sound with its arguments.
    pub unsafe fn run(&self) -> Result<(), String> {
        let Kernel { program, arguments, group_size, global_offset, .. } = &self.kernel;
        if self.groups.contains(&0) {
            return Ok(());
        }
        let range = opencl::Range {
            offset: global_offset.map(|offset| offset as usize),
            global: std::array::from_fn(|d| self.groups[d] as usize * group_size[d] as usize),
            local: group_size.map(|size| size as usize),
        };
        let name = &self.kernel.signature().name;
        // SAFETY: the caller's promise.
        unsafe { program.built.run(name, arguments.iter().flatten(), &range) }
            .map_err(|error| format!("kernel {name:?} cannot run: {error}"))
    }
}

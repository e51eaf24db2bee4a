//! Modules and kernels on the CUDA engine.

use super::driver::{self, Grid, Handle, Result};
use super::{compiler, translate};
use std::ffi::{CStr, CString, c_void};

/// The project's own OpenCL C, by the SPIR-V that is made of it. NVRTC compiles these as they are written.
const OWN_MODULES: [(&[u8], &str); 2] = [
    (include_bytes!("../../../../src/kernel/copy.spv"), include_str!("../../../../src/kernel/copy.cl")),
    (include_bytes!("../../../cze/src/measure/load.spv"), include_str!("../../../cze/src/measure/load.cl")),
];

/// What those include, by name.
const INCLUDED: [(&str, &str); 3] = [
    ("general.cl", include_str!("../../../../src/kernel/general.cl")),
    ("one_box.cl", include_str!("../../../../src/kernel/one_box.cl")),
    ("tiles.cl", include_str!("../../../../src/kernel/tiles.cl")),
];

const SUGGESTED_GROUP_SIZE: u32 = 256;
/// CUDA's limit for the third dimension.
const DEEPEST_GROUP: u32 = 64;

pub enum Module {
    Own(Loaded),
    /// Each kernel is translated when it is created, so that one with no translation spoils no other.
    Spirv(Vec<u8>),
}

pub struct Loaded(Handle);

impl Loaded {
    fn compile(source: &str) -> Result<Self> {
        let cuda = driver::get()?;
        cuda.load_module(&compiler::to_ptx(source, &cuda.architecture()?)?).map(Self)
    }

    fn function(&self, name: &CStr) -> Result<Handle> {
        // SAFETY: the module is loaded until it is dropped.
        unsafe { driver::get()?.function(self.0, name) }
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: the specification lets no command use a module or kernel that is destroyed.
        let _ = driver::get().and_then(|cuda| unsafe { cuda.destroy_module(self.0) });
    }
}

impl Module {
    pub fn new(spirv: &[u8]) -> Result<Self> {
        match OWN_MODULES.iter().find(|(own, _)| *own == spirv) {
            Some((_, source)) => {
                let source = [include_str!("opencl_on_cuda.h"), source].concat();
                let include = |source: String, (name, text)| source.replace(&format!("#include \"{name}\""), text);
                Loaded::compile(&INCLUDED.into_iter().fold(source, include)).map(Self::Own)
            }
            None => Ok(Self::Spirv(spirv.into())),
        }
    }
}

pub struct Kernel {
    pub name: CString,
    pub group_size: [u32; 3],
    function: Handle,
    _translated: Option<Loaded>,
    arguments: Vec<Vec<u8>>,
    /// By parameter, the bytes of local memory that it stands for.
    local_bytes: Vec<Option<u32>>,
}

impl Kernel {
    pub fn new(module: &Module, name: &CStr) -> Result<Self> {
        let (function, translated, local_bytes) = match module {
            Module::Own(loaded) => (loaded.function(name)?, None, Vec::new()),
            Module::Spirv(spirv) => {
                let refusal = |why| format!("the CUDA engine cannot translate the kernel {name:?}: {why}");
                let translation = translate::translate(spirv, &name.to_string_lossy()).map_err(refusal)?;
                let loaded = Loaded::compile(&translation.source).map_err(refusal)?;
                let local_bytes = translation.local_parameters.iter().map(|is_local| is_local.then_some(0)).collect();
                (loaded.function(&CString::new(translate::ENTRY).expect("it has no NUL"))?, Some(loaded), local_bytes)
            }
        };
        Ok(Self {
            name: name.into(),
            group_size: [1; 3],
            function,
            _translated: translated,
            arguments: Vec::new(),
            local_bytes,
        })
    }

    /// With no value, it is a null pointer or local memory of this size.
    pub fn set_argument(&mut self, index: usize, size: usize, value: Option<&[u8]>) {
        self.arguments.resize(self.arguments.len().max(index + 1), Vec::new());
        self.arguments[index].clear();
        match (self.local_bytes.get_mut(index), value) {
            (Some(Some(bytes)), _) => *bytes = size.next_multiple_of(16) as u32,
            (_, Some(value)) => self.arguments[index].extend(value),
            (_, None) => self.arguments[index].resize(size, 0),
        }
    }

    /// # Safety
    /// The stream is live, and every argument is set and stays valid until the launch has ended.
    pub unsafe fn launch(&mut self, stream: Handle, groups: [u32; 3]) -> Result {
        let mut local_bytes = 0u32;
        for (argument, bytes) in self.arguments.iter_mut().zip(&self.local_bytes) {
            if let Some(bytes) = bytes {
                local_bytes.to_ne_bytes()[..].clone_into(argument);
                local_bytes += bytes;
            }
        }
        let arguments: Vec<*const c_void> = self.arguments.iter().map(|bytes| bytes.as_ptr().cast()).collect();
        // SAFETY: the caller's promise.
        unsafe {
            driver::get()?.launch(
                stream,
                self.function,
                &Grid { groups, group_size: self.group_size, local_bytes },
                &arguments,
            )
        }
    }
}

/// The largest group that divides the range, filled from the fastest dimension on.
pub fn suggest_group_size([x, y, z]: [u32; 3]) -> [u32; 3] {
    let largest_divisor =
        |extent: u32, most: u32| (1..=most.min(extent)).rfind(|&size| extent.is_multiple_of(size)).unwrap_or(1);
    let x = largest_divisor(x, SUGGESTED_GROUP_SIZE);
    let y = largest_divisor(y, SUGGESTED_GROUP_SIZE / x);
    [x, y, largest_divisor(z, DEEPEST_GROUP.min(SUGGESTED_GROUP_SIZE / (x * y)))]
}

//! The little of CUDA's driver API that the engine takes, opened at run time. It uses GPU 0, and needs CUDA 13.
#![allow(missing_docs, reason = "each method is the CUDA call of nearly that name")]
#![allow(clippy::missing_safety_doc, reason = "as in CUDA: handles are live, and memory lasts until its work is done")]

use crate::functions::functions;
use level_zero_sys::{name_to_string, ze_copy_region_t};
use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::null;
use std::sync::OnceLock;

/// Any CUDA object or address.
pub type Handle = usize;
pub type Result<T = ()> = std::result::Result<T, String>;

const NOT_READY: i32 = 600;
const STREAM_NON_BLOCKING: u32 = 1;
const EVENT_DISABLE_TIMING: u32 = 2;
const MEMORY_UNIFIED: usize = 4;
const COMPUTE_CAPABILITY: [i32; 2] = [75, 76];

/// A `CUDA_MEMCPY3D_BATCH_OP`, which is all words: five for the source, five for the destination, the extents and the order.
pub type Batched = [usize; 14];

/// One region copy of a batch. Each side is an address with its pitches.
pub fn batched(sides: [(Handle, [usize; 2]); 2], extents: [usize; 3]) -> Batched {
    const POINTER: usize = 1;
    const IN_STREAM_ORDER: usize = 1;
    let mut words = [IN_STREAM_ORDER; 14];
    for (fields, (address, [row, slice])) in words.chunks_mut(5).zip(sides) {
        fields.copy_from_slice(&[POINTER, address, row, if extents[2] > 1 { slice / row } else { 0 }, 0]);
    }
    words[10..13].copy_from_slice(&extents);
    words
}

functions! { Driver:
    cuInit(u32) -> i32;
    cuDeviceGetName(*mut c_char, i32, i32) -> i32;
    cuDeviceGetAttribute(*mut i32, i32, i32) -> i32;
    cuDevicePrimaryCtxRetain(*mut Handle, i32) -> i32;
    cuCtxSetCurrent(Handle) -> i32;
    cuMemAlloc_v2(*mut Handle, usize) -> i32;
    cuMemAllocHost_v2(*mut Handle, usize) -> i32;
    cuMemFree_v2(Handle) -> i32;
    cuMemFreeHost(Handle) -> i32;
    cuStreamCreate(*mut Handle, u32) -> i32;
    cuStreamDestroy_v2(Handle) -> i32;
    cuStreamWaitEvent(Handle, Handle, u32) -> i32;
    cuEventCreate(*mut Handle, u32) -> i32;
    cuEventDestroy_v2(Handle) -> i32;
    cuEventRecord(Handle, Handle) -> i32;
    cuEventQuery(Handle) -> i32;
    cuMemcpyAsync(Handle, Handle, usize, Handle) -> i32;
    cuMemcpy2DAsync_v2(*const [usize; 16], Handle) -> i32;
    cuMemcpy3DAsync_v2(*const [usize; 25], Handle) -> i32;
    cuMemcpy3DBatchAsync_v2(usize, *const Batched, u64, Handle) -> i32;
    cuModuleLoadData(*mut Handle, *const u8) -> i32;
    cuModuleUnload(Handle) -> i32;
    cuModuleGetFunction(*mut Handle, Handle, *const c_char) -> i32;
    cuLaunchKernel(Handle, u32, u32, u32, u32, u32, u32, u32, Handle, *const *const c_void, Handle) -> i32;
}

functions! { Compiler:
    nvrtcCreateProgram(*mut Handle, *const c_char, *const c_char, i32, Handle, Handle) -> i32;
    nvrtcCompileProgram(Handle, i32, *const *const c_char) -> i32;
    nvrtcGetProgramLogSize(Handle, *mut usize) -> i32;
    nvrtcGetProgramLog(Handle, *mut c_char) -> i32;
    nvrtcGetCUBINSize(Handle, *mut usize) -> i32;
    nvrtcGetCUBIN(Handle, *mut u8) -> i32;
    nvrtcDestroyProgram(*mut Handle) -> i32;
}

/// Calls a function of a table. Its arguments are live handles, by the caller's promise, or locals of the right size.
macro_rules! call {
    ($table:expr, $name:ident($($argument:expr),*)) => {
        // SAFETY: see above.
        match unsafe { ($table.$name)($($argument),*) } {
            0 => Ok(()),
            code => Err(format!("{} returned {code}", stringify!($name))),
        }
    };
}

macro_rules! create {
    ($table:expr, $name:ident($($argument:expr),*)) => {{
        let mut handle = 0;
        call!($table, $name(&mut handle, $($argument),*)).map(|()| handle)
    }};
}

pub struct Cuda {
    driver: Driver,
    context: Handle,
}

/// CUDA, with its context current on this thread.
pub fn get() -> Result<&'static Cuda> {
    static CUDA: OnceLock<Result<Cuda>> = OnceLock::new();
    thread_local!(static CURRENT: Cell<bool> = const { Cell::new(false) });
    let open = || {
        // SAFETY: the signatures are those of `cuda.h`.
        let driver = unsafe { Driver::open("libcuda.so.1") }?;
        call!(driver, cuInit(0))?;
        create!(driver, cuDevicePrimaryCtxRetain(0)).map(|context| Cuda { driver, context })
    };
    let cuda = CUDA.get_or_init(open).as_ref()?;
    if !CURRENT.replace(true) {
        call!(cuda.driver, cuCtxSetCurrent(cuda.context))?;
    }
    Ok(cuda)
}

impl Cuda {
    pub fn name(&self) -> Result<String> {
        let mut name = [0; 256];
        call!(self.driver, cuDeviceGetName(name.as_mut_ptr(), 255, 0)).map(|()| name_to_string(&name))
    }

    pub fn allocate(&self, size: usize, on_device: bool) -> Result<Handle> {
        if on_device {
            create!(self.driver, cuMemAlloc_v2(size))
        } else {
            create!(self.driver, cuMemAllocHost_v2(size))
        }
    }

    pub unsafe fn free(&self, address: Handle, on_device: bool) -> Result {
        if on_device { call!(self.driver, cuMemFree_v2(address)) } else { call!(self.driver, cuMemFreeHost(address)) }
    }

    pub fn create_stream(&self) -> Result<Handle> {
        create!(self.driver, cuStreamCreate(STREAM_NON_BLOCKING))
    }

    pub unsafe fn destroy_stream(&self, stream: Handle) -> Result {
        call!(self.driver, cuStreamDestroy_v2(stream))
    }

    pub fn create_event(&self) -> Result<Handle> {
        create!(self.driver, cuEventCreate(EVENT_DISABLE_TIMING))
    }

    pub unsafe fn destroy_event(&self, event: Handle) -> Result {
        call!(self.driver, cuEventDestroy_v2(event))
    }

    pub unsafe fn record(&self, event: Handle, stream: Handle) -> Result {
        call!(self.driver, cuEventRecord(event, stream))
    }

    pub unsafe fn make_wait(&self, stream: Handle, event: Handle) -> Result {
        call!(self.driver, cuStreamWaitEvent(stream, event, 0))
    }

    pub unsafe fn query(&self, event: Handle) -> Result<bool> {
        // SAFETY: the caller's promise.
        match unsafe { (self.driver.cuEventQuery)(event) } {
            code @ (0 | NOT_READY) => Ok(code == 0),
            code => Err(format!("cuEventQuery returned {code}")),
        }
    }

    pub unsafe fn copy(&self, stream: Handle, source: Handle, dest: Handle, size: usize) -> Result {
        call!(self.driver, cuMemcpyAsync(dest, source, size, stream))
    }

    /// Each side is an address with a row and a slice pitch. The region's origin is ignored.
    pub unsafe fn copy_region(
        &self,
        stream: Handle,
        sides: [(Handle, [u32; 2]); 2],
        region: &ze_copy_region_t,
    ) -> Result {
        let extents = [region.width, region.height, region.depth].map(|extent| extent as usize);
        // CUDA_MEMCPY2D and CUDA_MEMCPY3D are all words: the source's fields, the destination's, then the extents.
        if region.depth <= 1 {
            let mut words = [0; 16];
            for (fields, (address, [row, _])) in words.chunks_mut(7).zip(sides) {
                (fields[2], fields[4], fields[6]) = (MEMORY_UNIFIED, address, row as usize);
            }
            words[14..].copy_from_slice(&extents[..2]);
            return call!(self.driver, cuMemcpy2DAsync_v2(&words, stream));
        }
        let mut words = [0; 25];
        for (fields, (address, [row, slice])) in words.chunks_mut(11).zip(sides) {
            let rows =
                slice.checked_div(row).filter(|rows| rows * row == slice).ok_or("CUDA needs whole rows to a slice")?;
            (fields[4], fields[6], fields[9], fields[10]) = (MEMORY_UNIFIED, address, row as usize, rows as usize);
        }
        words[22..].copy_from_slice(&extents);
        call!(self.driver, cuMemcpy3DAsync_v2(&words, stream))
    }

    pub unsafe fn copy_batch(&self, stream: Handle, batch: &[Batched]) -> Result {
        call!(self.driver, cuMemcpy3DBatchAsync_v2(batch.len(), batch.as_ptr(), 0, stream))
    }

    /// Compiles CUDA C++ for this GPU, and loads it.
    pub fn build_module(&self, source: &str) -> Result<Handle> {
        // SAFETY: the signatures are those of `nvrtc.h`.
        let nvrtc = unsafe { Compiler::open("libnvrtc.so") }?;
        let (mut capability, mut size) = ([0; 2], 0);
        for (value, attribute) in capability.iter_mut().zip(COMPUTE_CAPABILITY) {
            call!(self.driver, cuDeviceGetAttribute(value, attribute, 0))?;
        }
        let text = |text: &str| CString::new(text).map_err(|error| error.to_string());
        let (source, target) = (text(source)?, text(&format!("-arch=sm_{}{}", capability[0], capability[1]))?);
        let options = [target.as_ptr(), c"-default-device".as_ptr()];
        let mut program = create!(nvrtc, nvrtcCreateProgram(source.as_ptr(), null(), 0, 0, 0))?;
        if call!(nvrtc, nvrtcCompileProgram(program, 2, options.as_ptr())).is_err() {
            call!(nvrtc, nvrtcGetProgramLogSize(program, &mut size))?;
            let mut log = vec![0; size];
            call!(nvrtc, nvrtcGetProgramLog(program, log.as_mut_ptr()))?;
            return Err(name_to_string(&log));
        }
        call!(nvrtc, nvrtcGetCUBINSize(program, &mut size))?;
        let mut image = vec![0; size];
        call!(nvrtc, nvrtcGetCUBIN(program, image.as_mut_ptr()))?;
        call!(nvrtc, nvrtcDestroyProgram(&mut program))?;
        create!(self.driver, cuModuleLoadData(image.as_ptr()))
    }

    pub unsafe fn destroy_module(&self, module: Handle) -> Result {
        call!(self.driver, cuModuleUnload(module))
    }

    pub unsafe fn function(&self, module: Handle, name: &CStr) -> Result<Handle> {
        create!(self.driver, cuModuleGetFunction(module, name.as_ptr()))
    }

    pub unsafe fn launch(
        &self,
        stream: Handle,
        function: Handle,
        [groups, items]: [u32; 2],
        arguments: &[*const c_void],
    ) -> Result {
        call!(self.driver, cuLaunchKernel(function, groups, 1, 1, items, 1, 1, 0, stream, arguments.as_ptr(), 0))
    }
}

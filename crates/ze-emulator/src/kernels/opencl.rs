//! The little of OpenCL that running SPIR-V on the CPU takes, opened at run time.

use super::cache::Entry;
use super::{Argument, Source};
use crate::functions::functions;
use crate::{lock, variable};
use level_zero_sys::name_to_string;
use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::{Mutex, OnceLock};

/// Any OpenCL object, or a null pointer.
type Handle = usize;

const CL_DEVICE_TYPE_CPU: u64 = 2;
const CL_DRIVER_VERSION: u32 = 0x102d;
const CL_PROGRAM_BINARY_SIZES: u32 = 0x1165;
const CL_PROGRAM_BINARIES: u32 = 0x1166;
const CL_PROGRAM_BUILD_LOG: u32 = 0x1183;

functions! { Functions:
    clGetPlatformIDs(u32, *mut Handle, *mut u32) -> i32;
    clGetDeviceIDs(Handle, u64, u32, *mut Handle, *mut u32) -> i32;
    clGetExtensionFunctionAddressForPlatform(Handle, *const c_char) -> Option<SetPointerArgument>;
    clCreateContext(Handle, u32, *const Handle, Handle, Handle, *mut i32) -> Handle;
    clCreateCommandQueueWithProperties(Handle, Handle, Handle, *mut i32) -> Handle;
    clCreateProgramWithIL(Handle, *const u8, usize, *mut i32) -> Handle;
    clCreateProgramWithBinary(Handle, u32, *const Handle, *const usize, *const *const u8, Handle, *mut i32) -> Handle;
    clGetProgramInfo(Handle, u32, usize, *mut c_void, Handle) -> i32;
    clGetDeviceInfo(Handle, u32, usize, *mut c_char, Handle) -> i32;
    clSetProgramSpecializationConstant(Handle, u32, usize, *const u8) -> i32;
    clBuildProgram(Handle, u32, Handle, *const c_char, Handle, Handle) -> i32;
    clCompileProgram(Handle, u32, Handle, *const c_char, u32, Handle, Handle, Handle, Handle) -> i32;
    clLinkProgram(Handle, u32, Handle, *const c_char, u32, *const Handle, Handle, Handle, *mut i32) -> Handle;
    clGetProgramBuildInfo(Handle, Handle, u32, usize, *mut c_char, *mut usize) -> i32;
    clCreateKernel(Handle, *const c_char, *mut i32) -> Handle;
    clSetKernelArg(Handle, u32, usize, *const u8) -> i32;
    clEnqueueNDRangeKernel(Handle, Handle, u32, *const usize, *const usize, *const usize, u32, Handle, Handle) -> i32;
    clFinish(Handle) -> i32;
}

type SetPointerArgument = unsafe extern "C" fn(Handle, u32, *const c_void) -> i32;

struct Runtime {
    cl: Functions,
    set_pointer_argument: SetPointerArgument,
    device: Handle,
    context: Handle,
    idle_queues: Mutex<Vec<Handle>>,
}

fn check(call: &str, status: i32) -> Result<(), String> {
    if status == 0 { Ok(()) } else { Err(format!("{call} returned {status}")) }
}

fn create(call: &str, create: impl FnOnce(*mut i32) -> Handle) -> Result<Handle, String> {
    let mut status = 0;
    let handle = create(&mut status);
    check(call, status).map(|()| handle)
}

fn runtime() -> Result<&'static Runtime, String> {
    static RUNTIME: OnceLock<Result<Runtime, String>> = OnceLock::new();
    let explain = |error| {
        format!("the emulator runs kernels on Intel's OpenCL CPU runtime (intel-opencl-rt), which is missing: {error}")
    };
    RUNTIME.get_or_init(|| Runtime::open().map_err(explain)).as_ref().map_err(String::clone)
}

impl Runtime {
    fn open() -> Result<Self, String> {
        let name = variable("ZE_EMULATOR_OPENCL").unwrap_or("libOpenCL.so.1".into());
        // SAFETY: the name is that of an OpenCL library. Outputs are locals of the stated sizes.
        unsafe {
            let cl = Functions::open(&name)?;
            let (mut platforms, mut count) = ([0; 16], 0);
            check(
                "clGetPlatformIDs",
                (cl.clGetPlatformIDs)(platforms.len() as u32, platforms.as_mut_ptr(), &mut count),
            )?;
            let suitable = platforms.into_iter().take(count as usize).find_map(|platform| {
                let mut device = 0;
                ((cl.clGetDeviceIDs)(platform, CL_DEVICE_TYPE_CPU, 1, &mut device, null_mut()) == 0).then_some(())?;
                Some((
                    device,
                    (cl.clGetExtensionFunctionAddressForPlatform)(platform, c"clSetKernelArgMemPointerINTEL".as_ptr())?,
                ))
            });
            let (device, set_pointer_argument) = suitable.ok_or("no CPU platform has unified shared memory")?;
            let context = create("clCreateContext", |status| (cl.clCreateContext)(0, 1, &device, 0, 0, status))?;
            Ok(Self { cl, set_pointer_argument, device, context, idle_queues: Mutex::default() })
        }
    }

    fn version(&self) -> String {
        let mut text = [0; 256];
        // SAFETY: the device is live, and the buffer is one byte longer than stated.
        unsafe { (self.cl.clGetDeviceInfo)(self.device, CL_DRIVER_VERSION, text.len() - 1, text.as_mut_ptr(), 0) };
        name_to_string(&text)
    }

    fn load_binary(&self, binary: &[u8]) -> Result<Handle, String> {
        let Self { cl, context, device, .. } = self;
        // SAFETY: the handles are live, and the binary comes with its length.
        unsafe {
            let program = create("clCreateProgramWithBinary", |status| {
                (cl.clCreateProgramWithBinary)(*context, 1, device, &binary.len(), &binary.as_ptr(), 0, status)
            })?;
            check("clBuildProgram", (cl.clBuildProgram)(program, 0, 0, null(), 0, 0)).map(|()| program)
        }
    }

    fn binary_of(&self, program: Handle) -> Result<Vec<u8>, String> {
        let ask = |what, answer: *mut c_void| {
            // SAFETY: the program is live and has one device, so each answer is one word. The second word that is
            // passed points to as many bytes as the first answer asked for.
            check("clGetProgramInfo", unsafe {
                (self.cl.clGetProgramInfo)(program, what, size_of::<usize>(), answer, 0)
            })
        };
        let mut size = 0usize;
        ask(CL_PROGRAM_BINARY_SIZES, (&raw mut size).cast())?;
        let mut binary = vec![0u8; size];
        let mut start = binary.as_mut_ptr();
        ask(CL_PROGRAM_BINARIES, (&raw mut start).cast()).map(|()| binary)
    }

    fn with_log(&self, program: Handle, error: String) -> String {
        let mut log = vec![0; 1 << 16];
        // SAFETY: the program is live, and the buffer is one byte longer than stated.
        unsafe {
            (self.cl.clGetProgramBuildInfo)(
                program,
                self.device,
                CL_PROGRAM_BUILD_LOG,
                log.len() - 1,
                log.as_mut_ptr(),
                null_mut(),
            )
        };
        format!("{error}\n{}", name_to_string(&log))
    }
}

pub struct Range {
    pub offset: [usize; 3],
    pub global: [usize; 3],
    pub local: [usize; 3],
}

/// A built program. It is cached for good, so nothing here is ever released.
#[derive(Debug)]
pub struct Program {
    handle: Handle,
    kernels: Mutex<HashMap<CString, Handle>>,
}

impl Program {
    pub fn build(sources: &[Source]) -> Result<Self, String> {
        let runtime = runtime()?;
        let entry = Entry::for_key(&(runtime.version(), sources));
        let cached = entry.as_ref().and_then(Entry::read).and_then(|binary| runtime.load_binary(&binary).ok());
        let handle = match cached {
            Some(handle) => handle,
            None => {
                let handle = Self::compile(runtime, sources)?;
                if let Some(entry) = entry {
                    entry.write(&runtime.binary_of(handle)?);
                }
                handle
            }
        };
        Ok(Self { handle, kernels: Mutex::default() })
    }

    fn compile(runtime: &Runtime, sources: &[Source]) -> Result<Handle, String> {
        let Runtime { cl, context, .. } = runtime;
        // SAFETY: the handles are live, and every pointer comes with its slice's length.
        unsafe {
            let mut parts = Vec::new();
            for Source { spirv, constants } in sources {
                let part = create("clCreateProgramWithIL", |status| {
                    (cl.clCreateProgramWithIL)(*context, spirv.as_ptr(), spirv.len(), status)
                })?;
                for (id, value) in constants {
                    check(
                        "clSetProgramSpecializationConstant",
                        (cl.clSetProgramSpecializationConstant)(part, *id, value.len(), value.as_ptr()),
                    )?;
                }
                match sources.len() {
                    1 => check("clBuildProgram", (cl.clBuildProgram)(part, 0, 0, null(), 0, 0)),
                    _ => check("clCompileProgram", (cl.clCompileProgram)(part, 0, 0, null(), 0, 0, 0, 0, 0)),
                }
                .map_err(|error| runtime.with_log(part, error))?;
                parts.push(part);
            }
            match parts[..] {
                [only] => Ok(only),
                _ => create("clLinkProgram", |status| {
                    (cl.clLinkProgram)(*context, 0, 0, null(), parts.len() as u32, parts.as_ptr(), 0, 0, status)
                }),
            }
        }
    }

    /// Runs a kernel to its end.
    ///
    /// # Safety
    /// The kernel is sound with these arguments.
    pub(super) unsafe fn run<'a>(
        &self,
        name: &CStr,
        arguments: impl Iterator<Item = &'a Argument>,
        range: &Range,
    ) -> Result<(), String> {
        let Runtime { cl, set_pointer_argument, device, context, idle_queues } = runtime()?;
        let idle = lock(idle_queues).pop();
        // SAFETY: the caller's promise. The handles are live, the queue is this thread's, and the lock keeps other
        // threads away from the kernel's arguments until the enqueue has copied them.
        unsafe {
            let new_queue = |status| (cl.clCreateCommandQueueWithProperties)(*context, *device, 0, status);
            let queue = idle.map_or_else(|| create("clCreateCommandQueueWithProperties", new_queue), Ok)?;
            let mut kernels = lock(&self.kernels);
            if !kernels.contains_key(name) {
                kernels.insert(
                    name.into(),
                    create("clCreateKernel", |status| (cl.clCreateKernel)(self.handle, name.as_ptr(), status))?,
                );
            }
            let kernel = kernels[name];
            for (index, argument) in (0..).zip(arguments) {
                let status = match argument {
                    Argument::Value(bytes) => (cl.clSetKernelArg)(kernel, index, bytes.len(), bytes.as_ptr()),
                    Argument::Pointer(address) => set_pointer_argument(kernel, index, *address as *const c_void),
                    Argument::LocalMemory(size) => (cl.clSetKernelArg)(kernel, index, (*size).max(1), null()),
                };
                check("clSetKernelArg", status)?;
            }
            let Range { offset, global, local } = range;
            check(
                "clEnqueueNDRangeKernel",
                (cl.clEnqueueNDRangeKernel)(
                    queue,
                    kernel,
                    3,
                    offset.as_ptr(),
                    global.as_ptr(),
                    local.as_ptr(),
                    0,
                    0,
                    0,
                ),
            )?;
            drop(kernels);
            check("clFinish", (cl.clFinish)(queue))?;
            lock(idle_queues).push(queue);
        }
        Ok(())
    }
}

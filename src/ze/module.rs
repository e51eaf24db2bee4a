//! SPIR-V modules and their kernels.

use super::{Context, Device, Failure, Result, log_if_leaked};
use level_zero_sys::*;
use std::ffi::CStr;
use std::sync::Arc;

/// What a module is made from.
#[derive(Clone, Copy)]
pub enum Code<'a> {
    Spirv(&'a [u8]),
    /// What [`Module::binary`] gave for a like device.
    Binary(&'a [u8]),
}

#[derive(Debug)]
pub struct Module {
    raw: ze_module_handle_t,
    context: Arc<Context>,
}

impl Module {
    /// Builds a module for a device. A failure comes with the compiler's log.
    pub fn build(
        context: &Arc<Context>,
        device: Device,
        code: Code,
        options: &CStr,
    ) -> std::result::Result<Arc<Self>, (Failure, String)> {
        let (format, bytes) = match code {
            Code::Spirv(bytes) => (ZE_MODULE_FORMAT_IL_SPIRV, bytes),
            Code::Binary(bytes) => (ZE_MODULE_FORMAT_NATIVE, bytes),
        };
        let desc = ze_module_desc_t {
            stype: ZE_STRUCTURE_TYPE_MODULE_DESC,
            format,
            inputSize: bytes.len(),
            pInputModule: bytes.as_ptr(),
            pBuildFlags: options.as_ptr(),
            ..Default::default()
        };
        let (mut raw, mut log) = Default::default();
        // SAFETY: the handles are live, and all that the descriptor points to outlives the call.
        let built = unsafe { call!(zeModuleCreate(context.raw, device.0, &desc, &mut raw, &mut log)) };
        let log = take_log(log);
        built.map(|()| Arc::new(Self { raw, context: context.clone() })).map_err(|failure| (failure, log))
    }

    /// The machine code.
    pub fn binary(&self) -> Result<Vec<u8>> {
        let mut size = 0;
        // SAFETY: the module is live, and the buffer has the size that the driver asked for.
        unsafe {
            call!(zeModuleGetNativeBinary(self.raw, &mut size, std::ptr::null_mut()))?;
            let mut binary = vec![0; size];
            call!(zeModuleGetNativeBinary(self.raw, &mut size, binary.as_mut_ptr())).map(|()| binary)
        }
    }

    pub fn context(&self) -> &Context {
        &self.context
    }
}

fn take_log(log: ze_module_build_log_handle_t) -> String {
    if log == Default::default() {
        return String::new();
    }
    let mut size = 0;
    // SAFETY: the driver just gave us the log, the buffer has the size that it asked for, and we destroy it once.
    unsafe {
        let text = call!(zeModuleBuildLogGetString(log, &mut size, std::ptr::null_mut())).and_then(|()| {
            let mut text = vec![0; size + 1];
            call!(zeModuleBuildLogGetString(log, &mut size, text.as_mut_ptr())).map(|()| name_to_string(&text))
        });
        log_if_leaked(call!(zeModuleBuildLogDestroy(log)));
        text.unwrap_or_default()
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: its kernels hold a reference to it, so none is left.
        log_if_leaked(unsafe { call!(zeModuleDestroy(self.raw)) });
    }
}

#[derive(Debug)]
pub struct Kernel {
    pub(super) raw: ze_kernel_handle_t,
    _module: Arc<Module>,
}

impl Kernel {
    pub fn new(module: &Arc<Module>, name: &CStr) -> Result<Self> {
        let desc =
            ze_kernel_desc_t { stype: ZE_STRUCTURE_TYPE_KERNEL_DESC, pKernelName: name.as_ptr(), ..Default::default() };
        let mut raw = Default::default();
        // SAFETY: the module is live, and the name outlives the call.
        unsafe { call!(zeKernelCreate(module.raw, &desc, &mut raw)) }?;
        Ok(Self { raw, _module: module.clone() })
    }

    /// The work-group size that the driver would take for a 1D launch of `items` work-items.
    pub fn suggest_group_size(&mut self, items: u32) -> Result<u32> {
        let (mut x, mut y, mut z) = (0, 0, 0);
        // SAFETY: the kernel is live and the outputs are locals.
        unsafe { call!(zeKernelSuggestGroupSize(self.raw, items, 1, 1, &mut x, &mut y, &mut z)) }.map(|()| x)
    }

    pub fn set_group_size(&mut self, items: u32) -> Result<()> {
        // SAFETY: the kernel is live, and `&mut self` keeps other threads out of it.
        unsafe { call!(zeKernelSetGroupSize(self.raw, items, 1, 1)) }
    }

    pub fn set_argument<T: Copy>(&mut self, index: u32, value: &T) -> Result<()> {
        // SAFETY: as above; the driver copies `size_of::<T>()` bytes before it returns.
        unsafe { call!(zeKernelSetArgumentValue(self.raw, index, size_of::<T>(), std::ptr::from_ref(value).cast())) }
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        // SAFETY: whoever launches the kernel keeps it until the launch is done (see `List`).
        log_if_leaked(unsafe { call!(zeKernelDestroy(self.raw)) });
    }
}

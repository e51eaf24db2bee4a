//! Compiles CUDA C++ with NVRTC, which needs no GPU.

use super::driver::Result;
use cudarc::nvrtc::{self, CompileError, CompileOptions};
use std::ffi::CString;

/// `architecture` is as in `sm_90`.
pub fn to_ptx(source: &str, architecture: &str) -> Result<CString> {
    // SAFETY: it only opens NVIDIA's library.
    if !unsafe { nvrtc::sys::is_culib_present() } {
        return Err("the CUDA engine compiles kernels with libnvrtc.so, which cannot be opened".into());
    }
    let options = vec![format!("-arch={architecture}"), "-default-device".into()];
    match nvrtc::compile_ptx_with_opts(source, CompileOptions { options, ..Default::default() }) {
        Ok(ptx) => CString::new(ptx.to_src()).map_err(|error| error.to_string()),
        Err(CompileError::CompileError { log, .. }) => Err(log.to_string_lossy().into()),
        Err(error) => Err(error.to_string()),
    }
}

//! Compiles CUDA C++ with NVRTC, which needs no GPU.

use super::driver::Result;
use crate::kernels::cache;
use cudarc::nvrtc::{self, CompileError, CompileOptions};
use std::ffi::CString;

/// `architecture` is as in `sm_90`.
pub fn to_ptx(source: &str, architecture: &str) -> Result<CString> {
    // SAFETY: it only opens NVIDIA's library.
    if !unsafe { nvrtc::sys::is_culib_present() } {
        return Err("the CUDA engine compiles kernels with libnvrtc.so, which cannot be opened".into());
    }
    let options = vec![format!("-arch={architecture}"), "-default-device".into()];
    let cached = cache::Entry::for_key(&(source, &options));
    if let Some(ptx) = cached.as_ref().and_then(cache::Entry::read) {
        return CString::new(ptx).map_err(|error| error.to_string());
    }
    match nvrtc::compile_ptx_with_opts(source, CompileOptions { options, ..Default::default() }) {
        Ok(ptx) => {
            let ptx = ptx.to_src();
            cached.inspect(|entry| entry.write(ptx.as_bytes()));
            CString::new(ptx).map_err(|error| error.to_string())
        }
        Err(CompileError::CompileError { log, .. }) => Err(log.to_string_lossy().into()),
        Err(error) => Err(error.to_string()),
    }
}

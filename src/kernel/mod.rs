//! The copy kernel: its module, and one lane's means to launch it.

mod cpu;
mod launcher;
mod tables;

pub(crate) use cpu::{Stores, copy_on_cpu};
pub(crate) use launcher::CopyKernel;
pub(crate) use tables::{Table, Tables};

use crate::base::error::{Error, Result};
use crate::queue::Device;
use crate::ze;
use std::sync::Arc;

/// Made from `copy.cl` by `./dev kernel`.
const SPIRV: &[u8] = include_bytes!("copy.spv");

/// From a like device's machine code if that is given, and else by compiling.
pub(crate) fn build_module(
    device: &Device,
    context: &Arc<ze::Context>,
    binary: Option<&[u8]>,
) -> Result<Arc<ze::Module>> {
    let code = binary.map_or(ze::Code::Spirv(SPIRV), ze::Code::Binary);
    // Without the option, Intel's compiler may address buffers with 32 bits.
    ze::Module::build(context, device.gpu.raw, code, c"-ze-opt-greater-than-4GB-buffer-required").map_err(
        |(failure, log)| {
            let error = device.blame(failure);
            if log.trim().is_empty() { error } else { Error::new(error.kind(), format!("{error}: {}", log.trim())) }
        },
    )
}

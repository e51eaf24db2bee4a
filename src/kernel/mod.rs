//! The copy kernel: its module, and one lane's means to launch it.

mod cpu;
mod tables;

pub(crate) use cpu::copy_on_cpu;
pub(crate) use tables::{Table, Tables};

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::sides::Sides;
use crate::plan::{INLINE_ENTRIES, Launch, Plan};
use crate::queue::Device;
use crate::ze;
use std::ffi::c_void;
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

pub(crate) fn no_table_memory() -> Error {
    Error::new(ErrorKind::OutOfMemory, "there is no pinned memory for the kernel's table")
}

/// Kernel handles carry their arguments, so each channel has its own. They are created at the first launch.
#[derive(Debug)]
pub(crate) struct CopyKernel {
    module: Arc<ze::Module>,
    variants: Option<Variants>,
}

#[derive(Debug)]
struct Variants {
    inline: Variant,
    table: Variant,
}

#[derive(Debug)]
struct Variant {
    kernel: ze::Kernel,
    group_shift: u32,
}

impl Variant {
    fn new(module: &Arc<ze::Module>, name: &std::ffi::CStr) -> ze::Result<Self> {
        let mut kernel = ze::Kernel::new(module, name)?;
        let group_shift = kernel.suggest_group_size(1 << 20)?.max(1).ilog2();
        kernel.set_group_size(1 << group_shift)?;
        Ok(Self { kernel, group_shift })
    }
}

impl CopyKernel {
    pub fn new(module: Arc<ze::Module>) -> Self {
        Self { module, variants: None }
    }

    /// The entries that a launch of this plan needs in a table: none, if they fit its arguments.
    pub fn table_size(plan: &Plan) -> usize {
        if plan.shape().blocks > INLINE_ENTRIES as u64 { Launch::new(plan, [0; 2], 0).table_capacity() } else { 0 }
    }

    /// Sets the arguments, and returns the kernel with its number of work-groups. The table has [`Self::table_size`].
    pub fn prepare(
        &mut self,
        plan: &Plan,
        bases: Sides<*const c_void>,
        table: Table,
    ) -> ze::Result<(&ze::Kernel, u32)> {
        let Sides { source, dest } = bases;
        let variants = match &mut self.variants {
            Some(variants) => variants,
            none => none.insert(Variants {
                inline: Variant::new(&self.module, c"copy_inline")?,
                table: Variant::new(&self.module, c"copy_table")?,
            }),
        };
        let launch = |variant: &Variant| Launch::new(plan, [source as u64, dest as u64], variant.group_shift);
        let (kernel, groups) = if table.is_empty() {
            let (entries, groups) = launch(&variants.inline).inline().expect("`table_size` said that they fit");
            variants.inline.kernel.set_argument(2, &entries)?;
            (&mut variants.inline.kernel, groups)
        } else {
            let launch = launch(&variants.table);
            let (entries, shift) = launch.table();
            variants.table.kernel.set_argument(2, &table.address())?;
            variants.table.kernel.set_argument(3, &shift)?;
            (&mut variants.table.kernel, table.fill(entries) << shift)
        };
        // The driver finds the allocations by these pointers, so they must lie inside them.
        kernel.set_argument(0, &source.wrapping_byte_add(plan.source_span().start as usize))?;
        kernel.set_argument(1, &dest.wrapping_byte_add(plan.dest_span().start as usize))?;
        Ok((kernel, groups))
    }
}

//! The copy kernel: its module, and one lane's means to launch it.

mod tables;

use crate::device::Device;
use crate::event::Pending;
use crate::plan::{Launch, Plan};
use crate::{Error, Result, ze};
use std::ffi::c_void;
use std::sync::Arc;
use tables::Tables;

/// Made from `copy.cl` by `./dev kernel`.
const SPIRV: &[u8] = include_bytes!("copy.spv");

pub(crate) fn build_module(device: &Device, context: &Arc<ze::Context>) -> Result<Arc<ze::Module>> {
    // Without the option, Intel's compiler may address buffers with 32 bits.
    ze::Module::build(context, device.gpu.raw, SPIRV, c"-ze-opt-greater-than-4GB-buffer-required").map_err(
        |(failure, log)| {
            let error = device.blame(failure);
            if log.trim().is_empty() { error } else { Error::new(error.kind(), format!("{error}: {}", log.trim())) }
        },
    )
}

/// Kernel handles carry their arguments, so each lane has its own.
#[derive(Debug)]
pub(crate) struct CopyKernel {
    inline: Variant,
    table: Variant,
    tables: Tables,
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
    pub fn new(module: &Arc<ze::Module>, context: &Arc<ze::Context>) -> ze::Result<Self> {
        let (inline, table) = (Variant::new(module, c"copy_inline")?, Variant::new(module, c"copy_table")?);
        Ok(Self { inline, table, tables: Tables::new(context.clone()) })
    }

    /// Sets the arguments for the request with this `number` on `lane`. Returns the kernel and its number of
    /// work-groups, or `None` if there is no memory for the table.
    pub fn prepare(
        &mut self,
        plan: &Plan,
        [source, dest]: [*const c_void; 2],
        lane: &Pending,
        number: u64,
    ) -> Result<Option<(&ze::Kernel, u32)>> {
        let blame = |failure| lane.device.blame(failure);
        let bases = [source as u64, dest as u64];
        let (kernel, groups) = if let Some((table, groups)) = Launch::new(plan, bases, self.inline.group_shift).inline()
        {
            self.inline.kernel.set_argument(2, &table).map_err(blame)?;
            (&mut self.inline.kernel, groups)
        } else {
            let launch = Launch::new(plan, bases, self.table.group_shift);
            let Some(memory) = self.tables.take(launch.table_capacity(), lane, number)? else { return Ok(None) };
            let (entries, shift) = launch.table();
            let mut count = 0;
            entries.for_each(|entry| {
                memory[count].write(entry);
                count += 1;
            });
            self.table.kernel.set_argument(2, &memory.as_ptr()).map_err(blame)?;
            self.table.kernel.set_argument(3, &shift).map_err(blame)?;
            (&mut self.table.kernel, (count as u32) << shift)
        };
        // The driver finds the allocations by these pointers, so they must lie inside them.
        kernel.set_argument(0, &source.wrapping_byte_add(plan.source_span().start as usize)).map_err(blame)?;
        kernel.set_argument(1, &dest.wrapping_byte_add(plan.dest_span().start as usize)).map_err(blame)?;
        Ok(Some((kernel, groups)))
    }
}

//! A kernel of 2 ms that fills the device, on a list of its own.

use super::Subject;
use super::channel::{Channel, Queue, ze};
use anyhow::Result;
use celerity_ze::{Buffer, Engine};
use level_zero_sys::*;
use std::ptr::{from_ref, null, null_mut};
use std::time::{Duration, Instant};

const SPIRV: &[u8] = include_bytes!("load.spv");
const DURATION: Duration = Duration::from_millis(2);
const GROUP_SIZE: u32 = 256;
/// Many times what the largest GPU holds at once.
const MOST_GROUPS: u32 = 1 << 14;

pub struct LoadKernel {
    api: &'static Api,
    module: ze_module_handle_t,
    kernel: ze_kernel_handle_t,
    groups: u32,
    channel: Channel,
    sink: Buffer,
}

impl LoadKernel {
    pub fn new(subject: &Subject) -> Result<Self> {
        let (api, native) = (subject.api, subject.backend.native_device(subject.device)?);
        let (channel, sink) =
            (Queue::of(subject, Engine::Compute)?.open()?, subject.backend.device_buffer(subject.device, 4)?);
        let (mut module, mut kernel) = Default::default();
        let desc = ze_module_desc_t {
            stype: ZE_STRUCTURE_TYPE_MODULE_DESC,
            format: ZE_MODULE_FORMAT_IL_SPIRV,
            inputSize: SPIRV.len(),
            pInputModule: SPIRV.as_ptr(),
            pBuildFlags: c"".as_ptr(),
            ..Default::default()
        };
        ze!(api, zeModuleCreate(native.context, native.device, &desc, &mut module, null_mut()))?;
        let (stype, name) = (ZE_STRUCTURE_TYPE_KERNEL_DESC, c"occupy".as_ptr());
        ze!(
            api,
            zeKernelCreate(module, &ze_kernel_desc_t { stype, pKernelName: name, ..Default::default() }, &mut kernel)
        )?;
        let mut load = Self { api, module, kernel, groups: 1, channel, sink };
        ze!(api, zeKernelSetGroupSize(kernel, GROUP_SIZE, 1, 1))?;
        ze!(api, zeKernelSetArgumentValue(kernel, 0, size_of::<usize>(), from_ref(&load.sink.pointer()).cast()))?;
        load.calibrate().map(|()| load)
    }

    /// Adds work-groups until there are enough, and then work for each.
    fn calibrate(&mut self) -> Result<()> {
        let mut turns = 16;
        while self.time(turns)? < DURATION / 2 && turns < 1 << 30 {
            *if self.groups < MOST_GROUPS { &mut self.groups } else { &mut turns } *= 2;
        }
        let scale = DURATION.div_duration_f64(self.time(turns)?);
        self.time((f64::from(turns) * scale) as u32).map(drop)
    }

    fn time(&self, turns: u32) -> Result<Duration> {
        ze!(self.api, zeKernelSetArgumentValue(self.kernel, 1, size_of::<u32>(), from_ref(&turns).cast()))?;
        (0..3).try_fold(Duration::MAX, |least, _| {
            let start = Instant::now();
            self.launch().and_then(|()| self.finish()).map(|()| least.min(start.elapsed()))
        })
    }

    pub fn launch(&self) -> Result<()> {
        let (groups, Channel { list, event, .. }) =
            (ze_group_count_t { groupCountX: self.groups, groupCountY: 1, groupCountZ: 1 }, &self.channel);
        self.channel.reset()?;
        ze!(self.api, zeCommandListAppendLaunchKernel(*list, self.kernel, &groups, *event, 0, null())).map(drop)
    }

    pub fn finish(&self) -> Result<()> {
        self.channel.wait()
    }
}

impl Drop for LoadKernel {
    fn drop(&mut self) {
        drop([ze!(self.api, zeKernelDestroy(self.kernel)), ze!(self.api, zeModuleDestroy(self.module))]);
    }
}

//! Each device's copy kernel: compiled once for like devices, probed on each, and trusted only then.

use super::exit::StartingUp;
use super::fleet::{Finding, Fleet, Subject};
use super::probe::{End, Method, Probe};
use super::samples::ENTRY_POINTS;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::lock;
use crate::base::words::{Engine, Strategy};
use crate::kernel::build_module;
use crate::queue::Device;
use crate::ze;
use std::sync::Arc;

impl Fleet {
    pub fn module(&self, device: usize) -> std::result::Result<&Arc<ze::Module>, &Error> {
        self.records[device].module.get_or_probe(|| {
            let device = &self.devices[device];
            let module = self.build_and_probe(device);
            let order = if device.gpu.info.in_order_lists { "in-order lists" } else { "lists ordered by barriers" };
            log::info!("{device}: {order}, copy kernel {}", if module.is_ok() { "on" } else { "off" });
            module
        })
    }

    pub fn expects_module(&self, device: &Device) -> bool {
        self.records[device.index].module.known().map_or_else(|| self.rule_kernel_out(device).is_ok(), Result::is_ok)
    }

    fn rule_kernel_out(&self, device: &Device) -> Result<()> {
        let unused = |why: String| Err(Error::new(ErrorKind::Unavailable, why));
        match self.settings.strategy {
            Some(forced) if forced != Strategy::Kernel => {
                unused(format!("it is not used with CZE_STRATEGY={}", forced.name()))
            }
            None if self.settings.forced_engine() == Some(Engine::Copy) => unused("copy engines run no kernels".into()),
            _ if device.gpu.queues(Engine::Compute).is_empty() => unused("copy engines run no kernels".into()),
            _ => Ok(()),
        }
    }

    fn build_and_probe(&self, device: &Device) -> Result<Arc<ze::Module>> {
        let _starting = StartingUp::now();
        let health = self.health(device.index);
        self.rule_kernel_out(device)?;
        health.map_err(|error| error.clone().during("the device fails a plain copy"))?;
        self.refuse_if_stuck(device)?;
        let note_failure = |is_fault, step: &str, error: &Error| {
            let text = format!("{device} uses native copies, since the copy kernel failed: {error}; {step}");
            self.note(Subject::Kernel(device.index), Some(Finding { is_fault, text }));
        };
        let module = self
            .build(device, &device.context)
            .inspect_err(|error| note_failure(false, "install Intel's graphics compiler (libigc)", error))?;
        let (mut probe, near, host) = (Probe::new(self), End::Device(device.index), End::Host(device.index));
        probe.modules.insert(device.index, module.clone());
        probe.allocate(device.index)?;
        let step = "other kernels may be wrong there too, so update the driver and its compiler, and run `cze report`";
        for ends in [[near, near], [near, host], [host, near], [host, host]] {
            probe
                .try_out(Method::kernel(device.index), ends, ENTRY_POINTS)
                .inspect_err(|error| note_failure(true, step, error))?;
        }
        self.note(Subject::Kernel(device.index), None);
        Ok(device.module.get_or_init(|| module).clone())
    }

    /// Takes the machine code of a like device's module if there is one, and the driver accepts it.
    fn build(&self, device: &Device, context: &Arc<ze::Context>) -> Result<Arc<ze::Module>> {
        let mut built = lock(&self.built);
        built.retain(|(_, module)| module.strong_count() > 0);
        let kind = |device: &Device| (device.gpu.driver, device.gpu.info.vendor_id, device.gpu.info.device_id);
        let alike = built.iter().filter(|(owner, _)| kind(&self.devices[*owner]) == kind(device));
        let modules: Vec<_> = alike.filter_map(|(owner, module)| Some((*owner, module.upgrade()?))).collect();
        if let Some((_, same)) =
            modules.iter().find(|(owner, module)| *owner == device.index && module.context().raw() == context.raw())
        {
            return Ok(same.clone());
        }
        let binary = modules.first().and_then(|(_, module)| module.binary().ok());
        let loaded = binary.and_then(|binary| build_module(device, context, Some(&binary)).ok());
        let module = loaded.map_or_else(|| build_module(device, context, None), Ok)?;
        built.push((device.index, Arc::downgrade(&module)));
        Ok(module)
    }

    /// A module belongs to one context. The same code for the same device needs no second probe.
    pub fn module_in(&self, device: &Device, context: &Arc<ze::Context>) -> Option<Arc<ze::Module>> {
        self.module(device.index).ok()?;
        let module = self.build(device, context);
        module
            .inspect_err(|error| {
                log::warn!("a lane uses native copies, since the copy kernel failed in its context: {error}")
            })
            .ok()
    }
}

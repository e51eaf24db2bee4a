//! Each device's copy kernel: compiled once for like devices, checked on each, and trusted only then.

use super::Fleet;
use super::exit::StartingUp;
use super::probe::Probe;
use crate::base::error::Result;
use crate::base::lock;
use crate::base::words::{Engine, Strategy};
use crate::kernel::build_module;
use crate::queue::Device;
use crate::ze;
use std::sync::{Arc, Mutex, OnceLock, Weak};

#[derive(Debug)]
pub(super) struct Modules {
    /// By device, the module in its own context, or why there is none.
    own: Vec<OnceLock<std::result::Result<Arc<ze::Module>, String>>>,
    /// Every module that exists, with its device.
    built: Mutex<Vec<(usize, Weak<ze::Module>)>>,
}

impl Modules {
    pub fn new(devices: usize) -> Self {
        Self { own: (0..devices).map(|_| OnceLock::new()).collect(), built: Mutex::default() }
    }
}

impl Fleet {
    pub fn module(&self, device: usize) -> std::result::Result<&Arc<ze::Module>, &str> {
        let module = self.modules.own[device].get_or_init(|| {
            let device = &self.devices[device];
            let module = self.build_and_check(device);
            let order = if device.gpu.info.in_order_lists { "in-order lists" } else { "lists ordered by barriers" };
            log::info!("{device}: {order}, copy kernel {}", if module.is_ok() { "on" } else { "off" });
            module
        });
        module.as_ref().map_err(String::as_str)
    }

    fn build_and_check(&self, device: &Device) -> std::result::Result<Arc<ze::Module>, String> {
        let _starting = StartingUp::now();
        let forced = self.settings.strategy;
        if let Some(strategy) = forced.filter(|&strategy| strategy != Strategy::Kernel) {
            return Err(format!("it is not used with CZE_STRATEGY={}", strategy.name()));
        }
        if device.gpu.queues(Engine::Compute).is_empty()
            || (forced.is_none() && self.settings.forced_engine() == Some(Engine::Copy))
        {
            return Err("copy engines run no kernels".into());
        }
        if forced.is_none() {
            self.health(device.index).map_err(|error| format!("the device fails a plain copy: {error}"))?;
        }
        let give_up = |is_fault, step: &str, error| {
            self.note(is_fault, format!("{device} uses native copies, since the copy kernel failed: {error}; {step}"));
            format!("{error}")
        };
        let module = self
            .build(device, &device.context)
            .map_err(|error| give_up(false, "install Intel's graphics compiler (libigc)", error))?;
        if forced.is_none() {
            let step =
                "other kernels may be wrong there too, so update the driver and its compiler, and run `cze report`";
            Probe::new(self).check_kernel(device.index, &module).map_err(|error| give_up(true, step, error))?;
        }
        Ok(module)
    }

    /// Takes the machine code of a like device's module if there is one, and the driver accepts it.
    fn build(&self, device: &Device, context: &Arc<ze::Context>) -> Result<Arc<ze::Module>> {
        let mut built = lock(&self.modules.built);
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

    /// A module belongs to one context. The same code for the same device needs no second check.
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

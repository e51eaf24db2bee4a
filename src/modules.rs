//! Each device's copy kernel: built once, checked, and trusted only then.

use crate::device::Device;
use crate::kernel::build_module;
use crate::trial::Rig;
use crate::{Engine, Strategy, lock, ze};
use std::sync::{Arc, Mutex, Weak};

#[derive(Debug)]
pub(crate) struct DeviceModule {
    /// The module in the device's own context, or why there is none.
    own: Result<Arc<ze::Module>, String>,
    /// The modules of lanes that brought another context.
    foreign: Mutex<Vec<Weak<ze::Module>>>,
}

impl DeviceModule {
    pub fn build(device: &Device, forced: Option<Strategy>, engine: Engine, rig: &mut Rig) -> Self {
        let own = match forced {
            Some(strategy) if strategy != Strategy::Kernel => {
                Err(format!("it is not used with CZE_STRATEGY={}", strategy.name()))
            }
            _ if !matches!(device.gpu.queue_group(engine), Some((Engine::Compute, _))) => {
                Err("copy engines run no kernels".into())
            }
            _ => build_module(device, &device.context)
                .and_then(|module| {
                    if forced.is_some() { Ok(module) } else { rig.check_kernel(device.index, &module).map(|()| module) }
                })
                .map_err(|error| error.to_string())
                .inspect_err(|reason| {
                    log::warn!("{device} uses native copies, since the copy kernel failed: {reason}")
                }),
        };
        Self { own, foreign: Mutex::default() }
    }

    pub fn own(&self) -> Result<&Arc<ze::Module>, &str> {
        self.own.as_ref().map_err(String::as_str)
    }

    /// A module belongs to one context. The same SPIR-V for the same device needs no second check.
    pub fn for_context(&self, device: &Device, context: &Arc<ze::Context>) -> Option<Arc<ze::Module>> {
        let mut foreign = lock(&self.foreign);
        foreign.retain(|module| module.strong_count() > 0);
        let known = [self.own().ok()?.clone()].into_iter().chain(foreign.iter().filter_map(Weak::upgrade));
        if let Some(module) = known.into_iter().find(|module| module.context().raw() == context.raw()) {
            return Some(module);
        }
        build_module(device, context)
            .inspect(|module| foreign.push(Arc::downgrade(module)))
            .inspect_err(|error| {
                log::warn!("a lane uses native copies, since the copy kernel failed in its context: {error}")
            })
            .ok()
    }
}

//! The addresses that i915 gives to objects, as batches name them.

use crate::machine::Machine;
use crate::memory::Object;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Where batches have placed a node's objects. An object stays there until it is closed and idle.
pub struct Bindings {
    pub space: u32,
    addresses: FxHashMap<u32, u64>,
    closed: Vec<(u64, Arc<Object>)>,
}

impl Bindings {
    pub fn new(machine: &mut Machine) -> Self {
        Self { space: machine.create_space(), addresses: FxHashMap::default(), closed: Vec::new() }
    }

    pub fn forget(&mut self, machine: &mut Machine, handle: u32, object: Arc<Object>) {
        self.closed.extend(self.addresses.remove(&handle).map(|address| (address, object)));
        let space = machine.spaces.get_mut(&self.space).expect("a node's space is never destroyed");
        for (address, object) in self.closed.extract_if(.., |(_, object)| !object.is_busy()) {
            if space.maps(address, &object) {
                space.unmap(address, object.size);
            }
        }
    }

    pub fn place(&mut self, machine: &mut Machine, handle: u32, object: &Arc<Object>, address: u64) {
        let space = machine.spaces.get_mut(&self.space).expect("a node's space is never destroyed");
        if !space.maps(address, object) {
            space.map(address, object, 0, object.size);
            self.addresses.insert(handle, address);
        }
    }
}

//! An open render node, and the objects that it has handles for.

use super::answer::{Answer, NO_SUCH_HANDLE};
use super::bindings::Bindings;
use crate::machine::Machine;
use crate::memory::Object;
use std::collections::BTreeMap;
use std::sync::Arc;

pub struct Node {
    pub card: usize,
    pub objects: BTreeMap<u32, Arc<Object>>,
    last_handle: u32,
    pub bindings: Bindings,
}

impl Node {
    pub fn open(machine: &mut Machine, card: usize) -> Self {
        Self { card, objects: BTreeMap::new(), last_handle: 0, bindings: Bindings::new(machine) }
    }

    pub fn add(&mut self, object: Arc<Object>) -> u32 {
        self.last_handle += 1;
        self.objects.insert(self.last_handle, object);
        self.last_handle
    }

    pub fn object(&self, handle: u32) -> Answer<&Arc<Object>> {
        self.objects.get(&handle).ok_or(NO_SUCH_HANDLE)
    }
}

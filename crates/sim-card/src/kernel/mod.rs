//! The kernel driver: open render nodes, and the ioctls that i915 and xe share.

mod answer;
mod bindings;
mod firmware;
mod i915;
mod node;
mod user;
mod xe;

use crate::machine::Machine;
use crate::memory::Object;
use crate::settings::KernelDriver;
use answer::{Answer, INVALID};
pub use answer::{Refusal, Sequel};
pub use node::Node;
use std::collections::BTreeMap;
use std::os::fd::IntoRawFd;
use std::sync::{Arc, Weak};
pub use user::UserPointer;

const VERSION: u32 = 0x00;
const GEM_CLOSE: u32 = 0x09;
const PRIME_HANDLE_TO_FD: u32 = 0x2d;
const PRIME_FD_TO_HANDLE: u32 = 0x2e;
const FIRST_OF_DRIVER: u32 = 0x40;
const LAST_OF_DRIVER: u32 = 0x9f;

/// The objects behind the dma-bufs, by inode.
#[derive(Default)]
pub struct Exports(BTreeMap<u64, Weak<Object>>);

fn inode(descriptor: i32) -> Answer<u64> {
    use std::os::unix::fs::MetadataExt;
    std::fs::metadata(format!("/proc/self/fd/{descriptor}")).map(|file| file.ino()).or(Err(Refusal::Errno(libc::EBADF)))
}

impl Node {
    pub fn ioctl(
        &mut self,
        machine: &mut Machine,
        exports: &mut Exports,
        request: u32,
        argument: UserPointer,
    ) -> Answer<Sequel> {
        let driver = machine.settings.kernel_driver;
        match request & 0xff {
            number @ FIRST_OF_DRIVER..=LAST_OF_DRIVER => {
                let ioctl = if driver == KernelDriver::Xe { xe::ioctl } else { i915::ioctl };
                return ioctl(self, machine, number - FIRST_OF_DRIVER, argument);
            }
            VERSION => {
                let name: &[u8] = if driver == KernelDriver::Xe { b"xe\0" } else { b"i915\0" };
                let room = argument.get::<u64>(16) as usize;
                argument.follow(24).write(&name[..room.min(name.len())]);
                argument.set(16, name.len() as u64 - 1);
            }
            GEM_CLOSE => {
                let object = self.objects.remove(&argument.get(0)).ok_or(INVALID)?;
                self.bindings.forget(machine, argument.get(0), object);
            }
            PRIME_HANDLE_TO_FD => {
                let object = self.object(argument.get(0))?;
                let descriptor = object.export().or(Err(Refusal::Errno(libc::EMFILE)))?.into_raw_fd();
                exports.0.retain(|_, object| object.strong_count() > 0);
                exports.0.insert(inode(descriptor)?, Arc::downgrade(object));
                argument.set(8, descriptor);
            }
            PRIME_FD_TO_HANDLE => {
                let object = exports.0.get(&inode(argument.get(8))?).and_then(Weak::upgrade).ok_or(INVALID)?;
                if !machine.can_import(self.card, &object) {
                    return Err(Refusal::Errno(libc::EOPNOTSUPP));
                }
                let known =
                    self.objects.iter().find(|(_, other)| Arc::ptr_eq(other, &object)).map(|(handle, _)| *handle);
                argument.set(0, known.unwrap_or_else(|| self.add(object)));
            }
            _ => return Err(Refusal::Unknown(format!("the ioctl {request:#x}"))),
        }
        Ok(Sequel::Nothing)
    }
}

#[cfg(test)]
mod tests {
    use super::user::Reply;
    use super::*;
    use crate::memory::Placement;
    use crate::settings::{Peers, Settings};

    pub struct Bench {
        pub machine: Machine,
        pub nodes: [Node; 2],
        exports: Exports,
    }

    impl Bench {
        pub fn new(model: &str) -> Self {
            let mut machine = Machine::new(Settings::of(model)).unwrap();
            Self { nodes: [0, 1].map(|card| Node::open(&mut machine, card)), machine, exports: Exports::default() }
        }

        /// Gives the argument back, as the ioctl left it.
        pub fn ioctl(&mut self, card: usize, request: u32, argument: Reply) -> Answer<Reply> {
            let mut argument = argument;
            // SAFETY: the tests build each argument at its full size, around pointers that are alive.
            let pointer = unsafe { UserPointer::new(argument.0.as_mut_ptr() as u64) };
            self.nodes[card].ioctl(&mut self.machine, &mut self.exports, request, pointer).map(|_| argument)
        }

        pub fn driver_ioctl(&mut self, card: usize, number: u32, argument: Reply) -> Answer<Reply> {
            self.ioctl(card, FIRST_OF_DRIVER + number, argument)
        }

        /// Card 1's handle for a new object of card 0.
        pub fn import(&mut self, placement: Placement) -> Answer<u32> {
            let handle = self.nodes[0].add(self.machine.allocate(1, placement).unwrap());
            let exported = self.ioctl(0, PRIME_HANDLE_TO_FD, Reply::zeroed(12).with(0, handle))?;
            Ok(self.ioctl(1, PRIME_FD_TO_HANDLE, exported)?.get(0))
        }
    }

    #[test]
    fn without_peers_only_system_memory_is_imported() {
        let mut bench = Bench::new("a770");
        assert_eq!(bench.import(Placement::Card(0)), Ok(1));
        bench.machine.settings.peers = Peers::Off;
        assert_eq!(bench.import(Placement::Card(0)), Err(Refusal::Errno(libc::EOPNOTSUPP)));
        assert_eq!(bench.import(Placement::Host), Ok(2));
    }

    #[test]
    fn an_unknown_ioctl_is_not_merely_refused() {
        for (model, request) in [("a770", 0xbf), ("a770", 0x7f), ("b580", 0x7f)] {
            assert!(matches!(Bench::new(model).ioctl(0, request, Reply::zeroed(8)), Err(Refusal::Unknown(_))));
        }
    }
}

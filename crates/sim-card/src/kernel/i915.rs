//! The ioctls of the upstream i915 driver, which has no VM_BIND: each batch lists its objects and their addresses.

use super::answer::{Answer, INVALID, NO_SUCH_HANDLE, Refusal, Sequel, Wait};
use super::firmware::{SYSTEM_MEMORY, hardware_table};
use super::node::Node;
use super::user::{Reply, UserPointer};
use crate::machine::{Batch, Context, Machine};
use crate::memory::{Object, Placement};
use crate::model::{Engine, Model};
use crate::streamer::{TICKS_PER_SECOND, ticks};

const GETPARAM: u32 = 0x06;
const GEM_CREATE: u32 = 0x1b;
const GEM_SET_DOMAIN: u32 = 0x1f;
const GEM_SET_TILING: u32 = 0x21;
const GEM_GET_TILING: u32 = 0x22;
const GEM_MMAP_OFFSET: u32 = 0x24;
const GEM_EXECBUFFER2: u32 = 0x29;
const GEM_WAIT: u32 = 0x2c;
const CONTEXT_CREATE: u32 = 0x2d;
const CONTEXT_DESTROY: u32 = 0x2e;
const REG_READ: u32 = 0x31;
const GET_RESET_STATS: u32 = 0x32;
const GEM_USERPTR: u32 = 0x33;
const CONTEXT_GETPARAM: u32 = 0x34;
const CONTEXT_SETPARAM: u32 = 0x35;
const QUERY: u32 = 0x39;
const VM_CREATE: u32 = 0x3a;
const VM_DESTROY: u32 = 0x3b;
const GEM_CREATE_EXT: u32 = 0x3c;

/// Intel's out-of-tree kernel numbers its additions from here. The driver asks for them to tell the two apart.
const FIRST_OUT_OF_TREE: u64 = 1 << 16;
const EXEC_OBJECT_BYTES: usize = 56;

pub fn ioctl(node: &mut Node, machine: &mut Machine, number: u32, argument: UserPointer) -> Answer<Sequel> {
    let model = machine.settings.model;
    match number {
        GETPARAM => argument.follow(8).set(0, parameter(model, argument.get(0))?),
        QUERY => {
            (0..argument.get::<u32>(0)).try_for_each(|item| query(model, argument.follow(8).at(24 * item as usize)))?
        }
        GEM_CREATE | GEM_CREATE_EXT => {
            let placement =
                if number == GEM_CREATE { Placement::Host } else { placement(node.card, argument.follow(16))? };
            let object = machine.allocate(argument.get(0), placement).ok_or(Refusal::Errno(libc::E2BIG))?;
            argument.set(0, object.size);
            argument.set(8, node.add(object));
        }
        GEM_USERPTR if !(argument.get::<u64>(0) | argument.get::<u64>(8)).is_multiple_of(4096) => return Err(INVALID),
        // SAFETY: the driver keeps the range alive while batches use it, as it must for the real kernel.
        GEM_USERPTR => argument.set(20, node.add(unsafe { Object::of_user_memory(argument.get(0), argument.get(8)) })),
        GEM_MMAP_OFFSET => {
            argument.set(8, node.object(argument.get(0))?.file_offset().ok_or(Refusal::Errno(libc::ENODEV))?)
        }
        // Discrete cards have neither.
        GEM_SET_DOMAIN => return Err(Refusal::Errno(libc::ENODEV)),
        GEM_SET_TILING | GEM_GET_TILING => return Err(Refusal::Errno(libc::EOPNOTSUPP)),
        // The driver gives all its contexts one space, so the node's own serves.
        VM_CREATE => argument.set(12, node.bindings.space),
        VM_DESTROY => {}
        CONTEXT_CREATE => argument.set(0, machine.create_context(node.card, Engine::Compute, node.bindings.space)),
        CONTEXT_DESTROY => drop(machine.contexts.remove(&argument.get(0)).ok_or(NO_SUCH_HANDLE)?),
        CONTEXT_GETPARAM => argument.set(16, context_parameter(node, model, argument.get(8))?),
        CONTEXT_SETPARAM => set_context_parameter(machine.contexts.get_mut(&argument.get(0)), argument)?,
        REG_READ => argument.set(8, ticks()),
        GET_RESET_STATS => {
            let banned = machine.contexts.get(&argument.get(0)).is_some_and(|context| context.banned);
            argument.set(12, u32::from(banned));
            argument.set(16, 0u32);
        }
        GEM_WAIT => {
            let object = node.object(argument.get(0))?.clone();
            return Ok(Sequel::Wait(Wait {
                nanoseconds: argument.get(8),
                is_over: Box::new(move |_| Ok(!object.is_busy())),
            }));
        }
        GEM_EXECBUFFER2 => return execute(node, machine, argument),
        _ => return Err(Refusal::Unknown(format!("the i915 ioctl {number:#x}"))),
    }
    Ok(Sequel::Nothing)
}

fn parameter(model: &Model, name: u32) -> Answer<u32> {
    match name {
        4 => Ok(model.pci_id.into()),
        32 => Ok(model.revision.into()),
        // The scheduler is on, with priorities and pre-emption.
        41 => Ok(7),
        51 | 57 => Ok(TICKS_PER_SECOND),
        // Frequency hints are optional.
        59 => Err(INVALID),
        _ if u64::from(name) >= FIRST_OUT_OF_TREE => Err(INVALID),
        _ => Err(Refusal::Unknown(format!("the i915 parameter {name}"))),
    }
}

fn context_parameter(node: &Node, model: &Model, name: u64) -> Answer<u64> {
    match name {
        0x3 => Ok(1 << model.address_bits),
        0x9 => Ok(node.bindings.space.into()),
        // Persistence.
        0xb => Ok(1),
        // Slices cannot be switched off on these cards.
        0x7 | FIRST_OUT_OF_TREE.. => Err(INVALID),
        _ => Err(Refusal::Unknown(format!("the i915 context parameter {name:#x}"))),
    }
}

fn set_context_parameter(context: Option<&mut Context>, argument: UserPointer) -> Answer {
    match argument.get::<u64>(8) {
        0xa => {
            // A load-balancing slot may come before the real engines.
            let engines = argument.follow(16).at(8);
            let first = if engines.get::<u16>(0) == u16::MAX { engines.at(4) } else { engines };
            context.ok_or(NO_SUCH_HANDLE)?.engine = Engine::of(first.get(0), first.get(2));
            Ok(())
        }
        // Priority, recovery, space, persistence and latency.
        0x6 | 0x8 | 0x9 | 0xb | 0xe => Ok(()),
        FIRST_OUT_OF_TREE.. => Err(INVALID),
        name => Err(Refusal::Unknown(format!("setting the i915 context parameter {name:#x}"))),
    }
}

fn query(model: &Model, item: UserPointer) -> Answer {
    let reply = match item.get::<u64>(0) {
        1 => topology(model),
        2 => {
            Reply::list(16, model.engines().map(|(class, instance)| Reply::zeroed(56).with(0, class).with(2, instance)))
        }
        4 => {
            let region = |(class, size): (u16, u64)| {
                [8, 16, 24, 32]
                    .into_iter()
                    .fold(Reply::zeroed(88).with(0, class), |region, offset| region.with(offset, size))
            };
            Reply::list(16, [(0, SYSTEM_MEMORY), (1, model.memory)].into_iter().map(region))
        }
        5 => Reply(hardware_table(model)),
        // The subslices for geometry, which the driver can do without.
        6 | FIRST_OUT_OF_TREE.. => {
            item.set(8, -libc::EINVAL);
            return Ok(());
        }
        name => return Err(Refusal::Unknown(format!("the i915 query {name}"))),
    };
    if item.get::<u32>(8) as usize >= reply.0.len() {
        item.follow(16).write(&reply.0);
    }
    item.set(8, reply.0.len() as u32);
    Ok(())
}

/// One slice, with every subslice and EU present.
fn topology(model: &Model) -> Reply {
    let (subslice_bytes, eu_bytes) = (model.subslices.div_ceil(8), model.eus_per_subslice.div_ceil(8));
    let header = [0, 1, model.subslices, model.eus_per_subslice, 1, subslice_bytes, 1 + subslice_bytes, eu_bytes];
    let masks = std::iter::repeat_n(0xff, (subslice_bytes + model.subslices * eu_bytes) as usize);
    Reply(header.iter().flat_map(|&field| (field as u16).to_le_bytes()).chain([1]).chain(masks).collect())
}

fn placement(card: usize, regions: UserPointer) -> Answer<Placement> {
    if regions.is_null() {
        return Ok(Placement::Host);
    }
    // Any other extension, such as a caching index, is for newer integrated GPUs.
    if regions.get::<u32>(8) != 0 || !regions.follow(0).is_null() {
        return Err(Refusal::Errno(libc::ENODEV));
    }
    let on_card = (0..regions.get::<u32>(36) as usize).all(|index| regions.follow(40).get::<u16>(4 * index) == 1);
    Ok(if on_card { Placement::Card(card) } else { Placement::Host })
}

fn execute(node: &mut Node, machine: &mut Machine, argument: UserPointer) -> Answer<Sequel> {
    let mut objects = Vec::with_capacity(argument.get::<u32>(8) as usize);
    let mut address = 0;
    for index in 0..argument.get::<u32>(8) as usize {
        let entry = argument.follow(0).at(index * EXEC_OBJECT_BYTES);
        let object = node.object(entry.get(0))?.clone();
        if !machine.can_map(node.card, &object) {
            return Err(INVALID);
        }
        address = entry.get(24);
        node.bindings.place(machine, entry.get(0), &object, address);
        objects.push(object);
    }
    let context = machine.contexts.get_mut(&argument.get(48)).filter(|context| !context.banned);
    // The last object is the batch.
    let address = address + u64::from(argument.get::<u32>(12));
    context.ok_or(Refusal::Errno(libc::EIO))?.submit(Batch { address, fence: None, objects });
    Ok(Sequel::WakeEngines)
}

#[cfg(test)]
mod tests {
    use super::super::tests::Bench;
    use super::*;
    use crate::settings::Peers;

    fn submit(bench: &mut Bench, card: usize, handle: u32) -> Answer {
        let context: u32 = bench.driver_ioctl(card, CONTEXT_CREATE, Reply::zeroed(16))?.get(0);
        let entry = Reply::zeroed(EXEC_OBJECT_BYTES).with(0, handle).with(24, 0x1_0000u64);
        let batch = Reply::zeroed(64).with(0, entry.0.as_ptr() as u64).with(8, 1u32).with(48, context);
        bench.driver_ioctl(card, GEM_EXECBUFFER2, batch).map(drop)
    }

    #[test]
    fn an_object_closed_under_its_batch_stays_mapped_until_that_ends() {
        let mut bench = Bench::new("a770");
        let handle = bench.driver_ioctl(0, GEM_CREATE, Reply::zeroed(16).with(0, 4096u64)).unwrap().get(8);
        submit(&mut bench, 0, handle).unwrap();
        let (object, space) = (bench.nodes[0].object(handle).unwrap().clone(), bench.nodes[0].bindings.space);
        bench.ioctl(0, super::super::GEM_CLOSE, Reply::zeroed(8).with(0, handle)).unwrap();
        bench.machine.spaces[&space].store32(0x1_0000, 0x0a << 23).unwrap();
        assert!(object.is_busy());
        assert!(bench.machine.run_engines() && !object.is_busy());
        assert_eq!(submit(&mut bench, 0, handle), Err(NO_SUCH_HANDLE));
    }

    #[test]
    fn an_unmappable_peer_is_imported_and_then_refused() {
        let mut bench = Bench::new("a770");
        bench.machine.settings.peers = Peers::Unmappable;
        let handle = bench.import(Placement::Card(0)).unwrap();
        assert_eq!(submit(&mut bench, 1, handle), Err(INVALID));
    }
}

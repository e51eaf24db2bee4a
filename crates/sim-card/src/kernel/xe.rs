//! The ioctls of the xe driver, where objects are bound to an address space once, and fences are words in memory.

use super::answer::{Answer, INVALID, NO_SUCH_HANDLE, Refusal, Sequel, Wait};
use super::firmware::{SYSTEM_MEMORY, hardware_table};
use super::node::Node;
use super::user::{Reply, UserPointer};
use crate::machine::{Batch, Machine};
use crate::memory::{Object, Placement};
use crate::model::{Engine, Family, Model};
use crate::streamer::{TICKS_PER_SECOND, nanoseconds, ticks};

const DEVICE_QUERY: u32 = 0;
const GEM_CREATE: u32 = 1;
const GEM_MMAP_OFFSET: u32 = 2;
const VM_CREATE: u32 = 3;
const VM_DESTROY: u32 = 4;
const VM_BIND: u32 = 5;
const QUEUE_CREATE: u32 = 6;
const QUEUE_DESTROY: u32 = 7;
const QUEUE_GET_PROPERTY: u32 = 8;
const EXEC: u32 = 9;
const WAIT_USER_FENCE: u32 = 10;

const BIND_BYTES: usize = 80;
const SYNC_BYTES: usize = 48;
const USER_FENCE: u32 = 2;
const FAULT_MODE: u32 = 1 << 2;

pub fn ioctl(node: &mut Node, machine: &mut Machine, number: u32, argument: UserPointer) -> Answer<Sequel> {
    let model = machine.settings.model;
    match number {
        DEVICE_QUERY => {
            let reply = query(model, argument.get(8))?;
            if argument.get::<u32>(12) as usize >= reply.0.len() {
                argument.follow(16).write(&reply.0);
            }
            argument.set(12, reply.0.len() as u32);
        }
        GEM_CREATE => {
            let placement = if argument.get::<u32>(16) & 1 == 1 { Placement::Host } else { Placement::Card(node.card) };
            argument
                .set(28, node.add(machine.allocate(argument.get(8), placement).ok_or(Refusal::Errno(libc::ENOMEM))?));
        }
        // With a flag it asks for the PCI barrier page, which older kernels lack too.
        GEM_MMAP_OFFSET if argument.get::<u32>(12) != 0 => return Err(INVALID),
        GEM_MMAP_OFFSET => argument.set(16, node.object(argument.get(8))?.file_offset().ok_or(INVALID)?),
        VM_CREATE if argument.get::<u32>(8) & FAULT_MODE != 0 && model.family == Family::Alchemist => {
            return Err(INVALID);
        }
        VM_CREATE => argument.set(12, machine.create_space()),
        VM_DESTROY => drop(machine.spaces.remove(&argument.get(0)).ok_or(NO_SUCH_HANDLE)?),
        VM_BIND => {
            let count = argument.get::<u32>(20) as usize;
            let binds = if count > 1 { argument.follow(24) } else { argument.at(24) };
            (0..count).try_for_each(|index| bind(node, machine, argument.get(8), binds.at(index * BIND_BYTES)))?;
            for index in 0..argument.get::<u32>(108) as usize {
                let sync = user_fence(argument.follow(112).at(index * SYNC_BYTES))?;
                sync.follow(16).set(0, sync.get::<u64>(24));
            }
        }
        QUEUE_CREATE => {
            let engine = Engine::of(argument.follow(24).get(0), argument.follow(24).get(2));
            argument.set(20, machine.create_context(node.card, engine, argument.get(12)));
        }
        QUEUE_DESTROY => drop(machine.contexts.remove(&argument.get(0)).ok_or(NO_SUCH_HANDLE)?),
        // The only property is the ban.
        QUEUE_GET_PROPERTY => {
            argument.set(16, u64::from(machine.contexts.get(&argument.get(8)).ok_or(NO_SUCH_HANDLE)?.banned))
        }
        EXEC => {
            let sync = (argument.get::<u32>(12) > 0).then(|| user_fence(argument.follow(16))).transpose()?;
            let batch = Batch {
                address: argument.get(24),
                fence: sync.map(|sync| (sync.get(16), sync.get(24))),
                objects: vec![],
            };
            let context = machine.contexts.get_mut(&argument.get(8)).filter(|context| !context.banned);
            context.ok_or(Refusal::Errno(libc::ECANCELED))?.submit(batch);
            return Ok(Sequel::WakeEngines);
        }
        WAIT_USER_FENCE => return Ok(Sequel::Wait(wait_for_fence(argument))),
        _ => return Err(Refusal::Unknown(format!("the xe ioctl {number:#x}"))),
    }
    Ok(Sequel::Nothing)
}

fn user_fence(sync: UserPointer) -> Answer<UserPointer> {
    if sync.get::<u32>(8) == USER_FENCE { Ok(sync) } else { Err(Refusal::Unknown("a sync object".into())) }
}

fn bind(node: &Node, machine: &mut Machine, space: u32, bind: UserPointer) -> Answer {
    let (offset, size, address): (u64, u64, u64) = (bind.get(16), bind.get(24), bind.get(32));
    // Later flags are for shared virtual memory and compression, which the driver takes a refusal to rule out.
    if bind.get::<u32>(44) > 15 {
        return Err(INVALID);
    }
    let mapped = match bind.get::<u32>(40) {
        0 => Some((node.object(bind.get(8))?.clone(), offset)),
        1 => None,
        // SAFETY: the driver keeps the range alive while batches use it, as it must for the real kernel.
        2 => Some((unsafe { Object::of_user_memory(offset, size) }, 0)),
        // A prefetch.
        4 => return Ok(()),
        operation => return Err(Refusal::Unknown(format!("the bind operation {operation}"))),
    };
    if mapped
        .as_ref()
        .is_some_and(|(object, offset)| offset + size > object.size || !machine.can_map(node.card, object))
    {
        return Err(INVALID);
    }
    let space = machine.spaces.get_mut(&space).ok_or(NO_SUCH_HANDLE)?;
    match mapped {
        Some((object, offset)) => space.map(address, &object, offset, size),
        None => space.unmap(address, size),
    }
    Ok(())
}

fn wait_for_fence(argument: UserPointer) -> Wait {
    let is_over = move |machine: &Machine| {
        let mask: u64 = argument.get(32);
        let (value, wanted) = (argument.follow(8).get::<u64>(0) & mask, argument.get::<u64>(24) & mask);
        let results =
            [value == wanted, value != wanted, value > wanted, value >= wanted, value < wanted, value <= wanted];
        let reached = *results.get(usize::from(argument.get::<u16>(16))).ok_or(INVALID)?;
        let banned = machine.contexts.get(&argument.get(48)).is_some_and(|context| context.banned);
        if banned && !reached { Err(Refusal::Errno(libc::EIO)) } else { Ok(reached) }
    };
    Wait { nanoseconds: argument.get(40), is_over: Box::new(is_over) }
}

fn query(model: &Model, name: u32) -> Answer<Reply> {
    let word = |value: u64| Reply::zeroed(8).with(0, value);
    Ok(match name {
        0 => {
            Reply::list(8, model.engines().map(|(class, instance)| Reply::zeroed(32).with(0, class).with(2, instance)))
        }
        1 => {
            let region = |class: u16, page: u32, size: u64| {
                Reply::zeroed(88).with(0, class).with(2, class).with(4, page).with(8, size)
            };
            Reply::list(
                8,
                [region(0, 4096, SYSTEM_MEMORY), region(1, 65536, model.memory).with(24, model.memory)].into_iter(),
            )
        }
        2 => {
            let identity = u64::from(model.pci_id) | u64::from(model.revision) << 16;
            // Then: it has memory of its own, its alignment, its address bits, and the highest priority.
            Reply::list(8, [identity, 1, 65536, model.address_bits.into(), 1].into_iter().map(word))
        }
        3 => {
            let [major, minor, revision] = model.ip_version;
            let tile = Reply::zeroed(96).with(12, TICKS_PER_SECOND).with(16, 2u64).with(24, 1u64);
            Reply::list(8, [tile.with(32, major).with(34, minor).with(36, revision)].into_iter())
        }
        4 => Reply(hardware_table(model)),
        5 => {
            let subslices = (1 << model.subslices) - 1;
            let eu_kind = if model.family == Family::Alchemist { 4 } else { 5 };
            let geometry = if model.render_engines > 0 { subslices } else { 0 };
            let masks = [(1, geometry), (2, subslices), (3, 0xffff_ffff), (eu_kind, (1 << model.eus_per_subslice) - 1)];
            let entry = |(kind, mask): (u16, u64)| Reply::zeroed(16).with(2, kind).with(4, 8u32).with(8, mask).0;
            Reply(masks.into_iter().flat_map(entry).collect())
        }
        6 => {
            let width: u32 = if model.family == Family::Battlemage { 64 } else { 36 };
            Reply::zeroed(40).with(12, width).with(16, ticks()).with(24, nanoseconds())
        }
        // Firmware versions, performance counters, content protection and stall sampling: all optional.
        7..=10 => return Err(INVALID),
        _ => return Err(Refusal::Unknown(format!("the xe query {name}"))),
    })
}

#[cfg(test)]
mod tests {
    use super::super::tests::Bench;
    use super::*;

    #[test]
    fn the_max_has_a_main_copy_engine_and_eight_links() {
        let engines = query(&crate::model::MAX, 0).unwrap();
        let classes: Vec<u16> = (0..engines.get::<u32>(0) as usize).map(|index| engines.get(8 + 32 * index)).collect();
        assert_eq!(classes, [1, 1, 1, 1, 1, 1, 1, 1, 1, 4]);
    }

    #[test]
    fn a_batch_in_bound_memory_runs_and_a_reset_queue_refuses_more() {
        let mut bench = Bench::new("b580");
        let mut call = |number, argument| bench.driver_ioctl(0, number, argument).unwrap();
        let space: u32 = call(VM_CREATE, Reply::zeroed(32)).get(12);
        let handle: u32 = call(GEM_CREATE, Reply::zeroed(56).with(8, 4096u64).with(16, 1u32)).get(28);
        let binding =
            Reply::zeroed(136).with(8, space).with(20, 1u32).with(32, handle).with(48, 4096u64).with(56, 0x1000u64);
        call(VM_BIND, binding);
        let engine = Reply::zeroed(8).with(0, 1u16);
        let queue: u32 =
            call(QUEUE_CREATE, Reply::zeroed(48).with(12, space).with(24, engine.0.as_ptr() as u64)).get(20);
        let sync = Reply::zeroed(SYNC_BYTES).with(8, USER_FENCE).with(16, 0x1800u64).with(24, 7u64);
        let exec =
            || Reply::zeroed(56).with(8, queue).with(12, 1u32).with(16, sync.0.as_ptr() as u64).with(24, 0x1000u64);
        call(EXEC, exec());
        bench.machine.spaces[&space].store32(0x1000, 0x0a << 23).unwrap();
        bench.machine.run_engines();
        assert_eq!(bench.machine.spaces[&space].load64(0x1800), Ok(7));
        bench.machine.reset(0);
        assert_eq!(bench.driver_ioctl(0, EXEC, exec()), Err(Refusal::Errno(libc::ECANCELED)));
    }
}

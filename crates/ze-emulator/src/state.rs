//! Every live object, behind one lock.

use crate::command::{Command, Gate, Queued};
use crate::entry::{Outcome, misuse};
use crate::faults::{Faults, Loss};
use crate::kernels::{Kernel, Program};
use crate::machine::{Device, Engine, HardwareStream};
use crate::mapping::Mapping;
use level_zero_sys::*;
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

pub type Guard = MutexGuard<'static, State>;

pub fn get() -> Guard {
    static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
    crate::lock(&STATE)
}

#[derive(Debug)]
pub struct Context {
    pub driver: usize,
}

#[derive(Debug)]
pub struct Allocation {
    pub id: u64,
    pub mapping: Mapping,
    pub memory_type: u32,
    pub driver: usize,
    pub device: Option<&'static Device>,
    /// The numbers of the peers that have imported it.
    pub importers: Vec<usize>,
    /// The number of the peer that is importing it now.
    pub importing: Option<usize>,
}

/// Ordinary host memory that the driver has been told of.
#[derive(Debug)]
pub struct HostImport {
    pub size: usize,
    pub driver: usize,
}

#[derive(Debug)]
pub struct EventPool {
    pub driver: usize,
    /// The event at each index; 0 for none.
    pub events: Vec<usize>,
    pub timestamps: bool,
    pub counter_based: bool,
}

#[derive(Debug)]
pub struct Event {
    pub pool: usize,
    pub index: usize,
    pub driver: usize,
    pub timestamps: bool,
    pub counter_based: bool,
    /// Whether an in-order list has taken it over, once any list has signalled it.
    pub converted: Option<bool>,
    /// The device in whose memory a converted event then has its state.
    pub state_on: Option<&'static Device>,
    pub host_scope: bool,
    /// A counter-based event gets a new flag for each signal, while earlier waiters keep the one that they saw.
    pub signalled: Arc<AtomicBool>,
    pub ticks: ze_kernel_timestamp_data_t,
    /// The number of the device that last undertook to signal it.
    pub signaller: Option<usize>,
}

#[derive(Debug)]
pub struct List {
    pub engine: Engine,
    pub in_order: bool,
    pub mode: ListMode,
    /// Whether a thread is inside an append.
    pub entered: bool,
    /// Whether it counts a command that was never submitted, as Intel's in-order lists do after a refusal.
    pub ruined: bool,
}

#[derive(Debug)]
pub enum ListMode {
    Immediate { synchronous: bool },
    Recorded { commands: Vec<Command>, closed: bool },
}

#[derive(Debug)]
pub struct Queue {
    pub engine: Engine,
    pub synchronous: bool,
}

#[derive(Debug)]
pub struct Fence {
    pub device: usize,
    pub signalled: Arc<AtomicBool>,
}

/// Objects of one kind. Handles are numbers that are never used twice, so a stale one is always caught.
#[derive(Debug)]
pub struct Table<T>(HashMap<usize, T>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T> Table<T> {
    fn kind() -> &'static str {
        std::any::type_name::<T>().trim_end_matches('>').rsplit("::").next().unwrap_or_default()
    }

    pub fn insert(&mut self, object: T) -> usize {
        static NEXT: AtomicUsize = AtomicUsize::new(0x10_0000);
        let handle = NEXT.fetch_add(16, Relaxed);
        self.0.insert(handle, object);
        handle
    }

    pub fn get(&mut self, handle: usize) -> Outcome<&mut T> {
        self.0.get_mut(&handle).ok_or_else(|| Self::unknown(handle))
    }

    pub fn remove(&mut self, handle: usize) -> Outcome<T> {
        self.0.remove(&handle).ok_or_else(|| Self::unknown(handle))
    }

    fn unknown(handle: usize) -> crate::entry::Refusal {
        misuse(ZE_RESULT_ERROR_INVALID_NULL_HANDLE, format!("{handle:#x} is not a live {}", Self::kind()))
    }

    fn census(&self) -> (&'static str, usize) {
        (Self::kind(), self.0.len())
    }
}

#[derive(Debug)]
pub struct BuildLog(pub String);

#[derive(Debug, Default)]
pub struct State {
    pub contexts: Table<Context>,
    pub pools: Table<EventPool>,
    pub events: Table<Event>,
    pub lists: Table<List>,
    pub queues: Table<Queue>,
    pub fences: Table<Fence>,
    pub modules: Table<Arc<Program>>,
    pub logs: Table<BuildLog>,
    pub kernels: Table<Kernel>,
    /// By first address.
    pub allocations: BTreeMap<usize, Allocation>,
    /// By first address.
    pub host_imports: BTreeMap<usize, HostImport>,
    /// The most recently freed allocations.
    pub freed: VecDeque<Mapping>,
    /// The unfinished commands of each immediate list or queue that has any, by its handle.
    pub streams: BTreeMap<usize, VecDeque<Queued>>,
    /// The commands that wait for events, in the order of their submission. The first holds back all that came later.
    pub gates: HashMap<HardwareStream, VecDeque<Gate>>,
    /// How many unfinished commands use each handle or allocation.
    pub uses: HashMap<usize, usize>,
    /// The downloads that the host cannot see yet: device number, address and bytes.
    pub unflushed: Vec<(usize, usize, Vec<u8>)>,
    /// Each device's number, with an allocation that its kernels may have written to its L3 cache alone.
    pub cached: BTreeSet<(usize, usize)>,
    /// Set at exit. A launch then loses its device.
    pub kernels_stopped: bool,
    pub faults: Faults,
}

impl State {
    pub fn live_objects(&self) -> [(&'static str, usize); 11] {
        [
            self.contexts.census(),
            self.pools.census(),
            self.events.census(),
            self.lists.census(),
            self.queues.census(),
            self.fences.census(),
            self.modules.census(),
            self.logs.census(),
            self.kernels.census(),
            ("Allocation", self.allocations.len()),
            ("HostImport", self.host_imports.len()),
        ]
    }

    pub fn allocation_at(&self, address: usize) -> Option<&Allocation> {
        self.allocations
            .range(..=address)
            .next_back()
            .map(|(_, found)| found)
            .filter(|found| found.mapping.bytes.contains(&address))
    }

    /// The addresses of the import that holds this one.
    pub fn host_import_at(&self, driver: usize, address: usize) -> Option<std::ops::Range<usize>> {
        let (&start, import) = self.host_imports.range(..=address).next_back()?;
        (import.driver == driver && address - start < import.size).then_some(start..start + import.size)
    }

    /// Writes the device's L3 cache back to memory.
    pub fn flush_cache(&mut self, device: usize) {
        self.cached.retain(|(writer, _)| *writer != device);
        self.show_downloads(device);
    }

    /// Lets the host see the writes that a device has held back.
    pub fn show_downloads(&mut self, device: usize) {
        for (_, address, bytes) in self.unflushed.extract_if(.., |(writer, ..)| *writer == device) {
            // SAFETY: the range was checked at the append. Freeing an allocation drops the writes to it, and ordinary
            // memory must stay until the caller has seen a host-scope signal, which comes after this.
            unsafe { (address as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
    }

    /// Refuses to do `action` to something that an unfinished command uses.
    pub fn idle(&self, key: usize, action: &str) -> Outcome {
        match self.uses.get(&key) {
            Some(uses) => Err(misuse(
                ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE,
                format!("{action} while {uses} unfinished command(s) use it"),
            )),
            None => Ok(()),
        }
    }

    pub fn hold(&mut self, key: usize) {
        *self.uses.entry(key).or_default() += 1;
    }

    pub fn release(&mut self, key: usize) {
        match self.uses.get_mut(&key) {
            Some(uses @ 2..) => *uses -= 1,
            _ => drop(self.uses.remove(&key)),
        }
    }

    /// Checks that a device belongs to a context's driver.
    pub fn device_in(&mut self, context: ze_context_handle_t, device: ze_device_handle_t) -> Outcome<&'static Device> {
        let device = crate::machine::device(device)?;
        same_driver(self.contexts.get(context.0)?.driver, device.driver, "the device and the context").map(|()| device)
    }

    /// Whether the device is lost and has stopped. A caller who is told so may destroy all that its commands used.
    pub fn is_dead(&self, number: usize) -> bool {
        self.faults.lost.contains_key(&number)
            && !self.streams.values().flatten().any(|queued| queued.engine.device.number == number)
    }

    /// Fails if the device is lost and does not hide it.
    pub fn check_loss(&self, device: usize) -> Outcome {
        match self.faults.lost.get(&device) {
            Some(Loss::Loud) if self.is_dead(device) => Err(ZE_RESULT_ERROR_DEVICE_LOST.into()),
            _ => Ok(()),
        }
    }
}

pub fn same_driver(a: usize, b: usize, what: &str) -> Outcome {
    if a == b {
        Ok(())
    } else {
        Err(misuse(ZE_RESULT_ERROR_INVALID_ARGUMENT, format!("{what} belong to different drivers")))
    }
}

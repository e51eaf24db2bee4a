//! What a submission costs the host, beside the bare driver calls. It runs on whatever driver is present;
//! `./dev host-cost` gives it Intel's, over each simulated card.
#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each is a call with live handles, on memory that is never freed"
)]

use celerity_ze::ffi::*;
use level_zero_sys::*;
use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

const PLANE: cze_box = cze_box { min: [0; 3], max: [1, 4096, 4096] };
const TILES: u64 = 256;
const BURST: usize = 8;

fn made<T>(create: impl FnOnce(*mut *mut T) -> cze_status) -> *mut T {
    let mut handle = null_mut();
    assert_eq!(create(&mut handle), CZE_OK, "{:?}", unsafe { std::ffi::CStr::from_ptr(cze_last_error()) });
    handle
}

/// A lane of ours and a bare list, on the same device and memory. Each method returns the time of its submission alone.
struct Subject {
    api: Api,
    lane: *mut cze_lane,
    /// On the compute engine, and on the copy engine.
    lists: [ze_command_list_handle_t; 2],
    events: [ze_event_handle_t; BURST],
    in_order: bool,
    /// A source on the device, a pinned one, and the destination.
    memory: [*mut c_void; 3],
    tiles: Vec<cze_box>,
}

impl Subject {
    fn new() -> Self {
        unsafe {
            let backend = made(|out| cze_backend_create(null(), out));
            let api = Api::open(&celerity_ze::Settings::from_env().unwrap().loader).unwrap();
            let (mut native, mut info): (cze_native_device, cze_device_info) = std::mem::zeroed();
            info.struct_size = size_of::<cze_device_info>();
            assert_eq!(
                cze_backend_native_device(backend, 0, &mut native) | cze_backend_device_info(backend, 0, &mut info),
                CZE_OK
            );
            println!("{}, copy kernel {}", name_to_string(&info.name), if info.copy_kernel { "on" } else { "off" });

            let (context, device) =
                (ze_context_handle_t(native.context as usize), ze_device_handle_t(native.device as usize));
            let (mut lists, mut pool): ([_; 2], _) = Default::default();
            let (stype, mode) = (ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS);
            let flags = if info.in_order_lists { ZE_COMMAND_QUEUE_FLAG_IN_ORDER } else { 0 };
            for (ordinal, list) in (0..).zip(&mut lists) {
                let desc = ze_command_queue_desc_t { stype, ordinal, flags, mode, ..Default::default() };
                assert_eq!((api.zeCommandListCreateImmediate)(context, device, &desc, list), 0);
            }
            let (stype, flags) = (ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, ZE_EVENT_POOL_FLAG_HOST_VISIBLE);
            let desc = ze_event_pool_desc_t { stype, flags, count: BURST as u32, ..Default::default() };
            assert_eq!((api.zeEventPoolCreate)(context, &desc, 0, null(), &mut pool), 0);
            let events = std::array::from_fn(|index| {
                let (stype, signal, mut event) =
                    (ZE_STRUCTURE_TYPE_EVENT_DESC, ZE_EVENT_SCOPE_FLAG_HOST, Default::default());
                let desc = ze_event_desc_t { stype, index: index as u32, signal, ..Default::default() };
                assert_eq!((api.zeEventCreate)(pool, &desc, &mut event), 0);
                event
            });

            let on_device = || made(|out| cze_alloc_device(backend, 0, 64 << 20, 0, out));
            let tile = |index: u64| [0, index / 16 * 256, index % 16 * 256];
            Self {
                api,
                lane: made(|out| cze_lane_create(backend, 0, out)),
                lists,
                events,
                in_order: info.in_order_lists,
                memory: [on_device(), made(|out| cze_alloc_host(backend, 4096, 0, out)), on_device()],
                tiles: (0..TILES).map(tile).map(|min| cze_box { min, max: [1, min[1] + 16, min[2] + 16] }).collect(),
            }
        }
    }

    fn ours<const COUNT: usize>(&self, source: usize, boxes: &[cze_box]) -> Duration {
        let mut copy: cze_copy = unsafe { std::mem::zeroed() };
        (copy.struct_size, copy.source, copy.dest) = (size_of::<cze_copy>(), self.memory[source], self.memory[2]);
        (copy.source_layout.allocation, copy.dest_layout.kind) = (PLANE, CZE_LAYOUT_LINEARIZED);
        (copy.boxes, copy.box_count, copy.element_size) = (boxes.as_ptr(), boxes.len(), 4);
        let start = Instant::now();
        let events = [(); COUNT].map(|()| made(|out| unsafe { cze_lane_copy(self.lane, &copy, out) }));
        let time = start.elapsed();
        for event in events {
            assert_eq!(unsafe { cze_event_wait(event, u64::MAX) }, CZE_OK);
            unsafe { cze_event_release(event) };
        }
        time
    }

    /// The events are reset after the clock has stopped, whereas the library pays for that in its submission.
    fn bare(&self, count: usize, append: impl Fn(ze_event_handle_t) -> ze_result_t) -> Duration {
        let start = Instant::now();
        self.events[..count].iter().for_each(|&event| assert_eq!(append(event), 0));
        let time = start.elapsed();
        for &event in &self.events[..count] {
            assert_eq!(
                unsafe { (self.api.zeEventHostSynchronize)(event, u64::MAX) | (self.api.zeEventHostReset)(event) },
                0
            );
        }
        time
    }

    fn our_small<const COUNT: usize, const PINNED: usize>(&self) -> Duration {
        self.ours::<COUNT>(PINNED, &[cze_box { min: [0; 3], max: [1, 1, 16] }])
    }

    fn bare_small<const COUNT: usize, const PINNED: usize>(&self) -> Duration {
        let (list, source, dest) = (self.lists[PINNED], self.memory[PINNED], self.memory[2]);
        self.bare(COUNT, |event| unsafe {
            (self.api.zeCommandListAppendMemoryCopy)(list, dest, source, 64, event, 0, null())
        })
    }

    fn our_tiles(&self) -> Duration {
        self.ours::<1>(0, &self.tiles)
    }

    fn bare_tiles(&self) -> Duration {
        let region = ze_copy_region_t { width: 64, height: 16, depth: 1, ..Default::default() };
        let append = |(index, tile): (usize, &cze_box)| {
            let source = self.memory[0].wrapping_byte_add((tile.min[1] * 4096 + tile.min[2]) as usize * 4);
            let dest = self.memory[2].wrapping_byte_add(index * 1024);
            let signal =
                if self.in_order && index + 1 == self.tiles.len() { self.events[0] } else { Default::default() };
            unsafe {
                (self.api.zeCommandListAppendMemoryCopyRegion)(
                    self.lists[0],
                    dest,
                    &region,
                    64,
                    1024,
                    source,
                    &region,
                    16384,
                    16384 * 16,
                    signal,
                    0,
                    null(),
                )
            }
        };
        let close = || {
            if self.in_order {
                0
            } else {
                unsafe { (self.api.zeCommandListAppendBarrier)(self.lists[0], self.events[0], 0, null()) }
            }
        };
        self.bare(1, |_| self.tiles.iter().enumerate().map(append).fold(0, |all, result| all | result) | close())
    }
}

fn main() {
    type Submit = fn(&Subject) -> Duration;
    let pairs: [(&str, Submit, Submit, usize); 4] = [
        ("64 bytes within the device", Subject::our_small::<1, 0>, Subject::bare_small::<1, 0>, 10_001),
        ("64 bytes from pinned memory", Subject::our_small::<1, 1>, Subject::bare_small::<1, 1>, 50_001),
        ("8 x 64 bytes, back to back", Subject::our_small::<BURST, 0>, Subject::bare_small::<BURST, 0>, 1_001),
        ("256 boxes", Subject::our_tiles, Subject::bare_tiles, 11),
    ];
    let subject = Subject::new();
    // The two sides take turns, so that drift cancels.
    for (name, ours, bare, turns) in pairs {
        let (mut our_times, mut bare_times): (Vec<_>, Vec<_>) =
            (0..turns).map(|_| (ours(&subject), bare(&subject))).unzip();
        let [ours, bare] =
            [&mut our_times, &mut bare_times].map(|times| times.select_nth_unstable(turns / 2).1.as_secs_f64() * 1e6);
        println!("  {name:<30}cze {ours:8.2} us, bare {bare:8.2} us, difference {:+.2}", ours - bare);
    }
}

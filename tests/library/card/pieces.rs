//! Sides that are not all of one allocation. The emulator has neither virtual memory nor registered host memory.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each is a call of a driver with no GPU under it")]

use crate::bare::api;
use celerity_ze::*;
use level_zero_sys::*;
use std::ffi::c_void;
use std::ptr::{null, null_mut};
use test_support::*;

const PIECE: usize = 2 << 20;
const BYTES: usize = 2 * PIECE;
const ROWS: u64 = 64;
const GRID: [u64; 3] = [1, ROWS, BYTES as u64 / ROWS];
const CHECKS: (&str, &[&str]) = ("CZE_CHECK", &["0", "1"]);

/// A descriptor, as far as these calls read it.
#[repr(C)]
struct Descriptor<T> {
    stype: u32,
    next: *const c_void,
    fields: T,
}

fn function<T: Copy>(name: &str) -> T {
    let loader = Box::leak(Box::new(unsafe { libloading::Library::new(LOADER_NAME) }.unwrap()));
    *unsafe { loader.get(name.as_bytes()) }.unwrap()
}

/// One range of addresses, with two physical blocks of the device behind it.
fn virtual_range(NativeDevice { context, device }: NativeDevice) -> *mut c_void {
    type Context = ze_context_handle_t;
    const PHYSICAL_MEM_DESC: u32 = 0x20;
    const READ_WRITE: u32 = 1;
    let reserve: extern "C" fn(Context, usize, usize, *mut *mut c_void) -> u32 = function("zeVirtualMemReserve");
    let create: extern "C" fn(Context, ze_device_handle_t, &Descriptor<[usize; 2]>, &mut usize) -> u32 =
        function("zePhysicalMemCreate");
    let map: extern "C" fn(Context, *mut c_void, usize, usize, usize, u32) -> u32 = function("zeVirtualMemMap");
    let (mut range, mut block) = (null_mut(), 0);
    assert_eq!(reserve(context, 0, 2 * BYTES, &mut range), 0);
    for offset in [0, PIECE] {
        let desc = Descriptor { stype: PHYSICAL_MEM_DESC, next: null(), fields: [0, PIECE] };
        assert_eq!(create(context, device, &desc, &mut block), 0);
        assert_eq!(map(context, range.wrapping_byte_add(offset), PIECE, block, 0, READ_WRITE), 0);
    }
    range
}

fn copy(lane: &Lane, source: *mut c_void, dest: *mut c_void, area: Box3) -> Result<()> {
    let boxes = [area];
    let copy = RawCopy { source, dest, request: in_place(GRID, &boxes), after: &[], after_native: &[] };
    unsafe { lane.copy_raw(&copy) }?.wait(PATIENCE)
}

/// Narrow rows, wide rows, and one run across the seam.
fn shapes() -> [Box3; 3] {
    [Box3::sized([1, ROWS, 8]), Box3::sized([1, ROWS, 2048]), Box3::at([0, ROWS / 2 - 1, 0], [1, 2, GRID[2]])]
}

fn pattern() -> Vec<u8> {
    copy_check::pattern(BYTES).map(|byte| byte | 1).collect()
}

fn assert_holds(actual: &[u8], pattern: &[u8], area: Box3) {
    let mut expected = vec![0; BYTES];
    for row in area.min[1]..area.max[1] {
        let run = (row * GRID[2]) as usize..(row * GRID[2] + area.max[2]) as usize;
        expected[run.clone()].copy_from_slice(&pattern[run]);
    }
    assert!(actual == expected, "{area}");
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn s25_a_virtual_range_of_several_blocks_is_copied_by_its_owner_and_refused_to_a_peer() {
    isolated_on(&[card::all(), CHECKS], || {
        let (fixture, pattern) = (Fixture::default(), pattern());
        let range = virtual_range(fixture.backend.native_device(0).unwrap());
        copy(&fixture.lanes[0], fixture.host(&pattern).pointer(), range, Box3::sized(GRID)).unwrap();
        for area in shapes() {
            let [near, far] = [0, 1].map(|device| fixture.device(device, &vec![0; BYTES]));
            let refusal = copy(&fixture.lanes[1], range, far.pointer(), area);
            assert_error(refusal, ErrorKind::NoPeerAccess, &["several physical blocks", "a lane of device 0 ("]);
            for (device, dest) in [near, far].iter().enumerate() {
                copy(&fixture.lanes[0], range, dest.pointer(), area).unwrap();
                assert_holds(&fixture.read(device, dest), &pattern, area);
            }
        }
        let (dest, too_far) = (fixture.device(0, &vec![0; BYTES]), range.wrapping_byte_add(PIECE));
        let refusal = copy(&fixture.lanes[0], too_far, dest.pointer(), shapes()[0]);
        assert_error(refusal, ErrorKind::InvalidRequest, &["overruns the source's allocation"]);
        fixture.backend.check_errors().unwrap();
    });
}

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn s26_host_memory_that_is_registered_in_pieces_or_in_part_is_copied() {
    const EXTERNAL_MEMMAP_SYSMEM_EXT_DESC: u32 = 0x2_0037;
    for (pieces, check) in [(&[0, PIECE][..], "0"), (&[0, PIECE], "1"), (&[0], "0"), (&[PIECE], "0")] {
        isolated_on(&[card::all(), ("CZE_CHECK", &[check]), ("SIM_CARD_COUNT", &["1"])], || {
            let (fixture, pattern) = (Fixture::default(), pattern());
            let context = fixture.backend.native_device(0).unwrap().context;
            if fixture.backend.device_info(0).unwrap().full_driver_version.is_none() {
                return println!("this driver is too old to register host memory");
            }
            let grid = unsafe { libc::aligned_alloc(PIECE, BYTES) };
            unsafe { grid.cast::<u8>().copy_from(pattern.as_ptr(), BYTES) };
            for offset in pieces {
                let mut piece = Descriptor {
                    stype: EXTERNAL_MEMMAP_SYSMEM_EXT_DESC,
                    next: null(),
                    fields: [grid as usize + offset, PIECE],
                };
                let desc = ze_host_mem_alloc_desc_t {
                    stype: ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC,
                    pNext: (&raw mut piece).cast(),
                    flags: 0,
                };
                let mut registered = null_mut();
                assert_eq!(unsafe { (api().zeMemAllocHost)(context, &desc, PIECE, 4096, &mut registered) }, 0);
                assert_eq!(registered, grid.wrapping_byte_add(*offset));
            }
            for area in shapes() {
                let dest = fixture.device(0, &vec![0; BYTES]);
                let outcome = copy(&fixture.lanes[0], grid, dest.pointer(), area);
                if check == "1" {
                    // Nothing tells this from an overrun into the next allocation.
                    assert_error(outcome, ErrorKind::InvalidRequest, &["overruns the source's allocation"]);
                    continue;
                }
                outcome.unwrap();
                assert_holds(&fixture.read(0, &dest), &pattern, area);
            }
        });
    }
}

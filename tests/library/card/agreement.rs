//! One table of small Level Zero programs, run on Intel's driver and on the emulator. Where they differ, the emulator
//! is wrong.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each is a call of a driver with no GPU under it")]

use crate::bare::*;
use level_zero_sys::*;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::time::Duration;
use test_support::*;

const IN_ORDER: u32 = ZE_COMMAND_QUEUE_FLAG_IN_ORDER;

const SETTINGS: Environment = &[
    ("CZE_STRATEGY", "region"),
    ("CZE_PEERS", "force"),
    // A Max sometimes lets a command pass one that waits. The emulator takes the worse case.
    ("NEOReadDebugKeys", "1"),
    ("DirectSubmissionRelaxedOrdering", "0"),
];

/// A name, whether the cards are peers, and a program that says what it saw.
type Program = (&'static str, bool, fn() -> String);

const PROGRAMS: &[Program] = &[
    ("the version", true, version),
    ("the engines", true, engines),
    ("a region past 4 GiB on the compute engine", true, || region_past_4_gib(COMPUTE)),
    ("a region past 4 GiB on the copy engine", true, || region_past_4_gib(BLITTER)),
    ("compute behind a wait on compute", true, || behind_a_wait(COMPUTE, COMPUTE)),
    ("copy behind a wait on copy", true, || behind_a_wait(BLITTER, BLITTER)),
    ("copy behind a wait on compute", true, || behind_a_wait(COMPUTE, BLITTER)),
    ("a peer's memory", true, memory_of_device_1),
    ("the memory of a card that is no peer", false, memory_of_device_1),
    ("bad allocations", true, bad_allocations),
    ("the host signals a used event", true, signal_from_host),
    ("a reset", true, reset),
];

#[test_with::env(TEST_SIM_CARD)]
#[test]
fn the_emulator_answers_as_the_driver_does() {
    let mut differences = Vec::new();
    for &model in card::all().1 {
        let build = try_isolated(&[(card::MODEL, model)], || {
            let backend = celerity_ze::Backend::new(&Default::default()).unwrap();
            println!("build {}.", backend.device_info(0).unwrap().driver_version & 0xffff);
        });
        let profile = match model {
            "a770" if build.is_some_and(|output| output.contains("build 29138.")) => "arc-a770-24.13",
            "a770" => "arc-a770",
            "b580" => "arc-b580",
            _ => "max-1550",
        };
        for &(name, peers, program) in PROGRAMS {
            let peers = if peers { "on" } else { "off" };
            let stand_ins = [
                [(card::MODEL, model), ("SIM_CARD_PEERS", peers)],
                [("ZE_EMULATOR_PROFILE", profile), ("ZE_EMULATOR_PEERS", peers)],
            ];
            let [driver, emulator] = stand_ins.map(|stand_in| {
                let environment = [&stand_in[..], SETTINGS].concat();
                let output = try_isolated(&environment, || println!("saw: {}", program()))?;
                Some(output.split_once("saw: ").unwrap().1.lines().next().unwrap().to_owned())
            });
            if driver != emulator {
                differences.push(format!("{name}, on the {model}:\n  driver   {driver:?}\n  emulator {emulator:?}"));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

fn names(results: &[ze_result_t]) -> String {
    format!("{:?}", results.iter().map(|&result| result_name(result)).collect::<Vec<_>>())
}

fn version() -> String {
    let bare = Bare::new(COMPUTE, 0);
    let info = bare.fixture.backend.device_info(0).unwrap();
    let (mut driver, mut function, mut text, mut size) = (Default::default(), null_mut(), [b'?'; 32], 0);
    unsafe {
        (bare.api.zeDriverGet)(&mut 1, &mut driver);
        (bare.api.zeDriverGetExtensionFunctionAddress)(
            driver,
            c"zeIntelGetDriverVersionString".as_ptr(),
            &mut function,
        );
        if function.is_null() {
            return format!("{:#x}, and no text", info.driver_version >> 16);
        }
        let ask: unsafe extern "C" fn(ze_driver_handle_t, *mut u8, *mut usize) -> ze_result_t =
            std::mem::transmute(function);
        assert_eq!(ask(driver, null_mut(), &mut size) | ask(driver, text.as_mut_ptr(), &mut size), 0);
    }
    let expected = format!("1.{}.{}", info.api_version & 0xffff, info.driver_version & 0xffff);
    let (packed, is_api_and_build) = (info.driver_version >> 16, text.starts_with(expected.as_bytes()));
    format!("{packed:#x}, {is_api_and_build}, then {}", text[size] as char)
}

fn engines() -> String {
    let info = Fixture::default().backend.device_info(0).unwrap().clone();
    format!(
        "{} compute, link engines {}, in order {}",
        info.compute_engines,
        info.copy_engines > 1,
        info.in_order_lists
    )
}

fn region_past_4_gib(engine: u32) -> String {
    let bare = Bare::new(engine, IN_ORDER);
    let huge = bare.fixture.backend.device_buffer(0, 6 << 30).unwrap();
    let (marks, mut dest) = (bare.fixture.host(&[1, 5]), bare.fixture.host(&[0; 2]));
    for (mark, gibibytes) in [(0, 1), (1, 5)] {
        bare.copy(marks.pointer().wrapping_byte_add(mark), huge.pointer().wrapping_byte_add(gibibytes << 30), 1, NONE);
    }
    bare.region(huge.pointer().wrapping_byte_add(5 << 30), &dest, [1, 2, 8]);
    assert_eq!(bare.barrier(bare.events[0], &[]) | bare.wait(PATIENCE), 0);
    format!("it read at {} GiB", dest.bytes().unwrap()[0])
}

fn behind_a_wait(waiting: u32, later: u32) -> String {
    let mut bare = Bare::new(waiting, IN_ORDER);
    let [source, dest] = [1, 0].map(|value| bare.fixture.device(0, &[value; 64]));
    bare.barrier(NONE, &bare.events[1..]);
    bare.open_list(later, IN_ORDER);
    bare.copy(source.pointer(), dest.pointer(), 64, bare.events[0]);
    let while_waiting = bare.wait(if waiting == later { Duration::from_millis(200) } else { PATIENCE });
    unsafe { (bare.api.zeEventHostSignal)(bare.events[1]) };
    names(&[while_waiting, bare.wait(PATIENCE)])
}

fn memory_of_device_1() -> String {
    let bare = Bare::new(COMPUTE, IN_ORDER);
    let other = bare.fixture.backend.native_device(1).unwrap();
    let (near, far) = (bare.fixture.device(0, &[0; 64]), bare.fixture.device(1, &[1; 64]));
    let is_peer = std::env::var("SIM_CARD_PEERS").or(std::env::var("ZE_EMULATOR_PEERS")).unwrap() == "on";
    let try_out = |(memory, copies): (*mut c_void, bool)| unsafe {
        let stype = ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES;
        let (mut properties, mut owner) =
            (ze_memory_allocation_properties_t { stype, ..Default::default() }, Default::default());
        (bare.api.zeMemGetAllocProperties)(bare.native.context, memory, &mut properties, &mut owner);
        let resident = (bare.api.zeContextMakeMemoryResident)(bare.native.context, bare.native.device, memory, 64);
        let evicted = (bare.api.zeContextEvictMemory)(bare.native.context, bare.native.device, memory, 64);
        let copied = copies.then(|| bare.copy(memory, near.pointer(), 64, NONE));
        let results = names(&[&[resident, evicted], copied.as_slice()].concat());
        format!("type {}, of device 1 {}, {results}", properties.r#type, owner == other.device)
    };
    // To copy a peer's shared memory, the driver submits a handle that this card has only by chance.
    let seen = [(far.pointer(), true), (shared_memory(other, 64), !is_peer)].map(try_out).join("; ");
    // On release 24.13, a copy that is refused leaves the list so that nothing on it ever ends.
    if bare.barrier(bare.events[0], &[]) == ZE_RESULT_SUCCESS {
        assert_eq!(bare.wait(PATIENCE), ZE_RESULT_SUCCESS);
    } else {
        std::mem::forget((near, far, bare));
    }
    seen
}

fn bad_allocations() -> String {
    let Bare { api, native, fixture: _fixture, .. } = Bare::new(COMPUTE, 0);
    let desc = ze_device_mem_alloc_desc_t { stype: ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC, ..Default::default() };
    let allocate =
        |size| unsafe { (api.zeMemAllocDevice)(native.context, &desc, size, 0, native.device, &mut null_mut()) };
    let mut relaxed = ze_relaxed_allocation_limits_exp_desc_t {
        stype: ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC,
        pNext: null_mut(),
        flags: ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE,
    };
    let lifted = ze_device_mem_alloc_desc_t { pNext: (&raw mut relaxed).cast(), ..desc };
    let past_the_card =
        unsafe { (api.zeMemAllocDevice)(native.context, &lifted, 1 << 40, 0, native.device, &mut null_mut()) };
    let unknown =
        unsafe { (api.zeMemGetAddressRange)(native.context, (&raw const desc).cast(), &mut null_mut(), &mut 0) };
    names(&[allocate(0), allocate(1 << 40), past_the_card, unknown])
}

fn signal_from_host() -> String {
    let bare = Bare::new(COMPUTE, IN_ORDER);
    let ([source, dest], event) = ([1, 0].map(|value| bare.fixture.device(0, &[value; 64])), bare.events[0]);
    assert_eq!(bare.copy(source.pointer(), dest.pointer(), 64, event) | bare.wait(PATIENCE), 0);
    unsafe { names(&[(bare.api.zeEventHostReset)(event), (bare.api.zeEventHostSignal)(event)]) }
}

fn reset() -> String {
    let bare = Bare::new(COMPUTE, IN_ORDER);
    let [source, dest] = [1, 0].map(|value| bare.fixture.device(0, &[value; 64]));
    assert_eq!(bare.copy(source.pointer(), dest.pointer(), 64, bare.events[0]) | bare.wait(PATIENCE), 0);
    match (card::is_present(), std::env::var("ZE_EMULATOR_PROFILE").as_deref()) {
        (true, _) => card::control("reset 0"),
        (_, Ok("arc-a770" | "arc-a770-24.13")) => emulator::inject("reset=0"),
        _ => emulator::inject("lose-silently=0"),
    }
    let append = bare.copy(source.pointer(), dest.pointer(), 64, bare.events[1]);
    let seen = unsafe {
        names(&[
            append,
            (bare.api.zeEventQueryStatus)(bare.events[1]),
            (bare.api.zeDeviceGetStatus)(bare.native.device),
        ])
    };
    std::mem::forget((source, dest, bare));
    seen
}

//! The emulator's own claims: that it reorders, reports misuse and springs the driver's traps. The other tests mean
//! little unless these hold.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each is a call of the emulator, which checks its arguments")]

use crate::bare::*;
use level_zero_sys::*;
use std::ffi::c_void;
use std::ptr::null;
use test_support::emulator::{commands, count, inject};
use test_support::*;

fn until_idle() {
    eventually(|| (count("queued") == 0).then_some(()));
}

fn reports(expected: &str, body: impl FnOnce()) {
    if let Some(output) = try_isolated(&[("CZE_STRATEGY", "region")], body) {
        assert_mentions(&output, &[expected]);
    }
}

#[test_with::env(TEST_ZE_LOADER)]
#[test]
fn the_validation_layer_is_really_on() {
    isolated(&[], || {
        let (fixture, mut pool) = (Fixture::default(), Default::default());
        // The emulator would take these flags.
        let desc = ze_event_pool_desc_t {
            stype: ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
            flags: 1 << 20,
            count: 1,
            ..Default::default()
        };
        let context = fixture.backend.native_device(0).unwrap().context;
        assert_eq!(
            unsafe { (api().zeEventPoolCreate)(context, &desc, 0, null(), &mut pool) },
            ZE_RESULT_ERROR_INVALID_ENUMERATION
        );
    });
}

#[test]
fn only_an_in_order_list_of_a_new_driver_keeps_the_order() {
    let in_order = ZE_COMMAND_QUEUE_FLAG_IN_ORDER;
    for (profile, flags, ordered) in
        [("arc-a770", in_order, true), ("arc-a770", 0, false), ("old-driver", in_order, false)]
    {
        try_isolated(&[("ZE_EMULATOR_PROFILE", profile)], || {
            let bare = Bare::new(COMPUTE, flags);
            let mut chain = bare.fixture.host(&[[1].as_slice(), &[0; 100]].concat());
            inject("stall=0");
            for link in 0..100 {
                bare.copy(
                    chain.pointer().wrapping_byte_add(link),
                    chain.pointer().wrapping_byte_add(link + 1),
                    1,
                    NONE,
                );
            }
            inject("clear");
            until_idle();
            assert_eq!(chain.bytes().unwrap()[100] == 1, ordered);
        });
    }
}

#[test]
fn late_writes_show_only_at_a_host_scope_signal() {
    try_isolated(&[], || {
        let bare = Bare::new(COMPUTE, 0);
        let (source, mut dest) = (bare.fixture.device(0, &[1]), bare.fixture.host(&[0]));
        inject("late-host-writes");
        for (event, visible) in [(bare.events[1], 0), (bare.events[0], 1)] {
            bare.copy(source.pointer(), dest.pointer(), 1, event);
            until_idle();
            assert_eq!(dest.bytes().unwrap(), [visible]);
        }
    });
}

#[test]
fn misuse_is_reported() {
    type Abuse = fn(&Bare, *mut c_void, *mut c_void) -> ze_result_t;
    let abuses: [(&str, Abuse); 9] = [
        ("an event is reset while 1", |bare, _, _| unsafe {
            (bare.api.zeCommandListAppendBarrier)(bare.list, NONE, 1, &bare.events[0]);
            (bare.api.zeEventHostReset)(bare.events[0])
        }),
        ("an event is destroyed while", |bare, a, b| {
            bare.copy(a, b, 8, bare.events[0]) | unsafe { (bare.api.zeEventDestroy)(bare.events[0]) }
        }),
        ("a list is destroyed while", |bare, a, b| {
            bare.copy(a, b, 8, NONE) | unsafe { (bare.api.zeCommandListDestroy)(bare.list) }
        }),
        ("an allocation is freed while", |bare, a, b| {
            bare.copy(a, b, 8, NONE)
                | unsafe { (bare.api.zeMemFree)(bare.fixture.backend.native_device(0).unwrap().context, b) }
        }),
        ("overrun an allocation of 8", |bare, a, b| bare.copy(a, b, 9, NONE)),
        ("just beyond the end", |bare, a, b| bare.copy(a, b.wrapping_byte_add(8), 1, NONE)),
        ("was freed", |bare, a, _| {
            let freed = bare.fixture.host(&[0; 8]).pointer();
            bare.copy(a, freed, 8, NONE)
        }),
        (
            "was not reset",
            |bare, a, b| unsafe { (bare.api.zeEventHostSignal)(bare.events[0]) } | bare.copy(a, b, 8, bare.events[0]),
        ),
        ("is not a live Event", |bare, _, _| unsafe {
            (bare.api.zeEventDestroy)(bare.events[0]) | (bare.api.zeEventQueryStatus)(bare.events[0])
        }),
    ];
    for (report, abuse) in abuses {
        reports(report, || {
            let bare = Bare::new(COMPUTE, 0);
            let buffers = [0, 1].map(|value| bare.fixture.device(0, &[value; 8]));
            inject("stall=0");
            assert_ne!(abuse(&bare, buffers[0].pointer(), buffers[1].pointer()), ZE_RESULT_SUCCESS);
            assert_eq!(count("reports"), 1);
        });
    }
    reports("LEAK: 2 x Event", || drop(Bare::new(COMPUTE, 0)));
    reports("wrote beyond the end", || unsafe {
        Fixture::default().host(&[0; 8]).pointer().cast::<u8>().add(8).write(0)
    });
}

#[test]
fn two_threads_in_one_list_are_reported() {
    reports("two threads are in one list", || {
        let bare = Bare::new(COMPUTE, 0);
        let [source, dest] = [0, 1].map(|value| bare.fixture.device(0, &[value; 8]));
        let before = commands();
        inject("block-appends");
        std::thread::scope(|scope| {
            (0..2).for_each(|_| drop(scope.spawn(|| bare.copy(source.pointer(), dest.pointer(), 8, NONE))));
            eventually(|| (commands() == before + 2 && count("reports") == 1).then_some(()));
            inject("clear");
        });
        until_idle();
    });
}

#[test]
fn the_drivers_traps_give_wrong_bytes() {
    // The engine, the offset of the first row, its width, rows and pitch, and the report.
    let traps = [
        (COMPUTE, 0, [1, 3, 3 << 30], "indices have 32 bits"),
        (COMPUTE, 5 << 30, [1, 3, 8], "4 GiB or more into"),
        (COMPUTE, 0, [1, 3, 0], "taken literally"),
        (BLITTER, 5 << 30, [1, 3, 8], "4 GiB or more into"),
        (BLITTER, 0, [1, 3, 1 << 18], "pitch exceeds"),
        (BLITTER, 0, [20_000, 3, 30_000], "wider than one blit"),
    ];
    for (engine, offset, [width, rows, pitch], report) in traps {
        reports(report, || {
            let bare = Bare::new(engine, ZE_COMMAND_QUEUE_FLAG_IN_ORDER);
            let huge = bare.fixture.backend.device_buffer(0, 7 << 30).unwrap();
            let (one, mut dest) = (bare.fixture.host(&[1]), bare.fixture.host(&vec![0; (width * rows) as usize]));
            let first = huge.pointer().wrapping_byte_add(offset);
            // Marks the last byte of the region, as it would be read if nothing went wrong.
            let last = (rows as usize - 1) * pitch.max(width) as usize + width as usize - 1;
            bare.copy(one.pointer(), first.wrapping_byte_add(last), 1, NONE);
            bare.region(first, &dest, [width, rows, pitch]);
            until_idle();
            assert_eq!(dest.bytes().unwrap().last(), Some(&0));
        });
    }
}

#[test]
fn a_bad_setting_stops_the_driver_and_lists_the_valid_values() {
    let output = try_isolated(&[("ZE_EMULATOR_PROFILE", "a770")], || {
        assert!(celerity_ze::Backend::new(&Default::default()).is_err())
    });
    assert!(output.is_none_or(|output| output.contains("use one of: arc-a770, arc-b580, max-1550, old-driver")));
}

#[test]
fn a_misspelt_count_fails_the_test() {
    reports("\"zeCommandListApend*\" names no function", || {
        assert_eq!(count("zeCommandListAppend*"), 0);
        assert!(std::panic::catch_unwind(|| count("zeCommandListApend*")).is_err());
    });
}

//! What the C ABI does with bad input, older and newer callers, and its log. `tests/c` calls it from real C.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each is a call of the C ABI, with live handles or nulls")]

use celerity_ze::ffi::*;
use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};
use test_support::emulator::count;
use test_support::*;

#[track_caller]
fn assert_status(status: cze_status, expected: cze_status, part: &str) {
    let message = unsafe { CStr::from_ptr(cze_last_error()) }.to_string_lossy();
    assert_eq!(status, expected, "{message}");
    assert_mentions(&message, &[part]);
}

fn made<T>(create: impl FnOnce(*mut *mut T) -> cze_status) -> *mut T {
    let mut handle = null_mut();
    assert_status(create(&mut handle), CZE_OK, "");
    handle
}

const WHOLE: cze_box = cze_box { min: [0; 3], max: [1, 8, 8] };

/// Calls `body` with a lane, and a valid request that would fill 64 zeroed bytes with ones.
fn with_request(body: impl FnOnce(*mut cze_lane, cze_copy)) {
    isolated(&[], || unsafe {
        let backend = made(|out| cze_backend_create(null(), out));
        let lane = made(|out| cze_lane_create(backend, 0, out));
        let [source, dest] = [1, 0].map(|value| {
            let memory = made(|out| cze_alloc_host(backend, 64, 0, out));
            memory.cast::<u8>().write_bytes(value, 64);
            memory
        });
        let layout = cze_layout { kind: CZE_LAYOUT_STRIDED, allocation: WHOLE, offset_bytes: 0 };
        let mut copy: cze_copy = std::mem::zeroed();
        (copy.struct_size, copy.source, copy.source_layout, copy.dest, copy.dest_layout) =
            (size_of::<cze_copy>(), source, layout, dest, layout);
        (copy.boxes, copy.box_count, copy.element_size) = (&WHOLE, 1, 1);
        body(lane, copy);
        cze_backend_destroy(backend);
        cze_lane_destroy(lane);
    });
}

#[test]
fn the_committed_header_is_what_cbindgen_makes() {
    let generated = include_str!(concat!(env!("OUT_DIR"), "/celerity_ze.h"));
    assert!(generated == include_str!("../../include/celerity_ze.h"), "run `./dev header`");
}

#[test]
fn a_bad_request_gets_a_clear_error_and_writes_nothing() {
    with_request(|lane, good| unsafe {
        const MAX: u64 = u64::MAX;
        const INVERTED: cze_box = cze_box { min: [0, 5, 0], max: [1, 4, 8] };
        const HUGE: cze_box = cze_box { min: [0; 3], max: [1 << 32, 1 << 32, 8] };
        fn second(copy: &mut cze_copy, area: cze_box) {
            (copy.boxes, copy.box_count) = (Vec::leak(vec![WHOLE, area]).as_ptr(), 2);
        }
        type Spoil = fn(&mut cze_copy);
        let request = CZE_ERROR_INVALID_REQUEST;
        let cases: [(Spoil, cze_status, &str); 19] = [
            (|copy| copy.source = null(), request, "source pointer is null"),
            (|copy| copy.dest = null_mut(), request, "destination pointer is null"),
            (|copy| copy.boxes = null(), request, "`boxes` is null"),
            (|copy| copy.element_size = 0, request, "element size is 0"),
            (|copy| copy.dest_layout.kind = 7, request, "destination layout has the unknown kind 7"),
            (
                |copy| second(copy, cze_box { min: [0; 3], max: [1, 8, 9] }),
                request,
                "box 1 ([0, 0, 0] to [1, 8, 9]) lies outside the source",
            ),
            (|copy| copy.dest_layout.allocation.min[1] = 1, request, "outside the destination"),
            (|copy| second(copy, INVERTED), request, "box 1 ([0, 5, 0] to [1, 4, 8]) is inverted"),
            (|copy| copy.source_layout.allocation = INVERTED, request, "source allocation"),
            (|copy| copy.dest_layout.allocation = HUGE, request, "overflows"),
            (|copy| copy.element_size = 1 << 60, request, "overflows"),
            (
                |copy| (copy.dest_layout.kind, copy.dest_layout.offset_bytes) = (CZE_LAYOUT_LINEARIZED, MAX - 3),
                request,
                "overflows",
            ),
            (|copy| copy.dest = (MAX - 10) as *mut c_void, request, "overflows the address space"),
            (|copy| copy.box_count = usize::MAX, CZE_ERROR_LIMIT, "the limit is 1048576"),
            (|copy| copy.wait_event_count = 1, request, "`wait_events` is null"),
            (
                |copy| (copy.wait_events, copy.wait_event_count) = (&null(), 1),
                CZE_ERROR_INVALID_ARGUMENT,
                "event is null",
            ),
            (
                |copy| (copy.native_wait_events, copy.native_wait_event_count) = (&null_mut(), 1),
                request,
                "event 0 is null",
            ),
            (|copy| copy.flags = 16, CZE_ERROR_INVALID_ARGUMENT, "the flags 0x10"),
            (|copy| copy.struct_size = 0, CZE_ERROR_INVALID_ARGUMENT, "sizeof(cze_copy)"),
        ];
        let appends = count("zeCommandListAppend*");
        for (spoil, status, message) in cases {
            let (mut copy, mut event) = (good, null_mut());
            spoil(&mut copy);
            assert_status(cze_lane_copy(lane, &copy, &mut event), status, message);
            assert!(event.is_null());
        }
        assert_eq!((count("zeCommandListAppend*"), *good.dest.cast::<[u8; 64]>()), (appends, [0; 64]));
    });
}

#[test]
fn callers_with_an_older_or_newer_header_are_served() {
    with_request(|lane, good| unsafe {
        let older = cze_copy { struct_size: std::mem::offset_of!(cze_copy, wait_events), wait_event_count: 99, ..good };
        assert_status(cze_lane_copy(lane, &older, null_mut()), CZE_OK, "");
        #[repr(C)]
        struct Newer(cze_copy, u64);
        let mut newer = Newer(cze_copy { struct_size: size_of::<Newer>(), ..good }, 0);
        let event = made(|out| cze_lane_copy(lane, (&raw const newer).cast(), out));
        assert_status(cze_event_wait(event, u64::MAX), CZE_OK, "");
        assert_status(cze_event_device_time(event, &mut 0), CZE_ERROR_UNAVAILABLE, "profiling is off");
        cze_event_release(event);
        assert_eq!(*good.dest.cast::<[u8; 64]>(), [1; 64]);
        newer.1 = 1;
        assert_status(
            cze_lane_copy(lane, (&raw const newer).cast(), null_mut()),
            CZE_ERROR_INVALID_ARGUMENT,
            "update the library",
        );
    });
}

#[test]
fn outputs_are_cut_to_the_size_that_the_caller_states() {
    isolated(&[("ZE_EMULATOR_PEERS", "0")], || unsafe {
        let backend = made(|out| cze_backend_create(null(), out));
        let mut counters = cze_counters {
            struct_size: std::mem::offset_of!(cze_counters, runs),
            commands: 7,
            runs: 7,
            ..Default::default()
        };
        assert_status(cze_backend_counters(backend, &mut counters), CZE_OK, "");
        assert_eq!((counters.commands, counters.runs), (0, 7));
        let mut text = [b'x'; 12];
        assert_status(cze_backend_why_not_peers(backend, 0, 1, text.as_mut_ptr().cast(), 11), CZE_OK, "");
        assert_eq!(&text, b"the driver\0x");
        cze_backend_destroy(backend);
    });
}

#[test]
fn null_handles_and_outputs_are_errors() {
    isolated(&[], || unsafe {
        let backend = made(|out| cze_backend_create(null(), out));
        let statuses = [
            cze_backend_create(null(), null_mut()),
            cze_backend_device_count(null(), &mut 0),
            cze_backend_device_count(backend, null_mut()),
            cze_backend_device_info(backend, 0, null_mut()),
            cze_backend_are_peers(backend, 0, 2, &mut false),
            cze_backend_check_errors(null()),
            cze_backend_describe_pending(backend, null_mut(), 9),
            cze_alloc_device(backend, 0, 8, 0, null_mut()),
            cze_free(backend, 64 as *mut c_void),
            cze_lane_create(null(), 0, &mut null_mut()),
            cze_lane_copy(null_mut(), null(), null_mut()),
            cze_event_query(null(), &mut false),
            cze_event_wait(null(), 0),
        ];
        assert_eq!(statuses, [CZE_ERROR_INVALID_ARGUMENT; 13]);
        assert_eq!(cze_free(backend, null_mut()), CZE_OK);
        std::thread::spawn(|| assert_eq!(*cze_last_error(), 0, "each thread has its own")).join().unwrap();
        cze_event_release(null_mut());
        cze_lane_destroy(null_mut());
        cze_backend_destroy(null_mut());
        cze_backend_destroy(backend);
    });
}

#[test]
fn the_log_goes_to_the_callback_or_else_to_standard_error() {
    unsafe extern "C" fn collect(messages: *mut c_void, level: u32, message: *const c_char) {
        unsafe {
            (*messages.cast::<Vec<(u32, String)>>()).push((level, CStr::from_ptr(message).to_string_lossy().into()))
        };
    }
    let start = || unsafe {
        let backend = made(|out| cze_backend_create(null(), out));
        cze_backend_are_peers(backend, 0, 1, &mut false);
        cze_backend_destroy(backend);
    };
    for (level, lines) in [("Info", 1), ("", 0)] {
        let output = try_isolated(&[("TEST_OWN_LOGGER", "1"), ("CZE_LOG", level), ("CZE_PEERS", "off")], || unsafe {
            let mut messages: Vec<(u32, String)> = Vec::new();
            assert_status(
                cze_set_log_callback(Some(collect), (&raw mut messages).cast(), 6),
                CZE_ERROR_INVALID_ARGUMENT,
                "level",
            );
            assert_status(cze_set_log_callback(Some(collect), (&raw mut messages).cast(), CZE_LOG_INFO), CZE_OK, "");
            start();
            assert_status(cze_set_log_callback(None, null_mut(), 0), CZE_OK, "");
            start();
            assert_eq!(
                messages
                    .iter()
                    .filter(|(level, text)| *level == CZE_LOG_INFO && text.contains("are not peers"))
                    .count(),
                1
            );
        });
        assert!(output.is_none_or(|output| output.matches("are not peers").count() == lines));
    }
}

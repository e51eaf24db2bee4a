//! The Rust API as it has been released. This file stops compiling if a release would break a program.
//!
//! Add lines for what a release adds, and never change one.
#![allow(unused_imports, unused_unsafe, unreachable_patterns, clippy::all, clippy::undocumented_unsafe_blocks)]

use celerity_ze::*;
use serde::{Deserialize, Serialize};
use std::ffi::{OsString, c_char, c_void};
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::ops::{BitOr, Index, IndexMut, Range};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use celerity_ze::Box3 as _;
use celerity_ze::Layout as _;
use celerity_ze::MAX_BOXES as _;
use celerity_ze::Request as _;
use celerity_ze::Result as _;
use celerity_ze::Strategy as _;
use celerity_ze::ffi::cze_log_callback as _;
use celerity_ze::ffi::cze_status as _;
use celerity_ze::ze_context_handle_t as _;
use celerity_ze::ze_device_handle_t as _;
use celerity_ze::ze_event_handle_t as _;

/// A function takes these arguments and gives this result. Nothing is run.
macro_rules! call {
    (($($name:ident: $type:ty),*) $(-> $result:ty)? = $call:expr) => {
        let _ = |$($name: $type),*| { let _ $(: $result)? = $call; };
    };
}

/// The same, in a constant.
macro_rules! const_call {
    (($($name:ident: $type:ty),*) -> $result:ty = $call:expr) => {{
        #[allow(dead_code)]
        const fn call($($name: $type),*) { let _: $result = $call; }
    }};
}

/// A struct has at least these fields.
macro_rules! fields {
    ($struct:path { $($name:ident: $type:ty),* }) => {
        let _ = |value: $struct| { $(let _: &$type = &value.$name;)* };
    };
}

/// A struct has just these fields, so that a program can spell it out.
macro_rules! literal {
    ($($segment:ident)::+ { $($name:ident: $type:ty),* }) => {
        let _ = |$($name: $type),*| { let _ = $($segment)::+ { $($name),* }; };
    };
}

/// The patterns cover an enum.
macro_rules! variants {
    ($alias:ident = $($segment:ident)::+: $patterns:pat) => {{
        use $($segment)::+ as $alias;
        let _ = |value: $alias| match value {
            $patterns => (),
        };
    }};
}

macro_rules! traits {
    ($type:ty: $($bounds:tt)*) => {{
        fn implements<T: $($bounds)*>() {}
        implements::<$type>();
    }};
}

#[test]
#[rustfmt::skip]
fn release_0_2() {
    assert_eq!((MAX_BOXES, MAX_EVENTS, MAX_LANES, MAX_WAITS), (1 << 20, 1 << 18, 4096, 4096));
    call!((a: plan::Rules, b: Vec<u8>, c: fn(plan::Append<u8>) -> std::result::Result<(), i8>) -> std::result::Result<(), i8> = plan::sequence(a, b, c));
    call!((a: Vec<(OsString, OsString)>) -> Result<(Settings, Vec<String>)> = Settings::parse(a));
    traits!(plan::Costs: Index<plan::Link, Output = plan::LinkCosts> + IndexMut<plan::Link>);
    traits!(Error: From<plan::RequestError> + From<std::collections::TryReserveError>);

    traits!(ffi::cze_backend: RefUnwindSafe + Send + Sync + UnwindSafe);

    literal!(ffi::cze_native_device { device: *mut c_void, context: *mut c_void });
    traits!(ffi::cze_native_device: Clone + Copy + Debug + RefUnwindSafe + UnwindSafe);

    literal!(ffi::cze_config { struct_size: usize, devices: *const ffi::cze_native_device, device_count: usize, profiling: u32, event_pool_size: u32 });
    traits!(ffi::cze_config: Clone + Copy + Debug + RefUnwindSafe + UnwindSafe);
    const _: u32 = ffi::CZE_CHOICE_AUTO;
    const _: u32 = ffi::CZE_CHOICE_OFF;
    const _: u32 = ffi::CZE_CHOICE_REQUIRE;
    call!((a: *mut u32) -> ffi::cze_status = unsafe { ffi::cze_backend_choice(a) });
    call!(() -> ffi::cze_status = ffi::cze_backend_try_start());
    call!((a: *const ffi::cze_config, b: *mut *mut ffi::cze_backend) -> ffi::cze_status = unsafe { ffi::cze_backend_create(a, b) });
    call!((a: *mut ffi::cze_backend) = unsafe { ffi::cze_backend_destroy(a) });
    call!((a: *const ffi::cze_backend, b: *mut u32) -> ffi::cze_status = unsafe { ffi::cze_backend_device_count(a, b) });
    call!((a: *const ffi::cze_backend, b: u32, c: *mut ffi::cze_native_device) -> ffi::cze_status = unsafe { ffi::cze_backend_native_device(a, b, c) });
    call!((a: *const ffi::cze_backend, b: u32, c: u32, d: *mut bool) -> ffi::cze_status = unsafe { ffi::cze_backend_are_peers(a, b, c, d) });
    call!((a: *const ffi::cze_backend) -> ffi::cze_status = unsafe { ffi::cze_backend_check_errors(a) });
    call!((a: *const ffi::cze_backend, b: u32, c: usize, d: usize, e: *mut *mut c_void) -> ffi::cze_status = unsafe { ffi::cze_alloc_device(a, b, c, d, e) });
    call!((a: *const ffi::cze_backend, b: usize, c: usize, d: *mut *mut c_void) -> ffi::cze_status = unsafe { ffi::cze_alloc_host(a, b, c, d) });
    call!((a: *const ffi::cze_backend, b: *mut c_void) -> ffi::cze_status = unsafe { ffi::cze_free(a, b) });

    traits!(ffi::cze_event: RefUnwindSafe + Send + Sync + UnwindSafe);
    call!((a: *const ffi::cze_event, b: *mut bool) -> ffi::cze_status = unsafe { ffi::cze_event_query(a, b) });
    call!((a: *const ffi::cze_event, b: u64) -> ffi::cze_status = unsafe { ffi::cze_event_wait(a, b) });
    call!((a: *const ffi::cze_event, b: *mut u64) -> ffi::cze_status = unsafe { ffi::cze_event_device_time(a, b) });
    call!((a: *const ffi::cze_event, b: *mut *mut c_void) -> ffi::cze_status = unsafe { ffi::cze_event_native(a, b) });
    call!((a: *const ffi::cze_event, b: *mut *mut ffi::cze_event) -> ffi::cze_status = unsafe { ffi::cze_event_retain(a, b) });
    call!((a: *mut ffi::cze_event) = unsafe { ffi::cze_event_release(a) });

    traits!(ffi::cze_lane: RefUnwindSafe + Send + Sync + UnwindSafe);

    literal!(ffi::cze_box { min: [u64; 3], max: [u64; 3] });
    traits!(ffi::cze_box: Clone + Copy + Debug + Default + RefUnwindSafe + Send + Sync + UnwindSafe);
    const _: u32 = ffi::CZE_LAYOUT_STRIDED;
    const _: u32 = ffi::CZE_LAYOUT_LINEARIZED;

    literal!(ffi::cze_layout { kind: u32, allocation: ffi::cze_box, offset_bytes: u64 });
    traits!(ffi::cze_layout: Clone + Copy + Debug + Default + RefUnwindSafe + Send + Sync + UnwindSafe);

    literal!(ffi::cze_copy { struct_size: usize, source: *const c_void, source_layout: ffi::cze_layout, dest: *mut c_void, dest_layout: ffi::cze_layout, boxes: *const ffi::cze_box, box_count: usize, element_size: usize, wait_events: *const *const ffi::cze_event, wait_event_count: usize, native_wait_events: *const *mut c_void, native_wait_event_count: usize, flags: u64 });
    traits!(ffi::cze_copy: Clone + Copy + Debug + RefUnwindSafe + UnwindSafe);
    const _: u64 = ffi::CZE_COPY_COMPUTE_BUSY;

    literal!(ffi::cze_run { source: *const c_void, dest: *mut c_void, bytes: usize });
    traits!(ffi::cze_run: Clone + Copy + Debug + RefUnwindSafe + UnwindSafe);
    call!((a: *const ffi::cze_backend, b: u32, c: *mut *mut ffi::cze_lane) -> ffi::cze_status = unsafe { ffi::cze_lane_create(a, b, c) });
    call!((a: *const ffi::cze_backend, b: u32, c: *mut c_void, d: *mut *mut ffi::cze_lane) -> ffi::cze_status = unsafe { ffi::cze_lane_create_in_context(a, b, c, d) });
    call!((a: *mut ffi::cze_lane, b: *const ffi::cze_copy, c: *mut *mut ffi::cze_event) -> ffi::cze_status = unsafe { ffi::cze_lane_copy(a, b, c) });
    call!((a: *mut ffi::cze_lane, b: *const ffi::cze_copy, c: *mut ffi::cze_run) -> ffi::cze_status = unsafe { ffi::cze_lane_offer(a, b, c) });
    call!((a: *mut ffi::cze_lane) = unsafe { ffi::cze_lane_destroy(a) });
    const _: u32 = ffi::CZE_LOG_ERROR;
    const _: u32 = ffi::CZE_LOG_WARN;
    const _: u32 = ffi::CZE_LOG_INFO;
    const _: u32 = ffi::CZE_LOG_DEBUG;
    const _: u32 = ffi::CZE_LOG_TRACE;
    call!((a: ffi::cze_log_callback, b: *mut c_void, c: u32) -> ffi::cze_status = unsafe { ffi::cze_set_log_callback(a, b, c) });

    literal!(ffi::cze_device_info { struct_size: usize, name: [c_char; 256], uuid: [u8; 16], memory_bytes: u64, max_allocation_bytes: u64, vendor_id: u32, device_id: u32, driver: u32, driver_version: u32, api_version: u32, tiles: u32, compute_engines: u32, copy_engines: u32, max_group_size: u32, integrated: bool, in_order_lists: bool, copy_kernel: bool });
    traits!(ffi::cze_device_info: Clone + Copy + Debug + RefUnwindSafe + Send + Sync + UnwindSafe);
    const _: u32 = ffi::CZE_DIRECTION_HOST_TO_DEVICE;
    const _: u32 = ffi::CZE_DIRECTION_DEVICE_TO_HOST;
    const _: u32 = ffi::CZE_DIRECTION_WITHIN_DEVICE;
    const _: u32 = ffi::CZE_DIRECTION_BETWEEN_DEVICES;
    const _: u32 = ffi::CZE_DIRECTION_HOST_TO_HOST;
    const _: u32 = ffi::CZE_STRATEGY_PLAIN;
    const _: u32 = ffi::CZE_STRATEGY_REGION;
    const _: u32 = ffi::CZE_STRATEGY_KERNEL;
    const _: u32 = ffi::CZE_STRATEGY_ROWS;
    const _: u32 = ffi::CZE_FALLBACK_ORDINARY_MEMORY;
    const _: u32 = ffi::CZE_FALLBACK_NO_KERNEL;
    const _: u32 = ffi::CZE_FALLBACK_NO_TABLE_MEMORY;
    const _: u32 = ffi::CZE_FALLBACK_DRIVER_LIMIT;
    const _: u32 = ffi::CZE_ENGINE_COMPUTE;
    const _: u32 = ffi::CZE_ENGINE_COPY;

    literal!(ffi::cze_counters { struct_size: usize, requests: [[u64; 4]; 5], bytes: [[u64; 4]; 5], fallbacks: [u64; 4], commands: u64, runs: u64, peak_events: u64, engines: [u64; 2], relayed: u64, staged: u64, handed_back: u64, sizes: [u64; 8], submit_ns: u64, pending_ns: u64, device_ns: u64 });
    traits!(ffi::cze_counters: Clone + Copy + Debug + Default + RefUnwindSafe + Send + Sync + UnwindSafe);
    call!((a: *const ffi::cze_backend, b: u32, c: *mut ffi::cze_device_info) -> ffi::cze_status = unsafe { ffi::cze_backend_device_info(a, b, c) });
    call!((a: *const ffi::cze_backend, b: *mut ffi::cze_counters) -> ffi::cze_status = unsafe { ffi::cze_backend_counters(a, b) });
    call!((a: *const ffi::cze_backend, b: u32, c: u32, d: *mut c_char, e: usize) -> ffi::cze_status = unsafe { ffi::cze_backend_why_not_peers(a, b, c, d, e) });
    call!((a: *const ffi::cze_backend, b: *mut c_char, c: usize) -> ffi::cze_status = unsafe { ffi::cze_backend_describe_pending(a, b, c) });
    const _: ffi::cze_status = ffi::CZE_OK;
    const _: ffi::cze_status = ffi::CZE_ERROR_INVALID_ARGUMENT;
    const _: ffi::cze_status = ffi::CZE_ERROR_INVALID_REQUEST;
    const _: ffi::cze_status = ffi::CZE_ERROR_INVALID_SETTING;
    const _: ffi::cze_status = ffi::CZE_ERROR_NO_LOADER;
    const _: ffi::cze_status = ffi::CZE_ERROR_NO_DRIVER;
    const _: ffi::cze_status = ffi::CZE_ERROR_NO_DEVICE;
    const _: ffi::cze_status = ffi::CZE_ERROR_NO_PERMISSION;
    const _: ffi::cze_status = ffi::CZE_ERROR_OUT_OF_MEMORY;
    const _: ffi::cze_status = ffi::CZE_ERROR_NO_PEER_ACCESS;
    const _: ffi::cze_status = ffi::CZE_ERROR_DEVICE_LOST;
    const _: ffi::cze_status = ffi::CZE_ERROR_DRIVER;
    const _: ffi::cze_status = ffi::CZE_ERROR_TIMEOUT;
    const _: ffi::cze_status = ffi::CZE_ERROR_LIMIT;
    const _: ffi::cze_status = ffi::CZE_ERROR_UNAVAILABLE;
    const _: ffi::cze_status = ffi::CZE_ERROR_FORKED;
    const _: ffi::cze_status = ffi::CZE_ERROR_TORN_DOWN;
    const _: ffi::cze_status = ffi::CZE_ERROR_INTERNAL;
    call!(() -> *const c_char = ffi::cze_last_error());
    call!(() -> *const c_char = ffi::cze_version());
    const _: &str = plan::trace::FORMAT;
    const _: u32 = plan::trace::VERSION;

    literal!(plan::trace::Header { format: String, version: u32 });
    traits!(plan::trace::Header: Clone + Debug + Deserialize<'static> + RefUnwindSafe + Send + Serialize + Sync + UnwindSafe);

    variants!(It = plan::trace::Place: It::Ordinary | It::Pinned | It::Device(_));
    traits!(plan::trace::Place: Clone + Copy + Debug + Deserialize<'static> + Eq + Hash + PartialEq + RefUnwindSafe + Send + Serialize + Sync + UnwindSafe);

    variants!(It = plan::trace::Line: It::Request(_) | It::End { lane: _, number: _, at_ns: _, device_ns: _ } | _);
    traits!(plan::trace::Line: Clone + Debug + Deserialize<'static> + RefUnwindSafe + Send + Serialize + Sync + UnwindSafe);

    fields!(plan::trace::Accepted { lane: u64, number: Option<u64>, device: usize, at_ns: u64, submit_ns: u64, places: [plan::trace::Place; 2], layouts: [plan::Layout; 2], misalignment: [u8; 2], element_size: u64, boxes: std::borrow::Cow<[plan::Box3]>, flags: u64, way: Way, engine: Engine, strategy: plan::Strategy, reason: plan::Reason, commands: u64 });
    traits!(plan::trace::Accepted: Clone + Debug + Deserialize<'static> + RefUnwindSafe + Send + Serialize + Sync + UnwindSafe);

    literal!(plan::Shape { blocks: u64, runs: u64, bytes: u64 });
    traits!(plan::Shape: Clone + Copy + Debug + Default + Display + Eq + PartialEq + RefUnwindSafe + Send + Sync + UnwindSafe);

    variants!(It = plan::Strategy: It::Plain | It::Region | It::Kernel | It::Rows);
    const _: [plan::Strategy; 4] = plan::Strategy::ALL;
    const_call!((a: plan::Strategy) -> &'static str = plan::Strategy::name(a));
    traits!(plan::Strategy: Clone + Copy + Debug + Deserialize<'static> + Eq + PartialEq + RefUnwindSafe + Send + Serialize + Sync + UnwindSafe);

    literal!(plan::Block { source: plan::Side, dest: plan::Side, width: u64, rows: u64, slices: u64 });
    call!((a: &plan::Block) -> u64 = plan::Block::runs(a));
    call!((a: &plan::Block) -> u64 = plan::Block::bytes(a));
    call!((a: &plan::Block, b: &plan::Side) -> u64 = plan::Block::end(a, b));
    traits!(plan::Block: Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + UnwindSafe);

    literal!(plan::Side { offset: u64, row_pitch: u64, slice_pitch: u64 });
    call!((a: &plan::Side, b: u64, c: u64, d: u64) -> u64 = plan::Side::offset_of(a, b, c, d));
    traits!(plan::Side: Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + UnwindSafe);

    variants!(It = plan::Command: It::Plain { source: _, dest: _, bytes: _ } | It::Region { source: _, dest: _, extent: _, source_pitches: _, dest_pitches: _ });
    traits!(plan::Command: Clone + Copy + Debug + RefUnwindSafe + Send + Sync + UnwindSafe);

    call!((a: plan::Block, b: &plan::RegionLimits) -> plan::Commands = plan::Commands::new(a, b));
    call!((a: &plan::Commands) -> u64 = plan::Commands::total(a));
    traits!(plan::Commands: Clone + Debug + Iterator + RefUnwindSafe + Send + Sync + UnwindSafe);

    literal!(plan::RegionLimits { width: u32, row_pitch: u32, span: u32, start: [u64; 2] });
    const _: plan::RegionLimits = plan::RegionLimits::COMPUTE;
    const _: plan::RegionLimits = plan::RegionLimits::NONE;
    call!((a: [u64; 2]) -> plan::RegionLimits = plan::RegionLimits::compute_engine(a));
    call!((a: [u64; 2]) -> plan::RegionLimits = plan::RegionLimits::copy_engine(a));
    traits!(plan::RegionLimits: Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + UnwindSafe);

    fields!(plan::Costs { busy_wait_us: f64, spare_compute_us: f64, relay_us: f64, ordinary_run_us: f64, staging_us: f64, ordinary_gb_per_s: f64, staging_gb_per_s: f64 });
    call!((a: &plan::Costs) -> bool = plan::Costs::is_valid(a));
    traits!(plan::Costs: Clone + Debug + Deserialize<'static> + PartialEq + RefUnwindSafe + Send + Serialize + Sync + UnwindSafe);

    literal!(plan::Curve { start_us: [f64; 8], gb_per_s: [f64; 8], per_command_us: f64 });
    call!((a: &plan::Curve, b: u64, c: u64, d: u64) -> f64 = plan::Curve::time(a, b, c, d));
    traits!(plan::Curve: Clone + Copy + Debug + Deserialize<'static> + PartialEq + RefUnwindSafe + Send + Serialize + Sync + UnwindSafe);

    variants!(It = plan::Link: It::Within | It::FromPackedHost | It::FromStridedHost | It::ToPackedHost | It::ToStridedHost | It::PackedPeer | It::StridedPeer);
    const _: [plan::Link; 7] = plan::Link::ALL;
    call!((a: plan::Link) -> bool = plan::Link::is_peer(a));
    traits!(plan::Link: Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + UnwindSafe);

    literal!(plan::LinkCosts { compute: plan::Curve, copy: plan::Curve, kernel: plan::Curve });
    traits!(plan::LinkCosts: Clone + Copy + Debug + Deserialize<'static> + PartialEq + RefUnwindSafe + Send + Serialize + Sync + UnwindSafe);
    const _: [u64; 8] = plan::WIDTHS;

    variants!(It = plan::Family: It::Alchemist | It::Battlemage | It::Max | It::Other | _);
    call!((a: plan::Family) -> plan::Costs = plan::Family::default_costs(a));
    call!((a: u32, b: u32) -> plan::Family = plan::Family::of(a, b));
    call!((a: plan::Family, b: Engine, c: [u64; 2]) -> plan::RegionLimits = plan::Family::region_limits(a, b, c));
    traits!(plan::Family: Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + UnwindSafe);

    literal!(plan::Entry { offset: [u64; 2], row_pitch: [u64; 2], slice_pitch: [u64; 2], extent: [u64; 3], first_group: u32, groups: u16, unit_shift: u16 });
    traits!(plan::Entry: Clone + Copy + Debug + Default + RefUnwindSafe + Send + Sync + UnwindSafe);
    const _: usize = plan::INLINE_ENTRIES;

    call!((a: &plan::Plan, b: [u64; 2], c: u32) -> plan::Launch = plan::Launch::new(a, b, c));
    call!((a: &plan::Launch) -> Option<([plan::Entry; 4], u32)> = plan::Launch::inline(a));
    call!((a: &plan::Launch) -> usize = plan::Launch::table_capacity(a));
    call!((a: &plan::Launch) -> _ = plan::Launch::table(a));
    traits!(plan::Launch: Clone + Debug + RefUnwindSafe + Send + Sync + UnwindSafe);
    call!((a: &plan::Plan, b: [u64; 2]) -> Option<u64> = plan::find_overlap(a, b));

    fields!(plan::Decision { way: Way, engine: Engine, strategy: plan::Strategy, reason: plan::Reason, fallback: Option<Fallback>, estimate_us: f64 });
    call!((a: Engine, b: plan::Strategy) -> plan::Decision = plan::Decision::forced(a, b));
    traits!(plan::Decision: Clone + Copy + Debug + PartialEq + RefUnwindSafe + Send + Sync + UnwindSafe);

    variants!(It = plan::Reason: It::Forced | It::Empty | It::Cheapest | It::SparesCompute | It::ComputeBusy | It::FollowsCompute | It::SavesExchange | _);
    call!((a: plan::Reason) -> &'static str = plan::Reason::text(a));
    traits!(plan::Reason: Clone + Copy + Debug + Deserialize<'static> + Eq + PartialEq + RefUnwindSafe + Send + Serialize + Sync + UnwindSafe);

    fields!(plan::Situation { shape: plan::Shape, link: plan::Link, region_commands: [u64; 2], ordinary: bool, compute_busy: bool, follows_compute: bool, engines: [bool; 2], kernel: bool, relay: bool, forced_strategy: Option<plan::Strategy>, forced_engine: Option<Engine> });
    call!((a: plan::Shape, b: plan::Link) -> plan::Situation = plan::Situation::new(a, b));
    traits!(plan::Situation: Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + UnwindSafe);
    call!((a: &plan::Costs, b: &plan::Situation, c: Option<&plan::Situation>) -> plan::Decision = plan::decide(a, b, c));
    call!((a: &plan::Situation, b: bool) -> bool = plan::hands_back(a, b));

    literal!(plan::Facts { shape: plan::Shape, forced: Option<plan::Strategy>, driver_memory: bool, kernel: bool, host_link: bool, bytewise_regions: bool });
    traits!(plan::Facts: Clone + Copy + Debug + RefUnwindSafe + Send + Sync + UnwindSafe);
    call!((a: plan::Facts) -> plan::Strategy = plan::choose(a));
    call!((a: plan::Shape) -> bool = plan::worth_relaying(a));

    literal!(plan::Box3 { min: [u64; 3], max: [u64; 3] });
    call!((a: [u64; 3], b: [u64; 3]) -> plan::Box3 = plan::Box3::at(a, b));
    call!((a: [u64; 3]) -> plan::Box3 = plan::Box3::sized(a));
    call!((a: &plan::Box3) -> [u64; 3] = plan::Box3::extents(a));
    traits!(plan::Box3: Clone + Copy + Debug + Default + Deserialize<'static> + Display + Eq + Hash + PartialEq + RefUnwindSafe + Send + Serialize + Sync + UnwindSafe);

    variants!(It = plan::Layout: It::Strided(_) | It::Linearized(_));
    traits!(plan::Layout: Clone + Copy + Debug + Deserialize<'static> + Eq + Hash + PartialEq + RefUnwindSafe + Send + Serialize + Sync + UnwindSafe);
    const _: usize = plan::MAX_BOXES;

    call!((a: &plan::Plan) -> plan::Request = plan::Plan::request(a));
    call!((a: &plan::Plan) -> plan::Shape = plan::Plan::shape(a));
    call!((a: &plan::Plan) -> Range<u64> = plan::Plan::source_span(a));
    call!((a: &plan::Plan) -> Range<u64> = plan::Plan::dest_span(a));
    call!((a: &plan::Plan) -> _ = plan::Plan::blocks(a));
    traits!(plan::Plan: Clone + Debug + RefUnwindSafe + Send + Sync + UnwindSafe);

    literal!(plan::Request { source_layout: plan::Layout, dest_layout: plan::Layout, boxes: &[plan::Box3], element_size: u64 });
    call!((a: &plan::Request) -> std::result::Result<plan::Plan, plan::RequestError> = plan::Request::check(a));
    traits!(plan::Request: Clone + Copy + Debug + RefUnwindSafe + Send + Sync + UnwindSafe);

    variants!(It = plan::RequestError: It::ZeroElementSize | It::TooManyBoxes(_) | It::InvertedBox { index: _, area: _ } | It::InvertedAllocation { side: _, allocation: _ } | It::OutsideAllocation { index: _, area: _, side: _, allocation: _ } | It::Overflow(_) | _);
    traits!(plan::RequestError: Clone + Debug + Display + Eq + PartialEq + RefUnwindSafe + Send + Sync + UnwindSafe + std::error::Error);

    variants!(It = plan::Part: It::Whole | It::Pack | It::Unpack | It::Nothing);
    traits!(plan::Part: Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + UnwindSafe);

    literal!(plan::Step { on_peer: bool, part: plan::Part });
    traits!(plan::Step: Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + UnwindSafe);
    call!((a: &plan::Decision, b: bool, c: bool) -> &'static [plan::Step] = plan::schedule(a, b, c));

    literal!(plan::Append { command: Option<u8>, waits: plan::Waits, signal: Option<plan::Signal> });
    traits!(plan::Append::<u8>: Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + UnwindSafe);

    literal!(plan::Rules { in_order: bool, timed: bool, waits: usize, guarded: bool });
    traits!(plan::Rules: Clone + Copy + Debug + RefUnwindSafe + Send + Sync + UnwindSafe);

    variants!(It = plan::Signal: It::Gate | It::First | It::Last | It::End);
    traits!(plan::Signal: Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + UnwindSafe);

    variants!(It = plan::Waits: It::Nothing | It::All | It::Gate);
    traits!(plan::Waits: Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + UnwindSafe);

    call!((a: &Config) -> Result<Backend> = Backend::new(a));
    call!((a: &Config, b: &[NativeDevice]) -> Result<Backend> = unsafe { Backend::adopt(a, b) });
    call!((a: &Backend) -> usize = Backend::device_count(a));
    call!((a: &Backend, b: usize) -> Result<&DeviceInfo> = Backend::device_info(a, b));
    call!((a: &Backend, b: usize) -> Result<NativeDevice> = Backend::native_device(a, b));
    call!((a: &Backend, b: usize, c: usize) -> Result<bool> = Backend::are_peers(a, b, c));
    call!((a: &Backend, b: usize, c: usize) -> Result<Option<&str>> = Backend::why_not_peers(a, b, c));
    call!((a: &Backend, b: usize) -> Result<Option<&str>> = Backend::why_no_kernel(a, b));
    call!((a: &Backend, b: usize) -> Result<()> = Backend::check_device(a, b));
    call!((a: &Backend) -> Vec<Finding> = Backend::findings(a));
    call!((a: &Backend, b: usize) -> Result<(&plan::Costs, &str)> = Backend::costs(a, b));
    call!((a: &Backend) -> Result<()> = Backend::check_errors(a));
    call!((a: &Backend) -> Result<Vec<PendingRequest>> = Backend::pending_requests(a));
    call!((a: &Backend) -> Counters = Backend::counters(a));
    call!((a: &Backend, b: usize) -> Result<Lane> = Backend::lane(a, b));
    call!((a: &Backend, b: usize, c: ze_context_handle_t) -> Result<Lane> = unsafe { Backend::lane_in_context(a, b, c) });
    call!((a: &Backend, b: usize, c: usize, d: usize) -> Result<*mut c_void> = Backend::alloc_device(a, b, c, d));
    call!((a: &Backend, b: usize, c: usize) -> Result<*mut c_void> = Backend::alloc_host(a, b, c));
    call!((a: &Backend, b: *mut c_void) -> Result<()> = unsafe { Backend::free(a, b) });
    call!((a: &Backend, b: usize, c: usize) -> Result<Buffer> = Backend::device_buffer(a, b, c));
    call!((a: &Backend, b: usize) -> Result<Buffer> = Backend::host_buffer(a, b));
    traits!(Backend: Clone + Debug + RefUnwindSafe + Send + Sync + UnwindSafe);

    call!((a: &Buffer) -> usize = Buffer::size(a));
    call!((a: &Buffer) -> *mut c_void = Buffer::pointer(a));
    call!((a: &mut Buffer) -> Result<&mut [u8]> = Buffer::bytes(a));
    traits!(Buffer: Debug + RefUnwindSafe + Send + Sync + UnwindSafe);

    fields!(Config { profiling: bool, event_pool_size: u32, settings: Option<Settings>, costs: Option<plan::Costs> });
    traits!(Config: Clone + Debug + Default + RefUnwindSafe + Send + Sync + UnwindSafe);

    const _: Flags = Flags::NONE;
    const _: Flags = Flags::COMPUTE_BUSY;
    traits!(Flags: Clone + Copy + Debug + Default + Eq + PartialEq + RefUnwindSafe + Send + Sync + UnwindSafe);

    call!((a: &Lane, b: &Buffer, c: &Buffer, d: &plan::Request, e: &[Event]) -> Result<Event> = Lane::copy(a, b, c, d, e));
    call!((a: &Lane, b: &Buffer, c: &Buffer, d: &plan::Request, e: &[Event], f: Flags) -> Result<Event> = Lane::copy_with(a, b, c, d, e, f));
    call!((a: &Lane, b: &RawCopy) -> Result<Event> = unsafe { Lane::copy_raw(a, b) });
    call!((a: &Lane, b: &RawCopy, c: Flags) -> Result<Event> = unsafe { Lane::copy_raw_with(a, b, c) });
    call!((a: &Lane, b: &RawCopy, c: Flags) -> Result<Option<Run>> = Lane::offer(a, b, c));
    traits!(Lane: Debug + RefUnwindSafe + Send + Sync + UnwindSafe);
    const _: usize = MAX_LANES;
    const _: usize = MAX_WAITS;

    literal!(NativeDevice { device: ze_device_handle_t, context: ze_context_handle_t });
    traits!(NativeDevice: Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + UnwindSafe);

    literal!(RawCopy { source: *const c_void, dest: *mut c_void, request: plan::Request, after: &[Event], after_native: &[ze_event_handle_t] });
    traits!(RawCopy: Clone + Copy + Debug + RefUnwindSafe + UnwindSafe);

    literal!(Run { source: *const c_void, dest: *mut c_void, bytes: usize });
    traits!(Run: Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + UnwindSafe);
    call!(() -> Option<String> = loader_version());

    fields!(Counters { requests: [[u64; 4]; 5], bytes: [[u64; 4]; 5], fallbacks: [u64; 4], commands: u64, runs: u64, peak_events: u64, engines: [u64; 2], relayed: u64, staged: u64, handed_back: u64, sizes: [u64; 8], submit_ns: u64, pending_ns: u64, device_ns: u64 });
    traits!(Counters: Clone + Debug + Default + Display + Eq + PartialEq + RefUnwindSafe + Send + Sync + UnwindSafe);

    call!((a: &Error) -> ErrorKind = Error::kind(a));
    call!((a: &Error) -> bool = Error::commands_may_run(a));
    traits!(Error: Clone + Debug + Display + RefUnwindSafe + Send + Sync + UnwindSafe + std::error::Error);

    variants!(It = ErrorKind: It::InvalidArgument | It::InvalidRequest | It::InvalidSetting | It::NoLoader | It::NoDriver | It::NoDevice | It::NoPermission | It::OutOfMemory | It::NoPeerAccess | It::DeviceLost | It::Driver | It::Timeout | It::Limit | It::Unavailable | It::Forked | It::TornDown | It::Internal | _);
    traits!(ErrorKind: Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + UnwindSafe);

    variants!(It = BackendChoice: It::Auto | It::Off | It::Require);
    traits!(BackendChoice: Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + UnwindSafe);

    variants!(It = PeerPolicy: It::Check | It::Off | It::Force);
    traits!(PeerPolicy: Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + UnwindSafe);

    fields!(Settings { strategy: Option<plan::Strategy>, engine: Engine, force_engine: bool, backend: BackendChoice, trace: Option<PathBuf>, tuning: Tuning, peers: PeerPolicy, check: bool, stats: bool, log: log::LevelFilter, timeout: Duration, loader: std::ffi::OsString, sysroot: PathBuf });
    call!((a: &Settings) -> Option<Engine> = Settings::forced_engine(a));
    call!((a: &mut Settings, b: Option<Engine>) = Settings::set_engine(a, b));
    call!(() -> Result<Settings> = Settings::from_env());
    traits!(Settings: Clone + Debug + Default + Eq + PartialEq + RefUnwindSafe + Send + Sync + UnwindSafe);

    variants!(It = Tuning: It::ConfigFolder | It::Path(_) | It::Off);
    traits!(Tuning: Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + UnwindSafe);

    variants!(It = Direction: It::HostToDevice | It::DeviceToHost | It::WithinDevice | It::BetweenDevices | It::HostToHost);
    const _: [Direction; 5] = Direction::ALL;
    call!((a: Direction) -> &'static str = Direction::name(a));
    traits!(Direction: Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + UnwindSafe);

    variants!(It = Engine: It::Compute | It::Copy);
    const _: [Engine; 2] = Engine::ALL;
    const_call!((a: Engine) -> &'static str = Engine::name(a));
    traits!(Engine: Clone + Copy + Debug + Deserialize<'static> + Eq + PartialEq + RefUnwindSafe + Send + Serialize + Sync + UnwindSafe);

    variants!(It = Fallback: It::OrdinaryMemory | It::NoKernel | It::NoTableMemory | It::DriverLimit);
    const _: [Fallback; 4] = Fallback::ALL;
    call!((a: Fallback) -> &'static str = Fallback::reason(a));
    traits!(Fallback: Clone + Copy + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + UnwindSafe);

    fields!(Summary { direction: Direction, shape: plan::Shape, strategy: plan::Strategy, engine: Engine, way: Way });
    traits!(Summary: Clone + Copy + Debug + Display + Eq + PartialEq + RefUnwindSafe + Send + Sync + UnwindSafe);

    variants!(It = Way: It::Direct | It::Relayed | It::Staged | It::Handed | _);
    traits!(Way: Clone + Copy + Debug + Deserialize<'static> + Eq + PartialEq + RefUnwindSafe + Send + Serialize + Sync + UnwindSafe);

    fields!(DeviceInfo { name: String, uuid: [u8; 16], vendor_id: u32, device_id: u32, driver: u32, driver_version: u32, api_version: u32, integrated: bool, tiles: u32, memory_bytes: u64, max_allocation_bytes: u64, max_group_size: u32, compute_engines: u32, copy_engines: u32, in_order_lists: bool, full_driver_version: Option<String>, pci_address: Option<String> });
    traits!(DeviceInfo: Clone + Debug + RefUnwindSafe + Send + Sync + UnwindSafe);

    call!((a: &Event) -> Result<bool> = Event::is_complete(a));
    call!((a: &Event, b: Duration) -> Result<()> = Event::wait(a, b));
    call!((a: &Event) -> Result<Option<Duration>> = Event::device_time(a));
    call!((a: &Event) -> ze_event_handle_t = Event::native(a));
    traits!(Event: Clone + Debug + RefUnwindSafe + Send + Sync + UnwindSafe);
    const _: usize = MAX_EVENTS;

    fields!(PendingRequest { device: usize, device_name: String, summary: Summary, age: Duration });
    traits!(PendingRequest: Clone + Debug + Display + RefUnwindSafe + Send + Sync + UnwindSafe);

    fields!(Finding { is_fault: bool, text: String });
    traits!(Finding: Clone + Debug + Eq + PartialEq + RefUnwindSafe + Send + Sync + UnwindSafe);
    const _: &str = machine::RESIZE_THE_BAR;

    literal!(machine::PcieLink { gigatransfers: f64, width: u32 });
    traits!(machine::PcieLink: Clone + Copy + Debug + PartialEq + RefUnwindSafe + Send + Sync + UnwindSafe);

    call!((a: &Path) -> Vec<machine::Card> = machine::Card::all(a));
    call!((a: &Path, b: &str) -> machine::Card = machine::Card::at(a, b));
    call!((a: &machine::Card) -> String = machine::Card::address(a));
    call!((a: &machine::Card) -> Option<String> = machine::Card::kernel_driver(a));
    call!((a: &machine::Card) -> Option<u32> = machine::Card::numa_node(a));
    call!((a: &machine::Card) -> Option<u64> = machine::Card::window_bytes(a));
    call!((a: &machine::Card) -> Option<[machine::PcieLink; 2]> = machine::Card::links(a));
    call!((a: &machine::Card) -> Option<(ErrorKind, String)> = machine::Card::obstacle(a));
    traits!(machine::Card: Clone + Debug + RefUnwindSafe + Send + Sync + UnwindSafe);
    call!((a: &std::ffi::OsStr) -> Result<()> = unsafe { open_loader(a) });

    fields!(tuning::Table { name: String, gpu: String, driver: u32, costs: plan::Costs });
    call!((a: &DeviceInfo, b: plan::Costs) -> tuning::Table = tuning::Table::new(a, b));
    call!((a: &tuning::Table, b: &DeviceInfo) -> bool = tuning::Table::is_for(a, b));
    traits!(tuning::Table: Clone + Debug + Deserialize<'static> + PartialEq + RefUnwindSafe + Send + Serialize + Sync + UnwindSafe);
    call!((a: &Tuning, b: &DeviceInfo) -> Option<PathBuf> = tuning::path_for(a, b));
    call!((a: &Path) -> Result<Vec<tuning::Table>> = tuning::read(a));
    call!((a: Vec<tuning::Table>) -> String = tuning::to_text(a));
}

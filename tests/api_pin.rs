//! The Rust API that the user docs show. This file stops compiling if a release would break a program that follows them.

use celerity_ze::*;
use std::ffi::c_void;
use std::time::Duration;

/// A function takes these arguments and gives this result. Nothing is run.
macro_rules! call {
    (($($name:ident: $type:ty),*) -> $result:ty = $call:expr) => {
        let _ = |$($name: $type),*| { let _: $result = $call; };
    };
}

#[test]
#[rustfmt::skip]
fn the_documented_names_keep_their_types() {
    assert_eq!((MAX_BOXES, MAX_EVENTS, MAX_LANES, MAX_WAITS), (1 << 20, 1 << 18, 4096, 4096));

    call!(() -> Result<Backend> = Backend::new(&Config::default()));
    call!((a: &Backend, device: usize, size: usize) -> Result<Buffer> = a.device_buffer(device, size));
    call!((a: &Backend, size: usize) -> Result<Buffer> = a.host_buffer(size));
    call!((a: &Backend, device: usize) -> Result<Lane> = a.lane(device));
    call!((a: &mut Buffer) -> Result<&mut [u8]> = a.bytes());
    call!((a: &Buffer) -> *mut c_void = a.pointer());

    call!((min: [u64; 3], extents: [u64; 3]) -> [Box3; 2] = [Box3::at(min, extents), Box3::sized(extents)]);
    call!((area: Box3, offset: u64, boxes: &[Box3], element_size: u64) -> Request =
        Request { source_layout: Layout::Strided(area), dest_layout: Layout::Linearized(offset), boxes, element_size });

    call!((a: &Lane, b: &Buffer, c: &Request, after: &[Event]) -> Result<Event> = a.copy(b, b, c, after));
    call!((a: &Lane, b: &Buffer, c: &Request) -> Result<Event> = a.copy_with(b, b, c, &[], Flags::COMPUTE_BUSY));
    call!((a: &Event, timeout: Duration) -> Result<()> = a.wait(timeout));
    call!((a: &Error) -> bool = a.commands_may_run());
}

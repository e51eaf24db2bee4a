//! The set-up that most tests share.

use celerity_ze::{Backend, Box3, Buffer, Config, Error, ErrorKind, Event, Lane, Layout, Request, Result};
use std::fmt::Debug;
use std::time::{Duration, Instant};

/// Long enough that only a hang reaches it.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The emulator's single-driver profiles.
pub const PROFILES: (&str, &[&str]) = ("ZE_EMULATOR_PROFILE", &["arc-a770", "arc-b580", "max-1550", "old-driver"]);

/// One profile with in-order lists and one without.
pub const LIST_KINDS: (&str, &[&str]) = ("ZE_EMULATOR_PROFILE", &["arc-a770", "old-driver"]);

/// The kernel where it can run, and native calls.
pub const KERNEL_AND_NATIVE: (&str, &[&str]) = ("CZE_STRATEGY", &["auto", "region"]);

/// A backend, with a lane on each device.
pub struct Fixture {
    /// By device.
    pub lanes: Vec<Lane>,
    /// Every GPU.
    pub backend: Backend,
}

impl Default for Fixture {
    fn default() -> Self {
        Self::with(|_| {})
    }
}

impl Fixture {
    /// With changes to the default configuration.
    pub fn with(change: impl FnOnce(&mut Config)) -> Self {
        let mut config = Config::default();
        change(&mut config);
        let backend = Backend::new(&config).unwrap();
        Self { lanes: (0..backend.device_count()).map(|device| backend.lane(device).unwrap()).collect(), backend }
    }

    /// A pinned buffer with these bytes.
    pub fn host(&self, bytes: &[u8]) -> Buffer {
        let mut buffer = self.backend.host_buffer(bytes.len()).unwrap();
        buffer.bytes().unwrap().copy_from_slice(bytes);
        buffer
    }

    /// A device buffer with these bytes.
    pub fn device(&self, device: usize, bytes: &[u8]) -> Buffer {
        let buffer = self.backend.device_buffer(device, bytes.len()).unwrap();
        self.copy_all(device, &self.host(bytes), &buffer, &[]).unwrap().wait(PATIENCE).unwrap();
        buffer
    }

    /// The bytes of a buffer on this device.
    pub fn read(&self, device: usize, buffer: &Buffer) -> Vec<u8> {
        let mut host = self.backend.host_buffer(buffer.size()).unwrap();
        self.copy_all(device, buffer, &host, &[]).unwrap().wait(PATIENCE).unwrap();
        host.bytes().unwrap().to_vec()
    }

    /// Submits a contiguous copy of all of `source`.
    pub fn copy_all(&self, lane: usize, source: &Buffer, dest: &Buffer, after: &[Event]) -> Result<Event> {
        self.lanes[lane].copy(source, dest, &packed(&[Box3::sized([1, 1, source.size() as u64])]), after)
    }
}

/// Bytes, linearized on both sides.
pub fn packed(boxes: &[Box3]) -> Request<'_> {
    Request { source_layout: Layout::Linearized(0), dest_layout: Layout::Linearized(0), boxes, element_size: 1 }
}

/// Bytes, from and to the same places in allocations of these extents.
pub fn in_place(extents: [u64; 3], boxes: &[Box3]) -> Request<'_> {
    let layout = Layout::Strided(Box3::sized(extents));
    Request { source_layout: layout, dest_layout: layout, boxes, element_size: 1 }
}

/// The first `count` even columns of a [`GRID`].
pub fn columns(count: u64) -> Vec<Box3> {
    (0..count).map(|column| Box3::at([0, 0, 2 * column], [1, GRID[1], 1])).collect()
}

/// The extents of a small allocation of bytes.
pub const GRID: [u64; 3] = [1, 4, 32];
/// Its size.
pub const GRID_BYTES: usize = 128;

/// Asserts that the text holds every one of the parts.
#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text:?}");
    }
}

/// Asserts that the result is an error of this kind, whose message holds the parts.
#[track_caller]
pub fn assert_error<T: Debug>(result: Result<T>, kind: ErrorKind, parts: &[&str]) -> Error {
    let error = result.expect_err("it should have failed");
    assert_eq!(error.kind(), kind, "{error}");
    assert_mentions(&error.to_string(), parts);
    error
}

/// Polls until there is an answer.
#[track_caller]
pub fn eventually<T>(mut poll: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(answer) = poll() {
            return answer;
        }
        assert!(start.elapsed() < PATIENCE, "it never happened");
        std::thread::yield_now();
    }
}

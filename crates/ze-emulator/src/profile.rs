//! The hardware and drivers that can be imitated.

use level_zero_sys::*;

const COMPUTE: u32 = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE | ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY;
const COPY: u32 = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY;

#[derive(Clone, Copy, Debug)]
pub struct Profile {
    pub key: &'static str,
    pub name: &'static str,
    pub device_type: u32,
    pub device_id: u32,
    pub ip_version: u32,
    pub integrated: bool,
    pub fp64: bool,
    pub tiles: usize,
    /// Per tile.
    pub memory: u64,
    pub max_allocation: u64,
    pub ticks_per_second: u64,
    pub tick_bits: u32,
    /// Flags and number of queues.
    pub groups: &'static [(u32, u32)],
    /// The bytes of a row that one blit gets right.
    pub blit_width: usize,
    /// The most blits that fit the buffer of one command.
    pub most_blits: usize,
    /// Whether blits move pixels of up to 16 bytes, and not single bytes.
    pub blits_pixels: bool,
    /// Whether region copies on the compute engine reach only the first 4 GiB of an allocation.
    pub stateful_regions: bool,
    /// Whether the host can no longer signal an event that an in-order list has signalled.
    pub converts_events: bool,
    /// The driver's.
    pub build: u32,
    /// An old driver accepts the in-order flag and ignores it.
    pub old_driver: bool,
}

pub const ARC_A770: Profile = Profile {
    key: "arc-a770",
    name: "Intel(R) Arc(TM) A770 Graphics (emulated)",
    device_type: ZE_DEVICE_TYPE_GPU,
    device_id: 0x56a0,
    ip_version: 0x030d_c008,
    integrated: false,
    fp64: false,
    tiles: 1,
    memory: 16 << 30,
    max_allocation: (4 << 30) - 8192,
    ticks_per_second: 1_000_000_000 / 52,
    tick_bits: 32,
    groups: &[(COMPUTE, 1), (COPY, 1)],
    blit_width: 16 << 10,
    most_blits: 8300,
    blits_pixels: true,
    stateful_regions: true,
    converts_events: false,
    build: 35000,
    old_driver: false,
};

const ARC_B580: Profile = Profile {
    key: "arc-b580",
    name: "Intel(R) Arc(TM) B580 Graphics (emulated)",
    device_id: 0xe20b,
    ip_version: 0x0500_4000,
    fp64: true,
    memory: 12 << 30,
    max_allocation: 11 << 30,
    tick_bits: 64,
    blit_width: usize::MAX,
    most_blits: 4000,
    blits_pixels: false,
    stateful_regions: false,
    converts_events: true,
    ..ARC_A770
};

const MAX_1550: Profile = Profile {
    key: "max-1550",
    name: "Intel(R) Data Center GPU Max 1550 (emulated)",
    device_id: 0x0bd5,
    ip_version: 0x030f_0007,
    fp64: true,
    tiles: 2,
    memory: 64 << 30,
    max_allocation: 60 << 30,
    ticks_per_second: 1_000_000_000 / 80,
    groups: &[(COMPUTE, 1), (COPY, 1), (COPY, 7)],
    blit_width: usize::MAX,
    most_blits: 4000,
    blits_pixels: false,
    stateful_regions: false,
    converts_events: true,
    ..ARC_A770
};

const OLD_DRIVER: Profile = Profile { key: "old-driver", build: 24595, old_driver: true, ..ARC_A770 };
const A770_ON_24_13: Profile = Profile { key: "arc-a770-24.13", build: 29138, ..ARC_A770 };
const A770_ON_26_01: Profile = Profile { key: "arc-a770-26.01", build: 36711, ..ARC_A770 };

pub const INTEGRATED: Profile = Profile {
    name: "Intel(R) Iris(R) Xe Graphics (emulated)",
    device_id: 0x9a49,
    ip_version: 0x0300_0000,
    integrated: true,
    groups: &[(COMPUTE, 1)],
    ..ARC_A770
};

pub const NPU: Profile =
    Profile { name: "Intel(R) AI Boost (emulated)", device_type: ZE_DEVICE_TYPE_VPU, device_id: 0x7d1d, ..INTEGRATED };

/// A GPU that the library does not know, with the faults of both Arcs.
const UNKNOWN: Profile = Profile {
    key: "unknown",
    name: "Intel(R) Graphics (emulated)",
    device_id: 0xfff0,
    converts_events: true,
    ..A770_ON_26_01
};

pub const PROFILES: [Profile; 7] = [ARC_A770, ARC_B580, MAX_1550, OLD_DRIVER, A770_ON_24_13, A770_ON_26_01, UNKNOWN];

impl Profile {
    pub fn api_version(&self) -> u32 {
        api_version(1, if self.is_24_13_or_older() { 3 } else { 10 })
    }

    /// These tell no version string, and have no code of their own for an address that they do not know.
    pub fn is_24_13_or_older(&self) -> bool {
        self.build <= A770_ON_24_13.build
    }

    /// Intel's is always 1.3 and the build.
    pub fn driver_version(&self) -> u32 {
        driver_version(1, 3, self.build)
    }

    /// The version that people quote, which only newer drivers tell.
    pub fn version_string(&self) -> String {
        format!("1.{}.{}", self.api_version() & 0xffff, self.build)
    }

    /// Whether copies on the compute engine take an allocation's size modulo 4 GiB.
    pub fn wraps_allocation_sizes(&self) -> bool {
        self.stateful_regions && self.build < 29735
    }

    /// Whether a kernel that signals a counter-based event leaves its writes in the L3 cache.
    pub fn leaves_writes_in_cache(&self) -> bool {
        self.stateful_regions && self.build >= 36711
    }
}

//! The faults that can be switched on.

use std::collections::BTreeMap;

/// What a claimed peer link really does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PeerFault {
    OneWay,
    Refuse,
    Silent,
    GarbleOneWay,
    GarblePush,
    GarbleLarge,
    GarbleKernel,
    GarbleHuge,
    Lose,
    Hang,
    /// The import succeeds, and the submission is refused.
    Unmappable,
    Compressed,
}

/// How a lost device shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// Appends and queries fail.
    Loud,
    /// Only `zeDeviceGetStatus` tells.
    Silent,
    /// That, and appends fail as if memory had run out, as Intel's do on i915.
    Reset,
}

/// The words for a method's engine, strategy and direction. The directions go by which sides are on the host.
pub const METHOD_WORDS: [&[&str]; 3] =
    [&["compute", "copy"], &["plain", "region", "kernel"], &["within", "to-host", "from-host", "host-to-host"]];

#[derive(Debug, Default)]
pub struct Faults {
    /// Device numbers whose commands do not start.
    pub stalled: Vec<usize>,
    /// Likewise, for their compute engines alone.
    pub busy: Vec<usize>,
    /// And for their copy engines alone.
    pub copies_busy: Vec<usize>,
    /// Survives `clear`.
    pub lost: BTreeMap<usize, Loss>,
    /// Commands left until the device that runs the next one is lost, silently.
    pub lose_after: Option<u64>,
    pub peer: Option<PeerFault>,
    /// The engine, strategy and direction of each method that gives wrong bytes.
    pub garbled: Vec<[&'static str; 3]>,
    /// The next timestamp, and the step to the one after.
    pub clock: Option<(u64, u64)>,
    pub block_appends: bool,
    pub newest_first: bool,
    pub late_host_writes: bool,
    pub host_short_cuts: bool,
    pub garble_ordinary: bool,
    pub broken_kernels: bool,
    pub no_compiler: bool,
    pub wrong_version: bool,
    pub no_host_memory: bool,
    pub no_device_memory: bool,
    pub no_host_imports: bool,
    pub copy_group_first: bool,
    pub imported_host: bool,
    /// The driver that fails to list its devices.
    pub broken_driver: Option<usize>,
}

impl Faults {
    pub fn garbles(&self, is_blitter: bool, strategy: &str, [from_host, to_host]: [bool; 2]) -> bool {
        let direction = METHOD_WORDS[2][2 * usize::from(from_host) + usize::from(to_host)];
        self.garbled.iter().any(|method| *method == [METHOD_WORDS[0][usize::from(is_blitter)], strategy, direction])
    }
}

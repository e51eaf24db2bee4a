//! The kinds of GPU that differ in what their driver gets right, and in what copies cost.

use super::RegionLimits;
use crate::base::words::Engine;

const INTEL: u32 = 0x8086;

/// A kind of GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Family {
    /// Arc A-series, and every Intel GPU that is not named here: it has the tightest limits.
    Alchemist,
    /// Arc B-series.
    Battlemage,
    /// Data Center GPU Max.
    Max,
    /// Not Intel's.
    Other,
}

impl Family {
    /// By PCI vendor and device.
    pub fn of(vendor_id: u32, device_id: u32) -> Self {
        match (vendor_id, device_id) {
            (INTEL, 0xe200..=0xe2ff) => Self::Battlemage,
            (INTEL, 0x0bd0..=0x0bdb | 0x0b69 | 0x0b6e) => Self::Max,
            (INTEL, _) => Self::Alchemist,
            _ => Self::Other,
        }
    }

    /// The alignment that a kernel's load or store of 16 bytes needs.
    pub(crate) fn vector_alignment(self) -> u64 {
        if self == Self::Other { 16 } else { 4 }
    }

    /// What a region copy may be asked to do. `depths` are as for [`RegionLimits::compute_engine`].
    pub(crate) fn region_limits(self, engine: Engine, depths: [u64; 2]) -> RegionLimits {
        match (self, engine) {
            (Self::Alchemist, Engine::Compute) => RegionLimits::compute_engine(depths),
            (Self::Alchemist, Engine::Copy) => RegionLimits::copy_engine(depths),
            (Self::Battlemage | Self::Max, Engine::Copy) => {
                let limits = RegionLimits::copy_engine(depths);
                RegionLimits { width: limits.row_pitch, ..limits }
            }
            _ => RegionLimits::API,
        }
    }
}

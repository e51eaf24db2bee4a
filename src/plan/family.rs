//! The kinds of GPU that differ in what their driver gets right, and in what copies cost.

use super::RegionLimits;
use crate::base::words::Engine;

const INTEL: u32 = 0x8086;

/// A kind of GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Family {
    /// Arc A-series.
    Alchemist,
    /// Arc B-series.
    Battlemage,
    /// Data Center GPU Max.
    Max,
    /// An Intel GPU that shares the host's memory. It takes the precautions of an unknown one.
    Integrated,
    /// Any other Intel GPU. It takes every precaution of those that are named here.
    Unknown,
    /// Not Intel's, so none of the faults of Intel's driver apply.
    Other,
}

impl Family {
    /// By PCI vendor and device, which do not tell whether it is integrated.
    pub fn of(vendor_id: u32, device_id: u32) -> Self {
        match (vendor_id, device_id) {
            (INTEL, 0xe200..=0xe2ff) => Self::Battlemage,
            (INTEL, 0x0bd0..=0x0bdb | 0x0b69 | 0x0b6e) => Self::Max,
            (INTEL, 0x4f80..=0x4f88 | 0x5690..=0x56cf) => Self::Alchemist,
            (INTEL, _) => Self::Unknown,
            _ => Self::Other,
        }
    }

    /// The alignment that a kernel's load or store of 16 bytes needs.
    pub(crate) fn vector_alignment(self) -> u64 {
        if matches!(self, Self::Alchemist | Self::Battlemage | Self::Max) { 4 } else { 16 }
    }

    /// Whether it may have the faults that Alchemist has, and the later families have not.
    pub(crate) fn may_be_like_alchemist(self) -> bool {
        matches!(self, Self::Alchemist | Self::Integrated | Self::Unknown)
    }

    /// What a region copy may be asked to do. `depths` are as for [`RegionLimits::compute_engine`].
    pub(crate) fn region_limits(self, engine: Engine, depths: [u64; 2]) -> RegionLimits {
        match (self, engine) {
            (_, Engine::Compute) if self.may_be_like_alchemist() => RegionLimits::compute_engine(depths),
            (_, Engine::Copy) if self.may_be_like_alchemist() => RegionLimits::copy_engine(depths),
            (Self::Battlemage | Self::Max, Engine::Copy) => {
                let limits = RegionLimits::copy_engine(depths);
                RegionLimits { width: limits.row_pitch, ..limits }
            }
            _ => RegionLimits::API,
        }
    }
}

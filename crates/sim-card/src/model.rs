//! The cards that can be simulated.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Alchemist,
    Battlemage,
    PonteVecchio,
}

#[derive(Debug)]
pub struct Model {
    pub name: &'static str,
    pub family: Family,
    pub pci_id: u16,
    pub revision: u16,
    /// Only Battlemage and later report one.
    pub ip_version: [u16; 3],
    pub slices: u32,
    pub subslices: u32,
    pub eus_per_subslice: u32,
    pub render_engines: u16,
    /// The main copy engine, and the link engines after it.
    pub copy_engines: u16,
    pub address_bits: u32,
    pub memory: u64,
    pub register_bytes: usize,
}

pub const A770: Model = Model {
    name: "a770",
    family: Family::Alchemist,
    pci_id: 0x56a0,
    revision: 8,
    ip_version: [0; 3],
    slices: 8,
    subslices: 32,
    eus_per_subslice: 16,
    render_engines: 1,
    copy_engines: 1,
    address_bits: 48,
    memory: 16 << 30,
    register_bytes: 32,
};

pub const B580: Model = Model {
    name: "b580",
    family: Family::Battlemage,
    pci_id: 0xe20b,
    revision: 0,
    ip_version: [20, 1, 0],
    slices: 5,
    subslices: 20,
    eus_per_subslice: 8,
    memory: 12 << 30,
    register_bytes: 64,
    ..A770
};

pub const MAX: Model = Model {
    name: "pvc",
    family: Family::PonteVecchio,
    pci_id: 0x0bda,
    revision: 0x2f,
    subslices: 56,
    eus_per_subslice: 8,
    render_engines: 0,
    copy_engines: 9,
    address_bits: 57,
    memory: 48 << 30,
    register_bytes: 64,
    ..A770
};

pub const MODELS: [&Model; 3] = [&A770, &B580, &MAX];

/// The kernel's numbers for the classes of engine, the same in i915 and xe.
const RENDER_CLASS: u16 = 0;
const COPY_CLASS: u16 = 1;
const COMPUTE_CLASS: u16 = 4;

impl Model {
    /// Each engine's class and instance.
    pub fn engines(&self) -> impl Iterator<Item = (u16, u16)> {
        [(RENDER_CLASS, self.render_engines), (COPY_CLASS, self.copy_engines), (COMPUTE_CLASS, 1)]
            .into_iter()
            .flat_map(|(class, count)| (0..count).map(move |instance| (class, instance)))
    }
}

/// An engine, as far as counts and holds tell them apart. The render engine counts as compute.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Engine {
    Compute,
    Copy(u16),
}

impl Engine {
    pub fn of(class: u16, instance: u16) -> Self {
        if class == COPY_CLASS { Self::Copy(instance) } else { Self::Compute }
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Compute => write!(formatter, "compute"),
            Self::Copy(instance) => write!(formatter, "copy{instance}"),
        }
    }
}

//! What a caller asks for, and the checks that make all later arithmetic safe.

use crate::base::error::{Error, ErrorKind};
use serde::{Deserialize, Serialize};
use std::fmt;

/// The most boxes that one request may hold.
pub const MAX_BOXES: usize = 1 << 20;

/// No object is larger than this, and two such offsets add without overflow.
const MAX_OFFSET: u64 = i64::MAX as u64;

/// A half-open box, in elements. Dimension 2 is the fastest.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Box3 {
    /// The first element.
    pub min: [u64; 3],
    /// One past the last element.
    pub max: [u64; 3],
}

impl Box3 {
    /// The box of the given extents that starts at `min`.
    pub fn at(min: [u64; 3], extents: [u64; 3]) -> Self {
        Self { min, max: std::array::from_fn(|d| min[d].saturating_add(extents[d])) }
    }

    /// The box of the given extents that starts at the origin.
    pub fn sized(extents: [u64; 3]) -> Self {
        Self { min: [0; 3], max: extents }
    }

    /// The length in each dimension; zero where the box is inverted.
    pub fn extents(&self) -> [u64; 3] {
        std::array::from_fn(|d| self.max[d].saturating_sub(self.min[d]))
    }

    fn is_inverted(&self) -> bool {
        (0..3).any(|d| self.min[d] > self.max[d])
    }

    pub(super) fn is_empty(&self) -> bool {
        (0..3).any(|d| self.min[d] == self.max[d])
    }

    fn contains(&self, inner: &Self) -> bool {
        (0..3).all(|d| self.min[d] <= inner.min[d] && inner.max[d] <= self.max[d])
    }

    fn bytes(&self, element_size: u64) -> Option<u64> {
        self.extents().into_iter().try_fold(element_size, u64::checked_mul).filter(|&bytes| bytes <= MAX_OFFSET)
    }
}

impl fmt::Display for Box3 {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?} to {:?}", self.min, self.max)
    }
}

/// How one side of a copy holds the boxes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Layout {
    /// The memory holds this box, row-major. Each copied box sits at its coordinates.
    Strided(Box3),
    /// The boxes lie densely, in the order given, from this many bytes after the base pointer.
    Linearized(u64),
}

/// The geometry of one copy.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// How the source holds the boxes.
    pub source_layout: Layout,
    /// How the destination holds the boxes.
    pub dest_layout: Layout,
    /// What to copy. Empty boxes are skipped, wherever they lie.
    pub boxes: &'a [Box3],
    /// Bytes per element.
    pub element_size: u64,
}

/// Why a request was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum RequestError {
    #[error("the element size is 0")]
    ZeroElementSize,
    #[error("the request has {0} boxes, and the limit is {MAX_BOXES}; split it")]
    TooManyBoxes(usize),
    #[error("box {index} ({area}) is inverted: its min exceeds its max")]
    InvertedBox { index: usize, area: Box3 },
    #[error("the {side} allocation ({allocation}) is inverted: its min exceeds its max")]
    InvertedAllocation { side: &'static str, allocation: Box3 },
    #[error("box {index} ({area}) lies outside the {side} allocation ({allocation})")]
    OutsideAllocation { index: usize, area: Box3, side: &'static str, allocation: Box3 },
    #[error("{0} overflows: it must be below 2^63 bytes")]
    Overflow(&'static str),
}

impl From<RequestError> for Error {
    fn from(error: RequestError) -> Self {
        let kind =
            if matches!(error, RequestError::TooManyBoxes(_)) { ErrorKind::Limit } else { ErrorKind::InvalidRequest };
        Self::new(kind, error.to_string())
    }
}

impl Request<'_> {
    /// The size of the boxes, if the request is valid.
    pub(super) fn checked_bytes(&self) -> Result<u64, RequestError> {
        if self.element_size == 0 {
            return Err(RequestError::ZeroElementSize);
        }
        if self.boxes.len() > MAX_BOXES {
            return Err(RequestError::TooManyBoxes(self.boxes.len()));
        }
        let mut total = 0u64;
        for (index, &area) in self.boxes.iter().enumerate() {
            if area.is_inverted() {
                return Err(RequestError::InvertedBox { index, area });
            }
            if !area.is_empty() {
                let sum = area.bytes(self.element_size).map(|bytes| total + bytes);
                total = sum.filter(|&sum| sum <= MAX_OFFSET).ok_or(RequestError::Overflow("the size of the boxes"))?;
            }
        }
        self.check_side("source", self.source_layout, total)?;
        self.check_side("destination", self.dest_layout, total)?;
        Ok(total)
    }

    fn check_side(&self, side: &'static str, layout: Layout, total: u64) -> Result<(), RequestError> {
        match layout {
            Layout::Linearized(offset) if offset > MAX_OFFSET - total => {
                Err(RequestError::Overflow("a linearized offset plus the size of the boxes"))
            }
            Layout::Linearized(_) => Ok(()),
            Layout::Strided(allocation) if allocation.is_inverted() => {
                Err(RequestError::InvertedAllocation { side, allocation })
            }
            Layout::Strided(allocation) => {
                if !allocation.is_empty() && allocation.bytes(self.element_size).is_none() {
                    return Err(RequestError::Overflow("the size of a strided allocation"));
                }
                match self.boxes.iter().position(|area| !area.is_empty() && !allocation.contains(area)) {
                    Some(index) => {
                        Err(RequestError::OutsideAllocation { index, area: self.boxes[index], side, allocation })
                    }
                    None => Ok(()),
                }
            }
        }
    }
}

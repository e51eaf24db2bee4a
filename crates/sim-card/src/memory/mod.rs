//! Buffer objects, and the address spaces through which engines reach them.

mod object;
mod space;

pub use object::{Object, Placement, Pool};
pub use space::AddressSpace;

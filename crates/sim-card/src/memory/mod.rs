//! Buffer objects, and the address spaces through which engines reach them.

mod cache;
mod object;
mod space;

pub use cache::{Cache, Caches};
pub use object::{Object, Placement, Pool};
pub use space::AddressSpace;

//! A device's lists, a timeline of steps with their events, and how each step comes to its end.

mod device;
mod entry;
mod event;
mod event_pool;
mod gpu;
mod lists;
mod state;
mod timeline;
mod waiting;

pub(crate) use device::Device;
pub(crate) use entry::{Entry, Held, Marker};
pub use event::Event;
pub use event_pool::MAX_EVENTS;
pub(crate) use event_pool::{EventPool, MAX_GROWTH};
pub use gpu::DeviceInfo;
pub(crate) use gpu::Gpu;
pub(crate) use lists::{ListId, Lists};
pub(crate) use state::State;
pub(crate) use timeline::{Observer, Timeline};
pub use waiting::PendingRequest;

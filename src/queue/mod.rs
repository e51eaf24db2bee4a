//! A device's lists, a timeline of steps with their events, and how each step comes to its end.

mod device;
mod event_pool;
mod gpu;
mod lists;
mod observer;
mod progress;
mod roster;
mod state;
mod timeline;
mod waiting;

pub(crate) use device::Device;
pub use event_pool::MAX_EVENTS;
pub(crate) use event_pool::{EventPool, MAX_GROWTH};
pub use gpu::DeviceInfo;
pub(crate) use gpu::Gpu;
pub(crate) use lists::Lists;
pub(crate) use observer::{Observer, Watch};
pub(crate) use roster::Roster;
pub(crate) use state::State;
pub use timeline::Event;
pub(crate) use timeline::{Entry, Held, ListId, Marker, Timeline};
pub use waiting::PendingRequest;

//! A device's lists, a lane's timeline and events, and how each request comes to its end.

mod device;
mod event;
mod event_pool;
mod gpu;
mod lists;
mod pool;
mod record;
mod timeline;
mod waiting;

pub(crate) use device::Device;
pub use event::Event;
pub use event_pool::MAX_EVENTS;
pub(crate) use event_pool::{EventPool, MAX_GROWTH, Mark};
pub use gpu::DeviceInfo;
pub(crate) use gpu::Gpu;
pub(crate) use lists::{ListId, Lists};
pub(crate) use record::{Held, Help, Record};
pub(crate) use timeline::{Observer, Timeline};
pub use waiting::PendingRequest;

use std::sync::atomic;

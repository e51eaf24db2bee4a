//! A device's pinned buffers, which all lanes share.

use crate::base::error::Result;
use crate::base::lock;
use crate::base::pool::{Lease, Pool};
use crate::queue::Device;
use crate::ze;
use std::sync::Mutex;

/// The sizes that buffers come in.
pub(super) const SIZES: [u64; 4] = [32 << 10, 128 << 10, 512 << 10, 2 << 20];

#[derive(Debug, Default)]
pub(crate) struct Depot {
    /// By size. A buffer comes back when the steps that use it have ended.
    buffers: [Mutex<Pool<ze::Allocation>>; SIZES.len()],
}

impl Depot {
    /// A buffer of at least this size, which is at most the largest.
    pub(super) fn take(&self, device: &Device, bytes: u64) -> Result<Lease<ze::Allocation>> {
        let class = SIZES.partition_point(|&size| size < bytes);
        lock(&self.buffers[class]).take_or_grow(|_| {
            let memory = ze::Allocation::host(&device.context, SIZES[class] as usize, 4096);
            Ok(vec![
                memory.map_err(|failure| device.blame(failure).during("there is no pinned memory to copy through"))?,
            ])
        })
    }
}

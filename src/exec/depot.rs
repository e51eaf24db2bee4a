//! A device's pinned buffers, and its latest downloads into them. All lanes share both.

use crate::base::error::Result;
use crate::base::pool::{Lease, Pool};
use crate::base::{lock, poll_lock, try_lock};
use crate::queue::{Device, Event, State};
use crate::ze;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

/// The sizes that buffers come in.
pub(super) const SIZES: [u64; 4] = [32 << 10, 128 << 10, 512 << 10, 2 << 20];

/// Copies that share a source keep within a few pieces of each other, since the same link paces them.
const KEPT_DOWNLOADS: usize = 16;

/// Another thread has mostly appended its download within this time, which is less than a sleep would take.
const APPEND_TIME: Duration = Duration::from_micros(30);

/// Which bytes a piece holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct PieceId {
    pub share_id: u64,
    pub index: usize,
    /// These of its request, so that a caller's slip with the id is less likely to give wrong bytes.
    pub first_address: u64,
    pub bytes: u64,
}

/// A piece in a buffer, with the step that puts it there or takes it out.
#[derive(Clone, Debug)]
pub(super) struct Piece {
    pub buffer: Lease<ze::Allocation>,
    pub event: Event,
}

type Download = (PieceId, Piece);

#[derive(Debug, Default)]
pub(crate) struct Depot {
    downloads: [Mutex<Option<Download>>; KEPT_DOWNLOADS],
    /// By size. A buffer comes back when the steps that use it have ended.
    buffers: [Mutex<Pool<ze::Allocation>>; SIZES.len()],
}

impl Depot {
    /// The place for this piece's download, which is empty unless that can be shared. Whoever fills it keeps the others waiting.
    pub(super) fn download(&self, id: PieceId) -> MutexGuard<'_, Option<Download>> {
        // The factor keeps the pieces of consecutive requests apart.
        let index = ((id.share_id as usize % KEPT_DOWNLOADS) * 5 + id.index) % KEPT_DOWNLOADS;
        let mut place = poll_lock(&self.downloads[index], APPEND_TIME).unwrap_or_else(|| lock(&self.downloads[index]));
        place.take_if(|(kept, piece)| *kept != id || !matches!(piece.event.state(), State::Pending | State::Done));
        place
    }

    /// A buffer of at least this size, which is at most the largest, for a request with this share id.
    pub(super) fn take(&self, device: &Device, bytes: u64, share_id: u64) -> Result<Lease<ze::Allocation>> {
        let class = SIZES.partition_point(|&size| size < bytes);
        let mut buffers = lock(&self.buffers[class]);
        if let Some(buffer) = buffers.take() {
            return Ok(buffer);
        }
        // Pinning memory is slow, and another request's download is seldom wanted again once its uploads have ended.
        for mut place in self.downloads.iter().filter_map(try_lock) {
            place.take_if(|(kept, piece)| kept.share_id != share_id && piece.buffer.is_only());
        }
        buffers.take_or_grow(|_| {
            let memory = ze::Allocation::host(&device.context, SIZES[class] as usize, 4096);
            Ok(vec![
                memory.map_err(|failure| device.blame(failure).during("there is no pinned memory to copy through"))?,
            ])
        })
    }
}

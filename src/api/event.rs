//! What callers can ask of an event.

use crate::base::error::{Error, ErrorKind, Result, refuse_in_forked_child};
use crate::queue::Event;
use std::time::Duration;

impl Event {
    /// Whether the request is done and its bytes are visible. It never waits. `true` and an error are both final.
    ///
    /// A request on a lost device gives an error, and so does one that waits for such a request. Nobody can tell whether
    /// an engine of a lost device still runs, so the error may say that its [commands may run](Error::commands_may_run).
    pub fn is_complete(&self) -> Result<bool> {
        refuse_in_forked_child()?;
        self.poll()
    }

    /// Waits until the request is done. The error for an expired wait names the request, which goes on.
    pub fn wait(&self, timeout: Duration) -> Result<()> {
        refuse_in_forked_child()?;
        self.wait_for(timeout)
    }

    /// The time on the device from the start of the request's first command to the end of its last. For a request of
    /// several steps, it is the sum of their times. `None` unless the backend profiles.
    pub fn device_time(&self) -> Result<Option<Duration>> {
        if !self.timeline().observer.profiling {
            return Ok(None);
        }
        if !self.is_complete()? {
            return Err(Error::new(ErrorKind::Unavailable, "the copy has no device time until it is complete"));
        }
        self.0.status.device_ns().map(Duration::from_nanos).map(Some)
    }
}

//! Events: a snapshot of a stream, taken when one is recorded.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use ocannl_debug_sys::abi::*;

use super::Result;
use super::capture::Position;
use super::queue::JobId;
use super::state::{Cpu, State};
use super::stream::Stream;
use super::work::Work;

pub struct Event {
    pub context: CUcontext,
    pub timed: bool,
    pub snapshot: Snapshot,
}

#[derive(Clone)]
pub enum Snapshot {
    /// Never recorded. It counts as complete.
    Empty,
    Recorded {
        job: JobId,
        time: Option<Arc<OnceLock<Instant>>>,
    },
    Captured(Position),
}

impl State {
    pub fn event(&mut self, handle: CUevent) -> Result<&Event> {
        let context = self
            .events
            .get(&handle)
            .ok_or(Status::INVALID_HANDLE)?
            .context;
        self.healthy(context)?;
        Ok(&self.events[&handle])
    }

    pub fn set_snapshot(&mut self, handle: CUevent, snapshot: Snapshot) {
        if let Some(event) = self.events.get_mut(&handle) {
            event.snapshot = snapshot;
        }
    }

    /// The job that the event stands for, outside any capture.
    pub fn event_job(&mut self, handle: CUevent) -> Result<Option<JobId>> {
        match self.event(handle)?.snapshot.clone() {
            Snapshot::Empty => Ok(None),
            Snapshot::Recorded { job, .. } => Ok(Some(job)),
            Snapshot::Captured(Position { capture, .. }) if self.captures.is_active(capture) => {
                Err(self.captures.invalidate(capture, Status::CAPTURED_EVENT))
            }
            Snapshot::Captured(_) => Err(Status::INVALID_VALUE),
        }
    }
}

impl Cpu {
    /// Records the event in a stream that is not being captured.
    pub fn record(&mut self, handle: CUevent, stream: Stream) -> Result<JobId> {
        let time = self.event(handle)?.timed.then(Arc::default);
        let job = self.submit(
            stream,
            time.clone().map_or(Work::Nothing, Work::Stamp),
            None,
        );
        self.set_snapshot(handle, Snapshot::Recorded { job, time });
        Ok(job)
    }

    /// Makes a stream that is not being captured wait for the event.
    pub fn wait_event(&mut self, handle: CUevent, stream: Stream) -> Result<JobId> {
        let job = self.event_job(handle)?;
        Ok(self.submit(stream, Work::Nothing, job))
    }
}

//! Streams, and the two things that a call does with one: add work, or wait for it.
//!
//! A stream is a plain value. Its pending work is in the queue and its capture with the captures,
//! so default streams need no storage and a destroyed stream's work simply goes on.

use std::collections::BTreeMap;

use ocannl_debug_sys::abi::*;

use super::Result;
use super::graph::Operation;
use super::queue::JobId;
use super::state::{Cpu, ThreadId};
use super::work::Work;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stream {
    pub handle: CUstream,
    pub context: CUcontext,
    pub device: CUdevice,
    /// Whose it is, for a per-thread default stream.
    pub thread: Option<ThreadId>,
    /// Whether it is ordered with the legacy stream.
    pub blocking: bool,
    pub priority: i32,
}

/// The tuning hints that were set on a stream or a kernel node, by `CUlaunchAttributeID`.
pub type Attributes = BTreeMap<u32, [u64; 8]>;

impl Stream {
    pub fn is_legacy(self) -> bool {
        self.handle == CUstream::LEGACY
    }

    /// Whether new work in this stream waits for the work so far in `other`.
    pub fn follows(self, other: Self) -> bool {
        let implicitly = self.blocking && other.blocking && (self.is_legacy() || other.is_legacy());
        self == other || (self.context == other.context && implicitly)
    }
}

impl Cpu {
    /// The stream that `handle` means in this call, if its context can be used.
    pub fn stream(&mut self, handle: CUstream) -> Result<Stream> {
        let handle = self.function.default_stream().resolve(handle);
        if handle == CUstream::LEGACY || handle == CUstream::PER_THREAD {
            let context = self.current()?;
            return Ok(Stream {
                handle,
                context,
                device: self.contexts[&context].device,
                thread: (handle == CUstream::PER_THREAD).then(ThreadId::current),
                blocking: true,
                priority: 0,
            });
        }
        self.usable()?;
        let stream = *self.streams.get(&handle).ok_or(Status::INVALID_HANDLE)?;
        self.healthy(stream.context).map(|_| stream)
    }

    /// Adds `work` to the stream, or to the graph that the stream is being captured into.
    pub fn enqueue(&mut self, stream: Stream, work: Work) -> Result {
        if self.is_capturing(stream)? {
            self.capture(stream, Operation::Work(work))
        } else {
            self.submit(stream, work, None);
            Ok(())
        }
    }

    /// Runs `work` in the stream and waits for it.
    pub fn complete(&mut self, stream: Stream, work: Work) -> Result {
        self.refuse_in_capture(stream)?;
        let job = self.submit(stream, work, None);
        self.wait_for(&[job]);
        self.report_fault(stream.context)
    }

    /// The unfinished jobs that a synchronization or query of the stream concerns.
    pub fn outstanding(&mut self, stream: Stream) -> Result<Vec<JobId>> {
        self.refuse_in_capture(stream)?;
        Ok(if stream.is_legacy() {
            self.queue.predecessors(stream).collect()
        } else {
            self.queue.last_job(stream).into_iter().collect()
        })
    }
}

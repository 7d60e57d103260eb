//! When each piece of work ran on its stream.
//!
//! A run that measured this has records of it. In any other, the span of the call stands in: that
//! is exact on the CPU backend, which runs work inside the call, and only the submission on a GPU.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::Event;
use crate::op::{Direction, EventId, GraphId, Op, StreamId, Subject};
use crate::store::catalog::Catalog;
use crate::store::record::{Body, Span, Task, ThreadId};

/// How many calls back a measurement can still be tied to its call.
const REMEMBERED: usize = 1 << 18;

/// Follows the work on streams through a pass.
#[derive(Default)]
pub struct Streams {
    /// Streams whose work goes into a graph and does not run, and events that lead to more of them.
    capturing: FxHashMap<StreamId, GraphId>,
    captured_events: FxHashMap<EventId, GraphId>,
    /// The time, thread and number of recent calls that submitted work.
    submitted: VecDeque<(u64, ThreadId, u64)>,
}

impl Streams {
    /// Whether work that is submitted to `stream` now only goes into a graph.
    pub fn is_capturing(&self, stream: StreamId) -> bool {
        self.capturing.contains_key(&stream)
    }

    /// The graph that it goes into then.
    #[cfg(feature = "cli")]
    pub fn capture_of(&self, stream: StreamId) -> Option<GraphId> {
        self.capturing.get(&stream).copied()
    }

    /// Follows `event`. Returns the span that it gives, with the number of its call if known.
    #[inline]
    pub fn apply(&mut self, event: &Event<'_>) -> Option<(Span, Option<u64>)> {
        if let Body::Ran(span) = event.body {
            let start = self
                .submitted
                .partition_point(|call| call.0 < span.work.submitted);
            let mut same_time = self
                .submitted
                .range(start..)
                .take_while(|call| call.0 == span.work.submitted);
            return Some((
                span,
                same_time
                    .find(|call| call.1 == span.work.thread)
                    .map(|call| call.2),
            ));
        }
        // A capture ends even when ending it fails.
        if let Some(&Op::EndCapture { graph, .. }) = event.op() {
            self.capturing.retain(|_, it| *it != graph);
            self.captured_events.retain(|_, it| *it != graph);
        }
        let op = event.done()?;
        match *op {
            Op::BeginCapture { stream, graph } => _ = self.capturing.insert(stream, graph),
            Op::RecordEvent { event, stream } => self
                .captured_events
                .extend(self.capturing.get(&stream).map(|&graph| (event, graph))),
            Op::WaitEvent { event, stream } => self.capturing.extend(
                self.captured_events
                    .get(&event)
                    .map(|&graph| (stream, graph)),
            ),
            _ => {}
        }
        let work = event
            .work()
            .filter(|work| !self.is_capturing(work.stream))?;
        if !event.catalog.timed {
            return Some((
                Span {
                    work,
                    start: event.time,
                    duration: event.duration?,
                },
                Some(event.id),
            ));
        }
        if self.submitted.len() == REMEMBERED {
            self.submitted.pop_front();
        }
        self.submitted
            .push_back((event.time, event.thread, event.id));
        None
    }
}

impl Catalog {
    /// Whether spans show only how long the host took to submit work.
    pub fn lacks_device_times(&self) -> bool {
        !self.timed && self.backend != "cpu"
    }

    /// What a stream's track is called.
    pub fn stream_title(&self, stream: StreamId) -> String {
        let suffix = if self.lacks_device_times() {
            " (submissions)"
        } else {
            ""
        };
        format!("stream {}{suffix}", Subject::Stream(stream).text(self))
    }

    /// What work of this kind is called.
    pub fn task_title(&self, task: Task) -> String {
        match task {
            Task::Kernel(kernel) => Subject::Kernel(kernel).text(self).to_string(),
            Task::Copy(direction) => format!("copy {}", direction_name(direction)),
            Task::Fill => "fill".into(),
            Task::Graph(graph) => graph.to_string(),
            Task::HostFunction => "host function".into(),
        }
    }
}

/// A direction in words.
pub fn direction_name(direction: Direction) -> &'static str {
    match direction {
        Direction::HostToDevice => "host to device",
        Direction::DeviceToHost => "device to host",
        Direction::DeviceToDevice => "device to device",
        Direction::HostToHost => "host to host",
    }
}

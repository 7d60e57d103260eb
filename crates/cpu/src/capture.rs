//! Stream capture: work becomes nodes of a graph, and what cannot be a node ends the capture.

use std::cell::Cell;

use ocannl_debug_sys::abi::*;
use rustc_hash::FxHashMap;

use super::graph::Operation;
use super::state::{State, ThreadId, fresh_id};
use super::stream::Stream;
use super::{Result, valid};

/// A `CUstreamCaptureMode`: whose calls are checked for being unsafe during a capture.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Global = 0,
    ThreadLocal = 1,
    Relaxed = 2,
}

impl Mode {
    pub fn from_c(mode: u32) -> Result<Self> {
        let modes = [Self::Global, Self::ThreadLocal, Self::Relaxed];
        modes
            .get(mode as usize)
            .copied()
            .ok_or(Status::INVALID_VALUE)
    }
}

thread_local! {
    pub static THREAD_MODE: Cell<Mode> = const { Cell::new(Mode::Global) };
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CaptureId(pub u64);

pub struct Capture {
    pub graph: CUgraph,
    pub invalidated: bool,
    /// Whether the graph is ours to destroy if the capture fails.
    owns_graph: bool,
    origin: Stream,
    mode: Mode,
    thread: ThreadId,
}

/// A point in a capture: the nodes that whatever comes next depends on.
#[derive(Clone)]
pub struct Position {
    pub capture: CaptureId,
    pub frontier: Vec<CUgraphNode>,
    /// Zeros for the program to read as the `CUgraphEdgeData` of those nodes.
    pub edge_data: Vec<u64>,
}

impl Position {
    pub fn extend(&mut self, nodes: &[CUgraphNode]) {
        for node in nodes {
            if !self.frontier.contains(node) {
                self.frontier.push(*node);
            }
        }
    }
}

#[derive(Default)]
pub struct Captures {
    pub active: FxHashMap<CaptureId, Capture>,
    /// The streams that take part in one.
    pub streams: FxHashMap<Stream, Position>,
}

impl Captures {
    pub fn is_active(&self, id: CaptureId) -> bool {
        self.active.contains_key(&id)
    }

    pub fn is_filling(&self, graph: CUgraph) -> bool {
        self.active.values().any(|capture| capture.graph == graph)
    }

    /// Spoils the capture, and passes on `status`.
    pub fn invalidate(&mut self, id: CaptureId, status: Status) -> Status {
        if let Some(capture) = self.active.get_mut(&id) {
            capture.invalidated = true;
        }
        status
    }

    /// The capture that a use of `stream` would implicitly become a part of.
    pub fn implicit(&self, stream: Stream) -> Option<CaptureId> {
        let mut members = self.streams.iter().filter(|_| stream.is_legacy());
        members
            .find(|(member, _)| stream.follows(**member))
            .map(|(_, position)| position.capture)
    }

    /// Spoils every capture that `forbids` the call being made, and fails if there was one.
    fn refuse_if(&mut self, forbids: impl Fn(&Capture) -> bool) -> Result {
        let mut result = Ok(());
        for capture in self.active.values_mut().filter(|capture| forbids(capture)) {
            capture.invalidated = true;
            result = Err(Status::STREAM_CAPTURE_UNSUPPORTED);
        }
        result
    }

    /// For calls such as `cuMemAlloc`, whose effect a graph would not repeat.
    pub fn check_unsafe_call(&mut self) -> Result {
        let (thread, mode) = (ThreadId::current(), THREAD_MODE.get());
        self.refuse_if(|capture| match (mode, capture.mode) {
            (Mode::Relaxed, _) | (_, Mode::Relaxed) => false,
            (Mode::Global, Mode::Global) => true,
            _ => capture.thread == thread,
        })
    }

    /// Another thread's capture counts only in global mode, so that tests that share a context
    /// do not fail by the luck of their timing.
    pub fn check_context_synchronization(&mut self, context: CUcontext) -> Result {
        let thread = ThreadId::current();
        self.refuse_if(|capture| {
            capture.origin.context == context
                && (capture.thread == thread || capture.mode == Mode::Global)
        })
    }
}

impl State {
    /// Whether work for `stream` is to be captured. Fails if the stream can take no work.
    pub fn is_capturing(&mut self, stream: Stream) -> Result<bool> {
        if let Some(id) = self.captures.implicit(stream) {
            return Err(self
                .captures
                .invalidate(id, Status::STREAM_CAPTURE_IMPLICIT));
        }
        match self.captures.streams.get(&stream) {
            Some(position) if self.captures.active[&position.capture].invalidated => {
                Err(Status::STREAM_CAPTURE_INVALIDATED)
            }
            position => Ok(position.is_some()),
        }
    }

    /// For what a graph cannot hold, such as a wait by the host.
    pub fn refuse_in_capture(&mut self, stream: Stream) -> Result {
        if self.is_capturing(stream)? {
            return Err(self.spoil_capture(stream, Status::STREAM_CAPTURE_UNSUPPORTED));
        }
        Ok(())
    }

    /// Spoils the capture that `stream` is in, and passes on `status`.
    pub fn spoil_capture(&mut self, stream: Stream, status: Status) -> Status {
        self.captures
            .invalidate(self.captures.streams[&stream].capture, status)
    }

    /// Adds a node for a stream that is being captured.
    pub fn capture(&mut self, stream: Stream, operation: Operation) -> Result {
        let position = self
            .captures
            .streams
            .get_mut(&stream)
            .ok_or(Status::ILLEGAL_STATE)?;
        let graph = self.captures.active[&position.capture].graph;
        position.frontier = vec![self.graphs.add_node(graph, &position.frontier, operation)?];
        Ok(())
    }

    /// Begins a capture into a new graph, or after some nodes of an existing one.
    pub fn begin_capture(
        &mut self,
        origin: Stream,
        mode: Mode,
        into: Option<(CUgraph, &[CUgraphNode])>,
    ) -> Result {
        if origin.is_legacy() {
            return Err(Status::STREAM_CAPTURE_UNSUPPORTED);
        } else if self.captures.streams.contains_key(&origin) {
            return Err(Status::ILLEGAL_STATE);
        }
        let (graph, frontier) = into.unwrap_or_else(|| (self.graphs.create(), &[]));
        self.graphs.get(graph)?.check_dependencies(frontier)?;
        valid(!self.captures.is_filling(graph))?;
        let id = CaptureId(fresh_id());
        let capture = Capture {
            graph,
            invalidated: false,
            owns_graph: into.is_none(),
            origin,
            mode,
            thread: ThreadId::current(),
        };
        self.captures.active.insert(id, capture);
        self.captures.streams.insert(
            origin,
            Position {
                capture: id,
                frontier: frontier.to_vec(),
                edge_data: Vec::new(),
            },
        );
        Ok(())
    }

    /// Makes `stream` wait for a point in an active capture, which it joins if it is in none.
    pub fn join_capture(&mut self, stream: Stream, point: Position) -> Result {
        if stream.is_legacy() {
            return Err(self
                .captures
                .invalidate(point.capture, Status::STREAM_CAPTURE_IMPLICIT));
        }
        let position = self
            .captures
            .streams
            .entry(stream)
            .or_insert_with(|| point.clone());
        if position.capture != point.capture {
            self.captures
                .invalidate(point.capture, Status::STREAM_CAPTURE_MERGE);
            return Err(self.spoil_capture(stream, Status::STREAM_CAPTURE_MERGE));
        }
        position.extend(&point.frontier);
        Ok(())
    }

    pub fn end_capture(&mut self, stream: Stream) -> Result<CUgraph> {
        let position = self
            .captures
            .streams
            .get(&stream)
            .ok_or(Status::ILLEGAL_STATE)?;
        let id = position.capture;
        let capture = &self.captures.active[&id];
        if capture.origin != stream {
            return Err(self
                .captures
                .invalidate(id, Status::STREAM_CAPTURE_UNMATCHED));
        } else if capture.mode != Mode::Relaxed && capture.thread != ThreadId::current() {
            return Err(self
                .captures
                .invalidate(id, Status::STREAM_CAPTURE_WRONG_THREAD));
        }
        let joined = self.graphs.get(capture.graph)?.ancestry(&position.frontier);
        let members = self
            .captures
            .streams
            .values()
            .filter(|member| member.capture == id);
        let result = if capture.invalidated {
            Err(Status::STREAM_CAPTURE_INVALIDATED)
        } else if members
            .flat_map(|member| &member.frontier)
            .any(|node| !joined.contains(node))
        {
            Err(Status::STREAM_CAPTURE_UNJOINED)
        } else {
            Ok(capture.graph)
        };
        self.close_capture(id, result.is_ok());
        result
    }

    /// Lets go of streams that are being destroyed.
    pub fn abandon_captures(&mut self, destroyed: impl Fn(Stream) -> bool) {
        let begun = self
            .captures
            .active
            .iter()
            .filter(|(_, capture)| destroyed(capture.origin));
        for id in begun.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.close_capture(id, false);
        }
    }

    fn close_capture(&mut self, id: CaptureId, succeeded: bool) {
        self.captures
            .streams
            .retain(|_, member| member.capture != id);
        if let Some(capture) = self.captures.active.remove(&id)
            && capture.owns_graph
            && !succeeded
        {
            self.graphs.destroy(capture.graph);
        }
    }
}

//! `hazards`: a buffer used on two streams with nothing to order them.
//!
//! Each use is compared with the buffer's earlier ones that the host has not seen finish. On `cpu`
//! the uses are the bytes that work really touches (`touched`). On `cuda`, and between the
//! branches of a capture, they are worked out from the call (`certain`). The host's own uses are
//! left to `pinned`.

mod certain;
mod history;
#[cfg(feature = "executor")]
mod pinned;
mod report;
mod touched;

use std::sync::Arc;

use ocannl_debug_core::config::Check;
use ocannl_debug_layer::call_site::site;
use ocannl_debug_layer::driver::{Call, CallObserver, Proceed, model};
use ocannl_debug_layer::work::{self, Cause, Graphs, StreamPosition};
use ocannl_debug_trace::op::{BufferId, GraphId, Op, Place, StreamId};
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;

use super::findings::words;
use super::{Draft, Setup, not_checked, scope};
use history::{Extent, Hazard, History, Kind, NewWork};
use report::{describe, report};

/// After one of these, streams may be ordered in ways that we cannot follow.
const OPAQUE: [&str; 6] = [
    "cuStreamWaitValue",
    "cuStreamBatchMemOp",
    "cuWaitExternalSemaphores",
    "cuGraphAddEvent",
    "cuStreamUpdateCaptureDependencies",
    "cuIpcOpenEventHandle",
];

pub fn install(setup: &mut Setup) {
    let hazards = Arc::new(Hazards {
        on_cpu: setup.on_cpu,
        is_on_for_all: scope::covers_all(Check::Hazards, setup.settings),
        state: Mutex::default(),
    });
    setup.observe_calls(hazards.clone());
    setup.observe_executions(hazards);
    #[cfg(feature = "executor")]
    pinned::install(setup);
}

struct Hazards {
    on_cpu: fn() -> bool,
    is_on_for_all: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    streams: History,
    /// The streams of a capture become the branches of its graph, with an order of their own.
    captures: FxHashMap<GraphId, History>,
    is_lost: bool,
}

impl State {
    fn history(&mut self, capture: Option<GraphId>) -> &mut History {
        match capture {
            Some(graph) => self
                .captures
                .entry(graph)
                .or_insert_with(History::of_capture),
            None => &mut self.streams,
        }
    }
}

impl Hazards {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    fn covers(&self, cause: &Cause) -> bool {
        self.is_on_for_all || scope::covers_call(Check::Hazards, cause)
    }

    /// Enters the uses that one piece of work makes, and reports their hazards.
    fn enter(
        &self,
        capture: Option<GraphId>,
        cause: &Arc<Cause>,
        position: &StreamPosition,
        uses: impl FnOnce(&mut NewWork<'_>),
    ) {
        let mut state = self.state();
        if state.is_lost {
            return;
        }
        let mut entry = NewWork {
            history: state.history(capture),
            cause,
            position,
            synchronizes: false,
            hazards: Vec::new(),
        };
        uses(&mut entry);
        let hazards = entry.hazards;
        drop(state);
        let is_wanted = |hazard: &&Hazard| {
            self.covers(&hazard.earlier.cause) || self.covers(&hazard.later.cause)
        };
        hazards
            .iter()
            .filter(is_wanted)
            .for_each(|hazard| report(hazard, capture));
    }

    fn work(&self, call: &Call<'_>, stream: StreamId, proceed: Proceed<'_>) {
        let (cause, capture) = (Cause::of(call), call.captured_in);
        let branch = capture.and_then(|_| self.state().history(capture).submit(call, stream));
        let Some(position) = branch.as_ref().or(cause.position.as_ref()) else {
            return;
        };
        let is_predicted = capture.is_some() || !(self.on_cpu)();
        if !proceed().status.is_success() {
            return;
        }
        let whole = |buffer, kind| {
            let add = |entry: &mut NewWork<'_>| entry.add(buffer, kind, Extent::Whole, None);
            self.enter(capture, &cause, position, add)
        };
        match call.op {
            Op::Alloc(new) => whole(new.buffer, Kind::Allocate),
            Op::Free {
                place: Place::Buffer { buffer, .. },
                ..
            } => whole(buffer, Kind::Free),
            Op::HostFunction { .. } => {}
            Op::Launch(_) | Op::Library(_) | Op::LaunchGraph { .. } if !self.covers(&cause) => {}
            Op::LaunchGraph { graph, .. } if is_predicted => match Graphs::work(graph) {
                Some(work) => self.enter(capture, &cause, position, |entry| {
                    work.iter()
                        .for_each(|node| certain::uses(Some(node), entry));
                }),
                None => not_checked("`hazards` in a launch of a graph", Graphs::UNKNOWN),
            },
            _ if is_predicted => self.enter(capture, &cause, position, |entry| {
                certain::uses(None, entry)
            }),
            _ => {}
        }
    }

    /// A plain free waits for the device, unless the memory is a pool's.
    fn free_now(&self, call: &Call<'_>, buffer: BufferId) {
        let is_pooled = model()
            .buffers
            .get(buffer)
            .is_some_and(|buffer| buffer.new.stream.is_some());
        let mut state = self.state();
        let pending = state
            .streams
            .forget(buffer)
            .filter(|_| is_pooled && !state.is_lost);
        drop(state);
        if let Some(pending) = pending.filter(|it| self.covers(&it.cause)) {
            let message = format!(
                "{} is freed while {} may still use it",
                words::buffer(buffer),
                words::stream(pending.ticket.stream)
            );
            Draft::new("hazards", site(pending.cause.stack), message)
                .note(describe(&pending))
                .help(format!("{} does not wait for memory from a pool; synchronize first, or free it in the stream", call.name))
                .called_from(call.stack)
                .report();
        }
    }
}

impl CallObserver for Hazards {
    fn observe(&self, call: &Call<'_>, proceed: Proceed<'_>) {
        let is_work = work::is_work(call) && !matches!(call.op, Op::Stream { .. });
        let stream = call.op.stream();
        if let Some(stream) = stream.filter(|&stream| is_work && stream != StreamId::UNKNOWN) {
            return self.work(call, stream, proceed);
        }
        if !proceed().status.is_success() {
            return;
        }
        let name = call.function.name();
        let is_opaque = match call.op {
            Op::Free {
                place: Place::Buffer { buffer, .. },
                ..
            } => return self.free_now(call, buffer),
            Op::EndCapture { graph, .. } => return drop(self.state().captures.remove(&graph)),
            Op::Plain | Op::Stream { .. } | Op::CreateEvent { .. } => {
                OPAQUE.iter().any(|opaque| name.starts_with(opaque))
            }
            // With a flag, a capture makes a node of it, which records the event at each launch.
            Op::RecordEvent { .. } => {
                stream == Some(StreamId::UNKNOWN)
                    || (call.captured_in.is_some() && name == "cuEventRecordWithFlags")
            }
            _ => false,
        };
        let mut state = self.state();
        state.history(call.captured_in).note(call);
        if let Op::CloseContext { last: true, .. } | Op::UnloadModule { .. } = call.op {
            state.streams.tidy();
        }
        if is_opaque && !std::mem::replace(&mut state.is_lost, true) {
            not_checked(
                format!("`hazards` from {} on", call.name),
                "it may order streams in a way that cannot be followed",
            );
        }
    }
}

//! `hazards`: a buffer used on two streams with nothing to order them.
//!
//! Each use is compared with the buffer's earlier ones that the host has not seen finish. On `cpu`
//! the uses are the bytes that work really touches, when it runs. On `cuda`, and between the
//! branches of a capture, they are worked out from the call (`certain`).

mod certain;
mod history;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use super::findings::words;
use super::graphs::{EDITED, Graphs};
use super::shadow::{ByteSet, each_range};
use super::{Draft, Setup, Severity, not_checked};
use crate::driver::order::Position;
use crate::driver::{Call, Observer, Proceed, model};
use crate::observers::site;
use crate::op::{BufferId, GraphId, Op, Place, StreamId};
use crate::probe::{Cause, Inspector, Probe, Run};
use crate::ptx::{self, AccessKind, Order, Outcome, Scope, Site, Space};
use history::{Extent, Hazard, History, Kind, Ranges, Use};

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
        graphs: setup.graphs(),
        state: Mutex::default(),
    });
    setup.observe(hazards.clone());
    setup.inspect(hazards);
}

struct Hazards {
    on_cpu: fn() -> bool,
    graphs: Arc<Graphs>,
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
            Some(graph) => self.captures.entry(graph).or_default(),
            None => &mut self.streams,
        }
    }
}

impl Hazards {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Enters the uses that one piece of work makes, and reports their hazards.
    fn enter(
        &self,
        capture: Option<GraphId>,
        position: &Position,
        uses: impl FnOnce(&mut dyn FnMut(BufferId, Use)),
    ) {
        let mut found = Vec::new();
        let mut state = self.state();
        if !state.is_lost {
            let history = state.history(capture);
            uses(&mut |buffer, new| found.extend(history.enter(buffer, new, position)));
        }
        drop(state);
        found.iter().for_each(|hazard| report(hazard, capture));
    }

    fn work(&self, call: &Call<'_>, stream: StreamId, proceed: Proceed<'_>) {
        let (cause, capture) = (Cause::of(call), call.captured_in);
        let position = cause
            .position
            .get_or_init(|| self.state().history(capture).order.submit(call, stream));
        if !proceed().status.is_success() {
            return;
        }
        let is_predicted = capture.is_some() || !(self.on_cpu)();
        let whole = |kind| Use::new(kind, Extent::Whole, position, &cause, None);
        match call.op {
            Op::Alloc(new) => self.enter(capture, position, |enter| {
                enter(new.buffer, whole(Kind::Allocate))
            }),
            Op::Free {
                place: Place::Buffer { buffer, .. },
                ..
            } => {
                self.enter(capture, position, |enter| enter(buffer, whole(Kind::Free)));
            }
            // The function may tell the program that the work before it is done.
            Op::HostFunction { .. } if capture.is_none() => {
                self.state().streams.order.finish_before(position)
            }
            Op::LaunchGraph { graph, .. } if is_predicted => match self.graphs.work(graph) {
                Some(work) => self.enter(capture, position, |enter| {
                    work.iter()
                        .for_each(|node| certain::uses(&cause, Some(node), position, enter));
                }),
                None => not_checked("`hazards` in a launch of a graph", EDITED),
            },
            _ if is_predicted => self.enter(capture, position, |enter| {
                certain::uses(&cause, None, position, enter)
            }),
            _ => {}
        }
        if let Op::Copy(_) = call.op {
            self.state().history(capture).order.note(call);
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
        if let Some(pending) = pending {
            let message = format!(
                "{} is freed while {} may still use it",
                words::buffer(buffer),
                words::stream(pending.ticket.stream)
            );
            Draft::new("hazards", site(pending.cause.stack), message)
                .note(describe(&pending))
                .help(format!("{} does not wait for memory from a pool; synchronize first, or free it in the stream", call.function.name()))
                .called_from(call.stack)
                .report();
        }
    }
}

impl Observer for Hazards {
    fn observe(&self, call: &Call<'_>, proceed: Proceed<'_>) {
        let is_work = matches!(
            call.op,
            Op::Launch(_)
                | Op::LaunchGraph { .. }
                | Op::Copy(_)
                | Op::Fill(_)
                | Op::Alloc(_)
                | Op::Free { .. }
                | Op::HostFunction { .. }
        );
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
        state.history(call.captured_in).order.note(call);
        if let Op::CloseContext { last: true, .. } | Op::UnloadModule { .. } = call.op {
            state.streams.tidy();
        }
        if is_opaque && !std::mem::replace(&mut state.is_lost, true) {
            not_checked(
                format!("`hazards` from {name} on"),
                "it may order streams in a way that cannot be followed",
            );
        }
    }
}

impl Inspector for Hazards {
    fn attach<'a>(&'a self, run: &'a Run<'a>) -> Option<Box<dyn Probe + 'a>> {
        let cause = run.submitted.filter(|_| run.is_real())?;
        let position = cause.position.get()?;
        Some(Box::new(Footprint {
            check: self,
            run,
            cause,
            position,
            touched: Default::default(),
            has_fenced: false,
        }))
    }

    fn moved(&self, cause: &Arc<Cause>, from: Option<u64>, to: Option<u64>, bytes: u64) {
        let Some(position) = cause.position.get() else {
            return;
        };
        self.enter(None, position, |enter| {
            for (address, kind) in [(from, Kind::Read), (to, Kind::Write)] {
                for (buffer, ranges) in by_buffer(address.map(|address| address..address + bytes)) {
                    enter(
                        buffer,
                        Use::new(kind, Extent::Exact(ranges), position, cause, None),
                    );
                }
            }
        });
    }
}

/// Sorts rising ranges of addresses into the buffers that hold them, as offsets.
fn by_buffer(ranges: impl IntoIterator<Item = std::ops::Range<u64>>) -> Vec<(BufferId, Ranges)> {
    let (model, mut found) = (model(), Vec::<(BufferId, Ranges)>::new());
    for mut range in ranges {
        while let Some(buffer) = model
            .buffers
            .holding(range.start)
            .filter(|_| !range.is_empty())
        {
            let (id, end) = (buffer.new.buffer, range.end.min(buffer.end()));
            let offsets = range.start - buffer.start..end - buffer.start;
            match found.last_mut() {
                Some((last, ranges)) if *last == id => ranges.push(offsets),
                _ => found.push((id, Ranges::from_iter([offsets]))),
            }
            range.start = end;
        }
    }
    found
}

/// Collects the bytes that a launch touches.
struct Footprint<'a> {
    check: &'a Hazards,
    run: &'a Run<'a>,
    cause: &'a Arc<Cause>,
    position: &'a Position,
    /// Read, written, and accessed atomically.
    touched: [ByteSet; 3],
    has_fenced: bool,
}

impl ptx::Observer for Footprint<'_> {
    fn access(&mut self, access: &ptx::Access<'_>) {
        if matches!(access.space, Space::Global | Space::Const) {
            let kind = if access.order == Order::Weak {
                usize::from(access.kind != AccessKind::Load)
            } else {
                2
            };
            self.has_fenced |=
                !matches!(access.order, Order::Weak | Order::Volatile | Order::Relaxed);
            each_range(access, |range| self.touched[kind].insert(range));
        }
    }

    fn fence(&mut self, _: Site, _: Order, scope: Scope) {
        self.has_fenced |= scope != Scope::Block;
    }
}

impl Probe for Footprint<'_> {
    fn finish(&mut self, _: &mut Outcome) {
        let node = self
            .run
            .described
            .filter(|described| !Arc::ptr_eq(described, self.cause));
        let synchronizes = self.has_fenced && !self.touched[2].is_empty();
        self.check.enter(None, self.position, |enter| {
            for (touched, kind) in self
                .touched
                .iter()
                .zip([Kind::Read, Kind::Write, Kind::Atomic])
            {
                for (buffer, ranges) in by_buffer(touched.ranges()) {
                    enter(
                        buffer,
                        Use {
                            synchronizes,
                            ..Use::new(kind, Extent::Exact(ranges), self.position, self.cause, node)
                        },
                    );
                }
            }
        });
    }
}

fn describe(work: &Use) -> String {
    let verb = match work.kind {
        Kind::Allocate => "allocates",
        Kind::Read => "reads",
        Kind::Write => "writes",
        Kind::Atomic => "atomically accesses",
        Kind::Free => "frees",
    };
    let graph = if work.node.is_some() {
        " in a graph"
    } else {
        ""
    };
    let (doer, stream) = (words::doer(work.doer()), words::stream(work.ticket.stream));
    format!(
        "{doer}{graph} {verb} it on {stream}, from {}",
        site(work.cause.stack)
    )
}

fn report(
    Hazard {
        buffer,
        earlier,
        later,
        overlap,
    }: &Hazard,
    capture: Option<GraphId>,
) {
    let (name, first, second) = (
        words::buffer(*buffer),
        words::stream(earlier.ticket.stream),
        words::stream(later.ticket.stream),
    );
    let participle = |work: &Use| match work.kind {
        Kind::Allocate => "allocated",
        Kind::Read => "read",
        Kind::Write | Kind::Atomic => "written",
        Kind::Free => "freed",
    };
    let message = format!(
        "{name} is {} on {first} and {} on {second}, with nothing to order them",
        participle(earlier),
        participle(later)
    );
    let (from, to) = (site(earlier.cause.stack), site(later.cause.stack));
    let known = model().buffers.get(*buffer).copied();
    // The driver's documentation forbids it, though the memory is usually there in time.
    let severity = if earlier.kind == Kind::Allocate {
        Severity::Warning
    } else {
        Severity::Error
    };
    Draft::new("hazards", format!("{from} {severity}"), message)
        .severity(severity)
        .notes([describe(earlier), describe(later)])
        .notes(overlap.as_ref().map(|bytes| format!("both touch the bytes at offsets {bytes:?}")))
        .notes(capture.map(|graph| format!("both are captured in {graph}, whose branches run side by side")))
        .notes(known.as_ref().map(words::history))
        .help(format!("the missing wait: record an event on {first} after {from}, and make {second} wait for it before {to}"))
        .caused_by(later.doer())
        .caused_by(earlier.doer())
        .caused_by(&later.cause)
        .report();
}

//! Works out, from the calls that succeed, which work comes before which, and which the host knows
//! to be done.
//!
//! Each stream has a vector clock: for every stream, the last of its work that comes first. Entries
//! for finished work are dropped, so nothing here grows with the length of a run.

use std::collections::VecDeque;

use ocannl_debug_sys::abi::CUstream;
use ocannl_debug_trace::op::{
    Awaited, ContextId, Direction, EventId, GraphId, Op, Place, StreamId, Transfer,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::driver::Call;

/// How many streams are kept that were destroyed with work that nobody had waited for. That of an
/// older one counts as done.
const ABANDONED: usize = 1024;

/// A piece of work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    /// The stream that it was put on.
    pub stream: StreamId,
    /// Counts all work that was submitted.
    number: u64,
}

/// For each stream, the last piece of its work that comes before some point.
#[derive(Default)]
struct Frontier(SmallVec<[Ticket; 3]>);

impl Clone for Frontier {
    /// `SmallVec` itself would clone ticket by ticket.
    fn clone(&self) -> Self {
        Self(SmallVec::from_slice(&self.0))
    }
}

impl Frontier {
    fn add(&mut self, ticket: Ticket) {
        match self.0.iter_mut().find(|own| own.stream == ticket.stream) {
            Some(own) => own.number = own.number.max(ticket.number),
            None => self.0.push(ticket),
        }
    }

    fn include(&mut self, other: &Self) {
        other.0.iter().for_each(|&ticket| self.add(ticket));
    }
}

/// A piece of work, and all that its stream has waited for.
#[derive(Clone)]
pub struct StreamPosition {
    /// The work.
    pub ticket: Ticket,
    after: Frontier,
}

impl StreamPosition {
    /// Whether streams and events put it after `earlier`, or it is that work itself.
    pub fn follows(&self, earlier: Ticket) -> bool {
        let covers = |own: &Ticket| own.stream == earlier.stream && own.number >= earlier.number;
        self.after.0.iter().any(covers)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// Waits for the blocking streams of its context, as they wait for it.
    Legacy,
    Blocking,
    NonBlocking,
}

struct Stream {
    context: ContextId,
    kind: Kind,
    frontier: Frontier,
    /// The numbers of its last work, and of the last that is known to be done.
    submitted: u64,
    done: u64,
    /// The last before a host function, which may have told the program that it is done.
    announced: u64,
    destroyed: bool,
}

/// The order of work on all streams.
#[derive(Default)]
pub struct StreamOrder {
    submitted: u64,
    streams: FxHashMap<StreamId, Stream>,
    /// The latest streams that were destroyed before their work was known to be done, oldest first.
    abandoned: VecDeque<StreamId>,
    events: FxHashMap<EventId, Frontier>,
    /// The last launch of each graph, which its next one waits for on whatever stream.
    graphs: FxHashMap<GraphId, Frontier>,
    /// The last of what the blocking streams of each context, and its legacy stream, were given.
    implicit: FxHashMap<ContextId, [Frontier; 2]>,
}

impl StreamOrder {
    /// Puts the work of `call` at the end of `stream`.
    pub fn submit(&mut self, call: &Call<'_>, stream: StreamId) -> StreamPosition {
        self.submitted += 1;
        let ticket = Ticket {
            stream,
            number: self.submitted,
        };
        let after = match call.op {
            Op::LaunchGraph { graph, .. } => {
                let last = self.graphs.remove(&graph).unwrap_or_default();
                let after = self.advance(call, stream, &last, Some(ticket));
                self.graphs.insert(graph, after.clone());
                after
            }
            _ => self.advance(call, stream, &Frontier::default(), Some(ticket)),
        };
        StreamPosition { ticket, after }
    }

    /// Whether the host has waited for the work, or for something that follows it.
    pub fn is_done(&self, ticket: Ticket) -> bool {
        is_done(&self.streams, ticket)
    }

    /// The same, or whether a host function follows it, from which the program may have heard.
    pub fn may_be_done(&self, ticket: Ticket) -> bool {
        let stream = self.streams.get(&ticket.stream);
        stream.is_none_or(|it| ticket.number <= it.done.max(it.announced))
    }

    /// False for the commonest calls that [`Self::note`] has no use for, to spare them the lock.
    pub(super) fn may_change_with(op: &Op) -> bool {
        !matches!(op, Op::Launch(_) | Op::Fill(_) | Op::Plain)
    }

    /// Takes note of a call that succeeded. Its own work, if any, was submitted at `position`.
    pub fn note(&mut self, call: &Call<'_>, position: Option<&StreamPosition>) {
        let nothing = Frontier::default();
        match call.op {
            Op::CreateStream {
                stream,
                non_blocking,
            } => {
                let kind = if non_blocking {
                    Kind::NonBlocking
                } else {
                    Kind::Blocking
                };
                self.streams.insert(stream, Stream::new(call.context, kind));
            }
            Op::DestroyStream { stream } => {
                self.streams
                    .entry(stream)
                    .and_modify(|stream| stream.destroyed = true);
                self.forget_if_over(stream);
                if self.streams.contains_key(&stream) {
                    self.abandoned.push_back(stream);
                }
                if self.abandoned.len() > ABANDONED
                    && let Some(oldest) = self.abandoned.pop_front()
                {
                    self.streams.remove(&oldest);
                }
            }
            Op::RecordEvent { event, stream } => {
                let frontier = self.advance(call, stream, &nothing, None);
                self.events.insert(event, frontier);
            }
            Op::WaitEvent { event, stream } => {
                let frontier = self.events.get(&event).cloned().unwrap_or_default();
                self.advance(call, stream, &frontier, None);
            }
            Op::DestroyEvent { event } => drop(self.events.remove(&event)),
            Op::Synchronize(awaited) | Op::Query(awaited) => self.finish(call, awaited),
            Op::CloseContext {
                context,
                last: true,
                ..
            } => {
                self.finish(call, Awaited::Context(context));
            }
            Op::Copy(copy) if is_complete_on_return(&copy) => {
                self.finish(call, Awaited::Stream(copy.stream));
            }
            Op::HostFunction { .. } if let Some(position) = position => {
                self.announce_before(position)
            }
            _ => {}
        }
    }

    /// Takes note that `call` has waited for something.
    fn finish(&mut self, call: &Call<'_>, awaited: Awaited) {
        let frontier = match awaited {
            Awaited::Event(event) => self.events.get(&event).cloned().unwrap_or_default(),
            Awaited::Stream(stream) => self.advance(call, stream, &Frontier::default(), None),
            Awaited::Context(context) => {
                let streams = self
                    .streams
                    .values()
                    .filter(|stream| stream.context == context);
                Frontier(
                    streams
                        .flat_map(|stream| stream.frontier.0.clone())
                        .collect(),
                )
            }
        };
        frontier
            .0
            .into_iter()
            .for_each(|ticket| self.complete(ticket));
        let streams = &self.streams;
        self.graphs
            .retain(|_, last| last.0.iter().any(|&ticket| !is_done(streams, ticket)));
    }

    fn announce_before(&mut self, position: &StreamPosition) {
        for &ticket in &position.after.0 {
            let number = ticket.number - u64::from(ticket == position.ticket);
            if let Some(stream) = self.streams.get_mut(&ticket.stream) {
                stream.announced = stream.announced.max(number);
            }
        }
    }

    fn complete(&mut self, ticket: Ticket) {
        if let Some(stream) = self.streams.get_mut(&ticket.stream) {
            stream.done = stream.done.max(ticket.number);
            if stream.destroyed {
                self.forget_if_over(ticket.stream);
            }
        }
    }

    fn forget_if_over(&mut self, id: StreamId) {
        if self
            .streams
            .get(&id)
            .is_some_and(|stream| stream.done >= stream.submitted)
        {
            self.streams.remove(&id);
        }
    }

    /// Puts a stream after `added`, its `own` new work and whatever it waits for unasked, and gives its frontier.
    fn advance(
        &mut self,
        call: &Call<'_>,
        id: StreamId,
        added: &Frontier,
        own: Option<Ticket>,
    ) -> Frontier {
        let stream = self.streams.entry(id).or_insert_with(|| {
            let kind = match call.stream {
                _ if call.captured_in.is_some() => Kind::NonBlocking,
                CUstream::LEGACY => Kind::Legacy,
                _ => Kind::Blocking,
            };
            Stream::new(call.context, kind)
        });
        stream.frontier.include(added);
        let (kind, context) = (stream.kind, stream.context);
        if let Some(ticket) = own {
            stream.submitted = ticket.number;
            stream.frontier.add(ticket);
            if kind == Kind::NonBlocking && stream.frontier.0.len() == 1 {
                return stream.frontier.clone();
            }
        }
        let mut frontier = std::mem::take(&mut stream.frontier);
        let streams = &self.streams;
        let prune =
            |frontier: &mut Frontier| frontier.0.retain(|ticket| !is_done(streams, *ticket));
        if kind != Kind::NonBlocking {
            let [blocking, legacy] = self.implicit.entry(context).or_default();
            let (own, other) = if kind == Kind::Legacy {
                (legacy, blocking)
            } else {
                (blocking, legacy)
            };
            frontier.include(other);
            own.include(&frontier);
            prune(own);
        }
        prune(&mut frontier);
        self.streams
            .entry(id)
            .and_modify(|stream| stream.frontier.clone_from(&frontier));
        frontier
    }
}

impl Stream {
    fn new(context: ContextId, kind: Kind) -> Self {
        Self {
            context,
            kind,
            frontier: Frontier::default(),
            submitted: 0,
            done: 0,
            announced: 0,
            destroyed: false,
        }
    }
}

fn is_done(streams: &FxHashMap<StreamId, Stream>, ticket: Ticket) -> bool {
    streams
        .get(&ticket.stream)
        .is_none_or(|stream| ticket.number <= stream.done)
}

/// Even an `Async` copy returns only when it is done, if it goes to pageable memory. One that comes
/// from there returns once its source is staged, whether or not it is `Async`.
fn is_complete_on_return(copy: &Transfer) -> bool {
    match copy.direction {
        Direction::HostToHost => true,
        Direction::DeviceToHost => !copy.asynchronous || copy.to == Place::Host,
        Direction::HostToDevice => !copy.asynchronous && copy.from != Place::Host,
        Direction::DeviceToDevice => false,
    }
}

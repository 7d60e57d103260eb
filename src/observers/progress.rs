//! Works out, from the calls that succeed, which work the host knows to be done.

use rustc_hash::FxHashMap;

use crate::op::{Awaited, ContextId, Direction, EventId, Op, Place, StreamId};

/// A piece of work: its stream, and its number among all that were submitted.
#[derive(Clone, Copy)]
pub struct Ticket(StreamId, u64);

/// For each stream, the last piece of its work that comes before some point.
#[derive(Clone, Default)]
struct Frontier(FxHashMap<StreamId, u64>);

impl Frontier {
    fn include(&mut self, other: &Self) {
        for (&stream, &number) in &other.0 {
            let last = self.0.entry(stream).or_default();
            *last = number.max(*last);
        }
    }
}

/// What is known to be done. It errs towards "not yet".
#[derive(Default)]
pub struct Progress {
    submitted: u64,
    streams: FxHashMap<StreamId, (ContextId, Frontier)>,
    events: FxHashMap<EventId, Frontier>,
    done: Frontier,
}

impl Progress {
    pub fn submit(&mut self, stream: StreamId, context: ContextId) -> Ticket {
        self.submitted += 1;
        let number = self.submitted;
        self.stream(stream, context).0.insert(stream, number);
        Ticket(stream, number)
    }

    pub fn is_done(&self, Ticket(stream, number): Ticket) -> bool {
        self.done.0.get(&stream).is_some_and(|&last| number <= last)
    }

    /// Takes note of a call that succeeded, on a stream of `context`.
    pub fn note(&mut self, op: &Op, context: ContextId) {
        match *op {
            Op::RecordEvent { event, stream } => {
                let frontier = self.stream(stream, context).clone();
                self.events.insert(event, frontier);
            }
            Op::WaitEvent { event, stream } => {
                let frontier = self.events.get(&event).cloned().unwrap_or_default();
                self.stream(stream, context).include(&frontier);
            }
            Op::DestroyEvent { event } => drop(self.events.remove(&event)),
            Op::Synchronize(awaited) | Op::Query(awaited) => self.finish(awaited),
            Op::CloseContext {
                context,
                last: true,
                ..
            } => self.finish(Awaited::Context(context)),
            // Even an `Async` copy returns only when it is done, if it goes to pageable memory.
            Op::Copy(copy)
                if copy.direction == Direction::DeviceToHost
                    && (!copy.asynchronous || copy.to == Place::Host) =>
            {
                self.finish(Awaited::Stream(copy.stream));
            }
            _ => {}
        }
    }

    pub fn finish(&mut self, awaited: Awaited) {
        if let Awaited::Event(event) = awaited
            && let Some(frontier) = self.events.get(&event)
        {
            self.done.include(frontier);
        }
        self.streams.retain(|&stream, (context, frontier)| {
            let finished = [Awaited::Stream(stream), Awaited::Context(*context)].contains(&awaited);
            if finished {
                self.done.include(frontier);
            }
            !finished
        });
    }

    fn stream(&mut self, stream: StreamId, context: ContextId) -> &mut Frontier {
        &mut self
            .streams
            .entry(stream)
            .or_insert((context, Frontier::default()))
            .1
    }
}

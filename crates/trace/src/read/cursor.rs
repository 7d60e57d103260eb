//! Merges the threads' pieces into one stream, in order of time.
//!
//! A piece is loaded when the stream reaches the time at which it was opened, so about one for each
//! running thread is in memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io;

use rustc_hash::FxHashMap;

use super::{Event, Extent, Trace, Tree, read_at};
use crate::Ending;
use crate::op::Op;
use crate::store::frame::{Frame, word_at};
use crate::store::piece::{HEADER, LARGEST, OPENED_AT};
use crate::store::record::{Body, ThreadId};

/// How far a run has been read, so that a later look at it can go on from there.
#[derive(Default)]
pub struct Bookmark {
    tree: Tree,
    /// By a piece's offset: its opening time, the end of what was read, and whose records those were.
    pieces: FxHashMap<u64, (u64, usize, ThreadId)>,
}

/// A pass over a trace.
pub struct Cursor<'t> {
    trace: &'t Trace,
    bookmark: Bookmark,
    unloaded: &'t [Extent],
    lanes: Vec<Lane>,
    idle_lanes: Vec<usize>,
    /// The time of each busy lane's next frame.
    queue: BinaryHeap<Reverse<(u64, usize)>>,
    bytes_read: u64,
    bytes_in_all: u64,
    /// That of the latest call.
    op: Op,
}

/// A loaded piece.
struct Lane {
    extent: Extent,
    bytes: Vec<u8>,
    /// Where the next sound frame is.
    next: usize,
    thread: ThreadId,
}

impl Trace {
    /// A pass over the events that come after `bookmark`.
    pub fn cursor(&self, bookmark: Bookmark) -> Cursor<'_> {
        Cursor {
            trace: self,
            bookmark,
            unloaded: &self.pieces,
            lanes: Vec::new(),
            idle_lanes: Vec::new(),
            queue: BinaryHeap::new(),
            bytes_read: 0,
            op: Op::Plain,
            bytes_in_all: self.pieces.iter().map(|piece| piece.length as u64).sum(),
        }
    }

    #[cold]
    fn unknown_record(&self) -> io::Error {
        let path = self.journal.display();
        io::Error::other(format!(
            "{path} has a kind of record that this build does not know"
        ))
    }

    /// Takes a new look at a call that was in flight. `visit` hears of it if it is still there.
    pub fn revisit<T>(
        &self,
        address: u64,
        thread: ThreadId,
        time: u64,
        visit: impl FnOnce(&Event<'_>) -> T,
    ) -> io::Result<Option<T>> {
        let mut bytes = Vec::new();
        read_at(&self.file, address, LARGEST, &mut bytes)?;
        let mut op = Op::Plain;
        Ok(Frame::at(&bytes).and_then(|frame| {
            let record = frame.record(&mut op).filter(|record| record.time == time)?;
            Some(visit(&Tree::default().place(
                &self.catalog,
                thread,
                record,
                &op,
                frame.outcome(),
            )))
        }))
    }
}

impl Cursor<'_> {
    /// The next event.
    #[expect(
        clippy::should_implement_trait,
        reason = "an event borrows from the cursor"
    )]
    #[inline(always)]
    pub fn next(&mut self) -> io::Result<Option<Event<'_>>> {
        let Some((index, offset)) = self.advance()? else {
            return Ok(None);
        };
        let lane = &mut self.lanes[index];
        let frame = Frame::trusted(&lane.bytes[offset..]);
        let Some((frame, record)) = frame.and_then(|it| Some((it, it.record(&mut self.op)?)))
        else {
            self.unloaded = &[];
            self.queue.clear();
            return self
                .trace
                .excuse(self.trace.unknown_record())
                .map(|()| None);
        };
        if frame.outcome_is_damaged() {
            self.trace.journal_is_damaged.set(true);
        }
        if let Body::Thread { thread, .. } = record.body {
            lane.thread = thread;
        }
        if lane.next == lane.bytes.len() {
            self.bookmark.pieces.insert(
                lane.extent.offset,
                (lane.extent.opened, lane.next, lane.thread),
            );
        }
        let mut event = self.bookmark.tree.place(
            &self.trace.catalog,
            lane.thread,
            record,
            &self.op,
            frame.outcome(),
        );
        event.address = lane.extent.offset + offset as u64;
        Ok(Some(event))
    }

    /// Where a finished pass has got to.
    pub fn into_bookmark(self) -> Bookmark {
        self.bookmark
    }

    /// The time of the next event.
    #[inline(always)]
    pub fn next_time(&mut self) -> io::Result<Option<u64>> {
        while let [extent, later @ ..] = self.unloaded
            && self
                .queue
                .peek()
                .is_none_or(|&Reverse((time, _))| extent.opened <= time)
        {
            self.unloaded = later;
            self.load(*extent)
                .or_else(|error| self.trace.excuse(error))?;
        }
        Ok(self.queue.peek().map(|&Reverse((time, _))| time))
    }

    /// Steps over the earliest frame, and returns its lane and its offset there.
    fn advance(&mut self) -> io::Result<Option<(usize, usize)>> {
        self.next_time()?;
        let Some(mut first) = self.queue.peek_mut() else {
            return Ok(None);
        };
        let Reverse((time, index)) = *first;
        let lane = &mut self.lanes[index];
        let offset = lane.next;
        let size =
            Frame::trusted(&lane.bytes[offset..]).map_or(lane.bytes.len(), |frame| frame.size);
        match lane.seek(offset + size, time, self.trace) {
            Some(time) => *first = Reverse((time, index)),
            None => {
                PeekMut::pop(first);
                self.idle_lanes.push(index);
            }
        }
        Ok(Some((index, offset)))
    }

    fn load(&mut self, extent: Extent) -> io::Result<()> {
        let trace = self.trace;
        self.bytes_read += extent.length as u64;
        if let Some(progress) = &trace.progress {
            progress(self.bytes_read, self.bytes_in_all);
        }
        let (start, thread) = match self.bookmark.pieces.get(&extent.offset) {
            Some(&(opened, end, thread)) if opened == extent.opened => (end, thread),
            _ => (HEADER, ThreadId::UNKNOWN),
        };
        // In a live run, a header that makes no sense is one that is being written.
        if start >= extent.length || (trace.is_live && extent.records.is_none()) {
            return Ok(());
        }

        let index = self.idle_lanes.pop().unwrap_or(self.lanes.len());
        if index == self.lanes.len() {
            self.lanes.push(Lane {
                extent,
                bytes: Vec::new(),
                next: 0,
                thread,
            });
        }
        let lane = &mut self.lanes[index];
        (lane.extent, lane.thread) = (extent, thread);
        read_at(&trace.file, extent.offset, extent.length, &mut lane.bytes)?;
        if trace.is_live {
            let mut header = Vec::new();
            read_at(&trace.file, extent.offset, HEADER, &mut header)?;
            if word_at(&header, OPENED_AT) != Some(extent.opened) {
                // The writer has taken it for newer records.
                lane.bytes.clear();
            }
        } else if extent.records.is_none() && lane.bytes.iter().all(|&byte| byte == 0) {
            // The run died just as it took this piece, unless it did not die.
            let has_exited = matches!(
                trace.catalog.ending,
                Some(Ending::Exited(_) | Ending::Panicked(_))
            );
            if extent.offset < trace.catalog.length && has_exited {
                trace.journal_is_damaged.set(true);
            }
            self.idle_lanes.push(index);
            return Ok(());
        }
        match lane.seek(start, extent.opened, trace) {
            Some(time) => self.queue.push(Reverse((time, index))),
            None => self.idle_lanes.push(index),
        }
        Ok(())
    }
}

impl Lane {
    /// Moves to the first sound frame from `offset` on, and returns its time. One from before
    /// `earliest` is left over from the piece's former use.
    fn seek(&mut self, offset: usize, earliest: u64, trace: &Trace) -> Option<u64> {
        let found =
            Frame::find(&self.bytes, offset).and_then(|(at, frame)| Some((at, frame.time()?)));
        let found = found.filter(|&(_, time)| time >= earliest);
        self.next = found.map_or(self.bytes.len(), |(at, _)| at);
        if found.map_or(self.extent.length, |(at, _)| at) != offset {
            trace.journal_is_damaged.set(true);
        }
        found.map(|(_, time)| time)
    }
}

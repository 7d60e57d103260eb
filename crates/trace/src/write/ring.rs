//! Hands out the journal's pieces: new ones until the file is as large as it may be, then the
//! oldest full ones again.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::os::unix::fs::FileExt;

use ocannl_debug_core::guest::survive_size_limit;
use parking_lot::Mutex;

use super::mapped::Piece;
use super::{Journal, system};
use crate::op::{Op, Subject};
use crate::store::catalog::{Buffer, Dropped, Fact};
use crate::store::frame::{Frame, HAS_LEGACY};
use crate::store::piece::{LARGEST, SMALLEST};
use crate::store::record::{Body, Record};

pub struct Ring {
    file: File,
    pub piece_size: usize,
    /// A piece of them.
    zeros: Box<[u8]>,
    state: Mutex<State>,
}

struct State {
    length: u64,
    /// The file grows past this only while every piece is some thread's.
    limit: u64,
    /// Whether the disk has refused to let it grow.
    stuck: bool,
    /// The newest time and the offset of each full piece.
    full: BinaryHeap<Reverse<(u64, u64)>>,
    /// Pieces with room, left by threads that have ended.
    spare: Vec<Piece>,
}

impl Ring {
    pub fn new(file: File, max_size: u64) -> Self {
        // Small pieces for a small journal, so that little of it goes at once.
        let wanted = (max_size / 32).clamp(SMALLEST as u64, LARGEST as u64);
        let state = State {
            length: 0,
            limit: max_size,
            stuck: false,
            full: BinaryHeap::new(),
            spare: Vec::new(),
        };
        let piece_size = 1 << wanted.ilog2();
        Self {
            file,
            piece_size,
            zeros: vec![0; piece_size].into(),
            state: Mutex::new(state),
        }
    }

    /// Has the file grow no larger than `limit`, and gives the size that it has already.
    pub fn set_limit(&self, limit: u64) -> u64 {
        let mut state = self.state.lock();
        state.limit = limit;
        state.length
    }

    /// Takes back a piece that still has room.
    pub fn give_back(&self, piece: Piece) {
        self.state.lock().spare.push(piece);
    }

    /// Takes back a full piece, whose records may go from now on.
    pub fn retire(&self, piece: Piece) {
        self.state
            .lock()
            .full
            .push(Reverse((piece.latest, piece.offset)));
    }

    /// Finds a piece for a thread to write to.
    pub fn take(&self, journal: &Journal) -> Option<Piece> {
        let size = self.piece_size as u64;
        let mut state = self.state.lock();
        if let Some(piece) = state.spare.pop() {
            return Some(piece);
        }

        let may_grow =
            !state.stuck && (state.length + size <= state.limit || state.full.is_empty());
        let grown = may_grow.then(|| {
            survive_size_limit(|| system::reserve(&self.file, state.length, self.piece_size))
        });
        let place = if let Some(Ok(())) = grown {
            state.length += size;
            Some((state.length - size, None))
        } else {
            state.stuck |= may_grow;
            state
                .full
                .pop()
                .map(|Reverse((latest, offset))| (offset, Some(latest)))
        };
        drop(state);
        if let Some(Err(error)) = grown {
            journal.out_of_room(&error);
        }

        // The slow steps come after the so that threads do not wait for each other.
        let (offset, latest) = place?;
        if latest.is_none() {
            // A write gets the pages in a few large blocks, at half the cost of faulting them in.
            _ = survive_size_limit(|| self.file.write_all_at(&self.zeros, offset));
        }
        let mut piece = Piece::map(&self.file, offset, self.piece_size)
            .inspect_err(|error| {
                self.state.lock().stuck = true;
                journal.out_of_room(error);
            })
            .ok()?;
        journal.note(latest.map_or_else(
            || vec![Fact::Length(offset + size)],
            |until| legacy(&piece, until),
        ));
        piece.reopen(journal.now());
        Some(piece)
    }
}

/// What the catalog must keep of a piece that is about to be emptied.
fn legacy(piece: &Piece, until: u64) -> Vec<Fact> {
    let (mut bytes, records) = piece.contents();
    let mut facts = vec![Fact::Dropped(Dropped {
        records: records.into(),
        until,
    })];
    while let Some(frame) = Frame::trusted(bytes) {
        bytes = &bytes[frame.size..];
        if frame.flags & HAS_LEGACY == 0 || frame.outcome().is_some_and(|it| it.status.is_some()) {
            continue;
        }
        let mut op = Op::Plain;
        let Some(Record {
            time,
            body: Body::Call { head, .. },
        }) = frame.record(&mut op)
        else {
            continue;
        };
        match op {
            Op::Alloc(allocation) => facts.push(Fact::Inherited(Buffer {
                allocation,
                site: head.site,
                time,
            })),
            Op::Free { place, .. } => {
                facts.extend(place.buffer().map(Subject::Buffer).map(Fact::Gone))
            }
            Op::DestroyEvent { event } => facts.push(Fact::Gone(Subject::Event(event))),
            Op::DestroyStream { stream } => facts.push(Fact::Gone(Subject::Stream(stream))),
            Op::CloseContext { context, .. } => facts.push(Fact::ContextGone(context)),
            _ => {}
        }
    }
    facts
}

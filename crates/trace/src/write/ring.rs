//! Hands out the journal's pieces: new ones until the file is as large as it may be, then the
//! oldest full ones again.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::os::unix::fs::FileExt;

use ocannl_debug_core::guest::{KeptFile, survive_size_limit};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::mapped::Piece;
use super::{Journal, system};
use crate::op::{Op, Subject};
use crate::store::catalog::{Buffer, Dropped, Fact};
use crate::store::frame::{AFFECTS_CATALOG, Frame};
use crate::store::piece::{Fill, LARGEST, SMALLEST};
use crate::store::record::{Body, Record};

/// How many full pieces are spared because they hold the last record of a thread that has ended.
const KEPT: usize = 8;

pub struct Ring {
    pub piece_size: usize,
    /// A piece of them.
    zeros: Box<[u8]>,
    state: Mutex<State>,
}

struct State {
    file: KeptFile,
    length: u64,
    /// The file grows past this only while every piece holds some thread's newest record.
    limit: u64,
    /// Whether the disk has refused to let it grow.
    stuck: bool,
    /// The newest time and the offset of each full piece.
    full: BinaryHeap<Reverse<(u64, u64)>>,
    /// By offset, how much a piece had when a thread last ended on it.
    last_records: FxHashMap<u64, Fill>,
    /// Like `full`, for the pieces that are spared for that much, oldest first.
    kept: VecDeque<(u64, u64)>,
    /// Pieces with room, left by threads that have ended.
    spare: Vec<Piece>,
}

impl Ring {
    pub fn new(file: KeptFile, max_size: u64) -> Self {
        // Small pieces for a small journal, so that little of it goes at once.
        let wanted = (max_size / 32).clamp(SMALLEST as u64, LARGEST as u64);
        let state = State {
            file,
            length: 0,
            limit: max_size,
            stuck: false,
            full: BinaryHeap::new(),
            last_records: FxHashMap::default(),
            kept: VecDeque::new(),
            spare: Vec::new(),
        };
        let piece_size = 1 << wanted.ilog2();
        Self {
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

    /// Takes back a piece that still has room, from a thread that has ended.
    pub fn give_back(&self, piece: Piece) {
        let mut state = self.state.lock();
        state.last_records.insert(piece.offset, piece.fill());
        state.spare.push(piece);
    }

    /// Takes back a full piece, whose records may go from now on.
    pub fn retire(&self, piece: Piece) {
        self.state
            .lock()
            .full
            .push(Reverse((piece.latest, piece.offset)));
    }

    fn keep(&self, latest: u64, offset: u64) {
        let state = &mut *self.state.lock();
        state.kept.push_back((latest, offset));
        if state.kept.len() > KEPT {
            state.full.extend(state.kept.pop_front().map(Reverse));
        }
    }

    /// Finds a piece for a thread to write to.
    pub fn take(&self, journal: &Journal) -> Option<Piece> {
        let size = self.piece_size as u64;
        let mut state = self.state.lock();
        if let Some(piece) = state.spare.pop() {
            return Some(piece);
        }

        // A copy of the descriptor serves the slow steps, which other threads do not wait for.
        let file = match state.file.get().and_then(std::fs::File::try_clone) {
            Ok(file) => file,
            Err(error) => {
                drop(state);
                journal.out_of_room(&error);
                return None;
            }
        };
        let may_grow =
            !state.stuck && (state.length + size <= state.limit || state.full.is_empty());
        let grown = may_grow
            .then(|| survive_size_limit(|| system::reserve(&file, state.length, self.piece_size)));
        let place = if let Some(Ok(())) = grown {
            state.length += size;
            Some((state.length - size, None))
        } else {
            state.stuck |= may_grow;
            let oldest = state
                .full
                .pop()
                .map(|it| it.0)
                .or_else(|| state.kept.pop_front());
            oldest.map(|(latest, offset)| (offset, Some(latest)))
        };
        let spared = place.and_then(|(offset, _)| state.last_records.remove(&offset));
        drop(state);
        if let Some(Err(error)) = grown {
            journal.out_of_room(&error);
        }

        let (offset, latest) = place?;
        if latest.is_none() {
            // A write gets the pages in a few large blocks, at half the cost of faulting them in.
            _ = survive_size_limit(|| file.write_all_at(&self.zeros, offset));
        }
        let mut piece = Piece::map(&file, offset, self.piece_size)
            .inspect_err(|error| {
                self.state.lock().stuck = true;
                journal.out_of_room(error);
            })
            .ok()?;
        journal.note(latest.map_or_else(
            || vec![Fact::Length(offset + size)],
            |until| facts_to_keep(&piece, spared.unwrap_or_default(), until),
        ));
        if let Some((spared, latest)) = spared.zip(latest) {
            piece.cut_back(spared);
            self.keep(latest, offset);
            return self.take(journal);
        }
        piece.reopen(journal.now());
        Some(piece)
    }
}

/// What the catalog must keep of a piece that is about to lose all but `spared`.
fn facts_to_keep(piece: &Piece, spared: Fill, until: u64) -> Vec<Fact> {
    let (mut bytes, records) = piece.contents(spared);
    let mut facts = vec![Fact::Dropped(Dropped {
        records: records.into(),
        until,
    })];
    while let Some(frame) = Frame::trusted(bytes) {
        bytes = &bytes[frame.size..];
        if frame.flags & AFFECTS_CATALOG == 0
            || frame.outcome().is_some_and(|it| it.status.is_some())
        {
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

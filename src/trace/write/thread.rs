//! Each thread's hold on a piece of the journal, which is what lets it record without a lock.

use std::cell::{Cell, RefCell};
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use super::mapped::Piece;
use super::{Journal, Written, system};
use crate::op::Op;
use crate::trace::store::frame;
use crate::trace::store::record::{Body, Outcome, ThreadId};

thread_local! {
    static WRITER: RefCell<Option<Writer>> = const { RefCell::new(None) };
    /// This has no destructor, so a thread keeps its number while its other locals are destroyed.
    static NUMBER: Cell<Option<(&'static Journal, ThreadId)>> = const { Cell::new(None) };
}

struct Writer {
    journal: &'static Journal,
    thread: ThreadId,
    name: String,
    piece: Option<Piece>,
    /// Calls from this time on have their records in `piece`.
    since: u64,
}

/// Appends a record for this thread, unless there is no room.
#[inline]
pub fn append(journal: &Journal, flags: u8, body: &Body<'_, &Op>) -> Option<Written> {
    let usual = WRITER.try_with(|writer| match &mut *writer.try_borrow_mut().ok()? {
        Some(writer) if ptr::eq(writer.journal, journal) => Some(writer.append(flags, body)),
        other => Some(other.insert(Writer::new(journal)).append(flags, body)),
    });
    // A destructor of another thread-local, or an exit handler, borrows a piece for one record.
    usual
        .ok()
        .flatten()
        .unwrap_or_else(|| Writer::new(journal).append(flags, body))
}

/// Puts `outcome` into the record of `call`, and says whether that was possible.
#[inline]
pub fn complete(journal: &Journal, call: Written, outcome: Outcome) -> bool {
    let stored = WRITER.try_with(|writer| {
        let mut writer = writer.try_borrow_mut().ok()?;
        let writer = writer.as_mut()?;
        let is_here = ptr::eq(writer.journal, journal)
            && writer.thread == call.thread
            && call.time >= writer.since;
        let piece = writer.piece.as_mut().filter(|_| is_here)?;
        piece.store(call.last_word, frame::outcome_word(outcome)?);
        Some(())
    });
    stored == Ok(Some(()))
}

impl Writer {
    #[cold]
    fn new(journal: &Journal) -> Self {
        let journal = *journal.this.wait();
        let thread = match NUMBER.get() {
            Some((numbered_by, thread)) if ptr::eq(numbered_by, journal) => thread,
            _ => ThreadId::after(journal.threads.fetch_add(1, Relaxed) as usize),
        };
        NUMBER.set(Some((journal, thread)));
        let mut name = system::thread_name();
        name.truncate(name.floor_char_boundary(200));
        Self {
            journal,
            thread,
            name,
            piece: None,
            since: 0,
        }
    }

    #[inline]
    fn append(&mut self, flags: u8, body: &Body<'_, &Op>) -> Option<Written> {
        self.try_append(flags, body)
            .or_else(|| self.append_to_next(flags, body))
    }

    #[inline]
    fn try_append(&mut self, flags: u8, body: &Body<'_, &Op>) -> Option<Written> {
        let piece = self.piece.as_mut()?;
        let time = self.journal.now().max(piece.latest + 1);
        // A tuple is stored as the fields of a `Record` are.
        let last_word = piece.append(flags, body.counts().into(), &(time, body))?;
        piece.latest = time;
        Some(Written {
            thread: self.thread,
            time,
            last_word,
        })
    }

    #[cold]
    fn append_to_next(&mut self, flags: u8, body: &Body<'_, &Op>) -> Option<Written> {
        let ring = &self.journal.ring;
        // What no piece can hold must not empty them all in the attempt.
        if postcard::experimental::serialized_size(body).ok()? > ring.piece_size - 512 {
            return None;
        }
        let latest = self.piece.as_ref().map_or(0, |piece| piece.latest);
        // A piece left by another thread may have too little room.
        loop {
            let next = ring.exchange(self.piece.take(), self.journal)?;
            let piece = self.piece.insert(next);
            piece.latest = piece.latest.max(latest);
            self.since = piece.latest + 1;
            let switch: Body<'_, &Op> = Body::Thread {
                thread: self.thread,
                name: &self.name,
            };
            if piece.append(0, 0, &(piece.latest, switch)).is_some()
                && let Some(written) = self.try_append(flags, body)
            {
                return Some(written);
            }
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if let Some(piece) = self.piece.take().filter(|_| self.journal.is_recording()) {
            self.journal.ring.give_back(piece);
        }
    }
}

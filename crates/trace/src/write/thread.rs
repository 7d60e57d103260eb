//! Each thread's hold on a piece of the journal, which is what lets it record without a lock.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::mapped::Piece;
use super::{Journal, NewRecord, Written, system};
use crate::store::frame;
use crate::store::record::{Body, Outcome, ThreadId};
use crate::store::wire::Encode;

const LONGEST_NAME: usize = 200;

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

/// The names that the program has given its threads, by the kernel's number of each.
static NAMES: Mutex<BTreeMap<i32, String>> = Mutex::new(BTreeMap::new());

fn own_number() -> i32 {
    // SAFETY: this call has no preconditions.
    unsafe { libc::syscall(libc::SYS_gettid) as libc::pid_t }
}

/// Names a thread in the trace. Another thread than this one keeps its name if it has recorded anything.
pub fn name_thread(number: i32, mut name: String) {
    name.truncate(name.floor_char_boundary(LONGEST_NAME));
    NAMES.lock().insert(number, name.clone());
    let rename = |writer: &mut Writer| {
        writer.name = name;
        let (piece, thread, name) = (writer.piece.as_mut()?, writer.thread, &writer.name);
        piece.append(0, 0, &(piece.latest, Body::Thread { thread, name }))
    };
    let journal = Journal::current().filter(|_| number == own_number());
    journal.and_then(|it| with_writer(it, rename));
}

/// Appends a record for this thread, unless there is no room.
#[inline(always)]
pub fn append(journal: &Journal, entry: &NewRecord<'_>) -> Option<Written> {
    let usual = with_writer(
        journal,
        #[inline(always)]
        |writer| writer.try_append(entry),
    );
    usual.or_else(|| append_to_new_piece(journal, entry))
}

#[cold]
fn append_to_new_piece(journal: &Journal, entry: &NewRecord<'_>) -> Option<Written> {
    let own = WRITER.try_with(|writer| {
        let mut writer = writer.try_borrow_mut().ok()?;
        writer.take_if(|writer| !ptr::eq(writer.journal, journal));
        let writer = writer.get_or_insert_with(|| Writer::new(journal));
        Some(writer.append_to_next(entry))
    });
    // A destructor of another thread-local, or an exit handler, borrows a piece for one record.
    own.ok()
        .flatten()
        .unwrap_or_else(|| Writer::new(journal).append_to_next(entry))
}

/// Runs `work` on this thread's writer, if it has one for `journal`.
#[inline(always)]
fn with_writer<T>(journal: &Journal, work: impl FnOnce(&mut Writer) -> Option<T>) -> Option<T> {
    // `work` stays outside of `try_with`, so that it is compiled for each kind of record.
    let cell = WRITER.try_with(ptr::from_ref).ok()?;
    // SAFETY: the local is alive, and its destructor cannot run while its thread is in this call.
    let mut writer = unsafe { &*cell }.try_borrow_mut().ok()?;
    work(writer.as_mut().filter(|it| ptr::eq(it.journal, journal))?)
}

/// Puts `outcome` into the record of `call`, and says whether that was possible.
#[inline]
pub fn complete(journal: &Journal, call: Written, outcome: Outcome) -> bool {
    let stored = with_writer(journal, |writer| {
        let is_here = writer.thread == call.thread() && call.time >= writer.since;
        let piece = writer.piece.as_mut().filter(|_| is_here)?;
        piece.store(call.last_word(), frame::outcome_word(outcome)?);
        Some(())
    });
    stored.is_some()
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
        let given = NAMES.lock().get(&own_number()).cloned();
        let mut name = given.unwrap_or_else(system::thread_name);
        name.truncate(name.floor_char_boundary(LONGEST_NAME));
        Self {
            journal,
            thread,
            name,
            piece: None,
            since: 0,
        }
    }

    #[inline(always)]
    fn try_append(&mut self, entry: &NewRecord<'_>) -> Option<Written> {
        let piece = self.piece.as_mut()?;
        let time = self.journal.now().max(piece.latest + 1);
        // A tuple is stored as the fields of a `Record` are.
        let last_word = piece.append(entry.flags(), entry.body.counts().into(), &(time, entry))?;
        piece.latest = time;
        Some(Written::new(self.thread, time, last_word))
    }

    #[cold]
    fn append_to_next(&mut self, entry: &NewRecord<'_>) -> Option<Written> {
        let ring = &self.journal.ring;
        // What no piece can hold must not empty them all in the attempt.
        if entry.encoded_size() > ring.piece_size - 512 {
            return None;
        }
        // The full piece has this thread's newest records, so it stays until the next has one.
        let mut full = self.piece.take();
        let latest = full.as_ref().map_or(0, |piece| piece.latest);
        loop {
            let Some(next) = ring.take(self.journal) else {
                // The disk has no room for another.
                ring.retire(full.take()?);
                continue;
            };
            let written = self
                .start_on(next, latest)
                .and_then(|()| self.try_append(entry));
            if written.is_some() {
                full.into_iter().for_each(|piece| ring.retire(piece));
                return written;
            }
            // A piece left by another thread may have too little room.
            ring.retire(self.piece.take()?);
        }
    }

    /// Marks what follows in `piece` as this thread's, and later than `latest`.
    fn start_on(&mut self, piece: Piece, latest: u64) -> Option<()> {
        let piece = self.piece.insert(piece);
        piece.latest = piece.latest.max(latest);
        self.since = piece.latest + 1;
        let switch = Body::Thread {
            thread: self.thread,
            name: &self.name,
        };
        piece.append(0, 0, &(piece.latest, switch)).map(drop)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if let Some(piece) = self.piece.take().filter(|_| self.journal.is_recording()) {
            self.journal.ring.give_back(piece);
        }
    }
}

//! A piece of the journal's file, mapped for one thread to write. A store into a shared mapping is
//! in the kernel's hands at once, so it outlives the process.

use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering, fence};

use memmap2::{MmapMut, MmapOptions};

use crate::store::frame::{self, WORD};
use crate::store::piece::{self, FILL_AT, Fill, HEADER, OPENED_AT};
use crate::store::wire::Encode;

pub struct Piece {
    map: MmapMut,
    /// Where it lies in the file.
    pub offset: u64,
    opened: u64,
    fill: Fill,
    /// The time of its newest record.
    pub latest: u64,
}

impl Piece {
    /// Maps a range of `file` that has its blocks, and that no other `Piece` has.
    pub fn map(file: &File, offset: u64, size: usize) -> io::Result<Self> {
        // SAFETY: the ring hands each range to one piece at a time, and readers only copy from the
        // file. Later runs unlink the file, and never shorten it.
        let map = unsafe { MmapOptions::new().offset(offset).len(size).map_mut(file)? };
        // This saves a fault for each page, and reports what would have been a SIGBUS. Kernels
        // before 5.14 do not know it.
        match map.advise(memmap2::Advice::PopulateWrite) {
            Err(error) if error.raw_os_error() == Some(libc::EFAULT) => {
                return Err(io::ErrorKind::StorageFull.into());
            }
            _ => {}
        }
        let (opened, fill) = Fill::read(&map).unwrap_or_default();
        Ok(Self {
            map,
            offset,
            opened,
            fill,
            latest: 0,
        })
    }

    /// How much is committed.
    pub fn fill(&self) -> Fill {
        self.fill
    }

    /// Forgets what was written since it had `earlier`.
    pub fn cut_back(&mut self, earlier: Fill) {
        self.fill = earlier;
        self.store(FILL_AT, earlier.word(self.opened));
    }

    /// The frames committed since it had `earlier`, and the number of records among them.
    pub fn contents(&self, earlier: Fill) -> (&[u8], u32) {
        (
            self.map
                .get(HEADER + earlier.bytes..HEADER + self.fill.bytes)
                .unwrap_or_default(),
            self.fill.records.saturating_sub(earlier.records),
        )
    }

    /// Empties it, for records later than `now`.
    pub fn reopen(&mut self, now: u64) {
        (self.opened, self.latest, self.fill) = (now, now, Fill::default());
        self.store(FILL_AT, self.fill.word(now));
        self.store(OPENED_AT, now);
        self.store(0, piece::signature(self.map.len()));
        fence(Ordering::SeqCst);
    }

    /// Writes and commits a frame that counts as `records` records. Returns the offset of its last
    /// word, or `None` when it does not fit.
    #[inline(always)]
    pub fn append(&mut self, flags: u8, records: u32, value: &impl Encode) -> Option<usize> {
        let start = HEADER + self.fill.bytes;
        let size = frame::encode(self.map.get_mut(start..)?, flags, value)?;
        self.fill.bytes += size;
        self.fill.records += records;
        self.store(FILL_AT, self.fill.word(self.opened));
        Some(start + size - WORD)
    }

    /// Sets a word with one instruction, after all that was written before.
    #[inline]
    pub fn store(&mut self, offset: usize, word: u64) {
        if let Some(bytes) = self.map.get_mut(offset..offset + WORD)
            && let place = bytes.as_mut_ptr().cast::<u64>()
            && offset.is_multiple_of(WORD)
        {
            // SAFETY: the word lies in the page-aligned mapping at an aligned offset, and is
            // borrowed exclusively.
            unsafe { AtomicU64::from_ptr(place) }.store(word.to_le(), Ordering::Release);
        }
    }
}

//! Memory that the program has lent to a copy, and must leave alone for a while.
//!
//! A write shows as changed bytes. A read shows only on a page that was given back to the kernel, which
//! then has to supply it again. So no signal is handled, and no system call of the program's can fail.

use std::ops::Range;

use super::peek;

/// What stands in for bytes that have not arrived, where zeros do not: a NaN, or -1.
const ABSENT: u8 = 0xff;

/// What the program did, with the first address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    /// It changed this byte.
    Written(usize),
    /// It read or wrote the page that starts here.
    Used(usize),
}

/// Bytes that the program must not touch until [`Loan::end`].
pub struct Loan {
    start: usize,
    contents: Vec<u8>,
    is_withheld: bool,
    /// The pages that were given back.
    dropped: Range<usize>,
}

fn page_size() -> usize {
    // SAFETY: it has no precondition.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

fn first_resident(pages: &Range<usize>) -> Option<usize> {
    let mut flags = vec![0_u8; pages.len() / page_size()];
    // SAFETY: there is a flag for each page, and the kernel checks the range.
    unsafe { libc::mincore(pages.start as _, pages.len(), flags.as_mut_ptr()) };
    Some(pages.start + flags.iter().position(|flag| flag & 1 != 0)? * page_size())
}

impl Loan {
    /// Notes what the bytes are, if they can be read.
    ///
    /// # Safety
    /// Until the loan ends, they are either mapped or wholly unmapped.
    pub unsafe fn watch(bytes: Range<usize>) -> Option<Self> {
        peek::has_ends(bytes.start, bytes.len()).then(|| Self {
            start: bytes.start,
            // SAFETY: they are mapped.
            contents: unsafe { std::slice::from_raw_parts(bytes.start as _, bytes.len()) }.to_vec(),
            is_withheld: false,
            dropped: 0..0,
        })
    }

    /// Takes the bytes away, until the loan ends.
    ///
    /// # Safety
    /// As for [`Self::watch`], and they can be written. With a `mapping_end`, they are in a private
    /// anonymous mapping that holds nothing from there on.
    pub unsafe fn withhold(bytes: Range<usize>, mapping_end: Option<usize>) -> Option<Self> {
        // SAFETY: the caller's promise.
        let mut loan = unsafe { Self::watch(bytes.clone()) }?;
        loan.is_withheld = true;
        let page = page_size();
        let end = if mapping_end == Some(bytes.end) {
            bytes.end.next_multiple_of(page)
        } else {
            bytes.end - bytes.end % page
        };
        let pages = bytes.start.next_multiple_of(page)..end;
        // A huge page would bring its neighbours back with it.
        let advise = |advice| {
            // SAFETY: these pages hold nothing but the bytes, which were saved.
            unsafe { libc::madvise(pages.start as _, pages.len(), advice) == 0 }
        };
        if mapping_end.is_some() && !pages.is_empty() {
            advise(libc::MADV_NOHUGEPAGE);
            if advise(libc::MADV_DONTNEED) && first_resident(&pages).is_none() {
                loan.dropped = pages;
            }
        }
        for part in loan.kept() {
            // SAFETY: they can be written.
            unsafe { (part.start as *mut u8).write_bytes(ABSENT, part.len()) };
        }
        Some(loan)
    }

    /// The bytes before the dropped pages, and those after.
    fn kept(&self) -> [Range<usize>; 2] {
        let end = self.start + self.contents.len();
        match self.dropped.is_empty() {
            true => [self.start..end, end..end],
            false => [
                self.start..self.dropped.start,
                self.dropped.end.min(end)..end,
            ],
        }
    }

    /// Puts back what was taken away, and says what the program did in the meantime.
    pub fn end(self) -> Option<Touch> {
        let used = first_resident(&self.dropped).map(Touch::Used);
        peek::has_ends(self.start, self.contents.len()).then_some(())?;
        let changed = |part: Range<usize>| {
            // SAFETY: they are mapped.
            let now = unsafe { std::slice::from_raw_parts(part.start as *const u8, part.len()) };
            let at = match self.is_withheld {
                true => now.iter().position(|&byte| byte != ABSENT),
                false if now == self.contents => None,
                false => now
                    .iter()
                    .zip(&self.contents)
                    .position(|(now, then)| now != then),
            };
            Some(Touch::Written(part.start + at?))
        };
        let written = self.kept().into_iter().find_map(changed);
        if self.is_withheld {
            // SAFETY: they are mapped, and can be written.
            unsafe {
                (self.start as *mut u8).copy_from(self.contents.as_ptr(), self.contents.len())
            };
        }
        written.or(used)
    }
}

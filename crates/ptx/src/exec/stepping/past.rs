//! The device's memory as it was earlier in a launch.
//!
//! The program's own memory only ever goes forwards. Before the launch first writes to a page after a checkpoint,
//! the page is saved. A run that repeats the past works on private copies: of the first version that was saved
//! since its checkpoint, or else of what the page holds now.

use std::cell::UnsafeCell;
use std::collections::BTreeMap;
use std::ops::Range;

use parking_lot::Mutex;

use crate::launch::{Memory, Region, Services};

const PAGE_BYTES: u64 = 16 << 10;

/// Bytes that lie as their addresses do, modulo 16.
struct Page {
    range: Range<u64>,
    cells: Box<[UnsafeCell<u128>]>,
}

impl Page {
    /// # Safety
    /// The region is valid for reads.
    unsafe fn copy_of(region: Region) -> Self {
        let cells = (region.start % 16 + region.len).div_ceil(16);
        let page = Self {
            range: region.start..region.start + region.len,
            cells: (0..cells).map(|_| UnsafeCell::new(0)).collect(),
        };
        // SAFETY: by the caller's promise, and the new page has room for as many bytes.
        unsafe { (region.host).copy_to_nonoverlapping(page.region().host, region.len as usize) };
        page
    }

    fn region(&self) -> Region {
        let first = self.cells.as_ptr().cast_mut().cast::<u8>();
        Region {
            start: self.range.start,
            len: self.range.end - self.range.start,
            host: first.wrapping_add((self.range.start % 16) as usize),
        }
    }
}

/// The versions of one page, each with the time of its checkpoint, in order.
type Versions = Vec<(u64, Page)>;

#[derive(Default)]
struct Pages {
    /// By their first addresses.
    saved: BTreeMap<u64, Versions>,
    /// Those of the repeated run, which started at the checkpoint of this time.
    private: BTreeMap<u64, Page>,
    since: u64,
    /// The bytes in all but the first version of each page.
    extra_bytes: usize,
}

impl Pages {
    fn versions(&self, address: u64) -> &[(u64, Page)] {
        let nearest = self.saved.range(..=address).next_back();
        let holding = nearest.filter(|(_, it)| it[0].1.range.contains(&address));
        holding.map_or(&[], |(_, versions)| versions)
    }
}

pub struct Past<'a> {
    present: &'a dyn Memory,
    pages: Mutex<Pages>,
}

// SAFETY: a private page lasts until `rewind`, whose caller has ended the run that was given its region.
unsafe impl Memory for Past<'_> {
    fn region(&self, address: u64) -> Option<Region> {
        let mut pages = self.pages.lock();
        let nearest = pages.private.range(..=address).next_back();
        if let Some((_, page)) = nearest.filter(|(_, it)| it.range.contains(&address)) {
            return Some(page.region());
        }
        let mut versions = pages.versions(address).iter();
        let saved = versions.find(|(time, _)| *time >= pages.since);
        let original = (saved.map(|(_, page)| page.region())).or_else(|| self.page_now(address))?;
        // SAFETY: it is a saved page, or part of what `Memory` vouches for.
        let page = unsafe { Page::copy_of(original) };
        Some(pages.private.entry(original.start).or_insert(page).region())
    }

    fn services(&self) -> Option<&dyn Services> {
        self.present.services()
    }
}

impl<'a> Past<'a> {
    pub fn new(present: &'a dyn Memory) -> Self {
        Self {
            present,
            pages: Mutex::default(),
        }
    }

    /// The part of its allocation that shares a page with `address`.
    fn page_now(&self, address: u64) -> Option<Region> {
        let (whole, page) = (self.present.region(address)?, address & !(PAGE_BYTES - 1));
        let start = whole.start.max(page);
        Some(Region {
            start,
            len: (whole.start + whole.len).min(page + PAGE_BYTES) - start,
            host: whole.host.wrapping_add((start - whole.start) as usize),
        })
    }

    /// Saves the page of `address` for the checkpoint at `time`, unless that is done. Gives the page's addresses.
    pub fn save(&self, address: u64, time: u64) -> Option<Range<u64>> {
        let pages = &mut *self.pages.lock();
        if let Some((_, page)) = pages.versions(address).last().filter(|it| it.0 == time) {
            return Some(page.range.clone());
        }
        let region = self.page_now(address)?;
        let versions = pages.saved.entry(region.start).or_default();
        if !versions.is_empty() {
            pages.extra_bytes += region.len as usize;
        }
        // SAFETY: `Memory` vouches for it.
        versions.push((time, unsafe { Page::copy_of(region) }));
        Some(region.start..region.start + region.len)
    }

    /// Whether any of these bytes' pages were written between the checkpoint at `time` and the next one.
    pub fn has_changed(&self, bytes: &Range<u64>, time: u64) -> bool {
        let pages = self.pages.lock();
        let later = pages.saved.range(bytes.clone()).flat_map(|(_, it)| it);
        (pages.versions(bytes.start).iter().chain(later)).any(|(at, _)| *at == time)
    }

    pub fn extra_bytes(&self) -> usize {
        self.pages.lock().extra_bytes
    }

    /// Forgets all checkpoints but those at these times, of which the first is zero.
    pub fn keep_only(&self, times: &[u64]) {
        let pages = &mut *self.pages.lock();
        pages.extra_bytes = 0;
        for versions in pages.saved.values_mut() {
            for (time, _) in versions.iter_mut() {
                *time = times[times.partition_point(|it| it <= time) - 1];
            }
            versions.dedup_by_key(|(time, _)| *time);
            pages.extra_bytes += (versions.len() - 1) * versions[0].1.region().len as usize;
        }
    }

    /// Becomes the memory of the checkpoint at `time`.
    ///
    /// # Safety
    /// No region that it gave is used again.
    pub unsafe fn rewind(&self, time: u64) {
        let mut pages = self.pages.lock();
        (pages.private, pages.since) = (BTreeMap::new(), time);
    }
}

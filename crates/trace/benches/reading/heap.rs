//! Measures how much of the heap some work takes.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::Relaxed;

/// Counts the heap.
struct Counting;

static HEAP: AtomicIsize = AtomicIsize::new(0);
static PEAK: AtomicIsize = AtomicIsize::new(0);

fn count(bytes: isize) {
    PEAK.fetch_max(HEAP.fetch_add(bytes, Relaxed) + bytes, Relaxed);
}

// SAFETY: it passes each call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promises hold for this call too.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size as isize - layout.size() as isize);
        // SAFETY: as above.
        unsafe { System.realloc(pointer, layout, size) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The most bytes that `work` holds at once, with SQLite's own.
pub fn peak(work: impl FnOnce()) -> u64 {
    let before = HEAP.load(Relaxed);
    PEAK.store(before, Relaxed);
    take_sqlites_peak();
    work();
    (PEAK.load(Relaxed) - before) as u64 + take_sqlites_peak()
}

fn take_sqlites_peak() -> u64 {
    #[cfg(feature = "db")]
    // SAFETY: it takes no pointer.
    return unsafe { rusqlite::ffi::sqlite3_memory_highwater(1) } as u64;
    #[cfg(not(feature = "db"))]
    0
}

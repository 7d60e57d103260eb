//! The locks under which ordered writes to the device's memory take turns, in every launch.
//!
//! A locked instruction for each lane would cost several times the work itself, so a gang takes one
//! turn for all of its lanes. Pages of memory are spread over many locks, and gangs that write to
//! different pages run side by side. A gang whose places are far apart would need most of the locks,
//! so it takes one more, which stands for them all.

use std::ops::RangeInclusive;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Release, SeqCst};

use super::mask::bits;

const PAGE_BYTES: usize = 4096;
/// Two mappings of the same memory lie a multiple of so many pages apart, and must have the same locks.
const ALIAS_PAGES: usize = 512;
/// The most pages whose locks a gang takes one by one.
const MOST_PAGES: usize = 8;

/// It has cache lines to itself. It is held for microseconds at most, so a waiter does not sleep.
#[repr(align(128))]
struct Lock(AtomicBool);

static PAGES: [Lock; 32] = [const { Lock(AtomicBool::new(false)) }; _];
static EVERYTHING: Lock = Lock(AtomicBool::new(false));

impl Lock {
    fn is_held(&self) -> bool {
        self.0.load(SeqCst)
    }

    fn wait(&self) {
        let mut patience = 0..200;
        while self.is_held() {
            match patience.next() {
                Some(_) => std::hint::spin_loop(),
                None => std::thread::yield_now(),
            }
        }
    }

    fn take(&self) {
        while self.0.swap(true, SeqCst) {
            self.wait();
        }
    }

    fn release(&self) {
        self.0.store(false, Release);
    }
}

/// While this lives, no other has any of its pages.
pub enum PageGuard {
    /// A bit for each lock.
    Pages(u32),
    Everything,
}

impl PageGuard {
    /// For accesses that start among these addresses of the host, and are aligned to their size.
    pub fn take(places: RangeInclusive<usize>) -> PageGuard {
        let (first, last) = (places.start() / PAGE_BYTES, places.end() / PAGE_BYTES);
        // Each kind of turn takes its own locks before it looks at the other's, so one sees the other.
        if last - first < MOST_PAGES {
            // The hash keeps threads that work a round number of pages apart from meeting all the time.
            let lock = |page: usize| {
                ((page % ALIAS_PAGES) as u32).wrapping_mul(0x9e37_79b9)
                    >> (32 - PAGES.len().ilog2())
            };
            let locks = (first..=last).fold(0, |locks, page| locks | 1 << lock(page));
            loop {
                bits(locks).for_each(|lock| PAGES[lock].take());
                let guard = PageGuard::Pages(locks);
                if !EVERYTHING.is_held() {
                    return guard;
                }
                drop(guard);
                EVERYTHING.wait();
            }
        }
        EVERYTHING.take();
        PAGES.iter().for_each(Lock::wait);
        PageGuard::Everything
    }
}

impl Drop for PageGuard {
    fn drop(&mut self) {
        match *self {
            PageGuard::Pages(locks) => bits(locks).for_each(|lock| PAGES[lock].release()),
            PageGuard::Everything => EVERYTHING.release(),
        }
    }
}

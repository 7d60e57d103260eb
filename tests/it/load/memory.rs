//! A long run takes no more memory than a short one.

use std::thread;

use super::*;
use crate::support::{context, is_full};

/// A leak costs at least this much for each step.
const WORD: usize = 8;

/// Bytes that are allocated and not freed, in all threads. Unlike pages, they are exact.
fn heap() -> usize {
    // SAFETY: it has no preconditions.
    let heap = unsafe { libc::mallinfo2() };
    heap.uordblks + heap.hblkhd
}

/// Takes `warm_up` steps, which fill whatever remembers the latest ones, and then `steps` more.
/// Returns the bytes that each of those kept.
fn growth(warm_up: usize, steps: usize, mut step: impl FnMut()) -> usize {
    (0..warm_up).for_each(|_| step());
    let before = heap();
    (0..steps).for_each(|_| step());
    heap().saturating_sub(before) / steps
}

/// The journal is a mapped file. A small one goes round many times.
fn with_small_journal() -> Child {
    watched().set("log_max_size", "256KiB")
}

#[test]
fn a_million_launches_keep_memory_flat() {
    let (warm_up, launches) = (1_000, if is_full() { 1_000_000 } else { 3_000 });
    let ran = with_small_journal().run(|| {
        let mut sum = Sum::new(&context());
        // Nothing waits for the device until the end.
        let mut sign = -1.0;
        let kept = growth(warm_up, launches, || {
            sign = -sign;
            sum.add(sign);
        });
        assert!(kept < WORD, "{kept} bytes for each launch");
        sum.add(3.0);
        assert_eq!(sum.read(), multiples(3));
    });
    assert_healthy(&ran);
    ran.assert_logged(&[&format!("in {} launches", warm_up + launches + 1)]);
}

#[test]
fn buffers_events_streams_and_threads_that_come_and_go_keep_memory_flat() {
    // The latest 4,096 that were destroyed are remembered, so a sample sees only a gross leak.
    let (warm_up, steps, most) = match is_full() {
        true => (10_000, 50_000, WORD),
        false => (50, 200, 2048),
    };
    let ran = with_small_journal().run(|| {
        let context = context();
        let mut sum = Sum::new(&context);
        let step = || {
            let work = || {
                sum.stream = context.new_stream().unwrap();
                sum.sum = sum.stream.alloc_zeros(N).unwrap();
                sum.add(2.0);
                assert_eq!(sum.read(), multiples(2));
            };
            thread::scope(|threads| threads.spawn(work).join().unwrap());
        };
        let kept = growth(warm_up, steps, step);
        assert!(kept < most, "{kept} bytes for each step");
    });
    assert_healthy(&ran);
}

//! Findings as they arise in a launch, for a debugger that stops at each.
//!
//! Checks count their cases, and report them when the launch ends. A preview has them word the cases so far, and
//! takes the drafts, so the run's own findings are the same with a debugger and without.

use std::cell::Cell;
use std::mem::ManuallyDrop;

use ocannl_debug_ptx::KernelObserver;

thread_local! {
    static NOW: Cell<u64> = const { Cell::new(0) };
    static HAS_NEWS: Cell<bool> = const { Cell::new(false) };
    /// It needs no destructor, and so is still there for the findings that are made at exit.
    static TAKEN: Cell<Option<ManuallyDrop<Vec<Preview>>>> = const { Cell::new(None) };
}

/// A finding of a launch that has not ended.
pub struct Preview {
    /// What tells it from the launch's others, also once its count has grown.
    pub key: String,
    /// As the console will show it.
    pub text: String,
    /// What it is about: one instruction, or the two of a race.
    pub sides: Vec<Side>,
}

/// An instruction that one thread ran.
#[derive(Clone, Copy, Debug)]
pub struct Side {
    /// The thread's `blockIdx`.
    pub block: [u32; 3],
    /// Its `threadIdx`.
    pub thread: [u32; 3],
    /// Where the instruction is.
    pub ptx_line: u32,
    /// Which time that was, if the thread ran it several times.
    pub when: When,
}

/// One of the times that a thread ran an instruction.
#[derive(Clone, Copy, Debug, Default)]
pub enum When {
    /// The last so far.
    #[default]
    Latest,
    /// The last at which it accessed this generic address.
    Accessing(u64),
    /// That which was [set](set_time).
    At(u64),
}

/// Says which step of its launch this thread is about to run.
#[inline]
pub fn set_time(time: u64) {
    NOW.set(time);
}

pub(super) fn now() -> When {
    When::At(NOW.get())
}

pub(super) fn note_news() {
    HAS_NEWS.set(true);
}

/// Whether a check on this thread has a case that no preview has had.
#[inline]
pub fn has_news() -> bool {
    HAS_NEWS.get()
}

/// All that a launch's checks have found so far, but for what is suppressed.
pub fn of(checks: &dyn KernelObserver) -> Vec<Preview> {
    HAS_NEWS.set(false);
    TAKEN.set(Some(ManuallyDrop::default()));
    checks.report_cases();
    ManuallyDrop::into_inner(TAKEN.take().unwrap_or_default())
}

/// Takes a finding if a preview is being made, and returns whether one is.
pub(super) fn take(preview: impl FnOnce() -> Option<Preview>) -> bool {
    let Some(mut taken) = TAKEN.take() else {
        return false;
    };
    taken.extend(preview());
    TAKEN.set(Some(taken));
    true
}

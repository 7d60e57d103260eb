//! Tells a loop that waits for another thread from one that works.
//!
//! A waiting loop must step aside, or the thread that it waits for never runs. But lanes that are
//! left behind no longer reconverge, which warp-synchronous code counts on, so a loop that merely
//! works should run on. No test is certain, and so every loop steps aside in the end: the more it
//! looks like waiting, the sooner.

const BUDGET: u32 = 1 << 20;
/// What a turn costs in which the loop polled the same places as before, and changed nothing.
const IDLE_TURN: u32 = BUDGET / 16;
/// What it costs if the loop polled elsewhere, or its atomics changed something.
const BUSY_TURN: u32 = BUDGET / 4096;

#[derive(Clone, Default)]
pub struct SpinDetector {
    spent: u32,
    /// A digest of what this turn has polled, if anything.
    polls: Option<usize>,
    earlier_polls: usize,
}

impl SpinDetector {
    /// Notes a look at `place` for another thread's store.
    pub fn polled(&mut self, place: usize) {
        self.polls = Some(self.polls.unwrap_or(0).wrapping_add(place));
    }

    /// Notes an atomic that changed memory.
    pub fn progressed(&mut self) {
        self.polled(self.earlier_polls.wrapping_add(1));
    }

    /// Ends a turn of a loop, and returns whether the loop should step aside.
    #[inline(always)]
    pub fn runs_out(&mut self) -> bool {
        self.spent += match self.polls.take() {
            None => 1,
            Some(polls) if std::mem::replace(&mut self.earlier_polls, polls) == polls => IDLE_TURN,
            Some(_) => BUSY_TURN,
        };
        let exhausted = self.spent >= BUDGET;
        self.spent %= BUDGET;
        exhausted
    }
}

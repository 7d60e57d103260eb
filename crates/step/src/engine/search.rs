//! Looks for a time in the past, by repeating the launch from one checkpoint after another.

use std::ops::Range;

use ocannl_debug_ptx::{Stepper, Thread, Turn};
use ocannl_debug_tools::check::preview;

use super::session::{Halt, Session};
use crate::protocol::Reason;

/// How many operations run between two looks for orders.
const POLL_STEPS: u32 = 1 << 12;

impl Session<'_, '_> {
    /// Runs one operation, and returns whether time has advanced.
    #[inline]
    pub fn step(&mut self) -> bool {
        preview::set_time(self.stepper.time());
        self.stepper.step()
    }

    /// Now and then, ends a motion if the user has asked for a pause or has gone.
    #[inline]
    pub fn listen(&mut self) -> Result<(), Halt> {
        self.steps = self.steps.wrapping_add(1);
        if !self.steps.is_multiple_of(POLL_STEPS) {
            return Ok(());
        }
        if self.client.poll() {
            self.bind();
        }
        if self.client.is_gone {
            return Err(Halt::Leave);
        }
        if self.client.wishes.pause {
            self.follow_turn();
            return Err(Halt::Stop(Reason::Pause, Vec::new()));
        }
        Ok(())
    }

    /// Chooses a thread that runs next, unless the chosen one does.
    pub fn follow_turn(&mut self) {
        let turn = self.stepper.turn().filter(|it| !it.has(self.focus));
        self.focus = turn
            .and_then(|it| it.threads().next())
            .unwrap_or(self.focus);
        self.depth = usize::MAX;
    }

    /// The last of these times at which `test` finds something. It passes over the stretch after each checkpoint that
    /// `may_have` rules out, and leaves the launch at any time.
    pub fn last<T>(
        &mut self,
        times: Range<u64>,
        may_have: impl Fn(&Stepper<'_>, u64) -> bool,
        mut test: impl FnMut(&Self, Turn) -> Option<T>,
    ) -> Result<Option<(u64, T)>, Halt> {
        let (mut end, mut found) = (times.end, None);
        while found.is_none()
            && end > times.start
            && let Some(start) = self.stepper.checkpoint_before(end)
        {
            if may_have(self.stepper, start) {
                self.stepper.seek(start);
                while let (time, Some(turn)) = (self.stepper.time(), self.stepper.turn()) {
                    found = test(self, turn).map(|it| (time, it)).or(found);
                    self.listen()?;
                    if time + 1 >= end || !self.stepper.step() {
                        break;
                    }
                }
            }
            end = start;
        }
        Ok(found)
    }

    /// The last time before `end` at which a thread ran an operation in which `test` finds something.
    pub fn last_of<T>(
        &mut self,
        thread: Thread,
        end: u64,
        mut test: impl FnMut(&Self, Turn) -> Option<T>,
    ) -> Result<Option<(u64, T)>, Halt> {
        let start = self.stepper.checkpoint_before_block(thread.block);
        let end = end.min(
            self.stepper
                .checkpoint_after_block(thread.block)
                .unwrap_or(end),
        );
        self.last(
            start..end,
            |_, _| true,
            |this, turn| turn.has(thread).then(|| test(this, turn))?,
        )
    }
}

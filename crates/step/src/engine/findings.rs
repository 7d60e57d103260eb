//! Places each finding in time: at the access that it is about, which may lie well before the check knew.

use ocannl_debug_ptx::{Thread, Turn};
use ocannl_debug_tools::check::preview::{self, Side, When};
use rustc_hash::FxHashSet;

use super::session::{Halt, Session};
use crate::protocol::Reason;

#[derive(Default)]
pub struct Findings {
    known: FxHashSet<String>,
    all: Vec<Finding>,
    /// The one that was stopped at last.
    latest: Option<usize>,
}

struct Finding {
    text: String,
    /// When each of its threads ran its instruction, with the one to stop at first.
    sides: Vec<(u64, Thread)>,
}

impl Findings {
    /// Whether there is one to stop at, at this time.
    #[inline]
    pub fn has_at(&self, time: u64) -> bool {
        self.all.iter().any(|it| it.sides[0].0 == time)
    }
}

impl Session<'_, '_> {
    pub fn thread_of(&self, block: [u32; 3], thread: [u32; 3]) -> Thread {
        let number = |given: [u32; 3], extents| {
            Self::number_of("", &given.map(u64::from), extents).unwrap_or(0)
        };
        Thread {
            block: number(block, self.run.launch.grid),
            number: number(thread, self.run.launch.block) as u32,
        }
    }

    /// Takes in what the checks have found since it was last asked, and goes to the earliest of that.
    pub fn take_findings(&mut self) -> Result<bool, Halt> {
        let (now, mut earliest) = (self.stepper.time(), None);
        for found in preview::of(self.stepper.observer()) {
            if !self.findings.known.insert(found.key) {
                continue;
            }
            let sides = found.sides.iter().map(|it| self.place(it));
            let mut sides = sides.collect::<Result<Vec<_>, _>>()?;
            // A race is there once its second access is made.
            sides.sort_by_key(|it| std::cmp::Reverse(it.0));
            earliest = Some(earliest.map_or(sides[0].0, |it: u64| it.min(sides[0].0)));
            let text = found.text;
            self.findings.all.push(Finding { text, sides });
        }
        self.stepper.seek(earliest.unwrap_or(now));
        Ok(earliest.is_some())
    }

    fn place(&mut self, side: &Side) -> Result<(u64, Thread), Halt> {
        let thread = self.thread_of(side.block, side.thread);
        let is_it = |this: &Self, turn: Turn| {
            let (listing, operation) = (&this.code.listing, &this.code.ops[turn.op]);
            let is_right = match side.when {
                When::Accessing(address) => this
                    .stepper
                    .intent()
                    .is_some_and(|it| address.wrapping_sub(it.addresses[thread.lane()]) < it.size),
                _ => operation.starts_instruction,
            };
            (is_right
                && listing
                    .location(listing.ops()[turn.op].instruction)
                    .ptx_line
                    == side.ptx_line)
                .then_some(())
        };
        // An operation that faults has not run, and time stands before it.
        let has_run = self
            .stepper
            .fault()
            .is_none_or(|it| it.kind == ocannl_debug_ptx::FaultKind::Deadlock);
        let end = self.stepper.furthest() + u64::from(!has_run);
        let time = match side.when {
            When::At(time) => Some(time),
            _ => self.last_of(thread, end, is_it)?.map(|it| it.0),
        };
        Ok((time.unwrap_or(end.saturating_sub(1)), thread))
    }

    /// Stops at the findings of the present time.
    pub fn stop_at_findings(&mut self) -> Halt {
        let (time, mut text) = (self.stepper.time(), Vec::new());
        for (index, finding) in self.findings.all.iter().enumerate().rev() {
            if finding.sides[0].0 == time {
                (self.focus, self.depth) = (finding.sides[0].1, usize::MAX);
                self.findings.latest = Some(index);
                text.insert(0, finding.text.clone());
                if finding.sides.len() > 1 {
                    text.insert(
                        1,
                        "This is the later of the two accesses, and `side` goes to the other."
                            .into(),
                    );
                }
            }
        }
        Halt::Stop(Reason::Finding, text)
    }

    pub fn go_to_other_side(&mut self) -> Result<Halt, Halt> {
        let latest = self
            .findings
            .latest
            .ok_or("this launch has not stopped at a finding".to_owned())?;
        let (sides, here) = (
            &self.findings.all[latest].sides,
            (self.stepper.time(), self.focus),
        );
        let next = sides
            .iter()
            .position(|&it| it == here)
            .map_or(0, |it| (it + 1) % sides.len());
        let text = match (sides.len(), next) {
            (1, _) => "This is where the finding is.",
            (_, 0) => "This is the later access of the race.",
            _ => "This is the earlier access of the race.",
        };
        let (time, thread) = sides[next];
        self.stepper.seek(time);
        (self.focus, self.depth) = (thread, usize::MAX);
        Ok(Halt::saying(Reason::Step, text))
    }
}

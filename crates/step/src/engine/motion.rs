//! The ways to move through a launch.
//!
//! Warps always run in the same order, so a step does not hold the other threads still. It runs the launch until the
//! chosen thread is where the step should end.

use ocannl_debug_ptx::{FaultKind, Space, Thread, Turn};
use ocannl_debug_tools::check::preview;

use super::frames::Level;
use super::session::{Halt, Session};
use crate::protocol::{At, Focus, Motion, Reason, Stride};

/// A launch that is undone for a pause runs this many operations again, to be where it was spending its time.
const STEPS_BEFORE_PAUSE: u32 = 1 << 20;

/// The error is a halt that came before the motion's own end.
type Moved = Result<Halt, Halt>;

/// What may end a motion early, besides a fault and a pause.
#[derive(Clone, Copy, PartialEq)]
enum Heed {
    Nothing,
    /// Findings, watchpoints, and the breakpoints that this thread comes to.
    Thread(Thread),
    All,
}

fn stepped() -> Moved {
    Ok(Halt::Stop(Reason::Step, Vec::new()))
}

fn first<'l, 'a>(levels: &'l [Level<'a>], count: usize) -> &'l [Level<'a>] {
    &levels[..count.min(levels.len())]
}

impl Session<'_, '_> {
    /// Runs from the launch's start to its first stop.
    pub fn begin(&mut self, stops_at_entry: bool) -> Halt {
        let is_paused = std::mem::take(&mut self.client.wishes.pause);
        if self.code.has_names() && self.start_of(Thread::default()).is_ok() {
            self.arguments = self.context(self.focus, 1).frozen_arguments();
        }
        // Whatever ended that early will come again.
        self.stepper.seek(0);
        self.last_time = None;
        let mut begin = || {
            let is_late_pause = !stops_at_entry && (is_paused || self.client.wishes.pause);
            if stops_at_entry || is_late_pause {
                let mut steps = 0..if is_late_pause { STEPS_BEFORE_PAUSE } else { 0 };
                self.client.wishes.pause = false;
                self.run(Heed::Nothing, |this, turn| {
                    steps.next().is_none() && this.code.ops[turn.op].is_stop()
                })?;
                self.follow_turn();
                self.depth = if is_late_pause { usize::MAX } else { 1 };
                return Ok(Halt::Stop(
                    if is_late_pause {
                        Reason::Pause
                    } else {
                        Reason::Entry
                    },
                    Vec::new(),
                ));
            }
            self.resume()
        };
        begin().unwrap_or_else(|halt| halt)
    }

    pub fn go(&mut self, motion: Motion, at: At) -> Halt {
        if let Err(why) = self.check(at) {
            return Halt::Refused(why);
        }
        let (levels, thread) = (self.levels_at(at), self.thread_at(at));
        let before = (self.focus, self.depth);
        if thread != self.focus {
            (self.focus, self.depth) = (thread, usize::MAX);
        }
        let moved = match motion {
            Motion::Forwards(Stride::Continue) => self.resume(),
            Motion::Forwards(stride) => self.forwards(stride, &levels),
            Motion::Backwards(Stride::Continue) => self.rewind(),
            Motion::Backwards(stride) => self.backwards(stride, levels.len()),
            Motion::ToEnd => self.run(Heed::Nothing, |_, _| false).and(stepped()),
            Motion::Choose(focus) => self.choose(focus),
            Motion::ToWriter(expression) => self.go_to_writer(&expression, at),
            Motion::ToOtherSide => self.go_to_other_side(),
        };
        let halt = moved.unwrap_or_else(|halt| halt);
        if matches!(halt, Halt::Refused(_)) {
            (self.focus, self.depth) = before;
        }
        halt
    }

    /// Runs at least one operation, and on until `is_there` says so.
    fn run(
        &mut self,
        heed: Heed,
        mut is_there: impl FnMut(&Self, Turn) -> bool,
    ) -> Result<(), Halt> {
        let heeded = if let Heed::Thread(it) = heed {
            Some(it)
        } else {
            None
        };
        loop {
            let has_moved = self.step();
            let stops_at_findings = heed != Heed::Nothing && self.client.wishes.at_findings;
            if stops_at_findings && preview::has_news() && self.take_findings()? {
                let is_fault = self.stepper.fault().is_some()
                    && self.stepper.time() == self.stepper.furthest();
                self.last_time = self.last_time.or(is_fault.then(|| self.stepper.time()));
                return Err(self.stop_at_findings());
            }
            let Some(turn) = self.stepper.turn().filter(|_| has_moved) else {
                return Err(self.stop_at_end());
            };
            if stops_at_findings && self.findings.has_at(self.stepper.time()) {
                return Err(self.stop_at_findings());
            }
            if heed != Heed::Nothing
                && let Some(hit) = self.hit(turn, heeded)
            {
                return Err(self.stop_at(hit));
            }
            if is_there(self, turn) {
                return Ok(());
            }
            self.listen()?;
        }
    }

    /// Stops at the fault, or else before the last thread exits, where all results are in memory.
    fn stop_at_end(&mut self) -> Halt {
        let fault = self.stepper.fault().cloned();
        self.stepper
            .seek(self.stepper.furthest() - u64::from(fault.is_none()));
        self.last_time = Some(self.stepper.time());
        self.follow_turn();
        let Some(fault) = fault else {
            return Halt::saying(
                Reason::End,
                "This is the launch's end, and its results are in memory.",
            );
        };
        self.focus = self.thread_of(fault.block, fault.thread);
        let advice = (fault.kind == FaultKind::Deadlock)
            .then(|| "`info warps` shows who waits where.".into());
        Halt::Stop(
            Reason::Finding,
            [format!("error: {fault}")]
                .into_iter()
                .chain(advice)
                .collect(),
        )
    }

    fn resume(&mut self) -> Moved {
        if self.last_time == Some(self.stepper.time()) {
            return Ok(Halt::Leave);
        }
        match self.run(Heed::All, |_, _| false) {
            Err(Halt::Stop(Reason::End, _)) if !self.client.wishes.at_ends => Ok(Halt::Leave),
            other => other.and(stepped()),
        }
    }

    /// `from` has the frames of the chosen thread, up to the one in which to step.
    fn forwards(&mut self, stride: Stride, from: &[Level<'_>]) -> Moved {
        let thread = self.focus;
        if self.last_time == Some(self.stepper.time()) {
            return Err(Halt::Refused(
                "the launch can go no further; `continue` ends it, and `back` goes back".into(),
            ));
        }
        let Some(call) = self.stepper.calls(thread).first().copied() else {
            return Err(Halt::Refused(format!(
                "{} has exited; `back` goes to its last line",
                self.who(thread)
            )));
        };
        let all = self.levels(thread);
        if stride == Stride::Into && self.depth < all.len() {
            self.depth += 1;
            return stepped();
        }
        if stride == Stride::Out && from.len() == 1 {
            return Err(Halt::Refused(
                "this is the kernel's own frame; `end` runs to the launch's end".into(),
            ));
        }
        let depth = match stride {
            Stride::Over => from.len(),
            Stride::Out => from.len() - 1,
            _ => usize::MAX,
        };
        let (start, is_prologue) = (
            if stride == Stride::Into {
                &all[..]
            } else {
                from
            },
            self.code.ops[call.op].is_prologue,
        );
        // A thread whose turn has not come has yet to run the operation that it stands at.
        let mut is_leaving = self.stepper.turn().is_some_and(|it| !it.has(thread));
        let (mut has_run, mut has_exited) = (!is_leaving, false);
        self.run(Heed::Thread(thread), |this, turn| {
            has_exited |= std::mem::replace(&mut has_run, turn.has(thread))
                && this.stepper.calls(thread).is_empty();
            let operation = &this.code.ops[turn.op];
            if has_exited || !has_run || (std::mem::take(&mut is_leaving) && turn.op == call.op) {
                return has_exited && operation.is_stop();
            }
            match stride {
                Stride::Instruction => operation.starts_instruction,
                _ if !operation.is_stop() => false,
                Stride::Out => this.levels(thread).get(..=depth).is_none_or(|it| {
                    it[..depth] != from[..depth]
                        || it[depth].spot.function != from[depth].spot.function
                }),
                _ => is_prologue || first(&this.levels(thread), depth) != start,
            }
        })?;
        if has_exited {
            self.follow_turn();
            return Ok(Halt::saying(
                Reason::Step,
                format!("The {} has exited.", self.who(thread)),
            ));
        }
        let common = self
            .levels(thread)
            .iter()
            .zip(start)
            .take_while(|(a, b)| a == b)
            .count();
        self.depth = if stride == Stride::Into {
            common + 1
        } else {
            depth
        };
        stepped()
    }

    /// Goes to where the chosen thread began its previous line, or began this one if it is past its start.
    fn backwards(&mut self, stride: Stride, frames: usize) -> Moved {
        let (thread, now) = (self.focus, self.stepper.time());
        let depth = match stride {
            Stride::Out if frames <= 1 => {
                return Err(Halt::Refused("this is the kernel's own frame".into()));
            }
            Stride::Over => frames.max(1),
            Stride::Out => frames - 1,
            _ => usize::MAX,
        };
        let counts = move |this: &Self, turn: Turn| match stride {
            Stride::Instruction => this.code.ops[turn.op].starts_instruction,
            _ => this.code.ops[turn.op].is_stop(),
        };
        let latest = self.last_of(thread, now, |this, turn| {
            counts(this, turn).then(|| this.levels(thread))
        })?;
        let Some((mut time, mut line)) = latest else {
            self.stepper.seek(now);
            return Err(Halt::Refused(format!(
                "{} has run nothing before this",
                self.who(thread)
            )));
        };
        line.truncate(depth);
        if stride != Stride::Instruction {
            let is_other = |this: &Self, turn| {
                let length = if stride == Stride::Into {
                    depth
                } else {
                    line.len()
                };
                (counts(this, turn) && first(&this.levels(thread), length) != line).then_some(())
            };
            let before = self.last_of(thread, time, is_other)?.map(|it| it.0);
            self.stepper
                .seek(before.unwrap_or(self.stepper.checkpoint_before_block(thread.block)));
            self.run(Heed::Nothing, |this, turn| {
                turn.has(thread) && counts(this, turn)
            })?;
            time = self.stepper.time();
        }
        self.stepper.seek(time);
        self.depth = line.len();
        stepped()
    }

    /// Runs backwards to a breakpoint, a watched write or a finding.
    fn rewind(&mut self) -> Moved {
        let at_findings = self.client.wishes.at_findings;
        let found = self.last(
            0..self.stepper.time(),
            |_, _| true,
            |this, turn| {
                let is_finding = at_findings && this.findings.has_at(this.stepper.time());
                if is_finding {
                    Some(None)
                } else {
                    this.hit(turn, None).map(Some)
                }
            },
        )?;
        self.stepper.seek(found.as_ref().map_or(0, |it| it.0));
        match found {
            Some((_, Some(hit))) => Ok(self.stop_at(hit)),
            Some((_, None)) => Ok(self.stop_at_findings()),
            None => {
                self.start_of(Thread::default())?;
                Ok(Halt::saying(Reason::Entry, "This is the launch's start."))
            }
        }
    }

    /// Goes to the first line of a thread.
    fn start_of(&mut self, thread: Thread) -> Result<(), Halt> {
        self.stepper
            .seek(self.stepper.checkpoint_before_block(thread.block));
        self.run(Heed::Nothing, |this, turn| {
            turn.has(thread) && this.code.ops[turn.op].is_stop()
        })?;
        (self.focus, self.depth) = (thread, 1);
        Ok(())
    }

    fn choose(&mut self, focus: Focus) -> Moved {
        let (launch, old) = (self.run.launch, self.focus);
        let block = focus.block.map_or(Ok(old.block), |it| {
            Self::number_of("block", &it, launch.grid)
        })?;
        let number = focus.thread.map_or(Ok(old.number.into()), |it| {
            Self::number_of("thread", &it, launch.block)
        })?;
        let threads: u32 = launch.block.iter().product();
        let warp = Self::number_of(
            "warp",
            &[focus.warp.unwrap_or(number / 32)],
            [threads.div_ceil(32), 1, 1],
        )?;
        let lanes = (threads - 32 * warp as u32).min(32);
        let lane = focus
            .lane
            .unwrap_or((number % 32).min(u64::from(lanes) - 1));
        let number = (32 * warp + Self::number_of("lane", &[lane], [lanes, 1, 1])?) as u32;
        let thread = Thread { block, number };
        if self.stepper.running_blocks().any(|it| it == block) {
            (self.focus, self.depth) = (
                thread,
                if thread == old {
                    self.depth
                } else {
                    usize::MAX
                },
            );
            return stepped();
        }
        let way = if block < self.stepper.started_blocks() {
            "back"
        } else {
            "on"
        };
        self.start_of(thread)?;
        Ok(Halt::saying(
            Reason::Step,
            format!(
                "Blocks run one after another, so the launch has gone {way} to this one's start."
            ),
        ))
    }

    fn go_to_writer(&mut self, expression: &str, at: At) -> Moved {
        let (watched, now) = (self.watched(expression, at)?, self.stepper.time());
        let is_global = Space::split(watched.bytes.start).0 == Space::Global;
        let start = if is_global {
            0
        } else {
            self.stepper.checkpoint_before_block(self.focus.block)
        };
        let found = self.last(
            start..now,
            |stepper, checkpoint| {
                !is_global || stepper.may_have_written(checkpoint, &watched.bytes)
            },
            // Of lanes that write together, the last one's value stays.
            |this, turn| this.writers(turn, &watched).pop().map(|it| it.0),
        )?;
        self.stepper.seek(found.map_or(now, |it| it.0));
        let (_, thread) = found.ok_or(format!(
            "nothing in this launch has written {expression} so far"
        ))?;
        (self.focus, self.depth) = (thread, usize::MAX);
        Ok(Halt::saying(Reason::Step, self.describe_write(&watched)))
    }
}

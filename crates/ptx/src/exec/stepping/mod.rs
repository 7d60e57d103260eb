//! A launch that a debugger moves through, forwards and backwards.
//!
//! Time counts the operations that warps have run. One run, at the *frontier*, works on the program's memory and
//! tells the observer, and it never goes back. It leaves checkpoints behind. To be at an earlier time, a second
//! run repeats the launch from a checkpoint, on copies of memory. When the checkpoints outgrow their budget, every
//! other one is dropped.

mod machine;
mod past;
mod view;

use std::ops::Range;

use super::grid::{self, Job};
use super::host::StandardFloats;
use super::{Watcher, entry};
use crate::ir::{Action, Reg};
use crate::lower::{Callee, Provided, Style};
use crate::{AccessKind, Fault, FaultKind, KernelObserver, Launch, Memory, Outcome, Program};
use crate::{Space, limits};
use machine::{Machine, MachineState};
use past::Past;

pub use machine::Tape;
pub use view::{Activation, Intent, Thread, Turn};

/// The operations between two checkpoints, at first.
const FIRST_INTERVAL: u64 = 1 << 14;
/// After a bad access, a launch goes on for at most this many, in which an observer may find more.
const STEPS_AFTER_FAULT: u64 = 1 << 22;

/// A launch that has halted before an operation. See [`Program::launch_stepped`].
pub struct Stepper<'a> {
    job: &'a Job<'a>,
    /// The same launch on the memory of the past.
    repeated_job: &'a Job<'a>,
    past: &'a Past<'a>,
    frontier: Machine<'a>,
    /// The run that is shown, unless that is the frontier.
    repeated: Option<Machine<'a>>,
    checkpoints: Vec<Checkpoint>,
    checkpoint_bytes: usize,
    interval: u64,
    /// The page that was saved last, for the latest checkpoint.
    saved: Range<u64>,
    /// The first fault, with the time of the operation that had it.
    fault: Option<(u64, Box<Fault>)>,
    /// Whether the frontier can go no further.
    is_over: bool,
    has_strayed: bool,
}

struct Checkpoint {
    state: MachineState,
    turn: Option<Turn>,
    bytes: usize,
}

impl Program {
    /// Runs a kernel as [`Program::launch_observed`] does, but first lets `debugger` move through it. The launch
    /// then runs to its end. The observer hears of everything once, however often the debugger goes back.
    ///
    /// The device's clocks count operations. On a program from [`Program::for_stepping`], registers have names and
    /// keep their values.
    pub fn launch_stepped(
        &self,
        launch: &Launch<'_>,
        memory: &dyn Memory,
        observer: &mut dyn KernelObserver,
        debugger: impl FnOnce(&mut Stepper<'_>),
    ) -> Outcome {
        let Ok(executable) = self.executable(launch.kernel, Style::Faithful) else {
            return self.launch_observed(launch, memory, observer);
        };
        let (_shared, _floats) = (entry::share_order(executable), StandardFloats::enter());
        let past = Past::new(memory);
        let [job, repeated_job] = [memory, &past]
            .map(|memory| Job::new(self.module(), executable, launch, memory, &Watcher::Stepper));
        let first = MachineState::first(Tape::starting_at(job.nanoseconds()));
        let mut stepper = Stepper {
            job: &job,
            repeated_job: &repeated_job,
            past: &past,
            frontier: Machine::new(&job, Some(&mut *observer), first, false),
            repeated: None,
            checkpoints: Vec::new(),
            checkpoint_bytes: 0,
            interval: FIRST_INTERVAL,
            saved: 0..0,
            fault: None,
            is_over: false,
            has_strayed: false,
        };
        stepper.add_checkpoint();
        debugger(&mut stepper);
        let mut outcome = stepper.finish();
        observer.launch_end(&mut outcome);
        outcome
    }
}

impl<'a> Stepper<'a> {
    fn machine(&self) -> &Machine<'a> {
        self.repeated.as_ref().unwrap_or(&self.frontier)
    }

    /// How many operations have run before the next one.
    #[inline]
    pub fn time(&self) -> u64 {
        self.machine().state.time
    }

    /// Who runs next, and what. It is nobody at the launch's end, and in a deadlock.
    #[inline]
    pub fn turn(&self) -> Option<Turn> {
        self.machine().turn()
    }

    /// The fault that the launch has come to. Time goes no further than the operation that has it.
    pub fn fault(&self) -> Option<&Fault> {
        self.fault.as_ref().map(|(_, fault)| &**fault)
    }

    /// Whether a repeated run has gone another way than the first, since this was last asked. That happens when
    /// something other than the launch has changed its memory.
    pub fn has_strayed(&mut self) -> bool {
        std::mem::take(&mut self.has_strayed)
    }

    /// The launch's observer.
    pub fn observer(&self) -> &dyn KernelObserver {
        (self.frontier.worker.observer.as_deref()).expect("the frontier is observed")
    }

    /// The latest time that has been reached.
    pub fn furthest(&self) -> u64 {
        (self.fault.as_ref()).map_or(self.frontier.state.time, |&(time, _)| time)
    }

    /// Whether the frontier shows the furthest time. An operation that faults has left it half way.
    fn is_frontier_whole(&self) -> bool {
        self.fault().is_none_or(|it| it.kind == FaultKind::Deadlock)
    }

    /// Runs one operation, and returns whether time has advanced. It does not at the end, or at a fault.
    pub fn step(&mut self) -> bool {
        let (time, furthest) = (self.time(), self.furthest());
        let Some(repeated) = &mut self.repeated else {
            return self.advance_frontier();
        };
        if time >= furthest {
            return false;
        }
        let is_lost = repeated.turn().is_none() || repeated.step().is_err();
        let turn = repeated.turn();
        let next = (self.checkpoints).partition_point(|it| it.state.time <= time);
        match self.checkpoints.get(next) {
            // Starting afresh also frees the copies of pages.
            Some(next) if is_lost || next.state.time == time + 1 => {
                self.has_strayed |= is_lost || next.turn != turn;
                self.restore(next.state.time);
            }
            _ if (is_lost || time + 1 == furthest) && self.is_frontier_whole() => {
                self.has_strayed |= self.frontier.turn() != turn;
                self.repeated = None;
            }
            _ => self.has_strayed |= is_lost,
        }
        self.time() > time
    }

    /// Goes to a time that has been reached before.
    pub fn seek(&mut self, time: u64) {
        let time = time.min(self.furthest());
        if time == self.furthest() && self.is_frontier_whole() {
            self.repeated = None;
            return;
        }
        let start = self.checkpoint_before(time + 1).unwrap_or(0);
        if self.repeated.is_none() || !(start..=time).contains(&self.time()) {
            self.restore(start);
        }
        while self.time() < time && self.step() {}
    }

    /// The time of the latest checkpoint before `time`. To go there is quick.
    pub fn checkpoint_before(&self, time: u64) -> Option<u64> {
        let earlier = self.checkpoints.partition_point(|it| it.state.time < time);
        Some(self.checkpoints[earlier.checked_sub(1)?].state.time)
    }

    /// Whether these bytes of global memory may have been written between a checkpoint and the next.
    pub fn may_have_written(&self, checkpoint: u64, bytes: &Range<u64>) -> bool {
        self.past.has_changed(bytes, checkpoint)
    }

    /// The time of the latest checkpoint, up to now, before which a block had done nothing.
    pub fn checkpoint_before_block(&self, block: u64) -> u64 {
        let earlier = (self.checkpoints).partition_point(|it| it.state.next_block <= block);
        self.checkpoints[earlier.saturating_sub(1)].state.time
    }

    /// The same for the first one at which it had ended, if there is one yet.
    pub fn checkpoint_after_block(&self, block: u64) -> Option<u64> {
        let mut states = self.checkpoints.iter().map(|it| &it.state);
        let is_over = |state: &&MachineState| {
            state.next_block > block && state.resident.iter().all(|it| it.id.index != block)
        };
        states.find(is_over).map(|it| it.time)
    }

    /// The bytes that checkpoints take, beyond one copy of each page that the launch has written.
    pub fn history_bytes(&self) -> usize {
        self.checkpoint_bytes + self.past.extra_bytes()
    }

    fn restore(&mut self, time: u64) {
        self.repeated = None;
        // SAFETY: only the run that has just been dropped had its regions.
        unsafe { self.past.rewind(time) };
        let index = self.checkpoints.partition_point(|it| it.state.time < time);
        let state = self.checkpoints[index].state.clone();
        self.repeated = Some(Machine::new(self.repeated_job, None, state, true));
    }

    fn advance_frontier(&mut self) -> bool {
        let Some(turn) = self.turn().filter(|_| self.fault.is_none()) else {
            return false;
        };
        let time = self.time();
        self.save_pages(turn);
        let result = self.frontier.step();
        self.is_over = result.is_err();
        let passed = || self.frontier.worker.report.fault.clone();
        if let Some(fault) = passed().or(result.err()) {
            // In a deadlock the last operation went well, and the frontier shows who waits where.
            let is_after = fault.kind == FaultKind::Deadlock;
            self.fault = Some((time + u64::from(is_after), fault));
            self.seek(self.furthest());
            return is_after;
        }
        let latest = self.checkpoints[self.checkpoints.len() - 1].state.time;
        // A checkpoint between blocks is worth waiting for, as it holds no registers.
        let wait = if self.frontier.is_between_blocks {
            self.interval
        } else {
            4 * self.interval
        };
        if time - latest >= wait && self.frontier.bytes() <= limits::HISTORY_BYTES / 4 {
            self.add_checkpoint();
        }
        true
    }

    /// Saves what the operation of `turn` is about to overwrite or to free.
    fn save_pages(&mut self, turn: Turn) {
        let code = &self.job.executable.code;
        let latest = self.checkpoints[self.checkpoints.len() - 1].state.time;
        let action = code.ops[turn.op].action;
        if let Action::Call(Some(callee)) = action
            && let Callee::Provided(Provided::Free) = code.callees[&callee]
        {
            for thread in turn.threads() {
                let frame = self.register(thread, &[], Reg::FRAME).unwrap_or(0);
                let mut argument = [0; 8];
                self.read(thread, Space::Local.generic(frame), &mut argument);
                let mut address = u64::from_le_bytes(argument);
                while crate::Heap::ADDRESSES.contains(&address)
                    && let Some(page) = self.past.save(address, latest)
                {
                    address = page.end;
                }
            }
        }
        let may_be_global = action.access().is_some_and(|it| {
            !matches!(action, Action::Load(_))
                && !matches!(it.space, Some(Space::Shared | Space::Local))
        });
        let intent = may_be_global.then(|| self.intent()).flatten();
        for intent in intent.iter().filter(|it| it.kind != AccessKind::Load) {
            for address in crate::bits(turn.lanes).map(|lane| intent.addresses[lane]) {
                if !self.saved.contains(&address) && Space::split(address).0 == Space::Global {
                    self.saved = self.past.save(address, latest).unwrap_or(0..0);
                }
            }
        }
    }

    fn add_checkpoint(&mut self) {
        while self.checkpoints.len() > 1
            && (self.checkpoints.len() >= limits::CHECKPOINTS
                || self.history_bytes() + self.frontier.bytes() > limits::HISTORY_BYTES)
        {
            let mut is_kept = false;
            self.checkpoints.retain(|_| {
                is_kept = !is_kept;
                is_kept
            });
            let times = Vec::from_iter(self.checkpoints.iter().map(|it| it.state.time));
            self.past.keep_only(&times);
            self.checkpoint_bytes = self.checkpoints.iter().map(|it| it.bytes).sum();
            self.interval = self.interval.saturating_mul(2);
        }
        self.checkpoint_bytes += self.frontier.bytes();
        self.checkpoints.push(Checkpoint {
            state: self.frontier.save(),
            turn: self.frontier.turn(),
            bytes: self.frontier.bytes(),
        });
        self.saved = 0..0;
    }

    /// Runs what is left of the launch, and keeps no history of that.
    fn finish(self) -> Outcome {
        let (mut machine, mut is_over) = (self.frontier, self.is_over);
        let mut fault = self.fault.map(|(_, fault)| fault);
        let mut steps_left = STEPS_AFTER_FAULT;
        while !is_over && steps_left > 0 && machine.turn().is_some() {
            let result = machine.step();
            is_over = result.is_err();
            let passed = || machine.worker.report.fault.clone();
            fault = fault.or_else(passed).or(result.err());
            steps_left -= u64::from(fault.is_some());
        }
        machine.worker.report.fault = fault;
        grid::conclude(vec![machine.worker.report])
    }
}

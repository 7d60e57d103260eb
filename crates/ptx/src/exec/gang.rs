//! Runs one gang: the loop over operations, and its branches.

use std::sync::atomic::{self, Ordering};

use super::affine::Affine;
use super::grid::{Job, Worker};
use super::mask::{Active, Mask};
use super::memo::Memo;
use super::memory::Window;
use super::paths::{Path, State};
use super::registers::Registers;
use super::spin::SpinDetector;
use super::{Shortcut, screening};
use crate::error::{Fault, FaultKind};
use crate::ir::{Action, Op, Reg, Target};
use crate::observer::BlockId;
use crate::types::Space;

/// The gang pauses this often in any loop, so that the launch can be watched and stopped.
const PAUSE_TURNS: u32 = 1 << 12;

pub type Fallible<T = ()> = Result<T, Box<Fault>>;

/// A conditional branch.
pub struct Branch {
    pub predicate: Reg,
    /// Its index in [`Gang::settled`], if it is the same in every block.
    pub settled: Option<usize>,
    pub taken: Target,
    pub other: Target,
}

/// Why a gang stopped running, from the least urgent to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Done,
    /// All of its lanes wait.
    Blocked,
    Paused,
    /// It seems to wait for another thread's store.
    Spinning,
}

#[derive(Clone)]
pub struct Gang {
    pub registers: Registers,
    pub paths: Vec<Path>,
    /// The lanes that have not exited.
    pub live: Mask,
    /// The number in the block of the first lane's thread.
    pub first_thread: usize,
    /// All of its lanes.
    pub everyone: Active,
    /// For each hoisted predicate that a branch tests, the lanes for which it holds.
    pub settled: Vec<Mask>,
    pub memos: Vec<Memo>,
    /// Each lane's stack, one after the other.
    pub stacks: Vec<u128>,
    /// For each lane, what its calls will need in order to return.
    pub calls: Vec<Vec<u64>>,
    pub turns: u32,
    pub spin: SpinDetector,
}

/// The distance between two lanes' stacks. An odd number of cache lines keeps them in different sets.
pub fn stack_stride(stack_bytes: u64) -> usize {
    if stack_bytes < 64 {
        stack_bytes.next_multiple_of(16) as usize
    } else {
        (stack_bytes.div_ceil(64) as usize | 1) * 64
    }
}

impl Gang {
    pub fn new() -> Gang {
        let (paths, live, settled, memos, stacks, calls) = Default::default();
        Gang {
            registers: Registers::new(),
            paths,
            live,
            first_thread: 0,
            everyone: Active::default(),
            settled,
            memos,
            stacks,
            calls,
            turns: 0,
            spin: SpinDetector::default(),
        }
    }

    /// Frees what the next launch cannot reuse, and returns the size of the rest.
    pub fn retire(&mut self) -> usize {
        (self.stacks, self.calls) = Default::default();
        self.registers.bytes() + size_of_val(&self.memos[..])
    }

    /// Runs until every lane has exited or waits, or it is time for a pause.
    pub fn run(
        &mut self,
        worker: &mut Worker<'_>,
        block: BlockId,
        shared: Window,
    ) -> Fallible<Status> {
        let mut run = Run::new(worker, self, block, shared);
        let paused = if run.worker.observer.is_some() || run.job.plain {
            run.paths::<true>()
        } else {
            run.paths::<false>()
        }?;
        Ok(self.end_turn(paused))
    }

    /// Says why none of its lanes run, and readies those that stepped aside.
    #[inline(always)]
    pub fn end_turn(&mut self, paused: bool) -> Status {
        let mut status = if paused {
            Status::Paused
        } else if self.paths.is_empty() {
            Status::Done
        } else {
            Status::Blocked
        };
        while let Some(index) = self
            .paths
            .iter()
            .position(|path| path.state == State::Aside)
        {
            let path = self.paths.swap_remove(index);
            self.park(path.pc, path.mask, State::Ready);
            status = Status::Spinning;
        }
        status
    }
}

/// A gang while it runs.
pub struct Run<'r, 'a> {
    pub job: &'a Job<'a>,
    pub worker: &'r mut Worker<'a>,
    pub gang: &'r mut Gang,
    pub block: BlockId,
    pub shared: Window,
    pub local: Window,
    pub active: Active,
    pub pc: usize,
    /// Where the earliest of the other ready paths is.
    pub meeting: usize,
}

/// Where the active lanes go after an operation.
pub enum Next {
    Following,
    /// They have been parked or have exited.
    Elsewhere,
    To(usize),
    /// As `Elsewhere`, and the gang should pause.
    Pause,
}

impl<'r, 'a> Run<'r, 'a> {
    #[inline(always)]
    pub fn new(
        worker: &'r mut Worker<'a>,
        gang: &'r mut Gang,
        block: BlockId,
        shared: Window,
    ) -> Self {
        let stack_bytes = worker.job.executable.code.stack_bytes;
        let local = Window {
            space: Space::Local,
            start: 0,
            len: stack_bytes,
            host: gang.stacks.as_mut_ptr().cast(),
            lane_stride: stack_stride(stack_bytes),
        };
        Run {
            job: worker.job,
            worker,
            gang,
            block,
            shared,
            local,
            active: Active::default(),
            pc: 0,
            meeting: 0,
        }
    }

    /// Runs the operation at `pc` alone, as an observed launch would.
    pub fn one_step(&mut self, pc: usize, lanes: Mask) -> Fallible<Next> {
        self.activate(lanes);
        self.pc = pc;
        self.watched_step(&self.job.executable.prepared.shortcuts[pc])
    }

    /// Calls `work`, which must be `#[inline(always)]`, compiled for the host's vectors.
    #[inline(always)]
    pub fn vectorized<R>(&mut self, work: impl FnOnce(&mut Self) -> R) -> R {
        self.job.vectors.run(self, work)
    }

    /// Runs paths until none is ready, or until a pause, which it reports. It is compiled twice, so
    /// that an ordinary launch pays nothing for observers and tests.
    #[inline(never)]
    fn paths<const WATCHED: bool>(&mut self) -> Fallible<bool> {
        let shortcuts = &self.job.executable.prepared.shortcuts[..];
        let mut next_path = self.gang.take_earliest();
        while let Some((mut pc, mask)) = next_path {
            self.activate(mask);
            loop {
                let shortcut = &shortcuts[pc];
                // The commonest operations come first, with the least in their way.
                if !WATCHED && let Shortcut::Compute(computation) = shortcut {
                    computation.run(&mut self.gang.registers, &self.active);
                    pc += 1;
                } else if !WATCHED && let Shortcut::Transfer(transfer) = shortcut {
                    self.pc = pc;
                    pc += transfer.run(self)?;
                } else {
                    self.pc = pc;
                    let next = if WATCHED {
                        self.watched_step(shortcut)
                    } else {
                        self.step(shortcut)
                    };
                    pc = match next? {
                        Next::Following => pc + 1,
                        Next::To(pc) => pc,
                        Next::Elsewhere => {
                            next_path = self.gang.take_earliest();
                            break;
                        }
                        Next::Pause => return Ok(true),
                    };
                }
                if pc >= self.meeting {
                    next_path = Some(self.gang.meet(pc, self.active.mask, self.meeting));
                    break;
                }
            }
        }
        Ok(false)
    }

    /// Makes these the active lanes. All other live lanes are parked.
    #[inline(always)]
    fn activate(&mut self, mask: Mask) {
        if mask == self.gang.everyone.mask {
            (self.active, self.meeting) = (self.gang.everyone, usize::MAX);
        } else {
            self.vectorized(
                #[inline(always)]
                |run| run.activate_some(mask),
            );
        }
    }

    /// The same for lanes that are not all of the gang.
    #[inline(always)]
    fn activate_some(&mut self, mask: Mask) {
        self.active.select(mask, &self.gang.registers.geometry);
        (self.active.protected, self.meeting) = (0, usize::MAX);
        for path in &self.gang.paths {
            self.active.protected |= self.job.executable.code.ops[path.pc].live;
            if path.state == State::Ready {
                self.meeting = self.meeting.min(path.pc);
            }
        }
    }

    #[inline(always)]
    fn step(&mut self, shortcut: &Shortcut) -> Fallible<Next> {
        if let Shortcut::Branch(branch) = shortcut {
            return Ok(self.branch(branch));
        }
        let op = &self.job.executable.code.ops[self.pc];
        match shortcut {
            Shortcut::Shuffle(_, Some(reduction)) if let Some(pc) = self.reduce(reduction) => {
                return Ok(Next::To(pc));
            }
            Shortcut::Shuffle(pattern, _) if self.active.whole_warps => {
                self.screen_meetings(op, u32::MAX);
                pattern.apply(&mut self.gang.registers, op, &self.active)
            }
            Shortcut::Barrier if self.is_whole_block() => {
                if let Some(screen) = &mut self.worker.screen {
                    screening::barrier(screen, std::slice::from_ref(self.gang), true);
                }
            }
            _ => return self.rare_step(op),
        }
        Ok(Next::Following)
    }

    /// A step that an observer may want to see, or that a test wants done plainly.
    #[inline(always)]
    fn watched_step(&mut self, shortcut: &Shortcut) -> Fallible<Next> {
        let (pc, recorded) = (self.pc, self.before_step(self.pc));
        let registers = &mut self.gang.registers;
        match shortcut {
            Shortcut::Compute(computation) if self.job.plain => {
                computation.by_lane(registers, &self.active)
            }
            Shortcut::Compute(computation) => computation.run(registers, &self.active),
            Shortcut::Transfer(transfer) => self.transfer(transfer)?,
            Shortcut::Branch(branch) => return Ok(self.branch(branch)),
            _ => match self.rare_step(&self.job.executable.code.ops[pc])? {
                Next::Following => {}
                next => return Ok(next),
            },
        }
        self.after_step(pc, self.active.mask.0[0], recorded);
        Ok(Next::Following)
    }

    #[inline(never)]
    fn rare_step(&mut self, op: &Op) -> Fallible<Next> {
        match &op.action {
            &Action::Jump(target) => return Ok(self.jump(target)),
            &Action::Collective(collective) => return Ok(self.collective(collective, op)),
            &Action::Barrier(barrier) => return self.arrive(barrier, op),
            Action::Exit => {
                self.exit(self.pc, self.active.mask);
                return Ok(Next::Elsewhere);
            }
            &Action::Product(product) => self.product(product, op),
            &Action::Texturing(texturing) => self.texturing(texturing, op)?,
            Action::Atomic(access, function) => self.atomic(access, function, op)?,
            Action::LoadPrefix(access) => self.load_prefix(access, op)?,
            &Action::Call(callee) => return self.call(callee, op),
            Action::Return => return Ok(self.return_from_call()),
            Action::ActiveMask => {
                let mask = self.active.mask;
                self.gang
                    .registers
                    .write_lanes(op.dst[0], mask, |lane| mask.0[lane / 32].into());
            }
            Action::Clock => self.gang.registers.write(
                op.dst[0],
                Affine::uniform(self.worker.nanoseconds()),
                &self.active,
            ),
            &Action::Fence(order, scope) => {
                atomic::fence(Ordering::SeqCst);
                self.gang.spin.polled(0);
                self.worker.screen.iter_mut().for_each(|it| it.fence(scope));
                self.report(self.pc, self.active.mask, |observer, site| {
                    observer.fence(site, order, scope)
                });
            }
            &Action::Copies(copies) => {
                self.screen_copies(copies);
                self.report(self.pc, self.active.mask, |observer, site| {
                    observer.copies(site, copies)
                })
            }
            Action::Sleep => self.gang.spin.polled(0),
            Action::Trap => return Err(self.fault(FaultKind::Trap, self.active.mask)),
            // Lowering leaves no label, and the other four always have a shortcut.
            Action::Unsupported
            | Action::Label(_)
            | Action::Compute(_)
            | Action::Load(_)
            | Action::Store(_)
            | Action::Branch { .. } => return Err(self.unsupported(op, None, self.active.mask)),
        }
        Ok(Next::Following)
    }

    #[inline(always)]
    fn branch(&mut self, branch: &Branch) -> Next {
        match self.gang.registers.uniform(branch.predicate) {
            Some(0) => self.jump(branch.other),
            Some(_) => self.jump(branch.taken),
            None => self.vectorized(
                #[inline(always)]
                |run| run.diverge(branch),
            ),
        }
    }

    #[inline(always)]
    fn diverge(&mut self, branch: &Branch) -> Next {
        let &Branch { taken, other, .. } = branch;
        let holds = match branch.settled {
            Some(index) => self.gang.settled[index],
            None => self
                .gang
                .registers
                .true_lanes(branch.predicate, self.active.warps),
        };
        let (early, late, goes) = if taken <= other {
            (taken, other, holds)
        } else {
            (other, taken, !holds)
        };
        let (going, staying) = (self.active.mask & goes, self.active.mask & !goes);
        if staying.is_empty() || going.is_empty() {
            return self.jump(if going.is_empty() { late } else { early });
        }
        if matches!(
            self.job.executable.code.ops[late.index()].action,
            Action::Exit
        ) {
            // Lanes that are gone need no registers kept, and hold up no barrier.
            self.exit(late.index(), staying);
        } else {
            self.gang.park(late.index(), staying, State::Ready);
        }
        self.activate_some(going);
        self.jump(early)
    }

    #[inline(always)]
    fn jump(&mut self, target: Target) -> Next {
        if target.index() > self.pc {
            return Next::To(target.index());
        }
        if self.gang.spin.runs_out() {
            self.gang
                .park(target.index(), self.active.mask, State::Aside);
            return Next::Elsewhere;
        }
        if self.time_to_pause() {
            self.gang
                .park(target.index(), self.active.mask, State::Ready);
            return Next::Pause;
        }
        Next::To(target.index())
    }

    /// Whether the active lanes are all that live in the block.
    #[inline(always)]
    fn is_whole_block(&self) -> bool {
        self.gang.paths.is_empty() && self.job.block_threads <= self.job.gang_lanes
    }

    /// Counts a turn of a loop or a call.
    #[inline(always)]
    pub fn time_to_pause(&mut self) -> bool {
        self.gang.turns = self.gang.turns.wrapping_add(1);
        self.gang.turns.is_multiple_of(PAUSE_TURNS)
    }

    #[inline(never)]
    fn exit(&mut self, pc: usize, lanes: Mask) {
        self.gang.live = self.gang.live & !lanes;
        self.report(pc, lanes, |observer, site| observer.exit(site));
        self.complete_collectives();
    }

    /// The fault of some lanes at the current operation.
    #[cold]
    pub fn fault(&self, kind: FaultKind, lanes: Mask) -> Box<Fault> {
        self.job.fault(kind, self.block, self.gang, self.pc, lanes)
    }
}

//! Runs a launch one operation at a time, in the order of an observed launch.
//!
//! `grid`, `block` and `gang` keep their places in nested loops. Here those places are plain data, so a run can
//! halt anywhere, and a copy of it can go on from there.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Turn;
use crate::exec::block::Block;
use crate::exec::gang::{Fallible, Next, Run, Status};
use crate::exec::grid::{Job, Worker};
use crate::exec::mask::Mask;
use crate::exec::rounds::Rounds;
use crate::observer::KernelObserver;

/// By how much the device's clocks advance with each operation. No host is that fast, so they never run ahead.
const NANOSECONDS_PER_STEP: u64 = 4;

/// What makes a repeated run the same as the first, where a kernel asks the world.
#[derive(Clone, Default)]
pub struct Tape {
    /// What the clocks read.
    pub clock: u64,
    /// Whether the driver has done all this before, and is to be left alone.
    pub is_repeat: bool,
    /// What each call of `malloc` gave, and how many of those this run has made.
    allocations: Arc<Mutex<Vec<u64>>>,
    allocated: usize,
}

impl Tape {
    pub fn starting_at(clock: u64) -> Self {
        Self {
            clock,
            ..Self::default()
        }
    }

    /// In a repeated run, what the next call of `malloc` gave.
    pub fn repeat_malloc(&mut self) -> Option<u64> {
        self.is_repeat.then(|| {
            self.allocated += 1;
            let earlier = self.allocations.lock().get(self.allocated - 1).copied();
            earlier.unwrap_or(0)
        })
    }

    pub fn record_malloc(&mut self, address: u64) {
        self.allocated += 1;
        self.allocations.lock().push(address);
    }
}

/// All of a run but the device's memory.
#[derive(Clone, Default)]
pub struct MachineState {
    /// How many operations have run.
    pub time: u64,
    pub resident: Vec<Block>,
    pub next_block: u64,
    tape: Tape,
    rounds: Rounds,
    /// Whose turn it is: which resident block, and which of its warps.
    block: usize,
    gang: usize,
    /// What has come of this block's warps so far.
    status: Option<Status>,
    /// The lanes that run next, and where. They are in no path meanwhile.
    running: Option<(usize, Mask)>,
}

impl MachineState {
    pub fn first(tape: Tape) -> Self {
        Self {
            tape,
            ..Self::default()
        }
    }
}

pub struct Machine<'a> {
    pub worker: Worker<'a>,
    pub state: MachineState,
    /// Whether the only resident block has done nothing yet.
    pub is_between_blocks: bool,
    spare: Option<Block>,
}

impl<'a> Machine<'a> {
    pub fn new(
        job: &'a Job<'a>,
        observer: Option<&'a mut dyn KernelObserver>,
        state: MachineState,
        is_repeat: bool,
    ) -> Self {
        let mut worker = Worker::new(job, observer);
        worker.tape = Some(Tape {
            is_repeat,
            ..state.tape.clone()
        });
        let mut machine = Self {
            worker,
            state,
            is_between_blocks: false,
            spare: None,
        };
        if machine.state.resident.is_empty() {
            machine.begin_round();
            machine.take_lanes();
        }
        machine
    }

    /// A copy to go on from. Between blocks it holds no registers.
    pub fn save(&self) -> MachineState {
        let tape = self.worker.tape.clone().unwrap_or_default();
        match self.is_between_blocks {
            true => MachineState {
                time: self.state.time,
                next_block: self.state.next_block - 1,
                ..MachineState::first(tape)
            },
            false => MachineState {
                tape,
                ..self.state.clone()
            },
        }
    }

    /// How large that copy would be.
    pub fn bytes(&self) -> usize {
        let blocks = self.state.resident.iter().map(Block::bytes);
        size_of::<MachineState>() + blocks.filter(|_| !self.is_between_blocks).sum::<usize>()
    }

    #[inline]
    pub fn turn(&self) -> Option<Turn> {
        let (op, lanes) = self.state.running?;
        Some(Turn {
            block: self.state.resident[self.state.block].id.index,
            warp: self.state.gang as u32,
            lanes: lanes.0[0],
            op,
        })
    }

    /// Runs the operation of [`Self::turn`], and finds whose turn is next.
    pub fn step(&mut self) -> Fallible {
        let state = &mut self.state;
        let Some((pc, lanes)) = state.running.take() else {
            return Ok(());
        };
        let block = &mut state.resident[state.block];
        let (id, shared) = (block.id, block.shared_window(self.worker.job));
        let mut run = Run::new(&mut self.worker, &mut block.gangs[state.gang], id, shared);
        let next = run.one_step(pc, lanes)?;
        let (lanes, meeting) = (run.active.mask, run.meeting);
        let gang = &mut block.gangs[state.gang];
        let is_paused = matches!(next, Next::Pause);
        state.running = match next {
            Next::Following if pc + 1 < meeting => Some((pc + 1, lanes)),
            Next::Following => Some(gang.meet(pc + 1, lanes, meeting)),
            Next::To(pc) if pc < meeting => Some((pc, lanes)),
            Next::To(pc) => Some(gang.meet(pc, lanes, meeting)),
            Next::Elsewhere => gang.take_earliest(),
            Next::Pause => None,
        };
        state.time += 1;
        self.is_between_blocks = false;
        (self.worker.tape.iter_mut()).for_each(|it| it.clock += NANOSECONDS_PER_STEP);
        if state.running.is_none() {
            self.pass_on(is_paused)?;
        }
        Ok(())
    }

    /// Ends a warp's turn, and those of the next ones until one has lanes that are ready.
    fn pass_on(&mut self, mut is_paused: bool) -> Fallible {
        while self.state.running.is_none() && !self.state.resident.is_empty() {
            let state = &mut self.state;
            let block = &mut state.resident[state.block];
            let status = block.gangs[state.gang].end_turn(std::mem::take(&mut is_paused));
            let status = state.status.take().map_or(status, |it| it.max(status));
            state.gang = (state.gang + 1) % block.gangs.len();
            if state.gang > 0 {
                state.status = Some(status);
            } else if let Some(status) = block.end_pass(&mut self.worker, status)? {
                self.end_block_turn(status);
            }
            self.take_lanes();
        }
        Ok(())
    }

    fn take_lanes(&mut self) {
        let state = &mut self.state;
        let block = state.resident.get_mut(state.block);
        state.running = block.and_then(|it| it.gangs[state.gang].take_earliest());
    }

    fn end_block_turn(&mut self, status: Status) {
        let state = &mut self.state;
        state.rounds.note(status);
        if status == Status::Done {
            let block = state.resident.remove(state.block);
            self.worker.end_block(&block);
            self.spare = Some(block);
        } else {
            state.block += 1;
        }
        if state.block == state.resident.len() {
            state.block = 0;
            self.begin_round();
        }
    }

    fn begin_round(&mut self) {
        let (state, job) = (&mut self.state, self.worker.job);
        if state.rounds.begin(job.launch, state.resident.len()) && state.next_block < job.blocks {
            let mut block = self.spare.take().unwrap_or_else(|| {
                let mut block = Block::default();
                block.prepare(job);
                block
            });
            self.worker.start_block(&mut block, state.next_block);
            self.is_between_blocks = state.resident.is_empty();
            state.next_block += 1;
            state.resident.push(block);
        }
    }
}

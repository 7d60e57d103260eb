//! What a debugger sees of a launch that has halted.

use super::Stepper;
use crate::exec::block::Block;
use crate::exec::gang::{Gang, stack_stride};
use crate::ir::Reg;
use crate::lower::Routine;
use crate::observer::{AccessKind, LaneValues, Waiting};
use crate::types::Space;

/// One thread of a launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Thread {
    /// Its block's number, with x counting fastest.
    pub block: u64,
    /// Its number in the block, counted in the same way.
    pub number: u32,
}

/// Some lanes of one warp, at one operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Turn {
    /// The number of their block.
    pub block: u64,
    /// The number of their warp in it.
    pub warp: u32,
    /// A bit for each lane.
    pub lanes: u32,
    /// Its index in [`Listing::ops`](crate::Listing::ops).
    pub op: usize,
}

/// What the operation that runs next is about to do to memory.
#[derive(Clone, Copy, Debug)]
pub struct Intent {
    /// Whether it reads or writes.
    pub kind: AccessKind,
    /// The bytes that each lane accesses.
    pub size: u64,
    /// The lanes' generic addresses.
    pub addresses: LaneValues,
}

/// A call that a thread is in.
#[derive(Clone, Copy, Debug)]
pub struct Activation<'a> {
    /// The function.
    pub routine: &'a Routine,
    /// The operation that it runs next, waits at, or has made a call by.
    pub op: usize,
    /// Where the thread's stack of calls has the registers that the call of it saved.
    saved_at: usize,
}

impl Turn {
    /// The thread of one of the warp's lanes.
    pub fn thread(&self, lane: usize) -> Thread {
        Thread {
            block: self.block,
            number: 32 * self.warp + lane as u32,
        }
    }

    /// Those of its lanes.
    pub fn threads(self) -> impl Iterator<Item = Thread> {
        crate::bits(self.lanes).map(move |lane| self.thread(lane))
    }

    /// Whether `thread` is one of them.
    #[inline]
    pub fn has(&self, thread: Thread) -> bool {
        (self.block, self.warp) == (thread.block, thread.number / 32)
            && self.lanes >> thread.lane() & 1 != 0
    }
}

impl Thread {
    /// Its lane in its warp.
    pub fn lane(self) -> usize {
        self.number as usize % 32
    }
}

impl<'a> Stepper<'a> {
    fn block(&self, index: u64) -> Option<&Block> {
        (self.machine().state.resident.iter()).find(|it| it.id.index == index)
    }

    fn gang(&self, thread: Thread) -> Option<&Gang> {
        let gang = (self.block(thread.block)?.gangs).get(thread.number as usize / 32)?;
        (gang.everyone.mask.0[0] >> thread.lane() & 1 != 0).then_some(gang)
    }

    /// How many blocks have started. They start in the order of their numbers.
    pub fn started_blocks(&self) -> u64 {
        self.machine().state.next_block
    }

    /// The blocks that have started and not ended.
    pub fn running_blocks(&self) -> impl Iterator<Item = u64> {
        self.machine().state.resident.iter().map(|it| it.id.index)
    }

    /// Where the live lanes of a block are, in order, and what they wait for.
    pub fn lanes_of(&self, block: u64) -> Vec<(Turn, Option<Waiting>)> {
        let running = self.turn().filter(|it| it.block == block);
        let mut all = Vec::from_iter(running.map(|it| (it, None)));
        for (gang, warp) in self.block(block).iter().flat_map(|it| &it.gangs).zip(0..) {
            all.extend(gang.paths.iter().map(|path| {
                let turn = Turn {
                    block,
                    warp,
                    lanes: path.mask.0[0],
                    op: path.pc,
                };
                (turn, path.state.waiting())
            }));
        }
        all.sort_by_key(|(it, _)| (it.warp, it.lanes.trailing_zeros()));
        all
    }

    /// The calls that a thread is in, innermost first. There are none unless it is alive.
    pub fn calls(&self, thread: Thread) -> Vec<Activation<'a>> {
        let (Some(gang), lane) = (self.gang(thread), thread.lane()) else {
            return Vec::new();
        };
        let parked = (gang.paths.iter()).find(|it| it.mask.0[0] >> lane & 1 != 0);
        let running = self.turn().filter(|it| it.has(thread));
        let mut next = running.map(|it| it.op).or(parked.map(|it| it.pc));
        let (mut stack, mut calls) = (gang.calls.get(lane).map_or(&[][..], |it| it), Vec::new());
        let routines = &self.job.executable.code.routines;
        while let Some(op) = next.take() {
            let routine = &routines[routines.partition_point(|it| it.ops.end <= op)];
            if let Some((&returns_to, rest)) = stack.split_last() {
                stack = &rest[..rest.len() - routine.saved.len()];
                next = Some(returns_to as usize - 1);
            }
            calls.push(Activation {
                routine,
                op,
                saved_at: stack.len(),
            });
        }
        calls
    }

    /// What a register holds for a thread, as it was before the `inner` calls. The bits above its type's are
    /// arbitrary.
    pub fn register(&self, thread: Thread, inner: &[Activation<'_>], reg: Reg) -> Option<u64> {
        let (gang, lane) = (self.gang(thread)?, thread.lane());
        let saver = (inner.iter()).rfind(|it| it.routine.saved.contains(&reg.index()));
        match saver {
            Some(call) => (gang.calls[lane])
                .get(call.saved_at + reg.index() - call.routine.saved.start)
                .copied(),
            None => (reg.index() < self.job.executable.code.slots.len())
                .then(|| gang.registers.read_lane(reg, lane)),
        }
    }

    /// Fills `out` from a generic address, as a thread sees it. Returns whether all of those bytes exist.
    pub fn read(&self, thread: Thread, address: u64, out: &mut [u8]) -> bool {
        let (space, within) = Space::split(address);
        let (job, start) = (self.machine().worker.job, within as usize);
        let whole = match space {
            Space::Global | Space::Const => return self.read_global(address, out),
            Space::Param => Some(job.launch.params),
            Space::Shared => (self.block(thread.block)).map(|it| it.shared_bytes(job)),
            Space::Local => self.gang(thread).map(|gang| {
                let bytes = job.executable.code.stack_bytes;
                let stacks = zerocopy::IntoBytes::as_bytes(&gang.stacks[..]);
                &stacks[thread.lane() * stack_stride(bytes)..][..bytes as usize]
            }),
        };
        let bytes = whole.and_then(|it| it.get(start..)?.get(..out.len()));
        bytes.map(|it| out.copy_from_slice(it)).is_some()
    }

    fn read_global(&self, mut address: u64, mut out: &mut [u8]) -> bool {
        while !out.is_empty() {
            let Some(region) = self.machine().worker.job.memory.region(address) else {
                return false;
            };
            let offset = address - region.start;
            let (part, rest) = out.split_at_mut(out.len().min((region.len - offset) as usize));
            // SAFETY: `Memory` vouches for the region, and the part ends within it.
            unsafe { (region.host.add(offset as usize)).copy_to(part.as_mut_ptr(), part.len()) };
            (address, out) = (address + part.len() as u64, rest);
        }
        true
    }

    /// What the next operation is about to access, if anything.
    pub fn intent(&self) -> Option<Intent> {
        let turn = self.turn()?;
        let op = &self.job.executable.code.ops[turn.op];
        let access = op.action.access()?;
        let (kind, size) = op.transfer()?;
        let mut addresses = [0; 32];
        let gang = &self.block(turn.block)?.gangs[turn.warp as usize];
        gang.registers.show(op.src[0], &mut addresses, |base| {
            let address = base.wrapping_add(access.offset);
            match access.space {
                // A GPU uses only the low half of these.
                Some(space @ (Space::Shared | Space::Local)) => {
                    space.generic(address as i32 as u64)
                }
                _ => address,
            }
        });
        Some(Intent {
            kind,
            size,
            addresses,
        })
    }
}

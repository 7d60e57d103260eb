//! Maps a function's many registers to few, so that a gang's rows stay in the cache.
//!
//! A value that is made and used with no branch or wait in between is *transient*, and all functions
//! share the registers for those. The rest are assigned by a linear scan over the blocks. Each
//! operation learns which of them are live there, so that the executor can write without a mask to
//! any register that no waiting lane needs.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::layout::{self, BasicBlock};
use crate::ir::{Constant, Op, Reg, Value};

#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub wide: bool,
    pub constant: Option<Constant>,
    pub transient: bool,
    /// Which bit stands for it in a set of live registers. Several may share one.
    pub bit: u8,
}

/// The bit of the registers that are never live where lanes wait.
const NEVER_LIVE: u8 = 63;

pub struct Allocator {
    pub slots: Vec<Slot>,
    constants: FxHashMap<Value, Reg>,
    /// Narrow ones, then wide ones.
    free_transients: [Vec<Reg>; 2],
}

impl Allocator {
    pub fn new() -> Allocator {
        let mut allocator = Allocator {
            slots: Vec::new(),
            constants: FxHashMap::default(),
            free_transients: Default::default(),
        };
        assert_eq!(
            allocator.slot(
                Value {
                    wide: true,
                    constant: None
                },
                false
            ),
            Reg::FRAME
        );
        assert_eq!(
            allocator.slot_of(
                Value {
                    wide: true,
                    constant: Some(Constant::Bits(0))
                },
                &mut None
            ),
            Reg::ZERO
        );
        allocator
    }

    fn slot(&mut self, value: Value, transient: bool) -> Reg {
        let bit = if transient {
            NEVER_LIVE
        } else {
            (self.slots.len() % usize::from(NEVER_LIVE)) as u8
        };
        self.slots.push(Slot {
            wide: value.wide,
            constant: value.constant,
            transient,
            bit,
        });
        Reg::new(self.slots.len() - 1)
    }

    /// Rewrites every operand as a slot, and returns the slots that are the function's own. The first of those
    /// are for the `kept` registers, which share theirs with no other.
    pub fn assign(
        &mut self,
        blocks: &mut [BasicBlock],
        values: &[Value],
        kept: &[Reg],
        is_kernel: bool,
    ) -> Range<usize> {
        let first = self.slots.len();
        let mut assigned = self.assign_lasting(blocks, values, kept);
        let own = first..self.slots.len();
        if !is_kernel || !kept.is_empty() {
            // A lane that waits in a function also needs the registers of its callers, and a debugger needs all.
            blocks
                .iter_mut()
                .flatten()
                .for_each(|op| op.live = !(1 << NEVER_LIVE));
        }

        // Going backwards, a transient's last use comes first, and its definition frees it.
        for op in blocks.iter_mut().flatten().rev() {
            for dst in op.dst.iter_mut() {
                let reg = std::mem::replace(dst, Reg::FRAME);
                *dst = self.slot_of(values[reg.index()], &mut assigned[reg.index()]);
                assigned[reg.index()].take_if(|slot| self.slots[slot.index()].transient);
            }
            for dst in op
                .dst
                .iter()
                .filter(|dst| self.slots[dst.index()].transient)
            {
                self.free_transients[usize::from(self.slots[dst.index()].wide)].push(*dst);
            }
            for src in op.src.iter_mut() {
                *src = self.slot_of(values[src.index()], &mut assigned[src.index()]);
            }
        }
        own
    }

    /// Rewrites an operation of the prologue, whose operands are all constants.
    pub fn assign_constants(&mut self, mut op: Op, values: &[Value]) -> Op {
        for reg in op.dst.iter_mut().chain(op.src.iter_mut()) {
            *reg = self.slot_of(values[reg.index()], &mut None);
        }
        op
    }

    fn slot_of(&mut self, value: Value, assigned: &mut Option<Reg>) -> Reg {
        *assigned.get_or_insert_with(|| match value.constant {
            None => self.free_transients[usize::from(value.wide)]
                .pop()
                .unwrap_or_else(|| self.slot(value, true)),
            Some(_) => self.constants.get(&value).copied().unwrap_or_else(|| {
                let slot = self.slot(value, false);
                self.constants.insert(value, slot);
                slot
            }),
        })
    }

    fn assign_lasting(
        &mut self,
        blocks: &mut [BasicBlock],
        values: &[Value],
        kept: &[Reg],
    ) -> Vec<Option<Reg>> {
        let mut assigned = vec![None; values.len()];
        assigned[Reg::FRAME.index()] = Some(Reg::FRAME);
        for reg in kept {
            assigned[reg.index()] = Some(self.slot(values[reg.index()], false));
        }
        let mut lifetimes = lifetimes(blocks, values);
        lifetimes.retain(|(.., reg)| assigned[reg.index()].is_none());
        lifetimes.sort_unstable();
        let mut busy: [BinaryHeap<Reverse<(usize, Reg)>>; 2] = Default::default();
        let mut changes = vec![(0, self.slots[Reg::FRAME.index()].bit, 1)];
        for (start, end, reg) in lifetimes {
            let value = values[reg.index()];
            let busy = &mut busy[usize::from(value.wide)];
            let expired = busy
                .peek()
                .is_some_and(|Reverse((until, _))| *until < start);
            let slot = if expired && let Some(Reverse((_, slot))) = busy.pop() {
                slot
            } else {
                self.slot(value, false)
            };
            busy.push(Reverse((end, slot)));
            assigned[reg.index()] = Some(slot);
            let bit = self.slots[slot.index()].bit;
            changes.extend([(start, bit, 1), (end + 1, bit, -1)]);
        }
        mark_live(blocks, changes);
        assigned
    }
}

/// Fills in each operation's live set, given the positions at which a bit gains or loses a holder.
fn mark_live(blocks: &mut [BasicBlock], mut changes: Vec<(usize, u8, i32)>) {
    changes.sort_unstable();
    let mut changes = changes.into_iter().peekable();
    let (mut holders, mut live) = ([0; 64], 0_u64);
    for (now, op) in (1..).zip(blocks.iter_mut().flatten()) {
        while let Some((_, bit, change)) = changes.next_if(|&(at, ..)| at <= now) {
            holders[usize::from(bit)] += change;
            live = live & !(1 << bit) | u64::from(holders[usize::from(bit)] > 0) << bit;
        }
        op.live = live;
    }
}

/// The first and last position at which each register that is not transient may hold a value.
fn lifetimes(blocks: &[BasicBlock], values: &[Value]) -> Vec<(usize, usize, Reg)> {
    let mut spans = vec![(usize::MAX, 0); values.len()];
    let mut lasting = vec![false; values.len()];
    let mut written_at = vec![0; values.len()];
    // Which blocks write a register, and which read it before they do.
    let mut events = Vec::new();
    let mut bounds = Vec::new();
    let mut now = 0;
    for (index, block) in blocks.iter().enumerate() {
        let (start, mut resumed) = (now, now);
        for op in block {
            now += 1;
            if op.action.suspends() {
                resumed = now;
                op.dst.iter().for_each(|dst| lasting[dst.index()] = true);
            }
            for &src in op
                .src
                .iter()
                .filter(|src| values[src.index()].constant.is_none())
            {
                lasting[src.index()] |= written_at[src.index()] <= resumed;
                if written_at[src.index()] <= start {
                    events.push((src, false, index));
                }
            }
            for &dst in op.dst.iter() {
                written_at[dst.index()] = now;
                events.push((dst, true, index));
            }
            for reg in op.src.iter().chain(op.dst.iter()) {
                spans[reg.index()] = (spans[reg.index()].0.min(now), now);
            }
        }
        bounds.push((start + 1, now));
    }
    events.retain(|&(reg, ..)| lasting[reg.index()] && reg != Reg::FRAME);
    events.sort_unstable();

    let predecessors = layout::predecessors(blocks, 0..blocks.len());
    // Each holds the last register that the block was found to write, or to need on entry.
    let (mut writes, mut needs) = (
        vec![Reg::FRAME; blocks.len()],
        vec![Reg::FRAME; blocks.len()],
    );
    let lifetime = |events: &[(Reg, bool, usize)]| {
        let reg = events[0].0;
        let (mut start, mut end) = spans[reg.index()];
        let mut pending = Vec::new();
        for &(_, is_write, block) in events {
            if is_write {
                writes[block] = reg
            } else {
                pending.push(block)
            }
        }
        while let Some(block) = pending.pop() {
            if std::mem::replace(&mut needs[block], reg) != reg {
                start = start.min(bounds[block].0);
                end = predecessors[block]
                    .iter()
                    .map(|&from| bounds[from].1)
                    .fold(end, usize::max);
                pending.extend(
                    predecessors[block]
                        .iter()
                        .filter(|&&from| writes[from] != reg),
                );
            }
        }
        (start, end, reg)
    };
    events.chunk_by(|a, b| a.0 == b.0).map(lifetime).collect()
}

//! Which operations can lead to which, and where a register's value is still needed.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use crate::Listing;
use crate::ir::{InstructionId, Reg};
use crate::math::Operation;

/// What has been worked out about a kernel's paths.
pub struct Paths {
    predecessors: Vec<Vec<usize>>,
    /// For each instruction, its last operation.
    last_ops: Vec<usize>,
    /// For each register, a bit for each operation after which it may be read.
    live: Vec<OnceLock<Box<[u64]>>>,
}

/// All that lies one step or more from `start`.
fn reached<I: Iterator<Item = usize>>(start: usize, step: impl Fn(usize) -> I) -> BTreeSet<usize> {
    let (mut found, mut pending) = (BTreeSet::new(), vec![start]);
    while let Some(index) = pending.pop() {
        pending.extend(step(index).filter(|&next| found.insert(next)));
    }
    found
}

/// These take and give indices into [`Listing::ops`], and stay within one function.
impl Listing {
    fn paths(&self) -> &Paths {
        self.executable.paths.get_or_init(|| {
            let mut paths = Paths {
                predecessors: vec![Vec::new(); self.ops().len()],
                last_ops: vec![0; self.instructions()],
                live: vec![OnceLock::new(); self.registers()],
            };
            for (index, op) in self.ops().iter().enumerate() {
                self.successors(index)
                    .for_each(|next| paths.predecessors[next].push(index));
                if !op.action.ends_block() {
                    paths.last_ops[op.instruction.index()] = index;
                }
            }
            paths
        })
    }

    /// The last operation of an instruction that neither jumps nor ends a function.
    pub fn last_op(&self, instruction: InstructionId) -> usize {
        self.paths().last_ops[instruction.index()]
    }

    /// The operations that may run right after the one at `index`. A call counts as returning.
    pub fn successors(&self, index: usize) -> impl Iterator<Item = usize> + use<> {
        let next = Some(index + 1).filter(|&next| next < self.ops().len());
        self.ops()[index].action.successors(next)
    }

    /// Those that may run at any time after it.
    pub fn ahead(&self, index: usize) -> BTreeSet<usize> {
        reached(index, |index| self.successors(index))
    }

    /// Those that may have run at any time before it.
    pub fn behind(&self, index: usize) -> BTreeSet<usize> {
        reached(index, |index| {
            self.paths().predecessors[index].iter().copied()
        })
    }

    /// Whether what `reg` holds just after that operation may still be read.
    pub fn is_live_after(&self, index: usize, reg: Reg) -> bool {
        let (paths, ops) = (self.paths(), self.ops());
        let live = paths.live[reg.index()].get_or_init(|| {
            let mut live = vec![0; ops.len().div_ceil(64)];
            let mut pending =
                Vec::from_iter((0..ops.len()).filter(|&it| ops[it].src.contains(&reg)));
            while let Some(reader) = pending.pop() {
                for &before in &paths.predecessors[reader] {
                    let (word, bit) = (&mut live[before / 64], 1 << (before % 64));
                    if *word & bit == 0 && !ops[before].dst.contains(&reg) {
                        pending.push(before);
                    }
                    *word |= bit;
                }
            }
            live.into()
        });
        live[index / 64] >> (index % 64) & 1 != 0
    }

    /// The bits of a source of that operation, if it is a literal or was last given one in the text
    /// before it.
    pub fn literal_at(&self, index: usize, reg: Reg) -> Option<u64> {
        if self.input(reg).is_some() {
            return self.literal(reg);
        }
        let writer = self.ops()[..index]
            .iter()
            .rfind(|op| op.dst.contains(&reg))?;
        let is_move = writer.action.computation()?.operation == Operation::Move;
        self.literal(writer.src[0]).filter(|_| is_move)
    }
}

//! Removes the operations that a compiler leaves for `ptxas` to remove: copies, constants in
//! registers, and results that nothing uses. It never changes a result or drops an access.

use super::layout::Block;
use crate::ptx::ir::{Action, Constant, Op, Reg, Regs, Value};
use crate::ptx::math::{Function, Operation};

pub fn simplify(blocks: &mut [Block], values: &mut Vec<Value>) {
    propagate_constants(blocks, values);
    propagate_copies(blocks, values.len());
    remove_dead(blocks, values.len());
}

fn copied(op: &Op) -> Option<Reg> {
    matches!(
        op.action,
        Action::Compute(Function {
            operation: Operation::Move,
            ..
        })
    )
    .then(|| op.src[0])
}

/// How often each register appears among the operands that `of` picks. The frame register also has
/// readers and writers in other functions.
fn count(blocks: &[Block], registers: usize, of: impl Fn(&Op) -> &[Reg]) -> Vec<u32> {
    let mut counts = vec![0; registers];
    counts[Reg::FRAME.index()] = 2;
    blocks
        .iter()
        .flatten()
        .flat_map(of)
        .for_each(|reg| counts[reg.index()] += 1);
    counts
}

/// A register that is written once, with a constant, is that constant.
fn propagate_constants(blocks: &mut [Block], values: &mut [Value]) {
    let writes = count(blocks, values.len(), |op| &op.dst);
    for block in blocks {
        block.retain(|op| {
            let (Action::Compute(function), &[dst]) = (op.action, &op.dst[..]) else {
                return true;
            };
            let constant = match copied(op) {
                _ if writes[dst.index()] > 1 => None,
                Some(src) => values[src.index()].constant,
                None => fold(&function, op, values).map(Constant::Bits),
            };
            values[dst.index()].constant = constant;
            constant.is_none()
        });
    }
}

fn fold(function: &Function, op: &Op, values: &[Value]) -> Option<u64> {
    let mut operands = [0; 4];
    for (operand, src) in operands.iter_mut().zip(op.src.iter()) {
        let Some(Constant::Bits(bits)) = values[src.index()].constant else {
            return None;
        };
        *operand = bits;
    }
    Some(function.apply(operands))
}

/// Within a block, a copy's readers read the original while both are unchanged.
fn propagate_copies(blocks: &mut [Block], registers: usize) {
    let mut written_at = vec![0_usize; registers];
    let mut originals: Vec<Option<Reg>> = vec![None; registers];
    let mut now = 0;
    for block in blocks {
        let start = now;
        for op in block {
            now += 1;
            for src in op.src.iter_mut() {
                let copied_at = written_at[src.index()];
                *src = originals[src.index()]
                    .filter(|original| {
                        copied_at > start && written_at[original.index()] < copied_at
                    })
                    .unwrap_or(*src);
            }
            for dst in op.dst.iter() {
                written_at[dst.index()] = now;
                originals[dst.index()] =
                    copied(op).filter(|&original| original != Reg::FRAME && *dst != Reg::FRAME);
            }
        }
    }
}

fn remove_dead(blocks: &mut [Block], registers: usize) {
    let mut reads = count(blocks, registers, |op| &op.src);
    for block in blocks.iter_mut().rev() {
        block.reverse();
        block.retain_mut(|op| {
            let unread = op.dst.iter().all(|dst| reads[dst.index()] == 0);
            match op.action {
                Action::Compute(_) if unread => {
                    op.src.iter().for_each(|src| reads[src.index()] -= 1);
                    return false;
                }
                Action::Atomic(..) if unread => op.dst = Regs::new(&[]),
                Action::Collective(_)
                    if op.dst.get(1).is_some_and(|flag| reads[flag.index()] == 0) =>
                {
                    op.dst = Regs::new(&op.dst[..1])
                }
                _ => {}
            }
            true
        });
        block.reverse();
    }
}

//! Removes the operations that a compiler leaves for `ptxas` to remove: copies, constants in
//! registers, the steps of an address, and results that nothing uses. It never changes a result or drops an access.

use super::hoist;
use super::layout::BasicBlock;
use crate::ir::{Action, Constant, Op, Reg, Regs, Value};
use crate::math::{Flags, Function, Operation};
use crate::types::Type::{self, *};

/// Returns the function's prologue, which only a kernel has.
pub fn simplify(blocks: &mut [BasicBlock], values: &mut Vec<Value>, is_kernel: bool) -> Vec<Op> {
    propagate_constants(blocks, values);
    propagate_copies(blocks, values.len());
    remove_dead(blocks, values.len());
    let prologue = if is_kernel {
        hoist::prologue(blocks, values)
    } else {
        Vec::new()
    };
    fuse_addresses(blocks, values);
    remove_dead(blocks, values.len());
    prologue
}

pub fn copied(op: &Op) -> Option<Reg> {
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
pub fn count(blocks: &[BasicBlock], registers: usize, of: impl Fn(&Op) -> &[Reg]) -> Vec<u32> {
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
fn propagate_constants(blocks: &mut [BasicBlock], values: &mut [Value]) {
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
fn propagate_copies(blocks: &mut [BasicBlock], registers: usize) {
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

/// Within a block, widening, scaling and adding become one multiply-add.
fn fuse_addresses(blocks: &mut [BasicBlock], values: &mut Vec<Value>) {
    let mut written_at = vec![0_usize; values.len()];
    let mut start = 0;
    for block in blocks {
        for index in 0..block.len() {
            let when = |reg: &Reg| written_at.get(reg.index()).copied().unwrap_or(0);
            // The operation in this block that made `reg`, if it would still give the same.
            let maker = |reg: Reg| {
                let maker = &block[when(&reg).checked_sub(start + 1)?];
                maker
                    .src
                    .iter()
                    .all(|src| when(src) < when(&reg))
                    .then_some(maker)
            };
            if let Some((function, src)) = fused(&block[index], maker, values) {
                (block[index].action, block[index].src) = (Action::Compute(function), src);
            }
            block[index]
                .dst
                .iter()
                .for_each(|dst| written_at[dst.index()] = start + index + 1);
        }
        start += block.len();
    }
}

fn plain_integer(op: &Op) -> Option<(Operation, Type, Type)> {
    let function = op.action.computation()?;
    let is_plain = function.flags == Flags::NONE && !function.ty.is_float();
    is_plain.then_some((function.operation, function.ty, function.from))
}

fn fused<'a>(
    op: &Op,
    maker: impl Fn(Reg) -> Option<&'a Op>,
    values: &mut Vec<Value>,
) -> Option<(Function, Regs<5>)> {
    use Operation::*;
    let (operation, ty, _) =
        plain_integer(op).filter(|&(operation, ..)| matches!(operation, Add | Shl))?;
    [[0, 1], [1, 0]].into_iter().find_map(|sides| {
        let [made, other] = sides.map(|side| op.src[side]);
        let maker = maker(made)?;
        let power = |shift: Reg| match values[shift.index()].constant {
            Some(Constant::Bits(shift @ ..31)) => Some(1 << shift),
            _ => None,
        };
        let (function, factor, addend) = match (operation, ty, plain_integer(maker)?) {
            (Add, S64 | U64, (MulWide, narrow @ (S32 | U32), _)) => {
                return Some((
                    Function::new(MadWide, narrow),
                    Regs::new(&[maker.src[0], maker.src[1], other]),
                ));
            }
            (Add, S64 | U64, (Convert, S64 | U64, narrow @ (S32 | U32))) => {
                (Function::new(MadWide, narrow), 1, Some(other))
            }
            (Shl, B64, (Convert, S64 | U64, narrow @ (S32 | U32))) => {
                (Function::new(MulWide, narrow), power(other)?, None)
            }
            (Add, S32 | U32, (Shl, B32, _)) => {
                (Function::new(Mad, ty), power(maker.src[1])?, Some(other))
            }
            _ => return None,
        };
        values.push(Value {
            wide: false,
            constant: Some(Constant::Bits(factor)),
        });
        let mut src = Regs::new(&[maker.src[0], Reg::new(values.len() - 1)]);
        src.extend(addend);
        Some((function, src))
    })
}

fn remove_dead(blocks: &mut [BasicBlock], registers: usize) {
    let mut reads = count(blocks, registers, |op| &op.src);
    for block in blocks.iter_mut().rev() {
        block.reverse();
        block.retain_mut(|op| {
            let unread = op.dst.iter().all(|dst| reads[dst.index()] == 0);
            if unread && op.action.computation().is_some() {
                op.src.iter().for_each(|src| reads[src.index()] -= 1);
                return false;
            }
            let has_unread_flag = op.dst.get(1).is_some_and(|flag| reads[flag.index()] == 0);
            if unread && matches!(op.action, Action::Atomic(..)) {
                op.dst = Regs::new(&[]);
            } else if has_unread_flag && matches!(op.action, Action::Collective(_)) {
                op.dst = Regs::new(&op.dst[..1]);
            }
            true
        });
        block.reverse();
    }
}

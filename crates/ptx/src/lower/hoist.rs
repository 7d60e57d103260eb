//! Moves what is the same in every block out of the kernel, into a *prologue*.
//!
//! A lane's number, its row of a shared array and the test of whether it leads its warp depend on
//! `%tid` and the parameters alone. A host thread computes them once for all the blocks that it runs.

use super::layout::BasicBlock;
use super::simplify::{copied, count};
use crate::ir::{Action, Constant, Op, Reg, Special, Value};

/// Each takes a register of its own, and runs even if no thread would have reached it.
const MOST: usize = 48;

/// Takes the prologue out of `blocks`. The registers that it writes become constants.
pub fn prologue(blocks: &mut [BasicBlock], values: &mut [Value]) -> Vec<Op> {
    let writes = count(blocks, values.len(), |op| &op.dst);
    let mut prologue = Vec::new();
    for block in blocks {
        block.retain(|op| {
            let (Action::Compute(_), &[dst]) = (op.action, &op.dst[..]) else {
                return true;
            };
            if writes[dst.index()] == 1
                && op.src.iter().all(|src| is_invariant(values[src.index()]))
            {
                values[dst.index()].constant = hoist(op, values, &mut prologue);
            }
            values[dst.index()].constant.is_none()
        });
    }
    prologue
}

fn is_invariant(value: Value) -> bool {
    !matches!(
        value.constant,
        None | Some(Constant::Special(Special::Block(_)))
    )
}

/// The constant that stands for the result of `op`, unless the prologue is full.
fn hoist(op: &Op, values: &[Value], prologue: &mut Vec<Op>) -> Option<Constant> {
    if let Some(original) = copied(op) {
        return values[original.index()].constant;
    }
    let value = |reg: &Reg| values[reg.index()];
    let is_same = |other: &Op| {
        other.action == op.action && other.src.iter().map(value).eq(op.src.iter().map(value))
    };
    let index = prologue.iter().position(is_same).or_else(|| {
        (prologue.len() < MOST).then(|| {
            prologue.push(*op);
            prologue.len() - 1
        })
    })?;
    Some(Constant::Hoisted(index as u32))
}

//! Orders a function's basic blocks so that lanes which diverge meet again as early as they can.
//!
//! Every block precedes its successors, but for the jump back to the head of a loop. A loop's blocks
//! stand together, and only the last of them jumps back, so lanes that finish an iteration early
//! wait there for the rest. Any order would be correct.

use crate::ir::{Action, Op, Regs, Target};
use crate::translate::Body;

/// Operations that end with the only one that jumps. Its targets are indices of blocks.
pub type BasicBlock = Vec<Op>;

/// Loops nested deeper than this are not kept together, which bounds the work.
const LOOP_DEPTH: usize = 64;

pub fn successors(block: &BasicBlock) -> impl Iterator<Item = usize> + use<> {
    block[block.len() - 1].action.successors(None)
}

pub fn predecessors(blocks: &[BasicBlock], among: impl Iterator<Item = usize>) -> Vec<Vec<usize>> {
    let mut predecessors = vec![Vec::new(); blocks.len()];
    for from in among {
        successors(&blocks[from]).for_each(|to| predecessors[to].push(from));
    }
    predecessors
}

fn retarget(block: &mut BasicBlock, new: impl Fn(usize) -> usize) {
    for target in block
        .last_mut()
        .into_iter()
        .flat_map(|op| op.action.targets_mut())
    {
        *target = Target::new(new(target.index()));
    }
}

fn jump(like: &Op, target: Target) -> Op {
    Op {
        action: Action::Jump(target),
        dst: Regs::new(&[]),
        src: Regs::new(&[]),
        ..*like
    }
}

/// The reachable blocks, in order.
pub fn blocks(body: &Body) -> Vec<BasicBlock> {
    let mut blocks = split(body);
    let order = reverse_postorder(&blocks);
    let mut rank = vec![usize::MAX; blocks.len()];
    order
        .iter()
        .enumerate()
        .for_each(|(position, &block)| rank[block] = position);
    let predecessors = predecessors(&blocks, order.iter().copied());

    // A block's key is the ranks of the heads of its loops, outermost first, and then its own.
    let mut keys = vec![Vec::new(); blocks.len()];
    let mut latches = Vec::new();
    for &head in &order {
        let sources: Vec<usize> = predecessors[head]
            .iter()
            .copied()
            .filter(|&from| rank[from] >= rank[head])
            .collect();
        if sources.is_empty() || keys[head].len() >= LOOP_DEPTH {
            continue;
        }
        let outer = keys[head].clone();
        keys[head].push(rank[head]);
        let mut pending = sources.clone();
        while let Some(member) = pending.pop() {
            if rank[member] > rank[head] && keys[member] == outer {
                keys[member].push(rank[head]);
                pending.extend(&predecessors[member]);
            }
        }
        latches.push((head, sources, [&keys[head][..], &[usize::MAX]].concat()));
    }
    order
        .iter()
        .for_each(|&block| keys[block].push(rank[block]));

    let mut order = order;
    order.sort_by(|&a, &b| keys[a].cmp(&keys[b]));
    let mut added = Vec::new();
    for (head, sources, key) in latches {
        let last = order[order.partition_point(|&block| keys[block] < key) - 1];
        if sources != [last] {
            let latch = blocks.len();
            blocks.push(vec![jump(
                &blocks[last][blocks[last].len() - 1],
                Target::new(head),
            )]);
            sources.iter().for_each(|&from| {
                retarget(&mut blocks[from], |to| if to == head { latch } else { to })
            });
            keys.push(key);
            added.push(latch);
        }
    }
    order.extend(added);
    order.sort_by(|&a, &b| keys[a].cmp(&keys[b]));

    rank.resize(blocks.len(), 0);
    order
        .iter()
        .enumerate()
        .for_each(|(position, &block)| rank[block] = position);
    order
        .iter()
        .for_each(|&block| retarget(&mut blocks[block], |to| rank[to]));
    order
        .into_iter()
        .map(|block| std::mem::take(&mut blocks[block]))
        .collect()
}

fn split(body: &Body) -> Vec<BasicBlock> {
    let (mut blocks, mut current) = (Vec::new(), BasicBlock::new());
    let mut labelled = vec![0; body.labels];
    for op in &body.ops {
        if let Action::Label(label) = op.action {
            if !current.is_empty() {
                current.push(jump(op, label));
                blocks.push(std::mem::take(&mut current));
            }
            labelled[label.index()] = blocks.len();
        } else {
            current.push(*op);
            if op.action.ends_block() {
                blocks.push(std::mem::take(&mut current));
            }
        }
    }
    // A jump to a jump goes straight on. The count stops at a cycle of them.
    let onward = |&block: &usize| {
        let Action::Jump(label) = blocks[block][0].action else {
            return None;
        };
        Some(labelled[label.index()])
    };
    let destinations: Vec<usize> = labelled
        .iter()
        .map(|&block| {
            std::iter::successors(Some(block), onward)
                .take(8)
                .last()
                .unwrap_or(block)
        })
        .collect();
    blocks
        .iter_mut()
        .for_each(|block| retarget(block, |label| destinations[label]));
    blocks
}

/// Where there is a choice, the order of the text is kept.
fn reverse_postorder(blocks: &[BasicBlock]) -> Vec<usize> {
    let (mut order, mut seen, mut stack) = (Vec::new(), vec![false; blocks.len()], vec![0]);
    seen[0] = true;
    while let Some(&block) = stack.last() {
        match successors(&blocks[block]).filter(|&next| !seen[next]).max() {
            Some(next) => {
                seen[next] = true;
                stack.push(next);
            }
            None => order.extend(stack.pop()),
        }
    }
    order.reverse();
    order
}

/// Appends the blocks to `ops`, with program counters for targets.
pub fn flatten(blocks: Vec<BasicBlock>, ops: &mut Vec<Op>) {
    let first = ops.len();
    let mut starts = Vec::new();
    for (index, mut block) in blocks.into_iter().enumerate() {
        block.pop_if(|last| last.action == Action::Jump(Target::new(index + 1)));
        starts.push(Target::new(ops.len()));
        ops.extend(block);
    }
    for target in ops[first..]
        .iter_mut()
        .flat_map(|op| op.action.targets_mut())
    {
        *target = starts[target.index()];
    }
}

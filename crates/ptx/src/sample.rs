//! Some accesses that a launch is certain to make, found without its memory.
//!
//! A thread is followed with real numbers for as long as its path depends only on its position and
//! the parameters. Whatever it loads is unknown, and so is all that is computed from that.

use std::ops::Range;

use super::ir::{Action, Constant, Op, Special, Value};
use super::module::{Kernel, Module};
use super::observer::AccessKind;
use super::translate;
use super::types::Space;

/// How many operations of a thread are followed.
const STEPS: usize = 4096;

/// A kernel's own code, without the functions that it calls.
pub struct Sampler {
    ops: Vec<Op>,
    values: Vec<Value>,
    /// Where each label stands.
    labels: Vec<usize>,
}

impl Sampler {
    /// Prepares one of `module`'s kernels.
    pub fn of(module: &Module, kernel: &Kernel) -> Option<Self> {
        let mut body = translate::body(module, kernel.function).ok()??;
        body.trim_widened_loads();
        let mut labels = vec![0; body.labels];
        for (pc, op) in body.ops.iter().enumerate() {
            if let Action::Label(label) = op.action {
                labels[label.index()] = pc;
            }
        }
        Some(Self {
            ops: body.ops,
            values: body.values,
            labels,
        })
    }

    /// The device addresses that the grid's first and last threads are certain to access.
    pub fn accesses(
        &self,
        grid: [u32; 3],
        block: [u32; 3],
        params: &[u8],
    ) -> Vec<(AccessKind, Range<u64>)> {
        let mut found = Vec::new();
        for is_last in [false, true] {
            let along = |sizes: [u32; 3], axis: u8| u64::from(sizes[usize::from(axis)]);
            let position = |sizes, axis| {
                if is_last {
                    along(sizes, axis).saturating_sub(1)
                } else {
                    0
                }
            };
            let initial = |value: &Value| match value.constant? {
                Constant::Bits(bits) => Some(bits),
                Constant::Param { offset, ty } => {
                    let bytes = params.get(offset as usize..)?.get(..ty.bytes() as usize)?;
                    Some(ty.extend_bytes(bytes))
                }
                Constant::Special(Special::Thread(axis)) => Some(position(block, axis)),
                Constant::Special(Special::Block(axis)) => Some(position(grid, axis)),
                Constant::Special(Special::BlockSize(axis)) => Some(along(block, axis)),
                Constant::Special(Special::GridSize(axis)) => Some(along(grid, axis)),
                _ => None,
            };
            self.follow(self.values.iter().map(initial).collect(), &mut found);
        }
        found
    }

    fn follow(
        &self,
        mut known: Vec<Option<u64>>,
        found: &mut Vec<(AccessKind, Range<u64>)>,
    ) -> Option<()> {
        let mut pc = 0;
        for _ in 0..STEPS {
            let op = self.ops.get(pc)?;
            pc += 1;
            let source = |index: usize| op.src.get(index).map_or(Some(0), |reg| known[reg.index()]);
            let mut result = None;
            match op.action {
                Action::Compute(function) => {
                    if let [Some(a), Some(b), Some(c), Some(d)] = [0, 1, 2, 3].map(&source) {
                        result = Some(function.apply([a, b, c, d]));
                    }
                }
                Action::Jump(label) => pc = self.labels[label.index()],
                Action::Branch { taken, other } => {
                    pc = self.labels[if source(0)? as u32 != 0 { taken } else { other }.index()];
                }
                Action::Call(_)
                | Action::Return
                | Action::Exit
                | Action::Trap
                | Action::Unsupported => return None,
                // How much a prefix reads depends on another operand.
                Action::LoadPrefix(_) => (),
                Action::Load(_) | Action::Store(_) | Action::Atomic(..) => {
                    found.extend(source(0).and_then(|base| global_bytes(op, base)));
                }
                Action::Product(_)
                | Action::Texturing(_)
                | Action::Label(_)
                | Action::Barrier(_)
                | Action::Collective(_)
                | Action::ActiveMask
                | Action::Fence(..)
                | Action::Copies(_)
                | Action::Sleep
                | Action::Clock => {}
            }

            op.dst.iter().for_each(|reg| known[reg.index()] = result);
        }
        Some(())
    }
}

/// The bytes that an access from `base` touches, unless it names a space that is not global.
fn global_bytes(op: &Op, base: u64) -> Option<(AccessKind, Range<u64>)> {
    let (access, (kind, size)) = (op.action.access()?, op.transfer()?);
    let start = base.wrapping_add(access.offset);
    matches!(access.space, None | Some(Space::Global))
        .then(|| (kind, start..start.saturating_add(size)))
}

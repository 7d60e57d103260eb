//! What a debugger calls the parts of lowered code.

use std::ops::Range;

use crate::ir::{FunctionId, Reg};
use crate::translate::{Body, Names};
use crate::types::Type;

/// One function of a listing, or one copy of it. Its `registers`, `locals` and `frame` are known only in a program
/// that is [for stepping](crate::Program::for_stepping).
#[derive(Debug)]
pub struct Routine {
    /// Its name in the PTX.
    pub symbol: String,
    /// Which of the module's texts it is in.
    pub text: usize,
    /// The indices of its operations.
    pub ops: Range<usize>,
    /// The registers that it uses. Each keeps its value until an instruction writes it again.
    pub registers: Vec<Register>,
    /// Its local variables and parameters, each with its offset in the frame.
    pub locals: Vec<(String, u64)>,
    /// What holds the local address of its frame. A kernel's is at zero.
    pub frame: Option<Reg>,
    pub(crate) function: FunctionId,
    /// The index of its first instruction among the kernel's.
    pub(crate) first_instruction: usize,
    /// The registers that a call of it saves.
    pub(crate) saved: Range<usize>,
}

/// A register that the PTX declares.
#[derive(Clone, Debug)]
pub struct Register {
    /// Such as `%r12`, or `%v.x` for an element of a vector.
    pub name: String,
    /// As it was declared.
    pub ty: Type,
    /// Where it is held.
    pub reg: Reg,
}

impl Names {
    /// Drops the registers that no operation names, and gives those that need a slot of their own.
    pub(super) fn keep_used(&mut self, body: &Body) -> Vec<Reg> {
        let mut is_used = vec![false; body.values.len()];
        for op in &body.ops {
            (op.dst.iter().chain(op.src.iter())).for_each(|reg| is_used[reg.index()] = true);
        }
        self.registers.retain(|it| is_used[it.reg.index()]);
        let declared = self.registers.iter().map(|it| it.reg);
        declared.chain(self.frame).collect()
    }

    /// Renumbers them, once they have the slots from `first` on.
    pub(super) fn move_to(&mut self, first: usize) {
        let declared = self.registers.iter_mut().map(|it| &mut it.reg);
        for (reg, slot) in declared.chain(&mut self.frame).zip(first..) {
            *reg = Reg::new(slot);
        }
    }
}

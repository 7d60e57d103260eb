//! A kernel's code as an observer sees it.

use std::ops::Range;
use std::sync::Arc;

use super::error::Location;
use super::ir::{Constant, InstructionId, Op, Reg, Special};
use super::lower::Routine;
use super::module::Module;
use super::program::Executable;
use super::provenance::{Base, Bases};
use super::types::{Space, Type};

/// The instructions, registers and shared variables of a kernel and of the functions that it calls.
#[derive(Clone)]
pub struct Listing {
    pub(super) module: Arc<Module>,
    pub(super) executable: Arc<Executable>,
}

/// A value that a thread starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// A number, or the address of a symbol.
    Literal,
    /// The launch's parameter bytes at this offset.
    Param {
        /// See [`Param::offset`](super::Param::offset).
        offset: u32,
        /// What the kernel loaded them as.
        ty: Type,
    },
    /// A special register, such as `%tid.x`.
    Special(&'static str),
}

/// A variable in a block's shared memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SharedVariable {
    /// Its name in the PTX.
    pub name: String,
    /// Where it starts.
    pub offset: u64,
    /// In bytes, or zero if it is the launch's dynamic shared memory.
    pub size: u64,
}

impl Listing {
    /// How many instructions there are. Their indices are below this.
    pub fn instructions(&self) -> usize {
        self.executable.code.origins.len()
    }

    /// The operations that the launch runs. For an observer, nothing is optimized away.
    pub fn ops(&self) -> &[Op] {
        &self.executable.code.ops
    }

    /// The index of the kernel's first operation. Those before it are of the functions that it calls.
    pub fn entry(&self) -> usize {
        self.executable.code.entry.index()
    }

    /// What the address of an instruction's access to `space` is an offset from, on every path that
    /// leads there. A 64-bit parameter is among these even if it is only a number that was added.
    pub fn bases(&self, instruction: InstructionId, space: Space) -> impl Iterator<Item = Base> {
        self.all_bases().at(instruction, space)
    }

    /// The offsets of all the parameters that its access to global memory may go through. A compiler may reach one
    /// array by its distance from another, and then only the other is its base.
    pub fn pointers(&self, instruction: InstructionId) -> &[u32] {
        self.all_bases().pointers(instruction)
    }

    fn all_bases(&self) -> &Bases {
        let Executable { code, bases, .. } = &*self.executable;
        bases.get_or_init(|| Bases::of(&self.module, code))
    }

    /// An instruction's PTX line and source line.
    pub fn location(&self, instruction: InstructionId) -> Location {
        self.module
            .locate(&self.executable.code.origins[instruction.index()])
    }

    /// Where an instruction starts in its text.
    pub fn offset(&self, instruction: InstructionId) -> u32 {
        self.executable.code.origins[instruction.index()].at.offset
    }

    /// The functions, in the order of their operations. The kernel is the last.
    pub fn routines(&self) -> &[Routine] {
        &self.executable.code.routines
    }

    /// An instruction as it was written, without its `;`.
    pub fn text(&self, instruction: InstructionId) -> &str {
        self.module
            .text_of(&self.executable.code.origins[instruction.index()])
    }

    /// An instruction's opcode with its modifiers, such as `fma.rn.f32`.
    pub fn opcode(&self, instruction: InstructionId) -> &str {
        self.module
            .opcode_of(&self.executable.code.origins[instruction.index()])
    }

    /// How many registers and constants there are. Their indices are below this.
    pub fn registers(&self) -> usize {
        self.executable.code.slots.len()
    }

    /// What `reg` holds, if no instruction writes it.
    pub fn input(&self, reg: Reg) -> Option<Input> {
        Some(match self.executable.code.slots[reg.index()].constant? {
            Constant::Param { offset, ty } => Input::Param { offset, ty },
            Constant::Special(special) => Input::Special(special_name(special)),
            _ => Input::Literal,
        })
    }

    /// The bits of an [`Input::Literal`].
    pub fn literal(&self, reg: Reg) -> Option<u64> {
        match self.executable.code.slots[reg.index()].constant? {
            Constant::Bits(bits) => Some(bits),
            _ => None,
        }
    }

    /// The shared variables, by offset.
    pub fn shared_variables(&self) -> Vec<SharedVariable> {
        let variables = self
            .executable
            .code
            .shared
            .offsets
            .iter()
            .map(|&(id, offset)| {
                let declaration = &self.module.variable(id).declaration;
                SharedVariable {
                    name: declaration.name.clone(),
                    offset,
                    size: declaration.size,
                }
            });
        variables.collect()
    }

    /// Where one of those lies, in a launch that asks for `dynamic_shared` bytes.
    pub fn shared_range(&self, variable: &SharedVariable, dynamic_shared: u32) -> Range<u64> {
        let end = match variable.size {
            0 => self.shared_bytes(dynamic_shared).max(variable.offset),
            size => variable.offset + size,
        };
        variable.offset..end
    }

    /// The most local memory that a thread can use.
    pub fn stack_bytes(&self) -> u64 {
        self.executable.code.stack_bytes
    }

    /// The size of a block's shared memory in a launch that asks for `dynamic_shared` bytes.
    pub fn shared_bytes(&self, dynamic_shared: u32) -> u64 {
        self.executable.code.shared.total_bytes(dynamic_shared)
    }
}

fn special_name(special: Special) -> &'static str {
    match special {
        Special::Thread(axis) => ["%tid.x", "%tid.y", "%tid.z"][usize::from(axis)],
        Special::BlockSize(axis) => ["%ntid.x", "%ntid.y", "%ntid.z"][usize::from(axis)],
        Special::Block(axis) => ["%ctaid.x", "%ctaid.y", "%ctaid.z"][usize::from(axis)],
        Special::GridSize(axis) => ["%nctaid.x", "%nctaid.y", "%nctaid.z"][usize::from(axis)],
        Special::Lane => "%laneid",
        Special::Warp => "%warpid",
        Special::LaneMask { .. } => "%lanemask",
        Special::DynamicSharedBytes => "%dynamic_smem_size",
        Special::TotalSharedBytes => "%total_smem_size",
        Special::GridWorkspace { .. } => "%envreg",
    }
}

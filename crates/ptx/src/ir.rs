//! The operations that PTX is translated to, and that the executor runs.
//!
//! They are few and regular. None has a guard, which becomes a branch; every operand is a [`Reg`],
//! constants included; and all arithmetic is one action with one result. The same form serves
//! before lowering, with labels and a function's own registers, and after it, with program counters
//! and the registers of the whole kernel.

use std::ops::{Deref, DerefMut};

use super::math::Function;
use super::parse::Position;
use super::types::{Order, Scope, Space, Type};

macro_rules! index {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u32);

        impl $name {
            pub(super) const fn new(index: usize) -> $name {
                $name(index as u32)
            }

            /// The index, which is small and dense enough for a table.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

index! {
    /// A register or a constant.
    Reg,
    /// A label, and after lowering a program counter.
    Target,
    /// A PTX instruction of a kernel or of a function that it calls.
    InstructionId,
    FunctionId,
    VariableId,
}

impl VariableId {
    /// The shared memory that a GPU sets aside for CUDA's own libraries.
    pub(super) const RESERVED: VariableId = VariableId(0);
}

impl Reg {
    /// The local address at which a function that is called finds its frame. All functions share this register.
    pub(super) const FRAME: Reg = Reg(0);
    /// After lowering, a constant zero.
    pub(super) const ZERO: Reg = Reg(1);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    Variable(VariableId),
    Function(FunctionId),
}

/// What a [`Reg`] stands for. Values of up to 32 bits are narrow, and the bits above their type's
/// are arbitrary. A predicate is all ones or zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value {
    pub wide: bool,
    pub constant: Option<Constant>,
}

/// A value that no operation writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Constant {
    Bits(u64),
    /// A load from the launch's parameters.
    Param {
        offset: u32,
        ty: Type,
    },
    Special(Special),
    /// A symbol's address in its own space. Lowering turns this and the next into `Bits`.
    Address(Symbol),
    /// The address of the function's n-th own variable.
    OwnVariable(u32),
    /// The result of the n-th operation of the kernel's prologue, which is the same in every block.
    Hoisted(u32),
}

/// A special register that holds still while a thread runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Special {
    Thread(u8),
    BlockSize(u8),
    Block(u8),
    GridSize(u8),
    Lane,
    Warp,
    /// The lanes below this one, this one, and those above, each if it is wanted.
    LaneMask {
        below: bool,
        own: bool,
        above: bool,
    },
    DynamicSharedBytes,
    TotalSharedBytes,
    /// Half of the address of the grid's workspace.
    GridWorkspace {
        high: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Op {
    pub action: Action,
    pub dst: Regs<4>,
    pub src: Regs<5>,
    pub instruction: InstructionId,
    /// After lowering, the [`Slot::bit`](super::lower::Slot) of each register that a lane may need
    /// while it waits to run this.
    pub(super) live: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Compute(Function),
    /// From the address `src[0]`, one element to each of `dst`.
    Load(Access),
    /// To the address `src[0]`, one element from each of the other sources.
    Store(Access),
    /// Replaces the value at `src[0]` by a function of it and the other sources.
    Atomic(Access, Function),
    /// Loads the first `src[1]` bytes at `src[0]` to `dst`, and zeros for the rest.
    LoadPrefix(Access),
    Label(Target),
    Jump(Target),
    Branch {
        taken: Target,
        other: Target,
    },
    /// Calls that function, or else the one that `src[0]` points to.
    Call(Option<FunctionId>),
    Return,
    Exit,
    Trap,
    /// Barrier `src[0]` for `src[1]` threads, or for all if that is zero. `src[2]` is the vote.
    Barrier(Barrier),
    /// An exchange among the lanes that the last source names.
    Collective(Collective),
    ActiveMask,
    Fence(Order, Scope),
    Sleep,
    Clock,
    /// Stands for the instruction that we lack.
    Unsupported,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Access {
    /// `None` for a generic address.
    pub space: Option<Space>,
    /// The type of each element.
    pub ty: Type,
    pub offset: u64,
    /// For the first piece of a vector that takes several operations, the bytes of the whole, of which
    /// its address must be a multiple. Otherwise 1.
    pub alignment: u8,
    pub order: Order,
    pub scope: Scope,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Barrier {
    Sync,
    Arrive,
    Count,
    All,
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Collective {
    Sync,
    Shuffle(Shuffle),
    All,
    Any,
    Uniform,
    Ballot,
    MatchAny,
    MatchAll,
    Reduce(Function),
    Elect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

impl Shuffle {
    /// The lane that `lane` reads, given the shuffle's operands `b` and `c`, unless that is out of range.
    #[inline(always)]
    pub fn source(self, lane: usize, b: u64, c: u64) -> Option<usize> {
        let (lane, b, clamp, segment) = (
            lane as i32,
            b as i32 & 31,
            c as i32 & 31,
            (c >> 8) as i32 & 31,
        );
        let bound = lane & segment | clamp & !segment;
        let source = match self {
            Shuffle::Up => lane - b,
            Shuffle::Down => lane + b,
            Shuffle::Butterfly => lane ^ b,
            Shuffle::Index => lane & segment | b & !segment,
        };
        (if self == Shuffle::Up {
            source >= bound
        } else {
            source <= bound
        })
        .then_some(source as usize)
    }
}

impl Action {
    /// Whether the next operation never follows this one, other than by a jump.
    pub fn ends_block(&self) -> bool {
        matches!(
            self,
            Action::Jump(_) | Action::Branch { .. } | Action::Return | Action::Exit | Action::Trap
        )
    }

    /// Whether lanes may have to wait here while others of their gang run.
    pub fn suspends(&self) -> bool {
        matches!(
            self,
            Action::Call(_) | Action::Barrier(_) | Action::Collective(_)
        )
    }

    pub fn targets_mut(&mut self) -> impl Iterator<Item = &mut Target> {
        match self {
            Action::Jump(target) => [Some(target), None],
            Action::Branch { taken, other } => [Some(taken), Some(other)],
            _ => [None, None],
        }
        .into_iter()
        .flatten()
    }

    pub fn targets(mut self) -> impl Iterator<Item = Target> {
        let mut targets = self.targets_mut().map(|target| *target);
        [targets.next(), targets.next()].into_iter().flatten()
    }
}

/// Up to `N` registers, held inline.
#[derive(Clone, Copy, Debug)]
pub struct Regs<const N: usize> {
    len: u8,
    regs: [Reg; N],
}

impl<const N: usize> Regs<N> {
    pub fn new(regs: &[Reg]) -> Self {
        Regs {
            len: regs.len() as u8,
            regs: std::array::from_fn(|i| regs.get(i).copied().unwrap_or_default()),
        }
    }

    pub fn push(&mut self, reg: Reg) {
        self.regs[self.len as usize] = reg;
        self.len += 1;
    }
}

impl<const N: usize> Extend<Reg> for Regs<N> {
    fn extend<I: IntoIterator<Item = Reg>>(&mut self, regs: I) {
        regs.into_iter().for_each(|reg| self.push(reg));
    }
}

impl<const N: usize> Deref for Regs<N> {
    type Target = [Reg];

    fn deref(&self) -> &[Reg] {
        &self.regs[..N.min(self.len as usize)]
    }
}

impl<const N: usize> DerefMut for Regs<N> {
    fn deref_mut(&mut self) -> &mut [Reg] {
        &mut self.regs[..N.min(self.len as usize)]
    }
}

/// Where an instruction stands.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    pub function: FunctionId,
    pub at: Position,
    pub source: Option<SourcePlace>,
}

/// The three numbers of a `.loc`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SourcePlace {
    pub file: u32,
    pub line: u32,
    pub column: u32,
}

//! The operations that PTX is translated to, and that the executor runs.
//!
//! They are few and regular. None has a guard, which becomes a branch; every operand is a [`Reg`],
//! constants included; and all arithmetic is one action with one result. The same form serves
//! before lowering, with labels and a function's own registers, and after it, with program counters
//! and the registers of the whole kernel.

use std::ops::{Deref, DerefMut};

use super::math::{Function, Product};
use super::observer::AccessKind;
use super::parse::{SourcePlace, TextPosition};
use super::texture::Texturing;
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
    /// A kernel or a function of a module.
    FunctionId,
    /// A variable of a module.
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
pub(crate) enum Symbol {
    Variable(VariableId),
    Function(FunctionId),
}

/// What a [`Reg`] stands for. Values of up to 32 bits are narrow, and the bits above their type's
/// are arbitrary. A predicate is all ones or zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Value {
    pub wide: bool,
    pub constant: Option<Constant>,
}

/// A value that no operation writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Constant {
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
pub(crate) enum Special {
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

/// One operation.
#[derive(Clone, Copy, Debug)]
pub struct Op {
    /// What it does.
    pub action: Action,
    /// The registers that it writes.
    pub dst: Regs<4>,
    /// The registers and constants that it reads.
    pub src: Regs<5>,
    /// The instruction that it is, or is a part of.
    pub instruction: InstructionId,
    /// After lowering, the [`Slot::bit`](super::lower::Slot) of each register that a lane may need
    /// while it waits to run this.
    pub(super) live: u64,
}

impl Op {
    /// What it does to memory, if anything, and to how many bytes in each lane. For a prefix that is the most.
    pub(super) fn transfer(&self) -> Option<(AccessKind, u64)> {
        let element = u64::from(self.action.access()?.ty.bytes());
        let (kind, elements) = if let Action::Store(_) = self.action {
            (AccessKind::Store, self.src.len() - 1)
        } else if let Action::Atomic(..) = self.action {
            (AccessKind::Atomic, 1)
        } else {
            (AccessKind::Load, self.dst.len())
        };
        Some((kind, element * elements as u64))
    }
}

/// What an operation does. A `match` on it names every kind, so that none is added in silence.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Computes one result from the sources of the same lane.
    Compute(Function),
    /// Gives each lane two elements of a tile of a matrix product. All 32 lanes take part.
    Product(Product),
    /// Computes from the sources of the same lane, and from the texture or surface `src[0]`.
    Texturing(Texturing),
    /// From the address `src[0]`, one element to each of `dst`.
    Load(Access),
    /// To the address `src[0]`, one element from each of the other sources.
    Store(Access),
    /// Replaces the value at `src[0]` by a function of it and the other sources.
    Atomic(Access, Function),
    /// Loads the first `src[1]` bytes at `src[0]` to `dst`, and zeros for the rest.
    LoadPrefix(Access),
    /// Marks a target. Lowering leaves none.
    Label(Target),
    /// Goes on at the target.
    Jump(Target),
    /// Goes on at one of two targets, as the predicate `src[0]` says.
    Branch {
        /// For the lanes in which it holds.
        taken: Target,
        /// For the rest.
        other: Target,
    },
    /// Calls that function, or else the one that `src[0]` points to.
    Call(Option<FunctionId>),
    /// Leaves a function.
    Return,
    /// Ends the thread.
    Exit,
    /// Ends the launch with a fault.
    Trap,
    /// Barrier `src[0]` for `src[1]` threads, or for all if that is zero. `src[2]` is the vote.
    Barrier(Barrier),
    /// An exchange among the lanes that the last source names.
    Collective(Collective),
    /// Gives the lanes that run it together.
    ActiveMask,
    /// `fence` or `membar`.
    Fence(Order, Scope),
    /// Groups a thread's `cp.async`, or waits for them. They are complete at once here, so this
    /// matters only to an observer.
    Copies(Copies),
    /// `nanosleep`.
    Sleep,
    /// Reads a clock.
    Clock,
    /// Stands for the instruction that we lack.
    Unsupported,
}

/// How an operation accesses memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Access {
    /// `None` for a generic address.
    pub space: Option<Space>,
    /// The type of each element.
    pub ty: Type,
    /// What is added to the address.
    pub offset: u64,
    /// For the first piece of a vector that takes several operations, the bytes of the whole, of which
    /// its address must be a multiple. A prefix needs this alignment alone. Otherwise 1.
    pub alignment: u8,
    /// How it is ordered.
    pub order: Order,
    /// With whom, unless the order is weak.
    pub scope: Scope,
    /// The way that it takes on a GPU.
    pub route: Route,
}

/// The way that an access takes on a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// The usual one.
    Direct,
    /// `ld.global.nc`, through a cache that the launch's own stores do not reach.
    ReadOnly,
    /// The destination of `cp.async`, which is written at some time before the thread's wait.
    Asynchronous,
}

/// What a thread does about its asynchronous copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Copies {
    /// Makes a group of those that are in none.
    Commit,
    /// Waits for all but this many of the latest groups.
    Wait(u32),
}

/// What lanes do at a block's barrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Barrier {
    /// Wait.
    Sync,
    /// Arrive, and go on.
    Arrive,
    /// Wait, and count the votes.
    Count,
    /// Wait, and learn whether all voted yes.
    All,
    /// Wait, and learn whether any did.
    Any,
}

/// What the lanes of a warp do together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Collective {
    /// `bar.warp.sync`
    Sync,
    /// The meeting of all 32 lanes at one place, with which a tensor core's instruction starts.
    Whole,
    /// `shfl.sync`
    Shuffle(Shuffle),
    /// `vote.sync.all`
    All,
    /// `vote.sync.any`
    Any,
    /// `vote.sync.uni`
    Uniform,
    /// `vote.sync.ballot`
    Ballot,
    /// `match.any.sync`
    MatchAny,
    /// `match.all.sync`
    MatchAll,
    /// `redux.sync`
    Reduce(Function),
    /// `elect.sync`
    Elect,
}

/// Which lane a shuffle reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shuffle {
    /// One below its own.
    Up,
    /// One above.
    Down,
    /// Its own, with some bits flipped.
    Butterfly,
    /// One that is named.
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

/// Where lanes go after an action.
enum Onward<'a> {
    Next,
    /// To the next operation, but they may wait here while others of their gang run.
    NextAfterWait,
    /// To one of these. There are none where a function or a thread ends.
    To([Option<&'a mut Target>; 2]),
}

impl Action {
    fn onward(&mut self) -> Onward<'_> {
        match self {
            Action::Jump(target) => Onward::To([Some(target), None]),
            Action::Branch { taken, other } => Onward::To([Some(taken), Some(other)]),
            Action::Return | Action::Exit | Action::Trap => Onward::To([None, None]),
            Action::Call(_) | Action::Barrier(_) | Action::Collective(_) => Onward::NextAfterWait,
            Action::Compute(_)
            | Action::Product(_)
            | Action::Texturing(_)
            | Action::Load(_)
            | Action::Store(_)
            | Action::Atomic(..)
            | Action::LoadPrefix(_)
            | Action::Label(_)
            | Action::ActiveMask
            | Action::Fence(..)
            | Action::Copies(_)
            | Action::Sleep
            | Action::Clock
            | Action::Unsupported => Onward::Next,
        }
    }

    /// Whether the next operation never follows this one, other than by a jump.
    pub(super) fn ends_block(mut self) -> bool {
        matches!(self.onward(), Onward::To(_))
    }

    /// Whether lanes may have to wait here while others of their gang run.
    pub(super) fn suspends(mut self) -> bool {
        matches!(self.onward(), Onward::NextAfterWait)
    }

    pub(super) fn targets_mut(&mut self) -> impl Iterator<Item = &mut Target> {
        let targets = match self.onward() {
            Onward::To(targets) => targets,
            Onward::Next | Onward::NextAfterWait => [None, None],
        };
        targets.into_iter().flatten()
    }

    /// The indices of what may run after it: its targets, or else `next`.
    pub(super) fn successors(mut self, next: Option<usize>) -> impl Iterator<Item = usize> {
        let successors = match self.onward() {
            Onward::To(targets) => targets.map(|target| Some(target?.index())),
            Onward::Next | Onward::NextAfterWait => [next, None],
        };
        successors.into_iter().flatten()
    }

    /// What it computes, if it is [`Action::Compute`].
    #[inline]
    pub fn computation(self) -> Option<Function> {
        let Action::Compute(function) = self else {
            return None;
        };
        Some(function)
    }

    /// How it accesses memory, if it does.
    pub fn access(self) -> Option<Access> {
        match self {
            Action::Load(access)
            | Action::LoadPrefix(access)
            | Action::Store(access)
            | Action::Atomic(access, _) => Some(access),
            Action::Compute(_)
            | Action::Product(_)
            | Action::Texturing(_)
            | Action::Label(_)
            | Action::Jump(_)
            | Action::Branch { .. }
            | Action::Call(_)
            | Action::Return
            | Action::Exit
            | Action::Trap
            | Action::Barrier(_)
            | Action::Collective(_)
            | Action::ActiveMask
            | Action::Fence(..)
            | Action::Copies(_)
            | Action::Sleep
            | Action::Clock
            | Action::Unsupported => None,
        }
    }
}

/// Up to `N` registers, held inline.
#[derive(Clone, Copy, Debug)]
pub struct Regs<const N: usize> {
    len: u8,
    regs: [Reg; N],
}

impl<const N: usize> Regs<N> {
    pub(super) fn new(regs: &[Reg]) -> Self {
        Regs {
            len: regs.len() as u8,
            regs: std::array::from_fn(|i| regs.get(i).copied().unwrap_or_default()),
        }
    }

    pub(super) fn push(&mut self, reg: Reg) {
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
pub(crate) struct InstructionPlace {
    pub function: FunctionId,
    pub at: TextPosition,
    pub lines: Lines,
}

/// Where an instruction is in the source.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Lines {
    pub own: Option<SourcePlace>,
    /// Where it is in the library that the user's line calls.
    pub library: Option<SourcePlace>,
}

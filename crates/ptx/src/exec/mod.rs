//! The executor: an interpreter whose every step works on up to 256 threads.
//!
//! A block's threads are cut into *gangs* of up to eight warps. A gang runs one operation at a time
//! for all of its lanes that are at the same place, so the cost of decoding is spread thin and the
//! work is a vector loop. A register that is the same in every lane, or linear in the thread's
//! coordinates, is held as three numbers and computed once, which makes most address arithmetic free
//! and lets one bounds check cover a whole access.
//!
//! `grid` hands blocks to host threads, `block` runs gangs from barrier to barrier, and `gang` runs
//! operations. The other modules each give a gang one kind of operation.

mod access;
mod affine;
mod atomic;
mod block;
mod call;
mod collective;
mod compute;
mod crew;
mod entry;
mod fused;
mod gang;
mod grid;
mod host;
mod loops;
mod mask;
mod memo;
mod memory;
mod page_locks;
mod paths;
mod places;
mod printf;
mod product;
mod provided;
mod registers;
mod report;
mod rounds;
mod rows;
mod scatter;
mod screening;
mod shuffle;
mod spin;
mod start;
mod stepping;
mod steps;
mod texturing;
mod transfer;

use std::ops::ControlFlow;
use std::sync::OnceLock;

use super::ir::{Action, Barrier, Collective, Constant, Op, Reg, Special};
use super::launch::{Launch, Outcome, coordinates};
use super::lower::Code;
use super::observer::{AccessKind, KernelObserver, Position};
use super::program::Executable;
use super::screen::{Survey, Trial};
use super::types::{Order, Space};

pub use affine::rectangle_reach;
use compute::Computation;
pub use entry::between_screens;
pub use host::Vectors;
use memo::Memos;
pub use stepping::{Activation, Intent, Stepper, Thread, Turn};
use transfer::Transfer;

/// Hears where a host thread's lanes are. To break is to cancel the launch.
pub type Watch<'a> = &'a (dyn Fn(&[Position]) -> ControlFlow<()> + Sync);

/// Who looks on, which decides how a launch runs.
pub enum Watcher<'a> {
    Nobody,
    Progress(Watch<'a>),
    Screen(&'a Trial<'a>, Option<Watch<'a>>),
    Observer(&'a mut dyn KernelObserver),
    /// A debugger, which runs the operations itself.
    Stepper,
    /// A test, which wants no fast paths.
    Reference,
    /// A test, which wants the fast paths of a host without vector extensions.
    Portable,
}

/// What the executor works out about lowered code, before any launch of it.
pub struct Prepared {
    /// For each operation.
    shortcuts: Vec<Shortcut>,
    prologue: Vec<Computation>,
    /// How many memos its loads and stores have.
    memos: usize,
    /// The hoisted predicates that branches test.
    settled: Vec<Reg>,
    /// The registers that a block may read before it writes them.
    lasting: Vec<Reg>,
    /// Those that hold `%ctaid`, with the axis.
    block_coordinates: Vec<(Reg, usize)>,
    /// For each operation, once there has been an observer.
    forms: OnceLock<Vec<steps::StepForm>>,
    /// Once there has been a screen.
    survey: OnceLock<Survey>,
    /// Whether it orders any access to global memory, which other launches may take part in.
    is_ordered: bool,
}

/// What could be worked out about an operation before it runs.
#[repr(u8)]
enum Shortcut {
    None,
    Compute(Computation),
    /// A shuffle whose operands are literals, but for its value, and whose mask names every lane.
    Shuffle(Box<shuffle::Pattern>, Option<fused::Reduction>),
    Transfer(Transfer),
    Branch(gang::Branch),
    /// A barrier at which the whole block waits, and no more.
    Barrier,
}

impl Prepared {
    pub fn new(code: &Code) -> Prepared {
        let constant = |reg: Reg| code.slots[reg.index()].constant;
        let mut settled = Vec::new();
        let mut memos = Memos::new(code);
        let mut choose = |pc: usize, op: &Op, memos: &mut Memos| match op.action {
            Action::Compute(function) => Shortcut::Compute(Computation::of(function, op)),
            Action::Collective(Collective::Shuffle(mode))
                if let [Some(b), Some(c), Some(u32::MAX)] =
                    [1, 2, 3].map(|at| code.literal(op.src[at])) =>
            {
                let pattern = shuffle::Pattern::new(mode, b.into(), c.into());
                Shortcut::Shuffle(Box::new(pattern), fused::Reduction::at(code, pc))
            }
            Action::Load(access) => {
                Shortcut::Transfer(Transfer::of(access, AccessKind::Load, code, pc, memos))
            }
            Action::Store(access) => {
                Shortcut::Transfer(Transfer::of(access, AccessKind::Store, code, pc, memos))
            }
            Action::Branch { taken, other } => {
                let predicate = op.src[0];
                let is_hoisted = matches!(constant(predicate), Some(Constant::Hoisted(_)));
                if is_hoisted && !settled.contains(&predicate) {
                    settled.push(predicate);
                }
                Shortcut::Branch(gang::Branch {
                    predicate,
                    settled: settled.iter().position(|&reg| reg == predicate),
                    taken,
                    other,
                })
            }
            Action::Barrier(Barrier::Sync)
                if op.src.iter().all(|&src| code.literal(src) == Some(0)) =>
            {
                Shortcut::Barrier
            }
            Action::Atomic(..)
            | Action::Product(_)
            | Action::Texturing(_)
            | Action::LoadPrefix(_)
            | Action::Label(_)
            | Action::Jump(_)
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
            | Action::Unsupported => Shortcut::None,
        };
        let shortcuts = (code.ops.iter().enumerate())
            .map(|(pc, op)| {
                let shortcut = choose(pc, op, &mut memos);
                memos.pass(op);
                shortcut
            })
            .collect();
        let prologue = code
            .prologue
            .iter()
            .filter_map(|op| Some(Computation::of(op.action.computation()?, op)));
        let slots = || {
            code.slots
                .iter()
                .enumerate()
                .map(|(index, slot)| (Reg::new(index), slot))
        };
        let lasting = slots()
            .filter(|(_, slot)| slot.constant.is_none() && !slot.transient)
            .map(|(reg, _)| reg)
            .collect();
        let block_coordinates = slots().filter_map(|(reg, slot)| match slot.constant {
            Some(Constant::Special(Special::Block(axis))) => Some((reg, axis.into())),
            _ => None,
        });
        let block_coordinates = block_coordinates.collect();
        Prepared {
            shortcuts,
            prologue: prologue.collect(),
            memos: memos.count,
            settled,
            forms: OnceLock::new(),
            survey: OnceLock::new(),
            is_ordered: (code.ops.iter().filter_map(|op| op.action.access()))
                .any(|it| it.order != Order::Weak && it.space != Some(Space::Shared)),
            lasting,
            block_coordinates,
        }
    }
}

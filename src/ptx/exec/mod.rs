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
mod gang;
mod grid;
mod host;
mod loops;
mod mask;
mod memory;
mod printf;
mod registers;
mod report;
mod shuffle;
mod spin;
mod transfer;

use std::ops::ControlFlow;

use super::Fault;
use super::ir::{Action, Collective, Constant, Op, Reg, Special};
use super::lower::Code;
use super::module::KernelId;
use super::observer::{Observer, Position};

pub use grid::run;
pub use mask::bits;
pub use memory::{Memory, Region};

/// One run of a kernel. The caller checks the device's limits on its shape.
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    /// What to run.
    pub kernel: KernelId,
    /// Blocks along each axis.
    pub grid: [u32; 3],
    /// Threads of a block along each axis, at most 1024 in all.
    pub block: [u32; 3],
    /// Bytes of dynamic shared memory.
    pub dynamic_shared: u32,
    /// The parameters, laid out as [`Kernel::params`](super::Kernel::params) says.
    pub params: &'a [u8],
    /// Whether all blocks must be able to run at once.
    pub cooperative: bool,
    /// The device address of zeroed memory for cooperative groups' grid barrier, or 0.
    pub workspace: u64,
    /// The most host threads to use.
    pub threads: usize,
}

impl Launch<'_> {
    /// `%tid` of the thread with this number in its block.
    pub fn thread(&self, number: u32) -> [u32; 3] {
        coordinates(number.into(), self.block)
    }

    /// `%ctaid` of the block with this number.
    pub fn block_at(&self, index: u64) -> [u32; 3] {
        coordinates(index, self.grid)
    }
}

fn coordinates(index: u64, [x, y, _]: [u32; 3]) -> [u32; 3] {
    let (x, y) = (u64::from(x), u64::from(y));
    if index < x {
        [index as u32, 0, 0]
    } else {
        [index % x, index / x % y, index / x / y].map(|along| along as u32)
    }
}

/// How a launch ended.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// What `printf` wrote, block by block, also if a fault followed.
    pub printed: Vec<u8>,
    /// What ended it early.
    pub fault: Option<Fault>,
}

pub type Watch<'a> = &'a (dyn Fn(&[Position]) -> ControlFlow<()> + Sync);

/// Who looks on, which decides how a launch runs.
pub enum Watcher<'a> {
    Nobody,
    Progress(Watch<'a>),
    Observer(&'a mut dyn Observer),
    /// A test, which wants no fast paths.
    Reference,
    /// A test, which wants the fast paths of a host without vector extensions.
    Portable,
}

/// Lowered code, with what the executor chose for each operation.
pub struct Executable {
    pub code: Code,
    /// For each operation.
    shortcuts: Vec<Shortcut>,
    /// The registers that a block may read before it writes them.
    lasting: Vec<Reg>,
    /// Those that hold `%ctaid`, with the axis.
    block_coordinates: Vec<(Reg, usize)>,
}

/// What could be worked out about an operation before it runs.
enum Shortcut {
    None,
    Compute(compute::Computation),
    Shuffle(Box<shuffle::Pattern>),
}

impl Executable {
    pub fn new(code: Code) -> Executable {
        let literal = |reg: Reg| match code.slots[reg.index()].constant {
            Some(Constant::Bits(bits)) => Some(bits),
            _ => None,
        };
        let choose = |op: &Op| match op.action {
            Action::Compute(function) if op.src.len() <= 3 => {
                Shortcut::Compute(compute::Computation::of(&function, op))
            }
            Action::Collective(Collective::Shuffle(mode))
                if let (Some(b), Some(c)) = (literal(op.src[1]), literal(op.src[2])) =>
            {
                Shortcut::Shuffle(Box::new(shuffle::Pattern::new(mode, b, c)))
            }
            _ => Shortcut::None,
        };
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
        Executable {
            shortcuts: code.ops.iter().map(choose).collect(),
            lasting,
            block_coordinates,
            code,
        }
    }
}

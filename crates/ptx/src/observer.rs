//! What a kernel does, as events for checks and logs.
//!
//! An observed launch runs on the calling thread, one warp at a time, with every instruction as it
//! was written, so the events come in the same order on every run. Blocks start in order, and one
//! normally ends before the next starts; they overlap only while one seems to wait for another.

use std::ops::{ControlFlow, Range};

use super::error::{FaultKind, Location};
use super::ir::{Copies, InstructionId, Op, Reg, Route};
use super::launch::Outcome;
use super::screening::{Footprint, Screening};
use super::types::{Order, Scope, Space, Type};

/// A value for each lane of a warp. Only those of the event's lanes mean anything.
pub type LaneValues = [u64; 32];

/// Hears what a launch does. Each method does nothing unless it is overridden.
#[allow(unused_variables)]
pub trait KernelObserver {
    /// Adds what it looks for to a screening, and says whether that covers all that it could find. If so, and
    /// there is no alarm, it hears of nothing but the next two and of the launch's end.
    fn screen(&self, screening: &mut Screening) -> bool {
        false
    }

    /// Whether there is nothing for it to find in a screened launch that touched these bytes.
    fn accepts(&self, footprint: &Footprint) -> bool {
        true
    }

    /// A screened launch stands.
    fn screened(&mut self, footprint: &Footprint) {}

    /// Which instructions [`KernelObserver::step`] should hear of. It is asked at the start, and again
    /// after every access, meeting of a warp and step. If an access or a meeting raises the answer,
    /// its own step is heard, but a source that it overwrote shows the new value.
    fn steps(&self) -> Steps {
        Steps::None
    }

    /// A block starts, with shared memory that nothing has written.
    fn block_start(&mut self, block: BlockId) {}

    /// Every thread of a block has exited. A launch that faults or is stopped leaves blocks open.
    fn block_end(&mut self, block: BlockId) {}

    /// Lanes access memory, in the order of their numbers.
    fn access(&mut self, access: &Access<'_>) {}

    /// Lanes are about to make accesses that fault, each as `faults` says. To continue is to let
    /// such loads give zero and such stores vanish; the launch still ends with its first fault.
    fn bad_access(&mut self, site: Site, faults: &[(u32, FaultKind)]) -> ControlFlow<()> {
        ControlFlow::Break(())
    }

    /// Lanes have reached a block's barrier.
    fn barrier_arrive(&mut self, arrival: &Arrival) {}

    /// Barrier `id` has completed, and the warps whose bits are set in `warps` stop waiting.
    fn barrier_release(&mut self, block: BlockId, id: u32, warps: u32) {}

    /// Lanes of a warp have met, at `bar.warp.sync` or to exchange values.
    fn warp_sync(&mut self, sync: &WarpSync<'_>) {}

    /// Lanes have run `fence` or `membar`.
    fn fence(&mut self, site: Site, order: Order, scope: Scope) {}

    /// Lanes have grouped their `cp.async`, or waited for them.
    fn copies(&mut self, site: Site, copies: Copies) {}

    /// Lanes have exited.
    fn exit(&mut self, site: Site) {}

    /// Lanes have run an operation. For one on memory, this follows [`KernelObserver::access`].
    fn step(&mut self, step: &Step<'_>) {}

    /// A function of the driver's, such as `printf`, has read an argument in one lane's local memory, or
    /// written its result there.
    fn argument_access(&mut self, site: Site, kind: AccessKind, bytes: &Range<u64>) {}

    /// One lane has got these addresses from `malloc`.
    fn allocated(&mut self, site: Site, bytes: &Range<u64>) {}

    /// One lane has given them back to `free`.
    fn freed(&mut self, site: Site, bytes: &Range<u64>) {}

    /// One lane has called `printf`. The text is in the launch's outcome too.
    fn print(&mut self, site: Site, text: &[u8]) {}

    /// Where the live lanes are, about ten times a second. To break is to cancel the launch.
    fn progress(&mut self, positions: &[Position]) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// Where the lanes of a block wait that can never go on. The launch then ends in a deadlock.
    fn deadlock(&mut self, positions: &[Position]) {}

    /// Reports what it has found so far, and forgets none of it. A debugger asks for this during a launch.
    fn report_cases(&self) {}

    /// The launch is over, with or without a fault, and its memory is still there. To take text out
    /// of `outcome` is to keep it from the caller.
    fn launch_end(&mut self, outcome: &mut Outcome) {}
}

/// How much of the computation an observer wants to see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Steps {
    /// No steps.
    None,
    /// Those that compute a NaN or an infinity in some lane. Copies and accesses compute nothing.
    NonFinite,
    /// All that read or write a register, but for branches and calls.
    All,
}

/// A block of the grid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct BlockId {
    /// Its number, with x counting fastest.
    pub index: u64,
    /// `%ctaid`
    pub coordinates: [u32; 3],
}

/// Some lanes of one warp, at one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    /// The warp's block.
    pub block: BlockId,
    /// Lane `l` is thread number `32 * warp + l` of the block: see [`Launch::thread`](super::Launch::thread).
    pub warp: u32,
    /// A bit for each lane.
    pub lanes: u32,
    /// [`Listing`](super::Listing) has its text and its lines.
    pub instruction: InstructionId,
}

impl Site {
    /// The numbers of its lanes, in order.
    pub fn each_lane(&self) -> impl Iterator<Item = usize> + use<> {
        super::types::bits(self.lanes)
    }
}

/// One instruction's accesses to one space.
#[derive(Clone, Copy, Debug)]
pub struct Access<'a> {
    /// Who made them.
    pub site: Site,
    /// Where they went, also if the address was generic. The arguments and results of calls pass
    /// through local memory. Loads of a kernel's parameters by name are not accesses.
    pub space: Space,
    /// What they did.
    pub kind: AccessKind,
    /// How they are ordered.
    pub order: Order,
    /// With whom, unless the order is weak.
    pub scope: Scope,
    /// The way that they take on a GPU.
    pub route: Route,
    /// The index of their operation in [`Listing::ops`](super::Listing::ops).
    pub index: usize,
    /// The type of each element.
    pub ty: Type,
    /// The bytes that each lane accessed.
    pub size: u32,
    /// Device addresses, or offsets into shared, local or parameter memory.
    pub addresses: &'a LaneValues,
    /// For each element of a vector, what memory held: for an atomic just before the lane's turn,
    /// and for a store before any lane's.
    pub old: &'a [LaneValues],
    /// For each element, what the lane left there. It is empty for a load.
    pub new: &'a [LaneValues],
}

impl Access<'_> {
    /// Calls `visit` with a few ranges that together are its bytes.
    #[inline]
    pub fn each_range(&self, visit: impl FnMut(Range<u64>)) {
        let mut gathered;
        let addresses = if self.site.lanes == u32::MAX {
            &self.addresses[..]
        } else {
            gathered = [0; 32];
            for (place, lane) in gathered.iter_mut().zip(self.site.each_lane()) {
                *place = self.addresses[lane];
            }
            &gathered[..self.site.lanes.count_ones() as usize]
        };
        super::byte_set::gather(addresses, self.size.into(), visit);
    }
}

/// What an access does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    /// `ld`, or the source of `cp.async`.
    Load,
    /// `st`, or the destination of `cp.async`.
    Store,
    /// `atom`, `red`, or an arrival at an `mbarrier`.
    Atomic,
}

/// Lanes at a block's barrier.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    /// Who arrived.
    pub site: Site,
    /// Which of the 16 barriers it is.
    pub id: u32,
    /// How many threads it is for, unless for all.
    pub threads: Option<u32>,
    /// False for `bar.arrive`.
    pub waits: bool,
}

/// Lanes of a warp that have met. In correct code they are exactly `mask & live`.
#[derive(Clone, Copy, Debug)]
pub struct WarpSync<'a> {
    /// The lanes, by instruction: they may meet from different branches.
    pub sites: &'a [Site],
    /// The mask that they gave.
    pub mask: u32,
    /// The lanes of the warp that exist and have not exited.
    pub live: u32,
    /// Whether it orders their memory accesses, as only `bar.warp.sync` does.
    pub orders_memory: bool,
}

/// One operation. Most instructions are one, and a few are several.
#[derive(Clone, Copy, Debug)]
pub struct Step<'a> {
    /// Who ran it.
    pub site: Site,
    /// What it did.
    pub kind: StepKind,
    /// The operation itself.
    pub op: &'a Op,
    /// Its index in [`Listing::ops`](super::Listing::ops).
    pub index: usize,
    /// What it read. For an access, the first is the address without its offset.
    pub sources: &'a [Operand],
    /// What it wrote.
    pub results: &'a [Operand],
}

/// What a [`Step`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepKind {
    /// Copies its source unchanged.
    Copy,
    /// Computes its result from the sources of the same lane.
    Compute,
    /// Accesses memory.
    Access(AccessKind),
    /// Gets its result from other lanes or from a clock.
    Exchange,
}

/// A register or a constant, with its values.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    /// Where it is held. Registers are reused, and [`Listing::input`](super::Listing::input) knows
    /// the constants.
    pub reg: Reg,
    /// How the operation reads it.
    pub ty: Type,
    /// Its bits, zero-extended.
    pub values: LaneValues,
}

/// Where some lanes of a warp are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    /// The lanes, and the instruction that they run next or wait at.
    pub site: Site,
    /// That instruction's lines.
    pub location: Location,
    /// What they wait for, if anything.
    pub waiting: Option<Waiting>,
    /// A hash of their registers, which tells a loop that repeats itself from one that gets on.
    pub registers: u64,
}

/// What lanes can wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waiting {
    /// The rest of the block, at this barrier.
    Barrier(u32),
    /// The other lanes that their mask names.
    Warp,
}

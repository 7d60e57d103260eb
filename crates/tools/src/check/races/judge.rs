//! Compares one lane's access with the earlier ones of its element, and decides which pairs race.

use ocannl_debug_ptx::ir::{Action, Op};
use ocannl_debug_ptx::math::Operation;
use ocannl_debug_ptx::{
    Access, AccessKind, InstructionId, LaneValues, Listing, Order, Scope, Space,
};
use rustc_hash::FxHashMap;

use super::cells::Word;
use super::clocks::View;
use super::records::{Cell, Record, Records};
use crate::check::tally::Tally;

pub struct Judge {
    pub listing: Listing,
    /// By block and warp, the lanes that have stored the same value as another thread.
    agreeing: FxHashMap<(u32, u8), u32>,
    /// For a plain load and an atomic, whether they are the usual look before an update.
    excused: FxHashMap<(InstructionId, InstructionId), bool>,
    pub races: Tally<(InstructionId, InstructionId), Race>,
}

pub struct Race {
    /// The earlier access, then the later one, each with its lane.
    pub sides: [(Record, usize); 2],
    pub space: Space,
    pub address: u64,
    pub size: u32,
}

/// One lane's access, while it is compared with those before it.
pub struct Current<'a> {
    pub access: &'a Access<'a>,
    pub record: Record,
    pub view: &'a View<'a>,
    pub lane: usize,
}

impl Current<'_> {
    #[inline(always)]
    fn follows(&self, records: &Records, cell: Cell) -> bool {
        cell.is_empty() || self.view.follows(self.lane, &records[cell], cell.lane())
    }

    /// Whether it stores what the last writer did. Lanes of one store do not see each other's.
    fn repeats(&self, records: &Records, last: Cell) -> bool {
        let (access, lane, other) = (self.access, self.lane, last.lane());
        let is_beside = records[last] == self.record
            && access.site.lanes >> other & 1 != 0
            && other < lane
            && access.addresses[other] == access.addresses[lane];
        let (before, at): (&[LaneValues], _) = if is_beside {
            (access.new, other)
        } else {
            (access.old, lane)
        };
        before
            .iter()
            .zip(access.new)
            .all(|(before, new)| before[at] == new[lane])
    }
}

/// Whether an access stands for all other reads of its element, now and from now on: nothing can
/// come after it any more, so whatever races with them races with it.
fn is_final(view: &View<'_>, records: &Records, cell: Cell) -> bool {
    !cell.is_empty() && records[cell].order == Order::Weak && view.is_out_of_reach(&records[cell])
}

/// A word without the reads that another access stands for.
pub fn pruned(view: &View<'_>, records: &Records, word: Word) -> Word {
    let is_final = |cell: &Cell| is_final(view, records, *cell);
    let reads = match word.reads.into_iter().find(is_final) {
        _ if is_final(&word.write) => [Cell::EMPTY; 2],
        Some(read) => [read, Cell::EMPTY],
        None => word.reads,
    };
    Word { reads, ..word }
}

impl Judge {
    pub fn new(listing: Listing) -> Self {
        Self {
            listing,
            agreeing: FxHashMap::default(),
            excused: FxHashMap::default(),
            races: Tally::default(),
        }
    }

    pub fn end_block(&mut self, block: u32) {
        self.agreeing.retain(|&(own, _), _| own != block);
    }

    /// Returns whether loads of this element can be ignored until it is written.
    #[inline(always)]
    pub fn load(&mut self, now: &Current<'_>, records: &mut Records, word: &mut Word) -> bool {
        let Word {
            write,
            reads: [first, second],
        } = *word;
        if !(now.follows(records, write) || write.is_agreed() && self.has_agreed(now)) {
            self.unordered(now, records, write);
        }
        if is_final(now.view, records, first) {
            return write.is_empty();
        }
        let is_near = |cell: Cell| {
            (records[cell].block, records[cell].warp) == (records[first].block, records[first].warp)
        };
        let is_own = (now.record.block, now.record.warp);
        // A plain access races with more than an atomic one does, so it keeps its place.
        let is_weaker = now.record.order != Order::Weak
            && !first.is_empty()
            && records[first].order == Order::Weak;
        let slot = if now.follows(records, first) && !is_weaker {
            0
        } else if now.follows(records, second)
            || (is_near(second) && is_own != (records[first].block, records[first].warp))
        {
            1
        } else {
            return false;
        };
        word.reads[slot] = records.cell(now.record, now.lane);
        false
    }

    #[inline(always)]
    pub fn store(&mut self, now: &Current<'_>, records: &mut Records, word: &mut Word) {
        let last = word.write;
        let is_unordered = !now.follows(records, last);
        let is_plain = now.record.kind == AccessKind::Store;
        let agrees = is_plain
            && (is_unordered || last.is_agreed())
            && records[last].kind == AccessKind::Store
            && now.repeats(records, last);
        let cell = records.cell(now.record, now.lane);
        if agrees {
            for (record, lane) in [(records[last], last.lane()), (now.record, now.lane)] {
                if record.block == now.record.block || now.view.is_open(record.block) {
                    *self
                        .agreeing
                        .entry((record.block, record.warp))
                        .or_default() |= 1 << lane;
                }
            }
            word.write = cell.agreed();
            return;
        }
        if is_unordered {
            self.unordered(now, records, last);
        }
        for read in word.reads {
            if !now.follows(records, read) {
                self.unordered(now, records, read);
            }
        }
        if now.record.order == Order::Weak {
            // Whatever races with those reads from now on races with this write too.
            word.reads = [Cell::EMPTY; 2];
        } else if !last.is_empty() && !last.is_agreed() && records[last].order == Order::Weak {
            // A plain write that atomics follow still races with those of other threads.
            word.reads[0] = last;
        }
        word.write = cell;
    }

    fn has_agreed(&self, now: &Current<'_>) -> bool {
        self.agreeing
            .get(&(now.record.block, now.record.warp))
            .is_some_and(|lanes| lanes >> now.lane & 1 != 0)
    }

    #[inline(never)]
    fn unordered(&mut self, now: &Current<'_>, records: &Records, cell: Cell) {
        let (earlier, later) = (records[cell], now.record);
        if are_coherent(&earlier, &later) && !is_lockstep(now, &earlier)
            || self.is_excused(&earlier, &later)
        {
            return;
        }
        let pair = (
            earlier.instruction.min(later.instruction),
            earlier.instruction.max(later.instruction),
        );
        let Access {
            space,
            addresses,
            size,
            ..
        } = *now.access;
        let sides = [(earlier, cell.lane()), (later, now.lane)];
        self.races.add(pair, 1, || Race {
            sides,
            space,
            address: addresses[now.lane],
            size,
        });
    }

    /// `old = *p` before a loop of `atomicCAS`, and `if (x > *p) atomicMax(p, x)`, work with any
    /// value that the load gives.
    fn is_excused(&mut self, a: &Record, b: &Record) -> bool {
        let (load, atomic) = match (a.kind, b.kind) {
            (AccessKind::Load, AccessKind::Atomic) => (a, b),
            (AccessKind::Atomic, AccessKind::Load) => (b, a),
            _ => return false,
        };
        let excuses = |op: &Op| {
            let Action::Atomic(_, function) = op.action else {
                return false;
            };
            op.instruction == atomic.instruction
                && match function.operation {
                    Operation::CompareAndSwap => true,
                    Operation::Min | Operation::Max | Operation::Or | Operation::And => {
                        load.instruction < op.instruction
                    }
                    _ => false,
                }
        };
        let key = (load.instruction, atomic.instruction);
        load.order == Order::Weak
            && *self
                .excused
                .entry(key)
                .or_insert_with(|| self.listing.ops().iter().any(excuses))
    }
}

/// Atomic and volatile accesses do not race with each other, if each one's scope holds the other.
pub fn are_coherent(a: &Record, b: &Record) -> bool {
    let reaches = |record: &Record| {
        record.order != Order::Weak && (record.scope != Scope::Block || a.block == b.block)
    };
    reaches(a) && reaches(b)
}

/// Lanes that exchange values through `volatile` shared memory count on running in lockstep.
fn is_lockstep(now: &Current<'_>, earlier: &Record) -> bool {
    [earlier.order, now.record.order] == [Order::Volatile; 2]
        && now.access.space == Space::Shared
        && earlier.warp == now.record.warp
        && !now.view.has_fences()
}

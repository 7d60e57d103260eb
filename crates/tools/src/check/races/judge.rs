//! Compares one lane's access with earlier ones of its element, and decides which pairs race.

use std::ops::Range;

use ocannl_debug_ptx::ir::Route;
use ocannl_debug_ptx::{Access, AccessKind, InstructionId, Order, Scope, Space};
use rustc_hash::FxHashMap;

use super::cells::Word;
use super::clocks::View;
use super::code::{Code, Role};
use super::records::{Cell, Record, Records};
use crate::check::tally::Tally;

/// What is wrong with a pair of accesses.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Fault {
    Unordered,
    /// They are both `volatile`, which orders nothing, and the load is of no flag.
    Volatile,
    /// The later one is a read-only load of what the earlier one wrote.
    Stale,
    /// The earlier one is a `cp.async` that its thread has not waited for.
    InFlight,
}

pub struct Race {
    pub fault: Fault,
    /// The earlier access, then the later one, each with its lane.
    pub sides: [(Record, usize); 2],
    pub space: Space,
    pub address: u64,
    pub size: u32,
}

type Key = (Fault, InstructionId, InstructionId);
pub type Races = Tally<Key, Race>;

/// By block and warp, the lanes that have stored the same value as another thread.
pub type Agreeing = FxHashMap<(u32, u8), u32>;

impl Race {
    pub fn new(fault: Fault, earlier: (Record, usize), later: &Access<'_>, lane: usize) -> Self {
        Self {
            fault,
            sides: [earlier, (Record::of(later, 0), lane)],
            space: later.space,
            address: later.addresses[lane],
            size: later.size,
        }
    }

    pub fn key(&self) -> Key {
        let [a, b] = self.sides.map(|(record, _)| record.instruction);
        (self.fault, a.min(b), a.max(b))
    }

    pub fn add_to(self, races: &mut Races) {
        races.add(self.key(), 1, || self);
    }
}

/// One lane's access, while it is compared with those before it.
pub struct Judge<'a> {
    pub code: &'a Code,
    pub access: &'a Access<'a>,
    pub record: Record,
    pub view: &'a View<'a>,
    pub lane: usize,
    pub races: &'a mut Races,
    pub agreeing: &'a mut Agreeing,
    /// Whether it has to be kept, and found no cell.
    pub is_left_over: bool,
    /// Whether its element is polled, or all that store to it agree.
    pub is_flag: bool,
    pub has_forgotten: bool,
}

/// Whether a lane stores what is there. Lanes of one store do not see each other's.
pub fn repeats(access: &Access<'_>, lane: usize) -> bool {
    let is_beside = |&other: &usize| {
        access.site.lanes >> other & 1 != 0 && access.addresses[other] == access.addresses[lane]
    };
    let (before, at) = (0..lane)
        .rfind(is_beside)
        .map_or((access.old, lane), |other| (access.new, other));
    before
        .iter()
        .zip(access.new)
        .all(|(before, new)| before[at] == new[lane])
}

/// Whether an access stands for all others of its element and class, now and from now on: nothing can
/// come after it any more, so whatever races with them races with it.
#[inline(always)]
fn is_final(view: &View<'_>, records: &Records, cell: Cell) -> bool {
    !cell.is_empty() && view.is_out_of_reach(&records[cell])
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

impl Judge<'_> {
    pub fn bytes(&self) -> Range<u64> {
        let start = self.access.addresses[self.lane];
        start..start + u64::from(self.access.size)
    }

    pub fn is_plain_store(&self) -> bool {
        (self.record.order, self.record.kind) == (Order::Weak, AccessKind::Store)
    }

    #[inline(always)]
    fn follows(&self, records: &Records, cell: Cell) -> bool {
        cell.is_empty() || self.view.follows(self.lane, &records[cell], cell.lane())
    }

    /// Judges a plain load. Returns whether more of them can be ignored, until the element is written.
    #[inline(always)]
    pub fn load(&mut self, records: &mut Records, word: &mut Word) -> bool {
        self.compare_cell(records, word.write);
        let is_settled = is_final(self.view, records, word.reads[0]);
        if !is_settled {
            self.remember(records, &mut word.reads);
        }
        is_settled
    }

    /// Judges a plain store. Returns whether it only joins other threads in storing one value.
    #[inline(always)]
    pub fn store(&mut self, records: &mut Records, word: &mut Word) -> bool {
        let last = word.write;
        let is_unordered = !self.follows(records, last);
        let agrees = (is_unordered || last.is_agreed()) && self.agree(records, last);
        let cell = records.cell(self.record, self.lane);
        if agrees {
            // Each of them still races with a store of another value, as a read would.
            if !last.is_agreed() {
                word.reads = [last, Cell::EMPTY];
            }
            self.remember(records, &mut word.reads);
            word.write = cell.agreed();
            return true;
        }
        if is_unordered {
            self.unordered(&records[last], last.lane());
        }
        // Whatever races with those reads from now on races with this write too.
        for read in std::mem::take(&mut word.reads) {
            self.compare_cell(records, read);
        }
        word.write = cell;
        false
    }

    /// Judges an atomic or volatile access against the plain ones.
    pub fn beside_plain(&mut self, records: &Records, word: &Word) {
        self.compare_cell(records, word.write);
        if self.record.kind != AccessKind::Load {
            word.reads
                .into_iter()
                .for_each(|read| self.compare_cell(records, read));
        }
    }

    /// Keeps an atomic or volatile access among the others of its class.
    pub fn join_class(&mut self, records: &mut Records, word: &mut Word) {
        let first = word.reads[0];
        let agrees = self.record.kind == AccessKind::Store
            && (first.is_agreed() || !self.follows(records, first))
            && self.agree(records, first);
        if !is_final(self.view, records, first) {
            self.remember(records, &mut word.reads);
        }
        self.is_flag |= agrees;
        for cell in word.reads.iter_mut().filter(|cell| !cell.is_empty()) {
            *cell = if agrees {
                cell.agreed()
            } else {
                cell.disputed()
            };
        }
    }

    /// Keeps it, unless two others that it is not ordered with stand for it.
    #[inline(always)]
    fn remember(&mut self, records: &mut Records, kept: &mut [Cell; 2]) {
        let [first, second] = *kept;
        let slot = usize::from(!self.follows(records, first));
        if slot == 1 && !self.follows(records, second) {
            let [span, own] =
                [&records[second], &self.record].map(|it| records[first].distance(it));
            self.is_left_over |= span.max(own) <= self.code.loose;
            if own <= span.max(self.code.loose) {
                return;
            }
        }
        kept[slot] = records.cell(self.record, self.lane);
    }

    /// Whether it stores the same value as the `other` store did, which is then noted for both threads.
    fn agree(&mut self, records: &Records, other: Cell) -> bool {
        let agrees = !self.view.is_strict() && repeats(self.access, self.lane);
        for (record, lane) in [(records[other], other.lane()), (self.record, self.lane)] {
            if agrees && (record.block == self.record.block || self.view.is_open(record.block)) {
                *self
                    .agreeing
                    .entry((record.block, record.warp))
                    .or_default() |= 1 << lane;
            }
        }
        agrees
    }

    /// Compares it with an earlier access that it conflicts with, if there is one.
    #[inline(always)]
    pub fn compare_cell(&mut self, records: &Records, cell: Cell) {
        let is_own_value =
            || cell.is_agreed() && self.record.kind == AccessKind::Load && self.has_agreed();
        if !cell.is_empty() && !is_own_value() {
            self.compare(&records[cell], cell.lane());
        }
    }

    #[inline(always)]
    pub fn compare(&mut self, earlier: &Record, lane: usize) {
        if !self.view.follows(self.lane, earlier, lane) {
            self.unordered(earlier, lane);
        } else if self.access.route == Route::ReadOnly {
            self.add(Fault::Stale, earlier, lane);
        }
    }

    fn has_agreed(&self) -> bool {
        let lanes = self.agreeing.get(&(self.record.block, self.record.warp));
        lanes.is_some_and(|lanes| lanes >> self.lane & 1 != 0)
    }

    #[inline(never)]
    fn unordered(&mut self, earlier: &Record, lane: usize) {
        let later = &self.record;
        // Atomic and volatile accesses do not race with each other, if each one's scope holds the other.
        let reaches = |it: &Record| {
            it.order != Order::Weak && (it.scope != Scope::Block || earlier.block == later.block)
        };
        if reaches(earlier) && reaches(later) {
            if [earlier.order, later.order] == [Order::Volatile; 2] && !self.is_flag {
                self.add(Fault::Volatile, earlier, lane);
            }
        } else if self.view.is_strict() || !self.is_excused(earlier) {
            self.add(Fault::Unordered, earlier, lane);
        }
    }

    /// `old = *p` before a loop of `atomicCAS`, and `if (x > *p) atomicMax(p, x)`, work with any value
    /// that the load gives. A plain store and a volatile one may store the same value.
    fn is_excused(&self, earlier: &Record) -> bool {
        let (load, atomic) = match (earlier.kind, self.record.kind) {
            (AccessKind::Load, AccessKind::Atomic) => (earlier, &self.record),
            (AccessKind::Atomic, AccessKind::Load) => (&self.record, earlier),
            (AccessKind::Store, AccessKind::Store) => {
                return earlier.order != self.record.order && repeats(self.access, self.lane);
            }
            _ => return false,
        };
        load.order == Order::Weak
            && match self.code.role(atomic.instruction) {
                Role::Swap => true,
                Role::Monotone => load.instruction < atomic.instruction,
                Role::Poll | Role::Other => false,
            }
    }

    #[cold]
    fn add(&mut self, fault: Fault, earlier: &Record, lane: usize) {
        Race::new(fault, (*earlier, lane), self.access, self.lane).add_to(self.races);
    }
}

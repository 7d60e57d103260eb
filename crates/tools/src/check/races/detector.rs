//! Keeps the earlier accesses of each element, and shows the judge those that a new one conflicts with.
//!
//! One access may stand for another only if it races with all that the other does. So atomic and
//! volatile accesses are kept apart from plain ones, and each class of them from the rest.

use std::ops::Range;

use ocannl_debug_ptx::{Access, AccessKind, BlockId, ByteSet, Order, Scope, Space};
use rustc_hash::FxHashMap;

use super::cells::{Cells, Word};
use super::clocks::Clocks;
use super::code::{Code, Role};
use super::crowd::Crowd;
use super::judge::{Agreeing, Judge, Races, pruned};
use super::records::{Cell, Distance, Record, Records};

#[derive(Default)]
pub struct Detector {
    pub clocks: Clocks,
    pub races: Races,
    /// Whether an access could not be compared with all that it should have been.
    pub has_forgotten: bool,
    agreeing: Agreeing,
    global: Memory,
    /// By block.
    shared: FxHashMap<u64, Memory>,
    /// The bytes of global memory where another plain load would change nothing.
    settled: ByteSet,
}

#[derive(Default)]
struct Memory {
    plain: History,
    strong: Vec<(Class, History)>,
}

/// Atomic or volatile accesses that race with the same others.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Class {
    kind: AccessKind,
    is_volatile: bool,
    is_for_block: bool,
    role: Role,
}

/// A class has no last write: all of its accesses take the places of reads.
#[derive(Default)]
struct History {
    cells: Cells,
    crowd: Crowd,
    /// For a class, the lowest address and the highest.
    span: Option<(u64, u64)>,
}

impl Class {
    /// Whether it can race with plain accesses of this kind, or with those of another class.
    fn conflicts_with(self, kind: AccessKind, other: Option<Self>) -> bool {
        (self.kind != AccessKind::Load || kind != AccessKind::Load)
            && other.is_none_or(|other| {
                self.is_for_block
                    || other.is_for_block
                    || self.is_volatile && other.is_volatile && self.kind != kind
            })
    }
}

impl History {
    fn may_hold(&self, bytes: &Range<u64>) -> bool {
        self.span
            .is_some_and(|(low, high)| low < bytes.end && bytes.start < high)
    }

    #[inline(always)]
    fn visit(
        &mut self,
        judge: &mut Judge<'_>,
        mut visit: impl FnMut(&mut Judge<'_>, &mut Records, &mut Word),
    ) {
        let Access {
            addresses, size, ..
        } = *judge.access;
        self.cells
            .visit(addresses[judge.lane], size, |records, word| {
                visit(judge, records, word)
            });
        if std::mem::take(&mut judge.is_left_over) {
            self.crowd.add(judge.bytes(), judge.record, judge.lane);
        }
    }

    /// Compares an access with those for which the cells had no room.
    #[inline]
    fn compare_crowd(&mut self, judge: &mut Judge<'_>) {
        if !self.crowd.is_empty() {
            judge.has_forgotten |= self
                .crowd
                .visit(judge.bytes(), |record, lane| judge.compare(record, lane));
            if judge.is_plain_store() {
                self.crowd.clear(judge.bytes());
            }
        }
    }

    /// Compares an access with all of a class, and returns whether there were any.
    fn compare_class(&mut self, judge: &mut Judge<'_>) -> bool {
        let mut is_any = false;
        self.visit(judge, |judge, records, word| {
            is_any |= !word.reads[0].is_empty();
            word.reads
                .into_iter()
                .for_each(|cell| judge.compare_cell(records, cell));
            if judge.is_plain_store() {
                word.reads = [Cell::EMPTY; 2];
            }
        });
        self.compare_crowd(judge);
        is_any
    }
}

impl Memory {
    /// Compares one lane's access with the classes that it conflicts with. Returns whether there were any.
    #[inline]
    fn compare_classes(&mut self, judge: &mut Judge<'_>, own: Option<Class>) -> bool {
        let mut is_any = false;
        for (class, history) in &mut self.strong {
            if class.conflicts_with(judge.record.kind, own) && history.may_hold(&judge.bytes()) {
                is_any |= history.compare_class(judge);
            }
        }
        is_any
    }

    /// Returns whether all of its bytes are settled.
    fn load(&mut self, judge: &mut Judge<'_>) -> bool {
        // Lanes often load one address. While nothing has written it, two of them stand for all.
        let (mut last, mut alike, mut is_settled) = (0, 0, true);
        for lane in judge.access.site.each_lane() {
            let address = judge.access.addresses[lane];
            alike = if address == last { alike + 1 } else { 0 };
            (last, judge.lane) = (address, lane);
            if alike < 2 || judge.code.loose != Distance::Thread {
                let mut is_written = !self.strong.is_empty() && self.compare_classes(judge, None);
                self.plain.visit(judge, |judge, records, word| {
                    is_written |= !word.write.is_empty();
                    is_settled &= judge.load(records, word);
                });
                if is_written {
                    (alike, is_settled) = (0, false);
                }
            }
        }
        is_settled
    }

    fn store(&mut self, judge: &mut Judge<'_>) {
        for lane in judge.access.site.each_lane() {
            judge.lane = lane;
            let mut agrees = true;
            self.plain.visit(judge, |judge, records, word| {
                agrees &= judge.store(records, word)
            });
            if !agrees {
                self.plain.compare_crowd(judge);
            }
            // Whoever races with the others that store this value has been found with them.
            if !agrees
                || self
                    .strong
                    .iter()
                    .any(|(class, _)| class.kind == AccessKind::Atomic)
            {
                self.compare_classes(judge, None);
            }
        }
    }

    fn strong(&mut self, judge: &mut Judge<'_>) {
        let Access {
            kind,
            order,
            scope,
            index,
            site,
            ..
        } = *judge.access;
        let class = Class {
            kind,
            is_volatile: order == Order::Volatile,
            is_for_block: scope == Scope::Block,
            role: judge.code.role_at(index),
        };
        let own = self
            .strong
            .iter()
            .position(|(it, _)| *it == class)
            .unwrap_or_else(|| {
                self.strong.push((class, History::default()));
                self.strong.len() - 1
            });
        self.strong[own]
            .1
            .cells
            .make_room(|records, word| pruned(judge.view, records, word));
        for lane in site.each_lane() {
            judge.lane = lane;
            self.plain.visit(judge, |judge, records, word| {
                judge.beside_plain(records, word)
            });
            if kind != AccessKind::Load {
                self.plain.compare_crowd(judge);
            }
            let (bytes, history) = (judge.bytes(), &mut self.strong[own].1);
            let (low, high) = history.span.unwrap_or((bytes.start, bytes.end));
            history.span = Some((low.min(bytes.start), high.max(bytes.end)));
            judge.is_flag = false;
            history.visit(judge, |judge, records, word| {
                judge.join_class(records, word)
            });
            if class.is_volatile {
                let polls = self
                    .strong
                    .iter_mut()
                    .filter(|(it, history)| it.role == Role::Poll && history.may_hold(&bytes));
                for (_, history) in polls {
                    history.visit(judge, |judge, _, word| {
                        judge.is_flag |= !word.reads[0].is_empty()
                    });
                }
            }
            self.compare_classes(judge, Some(class));
        }
    }
}

impl Detector {
    /// A strict one takes nothing for ordered or harmless that PTX's memory model does not.
    pub fn new(is_strict: bool) -> Self {
        Self {
            clocks: Clocks::new(is_strict),
            ..Self::default()
        }
    }

    pub fn end_block(&mut self, block: BlockId) {
        self.clocks.end(block);
        self.shared.remove(&block.index);
        self.agreeing
            .retain(|&(own, _), _| own != block.index as u32);
    }

    pub fn access(&mut self, code: &Code, access: &Access<'_>) {
        let is_strong = access.order != Order::Weak;
        // A thread learns nothing from a value that it does not look at.
        if is_strong && code.is_result_used(access.index) {
            self.clocks.acquire(access);
        }
        match access.space {
            Space::Global => self.compare_global(code, access),
            _ => _ = self.compare(code, access),
        }
        if is_strong && access.kind != AccessKind::Load {
            self.clocks.release(access);
        }
    }

    fn compare_global(&mut self, code: &Code, access: &Access<'_>) {
        let mut is_settled = access.kind == AccessKind::Load && !self.settled.is_empty();
        if is_settled {
            access.each_range(|range| is_settled = is_settled && self.settled.contains(range));
        } else if !self.settled.is_empty() {
            access.each_range(|range| self.settled.remove(range));
        }
        if !is_settled && self.compare(code, access) {
            access.each_range(|range| self.settled.insert(range));
        }
    }

    /// Compares each lane's access with those before it. Returns whether it was a load of bytes that
    /// are all settled.
    fn compare(&mut self, code: &Code, access: &Access<'_>) -> bool {
        let memory = match access.space {
            Space::Global => &mut self.global,
            _ => self.shared.entry(access.site.block.index).or_default(),
        };
        let view = self.clocks.view(access.site);
        memory
            .plain
            .cells
            .make_room(|records, word| pruned(&view, records, word));
        let mut judge = Judge {
            code,
            access,
            record: Record::of(access, view.time()),
            view: &view,
            lane: 0,
            races: &mut self.races,
            agreeing: &mut self.agreeing,
            is_left_over: false,
            is_flag: false,
            has_forgotten: false,
        };
        let mut is_settled = false;
        match (access.order, access.kind) {
            (Order::Weak, AccessKind::Load) => is_settled = memory.load(&mut judge),
            (Order::Weak, _) => memory.store(&mut judge),
            _ => memory.strong(&mut judge),
        }
        self.has_forgotten |= judge.has_forgotten;
        is_settled
    }
}

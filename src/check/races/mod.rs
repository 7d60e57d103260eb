//! `races`: conflicting accesses within one launch that nothing orders.
//!
//! Each access is compared with the last write and with two earlier reads of the same bytes
//! (`cells`), and the pair is a race unless barriers, fences and atomics order it (`clocks`). So a
//! race is found from the ordering, whichever side happened to run first.

mod cells;
mod clocks;
mod knowledge;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::findings::words::{self, Target, Who, counted};
use super::tally::Tally;
use super::{Draft, Setup, Severity};
use crate::probe::{Inspector, Probe, Run};
use crate::ptx::ir::{Action, Op};
use crate::ptx::math::Operation;
use crate::ptx::{
    Access, AccessKind, Arrival, BlockId, InstructionId, LaneValues, Listing, Observer, Order,
    Outcome, Scope, Site, Space, WarpSync,
};
use cells::{Cell, Cells, Record, Records, Word};
use clocks::{Clocks, View};

pub fn install(setup: &mut Setup) {
    setup.inspect(Arc::new(Races));
}

struct Races;

impl Inspector for Races {
    fn attach<'a>(&'a self, run: &'a Run<'a>) -> Option<Box<dyn Probe + 'a>> {
        Some(Box::new(RacesProbe {
            run,
            clocks: Clocks::default(),
            global: Cells::default(),
            shared: FxHashMap::default(),
            judge: Judge {
                listing: run.program.listing(run.launch.kernel).ok()?,
                agreeing: FxHashMap::default(),
                excused: FxHashMap::default(),
                races: Tally::default(),
            },
        }))
    }
}

struct RacesProbe<'a> {
    run: &'a Run<'a>,
    clocks: Clocks,
    global: Cells,
    /// By block.
    shared: FxHashMap<u64, Cells>,
    judge: Judge,
}

/// Decides which unordered pairs are races.
struct Judge {
    listing: Listing,
    /// By block and warp, the lanes that have stored the same value as another thread.
    agreeing: FxHashMap<(u32, u8), u32>,
    /// For a plain load and an atomic, whether they are the usual look before an update.
    excused: FxHashMap<(InstructionId, InstructionId), bool>,
    races: Tally<(InstructionId, InstructionId), Race>,
}

struct Race {
    /// The earlier access, then the later one, each with its lane.
    sides: [(Record, usize); 2],
    space: Space,
    address: u64,
    size: u32,
}

/// One lane's access, while it is compared with those before it.
struct Current<'a> {
    access: &'a Access<'a>,
    record: Record,
    view: &'a View<'a>,
    lane: usize,
}

impl Current<'_> {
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

impl Judge {
    fn load(&mut self, now: &Current<'_>, records: &mut Records, mut word: Word<'_>) {
        let written = word.write();
        if !(now.follows(records, written) || written.is_agreed() && self.has_agreed(now)) {
            self.unordered(now, records, written);
        }
        let [first, second] = word.reads();
        // A read that nothing can come after any more stands for all others.
        if !first.is_empty() && now.view.is_out_of_reach(&records[first]) {
            return;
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
            return;
        };
        word.set_read(slot, records.cell(now.record, now.lane));
    }

    fn store(&mut self, now: &Current<'_>, records: &mut Records, mut word: Word<'_>) {
        let last = word.write();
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
            return word.set_write(cell.agreed());
        }
        if is_unordered {
            self.unordered(now, records, last);
        }
        for read in word.reads() {
            if !now.follows(records, read) {
                self.unordered(now, records, read);
            }
        }
        // A plain write that atomics follow still races with those of other threads.
        if now.record.order != Order::Weak
            && !last.is_empty()
            && !last.is_agreed()
            && records[last].order == Order::Weak
        {
            word.set_read(0, last);
        }
        word.set_write(cell);
    }

    fn has_agreed(&self, now: &Current<'_>) -> bool {
        self.agreeing
            .get(&(now.record.block, now.record.warp))
            .is_some_and(|lanes| lanes >> now.lane & 1 != 0)
    }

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
        let excuses = |op: &Op| match op.action {
            Action::Atomic(_, function) if op.instruction == atomic.instruction => {
                match function.operation {
                    Operation::CompareAndSwap => true,
                    Operation::Min | Operation::Max | Operation::Or | Operation::And => {
                        load.instruction < op.instruction
                    }
                    _ => false,
                }
            }
            _ => false,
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
fn are_coherent(a: &Record, b: &Record) -> bool {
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

impl Observer for RacesProbe<'_> {
    fn block_start(&mut self, block: BlockId) {
        self.clocks
            .start(block, self.run.launch.block.iter().product());
    }

    fn block_end(&mut self, block: BlockId) {
        self.clocks.end(block);
        self.shared.remove(&block.index);
        self.judge
            .agreeing
            .retain(|&(own, _), _| own != block.index as u32);
    }

    fn access(&mut self, access: &Access<'_>) {
        let Access {
            site,
            kind,
            order,
            scope,
            ..
        } = *access;
        let cells = match access.space {
            Space::Global => &mut self.global,
            Space::Shared => self.shared.entry(site.block.index).or_default(),
            _ => return,
        };
        if order != Order::Weak && kind != AccessKind::Store {
            self.clocks.acquire(access);
        }
        let view = self.clocks.view(site);
        let (block, warp) = (site.block.index as u32, site.warp as u8);
        let record = Record {
            block,
            warp,
            time: view.time(),
            instruction: site.instruction,
            kind,
            order,
            scope,
        };
        cells.make_room();
        // Lanes often load one address. While nothing has written it, two of them stand for all.
        let (mut last, mut alike) = (0, 0);
        for lane in site.each_lane() {
            let address = access.addresses[lane];
            alike = if address == last { alike + 1 } else { 0 };
            last = address;
            if alike >= 2 {
                continue;
            }
            let now = Current {
                access,
                record,
                view: &view,
                lane,
            };
            cells.visit(address, access.size, |records, word| {
                if kind != AccessKind::Load || !word.write().is_empty() {
                    alike = 0;
                }
                match kind {
                    AccessKind::Load => self.judge.load(&now, records, word),
                    _ => self.judge.store(&now, records, word),
                }
            });
        }
        if order != Order::Weak && kind != AccessKind::Load {
            self.clocks.release(access);
        }
    }

    fn barrier_arrive(&mut self, arrival: &Arrival) {
        self.clocks.arrive(arrival);
    }

    fn barrier_release(&mut self, block: BlockId, id: u32, warps: u32) {
        self.clocks.pass_barrier(block, id, warps);
    }

    /// Only `bar.warp.sync` promises order, but every GPU's lanes have met after a shuffle or a vote too.
    fn warp_sync(&mut self, sync: &WarpSync<'_>) {
        if let Some(&first) = sync.sites.first() {
            let lanes = sync
                .sites
                .iter()
                .fold(sync.mask & !sync.live, |lanes, site| lanes | site.lanes);
            self.clocks.meet(Site { lanes, ..first }, sync.live);
        }
    }

    fn fence(&mut self, site: Site, _: Order, scope: Scope) {
        self.clocks.fence(site, scope);
    }
}

impl Probe for RacesProbe<'_> {
    fn finish(&mut self, _: &mut Outcome) {
        for (race, count) in self.judge.races.take() {
            report(self.run, &self.judge.listing, &race, count);
        }
    }
}

fn report(run: &Run<'_>, listing: &Listing, race: &Race, count: u64) {
    // The finding stands at a plain write if there is one, as that is what needs the order.
    let mut sides = race.sides;
    sides.sort_by_key(|(record, _)| {
        (
            record.order != Order::Weak,
            record.kind == AccessKind::Load,
            record.instruction,
        )
    });
    let [(first, first_lane), (second, second_lane)] = sides;
    let who = |record: &Record, lane: usize| Who {
        block: run.launch.block_at(record.block.into()),
        thread: run.launch.thread(32 * u32::from(record.warp) + lane as u32),
    };
    let verb = |record: &Record| match record.kind {
        AccessKind::Load => "read",
        AccessKind::Store => "written",
        AccessKind::Atomic => "updated atomically",
    };
    let (here, there) = (
        listing.location(first.instruction),
        listing.location(second.instruction),
    );
    let Target {
        name,
        offset,
        history,
    } = Target::of(run, listing, race.space, race.address);
    let is_lockstep = are_coherent(&first, &second);
    let help = match (first.block == second.block, first.warp == second.warp) {
        _ if is_lockstep => {
            "since Volta, `volatile` does not keep a warp's lanes in step; put `__syncwarp()` between the two"
        }
        _ if first.order != Order::Weak => {
            "an atomic of block scope is not atomic for other blocks"
        }
        _ if first.instruction == second.instruction => {
            "give each thread its own element, or use an atomic"
        }
        (true, true) => "put `__syncwarp()` or `__syncthreads()` between the two, or use an atomic",
        (true, false) => "put `__syncthreads()` between the two, or use an atomic",
        (false, _) => {
            "blocks are ordered only by `__threadfence()` before an atomic; else use atomics, or two launches"
        }
    };
    let message = format!("threads of kernel `{}` race on {name}", run.name());
    let repeats = if count > 1 {
        format!(", and {} more like it", count - 1)
    } else {
        String::new()
    };
    Draft::new("races", words::line(&there), message)
        .severity(if is_lockstep {
            Severity::Warning
        } else {
            Severity::Error
        })
        .note(format!(
            "{} at offset {offset}{repeats}",
            counted(race.size.into(), "byte")
        ))
        .note(format!(
            "{} here by {}",
            verb(&first),
            who(&first, first_lane)
        ))
        .note(format!(
            "{} by {} at {}",
            verb(&second),
            who(&second, second_lane),
            words::quoted_line(run, &there)
        ))
        .notes(history)
        .help(help)
        .count(count)
        .in_kernel(run, &here, who(&first, first_lane))
        .report();
}

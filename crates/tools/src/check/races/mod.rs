//! `races`: conflicting accesses within one launch that nothing orders.
//!
//! Each access is compared with the last write and with two earlier reads of the same bytes
//! (`cells`), and the pair is a race unless barriers, fences and atomics order it (`clocks`). So a
//! race is found from the ordering, whichever side happened to run first.

mod cells;
mod clocks;
mod judge;
mod knowledge;
mod layer;
mod records;
mod report;

use std::sync::Arc;

use ocannl_debug_core::config::Check;
use ocannl_debug_layer::execution::{Execution, ExecutionObserver};
use ocannl_debug_ptx::{
    Access, AccessKind, Arrival, BlockId, KernelObserver, Order, Outcome, Scope, Site, Space,
    WarpSync,
};
use rustc_hash::FxHashMap;

use super::Setup;
use super::shadow::{ByteSet, each_range};
use crate::check::scope;
use cells::Cells;
use clocks::Clocks;
use judge::{Current, Judge};
use records::Record;
use report::report;

pub fn install(setup: &mut Setup) {
    setup.observe_executions(Arc::new(Races));
}

struct Races;

impl ExecutionObserver for Races {
    fn attach<'a>(&'a self, run: &'a Execution<'a>) -> Option<Box<dyn KernelObserver + 'a>> {
        scope::covers(Check::Races, run).then_some(())?;
        Some(Box::new(RacesObserver {
            run,
            clocks: Clocks::default(),
            global: Cells::default(),
            shared: FxHashMap::default(),
            settled: ByteSet::default(),
            judge: Judge::new(run.program.listing(run.launch.kernel).ok()?),
        }))
    }
}

struct RacesObserver<'a> {
    run: &'a Execution<'a>,
    clocks: Clocks,
    global: Cells,
    /// By block.
    shared: FxHashMap<u64, Cells>,
    /// The bytes of global memory where another load would change nothing.
    settled: ByteSet,
    judge: Judge,
}

impl RacesObserver<'_> {
    /// Compares each lane's access with those before it. Returns whether it was a load of bytes
    /// that are all settled.
    fn compare(&mut self, access: &Access<'_>) -> bool {
        let Access { site, kind, .. } = *access;
        let cells = match access.space {
            Space::Global => &mut self.global,
            _ => self.shared.entry(site.block.index).or_default(),
        };
        let view = self.clocks.view(site);
        cells.make_room(|records, word| judge::pruned(&view, records, word));
        let mut now = Current {
            access,
            record: Record {
                block: site.block.index as u32,
                warp: site.warp as u8,
                time: view.time(),
                instruction: site.instruction,
                kind,
                order: access.order,
                scope: access.scope,
            },
            view: &view,
            lane: 0,
        };
        if kind != AccessKind::Load {
            for lane in site.each_lane() {
                now.lane = lane;
                cells.visit(access.addresses[lane], access.size, |records, word| {
                    self.judge.store(&now, records, word)
                });
            }
            return false;
        }
        // Lanes often load one address. While nothing has written it, two of them stand for all.
        let (mut last, mut alike, mut is_settled) = (0, 0, true);
        for lane in site.each_lane() {
            let address = access.addresses[lane];
            alike = if address == last { alike + 1 } else { 0 };
            (last, now.lane) = (address, lane);
            if alike < 2 {
                cells.visit(address, access.size, |records, word| {
                    alike = if word.write.is_empty() { alike } else { 0 };
                    is_settled &= self.judge.load(&now, records, word);
                });
            }
        }
        is_settled
    }

    fn compare_global(&mut self, access: &Access<'_>) {
        let mut is_settled = access.kind == AccessKind::Load && !self.settled.is_empty();
        if is_settled {
            each_range(access, |range| {
                is_settled = is_settled && self.settled.contains(range)
            });
        } else if !self.settled.is_empty() {
            each_range(access, |range| self.settled.remove(range));
        }
        if !is_settled && self.compare(access) {
            each_range(access, |range| self.settled.insert(range));
        }
    }
}

impl KernelObserver for RacesObserver<'_> {
    fn block_start(&mut self, block: BlockId) {
        self.clocks
            .start(block, self.run.launch.block.iter().product());
    }

    fn block_end(&mut self, block: BlockId) {
        self.clocks.end(block);
        self.shared.remove(&block.index);
        self.judge.end_block(block.index as u32);
    }

    fn access(&mut self, access: &Access<'_>) {
        let Access {
            space, kind, order, ..
        } = *access;
        if !matches!(space, Space::Global | Space::Shared) {
            return;
        }
        if order != Order::Weak && kind != AccessKind::Store {
            self.clocks.acquire(access);
        }
        match space {
            Space::Global => self.compare_global(access),
            _ => _ = self.compare(access),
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

    fn launch_end(&mut self, _: &mut Outcome) {
        for (race, count) in self.judge.races.take() {
            report(self.run, &self.judge.listing, &race, count);
        }
    }
}

//! Threads that skip a block's barrier, and go on with what follows it.
//!
//! A thread that has exited counts as arrived, so the barrier completes all the same. That is fine
//! after an early `return`. It is suspect where the thread first stored something in the code that the
//! others run only after the barrier.

use std::collections::BTreeSet;

use ocannl_debug_ptx::{Access, AccessKind, BlockId, InstructionId, Listing, Site, Space};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Skips {
    /// By block, the stores since its last barrier, each with its operation.
    stores: FxHashMap<u64, FxHashMap<(u32, usize), Site>>,
    /// For each barrier, the operations that come only after it.
    beyond: FxHashMap<InstructionId, BTreeSet<usize>>,
}

impl Skips {
    pub fn access(&mut self, access: &Access<'_>) {
        let site = access.site;
        if access.kind != AccessKind::Load && access.space != Space::Local {
            let stores = self.stores.entry(site.block.index).or_default();
            stores
                .entry((site.warp, access.index))
                .or_insert(site)
                .lanes |= site.lanes;
        }
    }

    /// Takes all that `arrived` at a barrier which has completed, and gives the stores of those that did not.
    pub fn complete(&mut self, listing: &Listing, arrived: &[Site]) -> Vec<Site> {
        let Some((first, stores)) = arrived
            .first()
            .and_then(|it| Some((it, self.stores.get_mut(&it.block.index)?)))
        else {
            return Vec::new();
        };
        let mut present = [0; 32];
        arrived
            .iter()
            .for_each(|site| present[site.warp as usize] |= site.lanes);
        let mut skipped = Vec::new();
        for ((warp, index), store) in stores.drain() {
            let lanes = store.lanes & !present[warp as usize];
            let beyond = || {
                let barrier = listing.last_op(first.instruction);
                &listing.ahead(barrier) - &listing.behind(barrier)
            };
            if lanes != 0
                && self
                    .beyond
                    .entry(first.instruction)
                    .or_insert_with(beyond)
                    .contains(&index)
            {
                skipped.push(Site { lanes, ..store });
            }
        }
        skipped.sort_by_key(|site| (site.instruction, site.warp));
        skipped
    }

    pub fn end_block(&mut self, block: BlockId) {
        self.stores.remove(&block.index);
    }
}

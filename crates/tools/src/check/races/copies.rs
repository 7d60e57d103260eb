//! The shared memory that `cp.async` may still be writing.
//!
//! The executor copies at once. On a GPU the bytes arrive at some time before the thread that asked for
//! them waits, so until then any access of them is a race, even its own and even after a barrier.

use ocannl_debug_ptx::ir::{Copies, Route};
use ocannl_debug_ptx::{Access, AccessKind, BlockId, ByteSet, Site};
use rustc_hash::FxHashMap;

use super::judge::{Fault, Race, Races, repeats};
use super::records::{Kept, Record};

#[derive(Default)]
pub struct InFlight {
    blocks: FxHashMap<u64, Block>,
}

#[derive(Default)]
struct Block {
    bytes: ByteSet,
    warps: FxHashMap<u32, Warp>,
}

#[derive(Default)]
struct Warp {
    /// How many groups each lane has made.
    groups: [u32; 32],
    copies: Vec<Pending>,
}

struct Pending {
    store: Kept,
    /// The lanes that have not waited for it, and the number of its group in each.
    lanes: u32,
    groups: [u32; 32],
}

impl InFlight {
    /// Finds what an access of shared memory comes too early for.
    #[inline]
    pub fn access(&mut self, access: &Access<'_>, races: &mut Races) {
        let site = access.site;
        if let Some(block) = self.blocks.get(&site.block.index) {
            let mut is_hit = false;
            access.each_range(|range| is_hit |= block.bytes.intersects(range));
            for lane in site.each_lane().filter(|_| is_hit) {
                block.blame(access, lane, races);
            }
        }
        if access.route == Route::Asynchronous {
            let block = self.blocks.entry(site.block.index).or_default();
            access.each_range(|range| block.bytes.insert(range));
            let warp = block.warps.entry(site.warp).or_default();
            warp.copies.push(Pending {
                store: Kept::whole(access),
                lanes: site.lanes,
                groups: warp.groups,
            });
        }
    }

    /// Gives `landed` each store that lanes have now waited for.
    pub fn follow(&mut self, site: Site, copies: Copies, mut landed: impl FnMut(&Access<'_>)) {
        let Block { bytes, warps } = self.blocks.entry(site.block.index).or_default();
        let warp = warps.entry(site.warp).or_default();
        let Copies::Wait(latest) = copies else {
            return site.each_lane().for_each(|lane| warp.groups[lane] += 1);
        };
        warp.copies.retain_mut(|copy| {
            let is_due = |&lane: &usize| warp.groups[lane] - copy.groups[lane] > latest;
            let lanes = copy.lanes
                & site
                    .each_lane()
                    .filter(is_due)
                    .fold(0, |all, lane| all | 1 << lane);
            if lanes != 0 {
                let store = copy.store.of_lanes(lanes);
                store.each_range(|range| bytes.remove(range));
                landed(&store);
            }
            copy.lanes &= !lanes;
            copy.lanes != 0
        });
    }

    pub fn end_block(&mut self, block: BlockId) {
        self.blocks.remove(&block.index);
    }
}

impl Block {
    #[cold]
    fn blame(&self, access: &Access<'_>, lane: usize, races: &mut Races) {
        let start = access.addresses[lane];
        let bytes = start..start + u64::from(access.size);
        if !self.bytes.intersects(bytes.clone())
            || access.kind == AccessKind::Store && repeats(access, lane)
        {
            return;
        }
        let copier = |copy: &Pending| {
            let store = copy.store.of_lanes(copy.lanes);
            let overlaps = |&lane: &usize| {
                store.addresses[lane] < bytes.end
                    && bytes.start < store.addresses[lane] + u64::from(store.size)
            };
            Some((
                Record::of(&store, 0),
                store.site.each_lane().find(overlaps)?,
            ))
        };
        if let Some(earlier) = self
            .warps
            .values()
            .flat_map(|warp| &warp.copies)
            .find_map(copier)
        {
            Race::new(Fault::InFlight, earlier, access, lane).add_to(races);
        }
    }
}

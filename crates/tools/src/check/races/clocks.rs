//! Which accesses of a launch come before which.
//!
//! Each block has a clock that ticks at every synchronization, and an access has its warp's time.
//! A barrier of the whole block, or of a whole warp, orders everything before one time. All else is
//! [`Knowledge`]: the times before which a thread has seen the accesses of others. It spreads at
//! barriers, and from a fence through an atomic or volatile write to whoever reads that.

use std::rc::Rc;

use ocannl_debug_ptx::{Access, Arrival, BlockId, Scope, Site, Space, WarpSync};
use rustc_hash::{FxHashMap, FxHashSet};

use super::knowledge::{Knowledge, Log, Source};
use super::records::Record;

/// A search through more logs than this gives up, and takes the accesses to be ordered.
const SEARCHED_LOGS: usize = 1024;

/// What a thread knew at a fence, and so passes on with its atomic and volatile writes.
struct Fenced {
    known: [Knowledge; 2],
    own: [(Source, u32); 3],
}

/// The last fence of any scope, and the last for the whole device.
type Fences = [Option<Rc<Fenced>>; 2];

#[derive(Default)]
struct Thread {
    known: Knowledge,
    fences: Fences,
}

#[derive(Default)]
struct Warp {
    time: u32,
    /// When all of its lanes last met.
    met: u32,
    /// The widest fence that a lane has run since the block's last barrier.
    fenced: Option<Scope>,
    /// Most kernels never need these.
    threads: Option<Box<[Thread; 32]>>,
}

#[derive(Default)]
struct Block {
    index: u32,
    clock: u32,
    /// When all of its threads last met.
    met: u32,
    known: Knowledge,
    /// A thread that passed a barrier with one that had fenced counts as having fenced.
    fences: Fences,
    warps: Vec<Warp>,
    /// At each barrier with a count of threads, what those who arrived knew.
    barriers: FxHashMap<u32, Knowledge>,
    /// The log of each address, for the releases that only this block can count on.
    logs: FxHashMap<(Space, u64), u32>,
    /// By warp and lane, the logs that a thread has read and will know after a fence: first those for
    /// which any fence will do. Only strict clocks wait for one.
    unfenced: FxHashMap<(u32, usize), [Knowledge; 2]>,
}

#[derive(Default)]
pub struct Clocks {
    blocks: FxHashMap<u32, Block>,
    logs: Vec<Log>,
    global_logs: FxHashMap<u64, u32>,
    has_fences: bool,
    /// Whether only what PTX promises counts. Otherwise, what holds on every GPU does too.
    is_strict: bool,
}

/// What the lanes of one warp come after.
pub struct View<'a> {
    clocks: &'a Clocks,
    block: &'a Block,
    warp: &'a Warp,
    warp_index: u8,
}

impl View<'_> {
    pub fn time(&self) -> u32 {
        self.warp.time.max(self.block.met)
    }

    pub fn is_strict(&self) -> bool {
        self.clocks.is_strict
    }

    pub fn is_open(&self, block: u32) -> bool {
        self.clocks.blocks.contains_key(&block)
    }

    /// Whether the access is of a block that has ended, and that nobody can have synchronized with.
    #[inline]
    pub fn is_out_of_reach(&self, earlier: &Record) -> bool {
        earlier.block != self.block.index
            && self.clocks.blocks.len() == 1
            && self.clocks.global_logs.is_empty()
    }

    /// Whether what `lane` does now comes after the access that `earlier_lane` made.
    #[inline]
    pub fn follows(&self, lane: usize, earlier: &Record, earlier_lane: usize) -> bool {
        if earlier.block == self.block.index {
            let in_warp = earlier.warp == self.warp_index
                && (earlier_lane == lane || earlier.time < self.warp.met);
            if in_warp || earlier.time < self.block.met {
                return true;
            }
        }
        let own = self
            .warp
            .threads
            .as_ref()
            .map(|threads| &threads[lane].known);
        (own.is_some() || !self.block.known.is_empty()) && self.knows(own, earlier, earlier_lane)
    }

    fn knows(&self, own: Option<&Knowledge>, earlier: &Record, lane: usize) -> bool {
        let Record {
            block, warp, time, ..
        } = *earlier;
        let sources = [
            Source::Block(block),
            Source::Warp(block, warp),
            Source::Lane(block, warp, lane as u8),
        ];
        let known = || own.into_iter().chain([&self.block.known]);
        if known().any(|known| sources.iter().any(|&source| time < known.get(source))) {
            return true;
        }
        if self.clocks.logs.is_empty() {
            return false;
        }
        let as_log = |(source, length)| match source {
            Source::Log(log) => Some((log, length)),
            _ => None,
        };
        let mut pending: Vec<_> = known()
            .flat_map(Knowledge::entries)
            .filter_map(as_log)
            .collect();
        let mut searched = FxHashSet::default();
        while let Some((index, length)) = pending.pop() {
            let log = &self.clocks.logs[index as usize];
            if sources.iter().any(|&source| time < log.get(source, length))
                || searched.len() > SEARCHED_LOGS
            {
                return true;
            }
            if searched.insert((index, length)) {
                let others = log
                    .other_logs
                    .iter()
                    .map(|&other| (other, log.get(Source::Log(other), length)));
                pending.extend(others.filter(|&(_, length)| length > 0));
            }
        }
        false
    }
}

impl Warp {
    fn threads(&mut self) -> &mut [Thread; 32] {
        self.threads.get_or_insert_default()
    }
}

impl Block {
    /// Starts a new time for a warp.
    fn tick(&mut self, warp: u32) -> u32 {
        self.clock += 1;
        self.warps[warp as usize].time = self.clock;
        self.clock
    }

    /// All that some lanes of a warp know between them, their own accesses so far included.
    fn pooled(&mut self, site: Site) -> Knowledge {
        let (now, warp) = (self.tick(site.warp), &self.warps[site.warp as usize]);
        let mut known = Knowledge::default();
        known.join(
            warp.threads
                .iter()
                .flat_map(|threads| site.each_lane().map(|lane| &threads[lane].known)),
        );
        known.learn(
            Source::Warp(self.index, site.warp as u8),
            if site.lanes == u32::MAX {
                now
            } else {
                warp.met
            },
        );
        for lane in site.each_lane().filter(|_| site.lanes != u32::MAX) {
            known.learn(Source::Lane(self.index, site.warp as u8, lane as u8), now);
        }
        known
    }

    fn fence(&mut self, site: Site, scope: Scope) {
        let (now, index, number) = (self.tick(site.warp), self.index, site.warp as u8);
        let warp = &mut self.warps[site.warp as usize];
        warp.fenced = warp.fenced.max(Some(scope));
        let (block_met, warp_met) = (
            (Source::Block(index), self.met),
            (Source::Warp(index, number), warp.met),
        );
        for lane in site.each_lane() {
            let thread = &mut warp.threads()[lane];
            let own = [
                block_met,
                warp_met,
                (Source::Lane(index, number, lane as u8), now),
            ];
            set_fence(
                &mut thread.fences,
                scope,
                Fenced {
                    known: [self.known.clone(), thread.known.clone()],
                    own,
                },
            );
        }
    }

    fn pass_whole_barrier(&mut self, is_strict: bool) {
        self.clock += 1;
        self.met = self.clock;
        let mut fenced = None;
        for warp in &mut self.warps {
            fenced = fenced.max(warp.fenced.take());
            let threads = warp.threads.iter().flat_map(|threads| threads.iter());
            self.known.join(threads.map(|thread| &thread.known));
            match &mut warp.threads {
                Some(threads) if is_strict => threads
                    .iter_mut()
                    .for_each(|it| it.known = Knowledge::default()),
                threads => *threads = None,
            }
        }
        if let Some(scope) = fenced.filter(|_| !is_strict) {
            let own = [(Source::Block(self.index), self.met); 3];
            set_fence(
                &mut self.fences,
                scope,
                Fenced {
                    known: [self.known.clone(), Knowledge::default()],
                    own,
                },
            );
        }
    }

    /// Lanes learn what others knew. If one of them had fenced, they all have now.
    fn share(&mut self, site: Site, known: &Knowledge, fenced: Option<Scope>) {
        let threads = self.warps[site.warp as usize].threads();
        site.each_lane()
            .for_each(|lane| threads[lane].known.clone_from(known));
        if let Some(scope) = fenced {
            self.fence(site, scope);
        }
    }
}

fn set_fence(fences: &mut Fences, scope: Scope, fenced: Fenced) {
    fences[..if scope == Scope::Block { 1 } else { 2 }].fill(Some(Rc::new(fenced)));
}

impl Clocks {
    pub fn new(is_strict: bool) -> Self {
        Self {
            is_strict,
            ..Self::default()
        }
    }

    pub fn start(&mut self, block: BlockId, threads: u32) {
        let (index, warps) = (
            block.index as u32,
            (0..threads.div_ceil(32)).map(|_| Warp::default()).collect(),
        );
        self.blocks.insert(
            index,
            Block {
                index,
                warps,
                ..Block::default()
            },
        );
    }

    pub fn end(&mut self, block: BlockId) {
        self.blocks.remove(&(block.index as u32));
    }

    fn block(&mut self, id: BlockId) -> &mut Block {
        self.blocks
            .get_mut(&(id.index as u32))
            .expect("the block has started")
    }

    pub fn view(&self, site: Site) -> View<'_> {
        let block = &self.blocks[&(site.block.index as u32)];
        View {
            clocks: self,
            block,
            warp: &block.warps[site.warp as usize],
            warp_index: site.warp as u8,
        }
    }

    pub fn arrive(&mut self, arrival: &Arrival) {
        let block = self.block(arrival.site.block);
        if arrival.threads.is_some() {
            let known = block.pooled(arrival.site);
            block.barriers.entry(arrival.id).or_default().join([&known]);
        } else if !block.barriers.is_empty() {
            block.barriers.remove(&arrival.id);
        }
    }

    /// The warps whose bits are set go on from a barrier. Threads that have exited count as there.
    pub fn pass_barrier(&mut self, id: BlockId, barrier: u32, warps: u32) {
        let (is_strict, block) = (self.is_strict, self.block(id));
        // What was brought to a counted barrier stays, as others may still wait there.
        let counted = block
            .barriers
            .get(&barrier)
            .filter(|_| (warps.count_ones() as usize) < block.warps.len());
        let Some(known) = counted.cloned() else {
            block.barriers.remove(&barrier);
            return block.pass_whole_barrier(is_strict);
        };
        let fenced = block.warps.iter().filter_map(|warp| warp.fenced).max();
        for warp in (0..32).filter(|warp| warps >> warp & 1 != 0) {
            let site = Site {
                block: id,
                warp,
                lanes: u32::MAX,
                instruction: Default::default(),
            };
            block.share(site, &known, fenced.filter(|_| !is_strict));
        }
    }

    /// Only `bar.warp.sync` promises order, but every GPU's lanes have met after a shuffle or a vote too.
    pub fn meet(&mut self, sync: &WarpSync<'_>) {
        let is_strict = self.is_strict;
        let Some(&first) = sync
            .sites
            .first()
            .filter(|_| sync.orders_memory || !is_strict)
        else {
            return;
        };
        let lanes = sync
            .sites
            .iter()
            .fold(sync.mask & !sync.live, |lanes, site| lanes | site.lanes);
        let (site, block) = (Site { lanes, ..first }, self.block(first.block));
        let is_whole = sync.live & !lanes == 0;
        if is_whole {
            block.warps[site.warp as usize].met = block.tick(site.warp);
        }
        let warp = &block.warps[site.warp as usize];
        if let (fenced, true) = (warp.fenced, !is_whole || warp.threads.is_some()) {
            let known = block.pooled(site);
            block.share(site, &known, fenced.filter(|_| !is_strict));
        }
    }

    pub fn fence(&mut self, site: Site, scope: Scope) {
        let block = self.block(site.block);
        for lane in site.each_lane() {
            if let Some(read) = block.unfenced.get(&(site.warp, lane)) {
                let known = &mut block.warps[site.warp as usize].threads()[lane].known;
                known.join(&read[..if scope == Scope::Block { 1 } else { 2 }]);
            }
        }
        self.fence_for_release(site, scope);
    }

    fn fence_for_release(&mut self, site: Site, scope: Scope) {
        self.has_fences = true;
        self.block(site.block).fence(site, scope);
    }

    /// Lanes read addresses atomically. Hardly any code has a fence after that, so only strict clocks
    /// ask for one.
    pub fn acquire(&mut self, access: &Access<'_>) {
        let site = access.site;
        let Some(block) = self.blocks.get_mut(&(site.block.index as u32)) else {
            return;
        };
        let needs_fence = self.is_strict && !access.order.acquires();
        for lane in site.each_lane().filter(|_| !self.logs.is_empty()) {
            let address = access.addresses[lane];
            let global = self
                .global_logs
                .get(&address)
                .filter(|_| access.space == Space::Global);
            let logs = [block.logs.get(&(access.space, address)), global];
            for (reach, log) in logs.into_iter().enumerate() {
                let Some(&log) = log else { continue };
                let known = match needs_fence {
                    true => &mut block.unfenced.entry((site.warp, lane)).or_default()[reach],
                    false => &mut block.warps[site.warp as usize].threads()[lane].known,
                };
                known.learn(Source::Log(log), self.logs[log as usize].length);
            }
        }
    }

    /// Lanes have written addresses atomically.
    pub fn release(&mut self, access: &Access<'_>) {
        let site = access.site;
        if access.order.releases() {
            self.fence_for_release(site, access.scope);
        }
        let (true, Some(block)) = (
            self.has_fences,
            self.blocks.get_mut(&(site.block.index as u32)),
        ) else {
            return;
        };
        let threads = &block.warps[site.warp as usize].threads;
        for lane in site.each_lane() {
            let last = |reach: usize| {
                let own = threads
                    .as_ref()
                    .and_then(|threads| threads[lane].fences[reach].as_ref());
                own.or(block.fences[reach].as_ref())
            };
            let (address, is_global) = (access.addresses[lane], access.space == Space::Global);
            let wide = last(1).filter(|_| is_global);
            let near = last(0).filter(|near| wide.is_none_or(|wide| !Rc::ptr_eq(near, wide)));
            for (fenced, is_wide) in [(near, false), (wide, true)] {
                let Some(fenced) = fenced else { continue };
                let new = || {
                    self.logs.push(Log::default());
                    self.logs.len() as u32 - 1
                };
                let log = match is_wide {
                    true => *self.global_logs.entry(address).or_insert_with(new),
                    false => *block
                        .logs
                        .entry((access.space, address))
                        .or_insert_with(new),
                };
                let known = fenced.known.iter().flat_map(Knowledge::entries);
                self.logs[log as usize].append(log, known.chain(fenced.own));
            }
        }
    }
}

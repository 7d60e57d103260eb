//! Allocations and their parts by address: the live ones, and the most recently freed.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use ocannl_debug_sys::host::Stack;
use ocannl_debug_trace::op::{Allocation, BufferId, Place};

use super::REMEMBERED;
use super::parts::Parts;

/// An allocation, or a declared part of one.
#[derive(Clone, Copy)]
pub struct Buffer {
    /// Its first byte.
    pub start: u64,
    /// Its number, size and kind. A part has the kind of its allocation.
    pub new: Allocation,
    /// Whether the program mapped or registered it, and so may use it and its neighbours as one.
    pub is_mapping: bool,
    /// For a part, the allocation that it starts in.
    pub part_of: Option<BufferId>,
    /// Where it was allocated, if we saw that.
    pub allocated_at: Option<&'static Stack>,
    /// Where it was freed, once it is.
    pub freed_at: Option<&'static Stack>,
}

impl Buffer {
    /// The address after its last byte.
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.new.bytes)
    }

    /// Its addresses.
    pub fn range(&self) -> Range<u64> {
        self.start..self.end()
    }

    /// Where in it `address` lies.
    pub fn place(&self, address: u64) -> Place {
        let (buffer, offset) = (self.new.buffer, address - self.start);
        match self.freed_at {
            None => Place::Buffer { buffer, offset },
            Some(_) => Place::Freed { buffer, offset },
        }
    }
}

/// Buffers that do not overlap. A freed one stays until its address is reused or it grows old.
#[derive(Default)]
pub(super) struct Table {
    by_start: BTreeMap<u64, Buffer>,
    /// A tree keeps the newest together, where a hash table would miss the cache for each.
    starts: BTreeMap<BufferId, u64>,
    freed: VecDeque<BufferId>,
}

impl Table {
    fn holding(&self, address: u64) -> Option<&Buffer> {
        self.below(address).filter(|buffer| address < buffer.end())
    }

    fn below(&self, address: u64) -> Option<&Buffer> {
        Some(self.by_start.range(..=address).next_back()?.1)
    }

    fn above(&self, address: u64) -> Option<&Buffer> {
        Some(self.by_start.range(address..).next()?.1)
    }

    fn nearest(&self, address: u64) -> Option<&Buffer> {
        let distance =
            |b: &&Buffer| (b.start.saturating_sub(address)).max(address.saturating_sub(b.end()));
        (self.below(address).into_iter().chain(self.above(address))).min_by_key(distance)
    }

    fn get(&self, id: BufferId) -> Option<&Buffer> {
        self.by_start.get(self.starts.get(&id)?)
    }

    fn live(&self) -> impl Iterator<Item = &Buffer> {
        (self.by_start.values()).filter(|buffer| buffer.freed_at.is_none())
    }

    /// Those that overlap `range`, from the last to the first.
    fn within(&self, range: &Range<u64>) -> impl Iterator<Item = &Buffer> {
        let before = self.by_start.range(..range.end).rev().map(|(_, it)| it);
        before.take_while(|it| it.end() > range.start)
    }

    /// Takes those out.
    pub fn remove(&mut self, range: &Range<u64>) -> Vec<Buffer> {
        let found = Vec::from_iter(self.within(range).copied());
        for old in &found {
            self.starts.remove(&old.new.buffer);
            self.by_start.remove(&old.start);
        }
        found
    }

    fn insert(&mut self, buffer: Buffer) {
        // Mostly it takes the very place of one that was freed.
        match self.by_start.get_mut(&buffer.start) {
            Some(old) if old.end() >= buffer.end() => {
                let old = std::mem::replace(old, buffer).new.buffer;
                self.starts.remove(&old);
            }
            _ => {
                self.remove(&buffer.range());
                self.by_start.insert(buffer.start, buffer);
            }
        }
        self.starts.insert(buffer.new.buffer, buffer.start);
    }

    /// Says whether it was still there. Another thread may have been given the address meanwhile.
    fn free(&mut self, buffer: &Buffer, stack: &'static Stack) -> bool {
        let id = buffer.new.buffer;
        let known = self.by_start.get_mut(&buffer.start);
        let Some(known) = known.filter(|it| it.new.buffer == id) else {
            return false;
        };
        known.freed_at = Some(stack);
        self.freed.push_back(id);
        if self.freed.len() > REMEMBERED
            && let Some(start) = self
                .freed
                .pop_front()
                .and_then(|it| self.starts.remove(&it))
        {
            self.by_start.remove(&start);
        }
        true
    }
}

/// Whose a stretch of addresses is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    /// A live part's.
    Part,
    /// That of something with no parts there: an allocation, a module's variable or a kernel's heap.
    Whole,
    /// It is in a pool or in a part that has ended, and in no live part.
    Nobody,
}

/// The allocations, and the parts within them. Where a part is, that is the buffer.
#[derive(Default)]
pub struct Buffers {
    allocations: Table,
    parts: Parts,
}

impl Buffers {
    /// The buffer, live or freed, that holds `address`.
    pub fn holding(&self, address: u64) -> Option<&Buffer> {
        (self.parts.declared.holding(address)).or_else(|| self.allocation(address))
    }

    /// The same, for the driver's own allocation.
    pub fn allocation(&self, address: u64) -> Option<&Buffer> {
        self.allocations.holding(address)
    }

    /// The buffer that holds `address`, or else the one that ends there.
    pub fn pointed_to(&self, address: u64) -> Option<&Buffer> {
        let part = self.parts.declared.below(address);
        let whole = || self.allocations.below(address);
        let reaches = |it: &&Buffer| address <= it.end();
        let is_in_pool = |it: &&Buffer| address < it.end() || self.pool_at(it.start).is_some();
        (part.filter(reaches).filter(is_in_pool)).or_else(|| whole().filter(reaches))
    }

    /// The last allocation that starts at or before `address`.
    pub fn below(&self, address: u64) -> Option<&Buffer> {
        self.allocations.below(address)
    }

    /// The allocation whose bytes are closest to `address`, on either side.
    pub fn nearest(&self, address: u64) -> Option<&Buffer> {
        self.allocations.nearest(address)
    }

    /// The same among the parts of the allocation that holds it.
    pub fn nearest_part(&self, address: u64) -> Option<&Buffer> {
        let whole = self.allocation(address)?.range();
        (self.parts.declared.nearest(address)).filter(|it| whole.contains(&it.start))
    }

    /// A buffer by its number.
    pub fn get(&self, id: BufferId) -> Option<&Buffer> {
        (self.allocations.get(id)).or_else(|| self.parts.declared.get(id))
    }

    /// The live allocations, by address.
    pub fn live(&self) -> impl Iterator<Item = &Buffer> {
        self.allocations.live()
    }

    /// The parts that nobody has ended, also where their allocation is gone.
    pub fn live_parts(&self) -> impl Iterator<Item = &Buffer> {
        self.parts
            .declared
            .live()
            .chain(self.parts.orphans.values())
    }

    /// Whether any pool or part is declared.
    pub fn has_parts(&self) -> bool {
        !(self.parts.pools.is_empty() && self.parts.declared.by_start.is_empty())
    }

    /// The declared pool that holds `address`.
    pub fn pool_at(&self, address: u64) -> Option<Range<u64>> {
        Some(self.parts.pools.holding(address)?.0)
    }

    /// Whether a pool or an allocation starts at `address`.
    pub fn is_base(&self, address: u64) -> bool {
        let whole = self.allocation(address).map(Buffer::range);
        (whole.into_iter().chain(self.pool_at(address))).any(|it| it.start == address)
    }

    /// The longest stretch around `address` that has one owner, and that owner.
    pub fn stretch_at(&self, address: u64) -> (Range<u64>, Owner) {
        let Parts {
            declared, pools, ..
        } = &self.parts;
        if let Some(part) = declared.holding(address) {
            return (
                part.range(),
                part.freed_at.map_or(Owner::Part, |_| Owner::Nobody),
            );
        }
        let (whole, pool) = (self.allocation(address).copied(), self.pool_at(address));
        let between = declared.below(address).map_or(0, Buffer::end)
            ..declared.above(address).map_or(u64::MAX, |it| it.start);
        let limits = [
            pool.clone().unwrap_or_else(|| pools.gap_around(address)),
            whole.map_or(0..u64::MAX, |it| it.range()),
        ];
        let narrow = |a: Range<u64>, b: Range<u64>| a.start.max(b.start)..a.end.min(b.end);
        let owner = whole.and(pool).map_or(Owner::Whole, |_| Owner::Nobody);
        (limits.into_iter().fold(between, narrow), owner)
    }

    /// For a launch with these `pointers`, the piece of a large allocation that `address` seems to mean, if the
    /// allocation seems to be a pool. It is what was last copied there, or else ends where something else starts.
    pub fn inferred_part(&self, address: u64, pointers: &[u64]) -> Option<Range<u64>> {
        let whole = self.holding(address).filter(|it| it.may_be_pool())?.range();
        let copied = &self.parts.copied;
        let end =
            (copied.holding(address)).map_or_else(|| copied.gap_around(address).end, |it| it.0.end);
        let later = pointers.iter().copied().filter(|&it| it > address);
        let found = address..later.fold(end.min(whole.end), u64::min);
        (found != whole).then_some(found)
    }

    /// Notes the bytes that a copy has filled, for [`inferred_part`](Self::inferred_part).
    pub(in crate::driver) fn note_copy(&mut self, id: BufferId, offset: u64, bytes: u64) {
        if let Some(buffer) = self.allocations.get(id).filter(|it| it.may_be_pool()) {
            let start = buffer.start + offset;
            self.parts
                .copied
                .remember(start..start.saturating_add(bytes), ());
        }
    }

    /// Adds a buffer in place of any of its sort that it overlaps.
    pub(in crate::driver) fn insert(&mut self, buffer: Buffer) {
        match buffer.part_of {
            _ if buffer.new.bytes == 0 => {}
            Some(_) => self.parts.declared.insert(buffer),
            None => {
                self.parts.clear(&buffer.range());
                self.allocations.insert(buffer);
            }
        }
    }

    pub(super) fn free(&mut self, buffer: &Buffer, stack: &'static Stack) {
        if buffer.part_of.is_some() {
            self.parts.declared.free(buffer, stack);
        } else if self.allocations.free(buffer, stack) {
            self.parts.clear(&buffer.range());
        }
    }

    pub(crate) fn live_parts_in(&self, range: &Range<u64>) -> Vec<Buffer> {
        let live = self
            .parts
            .declared
            .within(range)
            .filter(|it| it.freed_at.is_none());
        live.copied().collect()
    }

    pub(in crate::driver) fn add_pool(&mut self, range: Range<u64>) {
        self.parts.pools.insert(range, ());
    }

    pub(in crate::driver) fn remove_pool(&mut self, range: &Range<u64>) {
        self.parts.pools.remove(range);
        self.parts.declared.remove(range);
        let orphans = self.parts.orphans.extract_if(
            (range.start, BufferId(0))..(range.end, BufferId(0)),
            |_, _| true,
        );
        orphans.for_each(drop);
    }

    /// Drops the part at `start` that has outlived its allocation, and says whether there was one.
    pub(in crate::driver) fn forget_orphan(&mut self, start: u64, id: Option<BufferId>) -> bool {
        let [first, last] = [0, u32::MAX].map(|any| (start, id.unwrap_or(BufferId(any))));
        self.parts
            .orphans
            .extract_if(first..=last, |_, _| true)
            .next()
            .is_some()
    }
}

//! Allocations by address: the live ones, and the most recently freed.

use std::collections::{BTreeMap, VecDeque};

use ocannl_debug_sys::host::Stack;
use ocannl_debug_trace::op::{Allocation, BufferId, Place};
use rustc_hash::FxHashMap;

use super::REMEMBERED;

/// An allocation.
#[derive(Clone, Copy)]
pub struct Buffer {
    /// Its first byte.
    pub start: u64,
    /// Its number, size and kind.
    pub new: Allocation,
    /// Whether the program mapped or registered it, and so may use it and its neighbours as one.
    pub is_mapping: bool,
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
pub struct Buffers {
    by_start: BTreeMap<u64, Buffer>,
    starts: FxHashMap<BufferId, u64>,
    freed: VecDeque<BufferId>,
}

impl Buffers {
    /// The buffer, live or freed, that holds `address`.
    pub fn holding(&self, address: u64) -> Option<&Buffer> {
        self.below(address).filter(|buffer| address < buffer.end())
    }

    /// The last buffer that starts at or before `address`.
    pub fn below(&self, address: u64) -> Option<&Buffer> {
        Some(self.by_start.range(..=address).next_back()?.1)
    }

    /// The buffer whose bytes are closest to `address`, on either side.
    pub fn nearest(&self, address: u64) -> Option<&Buffer> {
        let above = self
            .by_start
            .range(address..)
            .next()
            .map(|(_, buffer)| buffer);
        let distance = |b: &&Buffer| {
            b.start
                .saturating_sub(address)
                .max(address.saturating_sub(b.end()))
        };
        self.below(address)
            .into_iter()
            .chain(above)
            .min_by_key(distance)
    }

    /// A buffer by its number.
    pub fn get(&self, id: BufferId) -> Option<&Buffer> {
        self.by_start.get(self.starts.get(&id)?)
    }

    /// The live buffers, by address.
    pub fn live(&self) -> impl Iterator<Item = &Buffer> {
        self.by_start
            .values()
            .filter(|buffer| buffer.freed_at.is_none())
    }

    /// Adds a buffer in place of any that it overlaps.
    pub(in crate::driver) fn insert(&mut self, buffer: Buffer) {
        if buffer.new.bytes == 0 {
            return;
        }
        while let Some(old) = self
            .below(buffer.end() - 1)
            .filter(|old| old.end() > buffer.start)
        {
            // By its address, so that the loop ends even if two buffers were given one number.
            let (id, start) = (old.new.buffer, old.start);
            self.starts.remove(&id);
            self.by_start.remove(&start);
        }
        self.starts.insert(buffer.new.buffer, buffer.start);
        self.by_start.insert(buffer.start, buffer);
    }

    pub(super) fn free(&mut self, buffer: &Buffer, stack: &'static Stack) {
        let id = buffer.new.buffer;
        // Another thread may have been given the address since the driver freed it.
        if let Some(known) = self
            .by_start
            .get_mut(&buffer.start)
            .filter(|b| b.new.buffer == id)
        {
            known.freed_at = Some(stack);
            self.freed.push_back(id);
        }
        if self.freed.len() > REMEMBERED
            && let Some(oldest) = self.freed.pop_front()
        {
            self.forget(oldest);
        }
    }

    fn forget(&mut self, id: BufferId) {
        if let Some(start) = self.starts.remove(&id) {
            self.by_start.remove(&start);
        }
    }
}

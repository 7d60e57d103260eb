//! The buffers that are live as a pass goes by, starting from those whose allocation was dropped.

use rustc_hash::FxHashMap;

use super::Event;
use crate::op::{Allocation, BufferId, MemoryKind, Op};
use crate::store::catalog::{Buffer, Catalog};

/// The live buffers.
#[derive(Default)]
pub struct Memory {
    live: FxHashMap<BufferId, Buffer>,
    device_bytes: u64,
    /// The bytes of the live parts of each buffer that has had any, and their sum.
    used: FxHashMap<BufferId, u64>,
    used_bytes: u64,
    /// The sum of the sizes of those buffers.
    carved_bytes: u64,
}

/// A buffer begins or ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Allocated,
    Freed,
}

impl Buffer {
    /// Its size, unless it is pinned memory, which is the host's, or lies within another.
    pub fn device_bytes(&self) -> u64 {
        match self.allocation.kind {
            MemoryKind::Pinned | MemoryKind::Part(_) => 0,
            _ => self.allocation.bytes,
        }
    }
}

impl Memory {
    /// The buffers that were live before the first record.
    pub fn at_start(catalog: &Catalog) -> Self {
        let mut memory = Self::default();
        catalog
            .inherited
            .values()
            .for_each(|&buffer| _ = memory.add(buffer));
        memory
    }

    /// The live buffers, in no order.
    pub fn live(&self) -> impl Iterator<Item = &Buffer> {
        self.live.values()
    }

    /// One of them.
    pub fn get(&self, id: BufferId) -> Option<&Buffer> {
        self.live.get(&id)
    }

    /// Their size, but for pinned memory.
    pub fn device_bytes(&self) -> u64 {
        self.device_bytes
    }

    /// The same, where of a buffer that has declared parts only those count.
    pub fn bytes_in_use(&self) -> u64 {
        (self.device_bytes.saturating_sub(self.carved_bytes)).saturating_add(self.used_bytes)
    }

    /// Whether any live buffer has had declared parts.
    pub fn has_parts(&self) -> bool {
        !self.used.is_empty()
    }

    /// Follows `event`, telling `changed` of each buffer that begins or ends. Says whether any did.
    #[inline]
    pub fn apply(&mut self, event: &Event<'_>, mut changed: impl FnMut(Change, &Buffer)) -> bool {
        let count = self.live.len();
        let mut gone = Vec::new();
        match event.done() {
            Some(&Op::Alloc(allocation)) if !event.catalog.freed.contains(&allocation.buffer) => {
                let buffer = Buffer {
                    allocation,
                    site: event.site_id(),
                    time: event.time,
                };
                if self.add(buffer) {
                    changed(Change::Allocated, &buffer);
                }
            }
            Some(Op::Free { place, .. }) => {
                let id = place.buffer();
                gone.extend(id.and_then(|id| self.live.remove(&id)));
                if let Some(id) = id.filter(|id| self.used.get(id).is_some_and(|&it| it > 0)) {
                    let is_part = |it: &Buffer| it.allocation.kind == MemoryKind::Part(id);
                    gone.extend(self.live.extract_if(|_, it| is_part(it)).map(|it| it.1));
                }
            }
            Some(&Op::CloseContext {
                context,
                last: true,
                ..
            }) => {
                let ended = self
                    .live
                    .extract_if(|_, it| it.allocation.context == context);
                gone.extend(ended.map(|it| it.1));
            }
            _ => {}
        }
        for buffer in &gone {
            self.subtract(buffer);
            changed(Change::Freed, buffer);
        }
        self.live.len() != count
    }

    fn add(&mut self, buffer: Buffer) -> bool {
        let is_new = self.live.insert(buffer.allocation.buffer, buffer).is_none();
        if is_new {
            self.device_bytes = self.device_bytes.saturating_add(buffer.device_bytes());
        }
        if let (true, MemoryKind::Part(whole)) = (is_new, buffer.allocation.kind)
            && let Some(size @ 1..) = self.live.get(&whole).map(Buffer::device_bytes)
        {
            let used = self.used.entry(whole).or_insert_with(|| {
                self.carved_bytes = self.carved_bytes.saturating_add(size);
                0
            });
            *used = used.saturating_add(buffer.allocation.bytes);
            self.used_bytes = self.used_bytes.saturating_add(buffer.allocation.bytes);
        }
        is_new
    }

    fn subtract(&mut self, buffer: &Buffer) {
        let Allocation { kind, bytes, .. } = buffer.allocation;
        self.device_bytes = self.device_bytes.saturating_sub(buffer.device_bytes());
        if let Some(used) = self.used.remove(&buffer.allocation.buffer) {
            self.carved_bytes = self.carved_bytes.saturating_sub(bytes);
            self.used_bytes = self.used_bytes.saturating_sub(used);
        } else if let MemoryKind::Part(whole) = kind
            && let Some(used) = self.used.get_mut(&whole)
        {
            *used = used.saturating_sub(bytes);
            self.used_bytes = self.used_bytes.saturating_sub(bytes);
        }
    }
}

//! The buffers that are live as a pass goes by, starting from those whose allocation was dropped.

use rustc_hash::FxHashMap;

use super::Event;
use crate::op::{BufferId, MemoryKind, Op};
use crate::store::catalog::{Buffer, Catalog};

/// The live buffers.
#[derive(Default)]
pub struct Memory {
    live: FxHashMap<BufferId, Buffer>,
    device_bytes: u64,
}

/// A buffer begins or ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Allocated,
    Freed,
}

impl Buffer {
    /// Its size, unless it is pinned memory, which is the host's.
    pub fn device_bytes(&self) -> u64 {
        if self.allocation.kind == MemoryKind::Pinned {
            0
        } else {
            self.allocation.bytes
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
    #[cfg(feature = "cli")]
    pub fn get(&self, id: BufferId) -> Option<&Buffer> {
        self.live.get(&id)
    }

    /// Their size, but for pinned memory.
    pub fn device_bytes(&self) -> u64 {
        self.device_bytes
    }

    /// Follows `event`, telling `changed` of each buffer that begins or ends. Says whether any did.
    #[inline]
    pub fn apply(&mut self, event: &Event<'_>, mut changed: impl FnMut(Change, &Buffer)) -> bool {
        let count = self.live.len();
        let mut free = |buffer: Buffer| {
            self.device_bytes = self.device_bytes.saturating_sub(buffer.device_bytes());
            changed(Change::Freed, &buffer);
        };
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
            Some(Op::Free { place, .. }) => place
                .buffer()
                .and_then(|id| self.live.remove(&id))
                .into_iter()
                .for_each(free),
            Some(&Op::CloseContext {
                context,
                last: true,
                ..
            }) => {
                self.live
                    .extract_if(|_, it| it.allocation.context == context)
                    .for_each(|(_, it)| free(it));
            }
            _ => {}
        }
        self.live.len() != count
    }

    fn add(&mut self, buffer: Buffer) -> bool {
        let is_new = self.live.insert(buffer.allocation.buffer, buffer).is_none();
        if is_new {
            self.device_bytes = self.device_bytes.saturating_add(buffer.device_bytes());
        }
        is_new
    }
}

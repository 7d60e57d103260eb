//! The heap of a kernel's `malloc` and `free`.
//!
//! No address is used twice, and blocks lie apart, so an overrun or a use after `free` is a fault.

use std::cell::UnsafeCell;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use crate::error::Location;
use crate::launch::Region;
use crate::limits;

const ALIGNMENT: u64 = 16;
/// After each block come this many unused addresses, and twice its size.
const GAP: u64 = 1008;

type Storage = Box<[UnsafeCell<u128>]>;

/// The memory that kernels allocate for themselves, which lasts from one launch to the next.
#[derive(Debug, Default)]
pub struct Heap(Mutex<Blocks>);

#[derive(Debug, Default)]
struct Blocks {
    limit: u64,
    used: u64,
    is_in_use: bool,
    live: BTreeMap<u64, (HeapBlock, Storage)>,
    /// The latest that were freed.
    freed: VecDeque<HeapBlock>,
    /// Storage by its length, which is a power of two. Another host thread may still have a freed block's
    /// region, so none is given up before the heap is.
    spare: BTreeMap<usize, Vec<Storage>>,
}

/// What one call of `malloc` gave.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeapBlock {
    /// Its device addresses.
    pub bytes: Range<u64>,
    /// The call.
    pub allocated: Arc<HeapCall>,
    /// The call of `free`, if there has been one.
    pub freed: Option<Arc<HeapCall>>,
}

/// A place where a kernel calls `malloc` or `free`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct HeapCall {
    /// The kernel's name.
    pub kernel: String,
    /// The call's lines.
    pub location: Location,
}

impl HeapBlock {
    /// Its size.
    pub fn size(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }
}

impl Heap {
    /// Where the blocks of all heaps are. A [`Memory`](crate::Memory) has nothing else there.
    pub const ADDRESSES: Range<u64> = 1 << 54..1 << 55;

    /// Sets how many bytes it has, unless a kernel has used it already. Returns whether it did.
    pub fn resize(&self, limit: u64) -> bool {
        let mut blocks = self.0.lock();
        if !blocks.is_in_use {
            blocks.limit = limit;
        }
        !blocks.is_in_use
    }

    /// The block that holds `address`. It stays valid for as long as the heap does.
    pub fn region(&self, address: u64) -> Option<Region> {
        let blocks = self.0.lock();
        let (&start, (block, storage)) = blocks.live.range(..=address).next_back()?;
        block.bytes.contains(&address).then(|| Region {
            start,
            len: block.size(),
            host: storage.as_ptr().cast_mut().cast(),
        })
    }

    /// The block that is nearest to `address`, which may have been freed lately.
    pub fn nearest(&self, address: u64) -> Option<HeapBlock> {
        let blocks = self.0.lock();
        let live = [
            blocks.live.range(..=address).next_back(),
            blocks.live.range(address..).next(),
        ];
        let known = live
            .into_iter()
            .flatten()
            .map(|(_, (block, _))| block)
            .chain(&blocks.freed);
        let distance = |block: &HeapBlock| {
            address.abs_diff(address.clamp(block.bytes.start, block.bytes.end - 1))
        };
        let nearest = known.min_by_key(|block| distance(block));
        nearest
            .filter(|block| distance(block) <= 2 * block.size() + GAP)
            .cloned()
    }

    /// Whether every block has been freed.
    pub fn is_empty(&self) -> bool {
        self.0.lock().live.is_empty()
    }

    /// The blocks that have not been freed.
    pub fn held(&self) -> Vec<HeapBlock> {
        self.0
            .lock()
            .live
            .values()
            .map(|(block, _)| block.clone())
            .collect()
    }

    pub(crate) fn allocate(&self, size: u64, call: &Arc<HeapCall>) -> Option<Range<u64>> {
        static NEXT: AtomicU64 = AtomicU64::new(GAP);
        let mut blocks = self.0.lock();
        blocks.is_in_use = true;
        let taken = size.checked_next_multiple_of(ALIGNMENT)?;
        if size == 0 || taken > blocks.limit - blocks.used {
            return None;
        }
        let length = ((taken / ALIGNMENT) as usize).next_power_of_two();
        let mut storage = match blocks.spare.get_mut(&length).and_then(Vec::pop) {
            Some(storage) => storage,
            None => {
                let mut cells = Vec::new();
                cells.try_reserve_exact(length).ok()?;
                cells.resize_with(length, UnsafeCell::default);
                cells.into()
            }
        };
        storage.iter_mut().for_each(|cell| *cell.get_mut() = 0);
        let start = Self::ADDRESSES.start
            + NEXT.fetch_add(3 * taken + GAP, Ordering::Relaxed) % Self::ADDRESSES.start;
        let block = HeapBlock {
            bytes: start..start + size,
            allocated: call.clone(),
            freed: None,
        };
        blocks.used += taken;
        blocks.live.insert(start, (block, storage));
        Some(start..start + size)
    }

    /// Gives the addresses of the block that started at `address`, if one did.
    pub(crate) fn free(&self, address: u64, call: &Arc<HeapCall>) -> Option<Range<u64>> {
        let mut blocks = self.0.lock();
        let (mut block, storage) = blocks.live.remove(&address)?;
        blocks.used -= block.size().next_multiple_of(ALIGNMENT);
        blocks.spare.entry(storage.len()).or_default().push(storage);
        if blocks.freed.len() == limits::FREED_BLOCKS {
            blocks.freed.pop_front();
        }
        block.freed = Some(call.clone());
        blocks.freed.push_back(block.clone());
        Some(block.bytes)
    }
}

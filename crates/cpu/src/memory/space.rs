//! The table of allocations, and where the next one goes.
//!
//! It has a lock of its own, since kernels and copies look things up without the driver's.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ocannl_debug_sys::abi::*;
use parking_lot::{Mutex, MutexGuard};

use super::allocation::{Allocation, DeviceSet, Kind, Owner};
use super::budget::Budget;
use super::storage::Storage;
use crate::{Result, valid};

/// Above the addresses that Linux gives a process, and low enough to be exact in a double.
pub(super) const DEVICE_ADDRESSES: Range<u64> = 1 << 49..1 << 53;
/// A part of the host's addresses that Linux leaves alone unless it is asked.
const SHARED_ADDRESSES: Range<u64> = 0x2000_0000_0000..0x5000_0000_0000;
const PACKED_ADDRESSES: Range<u64> = DEVICE_ADDRESSES.end..1 << 54;
const PACKED_ALIGNMENT: u64 = 512;
const ALIGNMENT: u64 = 2 << 20;
// Not round numbers, so that an index with one wrong high bit still lands in a gap.
const DEVICE_GAP: u64 = 1074 << 20;
const SHARED_GAP: u64 = 146 << 20;

/// Hands out addresses in rising order, so one comes round again only after millions of others.
struct Cursor {
    range: Range<u64>,
    gap: u64,
    next: u64,
}

impl Cursor {
    const fn new(range: Range<u64>, gap: u64) -> Self {
        Self {
            next: range.start,
            range,
            gap,
        }
    }

    /// `occupied` gives the end of the last thing in a range, if there is any.
    fn advance(
        &mut self,
        len: u64,
        align: u64,
        occupied: impl Fn(Range<u64>) -> Option<u64>,
    ) -> Result<u64> {
        let mut wrapped = false;
        loop {
            let start = (self.next + self.gap).next_multiple_of(align);
            let end = start.saturating_add(len);
            if end > self.range.end - self.gap {
                if std::mem::replace(&mut wrapped, true) {
                    return Err(Status::OUT_OF_MEMORY);
                }
                self.next = self.range.start;
            } else if let Some(obstacle_end) = occupied(start - self.gap..end + self.gap) {
                self.next = obstacle_end;
            } else {
                self.next = end;
                return Ok(start);
            }
        }
    }
}

pub(super) struct Space {
    allocations: BTreeMap<u64, Arc<Allocation>>,
    /// The end of each reserved address range, by its start.
    pub reserved: BTreeMap<u64, u64>,
    device: Cursor,
    shared: Cursor,
    is_packed: bool,
}

/// Has allocations lie as a real driver's do from now on: end to end, each at the lowest free address.
/// That hides overruns and uses after a free, so it is only for standing in for a real driver in tests.
pub fn pack_allocations() {
    space().is_packed = true;
}

pub(super) fn space() -> MutexGuard<'static, Space> {
    static SPACE: Mutex<Space> = Mutex::new(Space {
        allocations: BTreeMap::new(),
        reserved: BTreeMap::new(),
        device: Cursor::new(DEVICE_ADDRESSES, DEVICE_GAP),
        shared: Cursor::new(SHARED_ADDRESSES, SHARED_GAP),
        is_packed: false,
    });
    SPACE.lock()
}

/// The last allocation that has a byte in `range`.
fn last_in(
    allocations: &BTreeMap<u64, Arc<Allocation>>,
    range: Range<u64>,
) -> Option<&Arc<Allocation>> {
    let (_, last) = allocations.range(..range.end).next_back()?;
    (last.end() > range.start).then_some(last)
}

impl Space {
    pub fn device_address(&mut self, len: u64, align: u64) -> Result<u64> {
        self.device.advance(len, align.max(ALIGNMENT), |range| {
            let reserved = self
                .reserved
                .range(..range.end)
                .next_back()
                .map(|(_, &end)| end);
            let reserved = reserved.filter(|&end| end > range.start);
            reserved.max(last_in(&self.allocations, range).map(|last| last.end()))
        })
    }

    fn packed_address(&self, len: u64) -> u64 {
        let mut start = PACKED_ADDRESSES.start;
        for (_, next) in self.allocations.range(PACKED_ADDRESSES) {
            if start + len <= next.start {
                break;
            }
            start = next.end().next_multiple_of(PACKED_ALIGNMENT);
        }
        start
    }

    fn shared_address(&mut self, len: u64) -> Result<u64> {
        self.shared.advance(len, ALIGNMENT, |range| {
            last_in(&self.allocations, range).map(|last| last.end())
        })
    }

    pub fn is_free(&self, range: Range<u64>) -> bool {
        last_in(&self.allocations, range).is_none()
    }

    pub fn insert(&mut self, allocation: Allocation) -> Arc<Allocation> {
        let allocation = Arc::new(allocation);
        self.allocations
            .insert(allocation.start, Arc::clone(&allocation));
        allocation
    }
}

/// Allocates `len` bytes, which count against each of `budgets`.
pub fn allocate(
    len: u64,
    kind: Kind,
    owner: Owner,
    budgets: &[&Arc<Budget>],
) -> Result<Arc<Allocation>> {
    let charges = budgets
        .iter()
        .map(|budget| budget.charge(len))
        .collect::<Result<_>>()?;
    let mut space = space();
    let (start, storage) = if kind.is_shared() {
        let storage = Storage::near(space.shared_address(len)?, len as usize)?;
        (storage.start() as u64, storage)
    } else if space.is_packed {
        (space.packed_address(len), Storage::on_heap(len as usize)?)
    } else {
        (
            space.device_address(len, ALIGNMENT)?,
            Storage::on_heap(len as usize)?,
        )
    };
    Ok(space.insert(Allocation::new(
        start,
        len,
        kind,
        owner,
        (Arc::new(storage), 0),
        charges,
    )))
}

/// Lets devices use a range of the program's own memory.
pub fn register(start: u64, len: u64, flags: u32, owner: Owner) -> Result {
    let end = start.checked_add(len).ok_or(Status::INVALID_VALUE)?;
    valid(start != 0 && len != 0 && end <= DEVICE_ADDRESSES.start)?;
    let mut space = space();
    match last_in(&space.allocations, start..end).map(|allocation| &allocation.kind) {
        Some(Kind::Registered { .. }) => return Err(Status::HOST_MEMORY_ALREADY_REGISTERED),
        Some(_) => return Err(Status::INVALID_VALUE),
        None => {}
    }
    let storage = Arc::new(Storage::of_program(start, len as usize)?);
    space.insert(Allocation::new(
        start,
        len,
        Kind::Registered { flags },
        owner,
        (storage, 0),
        Vec::new(),
    ));
    Ok(())
}

/// The allocation that holds `address`.
pub fn find(address: u64) -> Option<Arc<Allocation>> {
    last_in(&space().allocations, address..address.checked_add(1)?).cloned()
}

/// A copy of some of one allocation, for a debugger: whatever its streams and contexts are doing.
pub fn inspect(address: u64, len: u64) -> Option<Vec<u8>> {
    let allocation = find(address)
        .filter(|allocation| len <= allocation.end() - address && allocation.is_there())?;
    // SAFETY: the bytes lie in the allocation, whose storage lasts as long as we hold it.
    Some(unsafe { std::slice::from_raw_parts(allocation.host(address), len as usize) }.to_vec())
}

/// Makes the addresses invalid. The storage lasts while a running kernel or copy has it.
pub fn free(allocation: &Allocation) {
    let mut space = space();
    allocation.set_live(false);
    if !matches!(&allocation.kind, Kind::Graph { graph_gone, .. } if !graph_gone.load(Relaxed)) {
        space.allocations.remove(&allocation.start);
    }
}

pub fn free_all_of(context: CUcontext) {
    space()
        .allocations
        .retain(|_, allocation| allocation.owner.context != Some(context));
}

/// An allocation node's claim on its memory, shared by the graph and its instances.
pub struct GraphAllocation {
    pub allocation: Arc<Allocation>,
}

impl GraphAllocation {
    pub fn new(
        len: u64,
        device: CUdevice,
        access: DeviceSet,
        budgets: &[&Arc<Budget>],
    ) -> Result<Arc<Self>> {
        let kind = Kind::Graph {
            access,
            graph_gone: false.into(),
        };
        let allocation = allocate(
            len,
            kind,
            Owner {
                device,
                context: None,
            },
            budgets,
        )?;
        Ok(Arc::new(Self { allocation }))
    }
}

impl Drop for GraphAllocation {
    /// Memory that the last launch left allocated stays until the program frees it.
    fn drop(&mut self) {
        let mut space = space();
        if let Kind::Graph { graph_gone, .. } = &self.allocation.kind {
            graph_gone.store(true, Relaxed);
        }
        if !self.allocation.is_live() {
            space.allocations.remove(&self.allocation.start);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_wrap_around_past_what_is_still_allocated() {
        let mut cursor = Cursor::new(1000..2000, 100);
        let kept = 1100..1150;
        let occupied = |range: Range<u64>| {
            (range.start < kept.end && kept.start < range.end).then_some(kept.end)
        };
        assert_eq!(cursor.advance(50, 10, |_| None), Ok(1100));
        assert_eq!(cursor.advance(600, 10, occupied), Ok(1250));
        assert_eq!(cursor.advance(50, 10, occupied), Ok(1250));
        assert_eq!(
            cursor.advance(700, 10, occupied),
            Err(Status::OUT_OF_MEMORY)
        );
    }
}

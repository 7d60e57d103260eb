//! Address ranges and physical memory that the program maps to each other itself.
//!
//! A reserved range has a host mapping of the same size, into which the physical pages are
//! aliased. So neighbouring mappings are contiguous on the host too.

use std::collections::BTreeMap;
use std::sync::Arc;

use ocannl_debug_sys::abi::*;
use rustc_hash::FxHashMap;

use super::allocation::{Allocation, DeviceSet, Kind, Owner};
use super::budget::{Budget, Charge};
use super::space::{self, space};
use super::storage::Storage;
use crate::state::fresh_handle;
use crate::{Result, valid};

pub const GRANULARITY: u64 = 2 << 20;

pub struct Physical {
    pub handle: u64,
    pub device: CUdevice,
    len: u64,
    storage: Storage,
    _charge: Charge,
}

#[derive(Default)]
pub struct VirtualMemory {
    /// The length and the host mapping of each reserved range, by its start.
    ranges: BTreeMap<u64, (u64, Arc<Storage>)>,
    /// Physical memory, and how often the program holds its handle. Mappings hold it too.
    handles: FxHashMap<u64, (Arc<Physical>, usize)>,
}

fn check_size(len: u64) -> Result {
    valid(len > 0 && len.is_multiple_of(GRANULARITY))
}

impl VirtualMemory {
    pub fn reserve(&mut self, len: u64, align: u64) -> Result<u64> {
        // SAFETY: `sysconf` has no preconditions.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
        valid(len > 0 && len.is_multiple_of(page))?;
        valid(align == 0 || align.is_power_of_two() && align < 1 << 48)?;
        // The executor picks an atomic's lock by its place within a granule on the host, which must be the same in
        // every mapping of that memory.
        let storage = Storage::blank(len as usize, GRANULARITY as usize)?;
        let mut space = space();
        let start = space.device_address(len, align)?;
        space.reserved.insert(start, start + len);
        self.ranges.insert(start, (len, Arc::new(storage)));
        Ok(start)
    }

    pub fn unreserve(&mut self, start: u64, len: u64) -> Result {
        let mut space = space();
        valid(
            self.ranges.get(&start).is_some_and(|range| range.0 == len)
                && space.is_free(start..start + len),
        )?;
        space.reserved.remove(&start);
        self.ranges.remove(&start);
        Ok(())
    }

    pub fn create(&mut self, len: u64, device: CUdevice, budget: &Arc<Budget>) -> Result<u64> {
        check_size(len)?;
        let (handle, _charge) = (fresh_handle() as u64, budget.charge(len)?);
        let storage = Storage::shareable(len as usize)?;
        Ok(self.retain(&Arc::new(Physical {
            handle,
            device,
            len,
            storage,
            _charge,
        })))
    }

    pub fn physical(&self, handle: u64) -> Result<&Arc<Physical>> {
        self.handles
            .get(&handle)
            .map(|(physical, _)| physical)
            .ok_or(Status::INVALID_VALUE)
    }

    pub fn retain(&mut self, physical: &Arc<Physical>) -> u64 {
        self.handles
            .entry(physical.handle)
            .or_insert_with(|| (Arc::clone(physical), 0))
            .1 += 1;
        physical.handle
    }

    pub fn release(&mut self, handle: u64) -> Result {
        let (_, count) = self.handles.get_mut(&handle).ok_or(Status::INVALID_VALUE)?;
        *count -= 1;
        if *count == 0 {
            self.handles.remove(&handle);
        }
        Ok(())
    }

    /// The host mapping of the reserved range that holds these addresses, and their offset in it.
    fn locate(&self, start: u64, len: u64) -> Result<(&Arc<Storage>, usize)> {
        let (base, (size, storage)) = self
            .ranges
            .range(..=start)
            .next_back()
            .ok_or(Status::INVALID_VALUE)?;
        check_size(len)?;
        valid(start.is_multiple_of(GRANULARITY) && (start - base).saturating_add(len) <= *size)?;
        Ok((storage, (start - base) as usize))
    }

    /// No device has access to a new mapping yet.
    pub fn map(&self, start: u64, len: u64, handle: u64) -> Result {
        let (physical, (storage, offset)) = (self.physical(handle)?, self.locate(start, len)?);
        let mut space = space();
        valid(len <= physical.len && space.is_free(start..start + len))?;
        storage.alias(offset, &physical.storage, len as usize)?;
        let kind = Kind::Mapped {
            access: DeviceSet::default(),
            physical: Arc::clone(physical),
        };
        let owner = Owner {
            device: physical.device,
            context: None,
        };
        space.insert(Allocation::new(
            start,
            len,
            kind,
            owner,
            (Arc::clone(storage), offset),
            Vec::new(),
        ));
        Ok(())
    }

    /// The mappings that make up exactly these addresses.
    pub fn mappings(&self, start: u64, len: u64) -> Result<Vec<Arc<Allocation>>> {
        self.locate(start, len)?;
        let (mut mappings, mut next) = (Vec::new(), start);
        while next < start + len {
            let mapping = space::find(next)
                .filter(|mapping| mapping.start == next)
                .ok_or(Status::INVALID_VALUE)?;
            next = mapping.end();
            mappings.push(mapping);
        }
        valid(next == start + len).map(|()| mappings)
    }

    pub fn unmap(&self, start: u64, len: u64) -> Result {
        self.mappings(start, len)?
            .iter()
            .for_each(|mapping| space::free(mapping));
        let (storage, offset) = self.locate(start, len)?;
        storage.clear(offset, len as usize)
    }
}

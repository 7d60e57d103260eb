//! Stream-ordered allocation, and the pools that it draws on.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::allocation::starting_at;
use super::prelude::*;
use crate::graph::Operation;
use crate::memory::{self, DeviceSet, GraphAllocation, Kind, Owner, Pool};

const ACCESS_READ_WRITE: u32 = 3;
const RELEASE_THRESHOLD: u32 = 4;

fn pool(cpu: &Cpu, handle: CUmemoryPool) -> Result<Arc<Pool>> {
    cpu.usable()?;
    cpu.pools.get(&handle).cloned().ok_or(Status::INVALID_VALUE)
}

pub(super) fn device_at(cpu: &mut Cpu, location: CUmemLocation) -> Result<CUdevice> {
    match location.kind {
        location_type::DEVICE => cpu.device(location.id).map(|_| location.id),
        location_type::HOST..=location_type::HOST_NUMA_CURRENT => {
            Err(cpu.unsupported("a location on the host"))
        }
        _ => Err(Status::INVALID_VALUE),
    }
}

/// The device that memory with these properties is on.
pub(super) fn device_for(cpu: &mut Cpu, properties: MemoryProperties) -> Result<CUdevice> {
    valid(properties.allocation_type != 0)?;
    if properties.allocation_type != ALLOCATION_TYPE_PINNED {
        return Err(cpu.unsupported("managed memory"));
    } else if properties.handle_types != 0 {
        return Err(cpu.unsupported("memory that other processes can share"));
    }
    device_at(cpu, properties.location)
}

pub(super) fn properties_on(device: CUdevice) -> MemoryProperties {
    MemoryProperties {
        allocation_type: ALLOCATION_TYPE_PINNED,
        handle_types: 0,
        location: CUmemLocation {
            kind: location_type::DEVICE,
            id: device,
        },
        win32_attributes: 0,
    }
}

/// Read-only access counts as full access.
pub(super) fn grant(cpu: &mut Cpu, access: &DeviceSet, descriptions: &[CUmemAccessDesc]) -> Result {
    descriptions.iter().try_for_each(|description| {
        valid([0, 1, ACCESS_READ_WRITE].contains(&description.flags))?;
        access.set(
            device_at(cpu, description.location)?,
            description.flags != 0,
        );
        Ok(())
    })
}

pub(super) fn granted(cpu: &mut Cpu, access: &DeviceSet, location: CUmemLocation) -> Result<u32> {
    Ok(if access.contains(device_at(cpu, location)?) {
        ACCESS_READ_WRITE
    } else {
        0
    })
}

/// The operation of an allocation node, and its address.
pub(super) fn allocation_node(
    cpu: &mut Cpu,
    len: usize,
    ordinal: CUdevice,
    access: DeviceSet,
) -> Result<(Operation, u64)> {
    let device = cpu.device(ordinal)?;
    let memory = GraphAllocation::new(
        len as u64,
        ordinal,
        access,
        &[&device.memory, &device.graph_memory],
    )?;
    let address = memory.allocation.start;
    Ok((Operation::Work(Work::Allocate(memory)), address))
}

/// A graph can free only what a graph allocated.
pub(super) fn free_node(address: CUdeviceptr) -> Result<Operation> {
    let allocation = starting_at(address, |kind| matches!(kind, Kind::Graph { .. }))?;
    Ok(Operation::Work(Work::Free(allocation)))
}

pub fn cuMemAllocAsync(
    cpu: &mut Cpu,
    address: &mut CUdeviceptr,
    len: usize,
    stream: CUstream,
) -> Result {
    let device = cpu.stream(stream)?.device;
    let pool = cpu.device(device)?.current_pool.handle;
    cuMemAllocFromPoolAsync(cpu, address, len, pool, stream)
}

pub fn cuMemAllocFromPoolAsync(
    cpu: &mut Cpu,
    address: &mut CUdeviceptr,
    len: usize,
    handle: CUmemoryPool,
    stream: CUstream,
) -> Result {
    let (stream, pool) = (cpu.stream(stream)?, pool(cpu, handle)?);
    *address = 0;
    if len == 0 {
        return Ok(());
    } else if cpu.is_capturing(stream)? {
        let operation;
        (operation, *address) = allocation_node(cpu, len, pool.device, pool.access.copy())?;
        return cpu.capture(stream, operation);
    }
    let owner = Owner {
        device: pool.device,
        context: None,
    };
    let budgets = [&cpu.device(pool.device)?.memory, &pool.budget];
    *address =
        memory::allocate(len as u64, Kind::Pooled(Arc::clone(&pool)), owner, &budgets)?.start;
    Ok(())
}

pub fn cuMemFreeAsync(cpu: &mut Cpu, address: CUdeviceptr, stream: CUstream) -> Result {
    let stream = cpu.stream(stream)?;
    if address == 0 {
        return Ok(());
    } else if cpu.is_capturing(stream)? {
        return cpu.capture(stream, free_node(address)?);
    }
    let allocation = starting_at(address, |kind| {
        matches!(kind, Kind::Device | Kind::Pooled(_) | Kind::Graph { .. })
    })?;
    valid(allocation.let_go())?;
    cpu.enqueue(stream, Work::Free(allocation))
}

pub fn cuDeviceGetDefaultMemPool(
    cpu: &mut Cpu,
    pool: &mut CUmemoryPool,
    device: CUdevice,
) -> Result {
    *pool = cpu.device(device)?.default_pool.handle;
    Ok(())
}

pub fn cuDeviceGetMemPool(cpu: &mut Cpu, pool: &mut CUmemoryPool, device: CUdevice) -> Result {
    *pool = cpu.device(device)?.current_pool.handle;
    Ok(())
}

pub fn cuDeviceSetMemPool(cpu: &mut Cpu, device: CUdevice, handle: CUmemoryPool) -> Result {
    let pool = pool(cpu, handle)?;
    valid(pool.device == device)?;
    cpu.device(device)?.current_pool = pool;
    Ok(())
}

fn device_of_pools(
    cpu: &mut Cpu,
    location: CUmemLocation,
    allocation_type: u32,
) -> Result<CUdevice> {
    device_for(
        cpu,
        MemoryProperties {
            location,
            allocation_type,
            ..properties_on(0)
        },
    )
}

pub fn cuMemGetDefaultMemPool(
    cpu: &mut Cpu,
    pool: &mut CUmemoryPool,
    location: &mut CUmemLocation,
    kind: u32,
) -> Result {
    let device = device_of_pools(cpu, *location, kind)?;
    cuDeviceGetDefaultMemPool(cpu, pool, device)
}

pub fn cuMemGetMemPool(
    cpu: &mut Cpu,
    pool: &mut CUmemoryPool,
    location: &mut CUmemLocation,
    kind: u32,
) -> Result {
    let device = device_of_pools(cpu, *location, kind)?;
    cuDeviceGetMemPool(cpu, pool, device)
}

pub fn cuMemSetMemPool(
    cpu: &mut Cpu,
    location: &mut CUmemLocation,
    kind: u32,
    pool: CUmemoryPool,
) -> Result {
    let device = device_of_pools(cpu, *location, kind)?;
    cuDeviceSetMemPool(cpu, device, pool)
}

pub fn cuMemPoolCreate(cpu: &mut Cpu, handle: &mut CUmemoryPool, properties: Untyped) -> Result {
    let CUmemPoolProps {
        memory, max_size, ..
    } = properties.read()?;
    let pool = Pool::new(
        device_for(cpu, memory)?,
        if max_size == 0 {
            u64::MAX
        } else {
            max_size as u64
        },
    );
    *handle = pool.handle;
    cpu.pools.insert(pool.handle, pool);
    Ok(())
}

/// Its allocations stay until they are freed.
pub fn cuMemPoolDestroy(cpu: &mut Cpu, handle: CUmemoryPool) -> Result {
    let ordinal = pool(cpu, handle)?.device;
    let device = cpu.device(ordinal)?;
    valid(device.default_pool.handle != handle)?;
    if device.current_pool.handle == handle {
        device.current_pool = Arc::clone(&device.default_pool);
    }
    cpu.pools.remove(&handle);
    Ok(())
}

/// A pool holds only what is in use, so there is never anything to trim.
pub fn cuMemPoolTrimTo(cpu: &mut Cpu, handle: CUmemoryPool, _keep: usize) -> Result {
    pool(cpu, handle).map(drop)
}

pub fn cuMemPoolGetAttribute(
    cpu: &mut Cpu,
    handle: CUmemoryPool,
    attribute: u32,
    out: Untyped,
) -> Result {
    let pool = pool(cpu, handle)?;
    let policy = || pool.policies[attribute as usize - 1].load(Relaxed);
    match attribute {
        1..RELEASE_THRESHOLD => out.write(policy() as i32),
        RELEASE_THRESHOLD => out.write(policy()),
        // Reserved and used memory, now and at their highest.
        5 | 7 => out.write(pool.budget.used()),
        6 | 8 => out.write(pool.budget.peak()),
        // What it was created with.
        9 => out.write(ALLOCATION_TYPE_PINNED),
        10 | 14 => out.write(0_u32),
        11 => out.write(pool.device),
        15 => out.write(-1_i32),
        12 => out.write(location_type::DEVICE),
        13 => out.write(if pool.budget.limit == u64::MAX {
            0
        } else {
            pool.budget.limit
        }),
        _ => Err(Status::INVALID_VALUE),
    }
}

pub fn cuMemPoolSetAttribute(
    cpu: &mut Cpu,
    handle: CUmemoryPool,
    attribute: u32,
    value: Untyped,
) -> Result {
    let pool = pool(cpu, handle)?;
    let policy = match attribute {
        1..RELEASE_THRESHOLD => (value.read::<i32>()? != 0).into(),
        RELEASE_THRESHOLD => value.read()?,
        6 | 8 => return valid(value.read::<u64>()? == 0).map(|()| pool.budget.reset_peak()),
        _ => return Err(Status::INVALID_VALUE),
    };
    pool.policies[attribute as usize - 1].store(policy, Relaxed);
    Ok(())
}

pub fn cuMemPoolSetAccess(
    cpu: &mut Cpu,
    handle: CUmemoryPool,
    descriptions: Untyped,
    count: usize,
) -> Result {
    let (pool, descriptions) = (pool(cpu, handle)?, descriptions.array::<CUmemAccessDesc>()?);
    let descriptions = descriptions.first(count)?;
    if descriptions
        .iter()
        .any(|it| it.location.id == pool.device && it.flags != ACCESS_READ_WRITE)
    {
        return Err(Status::INVALID_DEVICE);
    }
    grant(cpu, &pool.access, descriptions)
}

pub fn cuMemPoolGetAccess(
    cpu: &mut Cpu,
    flags: &mut u32,
    handle: CUmemoryPool,
    location: &mut CUmemLocation,
) -> Result {
    let pool = pool(cpu, handle)?;
    *flags = granted(cpu, &pool.access, *location)?;
    Ok(())
}

pub fn cuDeviceGetGraphMemAttribute(
    cpu: &mut Cpu,
    device: CUdevice,
    attribute: u32,
    out: Untyped,
) -> Result {
    let memory = &cpu.device(device)?.graph_memory;
    match attribute {
        0 | 2 => out.write(memory.used()),
        1 | 3 => out.write(memory.peak()),
        _ => Err(Status::INVALID_VALUE),
    }
}

pub fn cuDeviceSetGraphMemAttribute(
    cpu: &mut Cpu,
    device: CUdevice,
    attribute: u32,
    value: Untyped,
) -> Result {
    valid([1, 3].contains(&attribute) && value.read::<u64>()? == 0)?;
    cpu.device(device)
        .map(|device| device.graph_memory.reset_peak())
}

/// Graph memory goes back as soon as its graph is gone, so there is never anything to trim.
pub fn cuDeviceGraphMemTrim(cpu: &mut Cpu, device: CUdevice) -> Result {
    cpu.device(device).map(drop)
}

//! Allocating and freeing device, pinned, registered and managed memory.

use std::sync::Arc;

use super::prelude::*;
use crate::device::{MAX_PITCH, PITCH_ALIGNMENT};
use crate::memory::{self, Allocation, Kind, Owner};

const ATTACH_GLOBAL: u32 = 1;
const ATTACH_HOST: u32 = 2;
const ATTACH_SINGLE: u32 = 4;
const HOST_DEVICE_MAP: u32 = 2;

fn current_owner(driver: &mut Driver) -> Result<Owner> {
    let context = driver.current()?;
    Ok(Owner {
        device: driver.contexts[&context].device,
        context: Some(context),
    })
}

fn allocate(driver: &mut Driver, len: usize, kind: Kind) -> Result<u64> {
    let owner = current_owner(driver)?;
    valid(len > 0)?;
    driver.captures.check_unsafe_call()?;
    let on_device = [&driver.device(owner.device)?.memory];
    let budgets = if kind.is_host() { &[][..] } else { &on_device };
    Ok(memory::allocate(len as u64, kind, owner, budgets)?.start)
}

/// The allocation that starts at `address`, if it is of a kind that the function being called frees.
pub(super) fn starting_at(
    address: u64,
    freeable: impl Fn(&Kind) -> bool,
) -> Result<Arc<Allocation>> {
    let found =
        memory::find(address).filter(|found| found.start == address && freeable(&found.kind));
    found.ok_or(Status::INVALID_VALUE)
}

/// Frees after the work that may be using it, unless it is stream-ordered memory: that the
/// program has to wait for itself.
fn free(driver: &mut Driver, allocation: &Allocation) -> Result {
    driver.captures.check_unsafe_call()?;
    valid(allocation.let_go())?;
    let context = allocation.owner.context;
    context.inspect(|&context| driver.drain(context));
    memory::free(allocation);
    context.map_or(Ok(()), |context| driver.report_fault(context))
}

pub fn cuMemGetInfo_v2(
    driver: &mut Driver,
    free: Option<&mut usize>,
    total: Option<&mut usize>,
) -> Result {
    let device = current_owner(driver)?.device;
    let memory = &driver.device(device)?.memory;
    optionally(free, (memory.limit - memory.used()) as usize);
    optionally(total, memory.limit as usize);
    Ok(())
}

pub fn cuMemAlloc_v2(driver: &mut Driver, address: &mut CUdeviceptr, len: usize) -> Result {
    *address = allocate(driver, len, Kind::Device)?;
    Ok(())
}

pub fn cuMemAllocPitch_v2(
    driver: &mut Driver,
    address: &mut CUdeviceptr,
    pitch: &mut usize,
    width: usize,
    height: usize,
    element_size: u32,
) -> Result {
    valid([4, 8, 16].contains(&element_size) && width <= MAX_PITCH)?;
    *pitch = width.next_multiple_of(PITCH_ALIGNMENT);
    cuMemAlloc_v2(driver, address, pitch.saturating_mul(height))
}

pub fn cuMemAllocManaged(
    driver: &mut Driver,
    address: &mut CUdeviceptr,
    len: usize,
    flags: u32,
) -> Result {
    valid([ATTACH_GLOBAL, ATTACH_HOST].contains(&flags))?;
    *address = allocate(driver, len, Kind::Managed)?;
    Ok(())
}

pub fn cuMemFree_v2(driver: &mut Driver, address: CUdeviceptr) -> Result {
    driver.usable()?;
    if address == 0 {
        return Ok(());
    }
    let freeable = |kind: &Kind| {
        matches!(
            kind,
            Kind::Device | Kind::Managed | Kind::Pooled(_) | Kind::Graph { .. }
        )
    };
    free(driver, &*starting_at(address, freeable)?)
}

pub fn cuMemAllocHost_v2(driver: &mut Driver, pointer: &mut *mut c_void, len: usize) -> Result {
    cuMemHostAlloc(driver, pointer, len, 0)
}

pub fn cuMemHostAlloc(
    driver: &mut Driver,
    pointer: &mut *mut c_void,
    len: usize,
    flags: u32,
) -> Result {
    driver.current()?;
    valid(flags <= 7)?;
    let address = if len == 0 {
        0
    } else {
        allocate(driver, len, Kind::Pinned { flags })?
    };
    *pointer = address as *mut c_void;
    Ok(())
}

pub fn cuMemFreeHost(driver: &mut Driver, pointer: *mut c_void) -> Result {
    driver.usable()?;
    if pointer.is_null() {
        return Ok(());
    }
    free(
        driver,
        &*starting_at(pointer as u64, |kind| matches!(kind, Kind::Pinned { .. }))?,
    )
}

pub fn cuMemHostRegister_v2(
    driver: &mut Driver,
    pointer: *mut c_void,
    len: usize,
    flags: u32,
) -> Result {
    let owner = current_owner(driver)?;
    valid(flags <= 15)?;
    if flags > 3 {
        return Err(driver.unsupported("read-only or I/O memory"));
    }
    memory::register(pointer as u64, len as u64, flags, owner)
}
pub use cuMemHostRegister_v2 as cuMemHostRegister;

pub fn cuMemHostUnregister(driver: &mut Driver, pointer: *mut c_void) -> Result {
    driver.usable()?;
    let registered = starting_at(pointer as u64, |kind| {
        matches!(kind, Kind::Registered { .. })
    });
    free(
        driver,
        &*registered.or(Err(Status::HOST_MEMORY_NOT_REGISTERED))?,
    )
}

fn host_flags(driver: &mut Driver, pointer: *mut c_void) -> Result<u32> {
    driver.current()?;
    match memory::find(pointer as u64)
        .ok_or(Status::INVALID_VALUE)?
        .kind
    {
        // With unified addressing, all of it is mapped.
        Kind::Pinned { flags } | Kind::Registered { flags } => Ok(flags | HOST_DEVICE_MAP),
        _ => Err(Status::INVALID_VALUE),
    }
}

pub fn cuMemHostGetFlags(driver: &mut Driver, flags: &mut u32, pointer: *mut c_void) -> Result {
    *flags = host_flags(driver, pointer)?;
    Ok(())
}

pub fn cuMemHostGetDevicePointer_v2(
    driver: &mut Driver,
    address: &mut CUdeviceptr,
    pointer: *mut c_void,
    flags: u32,
) -> Result {
    valid(flags == 0)?;
    host_flags(driver, pointer)?;
    *address = pointer as u64;
    Ok(())
}

// Managed memory never moves here, so advice, prefetching and attachment are only checked.

fn managed_range(driver: &mut Driver, address: u64, len: usize) -> Result<Arc<Allocation>> {
    driver.usable()?;
    let holds =
        |found: &Arc<Allocation>| found.kind.is_managed() && len as u64 <= found.end() - address;
    memory::find(address)
        .filter(holds)
        .ok_or(Status::INVALID_VALUE)
}

fn check_location(driver: &mut Driver, location: CUmemLocation) -> Result {
    match location.kind {
        location_type::DEVICE => driver.device(location.id).map(drop),
        kind => valid((location_type::HOST..=location_type::HOST_NUMA_CURRENT).contains(&kind)),
    }
}

/// The older functions name the host as device -1.
fn location_of(device: CUdevice) -> CUmemLocation {
    let kind = if device == -1 {
        location_type::HOST
    } else {
        location_type::DEVICE
    };
    CUmemLocation { kind, id: device }
}

pub fn cuMemAdvise(
    driver: &mut Driver,
    address: CUdeviceptr,
    len: usize,
    advice: u32,
    device: CUdevice,
) -> Result {
    cuMemAdvise_v2(driver, address, len, advice, location_of(device))
}

pub fn cuMemAdvise_v2(
    driver: &mut Driver,
    address: CUdeviceptr,
    len: usize,
    advice: u32,
    location: CUmemLocation,
) -> Result {
    managed_range(driver, address, len)?;
    match advice {
        // Setting and unsetting "read mostly", and unsetting the preferred location.
        1 | 2 | 4 => Ok(()),
        3 | 5 | 6 => check_location(driver, location),
        _ => Err(Status::INVALID_VALUE),
    }
}

pub fn cuMemPrefetchAsync(
    driver: &mut Driver,
    address: CUdeviceptr,
    len: usize,
    device: CUdevice,
    stream: CUstream,
) -> Result {
    cuMemPrefetchAsync_v2(driver, address, len, location_of(device), 0, stream)
}

pub fn cuMemPrefetchAsync_v2(
    driver: &mut Driver,
    address: CUdeviceptr,
    len: usize,
    location: CUmemLocation,
    flags: u32,
    stream: CUstream,
) -> Result {
    driver.stream(stream)?;
    valid(flags == 0)?;
    managed_range(driver, address, len)?;
    check_location(driver, location)
}

pub fn cuStreamAttachMemAsync(
    driver: &mut Driver,
    stream: CUstream,
    address: CUdeviceptr,
    len: usize,
    flags: u32,
) -> Result {
    let stream = driver.stream(stream)?;
    let allocation = managed_range(driver, address, len)?;
    valid(allocation.start == address && [0, allocation.len].contains(&(len as u64)))?;
    valid(
        [ATTACH_GLOBAL, ATTACH_HOST].contains(&flags)
            || flags == ATTACH_SINGLE && !stream.is_legacy(),
    )
}

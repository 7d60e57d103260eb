//! Allocating and freeing device, pinned, registered and managed memory.

use std::sync::Arc;

use super::prelude::*;
use crate::device::{MAX_PITCH, PITCH_ALIGNMENT};
use crate::memory::{self, Allocation, Kind, Owner};

const ATTACH_GLOBAL: u32 = 1;
const ATTACH_HOST: u32 = 2;
const ATTACH_SINGLE: u32 = 4;
const HOST_DEVICE_MAP: u32 = 2;

fn current_owner(cpu: &mut Cpu) -> Result<Owner> {
    let context = cpu.current()?;
    Ok(Owner {
        device: cpu.contexts[&context].device,
        context: Some(context),
    })
}

fn allocate(cpu: &mut Cpu, len: usize, kind: Kind) -> Result<u64> {
    Ok(allocation(cpu, len, kind)?.start)
}

pub(super) fn allocation(cpu: &mut Cpu, len: usize, kind: Kind) -> Result<Arc<Allocation>> {
    let owner = current_owner(cpu)?;
    valid(len > 0)?;
    cpu.captures.check_unsafe_call()?;
    let on_device = [&cpu.device(owner.device)?.memory];
    let budgets = if kind.is_host() { &[][..] } else { &on_device };
    memory::allocate(len as u64, kind, owner, budgets)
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
fn free(cpu: &mut Cpu, allocation: &Allocation) -> Result {
    cpu.captures.check_unsafe_call()?;
    valid(allocation.let_go())?;
    let context = allocation.owner.context;
    context.inspect(|&context| cpu.drain(context));
    memory::free(allocation);
    context.map_or(Ok(()), |context| cpu.report_fault(context))
}

pub fn cuMemGetInfo_v2(
    cpu: &mut Cpu,
    free: Option<&mut usize>,
    total: Option<&mut usize>,
) -> Result {
    let device = current_owner(cpu)?.device;
    let memory = &cpu.device(device)?.memory;
    optionally(free, (memory.limit - memory.used()) as usize);
    optionally(total, memory.limit as usize);
    Ok(())
}

pub fn cuMemAlloc_v2(cpu: &mut Cpu, address: &mut CUdeviceptr, len: usize) -> Result {
    *address = allocate(cpu, len, Kind::Device)?;
    Ok(())
}

pub fn cuMemAllocPitch_v2(
    cpu: &mut Cpu,
    address: &mut CUdeviceptr,
    pitch: &mut usize,
    width: usize,
    height: usize,
    element_size: u32,
) -> Result {
    valid([4, 8, 16].contains(&element_size) && width <= MAX_PITCH)?;
    *pitch = width.next_multiple_of(PITCH_ALIGNMENT);
    cuMemAlloc_v2(cpu, address, pitch.saturating_mul(height))
}

pub fn cuMemAllocManaged(
    cpu: &mut Cpu,
    address: &mut CUdeviceptr,
    len: usize,
    flags: u32,
) -> Result {
    valid([ATTACH_GLOBAL, ATTACH_HOST].contains(&flags))?;
    *address = allocate(cpu, len, Kind::Managed)?;
    Ok(())
}

pub fn cuMemFree_v2(cpu: &mut Cpu, address: CUdeviceptr) -> Result {
    cpu.usable()?;
    if address == 0 {
        return Ok(());
    }
    let freeable = |kind: &Kind| {
        matches!(
            kind,
            Kind::Device | Kind::Managed | Kind::Pooled(_) | Kind::Graph { .. }
        )
    };
    free(cpu, &*starting_at(address, freeable)?)
}

pub fn cuMemAllocHost_v2(cpu: &mut Cpu, pointer: &mut *mut c_void, len: usize) -> Result {
    cuMemHostAlloc(cpu, pointer, len, 0)
}

pub fn cuMemHostAlloc(cpu: &mut Cpu, pointer: &mut *mut c_void, len: usize, flags: u32) -> Result {
    cpu.current()?;
    valid(flags <= 7)?;
    let address = if len == 0 {
        0
    } else {
        allocate(cpu, len, Kind::Pinned { flags })?
    };
    *pointer = address as *mut c_void;
    Ok(())
}

pub fn cuMemFreeHost(cpu: &mut Cpu, pointer: *mut c_void) -> Result {
    cpu.usable()?;
    if pointer.is_null() {
        return Ok(());
    }
    free(
        cpu,
        &*starting_at(pointer as u64, |kind| matches!(kind, Kind::Pinned { .. }))?,
    )
}

pub fn cuMemHostRegister_v2(cpu: &mut Cpu, pointer: *mut c_void, len: usize, flags: u32) -> Result {
    let owner = current_owner(cpu)?;
    valid(flags <= 15)?;
    if flags > 3 {
        return Err(cpu.unsupported("read-only or I/O memory"));
    }
    memory::register(pointer as u64, len as u64, flags, owner)
}
pub use cuMemHostRegister_v2 as cuMemHostRegister;

pub fn cuMemHostUnregister(cpu: &mut Cpu, pointer: *mut c_void) -> Result {
    cpu.usable()?;
    let registered = starting_at(pointer as u64, |kind| {
        matches!(kind, Kind::Registered { .. })
    });
    free(
        cpu,
        &*registered.or(Err(Status::HOST_MEMORY_NOT_REGISTERED))?,
    )
}

fn host_flags(cpu: &mut Cpu, pointer: *mut c_void) -> Result<u32> {
    cpu.current()?;
    match memory::find(pointer as u64)
        .ok_or(Status::INVALID_VALUE)?
        .kind
    {
        // With unified addressing, all of it is mapped.
        Kind::Pinned { flags } | Kind::Registered { flags } => Ok(flags | HOST_DEVICE_MAP),
        _ => Err(Status::INVALID_VALUE),
    }
}

pub fn cuMemHostGetFlags(cpu: &mut Cpu, flags: &mut u32, pointer: *mut c_void) -> Result {
    *flags = host_flags(cpu, pointer)?;
    Ok(())
}

pub fn cuMemHostGetDevicePointer_v2(
    cpu: &mut Cpu,
    address: &mut CUdeviceptr,
    pointer: *mut c_void,
    flags: u32,
) -> Result {
    valid(flags == 0)?;
    host_flags(cpu, pointer)?;
    *address = pointer as u64;
    Ok(())
}

// Managed memory never moves here, so advice, prefetching and attachment are only checked.

fn managed_range(cpu: &mut Cpu, address: u64, len: usize) -> Result<Arc<Allocation>> {
    cpu.usable()?;
    let holds =
        |found: &Arc<Allocation>| found.kind.is_managed() && len as u64 <= found.end() - address;
    memory::find(address)
        .filter(holds)
        .ok_or(Status::INVALID_VALUE)
}

fn check_location(cpu: &mut Cpu, location: CUmemLocation) -> Result {
    match location.kind {
        location_type::DEVICE => cpu.device(location.id).map(drop),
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
    cpu: &mut Cpu,
    address: CUdeviceptr,
    len: usize,
    advice: u32,
    device: CUdevice,
) -> Result {
    cuMemAdvise_v2(cpu, address, len, advice, location_of(device))
}

pub fn cuMemAdvise_v2(
    cpu: &mut Cpu,
    address: CUdeviceptr,
    len: usize,
    advice: u32,
    location: CUmemLocation,
) -> Result {
    managed_range(cpu, address, len)?;
    match advice {
        // Setting and unsetting "read mostly", and unsetting the preferred location.
        1 | 2 | 4 => Ok(()),
        3 | 5 | 6 => check_location(cpu, location),
        _ => Err(Status::INVALID_VALUE),
    }
}

pub fn cuMemPrefetchAsync(
    cpu: &mut Cpu,
    address: CUdeviceptr,
    len: usize,
    device: CUdevice,
    stream: CUstream,
) -> Result {
    cuMemPrefetchAsync_v2(cpu, address, len, location_of(device), 0, stream)
}

pub fn cuMemPrefetchAsync_v2(
    cpu: &mut Cpu,
    address: CUdeviceptr,
    len: usize,
    location: CUmemLocation,
    flags: u32,
    stream: CUstream,
) -> Result {
    cpu.stream(stream)?;
    valid(flags == 0)?;
    managed_range(cpu, address, len)?;
    check_location(cpu, location)
}

pub fn cuStreamAttachMemAsync(
    cpu: &mut Cpu,
    stream: CUstream,
    address: CUdeviceptr,
    len: usize,
    flags: u32,
) -> Result {
    let stream = cpu.stream(stream)?;
    let allocation = managed_range(cpu, address, len)?;
    valid(allocation.start == address && [0, allocation.len].contains(&(len as u64)))?;
    valid(
        [ATTACH_GLOBAL, ATTACH_HOST].contains(&flags)
            || flags == ATTACH_SINGLE && !stream.is_legacy(),
    )
}

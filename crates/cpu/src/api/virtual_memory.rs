//! Reserving addresses, creating physical memory, and mapping one to the other.

use std::sync::Arc;

use super::pool::{device_for, grant, granted, properties_on};
use super::prelude::*;
use crate::memory::{self, GRANULARITY, Kind};

pub fn cuMemGetAllocationGranularity(
    cpu: &mut Cpu,
    granularity: &mut usize,
    properties: Untyped,
    option: u32,
) -> Result {
    device_for(cpu, properties.read()?)?;
    *granularity = GRANULARITY as usize;
    valid(option <= 1)
}

/// The address that the program would like is only a hint, and we never take it.
pub fn cuMemAddressReserve(
    cpu: &mut Cpu,
    start: &mut CUdeviceptr,
    len: usize,
    align: usize,
    _hint: CUdeviceptr,
    flags: u64,
) -> Result {
    cpu.usable()?;
    valid(flags == 0)?;
    *start = cpu.virtual_memory.reserve(len as u64, align as u64)?;
    Ok(())
}

pub fn cuMemAddressFree(cpu: &mut Cpu, start: CUdeviceptr, len: usize) -> Result {
    cpu.virtual_memory.unreserve(start, len as u64)
}

pub fn cuMemCreate(
    cpu: &mut Cpu,
    handle: &mut u64,
    len: usize,
    properties: Untyped,
    flags: u64,
) -> Result {
    valid(flags == 0)?;
    let device = device_for(cpu, properties.read()?)?;
    let budget = Arc::clone(&cpu.device(device)?.memory);
    *handle = cpu.virtual_memory.create(len as u64, device, &budget)?;
    Ok(())
}

pub fn cuMemRelease(cpu: &mut Cpu, handle: u64) -> Result {
    cpu.virtual_memory.release(handle)
}

pub fn cuMemRetainAllocationHandle(
    cpu: &mut Cpu,
    handle: &mut u64,
    address: *mut c_void,
) -> Result {
    let Kind::Mapped { physical, .. } = &memory::find(address as u64)
        .ok_or(Status::INVALID_VALUE)?
        .kind
    else {
        return Err(Status::INVALID_VALUE);
    };
    *handle = cpu.virtual_memory.retain(physical);
    Ok(())
}

pub fn cuMemGetAllocationPropertiesFromHandle(cpu: &mut Cpu, out: Untyped, handle: u64) -> Result {
    let memory = properties_on(cpu.virtual_memory.physical(handle)?.device);
    out.write(CUmemAllocationProp {
        memory,
        flags: [0; 8],
    })
}

pub fn cuMemMap(
    cpu: &mut Cpu,
    start: CUdeviceptr,
    len: usize,
    offset: usize,
    handle: u64,
    flags: u64,
) -> Result {
    valid(offset == 0 && flags == 0)?;
    cpu.virtual_memory.map(start, len as u64, handle)
}

pub fn cuMemUnmap(cpu: &mut Cpu, start: CUdeviceptr, len: usize) -> Result {
    cpu.virtual_memory.unmap(start, len as u64)
}

pub fn cuMemSetAccess(
    cpu: &mut Cpu,
    start: CUdeviceptr,
    len: usize,
    descriptions: Untyped,
    count: usize,
) -> Result {
    for mapping in cpu.virtual_memory.mappings(start, len as u64)? {
        if let Kind::Mapped { access, .. } = &mapping.kind {
            grant(cpu, access, descriptions.array()?.first(count)?)?;
        }
    }
    Ok(())
}

pub fn cuMemGetAccess(
    cpu: &mut Cpu,
    flags: &mut u64,
    location: &CUmemLocation,
    address: CUdeviceptr,
) -> Result {
    let Kind::Mapped { access, .. } = &memory::find(address).ok_or(Status::INVALID_VALUE)?.kind
    else {
        return Err(Status::INVALID_VALUE);
    };
    *flags = granted(cpu, access, *location)?.into();
    Ok(())
}

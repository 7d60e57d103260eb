//! Devices, their properties and their primary contexts; versions and the driver's entry points.

use super::prelude::*;
use crate::cudart::runtime::aside;
use crate::cudart::{Version, errors, table};

/// Every context of the runtime has this flag.
const MAP_HOST: u32 = 8;

forward! { layer:
    cudaDriverGetVersion(out) => cuDriverGetVersion;
}

forward! { started:
    cudaGetDeviceCount(out) => cuDeviceGetCount;
    cudaDeviceGetAttribute(out, attribute, device) => cuDeviceGetAttribute;
    cudaDeviceGetByPCIBusId(out, id) => cuDeviceGetByPCIBusId;
    cudaDeviceGetPCIBusId(out, length, device) => cuDeviceGetPCIBusId;
    cudaDeviceGetP2PAttribute(out, attribute, from, to) => cuDeviceGetP2PAttribute;
    cudaDeviceCanAccessPeer(out, device, peer) => cuDeviceCanAccessPeer;
}

forward! { in_context:
    cudaDeviceSynchronize() => cuCtxSynchronize;
    cudaDeviceSetLimit(limit, value) => cuCtxSetLimit;
    cudaDeviceGetLimit(out, limit) => cuCtxGetLimit;
    cudaDeviceGetCacheConfig(out) => cuCtxGetCacheConfig;
    cudaDeviceSetCacheConfig(config) => cuCtxSetCacheConfig;
    cudaDeviceGetSharedMemConfig(out) => cuCtxGetSharedMemConfig;
    cudaDeviceSetSharedMemConfig(config) => cuCtxSetSharedMemConfig;
    cudaDeviceGetStreamPriorityRange(least, greatest) => cuCtxGetStreamPriorityRange;
    cudaProfilerStart() => cuProfilerStart;
    cudaProfilerStop() => cuProfilerStop;
}

pub use {
    cudaDeviceGetCacheConfig as cudaThreadGetCacheConfig, cudaDeviceGetLimit as cudaThreadGetLimit,
    cudaDeviceReset as cudaThreadExit, cudaDeviceSetCacheConfig as cudaThreadSetCacheConfig,
    cudaDeviceSetLimit as cudaThreadSetLimit, cudaDeviceSynchronize as cudaThreadSynchronize,
};

pub fn cudaGetDevice(rt: &Runtime, out: Ptr) -> Result {
    out.write(rt.device()?)
}

pub fn cudaSetDevice(rt: &Runtime, device: i32) -> Result {
    let before = rt.device()?;
    rt.select(device)?;
    if device != before {
        errors::forget_fault();
    }
    Ok(())
}

pub fn cudaInitDevice(rt: &Runtime, device: i32, device_flags: u32, flags: u32) -> Result {
    const HAS_DEVICE_FLAGS: u32 = 1;
    valid(flags <= HAS_DEVICE_FLAGS)?;
    if flags == HAS_DEVICE_FLAGS {
        call!(
            rt.started()?,
            cuDevicePrimaryCtxSetFlags_v2(device, device_flags)
        )?;
    }
    rt.primary(device).map(drop)
}

/// Every device works, so a thread that has none yet gets the first.
pub fn cudaSetValidDevices(rt: &Runtime, devices: Ptr, count: i32) -> Result {
    let (backend, mut first) = (rt.backend()?, None);
    for index in 0..usize::try_from(count).or(Err(Error::INVALID_VALUE))? {
        let ordinal: i32 = devices.field(4 * index).read()?;
        first = first.or(Some(ask!(backend, |out: CUdevice| cuDeviceGet(
            out, ordinal
        ))?));
    }
    let first = first.filter(|_| backend.current_device().is_none());
    first.map_or(Ok(()), |device| rt.select(device))
}

/// The devices are all alike.
pub fn cudaChooseDevice(rt: &Runtime, out: Ptr, wishes: Ptr) -> Result {
    rt.started()?;
    valid(!wishes.is_null()).and_then(|()| out.write(0_i32))
}

pub fn cudaSetDeviceFlags(rt: &Runtime, flags: u32) -> Result {
    call!(
        rt.started()?,
        cuDevicePrimaryCtxSetFlags_v2(rt.device()?, flags & !MAP_HOST)
    )
}

pub fn cudaGetDeviceFlags(rt: &Runtime, out: Ptr) -> Result {
    let (layer, device, mut is_active) = (rt.started()?, rt.device()?, 0_i32);
    let flags = ask!(layer, |out: u32| cuDevicePrimaryCtxGetState(
        device,
        out,
        &raw mut is_active
    ))?;
    out.write(flags | MAP_HOST)
}

pub fn cudaDeviceReset(rt: &Runtime) -> Result {
    call!(rt.started()?, cuDevicePrimaryCtxReset_v2(rt.device()?))?;
    errors::forget_fault();
    Ok(())
}

pub fn cudaDeviceEnablePeerAccess(rt: &Runtime, peer: i32, flags: u32) -> Result {
    call!(
        rt.in_context()?,
        cuCtxEnablePeerAccess(aside(|| rt.primary(peer))?, flags)
    )
}

pub fn cudaDeviceDisablePeerAccess(rt: &Runtime, peer: i32) -> Result {
    call!(
        rt.in_context()?,
        cuCtxDisablePeerAccess(aside(|| rt.primary(peer))?)
    )
}

fn properties(rt: &Runtime, version: Version, out: Ptr, device: CUdevice) -> Result {
    // The offsets of the fields that are no attributes, after the name.
    const UUID: usize = 256;
    const MEMORY: usize = 288;
    let (backend, (size, numbers)) = (rt.backend()?, table::PROPERTIES[version as usize]);
    valid(!out.is_null())?;
    let name = ask!(rt.started()?, |out: [u8; UUID]| cuDeviceGetName(
        out,
        UUID as i32,
        device
    ))?;
    (0..size).try_for_each(|offset| out.field(offset).write(0_u8))?;
    out.write(name)?;
    call!(backend, cuDeviceGetUuid_v2(out.field(UUID), device))?;
    call!(backend, cuDeviceTotalMem_v2(out.field(MEMORY), device))?;
    for &(offset, size, attribute) in numbers {
        let value = ask!(backend, |out: i32| cuDeviceGetAttribute(
            out, attribute, device
        ));
        match (size, value.unwrap_or(0)) {
            (4, value) => out.field(offset).write(value)?,
            (_, value) => out.field(offset).write(value as usize)?,
        }
    }
    Ok(())
}

pub fn cudaGetDeviceProperties(rt: &Runtime, out: Ptr, device: i32) -> Result {
    properties(rt, Version::Thirteen, out, device)
}

pub fn cudaGetDeviceProperties_v2(rt: &Runtime, out: Ptr, device: i32) -> Result {
    properties(rt, Version::Twelve, out, device)
}

pub fn cudaRuntimeGetVersion(_: &Runtime, out: Ptr) -> Result {
    out.write(Version::Thirteen.number())
}

pub fn cudaRuntimeGetVersion_12(_: &Runtime, out: Ptr) -> Result {
    out.write(Version::Twelve.number())
}

pub fn cudaGetDriverEntryPointByVersion(
    rt: &Runtime,
    name: Ptr,
    out: Ptr,
    version: u32,
    flags: u64,
    found: Ptr,
) -> Result {
    const PER_THREAD: u64 = 2;
    let flags = match (flags, rt.stream) {
        (0, DefaultStream::PerThread) => PER_THREAD,
        _ => flags,
    };
    call!(
        rt.started()?,
        cuGetProcAddress_v2(name, out, version, flags, found)
    )
}

pub fn cudaGetDriverEntryPoint(
    rt: &Runtime,
    name: Ptr,
    out: Ptr,
    flags: u64,
    found: Ptr,
) -> Result {
    cudaGetDriverEntryPointByVersion(
        rt,
        name,
        out,
        Version::Thirteen.number() as u32,
        flags,
        found,
    )
}

pub fn cudaGetDriverEntryPoint_12(
    rt: &Runtime,
    name: Ptr,
    out: Ptr,
    flags: u64,
    found: Ptr,
) -> Result {
    cudaGetDriverEntryPointByVersion(rt, name, out, Version::Twelve.number() as u32, flags, found)
}

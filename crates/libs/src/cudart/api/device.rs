//! Devices, their properties and their primary contexts.

use super::prelude::*;
use crate::cudart::runtime::{aside, prefer};
use crate::cudart::{Version, errors, table};

/// Every context of the runtime has this flag.
const MAP_HOST: u32 = 8;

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
        set_flags(rt, device, device_flags)?;
    }
    rt.primary(device).map(drop)
}

/// Every device works, so a thread that has none yet gets the first of the list.
pub fn cudaSetValidDevices(rt: &Runtime, devices: Ptr, count: i32) -> Result {
    let (backend, mut first) = (rt.backend()?, None);
    valid((0..=backend.devices()?).contains(&count))?;
    for index in 0..count as usize {
        let ordinal: i32 = devices.field(4 * index).read()?;
        let device = ask!(backend, |out: CUdevice| cuDeviceGet(out, ordinal))?;
        first.get_or_insert(device);
    }
    prefer(first.unwrap_or(0));
    Ok(())
}

/// The devices are all alike.
pub fn cudaChooseDevice(rt: &Runtime, out: Ptr, wishes: Ptr) -> Result {
    rt.started()?;
    valid(!wishes.is_null()).and_then(|()| out.write(0_i32))
}

fn set_flags(rt: &Runtime, device: CUdevice, flags: u32) -> Result {
    let flags = flags & !MAP_HOST;
    call!(rt.started()?, cuDevicePrimaryCtxSetFlags_v2(device, flags))
}

pub fn cudaSetDeviceFlags(rt: &Runtime, flags: u32) -> Result {
    set_flags(rt, rt.device()?, flags)?;
    rt.in_context().map(drop)
}

pub fn cudaGetDeviceFlags(rt: &Runtime, out: Ptr) -> Result {
    if rt.is_in_created_context()? {
        return call!(rt.layer()?, cuCtxGetFlags(out));
    }
    let (layer, device, mut is_active) = (rt.layer()?, rt.device()?, 0_i32);
    let flags = ask!(layer, |out: u32| cuDevicePrimaryCtxGetState(
        device,
        out,
        &raw mut is_active
    ))?;
    out.write(flags | MAP_HOST)
}

/// In a created context, this ends only what the runtime itself keeps there, and ours keeps nothing.
pub fn cudaDeviceReset(rt: &Runtime) -> Result {
    if !rt.is_in_created_context()? {
        call!(rt.layer()?, cuDevicePrimaryCtxReset_v2(rt.device()?))?;
        errors::forget_fault();
    }
    Ok(())
}

/// The processor's caches have no persisting lines.
pub fn cudaCtxResetPersistingL2Cache(rt: &Runtime) -> Result {
    rt.do_nothing()
}

/// The primary context of a device that the thread's own is to reach.
fn peer_context(rt: &Runtime, peer: CUdevice) -> Result<CUcontext> {
    if rt.is_in_created_context()? {
        let why = "the thread's context is no primary one, so only the driver can give it peers";
        return Err(rt.refuse(Error::INCOMPATIBLE_CONTEXT, why));
    } else if peer == rt.device()? {
        let why = format!("device {peer} is the current one, and cannot be its own peer");
        return Err(rt.refuse(Error::INVALID_DEVICE, why));
    }
    aside(|| rt.primary(peer))
}

pub fn cudaDeviceEnablePeerAccess(rt: &Runtime, peer: i32, flags: u32) -> Result {
    let (layer, peer) = (rt.in_context()?, peer_context(rt, peer)?);
    call!(layer, cuCtxEnablePeerAccess(peer, flags))
}

pub fn cudaDeviceDisablePeerAccess(rt: &Runtime, peer: i32) -> Result {
    let (layer, peer) = (rt.in_context()?, peer_context(rt, peer)?);
    call!(layer, cuCtxDisablePeerAccess(peer))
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

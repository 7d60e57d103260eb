//! Allocations and pools, and questions about an address.

use super::prelude::*;
use crate::cudart::registry;

forward! { in_context:
    cudaMallocManaged(out, size, flags) => cuMemAllocManaged;
    cudaMallocAsync(out, size, stream) => cuMemAllocAsync;
    cudaMallocFromPoolAsync(out, size, pool, stream) => cuMemAllocFromPoolAsync;
    cudaHostRegister(address, size, flags) => cuMemHostRegister_v2;
    cudaHostUnregister(address) => cuMemHostUnregister;
    cudaHostGetDevicePointer(out, address, flags) => cuMemHostGetDevicePointer_v2;
    cudaHostGetFlags(out, address) => cuMemHostGetFlags;
    cudaMemAdvise(address, size, advice, location) => cuMemAdvise_v2;
    cudaMemAdvise_12(address, size, advice, device) => cuMemAdvise;
    cudaMemPrefetchAsync(address, size, location, flags, stream) => cuMemPrefetchAsync_v2;
    cudaMemPrefetchAsync_12(address, size, device, stream) => cuMemPrefetchAsync;
}

forward! { started:
    cudaDeviceGetDefaultMemPool(out, device) => cuDeviceGetDefaultMemPool;
    cudaDeviceGetMemPool(out, device) => cuDeviceGetMemPool;
    cudaDeviceSetMemPool(device, pool) => cuDeviceSetMemPool;
    cudaMemGetDefaultMemPool(out, location, kind) => cuMemGetDefaultMemPool;
    cudaMemGetMemPool(out, location, kind) => cuMemGetMemPool;
    cudaMemSetMemPool(location, kind, pool) => cuMemSetMemPool;
    cudaMemPoolCreate(out, properties) => cuMemPoolCreate;
    cudaMemPoolDestroy(pool) => cuMemPoolDestroy;
    cudaMemPoolTrimTo(pool, size) => cuMemPoolTrimTo;
    cudaMemPoolGetAttribute(pool, attribute, out) => cuMemPoolGetAttribute;
    cudaMemPoolSetAttribute(pool, attribute, value) => cuMemPoolSetAttribute;
    cudaMemPoolGetAccess(out, pool, location) => cuMemPoolGetAccess;
    cudaMemPoolSetAccess(pool, list, count) => cuMemPoolSetAccess;
}

pub use {cudaMemAdvise as cudaMemAdvise_v2, cudaMemPrefetchAsync as cudaMemPrefetchAsync_v2};

// Unlike the driver, the runtime gives null for no bytes, and takes null back.

pub fn cudaMalloc(rt: &Runtime, out: Ptr, size: usize) -> Result {
    match size {
        0 => rt.do_nothing().and_then(|()| out.write(Ptr::NULL)),
        _ => call!(rt.in_context()?, cuMemAlloc_v2(out, size)),
    }
}

pub fn cudaHostAlloc(rt: &Runtime, out: Ptr, size: usize, flags: u32) -> Result {
    match size {
        0 => cudaMalloc(rt, out, 0),
        _ => call!(rt.in_context()?, cuMemHostAlloc(out, size, flags)),
    }
}

pub fn cudaMallocHost(rt: &Runtime, out: Ptr, size: usize) -> Result {
    cudaHostAlloc(rt, out, size, 0)
}

pub fn cudaMallocPitch(rt: &Runtime, out: Ptr, pitch: Ptr, width: usize, height: usize) -> Result {
    match width.min(height) {
        0 => cudaMalloc(rt, out, 0).and_then(|()| pitch.write(0_usize)),
        _ => call!(
            rt.in_context()?,
            cuMemAllocPitch_v2(out, pitch, width, height, 16)
        ),
    }
}

pub fn cudaMalloc3D(rt: &Runtime, out: Ptr, Extent([width, height, depth]): Extent) -> Result {
    out.write(Pitched {
        width,
        height,
        ..Pitched::default()
    })?;
    let pitch = out.field(std::mem::offset_of!(Pitched, pitch));
    cudaMallocPitch(rt, out, pitch, width, height.saturating_mul(depth))
}

/// Defines functions that free their first argument, unless that is null.
macro_rules! frees {
    ($($name:ident($($more:ident)?) => $function:ident;)*) => {$(
        pub fn $name(rt: &Runtime, object: Ptr $(, $more: Ptr)?) -> Result {
            match object {
                Ptr::NULL => rt.do_nothing(),
                _ => call!(rt.in_context()?, $function(object $(, $more)?)),
            }
        }
    )*};
}

frees! {
    cudaFree() => cuMemFree_v2;
    cudaFreeAsync(stream) => cuMemFreeAsync;
    cudaFreeHost() => cuMemFreeHost;
    cudaFreeArray() => cuArrayDestroy;
    cudaFreeMipmappedArray() => cuMipmappedArrayDestroy;
}

pub fn cudaMemGetInfo(rt: &Runtime, free: Ptr, total: Ptr) -> Result {
    let mut size = 0_usize;
    let left = ask!(rt.in_context()?, |out: usize| cuMemGetInfo_v2(
        out,
        &raw mut size
    ))?;
    free.write_if_wanted(left);
    total.write_if_wanted(size);
    Ok(())
}

pub fn cudaGetSymbolAddress(rt: &Runtime, out: Ptr, symbol: Ptr) -> Result {
    out.write(registry::variable(rt, symbol)?.address)
}

pub fn cudaGetSymbolSize(rt: &Runtime, out: Ptr, symbol: Ptr) -> Result {
    out.write(registry::variable(rt, symbol)?.size)
}

/// Whether the current device can use memory that is on a device.
fn is_in_reach(rt: &Runtime, address: Ptr) -> Result<bool> {
    const ACCESS_FLAGS: u32 = 16;
    rt.in_context()?;
    let access = ask!(rt.backend()?, |out: u32| cuPointerGetAttribute(
        out,
        ACCESS_FLAGS,
        address
    ));
    Ok(access != Ok(0))
}

pub fn cudaPointerGetAttributes_12(rt: &Runtime, out: Ptr, address: Ptr) -> Result {
    /// The driver's attributes: the memory type, whether it is managed, the device, and the two pointers.
    const ASKED: [u32; 5] = [2, 8, 9, 3, 4];
    const UNREGISTERED: u32 = 0;
    const MANAGED: u32 = 3;
    let mut answers = [0_usize; ASKED.len()];
    let mut places = answers.each_mut().map(std::ptr::from_mut);
    let (layer, count) = (rt.started()?, ASKED.len() as u32);
    call!(
        layer,
        cuPointerGetAttributes(count, ASKED.as_ptr(), places.as_mut_ptr(), address)
    )?;
    let [memory_type, is_managed, device, on_device, on_host] = answers;
    let mut found = PointerAttributes {
        memory_type: memory_type as u32,
        device: device as i32,
        on_device: Ptr(on_device),
        on_host: Ptr(on_host),
    };
    match found.memory_type {
        _ if is_managed != 0 => found.memory_type = MANAGED,
        UNREGISTERED => found.on_host = address,
        memory_type::DEVICE if !is_in_reach(rt, address)? => found.on_device = Ptr::NULL,
        _ => {}
    }
    out.write(found)
}

/// CUDA 13's struct goes on with a locality domain, where -1 is none, and reserved words.
pub fn cudaPointerGetAttributes(rt: &Runtime, out: Ptr, address: Ptr) -> Result {
    cudaPointerGetAttributes_12(rt, out, address)?;
    let rest = out.field(size_of::<PointerAttributes>());
    rest.write([0_u64; 8]).and_then(|()| rest.write(-1_i32))
}

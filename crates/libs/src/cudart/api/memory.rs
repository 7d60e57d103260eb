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
    match (rt.in_context()?, size) {
        (_, 0) => out.write(Ptr::NULL),
        (layer, _) => call!(layer, cuMemAlloc_v2(out, size)),
    }
}

pub fn cudaHostAlloc(rt: &Runtime, out: Ptr, size: usize, flags: u32) -> Result {
    match (rt.in_context()?, size) {
        (_, 0) => out.write(Ptr::NULL),
        (layer, _) => call!(layer, cuMemHostAlloc(out, size, flags)),
    }
}

pub fn cudaMallocHost(rt: &Runtime, out: Ptr, size: usize) -> Result {
    cudaHostAlloc(rt, out, size, 0)
}

pub fn cudaMallocPitch(rt: &Runtime, out: Ptr, pitch: Ptr, width: usize, height: usize) -> Result {
    match (rt.in_context()?, width.min(height)) {
        (_, 0) => out.write(Ptr::NULL).and(pitch.write(0_usize)),
        (layer, _) => call!(layer, cuMemAllocPitch_v2(out, pitch, width, height, 16)),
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

pub fn cudaFree(rt: &Runtime, address: Ptr) -> Result {
    match (rt.in_context()?, address) {
        (_, Ptr::NULL) => Ok(()),
        (layer, _) => call!(layer, cuMemFree_v2(address)),
    }
}

pub fn cudaFreeAsync(rt: &Runtime, address: Ptr, stream: Ptr) -> Result {
    match (rt.in_context()?, address) {
        (_, Ptr::NULL) => Ok(()),
        (layer, _) => call!(layer, cuMemFreeAsync(address, stream)),
    }
}

pub fn cudaFreeHost(rt: &Runtime, address: Ptr) -> Result {
    match (rt.in_context()?, address) {
        (_, Ptr::NULL) => Ok(()),
        (layer, _) => call!(layer, cuMemFreeHost(address)),
    }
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

pub fn cudaPointerGetAttributes(rt: &Runtime, out: Ptr, address: Ptr) -> Result {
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
    let memory_type = if is_managed == 0 {
        memory_type as u32
    } else {
        MANAGED
    };
    out.write(PointerAttributes {
        memory_type,
        device: device as i32,
        on_device: Ptr(on_device),
        on_host: if memory_type == UNREGISTERED {
            address
        } else {
            Ptr(on_host)
        },
    })
}

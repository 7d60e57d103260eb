//! Kernels, their attributes and occupancy, and libraries.

use super::prelude::*;
use crate::cudart::registry;
use crate::cudart::runtime::aside;

forward! { started:
    cudaLibraryLoadData(out, image, options, values, count, own_options, own_values, own_count) => cuLibraryLoadData;
    cudaLibraryLoadFromFile(out, path, options, values, count, own_options, own_values, own_count) => cuLibraryLoadFromFile;
    cudaLibraryUnload(library) => cuLibraryUnload;
    cudaLibraryGetKernel(out, library, name) => cuLibraryGetKernel;
    cudaLibraryGetKernelCount(out, library) => cuLibraryGetKernelCount;
    cudaLibraryEnumerateKernels(out, count, library) => cuLibraryEnumerateKernels;
    cudaKernelSetAttributeForDevice(kernel, attribute, value, device) => cuKernelSetAttribute(attribute, value, kernel, device);
}

forward! { in_context:
    cudaLibraryGetGlobal(out, size, library, name) => cuLibraryGetGlobal;
    cudaLibraryGetManaged(out, size, library, name) => cuLibraryGetManaged;
}

/// What the driver can launch for a kernel argument, which is a function of the host that nvcc has
/// registered, or a handle of the driver's already.
pub(super) fn launchable(rt: &Runtime, given: Ptr) -> Result<Ptr> {
    if let Some(kernel) = registry::kernel(rt, given)? {
        return Ok(Ptr(kernel.0));
    }
    let backend = rt.backend()?;
    match ask!(backend, |out: Ptr| cuKernelGetName(out, given))
        .or(ask!(backend, |out: Ptr| cuFuncGetName(out, given)))
    {
        Err(Error(code))
            if [Status::INVALID_HANDLE, Status::INVALID_VALUE].contains(&Status(code)) =>
        {
            let why = format!(
                "{:#x} is no `__global__` function, and no kernel of a library",
                given.0
            );
            Err(rt.refuse(Error::INVALID_DEVICE_FUNCTION, why))
        }
        _ => Ok(given),
    }
}

/// The same, as the function of the current context.
pub(super) fn function(rt: &Runtime, given: Ptr) -> Result<CUfunction> {
    let (layer, kernel) = (rt.in_context()?, launchable(rt, given)?);
    match ask!(rt.backend()?, |out: Ptr| cuKernelGetName(out, kernel)) {
        Ok(_) => aside(|| ask!(layer, |out: CUfunction| cuKernelGetFunction(out, kernel))),
        Err(_) => Ok(CUfunction(kernel.0)),
    }
}

/// What the program knows a function as.
pub(super) fn known_as(rt: &Runtime, function: CUfunction) -> Result<CUfunction> {
    let backend = rt.backend()?;
    let is_it = |kernel: CUkernel| {
        kernel.0 == function.0
            || ask!(backend, |out: CUfunction| cuKernelGetFunction(out, kernel)) == Ok(function)
    };
    let found = registry::used_kernels().into_iter().find(|it| is_it(it.0));
    Ok(found.map_or(function, |(_, host)| CUfunction(host.0)))
}

pub fn cudaGetKernel(rt: &Runtime, out: Ptr, host: Ptr) -> Result {
    out.write(registry::kernel(rt, host)?.ok_or(Error::INVALID_DEVICE_FUNCTION)?)
}

pub fn cudaGetFuncBySymbol(rt: &Runtime, out: Ptr, host: Ptr) -> Result {
    out.write(function(rt, host)?)
}

pub fn cudaFuncGetAttributes(rt: &Runtime, out: Ptr, kernel: Ptr) -> Result {
    let (function, backend) = (function(rt, kernel)?, rt.backend()?);
    let get = |attribute: u32| {
        ask!(backend, |out: i32| cuFuncGetAttribute(
            out, attribute, function
        ))
    };
    get(0)?;
    // The driver's attributes, in the order of the fields.
    out.write(KernelAttributes {
        sizes: [1, 2, 3].map(|it| get(it).unwrap_or(0) as usize),
        numbers: [0, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 15, 14].map(|it| get(it).unwrap_or(0)),
        reserved: [0; 16],
    })
}

/// Defines functions that pass their arguments on. A `;` marks the kernel, which becomes the driver's function.
macro_rules! of_kernel {
    ($($name:ident($($before:ident),*; $($after:ident),*) => $function:ident;)*) => {$(
        pub fn $name(rt: &Runtime, $($before: impl Copy,)* kernel: Ptr, $($after: impl Copy),*) -> Result {
            call!(rt.layer()?, $function($($before,)* function(rt, kernel)? $(, $after)*))
        }
    )*};
}

of_kernel! {
    cudaFuncSetAttribute(; attribute, value) => cuFuncSetAttribute;
    cudaFuncSetCacheConfig(; config) => cuFuncSetCacheConfig;
    cudaFuncSetSharedMemConfig(; config) => cuFuncSetSharedMemConfig;
    cudaFuncGetName(out;) => cuFuncGetName;
    cudaFuncGetParamCount(; out) => cuFuncGetParamCount;
    cudaFuncGetParamInfo(; index, offset, size) => cuFuncGetParamInfo;
    cudaOccupancyAvailableDynamicSMemPerBlock(out; blocks, threads) => cuOccupancyAvailableDynamicSMemPerBlock;
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(out; threads, shared) => cuOccupancyMaxActiveBlocksPerMultiprocessor;
    cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(out; threads, shared, flags) => cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags;
}

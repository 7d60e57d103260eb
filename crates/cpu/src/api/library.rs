//! Libraries and their kernels, which belong to no context.

use std::ffi::CStr;

use ocannl_debug_sys::image::Image;

use super::function::{attribute, check_cache_config, parameter, tune};
use super::module::{cuModuleGetGlobal_v2, read_file};
use super::prelude::*;
use crate::jit::{self, Log};
use crate::memory;
use crate::module::{find_kernel, find_variable};

/// A library's own options are hints about keeping the image.
pub fn cuLibraryLoadData(
    driver: &mut Driver,
    library: &mut CUlibrary,
    image: Image,
    options: Array<u32>,
    values: Untyped,
    count: u32,
    _library_options: Array<u32>,
    _library_values: Untyped,
    _library_count: u32,
) -> Result {
    driver.usable()?;
    let ptx = driver.compiling(&Log::new(count, &options, values)?, || jit::compile(image))?;
    *library = driver.load_library(ptx);
    Ok(())
}

pub fn cuLibraryLoadFromFile(
    driver: &mut Driver,
    library: &mut CUlibrary,
    path: &CStr,
    options: Array<u32>,
    values: Untyped,
    count: u32,
    library_options: Array<u32>,
    library_values: Untyped,
    library_count: u32,
) -> Result {
    let bytes = read_file(path)?;
    let image = Image::from_bytes(&bytes);
    cuLibraryLoadData(
        driver,
        library,
        image,
        options,
        values,
        count,
        library_options,
        library_values,
        library_count,
    )
}

pub fn cuLibraryUnload(driver: &mut Driver, handle: CUlibrary) -> Result {
    let contexts: Vec<_> = driver.library(handle)?.modules.keys().copied().collect();
    for context in contexts {
        driver.drain(context);
        driver.flush_output(context);
    }
    let library = driver
        .libraries
        .remove(&handle)
        .ok_or(Status::INVALID_HANDLE)?;
    library
        .modules
        .into_values()
        .for_each(|module| driver.unload_module(module));
    library
        .managed
        .into_values()
        .filter_map(memory::find)
        .for_each(|variable| memory::free(&variable));
    driver.kernels.retain(|_, kernel| kernel.library != handle);
    Ok(())
}

pub fn cuLibraryGetKernel(
    driver: &mut Driver,
    kernel: &mut CUkernel,
    library: CUlibrary,
    name: &CStr,
) -> Result {
    let library = driver.library(library)?;
    *kernel = library.kernels[find_kernel(&library.ptx, name.to_bytes())?];
    Ok(())
}

pub fn cuLibraryGetKernelCount(driver: &mut Driver, count: &mut u32, library: CUlibrary) -> Result {
    *count = driver.library(library)?.kernels.len() as u32;
    Ok(())
}

pub fn cuLibraryEnumerateKernels(
    driver: &mut Driver,
    kernels: ArrayOut<CUkernel>,
    capacity: u32,
    library: CUlibrary,
) -> Result {
    kernels.fill(
        capacity as usize,
        driver.library(library)?.kernels.iter().copied(),
    )
}

pub fn cuLibraryGetModule(
    driver: &mut Driver,
    module: &mut CUmodule,
    library: CUlibrary,
) -> Result {
    let context = driver.current()?;
    *module = driver.library_module(library, context)?;
    Ok(())
}

pub fn cuLibraryGetGlobal(
    driver: &mut Driver,
    address: Option<&mut CUdeviceptr>,
    len: Option<&mut usize>,
    library: CUlibrary,
    name: &CStr,
) -> Result {
    let mut module = CUmodule::default();
    cuLibraryGetModule(driver, &mut module, library)?;
    cuModuleGetGlobal_v2(driver, address, len, module, name)
}

pub fn cuLibraryGetManaged(
    driver: &mut Driver,
    address: Option<&mut CUdeviceptr>,
    len: Option<&mut usize>,
    library: CUlibrary,
    name: &CStr,
) -> Result {
    let ptx = &driver.library(library)?.ptx;
    if !ptx.globals()[find_variable(ptx, name.to_bytes())?].managed {
        return Err(Status::NOT_FOUND);
    }
    cuLibraryGetGlobal(driver, address, len, library, name)
}

pub fn cuKernelGetFunction(
    driver: &mut Driver,
    function: &mut CUfunction,
    kernel: CUkernel,
) -> Result {
    driver.library_kernel(kernel)?;
    let context = driver.current()?;
    *function = driver.resolve_function(CUfunction(kernel.0), context)?;
    Ok(())
}

pub fn cuKernelGetLibrary(
    driver: &mut Driver,
    library: &mut CUlibrary,
    kernel: CUkernel,
) -> Result {
    *library = driver.library_kernel(kernel)?.library;
    Ok(())
}

pub fn cuKernelGetName(driver: &mut Driver, name: &mut *const c_char, kernel: CUkernel) -> Result {
    *name = driver.library_kernel(kernel)?.entry.c_name.as_ptr();
    Ok(())
}

pub fn cuKernelGetParamCount(driver: &mut Driver, kernel: CUkernel, count: &mut usize) -> Result {
    *count = driver.library_kernel(kernel)?.entry.kernel().params.len();
    Ok(())
}

pub fn cuKernelGetParamInfo(
    driver: &mut Driver,
    kernel: CUkernel,
    index: usize,
    offset: &mut usize,
    size: Option<&mut usize>,
) -> Result {
    parameter(&driver.library_kernel(kernel)?.entry, index, offset, size)
}

pub fn cuKernelGetAttribute(
    driver: &mut Driver,
    value: &mut i32,
    which: u32,
    kernel: CUkernel,
    device: CUdevice,
) -> Result {
    driver.device(device)?;
    let kernel = driver.library_kernel(kernel)?;
    *value = attribute(
        &kernel.entry,
        kernel.tuning.get(&device).copied().unwrap_or_default(),
        which,
    )?;
    Ok(())
}

pub fn cuKernelSetAttribute(
    driver: &mut Driver,
    which: u32,
    value: i32,
    kernel: CUkernel,
    device: CUdevice,
) -> Result {
    driver.device(device)?;
    let kernel = driver.library_kernel(kernel)?;
    tune(
        &kernel.entry,
        kernel.tuning.entry(device).or_default(),
        which,
        value,
    )
}

pub fn cuKernelSetCacheConfig(
    driver: &mut Driver,
    kernel: CUkernel,
    config: u32,
    device: CUdevice,
) -> Result {
    driver.device(device)?;
    driver.library_kernel(kernel)?;
    check_cache_config(config)
}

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
    cpu: &mut Cpu,
    library: &mut CUlibrary,
    image: Image,
    options: Array<u32>,
    values: Untyped,
    count: u32,
    _library_options: Array<u32>,
    _library_values: Untyped,
    _library_count: u32,
) -> Result {
    cpu.usable()?;
    let ptx = cpu.compiling(&Log::new(count, &options, values)?, || jit::compile(image))?;
    *library = cpu.load_library(ptx);
    Ok(())
}

pub fn cuLibraryLoadFromFile(
    cpu: &mut Cpu,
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
        cpu,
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

pub fn cuLibraryUnload(cpu: &mut Cpu, handle: CUlibrary) -> Result {
    let contexts: Vec<_> = cpu.library(handle)?.modules.keys().copied().collect();
    for context in contexts {
        cpu.drain(context);
        cpu.flush_output(context);
    }
    let library = cpu
        .libraries
        .remove(&handle)
        .ok_or(Status::INVALID_HANDLE)?;
    library
        .modules
        .into_values()
        .for_each(|module| cpu.unload_module(module));
    library
        .managed
        .into_values()
        .filter_map(memory::find)
        .for_each(|variable| memory::free(&variable));
    cpu.kernels.retain(|_, kernel| kernel.library != handle);
    Ok(())
}

pub fn cuLibraryGetKernel(
    cpu: &mut Cpu,
    kernel: &mut CUkernel,
    library: CUlibrary,
    name: &CStr,
) -> Result {
    let library = cpu.library(library)?;
    *kernel = library.kernels[find_kernel(&library.ptx, name.to_bytes())?];
    Ok(())
}

pub fn cuLibraryGetKernelCount(cpu: &mut Cpu, count: &mut u32, library: CUlibrary) -> Result {
    *count = cpu.library(library)?.kernels.len() as u32;
    Ok(())
}

pub fn cuLibraryEnumerateKernels(
    cpu: &mut Cpu,
    kernels: ArrayOut<CUkernel>,
    capacity: u32,
    library: CUlibrary,
) -> Result {
    kernels.fill(
        capacity as usize,
        cpu.library(library)?.kernels.iter().copied(),
    )
}

pub fn cuLibraryGetModule(cpu: &mut Cpu, module: &mut CUmodule, library: CUlibrary) -> Result {
    let context = cpu.current()?;
    *module = cpu.library_module(library, context)?;
    Ok(())
}

pub fn cuLibraryGetGlobal(
    cpu: &mut Cpu,
    address: Option<&mut CUdeviceptr>,
    len: Option<&mut usize>,
    library: CUlibrary,
    name: &CStr,
) -> Result {
    let mut module = CUmodule::default();
    cuLibraryGetModule(cpu, &mut module, library)?;
    cuModuleGetGlobal_v2(cpu, address, len, module, name)
}

pub fn cuLibraryGetManaged(
    cpu: &mut Cpu,
    address: Option<&mut CUdeviceptr>,
    len: Option<&mut usize>,
    library: CUlibrary,
    name: &CStr,
) -> Result {
    let ptx = &cpu.library(library)?.ptx;
    if !ptx.globals()[find_variable(ptx, name.to_bytes())?].managed {
        return Err(Status::NOT_FOUND);
    }
    cuLibraryGetGlobal(cpu, address, len, library, name)
}

pub fn cuKernelGetFunction(cpu: &mut Cpu, function: &mut CUfunction, kernel: CUkernel) -> Result {
    cpu.library_kernel(kernel)?;
    let context = cpu.current()?;
    *function = cpu.resolve_function(CUfunction(kernel.0), context)?;
    Ok(())
}

pub fn cuKernelGetLibrary(cpu: &mut Cpu, library: &mut CUlibrary, kernel: CUkernel) -> Result {
    *library = cpu.library_kernel(kernel)?.library;
    Ok(())
}

pub fn cuKernelGetName(cpu: &mut Cpu, name: &mut *const c_char, kernel: CUkernel) -> Result {
    *name = cpu.library_kernel(kernel)?.entry.c_name.as_ptr();
    Ok(())
}

pub fn cuKernelGetParamCount(cpu: &mut Cpu, kernel: CUkernel, count: &mut usize) -> Result {
    *count = cpu.library_kernel(kernel)?.entry.kernel().params.len();
    Ok(())
}

pub fn cuKernelGetParamInfo(
    cpu: &mut Cpu,
    kernel: CUkernel,
    index: usize,
    offset: &mut usize,
    size: Option<&mut usize>,
) -> Result {
    parameter(&cpu.library_kernel(kernel)?.entry, index, offset, size)
}

pub fn cuKernelGetAttribute(
    cpu: &mut Cpu,
    value: &mut i32,
    which: u32,
    kernel: CUkernel,
    device: CUdevice,
) -> Result {
    cpu.device(device)?;
    let kernel = cpu.library_kernel(kernel)?;
    *value = attribute(
        &kernel.entry,
        kernel.tuning.get(&device).copied().unwrap_or_default(),
        which,
    )?;
    Ok(())
}

pub fn cuKernelSetAttribute(
    cpu: &mut Cpu,
    which: u32,
    value: i32,
    kernel: CUkernel,
    device: CUdevice,
) -> Result {
    cpu.device(device)?;
    let kernel = cpu.library_kernel(kernel)?;
    tune(
        &kernel.entry,
        kernel.tuning.entry(device).or_default(),
        which,
        value,
    )
}

pub fn cuKernelSetCacheConfig(
    cpu: &mut Cpu,
    kernel: CUkernel,
    config: u32,
    device: CUdevice,
) -> Result {
    cpu.device(device)?;
    cpu.library_kernel(kernel)?;
    check_cache_config(config)
}

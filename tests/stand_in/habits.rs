//! Where a real driver differs from the CPU backend. Each function here hides the backend's own, and
//! takes what the driver's documentation asks for.

#![allow(unsafe_op_in_unsafe_fn, clippy::undocumented_unsafe_blocks)]

use std::collections::BTreeMap;

use ocannl_debug_sys::abi::*;
use ocannl_debug_sys::image::{Architecture, Image};
use parking_lot::Mutex;

use super::plain;
pub use super::plain::*;

/// The target of the machine code that each module would run in place of its PTX.
static TARGETS: Mutex<BTreeMap<usize, Architecture>> = Mutex::new(BTreeMap::new());

/// Allocations are packed at 512 bytes, and an address is used again at once.
pub unsafe fn cuInit(flags: u32) -> Status {
    ocannl_debug_cpu::pack_allocations();
    plain::cuInit(flags)
}

pub unsafe fn cuModuleLoadData(out: *mut CUmodule, image: *const c_void) -> Status {
    let status = plain::cuModuleLoadData(out, image);
    let target = Image::from_ptr(image).and_then(|it| it.machine_code(Architecture(80)));
    if let Some(target) = target.filter(|_| status.is_success()) {
        TARGETS.lock().insert((*out).0, target);
    }
    status
}

pub unsafe fn cuFuncGetAttribute(out: *mut i32, attribute: u32, function: CUfunction) -> Status {
    let (status, mut module) = (
        plain::cuFuncGetAttribute(out, attribute, function),
        CUmodule(0),
    );
    if attribute == KernelAttribute::PtxTarget as u32
        && plain::cuFuncGetModule(&mut module, function).is_success()
        && let Some(target) = TARGETS.lock().get(&module.0)
    {
        *out = target.0 as i32;
    }
    status
}

/// A library is loaded lazily. The handle of one that is going to fail, and those of its kernels, are
/// this plus the status.
const DOOMED: usize = 0xD00D_0000_0000;

fn doom(handle: usize) -> Option<Status> {
    Some(Status(
        u16::try_from(handle.checked_sub(DOOMED)?).ok()?.into(),
    ))
}

pub unsafe fn cuLibraryLoadData(
    out: *mut CUlibrary,
    image: *const c_void,
    jit_options: *mut u32,
    jit_values: *mut *mut c_void,
    jit_count: u32,
    options: *mut u32,
    values: *mut *mut c_void,
    count: u32,
) -> Status {
    match plain::cuLibraryLoadData(
        out,
        image,
        jit_options,
        jit_values,
        jit_count,
        options,
        values,
        count,
    ) {
        status @ (Status::INVALID_PTX
        | Status::NO_BINARY_FOR_GPU
        | Status::UNSUPPORTED_PTX_VERSION) => {
            *out = CUlibrary(DOOMED + status.0 as usize);
            Status::SUCCESS
        }
        status => status,
    }
}

pub unsafe fn cuLibraryGetKernel(
    out: *mut CUkernel,
    library: CUlibrary,
    name: *const c_char,
) -> Status {
    if doom(library.0).is_none() {
        return plain::cuLibraryGetKernel(out, library, name);
    }
    *out = CUkernel(library.0);
    Status::SUCCESS
}

pub unsafe fn cuLibraryGetModule(out: *mut CUmodule, library: CUlibrary) -> Status {
    doom(library.0).unwrap_or_else(|| plain::cuLibraryGetModule(out, library))
}

pub unsafe fn cuKernelGetFunction(out: *mut CUfunction, kernel: CUkernel) -> Status {
    doom(kernel.0).unwrap_or_else(|| unchecked(plain::cuKernelGetFunction(out, kernel)))
}

pub unsafe fn cuKernelGetName(out: *mut *const c_char, kernel: CUkernel) -> Status {
    unchecked(plain::cuKernelGetName(out, kernel))
}

/// NVIDIA's library crashes on a stale handle in these functions.
fn unchecked(status: Status) -> Status {
    assert!(status != Status::INVALID_HANDLE, "a stale CUkernel");
    status
}

pub unsafe fn cuLaunchKernel(
    kernel: CUfunction,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared: u32,
    stream: CUstream,
    list: *mut *mut c_void,
    extra: *mut *mut c_void,
) -> Status {
    doom(kernel.0).unwrap_or_else(|| {
        plain::cuLaunchKernel(
            kernel, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared, stream, list, extra,
        )
    })
}

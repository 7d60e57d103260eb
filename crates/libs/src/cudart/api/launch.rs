//! The ways to launch a kernel, `<<<…>>>` among them.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

use super::kernel::launchable;
use super::prelude::*;

/// What stands between `<<<` and `>>>`.
type Configuration = (Dim3, Dim3, usize, Ptr);

// Neither has a destructor, so that the program's own can still launch.
thread_local! {
    /// That of the launch whose arguments are being computed.
    static INNERMOST: Cell<Option<Configuration>> = const { Cell::new(None) };
    /// Those arguments may make launches of their own. This holds memory only while they do.
    static OUTER: RefCell<ManuallyDrop<Vec<Configuration>>> =
        const { RefCell::new(ManuallyDrop::new(Vec::new())) };
}

pub extern "C" fn push_configuration(grid: Dim3, block: Dim3, shared: usize, stream: Ptr) -> Error {
    let before = INNERMOST.replace(Some((grid, block, shared, stream)));
    OUTER.with_borrow_mut(|outer| outer.extend(before));
    Error::NONE
}

pub extern "C" fn pop_configuration(grid: Ptr, block: Ptr, shared: Ptr, stream: Ptr) -> Error {
    let next = OUTER.with_borrow_mut(|outer| outer.pop().inspect(|_| outer.shrink_to_fit()));
    let Some(last) = INNERMOST.replace(next) else {
        return Error::MISSING_CONFIGURATION.recorded();
    };
    grid.write_if_wanted(last.0);
    block.write_if_wanted(last.1);
    shared.write_if_wanted(last.2);
    stream.write_if_wanted(last.3);
    Error::NONE
}

/// The runtime has a code of its own for a grid or a block that no kernel can have.
fn judged(rt: &Runtime, Dim3(grid): Dim3, Dim3(block): Dim3, launched: Result) -> Result {
    /// The device's attributes for the threads of a block, and for each axis of a block and of a grid.
    const LIMITS: std::ops::RangeFrom<u32> = 1..;
    if launched != Err(Error::INVALID_VALUE) {
        return launched;
    }
    let (backend, device) = (rt.backend()?, rt.device()?);
    let threads = block.into_iter().fold(1, u32::saturating_mul);
    for (size, limit) in [threads].into_iter().chain(block).chain(grid).zip(LIMITS) {
        if !(1..=ask!(backend, |out: u32| cuDeviceGetAttribute(out, limit, device))?)
            .contains(&size)
        {
            return Err(Error::INVALID_CONFIGURATION);
        }
    }
    launched
}

fn narrowed(shared: usize) -> u32 {
    shared.try_into().unwrap_or(u32::MAX)
}

pub fn cudaLaunchKernel(
    rt: &Runtime,
    kernel: Ptr,
    grid: Dim3,
    block: Dim3,
    arguments: Ptr,
    shared: usize,
    stream: Ptr,
) -> Result {
    let (layer, kernel, shared) = (rt.in_context()?, launchable(rt, kernel)?, narrowed(shared));
    let (Dim3([x, y, z]), Dim3([width, height, depth])) = (grid, block);
    let launched = call!(
        layer,
        cuLaunchKernel(
            kernel,
            x,
            y,
            z,
            width,
            height,
            depth,
            shared,
            stream,
            arguments,
            Ptr::NULL
        )
    );
    judged(rt, grid, block, launched)
}

pub fn cudaLaunchCooperativeKernel(
    rt: &Runtime,
    kernel: Ptr,
    grid: Dim3,
    block: Dim3,
    arguments: Ptr,
    shared: usize,
    stream: Ptr,
) -> Result {
    let (layer, kernel, shared) = (rt.in_context()?, launchable(rt, kernel)?, narrowed(shared));
    let (Dim3([x, y, z]), Dim3([width, height, depth])) = (grid, block);
    let launched = call!(
        layer,
        cuLaunchCooperativeKernel(
            kernel, x, y, z, width, height, depth, shared, stream, arguments
        )
    );
    judged(rt, grid, block, launched)
}

pub fn cudaLaunchKernelExC(rt: &Runtime, config: Ptr, kernel: Ptr, arguments: Ptr) -> Result {
    let (layer, given): (_, LaunchConfig) = (rt.in_context()?, config.read()?);
    let config = CUlaunchConfig {
        grid: given.grid.0,
        block: given.block.0,
        shared_mem_bytes: narrowed(given.shared),
        stream: CUstream(given.stream.0),
        attrs: given.attributes.0 as _,
        num_attrs: given.attribute_count,
    };
    let launched = call!(
        layer,
        cuLaunchKernelEx(
            &raw const config,
            launchable(rt, kernel)?,
            arguments,
            Ptr::NULL
        )
    );
    judged(rt, given.grid, given.block, launched)
}

/// nvcc's code asks once, ignores an error, and only passes the answer to `__cudaLaunchKernel`. So the
/// function stands for its own kernel, and each launch can say what is wrong with it.
pub fn __cudaGetKernel(_: &Runtime, out: Ptr, host: Ptr) -> Result {
    out.write(host)
}

pub use cudaLaunchKernel as __cudaLaunchKernel;

//! The ways to launch a kernel.

use std::sync::Arc;

use super::event::cuEventRecord;
use super::prelude::*;
use crate::args::launch_attributes;

fn launch(
    cpu: &mut Cpu,
    request: &CUDA_KERNEL_NODE_PARAMS_v1,
    stream: CUstream,
    cooperative: bool,
) -> Result {
    let stream = cpu.stream(stream)?;
    let launch = cpu.prepare_launch(request, stream.context, cooperative)?;
    if launch.context != stream.context {
        let reason = "the kernel was loaded in another context than the stream's".into();
        return Err(cpu.reject(&launch, (Status::INVALID_HANDLE, reason)));
    }
    cpu.enqueue(stream, Work::Launch(Arc::new(launch)))
}

pub fn cuLaunchKernel(
    cpu: &mut Cpu,
    func: CUfunction,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared_mem_bytes: u32,
    stream: CUstream,
    kernel_params: *mut *mut c_void,
    extra: *mut *mut c_void,
) -> Result {
    let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
    let request = CUDA_KERNEL_NODE_PARAMS_v1 {
        func,
        grid,
        block,
        shared_mem_bytes,
        kernel_params,
        extra,
    };
    launch(cpu, &request, stream, false)
}

pub fn cuLaunchCooperativeKernel(
    cpu: &mut Cpu,
    func: CUfunction,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared_mem_bytes: u32,
    stream: CUstream,
    kernel_params: *mut *mut c_void,
) -> Result {
    let (grid, block, extra) = (
        [grid_x, grid_y, grid_z],
        [block_x, block_y, block_z],
        std::ptr::null_mut(),
    );
    let request = CUDA_KERNEL_NODE_PARAMS_v1 {
        func,
        grid,
        block,
        shared_mem_bytes,
        kernel_params,
        extra,
    };
    launch(cpu, &request, stream, true)
}

/// Refuses an attribute that would change what the kernel does. The rest are hints, or allow
/// things to happen sooner than they do here.
pub(super) fn check_attribute(cpu: &mut Cpu, id: u32, value: [u64; 8]) -> Result {
    let cluster = [value[0] as u32, (value[0] >> 32) as u32, value[1] as u32];
    match id {
        launch_attribute::CLUSTER_DIMENSION if cluster.iter().any(|&size| size > 1) => {
            Err(cpu.unsupported("clusters"))
        }
        launch_attribute::DEVICE_UPDATABLE_KERNEL_NODE if value[0] as u32 != 0 => {
            Err(cpu.unsupported("nodes that a device can update"))
        }
        launch_attribute::SHARED_MEMORY_MODE if value[0] as u32 != 0 => {
            Err(cpu.unsupported("a shared memory mode other than the default"))
        }
        _ => valid(launch_attribute::OF_LAUNCHES.contains(&id)),
    }
}

pub fn cuLaunchKernelEx(
    cpu: &mut Cpu,
    config: &CUlaunchConfig,
    func: CUfunction,
    kernel_params: *mut *mut c_void,
    extra: *mut *mut c_void,
) -> Result {
    let (mut cooperative, mut events) = (false, Vec::new());
    for &CUlaunchAttribute { id, value } in
        launch_attributes(config)?.first(config.num_attrs as usize)?
    {
        check_attribute(cpu, id, value)?;
        match id {
            launch_attribute::COOPERATIVE => cooperative = value[0] as u32 != 0,
            launch_attribute::PROGRAMMATIC_EVENT | launch_attribute::LAUNCH_COMPLETION_EVENT => {
                events.push(CUevent(value[0] as usize));
            }
            _ => {}
        }
    }
    let CUlaunchConfig {
        grid,
        block,
        shared_mem_bytes,
        stream,
        ..
    } = *config;
    let request = CUDA_KERNEL_NODE_PARAMS_v1 {
        func,
        grid,
        block,
        shared_mem_bytes,
        kernel_params,
        extra,
    };
    launch(cpu, &request, stream, cooperative)?;
    events
        .into_iter()
        .try_for_each(|event| cuEventRecord(cpu, event, stream))
}

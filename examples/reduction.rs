//! Sums two halves of an array on two streams, through shared memory.

use std::error::Error;
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaFunction, CudaSlice, CudaStream, DriverError};
use cudarc::driver::{LaunchConfig, PushKernelArg};

const N: usize = 100_000;
const BLOCK: u32 = 256;

fn main() -> Result<(), Box<dyn Error>> {
    ocannl_debug::init()?;
    let context = CudaContext::new(0)?;
    let module = context.load_module(include_str!("kernels/reduction.ptx").into())?;
    let kernel = module.load_function("block_sums")?;

    // Small integers, whose sum is exact in any order.
    let values: Vec<f32> = (0..N).map(|i| (i % 7) as f32).collect();
    let mut totals = Vec::new();
    for (name, half) in ["left", "right"].into_iter().zip(values.chunks(N / 2)) {
        let stream = context.new_stream()?;
        ocannl_debug::name(&stream, name);
        let mut sums = stream.clone_htod(half)?;
        ocannl_debug::name(&sums, format!("{name}_half"));
        while sums.len() > 1 {
            sums = block_sums(&stream, &kernel, &sums)?;
        }
        totals.push(sums);
    }

    // cudarc makes this stream wait for the two that wrote the totals.
    let stream = context.default_stream();
    let sum = stream.clone_dtoh(&totals[0])?[0] + stream.clone_dtoh(&totals[1])?[0];
    assert_eq!(sum, values.iter().sum::<f32>());
    println!("the sum of {N} values is {sum}, which is right");
    Ok(())
}

fn block_sums(
    stream: &Arc<CudaStream>,
    kernel: &CudaFunction,
    values: &CudaSlice<f32>,
) -> Result<CudaSlice<f32>, DriverError> {
    let n = values.len() as i32;
    let blocks = (n as u32).div_ceil(BLOCK);
    let mut sums = stream.alloc_zeros(blocks as usize)?;
    let shape = LaunchConfig {
        grid_dim: (blocks, 1, 1),
        block_dim: (BLOCK, 1, 1),
        shared_mem_bytes: BLOCK * size_of::<f32>() as u32,
    };
    let mut launch = stream.launch_builder(kernel);
    launch.arg(values).arg(&mut sums).arg(&n);
    // SAFETY: the arguments match the kernel's, and `sums` has an element for each block.
    unsafe { launch.launch(shape) }?;
    Ok(sums)
}
